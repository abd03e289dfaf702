"""Turns the caller's model and options into a copy that can be folded."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from itertools import chain, repeat

from onnx import ModelProto, TypeProto, ValueInfoProto

from shapeutils import Analysis, Editor, GraphView, Options, ShapeError, analyze
from shapeutils.passes._fold.branches import inline_branches
from shapeutils.passes._fold.dim_names import dims_in, input_sizes
from shapeutils.passes._fold.guards import Guards
from shapeutils.passes._fold.knowledge import Known, Round
from shapeutils.passes._models import inputs_alone


def apply_options(editor: Editor, options: Options) -> Options:
    """Writes into a model what the options say of its inputs, and returns the rest."""
    rest: Options = {
        "assume_nonempty": options.get("assume_nonempty", True),
        "trust_annotations": options.get("trust_annotations", False),
    }
    if not any(value for name, value in options.items() if name not in rest):
        return rest
    exact: Options = {**options, "assume_nonempty": False}
    analysis = analyze(model := editor.model, **exact)
    always_run = {node.label for node in editor.graph.nodes() if not node.graph.owner}
    for problem in analysis.problems if any(map(options.get, ("inputs", "sizes", "values", "assume"))) else ():
        if problem.kind == "contradiction" and problem.node in always_run:
            raise ShapeError(f"the model cannot run with these options: {problem}")
    _check_shapes_of_defaults(model, analysis, exact)
    # The inputs get what the options fix by themselves, and nothing that rests on a node too.
    alone = inputs_alone(model)
    analyze(alone, **exact).annotate(alone)
    spellings = [[dim.dim_param for dim in dims_in(info.type)] for info in model.graph.output]
    try:
        analysis.annotate(model)
    except ShapeError:
        # The runtime would misread a node. Where all sizes are fixed, that may be an If that has no need to stay.
        is_changed = not input_sizes(analysis) and inline_branches(Round(editor, analysis, Guards()), checked=False)
        if not is_changed or analysis.lost_guards(analyze(model, **exact)):
            raise
        return apply_options(editor, options)
    # A true formula on an output keeps its spelling at the end. That must be the file's, not this analysis's.
    for info, texts in zip(model.graph.output, spellings) if not analysis.unverified else ():
        for dim, text in zip(dims_in(info.type), chain(texts, repeat(""))):
            if dim.dim_param:
                dim.dim_param = text
    for info, declared in zip(model.graph.input, alone.graph.input):
        info.type.CopyFrom(declared.type)
    _fix_inputs(editor, analysis, options.get("values") or {})
    if analysis.given:
        names = input_sizes(analyze(model))
        rest["assume"] = [str(fact) for fact in analysis.given if fact.names <= names]
    return rest


def _check_shapes_of_defaults(model: ModelProto, analysis: Analysis, options: Options) -> None:
    """A default that becomes a constant fixes its input's sizes. Annotating refuses those that mislead the runtime."""
    constants = [info for info in model.graph.input if info.name not in analysis.inputs]
    fixed = [info.name for info in constants if not all(dim.HasField("dim_value") for dim in dims_in(info.type))]
    if shapes := {name: analysis.shape(name) for name in fixed}:
        inputs = {**(options.get("inputs") or {}), **shapes}
        as_inputs: Options = {**options, "constant_defaults": False, "inputs": inputs}
        analyze(model, **as_inputs).annotate(deepcopy(model))


def _fix_inputs(editor: Editor, analysis: Analysis, values: Mapping[str, object]) -> None:
    """The inputs that `values` or `constant_defaults` make constants become initializers."""
    for name in [info.name for info in editor.model.graph.input]:
        if name in values:
            norms = [node for node in editor.consumers(name) if node.op_type == "BatchNormalization"]
            if any(any(node.output[1:]) and name in node.input[3:] for node in norms):
                raise ShapeError(
                    f"the input {name!r} cannot be written as a constant: in training mode ONNX Runtime's "
                    "BatchNormalization overwrites it in each run. Leave it out of the values"
                )
            known = Known(analysis.dtype(name), analysis.shape(name), analysis.contents(name) or ())
            editor.fix_input(name, known.array())
        elif name not in analysis.inputs:
            editor.fix_input(name)


def hide_unproved_shapes(main: GraphView, analysis: Analysis) -> dict[str, TypeProto]:
    """Inference takes the file's word for the outputs of an operator with no rule, which is no ground for a rewrite.

    Returns the types that they were declared with.
    """
    labels = {problem.node for problem in analysis.problems if problem.kind == "no-rule"}
    outputs = {name for node in main.nodes() if node.label in labels for name in node.outputs} if labels else set()
    hidden: dict[str, TypeProto] = {}
    for info in _annotations(main) if outputs else ():
        if info.name in outputs and (tensor := shaped(info.type)):
            hidden.setdefault(info.name, TypeProto()).CopyFrom(info.type)
            tensor.ClearField("shape")
    return hidden


def restore_types(main: GraphView, hidden: Mapping[str, TypeProto]) -> None:
    for info in _annotations(main):
        if info.name in hidden:
            info.type.CopyFrom(hidden[info.name])


def _annotations(main: GraphView) -> list[ValueInfoProto]:
    return [info for graph in main.walk() for info in (*graph.proto.output, *graph.proto.value_info)]


def shaped(type_: TypeProto) -> TypeProto.Tensor | None:
    """The tensor type, perhaps that of the items of a container, if it has a shape."""
    if (kind := type_.WhichOneof("value")) in ("sequence_type", "optional_type"):
        return shaped(getattr(type_, str(kind)).elem_type)
    return type_.tensor_type if type_.tensor_type.HasField("shape") else None
