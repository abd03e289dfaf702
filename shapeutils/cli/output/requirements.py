"""What a model requires of its input sizes, put for a person to read."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from shapeutils.analysis.allowed import Allowed
from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.cli.output.findings import constraint_as_json, constraint_row, origin
from shapeutils.engine.findings import Constraint
from shapeutils.symbolic import equal, symbol

_MOST_NODES = 3


def requirement_rows(analysis: Analysis) -> list[tuple[str, str]]:
    """The requirements in order. One row stands for all those on a single size, where it can say just what they do."""
    summaries: dict[Constraint, tuple[str, str]] = {}
    pins: dict[Constraint | None, list[tuple[str, str]]] = {}
    for allowed in result_of(analysis).allowed.values():
        if pin := _pin_row(analysis, allowed):
            pins.setdefault(allowed.pinned_by, []).append(pin)
        summaries |= dict.fromkeys(allowed.summarizes, pin or (str(allowed), _origins(allowed.summarizes)))
    rows = []
    for requirement in analysis.requirements:
        pinned = pins.get(requirement, [])
        if not pinned or len(requirement.names) > 1:
            rows.append(summaries.get(requirement) or constraint_row(requirement))
        rows += pinned
    return list(dict.fromkeys(rows))


def pin_rows(analysis: Analysis, names: Collection[str]) -> list[tuple[str, str]]:
    """`batch == 1` and the first node that leaves no other size, for each of these dims that has such a node."""
    rows = (_pin_row(analysis, allowed) for name, allowed in result_of(analysis).allowed.items() if name in names)
    return list(filter(None, rows))


def _pin_row(analysis: Analysis, allowed: Allowed) -> tuple[str, str] | None:
    if (pin := allowed.pinned_by) is None:
        return None
    dim = symbol(allowed.name)
    low, high = analysis.bounds(dim)  # unlike `allowed`, these know the assumptions
    least = max(allowed.least, low or 0)
    return (str(equal(dim, least)), origin(pin.node, pin.op)) if least in (high, allowed.greatest) else None


def _origins(requirements: Iterable[Constraint]) -> str:
    nodes = list(dict.fromkeys(origin(item.node, item.op) for item in requirements))
    return ", ".join(nodes[:_MOST_NODES]) + (f" and {len(nodes) - _MOST_NODES} more" if nodes[_MOST_NODES:] else "")


def sizes_as_json(analysis: Analysis) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "least": allowed.least,
            "greatest": allowed.greatest,
            "text": str(allowed) if allowed.summarizes else None,
            "pinned_by": allowed.pinned_by and constraint_as_json(allowed.pinned_by),
        }
        for name, allowed in result_of(analysis).allowed.items()
    ]
