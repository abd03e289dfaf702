"""The functions of `onnx.shape_inference` for one node and for one function, with onnx's signatures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from onnx import (
    IR_VERSION,
    AttributeProto,
    FunctionProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    defs,
)

from shapeutils.engine.graph import Node
from shapeutils.onnx.annotations.constraints import constraint_fault
from shapeutils.onnx.annotations.wire import spell
from shapeutils.onnx.errors import InvalidNodeError, MissingInputError, also_as_onnx_errors
from shapeutils.onnx.node import infer_alone, input_value, names_in
from shapeutils.onnx.read.functions import FunctionCall
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.read.reader import Reader, versions
from shapeutils.onnx.read.signatures import installed_schema
from shapeutils.onnx.read.source import ReaderSource
from shapeutils.onnx.registry import canonical
from shapeutils.values.model import Value, map_sizes, to_type


def infer_node_outputs(
    schema: defs.OpSchema,
    node: NodeProto,
    input_types: Mapping[str, TypeProto],
    input_data: Mapping[str, TensorProto] | None = None,
    input_sparse_data: Mapping[str, SparseTensorProto] | None = None,
    opset_imports: Iterable[OperatorSetIdProto] | None = None,
    ir_version: int = IR_VERSION,
) -> dict[str, TypeProto]:
    """The type of each output of a node, by name. It stands in for `onnx.shape_inference.infer_node_outputs`.

    The schema gives the operator's version, and `opset_imports` those for its subgraphs. A size that no formula gives
    has no name. No shape depends on `input_sparse_data` or `ir_version`.
    """
    for name in filter(None, node.input):
        if name not in input_types:
            raise MissingInputError(f"the node's input {name!r} is not in input_types")
    opsets, domain = versions(opset_imports or ()), canonical(schema.domain)
    imported = installed_schema(schema.domain, schema.name, opsets.get(domain, 0))
    if imported is None or imported.since_version != schema.since_version:
        opsets[domain] = schema.since_version
    if canonical(node.domain) != domain or node.op_type != schema.name:  # as in onnx, the schema decides
        node = NodeProto.FromString(node.SerializeToString())
        node.domain, node.op_type = domain, schema.name
    with also_as_onnx_errors():
        (bound,) = Reader(opsets, ReaderSource(needs_imports=False)).nodes([node])
        data = input_data or {}
        inputs = [input_value(input_types.get(name), data.get(name)) if name else None for name in bound.inputs]
        outputs = _outputs(bound, inputs)
    values = {
        name: value for name, value in zip((*bound.inputs, *bound.outputs), (*inputs, *outputs)) if name and value
    }
    if fault := constraint_fault(node, schema, values):
        raise InvalidNodeError(f"{bound.title}: {fault}")
    return {name: proto for name, proto in zip(bound.outputs, _protos(outputs, inputs)) if name}


def infer_function_output_types(
    function: FunctionProto, input_types: Sequence[TypeProto], attributes: Sequence[AttributeProto]
) -> list[TypeProto]:
    """The types of a call's outputs. It stands in for `onnx.shape_inference.infer_function_output_types`.

    An empty `TypeProto` is an input that is left out, or an output whose type is unknown.
    """
    call = NodeProto(op_type=function.name, output=function.output, attribute=attributes)
    given = list(zip(function.input, input_types))
    names = [name if type_.WhichOneof("value") else "" for name, type_ in given]
    with also_as_onnx_errors():
        inputs = [input_value(type_) if name else None for name, (_, type_) in zip(names, given)]
        node = Node(FunctionCall(Reader({}).function_body, function, call), names, function.output[:], function.name)
        return _protos(_outputs(node, inputs), inputs)


def _outputs(node: Node, inputs: Sequence[Value | None]) -> list[Value]:
    outputs, made_up = infer_alone(node, inputs)
    return [map_sizes(value, lambda dim: dim if dim.names.isdisjoint(made_up) else None) for value in outputs]


def _protos(outputs: Sequence[Value], inputs: Sequence[Value | None]) -> list[TypeProto]:
    input_names, protos = names_in(inputs), [TypeProto() for _ in outputs]
    for value, proto in zip(outputs, protos):
        if not write_type(to_type(value), proto, lambda dim: spell(dim, input_names)):
            proto.Clear()
    return protos
