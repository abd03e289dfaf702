"""The types that a model's own annotations state."""

from __future__ import annotations

from collections.abc import Callable

from onnx import ModelProto, TensorShapeProto, TypeProto

from shapeutils.engine.checker import GraphPath
from shapeutils.engine.observed import names_in
from shapeutils.errors import ShapeError
from shapeutils.runtime.graphs import annotations, walk
from shapeutils.symbolic import Size, is_placeholder, parse_dim, symbol
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType, ValueType


def declared_types(model: ModelProto) -> dict[GraphPath, dict[str, ValueType]]:
    """For each graph, the annotated values. A dim's text is a formula unless it is the name of an input's dim."""
    inputs = {info.name: _read(info.type, symbol) for info in model.graph.input}
    names = {name for type_ in inputs.values() for name in names_in(type_)}

    def size(text: str) -> Size:
        try:
            return symbol(text) if text in names else parse_dim(text)
        except ShapeError:
            return symbol(text)

    types: dict[GraphPath, dict[str, ValueType]] = {}
    for path, graph, _ in walk(model.graph):
        types[path] = {info.name: _read(info.type, size) for info in annotations(graph)}
    types[()] |= inputs
    return types


def _read(proto: TypeProto, size: Callable[[str], Size]) -> ValueType:
    match proto.WhichOneof("value"):
        case "sequence_type":
            return SequenceType(_read(proto.sequence_type.elem_type, size))
        case "optional_type":
            return OptionalType(_read(proto.optional_type.elem_type, size))
        case "map_type":
            return MapType(proto.map_type.key_type, _read(proto.map_type.value_type, size))
    tensor = proto.sparse_tensor_type if proto.HasField("sparse_tensor_type") else proto.tensor_type
    dims = tuple(_dim(dim, size) for dim in tensor.shape.dim)
    return TensorType(tensor.elem_type, dims if tensor.HasField("shape") else None)


def _dim(dim: TensorShapeProto.Dimension, size: Callable[[str], Size]) -> Size | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if is_placeholder(dim.dim_param) else size(dim.dim_param)
