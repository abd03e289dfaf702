"""Computes the tracked elements of small tensors as an operator computes the real ones.

Every step is fitted to the dtype before the next, since a kernel rounds or overflows at every step too.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import TypeAlias

from shapeutils.geometry.axes import axis_index, axis_indices, reduced
from shapeutils.geometry.broadcast import broadcast
from shapeutils.types import DType
from shapeutils.values import arithmetic, ramps, spans
from shapeutils.values.contents import combined, from_lanes, lanes, selected
from shapeutils.values.model import INDEX_DTYPES, INFERRED, MAX_CONTENT, Element, Tensor, make

Operation: TypeAlias = Callable[..., Element]
"""A function of `arithmetic`, or one like it. It is never given an unknown element."""

_ORDERLESS = INDEX_DTYPES | {DType.BOOL}
"""The dtypes whose sums and products do not depend on the order in which a kernel takes the elements."""
_MAX_ACCUMULATED = 2**53 // MAX_CONTENT


def _wrapping(operation: Operation) -> Operation:
    def apply(a: Element, b: Element) -> Element:
        result = operation(a, b)
        return (result + 2**63) % 2**64 - 2**63 if type(a) is type(b) is int and type(result) is int else result

    return apply


_WRAPPING = {step: _wrapping(step) for step in (arithmetic.add, arithmetic.subtract, arithmetic.multiply)}
"""The operations in which int64 constants overflow as two's complement."""


def fitted(operation: Operation, dtype: int) -> Operation:
    """An operation on two elements that may be unknown, with its result as a tensor of this dtype holds it."""
    return lambda a, b: None if a is None or b is None else arithmetic.fit(operation(a, b), dtype)


def mapped(operation: Operation, x: Tensor) -> Tensor:
    """Applies an operation to each element. The dtype stays."""
    content = x.content and tuple([e if e is None else arithmetic.fit(operation(e), x.dtype) for e in x.content])
    return Tensor(x.dtype, x.dims, content, span=x.span and spans.mapped(operation, x))


def folded(operation: Operation | None, inputs: Sequence[Tensor], dtype: int = INFERRED) -> Tensor:
    """Broadcasts the inputs, and applies an operation on two elements from left to right.

    `dtype` is that of the result, where it differs from the first input's. With no operation only the shape is known.
    """
    shape = broadcast(*[x.shape for x in inputs])
    first = inputs[0]
    if operation and first.content is not None and inputs[-1].content is not None:
        result = dtype or first.dtype
        step = fitted(_WRAPPING.get(operation, operation) if result == DType.INT64 else operation, result)
        if (content := combined(inputs, shape, lambda *row: reduce(step, row))) is not None:
            return Tensor(dtype, shape, content)
    if operation and first.dtype in _ORDERLESS and len(inputs) == 2:
        a, b = inputs
        span = spans.combined(operation, a, b)
        if span and operation in (arithmetic.add, arithmetic.subtract):
            rising, offset = (b, a) if operation is arithmetic.add and a.span is None else (a, b)
            span = ramps.shifted(rising, offset, span, shape)
        return Tensor(dtype, shape, span=span)
    return make(Tensor, (dtype, shape, None, False, None))  # type: ignore[no-any-return]


def chosen(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The elements of `a` where the condition holds, and else those of `b`. All three broadcast."""
    shape = broadcast(condition.shape, a.shape, b.shape)
    content = selected(condition, a, b, shape)
    return Tensor(INFERRED, shape, content, span=None if content else spans.chosen(condition, a, b))


def converted(x: Tensor, dtype: int) -> Tensor:
    """A cast."""
    content = x.content and tuple([arithmetic.convert(e, x.dtype, dtype) for e in x.content])
    return Tensor(dtype, x.dims, content, span=x.span and spans.converted(x, dtype))


def reduced_by(operation: Operation, x: Tensor, axes: Sequence[int], keep: bool, neutral: Element = None) -> Tensor:
    """A reduction over the given axes, which may be none. `neutral` is the result for an empty vector."""
    shape = reduced(x.shape, axes, keep)
    if x.content is None or x.dtype not in _ORDERLESS:
        return Tensor(INFERRED, shape)
    if x.dims == (0,) and axes:
        return Tensor(INFERRED, shape, (neutral,))
    groups = lanes(x, sorted(set(axis_indices(axes, x.rank))))
    step = fitted(operation, x.dtype)
    if operation in (arithmetic.add, arithmetic.multiply):
        step = _exact_in_float64(step)
    return Tensor(INFERRED, shape, None if groups is None else tuple([reduce(step, group) for group in groups]))


def _exact_in_float64(step: Operation) -> Operation:
    """A kernel may accumulate integers as doubles, in any order."""

    def checked(a: Element, b: Element) -> Element:
        result = step(a, b)
        return None if any([type(n) is int and abs(n) > _MAX_ACCUMULATED for n in (a, b, result)]) else result

    return checked


def running_sums(x: Tensor, axis: int, *, exclusive: bool, reverse: bool) -> Tensor:
    """A cumulative sum."""
    axis = axis_index(axis, x.rank)
    if x.dtype not in INDEX_DTYPES or (groups := lanes(x, [axis])) is None:
        span = spans.running_sums(x, axis, exclusive)
        counts_up = axis == x.rank - 1 and not reverse and spans.uniform(x) == 1
        return Tensor(INFERRED, x.dims, span=(*span, 1) if span and counts_up else span)
    order, step = -1 if reverse else 1, fitted(arithmetic.add, x.dtype)
    totals = [tuple(accumulate((0, *group[::order]), step)) for group in groups]
    return Tensor(INFERRED, x.dims, from_lanes([(t[:-1] if exclusive else t[1:])[::order] for t in totals], x, axis))
