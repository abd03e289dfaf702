"""Mixtures of experts and of residual streams."""

from collections.abc import Sequence

from shapeutils.context import Shape, runtime_requires_any, unknown
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import with_dim
from shapeutils.geometry.reshape import count
from shapeutils.onnx.rules.layer_operands import dims_of, expect, expect_count, has_rank, head_size, one_of
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import Size, equal
from shapeutils.values.model import UNKNOWN, Tensor


def _routed(x: Tensor, router_probs: Tensor, weights: Sequence[Tensor | None], last_bias: int) -> Shape:
    """The router has a row for each token, and each weight has a slice for each expert."""
    experts = router_probs.of_rank(2)[1]
    expect(router_probs, (count(x.shape[:-1]), experts), "router_probs")
    for dims in filter(None, map(dims_of, weights)):
        runtime_requires_any(equal(dims[0], experts))
    if len(weights) > last_bias:
        expect(weights[last_bias], (experts, *x.shape[-1:]), "fc2_experts_bias")
    return x.shape


@contrib("MoE")
def mixture(x: Tensor, router_probs: Tensor, *weights: Tensor | None) -> Shape:
    for dims in map(dims_of, weights[:3:2]):
        if x.dims and dims and len(dims) == 3:
            one_of(x.shape[-1], dims[1:], "the width of the input")  # an older layout is transposed
    return _routed(x, router_probs, weights, last_bias=3)


@contrib("QMoE")
def quantized_mixture(x: Tensor, router_probs: Tensor, *weights: Tensor | None) -> Shape:
    return _routed(x, router_probs, weights[:6], last_bias=5)


@contrib("MoEGroupRouter")
def group_router(logits: Tensor, expert_bias: Tensor, projection: Tensor | None = None, *, n_group: int = 1) -> Outputs:
    if logits.dims and projection is None:
        expect_count(expert_bias, logits.shape[-1], "expert_bias")
        runtime_requires_any(equal(logits.shape[-1] % max(n_group, 1), 0))
    tokens = unknown(logits) if logits.dims is None else count(logits.shape[:-1])
    return [(tokens, unknown(expert_bias) if expert_bias.dims is None else count(expert_bias.shape))] * 3


def split_streams(streams: Tensor, num_branches: int) -> tuple[Shape, Size, Size]:
    """The streams are [*rows, branches, width], or [*rows, branches*width] if their number is given."""
    if streams.rank < (1 if num_branches else 2):
        raise ShapeError(f"an input of rank {streams.rank} holds no streams")
    if num_branches:
        return streams.shape[:-1], num_branches, head_size(streams.shape[-1], num_branches, "branches")
    return streams.shape[:-2], streams.shape[-2], streams.shape[-1]


def _expect_gate(gate: Tensor, rows: Shape, branches: Size, width: Size, is_flat: bool) -> None:
    """It has a factor for each branch, or for each of their features."""
    if has_rank(gate, len(rows) + 1):
        expect(gate, (*rows, None), "the gate")
        one_of(gate.shape[-1], (branches, branches * width) if is_flat else (branches,), "the last dim of the gate")
    elif gate.dims:
        expect(gate, (*rows, branches, None), "the gate")
        one_of(gate.shape[-1], (width, 1), "the last dim of the gate")


@contrib("HyperConnectionPreMix")
def pre_mix(streams: Tensor, gate: Tensor, *, num_branches: int = 0) -> Shape:
    rows, branches, width = split_streams(streams, num_branches)
    _expect_gate(gate, rows, branches, width, bool(num_branches))
    return *rows, width


@contrib("HyperConnectionPostMix")
def post_mix(
    streams: Tensor, block: Tensor, gate: Tensor, mix: Tensor | None = None, *, num_branches: int = 0
) -> Shape:
    rows, branches, width = split_streams(streams, num_branches)
    expect(block, (*rows, width), "block_output")
    _expect_gate(gate, rows, branches, width, bool(num_branches))
    expect(mix, (*rows, branches, branches), "stream_mix")
    return streams.shape


@contrib("HyperConnectionLowRankMix")
def low_rank_mix(streams: Tensor, *, num_branches: int) -> Outputs:
    return [
        pre_mix(streams, UNKNOWN, num_branches=num_branches),
        with_dim(streams.shape, -1, num_branches),
        streams.shape,
    ]


@contrib("EngramGate")
def engram_gate(key: Tensor, query: Tensor, value: Tensor, *scales: Tensor | None) -> Outputs:
    batch, length, branches, width = shape = key.of_rank(4)
    expect(query, shape, "the query")
    expect(value, (batch, length, width), "the value")
    for scale in scales:
        expect(scale, (branches, width), "a scale")
    return [shape] * 2
