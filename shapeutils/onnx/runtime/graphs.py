"""The graphs of a model that a check looks into, and their types: inferred, declared, or removed for a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set

from onnx import GraphProto, ModelProto, NodeProto, TypeProto

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.observed import names_in
from shapeutils.engine.scope import GraphPath
from shapeutils.errors import ShapeError
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.walk import Nested, all_graphs, is_control_flow, subgraphs
from shapeutils.symbolic import Dim, Size, parse_dim
from shapeutils.types import OptionalType, TensorType, ValueType, map_dims
from shapeutils.values.model import to_type


def bodies(node: NodeProto, path: GraphPath) -> Iterable[Nested]:
    """The branches or the body of a node. Those of a contrib operator are not looked into."""
    return subgraphs(node, path) if is_control_flow(node) else ()


def walk(graph: GraphProto) -> Iterable[Nested]:
    """A graph and the `bodies` in it, at any depth."""
    return all_graphs(graph, only=is_control_flow)


def types_by_graph(analysis: Analysis) -> dict[GraphPath, Mapping[str, ValueType]]:
    return {(): analysis, **analysis.subgraphs}


def forget_annotations(graph: GraphProto, owner: NodeProto | None) -> None:
    """Removes all that onnxruntime can do without. It would refuse a stale dtype and allocate by a stale shape."""
    del graph.value_info[:]
    op = "" if owner is None else owner.op_type
    made = {name for node in graph.node for name in node.output}
    for info in graph.output:
        if op == "Scan":  # its kernel insists on a rank
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
        elif info.name in made:
            info.ClearField("type")
        else:
            forget_shape(info.type)
    if owner is not None:
        # Loop's kernel reads from the declarations whether the counter and the condition are scalars or vectors.
        for info in graph.input[2 if op == "Loop" else 0 :]:
            forget_shape(info.type)


def forget_shape(type_: TypeProto) -> None:
    while (kind := type_.WhichOneof("value")) in ("sequence_type", "optional_type"):
        type_ = type_.sequence_type.elem_type if kind == "sequence_type" else type_.optional_type.elem_type
    if type_.HasField("tensor_type"):
        type_.tensor_type.ClearField("shape")


def declared_types(model: ModelProto) -> dict[GraphPath, dict[str, ValueType]]:
    """For each graph, the annotated values. A dim's text is a formula unless it is the name of an input's dim."""
    inputs = {info.name: _sure(to_type(read_type(info.type)), set()) for info in model.graph.input}
    names = set(names_in(*inputs.values()))

    def formula(dim: Dim) -> Size:
        try:
            return dim if dim.name is None or dim.name in names else parse_dim(dim.name)
        except ShapeError:
            return dim

    types: dict[GraphPath, dict[str, ValueType]] = {}
    for path, graph, _ in walk(model.graph):
        infos = [info for info in (*graph.value_info, *graph.output, *graph.input) if info.type.WhichOneof("value")]
        types[path] = {info.name: _sure(map_dims(to_type(read_type(info.type)), formula), names) for info in infos}
    types[()] |= inputs
    return types


def _sure(type_: ValueType, names: Set[str]) -> ValueType:
    """Files name dims that differ from one element of a sequence to the next, so there only `names` count."""
    if isinstance(type_.element if isinstance(type_, OptionalType) else type_, TensorType):
        return type_
    return map_dims(type_, lambda dim: dim if dim.names <= names else None)
