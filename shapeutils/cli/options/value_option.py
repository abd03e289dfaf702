"""The spellings of `--value`: `flag=true`, `scale=0.5`, `axes=1,2`, `pads=[[0, 1], [1, 0]]`."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from shapeutils.cli.options.assignments import Flag, unquoted
from shapeutils.errors import ShapeError
from shapeutils.types import TensorType, ValueType

BOOLEANS = {"true": True, "false": False}
_WORDS = BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}


def _value(text: str) -> Any:
    text = unquoted(text)
    if not text or re.search(r"(^|[\[(,])\s*,", text):
        raise ShapeError("an element is missing; an empty list is []")
    open_lists: list[list[Any]] = [[]]
    for token in re.findall(r"[\[\]()]|[^\s,\[\]()]+", text):
        if token in "[(":
            open_lists.append([])
        elif token not in "])":
            open_lists[-1].append(_element(unquoted(token)))
        elif len(open_lists) > 1:
            closed = open_lists.pop()
            open_lists[-1].append(closed)
        else:
            raise ShapeError("a bracket is closed that is not open")
    items, *unclosed = open_lists
    if unclosed:
        raise ShapeError("a bracket is not closed")
    return items[0] if len(items) == 1 else items


def _element(text: str) -> bool | int | float:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    raise ShapeError(f"{text[:50]!r} is no value: write true, false or numbers, with commas between them")


def in_shape(value: Any, type_: ValueType | None) -> Any:
    """A flat list in the shape of its input, if that is fixed and has as many elements. Anything else as it is."""
    shape: Any = type_.shape if isinstance(type_, TensorType) else None
    is_flat = isinstance(value, list) and not any(isinstance(item, list) for item in value)
    if is_flat and shape is not None and all(isinstance(dim, int) for dim in shape) and math.prod(shape) == len(value):
        return np.array(value, object).reshape(shape).tolist()
    return value


VALUE = Flag("--value", "input", "value", "NAME=VALUE", "true", _value)
