"""What `Result` and `FinalTypes` count over the whole graph, kept up to date node by node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from shapeutils.analysis.final_types import formulas_in_contents
from shapeutils.engine.scope import Scope
from shapeutils.onnx.edit.graphs import EditedNode
from shapeutils.onnx.edit.wiring import Wiring
from shapeutils.onnx.tracker.incremental import Incremental
from shapeutils.symbolic import Dim


class Counts:
    def __init__(self, engine: Incremental, wiring: Wiring) -> None:
        self._engine, self._wiring = engine, wiring
        self._occurrences: Counter[Dim] = Counter()
        self._scopes: dict[str, list[Scope]] = {}
        self._counted: dict[EditedNode | str, tuple[list[Dim], list[tuple[str, Scope]]]] = {}

    def occurrences(self) -> Counter[Dim]:
        """How often each formula stands in the contents of a tensor."""
        self._update()
        return self._occurrences

    def scopes(self, name: str) -> list[Scope]:
        """The subgraphs that define a value."""
        self._update()
        return self._scopes.get(name, [])

    def _update(self) -> None:
        engine = self._engine
        if engine.changed is None:
            engine.changed = {*engine.start.inputs, *self._wiring.entries}
        changed, engine.changed = engine.changed, set()
        for entry in changed:
            formulas, inner = self._counted.pop(entry, ((), ()))
            self._occurrences.subtract(formulas)
            for name, scope in inner:
                self._scopes[name].remove(scope)
            if isinstance(entry, str):
                self._count(entry, [entry] * (entry in engine.start.inputs), ())
            elif self._wiring.writers.get(entry.node.key) is entry:
                self._count(entry, entry.node.outputs, engine.subscopes.get(entry, {}).values())

    def _count(self, entry: EditedNode | str, names: Iterable[str], children: Iterable[Scope]) -> None:
        inner = [
            (name, scope)
            for child in children
            for _, scope in child.walk()
            for name in (*scope.graph.inputs, *scope.graph.constants, *scope.producers)
        ]
        own = [(name, self._engine.scope) for name in names]
        formulas = [dim for name, scope in (*own, *inner) for dim in formulas_in_contents(scope.values.get(name))]
        if formulas or inner:
            self._counted[entry] = formulas, inner
            self._occurrences.update(formulas)
            for name, scope in inner:
                self._scopes.setdefault(name, []).append(scope)
