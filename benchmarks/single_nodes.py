"""Times `infer_node` and onnx's `infer_node_outputs` on the same protos. Each probe is for a process of its own."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper

import shapeutils
from benchmarks import models
from benchmarks.builder import OPSET
from benchmarks.contenders import load_shapeutils, stripped
from benchmarks.measure import timed
from shapeutils.onnx.walk import subgraphs


class Call(NamedTuple):
    node: NodeProto
    types: dict[str, TypeProto]
    data: dict[str, TensorProto]


def _seconds_a_call(calls: list[Call], opset: int) -> tuple[float, float]:
    load_shapeutils()
    infer_node, infer_node_outputs = shapeutils.infer_node, onnx.shape_inference.infer_node_outputs
    schemas = [onnx.defs.get_schema(call.node.op_type, opset) for call in calls]

    def ours() -> None:
        for node, types, data in calls:
            infer_node(node, types, opset=opset, values=data)

    def theirs() -> None:
        for schema, call in zip(schemas, calls):
            infer_node_outputs(schema, *call)

    return timed(ours)[0] / len(calls), timed(theirs)[0] / len(calls)


def _mix(n: int) -> list[tuple[NodeProto, list[list[int | str]], dict[str, TensorProto]]]:
    """Nodes, each with the shapes of its float inputs and the values of its other inputs. `n` goes into every shape."""
    x: list[int | str] = ["batch", n, 64]
    image: list[int | str] = ["batch", 3, n, 32]

    def case(op: str, shapes: list[Any], *values: list[int], **attributes: Any) -> Any:
        names = [f"x{index}" for index in range(len(shapes) + len(values))]
        data = {k: helper.make_tensor(k, TensorProto.INT64, [len(v)], v) for k, v in zip(names[len(shapes) :], values)}
        return helper.make_node(op, names, ["y"], **attributes), shapes, data

    return [
        case("Relu", [x]),
        case("Add", [x, [64]]),
        case("MatMul", [x, [64, 16]]),
        case("Transpose", [x], perm=[0, 2, 1]),
        case("Concat", [x, x], axis=1),
        case("Cast", [x], to=TensorProto.FLOAT16),
        case("ReduceMean", [x], axes=[-1]),
        case("Reshape", [x], [0, 0, 8, 8]),
        case("Slice", [x], [1], [-1], [1]),
        case("Gather", [x], [0, 2], axis=1),
        case("Conv", [image, [8, 3, 3, 3]], pads=[1] * 4, strides=[2, 2]),
        case("MaxPool", [image], kernel_shape=[2, 2], strides=[2, 2]),
    ]


def mixed(rounds: int, new_shapes: bool) -> tuple[float, float]:
    """Twelve operators in turn."""
    calls = []
    for index in range(rounds):
        for node, shapes, data in _mix(8 + index * new_shapes):
            types = {k: helper.make_tensor_type_proto(TensorProto.FLOAT, s) for k, s in zip(node.input, shapes)}
            types |= {k: helper.make_tensor_type_proto(v.data_type, v.dims) for k, v in data.items()}
            calls.append(Call(node, types, data))
    return _seconds_a_call(calls, OPSET)


def annotated(path: Path | None) -> ModelProto:
    return shapeutils.infer_shapes(stripped(path) if path else models.decoder())


def walked(model: ModelProto) -> tuple[float, float]:
    """The ai.onnx nodes of an annotated model in order, each with the int64 constants that it reads."""
    graph = model.graph
    types = {info.name: info.type for info in (*graph.input, *graph.value_info, *graph.output)}
    types |= {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
    tensors = {t.name: t for t in graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    data = {name: t for name, t in tensors.items() if t.data_type == TensorProto.INT64 and not t.data_location}
    calls = [
        Call(node, {x: types[x] for x in node.input}, {x: data[x] for x in node.input if x in data})
        for node in graph.node
        if not node.domain and types.keys() >= {*node.input} and not any(subgraphs(node))
    ]
    return _seconds_a_call(calls, next(entry.version for entry in model.opset_import if not entry.domain))
