"""What the engine knows about a value: its type, and the contents of a small tensor.

These are tuples so that they hash and compare at the speed of C, which the memo of rule results relies on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias, cast

from shapeutils.context import PartialShape, Shape, unknown, unknown_element
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import MAX_RANK
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType

MAX_CONTENT = 256
"""The most elements of a tensor, or items of a sequence, that are tracked one by one."""
MAX_CONTAINERS = 16
"""How deep sequences, maps and optionals may be nested."""

INFERRED = 0
"""As the dtype of a rule's result: the one that the operator's signature gives that output."""
INDEX_DTYPES = frozenset({DType.INT32, DType.INT64})
_INT = frozenset({int})

make: Any = tuple.__new__
"""`make(Tensor, fields)` takes half the time of `Tensor(*fields)`, for the few places where that counts."""


class UnknownRank(Exception):
    """A rule asked for a shape that is not known. Its outputs get an unknown rank."""


class Ratio(NamedTuple):
    """A float that is a quotient of sizes, under two provisos. `floats` derives them, and `to_ratio` meets them."""

    numerator: Size
    denominator: Size = 1
    exact: bool = True
    """If not, it was rounded, but neither onto an integer nor across one."""
    margin: Size = 0
    """It is right if this is >= 0, which says that every step on the way fit the float's precision."""
    divisor: Size = 1
    """It is right if this is not zero: the product of the sizes that it was divided by."""

    @property
    def is_whole(self) -> bool:
        return self.denominator == 1 and self.exact

    @property
    def is_certain(self) -> bool:
        return type(self.margin) is int and self.margin >= 0 and type(self.divisor) is int and self.divisor != 0


Element: TypeAlias = Size | float | Ratio | Condition | None
"""An integer is a `Size`, a float a `float` or `Ratio`, and a boolean 0, 1 or a `Condition`. None is unknown."""
Content: TypeAlias = tuple[Element, ...]
Span: TypeAlias = tuple[Size, ...]
"""The least and greatest element; or k such pairs, one for each column of a matrix of k columns: see `spans`."""


class Tensor(NamedTuple):
    dtype: int
    dims: PartialShape | None
    """None for an unknown rank. A rule may return None for a dim, but gets such dims only inside a sequence."""
    content: Content | None = None
    """The elements in row-major order."""
    sparse: bool = False
    span: Span | None = None
    """The least and greatest element, where there are no contents: see `spans`."""

    @property
    def shape(self) -> Shape:
        if self[1] is None:
            raise UnknownRank
        return self[1]  # type: ignore[return-value]

    @property
    def rank(self) -> int:
        if self[1] is None:
            raise UnknownRank
        return len(self[1])

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The contents, if all are constant integers."""
        content: Any = self[2]
        return content if content is not None and _INT.issuperset(map(type, content)) else None

    def as_sizes(self) -> Shape:
        """The integer contents of a scalar or vector, with a new symbol for each element that is not known."""
        if self.content is not None and self.dtype in INDEX_DTYPES:
            return self.content  # type: ignore[return-value]
        if not self.has_length:
            raise UnknownRank
        return tuple([unknown_element(self) for _ in range(prod(cast("tuple[int, ...]", self.dims)))])

    def elements(self, count: int) -> Shape:
        """`as_sizes`, of an input that must have this many elements."""
        sizes = (
            self.as_sizes() if self.has_length else tuple([unknown_element(self) for _ in range(min(count, MAX_RANK))])
        )
        if len(sizes) != count:
            raise ShapeError(f"an input has {len(sizes)} elements, not {count}")
        return sizes

    def as_size(self) -> Size:
        """The integer in a scalar. Like the runtime, it takes the first of several."""
        return self.as_sizes()[0] if self.content else unknown_element(self)

    @property
    def has_length(self) -> bool:
        """Whether it has a known, small number of elements, as a shape or a list of axes must to give a rank."""
        dims: Any = self[1]
        if self[2] is not None:
            return True
        return dims is not None and _INT.issuperset(map(type, dims)) and prod(dims) <= MAX_CONTENT

    def of_rank(self, rank: int) -> Shape:
        """The shape of an input that must have this rank."""
        if self.dims is None:
            return tuple([unknown(self) for _ in range(min(rank, MAX_RANK))])
        if len(self.dims) != rank:
            raise ShapeError(f"an input has rank {len(self.dims)}, not {rank}")
        return self.shape

    def reshaped(self, shape: PartialShape) -> Tensor:
        """The same elements in another shape."""
        return make(Tensor, (self[0], shape, self[2], False, self[4]))  # type: ignore[no-any-return]


class Chunks(NamedTuple):
    """A sequence whose items are cut from one axis of a tensor. If `size` is given, all but the last have that size."""

    axis: int
    total: Size
    size: Size | None = None


class Seq(NamedTuple):
    element: Value
    """What all items have in common: a dim that differs between them is None."""
    length: Size | None = None
    items: tuple[Value, ...] | None = None
    chunks: Chunks | None = None


class Opt(NamedTuple):
    element: Value
    present: bool | None = None


class Map(NamedTuple):
    key: int
    element: Value


Value: TypeAlias = Tensor | Seq | Opt | Map

UNKNOWN = Tensor(0, None)
"""A value of which not even the kind is known."""


def vector(elements: Sequence[Element], dtype: int = DType.INT64) -> Tensor:
    return make(Tensor, (dtype, (len(elements),), tuple(elements), False, None))  # type: ignore[no-any-return]


def scalar(element: Element, dtype: int = DType.INT64) -> Tensor:
    return Tensor(dtype, (), (element,))


def hidden(rank: int, by: Tensor) -> Shape:
    """A shape whose dims depend on the contents of an input."""
    if rank < 0:
        raise ShapeError("it has more axes than its input")
    return tuple([unknown(by) for _ in range(rank)])


def map_element(element: Element, change: Callable[[Dim], Any]) -> Element:
    """`change` gives a size for a `Dim`, or None to forget it."""
    if isinstance(element, Dim):
        return cast("Element", change(element))
    if isinstance(element, tuple):
        fields: list[Any] = [change(field) if isinstance(field, Dim) else field for field in element]
        return None if None in fields else type(element)(*fields)
    return element


def map_sizes(value: Value, change: Callable[[Dim], Size | None]) -> Value:
    """The value with `change` applied to each symbolic size in it; the same object if that changes nothing."""
    changed: Value
    if type(value) is Tensor:
        dtype, dims, content, sparse, span = value
        new_dims = dims and tuple([change(dim) if type(dim) is Dim else dim for dim in dims])
        new_content = content and tuple([e if type(e) is int else map_element(e, change) for e in content])
        new_span: Any = span and tuple([change(end) if type(end) is Dim else end for end in span])
        if new_dims == dims and new_content == content and new_span == span:
            return value
        return Tensor(dtype, new_dims, new_content, sparse, None if span and None in new_span else new_span)
    if isinstance(value, Seq):
        length = change(value.length) if isinstance(value.length, Dim) else value.length
        items = value.items and tuple([map_sizes(item, change) for item in value.items])
        chunks = value.chunks
        if chunks is not None:
            total, size = (change(n) if isinstance(n, Dim) else n for n in chunks[1:])
            chunks = None if total is None else Chunks(chunks.axis, total, size)
        changed = Seq(map_sizes(value.element, change), length, items, chunks)
    else:
        assert isinstance(value, Opt | Map)
        changed = value._replace(element=map_sizes(value.element, change))
    return value if changed == value else changed


def sizes_in(value: Value) -> list[Dim]:
    found: list[Dim] = []

    def note(dim: Dim) -> Dim:
        found.append(dim)
        return dim

    map_sizes(value, note)
    return found


def to_type(value: Value) -> ValueType:
    if isinstance(value, Tensor):
        return TensorType(int(value.dtype), value.dims, value.sparse)
    if isinstance(value, Seq):
        return SequenceType(to_type(value.element), value.length)
    if isinstance(value, Opt):
        return OptionalType(to_type(value.element))
    return MapType(int(value.key), to_type(value.element))


def from_type(type_: ValueType) -> Value:
    if isinstance(type_, TensorType):
        return Tensor(type_.dtype, type_.shape, None, type_.sparse)
    if isinstance(type_, SequenceType):
        return Seq(from_type(type_.element), type_.length)
    if isinstance(type_, OptionalType):
        return Opt(from_type(type_.element))
    return Map(type_.key, from_type(type_.value))
