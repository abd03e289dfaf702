"""Keeps a folded model acceptable to onnx's own inference, which `onnx.checker` and the runtimes' loaders run.

That inference is wrong or too strict at a few nodes, such as a TopK of 0 elements, but only once it knows their inputs.
"""

from __future__ import annotations

from copy import deepcopy
from math import prod

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, checker, shape_inference

from shapeutils import Editor, GraphView
from shapeutils.passes._fold.dim_names import dims_in
from shapeutils.passes._fold.preparing import shaped

_MOST_READ = 1024
"""Inference reads the elements of no larger tensor."""


def rejection(model: ModelProto) -> str | None:
    """Why onnx's strict inference rejects a model, if it does."""
    try:
        shape_inference.infer_shapes(_without_weights(model), check_type=True, strict_mode=True)
    except (shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError) as error:
        return str(error).strip()
    return None


def withhold_shapes(model: ModelProto, original: ModelProto) -> str | None:
    """Takes shapes out of the annotations until the model is accepted. Returns the `rejection` if it never is."""
    main = Editor(model).graph
    for type_ in filter(None, [shaped(info.type) for graph in main.walk() for info in graph.proto.value_info]):
        type_.ClearField("shape")
    if not rejection(model):
        return None
    # The inputs and outputs of some graphs need their ranks, so those go last, and only if they are new.
    for info in (*model.graph.output, *_of_subgraphs(main)):
        for dim in dims_in(info.type):
            dim.ClearField("dim_value")
    if not rejection(model):
        return None
    editor = Editor(deepcopy(original))
    editor.sort_nodes()
    editor.make_names_unique()
    ranked = {info.name for info in _of_subgraphs(editor.graph) if shaped(info.type)}
    for type_ in filter(None, [shaped(info.type) for info in _of_subgraphs(main) if info.name not in ranked]):
        type_.ClearField("shape")
    return rejection(model)


def _of_subgraphs(main: GraphView) -> list[ValueInfoProto]:
    """Their inputs and outputs."""
    graphs = [graph.proto for graph in main.walk() if graph.owner]
    return [info for graph in graphs for info in (*graph.input, *graph.output)]


def _without_weights(model: ModelProto) -> ModelProto:
    """A copy that is quick to serialise, and is below 2 GB."""
    graph = model.graph
    tensors = [
        tensor
        if prod(tensor.dims) <= _MOST_READ
        else TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        for tensor in graph.initializer
    ]
    fields = {name: getattr(graph, name) for name in ("node", "input", "output", "value_info", "sparse_initializer")}
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=GraphProto(initializer=tensors, **fields),
    )
