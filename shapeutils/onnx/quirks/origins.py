"""Finds the node that computes a value once ONNX Runtime has simplified a model, and the values that it folds."""

from __future__ import annotations

from typing import NamedTuple

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope
from shapeutils.values.model import UNKNOWN, Tensor

_COPYING = frozenset({"Identity", "Cast", "Dropout"})
_MAYBE_COPYING = frozenset({"Add", "Sub", "Mul", "Div", "Expand", "Slice"})


class Located(NamedTuple):
    """A value's name in the pass that has it."""

    scope: Scope
    name: str

    @property
    def node(self) -> Node | None:
        return self.scope.producers.get(self.name)

    @property
    def op(self) -> str:
        """The operator that computes it, if one does."""
        return node.operator.op if (node := self.node) else ""

    @property
    def tensor(self) -> Tensor:
        value = self.scope.values.get(self.name)
        return value if isinstance(value, Tensor) else UNKNOWN

    @property
    def operands(self) -> list[Located]:
        return [Located(self.scope, name) for name in node.inputs if name] if (node := self.node) else []


def origin(value: Located, result: Result) -> Located:
    """The same value where it is first made, with functions and decided Ifs inlined and copying nodes dropped."""
    seen = {value}
    while (earlier := _copied_from(value, result)) and earlier not in seen:
        seen.add(value := earlier)
    return value


def _copied_from(value: Located, result: Result) -> Located | None:
    (scope, name), node = value, value.node
    if node is None:
        site, graph = scope.caller, scope.graph
        if site is None or name in graph.constants:
            return None
        if name not in graph.inputs:
            return Located(site.scope, name)
        given = dict(zip(graph.inputs, filter(None, site.node.inputs)))
        return Located(site.scope, given[name]) if graph.is_function else None
    branches = [scope.children.get((node.key, branch)) for branch in ("then_branch", "else_branch")]
    if body := result.calls.body(scope, node) or next((b for b in branches if b and b.when is True), None):
        return Located(body, dict(zip(node.outputs, body.graph.outputs)).get(name, ""))
    if value.op in _COPYING or (value.op in _MAYBE_COPYING and value.tensor.content):
        return next((x for x in value.operands if x.tensor[:3] == value.tensor[:3]), None)
    return None


def is_folded(value: Located, result: Result) -> bool:
    """Whether it is computed from constants and from shapes that are all numbers."""
    seen, pending = set(), [value]
    while pending:
        if (value := origin(pending.pop(), result)) in seen:
            continue
        seen.add(value)
        if value.op == "Shape":
            if not all([has_a_fixed_shape(origin(x, result), result) for x in value.operands]):
                return False
        elif value.node and not value.node.operator.random:
            pending += value.operands
        elif value.name not in value.scope.graph.constants:
            return False
    return True


def has_a_fixed_shape(value: Located, result: Result) -> bool:
    shape = getattr(result.type(*value), "shape", None)
    return shape is not None and all([isinstance(dim, int) for dim in shape])
