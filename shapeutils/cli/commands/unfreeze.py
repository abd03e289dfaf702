"""Make a fixed input dim dynamic, and mend the constants that had it baked in.

Name the dim in --input: x=batch,3,224,224. A new dim that leads an input is taken for a batch. Where onnxruntime and
the weights are at hand, the result is run and compared with the original before it is written.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shapeutils.checking.report import counted
from shapeutils.cli.commands._unfreeze_runs import TrialError, new_dims, run_trial
from shapeutils.cli.options.arguments import add_model, add_output
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.cli.output.findings import origin, print_conditions, print_types
from shapeutils.cli.output.requirements import requirement_rows
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.cli.output.writing import Destination, print_assumptions
from shapeutils.errors import ShapeError
from shapeutils.onnx.inference import prepare
from shapeutils.passes import Change, unfreeze
from shapeutils.types import innermost


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_output(parser)
    parser.add_argument(
        "--no-run", action="store_true", help="do not run the result, as for a model that is random or mixes its rows"
    )


def run(args: Namespace, out: Output) -> Status:
    destination, subject = Destination(args, out), OnnxSubject(args)
    declared = subject.input_types()
    wanted = subject.input_types(subject.options.get("inputs"))
    if not new_dims(declared, wanted):
        example = next((f"; {name!r} is {type_}" for name, type_ in declared.items()), "")
        raise ShapeError(f"--input must give a name to a fixed dim, as in x=batch,3,224,224{example}")
    changes: list[Change] = []
    model = unfreeze(subject.source, on_change=changes.append, **subject.options)
    # In the result, --size has been applied. The options speak of the dims as they were before that.
    options = subject.options.copy()
    options["inputs"] = {name: innermost(type_).shape for name, type_ in wanted.items()}
    analysis = prepare(model, subject.folder, **options).run()
    try:
        checks = ["not run, because of --no-run"] if args.no_run else run_trial(subject, model, analysis)
    except TrialError as error:
        raise ShapeError(
            f"the unfrozen model fails a check, so nothing was written: {error}\n"
            "If the model is random, or its rows are meant to interact, --no-run skips the runs."
        ) from None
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
