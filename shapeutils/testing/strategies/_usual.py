"""Operators in the forms that real models hold and rewrites look for. Only chains draw these steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import Value
from shapeutils.testing.strategies._probe import Rejected


def _name(op: str) -> str:
    return op.removeprefix("usual_")


@step("usual_Add usual_Sub usual_Mul usual_Div usual_Pow usual_Min usual_Max", weight=0)
def with_a_weight(b: Builder, op: str) -> Value:
    """A bias along the last axis, a factor for each channel, or one number."""
    x = b.tensor()
    per_channel = [*x.shape[1:2], *[1] * (x.rank - 2)]
    shape = b.pick(*[x.shape[-1:]] * (2 if x.rank > 2 else 4), per_channel, [1, *per_channel][: x.rank], [], [1])
    if all(np.all(size == 1) for size in shape):
        weight = b.constant(np.full([1] * len(shape), b.pick(0, 1, 1, 2, 3, -1, 0.5)).astype(x.dtype))
    else:
        weight = b.operand(shape, x.dtype, low=1 if op == "usual_Div" else -1)
    return b.add(_name(op), *([x, weight] if b.chance(0.75) else [weight, x]))


@step("usual_MatMul", weight=0)
def dense(b: Builder, op: str) -> Value:
    x = b.floats(2, 4)
    columns = x.shape[-1] if b.chance(0.3) else b.between(2, 5)
    return b.add("MatMul", x, b.operand([x.shape[-1], columns]))


@step("usual_Gemm", weight=0)
def scaled_dense(b: Builder, op: str) -> Value:
    x, flip, columns = b.floats(2, 2), b.flag(), b.between(2, 5)
    weight, bias = b.operand([x.shape[1], columns][:: -1 if flip else 1]), b.operand([columns])
    factors = {"alpha": b.maybe(0.5, 0.2), "beta": b.maybe(2.0, 0.2)}
    return b.add("Gemm", x, weight, bias if b.opset < 11 else b.maybe(bias, 0.7), transB=flip, **factors)


@step("usual_Conv usual_ConvTranspose", weight=0)
def small_conv(b: Builder, op: str) -> Value:
    x, length, maps = b.floats(b.pick(3, 4, 4), 5), b.pick(1, 2, 3, 3), b.between(1, 4)
    channels, spatial = x.shape[1], x.rank - 2
    group = channels if isinstance(channels, int) and b.chance(0.2) else 1
    front = [maps * group, channels // group] if op == "usual_Conv" else [channels, maps]
    weight, bias = b.operand(front + [length] * spatial), b.maybe(b.operand([maps * group]), 0.6)
    options = {"pads": b.maybe([length // 2] * 2 * spatial), "strides": b.maybe([2] * spatial, 0.3)}
    return b.add(_name(op), x, weight, bias, group=group, kernel_shape=b.maybe([length] * spatial, 0.8), **options)


@step("usual_BatchNormalization", weight=0)
def frozen_norm(b: Builder, op: str) -> Value:
    x = b.floats(2)
    weights = [b.operand(x.shape[1:2], low=low) for low in (1, -1, -1, 1)]
    return b.add("BatchNormalization", x, *weights, epsilon=b.maybe(0.25, 0.3))


@step("usual_QuantizeLinear:10 usual_DequantizeLinear:10", weight=0)
def per_tensor(b: Builder, op: str) -> Value:
    x = b.floats() if op == "usual_QuantizeLinear" else b.tensor()
    zero = np.array(b.pick(0, 0, 3), b.pick("uint8", "int8") if op == "usual_QuantizeLinear" else x.dtype)
    return b.add(_name(op), x, np.array(b.pick(0.5, 0.5, 0.125), "float32"), zero)


@step("usual_Pad", weight=0)
def pad_image(b: Builder, op: str) -> Value:
    x = b.floats(1)
    kept = 2 if x.rank > 2 else 0
    pads = [b.between(0, 2) * (axis >= kept) for axis in [*range(x.rank)] * 2]
    fill = b.maybe(b.pick(0.0, 1.0), 0.3)
    fills = {"value": fill, "constant_value": None if fill is None else np.array(fill, x.dtype)}
    return b.add("Pad", x, pads=pads, mode=b.pick(None, None, "constant", "constant", "edge", "reflect"), **fills)


@step("usual_Clip", weight=0)
def clip(b: Builder, op: str) -> Value:
    x = b.tensor()
    bounds = b.pick((0, 6), (0, 1), (-1, 1), (-2, -1), (1, 2))
    low, high = (np.array(n).astype(x.dtype) if b.opset >= 11 else float(n) for n in bounds)
    return b.add("Clip", x, min=b.maybe(low, 0.85), max=b.maybe(high, 0.85))


@step("usual_Transpose", weight=0)
def swap_last_axes(b: Builder, op: str) -> Value:
    x = b.tensor(2)
    return b.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@step("usual_Slice", weight=0)
def constant_slice(b: Builder, op: str) -> Value:
    x = b.tensor(1)
    bounds = {"starts": [b.pick(0, 0, 1, -2)], "ends": [b.pick(2, 3, -1, 2**63 - 1)]}
    return b.add("Slice", x, axes=[b.axis(x.rank)], steps=b.maybe([b.pick(1, 1, 2)], 0.7), **bounds)


@step("usual_Shape", weight=0)
def whole_shape(b: Builder, op: str) -> Value:
    return b.add("Shape", b.tensor(1))


@step("usual_Gather", weight=0)
def one_index(b: Builder, op: str) -> Value:
    x, index = b.tensor(1), b.pick(0, 0, 1, -1 if b.opset >= 11 else 0)
    return b.add("Gather", x, index if b.textbook or b.chance() else [index], axis=b.axis(x.rank))


@step("usual_Unsqueeze", weight=0)
def one_new_axis(b: Builder, op: str) -> Value:
    x = b.tensor(0, 4)
    return b.add("Unsqueeze", x, axes=[b.axis(x.rank + 1)])


@step("usual_Concat", weight=0)
def append_a_size(b: Builder, op: str) -> Value:
    x = b.tensor(1, 1, "int64")
    return b.add("Concat", *b.shuffled([x, b.constant([b.pick(-1, -1, 1, 2)], "int64")]), axis=0)


def _sizes(b: Builder, rank: int) -> Value:
    """The operand that the step must take, if it can be read as sizes."""
    x = b.focus
    if not x or x.kind != "tensor" or x.dtype != "int64" or x.name in b.inputs:
        raise Rejected("no sizes")
    if any(a.ndim != rank or a.size > 5 or a.min(initial=0) < -1 or a.max(initial=0) > 12 for a in x.runs):
        raise Rejected("no sizes")
    return x


@step("sized_Reshape sized_Expand:8 sized_ConstantOfShape:9", weight=0)
def to_sizes(b: Builder, op: str) -> Value:
    target = _sizes(b, 1)
    if len({array.size for array in target.runs}) > 1:
        raise Rejected("no fixed rank")
    if op == "sized_ConstantOfShape":
        return b.add("ConstantOfShape", target, value=b.maybe(np.array([b.between(0, 2)], "float32")))
    dims: list[Any] = [np.where(sizes < 0, 2, sizes) for sizes in np.array(target.runs).T]
    shape = b.shuffled(dims) if op == "sized_Reshape" else b.broadcastable(dims, both_ways=False)
    return b.add(op.removeprefix("sized_"), b.input(shape), target)


@step("sized_Range:11", weight=0)
def up_to_a_size(b: Builder, op: str) -> Value:
    return b.add("Range", b.pick(0, 0, 1), _sizes(b, 0), b.pick(1, 1, 2))


@step("usual_Where:9", weight=0)
def by_a_mask(b: Builder, op: str) -> Value:
    mask = b.tensor(dtype="bool")
    return b.add("Where", mask, *b.shuffled([b.input(mask.shape), b.operand(b.pick([], mask.shape))]))


@step("usual_Attention:23", weight=0)
def attend(b: Builder, op: str) -> Value:
    query = b.floats(4, 4)
    batch, count, _, width = query.shape
    shape = [batch, count, b.dim(1), width]
    return b.add("Attention", query, b.input(shape), b.input(shape), is_causal=b.flag())
