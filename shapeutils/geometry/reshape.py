"""Reshaping: the number of elements stays."""

from collections.abc import Sequence
from math import prod

from shapeutils.context import Shape, is_assumed_nonzero, is_data, low, nonzero, require, require_any, simplify, unknown
from shapeutils.errors import ShapeError
from shapeutils.geometry.choice import select
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.symbolic.division import exact_quotient


def count(shape: Sequence[Size]) -> Size:
    return prod(shape)


def divide_exactly(total: Size, parts: Size, what: str) -> Size:
    """total//parts, where no run succeeds with a remainder."""
    quotient = exact_quotient(total, parts)
    if quotient is not None:
        return quotient
    require(equal(total % parts, 0), lambda: f"{what}: {total} is no multiple of {parts}")
    return simplify(total // parts)


def reshaped(
    source: Shape | None, target: Shape, allowzero: bool, *, source_cause: object = "gap", target_cause: object = "data"
) -> Shape:
    """ONNX's Reshape: a -1 takes the elements that are left, and without `allowzero` a 0 copies the source's dim.

    A dim that stays open is put down to `source_cause` if the source's rank is unknown, and else to `target_cause`.
    """
    cause = source_cause if source is None else target_cause
    constants = [size for size in target if type(size) is int and size < 0]
    if constants not in ([], [-1]):
        raise ShapeError(f"the target shape {list(target)} has more than one -1, or a lower number")
    dims: list[Size | None] = []
    for axis, size in enumerate(target):
        if type(size) is int and size:
            dims.append(None if size < 0 else size)
        elif (least := low(size)) > 0:
            dims.append(size)
        elif not constants and least < 0:
            dims.append(None)  # it may be a -1, or a size
        else:
            if least < 0:
                require(at_least(size, 0))
            dims.append(size if allowzero else _copying_zero(source, axis, size, cause))
    known = [dim for dim in dims if dim is not None]
    if source is not None and len(known) == len(dims):
        return keep_count(source, tuple(known))
    if source is not None and len(known) == len(dims) - 1:
        if _can_divide(source, known, bool(constants), allowzero):
            dims[dims.index(None)] = missing_dim(source, known)
        elif constants:
            _require_a_multiple_unless_empty(source, known)
    return tuple([unknown(cause) if dim is None else dim for dim in dims])


def _copying_zero(source: Shape | None, axis: int, size: Size, cause: object) -> Size:
    """A target of 0 copies the input's dim."""
    if source is not None and axis >= len(source):
        require(at_least(size, 1), f"the target dim {axis} is 0, but the input has no dim {axis} to copy")
        return size
    if (source is not None and source[axis] == size) or nonzero(size):
        return size
    if source is None:
        return unknown(cause)
    chosen = None if is_data(size) else select(equal(size, 0), source[axis], size)
    return unknown(cause if is_data(size) else "data") if chosen is None else chosen


def _can_divide(source: Shape, known: list[Size], is_minus_one: bool, allowzero: bool) -> bool:
    """Whether the one open dim is the count divided by the known ones, which takes that none of them is zero."""
    # With allowzero the runtime leaves the zeros out of both counts, which does no harm where they cancel anyway.
    if is_minus_one and allowzero and all(low(dim) > 0 for dims in cancel(source, known) for dim in dims):
        return True
    if allowzero or not is_minus_one:
        return all(nonzero(dim) for dim in known)
    for dim in known:
        # A dim that is only assumed not to be zero would copy the input's if it were, and the run could succeed.
        if low(dim) < 1 and not is_assumed_nonzero(dim):
            require(at_least(dim, 1), "a -1 in the target shape is undefined next to a dim of 0")
    return True


def _require_a_multiple_unless_empty(source: Shape, others: Sequence[Size]) -> None:
    total, parts = count(source), count(others)
    if parts != 0 and exact_quotient(total, parts) is None:
        empty = [equal(dim, 0) for dim in others]
        require_any(equal(total % parts, 0), *empty, failure="the elements do not fill the target shape")


def missing_dim(source: Shape, others: Sequence[Size]) -> Size:
    """The dim that a -1 stands for, given that none of the other target dims is zero."""
    left, right = cancel(source, others)
    total: Size = count(left)
    parts: Size = 1
    for dim in right:  # a dim such as `(h - 2)*w` cancels against several of the source
        quotient = None if isinstance(dim, int) else exact_quotient(total, dim)
        total, parts = (total, parts * dim) if quotient is None else (quotient, parts)
    return divide_exactly(total, parts, "the elements do not fill the target shape")


def keep_count(source: Shape, target: Shape) -> Shape:
    """The target, after learning that it has as many elements as the source."""
    left, right = cancel(source, target)
    if count(left) != count(right):
        have, need = count(source), count(target)
        require(equal(have, need), lambda: f"{have} elements cannot take a shape of {need}")
    return target


def cancel(source: Sequence[Size], target: Sequence[Size]) -> tuple[list[Size], list[Size]]:
    """Both lists without the dims that they share, which is cheaper than multiplying them out."""
    left, right = list(source), []
    for dim in target:
        if dim in left:
            left.remove(dim)
        else:
            right.append(dim)
    return left, right
