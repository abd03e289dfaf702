"""Infer the type of every value and print a summary; with -o, write the annotated model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter

from onnx import GraphProto

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.report import counted
from shapeutils.cli.options.arguments import add_model, add_output
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.cli.output.findings import LISTED, print_problems, print_types
from shapeutils.cli.output.hints import is_exact, settling_hints
from shapeutils.cli.output.refusal import print_refusal, refusal_of
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.cli.output.withheld import print_withheld
from shapeutils.cli.output.writing import Destination, print_assumptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output(parser)
    parser.add_argument("--all", action="store_true", help="no list cut short")


def run(args: Namespace, out: Output) -> Status:
    destination, subject = Destination(args, out), OnnxSubject(args)
    analysis, refusal = subject.analyze(), refusal_of(subject)
    hints = settling_hints(subject, analysis)  # before the model changes
    if args.output is not None:
        analysis.annotate(subject.model, formulas=args.formulas)
        destination.write(subject.model, subject.folder)
    out, limit = destination.out, None if args.all else LISTED
    print_types("Outputs", analysis.outputs.items(), out, args.all, limit)
    print_assumptions(analysis.assumptions, analysis, args, out)
    out.messages("Hint", hints)
    print_withheld(analysis, subject.model, out)
    print_problems(analysis.problems, out, limit)
    print_refusal(refusal, out)
    out.heading(_summary(analysis, subject.model.graph))
    destination.confirm("annotated")
    return Status.FINDING if analysis.problems or refusal else Status.FINE


def _summary(analysis: Analysis, graph: GraphProto) -> str:
    made_up = {unknown.name for unknown in analysis.unknowns if unknown.in_types}
    types = Counter(analysis[name] for node in graph.node for name in node.output if name in analysis)
    exact = sum(count for type_, count in types.items() if is_exact(type_, made_up))
    return (
        f"{counted(types.total(), 'value')}, {exact} exact; "
        f"{counted(len(made_up), 'unknown size')}, {counted(len(analysis.problems), 'problem')}"
    )
