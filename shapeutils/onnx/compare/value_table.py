"""The table that both models share: the value numbers, and the facts about sizes that hold when `before` runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, MutableMapping, Sequence
from contextlib import suppress
from math import inf
from typing import TypeAlias

from shapeutils.analysis.result import Result
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Facts, Size, equal
from shapeutils.symbolic.errors import Contradiction
from shapeutils.symbolic.search import small_sizes

_MAX_FAILED_SEARCHES = 8
"""A search for sizes that finds none is slow, and a model may call for thousands."""


class ValueNumber:
    """Stands for one way to compute a value from the inputs. Two values with one number are equal in every run.

    That is not so for a random number, whose values are only drawn in the same way.
    """

    __slots__ = ("is_random",)

    def __init__(self, is_random: bool = False) -> None:
        self.is_random = is_random


Views: TypeAlias = MutableMapping[ValueNumber, tuple[ValueNumber, tuple[Size, ...] | None]]
"""For a value that only gives the elements of another a new shape, that other one and its shape."""


class ValueTable:
    """All sizes here are in the engine's names for `before`, or in new names from `new_symbol`."""

    def __init__(self, before: Result) -> None:
        self.before = before
        context = before.root.context
        self.input_names = frozenset(before.start.names)
        self.facts = context.facts.copy()
        """What holds in the runs of `before` that meet its assumptions."""
        stated = [options[0] for options in (*context.assumed, *context.required) if len(options) == 1]
        # A requirement may say more once the assumptions are known: b*m == b*n is m == n, if b is not zero.
        plainer = learn_all(before.start.context().facts, [c for c in stated if c.names <= self.input_names])
        learn_all(self.facts, [*stated, *reversed([*plainer.learned_since(None)])])
        self._numbers: dict[tuple[Hashable, ...], ValueNumber] = {}
        self._shapes: dict[tuple[str, ValueNumber, int], list[tuple[Size, ...]]] = {}
        self._taken = taken_names(before)
        self.sizes_of: dict[ValueNumber, dict[Hashable, Size]] = {}
        """For the values seen so far, each dim and element by its position."""
        self.views: Views = {}
        """Among the values that every run computes."""
        self._refined: dict[ValueNumber, ValueNumber] = {}
        self._witnesses: dict[tuple[Condition, ...], dict[str, int] | None] = {}
        self._failed_searches = 0

    def number(self, *expression: Hashable, is_random: bool = False) -> ValueNumber:
        """The one value number for an expression, such as an operator and its operands. It is random if a part is."""
        is_random = is_random or any([type(part) is ValueNumber and part.is_random for part in expression])
        key = (is_random, *expression)
        return self._numbers.get(key) or self._numbers.setdefault(key, ValueNumber(is_random))

    def refined(self, number: ValueNumber, better: ValueNumber) -> ValueNumber:
        """Replaces the number of a value that every run computes by a better one, such as that of its contents.

        The first replacement stays. Otherwise equal values would get two numbers where one model knows more.
        """
        return better if number.is_random else self._refined.setdefault(number, better)

    def shaped(self, how: str, source: ValueNumber, shape: tuple[Size, ...], *, is_random: bool) -> ValueNumber:
        """The number of a value that `source` and its own shape decide. Shapes that are proved equal share one."""
        known = self._shapes.setdefault((how, source, len(shape)), [])
        found = shape if shape in known else next((s for s in known if self.are_equal(s, shape)), None)
        if found is None:
            known.append(shape)
        return self.number(how, source, found or shape, is_random=is_random)

    def are_equal(self, a: Sequence[Size], b: Sequence[Size]) -> bool:
        return len(a) == len(b) and all(x == y or is_implied([equal(x, y)], self.facts) for x, y in zip(a, b))

    def new_symbol(self, stem: str, low: float = -inf, high: float = inf) -> Dim:
        """A symbol that `before` lacks, with a name to show in messages."""
        name = stem
        while name in self._taken:
            name += "_after"
        self._taken.add(name)
        return self.facts.declare(name, low, high, tier=2)

    def public(self, size: Size) -> Size:
        """A size under the names that an analysis of `before` shows."""
        return self.before.final.renamed(size)

    def witness(self, *conditions: Condition) -> dict[str, int] | None:
        """Input sizes at which `before` runs and the conditions hold."""
        if any(not c.names <= self.input_names or self.facts.decide(c) is False for c in conditions):
            return None
        if conditions not in self._witnesses and self._failed_searches < _MAX_FAILED_SEARCHES:
            before = self.before
            assumed = [fact for fact in before.assumptions if fact.names <= self.input_names]
            demands = [fact._options for fact in (*before.start.given, *before.requirements, *assumed)]
            try:
                self._witnesses[conditions] = small_sizes(before.start.names, demands + [(c,) for c in conditions])
            except ShapeError:
                self._witnesses[conditions] = None
                self._failed_searches += 1
        return self._witnesses.get(conditions)


def taken_names(before: Result) -> set[str]:
    """The names of its sizes: those of the inputs, and the made-up ones both as the engine and as users see them."""
    return {*before.start.names, *before.root.context.symbols.origins, *before.final.names.values()}


def learn_all(facts: Facts, conditions: Iterable[Condition]) -> Facts:
    """Passes over a condition that cannot be taken in, since fewer facts prove nothing false."""
    for condition in conditions:
        with suppress(ShapeError):
            facts.learn(condition)
    return facts


def is_implied(options: Sequence[Condition], facts: Facts, known: Iterable[Sequence[Condition]] = ()) -> bool:
    """Whether one of the options holds, given the facts and that one option of each `known` clause does."""
    try:
        verdicts = [facts.decide(option) for option in options]
        if None not in verdicts or True in verdicts:
            return True in verdicts
        failing = facts.fork()
        for option in options:
            failing.learn(option.negated())
        return any(all(failing.decide(option) is False for option in clause) for clause in known)
    except ShapeError as error:
        return isinstance(error, Contradiction)
