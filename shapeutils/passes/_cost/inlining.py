"""Puts the bodies of functions in the place of their calls, since an analysis has no types for values inside them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, defs

from shapeutils import Editor

_MOST_NODES = 200_000  # calls that nest can double the nodes at each level


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def inline_functions(model: ModelProto) -> None:
    """A call that is recursive, or past the limit, stays. The value `b` in the call that computes `y` becomes `y/b`."""
    functions = {(f.domain, f.name, getattr(f, "overload", "")): f for f in model.functions}
    editor, room = Editor(deepcopy(model)), _MOST_NODES
    imported = {opset.domain for opset in model.opset_import}
    needed = {opset.domain: opset for function in model.functions for opset in function.opset_import}
    model.opset_import.extend(opset for domain, opset in needed.items() if domain not in imported)

    def expanded(node: NodeProto, callers: tuple[object, ...]) -> Iterator[NodeProto]:
        nonlocal room
        key = node.domain, node.op_type, getattr(node, "overload", "")
        if key in functions and key not in callers and room > 0 and not defs.has(node.op_type, node.domain):
            room -= len(functions[key].node)
            for inner in _instance(functions[key], node, editor):
                yield from expanded(inner, (*callers, key))
            return
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                expand(attribute.g, callers)
        yield node

    def expand(graph: GraphProto, callers: tuple[object, ...]) -> None:
        nodes = [deepcopy(new) for node in graph.node for new in expanded(node, callers)]
        del graph.node[:]
        graph.node.extend(nodes)

    expand(model.graph, ())


def _instance(function: FunctionProto, call: NodeProto, editor: Editor) -> list[NodeProto]:
    stem = next(filter(None, call.output), call.op_type)
    names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input))
    passed_on = []
    for inner, outer in zip(function.output, call.output):
        if outer and names.setdefault(inner, outer) != outer:
            passed_on.append(NodeProto(op_type="Identity", input=[names[inner]], output=[outer]))

    def renamed(name: str) -> str:
        if name not in names:
            names[name] = editor.fresh_name(f"{stem}/{name}")
        return names[name]

    body = GraphProto(node=function.node)
    attributes = {a.name: a for a in (*getattr(function, "attribute_proto", ()), *call.attribute)}
    for graph in list(graphs_in(body)):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            value.name = renamed(value.name)
        for tensor in (*graph.initializer, *[sparse.values for sparse in graph.sparse_initializer]):
            tensor.name = renamed(tensor.name)
        for node in graph.node:
            node.input[:], node.output[:] = list(map(renamed, node.input)), list(map(renamed, node.output))
            node.name = node.name and f"{call.name or stem}/{node.name}"
            _fill_in(node, attributes)
    return [*body.node, *passed_on]


def _fill_in(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> None:
    for attribute in [a for a in node.attribute if a.ref_attr_name]:
        if (given := attributes.get(attribute.ref_attr_name)) is None:
            node.attribute.remove(attribute)
        else:
            name = attribute.name
            attribute.CopyFrom(given)
            attribute.name = name
