"""Constant indices with one entry for each position of a new dim, as an exporter writes to look up a mask.

They are mended at once and not when their result meets the new dim, since the old ones would prove that it is at least
the old size, and every later formula would be simplified by that.
"""

from __future__ import annotations

from onnx import NodeProto

from shapeutils import Dim, DType
from shapeutils.passes._unfreeze.doubts import read
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import batch_in
from shapeutils.passes._unfreeze.stretching import stretched


@mender("Gather", "GatherElements", "GatherND")
def mend_lookup(graph: Rebuilder, node: NodeProto) -> None:
    dims, indices, new_dims = graph.shape(node.input[0]), graph.shape(node.input[1]), graph.new_dims
    if not dims or not indices or graph.source(node.input[1]) & (Origin.INPUTS | Origin.COUNTER):
        return
    if node.op_type != "GatherND":
        picked = [dims[attribute(node, "axis", 0)]]
    elif isinstance(count := indices[-1], int):
        picked, indices = [*dims[attribute(node, "batch_dims", 0) :][:count]], indices[:-1]
    else:
        return
    lengths = [size // (batch_in(graph, size) or 1) for size in picked]
    matches = [
        (axis, size)
        for size in lengths
        for axis, old in enumerate(indices)
        if isinstance(size, Dim) and new_dims.names_in(size) and old == new_dims.before(size) != 1
    ]
    if node.op_type == "GatherElements":
        matches = [match for match in matches if match[0] == attribute(node, "axis", 0) % len(dims)]
    if not matches or matches[-1][1] in indices:
        return
    axis, size = matches[-1]
    is_mask = graph.tracker.dtype(node.input[0]) == DType.BOOL
    readings = "is fixed", f"follows {size}"
    if is_mask or read(graph, node, "lookup", f"the count of {indices[axis]} indices", readings):
        node.input[1] = stretched(graph, node, node.input[1], axis, size)
