"""Gives a value that has the old size along some axis the new one."""

from __future__ import annotations

from collections.abc import Container

from onnx import GraphProto, NodeProto

from shapeutils import Dim
from shapeutils.passes._unfreeze.changes import refuse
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


def check_old_readers(proto: GraphProto, graph: Rebuilder, originals: Container[str]) -> None:
    """Refuses a value that got a new length for one node and kept the old one for another, as in `sum(x*w)/sum(w)`.

    Exporters merge equal constants, so a constant that meets an input elsewhere is taken for another one.
    """
    stale = {
        name: f"axis {axis} of {name!r} became {size} for another node"
        for name, axis, size in graph.stretches
        if name in originals and not graph.new_dims.names_in(size) & graph.new_dims.batches
    }
    outputs = {info.name for info in proto.output}
    needed = set(outputs)
    for node in reversed(proto.node):
        if needed.isdisjoint(node.output) or node.op_type in ("Shape", "Size"):
            continue
        needed.update(node.input)
        for name in stale.keys() & outputs.intersection(node.output):
            refuse(node, f"{stale[name]}, and as an output it may follow or be fixed")
        may_share = node.op_type == "Identity" or Origin.INPUTS in graph.source(node.output[0])
        for name in [name for name in node.input if name in stale and node.output[0] in originals]:
            if not (may_share and _is_stored(graph, name)):
                refuse(node, f"{stale[name]}, and here it may follow or be fixed")


def _is_stored(graph: Rebuilder, name: str) -> bool:
    node = graph.tracker.node(name)
    return _is_stored(graph, node.input[0]) if node and node.op_type == "Identity" else name in graph.stored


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
