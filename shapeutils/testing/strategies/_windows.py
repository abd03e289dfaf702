"""Convolutions, pooling, sampling of images, and signals."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import Extent, Value
from shapeutils.testing.strategies._sizes import dim_of, scalar, size

SCALE, ZERO = np.array(0.5, "float32"), np.array(0, "uint8")


def window(b: Builder, rank: int, *, pooling: bool = False) -> dict[str, Any]:
    kernel = [b.pick(1, 2, 2, 3, 3, 4, 5) for _ in range(rank)]
    auto_pad = b.pick(None, None, None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    pads = [b.between(0, length - 1 if pooling else 3) for length in kernel * 2]
    return {
        "kernel_shape": kernel,
        "strides": b.maybe(b.ints(rank, 1, b.pick(2, 4)), 0.7),
        "dilations": b.maybe(b.ints(rank, 1, 3), 0.3),
        "auto_pad": auto_pad,
        "pads": b.maybe(pads, 0.7) if auto_pad in (None, "NOTSET") else None,
    }


def _positions(lengths: list[Extent], options: dict[str, Any]) -> list[Extent]:
    """How often a window with explicit pads fits, for operators whose operands must have that size."""
    rank = len(lengths)
    pads, strides = options["pads"] or [0] * 2 * rank, options["strides"] or [1] * rank
    spans = [(k - 1) * d + 1 for k, d in zip(options["kernel_shape"], options["dilations"] or [1] * rank)]
    return [np.maximum((n + pads[i] + pads[i + rank] - spans[i]) // strides[i] + 1, 0) for i, n in enumerate(lengths)]


def _image(b: Builder, dtype: str = "float32") -> Value:
    return b.tensor(b.pick(3, 3, 4), b.pick(4, 4, 5), dtype)


@step("Conv", weight=24)
@step("ConvInteger:10 QLinearConv:10 ms.FusedConv")
def conv(b: Builder, op: str) -> Value:
    x = _image(b, "uint8" if op in ("ConvInteger", "QLinearConv") else "float32")
    options, channels = window(b, x.rank - 2), x.shape[1]
    group = b.pick(1, max(channels, 1)) if isinstance(channels, int) else 1
    maps = group * b.pick(1, 2, b.dim(1))
    kernel = options["kernel_shape"]
    if b.chance():
        options["kernel_shape"], kernel = None, kernel if b.chance(0.8) else b.dims(len(kernel), 1)
    weight = b.operand([maps, channels // group, *kernel], x.dtype)
    if op == "QLinearConv":
        return b.add(op, x, SCALE, ZERO, weight, SCALE, ZERO, SCALE, ZERO, group=group, **options)
    return b.add(op, x, weight, b.maybe(b.operand([maps])) if op != "ConvInteger" else None, group=group, **options)


@step("ConvTranspose", weight=16)
def conv_transpose(b: Builder, op: str) -> Value:
    x = _image(b)
    options, channels = window(b, x.rank - 2), x.shape[1]
    weight = b.operand([channels, b.pick(1, 2, b.dim(1)), *options["kernel_shape"]])
    if b.chance():
        options["kernel_shape"] = None
    extra = [b.between(0, stride - 1) for stride in options["strides"] or [1] * (x.rank - 2)]
    group = b.pick(1, max(channels, 1)) if isinstance(channels, int) else None
    shape = b.maybe(b.ints(x.rank - 2, 1, 6), 0.15)
    return b.add(op, x, weight, group=group, output_padding=b.maybe(extra), output_shape=shape, **options)


@step("DeformConv:19", weight=3)
def deform_conv(b: Builder, op: str) -> Value:
    x, options = b.floats(4, 4), window(b, 2)
    batch, channels, *lengths = x.shape
    offsets = b.operand([batch, 2 * prod(options["kernel_shape"]), *_positions(lengths, options)])
    return b.add(op, x, b.operand([b.dim(1), channels, *options["kernel_shape"]]), offsets, **options)


@step("CausalConvWithState:27", weight=2)
def causal_conv(b: Builder, op: str) -> list[Value]:
    x = b.nonempty(b.floats(3, 3), 1)  # the runtime divides by the number of channels
    kernel = b.pick(1, 2, 3, b.dim(1))
    batch, channels, _ = x.shape
    past = b.maybe(b.operand([batch, channels, kernel - 1]))
    return b.add_many(op, 2, x, b.operand([channels, 1, kernel]), b.maybe(b.operand([channels])), past)


@step("MaxPool AveragePool", weight=18)
@step("LpPool", weight=8)
def pool(b: Builder, op: str) -> list[Value]:
    x = _image(b)
    outputs = b.between(1, 2) if op == "MaxPool" and b.opset >= 8 else 1
    return b.add_many(
        op, outputs, x, ceil_mode=b.flag(), count_include_pad=b.flag(), **window(b, x.rank - 2, pooling=True)
    )


@step("GlobalAveragePool GlobalMaxPool GlobalLpPool", weight=2)
def global_pool(b: Builder, op: str) -> Value:
    return b.add(op, _image(b))


@step("MaxUnpool:9")
def max_unpool(b: Builder, op: str) -> Value:
    x = _image(b)
    shape = None
    if b.chance(0.3):
        shape = b.add("Mul", b.add("Shape", x), [1, 1, *b.ints(x.rank - 2, 4, 5)])
    return b.add(op, x, b.input(x.shape, "int64", 0, 0), shape, **window(b, x.rank - 2, pooling=True))


@step("Col2Im:18")
def col2im(b: Builder, op: str) -> Value:
    image = b.floats(1, 3)
    options = window(b, image.rank)
    block = options["kernel_shape"]
    columns = b.input([b.dim(), b.dim(1) * prod(block), prod(_positions(image.shape, options))])
    return b.add(op, columns, b.add("Shape", image), block, **options)


@step("MaxRoiPool RoiAlign:10", weight=3)
def regions(b: Builder, op: str) -> Value:
    x, count = b.nonempty(b.floats(4, 4)), b.dim()  # the runtime reads past the end of an empty image
    if op == "MaxRoiPool":
        return b.add(op, x, b.operand([count, 5], low=0, high=0), pooled_shape=b.ints(2, 1, 3))
    lengths = {"output_height": b.pick(None, 2, 3), "output_width": b.pick(None, 1, 4)}
    return b.add(op, x, b.operand([count, 4], low=0, high=1), b.operand([count], "int64", 0, 0), **lengths)


@step("GridSample:16", weight=3)
def grid_sample(b: Builder, op: str) -> Value:
    x = b.floats(4, 5 if b.opset >= 20 else 4)
    return b.add(op, x, b.operand([x.shape[0], *b.dims(x.rank - 2), x.rank - 2]), align_corners=b.flag())


@step("AffineGrid:20", weight=3)
def affine_grid(b: Builder, op: str) -> Value:
    rank = b.between(2, 3)
    theta = b.input([b.dim(), rank, rank + 1])
    batch = dim_of(b, theta, 0) if b.chance(0.8) else b.between(1, 2)
    return b.add(op, theta, [batch, 1, *(size(b, 1, 4) for _ in range(rank))], align_corners=b.flag())


@step("HannWindow HammingWindow BlackmanWindow", since=17, weight=2)
def taper(b: Builder, op: str) -> Value:
    return b.add(op, scalar(b, size(b, 0, 6, 0.7)), periodic=b.flag(), output_datatype=b.pick(None, 11, 7))


@step("MelWeightMatrix:17", weight=2)
def mel_weight_matrix(b: Builder, op: str) -> Value:
    bins, length = scalar(b, size(b, 0, 4)), scalar(b, size(b, 1, 16))
    return b.add(op, bins, length, 8000, 0.0, 2000.0, output_datatype=b.maybe(11))


def _signal(b: Builder, x: Value) -> Value:
    """`x` with a last axis for real, or real and imaginary, parts."""
    real = b.add("Unsqueeze", x, axes=[-1])
    return real if b.chance(0.6) else b.add("Concat", real, real, axis=-1)


@step("DFT:17", weight=6)
def dft(b: Builder, op: str) -> Value:
    x = b.floats(2, 3)
    axis = b.pick(None, -2, b.between(0, x.rank - 1))
    length = scalar(b, size(b, 1, 8)) if b.chance() else None
    return b.add(op, _signal(b, x), length, axis=axis, onesided=b.flag(), inverse=b.pick(None, 0, 1))


@step("STFT:17", weight=6)
def stft(b: Builder, op: str) -> Value:
    signal, hop = _signal(b, b.floats(2, 2)), scalar(b, size(b, 1, 3, 0.2))
    length = b.between(1, 4)
    taper, frame = b.pick((b.pick(length, b.dim(1)), None), (length, length), (None, length))
    return b.add(op, signal, hop, None if taper is None else b.operand([taper]), frame, onesided=b.pick(None, 0, 0, 1))
