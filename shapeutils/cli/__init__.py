"""The `shapeutils` command.

Each command is a module with `add_arguments(parser)` and `run(args, out) -> Status`. Its docstring is its help.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn, TextIO

from shapeutils import __version__
from shapeutils.cli.output.terminal import DEBUG, Output, Status
from shapeutils.errors import ShapeError, nearest

__all__ = ["main"]

_COMMANDS = ("show", "infer", "explain", "check", "diff", "fold", "unfreeze", "cost")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    streams = [stream for stream in (sys.stdout, sys.stderr) if stream is not None and not stream.closed]
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        for stream in streams:
            stream.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except Exception as error:
        if os.environ.get(DEBUG):
            raise
        with suppress(OSError):
            Output(sys.stderr).message(f"shapeutils: {_reason(error)}", "red")
        return Status.COULD_NOT_RUN
    finally:
        for stream in streams:
            _flush_or_discard(stream)
    return status


def _flush_or_discard(stream: TextIO) -> None:
    """Python's own last flush must not fail: it would print a traceback and change the exit status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(argv: list[str]) -> int:
    parser = _parser()
    if not argv:
        parser.print_help(sys.stderr)
        return Status.COULD_NOT_RUN
    if argv[0] not in _COMMANDS and not argv[0].startswith("-"):
        hint = f"; try `shapeutils show {argv[0]}`" if os.path.isfile(argv[0]) else nearest(argv[0], _COMMANDS)
        raise ShapeError(f"there is no command {argv[0]!r}{hint}")
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help and --version
        return Status.FINE
    return int(args.run(args, Output(sys.stdout)))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.match(r"unrecognized arguments: [^-]*=", message):
            message += "; repeat the option for each name, or put its whole text in quotes"
        raise ShapeError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="shapeutils",
        description="Sound symbolic shape and dtype inference.",
        epilog="Exit status: 0 fine, 1 a finding, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"shapeutils {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = import_module(f"{__name__}.commands.{name}")
        text = module.__doc__ or ""
        # Without abbreviations, a new option never breaks a script.
        command = commands.add_parser(name, help=text.partition("\n")[0], description=text, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _reason(error: Exception) -> str:
    if isinstance(error, ShapeError | ImportError | OSError):
        return re.sub(r"(?<!\S)(input|size|value)s=(?= )", r"--\1", str(error))  # the flag for a keyword of Python's
    if isinstance(error, MemoryError):
        return "out of memory"
    detail = " ".join(str(error).split())
    return f"internal error, {type(error).__name__}: {detail} (set {DEBUG}=1 for the traceback)"
