"""Reshaping: the number of elements stays."""

from collections.abc import Sequence
from math import prod

from shapeutils.context import Shape, require, simplify
from shapeutils.symbolic import Size, equal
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


def missing_dim(source: Shape, others: Sequence[Size]) -> Size:
    """The dim that a -1 stands for, given that none of the other target dims is zero."""
    left, right = cancel(source, others)
    return divide_exactly(count(left), count(right), "the elements do not fill the target shape")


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
