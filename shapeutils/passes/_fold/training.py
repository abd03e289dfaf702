"""What a model's `training_info` needs of the main graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnx import ModelProto, helper

from shapeutils.passes._fold.graphs import Graph


def training_names(model: ModelProto) -> set[str]:
    """All that training reads, updates or defines. Its graphs share their names with the main graph."""
    names: set[str] = set()
    for info in model.training_info:
        names.update(*[(entry.key, entry.value) for entry in (*info.initialization_binding, *info.update_binding)])
        for graph in (*Graph(info.initialization).walk(), *Graph(info.algorithm).walk()):
            names.update(graph.names(), graph.outputs, *[node.input for node in graph.nodes])
    return names - {""}


@contextmanager
def weights_as_inputs(model: ModelProto) -> Iterator[None]:
    """The initializers that training changes are no constants, so they pass for inputs with a default meanwhile."""
    graph = model.graph
    bound = {
        entry.key for info in model.training_info for entry in (*info.initialization_binding, *info.update_binding)
    }
    bound -= {info.name for info in graph.input}
    weights = [tensor for tensor in graph.initializer if tensor.name in bound]
    graph.input.extend([helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in weights])
    yield
    for info in [info for info in graph.input if info.name in bound]:
        graph.input.remove(info)
