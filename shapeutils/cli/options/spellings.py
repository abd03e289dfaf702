"""The spellings of `--input`, `--size` and `--value`.

A shape may be `x=1,3,224,224`, `x:1x3x224x224` or `x:0=[batch, 3, ?, -1]`, and a value `flag=true`, `axes=1,2` or
`pads=[[0, 1], [1, 0]]`.
"""

from __future__ import annotations

import math
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from shapeutils.cli.options.assignments import QUOTED, Flag, unquoted
from shapeutils.errors import ShapeError
from shapeutils.symbolic.names import is_placeholder, is_plain
from shapeutils.types import TensorType, ValueType

InputShape = list[int | str | None]

_NUMBER = r"-?[0-9]+|\?"
_LARGEST = 2**63 - 1
BOOLEANS = {"true": True, "false": False}
_WORDS = BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}


def _shape(text: str) -> InputShape:
    if not text:
        raise ShapeError("the dims are missing; a scalar is []")
    text = unquoted(text)
    bracketed = text[:1] + text[-1:] in ("[]", "()")
    if bracketed:
        text = text[1:-1].strip()
    items = re.findall(rf"(\s*(?:{QUOTED})\s*|[^,]*),", text + ",")
    if len(items) == 1:
        items = _split_without_commas(text, bracketed)
    elif not items[-1].strip():  # Python's (3,)
        items.pop()
    return [_dim(item.strip()) for item in items] if text else []


def _split_without_commas(text: str, bracketed: bool) -> list[str]:
    """`1x3x224`, `NxCxHxW` and `1 3 224` are several dims; `max_len` is one."""
    items = re.split(r"\s*[x\N{MULTIPLICATION SIGN}]\s*|(?<=[0-9?])\s*X\s*(?=[-0-9?])", text)
    if len(items) == 1 or not all(re.fullmatch(rf"{_NUMBER}|\w+", item) for item in items):
        words = text.split()
        return words if all(re.fullmatch(rf"{_NUMBER}|\w+", word) for word in words) else [text]
    numbers = [bool(re.fullmatch(_NUMBER, item)) for item in items]
    clear = [number or item.isupper() for number, item in zip(numbers, items)]
    # Between two lower-case words, or in `idx2`, the x may be a letter.
    if all(clear) or (all(a or b for a, b in pairwise(numbers)) and (numbers[0] or len(items) > 2)):
        return items
    if any(numbers) and not (bracketed and text.isidentifier()):
        raise ShapeError(f"in {text!r} an x may be a letter or a separator; write the dims as [a, b, c]")
    return [text]


def _dim(text: str) -> int | str | None:
    if not text:
        raise ShapeError("a dim is empty; write ? for an unknown one")
    if re.fullmatch(r"-?[0-9]+", text):
        if len(text) > 20 or int(text) > _LARGEST:
            raise ShapeError(f"{text[:30]} is too large for a dim")
        return int(text) if int(text) >= 0 else None
    name = text[1:-1] if re.fullmatch(QUOTED, text) else text
    if is_placeholder(name) or name == "null":
        return None
    if re.fullmatch(r"-?[0-9]+", name):
        return _dim(name)
    if name != text or is_plain(name):
        return name
    if _is_formula(text):
        raise ShapeError(f"{text[:50]!r} is a formula: give the dim a name, and relate it to others with --assume")
    advice = "; --value gives an input its contents" if re.fullmatch(r"-?[0-9]*\.[0-9]+", text) else ""
    raise ShapeError(f"{text[:50]!r} is no dim: write whole numbers, names or ?, with commas between them{advice}")


def _is_formula(text: str) -> bool:
    return bool(re.search(r"[-+*/%]", text) and re.search(r"[^\W\d]", text))


def _size(text: str) -> int | str:
    with suppress(ShapeError):
        if (size := _dim(text)) is not None:
            return size
    if _is_formula(text):
        raise ShapeError(f"{text[:50]!r} is a formula: relate dims with --assume")
    raise ShapeError(f"{text[:50]!r} is no size: write one whole number of 0 or more, or a new name")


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


INPUT = Flag("--input", "input", "shape", "NAME=DIMS", "1,3,224,224", _shape)
SIZE = Flag("--size", "input dim", "size", "DIM=SIZE", "1", _size)
VALUE = Flag("--value", "input", "value", "NAME=VALUE", "true", _value)
