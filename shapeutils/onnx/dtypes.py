"""Conversions between ONNX element types, numpy dtypes and their names."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from shapeutils.errors import ShapeError
from shapeutils.types import ML_DTYPE_NAMES, DType, dtype_name
from shapeutils.types import to_onnx_dtype as to_onnx_dtype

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
        if dtype in ML_DTYPE_NAMES:
            if hasattr(ml_dtypes, ML_DTYPE_NAMES[dtype]):
                table[int(dtype)] = np.dtype(getattr(ml_dtypes, ML_DTYPE_NAMES[dtype]))
        elif dtype:
            table[int(dtype)] = np.dtype(object if dtype == DType.STRING else dtype_name(dtype))
    return table


ONNX_TO_NUMPY_DTYPE: Mapping[int, np.dtype[Any]] = MappingProxyType(_numpy_dtypes())
"""A read-only map from every ONNX element type to its numpy dtype.

bfloat16 and the types of 8 bits and fewer that numpy lacks come from ml_dtypes, which recent releases of onnx install.
Without it they are left out.
"""

_NUMBERS = {int(dtype) for dtype in DType if dtype}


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
    if dtype in ML_DTYPE_NAMES:
        bits = 16 if dtype == DType.BFLOAT16 else _PACKED_BITS.get(dtype, 8)
        return (count * bits + 7) // 8
    return count * ONNX_TO_NUMPY_DTYPE[dtype].itemsize
