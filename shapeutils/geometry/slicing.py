"""The lengths of ranges and slices."""

from collections.abc import Callable

from shapeutils.context import ceil_div, high, is_data, low, maximum, minimum, nonzero, simplify
from shapeutils.errors import ShapeError
from shapeutils.geometry.choice import by_cases, indicator
from shapeutils.symbolic import Dim, Size, at_least
from shapeutils.symbolic.dim import is_plain_form, weight

INT32_MAX = 2**31 - 1
"""Exporters write this, or more, for "to the end"."""


def range_length(start: Size, stop: Size, step: Size) -> Size:
    """len(range(start, stop, step))."""
    if step == 0:
        raise ShapeError("the step is 0")
    if type(start) is int and type(stop) is int and type(step) is int:
        return max(-((start - stop) // step), 0)
    if low(step) >= 0:
        length = simplify(stop - start if step == 1 else ceil_div(stop - start, step))
        return length if low(length) >= 0 else maximum(length, 0)
    if high(step) <= 0:
        return range_length(stop, start, -step)
    return maximum(-((start - stop) // step), 0)


def slice_bounds(n: Size, start: Size, stop: Size, step: Size, *, floor: int = -1) -> tuple[Size, Size] | None:
    """The start and stop of the range of indices in `x[start:stop:step]`, for an axis of n; None if not known.

    Going backwards, a start before the axis is moved to `floor`: -1 in Python, where nothing is left, and 0 in ONNX.
    A bound is not clamped on the side where the range would be empty anyway.
    """
    if type(n) is type(start) is type(stop) is int and type(step) is int and step > 0:
        return slice(start, stop).indices(n)[:2]
    if low(step) >= 0:
        first = _index(n, start, lambda i: i, lambda i: maximum(i, 0), 0, n)
        last = _index(n, stop, lambda i: minimum(i, n), lambda i: i, 0, n)
    elif high(step) <= 0:
        bottom = minimum(floor, n - 1)
        first = _index(n, start, lambda i: minimum(i, n - 1), lambda i: maximum(i, bottom), bottom, n - 1)
        last = _index(n, stop, lambda i: i, lambda i: maximum(i, -1), -1, n - 1)
    else:
        return None
    return None if first is None or last is None else (first, last)


def _index(
    n: Size, index: Size, from_start: Callable[[Size], Size], from_end: Callable[[Size], Size], least: Size, most: Size
) -> Size | None:
    def is_endless(i: Size) -> bool:
        return isinstance(i, int) and abs(i) >= INT32_MAX and not (isinstance(n, int) and n >= INT32_MAX)

    def forward() -> Size:
        return most if is_endless(i := simplify(index)) else from_start(i)

    def backward() -> Size:
        return least if is_endless(i := simplify(index)) else from_end(i + n)

    if low(index) >= 0:
        return forward()
    # x[-k:] is the last k elements, but all of x when k is 0.
    if high(index) < 0 or (high(index) == 0 and nonzero(-index)):
        return backward()
    if isinstance(index, Dim) and is_data(index) and is_plain_form(index) and low(index) < -1 and high(index) > 0:
        return None  # data of either sign, for which the cases below have no short formula
    chosen = by_cases(at_least(index, 0), forward, backward)
    if chosen is None:
        return None
    # Each clamp leaves the other side's index alone, so both may be applied to the wrapped one.
    wrapped = from_end(from_start(index + n * indicator(at_least(-1, index))))
    return min(chosen, simplify(wrapped), key=weight)
