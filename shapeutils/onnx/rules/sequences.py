"""Sequences and optionals."""

from shapeutils.context import (
    ceil_div,
    decide,
    high,
    is_data,
    low,
    minimum,
    nonzero,
    require,
    runtime_requires_any,
    same,
)
from shapeutils.engine.rules import Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, reduced, unsqueezed, with_dim
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.joining import concat
from shapeutils.symbolic import Dim, at_least, equal
from shapeutils.types import DType
from shapeutils.values.contents import pieces
from shapeutils.values.joins import join, sequence_of, without_content
from shapeutils.values.model import MAX_CONTENT, UNKNOWN, Chunks, Opt, Seq, Tensor, Value, map_sizes, scalar
from shapeutils.values.spans import uniform


def as_sequence(value: Value) -> Seq:
    if value != UNKNOWN and not isinstance(value, Seq):
        raise ShapeError("its input is not a sequence")
    return value if isinstance(value, Seq) else Seq(UNKNOWN)


def _index(position: Tensor | None, default: int) -> int | None:
    if position is None:
        return default
    return position.ints[0] if position.ints else None


def _require_position(sequence: Seq, position: Tensor | None, *, past_end: bool = False) -> None:
    """An absent position is the last. With `past_end` it may also be the one after."""
    length, at = sequence.length, position.content[0] if position and position.content else None
    if length is None:
        return
    needs = (at + 1 - past_end, -at) if isinstance(at, int | Dim) and not is_data(at) else (1 - past_end,)
    which = "the position" if at is None else f"position {at}"
    for needed in needs:
        require(at_least(length, needed), lambda: f"{which} is out of range for {length} items")


@rule("SequenceEmpty")
def sequence_empty(*, dtype: int = DType.FLOAT32) -> Seq:
    return sequence_of([], as_dtype(dtype))


@rule("SequenceConstruct")
def sequence_construct(*items: Value) -> Seq:
    return sequence_of(items)


@rule("SequenceLength")
def sequence_length(x: Value) -> Tensor:
    return scalar(as_sequence(x).length)


@rule("SequenceAt")
def sequence_at(x: Value, position: Tensor) -> Value:
    sequence, index = as_sequence(x), _index(position, 0)
    _require_position(sequence, position)
    if sequence.items is not None and index is not None:
        return sequence.items[index]
    element, (axis, total, size) = sequence.element, sequence.chunks or (0, 0, None)
    if size is not None and sequence.length is not None and isinstance(element, Tensor) and position.content:
        at = position.as_sizes()[0]
        if low(at) >= 0 or high(at) < 0:
            before = size * (at if low(at) >= 0 else at + sequence.length)
            return Tensor(element.dtype, with_dim(element.shape, axis, minimum(size, total - before)))
    return element


@rule("SequenceInsert")
def sequence_insert(x: Value, item: Value, position: Tensor | None = None) -> Seq:
    sequence = as_sequence(x)
    _require_position(sequence, position, past_end=True)
    if sequence.items is not None and (index := _index(position, len(sequence.items))) is not None:
        return sequence_of([*sequence.items[:index], item, *sequence.items[index:]])
    element = without_content(item) if sequence.length == 0 else join(sequence.element, without_content(item))
    chunks, old = None, sequence.chunks
    if old is not None and isinstance(item, Tensor) and item.dims is not None and old.axis < item.rank:
        chunks = Chunks(old.axis, old.total + item.shape[old.axis])
    return Seq(element, None if sequence.length is None else sequence.length + 1, chunks=chunks)


@rule("SequenceErase")
def sequence_erase(x: Value, position: Tensor | None = None) -> Seq:
    sequence, index = as_sequence(x), _index(position, -1)
    _require_position(sequence, position)
    if sequence.items is not None and index is not None:
        index %= len(sequence.items)
        return sequence_of(sequence.items[:index] + sequence.items[index + 1 :], getattr(sequence.element, "dtype", 0))
    return Seq(sequence.element, None if sequence.length is None else sequence.length - 1)


@rule("SplitToSequence")
def split_to_sequence(x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Seq:
    if x.dims is None:
        return Seq(Tensor(x.dtype, None))
    axis = axis_index(axis, x.rank)
    total = x.shape[axis]
    ragged = Tensor(x.dtype, (*x.shape[:axis], None, *x.shape[axis + 1 :]))
    # To the runtime an empty list of sizes is no list.
    if split is None or 0 in (split.dims or ()):
        return Seq(Tensor(x.dtype, reduced(x.shape, [axis], bool(keepdims))), total)
    # The spec ignores keepdims next to a split input; the runtime obeys it for a scalar one.
    if not keepdims and not split.dims:
        return Seq(Tensor(x.dtype, None))
    if split.dims is None:
        return Seq(ragged, chunks=Chunks(axis, total))
    if not split.has_length:
        number, each = count(split.shape), uniform(split)
        if not (each is not None and decide(equal(number * each, total))) and not nonzero(number):
            return Seq(ragged, chunks=Chunks(axis, total)) if keepdims else Seq(Tensor(x.dtype, None))
        if each is None:
            return Seq(ragged, number, chunks=Chunks(axis, total))
        runtime_requires_any(equal(number * each, total), equal(number, 0))
        return Seq(Tensor(x.dtype, with_dim(x.shape, axis, each)), number)
    if split.rank:
        same(sum(split.as_sizes()), total, "the sum of the sizes and the dim")
        return sequence_of(pieces(x, axis, split.as_sizes()), x.dtype)
    (size,) = split.as_sizes()
    require(at_least(size, 1), f"a chunk cannot have {size} elements")
    length = ceil_div(total, size)
    if isinstance(length, int) and length <= MAX_CONTENT:
        return sequence_of(pieces(x, axis, [minimum(size, total - i * size) for i in range(length)]), x.dtype)
    even = Tensor(x.dtype, with_dim(x.shape, axis, size))
    return Seq(even if decide(equal(total % size, 0)) else ragged, length, chunks=Chunks(axis, total, size))


@rule("ConcatFromSequence")
def concat_from_sequence(x: Value, *, axis: int, new_axis: int = 0) -> Output:
    sequence = as_sequence(x)
    element = sequence.element
    if not isinstance(element, Tensor):
        raise ShapeError("its input is not a sequence of tensors")
    if sequence.length is not None:
        runtime_requires_any(at_least(sequence.length, 1))
    items = [item for item in sequence.items or () if isinstance(item, Tensor) and item.dims is not None]
    # The runtime skips an empty item whatever its rank.
    if len(items) == sequence.length and len({item.rank for item in items}) == 1:
        items = [item.reshaped(unsqueezed(item.shape, [axis])) for item in items] if new_axis else items
        return concat(*items, axis=axis)._replace(dtype=element.dtype)
    if element.dims is None:
        return element
    dims = list(element.dims)
    axis = axis_index(axis, len(dims) + bool(new_axis))
    if new_axis:
        dims.insert(axis, 1)
    each = dims[axis]
    dims[axis] = None if each is None or sequence.length is None else each * sequence.length
    if sequence.chunks and sequence.chunks.axis == axis and not new_axis:
        dims[axis] = sequence.chunks.total
    return Tensor(element.dtype, tuple(dims))


@rule("Optional")
def optional(x: Value | None = None, *, type: Value | None = None) -> Opt:
    if x is not None:
        return Opt(x, True)
    if type is None:
        raise ShapeError("it needs an input or a type")
    return Opt(map_sizes(type, lambda _: None), False)


@rule("OptionalHasElement")
def optional_has_element(x: Value | None = None) -> Tensor:
    present = x.present if isinstance(x, Opt) else None if x == UNKNOWN else x is not None
    return scalar(None if present is None else int(present), DType.BOOL)


@rule("OptionalGetElement")
def optional_get_element(x: Value) -> Value:
    return x.element if isinstance(x, Opt) else x
