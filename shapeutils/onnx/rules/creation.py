"""Operators that make a tensor from attributes, sizes or the shape of another."""

import math
from collections.abc import Callable
from typing import Any

from shapeutils.context import is_data, unknown
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import count
from shapeutils.geometry.slicing import range_length
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_single
from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.arithmetic import fit, subtract, to_ratio
from shapeutils.values.contents import repeated, small
from shapeutils.values.model import INFERRED, Element, Tensor, scalar, vector
from shapeutils.values.ramps import counting
from shapeutils.values.spans import span_of

_ZERO = vector([0.0], DType.FLOAT32)


_CONSTANTS: dict[str, Callable[[Any], Tensor]] = {
    "value": lambda tensor: tensor,
    "sparse_value": lambda tensor: tensor,
    "value_int": scalar,
    "value_ints": vector,
    "value_float": lambda number: scalar(number, DType.FLOAT32),
    "value_floats": lambda numbers: vector(numbers, DType.FLOAT32),
    "value_string": lambda _: Tensor(DType.STRING, ()),
    "value_strings": lambda strings: Tensor(DType.STRING, (len(strings),)),
}


@rule("Constant")
def constant(**attributes: Any) -> Tensor:
    """The spec allows one value attribute. Of several, the runtime takes the first."""
    for name, value in attributes.items():
        if name in _CONSTANTS:
            return _CONSTANTS[name](value)
    raise Malformed("it has no value attribute")


@rule("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor(DType.INT64, (unknown(x),)) if x.dims is None else vector(x.shape[start:end])


@rule("Size")
def size(x: Tensor) -> Tensor:
    return scalar(None if x.dims is None else count(x.shape))


@rule("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor = _ZERO) -> Tensor:
    if shape.dims == ():
        raise ShapeError("its shape must be a vector, but is a scalar")
    if value.dims and value.dims.count(1) < value.rank:
        raise Malformed(f"its attribute 'value' has the shape {list(value.dims)}, but must hold one element")
    dims = shape.as_sizes() if shape.has_length else None
    if dims is None or not value.content:
        return Tensor(value.dtype, dims)
    return Tensor(value.dtype, dims, repeated(value.reshaped(()), dims), span=span_of(value))


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    for name, x in (("start", start), ("limit", limit), ("delta", delta)):
        require_single(x, name)
    first, last, step = (x.content[0] if x.content else None for x in (start, limit, delta))
    if isinstance(first, int | Dim) and isinstance(last, int | Dim) and isinstance(step, int | Dim):
        length = range_length(first, last, step)
        few = small((length,))
        final = last - step if step in (1, -1) else first + (length - 1) * step
        span = None if is_data(first) or is_data(length) else counting(first, final, step)
        return Tensor(INFERRED, (length,), few and tuple([first + i * step for i in range(few[0])]), span=span)
    hidden = next((x for x in (start, limit, delta) if not x.content or x.content[0] is None), None)
    return Tensor(INFERRED, (unknown(hidden) if hidden else _float_range(first, last, step, start.dtype),))


def _float_range(first: Element, last: Element, step: Element, dtype: int) -> Size | None:
    """The spec does not say in which precision the difference and the quotient are rounded."""
    if isinstance(first, float) and isinstance(last, float) and isinstance(step, float):
        if not step:
            raise ShapeError("the step is 0")
        spans = [span for span in (last - first, fit(last - first, dtype)) if isinstance(span, float)]
        quotients = [q for span in spans for q in (span / step, fit(span / step, dtype)) if isinstance(q, float)]
        if not all(map(math.isfinite, quotients)):
            return unknown("ambiguous")
        lengths = {max(math.ceil(quotient), 0) for quotient in quotients}
        return lengths.pop() if len(lengths) == 1 else unknown("ambiguous", min(lengths), max(lengths))
    difference = subtract(last, first)
    if isinstance(difference, float) and fit(difference, dtype) != difference:
        return unknown("ambiguous")
    distance, stride = to_ratio(fit(difference, dtype)), to_ratio(step)
    if not (distance and stride and distance.exact and stride.exact):
        return unknown("ambiguous")
    return range_length(0, distance.numerator * stride.denominator, stride.numerator * distance.denominator)
