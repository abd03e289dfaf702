"""Why a size is unknown. This is worked out only when someone asks."""

from __future__ import annotations

from collections.abc import Iterable

from shapeutils.context import Cause, Symbols
from shapeutils.engine.findings import Problem
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope, Site
from shapeutils.values.model import Tensor, Value, sizes_in

_BY_PRIORITY: tuple[Cause, ...] = ("data", "ambiguous", "gap")


def _first(causes: Iterable[Cause | None]) -> Cause | None:
    """A size that depends on data could not be known whatever else were mended, so that cause comes first."""
    found = set(causes)
    return next((cause for cause in _BY_PRIORITY if cause in found), None)


class Causes:
    def __init__(self, symbols: Symbols, problems: Iterable[Problem]) -> None:
        self._failed = {problem.node for problem in problems if problem.kind != "stale"}
        self._origins = symbols.origins
        self._causes: dict[str, Cause] = {}
        self._hidden: dict[Scope, dict[str, tuple[Cause | None, Cause | None]]] = {}

    def of_symbol(self, name: str) -> Cause:
        if name not in self._causes:
            self._causes[name] = "gap"
            site, reason, is_size, _ = self._origins[name]
            cause: Cause | None
            if isinstance(reason, str):
                cause = next(cause for cause in _BY_PRIORITY if cause == reason)
            elif isinstance(reason, frozenset):
                cause = self._of_names(reason)
            elif site is None:
                cause = "data"
            else:
                cause = self._at(site, reason, is_size)
            self._causes[name] = cause or "gap"
        return self._causes[name]

    def _of_names(self, names: Iterable[str]) -> Cause | None:
        return _first(self.of_symbol(name) for name in names if name in self._origins)

    def _at(self, site: Site, culprit: object, is_size: bool) -> Cause | None:
        hidden = self._hidden_in(site.scope)
        inputs = [(name, value) for name, value in zip(site.node.inputs, site.inputs) if value and name in hidden]
        if culprit is not None:
            inputs = [(name, value) for name, value in inputs if value is culprit] or inputs
        elif site.node.operator.has_graphs or any(not isinstance(value, Tensor) for _, value in inputs):
            return "data"
        by_rank = _first(hidden[name][1] for name, _ in inputs)
        if by_rank or (is_size and culprit is None):
            return by_rank
        return self._of_contents(site.node, [hidden[name][0] for name, _ in inputs])

    @staticmethod
    def _of_contents(node: Node, of_inputs: list[Cause | None]) -> Cause | None:
        return "data" if node.operator.random or node.operator.has_graphs else _first(of_inputs)

    def _hidden_in(self, scope: Scope) -> dict[str, tuple[Cause | None, Cause | None]]:
        """For each value, what hides its contents and what hides its rank. None if nothing does, or only our rules."""
        # This may come back to the scope, through a symbol that was made up in it.
        outer = self._hidden_in(scope.parent) if scope.parent and scope not in self._hidden else {}
        if scope in self._hidden:
            return self._hidden[scope]
        hidden = self._hidden[scope] = {}
        captured = set() if scope.graph.is_function else set(scope.graph.free_names())
        for name, value in scope.values.items():
            if name in captured and name in outer:
                hidden[name] = outer[name]
            elif name not in scope.producers:
                known = name in scope.graph.constants and _is_tracked(value)
                hidden[name] = (None if known else "data", "data" if _is_unranked(value) else None)
        for node in scope.graph.nodes:
            inputs = [hidden[name] for name in node.inputs if name in hidden]
            contents = self._of_contents(node, [cause for cause, _ in inputs])
            # A rank is lost with that of an input, or with the contents of one that holds axes or a shape.
            rank = "gap" if node.label in self._failed else _first(cause for _, cause in inputs)
            rank = rank or self._of_contents(node, [cause for cause, _ in inputs[1:]]) or "gap"
            if any(not isinstance(scope.values.get(name), Tensor) for name in node.inputs if name):
                rank = "data"
            for name in filter(None, node.outputs):
                hidden[name] = (contents, rank if _is_unranked(scope.values[name]) else None)
            for name in filter(None, node.outputs):
                value = scope.values[name]
                own = self._of_names(n for dim in sizes_in(value) for n in dim.names)
                hidden[name] = (own if _is_tracked(value) else _first([contents, own]), hidden[name][1])
        return hidden


def _is_tracked(value: Value) -> bool:
    return isinstance(value, Tensor) and value.content is not None and None not in value.content


def _is_unranked(value: Value) -> bool:
    return isinstance(value, Tensor) and value.dims is None
