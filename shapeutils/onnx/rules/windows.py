"""Convolutions and pools."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shapeutils.context import (
    Shape,
    invalid_if,
    low,
    maximum,
    minimum,
    nonzero,
    require,
    runtime_requires_any,
    same,
    same_shape,
    simplify,
    unknown,
)
from shapeutils.engine.rules import Ints, Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry import window
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import (
    expect,
    expect_multiple,
    expect_per_channel,
    runtime_expects,
    runtime_expects_scalars,
)
from shapeutils.symbolic import Size, at_least
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import Tensor, UnknownRank


class Axis(NamedTuple):
    """The window along one spatial axis."""

    extent: Size
    stride: int
    before: int
    after: int
    dilated: bool


def window_axes(kernel: Sequence[Size], attributes: dict[str, Any]) -> list[Axis]:
    n = len(kernel)
    strides, dilations = attributes.get("strides") or (1,) * n, attributes.get("dilations") or (1,) * n
    auto_pad = attributes.get("auto_pad") or "NOTSET"
    pads = (auto_pad == "NOTSET" and attributes.get("pads")) or (0,) * (2 * n)
    if len(strides) != n or len(dilations) != n or len(pads) != 2 * n:
        raise ShapeError(f"strides, dilations or pads do not fit {n} spatial axes")
    if n and min(*strides, *dilations) < 1:
        raise Malformed("strides and dilations must be positive")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Malformed(f"auto_pad cannot be {auto_pad!r}")
    return [
        Axis(window.extent(k, d), s, pads[i], pads[n + i], d > 1)
        for i, (k, s, d) in enumerate(zip(kernel, strides, dilations))
    ]


def _check_pads(attributes: dict[str, Any]) -> None:
    """A convolution kernel crops by a negative pad, but the runtime loads that only for an input of unknown rank."""
    invalid_if(min(attributes.get("pads") or (0,)) < 0, "its pads cannot be negative")


def _is_same(attributes: dict[str, Any]) -> bool:
    return str(attributes.get("auto_pad", "")).startswith("SAME")


def _operands(x: Tensor, w: Tensor, attributes: dict[str, Any]) -> tuple[Shape, Shape, list[Axis]]:
    kernel = attributes.get("kernel_shape")
    rank = x.rank if x.dims is not None else len(kernel) + 2 if kernel else w.rank
    if rank < 3 or (kernel and len(kernel) != rank - 2) or (w.dims is not None and w.rank != rank):
        raise ShapeError(f"the kernel does not fit an input of rank {rank}")
    data, weight = x.of_rank(rank), w.of_rank(rank)
    if kernel and weight[2:] != kernel:
        same_shape(weight[2:], kernel, "the dims of the weight and kernel_shape")
    return data, weight, window_axes(kernel or weight[2:], attributes)


def _filters(channels: Size, weight: Shape, bias: Tensor | None, group: int) -> Size:
    if group != 1:
        expect_multiple(weight[0], group, "the filters and the groups")
    same(channels, weight[1] * group, "the channels of the input and the weight")
    expect(bias, weight[:1], "the bias")
    return weight[0]


def _same_convolved(size: Size, axis: Axis) -> Size:
    if not axis.dilated and not nonzero(axis.extent):
        return unknown("ambiguous")  # an empty kernel has room for one more position than SAME promises
    if low(size) < 1:
        runtime_requires_any(at_least(size, 1))
    return window.same_positions(size, axis.stride)


@rule("Conv")
def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Shape:
    _check_pads(attributes)
    (batch, channels, *sizes), weight, axes = _operands(x, w, attributes)
    filters = _filters(channels, weight, bias, attributes.get("group", 1))
    if _is_same(attributes):
        return batch, filters, *map(_same_convolved, sizes, axes)
    spatial = [window.fitting_positions(n + (a.before + a.after), a.extent, a.stride) for n, a in zip(sizes, axes)]
    return batch, filters, *spatial


@rule("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Shape:
    runtime_expects_scalars(x_zero, w_zero)
    return conv(x, w, **attributes)


@rule("DeformConv")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    offset_group: int = 1,
    **attributes: Any,
) -> Shape:
    (batch, channels, *sizes), weight, axes = _operands(x, w, attributes)
    filters = _filters(channels, weight, bias, attributes.get("group", 1))
    expect_multiple(channels, offset_group, "the channels and the offset groups")
    # Where the offset is empty the output is, and it must not be assumed that a window fits.
    places = offsets.shape[2:] if len(offsets.dims or ()) == len(sizes) + 2 else [None] * len(sizes)
    spatial = [0 if place == 0 else _truncated(size, axis) for size, axis, place in zip(sizes, axes, places)]
    taps = offset_group * count(weight[2:])
    for given, each, what in (offsets, len(sizes), "the offset"), (mask, 1, "the mask"):
        expect(given, (batch, taps * each, *[None] * len(sizes)), what)
        # Learning these would turn the image's sizes into formulas over the offset's.
        runtime_expects(given, (None, None, *spatial))
    return batch, filters, *spatial


@rule("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Shape:
    shape = conv(x, w, bias, **attributes)
    runtime_expects_scalars(x_scale, x_zero, y_scale, y_zero)
    expect_per_channel(shape[1], "the weight's scale or zero point", w_scale, w_zero)
    return shape


@rule("ConvTranspose")
def conv_transpose(x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Shape:
    _check_pads(attributes)
    is_padded_twice = attributes.get("pads") and attributes.get("auto_pad", "") not in ("", "NOTSET")
    invalid_if(is_padded_twice, "it has both pads and auto_pad")
    return transposed_shape(x, w, bias, attributes)


def transposed_shape(x: Tensor, w: Tensor, bias: Tensor | None, attributes: dict[str, Any]) -> Shape:
    """The pads may be formulas."""
    (batch, channels, *sizes), weight, axes = _operands(x, w, attributes)
    same(channels, weight[0], "the channels of the input and the weight")
    group = attributes.get("group", 1)
    expect_multiple(channels, group, "the channels and the groups")
    filters = weight[1] * group
    expect(bias, (filters,), "the bias")
    if given := attributes.get("output_shape"):
        if len(given) < len(sizes):
            raise ShapeError(f"output_shape has {len(given)} entries for {len(sizes)} spatial axes")
        for size, axis, wanted in zip(sizes, axes, given[-len(sizes) :]):
            # The output has no room for one more window than the input has elements.
            runtime_requires_any(at_least(window.transposed(size + 1, axis.extent, axis.stride), wanted + 1))
        return batch, filters, *given[-len(sizes) :]
    spatial, extras = [], attributes.get("output_padding") or (0,) * len(axes)
    if len(extras) != len(axes) or min(extras) < 0:
        raise ShapeError(f"output_padding cannot be {list(extras)} for {len(axes)} spatial axes")
    for size, axis, extra in zip(sizes, axes, extras):
        full = window.transposed(size, axis.extent, axis.stride) + extra
        if not _is_same(attributes):
            spatial.append(full - axis.before - axis.after)
            require(at_least(spatial[-1], 0), f"the pads leave nothing of an output of {full}")
            runtime_requires_any(at_least(spatial[-1], 1))
        elif low(full - size * axis.stride) >= 0:
            spatial.append(size * axis.stride)
        else:
            # SAME promises size*stride, but the runtime never pads by a negative amount.
            spatial.append(unknown("ambiguous", high=size * axis.stride))
    return batch, filters, *spatial


@rule("AveragePool", "LpPool", "MaxPool")
def pool(x: Tensor, *, kernel_shape: Ints = (), ceil_mode: int = 0, **attributes: Any) -> Outputs:
    if not kernel_shape:
        raise UnknownRank
    if min(kernel_shape) < 1:
        raise Malformed(f"kernel_shape cannot be {list(kernel_shape)}")
    if attributes.get("auto_pad", "") in ("", "NOTSET"):
        _check_pads(attributes)
    batch, channels, *sizes = x.of_rank(len(kernel_shape) + 2)
    size_of = _same_pooled if _is_same(attributes) else _pooled
    if ceil_mode == 1 and attributes.get("auto_pad") == "VALID":
        size_of = _valid_ceiled
    shape = (batch, channels, *[size_of(n, a, ceil_mode) for n, a in zip(sizes, window_axes(kernel_shape, attributes))])
    return [shape, shape]


def _same_pooled(size: Size, axis: Axis, ceil_mode: int) -> Size:
    # The runtime works out the SAME pads as if there were no dilation.
    if axis.dilated and axis.extent != 1:
        return unknown("ambiguous", high=size)
    return window.same_positions(size, axis.stride)


def _valid_ceiled(size: Size, axis: Axis, ceil_mode: int) -> Size:
    # For VALID the spec's formula drops a partial window in either mode, but the runtime keeps it.
    dropped, kept = window.positions(size, axis.extent, axis.stride), _pooled(size, axis, ceil_mode)
    return kept if simplify(kept - dropped) == 0 else unknown("ambiguous", high=kept)


def _pooled(size: Size, axis: Axis, ceil_mode: int) -> Size:
    if ceil_mode == 1:
        # The last window may overhang, but must start inside the input or its leading pad.
        room = size + axis.before + minimum(axis.after - axis.extent + axis.stride - 1, -1)
        return room // axis.stride + 1
    return _truncated(size, axis)


def _truncated(size: Size, axis: Axis) -> Size:
    """For a kernel that does not check that a window fits. If none does, it rounds toward zero and may give 1."""
    padded = size + (axis.before + axis.after)
    count = simplify(window.positions(padded, axis.extent, axis.stride))
    if axis.stride == 1 or low(padded - axis.extent) >= 0 or padded - axis.extent == -axis.stride:
        return count
    clamped = count if low(count) >= 0 else simplify(maximum(count, 0))
    return count if nonzero(clamped) else unknown("ambiguous", high=padded + 1)


@rule("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(x: Tensor) -> Output:
    return x.shape[:2] + (1,) * (x.rank - 2)
