"""Finds nodes and values by name, in any graph of a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from onnx import NodeProto

from shapeutils.errors import ModelError, nearest
from shapeutils.onnx.edit.graphs import Block, Slot
from shapeutils.onnx.tracker.symbol_names import Meaning, ValueId
from shapeutils.onnx.walk import first_output


class Lookup:
    """Subgraphs may use a name again. It then means the main graph's value, or nothing if that has none."""

    def __init__(self, main: Block) -> None:
        self.main = main
        self.inner: dict[str, list[Block]] = {}
        """The subgraphs that define each value."""
        self.retired: set[str] = set()
        """Names that were in use, or that `fresh_name` gave."""
        self._suffixes: dict[str, int] = {}
        for slot in main.entries:
            if slot.bodies:
                self.attach(slot)

    @cached_property
    def _named(self) -> dict[str, list[Slot]]:
        named: dict[str, list[Slot]] = {}
        for slot in [slot for block in self.main.blocks() for slot in block.entries if slot.node.name]:
            named.setdefault(slot.node.name, []).append(slot)
        return named

    @cached_property
    def _annotated(self) -> set[str]:
        return {info.name for block in self.main.blocks() for info in block.proto.value_info}

    def note_value(self, block: Block, name: str) -> None:
        """After a value has come or gone."""
        is_defined = block.is_attached and block.defines(name)
        if block.owner:
            blocks = [other for other in self.inner.pop(name, ()) if other is not block] + [block] * is_defined
            self.inner.update({name: blocks} if blocks else {})
        if not is_defined:
            self.retired.add(name)

    def note_node(self, slot: Slot, *, is_there: bool) -> None:
        if slot.node.name and "_named" in vars(self):
            slots = self._named.setdefault(slot.node.name, [])
            (slots.append if is_there else slots.remove)(slot)

    def attach(self, slot: Slot, *, is_there: bool = True) -> None:
        """After a node's subgraphs have come or gone."""
        for block in slot.blocks():
            block.is_attached = is_there
            for name in block.names():
                self.note_value(block, name)
            for inner in block.entries:
                self.note_node(inner, is_there=is_there)

    def named(self, name: str) -> list[Slot]:
        return self._named.get(name, [])

    def definers(self, name: str) -> list[Block]:
        return [self.main] if self.main.defines(name) else self.inner.get(name, [])

    def home(self, name: str) -> Block:
        """The graph that defines a value."""
        blocks = self.definers(name)
        if len(blocks) > 1:
            raise ModelError(f"{len(blocks)} subgraphs have a value named {name!r}")
        if not blocks:
            raise ModelError(f"there is no value named {name!r}{nearest(name, [*self.main.names(), *self.inner])}")
        return blocks[0]

    def slot(self, node: NodeProto | str) -> Slot:
        """A string is the node's name, or else that of one of its outputs."""
        if not isinstance(node, NodeProto | str):
            raise ModelError(f"a node is given as a NodeProto or by a name, not as a {type(node).__name__}")
        name = first_output(node) if isinstance(node, NodeProto) else node
        blocks = [self.main, *self.inner.get(name, ())]
        writers = [block.writers[name] for block in blocks if name in block.writers]
        if isinstance(node, NodeProto) and len(writers) > 1:
            writers = [w for w in writers if w.proto is node] or [w for w in writers if w.proto == node] or writers
        named = self.named(name) if isinstance(node, str) else []
        outer = [[slot for slot in slots if slot.block is self.main] for slots in (named, writers)]
        found = outer[0] or outer[1] or named or writers
        if not found:
            known = [*self.main.writers, *self.inner, *[name for name, slots in self._named.items() if slots]]
            raise ModelError(f"no node is named {name!r} or computes it{nearest(name, known)}")
        if len(found) > 1 and found is writers:
            raise ModelError(f"{len(found)} subgraphs compute {name!r}; pass the NodeProto from the model itself")
        if len(found) > 1:
            raise ModelError(f"{len(found)} nodes are named {name!r}; name one of the outputs instead")
        return found[0]

    def fresh_name(self, stem: str) -> str:
        name = stem
        while not name or self.definers(name) or self.named(name) or name in self.retired or name in self._annotated:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self.retired.add(name)
        return name

    def sources(self, value: ValueId) -> Iterator[ValueId]:
        block, name = self._block_of(value), value[1]
        if slot := block.writers.get(name):
            yield from _resolved(block, slot.inputs)
            for body in slot.bodies:
                yield from _resolved(body, body.outputs)
        elif block.owner and name in block.inputs:
            yield block.owner.block.path, block.owner.node.key

    def computation(self, value: ValueId, *, is_repeatable: bool) -> Meaning:
        block = self._block_of(value)
        slot = block.writers.get(value[1])
        if slot is None or not is_repeatable or not any(slot.inputs):
            return Meaning(value, [value])
        proto = slot.proto
        attributes = tuple([attribute.SerializeToString() for attribute in proto.attribute])
        key = value[0], proto.domain, proto.op_type, attributes, tuple(slot.inputs), len(proto.output)
        return Meaning(key, [*_resolved(block, slot.inputs)])

    def _block_of(self, value: ValueId) -> Block:
        block = self.main
        for key, attribute in value[0]:
            owner = block.writers.get(key) or next(slot for slot in block.entries if slot.bodies and not slot.outputs)
            block = next((body for body in owner.bodies if body.attribute == attribute), block)
        return block


def _resolved(block: Block, names: Iterable[str]) -> Iterator[ValueId]:
    return ((home.path, name) for name in names if name and (home := block.find(name)))
