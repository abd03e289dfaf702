"""A model's graphs as plain lists, which are far quicker to read and to rearrange than the protos."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, helper

STANDARD = ("", "ai.onnx")
_MAY_BE_GRAPHS = frozenset({AttributeProto.GRAPH, AttributeProto.GRAPHS, AttributeProto.UNDEFINED})
_COMMON = frozenset("Add Cast Concat Constant Div Gather MatMul Mul Reshape Shape Slice Transpose Unsqueeze".split())  # noqa: SIM905
"""Most nodes are of these, whose attributes need no look for subgraphs."""


def bodies(node: NodeProto) -> list[GraphProto]:
    return [g for a in node.attribute if a.type in _MAY_BE_GRAPHS for g in ([a.g] if a.HasField("g") else a.graphs)]


class Node:
    __slots__ = ("bodies", "graph", "input", "is_new", "op", "output", "proto")

    def __init__(self, proto: NodeProto, graph: Graph, *, is_new: bool = False) -> None:
        self.proto, self.graph, self.is_new = proto, graph, is_new
        self.op = proto.op_type if proto.domain in STANDARD else ""
        """Empty for an operator of another domain, which may mean anything."""
        self.input, self.output = tuple(proto.input[:]), tuple(proto.output[:])
        self.bodies = () if self.op in _COMMON or not proto.attribute else tuple(map(Graph, bodies(proto)))

    @property
    def key(self) -> str:
        return next(filter(None, self.output), "")

    def attribute(self, name: str) -> Any:
        return next((a for a in self.proto.attribute if a.name == name), None)

    def rewire(self, position: int, name: str, without: str = "") -> None:
        """Gives it another input, and drops the attribute `without`."""
        self.proto.input[position] = name
        self.input = (*self.input[:position], name, *self.input[position + 1 :])
        if without and (dropped := self.attribute(without)):
            self.proto.attribute.remove(dropped)

    def become(self, op: str, inputs: Sequence[str], **attributes: Any) -> None:
        """Its name, outputs, doc string and metadata stay."""
        self.proto.op_type, self.proto.domain, self.proto.input[:] = op, "", inputs
        self.proto.ClearField("attribute")
        self.proto.attribute.extend([helper.make_attribute(name, value) for name, value in attributes.items()])
        self.op, self.input, self.bodies = op, tuple(inputs), ()

    def reads(self) -> list[str]:
        """Its inputs, and all that is read or given out in its subgraphs."""
        inner = [names for body in self.bodies for names in (body.outputs, *[node.reads() for node in body.nodes])]
        return [name for names in (self.input, *inner) for name in names]


class Graph:
    """The list of nodes may be changed at will. `store` brings the proto into line."""

    def __init__(self, proto: GraphProto) -> None:
        self.proto = proto
        self.nodes = [Node(node, self) for node in proto.node]
        self.outputs = [info.name for info in proto.output]
        self._stored = list(self.nodes)

    def walk(self) -> Iterator[Graph]:
        """This graph and those inside it."""
        yield self
        for body in [body for node in self.nodes for body in node.bodies]:
            yield from body.walk()

    def given(self) -> list[Any]:
        """The protos that name its inputs and initializers."""
        proto = self.proto
        return [*proto.input, *proto.initializer, *[sparse.values for sparse in proto.sparse_initializer]]

    def names(self) -> list[str]:
        """The values that it defines."""
        given = dict.fromkeys([item.name for item in self.given()])
        return [*given, *[name for node in self.nodes for name in node.output if name]]

    def noted(self) -> list[str]:
        """The values that its quantisation notes name."""
        notes = self.proto.quantization_annotation
        return [name for n in notes for name in (n.tensor_name, *[e.value for e in n.quant_parameter_tensor_names])]

    def is_in_order(self) -> bool:
        later: set[str] = set()
        for node in reversed(self.nodes):
            later.update(node.output)
            later.discard("")
            if not later.isdisjoint(node.reads() if node.bodies else node.input):
                return False
        return True

    def drop_dead_nodes(self, needed: set[str]) -> None:
        """Adds what the others read to `needed`. The nodes must be in order, and no two values may share a name."""
        needed.update(self.outputs, self.noted())
        live = []
        for node in reversed(self.nodes):
            needed.discard("")
            if not needed.isdisjoint(node.output):
                live.append(node)
                needed.update(node.input)
                for body in node.bodies:
                    body.drop_dead_nodes(needed)
        self.nodes = live[::-1]

    def drop_unused_initializers(self, needed: set[str], *, initializers_are_inputs: bool) -> None:
        proto = self.proto
        inputs = () if initializers_are_inputs else {info.name for info in proto.input}
        constants = [*proto.initializer, *[sparse.values for sparse in proto.sparse_initializer]]
        if unused := {name for tensor in constants if (name := tensor.name) not in needed and name not in inputs}:
            for field in proto.initializer, proto.input, proto.value_info:
                _delete(field, [item.name in unused for item in field])
            _delete(proto.sparse_initializer, [sparse.values.name in unused for sparse in proto.sparse_initializer])

    def store(self) -> bool:
        """Drops the annotations of the nodes that went too. Returns whether anything went or moved."""
        proto = self.proto
        results = [body.store() for node in self.nodes for body in node.bodies]
        if self.nodes == self._stored:
            return any(results)
        live = set(self.nodes)
        unused = {name for node in self._stored if node not in live for name in node.output}
        _delete(proto.value_info, [info.name in unused for info in proto.value_info])
        _delete(proto.node, [node not in live for node in self._stored])
        for node in [node for node in self.nodes if node.is_new]:
            proto.node.append(node.proto)
            node.proto, node.is_new = proto.node[-1], False
        if self.nodes != [node for node in self._stored if node in live]:
            positions = {node.output[0] or node.key: position for position, node in enumerate(self.nodes)}
            proto.node.sort(key=lambda node: positions[node.output[0] or next(filter(None, node.output))])
        self._stored = list(self.nodes)
        return True


class Snapshot:
    """The nodes and annotations of a graph, to go back to. Initializers are too large to copy, and must all stay."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._saved = GraphProto(
            node=graph.node, value_info=graph.value_info, quantization_annotation=graph.quantization_annotation
        )
        self._lengths = len(graph.initializer), len(graph.sparse_initializer), len(graph.input)

    def restore(self) -> None:
        graph = self._graph
        for name in "node", "value_info", "quantization_annotation":
            graph.ClearField(name)
        graph.MergeFrom(self._saved)
        initializers, sparse, inputs = self._lengths
        del graph.initializer[initializers:], graph.sparse_initializer[sparse:], graph.input[inputs:]


def _delete(field: Any, gone: list[bool]) -> None:
    for position in [position for position, is_gone in enumerate(gone) if is_gone][::-1]:
        del field[position]
