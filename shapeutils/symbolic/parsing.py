"""Reads formulas and facts. The text is only ever parsed, never run."""

from __future__ import annotations

import ast
import operator
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from shapeutils.symbolic.conditions import RELATIONS, Condition
from shapeutils.symbolic.dim import MAX_COEFFICIENT, Size, apply, symbol
from shapeutils.symbolic.errors import FormulaTooLarge, ShapeError
from shapeutils.symbolic.facts import Facts
from shapeutils.symbolic.names import is_plain

MAX_TEXT = 20_000

_OPERATORS: dict[type[ast.AST], Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: apply("//", [a, b]),
    ast.Mod: lambda a, b: apply("%", [a, b]),
}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_FUNCTIONS = {"min": Facts.minimum, "max": Facts.maximum, "broadcast": Facts.broadcast}
_parsing = threading.Lock()  # neither the warning filters nor, before Python 3.12, the parser are safe for threads


def parse_dim(text: str) -> Size:
    """The size that `str(dim)` wrote: an int or a `Dim`.

    The text is parsed, and never run. docs/inference.md gives its format.

    Examples:
        >>> parse_dim("min(height, height//2)")
        height//2
        >>> parse_dim("2*past + seq").evaluate({"past": 3, "seq": 1})
        7
    """
    return _parse_dim(text) if isinstance(text, str) else parse_formula(text, Facts())


@lru_cache(maxsize=256)
def _parse_dim(text: str) -> Size:
    """A decoder's many outputs repeat a few formulas."""
    return parse_formula(text, Facts())


def parse_formula(text: str, signs: Facts) -> Size:
    """`signs` declares the names that may be negative."""
    if isinstance(text, str) and is_plain(text):
        return symbol(text)
    with _tree(text, "formula") as tree:
        return _size(tree, signs)


def parse_conditions(text: str, signs: Facts | None = None) -> list[Condition]:
    """The comparisons in a fact such as `total == past + seq` or `1 <= batch <= 8 and seq > 0`."""
    with _tree(text, "fact") as tree:
        return list(_conditions(tree, signs or Facts()))


@contextmanager
def _tree(text: str, what: str) -> Iterator[ast.expr]:
    if not isinstance(text, str):
        raise ShapeError(f"a {what} is a string, not {type(text).__name__}")
    try:
        if len(text) > MAX_TEXT:
            raise FormulaTooLarge(f"it is longer than {MAX_TEXT} characters")
        with _parsing, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.strip(), mode="eval")
        yield tree.body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        reason = "it is nested too deeply" if isinstance(error, RecursionError | MemoryError) else reason
        raise ShapeError(f"cannot read the {what} {text[:200]!r}: {reason}") from None


def _conditions(node: ast.expr, facts: Facts) -> Iterator[Condition]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for value in node.values:
            yield from _conditions(value, facts)
    elif isinstance(node, ast.Compare) and all(type(op) in _COMPARISONS for op in node.ops):
        sides = [_size(side, facts) for side in (node.left, *node.comparators)]
        for op, left, right in zip(node.ops, sides, sides[1:]):
            yield RELATIONS[_COMPARISONS[type(op)]](left, right)
    else:
        raise ShapeError("a fact compares sizes with ==, !=, <, <=, > or >=")


def _size(node: ast.expr, facts: Facts) -> Size:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return _checked(value)
        case ast.Constant(value=str(name)) | ast.Name(id=name):
            return symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_size(operand, facts)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _size(operand, facts)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _checked(_OPERATORS[type(op)](_size(left, facts), _size(right, facts)))
        case ast.BinOp(op=ast.Div()):
            raise ShapeError("sizes are integers, so divide with //")
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](facts, *[_size(arg, facts) for arg in node.args])
    raise ShapeError("a formula holds only integers, names, + - * // %, and min, max or broadcast of two or more")


def _checked(size: Size) -> Size:
    if isinstance(size, int) and abs(size) > MAX_COEFFICIENT:
        raise FormulaTooLarge("a number in it is too large")
    return size
