"""Sparse tensors, which travel as three dense ones: the indices, the values and the shape."""

from collections.abc import Sequence

from shapeutils.context import Shape, low, maximum, minimum, unknown, unknown_element
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import axis_index, reduced, with_dim
from shapeutils.geometry.matmul import swap_last
from shapeutils.geometry.reshape import count
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted, of_least_rank
from shapeutils.values.model import Element, Tensor, hidden, vector


def sparse(entries: Size, shape: Sequence[Element]) -> Outputs:
    return [(entries, len(shape)), (entries,), vector(shape)]


def with_found_length(outer: Shape) -> Outputs:
    """A sparse tensor whose last dim depends on the data."""
    return sparse(unknown("data"), [*outer, unknown_element("data", 0)])


def _of_rank(entries: Size, rank: Size) -> Outputs:
    return [(entries, rank), (entries,), (rank,)]


@rule("SparseReorder")
def reorder(indices: Tensor, values: Tensor) -> Outputs:
    return [indices.of_rank(2), values.of_rank(1)]


@rule("SparseReshape")
def reshape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> Outputs:
    """The size that a -1 stands for is stated only where no zero can stand beside it."""
    entries, (rank,) = indices.of_rank(2)[0], new_shape.of_rank(1)
    if not new_shape.has_length:
        return [(entries, rank), (rank,)]
    target = new_shape.as_sizes()
    others = count([size for size in target if size != -1])
    is_plain = shape.has_length and all(low(size) > 0 for size in target if size != -1)
    rest = count(shape.as_sizes()) // others if is_plain else None
    return [(entries, rank), vector([size if low(size) >= 0 else rest for size in target])]


@rule("SparseFillEmptyRows")
def fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor) -> Outputs:
    (given, rank), filled = indices.of_rank(2), unknown("data")
    return [(filled, rank), (filled,), (shape.as_size(),), (given,)]


@rule("SparseTensorDenseMatMul")
def mat_mul(indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool) -> Shape:
    return swap_last(shape.elements(2), adjoint_a)[0], swap_last(b.of_rank(2), adjoint_b)[1]


@rule("SparseTensorDenseAdd")
def add_to_dense(indices: Tensor, values: Tensor, shape: Tensor, b: Tensor) -> Output:
    return b.dims


@rule("SparseDenseCwiseAdd", "SparseDenseCwiseDiv", "SparseDenseCwiseMul", "SparseSoftmax")
def on_values(indices: Tensor) -> Shape:
    return indices.of_rank(2)[:1]


@rule("SparseSparseMaximum", "SparseSparseMinimum", "SparseAdd")
def union(indices: Tensor, values: Tensor, shape: Tensor, other_indices: Tensor) -> Outputs:
    entries = unknown("data", high=indices.of_rank(2)[0] + other_indices.of_rank(2)[0])
    return [(entries, *shape.of_rank(1)), (entries,), shape]


@rule("SparseConcat")
def concat(*inputs: Tensor, N: int, concat_dim: int) -> Outputs:
    entries, shapes = sum(indices.of_rank(2)[0] for indices in inputs[:N]), inputs[2 * N :]
    if not all(shape.has_length for shape in shapes):
        return _of_rank(entries, shapes[0].of_rank(1)[0])
    first = shapes[0].as_sizes()
    axis = axis_index(concat_dim, len(first))
    return sparse(entries, with_dim(first, axis, sum(shape.elements(len(first))[axis] for shape in shapes)))


@rule("SparseSplit")
def split(axis: Tensor, indices: Tensor, values: Tensor, shape: Tensor, *, num_split: int) -> Outputs:
    """The first parts are one longer, if the dim leaves a remainder."""
    entries = [unknown("data", high=indices.of_rank(2)[0]) for _ in range(num_split)]
    if axis.ints and shape.has_length:
        dims = shape.as_sizes()
        at = axis_index(axis.ints[0], len(dims))
        lengths = [(dims[at] + num_split - 1 - i) // num_split for i in range(num_split)]
        parts = [sparse(n, with_dim(dims, at, length)) for n, length in zip(entries, lengths)]
    else:
        parts = [_of_rank(n, shape.of_rank(1)[0]) for n in entries]
    return [output for outputs in zip(*parts) for output in outputs]


@rule("SparseSlice")
def slice_(indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor) -> Outputs:
    entries = unknown("data", high=indices.of_rank(2)[0])
    if not shape.has_length:
        return _of_rank(entries, shape.of_rank(1)[0])
    dims = shape.as_sizes()
    rows = zip(dims, start.elements(len(dims)), size.elements(len(dims)))
    return sparse(entries, [minimum(n, maximum(dim - a, 0)) if low(n) >= 0 else None for dim, a, n in rows])


@rule("SparseReduceSum", "SparseReduceMax")
def reduce_to_dense(indices: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool) -> Output:
    dims = shape.as_sizes()
    if axes.ints is not None:
        return reduced(dims, axes.ints, keep_dims)
    return hidden(len(dims), axes) if keep_dims else None


@rule("SparseReduceSumSparse", "SparseReduceMaxSparse")
def reduce_to_sparse(indices: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool) -> Outputs:
    entries = unknown("data", high=indices.of_rank(2)[0])
    if shape.has_length and axes.ints is not None:
        return sparse(entries, reduced(shape.as_sizes(), axes.ints, keep_dims))
    return _of_rank(entries, shape.of_rank(1)[0] if keep_dims else unknown(axes))


@rule("SparseCross", "SparseCrossV2", "SparseCrossHashed")
def cross(*inputs: Tensor, N: int) -> Outputs:
    """The inputs are the indices, the values and the shapes of N sparse tensors, and then the dense ones."""
    dense = [x for x in inputs[3 * N : 3 * N + 1] if x.dims is not None and x.rank == 2]
    return with_found_length((inputs[2 * N].as_size() if N else dense[0].shape[0] if dense else unknown("data"),))


@rule("SparseBincount")
def bincount(indices: Tensor, values: Tensor, shape: Tensor, size: Tensor) -> Shape:
    dims = shape.as_sizes()
    return (size.as_size(),) if len(dims) == 1 else (*dims[:1], size.as_size())


@rule("DenseCountSparseOutput")
def count_dense(values: Tensor) -> Outputs:
    return _of_rank(unknown("data"), values.rank if values.dims else unknown(values))


@rule("SparseCountSparseOutput", "RaggedCountSparseOutput")
def count_by_row() -> Outputs:
    return _of_rank(unknown("data"), unknown("data", 1, 2))


@rule("SetSize")
def set_size(indices: Tensor, values: Tensor, shape: Tensor) -> Shape:
    return shape.as_sizes()[:-1]


@rule("DenseToDenseSetOperation", "DenseToSparseSetOperation")
def dense_set_operation(x: Tensor) -> Outputs:
    return _of_rank(unknown("data"), unknown(x)) if x.dims is None else with_found_length(of_least_rank(x, 2)[:-1])


@rule("SparseToSparseSetOperation")
def sparse_set_operation(indices: Tensor, values: Tensor, shape: Tensor) -> Outputs:
    if shape.has_length:
        return with_found_length(shape.as_sizes()[:-1])
    return _of_rank(unknown("data"), shape.of_rank(1)[0])


@rule("EditDistance")
def edit_distance(*inputs: Tensor) -> Shape:
    hypothesis, truth = inputs[2].as_sizes(), inputs[5].as_sizes()
    return tuple(map(maximum, hypothesis, counted(truth, len(hypothesis), "dims of the truth")))[:-1]


@rule("SerializeSparse")
def serialize() -> Shape:
    return (3,)


@rule("SerializeManySparse")
def serialize_rows(indices: Tensor, values: Tensor, shape: Tensor) -> Shape:
    return shape.as_size(), 3


@rule("DeserializeSparse", "DeserializeManySparse")
def deserialize() -> Outputs:
    return _of_rank(unknown("data"), unknown("data"))
