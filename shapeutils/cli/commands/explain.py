"""Trace each dim of a value back to an input, or to the node that made it unknown."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from shapeutils.checking.observed import names_in
from shapeutils.cli.options.arguments import TENSORFLOW_FILES, add_json, add_model
from shapeutils.cli.options.subject import open_subject
from shapeutils.cli.output.cases import cases_as_json, cases_of, print_cases
from shapeutils.cli.output.describe import as_json
from shapeutils.cli.output.findings import print_conditions
from shapeutils.cli.output.refusal import warn_of_refusal
from shapeutils.cli.output.requirements import pin_rows
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.symbolic import Dim


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, also=TENSORFLOW_FILES)
    parser.add_argument(
        "name",
        metavar="VALUE",
        help="the name of a value, as `show --all` lists them; y/b is b inside the call that computes y",
    )
    add_json(parser)


def run(args: Namespace, out: Output) -> Status:
    subject = open_subject(args)
    analysis = subject.analyze()
    explanation = analysis.explain(args.name)
    warn_of_refusal(subject)
    symbols = {*names_in(explanation.type)}.union(*[x.names for x in explanation.contents or () if isinstance(x, Dim)])
    cases = cases_of(subject, analysis, symbols, [args.name])
    if args.json:
        value = {"name": args.name, **as_json(explanation.type, explanation.contents)}
        out.json(value | {"dims": list(map(asdict, explanation.dims)), "cases": cases_as_json(cases)})
    else:
        out.message(explanation, "bold")
        print_conditions("Requires", pin_rows(analysis, symbols), out, None)
        print_cases(cases, out, None)
    return Status.FINE
