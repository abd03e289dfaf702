"""The edits to nodes. One that finds a fault raises `ModelError`, and leaves it to the caller to undo its changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy

from onnx import NodeProto, helper

from shapeutils.engine.graph import reached, why_missing
from shapeutils.errors import ModelError
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode, in_order
from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.edit.wiring import by_order


def add_node(journal: Journal, proto: NodeProto, before: EditedNode | None, *, at_end: bool) -> EditedNode:
    (entry,) = entries = _entries([proto], before.graph if before else journal.lookup.main)
    if not before and (graph := _graph_for(journal, entry)) is not entry.graph:
        (entry,) = entries = _entries([proto], graph)
    graph = entry.graph
    if before:
        position = graph.position(before)
    elif at_end:
        position = len(graph.entries)
    else:
        position = max([graph.position(graph.writers[x]) for x in entry.reads if x in graph.writers], default=-1) + 1
    _refuse_taken(entries, ())
    journal.insert(entry, position, proto)
    _connect(journal, entry)
    return entry


def replace_node(journal: Journal, old: EditedNode, protos: Sequence[NodeProto]) -> None:
    graph, freed = old.graph, old.defined
    proto_of = dict(zip(_entries(protos, graph), protos))
    entries = list(proto_of)
    defined = _refuse_taken(entries, freed)
    for name in [name for name in freed if name not in defined]:
        if name in graph.outputs:
            raise ModelError(f"the graph output {name!r} would no longer be defined")
        for reader in graph.uses(name):
            title = reader.node.title if isinstance(reader, EditedNode) else f"the subgraph {reader.attribute!r}"
            raise ModelError(f"{title} still reads {name!r}")
    if not entries:
        journal.delete(old)
        return
    # One of the new nodes takes over the old entry, so that a tracker gives it the same made-up symbols.
    heir = next((i for i, entry in enumerate(entries) if old.node.key in entry.defined), len(entries) - 1)
    position = graph.position(old)
    journal.swap(old, entries[heir], proto_of[entries[heir]])
    for offset, entry in enumerate(entries):
        if offset != heir:
            journal.insert(entry, position + offset, proto_of[entry])
    for entry in (*entries[:heir], old, *entries[heir + 1 :]):
        _connect(journal, entry)


def replace_input(journal: Journal, entry: EditedNode, position: int, name: str) -> None:
    inputs = [*entry.inputs, *[""] * (position + 1 - len(entry.inputs))]
    if position < -len(inputs):
        raise ModelError(f"{entry.node.title} has no input {position}")
    inputs[position] = name
    journal.rewire(entry, inputs, entry.outputs)
    _connect(journal, entry)


def replace_uses(journal: Journal, old: str, new: str) -> None:
    lookup = journal.lookup
    home = lookup.home(old)
    source = home.find(new) or lookup.home(new)
    if old == new:
        return
    for use in list(home.uses(old)):
        graph = use.graph if isinstance(use, EditedNode) else use
        if graph.find(new) is not source:
            user = use.node.title if isinstance(use, EditedNode) else f"the graph output {old!r}"
            raise ModelError(f"{user} cannot read {new!r}, which is a value of another graph")
        if isinstance(use, EditedNode):
            journal.rewire(use, [new if name == old else name for name in use.inputs], use.node.outputs)
            _connect(journal, use)
        else:
            _redirect_output(journal, graph, old, new)


def _redirect_output(journal: Journal, graph: EditedGraph, name: str, new: str) -> None:
    """An Identity gives the new value the output's name, and the old value gets another."""
    writer = graph.writers.get(name)
    if writer and writer.node.operator.op == "Identity" and [*writer.inputs] == [new]:
        return
    if writer:
        spare = journal.lookup.fresh_name(name)
        journal.rewire(writer, writer.inputs, [spare if x == name else x for x in writer.node.outputs])
    elif graph.owner:
        spare, infos = journal.lookup.fresh_name(name), [deepcopy(info) for info in graph.proto.output]
        for info in infos:
            info.name = spare if info.name == name else info.name
        journal.set_outputs(graph, infos)
        name = spare
    elif name in graph.initializers and name not in graph.inputs:
        journal.remove_items(graph, "initializer", {name})
    else:
        raise ModelError(f"the graph output {name!r} is an input too, so it cannot keep its name for another value")
    proto = helper.make_node("Identity", [new], [name])
    journal.insert(entry := EditedNode.of(proto, graph), len(graph.entries), proto)
    _connect(journal, entry)


def remove_unused(journal: Journal, kept: set[str], *, inputs_too: bool) -> int:
    """`kept` are the values that count as used, though no node reads them. Returns how many things went."""
    count, main = 0, journal.lookup.main
    if journal.maybe_unused is None:
        journal.maybe_unused = [(graph, name) for graph in main.walk() for name in graph.names()]
        journal.undo.append(lambda: setattr(journal, "maybe_unused", None))
        for entry in [entry for graph in main.walk() for entry in graph.entries if not entry.node.key][::-1]:
            journal.delete(entry)
            count += 1
    initializers: dict[EditedGraph, set[str]] = {}
    spared = []
    while journal.maybe_unused:
        graph, name = journal.maybe_unused.pop()
        home = graph.find(name) if graph.is_attached else None
        if home is None or home.is_used(name):
            continue
        writer = home.writers.get(name)
        if not kept.isdisjoint(writer.outputs if writer else [name]):
            spared.append((home, name))
        elif writer and not any(map(home.is_used, writer.defined)):
            journal.delete(writer)
            count += 1
        elif (name in home.initializers or name in home.sparse) and (inputs_too or name not in home.inputs):
            initializers.setdefault(home, set()).add(name)
    journal.maybe_unused += spared  # the next call may not keep them
    for graph, names in initializers.items():
        for field in ("initializer", "sparse_initializer", "input") if graph.is_attached else ():
            journal.remove_items(graph, field, names)
        count += len(names) * graph.is_attached
    for graph, names in list(journal.undefined.items()):
        if graph.is_attached and (gone := {name for name in names if not graph.find(name)}):
            journal.remove_items(graph, "value_info", gone)
    journal.undefined.clear()
    return count


def _entries(protos: Sequence[NodeProto], graph: EditedGraph) -> list[EditedNode]:
    if not all(isinstance(proto, NodeProto) for proto in protos):
        raise ModelError("a new node must be a NodeProto")
    return [EditedNode.of(proto, graph) for proto in protos]


def _graph_for(journal: Journal, entry: EditedNode) -> EditedGraph:
    """The outermost graph in which all that a node reads is in sight."""
    lookup, reads = journal.lookup, entry.reads
    outside = [name for name in reads if not lookup.main.defines(name)]
    for name in outside:
        if name not in lookup.inner:
            raise ModelError(f"{entry.node.title}: {why_missing(name, entry.defined)}")
    graphs = {graph for name in outside for graph in lookup.inner[name] if all(map(graph.find, reads))}
    if outside and len(graphs) != 1:
        why = (
            "several subgraphs have its inputs; say where it goes with before="
            if graphs
            else "no graph sees all its inputs"
        )
        raise ModelError(f"{entry.node.title}: {why}")
    return graphs.pop() if outside else lookup.main


def _refuse_taken(entries: Iterable[EditedNode], freed: Sequence[str]) -> set[str]:
    """Returns the names that the nodes define."""
    defined: set[str] = set()
    for entry in entries:
        if not entry.node.key:
            raise ModelError(f"{entry.node.title} has no output")
        for name in entry.defined:
            if name in defined or (name not in freed and entry.graph.find(name)):
                raise ModelError(f"{entry.node.title}: the value {name!r} is defined twice")
            defined.add(name)
    return defined


def _connect(journal: Journal, entry: EditedNode) -> None:
    """Sees to it that all that a node reads is defined before it, and before each node that it lies in."""
    for name in entry.reads:
        home, reader = entry.graph.find(name), entry
        if home is None:
            raise ModelError(f"{entry.node.title}: {why_missing(name, ())}")
        while reader.graph is not home and reader.graph.owner:
            reader = reader.graph.owner
        if name in home.writers and home.writers[name].order >= reader.order:
            _pull_forward(journal, reader)


def _pull_forward(journal: Journal, reader: EditedNode) -> None:
    """Moves the later nodes on which a node depends in front of it."""
    writers = reader.graph.writers

    def later_feeders(entry: EditedNode) -> list[EditedNode]:
        return [writers[name] for name in entry.reads if name in writers and writers[name].order > reader.order]

    for entry in in_order(sorted(reached([reader], later_feeders), key=by_order), strict=True)[:-1]:
        journal.move(entry, reader)
