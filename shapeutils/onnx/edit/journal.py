"""The elementary changes to a model. Each keeps the indexes true and can be undone. None checks anything."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any

from onnx import ModelProto, NodeProto

from shapeutils.engine.graph import Node
from shapeutils.onnx.edit.graphs import Block, Slot, outline
from shapeutils.onnx.edit.lookup import Lookup
from shapeutils.onnx.tracker.symbol_names import SymbolNames


class Journal:
    def __init__(self, lookup: Lookup, names: SymbolNames) -> None:
        self.lookup = lookup
        self.undo: list[Callable[[], object]] = []
        self.version = 0
        """Grows with each change, and with each one that is undone."""
        self.maybe_unused: list[tuple[Block, str]] | None = None
        """Whoever puts a list here finds in it the values that are new or have lost a reader."""
        self.undefined: dict[Block, set[str]] = {}
        """The values that have gone, and may have left an annotation behind."""
        self._names = names

    def roll_back(self, length: int) -> None:
        while len(self.undo) > length:
            self.undo.pop()()
            self.version += 1

    def insert(self, slot: Slot, position: int, proto: NodeProto) -> None:
        self._sort(slot.block)
        self._redefine(slot)
        self._put(slot, position, proto)
        self.undo.append(partial(self._take, slot))

    def delete(self, slot: Slot) -> None:
        self._sort(slot.block)
        self._redefine(slot)
        self.undo.append(partial(self._put, slot, *self._take(slot)))

    def move(self, slot: Slot, before: Slot) -> None:
        """To an earlier place in its graph."""
        self._sort(slot.block)
        position, proto = self._take(slot)
        self._put(slot, slot.block.position(before), proto)
        self.undo += [partial(self._put, slot, position, proto), partial(self._take, slot)]

    def swap(self, slot: Slot, new: Slot, proto: NodeProto) -> None:
        """Gives a slot the node of another, which is in no graph."""
        self._sort(slot.block)
        self._redefine(slot, new)
        node, bodies = slot.node, slot.bodies
        self.undo.append(partial(self._swap, slot, node, bodies, self._swap(slot, new.node, new.bodies, proto)))

    def rewire(self, slot: Slot, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Changes a node's proto in place, so that a caller who holds it sees that."""
        self._sort(slot.block)
        if outputs != slot.node.outputs:
            self._redefine(slot)
        self.redefine(slot.block, [*outputs, *slot.node.outputs])
        self.undo.append(partial(self._rewire, slot, slot.inputs, slot.node.outputs))
        self._rewire(slot, inputs, outputs)

    def set_item(self, block: Block, field: str, name: str, item: Any) -> None:
        """Adds or replaces an input or an initializer. `field` is that of the GraphProto."""
        names = self.names_in(block, field)
        position = names.index(name) if name in _defined_by(block, field) else len(names)
        self._splice_item(block, field, position, position < len(names), name, item)

    def add_annotation(self, block: Block, info: Any) -> None:
        self._splice_item(block, "value_info", len(self.names_in(block, "value_info")), False, info.name, info)

    def remove_items(self, block: Block, field: str, gone: Container[str]) -> None:
        for position, name in [pair for pair in enumerate(self.names_in(block, field)) if pair[1] in gone][::-1]:
            self._splice_item(block, field, position, True, name, None)

    def set_outputs(self, block: Block, infos: Sequence[Any]) -> None:
        if block.owner:
            self.redefine(block.owner.block, block.owner.node.outputs)
        self.undo.append(partial(self._set_outputs, block, self._set_outputs(block, infos)))

    def before_annotating(self, model: ModelProto, *, undoable: bool) -> None:
        """Someone else is about to write types into the model."""
        self.version += 1
        blocks = list(self.lookup.main.blocks())
        for block in blocks:
            block.names_in.pop("value_info", None)
        if undoable:
            self.undo.append(partial(refill, model.functions, deepcopy(list(model.functions))))
            for block, field in product(blocks, ("input", "output", "value_info")):
                self.undo.append(partial(_restore, block, field, deepcopy(list(getattr(block.proto, field)))))

    def redefine(self, block: Block, names: Iterable[str]) -> None:
        """Ends the names of the made-up symbols that depend on these values."""
        path = block.path
        values = [(path, name) for name in names]
        self.undo.append(partial(self._names.restore, values, self._names.redefine(values)))

    def names_in(self, block: Block, field: str) -> list[str]:
        if field not in block.names_in:
            items = getattr(block.proto, field)
            block.names_in[field] = [(item.values if field == "sparse_initializer" else item).name for item in items]
        return block.names_in[field]

    def _redefine(self, *slots: Slot) -> None:
        """For nodes of one graph."""
        self.redefine(slots[0].block, [name for slot in slots for name in slot.node.outputs])
        for block in [block for slot in slots if slot.bodies for block in slot.blocks()]:
            self.redefine(block, block.names())

    def _sort(self, block: Block) -> None:
        """Brings the file's nodes into the order of the slots, in this graph and those around it."""
        if block.stored is not None:
            stored = block.stored
            self._arrange(block, [stored[slot] for slot in block.entries], None)
            self.undo.append(partial(self._arrange, block, [block.position(slot) for slot in stored], stored))
        if block.owner:
            self._sort(block.owner.block)

    @staticmethod
    def _arrange(block: Block, positions: list[int], stored: dict[Slot, int] | None) -> None:
        nodes = block.proto.node
        refill(nodes, [nodes[position] for position in positions])
        block.stored = stored

    def _put(self, slot: Slot, position: int, proto: NodeProto) -> None:
        slot.block.proto.node.insert(position, proto)
        slot.block.put(position, slot)
        self._connect(slot)
        self._connect_bodies(slot, is_there=True)

    def _take(self, slot: Slot) -> tuple[int, NodeProto]:
        block, position = slot.block, slot.block.position(slot)
        self._connect_bodies(slot, is_there=False)
        self._disconnect(slot)
        block.take(position)
        return position, block.proto.node.pop(position)

    def _swap(self, slot: Slot, node: Node, bodies: Sequence[Block], proto: NodeProto) -> NodeProto:
        nodes, position = slot.block.proto.node, slot.block.position(slot)
        self._connect_bodies(slot, is_there=False)
        self._disconnect(slot)
        old = nodes.pop(position)
        nodes.insert(position, proto)
        slot.node, slot.bodies = node, bodies
        for body in bodies:
            body.owner = slot
        self._connect(slot)
        self._connect_bodies(slot, is_there=True)
        return old

    def _rewire(self, slot: Slot, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._disconnect(slot)
        proto = slot.proto
        proto.input[:], proto.output[:] = inputs, outputs
        slot.node = outline(proto)
        self._connect(slot)

    def _connect(self, slot: Slot) -> None:
        block = slot.block
        for name in slot.outputs:
            block.writers[name] = slot
            self._value_changed(block, name)
        block.link(slot.inputs, slot)
        self.lookup.note_node(slot, is_there=True)
        block.edited.add(slot)

    def _disconnect(self, slot: Slot) -> None:
        block = slot.block
        block.unlink(slot.inputs, slot)
        self._may_be_unused(block, slot.inputs)
        for name in slot.outputs:
            del block.writers[name]
            self._value_changed(block, name)
        self.lookup.note_node(slot, is_there=False)
        self._edit_owners(block)

    def _connect_bodies(self, slot: Slot, *, is_there: bool) -> None:
        if slot.bodies:
            captured = [name for body in slot.bodies for name in body.captured]
            (slot.block.link if is_there else slot.block.unlink)(captured, slot)
            self.lookup.attach(slot, is_there=is_there)
            self._may_be_unused(slot.block, captured)
            for block in slot.blocks():
                self._may_be_unused(block, block.names())

    def _value_changed(self, block: Block, name: str) -> None:
        block.recheck(name)
        block.redefined.add(name)
        self.lookup.note_value(block, name)
        self._may_be_unused(block, [name])
        if not block.defines(name):
            self.undefined.setdefault(block, set()).add(name)
        self._edit_owners(block)

    def _edit_owners(self, block: Block) -> None:
        self.version += 1
        while block.owner:
            block.owner.block.edited.add(block.owner)
            block = block.owner.block

    def _may_be_unused(self, block: Block, names: Iterable[str]) -> None:
        if self.maybe_unused is not None:
            self.maybe_unused += [(block, name) for name in names]

    def _splice_item(self, block: Block, field: str, position: int, replaces: bool, name: str, item: Any) -> None:
        if field != "value_info":
            self.redefine(block, [name])
        old = self._splice(block, field, position, replaces, name, item)
        self.undo.append(partial(self._splice, block, field, position, item is not None, name, old))

    def _splice(self, block: Block, field: str, position: int, replaces: bool, name: str, item: Any) -> Any:
        items, names = getattr(block.proto, field), self.names_in(block, field)
        old = items.pop(position) if replaces else None
        if item is not None:
            items.insert(position, item)
        names[position : position + replaces] = [name] * (item is not None)
        if field == "value_info":
            self.undefined.setdefault(block, set()).add(name)
            self._edit_owners(block)
        else:
            known = _defined_by(block, field)
            known.pop(name, None)
            known.update({} if item is None else {name: items[position]})
            self._value_changed(block, name)
        return old

    def _set_outputs(self, block: Block, infos: Sequence[Any]) -> list[Any]:
        before, old = list(block.outputs), refill(block.proto.output, infos)
        block.outputs[:] = [info.name for info in infos]
        for name in {*before} ^ {*block.outputs}:
            block.recheck(name)
            if name in block.writers:  # its type may rest on what the file declares
                block.edited.add(block.writers[name])
        self._may_be_unused(block, before)
        self._edit_owners(block)
        return old


def _restore(block: Block, field: str, items: list[Any]) -> None:
    refill(getattr(block.proto, field), items)
    block.names_in.pop(field, None)


def _defined_by(block: Block, field: str) -> dict[str, Any]:
    return block.inputs if field == "input" else block.initializers if field == "initializer" else block.sparse


def refill(field: Any, items: Iterable[Any]) -> list[Any]:
    """Puts copies of the items in a repeated field, and returns what it held."""
    old = list(field)
    del field[:]
    field.extend(items)
    return old
