"""Decides when a graph is inferred again. There are three reasons, and all passes draw on one `Budget`.

- Small weights were left unread, and a size may depend on them. They are read, once.
- A conditional's branches differ in rank, as in PyTorch's export of `x.squeeze(-1)`. No type says "rank 2 or rank 3",
  so a case split makes a pass for each branch. If just one of the two can run, its condition is a requirement.
- The graph breaks something that the pass assumed. That kind of assumption is given up, and the case splits with it.

So a graph takes at most 1 + 1 + 2*MAX_SPLITS + len(Assumption) = 21 passes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeAlias

from shapeutils.context import Assumption, Clause, Context
from shapeutils.context.assumptions import refuted
from shapeutils.context.requirements import entails
from shapeutils.engine.budget import Budget
from shapeutils.engine.graph import Graph
from shapeutils.engine.inputs import Start
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.scope import Scope
from shapeutils.symbolic import Condition
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge

MAX_SPLITS = 8
_MAX_CHOICES = 4
"""How many conditions are split under the same kinds of assumption."""

Reread: TypeAlias = Callable[[Scope], Graph | None]
"""Gives the graph with its small weights, if this pass left open a size that they may give."""


def infer_graph(graph: Graph, start: Start, reread: Reread | None = None) -> Scope:
    """The final pass over a main graph."""
    budget = Budget(graph.size)

    def attempt(cases: Sequence[Clause], given_up: frozenset[Assumption]) -> Interpreter:
        nonlocal graph, reread
        run = Interpreter(Scope(graph, start.context().under(cases, given_up)), budget)
        run.enter(start.inputs)
        if reread and (with_weights := reread(run.scope)):
            graph, reread = with_weights, None
            return attempt(cases, given_up)
        return run

    return final_pass(attempt, budget).scope


def final_pass(
    attempt: Callable[[Sequence[Clause], frozenset[Assumption]], Interpreter],
    budget: Budget,
    older_symbols: int = 0,
) -> Interpreter:
    """`attempt(cases, given_up)` makes one pass over a main graph or a branch; see `Context.under`.

    `older_symbols` counts the symbols that were made up before any pass, and so mean the same in all of them.
    """
    given_up: frozenset[Assumption] = frozenset()
    splits = MAX_SPLITS
    while True:
        spent = budget.spent
        run = attempt((), given_up)
        cost = budget.spent - spent
        cases: list[Clause] = []
        tried: set[Condition] = set()
        premises: dict[tuple[Condition, ...], Clause] = {}
        # A split takes two passes, and must leave steps for a third, in case an assumption is given up.
        while (
            run.rank_choices and not run.scope.fails and splits and len(tried) < _MAX_CHOICES and budget.has(3 * cost)
        ):
            symbols = run.context.symbols
            shared = {*symbols.taken, *islice(symbols.origins, older_symbols)}
            untried = [c for c in run.rank_choices if c.options[0] not in tried and c.options[0].names <= shared]
            choice = worth_a_split(untried, run.context, {name for node in run.graph.nodes for name in node.inputs})
            if choice is None:
                break
            site, (condition,) = choice
            tried.add(condition)
            splits -= 1
            both = [Clause(site, (case,)) for case in (condition, condition.negated())]
            try:
                yes, no = [attempt([*cases, case], given_up) for case in both]
            except Contradiction:
                continue
            live, failing = (no, yes) if yes.scope.fails else (yes, no)
            if yes.scope.fails != no.scope.fails and all(c.names <= shared for (c,) in failing.context.assumed):
                cases.append(both[yes.scope.fails])
                if site and (refuter := failing.scope.failed_at):
                    live.scope.refuters.update(run.scope.refuters | {site.node.key: refuter.key})
                # That a case fails may rest on what it assumed, so that must be listed too.
                run, premises = live, failing.context.assumed | premises
                run.context.assumed.update({key: c for key, c in premises.items() if key not in run.context.assumed})
        if not (more := refuted_in(run.scope) - given_up):
            return run
        given_up |= more


def refuted_in(scope: Scope) -> frozenset[Assumption]:
    """The kinds of assumption that a finished pass breaks, also in the body of a loop that it assumes to run."""
    assuming = {site.node.key for site, _ in scope.context.assumed.values() if site} if scope.children else ()
    bodies = [body for (key, _), body in scope.children.items() if key in assuming]
    impossible = [None for body in bodies if body.fails]
    return refuted(scope.context, *impossible, of_bodies=[options for body in bodies for _, options in body.required])


def worth_a_split(choices: Iterable[Clause], context: Context, read: Container[str]) -> Clause | None:
    """The first choice of which one case may fail: a node reads its result, or a requirement rules the case out."""
    for choice in choices:
        site, (condition,) = choice
        if site and any(name and name in read for name in site.node.outputs):
            return choice
        with suppress(FormulaTooLarge):
            if any(context.facts.decide(c) or entails(context, [c]) for c in (condition, condition.negated())):
                return choice
    return None
