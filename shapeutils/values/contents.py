"""Moves the tracked elements of small tensors as an operator moves the real ones."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, product
from math import prod

from shapeutils.context import PartialShape
from shapeutils.geometry.axes import with_dim
from shapeutils.symbolic import Size
from shapeutils.values.arithmetic import choose
from shapeutils.values.model import MAX_CONTENT, Content, Element, Tensor


def small(shape: PartialShape | None) -> tuple[int, ...] | None:
    """The shape, if it is constant and its elements are few enough to track."""
    if shape is None:
        return None
    count = 1
    for dim in shape:
        if type(dim) is not int or dim < 0:
            return None
        count *= dim or 1  # an empty axis counts as 1, since the other axes' indices are still listed
    return shape if count <= MAX_CONTENT else None  # type: ignore[return-value]


def _dims(x: Tensor) -> tuple[int, ...]:
    return x.dims  # type: ignore[return-value]


def pick(x: Tensor, indices: Sequence[Iterable[int]], order: Sequence[int] | None = None) -> Content | None:
    """The elements at every combination of one index per axis, with the axes taken in `order`."""
    content = x.content
    if content is None:
        return None
    if not indices:
        return content
    dims = _dims(x)
    offsets = [[i * prod(dims[axis + 1 :]) for i in chosen] for axis, chosen in enumerate(indices)]
    return tuple([content[sum(at)] for at in product(*([offsets[axis] for axis in order] if order else offsets))])


def take(x: Tensor, chosen: dict[int, Iterable[int]]) -> Content | None:
    """`pick` along some axes, and all of the others."""
    return None if x.content is None else pick(x, [chosen.get(axis, range(n)) for axis, n in enumerate(_dims(x))])


def picked_by_tuples(x: Tensor, indices: Tensor) -> Content | None:
    """The elements that a GatherND picks: each row of indices names a place on the first axes."""
    flat = indices.ints
    if not x.content or not flat:
        return None
    dims, depth = _dims(x), _dims(indices)[-1]
    rows = [flat[start : start + depth] for start in range(0, len(flat), depth)]
    return sum([take(x, {axis: [i % dims[axis]] for axis, i in enumerate(row)}) or () for row in rows], ())


def transposed(x: Tensor, order: Sequence[int]) -> Content | None:
    return None if x.content is None else pick(x, [range(n) for n in _dims(x)], order)


def repeated(x: Tensor, shape: PartialShape) -> Content | None:
    """The elements broadcast or tiled to a shape."""
    if x.content is None or x.dims == shape:
        return x.content
    target = small(shape)
    if target is None:
        return None
    if len(x.content) <= 1:
        return x.content * prod(target)
    dims = (1,) * (len(target) - x.rank) + _dims(x)
    return pick(x.reshaped(dims), [[i % n for i in range(size)] for n, size in zip(dims, target)])


def joined(inputs: Sequence[Tensor], axis: int, shape: PartialShape) -> Content | None:
    """The elements of a concatenation."""
    target = small(shape) if any([x.content is not None for x in inputs]) else None
    if target is None or None in [small(x.dims) for x in inputs if x.content is None]:
        return None
    contents = [(None,) * prod(_dims(x)) if x.content is None else x.content for x in inputs]
    rows = prod(target[:axis])
    return tuple([e for r in range(rows) for c in contents for e in c[r * len(c) // rows : (r + 1) * len(c) // rows]])


def combined(inputs: Sequence[Tensor], shape: PartialShape, function: Callable[..., Element]) -> Content | None:
    """A function of the broadcast elements. Where one of them is unknown, so is the result."""
    columns = []
    for x in inputs:
        if (content := repeated(x, shape)) is None:
            return None
        columns.append(content)
    return tuple([None if None in row else function(*row) for row in zip(*columns)])


def lanes(x: Tensor, axes: Sequence[int]) -> list[Content] | None:
    """The elements in groups that differ only along the given axes, as a reduction meets them."""
    if not x.content:
        return None
    content = transposed(x, [*(axis for axis in range(x.rank) if axis not in axes), *axes]) or ()
    length = prod([_dims(x)[axis] for axis in axes])
    return [content[start : start + length] for start in range(0, len(content), length)]


def from_lanes(groups: Sequence[Content], like: Tensor, axis: int) -> Content | None:
    """The inverse of `lanes(like, [axis])`."""
    dims, last = _dims(like), like.rank - 1
    moved = Tensor(like.dtype, (*dims[:axis], *dims[axis + 1 :], dims[axis]), sum(groups, ()))
    return transposed(moved, [*range(axis), last, *range(axis, last)])


def pieces(x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    """The parts of a tensor that is cut along an axis."""
    lengths = [size for size in sizes if isinstance(size, int) and size >= 0]
    if x.content is None or len(lengths) < len(sizes):
        return [Tensor(x.dtype, with_dim(x.shape, axis, size)) for size in sizes]
    return [
        Tensor(x.dtype, with_dim(x.shape, axis, n), take(x, {axis: range(end - n, end)}))
        for n, end in zip(lengths, accumulate(lengths))
    ]


def selected(condition: Tensor, a: Tensor, b: Tensor, shape: PartialShape) -> Content | None:
    """The broadcast elements of `a` where the condition holds, and else those of `b`."""
    tests = repeated(condition, shape)
    if tests is None or len({a.dtype, b.dtype} - {0}) > 1:  # in an invalid node, a float could pass for a size
        return None
    return tuple(map(choose, tests, *[repeated(x, shape) or (None,) * len(tests) for x in (a, b)]))
