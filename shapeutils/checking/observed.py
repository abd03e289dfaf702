"""Real values as far as types speak of them, and how one is matched with a type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from shapeutils.engine.findings import Constraint, Unknown
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.division import solved_name
from shapeutils.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    dtype_name,
    innermost,
    shape_text,
)
from shapeutils.values.model import MAX_CONTENT


@dataclass(frozen=True, slots=True)
class Observed:
    """`type` has a value's kind and dtypes, `shapes` the shape of each tensor in it, `length` a sequence's length.

    `elements` are those of a small tensor of numbers or booleans, if they were looked at.
    """

    type: ValueType
    shapes: tuple[tuple[int, ...], ...] = ()
    length: int | None = None
    elements: tuple[float, ...] | None = None

    @classmethod
    def tensor(cls, dtype: int, shape: tuple[int, ...]) -> Observed:
        return cls(TensorType(dtype, None), (shape,))

    def holding(self, array: Any) -> Observed:
        """With the elements of a numpy array, if inference may know them."""
        if array.dtype.kind not in "biuf" or array.size > MAX_CONTENT:
            return self
        return replace(self, elements=tuple(array.ravel().tolist()))

    def __str__(self) -> str:
        if isinstance(self.type, TensorType) and self.shapes:
            return dtype_name(self.type.dtype) + shape_text(self.shapes[0])
        shapes = ", ".join(map(shape_text, dict.fromkeys(self.shapes)))
        length = "" if self.length is None else f" of length {self.length}"
        return f"{self.type}{length}" + (f" holding {shapes}" if shapes else "")


def without_shapes(type_: ValueType) -> ValueType:
    """A type's kind and dtypes alone."""
    match type_:
        case SequenceType(element):
            return SequenceType(without_shapes(element))
        case OptionalType(element):
            return OptionalType(without_shapes(element))
        case MapType(key, value):
            return MapType(key, without_shapes(value))
    return TensorType(type_.dtype, None)


def stated_length(type_: ValueType) -> Size | None:
    if isinstance(type_, OptionalType):
        return stated_length(type_.element)
    return type_.length if isinstance(type_, SequenceType) else None


def dims_in(type_: ValueType) -> list[Dim]:
    """The symbolic sizes of a type: its dims, then its length."""
    return [dim for dim in (*(innermost(type_).shape or ()), stated_length(type_)) if isinstance(dim, Dim)]


def names_in(*types: ValueType) -> list[str]:
    """The names in their sizes, in order and each once."""
    return list(dict.fromkeys(name for type_ in types for dim in dims_in(type_) for name in sorted(dim.names)))


def is_blank(type_: ValueType) -> bool:
    """Whether a type says nothing, not even that the value is a tensor."""
    return isinstance(type_, TensorType) and not type_.dtype and type_.shape is None


def same_kind(a: ValueType, b: ValueType) -> bool:
    """Whether two types can be one, shapes aside."""
    if is_blank(a) or is_blank(b):
        return True
    match a, b:
        case TensorType(), TensorType():
            return a.dtype == b.dtype or not a.dtype or not b.dtype
        case (SequenceType(x), SequenceType(y)) | (OptionalType(x), OptionalType(y)):
            return same_kind(x, y)
        case MapType(), MapType():
            return (a.key == b.key or not a.key or not b.key) and same_kind(a.value, b.value)
    return False


def paired_sizes(stated: ValueType, actual: Observed) -> Iterator[tuple[str, Size, int]]:
    """Each stated size beside the real one, with its place. Tensors of another rank are left out."""
    length = stated_length(stated)
    if length is not None and actual.length is not None:
        yield "the length", length, actual.length
    dims = innermost(stated).shape or ()
    for shape in dict.fromkeys(actual.shapes):
        if len(shape) == len(dims):
            for axis, dim in enumerate(dims):
                if dim is not None:
                    yield f"axis {axis}", dim, shape[axis]


def bind_symbols(stated: ValueType, actual: Observed, sizes: dict[str, int]) -> list[tuple[str, str]]:
    """Gives each bare symbol that `sizes` lacks its real size. Returns those names, each with its place."""
    bound = []
    for place, dim, size in paired_sizes(stated, actual):
        if isinstance(dim, Dim) and dim.name is not None and dim.name not in sizes:
            sizes[dim.name] = size
            bound.append((dim.name, place))
    return bound


def input_sizes(stated: Mapping[str, ValueType], inputs: Mapping[str, Observed]) -> dict[str, int]:
    """The size of each symbol, from the first of the `inputs` that has it."""
    sizes: dict[str, int] = {}
    for name, actual in inputs.items():
        bind_symbols(stated[name], actual, sizes)
    return sizes


def implied_sizes(given: Sequence[Constraint], sizes: Mapping[str, int]) -> dict[str, int]:
    """The sizes that no input has alone, but that a given equation tells: `k` from a dim `2*k`.

    Where no size fits, the one that is returned breaks the equation.
    """
    known = dict(sizes)
    equations = [c.size for fact in given if len(fact._options) == 1 for c in fact._options if c.relation == "=="]
    for _ in equations:  # one may need the name that a later one tells
        count = len(known)
        for size in equations:
            if isinstance(size, Dim) and (name := solved_name(size, known)):
                at_zero, at_one = (size.evaluate(known | {name: n}) for n in (0, 1))
                if isinstance(solution := -at_zero // (at_one - at_zero), int):
                    known[name] = max(solution, 0)
        if len(known) == count:
            break
    return {name: size for name, size in known.items() if name not in sizes}


def evaluate(size: Size, sizes: Mapping[str, int]) -> Size:
    return size.evaluate(sizes) if isinstance(size, Dim) else size


def is_broken(constraint: Constraint, sizes: Mapping[str, int]) -> bool:
    return constraint.holds(sizes) is False


def broken_bound(unknown: Unknown, sizes: Mapping[str, int]) -> str | None:
    """The bound, as in `at most 2*n`, that the size of a made-up symbol lies beyond."""
    for words, bound, sign in (("at least", unknown.low, 1), ("at most", unknown.high, -1)):
        with suppress(ShapeError):
            limit = None if bound is None else evaluate(bound, sizes)
            if isinstance(limit, int) and sign * (sizes[unknown.name] - limit) < 0:
                return f"{words} {bound}"
    return None


def contradiction(stated: ValueType, actual: Observed, sizes: Mapping[str, int], open_: dict[Dim, float]) -> str | None:
    """How a real value contradicts a type, if it does.

    A formula that `sizes` does not determine must still be one size wherever it stands; `open_` remembers that size.
    """
    if not same_kind(stated, actual.type):
        return "the dtype differs" if type(stated) is type(actual.type) else "the kind of value differs"
    dims = innermost(stated).shape
    for shape in actual.shapes:
        if dims is not None and len(shape) != len(dims):
            return f"the rank is {len(shape)}, not {len(dims)}"
    for place, dim, size in paired_sizes(stated, actual):
        if reason := mismatch(place, dim, size, sizes, open_):
            return reason
    return None


def mismatch(
    place: str, stated: Dim | float, real: float, sizes: Mapping[str, int], open_: dict[Dim, float]
) -> str | None:
    """How one real size or element differs from the stated one, if it does."""
    if not isinstance(stated, Dim):
        return None if stated == real else f"{place} is {real}, not {stated}"
    try:
        value = stated.evaluate(sizes)
    except ShapeError:
        return f"{place} is {real}, but {stated} divides by zero"
    expected = open_.setdefault(value, real) if isinstance(value, Dim) else value
    return None if expected == real else f"{place} is {real}, but {stated} is {expected}"
