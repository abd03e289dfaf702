"""Operators that join, split and pad along axes."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice

from shapeutils.context import (
    PartialShape,
    Shape,
    ceil_div,
    decide,
    is_data,
    is_made_up,
    low,
    minimum,
    nonzero,
    require_any,
    runtime_requires_any,
    same,
    unknown,
)
from shapeutils.engine.rules import Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, axis_indices, with_dim
from shapeutils.geometry.many import MANY, total
from shapeutils.geometry.reshape import divide_exactly
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_choice, require_single, require_vector
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.values import spans
from shapeutils.values.contents import joined, pieces
from shapeutils.values.layout import padded
from shapeutils.values.model import INDEX_DTYPES, INFERRED, Tensor, UnknownRank


@rule("Concat")
def concat(*inputs: Tensor, axis: int = 1) -> Tensor:
    ranked = [x.shape for x in inputs if x.dims is not None]
    # The runtime skips an empty operand whatever its rank, so only one with elements speaks for the unranked ones.
    if len(ranked) < len(inputs) and not any(map(_is_filled, ranked)):
        raise UnknownRank
    rank = min(map(len, ranked))
    axis = axis_index(axis, rank)
    if any([len(shape) > rank for shape in ranked]):
        shapes = [x.of_rank(rank) if x.dims is None else x.shape for x in inputs]
        return Tensor(INFERRED, _with_extra_axes(shapes, axis))
    shape = concatenated([x.of_rank(rank) for x in inputs], axis)
    content = joined(inputs, axis, shape)
    return Tensor(INFERRED, shape, content, span=None if content else spans.joined(inputs, axis))


def _with_extra_axes(shapes: Sequence[Shape], axis: int) -> PartialShape:
    """The runtime takes an empty operand of a higher rank than the others, and counts its dim on the axis."""
    rank, failure = min(map(len, shapes)), f"the ranks {[len(shape) for shape in shapes]} differ"
    for shape in shapes:
        if len(shape) > rank:
            if _is_filled(shape):
                raise ShapeError(failure)
            require_any(*[equal(dim, 0) for dim in shape], failure=failure)
    usual = [shape for shape in shapes if len(shape) == rank]
    length = total([shape[axis] for shape in shapes])
    if not any(map(_is_filled, usual)):
        return tuple([length if other == axis else unknown("ambiguous") for other in range(rank)])
    return with_dim(concatenated(usual, axis), axis, length)


def concatenated(shapes: Sequence[Shape], axis: int) -> Shape:
    """The runtime skips an empty operand unchecked, so only one with elements says what the other dims are."""
    dims = []
    for position, column in enumerate(zip(*shapes)):
        if position == axis:
            dims.append(total(column))
        elif column.count(column[0]) == len(column) or all(decide(equal(dim, column[0])) for dim in column[1:]):
            dims.append(column[0])
        else:
            dims.append(_shared_dim(shapes, position))
    return tuple(dims)


def _is_filled(shape: Shape) -> bool:
    return 0 not in shape and all(map(nonzero, shape))


def _shared_dim(shapes: Sequence[Shape], position: int) -> Size:
    # No caller can see to it that a made-up size is not zero, so such an operand comes last, and proves nothing.
    doubtful = {shape: None for shape in shapes if any(is_made_up(dim) and low(dim) < 1 for dim in shape)}
    filled = [shape for shape in shapes if shape not in doubtful and _is_filled(shape)]
    sizes = [shape[position] for shape in filled or islice(filter(_is_filled, doubtful), 1)]
    if sizes:
        shared = reduce(lambda a, b: same(a, b, f"the dims on axis {position}"), sizes, sizes[0])
        for shape in shapes if len(filled) < len(shapes) else ():
            runtime_requires_any(equal(shape[position], shared), *[equal(dim, 0) for dim in shape])
        return shared
    # Where each of the operands may be the empty one, the size is that of whichever is not.
    if len(shapes) == 2:
        empty = [equal(dim, 0) for shape in shapes for dim in shape]
        runtime_requires_any(equal(shapes[0][position], shapes[1][position]), *empty)
    return unknown("ambiguous")


@rule("Split")
def split(x: Tensor, split: Tensor | None = None, *, axis: int = 0, num_outputs: int = -1, outputs: int) -> Outputs:
    axis = axis_index(axis, x.rank)
    n = x.shape[axis]
    sizes: Sequence[Size]
    require_vector(split, "split")
    if split is not None and split.dims != (0,):
        if num_outputs != -1:
            raise ShapeError("it has both the input split and the attribute num_outputs")
        sizes = _given_sizes(split, n, outputs)
    elif num_outputs != -1:
        if num_outputs != outputs:
            raise ShapeError(f"it has {outputs} outputs, but num_outputs is {num_outputs}")
        chunk = ceil_div(n, outputs)
        sizes = [*[chunk] * (outputs - 1), n - chunk * (outputs - 1)]
    else:
        sizes = [divide_exactly(n, outputs, "an even split")] * outputs
    return [*pieces(x, axis, sizes)]


def _given_sizes(split: Tensor, n: Size, outputs: int) -> Sequence[Size]:
    if not split.has_length and split.dims:
        # To the runtime no sizes mean equal ones.
        length = split.shape[0]
        require_any(equal(length, outputs), equal(length, 0), failure=f"it has {outputs} outputs for {length} sizes")
    if outputs > MANY and (split.content is None or any(map(is_data, split.as_sizes()))):
        # No formula could hold their sum.
        return [unknown(split, high=n) for _ in range(outputs)]
    sizes = split.as_sizes() if split.has_length else [unknown(split) for _ in range(outputs)]
    if len(sizes) != outputs:
        raise ShapeError(f"it has {outputs} outputs for {len(sizes)} sizes")
    same(total(sizes), n, "the sum of the sizes and the dim")
    return sizes


@rule("Pad")
def pad(
    x: Tensor,
    pads: Tensor | None = None,
    constant_value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    paddings: Sequence[int] = (),
    mode: str = "constant",
) -> Output:
    require_choice("mode", mode, "constant", "reflect", "edge", "wrap")
    require_single(constant_value, "constant_value", any_rank=True)
    require_vector(axes, "axes")
    if pads is not None:
        _require_pairs(pads, x, axes)
    if (axes is not None and axes.ints is None) or (pads is not None and not pads.has_length):
        return _padded_somehow(x, axes, pads)
    amounts = paddings if pads is None else pads.as_sizes()
    shape = x.shape if axes else x.of_rank(len(amounts) // 2)
    chosen = axis_indices(axes.ints or (), len(shape)) if axes else range(len(shape))
    if len(amounts) != 2 * len(chosen):
        raise ShapeError(f"it has {len(amounts)} pads for {len(chosen)} axes")
    pairs: list[tuple[Size, Size]] = [(0, 0)] * len(shape)
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :]):
        pairs[axis] = before, after  # of an axis that is named twice, the runtime takes the last
    if mode != "constant":
        _list_what_is_copied(shape, pairs, mode)
        return padded(x.reshaped(shape), pairs)
    fill = 0 if constant_value is None else constant_value.content[0] if constant_value.content else None
    return padded(x.reshaped(shape), pairs, fill if x.dtype in INDEX_DTYPES else None)


def _require_pairs(pads: Tensor, x: Tensor, axes: Tensor | None) -> None:
    """Two amounts for each of the axes, which by default are all."""
    if pads.dims is not None and pads.rank == 2:  # the runtime also takes a matrix of one row
        same(pads.shape[0], 1, "the number of rows in its pads and 1")
        pads = pads.reshaped(pads.shape[1:])
    if axes is None:
        require_vector(pads, "pads", None if x.dims is None else 2 * x.rank)
    else:
        require_vector(pads, "pads", None if axes.dims is None else 2 * axes.shape[0])


def _list_what_is_copied(shape: Shape, pairs: Sequence[tuple[Size, Size]], mode: str) -> None:
    """The runtime crops first, and pads from what is left. It reflects once, where the spec would go back and forth."""
    result = [dim + before + after for dim, (before, after) in zip(shape, pairs)]
    for axis, (dim, pair) in enumerate(zip(shape, pairs)):
        left = dim + sum(minimum(amount, 0) for amount in pair)
        if left != dim:
            runtime_requires_any(at_least(left, 1), *[equal(size, 0) for size in shape])
        empty = [equal(size, 0) for other, size in enumerate(result) if other != axis or left != dim]
        for amount in pair:
            if amount != 0:
                needed = amount + 1 if mode == "reflect" else 1
                no_pad = equal(amount, 0) if low(amount) >= 0 else at_least(0, amount)
                runtime_requires_any(at_least(left, needed), *empty, no_pad)


def _padded_somehow(x: Tensor, axes: Tensor | None, pads: Tensor | None) -> PartialShape:
    chosen = axes.ints if axes else None
    changed = range(x.rank) if chosen is None else axis_indices(chosen, x.rank)
    hidden_by = axes if axes and chosen is None else pads
    return tuple([unknown(hidden_by) if axis in changed else dim for axis, dim in enumerate(x.shape)])
