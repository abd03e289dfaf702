"""Make a fixed input dim dynamic, and mend the constants that had it baked in.

Name the dim in --input, as in x=batch,3,224,224, or give it another size. Without --input, it frees the named dims that
the graph pins. Where onnxruntime and the weights are at hand, the result is run and compared with the original.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from onnx import ModelProto

from shapeutils.checking.archives import read_npz
from shapeutils.checking.report import counted
from shapeutils.cli.options.arguments import add_model, add_output
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.cli.output.findings import origin, print_conditions, print_types
from shapeutils.cli.output.requirements import requirement_rows
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.cli.output.writing import Destination, print_assumptions
from shapeutils.onnx.inference import prepare
from shapeutils.passes import Change, unfreeze
from shapeutils.symbolic import parse_conditions


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output(parser)
    rows = parser.add_mutually_exclusive_group()
    rows.add_argument("--batch", metavar="DIM", help="the new dim whose rows are independent")
    rows.add_argument("--no-batch", dest="batch", action="store_const", const=False, help="there is no such dim")
    parser.add_argument(
        "--reference", metavar="FILE.npz", help="the inputs and the true outputs of one run at a new size, by name"
    )
    parser.add_argument("--no-run", action="store_true", help="run nothing, and so refuse what only a run could settle")


def run(args: Namespace, out: Output) -> Status:
    destination, subject = Destination(args, out), OnnxSubject(args)
    changes, checks = list[Change](), list[str]()
    model = unfreeze(
        subject.source,
        batch=args.batch,
        reference=None if args.reference is None else read_npz(args.reference),
        run=not args.no_run,
        formulas=args.formulas,
        on_change=changes.append,
        on_check=checks.append,
        **subject.options,
    )
    options: dict[str, Any] = subject.options | {"inputs": None, "sizes": None, "assume": _facts_left(model, subject)}
    analysis = prepare(model, subject.folder, **options).run()
    destination.write(model, subject.folder)
    out = destination.out
    print_types("Inputs", [row for row in analysis.inputs.items() if row[0] not in analysis.defaults], out, False, None)
    print_types("Outputs", analysis.outputs.items(), out, False, None)
    out.table("Changes", [(origin(change.node, change.op), change.description) for change in changes], ("", "dim"))
    print_conditions("Requires", requirement_rows(analysis), out, None)
    print_assumptions(analysis.assumptions, analysis, args, out)
    out.messages("Checks", ["at the old sizes the types are the old ones, and no node pins a new dim", *checks])
    out.heading(counted(len(changes), "change"))
    destination.confirm("unfrozen")
    return Status.FINE


def _facts_left(model: ModelProto, subject: OnnxSubject) -> list[str]:
    """The facts about dims that the result still has."""
    names = {*prepare(model, subject.folder).start.names}
    return [fact for fact in subject.options["assume"] if all(c.names <= names for c in parse_conditions(fact))]
