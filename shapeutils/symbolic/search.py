"""The search for sizes that meet some clauses: small and varied ones, or those nearest to given sizes.

The names are split into groups that no clause links, and each group is searched alone, first with the wishes and then
without. `_Nearest` moves the sizes of a given start. `_Small` builds sizes up from the least, since moving one size at
a time does not solve `a*b*c*d*e == 6`. Both have a budget, so finding nothing proves nothing.
"""

from __future__ import annotations

import heapq
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from math import gcd, inf, prod
from random import Random

from shapeutils.symbolic.conditions import Condition
from shapeutils.symbolic.dim import Monomial, from_atom, parts, symbol, weight
from shapeutils.symbolic.errors import ShapeError
from shapeutils.symbolic.facts import Facts
from shapeutils.symbolic.solutions import AnyOf, OutOfSteps, Solver, at_sizes, may_hold, names_of

_SCANNED = 4096  # above this, only sizes near the numbers in the conditions are tried, and those that solve an equation
_NEAR = 24  # among this many of a symbol's smallest sizes, one that no other symbol has is preferred
_EFFORT = 500_000  # once this many symbols have been evaluated, the searches that are left make few attempts
_EFFORT_PER_NAME = 500  # so that a very large group, too, gets several attempts
_REACH_COST = 8  # asking whether a clause is within reach takes this many times as long as evaluating it
_FEW_NAMES = 12  # a clause on more names than this is looked at only when all have a size
# How many of a symbol's allowed sizes a search may use, the least of them, and its attempts. Sizes of 1 and 0 come
# last: they hide mistakes, and without them `a == b or a == 1 or b == 1` leaves the plain a == b.
_SEARCHES = tuple(
    (width, least, attempts) for least in (2, 1, 0) for width, attempts in ((_NEAR, 60), (256, 24), (2 * _SCANNED, 12))
)
_STEPS_PER_MOVE = 10_000
_MOST_MOVES = 60
_FARTHEST = 64  # where no single size can mend a clause, one is moved at most this far while the others follow


def small_sizes(
    names: Sequence[str],
    demands: Sequence[AnyOf],
    wishes: Sequence[Sequence[AnyOf]] = (),
    fixed: Mapping[str, int] | None = None,
    *,
    seed: int = 0,
) -> dict[str, int]:
    """Sizes that meet all `demands`, and each tier of `wishes` that goes with them and with the tiers before it."""
    sizes, random = dict(fixed or {}), Random(seed)
    for demand in demands:
        if all(option.holds({}) is False for option in at_sizes(demand, sizes)):
            raise ShapeError(f"the model requires {_text(demand)}, which fails")
    used = set(sizes.values())

    def search(group: list[str], clauses: list[AnyOf]) -> dict[str, int] | None:
        return _Small(group, clauses, sizes, used, random, spread=6 + 3 * (seed % 4)).run()

    for group, (needed, *wished) in _groups([name for name in names if name not in sizes], [demands, *wishes]):
        everything = needed + [clause for tier in wished for clause in tier]
        found = search(group, everything)
        if found is None and len(needed) < len(everything) and (found := search(group, needed)):
            for tier in filter(None, wished):
                if len(needed + tier) < len(everything) and (better := search(group, needed + tier)):
                    found, needed = better, needed + tier
        if found is None:
            raise ShapeError(f"found no sizes for {', '.join(group)} that meet {'; '.join(map(_text, needed))}")
        sizes.update(found)
        used.update(found.values())
    return {name: sizes[name] for name in names}


def nearest_sizes(sizes: Mapping[str, int], demands: Sequence[AnyOf], wishes: Sequence[AnyOf]) -> dict[str, int] | None:
    """Sizes for the same names that break no demand. What must move meets the `wishes` too and is not 0, if it can."""
    found = dict(sizes)
    for group, (needed, wished) in _groups(sizes, [demands, wishes]):
        own = {name: sizes[name] for name in group}
        if not all(may_hold(demand, own) for demand in needed):
            # A wish that the caller's sizes break already is no reason to move them further.
            wished = [wish for wish in wished if may_hold(wish, own)]
            best = _Nearest(own, needed + wished, least=1).run() or _Nearest(own, needed, least=0).run()
            if best is None:
                return None
            found |= best
    return found if all(may_hold(demand, found) for demand in demands) else None


def _groups(names: Iterable[str], tiers: Sequence[Sequence[AnyOf]]) -> Iterable[tuple[list[str], list[list[AnyOf]]]]:
    """The names, in order, split so that no clause links two groups. With each group come its clauses of each tier."""
    group_of = {name: [name] for name in names}
    for linked in {names_of(clause) for tier in tiers for clause in tier}:
        groups = sorted({id(group_of[n]): group_of[n] for n in linked if n in group_of}.values(), key=len)
        for group in groups[:-1]:
            groups[-1] += group
            group_of.update(dict.fromkeys(group, groups[-1]))
    found: dict[int, tuple[list[str], list[list[AnyOf]]]] = {}
    for name, group in group_of.items():
        found.setdefault(id(group), ([], [[] for _ in tiers]))[0].append(name)
    for rank, tier in enumerate(tiers):
        for clause in tier:
            for name in islice(filter(group_of.__contains__, names_of(clause)), 1):
                found[id(group_of[name])][1][rank].append(clause)
    return found.values()


def _text(clause: AnyOf) -> str:
    return " or ".join(map(str, clause))


class _Nearest:
    """Mends the first clause that fails by moving one of its sizes, which then stays, and goes on with the next.

    The distance is the sum of the relative changes, so that a long sequence gives way before a small batch does.
    """

    def __init__(self, sizes: dict[str, int], clauses: Sequence[AnyOf], least: int) -> None:
        self._start, self._clauses, self._least = sizes, clauses, least
        self._best: dict[str, int] | None = None
        self._distance = inf
        self._solver = Solver(_STEPS_PER_MOVE * _MOST_MOVES)

    def run(self) -> dict[str, int] | None:
        with suppress(OutOfSteps):
            self._mend(self._start, frozenset(), 0)
        return self._best

    def _mend(self, sizes: dict[str, int], moved: frozenset[str], distance: float) -> None:
        self._solver.spend(len(self._clauses))
        faults = [c for c in self._clauses if not may_hold(c, sizes)]
        if not faults:
            self._best, self._distance = sizes, distance
            return
        fault = min(faults, key=lambda other: len(names_of(other) - moved))
        free = [name for name in sizes if name in names_of(fault) and name not in moved]

        def attempt(moves: Iterable[tuple[str, int]]) -> None:
            for cost, name, size in sorted((abs(size - sizes[n]) / max(sizes[n], 1), n, size) for n, size in moves):
                if distance + cost < self._distance:
                    self._mend(sizes | {name: size}, moved | {name}, distance + cost)

        attempt((name, size) for name in free for size in self._mending(fault, name, sizes, moved))
        if self._best is None and len(free) > 1:
            old = sizes[free[0]]
            attempt((free[0], size) for size in range(max(old - _FARTHEST, self._least), old + _FARTHEST))

    def _mending(self, fault: AnyOf, name: str, sizes: dict[str, int], moved: frozenset[str]) -> Iterator[int]:
        """The nearest size below and above that meets the `fault`, and each clause in which only `name` may move."""
        movable = sizes.keys() - moved
        binding = [c for c in self._clauses if c is fault or names_of(c) & movable == {name}]
        others = {other: size for other, size in sizes.items() if other != name}
        clauses = [[*at_sizes(c, others)] for c in binding]
        below = Solver(_STEPS_PER_MOVE).runs(clauses, name, self._least, sizes[name] - 1, descending=True)
        above = Solver(_STEPS_PER_MOVE).runs(clauses, name, max(sizes[name] + 1, self._least))
        for ends in (int(last) for _, last in below), (first for first, _ in above):
            self._solver.spend(_STEPS_PER_MOVE // 100)
            try:
                yield from islice(ends, 1)
            except OutOfSteps:
                self._solver.spend(_STEPS_PER_MOVE)


class _Small:
    """Gives the names of one group a size each, in turn. A name that is left with none goes first the next time."""

    def __init__(
        self,
        names: list[str],
        clauses: list[AnyOf],
        sizes: Mapping[str, int],
        used: set[int],
        random: Random,
        spread: int,
    ) -> None:
        self._names, self._clauses, self._used, self._random, self._spread = names, clauses, used, random, spread
        self._fixed = {name: sizes[name] for clause in clauses for name in names_of(clause) if name in sizes}
        self._effort = 0
        self._own: dict[str, list[AnyOf]] = {name: [] for name in names}
        self._shared: dict[str, list[int]] = {name: [] for name in names}
        self._free = [[name for name in names_of(clause) if name in self._own] for clause in clauses]
        for number, free in enumerate(self._free):
            for name in free:
                if len(free) == 1:
                    self._own[name].append(clauses[number])
                else:
                    self._shared[name].append(number)
        self._numbers: set[int] | None = None
        self._scans = {name: self._scan(name) for name in names}
        self._allowed: dict[str, list[int]] = {name: [] for name in names}

    def run(self) -> dict[str, int] | None:
        for width, least, attempts in _SEARCHES:
            affordable = min(width, max(_NEAR, _EFFORT // len(self._names)))
            domains = {name: self._domain(name, affordable, least) for name in self._names}
            if not all(domains.values()):
                return None
            lows = {name: domain[0] for name, domain in domains.items()}
            if not all(_is_within_reach(clause, self._fixed, lows) for clause in self._clauses):
                continue
            first: list[str] = []
            most = max(_EFFORT, _EFFORT_PER_NAME * len(self._names), self._effort + _EFFORT // 20)
            for attempt in range(attempts):
                if self._effort > most:
                    break
                self._effort += len(self._names)
                outcome = self._attempt(self._linked_order(first), domains, lows, attempt, width > _SCANNED)
                if isinstance(outcome, dict):
                    return {name: outcome[name] for name in self._names}
                first.insert(0, outcome)
        return None

    def _attempt(
        self, order: Iterable[str], domains: Mapping[str, list[int]], lows: Mapping[str, int], attempt: int, far: bool
    ) -> dict[str, int] | str:
        """All sizes, or the name that was left with none. With `far`, a size that solves an equation may be large."""
        sizes, used, waiting = dict(self._fixed), set(self._used), [len(free) for free in self._free]
        for name in order:
            complete, partial = [], []
            for number in self._shared[name]:
                waiting[number] -= 1
                if not waiting[number]:
                    complete.append(self._clauses[number])
                elif len(self._free[number]) <= _FEW_NAMES:
                    partial.append(self._clauses[number])
            choices = self._ranked(domains[name], attempt, used)
            if far:
                roots = [root for clause in complete for root in _roots(clause, sizes) if root > _SCANNED]
                choices = [*self._admitted(name, roots), *choices]
            for sizes[name] in choices:
                self._effort += _REACH_COST * sum(map(_weight, partial))
                if self._meets(complete, sizes) and all(_is_within_reach(clause, sizes, lows) for clause in partial):
                    break
            else:
                return name
            used.add(sizes[name])
        return sizes

    def _linked_order(self, first: list[str]) -> Iterator[str]:
        """Each name after one that it shares a clause with, so that a chain of equalities is followed link by link."""
        names = list(dict.fromkeys(first + self._names))
        position = {name: number for number, name in enumerate(names)}
        # A reached name goes before all others; among equals the earlier one does.
        queue = [(1, number) for number in range(len(names))]
        done: set[str] = set()
        followed: set[int] = set()
        while queue:
            name = names[heapq.heappop(queue)[1]]
            if name in done:
                continue
            done.add(name)
            for clause in set(self._shared[name]) - followed:
                followed.add(clause)
                for other in self._free[clause]:
                    heapq.heappush(queue, (0, position[other]))
            yield name

    def _scan(self, name: str) -> Iterator[int]:
        """The sizes from 2 up that the clauses about this name alone allow."""
        low, high = self._bounds(name)
        yield from self._admitted(name, range(max(low, 2), min(high, _SCANNED) + 1))
        if high > _SCANNED:
            if self._numbers is None:
                written = {
                    int(digits) for clause in self._clauses for digits in re.findall(r"\b\d{3,18}\b", _text(clause))
                }
                self._numbers = written | {*self._fixed.values(), sum(self._fixed.values())}
            numbers = {*self._numbers, low}
            near = {size for n in numbers for size in (*range(n - 16, n + 17), 2 * n, 3 * n)}
            yield from self._admitted(name, sorted(size for size in near if size > _SCANNED))

    def _bounds(self, name: str) -> tuple[int, int]:
        if not self._own[name]:
            return 0, 2**63
        facts = Facts()
        for condition in at_sizes([clause[0] for clause in self._own[name] if len(clause) == 1], self._fixed):
            with suppress(ShapeError):
                facts.learn(condition)
        size = facts.simplify(symbol(name))
        return int(max(facts.low(size), 0)), int(min(facts.high(size), 2**63))

    def _admitted(self, name: str, candidates: Iterable[int]) -> Iterator[int]:
        own = self._own[name]
        return (size for size in candidates if not own or self._meets(own, ChainMap({name: size}, self._fixed)))

    def _domain(self, name: str, width: int, least: int) -> list[int]:
        """The sizes that the clauses about this name alone allow, ascending; below `least` only for want of others."""
        allowed = self._allowed[name]
        allowed += islice(self._scans[name], max(width - len(allowed), 0))
        return [*self._admitted(name, range(least if allowed else 0, 2)), *allowed[:width]]

    def _ranked(self, domain: list[int], attempt: int, used: set[int]) -> list[int]:
        """A domain in the order to try it: the smallest few shuffled, more with each attempt, then the rest."""
        few = 2 ** (attempt // 4) * max(sum(size < domain[0] + self._spread for size in domain[:_NEAR]), 3)
        shuffled = self._random.sample(domain[:few], len(domain[:few])) + domain[few:]
        shunned = (0, 1) if attempt % 3 < 2 else ()
        near = sorted(shuffled[:_NEAR], key=lambda size: (2 - size if size in shunned else 0, size in used))
        return near + shuffled[_NEAR:]

    def _meets(self, clauses: list[AnyOf], sizes: Mapping[str, int]) -> bool:
        self._effort += sum(map(_weight, clauses))
        return all(may_hold(clause, sizes) for clause in clauses)


def _weight(clause: AnyOf) -> int:
    return sum([weight(option.size) for option in clause])


def _open_terms(condition: Condition, sizes: Mapping[str, int]) -> tuple[list[tuple[Monomial, int]], int]:
    """The terms that still lack a size, with known factors in their coefficients, and the sum of the rest."""
    terms, rest = parts(condition.size)
    open_ = []
    for monomial, k in terms:
        unknown = tuple([atom for atom in monomial if not all(name in sizes for name in atom.names)])
        k *= prod([from_atom(atom).evaluate(sizes) for atom in monomial if atom not in unknown])  # type: ignore[assignment]
        if not unknown:
            rest += k
        elif k:
            open_.append((unknown, k))
    return open_, rest


def _is_within_reach(clause: AnyOf, sizes: Mapping[str, int], lows: Mapping[str, int]) -> bool:
    """False only if no sizes of at least `lows` for the other names can meet the clause.

    For `a*b*c == 16` that rules out a = 3, which does not divide 16, and a = 8 where b and c are at least 2.
    """
    for option in clause:
        with suppress(ShapeError):  # it divides by zero, so it does not hold
            terms, rest = _open_terms(option, sizes)
            if option.relation == "!=" and not terms and not rest:
                continue
            if option.relation == "==" and gcd(rest, *[k for _, k in terms]) != gcd(*[k for _, k in terms]):
                continue
            if option.relation == "!=" or any(atom.args for monomial, _ in terms for atom in monomial):
                return True
            at_lows = rest + sum([k * prod([lows.get(min(atom.names), 0) for atom in m]) for m, k in terms])
            may_rise, may_fall = any(k > 0 for _, k in terms), any(k < 0 for _, k in terms)
            if (at_lows >= 0 or may_rise) and (at_lows <= 0 or may_fall or option.relation == ">="):
                return True
    return False


def _roots(clause: AnyOf, sizes: Mapping[str, int]) -> Iterator[int]:
    """With one name left open: for each option that is `k*name + rest`, the size at which that reaches 0."""
    for option in clause:
        with suppress(ShapeError):
            terms, rest = _open_terms(option, sizes)
            k = sum([k for _, k in terms])
            if k and all(len(monomial) == 1 and not monomial[0].args for monomial, _ in terms):
                yield -(rest // k)
