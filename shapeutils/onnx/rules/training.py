"""Losses, gradients and optimisers."""

from shapeutils.context import require
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import has_rank
from shapeutils.symbolic import at_least
from shapeutils.values.model import Tensor

_DOMAIN = "ai.onnx.preview.training"


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(scores: Tensor, labels: Tensor, weights: Tensor | None = None, *, reduction: str = "mean") -> Outputs:
    if scores.dims is not None:
        if scores.rank < 2:
            raise ShapeError(f"scores of rank {scores.rank} have no axis of classes")
        # The runtime gathers one score for each label, and so takes fewer labels than there are samples.
        for samples, given in zip(scores.shape[:1] + scores.shape[2:], labels.of_rank(scores.rank - 1)):
            require(at_least(samples, given), f"there are {given} labels for {samples} samples")
    if reduction != "none":
        return [(), scores.dims]
    if weights is not None and not has_rank(weights, 1):
        return [None, scores.dims]  # the runtime takes weights of any rank, and broadcasts the loss with them
    return [labels.dims if scores.dims is None else labels.of_rank(scores.rank - 1), scores.dims]


@rule("Gradient", domain=_DOMAIN)
def gradient(*inputs: Tensor) -> Outputs:
    return [Tensor(x.dtype, x.dims) for x in inputs]


@rule("Adagrad", "Adam", "Momentum", domain=_DOMAIN)
def optimizer_step(rate: Tensor, step: Tensor, *inputs: Tensor, outputs: int) -> Outputs:
    """The inputs are n tensors, their n gradients and their states. All but the gradients come out updated."""
    n = len(inputs) - outputs
    if n < 1 or outputs % n:
        raise ShapeError(f"{len(inputs)} tensors, gradients and states do not make {outputs} outputs")
    return [Tensor(x.dtype, x.dims) for x in inputs[:n] + inputs[2 * n :]]
