"""Axis numbers, and the shapes that come from picking, dropping or adding axes."""

from collections.abc import Iterable, Sequence

from shapeutils.context import Shape
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Size

MAX_RANK = 128


def axis_index(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axis_indices(axes: Iterable[int], rank: int) -> list[int]:
    return [axis if 0 <= axis < rank else axis_index(axis, rank) for axis in axes]


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    indices = axis_indices(axes, rank)
    if len(set(indices)) < len(indices):
        raise ShapeError(f"axes {list(axes)} name one axis twice")
    return indices


def permutation(perm: Sequence[int], rank: int) -> Sequence[int]:
    if sorted(perm) != list(range(rank)):
        raise ShapeError(f"{list(perm)} is no permutation of {rank} axes")
    return perm


def with_dim(shape: Shape, axis: int, size: Size) -> Shape:
    axis = axis_index(axis, len(shape))
    return (*shape[:axis], size, *shape[axis + 1 :])


def reduced(shape: Shape, axes: Iterable[int], keep: bool) -> Shape:
    gone = axis_indices(axes, len(shape))
    return tuple([1 if axis in gone else dim for axis, dim in enumerate(shape) if keep or axis not in gone])


def unsqueezed(shape: Shape, axes: Sequence[int]) -> Shape:
    if len(axes) == 1:
        axis = axis_index(axes[0], len(shape) + 1)
        return (*shape[:axis], 1, *shape[axis:])
    dims = list(shape)
    for axis in sorted(distinct_axes(axes, len(shape) + len(axes))):
        dims.insert(axis, 1)
    return tuple(dims)
