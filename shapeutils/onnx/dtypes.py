"""Conversions between ONNX element types, numpy dtypes and their names."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from shapeutils.errors import ShapeError
from shapeutils.types import DType, dtype_name

# The types that numpy lacks, by their names in ml_dtypes.
_ML_DTYPES = {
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

# ONNX packs these; numpy gives each element a whole byte.
_PACKED_BITS: dict[int, int] = {
    DType.UINT2: 2,
    DType.INT2: 2,
    DType.UINT4: 4,
    DType.INT4: 4,
    DType.FLOAT4E2M1: 4,
    DType.FLOAT6E2M3: 6,
    DType.FLOAT6E3M2: 6,
}


def _numpy_dtypes() -> dict[int, np.dtype[Any]]:
    # Old releases of onnx do not bring ml_dtypes, and old releases of ml_dtypes lack the newest types.
    ml_dtypes = importlib.util.find_spec("ml_dtypes") and importlib.import_module("ml_dtypes")
    table: dict[int, np.dtype[Any]] = {}
    for dtype in DType:
        if dtype in _ML_DTYPES:
            if hasattr(ml_dtypes, _ML_DTYPES[dtype]):
                table[int(dtype)] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[dtype]))
        elif dtype:
            table[int(dtype)] = np.dtype(object if dtype == DType.STRING else dtype_name(dtype))
    return table


ONNX_TO_NUMPY_DTYPE: Mapping[int, np.dtype[Any]] = MappingProxyType(_numpy_dtypes())

_NUMBERS = {int(dtype) for dtype in DType if dtype}
_BY_NAME = (
    {dtype_name(number): number for number in _NUMBERS}
    | {name: int(dtype) for dtype, name in _ML_DTYPES.items()}
    | {"float": 1, "half": 10, "double": 11, "str": 8, "object": 8}
)


def to_onnx_dtype(dtype: object) -> int:
    """ONNX's number for an element type.

    Takes that number, a numpy or TensorFlow dtype, or a name such as `"float32"` or `"tensor(float)"`.
    The name `"float"` has ONNX's meaning, 32 bits.
    """
    if isinstance(dtype, int | np.integer) and not isinstance(dtype, bool):
        number = int(dtype) if dtype in _NUMBERS else None
    else:
        number = _BY_NAME.get(_name(dtype))
    if number is None:
        raise ShapeError(f"{dtype!r} is no ONNX element type")
    return number


def to_numpy_dtype(dtype: object) -> np.dtype[Any]:
    """The numpy dtype for anything that `to_onnx_dtype` takes. Strings are `object`."""
    number = to_onnx_dtype(dtype)
    if number not in ONNX_TO_NUMPY_DTYPE:
        raise ShapeError(f"numpy has no {dtype_name(number)} without a recent ml_dtypes: pip install -U ml_dtypes")
    return ONNX_TO_NUMPY_DTYPE[number]


def byte_size(dtype: int, count: int) -> int | None:
    """The length of the raw data of `count` elements; None for strings and unknown types."""
    if dtype == DType.STRING or dtype not in _NUMBERS:
        return None
    if dtype in _ML_DTYPES:
        bits = 16 if dtype == DType.BFLOAT16 else _PACKED_BITS.get(dtype, 8)
        return (count * bits + 7) // 8
    return count * ONNX_TO_NUMPY_DTYPE[dtype].itemsize


def _name(dtype: Any) -> str:
    if isinstance(dtype, str):
        name = dtype.strip().lower()
        return name[len("tensor(") : -1] if name.startswith("tensor(") and name.endswith(")") else name
    if hasattr(dtype, "base_dtype"):  # TensorFlow's, where float32_ref is a float32
        return str(dtype.base_dtype.name)
    if isinstance(dtype, type | np.dtype):
        try:
            found = np.dtype(dtype)
        except TypeError:  # an abstract type, such as np.floating
            return ""
        # numpy takes any class for `object`.
        if found.kind != "O" or dtype in (object, np.object_):
            return "string" if found.kind in "SUT" else found.name
    return ""
