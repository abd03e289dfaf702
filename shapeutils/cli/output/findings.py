"""The parts of an analysis that several commands print."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

from shapeutils.cli.output.repeats import merged_messages, merged_rows
from shapeutils.cli.output.terminal import DEBUG, Output
from shapeutils.engine.findings import Constraint, Problem

LISTED = 20


def fields(item: object, *names: str) -> dict[str, Any]:
    return {name: getattr(item, name) for name in names}


def origin(node: str, op: str) -> str:
    return f"{op} {node!r}" if node else op


def constraint_row(constraint: Constraint) -> tuple[str, str]:
    return str(constraint), origin(constraint.node, constraint.op)


def constraint_as_json(constraint: Constraint) -> dict[str, Any]:
    return {"text": str(constraint), **fields(constraint, "node", "op")}


def print_conditions(title: str, rows: Iterable[tuple[str, str]], out: Output, limit: int | None) -> None:
    """Each row has a condition and where it comes from."""
    out.table(title, list(rows), ("yellow", "dim"), limit)


def print_types(title: str, rows: Iterable[Sequence[object]], out: Output, everything: bool, limit: int | None) -> None:
    """Each row starts with a value's name."""
    out.table(title, list(rows) if everything else merged_rows(rows), limit=limit)


def print_problems(problems: Sequence[Problem], out: Output, limit: int | None) -> None:
    texts = [f"{problem.kind}: {problem}" for problem in problems if problem.kind != "internal"]
    out.messages("Problems", texts if limit is None else merged_messages(texts), "red", limit)
    ours = [problem for problem in problems if problem.kind == "internal"]
    out.messages("Internal errors of shapeutils, not faults of the model", ours, "yellow", limit)
    if ours and os.environ.get(DEBUG):
        out.message("".join(traceback.format_exception(ours[0].cause)).rstrip(), indent=2)
    elif ours:
        out.line(f"Less is known after these nodes. Please report this; {DEBUG}=1 adds the traceback.", "dim", indent=2)
