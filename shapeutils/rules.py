"""The toolkit for writing shape rules, for ONNX and TensorFlow alike. See docs/guides/custom-rule.md.

The functions that reason about sizes work inside a rule, where they use all that is known at its node, and inside a
`SizeContext`, where they use its facts.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from math import inf
from numbers import Integral, Real
from typing import Literal, TypeAlias, overload

from shapeutils import context
from shapeutils.analysis.size_context import SizeContext
from shapeutils.engine.custom.registry import temporary_rules
from shapeutils.engine.custom.session import running, tool
from shapeutils.engine.custom.tensor import GivenElement, Tensor
from shapeutils.errors import ShapeError
from shapeutils.geometry import broadcast as broadcasting
from shapeutils.geometry import matmul as products
from shapeutils.geometry import slicing, window
from shapeutils.geometry.axes import axis_index
from shapeutils.geometry.many import total
from shapeutils.geometry.reshape import reshaped
from shapeutils.symbolic import Condition, Dim, Size, at_least, equal, unequal
from shapeutils.types import DType

__all__ = [
    "Condition",
    "Shape",
    "SizeContext",
    "Tensor",
    "at_least",
    "broadcast",
    "concat",
    "decide",
    "equal",
    "matmul",
    "maximum",
    "minimum",
    "require",
    "require_any",
    "reshape",
    "same",
    "scalar",
    "slice_length",
    "temporary_rules",
    "unequal",
    "unknown",
    "vector",
    "window_count",
    "window_span",
]

Shape: TypeAlias = tuple[Size, ...]
"""A shape of known rank: a tuple of `int` and `Dim`."""


def _sizes(sizes: Iterable[Size]) -> Shape:
    return tuple(map(running().size, sizes))


def _shape(dims: Iterable[Size]) -> Shape:
    return tuple(map(running().dim, dims))


@tool
def require(condition: Condition, message: str = "") -> None:
    """States a condition without which no run succeeds. `message` is the problem's text if it cannot hold.

    The condition becomes a fact and a requirement.
    """
    context.require(running().condition(condition), message)


@tool
def require_any(*conditions: Condition, message: str = "") -> None:
    """States that no run succeeds unless one of the conditions holds."""
    if not conditions:
        raise TypeError("require_any takes at least one condition")
    options = [running().condition(condition) for condition in conditions]
    context.require_any(*options, failure=message or f"{' or '.join(map(str, options))} cannot hold")


@tool
def decide(condition: Condition) -> bool | None:
    """True if a condition holds in every run, False if in none, and None if neither is proved."""
    return context.decide(running().condition(condition))


@overload
def same(a: Size, b: Size) -> Size: ...
@overload
def same(a: Sequence[Size], b: Sequence[Size]) -> Shape: ...
@tool
def same(a: Size | Sequence[Size], b: Size | Sequence[Size]) -> Size | Shape:
    """Requires two sizes, or two shapes, to be equal, and returns the plainer form."""
    if isinstance(a, Sequence) and isinstance(b, Sequence):
        return context.same_shape(_sizes(a), _sizes(b))
    return context.same(running().size(a), running().size(b))


@tool
def minimum(first: Size, *others: Size) -> Size:
    """The least of some sizes. Python's `min` cannot compare formulas."""
    return reduce(context.minimum, _sizes((first, *others)))


@tool
def maximum(first: Size, *others: Size) -> Size:
    """The greatest of some sizes."""
    return reduce(context.maximum, _sizes((first, *others)))


@tool
def unknown(cause: Literal["data", "ambiguous", "gap"] = "data", low: Size = 0, high: Size | None = None) -> Size:
    """A new size, which has one value wherever the rule uses it.

    The cause is `data` if it depends on tensor contents, `ambiguous` if implementations differ, and else `gap`.
    """
    if cause not in ("data", "ambiguous", "gap"):
        raise ValueError(f"the cause of an unknown size is 'data', 'ambiguous' or 'gap', not {cause!r}")
    low, most = running().size(low), None if high is None else running().size(high)
    if most is not None:
        require(at_least(most, maximum(low, 0)), f"no size is between {low} and {most}")
    size = context.unknown(cause, low, inf if most is None else most)
    if isinstance(low, Dim):
        require(at_least(size, low))
    return size


def vector(elements: Iterable[GivenElement], dtype: object = None) -> Tensor:
    """An output of rank 1 with these elements. Without `dtype` it is int64, float32 or bool, as its elements are."""
    elements = list(elements)
    return Tensor(dtype or _dtype_of(elements), (len(elements),), elements)


def scalar(element: GivenElement, dtype: object = None) -> Tensor:
    """An output of rank 0 with this element. The dtype is as for `vector`."""
    return Tensor(dtype or _dtype_of([element]), (), [element])


def _dtype_of(elements: Sequence[object]) -> DType:
    known = [element for element in elements if element is not None]
    if known and all(isinstance(element, bool | Condition) for element in known):
        return DType.BOOL
    return DType.FLOAT32 if any(isinstance(e, Real) and not isinstance(e, Integral) for e in known) else DType.INT64


@tool
def broadcast(first: Sequence[Size], *others: Sequence[Size]) -> Shape:
    """The shape that NumPy's broadcasting gives. It requires the shapes to broadcast."""
    return broadcasting.broadcast(*map(_shape, (first, *others)))


@tool
def matmul(a: Sequence[Size], b: Sequence[Size]) -> Shape:
    """The shape of `numpy.matmul`. It requires the inner dims to be equal, and the batch dims to broadcast."""
    return products.matmul(_shape(a), _shape(b))


@tool
def reshape(shape: Sequence[Size], target: Sequence[Size], *, allowzero: bool = False) -> Shape:
    """The shape after a reshape. It requires the number of elements to stay the same.

    One -1 in the target takes the elements that are left. A 0 copies the dim at its position, as in ONNX; with
    `allowzero` it is a size like any other, as in NumPy and TensorFlow.

    Examples:
        >>> from shapeutils import parse_dim
        >>> with SizeContext():
        ...     reshape([2, parse_dim("n"), 8], [0, -1, 4])
        (2, 2*n, 4)
    """
    dims = reshaped(_shape(shape), _sizes(target), allowzero)
    # A quotient of counts is never negative, but that is hard to prove once they are multiplied out.
    for dim in dims:
        context.current().facts.learn(at_least(dim, 0))
    return _sizes(dims)


@tool
def concat(shapes: Iterable[Sequence[Size]], axis: int) -> Shape:
    """The shape of `numpy.concatenate`. It requires the ranks, and the dims on all other axes, to be equal."""
    operands = [*map(_shape, shapes)]
    ranks = [len(shape) for shape in operands]
    if len(set(ranks)) != 1:
        raise ShapeError(f"the ranks {ranks} differ" if ranks else "concat takes at least one shape")
    axis = axis_index(axis, ranks[0])
    columns = enumerate(zip(*operands))
    return _sizes([total(dims) if position == axis else reduce(context.same, dims) for position, dims in columns])


@tool
def slice_length(size: Size, start: Size | None = None, stop: Size | None = None, step: Size = 1) -> Size:
    """The length of Python's `x[start:stop:step]` on an axis of this size."""
    size, step = running().dim(size), running().size(step)
    if step == 0:
        raise ShapeError("the step is 0")
    forwards = decide(at_least(step, 0))
    ends = (0, size) if forwards else (-1, -1 - size)
    start, stop = _sizes([end if given is None else given for given, end in zip((start, stop), ends)])
    bounds = None if forwards is None else slicing.slice_bounds(size, start, stop, step)
    return unknown("data", high=size) if bounds is None else slicing.range_length(*bounds, step)


@tool
def window_count(
    size: Size,
    kernel: Size,
    stride: Size = 1,
    *,
    dilation: int = 1,
    pads: tuple[Size, Size] | Literal["same", "valid"] = (0, 0),
) -> Size:
    """How many whole windows fit on a padded axis, as in a convolution. It requires one to fit.

    `pads="valid"` is no padding. `pads="same"` pads so that there are ceil(size/stride) windows, which may be none.
    """
    if isinstance(pads, str) and pads not in ("same", "valid"):
        raise ValueError(f"pads are two sizes, 'same' or 'valid', not {pads!r}")
    size, extent, stride, padding = _window(size, kernel, stride, dilation, (0, 0) if isinstance(pads, str) else pads)
    if isinstance(pads, str) and pads == "same":
        return window.same_positions(size, stride)
    return window.fitting_positions(size + padding, extent, stride)


@tool
def window_span(
    count: Size, kernel: Size, stride: Size = 1, *, dilation: int = 1, pads: tuple[Size, Size] = (0, 0)
) -> Size:
    """The length that this many windows cover, less the padding, as in a transposed convolution."""
    count, extent, stride, padding = _window(count, kernel, stride, dilation, pads)
    return running().dim(window.transposed(count, extent, stride) - padding)


def _window(size: Size, kernel: Size, stride: Size, dilation: Size, pads: tuple[Size, Size]) -> Shape:
    size = running().dim(size)
    kernel, stride, dilation, before, after = _sizes((kernel, stride, dilation, *pads))
    for name, number in (("kernel", kernel), ("stride", stride), ("dilation", dilation)):
        require(at_least(number, 1), f"the {name} is {number}, but must be at least 1")
    return size, window.extent(kernel, dilation), stride, before + after
