"""The model argument and the options of inference, which all commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

TENSORFLOW_FILES = ", a TensorFlow .pb or .pbtxt graph, SavedModel or Keras file"


def add_model(parser: ArgumentParser, also: str = "", metavar: str = "MODEL") -> None:
    parser.add_argument(
        "model", metavar=metavar, help=f"an .onnx, .onnxtxt, .textproto or .json file{also}, or - for standard input"
    )
    group = parser.add_argument_group("inference")
    group.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=DIMS",
        help="override an input's shape: x=1,3,224,224 or x:1x3x224x224 or 'x=[batch, 3, ?, ?]'; repeatable",
    )
    group.add_argument(
        "--size",
        action="append",
        default=[],
        metavar="DIM=SIZE",
        help="fix or rename a named dim in all inputs: batch=1 or unk__7=height; repeatable",
    )
    group.add_argument(
        "--value",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="give a small input its contents: use_cache_branch=true or axes=1,2; repeatable",
    )
    group.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="FACT",
        help="a fact about sizes: 'total == past + seq' or 'height %% 32 == 0'; repeatable",
    )
    group.add_argument(
        "--allow-empty", action="store_true", help="never assume that a size is not zero, at the cost of precision"
    )
    group.add_argument("--constant-defaults", action="store_true", help="take inputs that have a default for constants")
    group.add_argument(
        "--trust-annotations", action="store_true", help="take the file's annotations where inference knows less"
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
