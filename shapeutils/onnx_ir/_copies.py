"""Parts of an onnx-ir model as protos, each with a snapshot of all that was read to make it.

A value has one name for good, whatever onnx-ir calls it. Annotations are left out, since rewrites leave them stale.
"""

from __future__ import annotations

from collections.abc import Sequence
from gc import get_referents
from typing import Generic, TypeVar

import onnx_ir as ir
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from shapeutils.errors import ModelError
from shapeutils.onnx.io.onnx_ir import Serializer
from shapeutils.onnx_ir._outline import tensor_for_inference
from shapeutils.onnx_ir._watch import Snapshot
from shapeutils.values.model import MAX_CONTENT

Proto = TypeVar("Proto", ModelProto, NodeProto, TensorProto)


class Names(dict[ir.Value, str]):
    def __missing__(self, value: ir.Value) -> str:
        self[value] = f"{value.name or ''}#{len(self)}"
        return self[value]


class Copy(Generic[Proto]):
    proto: Proto

    def __init__(self, names: Names) -> None:
        self.snapshot = Snapshot()
        self.defines: list[ir.Value] = []
        """The values that the part defines, those in its subgraphs too."""
        self._used: list[ir.Value] = []
        self._names = names

    @property
    def reads(self) -> list[ir.Value]:
        """The values that it needs from outside."""
        own = set(self.defines)
        return [value for value in self._used if value not in own]

    def _node(self, node: ir.Node) -> NodeProto:
        self.snapshot.add_node(node)
        self._used += [value for value in node.inputs if value is not None]
        self.defines += node.outputs
        outputs = [self._names[value] for value in node.outputs]
        if len(outputs) > 1:
            self.snapshot.add_probe(lambda: _omitted(node.outputs))
            for position in _omitted(node.outputs):
                outputs[position] = ""
            while not outputs[-1]:
                outputs.pop()
        inputs = ["" if value is None else self._names[value] for value in node.inputs]
        proto = NodeProto(op_type=node.op_type, domain=node.domain, input=inputs, output=outputs)
        if node.overload:
            proto.overload = node.overload
        proto.attribute.extend(map(self._attribute, node.attributes.values()))
        return proto

    def _attribute(self, attribute: ir.Attr) -> AttributeProto:
        kind, proto = attribute.type, AttributeProto(name=attribute.name, type=attribute.type.value)  # type: ignore[arg-type]
        if attribute.ref_attr_name:
            proto.ref_attr_name = attribute.ref_attr_name
        elif kind == ir.AttributeType.GRAPH:
            proto.g.CopyFrom(self._graph(attribute.value))
        elif kind == ir.AttributeType.GRAPHS:
            proto.graphs.extend(map(self._graph, attribute.value))
        elif kind == ir.AttributeType.TENSOR:
            self._watch_elements(attribute.value)
            proto.t.CopyFrom(Serializer(weights=False).tensor(attribute.value))
        else:
            ir.serde.serialize_attribute_into(proto, attribute)
        return proto

    def _graph(self, graph: ir.Graph) -> GraphProto:
        # A node that leaves shows in its own fields, so the length is enough to show one that comes.
        self.snapshot.add_probe(lambda: (len(graph), *map(tuple, (graph.inputs, graph.outputs))))
        self.snapshot.add(graph.initializers.data)
        self.defines += [*graph.inputs, *graph.initializers.values()]
        self._used.extend(graph.outputs)
        return GraphProto(
            name="graph",
            input=map(self._input, graph.inputs),
            initializer=map(self._initializer, graph.initializers.values()),
            node=map(self._node, graph),
            output=[ValueInfoProto(name=self._names[value]) for value in graph.outputs],
        )

    def _input(self, value: ir.Value) -> ValueInfoProto:
        self._watch_type(value)
        info = ValueInfoProto(name=self._names[value])
        if value.type is not None:
            ir.serde.serialize_type_into(info.type, value.type)
            if value.shape is not None:
                ir.serde.serialize_shape_into(info.type, value.shape)
        return info

    def _initializer(self, value: ir.Value) -> TensorProto:
        self._watch_type(value)
        self._watch_elements(value.const_value)
        proto = Serializer(weights=False, tensor_of=tensor_for_inference).initializer(value)
        if proto is None:
            raise ModelError(f"the initializer {value.name!r} has neither a tensor nor a dtype and a fixed shape")
        proto.name = self._names[value]
        return proto

    def _watch_type(self, value: ir.Value) -> None:
        self.snapshot.add(value)
        if value.const_value is not None and not value.is_graph_input():
            return
        type_: object = value.type
        while isinstance(type_, ir.TensorType | ir.SparseTensorType | ir.SequenceType | ir.OptionalType):
            self.snapshot.add(type_)
            type_ = type_.elem_type
        self.snapshot.add(*[dims for dims in get_referents(value.shape) if isinstance(dims, list)])

    def _watch_elements(self, tensor: ir.TensorProtocol | None) -> None:
        """A tensor shares the array from which it was made, and that can be written to."""
        if isinstance(tensor, ir.Tensor) and tensor.size <= MAX_CONTENT and hasattr(tensor.raw, "tobytes"):
            self.snapshot.add_probe(tensor.raw.tobytes)


class NodeCopy(Copy[NodeProto]):
    """A node with its subgraphs."""

    def __init__(self, node: ir.Node, names: Names) -> None:
        super().__init__(names)
        self.proto = self._node(node)


class ConstantCopy(Copy[TensorProto]):
    def __init__(self, value: ir.Value, names: Names) -> None:
        super().__init__(names)
        self.defines.append(value)
        self.proto = self._initializer(value)


class FrameCopy(Copy[ModelProto]):
    """A model's opsets, functions and inputs with their defaults: all but its nodes and constants."""

    def __init__(self, model: ir.Model, names: Names) -> None:
        super().__init__(names)
        self.snapshot.add_probe(
            lambda: (model.graph, model.ir_version, {**model.opset_imports}, {**model.functions}, [*model.graph.inputs])
        )
        self.proto = ModelProto(ir_version=model.ir_version)
        self.proto.opset_import.extend([helper.make_opsetid(*entry) for entry in model.opset_imports.items()])
        self.proto.functions.extend(map(self._function, model.functions.values()))
        self.in_functions = set(self.defines)
        taken = set()
        for value in model.graph.inputs:
            if value.name and value.name not in taken:  # options and nameless dims go by the names of inputs
                names[value] = value.name
                taken.add(value.name)
            elif names[value] in taken:
                names[value] += f"#{len(self.defines)}"
            self.defines.append(value)
            self.proto.graph.input.append(self._input(value))
            if value.is_initializer():
                self.proto.graph.initializer.append(self._initializer(value))

    def _function(self, function: ir.Function) -> FunctionProto:
        self.snapshot.add(function, function.attributes.data, *function.attributes.values())
        self.snapshot.add_probe(lambda: {**function.opset_imports})
        body, attributes = self._graph(function.graph), function.attributes.values()
        proto = FunctionProto(
            name=function.name,
            domain=function.domain,
            input=[info.name for info in body.input],
            output=[info.name for info in body.output],
            node=body.node,
            opset_import=[helper.make_opsetid(*entry) for entry in function.opset_imports.items()],
            attribute=[attribute.name for attribute in attributes if attribute.value is None],
            attribute_proto=[self._attribute(attribute) for attribute in attributes if attribute.value is not None],
        )
        if function.overload:
            proto.overload = function.overload
        return proto


def _omitted(outputs: Sequence[ir.Value]) -> list[int]:
    """The positions of the optional outputs that a node does not ask for. At least one output stays."""
    found = [i for i, value in enumerate(outputs) if value.name == "" and not (value.uses() or value.is_graph_output())]
    return found[1:] if len(found) == len(outputs) else found
