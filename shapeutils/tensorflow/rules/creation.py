"""Operators that make a tensor from sizes, or sizes from a tensor."""

from shapeutils.context import Shape, high, is_data, low, require, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import axis_index
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.reshape import count
from shapeutils.geometry.slicing import range_length
from shapeutils.symbolic import Dim, Size, at_least
from shapeutils.tensorflow.registry import rule
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.contents import repeated, small
from shapeutils.values.model import INDEX_DTYPES, INFERRED, Element, Tensor, UnknownRank, scalar, vector


@rule("Shape", "ShapeN")
def shape(*inputs: Tensor) -> Outputs:
    return [(unknown(x),) if x.dims is None else vector(x.shape, INFERRED) for x in inputs]


@rule("Size")
def size(x: Tensor) -> Output:
    return () if x.dims is None else scalar(count(x.shape), INFERRED)


@rule("Rank")
def rank(x: Tensor) -> Output:
    return () if x.dims is None else scalar(x.rank, INFERRED)


@rule("Fill")
def fill(dims: Tensor, value: Tensor) -> Tensor:
    shape = dims.as_sizes()
    return Tensor(INFERRED, shape, repeated(value.reshaped(()), shape) if value.dims in ((), (1,)) else None)


def _filled_like(x: Tensor, number: int) -> Output:
    element = arithmetic.convert(number, DType.INT64, x.dtype)
    return x.dims if x.dims is None else Tensor(INFERRED, x.dims, repeated(scalar(element), x.dims))


rule("ZerosLike")(lambda x: _filled_like(x, 0))
rule("OnesLike")(lambda x: _filled_like(x, 1))


@rule("Empty", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput", "AvgPoolGrad", "AvgPool3DGrad")
@rule("StridedSliceGrad", "FractionalAvgPoolGrad")
@rule("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "NonDeterministicInts")
@rule("ParameterizedTruncatedNormal", "StatelessParameterizedTruncatedNormal", "StatelessRandomBinomial")
@rule("StatelessRandomUniform", "StatelessRandomUniformInt", "StatelessRandomUniformFullInt", "StatelessRandomNormal")
@rule("StatelessRandomUniformV2", "StatelessRandomUniformIntV2", "StatelessRandomUniformFullIntV2")
@rule("StatelessRandomNormalV2", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2", "StatelessRandomPoisson")
@rule("StatelessRandomGammaV2", "StatelessRandomGammaV3")
def of_shape(shape: Tensor) -> Shape:
    return shape.as_sizes()


@rule("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter")
@rule("SparseToDense")
def of_shape_in_second_input(first: Tensor, shape: Tensor) -> Shape:
    return shape.as_sizes()


@rule("StatefulUniform", "StatefulUniformInt", "StatefulUniformFullInt", "StatefulRandomBinomial")
@rule("StatefulStandardNormalV2", "StatefulTruncatedNormal")
@rule("ScatterNd")
def of_shape_in_third_input(first: Tensor, second: Tensor, shape: Tensor) -> Shape:
    return shape.as_sizes()


def _whole(element: Element) -> Size | None:
    ratio = arithmetic.to_ratio(element)
    return ratio.numerator if ratio and ratio.is_whole else None


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Output:
    operands = start, limit, delta
    first, last, step = (_whole(x.content[0]) if x.content else None for x in operands)
    if first is None or last is None or step is None:
        if all(x.content and isinstance(x.content[0], float) for x in operands):
            raise UnknownRank  # TensorFlow's shape function rounds as its kernel does
        return (unknown(next((x for x in operands if not x.content), "data")),)
    if not is_data(last - first) and (low(step) > 0 or high(step) < 0):
        forward = low(step) > 0
        require(at_least(last, first) if forward else at_least(first, last), f"{first} lies beyond the limit {last}")
    length = range_length(first, last, step)
    if start.dtype not in INDEX_DTYPES or isinstance(length, Dim) or not small((length,)):
        return (length,)
    return vector([first + step * i for i in range(length)], INFERRED)


@rule("LinSpace")
@rule("HistogramFixedWidth")
def of_length_in_third_input(first: Tensor, second: Tensor, length: Tensor) -> Shape:
    return (length.as_size(),)


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, *, axis: int) -> Shape:
    at = axis_index(axis, indices.rank + 1)
    return (*indices.shape[:at], depth.as_size(), *indices.shape[at:])


@rule("BroadcastArgs")
def broadcast_args(a: Tensor, b: Tensor) -> Tensor:
    return vector(broadcast(a.as_sizes(), b.as_sizes()), INFERRED)


@rule("BroadcastGradientArgs")
def broadcast_gradient_args() -> Outputs:
    return [(unknown("data"),), (unknown("data"),)]
