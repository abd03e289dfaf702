"""Symbolic sizes: their normal form, what can be proved of them, and their text."""

from shapeutils.symbolic.conditions import Condition, at_least, equal, unequal
from shapeutils.symbolic.dim import Dim, Size, is_sympy, is_torch_size, symbol, to_size
from shapeutils.symbolic.facts import Facts
from shapeutils.symbolic.names import is_placeholder
from shapeutils.symbolic.parsing import parse_conditions, parse_dim
from shapeutils.symbolic.sympy_bridge import from_sympy

__all__ = [
    "Condition",
    "Dim",
    "Facts",
    "Size",
    "at_least",
    "equal",
    "from_sympy",
    "is_placeholder",
    "is_sympy",
    "is_torch_size",
    "parse_conditions",
    "parse_dim",
    "symbol",
    "to_size",
    "unequal",
]
