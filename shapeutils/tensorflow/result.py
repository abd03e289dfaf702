"""What the result of an analysis has to know of TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from shapeutils.analysis.result import Result
from shapeutils.context import Context
from shapeutils.engine.inputs import Start
from shapeutils.engine.scope import Scope
from shapeutils.symbolic import Facts
from shapeutils.tensorflow.control.gates import GATES, Unreachable, is_open, suppose
from shapeutils.types import DType, TensorType, ValueType
from shapeutils.values.model import Element, Map, Seq


class GraphResult(Result):
    def __init__(self, root: Scope, begin: Start, dtypes: Mapping[str, int], defaults: frozenset[str]) -> None:
        super().__init__(root, begin, {}, defaults)
        self._dtypes = dtypes

    def proved_type(self, scope: Scope, name: str) -> ValueType:
        """Each tensor has the dtype of its op definition, whatever the engine made of it."""
        value, dtype = scope.values.get(name), self._dtypes.get(name, 0)
        if isinstance(value, Seq) and dtype == DType.FLOAT32:
            return TensorType(dtype, ())  # the flow of a TensorArray, on which the engine keeps the array's type
        if isinstance(value, Map | Unreachable):  # a table's handle, or a tensor that no successful run computes
            return TensorType(dtype, None)
        type_ = super().proved_type(scope, name)
        return TensorType(dtype, type_.shape) if isinstance(type_, TensorType) and not type_.dtype else type_

    def always_computed(self) -> list[str]:
        return [name for name in self.root.values if name not in self.root.graph.notes[GATES]]

    def facts_at(self, name: str | None) -> Facts:
        """Beyond the facts of a tensor's graph, the Switch nodes that lead to it have chosen its side."""
        facts = super().facts_at(name)
        if name is None:
            return facts
        facts = facts.fork()
        with Context(facts, self.root.context.symbols).entered():
            for condition in _gate_conditions(self.owner(name), name):
                suppose(facts, condition)  # if the tensor is never computed, fewer facts prove nothing false
        return facts


def _gate_conditions(scope: Scope, name: str) -> Iterator[Element]:
    """For the gates of a tensor, and those of the nodes whose functions and loops it lies in."""
    for gate in scope.graph.notes[GATES].get(name, ()):
        yield is_open(gate, scope.values.get(gate.selector))
    if scope.caller is not None:
        yield from _gate_conditions(scope.caller.scope, scope.caller.node.key)
