"""Puts a branch in the place of its If."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx import GraphProto, helper

from shapeutils.errors import ModelError
from shapeutils.onnx.edit.edits import copied, replace_node
from shapeutils.onnx.edit.graphs import Block, Slot
from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.walk import is_control_flow, subgraphs


def inline_branch(journal: Journal, slot: Slot, attribute: str) -> list[str]:
    """Returns the names of the branch's initializers, which are now those of the If's graph."""
    if slot.node.operator.op != "If" or not is_control_flow(slot.proto):
        raise ModelError(f"{slot.node.title} is no If")
    body = next((body for body in slot.bodies if body.attribute == attribute), None)
    if body is None:
        raise ModelError(f"{slot.node.title} has no branch {attribute!r}; an If has 'then_branch' and 'else_branch'")
    if len(body.outputs) != len(slot.node.outputs) or body.inputs.keys() - body.initializers.keys():
        raise ModelError(f"the {attribute} of {slot.node.title} has inputs, or another number of outputs than the If")
    block, branch, results = slot.block, copied(body.proto), slot.node.outputs
    nested = _free_of_clashes(journal, slot, body)
    names = {name: nested.get(name, name) for name in body.names()}
    # A node of the branch takes over each output of the If, unless it has taken another already.
    heirs = {inner: outer for inner, outer in [*zip(body.outputs, results)][::-1] if outer and inner in body.writers}
    names |= heirs
    _rename(branch, names, nested)
    nodes = list(branch.node)
    for inner, outer in zip(body.outputs, results):
        if outer and heirs.get(inner) != outer:
            nodes.append(helper.make_node("Identity", [names.get(inner, inner)], [outer]))
    for node in nodes:
        if any(other.block is block and other is not slot for other in journal.lookup.named(node.name)):
            node.name = journal.lookup.fresh_name(node.name)
    for tensor in branch.initializer:
        journal.set_item(block, "initializer", tensor.name, tensor)
    for sparse in branch.sparse_initializer:
        journal.set_item(block, "sparse_initializer", sparse.values.name, sparse)
    replace_node(journal, slot, nodes)
    inlined = {*names.values()}.difference(results)
    for info in branch.value_info:
        if info.name in inlined:
            journal.add_annotation(block, info)
    return [tensor.name for tensor in branch.initializer]


def _free_of_clashes(journal: Journal, slot: Slot, body: Block) -> dict[str, str]:
    """New names for the values in a branch, at any depth, whose names are in use outside its If."""
    lookup, inside = journal.lookup, set(slot.blocks())
    names = sorted({name for block in body.blocks() for name in block.names()})
    return {name: lookup.fresh_name(name) for name in names if not inside.issuperset(lookup.definers(name))}


def _rename(graph: GraphProto, names: Mapping[str, str], nested: Mapping[str, str]) -> None:
    """`names` holds for the values in sight in this graph, and `nested` for those that its subgraphs define."""
    for item in _named_items(graph, [*graph.output, *graph.value_info]):
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for _, inner, _ in subgraphs(node):
            own = [*[item.name for item in _named_items(inner, [])], *[x for node in inner.node for x in node.output]]
            _rename(inner, {**names, **{name: nested.get(name, name) for name in own}}, nested)


def _named_items(graph: GraphProto, others: list[Any]) -> list[Any]:
    return [*graph.input, *graph.initializer, *[sparse.values for sparse in graph.sparse_initializer], *others]
