"""Adds the nodes that a new dim needs at run time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder


def vector(graph: Rebuilder, elements: Sequence[Any]) -> str:
    """An int64 vector of sizes. A string is the name of a vector of one element."""
    runs = [(is_name, [*run]) for is_name, run in groupby(elements, lambda element: isinstance(element, str))]
    pieces = [piece for is_name, run in runs for piece in (run if is_name else [graph.tracker.emit_sizes(run)])]
    return pieces[0] if len(pieces) == 1 else graph.emit("Concat", *pieces, axis=0)


def positions(graph: Rebuilder, size: Size, axis: int, rank: int) -> str:
    """0, 1, 2 and so on along one axis of a tensor whose other dims are 1."""
    numbers = graph.emit("Range", 0, size, 1, source=Origin.POSITIONS)
    return graph.emit("Reshape", numbers, [-1 if i == axis else 1 for i in range(rank)])


def batch_in(graph: Rebuilder, size: Size) -> Dim | None:
    """The batch, if the size is a multiple of it."""
    for name in sorted(graph.new_dims.names_in(size) & graph.new_dims.batches):
        batch = next(dim for dim in graph.axes if dim.name == name)
        if size % batch == 0:
            return batch
    return None
