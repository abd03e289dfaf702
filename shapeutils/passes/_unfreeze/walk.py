"""Goes through a graph and its subgraphs in order, and mends each node before it is inferred."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

from onnx import GraphProto, NodeProto

from shapeutils import Dim, DType, ShapeError, Size
from shapeutils.passes._unfreeze import cuts, indices, lookups, reshapes, resizing, scalars, targets, windows  # noqa: F401  (they register menders)
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.menders import MENDERS
from shapeutils.passes._unfreeze.operands import mend_operands
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.rows import check_rows
from shapeutils.passes._unfreeze.stretching import stretched

Shapes = list[tuple[Size, ...] | None]

_MAX_ROUNDS = 8
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")


def rebuild(proto: GraphProto, graph: Rebuilder, bounds: Sequence[Dim] = ()) -> None:
    """`bounds` are the new dims that the counter of the loop around it runs up to."""
    graph.declare(proto)
    for node in map(deepcopy, proto.node):
        source, op = Origin.CONSTANTS, node.op_type
        origin, start = Change.at(node, ""), len(graph.tracker.model.graph.node)
        graph.turn_to(node)
        if any(inner.HasField("g") for inner in node.attribute):
            source = Origin.INPUTS | Origin.POSITIONS
            if op in _CONTROL:
                _CONTROL[op](graph, node)
        else:
            for mend in MENDERS.get(op, ()):
                if node.op_type == op:
                    mend(graph, node)
            if op in _COMPARISONS:
                _mend_bound(graph, node, bounds)
            mend_operands(graph, node)
            source = Origin.POSITIONS if _gives_positions(graph, node) else source
        graph.add(node, source)
        graph.origins |= {Change.at(new, "").node: origin for new in graph.tracker.model.graph.node[start:]}
        check_rows(graph, node)
    graph.store(proto)


def _gives_positions(graph: Rebuilder, node: NodeProto) -> bool:
    if node.op_type == "Range":
        return any(graph.new_dims.names_in(size) for name in node.input for size in graph.tracker.contents(name) or ())
    if node.op_type in ("ArgMax", "ArgMin", "TopK"):
        dims = graph.shape(node.input[0])
        return not dims or bool(
            graph.new_dims.names_in(dims[attribute(node, "axis", -(node.op_type == "TopK"))]) & graph.new_dims.batches
        )
    return node.op_type in ("NonZero", "NonMaxSuppression", "Unique")


def _mend_bound(graph: Rebuilder, node: NodeProto, bounds: Sequence[Dim]) -> None:
    """A comparison of the counter with the old number of trips."""
    for counter, other in ((0, 1), (1, 0)):
        if Origin.COUNTER in graph.source(node.input[counter]) and graph.shape(name := node.input[other]) == ():
            _mend_count(graph, node, other, bounds, f"the bound {name!r}")


def _mend_count(graph: Rebuilder, node: NodeProto, position: int, bounds: Sequence[Dim], noun: str) -> None:
    name = node.input[position]
    for size in bounds:
        if name and graph.tracker.contents(name) == (old := graph.new_dims.before(size),):
            node.input[position] = graph.cast(graph.tracker.emit_size(size), graph.tracker.dtype(name))
            graph.report(node, f"{noun} went from {old} to {size}")
            return


def _subgraph(node: NodeProto, name: str) -> GraphProto:
    return next(inner.g for inner in node.attribute if inner.name == name)


def _mend_if(graph: Rebuilder, node: NodeProto) -> None:
    """A branch that gives a constant gets the new dims of the other."""
    branches = [_subgraph(node, name) for name in ("then_branch", "else_branch")]
    shapes: list[Shapes] = []
    for branch in branches:
        with graph.inside() as inner:
            rebuild(branch, inner)
            graph.changes += inner.changes
            shapes.append([inner.shape(output.name) for output in branch.output])
    for branch, own, other in zip(branches, shapes, shapes[::-1]):
        if any(_missing(graph, a, b) for a, b in zip(own, other)):
            with graph.inside() as inner:
                rebuild(branch, inner)
                for output, a, b in zip(branch.output, own, other):
                    for axis, size in _missing(graph, a, b).items():
                        output.name = stretched(inner, node, output.name, axis, size)
                inner.store(branch)
                graph.changes += inner.changes


def _missing(graph: Rebuilder, own: Sequence[Size] | None, other: Sequence[Size] | None) -> dict[int, Dim]:
    """The axes on which one shape has the old size and the other a new dim."""
    pairs, new_dims = zip(own, other) if own and other and len(own) == len(other) else (), graph.new_dims
    return {
        i: b
        for i, (a, b) in enumerate(pairs)
        if isinstance(b, Dim) and new_dims.names_in(b) and a == new_dims.before(b)
    }


def _mend_loop(graph: Rebuilder, node: NodeProto) -> None:
    """A first state gets the new dims that a trip hands on, and the count of trips follows the dim that they walk."""
    body, is_loop, bounds = _subgraph(node, "body"), node.op_type == "Loop", list[Dim]()
    states = range(2, len(node.input)) if is_loop else range(len(node.input) - attribute(node, "num_scan_inputs", 0))
    for _ in range(_MAX_ROUNDS):
        trial = deepcopy(body)
        try:
            with graph.inside() as inner:
                inner.counted = []
                _enter(inner, node, trial, states)
                rebuild(trial, inner, bounds)
                handed = {i: inner.shape(trial.output[i - is_loop].name) for i in states}
            missing = {i: _missing(graph, graph.shape(node.input[i]), handed[i]) for i in states}
        except ShapeError:
            # A state of several rows does not broadcast, so it stops the trip that would show what it needs.
            missing = {i: _old_batch(graph, node.input[i]) if _changes(body, i, is_loop) else {} for i in states}
            if not any(missing.values()):
                raise
        if not any(missing.values()) and set(inner.counted) <= set(bounds):
            break
        bounds = [*dict.fromkeys([*bounds, *inner.counted])]
        for i in states:
            for axis, size in missing[i].items():
                node.input[i] = stretched(graph, node, node.input[i], axis, size)
    body.CopyFrom(trial)
    graph.changes += inner.changes
    if is_loop:
        _mend_count(graph, node, 0, bounds, "the number of trips")


def _old_batch(graph: Rebuilder, name: str) -> dict[int, Dim]:
    batches = {graph.new_dims.before(dim): dim for dim in graph.axes if dim.name in graph.new_dims.batches}
    return dict([(axis, batches[size]) for axis, size in enumerate(graph.shape(name) or ()) if size in batches][:1])


def _changes(body: GraphProto, state: int, is_loop: bool) -> bool:
    """Whether a body hands on something else for a state than it was given."""
    given, handed = body.input[state].name, body.output[state - is_loop].name
    return handed != given and not any(
        (n.op_type, *n.input, *n.output) == ("Identity", given, handed) for n in body.node
    )


def _enter(graph: Rebuilder, node: NodeProto, body: GraphProto, states: range) -> None:
    """Defines the inputs of a body as they are on its first trip, but with no contents that a trip changes."""
    tracker, is_loop = graph.tracker, node.op_type == "Loop"
    axes = attribute(node, "scan_input_axes") or [0] * len(node.input)
    for i, info in enumerate(body.input[: len(node.input)]):
        given, source = node.input[i], Origin.INPUTS
        if is_loop and i < 2:
            tracker.set_input(info.name, [], DType.BOOL if i else DType.INT64)
            source = Origin.CONSTANTS if i else Origin.COUNTER
        elif i not in states:
            tracker.op("Gather", given, 0, axis=axes[i - len(states)], outputs=info.name)
        elif not _changes(body, i, is_loop) or tracker.contents(given) is None:
            tracker.op("Identity", given, outputs=info.name)
            source = graph.source(given)
        else:
            tracker.set_input(info.name, tracker.shape(given), tracker.dtype(given))
            is_counter = tracker.dtype(given) in (DType.INT32, DType.INT64) and len(tracker.contents(given) or ()) == 1
            source = Origin.COUNTER if is_counter else graph.source(given)
        graph.note(info.name, source)
        graph.body_inputs.add(info.name)
    graph.first = len(tracker.model.graph.node)


_CONTROL = {"If": _mend_if, "Loop": _mend_loop, "Scan": _mend_loop}
