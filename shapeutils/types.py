"""The types that inference gives to values."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral
from typing import Any, TypeAlias

from shapeutils.algebra import ShapeLike, as_dim, as_shape
from shapeutils.errors import nearest
from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.errors import Unreadable

_SIZES = frozenset({int, Dim, type(None)})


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


ML_DTYPE_NAMES = {
    DType.BFLOAT16: "bfloat16",
    DType.FLOAT8E4M3FN: "float8_e4m3fn",
    DType.FLOAT8E4M3FNUZ: "float8_e4m3fnuz",
    DType.FLOAT8E5M2: "float8_e5m2",
    DType.FLOAT8E5M2FNUZ: "float8_e5m2fnuz",
    DType.UINT4: "uint4",
    DType.INT4: "int4",
    DType.FLOAT4E2M1: "float4_e2m1fn",
    DType.FLOAT8E8M0: "float8_e8m0fnu",
    DType.UINT2: "uint2",
    DType.INT2: "int2",
    DType.FLOAT6E2M3: "float6_e2m3fn",
    DType.FLOAT6E3M2: "float6_e3m2fn",
}
"""The types that numpy lacks, by their names in ml_dtypes, which PyTorch and TensorFlow use too."""

_BY_NAME = (
    {name: number for number, name in _DTYPE_NAMES.items() if number}
    | {name: int(dtype) for dtype, name in ML_DTYPE_NAMES.items()}
    | {"float": 1, "half": 10, "double": 11, "str": 8, "object": 8, "bool_": 9}
    | {"fp16": 10, "fp32": 1, "fp64": 11, "bf16": 16}
)
_PACKAGES = ("torch.", "numpy.", "np.", "tf.", "onnx.", "tensorproto.", "datatype.", "dtype.")


def dtype_number(dtype: Any) -> int | None:
    """ONNX's number for any spelling of an element type; None for anything else. It imports no framework."""
    if isinstance(dtype, Integral) and not isinstance(dtype, bool):
        return int(dtype) if dtype and dtype in _DTYPE_NAMES else None
    return _BY_NAME.get(_spelled(dtype))


def to_onnx_dtype(dtype: object) -> int:
    """ONNX's number for an element type.

    Takes that number, a dtype of numpy, TensorFlow, PyTorch or onnx-ir, or a name such as `"float32"` or
    `"tensor(float)"`. The name `"float"` has ONNX's meaning, 32 bits.

    A name may be in any letter case, and may be written as `"torch.float32"` or `"fp32"`. `TensorType`, `MapType`,
    `set_input`, a custom rule's `Tensor` and `strategies.models` take the same dtypes, except that `models` refuses
    `"float"`.

    Examples:
        >>> to_onnx_dtype("int64")
        7
    """
    if (number := dtype_number(dtype)) is None:
        hint = nearest(_spelled(dtype), _BY_NAME) if isinstance(dtype, str) else ""
        raise Unreadable(f"{dtype!r} is no ONNX element type{hint}")
    return number


def optional_dtype(dtype: object) -> int:
    """The dtype of a type, which may be unknown (0 or None), or a number that is newer than this release."""
    if dtype is None or (isinstance(dtype, Integral) and not isinstance(dtype, bool)):
        return int(dtype or 0)
    return to_onnx_dtype(dtype)


def _spelled(dtype: Any) -> str:
    # Whoever has a framework's dtype has imported that framework.
    if isinstance(dtype, (str, getattr(sys.modules.get("torch"), "dtype", str))):
        name = str(dtype).strip().lower()
        bare = name
        for package in _PACKAGES:
            bare = bare.removeprefix(package)
        if name.startswith(("np.", "numpy.")) and bare == "float":  # it had 64 bits
            return name
        return bare[len("tensor(") : -1] if bare.startswith("tensor(") and bare.endswith(")") else bare
    if hasattr(dtype, "base_dtype"):  # TensorFlow's, where float32_ref is a float32
        return str(dtype.base_dtype.name)
    if type(dtype) is type and dtype in (bool, int, float, complex, str, bytes, object):  # as numpy reads them
        return {int: "int64", float: "float64", complex: "complex128", bytes: "string"}.get(dtype, dtype.__name__)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(dtype, (type, numpy.dtype)):
        try:
            found = numpy.dtype(dtype)
        except TypeError:  # an abstract type, such as np.floating
            return ""
        if isinstance(dtype, type) and dtype in found.type.__mro__[1:]:  # numpy before 2.3 takes that for float64
            return ""
        # numpy takes any class for `object`.
        if found.kind != "O" or dtype in (object, numpy.object_):
            return "string" if found.kind in "SUT" else str(found.name)
    return ""


def dtype_name(dtype: int) -> str:
    return _DTYPE_NAMES.get(dtype, f"dtype{dtype}")


def shape_text(shape: tuple[Size | None, ...] | None) -> str:
    """`[batch, 3]`; `[]` for a scalar and `[...]` for an unknown rank."""
    return "[...]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


@dataclass(frozen=True, slots=True, init=False)
class TensorType:
    """The type of a tensor. Like the other types, it is a frozen dataclass.

    It takes a string for the `Dim` of that name, and any framework's dtype.

    Examples:
        >>> print(TensorType("float32", ["batch", 3]), TensorType("int64", None))
        float32[batch, 3] int64[...]
    """

    dtype: int
    """ONNX's number for the element type, or 0 if it is unknown."""
    shape: tuple[Size | None, ...] | None
    """A tuple of `int` and `Dim`, or None for an unknown rank.

    A dim is None only inside a sequence or a map, where it may differ from one item to the next.
    """
    sparse: bool = False
    """Whether it is a sparse tensor."""

    def __init__(self, dtype: object, shape: ShapeLike, sparse: bool = False) -> None:
        """It takes any dtype that `to_onnx_dtype` does, and any shape that `as_shape` does."""
        dims: Any = tuple(shape) if type(shape) is list else shape
        if dims is not None and not (type(dims) is tuple and _SIZES.issuperset(map(type, dims))):
            dims = as_shape(dims)
            dims = None if dims is None else tuple(dims)
        object.__setattr__(self, "dtype", dtype if type(dtype) in (int, DType) else optional_dtype(dtype))
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "sparse", sparse)

    def __str__(self) -> str:
        text = dtype_name(self.dtype) + shape_text(self.shape)
        return f"sparse({text})" if self.sparse else text


@dataclass(frozen=True, slots=True)
class SequenceType:
    """The type of a sequence."""

    element: ValueType
    """What the types of all its items have in common."""
    length: Size | None = None
    """The number of items, or None if that is unknown."""

    def __post_init__(self) -> None:
        if type(self.length) not in _SIZES:
            object.__setattr__(self, "length", as_dim(self.length))

    def __str__(self) -> str:
        return f"sequence({self.element})"


@dataclass(frozen=True, slots=True, init=False)
class MapType:
    """The type of a map."""

    key: int
    """The dtype of the keys."""
    value: ValueType
    """The type of the values."""

    def __init__(self, key: object, value: ValueType) -> None:
        """`key` is any dtype that `to_onnx_dtype` takes."""
        object.__setattr__(self, "key", key if type(key) is DType else optional_dtype(key))
        object.__setattr__(self, "value", value)

    def __str__(self) -> str:
        return f"map({dtype_name(self.key)}, {self.value})"


@dataclass(frozen=True, slots=True)
class OptionalType:
    """The type of a value that may be absent."""

    element: ValueType
    """Its type when it is present."""

    def __str__(self) -> str:
        return f"optional({self.element})"


ValueType: TypeAlias = TensorType | SequenceType | MapType | OptionalType
"""The type of any value."""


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
