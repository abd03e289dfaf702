"""Prove that a rewrite kept each output's type, or give sizes at which it differs.

With --run, also run both models at the sizes where behaviour turns, and compare their values.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shapeutils.cli.options.arguments import add_json, add_model, add_runs, add_tolerances, with_libraries
from shapeutils.cli.options.subject import OnnxSubject, piped_model
from shapeutils.cli.output.findings import fields
from shapeutils.cli.output.refusal import warn_of_refusal
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx.compare.proof import compare
from shapeutils.onnx.compare.runs import compare_runs

_STYLES = {"equal": "green", "differs": "red", "undecided": "yellow"}
_RUN_FIELDS = ("ok", "differs", "reason", "output", "first", "sizes", "skipped", "tried", "unused")


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, metavar="BEFORE")
    parser.add_argument("after", metavar="AFTER", help="the rewritten model, or - for standard input")
    parser.add_argument("--strict", action="store_true", help="take an undecided output for a finding too")
    add_json(parser)
    group = parser.add_argument_group("values")
    group.add_argument("--run", dest="with_runs", action="store_true", help="also run both models, and compare values")
    add_runs(group)
    add_tolerances(group)


def run(args: Namespace, out: Output) -> Status:
    if args.model == args.after == "-":
        raise ModelError("only one of the two models can come from standard input")
    given = (args.runs, args.rtol, args.atol, args.seed or None, args.feeds or None, args.custom_ops or None)
    if not args.with_runs and any(option is not None for option in given):
        raise ShapeError("--runs, --seed, --feeds, --custom-ops, --rtol and --atol are for runs: add --run")
    before = OnnxSubject(args)
    warn_of_refusal(before)
    after = piped_model() if args.after == "-" else args.after
    types = compare(before.source, after, **before.options)
    values = None
    if args.with_runs:
        options = before.options | fields(args, "runs", "seed", "rtol", "atol")
        session = with_libraries(args.custom_ops) if args.custom_ops else None
        values = compare_runs(before.source, after, feeds=args.feeds or None, session_options=session, **options)
    if args.json:
        report = {"ok": types.ok, "outputs": [vars(output) for output in types.outputs.values()]}
        if values is not None:
            report |= {"ok": types.ok and values.ok, "values": fields(values, *_RUN_FIELDS)}
        out.json(report)
    else:
        for output in types.outputs.values():
            out.message(output, _STYLES[output.verdict])
        if values is not None:
            out.message(values, "green" if values.ok else "red" if values.differs else "yellow")
    if types.differs or (args.strict and types.undecided) or (values is not None and values.differs):
        return Status.FINDING
    return Status.FINE if values is None or values.ok else Status.COULD_NOT_RUN
