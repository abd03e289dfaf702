"""Operators that keep the elements and change the shape."""

import math

from shapeutils.context import PartialShape, Shape, low, require, unknown
from shapeutils.engine.rules import Ints, Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, unsqueezed, with_dim
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.reshape import count, divide_exactly, reshaped
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_positive, require_vector
from shapeutils.symbolic import at_least
from shapeutils.values import ramps
from shapeutils.values.contents import repeated
from shapeutils.values.layout import permuted, squeezed, tiled, unit_axes
from shapeutils.values.model import INFERRED, Element, Tensor, hidden


@rule("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    require_vector(shape, "shape")
    source = None if x.dims is None else x.shape
    keeps_zeros = allowzero == 1  # the runtime takes any other number for 0
    return x.reshaped(reshaped(source, shape.as_sizes(), keeps_zeros, source_cause=x, target_cause=shape))


@rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Output:
    if x.dims is None:
        return 1 if axis == 0 else None, None
    if not -x.rank <= axis <= x.rank:
        raise ShapeError(f"axis {axis} is out of range for rank {x.rank}")
    return x.reshaped((count(x.shape[:axis]), count(x.shape[axis:])))


@rule("Squeeze")
def squeeze(x: Tensor, axes: Tensor | None = None) -> Output:
    if axes is None:
        return squeezed(x)
    require_vector(axes, "axes")
    if axes.dims == (0,):
        # Empty axes are no axes to the spec, but all axes to the runtime.
        return x if unit_axes(x.shape) == [] else None
    if axes.ints is None:
        # The runtime lets an axis be named twice, so only a single one is sure to go.
        return hidden(x.rank - 1, axes) if len(axes.as_sizes()) == 1 else None
    return squeezed(x, axes.ints)


@rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor) -> Output:
    if axes.dims and axes.rank > 1:
        raise ShapeError(f"its axes must be a vector, but have rank {axes.rank}")
    if (positions := axes.ints) is None:
        return hidden(x.rank + len(axes.as_sizes()), axes)
    return x.reshaped(unsqueezed(x.shape, positions))


@rule("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return permuted(x, perm or range(x.rank)[::-1])


@rule("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    target = shape.as_sizes()
    for size in target:
        if low(size) < 0:
            require(at_least(size, 0), f"the target dim {size} is negative")
    dims = broadcast(x.shape, target)
    return Tensor(INFERRED, dims, repeated(x, dims), span=ramps.repeated(x, dims))


@rule("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    require_vector(repeats, "repeats", None if x.dims is None else x.rank)
    return tiled(x, repeats)


def _whole_number(element: Element) -> int | None:
    return int(element) if isinstance(element, int | float) and math.isfinite(element) else None


@rule("Tile")
def tile_one_axis(x: Tensor, tiles: Tensor, axis: Tensor) -> PartialShape:
    """Opset 1 takes a count and an axis, both of the input's dtype."""
    n, at = (_whole_number(t.content[0]) if t.content else None for t in (tiles, axis))
    if not isinstance(at, int):
        return hidden(x.rank, axis)
    at = axis_index(at, x.rank)
    return with_dim(x.shape, at, x.shape[at] * n if isinstance(n, int) else unknown(tiles))


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int) -> Shape:
    require_positive("blocksize", blocksize)
    n, c, h, w = x.of_rank(4)
    return n, divide_exactly(c, blocksize**2, "the channels"), h * blocksize, w * blocksize


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int) -> Shape:
    require_positive("blocksize", blocksize)
    n, c, h, w = x.of_rank(4)
    return n, c * blocksize**2, divide_exactly(h, blocksize, "the height"), divide_exactly(w, blocksize, "the width")
