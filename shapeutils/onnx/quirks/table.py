"""Finds the faults of `nodes` and `graphs` in a model."""

from __future__ import annotations

from collections.abc import Callable

from shapeutils.onnx.quirks import QUIRKS, InferredModel, Located, Quirk, graphs, nodes

_ENTRIES = [entry for entry in QUIRKS.values() if entry.recognise.__module__ in (nodes.__name__, graphs.__name__)]
OPERATORS = frozenset(graphs.SEARCHED_OPERATORS).union(*[entry.operators for entry in _ENTRIES])
"""Those whose applications inference records, so that the nodes of a model without a quirk need not be read again."""


def occurrences(model: InferredModel, only: Callable[[Quirk], bool] | None = None) -> list[tuple[Quirk, Located]]:
    """What the entries find in a model. A node is given by its first output."""
    used = {*model.applications}
    with model.result.root.context.entered():
        return [
            (entry, value)
            for entry in filter(only, _ENTRIES)
            if not (operators := entry.operators) or not used.isdisjoint(operators)
            for value in (model.nodes_where(entry.recognise, *operators) if operators else entry.recognise(model))
        ]
