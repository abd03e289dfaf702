"""Adds the nodes that a new dim needs at run time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from shapeutils import Dim, ShapeError, Size
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder


def vector(graph: Rebuilder, elements: Sequence[Any]) -> str:
    """An int64 vector of sizes. A string is the name of a vector of one element."""
    runs = [(is_name, [*run]) for is_name, run in groupby(elements, lambda element: isinstance(element, str))]
    pieces = [piece for is_name, run in runs for piece in (run if is_name else [graph.tracker.emit_sizes(run)])]
    return pieces[0] if len(pieces) == 1 else graph.emit("Concat", *pieces, axis=0)


def numbers(graph: Rebuilder, start: Size, count: Size) -> str:
    """The vector `start`, `start + 1` and so on."""
    source = Origin.POSITIONS if graph.new_dims.names_in(count) & graph.new_dims.batches else Origin.CONSTANTS
    if graph.tracker.opset >= 11:
        return graph.emit("Range", start, start + count, 1, source=source)
    if graph.tracker.opset < 9:
        raise ShapeError(f"cannot unfreeze: counting up to {count} needs opset 9, not {graph.tracker.opset}")
    places = graph.emit("NonZero", graph.emit("Tile", np.ones(1, np.float32), [count]), source=source)
    counted = graph.emit("Reshape", places, [count])
    return counted if start == 0 else graph.emit("Add", counted, graph.tracker.emit_size(start))


def positions(graph: Rebuilder, size: Size, axis: int, rank: int) -> str:
    """0, 1, 2 and so on along one axis of a tensor whose other dims are 1."""
    return graph.emit("Reshape", numbers(graph, 0, size), [-1 if i == axis else 1 for i in range(rank)])


def rows_of(graph: Rebuilder, name: str, axis: int, start: Size, count: Size) -> str:
    """As a Slice, but the run fails where the rows are not there.

    ONNX Runtime turns a Gather by a Range into a Slice, which stops quietly at the end, so a Sub stands between them.
    """
    return graph.emit("Gather", name, graph.emit("Sub", numbers(graph, start + 1, count), 1), axis=axis)


def counted_up(graph: Rebuilder, first: str, axis: int, size: Size, step: str) -> str:
    """`first + step*k` for each position k along an axis."""
    dtype = graph.tracker.dtype(first)
    counted = graph.cast(positions(graph, size, axis, len(graph.shape(first) or ())), dtype)
    return graph.emit("Add", first, graph.emit("Mul", counted, graph.cast(step, dtype)))


def repeated(graph: Rebuilder, name: str, axis: int, times: Size) -> str:
    dims = graph.shape(name) or ()
    op = "Expand" if dims[axis] == 1 and graph.tracker.opset >= 8 else "Tile"
    return graph.emit(op, name, vector(graph, [times if i == axis else 1 for i in range(len(dims))]))


def reshaped(graph: Rebuilder, name: str, sizes: Sequence[Size]) -> str:
    targets = graph.tracker.reshape_targets(name, sizes, assume_nonempty=True)
    return graph.emit("Reshape", name, graph.tracker.emit_sizes(*targets or [tuple(sizes)]))


def row_count(graph: Rebuilder, size: Dim) -> Dim | None:
    """The batch, if each of its rows has a block of fixed length in that size, as with heads or windows."""
    batch = batch_in(graph, size)
    is_blocks = batch and not graph.new_dims.names_in(size // batch)
    return batch if is_blocks and graph.groups_before_batch.get(size, 1) == 1 else None


def batch_in(graph: Rebuilder, size: Size) -> Dim | None:
    """The batch, if the size is a multiple of it."""
    for name in sorted(graph.new_dims.names_in(size) & graph.new_dims.batches):
        batch = next(dim for dim in graph.axes if dim.name == name)
        if size % batch == 0:
            return batch
    return None
