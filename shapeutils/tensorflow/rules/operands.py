"""Checks on inputs and attributes that several families of rules share."""

from collections.abc import Sequence
from typing import TypeVar

from shapeutils.context import Shape, require
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Size, at_least
from shapeutils.values.model import Tensor

_T = TypeVar("_T")


def of_least_rank(x: Tensor, rank: int) -> Shape:
    """The shape of an input that must have this rank or a higher one."""
    if x.rank < rank:
        raise ShapeError(f"an input has rank {x.rank}, but needs at least {rank}")
    return x.shape


def counted(items: Sequence[_T], count: int, what: str) -> Sequence[_T]:
    if len(items) != count:
        raise ShapeError(f"it has {len(items)} {what}, not {count}")
    return items


def pairs(amounts: Tensor) -> list[tuple[Size, Size]]:
    """The rows of paddings or crops, which are never negative."""
    sizes = amounts.as_sizes()
    if len(sizes) % 2:
        raise ShapeError(f"{len(sizes)} amounts are no pairs")
    for size in sizes:
        require(at_least(size, 0), f"the amount {size} is negative")
    return list(zip(sizes[::2], sizes[1::2]))
