"""Ragged tensors, which travel as their values and, for each ragged axis, the positions at which rows start."""

from shapeutils.context import Shape, low, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.reshape import count
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted, of_least_rank
from shapeutils.tensorflow.rules.sparse import sparse
from shapeutils.values.model import Tensor, UnknownRank


def _rows(splits: Tensor) -> Size:
    """The kernels do not check that the splits are a vector."""
    return splits.shape[0] - 1 if splits.dims and splits.rank == 1 else unknown(splits)


@rule("RaggedRange")
def range_(*limits: Tensor) -> Outputs:
    rows = [x.shape[0] for x in limits if x.rank]
    return [((rows[0] if rows else 1) + 1,), (unknown("data"),)]


@rule("RaggedGather")
def gather(*inputs: Tensor, OUTPUT_RAGGED_RANK: int) -> Outputs:
    """Each axis of the indices gives one of the first splits."""
    *_, values, indices = inputs
    known = [count(indices.shape[: axis + 1]) + 1 for axis in range(len(indices.dims or ()))]
    splits: Outputs = [(known[i] if i < len(known) else unknown("data"),) for i in range(OUTPUT_RAGGED_RANK)]
    return [*splits, None if values.dims is None else (unknown("data"), *values.shape[1:])]


@rule("RaggedTensorToTensor")
def to_dense(
    shape: Tensor, values: Tensor, default: Tensor, partition: Tensor, *, row_partition_types: tuple[str, ...]
) -> Output:
    """A size of -1, or a shape of just -1, stands for what the data needs."""
    if shape.dims is None:
        raise UnknownRank
    ragged = len([kind for kind in row_partition_types if kind != "FIRST_DIM_SIZE"])
    rows = partition.as_size() if row_partition_types[:1] == ("FIRST_DIM_SIZE",) else _rows(partition)
    needed = (rows, *[None] * ragged, *values.shape[1:])
    given = counted(shape.as_sizes(), len(needed), "sizes in its shape") if shape.rank else (-1,) * len(needed)
    return tuple(
        [
            size if low(size) >= 0 else dim if size == -1 and dim is not None else unknown("data")
            for size, dim in zip(given, needed)
        ]
    )


@rule("RaggedTensorToSparse")
def to_sparse(*inputs: Tensor) -> Outputs:
    *splits, values = inputs
    inner = of_least_rank(values, 1)[1:]
    return sparse(count(values.shape), [_rows(splits[0]), *[None] * len(splits), *inner])


@rule("RaggedBincount")
def bincount(splits: Tensor, values: Tensor, size: Tensor) -> Shape:
    return count(splits.shape) - 1, size.as_size()


@rule("RaggedCross")
def cross(*inputs: Tensor, ragged_values_types: tuple[int, ...], Nsparse: int) -> Outputs:
    """The inputs are the values and splits of the ragged features, the parts of the sparse ones, and the dense ones."""
    ragged = len(ragged_values_types)
    if ragged:
        rows = _rows(inputs[ragged])
    elif Nsparse:
        rows = inputs[2 * Nsparse].as_size()
    else:
        rows = inputs[0].of_rank(2)[0] if inputs else 0
    return [(unknown("data"),), (rows + 1,)]


@rule("RaggedFillEmptyRows")
def fill_empty_rows(row_ids: Tensor, values: Tensor, rows: Tensor) -> Outputs:
    filled = unknown("data")
    return [(filled,), (filled,), (rows.as_size(),), row_ids.of_rank(1)]
