"""Operators whose output is as long as what they find in the data."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from shapeutils.context import high, low, minimum, require, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_vector
from shapeutils.symbolic import Size, at_least
from shapeutils.values.contents import lanes, small, take
from shapeutils.values.model import INFERRED, Tensor, vector
from shapeutils.values.spans import span_of, uniform


def _numbers(x: Tensor) -> Sequence[float] | None:
    """The contents, if all are constants."""
    content: Any = x.content
    return content if content is not None and all(type(element) in (int, float) for element in content) else None


def _true_count(x: Tensor, most: Size) -> Size:
    """How many of the first `most` elements are not zero."""
    if span := span_of(x):
        if low(span[0]) > 0 or high(span[1]) < 0:
            return most
        if span == (0, 0):
            return 0
    return unknown(x, high=most)


@rule("NonZero")
def non_zero(x: Tensor) -> Output:
    if x.dims is None:
        return None, unknown("data")
    if (numbers := _numbers(x)) is not None:
        found = [place for place, number in zip(product(*map(range, small(x.dims) or ())), numbers) if number]
        if x.rank:
            return Tensor(INFERRED, (x.rank, len(found)), sum(zip(*found), ()))
        return unknown("ambiguous", high=1), len(found)
    if x.rank == 1 and uniform(x) == 1:  # how old exporters write a range
        return Tensor(INFERRED, (1, x.shape[0]), span=(0, x.shape[0] - 1))
    # A scalar's indices have no row in the spec, but one in the runtime.
    return x.rank or unknown("ambiguous", high=1), _true_count(x, count(x.shape))


@rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Output:
    """The runtime flattens a condition of any rank, and ignores its tail past the end of the axis."""
    if axis is None and x.dims is None:
        return (unknown("data"),)
    x, axis = _along(x, axis)
    n = x.shape[axis]
    if condition.ints is None:
        most = n if condition.dims is None else minimum(n, count(condition.shape))
        return with_dim(x.shape, axis, _true_count(condition, most))
    kept = [i for i, flag in enumerate(condition.ints) if flag and i < high(n)]
    if not kept or kept[-1] < low(n):
        return Tensor(INFERRED, with_dim(x.shape, axis, len(kept)), take(x, {axis: kept}))
    return with_dim(x.shape, axis, sum(minimum(n, i + 1) - minimum(n, i) for i in kept))


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """With no axis, an operator works on the flattened input."""
    return (x.reshaped((count(x.shape),)), 0) if axis is None else (x, axis_index(axis, x.rank))


@rule("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> Outputs:
    if x.dims is None:
        found = unknown("data")
        return [(found,) if axis is None else None, (found,), (None,), (found,)]
    x, axis = _along(x, axis)
    n = x.shape[axis]
    if (numbers := _numbers(x)) and not any(map(math.isnan, numbers)):
        return _unique_constants(x, axis, is_sorted=sorted == 1)
    distinct = minimum(n, 1) if n in (0, 1) or uniform(x) is not None else unknown(x, int(low(count(x.shape)) > 0), n)
    return [with_dim(x.shape, axis, distinct), (distinct,), (n,), (distinct,)]


def _unique_constants(x: Tensor, axis: int, *, is_sorted: bool) -> Outputs:
    slices: list[Any] = lanes(x, [other for other in range(x.rank) if other != axis]) or []
    distinct = sorted(set(slices)) if is_sorted else list(dict.fromkeys(slices))
    firsts = [slices.index(one) for one in distinct]
    return [
        Tensor(INFERRED, with_dim(x.shape, axis, len(distinct)), take(x, {axis: firsts})),
        vector(firsts),
        vector([distinct.index(one) for one in slices]),
        vector([slices.count(one) for one in distinct]),
    ]


@rule("TopK")
def top_k(x: Tensor, k: Tensor, *, axis: int = -1, opset: int) -> Outputs:
    if opset >= 10:  # before, k is an attribute
        require_vector(k, "k", 1)
    size, n = k.as_sizes()[0] if k.has_length else unknown(k), x.shape[axis_index(axis, x.rank)]
    require(at_least(n, size), f"k is {size}, but the axis has {n} elements")
    return [with_dim(x.shape, axis, size)] * 2
