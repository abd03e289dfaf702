"""Our formulas as dims of onnx-ir, whose grammar has neither `broadcast` nor quoted names."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import prod

import onnx_ir as ir

from shapeutils.errors import ShapeError
from shapeutils.onnx.annotations.wire import spell
from shapeutils.symbolic import Dim, Size, parse_dim, symbol
from shapeutils.symbolic.dim import apply, formula
from shapeutils.symbolic.errors import FormulaTooLarge

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class Formula(ir.SymbolicDim):
    """A dim that shapeutils evaluates. onnx-ir takes every name to be positive, and can read only some names."""

    __slots__ = ("_size",)

    def __init__(self, text: str, size: Dim) -> None:
        super().__init__(text)
        self._size = size

    def evaluate(self, bindings: Mapping[str, int]) -> int | ir.SymbolicDim:
        sizes = {name: bindings[name] for name in self._size.names if name in bindings}
        for name in self._size.names - sizes.keys():
            if _names_in(name) and _names_in(name) <= bindings.keys():
                with suppress(TypeError):  # it is no integer
                    sizes[name] = int(ir.SymbolicDim(name).evaluate(bindings))  # type: ignore[arg-type]
        size = self._size.evaluate(sizes)
        return size if isinstance(size, int) else self if size is self._size else Formula(_text(size), size)

    def free_symbols(self) -> frozenset[str]:
        return frozenset([inner for name in self._size.names for inner in _names_in(name) or [name]])


def translate(texts: Iterable[str], input_names: Collection[str]) -> dict[str, ir.SymbolicDim]:
    """The dim for each `dim_param` of an annotated model. Different texts stay different."""
    dims = {text: ir.SymbolicDim(text) for text in texts}
    taken = set(dims)
    for text in dims:
        size = symbol(text) if text in input_names else _ours(text, input_names)
        if size is None or text.isidentifier():
            continue
        written = text if text in input_names else _text(size)
        while written != text and written in taken:
            written = f"({written})"
        taken.add(written)
        dims[text] = Formula(written, size)
    return dims


def _ours(text: str, input_names: Collection[str]) -> Dim | None:
    """None for a text that we did not write, which stays on an output whose rank is not proved."""
    with suppress(ShapeError):
        if isinstance(size := parse_dim(text), Dim) and spell(size, input_names) == text:
            return size
    return None


def _text(size: Dim) -> str:
    if size.name is not None:
        return size.name
    try:
        text = formula(_without_broadcast(size))
    except FormulaTooLarge:
        text = formula(size)
    return _QUOTED.sub(_unquoted, text)


def _without_broadcast(size: Size) -> Size:
    """`broadcast(a, b)` is `min(a*b, max(a, b))`. The greater alone would be wrong where 0 meets 1."""
    if isinstance(size, int) or (op := size.op) == "name":
        return size
    operands = [*map(_without_broadcast, size.args)]
    if op == "broadcast":
        return apply("min", [prod(operands), apply("max", operands)])
    return sum(operands) if op == "+" else prod(operands) if op == "*" else apply(op, operands)


def _unquoted(quoted: re.Match[str]) -> str:
    """A name stands in a formula as onnx-ir reads it alone. One that it cannot read keeps its quotes."""
    name: str = ast.literal_eval(quoted[0])
    names = _names_in(name)
    return quoted[0] if not names else name if names == {name} else f"({name})"


@lru_cache(maxsize=256)
def _names_in(name: str) -> frozenset[str]:
    """The symbols that onnx-ir sees in a name: two in `past + seq`, and none in `batch size`, which it cannot read."""
    if "**" not in name:  # it would compute a power of any size
        with suppress(ValueError, TypeError, ArithmeticError, RecursionError):
            return ir.SymbolicDim(f"({name})").free_symbols() & ir.SymbolicDim(name).free_symbols()
    return frozenset()
