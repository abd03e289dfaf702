"""Choosing input sizes at which a model runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import TYPE_CHECKING

from shapeutils.engine.observed import Condition, dims_in, evaluate, is_broken, names_in
from shapeutils.engine.report import sizes_text
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim

if TYPE_CHECKING:
    from shapeutils.engine.analysis import Analysis

_SCANNED = 4096  # above this, only sizes near the numbers in the conditions are tried
_STEPS = 20_000  # for one search
# How many of a symbol's allowed sizes each search may use, and the least of them. Sizes of 1 and 0 come last:
# they hide mistakes, and without them `a == b or a == 1 or b == 1` leaves the plain a == b.
_SEARCHES = ((24, 2), (256, 2), (2 * _SCANNED, 2), (24, 1), (256, 1), (2 * _SCANNED, 1), (24, 0), (2 * _SCANNED, 0))


@dataclass(frozen=True)
class _NotEmpty:
    dim: Dim
    node: str = ""
    op: str = ""

    @property
    def names(self) -> frozenset[str]:
        return self.dim.names

    def holds(self, sizes: Mapping[str, int]) -> bool | None:
        size = evaluate(self.dim, sizes)
        return None if isinstance(size, Dim) else size > 0

    def __str__(self) -> str:
        return f"{self.dim} >= 1"


def choose_sizes(analysis: Analysis, fixed: Mapping[str, int] | None = None, *, seed: int = 0) -> dict[str, int]:
    """A size for each input symbol that meets the requirements, the given facts and, if possible, the assumptions.

    The sizes are small, differ from each other and leave no value empty, as far as the conditions allow.
    """
    demands: list[Condition] = [*analysis.given, *analysis.requirements]
    names = input_symbols(analysis)
    known = frozenset(names)
    formulas = dict.fromkeys(dim for type_ in analysis.values() for dim in dims_in(type_) if dim.name is None)
    assumed = [fact for fact in analysis.assumptions if fact.names <= known]
    filled = [_NotEmpty(dim) for dim in formulas if dim.names <= known]
    return solve(names, demands, [assumed, filled], fixed, seed=seed)


def input_symbols(analysis: Analysis) -> list[str]:
    """The names of the sizes that a caller chooses, in the order of the inputs."""
    names = [name for type_ in analysis.inputs.values() for name in names_in(type_)]
    names += [name for fact in (*analysis.given, *analysis.requirements) for name in sorted(fact.names)]
    return list(dict.fromkeys(names))


def solve(
    names: Sequence[str],
    demands: Sequence[Condition],
    wishes: Sequence[Sequence[Condition]] = (),
    fixed: Mapping[str, int] | None = None,
    *,
    seed: int = 0,
) -> dict[str, int]:
    """Sizes that meet all `demands`, and as many of the leading groups of `wishes` as they can."""
    sizes, random = dict(fixed or {}), Random(seed)
    for demand in demands:
        if is_broken(demand, sizes):
            raise ShapeError(f"the model requires {demand}, which fails{sizes_text(sizes)}")
    tiers = [demands, *wishes]
    for group in _groups([name for name in names if name not in sizes], [fact for tier in tiers for fact in tier]):
        relevant = [[fact for fact in tier if not fact.names.isdisjoint(group)] for tier in tiers]
        for count in range(len(tiers), 0, -1):
            if count > 1 and not relevant[count - 1]:
                continue
            facts = [fact for tier in relevant[:count] for fact in tier]
            if found := _Search(group, facts, sizes, random, spread=6 + 3 * (seed % 4)).run():
                sizes = found
                break
        else:
            raise ShapeError(
                f"found no sizes for {', '.join(group)} that meet {'; '.join(map(str, relevant[0]))}"
                f"{sizes_text(fixed or {})}"
            )
    return {name: sizes[name] for name in names}


def _groups(names: Sequence[str], facts: Iterable[Condition]) -> list[list[str]]:
    """The names, split so that no fact links two groups."""
    group_of = {name: frozenset([name]) for name in names}
    for linked in {fact.names for fact in facts}:
        merged = frozenset().union(*(group_of.get(name, ()) for name in linked))
        group_of.update(dict.fromkeys(merged, merged))
    return [[name for name in names if name in group] for group in dict.fromkeys(group_of.values())]


class _Search:
    """Backtracking over one group of names. A fact is tested as soon as its last name has a size."""

    def __init__(
        self, names: list[str], facts: list[Condition], sizes: Mapping[str, int], random: Random, spread: int
    ) -> None:
        self._sizes, self._random, self._spread = dict(sizes), random, spread
        self._names = _linked_order(names, facts)
        self._own: dict[str, list[Condition]] = {name: [] for name in names}
        self._shared: dict[str, list[Condition]] = {name: [] for name in names}
        for fact in facts:
            free = [name for name in self._names if name in fact.names]
            (self._own if len(free) == 1 else self._shared)[free[-1]].append(fact)
        numbers = {int(digits) for fact in facts for digits in re.findall(r"\b\d{3,18}\b", str(fact))}
        numbers |= {*sizes.values(), sum(sizes.values())}
        large = {size for number in numbers for size in (*range(number - 16, number + 17), 2 * number, 3 * number)}
        self._large = sorted(size for size in large if size > _SCANNED)
        self._scans = {name: self._scan(name) for name in names}
        self._allowed: dict[str, list[int]] = {name: [] for name in names}
        self._steps = 0

    def run(self) -> dict[str, int] | None:
        for width, least in _SEARCHES:
            choices = [self._choices(name, width, least) for name in self._names]
            self._steps = _STEPS
            if all(choices) and self._assign(choices):
                return self._sizes
        return None

    def _meets(self, name: str, size: int, facts: list[Condition]) -> bool:
        sizes = self._sizes | {name: size}
        return not any(is_broken(fact, sizes) for fact in facts)

    def _scan(self, name: str) -> Iterator[int]:
        for sizes in (range(2, _SCANNED + 1), self._large):
            yield from (size for size in sizes if self._meets(name, size, self._own[name]))

    def _choices(self, name: str, width: int, least: int) -> list[int]:
        """A name's sizes in the order to try them: the smallest few shuffled, then the rest."""
        allowed = self._allowed[name]
        allowed += islice(self._scans[name], max(width - len(allowed), 0))
        few = max(sum(size < allowed[0] + self._spread for size in allowed[:width]), 3)
        tiny = [size for size in (1, 0) if (size >= least or not allowed) and self._meets(name, size, self._own[name])]
        return self._random.sample(allowed[:few], len(allowed[:few])) + allowed[few:width] + tiny

    def _assign(self, choices: list[list[int]]) -> bool:
        pending: list[Iterator[int]] = []
        depth = 0
        while 0 <= depth < len(self._names):
            name = self._names[depth]
            if depth == len(pending):
                pending.append(self._unused_first(choices[depth]))
            size = next(pending[depth], None)
            self._sizes.pop(name, None)
            self._steps -= 1
            if size is None or self._steps < 0:
                pending.pop()
                depth -= 1
            elif self._meets(name, size, self._shared[name]):
                self._sizes[name] = size
                depth += 1
        return depth > 0

    def _unused_first(self, choices: list[int]) -> Iterator[int]:
        used = set(self._sizes.values())
        return iter(sorted(choices[:24], key=lambda size: (size < 2, size in used)) + choices[24:])


def _linked_order(names: list[str], facts: list[Condition]) -> list[str]:
    """The names, with those of one fact close together, so that a bad choice is taken back soon."""
    order = [name for fact in facts if len(fact.names) > 1 for name in names if name in fact.names]
    return list(dict.fromkeys(order + names))
