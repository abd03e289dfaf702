"""The other operators that take sizes: Expand, Resize, AffineGrid and Slice."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import vector

_TO_THE_END = 2**31 - 1


def _constants(graph: Rebuilder, node: NodeProto, position: int) -> dict[int, int]:
    """The elements of an input that are known integers, by their place."""
    name = node.input[position] if position < len(node.input) else ""
    contents = graph.tracker.contents(name) if name else None
    return {place: size for place, size in enumerate(contents or ()) if isinstance(size, int)}


def _replace(graph: Rebuilder, node: NodeProto, position: int, noun: str, new: Mapping[int, Size]) -> None:
    known = _constants(graph, node, position)
    if all(size == known[place] for place, size in new.items()):
        return
    name = node.input[position]
    old, dtype = graph.tracker.contents(name) or (), graph.tracker.dtype(name)
    elements = [
        new.get(place, size)
        if place in new or isinstance(size, int)
        else graph.cast(graph.emit("Gather", name, [place]), 7)
        for place, size in enumerate(old)
    ]
    node.input[position] = graph.cast(vector(graph, elements), dtype)
    graph.report(
        node, f"the {noun} {text(old)} became {text([new.get(place, size) for place, size in enumerate(old)])}"
    )


@mender("Expand")
def mend_expand(graph: Rebuilder, node: NodeProto) -> None:
    """Where the input has the new dim already, the target need not repeat it."""
    dims, count = graph.shape(node.input[0]) or (), len(graph.tracker.contents(node.input[1]) or ())
    baked = [
        place
        for place, size in _constants(graph, node, 1).items()
        if count - place <= len(dims) and size != 1 and _was(graph, dims[place - count], size)
    ]
    _replace(graph, node, 1, "target", dict.fromkeys(baked, 1))


def _was(graph: Rebuilder, dim: Size, size: int) -> bool:
    return bool(graph.new_dims.names_in(dim)) and graph.new_dims.before(dim) == size


def _twin(graph: Rebuilder, dim: Dim, size: int) -> Dim | None:
    """A dim of some tensor that was `size`, and that depends on what `dim` does."""
    return next((other for other in (dim, *graph.axes) if other.names == dim.names and _was(graph, other, size)), None)


@mender("Resize")
def mend_resize(graph: Rebuilder, node: NodeProto) -> None:
    """A size becomes that of another tensor which had it, or keeps a whole ratio to the input's, or else stays."""
    dims, new_dims, new = graph.shape(node.input[0]) or (), graph.new_dims, {}
    axes = attribute(node, "axes") or range(len(dims))
    for (place, size), axis in [
        (item, axes[item[0]]) for item in _constants(graph, node, 3).items() if item[0] < len(axes)
    ]:
        dim = dims[axis] if dims else 0
        old = new_dims.before(dim)
        if isinstance(dim, Dim) and isinstance(old, int) and old and size:
            is_whole = size % old == 0 or old % size == 0
            new[place] = _twin(graph, dim, size) or (dim * size // old if is_whole else size)
    _replace(graph, node, 3, "sizes", new)


@mender("AffineGrid")
def mend_affine_grid(graph: Rebuilder, node: NodeProto) -> None:
    """The size is the shape of some tensor that had it, or else just gets the batch."""
    size = _constants(graph, node, 1)
    shapes = [graph.shape(name) or () for name, _ in graph.axes.values()]
    like = next((s for s in shapes if dict(enumerate(map(graph.new_dims.before, s))) == size), None)
    dims = like or (graph.shape(node.input[0]) or ())[:1]
    _replace(graph, node, 1, "size", {i: dim for i, dim in enumerate(dims) if i in size and _was(graph, dim, size[i])})


@mender("Slice")
def mend_slice(graph: Rebuilder, node: NodeProto) -> None:
    """An end that was the end of a new dim stays so. One that cropped a little off, to match a tensor, follows that."""
    dims, ends = graph.shape(node.input[0]), _constants(graph, node, 2)
    axes = _constants(graph, node, 3) if any(node.input[3:4]) else {place: place for place in ends}
    steps, new = _constants(graph, node, 4), dict[int, Size]()
    for place, end in ends.items():
        dim = dims[axes[place]] if dims and place in axes and steps.get(place, 1) > 0 else None
        if isinstance(dim, Dim) and isinstance(old := graph.new_dims.before(dim), int) and old // 2 < end <= old:
            new[place] = _TO_THE_END if end == old else _twin(graph, dim, end) or end
    _replace(graph, node, 2, "ends", new)
