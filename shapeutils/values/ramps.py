"""Spans that also give the order of the elements, so that a part of a range has a span too.

A ramp is a span of three sizes: `(least, greatest, step)`. In row-major order the elements count up from the least to
the greatest, and then start over. A reshape keeps that true.
"""

from collections.abc import Mapping

from shapeutils.context import PartialShape, is_data, low
from shapeutils.geometry.slicing import range_length
from shapeutils.symbolic import Size
from shapeutils.values.model import Span, Tensor
from shapeutils.values.spans import of_part, span_of, uniform


def counting(first: Size, last: Size, step: Size) -> Span | None:
    """The span of elements that count from the first to the last, up or down."""
    return None if not isinstance(step, int) else (first, last, step) if step > 0 else (last, first)


def _axis(x: Tensor) -> int | None:
    """The axis along which each row is one whole ramp."""
    if x.span is None or len(x.span) != 3:
        return None
    least, greatest, step = x.span
    for axis in reversed(range(x.rank)):
        if x.shape[axis] != 1:
            return axis if x.shape[axis] == range_length(least, greatest + 1, step) else None
    return None


def repeated(x: Tensor, shape: PartialShape) -> Span | None:
    """The span of a tensor that is broadcast or tiled to a shape."""
    axis = _axis(x)
    return x.span if axis is not None and shape[axis - x.rank :] == x.shape[axis:] else span_of(x)


def shifted(x: Tensor, by: Tensor, span: Span | None, shape: PartialShape) -> Span | None:
    """Given the `span` of `x + by` or `x - by`, adds the step of `x` if the result is still a ramp."""
    if span is None or _axis(x) is None or uniform(by) is None:
        return span
    return span + (repeated(x, shape) or ())[2:]


def sliced(x: Tensor, shape: PartialShape, cuts: Mapping[int, tuple[Size, Size] | None]) -> Span | None:
    """`cuts` has the first index and the step on each sliced axis, or None where they are not known."""
    axis = _axis(x)
    if axis is None or x.span is None:
        return span_of(x) if shape == x.dims else of_part(x)
    if axis not in cuts:
        return x.span
    (least, _, step), cut, length = x.span, cuts[axis], shape[axis]
    if cut is None or length is None or is_data(cut[0]) or is_data(length):
        return None
    first, stride = least + cut[0] * step, cut[1] * step
    return counting(first, first + (length - 1) * stride, stride)


def gathered(x: Tensor, indices: Mapping[int, Span | None]) -> Span | None:
    """`indices` has the span of the indices on each axis that is picked from. The others are taken whole."""
    axis = _axis(x)
    if axis is None or x.span is None:
        return of_part(x)
    if axis not in indices:
        return span_of(x)
    (least, _, step), chosen = x.span, indices[axis]
    return tuple([least + end * step for end in chosen]) if chosen and low(chosen[0]) >= 0 else None
