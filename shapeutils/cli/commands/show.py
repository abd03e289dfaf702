"""Print a model's inputs and outputs, and what it requires of their sizes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx import GraphProto, ModelProto

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.contents import Contents, contents, contents_text
from shapeutils.checking.elements import fixed_contents
from shapeutils.checking.observed import names_in
from shapeutils.cli.options.arguments import TENSORFLOW_FILES, add_json, add_model
from shapeutils.cli.options.subject import OnnxSubject, Subject, open_subject
from shapeutils.cli.output.cases import cases_as_json, cases_of, print_cases
from shapeutils.cli.output.describe import as_json, in_words, meanings
from shapeutils.cli.output.findings import (
    LISTED,
    constraint_as_json,
    constraint_row,
    fields,
    origin,
    print_conditions,
    print_problems,
    print_types,
    unknown_row,
)
from shapeutils.cli.output.hints import settling_hints
from shapeutils.cli.output.refusal import print_refusal, refusal_of
from shapeutils.cli.output.requirements import pin_rows, requirement_rows, sizes_as_json
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.engine.scope import GraphPath, Scope
from shapeutils.onnx.runtime.graphs import walk
from shapeutils.symbolic import Dim
from shapeutils.types import ValueType

_LAYERS = ("Conv", "Gemm", "MatMul", "Normalization")


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, also=TENSORFLOW_FILES)
    parser.add_argument(
        "--all",
        action="store_true",
        help="every value with its known contents, in subgraphs too, and no list cut short",
    )
    add_json(parser)


def run(args: Namespace, out: Output) -> Status:
    subject = open_subject(args)
    analysis, refusal = subject.analyze(), refusal_of(subject)
    if args.json:
        values = _all_values(subject, analysis) if args.all else {}
        out.json(_summary(subject, analysis, args.all) | {"refused": refusal and refusal.as_json()} | values)
    else:
        _print(subject, analysis, out, args.all)
        print_refusal(refusal, out)
    return Status.FINDING if analysis.problems or refusal else Status.FINE


def _print(subject: Subject, analysis: Analysis, out: Output, everything: bool) -> None:
    meant, limit = meanings(subject.model), None if everything else LISTED

    def row(name: str, type_: ValueType, contents: Contents | None, *notes: str) -> tuple[str, str, str]:
        phrases = filter(None, [*in_words(type_, meant.get(name, {})), *notes])
        return name, _with_contents(type_, contents), "; ".join(phrases)

    fixed = fixed_contents(analysis)
    inputs = [row(name, type_, fixed.get(name)) for name, type_ in analysis.inputs.items()]
    print_types("Inputs", [cells for cells in inputs if cells[0] not in analysis.defaults], out, everything, None)
    print_types("Inputs with a default", [c for c in inputs if c[0] in analysis.defaults], out, everything, limit)
    unverified = dict.fromkeys(analysis.unverified, "unverified: the file's declaration is not proved")
    outputs = [row(name, type_, None, unverified.get(name, "")) for name, type_ in analysis.outputs.items()]
    print_types("Outputs", outputs, out, everything, None)
    print_conditions("Requires", requirement_rows(analysis), out, limit)
    out.messages("Hint", _hints(subject, analysis))
    print_conditions("Requires in some runs", map(constraint_row, analysis.branch_requirements), out, limit)
    print_conditions("Assumes", map(constraint_row, analysis.assumptions), out, limit)
    for path, values in _computed_by_graph(analysis, subject.model).items() if everything else ():
        title = "Values" + "".join(f" in {name} of {owner!r}" for owner, name in reversed(path))
        out.table(title, [(v.name, _with_contents(v.type, v.contents), origin(v.node, v.op)) for v in values])
    shown = set(names_in(*analysis.outputs.values())).union(*(item.names for item in analysis.assumptions))
    unknowns = [item for item in analysis.unknowns if everything or item.name in shown]
    out.table("Unknown sizes", [*map(unknown_row, unknowns)], ("cyan", "", "dim"), limit)
    print_cases(cases_of(subject, analysis, {item.name for item in unknowns}, analysis.outputs), out, limit)
    print_problems(analysis.problems, out, limit)


def _hints(subject: Subject, analysis: Analysis) -> list[str]:
    """Whether `unfreeze` may help, and the options that settle shapes."""
    hints = settling_hints(subject, analysis)
    if not isinstance(subject, OnnxSubject) or any(map(subject.options.get, ("inputs", "sizes", "assume"))):
        return hints
    # A dim that a layer's weights pin was never dynamic.
    pins = {name: allowed.pinned_by for name, allowed in result_of(analysis).allowed.items()}
    baked = [name for name, pin in pins.items() if pin and not any(layer in pin.op for layer in _LAYERS)]
    if dims := " and ".join(repr(name) for name in baked if pin_rows(analysis, [name])):
        advice = "If the export baked that in, `shapeutils unfreeze` can free it"
        hints.insert(0, f"the graph leaves {dims} one size. {advice}")
    return hints


def _with_contents(type_: ValueType, contents: Contents | None) -> str:
    return str(type_) if contents is None else f"{type_} = {contents_text(contents)}"


def _summary(subject: Subject, analysis: Analysis, everything: bool) -> dict[str, Any]:
    meant = meanings(subject.model)
    contents = {name: analysis.contents(name) for name in analysis.outputs if name in analysis}
    contents |= fixed_contents(analysis)
    mentioned = {name for known in contents.values() for x in known or () if isinstance(x, Dim) for name in x.names}
    unknowns = [item for item in analysis.unknowns if everything or item.in_types or item.name in mentioned]
    cases = cases_of(subject, analysis, {item.name for item in unknowns}, analysis.outputs)

    def value(name: str, type_: ValueType, **flags: bool) -> dict[str, Any]:
        return {"name": name, **as_json(type_, contents.get(name)), **flags, **meant.get(name, {})}

    return {
        "inputs": [value(name, t, has_default=name in analysis.defaults) for name, t in analysis.inputs.items()],
        "outputs": [value(name, t, unverified=name in analysis.unverified) for name, t in analysis.outputs.items()],
        "sizes": sizes_as_json(analysis),
        "requirements": list(map(constraint_as_json, analysis.requirements)),
        "hints": _hints(subject, analysis),
        "branch_requirements": [
            constraint_as_json(item) | {"when": item.when} for item in analysis.branch_requirements
        ],
        "assumptions": list(map(constraint_as_json, analysis.assumptions)),
        "unknowns": [fields(item, "name", "cause", "low", "high", "node", "op", "in_types") for item in unknowns],
        "cases": cases_as_json(cases),
        "problems": [{"text": str(item), **fields(item, "kind", "node", "op")} for item in analysis.problems],
    }


def _all_values(subject: Subject, analysis: Analysis) -> dict[str, Any]:
    graphs = {
        path: [{**fields(v, "name", "node", "op"), **as_json(v.type, v.contents)} for v in values]
        for path, values in _computed_by_graph(analysis, subject.model).items()
    }
    return {
        "values": graphs.pop(()),
        "subgraphs": [{"path": path, "values": values} for path, values in graphs.items()],
    }


class _Computed(NamedTuple):
    name: str
    type: ValueType
    contents: Contents | None
    node: str
    op: str


def _computed_by_graph(analysis: Analysis, model: ModelProto) -> dict[GraphPath, list[_Computed]]:
    """A branch that cannot run has no types, and is left out. For TensorFlow, the `model` is empty."""
    result = result_of(analysis)
    scopes = dict(result.root.walk())
    if model.HasField("graph"):
        nodes = {path: _in_file_order(graph, scopes[path]) for path, graph, _ in walk(model.graph) if path in scopes}
    else:
        nodes = {path: _in_order_of_inference(scope) for path, scope in scopes.items()}
    return {
        path: [
            _Computed(name, result.type(scopes[path], name), contents(result, scopes[path], name), node, op)
            for name, node, op in outputs
        ]
        for path, outputs in nodes.items()
    }


def _in_file_order(graph: GraphProto, scope: Scope) -> Iterator[tuple[str, str, str]]:
    return ((name, node.name, node.op_type) for node in graph.node for name in node.output if name in scope.values)


def _in_order_of_inference(scope: Scope) -> Iterator[tuple[str, str, str]]:
    return ((name, node.label, node.operator.op) for name, node in scope.producers.items())
