"""The elementary changes to a model. Each keeps the indexes true and can be undone. None checks anything."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any

from onnx import ModelProto, NodeProto

from shapeutils.engine.graph import Node
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode, outline
from shapeutils.onnx.edit.lookup import Lookup


class Journal:
    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self.undo: list[Callable[[], object]] = []
        self.version = 0
        """Grows with each change, and with each one that is undone."""
        self.maybe_unused: list[tuple[EditedGraph, str]] | None = None
        """Whoever puts a list here finds in it the values that are new or have lost a reader."""
        self.undefined: dict[EditedGraph, set[str]] = {}
        """The values that have gone, and may have left an annotation behind."""
        self.on_redefine: Callable[[EditedGraph, Iterable[str]], None] | None = None
        """It is told of the values that are about to get another definition, or to lose theirs."""

    def roll_back(self, length: int) -> None:
        while len(self.undo) > length:
            self.undo.pop()()
            self.version += 1

    def insert(self, entry: EditedNode, position: int, proto: NodeProto) -> None:
        self.sort(entry.graph)
        self._redefine(entry)
        self._put(entry, position, proto)
        entry.born = self.version
        self.undo.append(partial(self._take, entry))

    def delete(self, entry: EditedNode) -> None:
        self.sort(entry.graph)
        self._redefine(entry)
        self.undo.append(partial(self._put, entry, *self._take(entry)))

    def move(self, entry: EditedNode, before: EditedNode) -> None:
        """To an earlier place in its graph."""
        self.sort(entry.graph)
        position, proto = self._take(entry)
        self._put(entry, entry.graph.position(before), proto)
        self.undo += [partial(self._put, entry, position, proto), partial(self._take, entry)]

    def swap(self, entry: EditedNode, new: EditedNode, proto: NodeProto) -> None:
        """Gives a entry the node of another, which is in no graph."""
        self.sort(entry.graph)
        self._redefine(entry, new)
        node, subgraphs = entry.node, entry.subgraphs
        self.undo.append(partial(self._swap, entry, node, subgraphs, self._swap(entry, new.node, new.subgraphs, proto)))

    def rewire(self, entry: EditedNode, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Changes a node's proto in place, so that a caller who holds it sees that."""
        self.sort(entry.graph)
        if outputs != entry.node.outputs:
            self._redefine(entry)
        self._announce(entry.graph, [*outputs, *entry.node.outputs])
        self.undo.append(partial(self._rewire, entry, entry.inputs, entry.node.outputs))
        self._rewire(entry, inputs, outputs)

    def set_item(self, graph: EditedGraph, field: str, name: str, item: Any) -> None:
        """Adds or replaces an input or an initializer. `field` is that of the GraphProto."""
        names = self.names_in(graph, field)
        position = names.index(name) if name in _defined_by(graph, field) else len(names)
        self._splice_item(graph, field, position, position < len(names), name, item)

    def add_annotation(self, graph: EditedGraph, info: Any) -> None:
        self._splice_item(graph, "value_info", len(self.names_in(graph, "value_info")), False, info.name, info)

    def append(self, field: Callable[[], Any], item: Any) -> None:
        """Adds to a repeated field that no index covers. It is asked for again, since an undo may copy its owner."""
        field().append(item)
        self.undo.append(lambda: field().pop())

    def remove_items(self, graph: EditedGraph, field: str, gone: Container[str]) -> None:
        for position, name in [pair for pair in enumerate(self.names_in(graph, field)) if pair[1] in gone][::-1]:
            self._splice_item(graph, field, position, True, name, None)

    def set_outputs(self, graph: EditedGraph, infos: Sequence[Any]) -> None:
        if graph.owner:
            self._announce(graph.owner.graph, graph.owner.node.outputs)
        self.undo.append(partial(self._set_outputs, graph, self._set_outputs(graph, infos)))

    def before_annotating(self, model: ModelProto, *, undoable: bool) -> None:
        """Someone else is about to write types into the model."""
        self.version += 1
        graphs = list(self.lookup.main.walk())
        for graph in graphs:
            graph.names_in.pop("value_info", None)
        if undoable:
            self.undo.append(partial(refill, model.functions, deepcopy(list(model.functions))))
            for graph, field in product(graphs, ("input", "output", "value_info")):
                self.undo.append(partial(_restore, graph, field, deepcopy(list(getattr(graph.proto, field)))))

    def names_in(self, graph: EditedGraph, field: str) -> list[str]:
        if field not in graph.names_in:
            items = getattr(graph.proto, field)
            graph.names_in[field] = [(item.values if field == "sparse_initializer" else item).name for item in items]
        return graph.names_in[field]

    def _announce(self, graph: EditedGraph, names: Iterable[str]) -> None:
        if self.on_redefine:
            self.on_redefine(graph, names)

    def _redefine(self, *entries: EditedNode) -> None:
        """For nodes of one graph."""
        if self.on_redefine:
            self.on_redefine(entries[0].graph, [name for entry in entries for name in entry.outputs])
            for graph in [graph for entry in entries if entry.subgraphs for graph in entry.walk()]:
                self.on_redefine(graph, graph.names())

    def sort(self, graph: EditedGraph) -> None:
        """Brings the file's nodes into the order of the entries, in this graph and those around it."""
        if graph.stored is not None:
            stored = graph.stored
            self._arrange(graph, [stored[entry] for entry in graph.entries], None)
            self.undo.append(partial(self._arrange, graph, [graph.position(entry) for entry in stored], stored))
        if graph.owner:
            self.sort(graph.owner.graph)

    @staticmethod
    def _arrange(graph: EditedGraph, positions: list[int], stored: dict[EditedNode, int] | None) -> None:
        nodes = graph.proto.node
        refill(nodes, [nodes[position] for position in positions])
        graph.stored = stored
        for entry in graph.entries:
            entry.forget_protos()

    def _put(self, entry: EditedNode, position: int, proto: NodeProto) -> None:
        entry.graph.proto.node.insert(position, proto)
        entry.graph.put(position, entry)
        entry.forget_protos()
        self._connect(entry)
        self._connect_subgraphs(entry, is_there=True)

    def _take(self, entry: EditedNode) -> tuple[int, NodeProto]:
        graph, position = entry.graph, entry.graph.position(entry)
        self._connect_subgraphs(entry, is_there=False)
        self._disconnect(entry)
        graph.take(position)
        return position, graph.proto.node.pop(position)

    def _swap(self, entry: EditedNode, node: Node, subgraphs: Sequence[EditedGraph], proto: NodeProto) -> NodeProto:
        nodes, position = entry.graph.proto.node, entry.graph.position(entry)
        self._connect_subgraphs(entry, is_there=False)
        self._disconnect(entry)
        old = nodes.pop(position)
        nodes.insert(position, proto)
        entry.node, entry.subgraphs = node, subgraphs
        for body in subgraphs:
            body.owner = entry
        entry.forget_protos()
        self._connect(entry)
        self._connect_subgraphs(entry, is_there=True)
        return old

    def _rewire(self, entry: EditedNode, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._disconnect(entry)
        proto = entry.proto
        proto.input[:], proto.output[:] = inputs, outputs
        entry.node = outline(proto)
        self._connect(entry)

    def _connect(self, entry: EditedNode) -> None:
        graph = entry.graph
        for name in entry.defined:
            graph.writers[name] = entry
            self._value_changed(graph, name)
        graph.link(entry.inputs, entry)
        self.lookup.note_node(entry, is_there=True)
        graph.edited.add(entry)

    def _disconnect(self, entry: EditedNode) -> None:
        graph = entry.graph
        graph.unlink(entry.inputs, entry)
        self._may_be_unused(graph, entry.inputs)
        for name in entry.defined:
            del graph.writers[name]
            self._value_changed(graph, name)
        self.lookup.note_node(entry, is_there=False)
        self._edit_owners(graph)

    def _connect_subgraphs(self, entry: EditedNode, *, is_there: bool) -> None:
        if entry.subgraphs:
            captured = [name for body in entry.subgraphs for name in body.captured]
            (entry.graph.link if is_there else entry.graph.unlink)(captured, entry)
            self.lookup.attach(entry, is_there=is_there)
            self._may_be_unused(entry.graph, captured)
            for graph in entry.walk():
                self._may_be_unused(graph, graph.names())

    def _value_changed(self, graph: EditedGraph, name: str) -> None:
        graph.recheck(name)
        graph.redefined.add(name)
        self.lookup.note_value(graph, name)
        self._may_be_unused(graph, [name])
        if not graph.defines(name):
            self.undefined.setdefault(graph, set()).add(name)
        elif graph.new_values is not None:
            graph.new_values.append(name)
        self._edit_owners(graph)

    def _edit_owners(self, graph: EditedGraph) -> None:
        self.version += 1
        while graph.owner:
            graph.owner.graph.edited.add(graph.owner)
            graph = graph.owner.graph

    def _may_be_unused(self, graph: EditedGraph, names: Iterable[str]) -> None:
        if self.maybe_unused is not None:
            self.maybe_unused += [(graph.find(name) or graph, name) for name in names]

    def _splice_item(self, graph: EditedGraph, field: str, position: int, replaces: bool, name: str, item: Any) -> None:
        if field != "value_info":
            self._announce(graph, [name])
        old = self._splice(graph, field, position, replaces, name, item)
        self.undo.append(partial(self._splice, graph, field, position, item is not None, name, old))

    def _splice(self, graph: EditedGraph, field: str, position: int, replaces: bool, name: str, item: Any) -> Any:
        items, names = getattr(graph.proto, field), self.names_in(graph, field)
        old = items.pop(position) if replaces else None
        if item is not None:
            items.insert(position, item)
        names[position : position + replaces] = [name] * (item is not None)
        if field == "value_info":
            self.undefined.setdefault(graph, set()).add(name)
            self._edit_owners(graph)
        else:
            known = _defined_by(graph, field)
            known.pop(name, None)
            known.update({} if item is None else {name: items[position]})
            self._value_changed(graph, name)
        return old

    def _set_outputs(self, graph: EditedGraph, infos: Sequence[Any]) -> list[Any]:
        before, old = list(graph.outputs), refill(graph.proto.output, infos)
        graph.outputs[:] = [info.name for info in infos]
        for name in {*before} ^ {*graph.outputs}:
            graph.recheck(name)
            if name in graph.writers:  # its type may rest on what the file declares
                graph.edited.add(graph.writers[name])
        self._may_be_unused(graph, before)
        self._edit_owners(graph)
        return old


def _restore(graph: EditedGraph, field: str, items: list[Any]) -> None:
    refill(getattr(graph.proto, field), items)
    graph.names_in.pop(field, None)


def _defined_by(graph: EditedGraph, field: str) -> dict[str, Any]:
    return graph.inputs if field == "input" else graph.initializers if field == "initializer" else graph.sparse


def refill(field: Any, items: Iterable[Any]) -> list[Any]:
    """Puts copies of the items in a repeated field, and returns what it held."""
    old = list(field)
    del field[:]
    field.extend(items)
    return old
