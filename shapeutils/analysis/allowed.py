"""Which input sizes the requirements allow: a range and remainders, such as `height % 32 in {0, 25..31}`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from math import lcm

from shapeutils.engine.findings import Constraint
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Facts, Size, at_least, symbol
from shapeutils.symbolic.bounds import Bound
from shapeutils.symbolic.dim import formula
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge
from shapeutils.symbolic.growth import period
from shapeutils.symbolic.solutions import AnyOf, OutOfSteps, Solver, at_sizes, may_hold

_MAX_PERIOD = 1024
_MAX_STEPS = 100_000
_MAX_RUNS = 8
"""A set with more stretches than this reads no better than the conditions do."""


@dataclass(frozen=True)
class Allowed:
    """What is known of one input size. If `summarizes` is not empty, the last four fields say just what those do."""

    name: str
    least: int
    """This bound and the next follow from all conditions, those on several sizes too."""
    greatest: int | None
    pinned_by: Constraint | None = None
    """The first requirement with which, under the assumptions, just one size is left."""
    summarizes: tuple[Constraint, ...] = ()
    """The requirements on this size alone."""
    span: tuple[int, int | None] = (0, None)
    modulus: int = 1
    remainders: tuple[int, ...] = (0,)
    also: tuple[int, ...] = ()
    """Small sizes that work though they lie before `span`, mostly because a dim of 1 broadcasts."""

    @property
    def bounds(self) -> list[Constraint]:
        size = symbol(self.name)
        pairs: list[tuple[Size | None, Size]] = [(size, self.least), (self.greatest, size)]
        return [Constraint((at_least(a, b),)) for a, b in pairs if a is not None and b != 0]

    def __str__(self) -> str:
        name, (low, high) = formula(symbol(self.name)), self.span
        if low == high:
            return f"{name} {_membership([*self.also, low])}"
        texts, has_low = [], low > self.remainders[0]
        if high is not None:
            texts.append(f"{low} <= {name} <= {high}" if has_low else f"{name} <= {high}")
        elif has_low or self.modulus == 1:
            texts.append(f"{name} >= {low}")
        if self.modulus > 1:
            texts.append(f"{name} % {self.modulus} {_membership(self.remainders)}")
        return " and ".join(texts) + (f", or {name} {_membership(self.also)}" if self.also else "")


def _stretches(numbers: Iterable[int]) -> list[list[int]]:
    return [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]


def _membership(numbers: Sequence[int]) -> str:
    texts = [f"{run[0]}..{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in _stretches(numbers)]
    return f"== {numbers[0]}" if len(numbers) == 1 else f"in {{{', '.join(texts)}}}"


def allowed_sizes(
    names: Sequence[str],
    given: Sequence[Constraint],
    requirements: Sequence[Constraint],
    assumptions: Sequence[Constraint],
) -> dict[str, Allowed]:
    facts, pins = _facts([*given, *requirements]), _pins(requirements, _facts([*given, *assumptions]))
    alone: dict[str, list[Constraint]] = {}
    for requirement in requirements:
        if len(requirement.names) == 1:
            alone.setdefault(min(requirement.names), []).append(requirement)
    found = {}
    for name in names:
        size = facts.simplify(symbol(name))
        low, high = facts.low(size), facts.high(size)
        allowed = Allowed(name, int(max(low, 0)), high if isinstance(high, int) else None, pins.get(name))
        with suppress(OutOfSteps, ShapeError):
            allowed = _summarized(allowed, alone[name]) if name in alone else allowed
        found[name] = allowed
    return found


def broken(sizes: dict[str, int], requirements: Sequence[Constraint]) -> list[Constraint]:
    """Those that fail by themselves, and those that leave no room for a missing size together with earlier ones."""
    facts, found = Facts(), []
    for requirement in requirements:
        try:
            if not may_hold(requirement._options, sizes) or not _learn(facts, at_sizes(requirement._options, sizes)):
                found.append(requirement)
        except Contradiction:
            found.append(requirement)
        except FormulaTooLarge:
            continue
    return found


def _facts(constraints: Iterable[Constraint]) -> Facts:
    facts = Facts()
    for constraint in constraints:
        with suppress(ShapeError):
            _learn(facts, constraint._options)
    return facts


def _learn(facts: Facts, options: Iterable[Condition]) -> bool:
    """Whether one of the options may hold. If just one may, it becomes a fact."""
    left = [option for option in options if facts.decide(option) is not False]
    if len(left) == 1:
        facts.learn(left[0])
    return bool(left)


def _pins(requirements: Sequence[Constraint], facts: Facts) -> dict[str, Constraint]:
    pins: dict[str, Constraint] = {}
    linked: set[str] = set()
    for requirement in requirements:
        with suppress(ShapeError):
            _learn(facts, requirement._options)
        suspects = requirement.names
        if any(isinstance(facts.simplify(symbol(name)), int) for name in suspects):
            suspects |= linked
        pins |= {n: requirement for n in suspects - pins.keys() if isinstance(facts.simplify(symbol(n)), int)}
        linked |= requirement.names if len(requirement.names) > 1 else set()
    return pins


def _summarized(allowed: Allowed, requirements: Sequence[Constraint]) -> Allowed:
    """As it was, if range and remainders cannot say just what the requirements do."""
    choices = [requirement._options for requirement in requirements]
    step = lcm(*[period(option.size) for options in choices for option in options])
    classes = _by_remainder(choices, allowed.name, step) if step <= _MAX_PERIOD else []
    if not any(classes):
        return allowed
    high = max(runs[-1][1] for runs in classes if runs)
    # The pattern is that of the largest sizes. It starts after the last size that departs from it.
    kept = [r for r, runs in enumerate(classes) if runs and runs[-1][1] >= high - (step - 1)]
    departures = [runs[-1][0] - step if r in kept else runs[-1][1] for r, runs in enumerate(classes) if runs]
    low = max(int(max(departures)) + 1, 0)
    low += min((r - low) % step for r in kept)
    early = [range(first, int(min(last + 1, low)), step) for runs in classes for first, last in runs]
    if sum(map(len, early)) > _MAX_PERIOD:
        return allowed
    also = tuple(sorted(size for sizes in early for size in sizes))
    members = set(kept)
    modulus = next(m for m in range(1, step + 1) if step % m == 0 and all((r + m) % step in members for r in kept))
    remainders = tuple(r for r in kept if r < modulus)
    if high - low < step and (high - low + 1) == sum(n % step in members for n in range(low, int(high) + 1)):
        modulus, remainders = 1, (0,)
    if len(_stretches(remainders)) + len(_stretches(also)) > _MAX_RUNS:
        return allowed
    greatest = [bound for bound in (high, allowed.greatest) if isinstance(bound, int)]
    return replace(
        allowed,
        least=max(allowed.least, also[0] if also else low),
        greatest=min(greatest, default=None),
        summarizes=tuple(requirements),
        span=(low, high if isinstance(high, int) else None),
        modulus=modulus,
        remainders=remainders,
        also=also,
    )


def _by_remainder(choices: Sequence[AnyOf], name: str, step: int) -> list[list[tuple[int, Bound]]]:
    """For each remainder r, the stretches (first, last) of the sizes `step*k + r` that meet the conditions.

    In terms of k the divisions are gone, so that a few proofs cover all k.
    """
    solver, classes = Solver(_MAX_STEPS), []
    for r in range(step):
        sizes = {name: step * symbol(name) + r}
        in_k = [
            [c._replace(size=c.size.evaluate(sizes)) if isinstance(c.size, Dim) else c for c in group]
            for group in choices
        ]
        runs: list[tuple[int, Bound]] = []
        for first, last in solver.runs(in_k, name, 0):
            start = runs.pop()[0] if runs and runs[-1][1] + step == step * first + r else step * first + r
            runs.append((start, step * last + r))
        classes.append(runs)
    return classes
