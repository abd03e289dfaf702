"""The edits to nodes. One that finds a fault raises `ModelError`, and leaves it to the caller to undo its changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from shapeutils.engine.graph import why_missing
from shapeutils.errors import ModelError
from shapeutils.onnx.edit.graphs import Block, Slot, in_order
from shapeutils.onnx.edit.journal import Journal

_Proto = TypeVar("_Proto", GraphProto, NodeProto, TensorProto, ValueInfoProto)


def copied(proto: _Proto) -> _Proto:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def add_node(journal: Journal, proto: NodeProto, before: Slot | None, *, at_end: bool) -> None:
    (slot,) = slots = _slots([proto], before.block if before else journal.lookup.main)
    if not before and (block := _block_for(journal, slot)) is not slot.block:
        (slot,) = slots = _slots([proto], block)
    block = slot.block
    if before:
        position = block.position(before)
    elif at_end and not block.owner:
        position = len(block.entries)
    else:
        position = max([block.position(block.writers[x]) for x in slot.reads if x in block.writers], default=-1) + 1
    _refuse_taken(slots, ())
    journal.insert(slot, position, proto)
    _connect(journal, slot)


def replace_node(journal: Journal, old: Slot, protos: Sequence[NodeProto]) -> None:
    block, freed = old.block, old.outputs
    proto_of = dict(zip(_slots(protos, block), protos))
    slots = list(proto_of)
    defined = _refuse_taken(slots, freed)
    for name in [name for name in freed if name not in defined]:
        if name in block.outputs:
            raise ModelError(f"the graph output {name!r} would no longer be defined")
        for reader in block.uses(name):
            title = reader.node.title if isinstance(reader, Slot) else f"the subgraph {reader.attribute!r}"
            raise ModelError(f"{title} still reads {name!r}")
    if not slots:
        journal.delete(old)
        return
    # The old slot stays for one of the new nodes, which so gets its symbols in the engine and disturbs the least.
    heir = next((i for i, slot in enumerate(slots) if old.node.key in slot.outputs), len(slots) - 1)
    position = block.position(old)
    journal.swap(old, slots[heir], proto_of[slots[heir]])
    for offset, slot in enumerate(slots):
        if offset != heir:
            journal.insert(slot, position + offset, proto_of[slot])
    for slot in (*slots[:heir], old, *slots[heir + 1 :]):
        _connect(journal, slot)


def replace_uses(journal: Journal, old: str, new: str) -> None:
    lookup = journal.lookup
    home = lookup.home(old)
    source = home.find(new) or lookup.home(new)
    if old == new:
        return
    for use in list(home.uses(old)):
        block = use.block if isinstance(use, Slot) else use
        if block.find(new) is not source:
            user = use.node.title if isinstance(use, Slot) else f"the graph output {old!r}"
            raise ModelError(f"{user} cannot read {new!r}, which is a value of another graph")
        if isinstance(use, Slot):
            journal.rewire(use, [new if name == old else name for name in use.inputs], use.node.outputs)
            _connect(journal, use)
        else:
            _redirect_output(journal, block, old, new)


def _redirect_output(journal: Journal, block: Block, name: str, new: str) -> None:
    """An Identity gives the new value the output's name, and the old value gets another."""
    writer = block.writers.get(name)
    if writer and writer.node.operator.op == "Identity" and [*writer.inputs] == [new]:
        return
    if writer:
        spare = journal.lookup.fresh_name(name)
        journal.rewire(writer, writer.inputs, [spare if x == name else x for x in writer.node.outputs])
    elif block.owner:
        spare, infos = journal.lookup.fresh_name(name), [copied(info) for info in block.proto.output]
        for info in infos:
            info.name = spare if info.name == name else info.name
        journal.set_outputs(block, infos)
        name = spare
    elif name in block.initializers and name not in block.inputs:
        journal.remove_items(block, "initializer", {name})
    else:
        raise ModelError(f"the graph output {name!r} is an input too, so it cannot keep its name for another value")
    proto = helper.make_node("Identity", [new], [name])
    journal.insert(slot := Slot.of(proto, block), len(block.entries), proto)
    _connect(journal, slot)


def remove_unused(journal: Journal, kept: set[str], *, inputs_too: bool) -> int:
    """`kept` are the main graph's initializers that are used, though by no node. Returns how many things went."""
    count, main = 0, journal.lookup.main
    if journal.maybe_unused is None:
        journal.maybe_unused = [(block, name) for block in main.blocks() for name in block.names()]
        journal.undo.append(lambda: setattr(journal, "maybe_unused", None))
        for slot in [slot for block in main.blocks() for slot in block.entries if not slot.node.key][::-1]:
            journal.delete(slot)
            count += 1
    initializers: dict[Block, set[str]] = {}
    while journal.maybe_unused:
        block, name = journal.maybe_unused.pop()
        home = block.find(name) if block.is_attached else None
        if home is None or home.is_used(name):
            continue
        is_kept = (name in home.inputs and not inputs_too) or (home is main and name in kept)
        if (writer := home.writers.get(name)) and not any(map(home.is_used, writer.outputs)):
            journal.delete(writer)
            count += 1
        elif (name in home.initializers or name in home.sparse) and not is_kept:
            initializers.setdefault(home, set()).add(name)
    for block, names in initializers.items():
        for field in ("initializer", "sparse_initializer", "input") if block.is_attached else ():
            journal.remove_items(block, field, names)
        count += len(names) * block.is_attached
    for block, names in list(journal.undefined.items()):
        if block.is_attached and (gone := {name for name in names if not block.find(name)}):
            journal.remove_items(block, "value_info", gone)
    journal.undefined.clear()
    return count


def _slots(protos: Sequence[NodeProto], block: Block) -> list[Slot]:
    if not all(isinstance(proto, NodeProto) for proto in protos):
        raise ModelError("a new node must be a NodeProto")
    return [Slot.of(proto, block) for proto in protos]


def _block_for(journal: Journal, slot: Slot) -> Block:
    """The outermost graph in which all that a node reads is in sight."""
    lookup, reads = journal.lookup, slot.reads
    outside = [name for name in reads if not lookup.main.defines(name)]
    for name in outside:
        if name not in lookup.inner:
            raise ModelError(f"{slot.node.title}: {why_missing(name, slot.outputs)}")
    blocks = {block for name in outside for block in lookup.inner[name] if all(map(block.find, reads))}
    if outside and len(blocks) != 1:
        why = (
            "several subgraphs have its inputs; say where it goes with before="
            if blocks
            else "no graph sees all its inputs"
        )
        raise ModelError(f"{slot.node.title}: {why}")
    return blocks.pop() if outside else lookup.main


def _refuse_taken(slots: Iterable[Slot], freed: Sequence[str]) -> set[str]:
    """Returns the names that the nodes define."""
    defined: set[str] = set()
    for slot in slots:
        if not slot.node.key:
            raise ModelError(f"{slot.node.title} has no output")
        for name in slot.outputs:
            if name in defined or (name not in freed and slot.block.find(name)):
                raise ModelError(f"{slot.node.title}: the value {name!r} is defined twice")
            defined.add(name)
    return defined


def _connect(journal: Journal, slot: Slot) -> None:
    """Sees to it that all that a node reads is defined before it, and before each node that it lies in."""
    for name in slot.reads:
        home, reader = slot.block.find(name), slot
        if home is None:
            raise ModelError(f"{slot.node.title}: {why_missing(name, ())}")
        while reader.block is not home and reader.block.owner:
            reader = reader.block.owner
        if name in home.writers and home.writers[name].order >= reader.order:
            _pull_forward(journal, reader)


def _pull_forward(journal: Journal, reader: Slot) -> None:
    """Moves the later nodes on which a node depends in front of it."""
    writers, found, pending = reader.block.writers, {reader}, [reader]
    while pending:
        for name in pending.pop().reads:
            if (writer := writers.get(name)) and writer.order > reader.order and writer not in found:
                found.add(writer)
                pending.append(writer)
    for slot in in_order(sorted(found, key=lambda slot: slot.order), strict=True)[:-1]:
        journal.move(slot, reader)
