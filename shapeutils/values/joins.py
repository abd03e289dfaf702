"""What is known of a value that is one of two."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.errors import Contradiction
from shapeutils.types import DType, dtype_name
from shapeutils.values.model import MAX_CONTENT, UNKNOWN, Element, Map, Opt, Seq, Tensor, Value

JoinSizes: TypeAlias = Callable[[Size, Size], Size | None]


def agreed(a: Size, b: Size) -> Size | None:
    return a if a == b else None


def join(a: Value, b: Value, sizes: JoinSizes = agreed) -> Value:
    """`sizes` joins a pair of dims or lengths. A dim of a sequence's items is kept only where both agree."""
    if isinstance(a, Opt) or isinstance(b, Opt):
        x, y = (v if isinstance(v, Opt) else Opt(v, None if v == UNKNOWN else True) for v in (a, b))
        if (x.present is False) != (y.present is False):
            return Opt(y.element if x.present is False else x.element)
        return Opt(join(x.element, y.element, sizes), x.present if x.present == y.present else None)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _join_tensors(a, b, sizes)
    if isinstance(a, Seq) and isinstance(b, Seq):
        length = None if a.length is None or b.length is None else sizes(a.length, b.length)
        if a.length == 0 or b.length == 0:
            return Seq(b.element if a.length == 0 else a.element, length, () if length == 0 else None)
        return Seq(join(a.element, b.element), length, a.items if a.items == b.items else None)
    if isinstance(a, Map) and isinstance(b, Map):
        return Map(a.key, join(a.element, b.element))
    if UNKNOWN in (a, b):
        return UNKNOWN
    raise Contradiction("one side is a tensor, sequence or map, and the other is not")


def _join_tensors(a: Tensor, b: Tensor, sizes: JoinSizes) -> Tensor:
    if a.dtype and b.dtype and a.dtype != b.dtype:
        raise Contradiction(f"dtypes differ, {dtype_name(a.dtype)} and {dtype_name(b.dtype)}")
    dtype = a.dtype or b.dtype
    if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
        return Tensor(dtype, None)

    def element(x: Element, y: Element) -> Element:
        if isinstance(x, int | Dim) and isinstance(y, int | Dim) and dtype != DType.BOOL:
            return sizes(x, y)
        return x if x == y and isinstance(x, int | float) else None

    dims = tuple([None if x is None or y is None else sizes(x, y) for x, y in zip(a.dims, b.dims)])
    if a.content is None or b.content is None or a.dims != b.dims:
        return Tensor(dtype, dims)
    return Tensor(dtype, dims, tuple(map(element, a.content, b.content)))


def without_content(value: Value) -> Value:
    return Tensor(value.dtype, value.dims, None, value.sparse) if isinstance(value, Tensor) else value


def sequence_of(items: Sequence[Value], dtype: int = 0) -> Seq:
    """A sequence of known items. `dtype` is for an empty one."""
    element = reduce(join, map(without_content, items)) if items else Tensor(dtype, None)
    return Seq(element, len(items), tuple(items) if len(items) <= MAX_CONTENT else None)
