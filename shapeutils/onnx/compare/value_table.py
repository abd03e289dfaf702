"""What two models that are compared have in common: marks for equal values, and what holds when `before` runs."""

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


class Mark:
    """Stands for one way to compute a value from the inputs. Two values with one mark are equal in every run.

    That is not so for a random mark, whose values are only drawn in the same way.
    """

    __slots__ = ("is_random",)

    def __init__(self, is_random: bool = False) -> None:
        self.is_random = is_random


Views: TypeAlias = MutableMapping[Mark, tuple[Mark, tuple[Size, ...] | None]]
"""For a value that only gives the elements of another a new shape, that other one and its shape."""


class Common:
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
        self._marks: dict[tuple[Hashable, ...], Mark] = {}
        self._shapes: dict[tuple[str, Mark, int], list[tuple[Size, ...]]] = {}
        self._taken = {*self.input_names, *context.symbols.origins, *before.final.names.values()}
        self.sizes_of: dict[Mark, dict[Hashable, Size]] = {}
        """For the values seen so far, each dim and element by its position."""
        self.views: Views = {}
        """Among the values that every run computes."""
        self._refined: dict[Mark, Mark] = {}
        self._witnesses: dict[tuple[Condition, ...], dict[str, int] | None] = {}
        self._failed_searches = 0

    def mark(self, *recipe: Hashable, is_random: bool = False) -> Mark:
        """The one mark for a recipe, which is random if one of the marks in it is."""
        is_random = is_random or any([type(part) is Mark and part.is_random for part in recipe])
        key = (is_random, *recipe)
        return self._marks.get(key) or self._marks.setdefault(key, Mark(is_random))

    def refined(self, mark: Mark, better: Mark) -> Mark:
        """The first better mark found for a value of every run, so that knowing more in one model parts no equals."""
        return better if mark.is_random else self._refined.setdefault(mark, better)

    def shaped(self, how: str, source: Mark, shape: tuple[Size, ...], *, is_random: bool) -> Mark:
        """The mark of a value that `source` and its own shape decide. Shapes that are proved equal share one."""
        known = self._shapes.setdefault((how, source, len(shape)), [])
        found = shape if shape in known else next((s for s in known if self.are_equal(s, shape)), None)
        if found is None:
            known.append(shape)
        return self.mark(how, source, found or shape, is_random=is_random)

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
