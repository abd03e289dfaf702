"""Keeps folding off the weights that a model's `training_info` changes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnx import ModelProto, helper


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
