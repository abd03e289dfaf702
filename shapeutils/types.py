"""The types that inference gives to values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

from shapeutils.symbolic import Dim, Size, is_placeholder, is_torch_size, symbol, to_size

_SIZES = frozenset({int, Dim})


class DType(IntEnum):
    """ONNX's element type numbers, which serve for TensorFlow graphs too."""

    UNDEFINED = 0
    FLOAT32 = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    FLOAT64 = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8E4M3FN = 17
    FLOAT8E4M3FNUZ = 18
    FLOAT8E5M2 = 19
    FLOAT8E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4E2M1 = 23
    FLOAT8E8M0 = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6E2M3 = 27
    FLOAT6E3M2 = 28


_DTYPE_NAMES = {int(dtype): dtype.name.lower() for dtype in DType} | {0: "?"}


def dtype_name(dtype: int) -> str:
    return _DTYPE_NAMES.get(dtype, f"dtype{dtype}")


def shape_text(shape: tuple[Size | None, ...] | None) -> str:
    """`[batch, 3]`; `[]` for a scalar and `[...]` for an unknown rank."""
    return "[...]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def _read_dim(dim: Any) -> Any:
    if isinstance(dim, str):
        return None if is_placeholder(dim) else symbol(dim)
    return to_size(dim) if is_torch_size(dim) else dim


@dataclass(frozen=True, slots=True, init=False)
class TensorType:
    """A dtype of 0 and a shape of None are unknown.

    A dim is None only inside a sequence or a map, where it may differ from one element to the next.
    """

    dtype: int
    shape: tuple[Size | None, ...] | None
    sparse: bool = False

    def __init__(self, dtype: int, shape: Iterable[Size | str | None] | None, sparse: bool = False) -> None:
        """A string in `shape` is the name of a dim."""
        dims: Any = None if shape is None else tuple(shape)
        if dims and not _SIZES.issuperset(map(type, dims)):
            dims = tuple(map(_read_dim, dims))
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "sparse", sparse)

    def __str__(self) -> str:
        text = dtype_name(self.dtype) + shape_text(self.shape)
        return f"sparse({text})" if self.sparse else text


@dataclass(frozen=True, slots=True)
class SequenceType:
    element: ValueType
    length: Size | None = None

    def __post_init__(self) -> None:
        if is_torch_size(self.length):
            object.__setattr__(self, "length", to_size(self.length))

    def __str__(self) -> str:
        return f"sequence({self.element})"


@dataclass(frozen=True, slots=True)
class MapType:
    key: int
    value: ValueType

    def __str__(self) -> str:
        return f"map({dtype_name(self.key)}, {self.value})"


@dataclass(frozen=True, slots=True)
class OptionalType:
    element: ValueType

    def __str__(self) -> str:
        return f"optional({self.element})"


ValueType: TypeAlias = TensorType | SequenceType | MapType | OptionalType


def innermost(type_: ValueType) -> TensorType:
    """The type of the tensors in a value."""
    while not isinstance(type_, TensorType):
        type_ = type_.value if isinstance(type_, MapType) else type_.element
    return type_


def map_dims(type_: ValueType, change: Callable[[Dim], Size | None]) -> ValueType:
    """The type with `change` applied to each of its symbolic dims."""
    match type_:
        case TensorType(dtype, shape, sparse):
            return TensorType(dtype, shape and tuple(change(d) if isinstance(d, Dim) else d for d in shape), sparse)
        case SequenceType(element, length):
            return SequenceType(map_dims(element, change), change(length) if isinstance(length, Dim) else length)
        case MapType(key, value):
            return MapType(key, map_dims(value, change))
        case OptionalType(element):
            return OptionalType(map_dims(element, change))
