"""Floor division and exact division of formulas."""

from __future__ import annotations

from collections.abc import Container
from math import gcd

from shapeutils.symbolic.dim import (
    Dim,
    Monomial,
    Size,
    atom_of,
    from_terms,
    intern,
    isolate,
    operation,
    parts,
    primitive,
    remembered,
    without,
)
from shapeutils.symbolic.errors import ShapeError


@remembered
def by_int(n: Dim, c: int) -> Size:
    if c == 0:
        raise ShapeError(f"{n} is divided by zero")
    if c < 0:
        return -n // -c
    if c == 1:
        return n
    if len(n._terms) == 1 and n._terms[0][1] == 1 and n._weight == len(n._terms[0][0]):  # symbols and a constant
        return operation("//", (intern(n._terms, n._const % c, n), c)) + n._const // c
    whole = intern(tuple([(m, k // c) for m, k in n._terms if k % c == 0]), n._const // c)
    terms, const = [(m, k) for m, k in n._terms if k % c], n._const % c
    if not terms:
        return whole
    # (g*p + r)//(g*c) == (p + r//g)//c
    g = gcd(c, *[k for _, k in terms])
    rest, c = intern(tuple([(m, k // g) for m, k in terms]), const // g), c // g
    assert isinstance(rest, Dim)
    if all(k < 0 for _, k in terms):
        return whole - (c - 1 - rest) // c
    inner = [(m, k) for m, k in rest._terms if any(atom.divisor for atom in m)]
    if len(inner) == 1 and len(inner[0][0]) == 1 and abs(inner[0][1]) == 1:
        # (p//a + r)//c == (p + a*r)//(a*c), and -(p//a) == (a - 1 - p)//a
        ((atom,), sign), a = inner[0], inner[0][0][0].divisor
        p = atom.args[0] if sign > 0 else a - 1 - atom.args[0]
        return whole + (p + a * isolate(rest, atom)[1]) // (a * c)
    return whole + operation("//", (rest, c))


def exact_quotient(n: Size, d: Size) -> Size | None:
    """The polynomial q with `n == q*d`, if there is one. Long division, highest degree first."""
    if isinstance(d, int):
        terms, const = parts(n)
        return n // d if d and const % d == 0 and all(k % d == 0 for _, k in terms) else None

    if len(d._terms) == 1 and not d._const:
        ((factors, k),), (terms, const) = d._terms, parts(n)
        rests = [(without(monomial, factors), j // k) for monomial, j in terms if j % k == 0]
        divided = [(rest, j) for rest, j in rests if rest is not None]
        return from_terms(divided) if len(divided) == len(terms) and not const else None

    def order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
        return -len(term[0]), term[0]

    lead, lead_k = min(d._terms, key=order)
    quotient: Size = 0
    while isinstance(n, Dim):
        monomial, k = min(n._terms, key=order)
        rest = without(monomial, lead)
        if rest is None or k % lead_k:
            return None
        step = from_terms([(rest, k // lead_k)])
        quotient, n = quotient + step, n - step * d
    return None if n else quotient


def solved_name(formula: Dim, known: Container[str]) -> str | None:
    """The one name that is not known, if the formula's value tells it: that is `k*name + rest` for a number k."""
    name, *others = [name for name in formula.names if name not in known] or [""]
    if not name or others:
        return None
    factor, rest = isolate(formula, atom_of(name))
    return name if isinstance(factor, int) and not (isinstance(rest, Dim) and name in rest.names) else None


def common_factor(*sizes: Size) -> Size:
    """The largest single term that divides every term of the sizes."""
    terms = [term for own, const in map(parts, sizes) for term in (*own, ((), const)) if term[1]]
    shared: Monomial = ()
    for atom in terms[0][0] if terms else ():
        if all(without(monomial, (*shared, atom)) is not None for monomial, _ in terms):
            shared = (*shared, atom)
    return from_terms([(shared, gcd(*[k for _, k in terms]))])


def by_dim(n: Size, d: Dim) -> Size:
    quotient = exact_quotient(n, d)
    if quotient is not None:
        return quotient
    # The divisor is not zero wherever the formula has a value, so a common factor may go.
    factor = common_factor(n, d)
    if factor != 1:
        return (exact_quotient(n, factor) or 0) // (exact_quotient(d, factor) or 0)
    k, core, const = primitive(d)
    if const % k == 0 and abs(k) > 1 and (quotient := exact_quotient(n, core + const // k)) is not None:
        return quotient // k
    return operation("//", (n, d))


def remainder(n: Size, d: Dim) -> Size:
    return 0 if exact_quotient(n, d) is not None else operation("%", (n, d))
