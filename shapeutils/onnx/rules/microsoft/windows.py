"""Convolutions, pools and crops: fused, quantised, channels-last, and with channels in blocks."""

import functools
from collections.abc import Callable
from typing import Any

from shapeutils.context import (
    PartialShape,
    Shape,
    ceil_div,
    require,
    runtime_requires_any,
    same_shape,
    unknown,
)
from shapeutils.engine.rules import Ints, Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry import window
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.images import grid_sample, roi_align
from shapeutils.onnx.rules.layer_operands import expect_unless_empty, one_of, runtime_expects
from shapeutils.onnx.rules.microsoft.domains import contrib, nchwc, nhwc
from shapeutils.onnx.rules.reshaping import depth_to_space, space_to_depth
from shapeutils.onnx.rules.windows import conv, conv_transpose, global_pool, pool, quantized_conv, transposed_shape
from shapeutils.symbolic import at_least, equal
from shapeutils.values.model import Tensor


def _channels_first(x: Tensor) -> Tensor:
    return Tensor(x.dtype, x.dims and (*x.dims[:1], *x.dims[1:][-1:], *x.dims[1:-1]))


def _channels_last(shape: PartialShape) -> PartialShape:
    return (*shape[:1], *shape[2:], *shape[1:2])


def _on_channels_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """A rule for [batch, channels, ...], turned into one whose first input and outputs are [batch, ..., channels]."""

    @functools.wraps(function)
    def turned(x: Tensor, *others: Tensor | None, **attributes: Any) -> Output | Outputs:
        result = function(_channels_first(x), *others, **attributes)
        return [_channels_last(shape) for shape in result] if isinstance(result, list) else _channels_last(result)

    return turned


contrib("NhwcFusedConv")(_on_channels_last(conv))
contrib("NhwcMaxPool")(_on_channels_last(pool))
nchwc("AveragePool", "MaxPool")(pool)
nchwc("GlobalAveragePool", "GlobalMaxPool")(global_pool)
nhwc("AveragePool", "LpPool", "MaxPool", "QLinearAveragePool")(_on_channels_last(pool))
nhwc("Conv")(_on_channels_last(conv))
nhwc("ConvTranspose")(_on_channels_last(conv_transpose))
nhwc("DepthToSpace")(_on_channels_last(depth_to_space))
nhwc("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")(_on_channels_last(global_pool))
nhwc("GridSample")(_on_channels_last(grid_sample))
nhwc("QLinearConv")(_on_channels_last(quantized_conv))
nhwc("SpaceToDepth")(_on_channels_last(space_to_depth))


def _in_layout(function: Callable[..., Any], channels_last: int) -> Callable[..., Any]:
    return _on_channels_last(function) if channels_last else function


@contrib("QLinearConv")
def either_conv(x: Tensor, *others: Tensor | None, channels_last: int = 0, **attributes: Any) -> Any:
    if len(others) < 7 or not all(others[:7]):
        raise ShapeError("its weight, a scale or a zero point is missing")
    return _in_layout(quantized_conv, channels_last)(x, *others[:8], **attributes)


@contrib("MaxpoolWithMask")
def masked_pool(x: Tensor, mask: Tensor, **attributes: Any) -> Outputs:
    if x.dims is not None:
        runtime_expects(mask, (None, None, *x.shape[2:]))
    return pool(x, **attributes)


@contrib("QLinearAveragePool")
def either_pool(x: Tensor, *, channels_last: int = 0, **attributes: Any) -> Any:
    return _in_layout(pool, channels_last)(x, **attributes)


@contrib("QLinearGlobalAveragePool")
def either_global_pool(x: Tensor, *, channels_last: int = 0) -> Any:
    return _in_layout(global_pool, channels_last)(x)


@contrib("NhwcConv")
@_on_channels_last
def channels_last_conv(x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Shape:
    """The weight has its channels last too, whatever the schema says."""
    return conv(x, _channels_first(w), bias, **attributes)


@nhwc("QLinearConvTranspose")
@_on_channels_last
def quantized_conv_transpose(x: Tensor, x_scale: Tensor, x_zero: Tensor, w: Tensor, **attributes: Any) -> Shape:
    return conv_transpose(x, w, **attributes)


@contrib("ConvTransposeWithDynamicPads")
def conv_transpose_with_pads(
    x: Tensor, w: Tensor, amounts: Tensor | None = None, bias: Tensor | None = None, **attributes: Any
) -> Shape:
    if amounts is None:
        raise ShapeError("its input 2 (pads) is missing")
    if attributes.get("auto_pad") == "VALID":
        attributes["auto_pad"] = "NOTSET"  # the kernel still crops
    return transposed_shape(x, w, bias, attributes | {"pads": amounts.elements(2 * (w.rank - 2))})


@contrib("FusedConv")
def fused_conv(
    x: Tensor, w: Tensor, bias: Tensor | None = None, addend: Tensor | None = None, **attributes: Any
) -> Shape:
    shape = conv(x, w, bias, **attributes)
    expect_unless_empty(addend, shape, "the addend")
    return shape


@nchwc("Conv")
def blocked_conv(
    x: Tensor, w: Tensor, bias: Tensor | None = None, addend: Tensor | None = None, **attributes: Any
) -> Shape:
    shape = conv(x, w, bias, **attributes)
    if addend is None or addend.dims is None:
        return shape
    return same_shape(shape, addend.shape, "the dims of the output and the sum")


@nchwc("ReorderInput")
def reorder_input(x: Tensor, *, channels_last: int = 0) -> Shape:
    """The channels are padded to whole blocks, of 8 or 16 as the processor has it. A Conv that follows says which."""
    batch, channels, height, width = (_channels_first(x) if channels_last else x).of_rank(4)
    runtime_requires_any(equal(channels % 4, 0))
    least, most = (block * ceil_div(channels, block) for block in (8, 16))
    return batch, least if least == most else unknown("ambiguous", least, most), height, width


@nchwc("ReorderOutput")
def reorder_output(x: Tensor, *, channels: int = 0, channels_last: int = 0) -> PartialShape:
    blocked = x.of_rank(4)
    one_of(blocked[1], tuple([block * ceil_div(channels, block) for block in (8, 16)]), "the number of padded channels")
    shape = with_dim(blocked, 1, channels)
    return _channels_last(shape) if channels_last else shape


@nchwc("Upsample")
def blocked_upsample(x: Tensor, *, scales: Ints = ()) -> Shape:
    if len(scales) != 4:
        raise ShapeError(f"it has {len(scales)} scales, not 4")
    return tuple([dim * scale for dim, scale in zip(x.of_rank(4), scales)])


@contrib("GridSample")
def typed_grid_sample(x: Tensor, grid: Tensor) -> Tensor:
    """Its schema leaves the dtype open."""
    return Tensor(x.dtype, grid_sample(x.reshaped(x.of_rank(4)), grid))


@contrib("UnfoldTensor")
def unfold(x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> Shape:
    if step < 1:
        raise ShapeError(f"the step cannot be {step}")
    return *with_dim(x.shape, dim, window.fitting_positions(x.shape[axis_index(dim, x.rank)], size, step)), size


@rule("Crop")
def crop(x: Tensor, *, border: Ints = (), scale: Ints = ()) -> Shape:
    if len(border) != 4 or len(scale) not in (0, 2):
        raise ShapeError(f"it has {len(border)} borders and {len(scale)} scales, not 4 and 0 or 2")
    batch, channels, height, width = x.of_rank(4)
    left, top, right, bottom = border
    for dim, start, size in zip((height, width), (top, left), scale):
        require(at_least(dim, start + size), f"a crop of {size} from {start} does not fit a dim of {dim}")
    return batch, channels, *(scale or (height - top - bottom, width - left - right))


@contrib("CropAndResize")
def crop_and_resize(x: Tensor, rois: Tensor, batch_indices: Tensor, crop_size: Tensor) -> Shape:
    return *roi_align(x, rois, batch_indices)[:2], *crop_size.elements(2)


@rule("MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT")
def pyramid_crops(boxes: Tensor, features: Tensor, *, pooled_size: int) -> Shape:
    return *boxes.of_rank(3)[:2], features.of_rank(4)[1], pooled_size, pooled_size
