"""Operators that resize images, or move blocks between their space and their batch or depth."""

from collections.abc import Iterator

from shapeutils.context import Shape, low, same
from shapeutils.engine.rules import Output
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted, of_least_rank, pairs
from shapeutils.tensorflow.rules.windows import channels_last, in_format
from shapeutils.values.model import Tensor, hidden, vector


def _area(size: Tensor) -> Shape:
    return size.elements(2) if size.has_length else hidden(2, size)


@rule("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor", "ScaleAndTranslate")
@rule("ResizeNearestNeighborGrad", "ExtractGlimpse", "ExtractGlimpseV2")
def resize(images: Tensor, size: Tensor) -> Shape:
    batch, _, _, channels = images.of_rank(4)
    return batch, *_area(size), channels


@rule("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def transform(images: Tensor, transforms: Tensor, size: Tensor) -> Shape:
    return resize(images, size)


@rule("CropAndResize")
def crop_and_resize(images: Tensor, boxes: Tensor, box_indices: Tensor, size: Tensor) -> Output:
    """The kernel compares the two counts unless the boxes have no elements."""
    (given, corners), (indexed,) = boxes.of_rank(2), box_indices.of_rank(1)
    crops = same(given, indexed, "the numbers of boxes and of their indices") if low(corners) > 0 else indexed
    return crops, *resize(images, size)[1:]


@rule("ResizeBilinearGrad", "ResizeBicubicGrad", "ScaleAndTranslateGrad")
def resize_gradient(gradient: Tensor, original: Tensor) -> Shape:
    batch, _, _, channels = gradient.of_rank(4)
    return batch, *original.of_rank(4)[1:3], channels


def _blocks(x: Tensor, block_shape: Tensor, amounts: Tensor) -> Iterator[tuple[Size, tuple[Size, Size], Size]]:
    """Each spatial dim with its paddings or crops, and its block."""
    blocks = block_shape.as_sizes()
    return zip(of_least_rank(x, 1 + len(blocks))[1:], counted(pairs(amounts), len(blocks), "pairs of amounts"), blocks)


@rule("SpaceToBatchND")
def space_to_batch(x: Tensor, block_shape: Tensor, paddings: Tensor) -> Shape:
    blocks, rows = block_shape.as_sizes(), _blocks(x, block_shape, paddings)
    space = [divide_exactly(size + sum(amounts), block, "a padded dim") for size, amounts, block in rows]
    return x.shape[0] * count(blocks), *space, *x.shape[1 + len(blocks) :]


@rule("BatchToSpaceND")
def batch_to_space(x: Tensor, block_shape: Tensor, crops: Tensor) -> Shape:
    blocks, rows = block_shape.as_sizes(), _blocks(x, block_shape, crops)
    space = [size * block - sum(amounts) for size, amounts, block in rows]
    return divide_exactly(x.shape[0], count(blocks), "the batch"), *space, *x.shape[1 + len(blocks) :]


@rule("SpaceToBatch")
def square_space_to_batch(x: Tensor, paddings: Tensor, *, block_size: int) -> Shape:
    return space_to_batch(x.reshaped(x.of_rank(4)), vector([block_size] * 2), paddings)


@rule("BatchToSpace")
def square_batch_to_space(x: Tensor, crops: Tensor, *, block_size: int) -> Shape:
    return batch_to_space(x.reshaped(x.of_rank(4)), vector([block_size] * 2), crops)


def _nhwc(x: Tensor, data_format: str) -> Shape:
    return channels_last(x.of_rank(5 if data_format == "NCHW_VECT_C" else 4), data_format)


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: str) -> Shape:
    batch, *space, depth = _nhwc(x, data_format)
    space = [divide_exactly(size, block_size, "a spatial dim") for size in space]
    return in_format((batch, *space, depth * block_size**2), data_format)


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: str) -> Shape:
    batch, *space, depth = _nhwc(x, data_format)
    space = [size * block_size for size in space]
    return in_format((batch, *space, divide_exactly(depth, block_size**2, "the depth")), data_format)
