"""Operators that decode and encode images and sound, and that take sound to its spectrum."""

from shapeutils.context import Shape, maximum, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.window import positions
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.values.model import Tensor


def _asked_for(size: int) -> Size:
    """An attribute that is not positive leaves the size to the file."""
    return size if size > 0 else unknown("data")


@rule("DecodeJpeg", "DecodePng", "DecodeBmp")
def decode(*, channels: int) -> Shape:
    return unknown("data"), unknown("data"), _asked_for(channels)


@rule("DecodeImage")
def decode_any(*, channels: int, expand_animations: bool) -> Output:
    """An animation that is expanded has one more axis than a picture."""
    return None if expand_animations else decode(channels=channels)


@rule("DecodeGif")
def decode_frames() -> Shape:
    return unknown("data"), *decode(channels=3)


@rule("DecodeAndCropJpeg")
def decode_window(contents: Tensor, window: Tensor, *, channels: int) -> Shape:
    return *window.elements(4)[2:], _asked_for(channels)


@rule("ExtractJpegShape")
def jpeg_shape() -> Shape:
    return (3,)


@rule("EncodePng")
def encode_each(images: Tensor) -> Shape:
    return of_least_rank(images, 3)[:-3]


@rule("DecodeWav")
def decode_wav(*, desired_samples: int, desired_channels: int) -> Outputs:
    samples, channels = (unknown("data") if size == -1 else size for size in (desired_samples, desired_channels))
    return [(samples, channels), ()]


@rule("AudioSpectrogram")
def spectrogram(audio: Tensor, *, window_size: int, stride: int) -> Shape:
    """The window is padded to a power of two."""
    if window_size < 2 or stride < 1:
        raise ShapeError(f"its window is {window_size} and its stride {stride}, but the least are 2 and 1")
    samples, channels = audio.of_rank(2)
    return channels, maximum(positions(samples, window_size, stride), 0), 2 ** (window_size - 1).bit_length() // 2 + 1


@rule("Mfcc")
def cepstrum(spectrogram: Tensor, *, dct_coefficient_count: int) -> Shape:
    return *spectrogram.of_rank(3)[:2], dct_coefficient_count
