"""The options of the commands that run a model."""

from __future__ import annotations

import math
import os
from argparse import ArgumentTypeError, _ActionsContainer
from collections.abc import Callable
from typing import Any

from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra


def add_runs(parser: _ActionsContainer, runs: int | None = None) -> None:
    """Without a number of `runs`, the command chooses one."""
    how_many = f"sets of inputs to generate ({runs or 'as many as the formulas call for'})"
    parser.add_argument("--runs", type=_at_least(1), default=runs, metavar="N", help=how_many)
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="seed of the generated inputs (0)")
    parser.add_argument(
        "--feeds",
        action="append",
        default=[],
        metavar="FILE.npz",
        help="the inputs of one run, as numpy.savez writes them, in place of generated ones; repeatable",
    )
    parser.add_argument(
        "--custom-ops",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a shared library of custom operators for onnxruntime; repeatable",
    )


def add_tolerances(parser: _ActionsContainer) -> None:
    for flag, kind in ("--rtol", "relative"), ("--atol", "absolute"):
        parser.add_argument(flag, type=_at_least(0.0), metavar="X", help=f"{kind} tolerance for floats (by dtype)")


def _at_least(least: float) -> Callable[[str], float]:
    """A parser of numbers of the same type as `least`."""

    def parse(text: str) -> float:
        try:
            if least <= (number := type(least)(text)) < math.inf:
                return number
        except ValueError:
            pass
        kind = "whole number" if isinstance(least, int) else "number"
        raise ArgumentTypeError(f"{text!r} is not a {kind} of {least:g} or more")

    return parse


def with_libraries(libraries: list[str]) -> Any:
    """onnxruntime's session options, with its optimiser off."""
    ort = import_extra("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for library in libraries:
        if not os.path.isfile(library):
            raise ShapeError(f"--custom-ops {library}: no such file; give the path of a .so, .dylib or .dll file")
    for path in dict.fromkeys(map(os.path.realpath, libraries)):  # a bare name would be looked for in the system only
        try:
            options.register_custom_ops_library(path)
        except Exception as error:  # onnxruntime's errors share no other base
            cause = " ".join(str(error).rpartition(" : ")[2].split())
            raise ShapeError(f"--custom-ops {path}: onnxruntime cannot load it: {cause}") from None
    return options
