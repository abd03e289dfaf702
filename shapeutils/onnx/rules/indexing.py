"""Operators that read parts of a tensor by index."""

from shapeutils.context import Shape, low, maximum, require, runtime_requires_any, simplify, unknown
from shapeutils.engine.rules import Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, distinct_axes
from shapeutils.geometry.reshape import count
from shapeutils.geometry.slicing import INT32_MAX, range_length, slice_bounds
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_single, require_vector
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.symbolic.errors import Malformed
from shapeutils.values import ramps
from shapeutils.values.contents import picked_by_tuples, small, take
from shapeutils.values.model import INFERRED, Span, Tensor
from shapeutils.values.spans import column_spans, require_in_range, require_tuples_in_range, span_of

_INT64_MAX = 2**63 - 1


def _require_one_length(starts: Tensor, *others: Tensor | None) -> None:
    require_vector(starts, "starts")
    for name, other in zip(("ends", "axes", "steps"), others):
        if other is not None and other.dims != starts.dims:
            require_vector(other, name, starts.dims[0] if starts.dims else None)


@rule("Slice")
def slice_(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Output:
    _require_one_length(starts, ends, axes, steps)
    dims = list(x.shape)
    named = axes.ints if axes else range(len(starts.as_sizes())) if starts.has_length else None
    chosen = distinct_axes(range(len(dims)) if named is None else named, len(dims))
    open_ended = [t for t in (starts, ends, axes, steps) if t and t.content is None and not t.has_length]
    if open_ended or named is None:
        hidden = open_ended[0] if open_ended else axes
        return tuple([unknown(hidden, high=dim) if axis in chosen else dim for axis, dim in enumerate(dims)])
    firsts, lasts, strides = starts.as_sizes(), ends.as_sizes(), steps.as_sizes() if steps else (1,) * len(chosen)
    if not len(chosen) == len(firsts) == len(lasts) == len(strides):
        raise ShapeError("starts, ends, axes and steps differ in length")
    indices = {}
    cuts: dict[int, tuple[Size, Size] | None] = dict.fromkeys(chosen)
    for axis, start, end, step in zip(chosen, firsts, lasts, strides):
        if end in (INT32_MAX, _INT64_MAX) and low(step) < 0:
            # Going backwards, the spec stops at once at such an end, but the runtime goes all the way.
            dims[axis] = unknown("ambiguous", high=dims[axis])
        elif (bounds := slice_bounds(dims[axis], start, end, step, floor=0)) is None:
            dims[axis] = unknown("data", high=dims[axis])
        else:
            first, last = map(simplify, bounds)
            dims[axis] = range_length(first, last, step)
            cuts[axis] = first, step
            if isinstance(first, int) and isinstance(last, int) and isinstance(step, int):
                indices[axis] = range(first, last, step)
    shape = tuple(dims)
    content = take(x, {**indices}) if len(indices) == len(chosen) else None
    return Tensor(INFERRED, shape, content, span=x.span and ramps.sliced(x, shape, cuts))


@rule("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    dims = x.shape
    axis = axis_index(axis, len(dims))
    n, shape = dims[axis], dims[:axis] + indices.shape + dims[axis + 1 :]
    positions = indices.ints
    span = x.span and ramps.gathered(x, {axis: span_of(indices)})
    if not (positions and isinstance(n, int) and -n <= min(positions) and max(positions) < n):
        require_in_range(indices, n)
        return Tensor(INFERRED, shape, span=span)
    return Tensor(INFERRED, shape, take(x, {axis: [i % n for i in positions]}), span=span)


def require_elements_in_range(shape: Shape, indices: Tensor, axis: int) -> None:
    """Each index picks along the axis, and its own position picks along the others."""
    if indices.rank != len(shape):
        raise ShapeError(f"its indices have rank {indices.rank}, but its data has rank {len(shape)}")
    axis = axis_index(axis, len(shape))
    for other, (n, places) in enumerate(zip(shape, indices.shape)):
        if other != axis and n != places:
            require(at_least(n, places), f"on axis {other} the indices have a dim of {places}, and the data only {n}")
    require_in_range(indices, shape[axis])


@rule("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Output:
    if x.dims is None:
        axis_index(axis, indices.rank)
        return indices.dims
    if indices.dims is None:
        indices = indices.reshaped(indices.of_rank(x.rank))
    require_elements_in_range(x.shape, indices, axis)
    if x.rank == 1:
        return gather(x, indices)
    places: dict[int, Span | None] = {other: (0, dim - 1) for other, dim in enumerate(indices.shape)}
    places[axis_index(axis, x.rank)] = span_of(indices)
    return Tensor(INFERRED, indices.dims, span=ramps.gathered(x, places))


def index_depth(indices: Tensor) -> Size:
    """How many axes each row of indices picks from."""
    if not indices.shape:
        raise ShapeError("its indices are a scalar, but need an axis for the index tuples")
    return indices.shape[-1]


@rule("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Output:
    if batch_dims < 0:
        raise Malformed(f"its attribute 'batch_dims' is {batch_dims}, but may not be negative")
    depth, outer = index_depth(indices), indices.shape[:-1]
    if not isinstance(depth, int):
        require(at_least(x.rank - batch_dims, depth))
        _list_batches(x.shape[:batch_dims], outer, outer + x.shape[batch_dims:])
        return None
    if batch_dims + depth > x.rank:
        raise ShapeError(f"indices of depth {depth} after {batch_dims} batch dims do not fit rank {x.rank}")
    shape = outer + x.shape[batch_dims + depth :]
    _list_batches(x.shape[:batch_dims], outer, shape)
    require_tuples_in_range(indices, x.shape[batch_dims : batch_dims + depth], shape)
    content = None if batch_dims or not small(shape) else picked_by_tuples(x, indices)
    places = {**dict.fromkeys(range(batch_dims)), **dict(enumerate(column_spans(indices, depth), batch_dims))}
    return Tensor(INFERRED, shape, content, span=ramps.gathered(x, places))


def _list_batches(batch: Shape, outer: Shape, unless_empty: Shape) -> None:
    """The spec wants the batch dims equal. The runtime only shares the index tuples out evenly among the batches."""
    if batch != outer[: len(batch)]:
        empty = [equal(dim, 0) for dim in unless_empty]
        runtime_requires_any(at_least(count(batch), 1), *empty)
        runtime_requires_any(equal(count(outer) % maximum(count(batch), 1), 0), *empty)


@rule("Trilu")
def trilu(x: Tensor, k: Tensor | None = None) -> Shape:
    require_single(k, "k")
    if x.rank < 2:
        raise ShapeError(f"its input has rank {x.rank}, so it holds no matrix")
    return x.shape
