"""Operators that keep the elements and change the shape."""

import re
from collections import Counter

from shapeutils.context import (
    PartialShape,
    Shape,
    low,
    maximum,
    nonzero,
    require,
    require_any,
    same,
    unknown,
)
from shapeutils.engine.rules import Ints, Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_indices, unsqueezed
from shapeutils.geometry.reshape import count, keep_count, missing_dim
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted, of_least_rank
from shapeutils.types import dtype_name
from shapeutils.values.contents import repeated
from shapeutils.values.layout import permuted, squeezed, tiled
from shapeutils.values.model import INFERRED, Tensor, UnknownRank, hidden


@rule("Reshape")
def reshape(x: Tensor, shape: Tensor) -> Tensor:
    """A 0 in the target is a size like any other."""
    target = shape.as_sizes()
    negative = [size for size in target if isinstance(size, int) and size < 0]
    if negative not in ([], [-1]):
        raise ShapeError(f"the target shape {list(target)} may hold one -1, and no other negative number")
    open_axes = [target.index(-1)] if negative else [axis for axis, size in enumerate(target) if low(size) < 0]
    known = [size for axis, size in enumerate(target) if axis not in open_axes]
    for size in known:
        require(at_least(size, 0))
    if x.dims is not None and not open_axes:
        return x.reshaped(keep_count(x.shape, target))
    rest = _rest(x.shape, known, bool(negative)) if x.dims is not None and len(open_axes) == 1 else None
    dims = list(target)
    for axis in open_axes:
        dims[axis] = unknown(x if x.dims is None else shape if not negative else "data") if rest is None else rest
    return x.reshaped(tuple(dims))


def _rest(source: Shape, known: list[Size], is_minus_one: bool) -> Size | None:
    """The open dim. Next to a 0 in the target, a -1 is worked out as if all zeros on both sides were ones."""
    if all(low(size) > 0 for size in known):
        return missing_dim(source, known)
    if is_minus_one:
        left, right = ([*(Counter(a) - Counter(b)).elements()] for a, b in ((source, known), (known, source)))
        if all(low(size) > 0 for size in (*left, *right)):
            return count(left) // count(right)
        if 0 in known:
            return count([maximum(size, 1) for size in left]) // count([maximum(size, 1) for size in right])
    return missing_dim(source, known) if all(map(nonzero, known)) else None


@rule("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Output:
    return (
        hidden(x.rank + 1, axis)
        if axis.ints is None
        else x.reshaped(unsqueezed(x.shape, counted(axis.ints, 1, "axes")))
    )


@rule("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: Ints) -> Output:
    return squeezed(x, squeeze_dims or None)


@rule("Transpose", "ConjugateTranspose")
def transpose(x: Tensor, perm: Tensor) -> Output:
    if perm.ints is None:
        return hidden(len(perm.as_sizes()) if x.dims is None else x.rank, perm)
    return permuted(x, axis_indices(perm.ints, len(perm.ints)))


@rule("BroadcastTo")
def broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    target = shape.as_sizes()
    for dim, size in zip(reversed(x.shape if x.dims else ()), reversed(target)):
        # An empty result is made without a full check.
        options = equal(dim, size), equal(dim, 1), *[equal(other, 0) for other in target]
        require_any(*options, failure=f"dim {dim} does not broadcast to {size}")
    fits = x.dims is not None and x.rank <= len(target) and 0 not in x.shape
    return Tensor(INFERRED, target, repeated(x, target) if fits else None)


rule("Tile")(tiled)


@rule("EnsureShape")
def ensure_shape(x: Tensor, *, shape: PartialShape | None) -> Tensor:
    if shape is None:
        return x
    return x.reshaped(tuple([a if b is None else same(a, b) for a, b in zip(x.of_rank(len(shape)), shape)]))


@rule("Bitcast")
def bitcast(x: Tensor, *, T: int, type: int) -> Shape:
    if not T or not type:
        raise UnknownRank
    old, new = bit_width(T), bit_width(type)
    if old < new:
        same(of_least_rank(x, 1)[-1], new // old, "the last dim and the ratio of the dtypes' widths")
    return x.shape if old == new else x.shape[:-1] if old < new else (*x.shape, old // new)


def bit_width(dtype: int) -> int:
    bits = re.search(r"\d+", dtype_name(dtype))
    return max(int(bits[0]), 8) if bits else 8
