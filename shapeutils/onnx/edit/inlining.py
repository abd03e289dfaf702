"""Puts a branch in the place of its If."""

from __future__ import annotations

from copy import deepcopy

from onnx import helper

from shapeutils.errors import ModelError
from shapeutils.onnx.edit.edits import replace_node
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode
from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.edit.renaming import rename
from shapeutils.onnx.walk import is_control_flow


def inline_branch(journal: Journal, entry: EditedNode, attribute: str) -> list[str]:
    """Returns the names of the branch's initializers, which are now those of the If's graph."""
    if entry.node.operator.op != "If" or not is_control_flow(entry.proto):
        raise ModelError(f"{entry.node.title} is no If")
    body = next((body for body in entry.subgraphs if body.attribute == attribute), None)
    if body is None:
        raise ModelError(f"{entry.node.title} has no branch {attribute!r}; an If has 'then_branch' and 'else_branch'")
    if len(body.outputs) != len(entry.node.outputs) or body.inputs.keys() - body.initializers.keys():
        raise ModelError(f"the {attribute} of {entry.node.title} has inputs, or another number of outputs than the If")
    graph, branch, results = entry.graph, deepcopy(body.proto), entry.node.outputs
    # A node of the branch takes over each output of the If, unless it has taken another already.
    heirs = {inner: outer for inner, outer in [*zip(body.outputs, results)][::-1] if outer and inner in body.writers}
    names = _free_of_clashes(journal, entry, body) | heirs
    rename(branch, lambda name: names.get(name, name))
    nodes = list(branch.node)
    for inner, outer in zip(body.outputs, results):
        if outer and heirs.get(inner) != outer:
            nodes.append(helper.make_node("Identity", [names.get(inner, inner)], [outer]))
    for node in nodes:
        if any(other.graph is graph and other is not entry for other in journal.lookup.named(node.name)):
            node.name = journal.lookup.fresh_name(node.name)
    for tensor in branch.initializer:
        journal.set_item(graph, "initializer", tensor.name, tensor)
    for sparse in branch.sparse_initializer:
        journal.set_item(graph, "sparse_initializer", sparse.values.name, sparse)
    replace_node(journal, entry, nodes)
    inlined = {names.get(name, name) for name in body.names()}.difference(results)
    for info in branch.value_info:
        if info.name in inlined:
            journal.add_annotation(graph, info)
    for note in branch.quantization_annotation:
        journal.append(lambda: graph.proto.quantization_annotation, note)
    return [tensor.name for tensor in branch.initializer]


def _free_of_clashes(journal: Journal, entry: EditedNode, body: EditedGraph) -> dict[str, str]:
    """New names for the values in a branch, at any depth, whose names are in use outside its If."""
    lookup, inside = journal.lookup, set(entry.walk())
    names = sorted({name for graph in body.walk() for name in graph.names()})
    return {name: lookup.fresh_name(name) for name in names if not inside.issuperset(lookup.definers(name))}
