"""Shortens the lists in which a deep model says the same of each layer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

_SHORT_TABLE = 10
_FEWEST_ALIKE = 3
_NUMBER = re.compile(r"[0-9]{1,9}")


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
