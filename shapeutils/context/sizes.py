"""Asks the current facts about sizes, and makes up symbols."""

from __future__ import annotations

from math import inf
from typing import TypeAlias

from shapeutils.context.state import current
from shapeutils.symbolic import Condition, Dim, Facts, Size
from shapeutils.symbolic.bounds import Bound
from shapeutils.symbolic.errors import Contradiction

Shape: TypeAlias = tuple[Size, ...]
PartialShape: TypeAlias = tuple[Size | None, ...]
"""A shape in which the engine makes up a symbol for each None."""


def simplify(size: Size) -> Size:
    return size if type(size) is int else current().facts.simplify(size)


def minimum(a: Size, b: Size) -> Size:
    if type(a) is int and type(b) is int:
        return min(a, b)
    return current().facts.minimum(a, b)


def maximum(a: Size, b: Size) -> Size:
    if type(a) is int and type(b) is int:
        return max(a, b)
    return current().facts.maximum(a, b)


def ceil_div(a: Size, b: Size) -> Size:
    """ceil(a/b) for a positive b."""
    return (a + (b - 1)) // b


def low(size: Size) -> Bound:
    """A proved lower bound, or minus infinity."""
    return size if type(size) is int else current().facts.low(size)


def high(size: Size) -> Bound:
    """A proved upper bound, or infinity."""
    return size if type(size) is int else current().facts.high(size)


def decide(condition: Condition) -> bool | None:
    return current().facts.decide(condition)


def is_made_up(size: Size | Condition) -> bool:
    return not isinstance(size, int) and not current().symbols.origins.keys().isdisjoint(size.names)


def is_data(size: Size) -> bool:
    """Whether it depends on an element of a tensor that is no known size."""
    return isinstance(size, Dim) and not current().symbols.elements.isdisjoint(size.names)


def may_be_huge(size: Dim) -> bool:
    symbols = current().symbols
    return not (size.names & symbols.elements) <= symbols.counters


def unknown(reason: object = "gap", low: Size = 0, high: Size | float = inf) -> Dim:
    """A new symbol for a size. `reason` is its cause, or the input whose contents or rank hide the size."""
    return current().make_up(reason, low, high, is_size=True)


def unknown_element(reason: object = "gap", low: Size | float = -inf, high: Size | float = inf) -> Dim:
    """A new symbol for an integer that is no dim of any tensor, such as a count of trips."""
    return current().make_up(reason, low, high, is_size=False)


def supposing(*conditions: Condition, facts: Facts | None = None) -> Facts | None:
    """A copy of the current facts, or of those given, with more conditions; None if they cannot all hold."""
    supposed = (facts or current().facts).fork()
    try:
        for condition in conditions:
            supposed.learn(condition)
    except Contradiction:
        return None
    return supposed
