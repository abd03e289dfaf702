"""Trace each dim of a value back to an input, or to the node that made it unknown."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shapeutils.cli.options import add_model, open_subject
from shapeutils.cli.output import Output, Status
from shapeutils.cli.tensorflow import FILES, open_tensorflow


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, also=FILES)
    parser.add_argument("value", metavar="VALUE", help="the name of a value, as `show --all` lists them")


def run(args: Namespace, out: Output) -> Status:
    subject = open_tensorflow(args) or open_subject(args)
    out.message(subject.analyze().explain(args.value), "bold")
    return Status.FINE
