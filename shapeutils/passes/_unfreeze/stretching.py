"""Gives a value that has the old size along some axis the new one."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, numpy_helper

from shapeutils import Dim, Size, to_numpy_dtype
from shapeutils.passes._unfreeze.changes import refuse
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder
from shapeutils.passes._unfreeze.sizes import batch_in, positions, vector


def stretched(graph: Rebuilder, node: NodeProto, name: str, axis: int, size: Dim) -> str:
    """A value like `name` whose `axis` is `size`. Refuses `node` unless the old one shows how it would go on."""
    dims = graph.shape(name) or ()
    old, batch = dims[axis], batch_in(graph, size)
    if Origin.INPUTS in graph.source(name):
        hint = ": give that input the new dim too" if name in graph.tracker.inputs else ", and it is no constant"
        refuse(node, f"axis {axis} of {name!r} is {old} where {size} is needed{hint}")
    rows = graph.new_dims.before(batch) if batch else 0
    # With heads or windows merged in, each row of the batch has a block of its own.
    repeats = (
        batch
        if batch and not graph.new_dims.names_in(size // batch) and graph.groups_before_batch.get(size, 1) == 1
        else None
    )
    graph.report(node, f"axis {axis} of {name!r} went from {old} to {size}")
    if old == 1 or _is_filled(graph, name, axis):
        return _expanded(graph, name if old == 1 else graph.emit("Gather", name, [0], axis=axis), axis, size)
    if repeats and rows == 1:
        return _tiled(graph, name, axis, repeats)
    array = _array(graph, name)
    if array is None or not array.size:
        refuse(node, f"axis {axis} of {name!r} is {old} where {size} is needed, and its entries are not at hand")
    first = np.take(array, [0], axis)
    if (array == first).all():
        return _expanded(graph, graph.constant(first), axis, size)
    if repeats and isinstance(rows, int):
        blocks = np.split(array, rows, axis)
        if all(np.array_equal(block, blocks[0]) for block in blocks):
            return _tiled(graph, graph.constant(blocks[0]), axis, repeats)
    # Positions or row numbers. Any two integers are evenly spaced, which only for rows is a sign of anything.
    steps = np.diff(array, axis=axis) if array.dtype.kind == "i" and array.shape[axis] > (1 if batch else 2) else None
    if steps is None or (steps != np.take(steps, [0], axis)).any():
        refuse(node, f"axis {axis} of {name!r} is {old} where {size} is needed, and its entries differ along it")
    return counted_up(graph, graph.constant(first), axis, size, graph.constant(np.take(steps, [0], axis)))


def counted_up(graph: Rebuilder, first: str, axis: int, size: Size, step: str) -> str:
    """`first + step*k` for each position k along an axis."""
    dtype = graph.tracker.dtype(first)
    numbers = graph.cast(positions(graph, size, axis, len(graph.shape(first) or ())), dtype)
    return graph.emit("Add", first, graph.emit("Mul", numbers, graph.cast(step, dtype)))


def _along(graph: Rebuilder, name: str, axis: int, size: Size) -> str:
    return vector(graph, [size if i == axis else 1 for i in range(len(graph.shape(name) or ()))])


def _expanded(graph: Rebuilder, name: str, axis: int, size: Size) -> str:
    return graph.emit("Expand", name, _along(graph, name, axis, size))


def _tiled(graph: Rebuilder, name: str, axis: int, times: Size) -> str:
    return graph.emit("Tile", name, _along(graph, name, axis, times))


def _is_filled(graph: Rebuilder, name: str, axis: int) -> bool:
    """Whether the node that computes it makes all its slices along an axis alike."""
    node = graph.tracker.node(name)
    if node is None or node.op_type not in ("ConstantOfShape", "Expand", "Tile", "Cast", "Identity"):
        return False
    dims, rank = graph.shape(node.input[0]), len(graph.shape(name) or ())
    if node.op_type == "ConstantOfShape" or (dims is not None and (len(dims) < rank - axis or dims[axis - rank] == 1)):
        return True
    return dims is not None and _is_filled(graph, node.input[0], axis - rank + len(dims))


def _array(graph: Rebuilder, name: str) -> np.ndarray[Any, Any] | None:
    tensor = graph.stored.get(name)
    if tensor is not None and tensor.data_location != TensorProto.EXTERNAL:
        return numpy_helper.to_array(tensor)
    contents, dims = graph.tracker.contents(name), graph.shape(name) or ()
    if contents is None or not all(isinstance(element, int | float) for element in contents):
        return None
    return np.array(contents, to_numpy_dtype(graph.tracker.dtype(name))).reshape(dims)
