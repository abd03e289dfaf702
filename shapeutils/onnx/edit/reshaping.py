"""The ways to spell a shape as the target of a Reshape."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod

from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size


def reshape_targets(
    old: Sequence[Size] | None,
    new: Sequence[Size],
    is_filled: Callable[[Size], bool],
    are_equal: Callable[[Size, Size], bool],
) -> Iterator[tuple[Size, ...]]:
    """Those that give `new` without `allowzero`, the fewest formulas first. `is_filled` says that a size is not 0.

    A 0 copies the input's dim, and one -1 takes what is left, which is defined if no other dim is 0.
    """
    empty = {axis for axis, dim in enumerate(new) if not is_filled(dim)}
    copied = {axis for axis, (a, b) in enumerate(zip(old or (), new)) if a == b and (isinstance(b, Dim) or b == 0)}
    target = [0 if axis in copied else dim for axis, dim in enumerate(new)]
    open_axes = [axis for axis, dim in enumerate(target) if isinstance(dim, Dim)]
    for axis in open_axes:
        if old is not None and empty <= {axis} and _is_what_is_left(old, new, axis, are_equal):
            yield (*target[:axis], -1, *target[axis + 1 :])
    # A dim of 0 that is written out would be taken for a copy.
    if empty <= copied:
        if len(open_axes) != 1:  # ONNX Runtime's optimiser would write -1 for that one, which fails beside a copied 0
            yield tuple(target)
        yield tuple(new)


def _is_what_is_left(
    old: Sequence[Size], new: Sequence[Size], axis: int, are_equal: Callable[[Size, Size], bool]
) -> bool:
    with suppress(ShapeError):  # a formula that is too large
        total, others = prod(old), prod([*new[:axis], *new[axis + 1 :]])
        return total == others * new[axis] or total // others == new[axis] or are_equal(total, others * new[axis])
    return False
