"""Sizes that are made of very many others, as in a Sum or Concat of hundreds of inputs.

The engine keeps no formula that long. So these go straight to the symbol that would stand for it, in linear time.
"""

from collections import Counter
from collections.abc import Sequence

from shapeutils.context import low, unknown
from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.dim import Monomial, from_terms, parts

MANY = 64
"""No formula of more operands is kept as a dim."""


def stand_in(sizes: Sequence[Size], least: float) -> Dim:
    """A symbol for a size that follows from these."""
    names = frozenset(name for size in sizes if isinstance(size, Dim) for name in size.names)
    return unknown(names, int(max(least, 0)))


def total(sizes: Sequence[Size]) -> Size:
    """The sum of some dims."""
    if len(sizes) <= MANY:
        return sum(sizes)
    coefficients = Counter[Monomial]()
    for terms, const in map(parts, sizes):
        coefficients.update({**dict(terms), (): const})
    if sum(map(bool, coefficients.values())) > MANY + 1:
        return stand_in(sizes, sum(max(low(size), 0) for size in sizes))
    return from_terms(coefficients.items())
