"""Squeezing, transposing, tiling and padding: the shape and the contents together, as every framework has them."""

from collections.abc import Sequence
from itertools import product

from shapeutils.context import Shape, decide, low, require, same
from shapeutils.geometry.axes import axis_indices, permutation, reduced
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.symbolic.dim import BEYOND_INT64
from shapeutils.symbolic.errors import Contradiction
from shapeutils.values import ramps
from shapeutils.values.contents import repeated, small, transposed
from shapeutils.values.model import INFERRED, Element, Tensor, hidden
from shapeutils.values.spans import span_of


def unit_axes(shape: Shape) -> list[int] | None:
    """The axes whose dim is 1; None if that depends on the run."""
    is_one = [decide(equal(dim, 1)) for dim in shape]
    return None if None in is_one else [axis for axis, one in enumerate(is_one) if one]


def squeezed(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Without the given axes, or by default without every dim of 1."""
    if axes is None and (axes := unit_axes(x.shape)) is None:
        return Tensor(INFERRED, None)
    for axis in axis_indices(axes, x.rank):
        same(x.shape[axis], 1, "a squeezed dim and 1")
    return x.reshaped(reduced(x.shape, axes, keep=False))


def permuted(x: Tensor, perm: Sequence[int]) -> Tensor:
    """A transpose. No axis may be negative."""
    shape = x.of_rank(len(perm)) if x.dims is None else x.shape
    axes = permutation(perm, len(shape))
    return Tensor(INFERRED, tuple([shape[axis] for axis in axes]), transposed(x, axes), span=x.span and span_of(x))


def tiled(x: Tensor, repeats: Tensor) -> Tensor:
    """Repeated along each axis."""
    if not repeats.has_length:
        return Tensor(INFERRED, hidden(x.rank, repeats))
    times = repeats.as_sizes()
    for n in times:
        if low(n) < 0:
            require(at_least(n, 0), f"it cannot repeat {n} times")
    shape = tuple([dim * n for dim, n in zip(x.of_rank(len(times)), times)])
    return Tensor(INFERRED, shape, repeated(x, shape), span=ramps.repeated(x, shape))


def padded(x: Tensor, amounts: Sequence[tuple[Size, Size]], fill: Element = None) -> Tensor:
    """With elements added before and after each axis; a negative amount crops. `fill` is the new elements, if known."""
    source = x.of_rank(len(amounts))
    shape = tuple([dim + before + after for dim, (before, after) in zip(source, amounts)])
    if any([low(dim) >= BEYOND_INT64 for dim in shape]):
        raise Contradiction("a padded dim would overflow int64")
    befores = [a for a, b in amounts if type(a) is int and type(b) is int and min(a, b) >= 0]
    if x.content is None or fill is None or len(befores) < len(amounts) or (target := small(shape)) is None:
        return Tensor(INFERRED, shape)
    places = product(*[range(before, before + n) for before, n in zip(befores, small(source) or ())])
    old = dict(zip(places, x.content))
    return Tensor(INFERRED, shape, tuple([old.get(place, fill) for place in product(*map(range, target))]))
