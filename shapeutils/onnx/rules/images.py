"""Operators that sample, crop or rebuild images, or select boxes in them."""

from typing import Any

from shapeutils.context import (
    Shape,
    invalid_if,
    is_data,
    maximum,
    minimum,
    runtime_requires_any,
    same,
    same_shape,
    unknown,
)
from shapeutils.engine.rules import Ints
from shapeutils.errors import ShapeError
from shapeutils.geometry import window
from shapeutils.geometry.axes import distinct_axes
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import expect, first_dims
from shapeutils.onnx.rules.windows import window_axes
from shapeutils.symbolic import at_least
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import Tensor, UnknownRank


@rule("GridSample")
def grid_sample(x: Tensor, grid: Tensor) -> Shape:
    rank = grid.rank if x.dims is None else x.rank
    if rank < 3:
        raise ShapeError(f"an input of rank {rank} has no spatial axis")
    data, points = x.of_rank(rank), grid.of_rank(rank)
    same(points[-1], rank - 2, "the coordinates of a point and the spatial axes")
    return same(data[0], points[0], "the batches of the input and the grid"), data[1], *points[1:-1]


@rule("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor) -> Shape:
    rows = theta.of_rank(3)[1]
    sizes = size.elements(rows + 2) if isinstance(rows, int) else size.as_sizes()
    if len(sizes) not in (4, 5):
        raise ShapeError(f"its size has {len(sizes)} elements, not 4 or 5")
    expect(theta, (sizes[0], len(sizes) - 2, len(sizes) - 1), "theta")
    return sizes[0], *sizes[2:], len(sizes) - 2


@rule("RoiAlign")
def roi_align(x: Tensor, rois: Tensor, indices: Tensor, *, output_height: int = 1, output_width: int = 1) -> Shape:
    expect(rois, (None, 4), "rois")
    regions = same(rois.of_rank(2)[0], indices.of_rank(1)[0], "the numbers of regions and of batch indices")
    return regions, first_dims(x, 4)[1], output_height, output_width


@rule("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Ints) -> Shape:
    regions, coordinates = first_dims(rois, 2)
    same(coordinates, 5, "the number of columns in rois and 5")
    return regions, first_dims(x, 4)[1], *pooled_shape


@rule("MaxUnpool")
def max_unpool(
    x: Tensor, indices: Tensor, shape: Tensor | None = None, *, kernel_shape: Ints, **attributes: Any
) -> Shape:
    batch, channels, *sizes = x.of_rank(len(kernel_shape) + 2)
    expect(indices, (batch, channels, *sizes), "the indices")
    if shape is not None:
        wanted = shape.elements(len(kernel_shape) + 2)
        return *same_shape((batch, channels), wanted[:2], "the dims of the input and output_shape"), *wanted[2:]
    axes = window_axes(kernel_shape, attributes)
    spatial = [window.transposed(n, a.extent, a.stride) - a.before - a.after for n, a in zip(sizes, axes)]
    for size in spatial:
        runtime_requires_any(at_least(size, 1))
    return batch, channels, *spatial


@rule("Col2Im")
def col2im(x: Tensor, image: Tensor, block: Tensor, **attributes: Any) -> Shape:
    batch, rows, columns = x.of_rank(3)
    rank = len(attributes.get("strides") or attributes.get("dilations") or attributes.get("pads", ())[::2])
    rank = rank or len((image if image.has_length else block).as_sizes())
    sizes, kernel = image.elements(rank), block.elements(rank)
    if not any(map(is_data, sizes + kernel)):
        axes = window_axes(kernel, attributes)
        blocks = [window.fitting_positions(n + a.before + a.after, a.extent, a.stride) for n, a in zip(sizes, axes)]
        same(columns, count(blocks), "the columns and the blocks that fit the image")
    return batch, divide_exactly(rows, count(kernel), "the rows and the block"), *sizes


@rule("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Tensor, *, axes: Ints = ()) -> Shape:
    """The runtime takes one size for every axis, though the spec wants one for each."""
    if x.dims is None and not axes:
        if len(shape.as_sizes()) == 1:
            raise UnknownRank
        return tuple([maximum(size, 0) for size in shape.as_sizes()])
    changed = distinct_axes(axes, x.rank) if axes else range(x.rank)
    is_shared = shape.dims == (1,) and len(changed) > 1
    invalid_if(is_shared, f"an input has 1 elements, not {len(changed)}")
    sizes = dict(zip(changed, shape.elements(1) * len(changed) if is_shared else shape.elements(len(changed))))
    return tuple([maximum(sizes.get(axis, dim), 0) for axis, dim in enumerate(x.shape)])


@rule("ImageDecoder")
def image_decoder(stream: Tensor, *, pixel_format: str = "RGB") -> Shape:
    if pixel_format not in ("RGB", "BGR", "Grayscale"):
        raise Malformed(f"pixel_format cannot be {pixel_format!r}")
    return unknown("data"), unknown("data"), 1 if pixel_format == "Grayscale" else 3


@rule("NonMaxSuppression")
def non_max_suppression(boxes: Tensor, scores: Tensor, max_per_class: Tensor | None = None) -> Shape:
    batch, classes, n = scores.of_rank(3)
    expect(boxes, (batch, n, 4), "boxes")
    most = max_per_class.as_size() if max_per_class else 0
    limit = batch * classes * (n if is_data(most) else minimum(n, maximum(most, 0)))
    if limit == 0:
        return 0, 3
    return (unknown("data") if scores.dims is None else unknown("data", high=limit)), 3
