"""How a size behaves as its symbols grow: whether it stays positive, or comes back to zero as a remainder does."""

from contextlib import suppress
from itertools import product
from math import lcm

from shapeutils.symbolic.dim import Dim, Size, is_plain_form, parts, replaced
from shapeutils.symbolic.errors import FormulaTooLarge, ShapeError

_PROBES = 32


def is_ordinarily_positive(size: Size) -> bool:
    """Whether it is positive once its symbols are large, or one is much the largest: `n - m` is, `8 - n` is not."""
    if isinstance(size, int) or has_remainder(size):
        return isinstance(size, int) and size > 0
    far = 1000 * period(size)
    for largest in size.names:
        with suppress(ShapeError):
            value = size.evaluate(dict.fromkeys(size.names, far) | {largest: far * far})
            if isinstance(value, int) and value > 0:
                return True
    return False


def has_remainder(size: Size) -> bool:
    """Whether a formula such as `n % 8`, `batch*(-n % 8)` or `a - b*(a//b)` occurs in a size, at any depth."""
    if isinstance(size, int) or is_plain_form(size):
        return False
    atoms = {atom for monomial, _ in parts(size)[0] for atom in monomial}
    if any(atom.kind == "%" or any(map(has_remainder, atom.args)) for atom in atoms):
        return True
    if size._mixed and (any(atom.kind == "//" and not atom.divisor for atom in atoms) or _leading_terms_cancel(size)):
        return True
    return _returns_to_zero(size)


def divides_by_formula(size: Size) -> bool:
    """Whether one of its terms has a remainder by something other than a number."""
    return any(atom.kind == "%" for monomial, _ in parts(size)[0] for atom in monomial)


def _returns_to_zero(dim: Dim) -> bool:
    """Whether its sign keeps changing as one large symbol steps on: a min or max can hide what cancels.

    In a difference the other symbols are tried at 1 too, where they do not cover up the `n % 4` of `m + n % 4 - 3`.
    """
    step = period(dim)
    far = {name: 1000 * step * position + 1 for position, name in enumerate(sorted(dim.names), 1)}
    backgrounds = [far, dict.fromkeys(far, 1)] if dim._mixed and len(far) > 1 else [far]
    offsets = range(-min(step, _PROBES) // 2, min(step, _PROBES) // 2 + 1)
    for name, others in product(far, backgrounds) if step > 1 else ():
        with suppress(ShapeError):
            values = [dim.evaluate(others | {name: far[name] + offset}) for offset in offsets]
            if len({(value == 0, isinstance(value, int) and value < 0) for value in values}) > 1:
                return True
    return False


def period(size: Size) -> int:
    """A step of its symbols after which each division by a constant in a formula leaves the same remainder."""
    atoms = [atom for monomial, _ in parts(size)[0] for atom in monomial]
    return lcm(*[(atom.divisor or 1) * lcm(*map(period, atom.args)) for atom in atoms])


def _leading_terms_cancel(dim: Dim) -> bool:
    """Whether its degree falls once each `n//c` is read as the exact quotient: `n - 8*(n//8)` is 0 then."""
    size: Size = dim
    try:
        while isinstance(size, Dim) and (atom := next((a for m, _ in parts(size)[0] for a in m if a.divisor), None)):
            size = replaced(size, atom, atom.args[0], atom.divisor)
    except FormulaTooLarge:
        return True
    return _degree(size) < _degree(dim)


def _degree(size: Size) -> int:
    return max([len(monomial) for monomial, _ in parts(size)[0]], default=0)
