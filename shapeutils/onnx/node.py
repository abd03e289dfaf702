"""Inference for a single node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, numpy_helper

from shapeutils.engine.contents import small
from shapeutils.engine.graph import Graph
from shapeutils.engine.scope import Scope
from shapeutils.engine.start import to_dim
from shapeutils.engine.values import UNKNOWN, Tensor, Value, from_type, map_sizes, sizes_in, to_type
from shapeutils.errors import ShapeError
from shapeutils.geometry.context import Context
from shapeutils.onnx.dtypes import to_numpy_dtype
from shapeutils.onnx.protos import read_tensor, read_type
from shapeutils.onnx.reader import Reader
from shapeutils.onnx.registry import canonical
from shapeutils.symbolic import Dim
from shapeutils.types import DType, TensorType, ValueType

InputType = ValueType | TypeProto | None


def infer_node(
    node: NodeProto,
    input_types: Sequence[InputType] | Mapping[str, InputType],
    *,
    opset: int | Mapping[str, int],
    values: Mapping[str, Any] | Sequence[Any] | None = None,
) -> list[ValueType]:
    """The types of a node's outputs. Raises `ShapeError` if the inputs do not fit the operator.

    `input_types` and `values` go by position or by name; the outer values that a subgraph reads go by name. A value is
    an array, a `TensorProto`, or a list of integers and `Dim`s. `opset` is the version of the node's domain, or a
    version for each domain.
    """
    opsets = {canonical(node.domain): opset} if isinstance(opset, int) else {canonical(d): v for d, v in opset.items()}
    nodes = Reader(opsets).nodes([node])
    inputs = {name: _value(type_) for name, type_ in _by_name(node, input_types).items() if name and type_ is not None}
    for name, data in _by_name(node, values).items() if values else ():
        if data is not None:
            inputs[name] = _with_content(inputs.get(name, UNKNOWN), data)
    context = Context()
    context.symbols.taken.update(*[dim.names for value in inputs.values() for dim in sizes_in(value)])
    scope = Scope(Graph(nodes, (), ()), context)
    scope.enter({name: UNKNOWN for name in nodes[0].inputs if name} | inputs)
    for problem in scope.problems:
        if problem.kind != "no-rule":
            raise ShapeError(str(problem))
    elements = context.symbols.elements
    outputs = [scope.values.get(name, UNKNOWN) for name in nodes[0].outputs]
    if elements:
        outputs = [map_sizes(value, lambda dim: dim if elements.isdisjoint(dim.names) else None) for value in outputs]
    return [to_type(value) for value in outputs]


def _by_name(node: NodeProto, given: Mapping[str, Any] | Sequence[Any]) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    if len(given) > len(node.input):
        raise ShapeError(f"the node has {len(node.input)} inputs, not {len(given)}")
    return dict(zip(node.input, given))


def _value(type_: ValueType | TypeProto) -> Value:
    if isinstance(type_, TensorType):
        return Tensor(type_.dtype, type_.shape and tuple([to_dim(dim) for dim in type_.shape]), None, type_.sparse)
    if isinstance(type_, TypeProto):
        return read_type(type_)
    if not isinstance(type_, ValueType):
        raise ShapeError(f"an input type is a TensorType or the like, or a TypeProto, not a {type(type_).__name__}")
    return from_type(type_)


def _with_content(value: Value, data: Any) -> Tensor:
    dtype = value.dtype if isinstance(value, Tensor) else 0
    if isinstance(data, TensorProto):
        return read_tensor(data)
    array = np.asarray(data)
    if any(isinstance(element, Dim) for element in (array.flat if array.dtype == object else ())):
        content = tuple([e if isinstance(e, Dim) else int(e) for e in array.flat]) if small(array.shape) else None
        return Tensor(dtype or DType.INT64, array.shape, content if array.shape else (array.item(),))
    array = array.astype(to_numpy_dtype(dtype), copy=False) if dtype else array
    if small(array.shape) is None:
        return Tensor(dtype or numpy_helper.from_array(np.empty(0, array.dtype)).data_type, array.shape)
    return read_tensor(numpy_helper.from_array(array))
