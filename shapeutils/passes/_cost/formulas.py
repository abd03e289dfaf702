"""Formulas of any length, and bounds on sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal, TypeAlias

from shapeutils import Analysis, Dim, ShapeError, Size, Unknown, parse_dim

ENDLESS = 2**31 - 1
"""A limit this large is an exporter's way to say that there is none."""
LARGEST_SIZE = 2**63 - 1


class Uncountable(Exception):
    """Its text says why."""


@dataclass(frozen=True, repr=False)
class LongFormula:
    """A sum, product or maximum that is too large for a `Dim`. It prints and evaluates as one does."""

    op: Literal["+", "*", "max"]
    """The outermost operation."""
    args: tuple[Formula, ...]
    """The operands of `op`."""

    @property
    def names(self) -> frozenset[str]:
        """The names of the sizes that it mentions."""
        return frozenset().union(*map(names_of, self.args))

    def evaluate(self, sizes: Mapping[str, Size]) -> Formula:
        """The formula with the given sizes put in: an int, unless some are missing."""
        return combine(self.op, [arg if isinstance(arg, int) else arg.evaluate(sizes) for arg in self.args])

    def __repr__(self) -> str:
        if self.op == "max":
            return f"max({', '.join(map(str, self.args))})"
        return f" {self.op} ".join(f"({arg})" for arg in self.args)


Formula: TypeAlias = int | Dim | LongFormula


def names_of(formula: Formula) -> frozenset[str]:
    return frozenset() if isinstance(formula, int) else formula.names


def combine(op: Literal["+", "*", "max"], operands: Iterable[Formula]) -> Formula:
    """The sum, product or maximum of counts. It is a plain size wherever one can hold it."""
    parts: list[Formula] = [int(op == "*")]
    for operand in operands:
        if op == "*" and operand == 0:
            return 0
        if operand == 0:
            continue
        last = parts[-1]
        if last == int(op == "*"):
            parts[-1] = operand
            continue
        if not isinstance(last, LongFormula) and not isinstance(operand, LongFormula):
            try:
                parts[-1] = last + operand if op == "+" else last * operand if op == "*" else extreme(op, last, operand)
                continue
            except ShapeError:  # too large, so a new part begins
                pass
        parts.append(operand)
    return parts[0] if len(parts) == 1 else LongFormula(op, tuple(parts))


def extreme(op: str, *sizes: Size) -> Size:
    """The "min" or "max" of sizes."""
    if len(set(sizes)) == 1:
        return sizes[0]
    formula = parse_dim(f"{op}({', '.join(f'x{i}' for i in range(len(sizes)))})")
    return formula if isinstance(formula, int) else formula.evaluate({f"x{i}": size for i, size in enumerate(sizes)})


class UpperBounds:
    """Puts upper bounds in the place of sizes that depend on data. A size that has none keeps its name."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._known: dict[Size, Size] = {}

    @cached_property
    def unknowns(self) -> dict[str, Unknown]:
        return {unknown.name: unknown for unknown in self._analysis.unknowns}

    def note_choice(self, size: Size, options: Sequence[Size]) -> None:
        """Notes that a size is one of these, as a dim of an If's output is that of a branch's."""
        if isinstance(size, Dim) and size.name in self.unknowns and self.upper(size) is size:
            with suppress(Uncountable, ShapeError):
                high = extreme("max", *map(self.upper, options))
                if size.name not in names_of(high):
                    self.unknowns[size.name] = replace(self.unknowns[size.name], high=high)
                    self._known.clear()

    def is_open(self, size: Formula) -> bool:
        return not names_of(size).isdisjoint(self.unknowns)

    def upper(self, size: Size) -> Size:
        if size not in self._known:
            self._known[size] = self._bound(size, True)
        return self._known[size]

    def _bound(self, size: Size, up: bool) -> Size:
        if isinstance(size, int) or not self.is_open(size):
            return size
        with suppress(Uncountable, ShapeError):
            return self._by_parts(size, up)
        bound = self._analysis.bounds(size)[up]
        if bound is None or bound >= ENDLESS:
            raise Uncountable(f"{size} has no bound")
        return bound

    def _by_parts(self, size: Dim, up: bool) -> Size:
        op, args = size.op, size.args
        if size.name is not None:
            low, high = self.unknowns[size.name].low, self.unknowns[size.name].high
            if up and (high is None or (isinstance(high, int) and high >= ENDLESS)):
                return size
            return self._bound(high if up and high is not None else low, up)
        if op == "+":
            return sum(self._bound(arg, up) for arg in args)
        if op == "*":
            factors = [arg for arg in args if isinstance(arg, Dim)]
            k = prod(arg for arg in args if isinstance(arg, int))
            if all(self._is_at_least(factor, 0) for factor in factors):
                bounds = [self._bound(factor, up == (k > 0)) for factor in factors]
                return k * prod(b if self._is_at_least(b, 0) else extreme("max", b, 0) for b in bounds)
        if op == "//" and not self.is_open(args[1]) and self._is_at_least(args[1], 0):
            return self._bound(args[0], up) // args[1]
        if op == "//" and up and all(self._is_at_least(arg, 0) for arg in args):
            return self._bound(args[0], up)
        if op == "%" and self._is_at_least(args[1], 0):
            return self._bound(args[1], up) - 1 if up else 0
        if op in ("min", "max", "broadcast"):
            bounds = [self._bound(arg, up) for arg in args]
            if op == "min" and up:
                bounds = [bound for bound in bounds if not self.is_open(bound)] or bounds
            return extreme(("max" if up else "min") if op == "broadcast" else op, *bounds)
        raise Uncountable

    def _is_at_least(self, size: Size, least: int) -> bool:
        return self._analysis.proves(size, ">=", least)


def span(size: Size, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Interval arithmetic: limits on a size, where each name stays in its range. They are exact for single points."""
    if isinstance(size, int):
        return size, size
    if size.name is not None:
        return ranges.get(size.name, (0, LARGEST_SIZE))
    op, spans = size.op, [span(arg, ranges) for arg in size.args]
    lows, highs = zip(*spans)
    if op == "+":
        return sum(lows), sum(highs)
    if op == "min":
        return min(lows), min(highs)
    if op == "max":
        return max(lows), max(highs)
    if op == "broadcast":  # the first operand that is not 1
        first = next((each for each in spans if each != (1, 1)), (1, 1))
        return (min(lows), max(highs)) if first[0] <= 1 <= first[1] and first != (1, 1) else first
    if op == "*":
        ends = [1]
        for factor in spans:
            ends = [a * b for a in (min(ends), max(ends)) for b in factor]
        return min(ends), max(ends)
    (low, high), (least, most) = spans
    if least <= 0:
        reach = max(map(abs, (*lows, *highs)))
        return 0 if min(low, least) >= 0 else -reach, reach
    if op == "//":
        return min(low // least, low // most), max(high // least, high // most)
    return (low % most, high % most) if least == most and low // most == high // most else (0, most - 1)
