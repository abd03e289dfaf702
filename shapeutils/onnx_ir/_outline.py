"""An onnx-ir model as a proto for inference: no weights, and a name of its own for each value."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import onnx_ir as ir
from onnx import ModelProto, ValueInfoProto

from shapeutils.onnx.io.onnx_ir import Serializer
from shapeutils.values.model import MAX_CONTENT

_FUNCTIONS_HAVE_TYPES = 10
"""The first IR version with `value_info` in functions."""

_SIZE_DTYPES = ir.DataType.INT32, ir.DataType.INT64
_TAKE_SCALES = "Resize", "Upsample"


class Outline(NamedTuple):
    proto: ModelProto
    values: list[dict[str, ir.Value]]
    """By their names in the proto: the values of the main graph and its subgraphs, and then of each function."""
    constants: list[ir.Value]
    """The initializers that are no inputs, whose types are those of their tensors."""


def outline(model: ir.Model) -> Outline:
    groups = [list(_graphs(graph)) for graph in (model.graph, *[f.graph for f in model.functions.values()])]
    initializers = [value for graphs in groups for graph in graphs for value in graph.initializers.values()]
    values = [_by_unique_name(graphs) for graphs in groups]
    names = {value: name for named in values for name, value in named.items() if value.name != name}
    version = max(model.ir_version, _FUNCTIONS_HAVE_TYPES) if model.functions else model.ir_version
    proto = Serializer(weights=False, names=names, tensor_of=tensor_for_inference).model(model, version)
    for function in proto.functions:  # an input gets a type only if it has an entry
        declared = {info.name for info in function.value_info}
        function.value_info.extend([ValueInfoProto(name=name) for name in function.input if name not in declared])
    return Outline(proto, values, [value for value in initializers if not value.is_graph_input()])


def _graphs(graph: ir.Graph) -> Iterator[ir.Graph]:
    yield graph
    for node in graph:
        for attribute in node.attributes.values():
            if attribute.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS) and not attribute.is_ref():
                for inner in [attribute.value] if attribute.type == ir.AttributeType.GRAPH else attribute.value:
                    yield from _graphs(inner)


def _by_unique_name(graphs: list[ir.Graph]) -> dict[str, ir.Value]:
    """onnx-ir links values by identity, so between passes two may share a name. Initializers keep theirs."""
    named = {name: value for graph in graphs[::-1] for name, value in graph.initializers.items()}
    defined = [value for graph in graphs for value in (*graph.inputs, *[x for node in graph for x in node.outputs])]
    taken = {*named, *[value.name for value in defined]}
    fresh = (name for n in count() if (name := f"value_{n}") not in taken)
    for value in defined:
        is_omitted = not value.name and not value.uses() and not value.is_graph_output() and value.producer()
        if not is_omitted and not value.is_initializer():
            named[value.name if value.name and value.name not in named else next(fresh)] = value
    return named


def tensor_for_inference(value: ir.Value) -> ir.TensorProtocol | None:
    """An initializer's tensor in memory, or None if inference is to get only its type."""
    tensor = value.const_value
    if tensor is None or type(tensor) in (ir.Tensor, ir.serde.TensorProtoTensor):
        return tensor
    if _may_hold_sizes(value, tensor):
        with suppress(Exception):  # onnx-ir refuses links and short files, and a lazy tensor may raise anything
            return ir.Tensor(tensor.numpy().copy(), tensor.dtype)
    return None


def _may_hold_sizes(value: ir.Value, tensor: ir.TensorProtocol) -> bool:
    if tensor.size > MAX_CONTENT or tensor.dtype == ir.DataType.STRING:
        return False
    is_scales = any(node.op_type in _TAKE_SCALES and position > 0 for node, position in value.uses())
    return tensor.dtype in _SIZE_DTYPES or not tensor.shape.rank() or is_scales
