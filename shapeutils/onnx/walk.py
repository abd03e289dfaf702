"""The one walk over the subgraphs of ONNX nodes, and the one along their edges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto

from shapeutils.engine.graph import reached
from shapeutils.engine.scope import GraphPath

STANDARD_DOMAINS = ("", "ai.onnx")
_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})


class Nested(NamedTuple):
    path: GraphPath
    graph: GraphProto
    owner: NodeProto | None
    """The node that has the graph as an attribute; None for the outermost one."""


def first_output(node: NodeProto) -> str:
    """What stands for the node in a path."""
    return next(filter(None, node.output), "")


def label(node: NodeProto) -> str:
    """What messages call a node."""
    return node.name or first_output(node)


def given_names(graph: GraphProto) -> set[str]:
    """Those of a graph's inputs and initializers."""
    sparse = [tensor.values.name for tensor in graph.sparse_initializer]
    return {*[info.name for info in graph.input], *[tensor.name for tensor in graph.initializer], *sparse}


def lists_initializers_as_inputs(ir_version: int) -> bool:
    """Before IR version 4 every initializer is an input too, and yet a constant."""
    return 0 < ir_version < 4


def is_control_flow(node: NodeProto) -> bool:
    return node.op_type in _CONTROL_FLOW and node.domain in STANDARD_DOMAINS


def subgraphs(node: NodeProto, path: GraphPath = ()) -> Iterator[Nested]:
    """The graphs in the attributes of a node that lies at `path`. Those of a list are named `branches[0]` and so on."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield Nested((*path, (first_output(node), attribute.name)), attribute.g, node)
        for position, graph in enumerate(attribute.graphs):
            yield Nested((*path, (first_output(node), f"{attribute.name}[{position}]")), graph, node)


def graphs_in(
    nodes: Iterable[NodeProto], path: GraphPath = (), *, only: Callable[[NodeProto], bool] | None = None
) -> Iterator[Nested]:
    """The subgraphs of some nodes at any depth, each before those inside it. `only` picks the nodes to enter."""
    for node in filter(only, nodes) if only else nodes:
        for nested in subgraphs(node, path):
            yield nested
            yield from graphs_in(nested.graph.node, nested.path, only=only)


def all_graphs(graph: GraphProto, *, only: Callable[[NodeProto], bool] | None = None) -> Iterator[Nested]:
    """A graph, and then `graphs_in` its nodes."""
    yield Nested((), graph, None)
    yield from graphs_in(graph.node, only=only)


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Each node, followed by those in its subgraphs."""
    for node in nodes:
        yield node
        for nested in subgraphs(node):
            yield from all_nodes(nested.graph.node)


class Dependence:
    """Which values of a graph depend on which. A node with subgraphs counts as one, which reads all that they do."""

    def __init__(self, graph: GraphProto) -> None:
        self._sources: dict[str, list[str]] = {}
        self._results: defaultdict[str, list[str]] = defaultdict(list)
        for node in graph.node:
            reads, outputs = node.input[:], [name for name in node.output if name]
            for _, body, _ in graphs_in([node]):
                reads += [name for inner in body.node for name in inner.input] + [info.name for info in body.output]
            self._sources.update(dict.fromkeys(outputs, reads))
            for name in reads:
                self._results[name] += outputs

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These values, and all that they are computed from."""
        return reached(names, self._sources.get) - {""}

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These values, and all that is computed from them."""
        return reached(filter(None, names), self._results.get)


def training_names(model: ModelProto) -> set[str]:
    """All that a model's `training_info` reads, updates or defines.

    Its graphs share their names with the main graph.
    """
    names: set[str] = set()
    for info in model.training_info:
        names.update(*[(entry.key, entry.value) for entry in (*info.initialization_binding, *info.update_binding)])
        for _, graph, _ in (*all_graphs(info.initialization), *all_graphs(info.algorithm)):
            names.update(given_names(graph), [output.name for output in graph.output])
            names.update(*[(*node.input, *node.output) for node in graph.node])
    return names - {""}
