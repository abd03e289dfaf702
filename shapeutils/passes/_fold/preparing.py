"""Turns the caller's model and options into a copy that can be folded."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto

from shapeutils import Analysis, ModelError, Options, ShapeError, ShapeTracker, analyze
from shapeutils.passes._fold.dim_names import input_sizes
from shapeutils.passes._fold.graphs import Graph
from shapeutils.passes._fold.view import Known


def apply_options(model: ModelProto, options: Options) -> Options:
    """Writes into a model what the options say of its inputs, and returns the rest."""
    rest: Options = {
        "assume_nonempty": options.get("assume_nonempty", True),
        "trust_annotations": options.get("trust_annotations", False),
    }
    if not any(value for name, value in options.items() if name not in rest):
        return rest
    exact: Options = {**options, "assume_nonempty": False}
    analysis = analyze(model, **exact)
    always_run = {node.name or next(filter(None, node.output), "") for node in model.graph.node}
    for problem in analysis.problems if any(map(options.get, ("inputs", "sizes", "values", "assume"))) else ():
        if problem.kind == "contradiction" and problem.node in always_run:
            raise ShapeError(f"the model cannot run with these options: {problem}")
    analysis.annotate(model)
    _fix_inputs(model, analysis, options.get("values") or {})
    if analysis.given:
        names = input_sizes(analyze(model))
        rest["assume"] = [str(fact) for fact in analysis.given if fact.names <= names]
    return rest


def _fix_inputs(model: ModelProto, analysis: Analysis, values: Mapping[str, object]) -> None:
    """The inputs that `values` or `constant_defaults` make constants become initializers."""
    graph = model.graph
    for tensor in [tensor for tensor in graph.initializer if tensor.name in values]:
        graph.initializer.remove(tensor)
    for name in values:
        known = Known(analysis.dtype(name), analysis.shape(name), analysis.contents(name) or ())
        graph.initializer.append(known.tensor(name))
    if not 0 < model.ir_version < 4:  # there, every initializer is an input too
        for info in [info for info in graph.input if info.name in values or info.name not in analysis.inputs]:
            graph.input.remove(info)


def orderly(model: ModelProto) -> Graph:
    """The main graph, after seeing to it that no two values share a name, and that all nodes are in order."""
    main = Graph(model.graph)
    graphs = list(main.walk())
    names = [name for graph in graphs for name in graph.names()] if len(graphs) > 1 else []
    if len(taken := set(names)) < len(names):
        _rename_repeats(main, {}, set(), taken.union([i.name for graph in graphs for i in graph.proto.value_info]))
        main = Graph(model.graph)
    if firsts := [next(filter(None, [n.key for n in g.nodes])) for g in main.walk() if not g.is_in_order()]:
        tracker = ShapeTracker(model)
        for node in filter(None, map(tracker.node, firsts)):
            tracker.replace_node(node, node)  # an edit puts its graph in order
        main = Graph(model.graph)
        if not all(graph.is_in_order() for graph in main.walk()):
            raise ModelError("a subgraph has a cycle")
    return main


def _rename_repeats(graph: Graph, outer: Mapping[str, str], seen: set[str], taken: set[str]) -> None:
    """Subgraphs may use a name again, and then no question could tell the two values apart."""
    names, own = dict(outer), graph.names()
    for name in [name for name in own if name in seen]:
        names[name] = next(fresh for n in count(len(taken)) if (fresh := f"{name}_{n}") not in taken)
        taken.add(names[name])
    seen.update(own)
    for item in (*graph.given(), *graph.proto.output, *graph.proto.value_info) if names else ():
        item.name = names.get(item.name, item.name)
    rename_notes(graph.proto, names)
    for node in graph.nodes:
        for field in (node.proto.input, node.proto.output) if names else ():
            field[:] = [names.get(name, name) for name in field]
        for body in node.bodies:
            _rename_repeats(body, names, seen, taken)


def rename_notes(graph: GraphProto, names: Mapping[str, str]) -> None:
    for note in graph.quantization_annotation:
        note.tensor_name = names.get(note.tensor_name, note.tensor_name)
        for entry in note.quant_parameter_tensor_names:
            entry.value = names.get(entry.value, entry.value)


def hide_unproved_shapes(main: Graph, analysis: Analysis) -> dict[str, TypeProto]:
    """Inference takes the file's word for the outputs of an operator with no rule, which is no ground for a rewrite.

    Returns the types that they were declared with.
    """
    labels = {problem.node for problem in analysis.problems if problem.kind == "no-rule"}
    nodes = [node for graph in main.walk() for node in graph.nodes] if labels else []
    outputs = {name for node in nodes if (node.proto.name or node.key) in labels for name in node.output}
    hidden: dict[str, TypeProto] = {}
    for info in _annotations(main) if outputs else ():
        if info.name in outputs and (tensor := shaped(info.type)):
            hidden.setdefault(info.name, TypeProto()).CopyFrom(info.type)
            tensor.ClearField("shape")
    return hidden


def restore_types(main: Graph, hidden: Mapping[str, TypeProto]) -> None:
    for info in _annotations(main):
        if info.name in hidden:
            info.type.CopyFrom(hidden[info.name])


def _annotations(main: Graph) -> list[ValueInfoProto]:
    return [info for graph in main.walk() for info in (*graph.proto.output, *graph.proto.value_info)]


def shaped(type_: TypeProto) -> TypeProto.Tensor | None:
    """The tensor type, perhaps that of the items of a container, if it has a shape."""
    if (kind := type_.WhichOneof("value")) in ("sequence_type", "optional_type"):
        return shaped(getattr(type_, str(kind)).elem_type)
    return type_.tensor_type if type_.tensor_type.HasField("shape") else None
