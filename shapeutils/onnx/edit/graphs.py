"""An index of one graph of a model. It finds its protos by position, since protobuf copies a node that is moved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from onnx import GraphProto, NodeProto

from shapeutils.engine.graph import Node, Operator, refuse_redefinitions, sort, strictly_sorted
from shapeutils.engine.scope import MAX_NESTING, GraphPath
from shapeutils.errors import ModelError
from shapeutils.onnx.edit.wiring import GAP, Entry, Wiring
from shapeutils.onnx.walk import subgraphs

_unbound = lru_cache(maxsize=256)(Operator)


def outline(proto: NodeProto) -> Node:
    """A node with its names alone. Those of the main graph are read in full just before they are inferred."""
    return Node(_unbound(proto.op_type), proto.input[:], proto.output[:], proto.name)


class Slot(Entry):
    bodies: Sequence[Block] = ()

    def __init__(self, node: Node, order: int, block: Block) -> None:
        self.node, self.order, self.block = node, order, block

    @classmethod
    def of(cls, proto: NodeProto, block: Block) -> Slot:
        """One for a node that is not in the block yet."""
        slot = cls(outline(proto), 0, block)
        slot.index_bodies(proto)
        return slot

    def index_bodies(self, proto: NodeProto) -> None:
        if proto.attribute and (bodies := [Block(x.graph, self, x.path[-1][1]) for x in subgraphs(proto)]):
            self.bodies = bodies

    @property
    def proto(self) -> NodeProto:
        block = self.block
        return block.proto.node[block.position(self) if block.stored is None else block.stored[self]]

    @property
    def inputs(self) -> Sequence[str]:
        inputs, captures = self.node.inputs, self.node.operator.captures
        return inputs[:-captures] if captures else inputs

    @property
    def outputs(self) -> list[str]:
        return [name for name in self.node.outputs if name]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the values that its subgraphs take from outside."""
        return [*filter(None, self.inputs), *[name for body in self.bodies for name in body.captured]]

    def blocks(self) -> Iterator[Block]:
        """Its subgraphs, at any depth."""
        for body in self.bodies:
            yield from body.blocks()


class Block(Wiring[Slot]):
    """A node counts as a reader of what its subgraphs capture."""

    def __init__(
        self, proto: GraphProto, owner: Slot | None = None, attribute: str = "", nodes: list[Node] | None = None
    ) -> None:
        """`nodes` are the main graph's, as the reader gave them."""
        super().__init__()
        self.owner, self.attribute = owner, attribute
        self.depth: int = owner.block.depth + 1 if owner else 0
        if self.depth > MAX_NESTING:
            raise ModelError(f"the graph {proto.name!r} is nested more than {MAX_NESTING} deep")
        self._main = None if owner else proto
        self.is_attached = owner is None
        self.inputs = {info.name: info for info in proto.input}
        self.initializers = {tensor.name: tensor for tensor in proto.initializer}
        self.sparse = {tensor.values.name: tensor for tensor in proto.sparse_initializer}
        self.outputs = [info.name for info in proto.output]
        self.stored: dict[Slot, int] | None = None
        """The position of each node in the file, for as long as that is not in order."""
        self.names_in: dict[str, list[str]] = {}
        """The names in a repeated field of the proto, in its order, from when they are first needed."""
        self._index(proto, nodes)
        self.captured = {name: None for name in (*self.readers, *self.outputs) if self._is_free(name)} if owner else {}

    def _index(self, proto: GraphProto, nodes: list[Node] | None) -> None:
        slots = [Slot(node, i * GAP, self) for i, node in enumerate(nodes or map(outline, proto.node))]
        plain: set[Operator] = set()  # bound operators without a subgraph, which many nodes share
        protos = proto.node
        for position, slot in enumerate(slots):
            if (operator := slot.node[0]) not in plain:
                slot.index_bodies(protos[position])
                if nodes and not slot.bodies:
                    plain.add(operator)
        if not self._wire(slots):
            given = {*self.inputs, *self.initializers, *self.sparse}
            refuse_redefinitions([slot.node for slot in slots], given)
            if not self.owner:
                strictly_sorted([slot.node for slot in slots], given)
            ordered = in_order(slots, strict=False)
            self.stored = {slot: position for position, slot in enumerate(slots)} if ordered != slots else None
            for position, slot in enumerate(ordered):
                slot.order = position * GAP
            self._wire(ordered)

    def _wire(self, slots: list[Slot]) -> bool:
        """Returns whether each value is defined once, before it is read."""
        self.entries = slots
        self.writers = writers = {name: slot for slot in slots for name in slot.node[2] if name}
        self.readers = {}
        readers = self.readers
        count = 0
        for slot in slots:
            _, inputs, outputs, _ = slot.node
            count += len(outputs) - outputs.count("")
            for name in slot.reads if slot.bodies else inputs:
                if name in readers:
                    readers[name].append(slot)
                else:
                    readers[name] = [slot]
        readers.pop("", None)
        given = {*self.inputs, *self.initializers, *self.sparse}
        if count != len(writers) or not given.isdisjoint(writers):
            return False
        is_defined = self.owner or given.issuperset(readers.keys() - writers.keys())
        return bool(is_defined) and all([writers[n].order < rs[0].order for n, rs in readers.items() if n in writers])

    @property
    def proto(self) -> GraphProto:
        if self.owner is None:
            return self._main  # type: ignore[return-value]
        return next(nested.graph for nested in subgraphs(self.owner.proto) if nested.path[-1][1] == self.attribute)

    @property
    def path(self) -> GraphPath:
        return (*self.owner.block.path, (self.owner.node.key, self.attribute)) if self.owner else ()

    def blocks(self) -> Iterator[Block]:
        """This one and its subgraphs, at any depth."""
        yield self
        for slot in self.entries:
            if slot.bodies:
                yield from slot.blocks()

    def names(self) -> set[str]:
        return {*self.inputs, *self.initializers, *self.sparse, *self.writers}

    def defines(self, name: str) -> bool:
        return name in self.writers or name in self.initializers or name in self.inputs or name in self.sparse

    def find(self, name: str) -> Block | None:
        """The graph that defines what this name means here."""
        return self if self.defines(name) else self.owner.block.find(name) if self.owner else None

    def is_used(self, name: str) -> bool:
        return name in self.readers or name in self.outputs

    def _is_free(self, name: str) -> bool:
        return bool(name) and not self.defines(name) and self.is_used(name)

    def link(self, names: Iterable[str], slot: Slot) -> None:
        for name in filter(None, names):
            self.readers.setdefault(name, []).append(slot)
            self.recheck(name)

    def unlink(self, names: Iterable[str], slot: Slot) -> None:
        for name in filter(None, names):
            self.readers[name].remove(slot)
            if not self.readers[name]:
                del self.readers[name]
                self.recheck(name)

    def recheck(self, name: str) -> None:
        """Keeps `captured` true after a change to a value's definition or uses."""
        if self.owner and self._is_free(name) != (name in self.captured):
            if name in self.captured:
                del self.captured[name]
                self.owner.block.unlink([name], self.owner)
            else:
                self.captured[name] = None
                self.owner.block.link([name], self.owner)

    def uses(self, name: str) -> Iterator[Slot | Block]:
        """In order, the nodes at any depth that take a value as an input, and the graphs that give it as an output."""
        for slot in sorted(set(self.readers.get(name, ())), key=lambda slot: slot.order):
            if name in slot.inputs:
                yield slot
            for body in slot.bodies:
                if name in body.captured:
                    yield from body.uses(name)
        if name in self.outputs:
            yield self


def in_order(slots: Sequence[Slot], *, strict: bool) -> list[Slot]:
    """Each after those that feed it, and otherwise as they come. If `strict`, a cycle is a `ModelError`."""
    nodes = [slot.node._replace(inputs=slot.reads) for slot in slots]
    slot_of = {id(node): slot for node, slot in zip(nodes, slots)}
    outside = {name for node in nodes for name in node.inputs}.difference(*[node.outputs for node in nodes])
    return [slot_of[id(node)] for node in (strictly_sorted(nodes, outside) if strict else sort(nodes))]
