"""Operators that pick elements by position."""

from collections.abc import Iterable

from shapeutils.context import Shape, high, is_data, low, require, same_shape, simplify, unknown
from shapeutils.engine.rules import Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, axis_indices
from shapeutils.geometry.choice import select
from shapeutils.geometry.slicing import INT32_MAX, range_length, slice_bounds
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.values.contents import pick, take
from shapeutils.values.model import INFERRED, Tensor, hidden


@rule("StridedSlice")
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    """Where masks overlap, an ellipsis comes before a new axis, and that before a shrunk one."""
    starts = begin.as_sizes()
    entries = list(zip(starts, end.elements(len(starts)), strides.elements(len(starts))))
    used = (1 << len(entries)) - 1
    if (ellipsis_mask & used).bit_count() > 1:
        raise ShapeError("it has more than one ellipsis")
    spare = x.rank - (used & ~ellipsis_mask & ~new_axis_mask).bit_count()
    if spare < 0:
        raise ShapeError(f"it has {x.rank - spare} indices for rank {x.rank}")
    dims: list[Size] = []
    chosen: dict[int, Iterable[int] | None] = {}
    axis = 0
    for i, (start, stop, step) in enumerate(entries):
        if ellipsis_mask >> i & 1:
            dims += x.shape[axis : axis + spare]
            axis += spare
        elif new_axis_mask >> i & 1:
            dims.append(1)
        else:
            if shrink_axis_mask >> i & 1:
                chosen[axis] = _single(x.shape[axis], start)
            else:
                bounds = None if begin_mask >> i & 1 else start, None if end_mask >> i & 1 else stop
                length, chosen[axis] = _sliced(x.shape[axis], *bounds, step)
                dims.append(length)
            axis += 1
    known = {axis: indices for axis, indices in chosen.items() if indices is not None}
    return Tensor(INFERRED, (*dims, *x.shape[axis:]), take(x, known) if len(known) == len(chosen) else None)


def _single(n: Size, index: Size) -> list[int] | None:
    if not isinstance(index, int):
        return None
    require(at_least(n, max(index + 1, -index)), f"the index {index} is out of range for a dim of {n}")
    return [index % n] if isinstance(n, int) else None


def _sliced(n: Size, start: Size | None, stop: Size | None, step: Size) -> tuple[Size, range | None]:
    """The length of `x[start:stop:step]`, and its indices if they are constant."""
    far = INT32_MAX * (1 if low(step) >= 0 else -1) << 32
    bounds = slice_bounds(n, -far if start is None else start, far if stop is None else stop, step)
    if bounds is None:
        return unknown("data", high=n), None
    first, last = map(simplify, bounds)
    constant = isinstance(first, int) and isinstance(last, int) and isinstance(step, int) and step
    return range_length(first, last, step), range(first, last, step) if constant else None  # type: ignore[arg-type]


@rule("Slice")
def slice_(x: Tensor, begin: Tensor, size: Tensor) -> Output:
    """A size of -1 goes to the end. Unlike a strided slice, it must lie inside the input."""
    if not size.has_length:
        return hidden(x.rank, size)
    shape = x.of_rank(len(size.as_sizes()))
    starts = begin.elements(len(shape)) if begin.has_length else hidden(len(shape), begin)
    dims = []
    for n, start, length in zip(shape, starts, size.as_sizes(), strict=True):
        chosen = length if low(length) >= 0 else select(equal(length, -1), n - start, length)
        dims.append(unknown(size, high=n) if chosen is None else chosen)
        if not is_data(start + dims[-1]):
            require(at_least(n, start + dims[-1]), f"{dims[-1]} elements from {start} on do not fit a dim of {n}")
    ranges = [range(a, a + b) for a, b in zip(starts, dims) if isinstance(a, int) and isinstance(b, int) and a >= 0]
    return Tensor(INFERRED, tuple(dims), pick(x, ranges) if len(ranges) == len(dims) else None)


def gathered(x: Tensor, indices: Tensor, axis: int, batch_dims: int) -> Tensor:
    axis = axis_index(axis, x.rank)
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices.rank):
        raise ShapeError(f"batch_dims is {batch_dims}, for axis {axis} and indices of rank {indices.rank}")
    outer = same_shape(x.shape[:batch], indices.shape[:batch], "the batch dims")
    shape = outer + x.shape[batch:axis] + indices.shape[batch:] + x.shape[axis + 1 :]
    # An index out of range fails on a CPU but gives zeros on a GPU, so nothing is learned from one.
    known = not batch and indices.ints is not None and all(0 <= i < high(x.shape[axis]) for i in indices.ints)
    return Tensor(INFERRED, shape, take(x, {axis: indices.ints or ()}) if known else None)


@rule("Gather", "GatherV2")
def gather(x: Tensor, indices: Tensor, axis: Tensor | None = None, *, batch_dims: int = 0) -> Output:
    if axis is not None and not axis.ints:
        return hidden(x.rank - 1 + (indices.rank - batch_dims if batch_dims >= 0 else -batch_dims), axis)
    at = axis.ints[0] if axis and axis.ints else 0
    # With batch dims, the kernel reads an axis of 0 as the first one after them.
    return gathered(x, indices, at or (batch_dims + indices.rank if batch_dims < 0 else batch_dims), batch_dims)


@rule("GatherNd")
def gather_nd(x: Tensor, indices: Tensor) -> Shape | None:
    depth = of_least_rank(indices, 1)[-1]
    require(at_least(x.rank, depth), f"indices of depth {depth} do not fit rank {x.rank}")
    return indices.shape[:-1] + x.shape[depth:] if isinstance(depth, int) else None


@rule("ReverseV2")
def reverse(x: Tensor, axes: Tensor) -> Output:
    if x.content is None or axes.ints is None:
        return x.dims
    return Tensor(
        INFERRED, x.dims, take(x, {a: range(int(high(x.shape[a])))[::-1] for a in axis_indices(axes.ints, x.rank)})
    )


@rule("UnravelIndex")
def unravel_index(indices: Tensor, dims: Tensor) -> Shape:
    return dims.of_rank(1) + indices.shape
