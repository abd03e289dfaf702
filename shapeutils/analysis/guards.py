"""Finds the nodes that refuse a run which an edited model may no longer refuse.

Facts flow backwards: a Reshape that demands `batch == 1` turns `batch` into 1 in every type. An edit that rests on that
fact is right only if the edited model still demands it. So each demand of the model before is looked for among the
facts and demands of the model after, whose facts hold in all of its own successful runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from shapeutils.analysis.result import Result
from shapeutils.context import Clause
from shapeutils.engine.scope import Scope, Site
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Size, symbol


def lost_guards(before: Result, after: Result) -> dict[str, bool]:
    lost = [*_lost(before, after)]
    learned = {name for name, is_learned in lost if is_learned}
    return {name: name in learned for name, _ in lost}


def _lost(before: Result, after: Result) -> Iterator[tuple[str, bool]]:
    """The first output of each such node, and whether its demand may have been learned as a fact."""
    twins = _twins(before, after)
    orphans = before.root.context.symbols.origins.keys() - twins.keys()
    scopes = dict(after.root.walk())
    refuters = {key: refuter for _, scope in before.root.walk() for key, refuter in scope.refuters.items()}
    for path, scope in before.root.walk():
        if scope.fails and path and not (path in scopes and scopes[path].fails):
            yield path[-1][0], True
        if _never_runs(scope) or not (clauses := _clauses(scope)):
            continue
        # A subgraph that is gone has its demands met only by what holds around it.
        twin = next(scopes[path[:depth]] for depth in range(len(path), -1, -1) if path[:depth] in scopes)
        demands = _Demands(twin, after)
        for site, options in clauses:
            if site and not demands.imply(_translated([c for c in options if orphans.isdisjoint(c.names)], twins)):
                yield _outputs(site)[-1], len(options) == 1
                if site.node.key in refuters and not site.scope.in_function:
                    yield refuters[site.node.key], True


class _Demands:
    """What holds in every successful run of one graph."""

    def __init__(self, scope: Scope, result: Result) -> None:
        self._facts = result.prover.facts(scope)
        self._clauses = {options for outer in _outwards(scope) for _, options in _clauses(outer)}

    def imply(self, options: tuple[Condition, ...]) -> bool:
        """Whether at least one of the conditions is proved to hold."""
        if options in self._clauses:
            return True
        with suppress(ShapeError):
            return any(map(self._facts.decide, options)) or any(map({*options}.issuperset, self._clauses))
        return False


def _clauses(scope: Scope) -> Sequence[Clause]:
    return scope.required if scope.parent else [*scope.context.required.values()]


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent


def _never_runs(scope: Scope) -> bool:
    return any(outer.when is False for outer in _outwards(scope))


def _outputs(site: Site) -> tuple[str, ...]:
    """A node's first output, and for a node in a function those of the calls that lead to it."""
    caller = site.scope.caller
    return (site.node.key, *(_outputs(caller) if caller and site.scope.in_function else ()))


def _twins(before: Result, after: Result) -> dict[str, Size]:
    """For each made-up symbol that has one, the size that stands for it after the edit."""
    symbols = {origin: symbol(name) for name, origin in _origins(after).items()}
    twins: dict[str, Size] = {name: symbols[origin] for name, origin in _origins(before).items() if origin in symbols}
    # A node that is still there may make up no symbol any more, as when it now reads what another node does.
    for name, (site, *_) in before.root.context.symbols.origins.items():
        for output in site.node.outputs if site and name not in twins and not site.scope.in_function else ():
            old, new = _dims(before, output), _dims(after, output)
            if len(old) == len(new) and symbol(name) in old:
                twins[name] = new[old.index(symbol(name))]
    return twins


def _dims(result: Result, name: str) -> tuple[Size, ...]:
    value = result.owner(name).values.get(name) if result.has(name) else None
    return getattr(value, "dims", None) or ()


def _origins(result: Result) -> dict[str, Hashable]:
    """For each made-up symbol a key that is the same in both analyses: its node, and which of how many it is there."""
    by_node: defaultdict[Hashable, list[str]] = defaultdict(list)
    for name, origin in result.root.context.symbols.origins.items():
        by_node[origin.site and _outputs(origin.site), origin.is_size].append(name)
    return {name: (node, index, len(names)) for node, names in by_node.items() for index, name in enumerate(names)}


def _translated(options: Iterable[Condition], symbols: Mapping[str, Size]) -> tuple[Condition, ...]:
    return tuple([c if isinstance(c.size, int) else c._replace(size=c.size.evaluate(symbols)) for c in options])
