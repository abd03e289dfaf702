"""Calls of a function, each of which is inferred through its body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto

from shapeutils.engine.control.bodies import Body
from shapeutils.engine.graph import Graph, Node, Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.trust import Trusting
from shapeutils.onnx.read.definitions import function_key
from shapeutils.onnx.read.protos import text
from shapeutils.onnx.walk import all_nodes, given_names, subgraphs
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import UNKNOWN, Value

ReadBody: TypeAlias = Callable[[FunctionProto, Sequence[NodeProto]], list[Node]]
"""Reads a function's nodes, into which one call's attributes have been put."""


class FunctionCall(Operator):
    """Infers a function's body in the caller's context, with the node's attributes put in."""

    random = True  # the body may hold a random operator

    def __init__(self, read_body: ReadBody, function: FunctionProto, node: NodeProto, fault: str = "") -> None:
        """`fault` is the message for a domain that is not imported. It is empty if all is well."""
        self.op = node.op_type
        self._read_body = read_body
        self._function, self._fault, self._outputs = function, fault, len(node.output)
        defaults = getattr(function, "attribute_proto", ())  # from onnx 1.14 on
        self._attributes = {a.name: a for a in (*defaults, *node.attribute)}
        self._graphs: dict[tuple[bool, ...], Graph] = {}

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        function = self._function
        if any(_function_of(caller.operator) is function for caller in host.callers()):
            raise Malformed(f"the function {function.name!r} is recursive")
        if len(inputs) > len(function.input):
            raise Malformed(f"it has {len(inputs)} inputs, but its function takes {len(function.input)}")
        if self._outputs != len(function.output):
            host.report_malformed(f"it has {self._outputs} outputs, but its function gives {len(function.output)}")
        if self._fault:
            host.report_malformed(self._fault)
        if any(attribute.type == AttributeProto.GRAPH for attribute in self._attributes.values()):
            host.report("no-rule", "a graph passed to a function is not followed")
            return ()
        present = tuple([value is not None for value in inputs])
        if present not in self._graphs:
            given = [name for name, there in zip(function.input, present) if there]
            absent = set(function.input).difference(given)
            nodes = self._read_body(function, [_instance(node, self._attributes, absent) for node in function.node])
            passed_on: dict[str, Value] = dict.fromkeys(absent.intersection(function.output), UNKNOWN)
            notes = {"function": function_key(function)}
            self._graphs[present] = Graph(nodes, given, function.output[:], passed_on, is_function=True, notes=notes)
        return Body(self._graphs[present], host, "function", {}).call([value for value in inputs if value])


def _function_of(operator: Operator) -> FunctionProto | None:
    operator = operator.operator if isinstance(operator, Trusting) else operator
    return operator._function if isinstance(operator, FunctionCall) else None


def _instance(node: NodeProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> NodeProto:
    """A node of a function's body as one call sees it."""
    if not any(absent.intersection(n.input) or any(a.ref_attr_name for a in n.attribute) for n in all_nodes([node])):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    _fill_in(copy, attributes, absent)
    return copy


def _fill_in(node: NodeProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> None:
    for position in [position for position, name in enumerate(node.input) if name in absent]:
        node.input[position] = ""
    for _, graph, _ in subgraphs(node):
        still_absent = absent.difference(given_names(graph), *[inner.output for inner in graph.node])
        for inner in graph.node:
            _fill_in(inner, attributes, still_absent)
    for attribute in [a for a in node.attribute if a.ref_attr_name]:
        name = text(attribute.name)
        if attribute.ref_attr_name in attributes:
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name
        else:
            node.attribute.remove(attribute)
