"""The values that the nodes of each graph compute."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.contents import Contents, contents
from shapeutils.engine.scope import GraphPath, Scope
from shapeutils.onnx.runtime.graphs import walk
from shapeutils.types import ValueType


class Computed(NamedTuple):
    name: str
    type: ValueType
    contents: Contents | None
    node: str
    op: str


def computed_by_graph(analysis: Analysis, model: ModelProto) -> dict[GraphPath, list[Computed]]:
    """A branch that cannot run has no types, and is left out. For TensorFlow, the `model` is empty."""
    result = result_of(analysis)
    scopes = dict(result.root.walk())
    if model.HasField("graph"):
        nodes = {path: _in_file_order(graph, scopes[path]) for path, graph, _ in walk(model.graph) if path in scopes}
    else:
        nodes = {path: _in_order_of_inference(scope) for path, scope in scopes.items()}
    return {
        path: [
            Computed(name, result.type(scopes[path], name), contents(result, scopes[path], name), node, op)
            for name, node, op in outputs
        ]
        for path, outputs in nodes.items()
    }


def _in_file_order(graph: GraphProto, scope: Scope) -> Iterator[tuple[str, str, str]]:
    return ((name, node.name, node.op_type) for node in graph.node for name in node.output if name in scope.values)


def _in_order_of_inference(scope: Scope) -> Iterator[tuple[str, str, str]]:
    return ((name, node.label, node.operator.op) for name, node in scope.producers.items())
