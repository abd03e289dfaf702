"""Conds whose branches differ in shape, and the operators that come with them and that tf2onnx cannot convert."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from shapeutils.reconcile import reconcile_cond
from shapeutils.tf2onnx._cases import lower_cases

_REDUCTIONS = ("All", "Any", "Max", "Mean", "Min", "Prod", "Sum")


def cond_outputs(_: object, self: Any, cond_context: Any) -> tuple[list[Any], list[Any]]:
    return reconcile_cond(self.g, cond_context, "join")


def rewrite_cond(original: Callable[..., Any], g: Any, ops: Sequence[Any]) -> Any:
    for node in [node for node in ops if _reduces_all_axes(node)]:
        _flatten_input(g, node)
    for node in [node for node in ops if node.type == "Rank"]:
        _lower_rank(g, node)
    if any(node.type == "_SwitchN" for node in ops):
        lower_cases(g)
    return original(g, g.get_nodes())


def _reduces_all_axes(node: Any) -> bool:
    """For a tensor of unknown rank, `tf.reduce_sum(x)` is `Sum(x, Range(0, Rank(x), 1))`."""
    if node.type not in _REDUCTIONS or node.skip_conversion or node.get_attr_value("keep_dims", 0):
        return False
    axes = node.inputs[1]
    if axes.type != "Range":
        return False
    start, limit, step = axes.inputs
    bounds = [bound.get_tensor_value() for bound in (start, step) if bound.is_const()]
    return bounds == [0, 1] and limit.type == "Rank" and limit.input == node.input[:1]


def _flatten_input(graph: Any, node: Any) -> None:
    """Most ONNX reductions need constant axes, and with them the result is a scalar for all to see."""
    shape, axes = (graph.make_const(node.child_name(), np.array([n], np.int64)).output[0] for n in (-1, 0))
    flat = graph.make_node("Reshape", [node.input[0], shape], op_name_scope=node.name)
    graph.replace_inputs(node, [flat.output[0], axes])
    graph.set_shape(node.output[0], [])


def _lower_rank(graph: Any, node: Any) -> None:
    """TensorFlow folds Rank away unless the rank varies. It is the length of the shape."""
    shape = graph.make_node("Shape", node.input, shapes=[[-1]], dtypes=[TensorProto.INT64], op_name_scope=node.name)
    rank = graph.make_node("Size", shape.output, op_name_scope=node.name)
    graph.remove_node(node.name)
    graph.make_node("Cast", rank.output, {"to": TensorProto.INT32}, outputs=node.output, name=node.name)
