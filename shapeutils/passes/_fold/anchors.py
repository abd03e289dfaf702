"""Keeps ONNX Runtime from folding a guard away with a Shape.

Folding leaves a Shape of fixed sizes only in a function, or ahead of a node that must stay unchanged. The runtime's
optimiser makes a constant of it if it knows those sizes, and removes the nodes that nothing else reads. So the sizes
are not written, since they may rest on the guard. The runtime may infer them by itself, and for that the operand gets
an anchor: a Size that nothing reads, which the runtime neither folds nor removes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress

from onnx import FunctionProto, GraphProto, ModelProto, ValueInfoProto

from shapeutils import Analysis, Editor, GraphView, ModelError, NodeView, analyze
from shapeutils.passes._fold.dim_names import dims_in
from shapeutils.passes._models import inputs_alone


def anchor_guards(editor: Editor, analysis: Analysis) -> None:
    model, nodes = editor.model, editor.graph.nodes()
    shapes = _constant_shapes(nodes, analysis)
    if not shapes and not model.functions:
        return
    guards = analysis.lost_guards(analyze(inputs_alone(model)))
    _anchor(editor, _taking_a_guard_along(editor.graph, shapes, guards))
    if any(node.key in guards for node in nodes if not node.op):
        for function in model.functions:
            with suppress(ModelError):  # no run calls a damaged one
                _anchor_in_function(function, model)


def anchors(editor: Editor, analysis: Analysis) -> set[str]:
    """Those of an earlier fold. They stay for as long as their Shapes do."""
    nodes = editor.graph.nodes()
    unread = [node for node in nodes if node.op == "Size" and node.key and not editor.consumers(node.key)]
    measured = {shape.inputs[0] for shape in _constant_shapes(nodes, analysis)} if unread else set()
    return {node.key for node in unread if not measured.isdisjoint(node.inputs) and node.key not in node.graph.outputs}


def withhold_measured_numbers(editor: Editor, analysis: Analysis) -> None:
    """Erases the integers in the annotation of each value from whose shape a constant is computed."""
    measured = {
        node.inputs[0]
        for node in editor.graph.nodes()
        if node.op in ("Shape", "Size") and node.inputs and node.key and node.inputs[0] not in analysis.unverified
        for measure in (node.key, *[name for reader in editor.consumers(node.key) for name in reader.output])
        if _is_constant(analysis, measure)
    }
    for info in [info for graph in editor.graph.walk() for info in graph.proto.value_info] if measured else ():
        for dim in dims_in(info.type) if info.name in measured else ():
            if dim.HasField("dim_value"):
                dim.ClearField("dim_value")


def _constant_shapes(nodes: Iterable[NodeView], analysis: Analysis) -> list[NodeView]:
    return [node for node in nodes if node.op == "Shape" and node.inputs and _is_constant(analysis, node.key)]


def _is_constant(analysis: Analysis, name: str) -> bool:
    return name in analysis and all(isinstance(size, int) for size in analysis.contents(name) or [None])


def _anchor_in_function(function: FunctionProto, model: ModelProto) -> None:
    """An analysis does not show the values in a function, so any Shape counts as constant and any node as a guard."""
    inputs, outputs = ([ValueInfoProto(name=name) for name in names] for names in (function.input, function.output))
    graph = GraphProto(node=function.node, input=inputs, output=outputs)
    body = ModelProto(ir_version=model.ir_version, opset_import=function.opset_import, graph=graph)
    nodes = (editor := Editor(body)).graph.nodes()
    shapes, guards = [node for node in nodes if node.op == "Shape"], {node.key for node in nodes}
    if at_risk := _taking_a_guard_along(editor.graph, shapes, guards):
        _anchor(editor, at_risk)
        del function.node[:]
        function.node.extend(body.graph.node)


def _taking_a_guard_along(main: GraphView, shapes: list[NodeView], guards: Container[str]) -> list[NodeView]:
    """Those of the Shape nodes with which a guard would go."""
    readers: defaultdict[str, list[NodeView]] = defaultdict(list)
    outputs = {name for graph in main.walk() for name in graph.outputs}
    goes_with, found = {shape: shape for shape in shapes}, []
    for node in reversed(main.nodes()):
        own = [reader for name in node.outputs for reader in readers[name]]
        if own and node not in goes_with and outputs.isdisjoint(node.outputs) and all(x in goes_with for x in own):
            goes_with[node] = goes_with[own[0]]
            if any(each.key in guards for each in (node, *[x for body in node.subgraphs for x in body.nodes()])):
                found.append(goes_with[node])
        for name in node.reads:
            readers[name].append(node)
    return found


def _anchor(editor: Editor, shapes: list[NodeView]) -> None:
    for operand, shape in {shape.inputs[0]: shape for shape in shapes}.items():
        editor.op("Size", operand, outputs=editor.fresh_name(f"{operand}_must_run"), before=shape)
