"""Gives a value that has the old size along some axis the new one."""

from __future__ import annotations

from onnx import NodeProto

from shapeutils import Dim
from shapeutils.passes._unfreeze.needs import Need
from shapeutils.passes._unfreeze.producers import recomputed
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder
from shapeutils.passes._unfreeze.sizes import repeated, row_count
from shapeutils.passes._unfreeze.tables import continued

_DEEPEST = 120
"""How many nodes back a source is looked for, which keeps well within Python's stack."""


def stretched(graph: Rebuilder, node: NodeProto, name: str, axis: int, size: Dim) -> str:
    """A value like `name` whose `axis` is `size`. Refuses `node` unless the file shows how the old one goes on."""
    originals = {new: old for (old, _, _), new in graph.stretches.items()}
    label = name
    while label in originals:
        label = originals.pop(label)
    need = Need(graph, node, name, axis, size, f"axis {axis} of {label!r}", _met)
    result = _met(need)
    graph.report(node, f"{need.subject} went from {need.old} to {size}")
    return result


def _met(need: Need) -> str:
    key = need.name, need.axis, need.size
    if key not in need.graph.stretches:
        need.graph.stretches[key] = _made(need)
    return need.graph.stretches[key]


def _made(need: Need) -> str:
    graph, name = need.graph, need.name
    if name in graph.tracker.inputs and Origin.INPUTS in graph.source(name) and name not in graph.body_inputs:
        need.refuse("it is an input: give that input the new dim too")
    if Origin.INPUTS not in graph.source(name):
        if need.old == 1:
            return repeated(graph, name, need.axis, need.size)
        if (rows := row_count(graph, need.size)) and graph.new_dims.before(rows) == 1:
            return repeated(graph, name, need.axis, rows)
    if need.old == 1 or name in graph.body_inputs or need.depth > _DEEPEST:
        need.refuse("it is no constant")
    return recomputed(need) or continued(need)
