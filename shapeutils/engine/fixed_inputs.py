"""The options `sizes` and `values`, which fix the named dims and the contents of a graph's inputs."""

from __future__ import annotations

import math
import struct
from collections.abc import Collection, Mapping
from typing import Any

from shapeutils.errors import ShapeError, nearest
from shapeutils.symbolic import Dim, Size, is_placeholder, symbol, to_size
from shapeutils.types import DType, dtype_name, shape_text
from shapeutils.values.arithmetic import INT_RANGES
from shapeutils.values.model import MAX_CONTENT, Tensor, Value, to_type

_FLOAT_FORMATS: dict[int, str] = {DType.FLOAT16: "<e", DType.FLOAT32: "<f", DType.FLOAT64: "<d"}


def by_name(option: str, given: object, noun: str, known: Collection[str]) -> Mapping[str, Any]:
    """An option that is a mapping, all of whose keys are `known`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ShapeError(f"{option}= is a dict by the name of an {noun}, and cannot be a {type(given).__name__}")
    for name in given:
        if name not in known:
            raise ShapeError(f"there is no {noun} named {name!r}{nearest(name, known)}")
    return given


def fixed_size(name: str, size: Any) -> Size:
    """What `sizes` puts in the place of a dim: an integer, or another name."""
    if hasattr(size, "__index__") and not isinstance(size, bool):
        size = to_size(size)
    if isinstance(size, Dim):
        return size if size.name else symbol(str(size))
    if isinstance(size, str) and not is_placeholder(size) and not size.lstrip("+-").isdigit():
        return symbol(size)
    if type(size) is not int or not 0 <= size < 2**63:
        raise ShapeError(f"the size {name!r} must be an integer of 0 or more, or a new name, not {size!r}")
    return size


def with_contents(name: str, declared: Value, given: Any, sizes: dict[str, Size]) -> Tensor:
    """An input that holds these elements. The sizes that this gives to its named dims are added to `sizes`."""
    if not isinstance(declared, Tensor) or declared.dtype not in (DType.BOOL, *INT_RANGES, *_FLOAT_FORMATS):
        raise ShapeError(f"values= takes numbers and booleans, but the input {name!r} is {to_type(declared)}")
    shape, elements = _flattened(name, given)
    dims = shape if declared.dims is None else declared.dims
    shape = shape or (1,) * len(dims)
    names = [dim.name if isinstance(dim, Dim) else None for dim in dims]
    if len(dims) != len(shape) or any(
        (sizes.setdefault(n, size) if n else d) != size for n, d, size in zip(names, dims, shape)
    ):
        raise ShapeError(
            f"the input {name!r} is {to_type(declared)}, so it cannot hold a value of shape {shape_text(shape)}"
        )
    return Tensor(declared.dtype, shape, tuple([_element(name, element, declared.dtype) for element in elements]))


def _flattened(name: str, given: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape and the elements of a number, an array or nested lists."""
    shape: tuple[int, ...] = tuple(getattr(given, "shape", ()))
    if math.prod(shape) <= MAX_CONTENT:
        elements: list[Any] = [given.tolist() if hasattr(given, "tolist") else given]
        found: tuple[int, ...] = ()
        while elements and isinstance(elements[0], list | tuple) and max(len(elements), len(found)) <= MAX_CONTENT:
            if not all(isinstance(row, list | tuple) and len(row) == len(elements[0]) for row in elements):
                raise ShapeError(f"the rows in the value of {name!r} differ in length")
            found, elements = (*found, len(elements[0])), [element for row in elements for element in row]
        if len(elements) <= MAX_CONTENT:
            return shape or found, elements
    raise ShapeError(f"the value of {name!r} has more than {MAX_CONTENT} elements, which is all that inference follows")


def _element(name: str, given: Any, dtype: int) -> int | float:
    number = given.item() if getattr(given, "shape", None) == () else given
    if isinstance(number, int | float):
        if dtype in _FLOAT_FORMATS:
            try:
                return float(struct.unpack(_FLOAT_FORMATS[dtype], struct.pack(_FLOAT_FORMATS[dtype], number))[0])
            except (OverflowError, struct.error):
                pass
        else:
            least, most = INT_RANGES.get(dtype, (0, 1))
            if least <= number <= most and number == int(number):
                return int(number)
    raise ShapeError(f"the input {name!r} is of type {dtype_name(dtype)}, so it cannot hold {given!r}")
