"""Shapes for the TensorFlow graph, before tf2onnx reads it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from shapeutils.algebra import read_shape
from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.tensorflow.graph.reader import Reliance
from shapeutils.tensorflow.inference import analyze, refine_shapes
from shapeutils.tf2onnx._dim_names import remember_names
from shapeutils.values.model import MAX_CONTENT

_log = logging.getLogger(__package__)

_CHOICES = ("If", "StatelessIf", "Case", "StatelessCase")
_FIXED_SIZES = "shapeutils_fixed_sizes"
_RELIANCE = Reliance(opaque_shapes=True)
"""Where we have no rule, tf2onnx converts by the graph's own shapes, `shape_override` among them. So they stand."""
_WIDEST_ELEMENT = 8  # bytes


def graphs_from_tf(
    original: Callable[..., Any],
    tf_graph: Any,
    input_names: Any,
    output_names: Any,
    shape_override: Mapping[str, Any] | None = None,
    const_node_values: Any = None,
    ignore_default: Any = None,
    use_default: Any = None,
) -> Any:
    """Takes the names out of `shape_override`, and gives `infer_shape` a graph whose constants can be trusted."""
    given = {name: read_shape(shape) for name, shape in (shape_override or {}).items()}
    plain = {name: dims and [d if type(d) is int and d >= 0 else None for d in dims] for name, dims in given.items()}
    tf_graph = _with_small_constants(tf_graph, const_node_values or {})
    graph, subgraphs = original(
        tf_graph, input_names, output_names, plain, const_node_values, ignore_default, use_default
    )
    remember_names(graph, given)
    for node in graph.inputs:
        setattr(node, _FIXED_SIZES, _fixed_sizes(graph, node))
    return graph, subgraphs


def has_tensorflows_inputs(graph: Any) -> bool:
    """Whether a graph of tf2onnx's came from TensorFlow, and its inputs still have the sizes that they had there."""
    return all(getattr(node, _FIXED_SIZES, None) == _fixed_sizes(graph, node) for node in graph.inputs)


def _fixed_sizes(graph: Any, node: Any) -> list[int]:
    """An input's constant dims. They are sorted, since `inputs_as_nchw` moves them."""
    return sorted(dim for dim in read_shape(graph.get_shape(node.output[0])) or () if type(dim) is int and dim >= 0)


def _with_small_constants(graph: Any, set_aside: Mapping[str, bytes]) -> Any:
    """`large_model` empties constants above 1000 bytes, which then read as zeros. Refills those that we read."""
    small = {name: data for name, data in set_aside.items() if len(data) <= MAX_CONTENT * _WIDEST_ELEMENT}
    if not small:
        return graph
    tf, graph_def = import_extra("tensorflow"), graph.as_graph_def(add_shapes=True)
    for node in graph_def.node:
        if node.name in small:
            node.attr["value"].tensor.tensor_content = small[node.name]
    with tf.Graph().as_default() as refilled:
        tf.import_graph_def(graph_def, name="")
    return refilled


def infer_shape(original: Callable[..., Any], tf_graph: Any, shape_override: Mapping[str, Any] | None) -> Any:
    """tf2onnx would copy one input's shape onto the other at each Merge, and fold `tf.shape` with the result."""
    tf2onnx = import_extra("tf2onnx")
    for name, shape in (shape_override or {}).items():
        tf_graph.get_tensor_by_name(name).set_shape(shape)
    if shape_override:
        tf2onnx.tf_loader.tf_reload_graph(tf_graph)  # raises, as in tf2onnx, if the graph cannot take these shapes
    _guess_scalars(tf_graph)
    try:
        # The copy lets TensorFlow spread the overrides through the operators that we have no rule for.
        graph = refine_shapes(tf2onnx.tf_loader.tf_reload_graph(tf_graph), _RELIANCE)
    except Exception as error:
        _log.warning("the TensorFlow graph is left to tf2onnx's inference, since ours failed: %s", error)
        return original(tf_graph, shape_override)
    try:
        return _with_guessed_ranks(original, graph)
    except Exception as error:
        _log.debug("tf2onnx's guesses do not fit the graph: %s", error)
        return graph


def _guess_scalars(graph: Any) -> None:
    """tf2onnx takes an input of unknown rank for a scalar, with a warning. Raises if the graph then cannot run."""
    tf2onnx = import_extra("tf2onnx")
    inputs = [op for op in graph.get_operations() if op.type == "Placeholder"]
    changed = [op.outputs[0] for op in inputs if tf2onnx.shape_inference.infer_shape_for_op(op)]
    scalars = [x.name for x in changed if x.shape.rank == 0]
    if not scalars:
        return
    try:
        guessed = tf2onnx.tf_loader.tf_reload_graph(graph)
        # TensorFlow's shape functions miss some faults. One that the graph has at any rank is not the guess's.
        regardless = {problem.node for problem in analyze(guessed, inputs=dict.fromkeys(scalars)).problems}
        for problem in analyze(guessed).problems:
            if problem.kind in ("contradiction", "invalid") and problem.node not in regardless:
                raise ShapeError(str(problem))
    except ValueError as error:
        raise ShapeError(
            f"tf2onnx takes an input of unknown rank for a scalar, which the graph refuses: give {', '.join(scalars)} "
            f"a shape, with `shape_override` or `--inputs`. The cause: {error}"
        ) from error


def _with_guessed_ranks(guess: Callable[..., Any], graph: Any) -> Any:
    """Where no rank is proved, tf2onnx's guess stands: most of its handlers need one. Its dims would be folded."""
    tf2onnx = import_extra("tf2onnx")
    reload = tf2onnx.tf_loader.tf_reload_graph
    unranked = {name for names in tf2onnx.shape_inference.check_shape_for_tf_graph(graph).values() for name in names}
    unranked -= _of_varying_rank(graph)
    if not unranked:
        return graph
    guessed, ranked = guess(reload(graph), None), reload(graph)
    for name in unranked:
        if (rank := guessed.get_tensor_by_name(name).shape.rank) is not None:
            ranked.get_tensor_by_name(name).set_shape([None] * rank)
    return refine_shapes(reload(ranked), _RELIANCE)


def _of_varying_rank(graph: Any) -> set[str]:
    """The outputs of branches that differ in rank, and the unranked tensors that come of them."""
    found: set[str] = set()
    ops = [
        op
        for op in graph.get_operations()
        if op.type in _CHOICES or (op.type == "Merge" and len({x.shape.rank for x in op.inputs} - {None}) > 1)
    ]
    while ops:
        for tensor in ops.pop().outputs:
            if tensor.shape.rank is None and tensor.name not in found:
                found.add(tensor.name)
                ops += tensor.consumers()
    return found
