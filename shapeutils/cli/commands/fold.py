"""Remove the size arithmetic that inference makes needless.

Dynamic dims stay dynamic. With --size the result is static; with --value that input goes, and its branch is inlined.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shapeutils.checking.report import counted
from shapeutils.cli.options.arguments import add_model, add_output
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.cli.output.findings import LISTED, print_problems, unknown_row
from shapeutils.cli.output.hints import settling_hints
from shapeutils.cli.output.refusal import refusal_of
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.cli.output.writing import Destination, print_assumptions
from shapeutils.errors import ShapeError
from shapeutils.passes import fold_sizes_with_report


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output(parser)
    parser.add_argument("--all", action="store_true", help="no list cut short")


def run(args: Namespace, out: Output) -> Status:
    destination, subject = Destination(args, out), OnnxSubject(args)
    analysis = subject.analyze()
    if refusal := refusal_of(subject):
        raise ShapeError(str(refusal))
    folding = fold_sizes_with_report(subject.source, formulas=args.formulas, **subject.options)
    destination.write(folding.model, subject.folder)
    out, before, after = destination.out, folding.before, folding.after
    out.table("Removed", [(op, count, f"of {before[op]}") for op, count in (before - after).most_common()])
    out.table("Added", (after - before).most_common())
    kept = {value.name for value in folding.model.graph.input}
    out.table("Removed inputs", [row for row in analysis.inputs.items() if row[0] not in kept])
    dynamic = [(name, "an input dim, which --size fixes", "") for name in folding.dynamic]
    limit = None if args.all else LISTED
    out.table("Still dynamic", [*dynamic, *map(unknown_row, folding.unknowns)], ("cyan", "", "dim"), limit)
    out.messages("Hint", settling_hints(subject, analysis))
    print_assumptions(folding.assumptions, analysis, args, out)
    print_problems([problem for problem in analysis.problems if problem.kind != "stale"], out, limit)
    out.heading(f"{counted(before.total(), 'node')} before, {after.total()} after")
    destination.confirm("folded")
    return Status.FINE
