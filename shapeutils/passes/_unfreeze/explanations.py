"""Numbers that the old size can explain: which formulas give them, and which of those holds.

A number in a frozen file was either written by the author, or computed from a size and folded. Every formula of the new
dims that gives the number at the old sizes is a reading of it. The graph may settle it, since a value that is joined
with another must have the other's size. Else it is a doubt, whose readings agree where their formulas do.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onnx import NodeProto, helper

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import Change, refuse
from shapeutils.passes._unfreeze.doubts import beyond, read
from shapeutils.passes._unfreeze.frozen import Axis
from shapeutils.passes._unfreeze.readings import Doubt
from shapeutils.passes._unfreeze.rebuilder import Rebuilder

FIXED = "is fixed"
_MOST_TWINS = 3


def choose(graph: Rebuilder, node: NodeProto, kind: str, subject: str, readings: Mapping[str, Sequence[Size]]) -> str:
    """The reading that holds, of some that each give a list of sizes. Without evidence it is the first.

    The result then fails wherever the lists differ.
    """
    distinct: dict[tuple[Size, ...], str] = {}
    for words, sizes in readings.items():
        distinct.setdefault(tuple(sizes), words)
    (first, *others), names = distinct, [*distinct.values()]
    if not others:
        return names[0]
    excess = departure(graph, [pair for other in others for pair in zip(first, other)])
    return names[read(graph, node, f"{kind}: {', '.join(names)}", subject, names, excess=excess)]


def presume(graph: Rebuilder, node: NodeProto, kind: str, subject: str, readings: Sequence[str]) -> int:
    """As `read`, where the file itself speaks for the first reading. Only evidence can bring another."""
    if choice := graph.readings.chosen.get(kind):
        return choice.reading
    graph.readings.open.setdefault(kind, Doubt(kind, Change.at(node, subject), readings))
    return 0


def departure(graph: Rebuilder, pairs: Sequence[tuple[Size, Size]]) -> Size | None:
    """An `excess` that is 0 where each pair of sizes is equal. None if that leaves some new dim its old size alone."""
    gaps = {(a, b): distance(a, b) for a, b in pairs if a != b}
    return None if any(isinstance(a, int) and _pins(graph, gap) for (a, _), gap in gaps.items()) else sum(gaps.values())


def distance(a: Size, b: Size) -> Size:
    return beyond(a, b) + beyond(b, a)


def _pins(graph: Rebuilder, gap: Size) -> bool:
    """Whether the distance between a number and a monotone formula is 0 at the old sizes alone."""
    old, names = graph.new_dims.old, graph.new_dims.names_in(gap)
    return isinstance(gap, Dim) and all(
        gap.evaluate({**old, name: old[name] + step}) != 0 for name in names for step in (-1, 1)
    )


def old_size(graph: Rebuilder, dim: Size | None) -> int:
    """What a dim was that depends on the new ones, and else 0."""
    old = graph.new_dims.before(dim) if isinstance(dim, Dim) and graph.new_dims.names_in(dim) else 0
    return old if isinstance(old, int) else 0


def is_length(graph: Rebuilder, dim: Size | None) -> bool:
    """Whether it depends on a new dim, and on no batch."""
    return bool(old_size(graph, dim)) and graph.new_dims.batches.isdisjoint(graph.new_dims.names_in(dim))


def twins(graph: Rebuilder, size: int, like: Size | None = None) -> list[Dim]:
    """The lengths of tensors so far that were `size`. If `like` is a length, those that depend on what it does."""
    names = graph.new_dims.names_in(like)
    found = [dim for dim in graph.axes if (not names or dim.names == names) and old_size(graph, dim) == size]
    return [dim for dim in found if names or is_length(graph, dim)][:_MOST_TWINS]


class Fate(NamedTuple):
    """What becomes of an axis of a node's output."""

    demanded: Size | None
    """The size of a tensor so far that it is joined with. At any other the model fails, so the graph settles it."""
    is_joined: bool
    """Whether it is joined with any other tensor."""
    shows: bool
    """Whether it reaches an output or a reduction."""


def fate(graph: Rebuilder, node: NodeProto, number: int) -> Fate:
    frozen, start = graph.frozen, Axis(node.output[0], number)
    pending, seen, is_joined, shows = deque([start]), {start}, False, False
    while pending:
        axis = pending.popleft()
        if dims := graph.shape(axis.value):
            if old_size(graph, dims[axis.number]):
                return Fate(dims[axis.number], is_joined=True, shows=shows)
            continue
        writer = frozen.writers.get(axis.value) if axis != start else None
        shows |= axis.value in frozen.outputs
        for other in [*frozen.readers[axis.value], *([writer] if writer else [])]:
            shows |= other.op_type.startswith(("Reduce", "Global"))
            for tied in [tied for tied in frozen.tied(other, axis) if tied not in seen]:
                is_joined |= tied.value in other.input
                seen.add(tied)
                pending.append(tied)
    return Fate(None, is_joined, shows)


def integers(graph: Rebuilder, node: NodeProto, position: int) -> dict[int, int]:
    """The elements of an input that are known integers, by their place."""
    name = node.input[position] if position < len(node.input) else ""
    contents = graph.tracker.contents(name) if name else None
    return {place: size for place, size in enumerate(contents or ()) if isinstance(size, int)}


def set_attributes(node: NodeProto, **values: object) -> None:
    """None removes one."""
    kept = [entry for entry in node.attribute if entry.name not in values]
    del node.attribute[:]
    node.attribute.extend([*kept, *[helper.make_attribute(k, v) for k, v in values.items() if v is not None]])


def need_opset(graph: Rebuilder, node: NodeProto, opset: int, noun: str) -> None:
    if graph.tracker.opset < opset:
        refuse(node, f"{noun} can follow a new dim from opset {opset} on, and the model has {graph.tracker.opset}")
