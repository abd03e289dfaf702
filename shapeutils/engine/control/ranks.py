"""Settles a conditional whose branches differ in rank, where a later node can take only one of the two.

PyTorch exports `x.squeeze(-1)` as an If on whether the last dim is 1. No type says "rank 2 or rank 3", so the graph is
inferred once more for each case. If just one of them can run, its condition is a requirement.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

from shapeutils.context import Clause
from shapeutils.engine.graph import Pass
from shapeutils.symbolic import Condition
from shapeutils.symbolic.errors import Contradiction

_MAX_CHOICES = 4
"""Each costs two passes over the graph."""

_Pass = TypeVar("_Pass", bound=Pass)


def with_settled_ranks(run: Callable[[Sequence[Clause]], _Pass], older_symbols: int = 0) -> _Pass:
    """`run(clauses)` makes a pass that demands them from the start. `older_symbols` were made up before any pass."""
    scope = run(())
    settled: list[Clause] = []
    tried: set[Condition] = set()
    while scope.rank_choices and len(tried) < _MAX_CHOICES and not scope.fails:
        symbols = scope.context.symbols
        shared = {*symbols.taken, *islice(symbols.origins, older_symbols)}
        choices = [c for c in scope.rank_choices if c.options[0] not in tried and c.options[0].names <= shared]
        if not choices:
            break
        site, (condition,) = choices[0]
        tried.add(condition)
        cases = [Clause(site, (case,)) for case in (condition, condition.negated())]
        try:
            yes, no = [run([*settled, case]) for case in cases]
        except Contradiction:
            continue
        live, failing = (no, yes) if yes.fails else (yes, no)
        # That a case fails may rest on what it assumed, so that must be listed too.
        assumed = failing.context.assumed
        if yes.fails != no.fails and all(c.names <= shared for (c,) in assumed):
            live.context.assumed.update({key: assumed[key] for key in assumed if key not in live.context.assumed})
            settled.append(cases[yes.fails])
            scope = live
    return scope
