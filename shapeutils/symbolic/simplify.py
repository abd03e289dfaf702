"""Simplification that needs bounds and known equalities."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from math import gcd

from shapeutils.symbolic.bounds import Bounds
from shapeutils.symbolic.dim import (
    BEYOND_INT64,
    Atom,
    Dim,
    Kind,
    Size,
    apply,
    as_atom,
    formula,
    from_atom,
    parts,
    rebuild,
    weight,
)
from shapeutils.symbolic.division import exact_quotient
from shapeutils.symbolic.errors import ShapeError

_MAX_OPERANDS = 8
_LONG_CHAIN = 16


def spreads(size: Size) -> list[tuple[Kind, list[Size]]]:
    """Each way to read `k*min(a, b) + rest` as the minimum or maximum of `k*a + rest` and `k*b + rest`."""
    found: list[tuple[Kind, list[Size]]] = []
    for (atom, *others), k in parts(size)[0]:
        if not others and atom.kind in ("min", "max"):
            rest = size - k * from_atom(atom)
            found.append(("min" if (atom.kind == "min") == (k > 0) else "max", [k * arg + rest for arg in atom.args]))
    return found


def spread(size: Size) -> tuple[Kind, list[Size]] | None:
    """The first of `spreads`, for a size with just one minimum or maximum. With more, the formula would only grow."""
    if isinstance(size, int) or size._plain:
        return None
    count = sum([atom.kind in ("min", "max") for monomial, _ in parts(size)[0] for atom in monomial])
    return next(iter(spreads(size)), None) if count == 1 else None


class Simplifier(Bounds):
    def __init__(self, *, operands_broadcast: bool = False) -> None:
        """With `operands_broadcast`, the operands of each `broadcast(a, b)` are known to be equal or 1."""
        self._operands_broadcast = operands_broadcast
        self._values: dict[Atom, Size] = {}
        self._multiples: dict[Size, tuple[int, int]] = {}  # p: (m, r) where p % m == r
        self._followed = 0
        self._pinned: set[Atom] = set()  # the same in every scope
        super().__init__()

    def _forget(self) -> None:
        super()._forget()
        self._simplest: dict[Dim, Size] = {}

    def simplify(self, size: Size) -> Size:
        """The shortest form found of a size that is equal wherever the known facts hold."""
        if isinstance(size, int):
            return size
        if size._plain and self._capped.isdisjoint(size.names):
            return size
        found = self._simplest.get(size)
        if found is None:
            self._simplest[size] = size  # ends a cycle of equalities
            atom = as_atom(size)
            found = self._simplify_atom(atom) if atom is not None else self._simplify_sum(size)
            if self._multiples and isinstance(found, Dim):
                found = self._cancel_divisions(found)
            self._simplest[size] = found
        return found

    def minimum(self, *sizes: Size) -> Size:
        return self._extreme("min", sizes)

    def maximum(self, *sizes: Size) -> Size:
        return self._extreme("max", sizes)

    def broadcast(self, *sizes: Size) -> Size:
        """The first size that is not 1."""
        kept: list[Size] = []
        for size in sizes:
            if self.low(size) > 1 or self.high(size) < 1:
                kept = [size] if self._operands_broadcast else [*kept, size]
                break
            kept.append(size)
        result = apply("broadcast", kept)
        atom = as_atom(result)
        if self._operands_broadcast and atom is not None and atom.kind == "broadcast":
            return apply("broadcast", sorted(atom.args, key=formula))
        return result

    def _extreme(self, kind: Kind, sizes: Iterable[Size]) -> Size:
        operands: list[Size] = []
        for size in sizes:
            inner = spread(size)
            operands += inner[1] if inner and inner[0] == kind else (size,)
        kept = sorted(dict.fromkeys(operands), key=lambda size: (-weight(size), parts(size)))
        if len(kept) <= _MAX_OPERANDS:
            for size in tuple(kept):
                for other in kept:
                    if other != size and self.low(size - other if kind == "min" else other - size) >= 0:
                        kept.remove(size)
                        break
        return apply(kind, kept)

    def _follow(self, atom: Atom) -> Size:
        """An atom's value. A value mentions only atoms defined later, so a long chain is worked out from its end."""
        self._followed += 1
        try:
            if self._followed == _LONG_CHAIN:
                for later in takewhile(atom.__ne__, reversed(self._values)):
                    with suppress(ShapeError):
                        self.simplify(from_atom(later))
            return self.simplify(self._values[atom])
        finally:
            self._followed -= 1

    def _simplify_atom(self, atom: Atom) -> Size:
        if atom in self._values:
            return self._follow(atom)
        low, high = self._atom(atom)
        if low == high and atom not in self._pinned:
            return int(low)
        if atom.kind == "symbol":
            return from_atom(atom)
        args = [self.simplify(arg) for arg in atom.args]
        if atom.kind in ("//", "%") and args[1] == 0:
            return from_atom(atom)  # no run that computes it gets here, so any form will do
        if atom.kind == "broadcast":
            result = self.broadcast(*args)
        elif atom.kind in ("min", "max"):
            result = self._extreme(atom.kind, args)
        elif atom.kind == "//" and isinstance(args[1], int) and args[1] > 0:
            result = self._quotient(args[0], args[1])
        elif self.low(args[0]) >= 0 and self.low(args[1] - args[0]) > 0:
            result = 0 if atom.kind == "//" else args[0]
        elif atom.kind == "//" and self.low(args[1]) >= 0 and (q := exact_quotient(args[0] + 1, args[1])) is not None:
            result = q - 1  # (q*d - 1)//d, as in the ceiling of a multiple of d
        else:
            result = apply(atom.kind, args)
        return self.simplify(result)

    def _quotient(self, n: Size, c: int) -> Size:
        if inner := spread(n):
            return self._extreme(inner[0], [self.simplify(arg // c) for arg in inner[1]])
        const = parts(n)[1]
        if n - const in self._multiples:
            m, r = self._multiples[n - const]
            n -= (const + r) % gcd(m, c)
        elif c >= BEYOND_INT64 and 0 <= const < c and getattr(n - const, "name", None) and self.low(n - const) >= 0:
            # A size is below 2**63, so this quotient is 0 or 1. Saying so ends the growth of a long chain of strides.
            return 0 if c - const >= BEYOND_INT64 else self.minimum((n - const) // (c - const), 1)
        return n // c

    def _simplify_sum(self, dim: Dim) -> Size:
        terms, _ = parts(dim)
        values = {atom: self.simplify(from_atom(atom)) for monomial, _ in terms for atom in monomial}
        if any(as_atom(value) != atom for atom, value in values.items()):
            result = rebuild(dim, values.__getitem__)
            return result if self._multiples else self.simplify(result)
        if len(terms) > 1 and (dim._mixed or not self._linked.isdisjoint(dim.names)):
            low = self.low(dim)
            if isinstance(low, int) and low == self.high(dim):
                return low
        if inner := spread(dim):
            pushed = self._extreme(inner[0], [self.simplify(arg) for arg in inner[1]])
            if len(formula(pushed)) <= len(formula(dim)):
                return pushed
        return dim

    def _cancel_divisions(self, dim: Dim) -> Size:
        """h//2 for 4*(h//8), where h is a known multiple of 8."""
        result: Size = dim
        for (atom, *others), k in parts(dim)[0]:
            if not others and (c := atom.divisor) and (g := gcd(k, c)) > 1:
                n, const = atom.args[0], parts(atom.args[0])[1]
                m, r = self._multiples.get(n - const, (1, 0))
                if m % c == 0:
                    result += (k // g) * ((n - (r + const) % c) // (c // g)) - k * from_atom(atom)
        return result
