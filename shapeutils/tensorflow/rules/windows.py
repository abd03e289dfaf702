"""Convolutions, pools and normalisation over channels."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from shapeutils.context import Shape, maximum, nonzero, require, same, unknown
from shapeutils.engine.rules import Ints, Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.geometry.window import extent, positions, same_positions
from shapeutils.symbolic import Dim, Size, at_least
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.folding import fitted
from shapeutils.values.model import Tensor, UnknownRank, hidden

_T = TypeVar("_T")


def channels_last(items: Sequence[_T], data_format: str) -> tuple[_T, ...]:
    if data_format == "NCHW_VECT_C":
        raise UnknownRank
    return (items[0], *items[2:], items[1]) if data_format.startswith("NC") else tuple(items)


def in_format(shape: Shape, data_format: str) -> Shape:
    """Undoes `channels_last`."""
    return (shape[0], shape[-1], *shape[1:-1]) if data_format.startswith("NC") else shape


def _slid(size: Size, window: Size, stride: int, padding: str, pads: int = 0) -> Size:
    """The kernels round toward zero, so an input a little shorter than the window gives an empty result, no error."""
    if stride < 1:
        raise ShapeError(f"a stride is {stride}")
    if padding == "SAME":
        return same_positions(size, stride)
    require(at_least(size + pads + 2 * stride - 1, window), f"a window of {window} does not fit an input of {size}")
    return maximum(positions(size + pads, window, stride), 0)


def _spatial(
    sizes: Shape, kernel: Shape, strides: Ints, dilations: Ints, padding: str, pads: Ints, data_format: str
) -> Shape:
    """`sizes` and `kernel` are spatial; the attributes have entries for the batch and the channels too."""
    rank = len(sizes) + 2
    pads = counted(pads, 2 * rank, "explicit paddings") if padding == "EXPLICIT" else [0] * 2 * rank
    totals = [a + b for a, b in zip(pads[::2], pads[1::2])]
    lists = counted(strides, rank, "strides"), counted(dilations or [1] * rank, rank, "dilations"), totals
    columns = [channels_last(values, data_format)[1:-1] for values in lists]
    return tuple(
        [
            _slid(size, extent(k, dilation), stride, padding, total)
            for size, k, stride, dilation, total in zip(sizes, kernel, *columns, strict=True)
        ]
    )


def _rank(per_axis: Ints) -> int:
    """That of an image or a volume, for which an attribute has one entry an axis."""
    if len(per_axis) not in (4, 5):
        raise ShapeError(f"{list(per_axis)} has no entry for each of the 4 or 5 axes")
    return len(per_axis)


def _convolution(filters: Callable[[Size, Size, Size], Size]) -> Callable[..., Shape]:
    def apply(
        x: Tensor,
        kernel: Tensor,
        *,
        strides: Ints,
        padding: str,
        data_format: str = "NHWC",
        dilations: Ints = (),
        explicit_paddings: Ints = (),
    ) -> Shape:
        batch, *sizes, channels = channels_last(x.of_rank(_rank(strides)), data_format)
        *window, inputs, outputs = kernel.of_rank(len(strides))
        spatial = _spatial(tuple(sizes), tuple(window), strides, dilations, padding, explicit_paddings, data_format)
        return in_format((batch, *spatial, filters(channels, inputs, outputs)), data_format)

    return apply


def _grouped(channels: Size, inputs: Size, outputs: Size) -> Size:
    divide_exactly(channels, inputs, "the channels do not fit the filter")
    return outputs


rule("Conv2D", "Conv3D")(_convolution(_grouped))
rule("DepthwiseConv2dNative")(_convolution(lambda channels, inputs, times: same(channels, inputs, "channels") * times))


@rule("Conv")
def conv(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
    dilations: Ints,
    batch_dims: int,
) -> Output:
    """The kernel makes its batch dims one, and leaves it so if there were none or the result is empty."""
    if batch_dims < 1:
        return None
    shape = x.of_rank(batch_dims + _rank(strides) - 1)
    one = _convolution(_grouped)(
        x.reshaped((1, *shape[batch_dims:])),
        kernel,
        strides=strides,
        padding=padding,
        data_format="NC" if data_format == "CHANNELS_FIRST" else "NHWC",
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )
    result = shape[:batch_dims] + one[1:]
    return result if batch_dims == 1 or all(map(nonzero, result)) else None


@rule("Conv2DBackpropInput")
def conv_transpose(input_sizes: Tensor, kernel: Tensor, x: Tensor, *, data_format: str) -> Shape:
    """The sizes are the whole shape, or just the height and the width."""
    batch, sizes = x.of_rank(4)[0], input_sizes.as_sizes()
    if len(sizes) == 2:
        return in_format((batch, *sizes, kernel.of_rank(4)[2]), data_format)
    return sizes


@rule("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def pool(
    x: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC", explicit_paddings: Ints = ()
) -> Outputs:
    batch, *sizes, channels = channels_last(x.of_rank(_rank(ksize)), data_format)
    _, *window, depth = channels_last(ksize, data_format)
    # A pool over the channels ignores its spatial strides and paddings.
    spatial = tuple(sizes)
    if depth == 1:
        spatial = _spatial(spatial, tuple(window), strides, (), padding, explicit_paddings, data_format)
    return [in_format((batch, *spatial, divide_exactly(channels, depth, "the channels")), data_format)]


@rule("MaxPoolWithArgmax")
def pool_with_indices(x: Tensor, *, ksize: Ints, strides: Ints, padding: str) -> Outputs:
    """The kernel never pools over the channels, whatever the last entry of `ksize` is."""
    spatial = [*counted(ksize, 4, "window sizes")[:3], 1]
    return pool(x, ksize=spatial, strides=strides, padding=padding) * 2


@rule("MaxPoolV2")
def pool_by_inputs(x: Tensor, ksize: Tensor, strides: Tensor, *, padding: str, data_format: str) -> Outputs:
    if ksize.ints is None or strides.ints is None:
        return [(x.of_rank(4)[0], *hidden(3, ksize if ksize.ints is None else strides))]
    return pool(x, ksize=ksize.ints, strides=strides.ints, padding=padding, data_format=data_format)


@rule("FractionalMaxPool", "FractionalAvgPool", random=True)
def fractional_pool(x: Tensor, *, pooling_ratio: Sequence[float]) -> Outputs:
    """It also gives the edges of the regions, of which there is one more than there are rows or columns."""
    shape = tuple(map(_shrunk, x.of_rank(4), counted(pooling_ratio, 4, "pooling ratios")))
    return [shape, (shape[1] + 1,), (shape[2] + 1,)]


def _shrunk(size: Size, ratio: float) -> Size:
    """`floor(size / ratio)` in float32."""
    if not ratio >= 1:
        raise ShapeError(f"a pooling ratio is {ratio}")
    if ratio == 1:
        return size
    quotient = fitted(arithmetic.true_divide, DType.FLOAT32)(
        arithmetic.convert(size, DType.INT64, DType.FLOAT32), ratio
    )
    whole = arithmetic.convert(quotient, DType.FLOAT32, DType.INT64)
    return whole if isinstance(whole, int | Dim) else unknown("ambiguous", high=size)


@rule("Dilation2D")
def dilation(x: Tensor, kernel: Tensor, *, strides: Ints, rates: Ints, padding: str) -> Shape:
    batch, *sizes, channels = x.of_rank(4)
    return batch, *_spatial(tuple(sizes), kernel.of_rank(3)[:2], strides, rates, padding, (), "NHWC"), channels


@rule("ExtractImagePatches", "ExtractVolumePatches")
def patches(x: Tensor, *, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()) -> Shape:
    batch, *sizes, channels = x.of_rank(_rank(ksizes))
    window = tuple(ksizes[1:-1])
    return batch, *_spatial(tuple(sizes), window, strides, rates, padding, (), "NHWC"), channels * count(window)


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(x: Tensor, scale: Tensor) -> Outputs:
    """The shape of the last reserved output depends on the device."""
    return [x.dims, *[scale.of_rank(1)] * 4]


@rule("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_gradient(gradient: Tensor, x: Tensor, scale: Tensor) -> Outputs:
    """The last two outputs are placeholders, whose shape depends on the device."""
    return [x.dims, *[scale.of_rank(1)] * 2]
