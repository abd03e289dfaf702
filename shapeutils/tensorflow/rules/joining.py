"""Operators that join, split and pad along axes."""

from functools import reduce

from shapeutils.context import low, maximum, require, same, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, reduced, unsqueezed, with_dim
from shapeutils.geometry.reshape import divide_exactly
from shapeutils.symbolic import at_least
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.elementwise import common_shape
from shapeutils.tensorflow.rules.operands import pairs
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.contents import joined, pieces, take
from shapeutils.values.layout import padded
from shapeutils.values.model import INFERRED, Element, Tensor, UnknownRank, hidden


@rule("Concat")
def concat(axis: Tensor, *inputs: Tensor) -> Output:
    rank = next((x.rank for x in inputs if x.dims is not None), None)
    if rank is None:
        raise UnknownRank
    if not axis.ints:
        return hidden(rank, axis)
    at = axis_index(axis.ints[0], rank)
    columns = enumerate(zip(*[x.of_rank(rank) for x in inputs]))
    shape = tuple(
        [sum(dims) if i == at else reduce(lambda a, b: same(a, b, "the other dims"), dims) for i, dims in columns]
    )
    return Tensor(INFERRED, shape, joined(inputs, at, shape))


@rule("ConcatV2")
def concat_axis_last(*inputs: Tensor) -> Output:
    return concat(inputs[-1], *inputs[:-1])


@rule("ConcatOffset")
def concat_offset(axis: Tensor, *shapes: Tensor) -> Outputs:
    return [x.dims for x in shapes]


@rule("Pack")
def pack(*inputs: Tensor, axis: int) -> Tensor:
    each = unsqueezed(common_shape(*inputs), [axis])
    shape = with_dim(each, axis, len(inputs))
    return Tensor(INFERRED, shape, joined([x.reshaped(each) for x in inputs], axis_index(axis, len(shape)), shape))


@rule("Unpack")
def unpack(x: Tensor, *, num: int, axis: int) -> Outputs:
    at = axis_index(axis, x.rank)
    same(x.shape[at], num, "the dim and the number of outputs")
    return [Tensor(INFERRED, reduced(x.shape, [at], keep=False), take(x, {at: [i]})) for i in range(num)]


@rule("Split")
def split(axis: Tensor, x: Tensor, *, num_split: int) -> Outputs:
    if not axis.ints:
        return [hidden(x.rank, axis)] * num_split
    at = axis_index(axis.ints[0], x.rank)
    return [*pieces(x, at, [divide_exactly(x.shape[at], num_split, "an even split")] * num_split)]


@rule("SplitV")
def split_by_sizes(x: Tensor, size_splits: Tensor, axis: Tensor, *, num_split: int) -> Outputs:
    if not axis.ints:
        return [hidden(x.rank, axis) for _ in range(num_split)]
    at = axis_index(axis.ints[0], x.rank)
    total = x.shape[at]
    given = size_splits.as_sizes() if size_splits.has_length else (None,) * num_split
    if len(given) != num_split:
        raise ShapeError(f"it has {num_split} outputs for {len(given)} sizes")
    # One of the sizes may be -1, for the rest.
    sizes = [size if size is not None and (low(size) >= 0 or (-1 in given and size != -1)) else None for size in given]
    known = sum(size for size in sizes if size is not None)
    if None not in sizes:
        same(known, total, "the sum of the sizes and the dim")
    rest = [total - known] if sizes.count(None) == 1 else [unknown(size_splits, high=total) for s in sizes if s is None]
    return [*pieces(x, at, [rest.pop() if size is None else size for size in sizes])]


@rule("Pad", "PadV2")
def pad(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Output:
    if value is None:
        return _padded(x, paddings, arithmetic.convert(0, DType.INT64, x.dtype))
    return _padded(x, paddings, value.content[0] if value.content else None)


@rule("MirrorPad")
def mirror_pad(x: Tensor, paddings: Tensor, *, mode: str) -> Output:
    for dim, amounts in zip(x.shape, pairs(paddings)) if x.dims and paddings.ints else ():
        if most := maximum(*amounts):
            require(at_least(dim, most + (mode == "REFLECT")), f"a dim of {dim} is too short to mirror {most} elements")
    return _padded(x, paddings)


def _padded(x: Tensor, paddings: Tensor, fill: Element = None) -> Output:
    return padded(x, pairs(paddings), fill) if paddings.has_length else hidden(x.rank, paddings)
