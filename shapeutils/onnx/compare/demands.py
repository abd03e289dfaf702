"""Whether `after` runs wherever `before` does, and whether what is known of it holds there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from shapeutils.engine.findings import Constraint, Problem
from shapeutils.onnx.compare.results import Verdict
from shapeutils.onnx.compare.side import Demand, Side
from shapeutils.onnx.compare.value_table import is_implied, learn_all
from shapeutils.symbolic import Condition, Facts, at_least, symbol
from shapeutils.symbolic.solutions import names_of

_MAX_RELATED = 64
"""How many of the demands of `before` are tried as the reason for one of `after`."""


class Finding(NamedTuple):
    verdict: Verdict
    reason: str = ""
    sizes: Mapping[str, int] = {}


class Demands:
    """Tries to prove each demand of `after` from the facts and the demands of `before`."""

    def __init__(self, before: Side, after: Side, *, assume_nonempty: bool) -> None:
        self._before, self._after, self._table = before, after, before.table
        self._assume_nonempty = assume_nonempty
        self._stated: set[tuple[tuple[Hashable, ...], frozenset[Condition]]] = set()
        self._by_name: dict[str, list[Demand]] = defaultdict(list)
        for demand in before.demands:
            self._stated.add((self._path(demand), _normal(demand.options)))
            for name in names_of(demand.options):
                self._by_name[name].append(demand)
        self.assumptions = [*self._new_assumptions()]
        """What the types of `after` rest on, and those of `before` do not."""

    def findings(self) -> Iterator[Finding]:
        """The findings that apply to every output. One with the verdict `equal` is a proviso, such as `n >= 1`."""
        yield from self._faults()
        for demand in self._after.demands:
            if not self._is_met(demand, self._table.facts):
                yield self._unmet(demand)
        for title, condition in self.assumptions:
            sizes = self._table.witness(condition.negated()) or {}
            yield Finding("undecided", f"{title} now assumes {self._text([condition])}", sizes)
        for side, other in ((self._after, self._before), (self._before, self._after)):
            for call, problem in side.unfollowed:
                # Where a rule fails nothing is claimed, but without one the file's own types stand.
                if call not in other.calls and (side is self._after or problem.kind == "no-rule"):
                    yield Finding("undecided", f"the models differ at or before {_headline(problem)}")

    def _faults(self) -> Iterator[Finding]:
        old, new = (
            {(p.kind, p.op, p.message): p for p in side.result.problems if p.kind in ("contradiction", "invalid")}
            for side in (self._before, self._after)
        )
        for key, problem in new.items():
            if not old:
                yield Finding("differs", _headline(problem), self._table.witness() or {})
            elif key not in old:
                yield Finding("undecided", f"both models have faults, and a new one is at {_headline(problem)}")
        refused_before = self._before.result.root.context.symbols.never_run
        for op, title in self._after.result.root.context.symbols.never_run.items():
            if op not in refused_before:
                yield Finding("undecided", f"ONNX Runtime refuses {title}, though the spec allows it")

    def _new_assumptions(self) -> Iterator[tuple[str, Condition]]:
        old = {self._before.condition(condition) for (condition,) in self._before.result.root.context.assumed}
        for site, (assumed,) in self._after.result.root.context.assumed.values():
            condition = self._after.condition(assumed)
            if condition not in old and not is_implied([condition], self._table.facts):
                yield site.node.title if site else "an input", condition

    def _path(self, demand: Demand) -> tuple[Hashable, ...]:
        """The path by which demands are matched. It is empty if input sizes alone decide whether the demand is met."""
        return demand.path if demand.by_data or not names_of(demand.options) <= self._table.input_names else ()

    def _is_met(self, demand: Demand, facts: Facts) -> bool:
        if demand.call in self._before.calls or (self._path(demand), _normal(demand.options)) in self._stated:
            return True
        related = [other for name in sorted(names_of(demand.options)) for other in self._by_name[name][:_MAX_RELATED]]
        known = [other.options for other in related if demand.path[: len(self._path(other))] == self._path(other)]
        return is_implied(demand.options, facts, known)

    @cached_property
    def _nonempty(self) -> Facts:
        names = self._table.before.start.names
        return learn_all(self._table.facts.fork(), [at_least(symbol(name), 1) for name in names])

    def _unmet(self, demand: Demand) -> Finding:
        if not demand.options:
            reason = demand.title
        elif self._assume_nonempty and self._is_met(demand, self._nonempty):
            return Finding("equal", self._text(demand.options))
        else:
            reason = f"{demand.title} now requires {self._text(demand.options)}"
        sizes = self._table.witness(*[option.negated() for option in demand.options], *self.assumed_sizes)
        is_shown = sizes is not None and not demand.by_data
        # Which operators take empty tensors is too loosely known to blame a rewrite for it, unless the caller asks.
        if is_shown and sizes and demand.options and self._assume_nonempty and 0 in sizes.values():
            is_shown = False
        return Finding("differs" if is_shown else "undecided", reason, sizes or {})

    @cached_property
    def assumed_sizes(self) -> list[Condition]:
        """Sizes show a difference only if they meet these, since what is known of `after` may be false elsewhere."""
        return [condition for _, condition in self.assumptions]

    def _text(self, options: list[Condition] | tuple[Condition, ...]) -> str:
        return str(Constraint(tuple([option._replace(size=self._table.public(option.size)) for option in options])))


def _headline(problem: Problem) -> str:
    return str(problem).partition("\n")[0]


def _normal(options: tuple[Condition, ...]) -> frozenset[Condition]:
    """The same for `a == b` and `b == a`."""
    return frozenset([*options, *[c._replace(size=-c.size) for c in options if c.relation != ">="]])
