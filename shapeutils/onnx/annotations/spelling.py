"""Keeps the formulas on a model's outputs readable for programs that evaluate their text.

Optimum splits a dim's text at the spaces, puts in a size for each word that names an input dim, and computes the rest.
So it reads `height * 8`, and not `8*height`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from onnx import TypeProto

from shapeutils.analysis.result import Result
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size, equal, parse_dim
from shapeutils.symbolic.names import is_plain

_TOKEN = re.compile(r"\w+|//|\S")
_QUOTIENT = re.compile(r"(\w+|\([^()]*\)) */ *([1-9]\d{0,8})")


@contextmanager
def spellings_kept(output: TypeProto, result: Result) -> Iterator[None]:
    """Wraps the update of an output's type. A true formula keeps its text, and a corrected one keeps its spacing."""
    before = [dim.dim_param for dim in output.tensor_type.shape.dim]
    yield
    dims = output.tensor_type.shape.dim
    for dim, old in zip(dims, before) if len(dims) == len(before) else ():
        if isinstance(old, str) and old and dim.dim_param not in ("", old) and not is_plain(old):
            with suppress(ShapeError):
                dim.dim_param = _respelled(dim.dim_param, old, result)


@lru_cache(1024)
def meaning(text: str) -> Size | str:
    """The same for `height * 8` and `8*height`, and for `height / 8` and `height//8`. Other text stands for itself."""
    quotient = _QUOTIENT.fullmatch(text)
    try:
        return parse_dim(f"{quotient[1]}//{quotient[2]}" if quotient else text)
    except ShapeError:
        return text


def _respelled(new: str, old: str, result: Result) -> str:
    names = {*result.start.names}
    size = None if new in names and not is_plain(new) else parse_dim(new)
    if not isinstance(size, Dim) or not size.names <= names:
        return new
    if old not in names and _is_true(old, size, result):
        return old
    if not _is_spaced(old, names) or _is_spaced(new, names) or not all(map(is_plain, size.names)):
        return new
    spaced = " ".join(_TOKEN.findall(new))
    return new if spaced in names else spaced


def _is_true(text: str, size: Dim, result: Result) -> bool:
    """`height / 8` is a true formula where the division leaves no remainder."""
    quotient = _QUOTIENT.fullmatch(text)
    dividend, divisor = (quotient[1], int(quotient[2])) if quotient else (text, 1)
    try:
        formula = parse_dim(dividend)
    except ShapeError:
        return False
    is_of_inputs = isinstance(formula, Dim) and formula.names <= {*result.start.names}
    return is_of_inputs and result.root.context.facts.decide(equal(formula, size * divisor)) is True


def _is_spaced(text: str, names: set[str]) -> bool:
    """Whether it has names of input dims, each with spaces around it."""
    found = [token for token in _TOKEN.findall(text) if token in names]
    return bool(found) and found == [word for word in text.split(" ") if word in names and is_plain(word)]
