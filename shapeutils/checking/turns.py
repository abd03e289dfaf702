"""Chooses input sizes on each side of every change in a model's behaviour, since runs at one size miss faults.

A baked SAME pad is right at every other size, and a Squeeze without axes is wrong only at 1. The formulas say where to
look: at each remainder of a division, and on both sides of each `min`, `max` and condition.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, count, pairwise
from math import prod
from typing import TypeAlias

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.observed import dims_in, evaluate, is_broken
from shapeutils.checking.sizes import choose_sizes, input_symbols
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Size, at_least, equal, symbol, unequal
from shapeutils.symbolic.dim import Atom, parts
from shapeutils.symbolic.solutions import AnyOf, may_hold, names_of
from shapeutils.types import innermost
from shapeutils.values.model import sizes_in

Goal: TypeAlias = tuple[Condition, ...]
"""Conditions that one run should meet together."""
Sizes: TypeAlias = dict[str, int]

_ALL_REMAINDERS = 8  # of a larger divisor, only the first two and the last remainder are tried
_MOST_GOALS = 256
_MOST_SEARCHES = 64
_LONG = 33  # past the blocks and tiles that kernels and passes commonly treat apart
_FEW_ELEMENTS = 2**25  # in all values of a run; a model that has more at its least sizes gets a multiple of those
_GROWTH = 4


def turning_goals(original: Analysis, rewritten: Analysis | None = None) -> list[Goal]:
    """What the runs should cover, the most telling first. Both analyses give the input sizes the same names."""
    goals: list[Goal] = []
    if rewritten is not None:
        demanded = {fact._options for fact in (*original.requirements, *original.assumptions)}
        news = [fact._options for fact in (*rewritten.requirements, *rewritten.assumptions)]
        filled = tuple([at_least(symbol(name), 1) for name in input_symbols(original)])
        goals += [
            (*[option.negated() for option in options], *[c for c in filled if c.names <= names_of(options)])
            for options in news
            if options not in demanded
        ]
    for analysis in filter(None, (original, rewritten)):
        goals += _goals_in(analysis)
    known = frozenset(input_symbols(original))
    return [goal for goal in dict.fromkeys(goals) if names_of(goal) and names_of(goal) <= known][:_MOST_GOALS]


def _goals_in(analysis: Analysis) -> Iterator[Goal]:
    scopes = result_of(analysis).root.with_inner()
    values = dict.fromkeys(value for scope in scopes for value in scope.values.values())
    conditions = [c for scope in scopes if isinstance(scope.when, tuple) for c in scope.when]
    conditions += [x for value in values for x in getattr(value, "content", None) or () if isinstance(x, Condition)]
    for condition in dict.fromkeys(conditions):
        yield from ((condition,), (condition.negated(),), (equal(condition.size, 0),))
    sizes = dict.fromkeys(size for value in values for size in sizes_in(value))
    for atom in dict.fromkeys(atom for size in sizes for atom in _operations(size)):
        with suppress(ShapeError):  # a formula that is too large
            yield from _goals_of(atom)


def _operations(size: Size) -> Iterator[Atom]:
    for monomial, _ in parts(size)[0]:
        for atom in monomial:
            for argument in atom.args:
                yield from _operations(argument)
            if atom.args:
                yield atom


def _goals_of(atom: Atom) -> list[Goal]:
    if atom.kind in ("min", "max"):
        return [(at_least(x, y + 1),) for a, b in combinations(atom.args, 2) for x, y in ((a, b), (b, a))]
    if atom.kind == "broadcast":
        return [(equal(x, 1), at_least(y, 2)) for a, b in combinations(atom.args, 2) for x, y in ((a, b), (b, a))]
    dividend, divisor = atom.args
    if isinstance(divisor, Dim):
        return [(equal(dividend % divisor, 0),), (unequal(dividend % divisor, 0),)]
    remainders = range(divisor) if divisor <= _ALL_REMAINDERS else (0, 1, divisor - 1)
    return [(equal(dividend % divisor, remainder),) for remainder in remainders]


def _meets(sizes: Sizes, goal: Goal) -> bool:
    return all(condition.names <= sizes.keys() and may_hold([condition], sizes) for condition in goal)


class SizePlan:
    """Small sizes that meet the requirements of one model. Raises ShapeError if it finds none."""

    def __init__(self, analysis: Analysis, fixed: Mapping[str, int], wishes: Sequence[AnyOf], seed: int) -> None:
        self._analysis, self._fixed, self._wishes, self._seeds = analysis, fixed, wishes, count(seed)
        self._shapes = Counter(innermost(type_).shape or () for type_ in analysis.values())
        self._plain = self._choose([])
        self._free = [name for name in self._plain if name not in fixed]
        self._most_elements = max(_FEW_ELEMENTS, _GROWTH * self._elements(self._plain))

    def covering(self, goals: Sequence[Goal]) -> Iterator[Sizes]:
        """Distinct sizes first, then ones, an empty cache, the `goals`, and sizes that are equal or long."""
        yield self._plain
        symbols = list(map(symbol, self._free))
        ones: list[Goal] = [(equal(size, 1),) for size in symbols]
        empty: list[Goal] = [(equal(symbol(name), 0),) for name in self._free if self._is_cache(name)]
        yield from self._any_of(ones)
        yield from self._any_of(empty)
        yield from self._each_of([goal for goal in goals if not _meets(self._plain, goal)], together=True)
        yield from self._each_of(ones, together=False)
        yield from self._any_of([(equal(a, b),) for a, b in pairwise(symbols)])
        yield from self._each_of([(at_least(size, _LONG),) for size in symbols], together=True)

    def ordinary(self) -> Sizes:
        """Distinct sizes, other ones at each call."""
        return self._reach([]) or self._plain

    def smaller(self, sizes: Sizes, name: str) -> Iterator[Sizes]:
        """Sizes with this one less and none greater, the least first."""
        no_greater = [at_least(size, symbol(other)) for other, size in sizes.items()]
        filled = [at_least(symbol(other), 1) for other, size in sizes.items() if size]
        for size in sorted({1, 2, 3, 4, sizes[name] // 2, sizes[name] - 2, sizes[name] - 1}):
            if 0 < size < sizes[name] and name in self._free:
                kept = [(equal(symbol(other), sizes[other]),) for other in self._free if other != name]
                if found := self._reach([(equal(symbol(name), size), *no_greater, *filled), *kept]):
                    yield found

    def _any_of(self, goals: list[Goal]) -> Iterator[Sizes]:
        """One set of sizes, which meets as many of the goals as go together."""
        with suppress(ShapeError):
            sizes = self._choose(goals)
            if any(_meets(sizes, goal) for goal in goals) and self._is_usable(sizes):
                yield sizes

    def _each_of(self, goals: list[Goal], *, together: bool) -> Iterator[Sizes]:
        """Sizes until each goal was met or proved out of reach. `together` lets goals on other names share a run."""
        for _ in range(_MOST_SEARCHES):
            if not goals:
                return
            first, *goals = goals
            if self._is_ruled_out(first):
                continue
            shared, taken = [first], set(names_of(first))
            for goal in goals if together else ():
                if taken.isdisjoint(names_of(goal)) and not self._is_ruled_out(goal):
                    shared.append(goal)
                    taken |= names_of(goal)
            if sizes := self._reach(shared) or (len(shared) > 1 and self._reach([first])) or None:
                yield sizes
                goals = [goal for goal in goals if not _meets(sizes, goal)]

    def _is_ruled_out(self, goal: Goal) -> bool:
        result = result_of(self._analysis)
        return result.prover.decide(goal, result.facts_at(None)) is False

    def _reach(self, goals: list[Goal]) -> Sizes | None:
        """Sizes that meet the first goal, and the others as far as they can."""
        with suppress(ShapeError):
            sizes = self._choose(goals)
            # An empty batch meets many a requirement, but it is no ordinary way to reach a goal about other sizes.
            aimed_at = names_of([condition for goal in goals if _meets(sizes, goal) for condition in goal])
            emptied = [name for name in self._free if self._plain[name] and not sizes[name] and name not in aimed_at]
            is_reached = all(_meets(sizes, goal) for goal in goals[:1])
            if is_reached and all(map(self._is_cache, emptied)) and self._is_usable(sizes):
                return sizes
        return None

    def _choose(self, goals: list[Goal]) -> Sizes:
        aims = [[(condition,) for condition in goal] for goal in goals]
        return choose_sizes(self._analysis, self._fixed, seed=next(self._seeds), aims=aims, wishes=self._wishes)

    def _is_usable(self, sizes: Sizes) -> bool:
        newly_broken = (is_broken(c, sizes) and not is_broken(c, self._plain) for c in self._analysis.assumptions)
        return not any(newly_broken) and self._elements(sizes) <= self._most_elements

    def _elements(self, sizes: Sizes) -> int:
        """A size that depends on data counts as 1."""
        total = 0
        for shape, times in self._shapes.items():
            with suppress(ShapeError):  # it divides by zero, in a branch that is not taken
                known = [evaluate(dim, sizes) for dim in shape if dim is not None]
                total += times * prod([size for size in known if isinstance(size, int)])
        return total

    def _is_cache(self, name: str) -> bool:
        """Whether the size is added to something, as in `past + seq`, and leaves no output empty if it is 0."""

        def vanishes(dim: Dim) -> bool:
            with suppress(ShapeError):
                return dim.evaluate({name: 0}) == 0
            return True

        dims = [dim for shape in self._shapes for dim in shape if isinstance(dim, Dim) and name in dim.names]
        outputs = [dim for type_ in self._analysis.outputs.values() for dim in dims_in(type_)]
        terms = [size for dim in dims for size in (dim, *[x for atom in _operations(dim) for x in atom.args])]
        is_added = any(size != symbol(name) and _is_sum_with(size, name) for size in terms)
        return is_added and not any(map(vanishes, outputs))


def _is_sum_with(size: Size, name: str) -> bool:
    rest = size - symbol(name)
    terms, constant = parts(rest)
    return constant >= 0 and all(k > 0 for _, k in terms) and not (isinstance(rest, Dim) and name in rest.names)
