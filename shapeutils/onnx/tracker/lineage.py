"""What each value of an edited model is computed from, which decides how long a made-up symbol keeps its name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from shapeutils.onnx.edit.graphs import EditedGraph
from shapeutils.onnx.tracker.symbol_names import Meaning, ValueId


def sources(main: EditedGraph, value: ValueId) -> Iterator[ValueId]:
    """The values on which this one depends directly."""
    graph, name = _graph_of(main, value), value[1]
    if entry := graph.writers.get(name):
        yield from _resolved(graph, entry.inputs)
        for body in entry.subgraphs:
            yield from _resolved(body, body.outputs)
    elif graph.owner and name in graph.inputs:
        yield graph.owner.graph.path, graph.owner.node.key


def computation(main: EditedGraph, value: ValueId, *, is_repeatable: bool) -> Meaning:
    """The meaning of the node that computes a value.

    Two repeatable nodes have one meaning if their operators, attributes and input names are equal.
    """
    graph = _graph_of(main, value)
    entry = graph.writers.get(value[1])
    if entry is None or not is_repeatable or not any(entry.inputs):
        return Meaning(value, [value])
    proto = entry.proto
    attributes = tuple([attribute.SerializeToString() for attribute in proto.attribute])
    key = value[0], proto.domain, proto.op_type, attributes, tuple(entry.inputs), len(proto.output)
    return Meaning(key, [*_resolved(graph, entry.inputs)])


def _graph_of(main: EditedGraph, value: ValueId) -> EditedGraph:
    graph = main
    for key, attribute in value[0]:
        owner = graph.writers.get(key) or next(
            entry for entry in graph.entries if entry.subgraphs and not entry.defined
        )
        graph = next((body for body in owner.subgraphs if body.attribute == attribute), graph)
    return graph


def _resolved(graph: EditedGraph, names: Iterable[str]) -> Iterator[ValueId]:
    return ((home.path, name) for name in names if name and (home := graph.find(name)))
