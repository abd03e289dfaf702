"""Refuses a node whose types show that it would mix the rows of the batch. The next guess is then tried."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import NoReturn

from onnx import NodeProto

from shapeutils import Dim, DType
from shapeutils.passes._unfreeze.changes import refuse, text
from shapeutils.passes._unfreeze.producers import BROADCASTING
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import batch_in

_DATA = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)
"""Integers and booleans may be bookkeeping, which rightly looks at all rows: the longest length, or "all are done"."""
_RECURRENT = ("RNN", "GRU", "LSTM", "DynamicQuantizeLSTM")
_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
_LAYER_NORMS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
_ALONG_ONE_AXIS = {"ArgMax": 0, "ArgMin": 0, "TopK": -1, "LpNormalization": -1}
_BATCH_FIRST = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "InstanceNormalization", "GroupNormalization")


def check_rows(graph: Rebuilder, node: NodeProto) -> None:
    """For a node that has just been added."""
    if not graph.new_dims.batches or not node.input:
        return
    x, dims = node.input[0], graph.shape(node.input[0]) or ()
    if dims and Origin.INPUTS in graph.source(x) and (graph.tracker.dtype(x) in _DATA or "Reduce" not in node.op_type):
        for axis in _working_axes(graph, node, len(dims)):
            if -len(dims) <= axis < len(dims) and batch_in(graph, dims[axis]):
                role = "its time axis" if node.op_type in _RECURRENT else f"axis {axis}, which it works along"
                _refuse(node, f"{x!r} would be {text(dims)}, with the batch on {role}")
    for name in [name for name in node.output if Origin.INPUTS in graph.source(name)]:
        _check_value(graph, node, name)


def check_output(graph: Rebuilder, name: str) -> None:
    dims, node = graph.shape(name) or (), graph.tracker.node(name)
    if node and len(dims) > 1 and batch_in(graph, dims[-1]) not in (None, dims[-1]):
        _refuse(node, f"the output {name!r} would be {text(dims)}, with the batch merged into its last axis")
    for dim in dims:
        if node and graph.groups_in(name, dim) != 1:
            order = text(graph.merges.factors(name, dim))
            _refuse(node, f"an axis of the output {name!r} would be {order} merged, with the rows interleaved")


def _check_value(graph: Rebuilder, node: NodeProto, name: str) -> None:
    dims = graph.shape(name) or ()
    batches = [batch for dim in dims if (batch := batch_in(graph, dim))]
    if len(set(batches)) < len(batches):
        _refuse(node, f"{name!r} would be {text(dims)}, with the batch on two axes")
    if node.op_type == "Einsum" and not batches:
        for x in [x for x in node.input if batch_in(graph, prod(graph.shape(x) or ()))]:
            _refuse(node, f"it would sum over the batch of {x!r}")
    for x in node.input if node.op_type in BROADCASTING else ():
        own = graph.shape(x) or ()
        if any(
            batch_in(graph, a) and isinstance(b, int) and b != graph.new_dims.before(a)
            for a, b in zip(own[::-1], dims[::-1])
        ):
            _refuse(node, f"{x!r} would be {text(own)}, with the batch on an axis that is fixed in {text(dims)}")
    for dim in [dim for dim in dims if isinstance(dim, Dim)]:
        is_cut = dim.names <= graph.new_dims.batches and not batch_in(graph, dim)
        if is_cut and node.op_type in ("Concat", "Pad", "Slice", "Split") and graph.tracker.dtype(name) in _DATA:
            _refuse(node, f"{name!r} would be {text(dims)}, so it would add or drop rows")
        holders = {graph.groups_in(x, dim): x for x in node.input if dim in graph.merges.of(x)}
        if len(holders) > 1 and not node.op_type.startswith(("Gather", "Loop", "Scan")):
            a, b = [f"{text(graph.merges.factors(x, dim))} in {x!r}" for x in holders.values()][:2]
            _refuse(node, f"{dim} would be {a} but {b}, so other rows would meet")


def _working_axes(graph: Rebuilder, node: NodeProto, rank: int) -> Iterable[int]:
    """The axes of the first input along which the node combines elements."""
    op = node.op_type
    if op in _RECURRENT:
        return [attribute(node, "layout", 0)]
    if op in _SOFTMAXES and graph.tracker.opset < 13:
        return range(attribute(node, "axis", 1) % rank, rank)
    if op in _SOFTMAXES or op in _ALONG_ONE_AXIS:
        return [attribute(node, "axis", _ALONG_ONE_AXIS.get(op, -1))]
    if op in _LAYER_NORMS:
        return range(attribute(node, "axis", -1) % rank, rank)
    if op in _BATCH_FIRST:
        return range(1 + op.endswith("Normalization"), rank)
    if op in ("MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
        return range(2, rank)
    if op in ("LRN", "Trilu"):
        return [1] if op == "LRN" else [-2, -1]
    if op in ("MatMul", "MatMulInteger", "Gemm"):
        return [0 if attribute(node, "transA", 0) else -1]
    if op.startswith("Reduce") or op == "CumSum":
        axes = graph.tracker.contents(node.input[1]) if any(node.input[1:]) else attribute(node, "axes", ())
        # One over all axes takes in the batch wherever that is, so it says nothing against a guess.
        return [axis for axis in axes or () if isinstance(axis, int)]
    return ()


def _refuse(node: NodeProto, reason: str) -> NoReturn:
    refuse(node, f"{reason}. If the rows are meant to interact, pass batch=False (--no-batch)")
