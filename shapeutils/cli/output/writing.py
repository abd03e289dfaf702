"""Writes a model to where `-o` says, and lists what it rests on."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.contents import contents_text
from shapeutils.checking.elements import fixed_contents
from shapeutils.checking.report import counted
from shapeutils.cli.output.findings import constraint_row, print_conditions
from shapeutils.cli.output.terminal import Output, warn
from shapeutils.engine.findings import Constraint
from shapeutils.errors import ShapeError
from shapeutils.onnx.io.external import locations
from shapeutils.onnx.io.files import refuse_other_data, save_model
from shapeutils.onnx.io.formats import encode


class Destination:
    """Where the model goes. `out` is for the text, which gives way to a model on standard output."""

    def __init__(self, args: Namespace, out: Output) -> None:
        self._path: str | None = args.output
        self._original: str | None = None if args.model == "-" else args.model
        self._is_stdout = self._path is not None and _means_stdout(self._path)
        self.out = Output(sys.stderr) if self._is_stdout else out
        if self._is_stdout and (sys.stdout is None or sys.stdout.closed):
            raise ShapeError(f"-o {self._path} writes to standard output, which is closed")
        if self._is_stdout and sys.stdout.isatty():
            raise ShapeError(f"-o {self._path} writes a binary model, so send it to a pipe or a file")

    def write(self, model: ModelProto, folder: Path | None) -> None:
        """`folder` holds the model's external data."""
        if self._path is None:
            return
        if self._is_stdout:
            left = list(locations(model))
            if os.path.isfile(redirected := os.path.realpath("/dev/stdout")) and _means_stdout(redirected):
                refuse_other_data(left, folder, Path(redirected))
            sys.stdout.buffer.write(encode(model, Path(self._path).suffix))
        else:
            left = save_model(model, self._path, folder, self._original)
        if left:
            more = f" and {counted(len(left) - 1, 'other file')}" if len(left) > 1 else ""
            warn(f"the external data was not copied: the written model needs {left[0]!r}{more} beside it")

    def confirm(self, adjective: str) -> None:
        if self._path is None:
            self.out.line(f"Nothing was written; -o OUT saves the {adjective} model.", "dim")
        elif not self._is_stdout:
            self.out.line(f"Wrote {self._path}")


def _means_stdout(path: str) -> bool:
    """Whether it is `-`, or a name such as /dev/stdout for the pipe or file that standard output goes to."""
    with suppress(OSError, ValueError, AttributeError):  # no such file, or no real standard output
        if path not in ("-", os.devnull):
            return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    return path == "-"


def print_assumptions(assumptions: Iterable[Constraint], analysis: Analysis, args: Namespace, out: Output) -> None:
    """All that the written model takes for granted and its input types do not say: so the list is never cut short."""
    rows = list(map(constraint_row, assumptions))
    rows += [(str(fact), "--assume") for fact in analysis.given]
    rows += [(f"{name} = {contents_text(known)}", "--value") for name, known in fixed_contents(analysis).items()]
    if args.constant_defaults:
        rows.append(("no run overrides a default", "--constant-defaults"))
    if any(scope.trusted for _, scope in result_of(analysis).root.walk()):
        rows.append(("the file's annotations are true", "--trust-annotations"))
    print_conditions("Assumes", rows, out, None)
