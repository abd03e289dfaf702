"""The arguments that several commands share: the model, the options of inference, of runs and of output."""

from __future__ import annotations

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable
from typing import Any

from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra

TENSORFLOW_FILES = ", a TensorFlow .pb or .pbtxt graph, SavedModel or Keras file"


def add_model(parser: ArgumentParser, also: str = "", metavar: str = "MODEL") -> None:
    parser.add_argument(
        "model", metavar=metavar, help=f"an .onnx, .onnxtxt, .textproto or .json file{also}, or - for standard input"
    )
    group = parser.add_argument_group("inference")
    _add_repeatable(
        group,
        "--input",
        "NAME=DIMS",
        "override an input's shape: x=1,3,224,224 or x:1x3x224x224 or 'x=[batch, 3, ?, ?]'",
    )
    _add_repeatable(group, "--size", "DIM=SIZE", "fix or rename a named dim in all inputs: batch=1 or unk__7=height")
    _add_repeatable(
        group, "--value", "NAME=VALUE", "give a small input its contents: use_cache_branch=true or axes=1,2"
    )
    _add_repeatable(group, "--assume", "FACT", "a fact about sizes: 'total == past + seq' or 'height %% 32 == 0'")
    group.add_argument(
        "--allow-empty", action="store_true", help="never assume that a size is not zero, at the cost of precision"
    )
    group.add_argument("--constant-defaults", action="store_true", help="take inputs that have a default for constants")
    group.add_argument(
        "--trust-annotations", action="store_true", help="take the file's annotations where inference knows less"
    )


def _add_repeatable(parser: _ActionsContainer, flag: str, metavar: str, text: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text}; repeatable")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="where to write, in the format of the extension; - for standard output (default: write nothing)",
    )
    parser.add_argument(
        "--no-formulas",
        dest="formulas",
        action="store_false",
        help="write names such as unk__3 in place of formulas, for tools that parse the names of dims",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def inference_options(args: Namespace) -> dict[str, Any]:
    """The options of `analyze` that do not depend on the model."""
    return {
        "assume": args.assume,
        "assume_nonempty": not args.allow_empty,
        "constant_defaults": args.constant_defaults,
        "trust_annotations": args.trust_annotations,
    }


def add_runs(parser: _ActionsContainer, runs: int | None = None) -> None:
    """Without a number of `runs`, the command chooses one."""
    how_many = f"sets of inputs to generate ({runs or 'as many as the formulas call for'})"
    parser.add_argument("--runs", type=_at_least(1), default=runs, metavar="N", help=how_many)
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="seed of the generated inputs (0)")
    _add_repeatable(
        parser, "--feeds", "FILE.npz", "the inputs of one run, as numpy.savez writes them, in place of generated ones"
    )
    _add_repeatable(parser, "--custom-ops", "LIBRARY", "a shared library of custom operators for onnxruntime")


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
