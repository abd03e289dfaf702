"""Constants that are evenly spaced along an axis: positions, a detector's cells, rotary angles, coordinates."""

from __future__ import annotations

from collections.abc import Callable
from math import isclose, pi
from typing import Any, TypeAlias

import numpy as np

from shapeutils import DType, to_numpy_dtype
from shapeutils.passes._unfreeze.needs import Need
from shapeutils.passes._unfreeze.sizes import counted_up, positions

Array: TypeAlias = np.ndarray[Any, Any]

_USUAL_SPANS = 1, 2, pi, 2 * pi
_LARGEST_OFFSET = 2
"""In steps. Positions start at 0 or 1, or at 2 after a padding index, and the centres of cells at 0.5."""
_READINGS = (
    "goes on by the same steps",
    "keeps its last entry and its steps",
    "keeps its middle and its steps",
    "keeps its first and its last entry",
    "keeps its range, with an entry at the start of each cell",
    "keeps its range, with an entry in the middle of each cell",
)


def extended(need: Need, array: Array) -> str | None:
    """None if it is not evenly spaced. Any two numbers are, which is a sign only for the rows of a batch."""
    graph, axis, count = need.graph, need.axis, array.shape[need.axis]
    is_batch = bool(graph.new_dims.names_in(need.size) & graph.new_dims.batches)
    if array.dtype.kind not in ("i" if is_batch else "if") or not np.isfinite(array).all():
        return None
    lines = np.moveaxis(array, axis, 0).astype(np.float64)
    first, step = lines[0], (lines[-1] - lines[0]) / (count - 1)
    even = first + np.multiply.outer(np.arange(count), step)
    rounding = 2 * np.finfo(array.dtype).eps * np.abs(lines).max(0) if array.dtype.kind == "f" else 0
    if (np.abs(lines - even) > rounding).any():
        return None
    is_whole = bool((lines == even).all() and (step == np.round(step)).all())
    if not is_batch and count < 3 and not (is_whole and np.isin(step, (0, 1)).all()):
        return None
    # The second entry of `k*step` is the step to the last bit.
    step = np.where(first == 0, lines[1], step)
    reading = 0 if is_batch else _reading(need, first, step, is_whole=is_whole)
    first, step = np.expand_dims(first, axis), np.expand_dims(step, axis)
    if reading:
        return _refitted(need, first, step, reading)
    start, stride = (graph.constant(part.astype(array.dtype)) for part in (first, step))
    return counted_up(graph, start, axis, need.size, stride)


def _reading(need: Need, first: Array, step: Array, *, is_whole: bool) -> int:
    """Whole steps from about 0 just go on. Where the old size explains the start or the step, a reference must say."""
    count = _count(need)
    for axis in reversed(range(first.ndim)):
        # In a matrix of distances `j - i`, each row starts elsewhere, and only the corner is an offset.
        if first.shape[axis] > 1 and (np.abs(np.diff(first, axis=axis)) == np.abs(step).max()).all():
            first, step = first.take(0, axis), step.take(0, axis)
    offsets, steps = first[step != 0] / step[step != 0], np.unique(np.abs(step[step != 0]))
    is_near = (offsets >= -0.5) & (offsets <= _LARGEST_OFFSET)
    is_anchored = any(
        (np.abs(np.abs(offsets[~is_near]) - place) <= 1).any() for place in (count - 0.5, (count - 1) / 2)
    )
    if is_anchored or (_may_follow_the_size(need, steps) if is_whole else _is_normalised(steps, count)):
        return need.ask("fitted grid", _READINGS, needs_reference=True)
    return 0 if is_whole and is_near.all() else need.ask("grid", _READINGS[:1], needs_reference=False)


def _count(need: Need) -> int:
    assert isinstance(need.old, int)
    return need.old


def _may_follow_the_size(need: Need, steps: Array) -> bool:
    """Whole steps may be a new dim, as in `i*width + j`, or a share of a range, as in `linspace(0, 100, 11)`.

    One that turns cells into pixels is a stride.
    """
    new_dims, count = need.graph.new_dims, _count(need)
    pixels = [new_dims.old[name] for name in new_dims.names_in(need.size)]
    others = [step for step in steps.tolist() if step != 1 and all(abs(step * count - n) >= step for n in pixels)]
    if to_numpy_dtype(need.graph.tracker.dtype(need.name)).kind == "f":
        return bool(others) or count < 3
    lengths = {new_dims.before(dim) for dim in need.graph.axes if new_dims.names_in(dim) - new_dims.batches}
    return not lengths.isdisjoint(others)


def _is_normalised(steps: Array, count: int) -> bool:
    """Rotary angles have many steps, of which the largest is 1. A single fraction may always be a share of the size."""
    spans = np.multiply.outer(steps, [count, count - 1])
    return bool(steps[-1] != 1 and (len(steps) == 1 or np.isclose(spans[..., None], _USUAL_SPANS, 1e-4).any()))


def _refitted(need: Need, first: Array, step: Array, reading: int) -> str:
    """Each entry is the old line at the position that one of `_READINGS` gives it."""
    graph, old = need.graph, _count(need)
    k = graph.cast(positions(graph, need.size, need.axis, first.ndim), DType.FLOAT64)
    new = graph.cast(graph.tracker.emit_size(need.size), DType.FLOAT64)

    def op(name: str, *operands: str | float) -> str:
        return graph.emit(name, *[x if isinstance(x, str) else np.array(x, np.float64) for x in operands])

    if reading < 3:
        place = op("Add", k, op("Div", op("Sub", old, new), reading))
    elif reading == 3:
        gaps = graph.emit("Relu", graph.cast(op("Sub", new, 2), DType.FLOAT32))  # one entry alone is the first
        place = op("Div", op("Mul", k, old - 1), op("Add", graph.cast(gaps, DType.FLOAT64), 1))
    else:
        centre = 0.5 * (reading - 4)
        place = op("Sub", op("Div", op("Mul", op("Add", k, centre), old), new), centre)
    line = op("Add", graph.constant(first), op("Mul", place, graph.constant(step)))
    return graph.cast(line, graph.tracker.dtype(need.name))


def size_formula(need: Need, value: float, *, halves: bool = False) -> Callable[[int], str] | None:
    """If the old size explains a number, as `n - 1` or `1/n`, a function that computes it anew in some dtype."""
    graph, old = need.graph, need.old
    if not isinstance(old, int) or abs(value) in (0, 0.5, 1, 2):
        return None
    forms = (1, 1), (1, -1), (2, -1), (1, 0.5), (1, -0.5), *[(0.5, 1)] * halves
    for less, (times, power) in [(less, form) for less in (0, 1) for form in forms if old > less]:
        if isclose(abs(value), times * (old - less) ** power, rel_tol=1e-6):
            break
    else:
        return None

    def computed(dtype: int) -> str:
        size = graph.cast(graph.tracker.emit_size(need.size - less), DType.FLOAT32)
        size = size if power == 1 else graph.emit("Pow", size, np.float32(power))
        return graph.cast(graph.emit("Mul", size, np.float32(np.copysign(times, value))), dtype)

    return computed
