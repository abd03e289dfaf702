"""How an axis was put together: `h*w` by merging two axes, or `n + 1` by joining two tensors."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from math import prod
from typing import NamedTuple

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute


class Layout(NamedTuple):
    is_product: bool
    parts: tuple[Size, ...]
    """The factors, the outermost first, or the summands in their order."""


def layout_of(graph: Rebuilder, size: Dim) -> Layout | None:
    """None unless all nodes that make such an axis from the inputs make it alike."""
    if size.name:
        return None
    nodes = [node for node in graph.tracker.model.graph.node if Origin.INPUTS in graph.source(node.output[0])]
    found = {layout for node in nodes for layout in _layouts(graph, node, size)}
    return found.pop() if len(found) == 1 else None


def _layouts(graph: Rebuilder, node: NodeProto, size: Dim) -> Iterator[Layout]:
    if node.op_type not in ("Concat", "Flatten", "Reshape") or size not in (dims := graph.shape(node.output[0]) or ()):
        return
    shapes = [graph.shape(name) or () for name in node.input]
    if node.op_type == "Concat":
        axis = attribute(node, "axis", 0)
        if dims[axis] == size and all(shapes) and all(shape[axis] != size for shape in shapes):
            yield Layout(False, tuple(shape[axis] for shape in shapes))
    elif size not in shapes[0]:
        factors, before = [dim for dim in shapes[0] if dim != 1], prod(dims[: dims.index(size)])
        for start, end in combinations(range(len(factors) + 1), 2):
            if prod(factors[:start]) == before and prod(factors[start:end]) == size:
                yield Layout(True, tuple(factors[start:end]))
