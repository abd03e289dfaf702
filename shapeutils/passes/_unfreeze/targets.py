"""The operators that are told how much to make: Expand, Tile, ConstantOfShape, Range, TopK and AffineGrid."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import NodeProto

from shapeutils import Dim, DType, Size
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.doubts import beyond
from shapeutils.passes._unfreeze.explanations import (
    FIXED,
    choose,
    fate,
    integers,
    is_length,
    need_opset,
    old_size,
    twins,
)
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import vector

_FEW = 3
"""So many copies are made for reasons of their own, as for the colours of an image."""


def replace_sizes(graph: Rebuilder, node: NodeProto, position: int, noun: str, new: Mapping[int, Size]) -> None:
    """Gives a vector among a node's inputs other elements at some places."""
    known = integers(graph, node, position)
    if all(size == known[place] for place, size in new.items()):
        return
    name = node.input[position]
    old, dtype = graph.tracker.contents(name) or (), graph.tracker.dtype(name)
    elements = [
        new.get(place, size)
        if place in new or isinstance(size, int)
        else graph.cast(graph.emit("Gather", name, [place]), DType.INT64)
        for place, size in enumerate(old)
    ]
    node.input[position] = graph.cast(vector(graph, elements), dtype)
    graph.report(
        node, f"the {noun} {text(old)} became {text([new.get(place, size) for place, size in enumerate(old)])}"
    )


def _count(graph: Rebuilder, node: NodeProto, axis: int, size: int) -> Size:
    """The size of an axis that the node makes. A constant is stretched later, if it is joined with a new dim."""
    if size < 2 or not (lengths := twins(graph, size)):
        return size
    demanded, is_joined, shows = fate(graph, node, axis)
    is_data = Origin.INPUTS in graph.source(node.input[0])
    if demanded is not None and is_data:
        return demanded
    if is_joined or not (shows or (is_data and size > _FEW)):
        return size
    readings: dict[str, list[Size]] = {FIXED: [size], **{f"is {dim}": [dim] for dim in lengths}}
    return readings[choose(graph, node, "count", f"the count {size}", readings)][0]


@mender("Expand")
def mend_expand(graph: Rebuilder, node: NodeProto) -> None:
    """Where the input has the new dim already, the target need not repeat it."""
    dims, count = graph.shape(node.input[0]), len(graph.tracker.contents(node.input[1]) or ())
    if dims is None:
        return
    dims, new = (*[1] * (count - len(dims)), *dims), dict[int, Size]()
    for place, size in integers(graph, node, 1).items():
        axis = len(dims) - count + place
        if dims[axis] == 1:
            new[place] = _count(graph, node, axis, size)
        elif _was(graph, dims[axis], size):
            new[place] = 1
    replace_sizes(graph, node, 1, "target", new)


@mender("Tile")
def mend_tile(graph: Rebuilder, node: NodeProto) -> None:
    dims, new = graph.shape(node.input[0]) or (), dict[int, Size]()
    for axis, times in integers(graph, node, 1).items() if dims else ():
        if times > 1 and (dims[axis] == 1 or times > _FEW):
            new[axis] = _count(graph, node, axis, times) if dims[axis] == 1 else _copies(graph, node, times)
    replace_sizes(graph, node, 1, "repeats", new)


def _copies(graph: Rebuilder, node: NodeProto, times: int) -> Size:
    """Of a whole axis, as for all pairs of positions."""
    readings: dict[str, list[Size]] = {FIXED: [times], **{f"is {dim}": [dim] for dim in twins(graph, times)}}
    return readings[choose(graph, node, "repeats", f"the count {times}", readings)][0]


@mender("ConstantOfShape")
def mend_filled(graph: Rebuilder, node: NodeProto) -> None:
    new = {axis: _count(graph, node, axis, size) for axis, size in integers(graph, node, 0).items()}
    replace_sizes(graph, node, 0, "shape", new)


@mender("Range")
def mend_range(graph: Rebuilder, node: NodeProto) -> None:
    """It keeps its first number if it counts up, and its last if it counts down."""
    match [graph.tracker.constant(name) for name in node.input]:
        case [start, limit, step] if start is not None and limit is not None and step is not None and step:
            first, end, stride = start.item(), limit.item(), step.item()
        case _:
            return
    span = abs(end - first)
    if span != int(span) or not isinstance(size := _count(graph, node, 0, int(span)), Dim):
        return
    moved, other, dtype = int(stride > 0), int(stride < 0), graph.tracker.dtype(node.input[0])
    node.input[moved] = graph.emit("Add", node.input[other], graph.cast(graph.tracker.emit_size(size), dtype))
    graph.report(node, f"its span went from {span} to {size}")


@mender("TopK")
def mend_top_k(graph: Rebuilder, node: NodeProto) -> None:
    dims, k = graph.shape(node.input[0]), attribute(node, "k") or integers(graph, node, 1).get(0, 0)
    if not dims or not is_length(graph, dim := dims[attribute(node, "axis", -1)]) or k < 2:
        return
    old = old_size(graph, dim)
    readings: dict[str, list[Size]] = {FIXED: [k]}
    readings |= {f"is {size}": [size] for size in (dim, dim - 1, dim // 2) if old_size(graph, size) == k}
    if k == old:
        readings[f"is at most {k}"] = [dim - beyond(dim, k)]
    if (size := readings[choose(graph, node, "k", f"its k of {k}", readings)][0]) != k:
        need_opset(graph, node, 10, "its k")
        replace_sizes(graph, node, 1, "k", {0: size})


def _was(graph: Rebuilder, dim: Size, size: int) -> bool:
    return bool(graph.new_dims.names_in(dim)) and graph.new_dims.before(dim) == size


@mender("AffineGrid")
def mend_affine_grid(graph: Rebuilder, node: NodeProto) -> None:
    """The size is the shape of some tensor that had it, or else just gets the batch."""
    size = integers(graph, node, 1)
    shapes = [graph.shape(name) or () for name, _ in graph.axes.values()]
    like = next((s for s in shapes if dict(enumerate(map(graph.new_dims.before, s))) == size), None)
    dims = like or (graph.shape(node.input[0]) or ())[:1]
    replace_sizes(
        graph, node, 1, "size", {i: dim for i, dim in enumerate(dims) if i in size and _was(graph, dim, size[i])}
    )
