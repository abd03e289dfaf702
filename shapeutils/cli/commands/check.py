"""Run a model in onnxruntime or TensorFlow and compare every value with its inferred type.

Given a folder, check every model below it on the test data beside it, values included.
"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from shapeutils.checking.report import CheckReport, counted, sizes_text
from shapeutils.cli.options.arguments import (
    TENSORFLOW_FILES,
    add_json,
    add_model,
    add_runs,
    add_tolerances,
    inference_options,
    with_libraries,
)
from shapeutils.cli.options.subject import is_tensorflow, open_subject
from shapeutils.cli.output.findings import LISTED, fields
from shapeutils.cli.output.refusal import refusal_of
from shapeutils.cli.output.terminal import Output, Status
from shapeutils.engine.findings import printable
from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.onnx.runtime.session import LoadError
from shapeutils.onnx.runtime.zoo import ModelResult, check_model, find_models
from shapeutils.symbolic import parse_conditions

_ERRORS_ONLY = 3
_STYLES = {"passed": "green", "failed": "red", "skipped": "yellow"}


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, also=f"{TENSORFLOW_FILES}, a model-zoo folder")
    parser.add_argument("--declared", action="store_true", help="check the file's own annotations, not ours")
    add_runs(parser, runs=4)
    parser.add_argument("--all", action="store_true", help="list vague values, and no list cut short")
    add_json(parser)
    add_tolerances(parser.add_argument_group("folders"))


def run(args: Namespace, out: Output) -> Status:
    options = {"declared": args.declared, "runs": args.runs, "seed": args.seed}
    if args.custom_ops:
        if is_tensorflow(args.model):
            raise ShapeError("--custom-ops loads a library into onnxruntime, which does not run TensorFlow's files")
        options["session_options"] = with_libraries(args.custom_ops)
    if args.model != "-" and os.path.isdir(args.model) and not is_tensorflow(args.model):
        return _check_folder(args, out, options | inference_options(args))
    if args.rtol is not None or args.atol is not None:
        raise ShapeError("--rtol and --atol are for stored outputs: give the folder with the model and its test data")
    report = _check_model(args, options)
    if args.json:
        out.json(_report_as_json(report))
    else:
        _print_report(report, out, args.all)
    return Status.FINE if report.ok else Status.FINDING if report.runs else Status.COULD_NOT_RUN


def _check_model(args: Namespace, options: dict[str, Any]) -> CheckReport:
    subject = open_subject(args)
    try:
        report = subject.cross_check(feeds=args.feeds or None, **options)
    except LoadError as error:
        if "is not a registered function/op" in str(error) and not args.custom_ops:
            raise LoadError(f"{error}; --custom-ops LIBRARY loads custom operators") from None
        raise
    if report.failed and (refusal := refusal_of(subject)):
        report.hint = f"The given sizes cannot work: {refusal}"
    elif report.hint:
        report.hint += "\n--feeds FILE.npz runs the model on real inputs, and --assume states a fact."
    return report


def _print_report(report: CheckReport, out: Output, everything: bool) -> None:
    limit = None if everything else LISTED
    out.messages("Runs", [sizes_text(sizes).removeprefix(" at ") for sizes in report.runs if sizes], limit=limit)
    out.messages("Wrong", report.wrong, "red", limit)
    out.messages("Failed", report.failed, "red", limit)
    out.messages("Skipped", report.skipped, "yellow", limit)
    out.messages("Never ran", report.never_ran, "yellow", limit)
    out.messages("Vague", report.vague if everything else [])
    out.heading(str(report).partition("\n")[0], "green" if report.ok else "red")
    if report.hint:
        out.message(report.hint)


def _report_as_json(report: CheckReport) -> dict[str, Any]:
    lists = fields(report, "wrong", "vague", "failed", "skipped", "never_ran")
    return fields(report, "ok", "checked", "runs", "hint") | {name: list(map(vars, lists[name])) for name in lists}


def _check_folder(args: Namespace, out: Output, options: dict[str, Any]) -> Status:
    for flag in "input", "size", "value", "feeds":
        if getattr(args, flag):
            raise ShapeError(f"--{flag} is for one model, not for a folder")
    for fact in args.assume:
        parse_conditions(fact)  # a typo is no failure of every model
    paths = find_models(args.model)
    if not paths:
        raise ShapeError(f"{args.model} is a folder with no .onnx or .onnxtxt model below it")
    # Some of the runtime's warnings bypass a session's log level, and would break up the progress bar.
    import_extra("onnxruntime").set_default_logger_severity(_ERRORS_ONLY)
    results: list[ModelResult] = []
    bar = _progress_bar()
    task = bar.add_task("", total=len(paths))
    for path in paths:
        bar.update(task, completed=len(results), description=printable(str(path.relative_to(args.model))))
        with bar if bar.console.is_interactive else nullcontext():  # it is off while a result is printed
            results.append(check_model(path, rtol=args.rtol, atol=args.atol, **options))
        if not args.json:
            out.message(results[-1], _STYLES[results[-1].status])
    counts = {name: sum(result.status == name for result in results) for name in _STYLES}
    status = Status.FINDING if counts["failed"] else Status.FINE if counts["passed"] else Status.COULD_NOT_RUN
    if args.json:
        out.json({"ok": not status, **counts, "models": list(map(_result_as_json, results))})
    else:
        summary = ", ".join(f"{count} {name}" for name, count in counts.items())
        out.heading(f"{counted(len(results), 'model')}: {summary}", "red" if status else "green")
    return status


def _progress_bar() -> Progress:
    console = Output(sys.stderr).console
    name = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), name
    return Progress(*columns, console=console, expand=True, transient=True)


def _result_as_json(result: ModelResult) -> dict[str, Any]:
    report = result.report and _report_as_json(result.report)
    return {**fields(result, "path", "status", "reasons", "sets"), "report": report}
