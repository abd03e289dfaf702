"""An index of the graphs of a model: their nodes in order, and who writes and reads each value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from onnx import GraphProto, NodeProto, helper

from shapeutils.engine.graph import Node, Operator, refuse_redefinitions, sort, strictly_sorted
from shapeutils.engine.scope import MAX_NESTING, GraphPath
from shapeutils.errors import ModelError
from shapeutils.onnx.edit.wiring import GAP, Wiring, by_order
from shapeutils.onnx.walk import STANDARD_DOMAINS, subgraphs

_unbound = lru_cache(maxsize=256)(Operator)


def outline(proto: NodeProto) -> Node:
    """A node with its names alone. A tracker reads those of the main graph in full just before it infers them."""
    return Node(_unbound(proto.op_type), proto.input[:], proto.output[:], proto.name)


class EditedNode:
    """A place in a graph. It stays the same object when its node is replaced. Users see it as a `NodeView`."""

    subgraphs: Sequence[EditedGraph] = ()
    born = 0
    """The version of the journal with which it came into the model."""

    def __init__(self, node: Node, order: int, graph: EditedGraph) -> None:
        self.node, self.graph = node, graph
        self.order = order
        """Grows along the graph. Unlike an index, it need not change when another entry comes or goes."""

    @classmethod
    def of(cls, proto: NodeProto, graph: EditedGraph) -> EditedNode:
        """One for a node that is not in the graph yet."""
        entry = cls(outline(proto), 0, graph)
        entry.index_subgraphs(proto)
        return entry

    def index_subgraphs(self, proto: NodeProto) -> None:
        if proto.attribute and (found := [EditedGraph(x.graph, self, x.path[-1][1]) for x in subgraphs(proto)]):
            self.subgraphs = found

    @cached_property
    def proto(self) -> NodeProto:
        graph = self.graph
        return graph.proto.node[graph.position(self) if graph.stored is None else graph.stored[self]]

    @cached_property
    def op(self) -> str:
        return self.proto.op_type if self.proto.domain in STANDARD_DOMAINS else ""

    def forget_protos(self) -> None:
        """Protobuf copies a node that is put into a graph, so it and those inside it are then found by position."""
        for holder in (self, *self.walk(), *[entry for graph in self.walk() for entry in graph.entries]):
            vars(holder).pop("proto", None)
        vars(self).pop("op", None)

    @property
    def inputs(self) -> Sequence[str]:
        operator, inputs, _, _ = self.node
        return inputs[: -operator.captures] if operator.captures else inputs

    @property
    def outputs(self) -> Sequence[str]:
        return self.node.outputs

    @property
    def defined(self) -> list[str]:
        """The outputs that are not left out."""
        return [name for name in self.node.outputs if name]

    @property
    def key(self) -> str:
        return self.node.key

    @property
    def label(self) -> str:
        return self.node.label

    @property
    def reads(self) -> list[str]:
        return [*filter(None, self.inputs), *[name for body in self.subgraphs for name in body.captured]]

    def attribute(self, name: str, default: Any = None) -> Any:
        return next((helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name), default)

    def walk(self) -> Iterator[EditedGraph]:
        for body in self.subgraphs:
            yield from body.walk()


class EditedGraph(Wiring):
    """Users see it as a `GraphView`. A node counts as a reader of what its subgraphs capture."""

    def __init__(
        self, proto: GraphProto, owner: EditedNode | None = None, attribute: str = "", nodes: list[Node] | None = None
    ) -> None:
        """`nodes` are the main graph's, as the reader gave them."""
        super().__init__()
        self.owner, self.attribute = owner, attribute
        self.depth: int = owner.graph.depth + 1 if owner else 0
        if self.depth > MAX_NESTING:
            raise ModelError(f"the graph {proto.name!r} is nested more than {MAX_NESTING} deep")
        if not owner:
            self.proto = proto
        self.is_attached = owner is None
        self.inputs = {info.name: info for info in proto.input}
        self.initializers = {tensor.name: tensor for tensor in proto.initializer}
        self.sparse = {tensor.values.name: tensor for tensor in proto.sparse_initializer}
        self.outputs = [info.name for info in proto.output]
        self.stored: dict[EditedNode, int] | None = None
        """The position of each node in the file, for as long as that is not in order."""
        self.names_in: dict[str, list[str]] = {}
        """The names in a repeated field of the proto, in its order, from when they are first needed."""
        self.has_cycle = False
        """Only a subgraph may, and only as the file had it."""
        self.new_values: list[str] | None = None
        """Whoever puts a list here finds in it the values that are defined from then on."""
        self._index(proto, nodes)
        self.captured = {name: None for name in (*self.readers, *self.outputs) if self._is_free(name)} if owner else {}

    def _index(self, proto: GraphProto, nodes: list[Node] | None) -> None:
        entries = [EditedNode(node, i * GAP, self) for i, node in enumerate(nodes or map(outline, proto.node))]
        plain: set[Operator] = set()  # bound operators without a subgraph, which many nodes share
        protos = proto.node
        for position, entry in enumerate(entries):
            if (operator := entry.node[0]) not in plain:
                entry.index_subgraphs(protos[position])
                if nodes and not entry.subgraphs:
                    plain.add(operator)
        if not self._wire(entries):
            given = {*self.inputs, *self.initializers, *self.sparse}
            refuse_redefinitions([entry.node for entry in entries], given)
            if not self.owner:
                strictly_sorted([entry.node for entry in entries], given)
            ordered = in_order(entries, strict=False)
            self.stored = {entry: position for position, entry in enumerate(entries)} if ordered != entries else None
            for position, entry in enumerate(ordered):
                entry.order = position * GAP
            self.has_cycle = not self._wire(ordered)

    def _wire(self, entries: list[EditedNode]) -> bool:
        """Returns whether each value is defined once, before it is read."""
        self.entries = entries
        self.writers = writers = {name: entry for entry in entries for name in entry.node[2] if name}
        self.readers = {}
        readers = self.readers
        count = 0
        for entry in entries:
            _, inputs, outputs, _ = entry.node
            count += len(outputs) - outputs.count("")
            for name in entry.reads if entry.subgraphs else inputs:
                if name in readers:
                    readers[name].append(entry)
                else:
                    readers[name] = [entry]
        readers.pop("", None)
        given = {*self.inputs, *self.initializers, *self.sparse}
        if count != len(writers) or not given.isdisjoint(writers):
            return False
        is_defined = self.owner or given.issuperset(readers.keys() - writers.keys())
        return bool(is_defined) and all([writers[n].order < rs[0].order for n, rs in readers.items() if n in writers])

    @cached_property
    def proto(self) -> GraphProto:
        assert self.owner
        return next(nested.graph for nested in subgraphs(self.owner.proto) if nested.path[-1][1] == self.attribute)

    @property
    def path(self) -> GraphPath:
        return (*self.owner.graph.path, (self.owner.node.key, self.attribute)) if self.owner else ()

    def walk(self) -> Iterator[EditedGraph]:
        yield self
        for entry in self.entries:
            if entry.subgraphs:
                yield from entry.walk()

    def nodes(self) -> list[EditedNode]:
        found = []
        for entry in self.entries:
            found.append(entry)
            for body in entry.subgraphs:
                found += body.nodes()
        return found

    def names(self) -> list[str]:
        return [*{**self.inputs, **self.initializers, **self.sparse, **self.writers}]

    def lies_in(self, other: object) -> bool:
        return other is self or (self.owner is not None and self.owner.graph.lies_in(other))

    def defines(self, name: str) -> bool:
        return name in self.writers or name in self.initializers or name in self.inputs or name in self.sparse

    def find(self, name: str) -> EditedGraph | None:
        """The graph that defines what this name means here."""
        return self if self.defines(name) else self.owner.graph.find(name) if self.owner else None

    def is_used(self, name: str) -> bool:
        return name in self.readers or name in self.outputs

    def _is_free(self, name: str) -> bool:
        return bool(name) and not self.defines(name) and self.is_used(name)

    def link(self, names: Iterable[str], entry: EditedNode) -> None:
        for name in filter(None, names):
            self.readers.setdefault(name, []).append(entry)
            self.recheck(name)

    def unlink(self, names: Iterable[str], entry: EditedNode) -> None:
        for name in filter(None, names):
            self.readers[name].remove(entry)
            if not self.readers[name]:
                del self.readers[name]
                self.recheck(name)

    def recheck(self, name: str) -> None:
        """Keeps `captured` true after a change to a value's definition or uses."""
        if self.owner and self._is_free(name) != (name in self.captured):
            if name in self.captured:
                del self.captured[name]
                self.owner.graph.unlink([name], self.owner)
            else:
                self.captured[name] = None
                self.owner.graph.link([name], self.owner)

    def uses(self, name: str) -> Iterator[EditedNode | EditedGraph]:
        """In order, the nodes at any depth that take a value as an input, and the graphs that give it as an output."""
        for entry in sorted(set(self.readers.get(name, ())), key=by_order):
            if name in entry.inputs:
                yield entry
            for body in entry.subgraphs:
                if name in body.captured:
                    yield from body.uses(name)
        if name in self.outputs:
            yield self


def in_order(entries: Sequence[EditedNode], *, strict: bool) -> list[EditedNode]:
    """Each after those that feed it, and otherwise as they come. If `strict`, a cycle is a `ModelError`."""
    nodes = [entry.node._replace(inputs=entry.reads) for entry in entries]
    entry_of = {id(node): entry for node, entry in zip(nodes, entries)}
    outside = {name for node in nodes for name in node.inputs}.difference(*[node.outputs for node in nodes])
    return [entry_of[id(node)] for node in (strictly_sorted(nodes, outside) if strict else sort(nodes))]
