"""How a constant goes on along an axis: it repeats, it is a grid, or it is the first rows of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import numpy_helper

from shapeutils import to_numpy_dtype
from shapeutils.passes._models import with_data
from shapeutils.passes._unfreeze.grids import Array, extended, size_formula
from shapeutils.passes._unfreeze.layouts import Layout, layout_of
from shapeutils.passes._unfreeze.needs import Need
from shapeutils.passes._unfreeze.rebuilder import Rebuilder
from shapeutils.passes._unfreeze.sizes import batch_in, repeated, reshaped, row_count, rows_of


def continued(need: Need) -> str:
    graph, axis = need.graph, need.axis
    array = array_of(graph, need.name)
    if array is None or not array.size:
        producer = None if need.name in graph.stored else graph.tracker.node(need.name)
        need.refuse(f"it comes from a {producer.op_type}" if producer else "its entries cannot be read")
    first = np.take(array, [0], axis)
    if (array == first).all():
        if need.name in graph.declared or graph.tracker.node(need.name):  # and not the steps of a grid that we made
            check_fill(need, first)
        return repeated(graph, graph.constant(first), axis, need.size)
    if (rows := row_count(graph, need.size)) and isinstance(count := graph.new_dims.before(rows), int):
        blocks = np.split(array, count, axis)
        if all(np.array_equal(block, blocks[0]) for block in blocks):
            return repeated(graph, graph.constant(blocks[0]), axis, rows)
    if not rows and (layout := layout_of(graph, need.size)):
        return _in_parts(need, array, layout)
    return extended(need, array) or _cut(need, array)


def array_of(graph: Rebuilder, name: str) -> Array | None:
    if (tensor := graph.stored.get(name)) is not None:
        loaded = with_data(tensor, graph.folder)
        return None if loaded is None else numpy_helper.to_array(loaded)
    contents, dims = graph.tracker.contents(name), graph.shape(name) or ()
    if contents is None or not all(isinstance(element, int | float) for element in contents):
        return None
    return np.array(contents, to_numpy_dtype(graph.tracker.dtype(name))).reshape(dims)


def check_fill(need: Need, fill: Array | None) -> None:
    """A number that the old size explains, such as the weight `1/n` of a mean, is not simply repeated."""
    if fill is None or not fill.size or fill.dtype.kind not in "if" or batch_in(need.graph, need.size):
        return
    if (fill == fill.flat[0]).all() and size_formula(need, float(fill.flat[0])):
        need.ask("fill", ["is filled with a number that only happens to fit it"], needs_reference=True)


def _in_parts(need: Need, array: Array, layout: Layout) -> str:
    """A flattened grid goes on along each of its axes, and the levels of a detector each on their own."""
    graph, axis = need.graph, need.axis
    olds: list[Any] = [graph.new_dims.before(part) for part in layout.parts]
    if layout.is_product:
        name = graph.constant(array.reshape(*array.shape[:axis], *olds, *array.shape[axis + 1 :]))
        for place, part in enumerate(layout.parts, axis):
            name = need.of(name, place, part)
        return reshaped(graph, name, need.new_shape)
    pieces = map(graph.constant, np.split(array, np.cumsum(olds)[:-1], axis))
    return graph.emit("Concat", *[need.of(name, axis, part) for name, part in zip(pieces, layout.parts)], axis=axis)


def _cut(need: Need, array: Array) -> str:
    graph, rows = need.graph, np.moveaxis(array, need.axis, 0)
    if graph.new_dims.names_in(need.size) & graph.new_dims.batches:
        need.refuse("its entries differ along it")
    # What reads the same backwards, as a Hann window does, was made for its length.
    is_window = array.dtype.kind == "f" and any(
        len(part) > 2 and np.ptp(part, axis=0).any() and np.allclose(part, part[::-1], atol=1e-6)
        for part in (rows, rows[1:])
        if np.isfinite(part).all()
    )
    need.ask("window" if is_window else "table", ["holds the first rows of a table"], needs_reference=is_window)
    return rows_of(graph, need.name, need.axis, 0, need.size)
