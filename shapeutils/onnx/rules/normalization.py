"""Normalisations and softmaxes."""

from shapeutils.context import Shape, decide, nonzero
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index
from shapeutils.geometry.broadcast import broadcast_onto
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import same_shape
from shapeutils.onnx.rules.layer_operands import dims_of, expect, expect_multiple, one_of
from shapeutils.symbolic import Size, equal
from shapeutils.types import DType
from shapeutils.values.model import Tensor

rule("Hardmax", "LogSoftmax", "Softmax", "LRN", "MeanVarianceNormalization")(same_shape)


@rule("Hardmax", "LogSoftmax", "Softmax", since=13)
@rule("LpNormalization")
def along_axis(x: Tensor, *, axis: int = -1) -> Shape:
    axis_index(axis, x.rank)
    return x.shape


@rule("Hardmax", "LogSoftmax", "Softmax", since=11)
def from_axis_on(x: Tensor, *, axis: int = 1) -> Shape:
    return along_axis(x, axis=axis)


def _channels(x: Tensor) -> Size:
    if x.rank < 2:
        raise ShapeError(f"an input of rank {x.rank} has no channels")
    return x.shape[1]


@rule("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor) -> Shape:
    expect(scale, (_channels(x),), "the scale")
    expect(bias, (_channels(x),), "the bias")
    return x.shape


@rule("GroupNormalization")
def group_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, opset: int) -> Shape:
    """The runtime runs its function, which flattens the scale and the bias, and broadcasts a single element."""
    for weights in filter(None, map(dims_of, (scale, bias))):
        one_of(count(weights), (num_groups if opset < 21 else _channels(x), 1), "the length of the scale or bias")
    is_even = num_groups > 0 and decide(equal(_channels(x) % num_groups, 0))
    # An empty tensor reshapes into any number of groups.
    if num_groups < 1 or (not is_even and all(map(nonzero, (x.shape[0], *x.shape[2:])))):
        expect_multiple(_channels(x), num_groups, "the channels and the groups")
    return x.shape


@rule("LayerNormalization")
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, stash_type: int = DType.FLOAT32
) -> Outputs:
    if x.dims is None:
        return [Tensor(x.dtype, None), *[Tensor(stash_type, None)] * 2]
    kept = axis_index(axis, x.rank)
    for weights in filter(None, map(dims_of, (scale, bias))):
        broadcast_onto(weights, x.shape)
    return [Tensor(x.dtype, x.dims), *[Tensor(stash_type, x.shape[:kept] + (1,) * (x.rank - kept))] * 2]


@rule("RMSNormalization")
def rms_normalization(x: Tensor, scale: Tensor, *, axis: int = -1) -> Shape:
    layer_normalization(x, scale, axis=axis)
    return x.shape


@rule("BatchNormalization")
def batch_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, spatial: int = 1
) -> Outputs:
    """A vector has one channel. Unless `spatial`, each element of a sample has statistics of its own."""
    features = dims_of(mean)
    if x.dims is not None:
        features = (x.shape[1:2] if spatial == 1 else x.shape[1:]) or (1,)
        for what, given in {"the scale": scale, "the bias": bias, "the mean": mean, "the variance": variance}.items():
            expect(given, features, what)
    return [x.dims, *[features] * 4]
