"""Finds nodes and values by name, in any graph of a model."""

from __future__ import annotations

from functools import cached_property

from onnx import NodeProto

from shapeutils.errors import ModelError, nearest
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode
from shapeutils.onnx.edit.views import NodeLike
from shapeutils.onnx.walk import first_output


class Lookup:
    """Subgraphs may use a name again. It then means the main graph's value, or nothing if that has none."""

    def __init__(self, main: EditedGraph) -> None:
        if missing := [name for name in main.outputs if not main.defines(name)]:
            raise ModelError(f"the graph output {min(missing)!r} is not defined")
        self.main = main
        self.inner: dict[str, list[EditedGraph]] = {}
        """The subgraphs that define each value."""
        self.retired: set[str] = set()
        """Names that were in use, or that `fresh_name` gave."""
        self._suffixes: dict[str, int] = {}
        for entry in main.entries:
            if entry.subgraphs:
                self.attach(entry)

    @cached_property
    def _named(self) -> dict[str, list[EditedNode]]:
        named: dict[str, list[EditedNode]] = {}
        for entry in [entry for graph in self.main.walk() for entry in graph.entries if entry.node.name]:
            named.setdefault(entry.node.name, []).append(entry)
        return named

    @cached_property
    def _annotated(self) -> set[str]:
        return {info.name for graph in self.main.walk() for info in graph.proto.value_info}

    def note_value(self, graph: EditedGraph, name: str) -> None:
        """After a value has come or gone."""
        is_defined = graph.is_attached and graph.defines(name)
        if graph.owner:
            graphs = [other for other in self.inner.pop(name, ()) if other is not graph] + [graph] * is_defined
            self.inner.update({name: graphs} if graphs else {})
        if not is_defined:
            self.retired.add(name)

    def note_node(self, entry: EditedNode, *, is_there: bool) -> None:
        if entry.node.name and "_named" in vars(self):
            entries = self._named.setdefault(entry.node.name, [])
            (entries.append if is_there else entries.remove)(entry)

    def attach(self, entry: EditedNode, *, is_there: bool = True) -> None:
        """After a node's subgraphs have come or gone."""
        for graph in entry.walk():
            graph.is_attached = is_there
            for name in graph.names():
                self.note_value(graph, name)
            for inner in graph.entries:
                self.note_node(inner, is_there=is_there)

    def named(self, name: str) -> list[EditedNode]:
        return self._named.get(name, [])

    def definers(self, name: str) -> list[EditedGraph]:
        return [self.main] if self.main.defines(name) else self.inner.get(name, [])

    def home(self, name: str) -> EditedGraph:
        """The graph that defines a value."""
        graphs = self.definers(name)
        if len(graphs) > 1:
            raise ModelError(f"{len(graphs)} subgraphs have a value named {name!r}; call make_names_unique() first")
        if not graphs:
            raise ModelError(f"there is no value named {name!r}{nearest(name, [*self.main.names(), *self.inner])}")
        return graphs[0]

    def entry(self, node: NodeLike) -> EditedNode:
        """A string is the node's name, or else that of one of its outputs."""
        if isinstance(node, EditedNode):
            graph, position = node.graph, node.graph.position(node)
            if not (
                graph.is_attached and graph.lies_in(self.main) and graph.entries[position : position + 1] == [node]
            ):
                raise ModelError(f"{node.node.title} is not in the model")
            return node
        if not isinstance(node, NodeProto | str):
            raise ModelError(f"a node is given as a NodeProto or by a name, not as a {type(node).__name__}")
        name = first_output(node) if isinstance(node, NodeProto) else node
        graphs = [self.main, *self.inner.get(name, ())]
        writers = [graph.writers[name] for graph in graphs if name in graph.writers]
        if isinstance(node, NodeProto) and len(writers) > 1:
            writers = [w for w in writers if w.proto is node] or [w for w in writers if w.proto == node] or writers
        named = self.named(name) if isinstance(node, str) else []
        outer = [[entry for entry in entries if entry.graph is self.main] for entries in (named, writers)]
        found = outer[0] or outer[1] or named or writers
        if not found:
            known = [*self.main.writers, *self.inner, *[name for name, entries in self._named.items() if entries]]
            raise ModelError(f"no node is named {name!r} or computes it{nearest(name, known)}")
        if len(found) > 1 and found is writers:
            raise ModelError(
                f"{len(found)} subgraphs compute {name!r}; call make_names_unique(), or pass its NodeProto"
            )
        if len(found) > 1:
            raise ModelError(f"{len(found)} nodes are named {name!r}; name one of the outputs instead")
        return found[0]

    def fresh_name(self, stem: str, *, numbered: bool = False) -> str:
        name = "" if numbered else stem
        while not name or self.definers(name) or self.named(name) or name in self.retired or name in self._annotated:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self.retired.add(name)
        return name
