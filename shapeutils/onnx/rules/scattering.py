"""Operators that write parts of a tensor by index."""

from shapeutils.context import Shape, require, same, same_shape
from shapeutils.engine.rules import Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.indexing import index_depth, require_elements_in_range
from shapeutils.onnx.rules.operands import common_rank, require_choice, require_vector
from shapeutils.symbolic import at_least
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import Tensor
from shapeutils.values.spans import require_at_most, require_tuples_in_range

_PLACES = "the dims of the updates and of their places"


@rule("Scatter", "ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Shape:
    rank = common_rank(x, indices, updates)
    shape = x.of_rank(rank)
    places = same_shape(indices.of_rank(rank), updates.of_rank(rank), _PLACES)
    require_elements_in_range(shape, indices.reshaped(places), axis)
    return shape


@rule("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor) -> Output:
    if x.dims == ():
        raise ShapeError("it cannot scatter into a scalar")
    if indices.dims is None:
        return x.dims
    depth, outer = index_depth(indices), indices.shape[:-1]
    if x.dims is not None and updates.dims is not None:
        depth = same(
            depth, x.rank + len(outer) - updates.rank, "the depth of the indices and the one that the ranks need"
        )
    if not isinstance(depth, int):
        return x.dims
    shape = x.of_rank(depth + max(updates.rank - len(outer), 0)) if x.dims is None else x.shape
    if depth > len(shape):
        raise ShapeError(f"indices of depth {depth} do not fit rank {len(shape)}")
    require_tuples_in_range(indices, shape[:depth], outer)
    if updates.dims is None:
        return shape
    return shape[:depth] + same_shape(updates.shape, outer + shape[depth:], _PLACES)[len(outer) :]


@rule("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, write_indices: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Shape:
    require_choice("mode", mode, "linear", "circular")
    rank = common_rank(cache, update)
    if (axis := axis_index(axis, rank)) == 0:
        raise ShapeError("its axis is that of the batch")
    old, new = cache.of_rank(rank), update.of_rank(rank)
    room, length = old[axis], new[axis]
    shape = same_shape(old, with_dim(new, axis, room), "the dims of the cache and of the update")
    require(at_least(room, length), lambda: f"an update of length {length} does not fit a cache of {room}")
    require_vector(write_indices, "write_indices", shape[0])
    if write_indices is not None and mode == "linear":
        require_at_most(write_indices, room - length, "a write index")
    return shape


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Output:
    if max(batch_axis, time_axis) > 1 or batch_axis == time_axis:
        raise Malformed(f"its batch_axis and time_axis must be 0 and 1, but are {batch_axis} and {time_axis}")
    batch_axis, time_axis = (1, 0) if time_axis == 0 else (0, 1)  # all that the runtime makes of a negative one
    if x.dims is not None and x.rank < 2:
        raise ShapeError(f"its input has rank {x.rank}, but needs a batch axis and a time axis")
    require_vector(lengths, "sequence_lens", x.dims[batch_axis] if x.dims else None)
    require_at_most(lengths, x.shape[time_axis], "a sequence length")
    return x.dims
