"""Indices that had the number of each row folded into them. At a batch of 1 that number is 0, and leaves no trace."""

from __future__ import annotations

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import refuse
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import batch_in, counted_up, vector
from shapeutils.passes._unfreeze.stretching import stretched


@mender("Gather")
def mend_gather(graph: Rebuilder, node: NodeProto) -> None:
    dims, indices, source = graph.shape(node.input[0]), graph.shape(node.input[1]), graph.source(node.input[1])
    size = dims[attribute(node, "axis", 0)] if dims else 0
    if indices is None or not isinstance(size, Dim) or not graph.new_dims.names_in(size):
        return
    if Origin.COUNTER in source:
        graph.counted.append(size)
    elif (batch := batch_in(graph, size)) and Origin.POSITIONS not in source:
        if size == batch and Origin.INPUTS in source:
            return  # the caller picks rows, as a beam search does
        axis = next((axis for axis, dim in enumerate(indices) if batch_in(graph, dim) == batch), None)
        is_flat = (
            axis is not None and graph.new_dims.before(batch) == graph.groups_in(node.input[1], indices[axis]) == 1
        )
        if not (is_flat or _leads(graph, indices, batch)) or graph.groups_in(node.input[0], size) != 1:
            refuse(node, f"its indices pick from {size} entries, and do not say from which row")
        if graph.new_dims.before(batch) == 1:
            node.input[1] = _from_the_start(graph, node.input[1], size // batch)
        if axis is not None and is_flat and indices[0] != batch:
            _number_merged_rows(graph, node, axis, batch, size // batch)
        else:
            _number_rows(graph, node, batch, [size // batch])


def _from_the_start(graph: Rebuilder, name: str, length: Size) -> str:
    """A negative index counts from the end of its own row, and not of the last one."""
    contents = graph.tracker.contents(name)
    if graph.tracker.opset < 11 or (contents and all(isinstance(index, int) and index >= 0 for index in contents)):
        return name
    return graph.emit("Mod", name, graph.cast(graph.tracker.emit_size(length), graph.tracker.dtype(name)))


def _number_merged_rows(graph: Rebuilder, node: NodeProto, axis: int, batch: Dim, step: Size) -> None:
    """For indices that have a block for each row along an axis."""
    name, dims = node.input[1], graph.shape(node.input[1]) or ()
    apart = graph.emit("Reshape", name, [*dims[:axis], batch, -1])
    node.input[1] = graph.emit("Reshape", counted_up(graph, apart, axis, batch, vector(graph, [step])), [*dims])
    graph.merges.inherit(node.input[1], dims, [name])
    graph.report(node, "its indices count the rows now")


@mender("GatherND", "ScatterND")
def mend_by_coordinates(graph: Rebuilder, node: NodeProto) -> None:
    """GatherND and ScatterND, whose first coordinate may be the row."""
    dims, indices = graph.shape(node.input[0]), graph.shape(node.input[1])
    if not dims or not indices or not isinstance(indices[-1], int) or attribute(node, "batch_dims", 0):
        return
    rows = batch_in(graph, indices[0]) if node.op_type == "ScatterND" else None
    if rows and rows == indices[0] and dims[0] == graph.new_dims.before(rows):
        node.input[0], dims = stretched(graph, node, node.input[0], 0, rows), (rows, *dims[1:])
    batch = batch_in(graph, dims[0])
    if batch and not graph.source(node.input[1]) & (Origin.POSITIONS | Origin.COUNTER):
        if batch != dims[0] or not _leads(graph, indices[:-1], batch):
            refuse(node, f"its indices pick from {dims[0]} entries, and do not say from which row")
        _number_rows(graph, node, batch, [1, *[0] * (indices[-1] - 1)])


def _leads(graph: Rebuilder, dims: tuple[Size, ...], batch: Dim) -> bool:
    return bool(dims) and dims[0] in (batch, graph.new_dims.before(batch))


def _number_rows(graph: Rebuilder, node: NodeProto, batch: Dim, step: list[Size]) -> None:
    name = node.input[1]
    if graph.new_dims.before(batch) == 1:
        node.input[1] = counted_up(graph, name, 0, batch, vector(graph, step))
        graph.report(node, "its indices count the rows now")
    elif (graph.shape(name) or ())[0] != batch:
        node.input[1] = stretched(graph, node, name, 0, batch)
