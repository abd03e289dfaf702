"""Operators whose output is as long as what they find in the data."""

from itertools import product

from shapeutils.context import Shape, low, minimum, require, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.geometry.reshape import count
from shapeutils.symbolic import Size, at_least
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.values.contents import small
from shapeutils.values.model import INFERRED, Tensor, vector


@rule("Where")
def where(x: Tensor) -> Output:
    if x.dims is None:
        return unknown("data"), unknown(x)
    if x.content is None or not all(isinstance(element, int | float) for element in x.content):
        return unknown("data", high=count(x.shape)), x.rank
    found = [place for place, element in zip(product(*map(range, small(x.dims) or ())), x.content) if element]
    return Tensor(INFERRED, (len(found), x.rank), sum(found, ()))


@rule("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2")
def unique(x: Tensor, axis: Tensor | None = None) -> Outputs:
    if axis is not None and axis.ints is None:
        return [tuple([unknown(axis) for _ in x.shape]), (unknown(axis),), (unknown(axis),)]
    shape = x.shape if axis and axis.ints else x.of_rank(1)
    at = axis_index(axis.ints[0], len(shape)) if axis and axis.ints else 0
    if x.ints is not None and len(shape) == 1:
        kept = list(dict.fromkeys(x.ints))
        return [vector(each, INFERRED) for each in (kept, [*map(kept.index, x.ints)], [*map(x.ints.count, kept)])]
    distinct = unknown("data", int(low(shape[at]) > 0), shape[at])
    return [with_dim(shape, at, distinct), (shape[at],), (distinct,)]


@rule("ListDiff")
def list_diff(x: Tensor, y: Tensor) -> Outputs:
    if x.ints is None or y.ints is None:
        return [(unknown("data", high=x.of_rank(1)[0]),)] * 2
    kept = [position for position, element in enumerate(x.ints) if element not in y.ints]
    return [vector([x.ints[position] for position in kept], INFERRED), vector(kept, INFERRED)]


@rule("TopKV2")
def top_k(x: Tensor, k: Tensor) -> Outputs:
    return top_k_by_attribute(x, k=k.as_size())


@rule("TopK")
def top_k_by_attribute(x: Tensor, *, k: Size) -> Outputs:
    *outer, last = of_least_rank(x, 1)
    require(at_least(last, k), f"k is {k}, but the last dim is {last}")
    return [(*outer, k)] * 2


@rule("NthElement")
def nth_element(x: Tensor) -> Shape:
    return x.shape[:-1]


@rule("InTopK", "InTopKV2")
def in_top_k(predictions: Tensor, targets: Tensor) -> Shape:
    return targets.of_rank(1)


@rule("LowerBound", "UpperBound")
def search_sorted(haystack: Tensor, values: Tensor) -> Shape:
    return values.of_rank(2)


@rule("DynamicPartition")
def partition(x: Tensor, partitions: Tensor, *, num_partitions: int) -> Outputs:
    total = count(partitions.shape)
    sizes: list[Size] = [unknown("data", high=total) for _ in range(num_partitions)] if num_partitions > 1 else [total]
    return [(size, *x.shape[partitions.rank :]) for size in sizes]


@rule("DynamicStitch")
def stitch(*inputs: Tensor, N: int, counts_from_zero: bool = False) -> Output:
    """Where the indices are all the parts of a partition, the reader adds the whole as one more input."""
    indices, data, whole = inputs[:N], inputs[N : 2 * N], inputs[2 * N :]
    rest = data[0].shape[indices[0].rank :]
    if any(x.ints is None for x in indices):
        return _rows(whole[0], counts_from_zero) if whole else unknown("data"), *rest
    shape = (max([i + 1 for x in indices for i in x.ints or ()], default=0), *rest)
    if rest or any(x.content is None for x in data):
        return shape
    placed = {i: element for at, x in zip(indices, data) for i, element in zip(at.ints or (), x.content or ())}
    return vector([placed[i] for i in sorted(placed)], INFERRED) if (len(placed),) == shape else shape


def _rows(indices: Tensor, counts_from_zero: bool) -> Size:
    """One more than the greatest index."""
    if indices.ints is not None:
        return max([0, *[i + 1 for i in indices.ints]])
    return indices.shape[0] if counts_from_zero and indices.dims else unknown("data")


@rule("ParallelDynamicStitch", random=True)
def stitch_in_any_order(*inputs: Tensor, N: int, counts_from_zero: bool = False) -> Output:
    """Of two elements for one place, either may win."""
    return stitch(
        *inputs[:N],
        *[Tensor(x.dtype, x.dims) for x in inputs[N : 2 * N]],
        *inputs[2 * N :],
        N=N,
        counts_from_zero=counts_from_zero,
    )


def _kept(boxes: Tensor, most: Tensor, padded: bool = False) -> Size:
    limit, given = most.as_size(), boxes.of_rank(2)[0]
    return limit if padded else unknown("data", high=minimum(given, limit) if most.ints and low(limit) >= 0 else given)


@rule("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4")
@rule("NonMaxSuppressionWithOverlaps")
def suppress(boxes: Tensor, scores: Tensor, most: Tensor, *, pad_to_max_output_size: bool = False) -> Outputs:
    return [(_kept(boxes, most, pad_to_max_output_size),), ()]


@rule("NonMaxSuppressionV5")
def suppress_softly(boxes: Tensor, scores: Tensor, most: Tensor, *, pad_to_max_output_size: bool) -> Outputs:
    kept = _kept(boxes, most, pad_to_max_output_size)
    return [(kept,), (kept,), ()]


@rule("CombinedNonMaxSuppression")
def suppress_by_class(
    boxes: Tensor, scores: Tensor, per_class: Tensor, total: Tensor, *, pad_per_class: bool
) -> Outputs:
    batch, _, classes = scores.of_rank(3)
    kept = minimum(total.as_size(), per_class.as_size() * classes) if pad_per_class else total.as_size()
    return [(batch, kept, 4), (batch, kept), (batch, kept), (batch,)]
