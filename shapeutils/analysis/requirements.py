"""Boils what the nodes demanded down to a short list about the input sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from shapeutils.context import Clause, supposing
from shapeutils.engine.inputs import Start
from shapeutils.engine.scope import Scope
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Facts, equal
from shapeutils.symbolic.dim import from_atom, parts


def plain_assumptions(clauses: Sequence[Clause], start: Start) -> list[Clause]:
    """`batch >= 1` and `height >= 8` for `batch*(height//8) != 0`, less those that others imply."""
    facts = start.context().facts
    pieces = []
    for clause in clauses:
        try:
            pieces += [Clause(clause.site, (piece,)) for piece in facts.split(clause.options[0])]
        except ShapeError:
            pieces.append(clause)
    # Of two that are the same the first stays, and so does the stronger of two that are not.
    return [*_strongest(_strongest(dict(enumerate(pieces)), facts.fork(), 1), facts, -1).values()]


def _strongest(clauses: dict[int, Clause], facts: Facts, order: int) -> dict[int, Clause]:
    """Learns single conditions forwards or backwards, and keeps those that were news."""
    kept = dict(clauses)
    for position in list(clauses)[::order]:
        with suppress(ShapeError):
            if not facts.learn(clauses[position].options[0]):
                del kept[position]
    return kept


def demands(scope: Scope, unless: tuple[Condition, ...] = (), case: str = "") -> Iterator[tuple[str, Clause]]:
    """What the subgraphs of a scope demand, each with the case of the data in which it holds, if it takes one.

    Where sizes decide whether a subgraph runs, the demand gets one more option: that it does not.
    """
    for (key, attribute), child in scope.children.items():
        if child.when is False:
            continue
        skipped = (*unless, *[c.negated() for c in child.when]) if isinstance(child.when, tuple) else unless
        here = case
        if child.when is None:
            here = " and ".join(filter(None, [case, _case(scope, key, attribute)]))
        yield from ((here, Clause(site, (*options, *skipped))) for site, options in child.required)
        yield from demands(child, skipped, here)


def _case(scope: Scope, key: str, attribute: str) -> str:
    node = scope.producers.get(key)
    if node is not None and attribute in ("then_branch", "else_branch"):
        return f"{node.inputs[0]!r} is {'true' if attribute == 'then_branch' else 'false'}"
    return f"the {attribute} of {node.title if node else repr(key)} runs"


def essential(
    clauses: Sequence[Clause], assumed: Sequence[Clause], start: Start, known: Sequence[Clause] = ()
) -> list[Clause]:
    """The clauses about input sizes that neither other clauses nor the `known` ones imply, in their order."""
    names = set(start.names)
    clauses = [_spelled_out(clause) for clause in clauses if all(option.names <= names for option in clause.options)]
    facts = start.context().facts
    _strongest({i: clause for i, clause in enumerate(known) if len(clause.options) == 1}, facts, 1)
    singles = {i: clause for i, clause in enumerate(clauses) if len(clause.options) == 1}
    # A requirement of the runtime alone was never learned, so an earlier clause may imply it, as well as a later one.
    kept = _strongest(_strongest(singles, facts.fork(), 1), facts, -1)
    _strongest(dict(enumerate(assumed)), facts, 1)
    seen: dict[Condition, list[set[Condition]]] = {}  # each clause so far, under one of its options
    for _, options in known:
        seen.setdefault(options[0], []).append(set(options))
    choices = [(position, clause) for position, clause in enumerate(clauses) if len(clause.options) > 1]
    for position, clause in sorted(choices, key=lambda entry: len(entry[1].options)):
        with suppress(ShapeError):
            if _is_implied(clause.options, facts):
                continue
            pieces = [facts.split(option) for option in clause.options if facts.decide(option) is None]
            if pieces and all(len(piece) == 1 for piece in pieces):
                clause = clause._replace(options=tuple(dict.fromkeys(_oriented(piece[0]) for piece in pieces)))
        own = set(clause.options)
        if not any(earlier <= own for option in own for earlier in seen.get(option, ())):
            seen.setdefault(clause.options[0], []).append(own)
            kept[position] = clause
    return [kept[position] for position in sorted(kept)]


def _is_implied(options: Sequence[Condition], facts: Facts) -> bool:
    """Whether one option holds, or they cannot all fail."""
    if any(facts.decide(option) for option in options):
        return True
    if all(option.relation == "==" for option in options):  # their opposites would teach next to nothing
        return False
    return supposing(*[option.negated() for option in options], facts=facts) is None


def _oriented(condition: Condition) -> Condition:
    """The same form for a == b and b == a."""
    flip = condition.relation != ">=" and isinstance(condition.size, Dim) and parts(condition.size)[0][0][1] < 0
    return condition._replace(size=-condition.size) if flip else condition


def _spelled_out(clause: Clause) -> Clause:
    """`a == b or a == 1` for `broadcast(a, b) == b`."""
    condition, *others = clause.options
    if not others and condition.relation == "==":
        for (atom, *factors), k in parts(condition.size)[0]:
            if atom.kind == "broadcast" and len(atom.args) == 2 and not factors and abs(k) == 1:
                b = from_atom(atom) - k * condition.size
                if b in atom.args:
                    a = atom.args[atom.args[0] == b]
                    return clause._replace(options=(equal(a, b), equal(a, 1)))
    return clause
