"""The size that a made-up symbol has for each setting of the model's boolean inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.observed import names_in
from shapeutils.cli.options.mistakes import typed
from shapeutils.cli.options.subject import Subject
from shapeutils.cli.output.terminal import Output
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size
from shapeutils.types import DType, TensorType, ValueType, innermost

_MOST_GROUPS = 16  # each costs two or four analyses
_Setting = tuple[tuple[str, bool], ...]
_Cases = dict[_Setting, Size | ValueType | None]
"""For each setting a size, or the type of a value whose rank was unknown. None if the setting leaves it unknown too."""


class _Position(NamedTuple):
    """An axis of a value, or with None its whole type."""

    value: str
    axis: int | None


def cases_of(
    subject: Subject, analysis: Analysis, symbols: Collection[str], values: Iterable[str]
) -> dict[str, _Cases]:
    """The cases of each of the `symbols`, and of the `values` of unknown rank, that boolean inputs determine."""
    switches = [n for n, type_ in analysis.inputs.items() if _is_switch(type_) and analysis.contents(n) is None]
    if not switches:
        return {}
    positions = _positions(analysis, {u.name for u in analysis.unknowns if u.name in symbols and u.cause == "data"})
    positions |= {n: _Position(n, None) for n in values if n in analysis and innermost(analysis[n]).shape is None}

    @cache
    def analyzed(setting: _Setting) -> Analysis | None:
        with suppress(ShapeError):
            return subject.analyze(values=(subject.options.get("values") or {}) | dict(setting))
        return None

    found: dict[str, _Cases] = {}
    groups = [*combinations(switches[:_MOST_GROUPS], 1), *combinations(switches[:_MOST_GROUPS], 2)][:_MOST_GROUPS]
    for label, position in positions.items():
        best = 0.0
        for group in groups:
            settings = [tuple(zip(group, truths)) for truths in product((True, False), repeat=len(group))]
            cases = {setting: _known(analyzed(setting), position) for setting in settings}
            if (share := sum(known is not None for known in cases.values()) / len(cases)) > best:
                found[label], best = cases, share
            if best == 1:
                break
    return found


def _is_switch(type_: ValueType) -> bool:
    return isinstance(type_, TensorType) and type_.dtype == DType.BOOL and all(dim == 1 for dim in type_.shape or ())


def _positions(analysis: Analysis, symbols: set[str]) -> dict[str, _Position]:
    """Where each symbol first stands alone."""
    positions: dict[str, _Position] = {}
    for name, type_ in analysis.items() if symbols else ():
        for axis, dim in enumerate(innermost(type_).shape or ()):
            if isinstance(dim, Dim) and dim.name in symbols:
                positions.setdefault(dim.name, _Position(name, axis))
    return positions


def _known(analysis: Analysis | None, position: _Position) -> Size | ValueType | None:
    """None for what has made-up symbols, since their names mean other sizes in each analysis."""
    if analysis is None or position.value not in analysis:
        return None
    type_, made_up = analysis[position.value], {unknown.name for unknown in analysis.unknowns}
    shape = innermost(type_).shape
    if shape is None or (position.axis is not None and position.axis >= len(shape)):
        return None
    if position.axis is None:
        return type_ if made_up.isdisjoint(names_in(type_)) else None
    size = shape[position.axis]
    return None if isinstance(size, Dim) and not made_up.isdisjoint(size.names) else size


def cases_as_json(cases: Mapping[str, _Cases]) -> dict[str, Any]:
    return {label: [{"values": dict(key), "is": known} for key, known in own.items()] for label, own in cases.items()}


def print_cases(cases: Mapping[str, _Cases], out: Output, limit: int | None) -> None:
    rows = [
        (label, "?" if known is None else known, "with " + " ".join(_option(*pair) for pair in setting))
        for label, own in cases.items()
        for setting, known in own.items()
    ]
    out.table("Cases", rows, ("cyan", "cyan", ""), limit)


def _option(name: str, truth: bool) -> str:
    return typed("--value", name, "true" if truth else "false")
