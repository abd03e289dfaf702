"""Shapes and dtypes for the nodes that tf2onnx makes, as its lists of ints with -1 for an unknown dim."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Sequence
from typing import Any

from onnx import NodeProto, TensorProto, defs, helper

from shapeutils.algebra import UNKNOWN, merge_shapes, read_shape
from shapeutils.errors import ShapeError
from shapeutils.onnx.node import infer_node
from shapeutils.types import SequenceType, TensorType, ValueType

_log = logging.getLogger(__package__)

_Shape = list[int] | None


def infer_outputs(
    original: Callable[..., Any],
    node: Any,
    opset_version: int,
    input_shapes: Sequence[Any],
    input_dtypes: Sequence[Any],
    initializers: Sequence[TensorProto] | None = None,
) -> tuple[list[_Shape] | None, list[int] | None]:
    """tf2onnx answers where we cannot: it also asks about nodes that are half built, or whose inputs are stale."""
    try:
        types = _infer(node, opset_version, input_shapes, input_dtypes, initializers or ())
    except Exception as error:
        _log.debug("node %r (%s) is left to tf2onnx: %s", node.name, node.type, error)
        types = [TensorType(0, None)] * len(node.output)
    shapes = [_plain(type_.shape) if isinstance(type_, TensorType) else None for type_ in types]
    dtypes = [int(type_.dtype) if isinstance(type_, TensorType) else 0 for type_ in types]
    if None in shapes or 0 in dtypes:
        their_shapes, their_dtypes = original(node, opset_version, input_shapes, input_dtypes, initializers)
        if their_shapes and their_dtypes:
            shapes = [theirs if ours is None else ours for ours, theirs in zip(shapes, their_shapes)]
            dtypes = [ours or theirs for ours, theirs in zip(dtypes, their_dtypes)]
    return shapes, dtypes


def update_outputs(original: Callable[..., None], self: Any, node: Any, override: bool = False) -> None:
    """An inferred shape adds to the one that an output has. tf2onnx would keep the old one, however vague."""
    before = {name: self.get_shape(name) for name in node.output if name and self.get_shape(name) is not None}
    for name in before:
        self.set_shape(name, None)
    try:
        original(self, node, override)
    finally:
        for name, old in before.items():
            new = self.get_shape(name)
            if new is None or not override:
                # A node that is still to be converted is TensorFlow's, though ONNX may have an operator of its name.
                self.set_shape(name, _refined(old, new) if node.skip_conversion else old)


def _refined(old: Any, new: _Shape) -> Any:
    try:
        return merge_shapes(new, old)
    except ShapeError:
        return old


def _infer(
    node: Any, opset: int, shapes: Sequence[Any], dtypes: Sequence[Any], constants: Sequence[TensorProto]
) -> list[ValueType]:
    schema = defs.get_schema(node.type, opset)
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise ShapeError(f"ONNX's {node.type} does not take {len(node.input)} inputs")
    graph = node.graph
    types = {name: _type(graph.get_dtype(name), graph.get_shape(name)) for name in node.get_implicit_inputs()}
    types.update(zip(node.input, map(_type, dtypes, shapes)))
    return infer_node(_proto(node), types, opset=opset, values={tensor.name: tensor for tensor in constants})


def _proto(node: Any) -> NodeProto:
    """`node.op` lags behind the node until tf2onnx writes the graph."""
    proto = helper.make_node(node.type, node.input, node.output, node.name)
    bodies = node.get_body_graphs() or {}
    proto.attribute.extend(attribute for name, attribute in node.get_onnx_attrs().items() if name not in bodies)
    for name, body in bodies.items():
        # make_graph prunes the graph, so it gets a copy; the graph around it is only read.
        own = copy.deepcopy(body, {id(node.graph): node.graph})
        proto.attribute.append(helper.make_attribute(name, own.make_graph("")))
    return proto


def _type(dtype: Any, shape: Any) -> ValueType:
    dims: Any = read_shape(shape)
    if hasattr(dtype, "dtype") and not hasattr(dtype, "__index__"):  # tf2onnx.utils.SeqType
        return SequenceType(TensorType(dtype.dtype, dims))
    return TensorType(int(dtype or 0), dims)


def _plain(shape: Sequence[object] | None) -> _Shape:
    return None if shape is None else [dim if isinstance(dim, int) else UNKNOWN for dim in shape]
