"""The parts of an analysis that several commands print. What a deep model repeats for each layer is said once."""

from __future__ import annotations

import os
import re
import traceback
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from shapeutils.cli.output.terminal import DEBUG, Output
from shapeutils.engine.findings import Constraint, Problem, Unknown

_CAUSES = {"data": "depends on tensor contents", "ambiguous": "spec and runtime differ", "gap": "could not be inferred"}
LISTED = 20
_SHORT_TABLE = 10
_FEWEST_ALIKE = 3
_NUMBER = re.compile(r"[0-9]{1,9}")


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


def merged_rows(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """One row `past.{0..29}.key` for rows that differ only by a running number in their first cell."""
    table = [tuple(row) for row in rows]
    if len(table) <= _SHORT_TABLE:
        return table
    # A pattern is a row without one of its numbers. Each row goes with the pattern that most rows have.
    numbers = [
        {(name[: m.start()], name[m.end() :], *rest): m[0] for m in _NUMBER.finditer(name)} for name, *rest in table
    ]
    counts = Counter(pattern for patterns in numbers for pattern in patterns)
    chosen = [max(patterns, key=counts.__getitem__, default=()) for patterns in numbers]
    groups: dict[tuple[Any, ...], list[str]] = {}
    for pattern, patterns in zip(chosen, numbers):
        if pattern:
            groups.setdefault(pattern, []).append(patterns[pattern])
    merged = {}
    for pattern, found in groups.items():
        first, last = min(found, key=int), max(found, key=int)
        if _FEWEST_ALIKE <= len(found) == len(set(map(int, found))) == int(last) - int(first) + 1:
            merged[pattern] = (f"{pattern[0]}{{{first}..{last}}}{pattern[1]}", *pattern[2:])
    return list(dict.fromkeys(merged.get(pattern, row) for pattern, row in zip(chosen, table)))


def merged_messages(messages: Iterable[str]) -> list[str]:
    """The first of several messages that differ only in numbers, with a count of the others."""
    groups: dict[str, list[str]] = {}
    for message in messages:
        groups.setdefault(_NUMBER.sub("0", message), []).append(message)
    merged = []
    for alike in groups.values():
        rest = f"\n  and {len(alike) - 1} more like it (--all lists them)"
        merged += alike if len(alike) < _FEWEST_ALIKE else [alike[0] + rest]
    return merged


def unknown_row(unknown: Unknown) -> tuple[str, str, str]:
    return _bounded(unknown.name, unknown.low, unknown.high), _CAUSES[unknown.cause], origin(unknown.node, unknown.op)


def _bounded(name: str, low: object, high: object) -> str:
    """The bounds that say something: no size is below 0, and no element below the least int64."""
    has_low = low not in (0, -(2**63))
    if high is None:
        return f"{name} >= {low}" if has_low else name
    return f"{low} <= {name} <= {high}" if has_low else f"{name} <= {high}"
