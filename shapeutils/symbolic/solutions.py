"""Clauses at given sizes, and the values of one symbol that meet them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import TypeAlias

from shapeutils.symbolic.bounds import Bound
from shapeutils.symbolic.conditions import Condition
from shapeutils.symbolic.dim import BEYOND_INT64
from shapeutils.symbolic.errors import ShapeError
from shapeutils.symbolic.facts import Facts

AnyOf: TypeAlias = Sequence[Condition]
"""A clause: at least one of its conditions must hold."""

_FEW = 8
"""So few values are tried one by one, which is cheaper than a proof about them all."""


class OutOfSteps(Exception):
    """A search was given up."""


class Solver:
    """Halves a range until proofs decide each part. It raises `OutOfSteps` once all its searches took `steps`."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def runs(
        self, clauses: Sequence[AnyOf], name: str, low: int, high: Bound = inf, *, descending: bool = False
    ) -> Iterator[tuple[int, Bound]]:
        """The stretches (first, last) between `low` and `high` on which no clause is false. They may adjoin."""
        if high - low < _FEW:
            values = range(low, int(high) + 1)
            self.spend(len(values))
            for value in reversed(values) if descending else values:
                if all(may_hold(clause, {name: value}) for clause in clauses):
                    yield value, value
            return
        self.spend(_FEW)
        facts = Facts()
        facts.declare(name, low, high)
        undecided = []
        for clause in clauses:
            verdicts = [_decide(facts, condition) for condition in clause]
            if not any(verdicts):
                if None not in verdicts:
                    return
                undecided.append(clause)
        if not undecided:
            yield low, high
        elif low < BEYOND_INT64:
            middle = 2 * low + _FEW - 1 if high == inf else (low + int(high)) // 2
            halves = [(low, middle), (middle + 1, high)]
            for first, last in reversed(halves) if descending else halves:
                yield from self.runs(undecided, name, first, last, descending=descending)

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise OutOfSteps


def may_hold(clause: AnyOf, sizes: Mapping[str, int]) -> bool:
    """Whether one of the conditions holds at these sizes, or may for some sizes of the names that are left out."""
    for condition in clause:
        try:
            rest = condition.size if isinstance(condition.size, int) else condition.size.evaluate(sizes)
        except ShapeError:  # a division by zero
            continue
        if isinstance(rest, int):
            if rest >= 0 if condition.relation == ">=" else (rest == 0) == (condition.relation == "=="):
                return True
        elif _decide(Facts(), Condition(rest, condition.relation)) is not False:
            return True
    return False


def at_sizes(conditions: Iterable[Condition], sizes: Mapping[str, int]) -> Iterator[Condition]:
    """The conditions with these sizes put in. One that then divides by zero does not hold, and is left out."""
    for condition in conditions:
        with suppress(ShapeError):
            size = condition.size
            yield condition if isinstance(size, int) else condition._replace(size=size.evaluate(sizes))


def names_of(conditions: Iterable[Condition]) -> frozenset[str]:
    return frozenset().union(*[condition.names for condition in conditions])


def _decide(facts: Facts, condition: Condition) -> bool | None:
    try:
        return facts.decide(condition)
    except ShapeError:
        return None
