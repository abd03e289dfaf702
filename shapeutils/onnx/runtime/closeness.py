"""Comparing the values of a run with the expected ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapeutils.checking.inputs import Array
from shapeutils.onnx.dtypes import to_onnx_dtype
from shapeutils.types import DType, dtype_name, shape_text

TOLERANCES: Mapping[int, tuple[float, float]] = {
    DType.FLOAT64: (1e-5, 1e-7),
    DType.COMPLEX128: (1e-5, 1e-7),
    DType.FLOAT32: (1e-3, 1e-5),
    DType.COMPLEX64: (1e-3, 1e-5),
    DType.FLOAT16: (1e-2, 1e-3),
    DType.BFLOAT16: (2e-2, 1e-2),
}
"""The default rtol and atol. Narrower floats have so few values that they must be equal."""
_MASKED = 9_000


@dataclass(frozen=True)
class Rounding:
    """What two ways to compute one value may differ by, beyond the tolerance of each element.

    A sum in another order has an error that goes by its terms, not by its result. So an element may also be off by
    `rtol` times the size of the tensor's ordinary elements.
    """

    narrowest: int = 0
    """The least precise float dtype on the way to the value, whose tolerances then apply."""
    nearby: Sequence[Any] = ()
    """The expected value at inputs that are a few roundings away. What moves that far is as good as expected."""

    def at(self, key: Any) -> Rounding:
        """For one item of a list or a dict."""
        items = []
        for value in self.nearby:
            with suppress(LookupError):
                items.append(value[key])
        return replace(self, nearby=items)


def difference(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None, rounding: Rounding | None = None
) -> str | None:
    """How a value departs from the expected one, if it does. A tolerance of None is the dtype's default."""

    def item(key: Any) -> str | None:
        return difference(_boxed(actual[key]), _boxed(expected[key]), rtol, atol, rounding and rounding.at(key))

    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return _array_difference(actual, expected, rtol, atol, rounding)
    if isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return f"expected {len(expected)} elements, got {len(actual)}"
        return next((f"element {index}: {text}" for index in range(len(actual)) if (text := item(index))), None)
    if isinstance(expected, dict) and isinstance(actual, dict):
        if actual.keys() != expected.keys():
            return f"expected the keys {sorted(expected)}, got {sorted(actual)}"
        return next((f"key {key!r}: {text}" for key in expected if (text := item(key))), None)
    if actual is None and expected is None:
        return None
    return f"expected a value of type {type(expected).__name__}, got {type(actual).__name__}"


def _boxed(value: Any) -> Any:
    """A map's value as an array. Python has lost its dtype, and ZipMap's is float32."""
    return np.asarray(value, np.float32 if isinstance(value, float) else None) if np.isscalar(value) else value


def _array_difference(
    actual: Array, expected: Array, rtol: float | None, atol: float | None, rounding: Rounding | None
) -> str | None:
    dtype, actual_dtype = to_onnx_dtype(expected.dtype), to_onnx_dtype(actual.dtype)
    name = dtype_name(dtype)
    if (actual_dtype, actual.shape) != (dtype, expected.shape):
        return f"expected {name}{shape_text(expected.shape)}, got {dtype_name(actual_dtype)}{shape_text(actual.shape)}"
    nearby = [_boxed(x) for x in rounding.nearby if np.shape(x) == expected.shape] if rounding else []
    allowed = ""
    if "float" in name or "complex" in name:
        wide = np.complex128 if "complex" in name else np.float64
        with np.errstate(invalid="ignore"):  # a signalling NaN
            got, wanted = actual.astype(wide), expected.astype(wide)
        usual = max(TOLERANCES.get(dtype, (0, 0)), TOLERANCES.get(rounding.narrowest if rounding else 0, (0, 0)))
        rtol = usual[0] if rtol is None else rtol
        if atol is None:
            atol = max(usual[1], rtol * _ordinary_size(wanted) if rounding else 0)
        allowed = f" by more than rtol={rtol:g}, atol={atol:g}"
        with np.errstate(all="ignore"):
            same = np.isclose(got, wanted, rtol, atol, equal_nan=True)
            for other in nearby:
                same |= np.isclose(got, other.astype(wide), rtol, atol, equal_nan=True)
                same |= np.isfinite(got) & (abs(got - wanted) <= abs(other.astype(wide) - wanted))
    elif dtype == DType.STRING:
        same = np.array([_text(a) == _text(b) for a, b in zip(actual.flat, expected.flat)], bool).reshape(actual.shape)
    else:
        same = np.any([actual == other for other in (expected, *nearby)], axis=0)
    if np.all(same):
        return None
    index = tuple(int(i) for i in np.unravel_index(np.argmin(same), actual.shape))
    show = repr if dtype == DType.STRING else str
    return (
        f"{actual.size - np.count_nonzero(same)} of {actual.size} elements differ{allowed}; "
        f"at {list(index)}, expected {show(expected[index])}, got {show(actual[index])}"
    )


def _ordinary_size(values: Array) -> float:
    """The lower quartile of the magnitudes, without zeros and what may be a mask's -10000 or -1e38."""
    sizes = abs(values[(abs(values) < _MASKED) & (values != 0)])
    return float(np.sort(sizes)[(sizes.size - 1) // 4]) if sizes.size else 0.0


def _text(item: str | bytes) -> str:
    return item.decode(errors="replace") if isinstance(item, bytes) else item
