"""Fourier transforms, and the windows and filter banks that go with them."""

from shapeutils.context import Shape, high, invalid_if, require, same, unknown
from shapeutils.errors import ShapeError
from shapeutils.geometry import window
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.layer_operands import dims_of, has_rank, one_of
from shapeutils.symbolic import at_least
from shapeutils.types import DType
from shapeutils.values.arithmetic import truncate_divide
from shapeutils.values.model import Tensor


@rule("DFT")
def dft(
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Shape:
    signal, to_real = x.shape[:-1], inverse and onesided
    parts = 1 if to_real else 2
    if x.rank > 2:
        one_of(x.shape[-1], (2,) if to_real else (1, 2), "the number of real and imaginary parts")
    invalid_if(onesided and not inverse and x.shape[2:][-1:] == (2,), "a one-sided transform takes a real input")
    if axis is None:
        at = axis_index(1 if opset < 20 else -2, x.rank)
    elif axis.ints:
        at = axis_index(axis.ints[0], x.rank)
    elif len(signal) > 1 and (length or onesided):
        return *[unknown(axis) for _ in signal], parts
    else:
        at = 0  # the only signal axis, or else no dim changes
    if at >= len(signal):
        raise ShapeError("the last axis holds the real and imaginary parts, and cannot be transformed")
    n = length.as_size() if length else 2 * (signal[at] - 1) if to_real else signal[at]
    return *with_dim(signal, at, n // 2 + 1 if onesided and not inverse else n), parts


@rule("STFT")
def stft(
    x: Tensor, step: Tensor, weights: Tensor | None = None, frame_length: Tensor | None = None, *, onesided: int = 1
) -> Shape:
    # The runtime also takes a real signal without its last axis.
    batch, samples = (x.shape if has_rank(x, 2) else x.of_rank(3))[:2]
    if has_rank(x, 3):
        one_of(x.shape[2], (1, 2), "the number of real and imaginary parts")
    frame = frame_length.as_size() if frame_length else samples
    if weights:
        taper = (dims_of(weights) or weights.of_rank(1))[0]
        frame = same(taper, frame, "the window and frame_length") if frame_length else taper
    stride = step.as_size()
    require(at_least(stride, 1), f"frame_step cannot be {stride}")
    return batch, window.fitting_positions(samples, frame, stride), frame // 2 + 1 if onesided else frame, 2


@rule("BlackmanWindow", "HammingWindow", "HannWindow")
def cosine_window(size: Tensor, *, output_datatype: int = DType.FLOAT32) -> Tensor:
    return Tensor(as_dtype(output_datatype), (size.as_size(),))


@rule("MelWeightMatrix")
def mel_weight_matrix(bands: Tensor, dft_length: Tensor, *, output_datatype: int = DType.FLOAT32) -> Tensor:
    length = dft_length.as_size()
    if high(length) < -1:
        raise ShapeError(f"dft_length cannot be {length}")
    half = truncate_divide(length, 2)  # the runtime takes a length of -1, and rounds toward zero
    return Tensor(as_dtype(output_datatype), (None if half is None else half + 1, bands.as_size()))
