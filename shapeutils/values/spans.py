"""The least and greatest element of an integer or boolean tensor that is too large to track, such as `Range(0, seq)`.

A span is exact: both ends occur in the tensor, unless it is empty. So it shows what a Gather demands of its table.
The index tuples of a GatherND have one span for each column. They are kept end to end, and survive a reshape: with k
columns, the element at flat position i is in column i % k. A float tensor has a span only if it holds whole numbers.
A span of three sizes is one of `ramps`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

from shapeutils.context import Message, Shape, decide, high, is_data, low, maximum, minimum, require_any
from shapeutils.symbolic import Condition, Dim, Size, at_least, equal
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.model import INDEX_DTYPES, Span, Tensor, vector

_TOO_SHORT = "an index needs a dim of {}, but it is {}"
_MAX_SYMBOLIC_ELEMENTS = 8
_FLOAT_FLAGS = frozenset({0, 1})
"""The elements of a mask, which every dtype holds and sums exactly."""
_BELOW = frozenset({arithmetic.is_less, arithmetic.is_at_most})
_ORDERINGS = _BELOW | {arithmetic.is_greater, arithmetic.is_at_least}
_RISING = frozenset(
    {arithmetic.add, arithmetic.smaller, arithmetic.larger, arithmetic.logical_and, arithmetic.logical_or}
)


def span_of(x: Tensor) -> Span | None:
    """The span of all elements, whatever their column."""
    if not x.content:
        return x.span and (x.span[:2] if len(x.span) <= 3 else _union(_columns(x.span)))
    if x.dtype not in INDEX_DTYPES and x.dtype != DType.BOOL:
        return (int(only),) * 2 if len(x.content) == 1 and (only := x.content[0]) in _FLOAT_FLAGS else None
    if ints := x.ints:
        return min(ints), max(ints)
    if x.dtype == DType.BOOL or len(x.content) > _MAX_SYMBOLIC_ELEMENTS or any(map(is_data, sizes := x.as_sizes())):
        return None
    return reduce(minimum, sizes), reduce(maximum, sizes)


def _columns(span: Span) -> list[Span]:
    return [*zip(span[::2], span[1::2])]


def _union(spans: Sequence[Span]) -> Span:
    return reduce(minimum, [span[0] for span in spans]), reduce(maximum, [span[1] for span in spans])


def uniform(x: Tensor) -> Size | None:
    """The element of a tensor whose elements are all the same."""
    span = span_of(x)
    return span[0] if span and span[0] == span[1] else None


def of_part(x: Tensor) -> Span | None:
    """The span of some of a tensor's elements, which is known if they are all the same."""
    return x.span[:2] if x.span and len(set(x.span)) == 1 else None


def joined(inputs: Sequence[Tensor], axis: int) -> Span | None:
    """The span of a concatenation. Its operands must be empty only all together, or an end might not occur."""
    if len(inputs) > _MAX_SYMBOLIC_ELEMENTS or any([(x.content or x.span) is None for x in inputs]):
        return None
    spans = [span for span in map(span_of, inputs) if span]
    others = {x.shape[:axis] + x.shape[axis + 1 :] for x in inputs}
    if len(spans) < len(inputs) or len(others) > 1:
        return None
    if axis == inputs[0].rank - 1 and all(x.shape[axis] == 1 for x in inputs):
        return sum(spans, ())
    return _union(spans) if all(low(x.shape[axis]) > 0 for x in inputs) else None


def _checked(least: Any, most: Any, dtype: int) -> Span | None:
    ends = arithmetic.fit(least, dtype), arithmetic.fit(most, dtype)
    return (least, most) if all(isinstance(end, int | Dim) for end in ends) else None


def mapped(operation: Callable[..., Any], x: Tensor) -> Span | None:
    """The span after an operation on each element."""
    if (span := span_of(x)) is None or x.dtype in arithmetic.FLOATS:
        return None
    if operation in (arithmetic.negate, arithmetic.logical_not) or span[0] == span[1]:
        return _checked(operation(span[1]), operation(span[0]), x.dtype)
    return span if operation is arithmetic.absolute and low(span[0]) >= 0 else None


def converted(x: Tensor, dtype: int) -> Span | None:
    """The span after a cast."""
    span = span_of(x) if dtype == DType.BOOL else x.span
    if span is None or (dtype == DType.BOOL and low(span[0]) < 0):
        return None
    if dtype not in INDEX_DTYPES and dtype != DType.BOOL:
        return span if dtype in arithmetic.FLOATS and set(span) <= _FLOAT_FLAGS else None
    source = DType.INT64 if x.dtype in arithmetic.FLOATS else x.dtype
    ends: Any = tuple([arithmetic.convert(end, source, dtype) for end in span])
    return ends if all(isinstance(end, int | Dim) for end in ends) else None


def combined(operation: Callable[..., Any], a: Tensor, b: Tensor) -> Span | None:
    """The span after an operation on the broadcast elements of two tensors.

    An operation that is monotonic in each operand has its extremes at a pair of its operands' extremes. Each such pair
    is sure to occur only if no axis varies in both operands.
    """
    if (a.content or a.span) is None or (b.content or b.span) is None:
        return None
    x, y = span_of(a), span_of(b)
    if x is None or y is None:
        return None
    if operation in _ORDERINGS:
        gaps = [(x[0], y[1]), (x[1], y[0])]
        likeliest, unlikeliest = gaps if operation in _BELOW else gaps[::-1]
        return (0, 0) if operation(*likeliest) == 0 else (1, 1) if operation(*unlikeliest) == 1 else None
    if operation is arithmetic.is_equal:
        return (0, 0) if low(x[0] - y[1]) > 0 or low(y[0] - x[1]) > 0 else None
    apart = all(1 in pair for pair in zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))
    if not (apart or x[0] == x[1] or y[0] == y[1]) or (pairs := _extreme_pairs(operation, x, y)) is None:
        return None
    return _checked(operation(*pairs[0]), operation(*pairs[1]), a.dtype)


def _extreme_pairs(operation: Callable[..., Any], x: Span, y: Span) -> list[tuple[Size, Size]] | None:
    """The operands that give the least result, and those that give the greatest."""
    if operation in _RISING:
        return [*zip(x, y)]
    if operation is arithmetic.subtract:
        return [*zip(x, y[::-1])]
    if operation is arithmetic.multiply:
        for varying, (factor, other_end) in ((x, y), (y, x)):
            if factor == other_end and (low(factor) >= 0 or high(factor) <= 0):
                return [(end, factor) for end in (varying if low(factor) >= 0 else varying[::-1])]
    if operation in (arithmetic.floor_divide, arithmetic.truncate_divide) and y[0] == y[1] and low(y[0]) > 0:
        return [*zip(x, y)]
    return None


def chosen(condition: Tensor, a: Tensor, b: Tensor) -> Span | None:
    """The span of a choice whose condition is the same everywhere."""
    verdict = uniform(condition)
    return span_of(a) if verdict == 1 else span_of(b) if verdict == 0 else None


def running_sums(x: Tensor, axis: int, exclusive: bool) -> Span | None:
    """The span of the cumulative sums of equal elements, which is how exporters count positions from a mask of ones."""
    step = uniform(x)
    if step is None or low(step) < 0 or (x.dtype not in INDEX_DTYPES and x.dtype not in arithmetic.FLOATS):
        return None
    dtype = x.dtype if x.dtype in INDEX_DTYPES else DType.INT64
    return _checked(step * (1 - exclusive), step * (x.shape[axis] - exclusive), dtype)


def require_in_range(indices: Tensor, n: Size) -> None:
    """Learns that the indices fit an axis of n, counting from either end."""
    _require_within(span_of(indices), n, indices.shape)


def column_spans(indices: Tensor, depth: int) -> Sequence[Span | None]:
    """The span of each column of a tensor whose last dim is `depth`."""
    if depth == 1:
        return [span_of(indices)]
    if indices.content:
        return [span_of(vector(indices.content[column::depth], indices.dtype)) for column in range(depth)]
    return _columns(indices.span) if indices.span and len(indices.span) == 2 * depth else [None] * depth


def require_tuples_in_range(indices: Tensor, dims: Shape, unless_empty: Shape) -> None:
    """Learns that column i of the indices fits the i-th dim, unless a tensor of the given shape is empty."""
    for span, n in zip(column_spans(indices, len(dims)), dims):
        _require_within(span, n, unless_empty)


def _require_within(span: Span | None, n: Size, unless_empty: Shape) -> None:
    for needed in (span[1] + 1, -span[0]) if span else (1,):
        if low(n - needed) < 0:
            _require_unless_empty(at_least(n, needed), unless_empty, partial(_TOO_SHORT.format, needed, n))


def require_at_most(x: Tensor, most: Size, what: str) -> None:
    """Learns that no element is above `most`."""
    if span := span_of(x):
        _require_unless_empty(at_least(most, span[1]), x.shape, lambda: f"{what} is {span[1]}, but at most {most} fits")


def _require_unless_empty(condition: Condition, shape: Shape, failure: Message) -> None:
    if not decide(condition):
        require_any(condition, *[equal(dim, 0) for dim in shape], failure=failure)
