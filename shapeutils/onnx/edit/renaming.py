"""Gives the values in subgraphs other names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from onnx import GraphProto

from shapeutils.onnx.edit.edits import replace_node
from shapeutils.onnx.edit.journal import Journal
from shapeutils.onnx.walk import subgraphs


def rename(graph: GraphProto, choose: Callable[[str], str], outer: Mapping[str, str] = {}) -> None:
    """`choose` is asked once for each value that a graph defines, at any depth. `outer` renames what it captures."""
    given: list[Any] = [*graph.input, *graph.initializer, *[sparse.values for sparse in graph.sparse_initializer]]
    own = [*[item.name for item in given], *[name for node in graph.node for name in node.output if name]]
    names = {**outer, **{name: choose(name) for name in dict.fromkeys(own)}}
    for item in (*given, *graph.output, *graph.value_info):
        item.name = names.get(item.name, item.name)
    for note in graph.quantization_annotation:
        note.tensor_name = names.get(note.tensor_name, note.tensor_name)
        for parameter in note.quant_parameter_tensor_names:
            parameter.value = names.get(parameter.value, parameter.value)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for nested in subgraphs(node):
            rename(nested.graph, choose, names)


def make_names_unique(journal: Journal) -> int:
    """The first value of each name keeps it. Returns how many got another."""
    lookup, renamed = journal.lookup, list[str]()
    seen = set(lookup.main.names() if lookup.inner else ())

    def choose(name: str) -> str:
        if name in seen:
            renamed.append(name := lookup.fresh_name(name))
        seen.add(name)
        return name

    for entry in [entry for entry in lookup.main.entries if entry.subgraphs and entry.key]:
        inside = [name for graph in entry.walk() for name in graph.names()]
        if seen.isdisjoint(inside) and len(set(inside)) == len(inside):
            seen.update(inside)
            continue
        proto = deepcopy(entry.proto)
        for nested in subgraphs(proto):
            rename(nested.graph, choose)
        replace_node(journal, entry, [proto])
    return len(renamed)
