"""Proofs of bounds: intervals first, then a small search that takes the atoms apart.

Intervals alone lose what two terms share: for `n - n//2` they give no lower bound at all. The search removes one atom
`x` at a time. Write the formula as `f*x + r`, where intervals prove the sign of the factor `f`. If `f >= 0` the formula
rises with `x`, so `x >= e` gives `f*x + r >= f*e + r`; if `f <= 0` it falls, and `x <= e` gives the same. Here `e` is a
formula, so it can cancel against `r`, and the search goes on with `f*e + r`:

    x            e for a rising formula     e for a falling one
    n//c         (n - (c - 1))/c            n/c                    (the whole is scaled by c to stay in integers)
    max(a, b)    a or b: the better bound   a and b: the worse bound
    min(a, b)    a and b: the worse bound   a or b: the better bound
    a//b, a % b  its constant bound         a; and b - 1 for a remainder
    a symbol     its constant bound         that, or the formula that it was declared to be at most

So `2*(n - n//2) >= 2*n - n`, which is `n`, and at least 0. A known relation `p >= b` is used alike: for `k > 0` the
formula is at least itself less `k*(p - b)`, with `k` chosen so that a monomial cancels. Each step keeps a true bound,
so running out of steps only makes it weaker.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import TypeAlias

from shapeutils.symbolic.dim import Atom, Dim, Monomial, Size, factor_of, from_atom, parts, primitive, replaced
from shapeutils.symbolic.errors import FormulaTooLarge

Bound: TypeAlias = int | float  # the only floats are the two infinities
Interval: TypeAlias = tuple[Bound, Bound]

_SEARCH_STEPS = 48
_FACTS_TRIED = 6


def _times(a: Bound, b: Bound) -> Bound:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return 0 if not a or not b else inf if (a > 0) == (b > 0) else -inf


def _plus(a: Bound, b: Bound) -> Bound:
    return a if isinstance(a, float) else b if isinstance(b, float) else a + b


def _over(a: Bound, b: Bound) -> Bound:
    """a//b for a positive b."""
    return a if isinstance(a, float) else (0 if a >= 0 else -1) if isinstance(b, float) else a // b


def _multiply(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return _times(a[0], b[0]), _times(a[1], b[1])
    corners = [_times(x, y) for x in a for y in b]
    return min(corners), max(corners)


class Bounds:
    """Known ranges of polynomials, and what follows from them. A symbol is a size, so >= 0, unless told otherwise."""

    def __init__(self) -> None:
        self._declared: dict[Atom, Interval] = {}  # of made-up symbols, from birth; the same in every scope
        self._limits: dict[Atom, Dim] = {}  # their upper bounds that are formulas
        self._ranges: dict[Dim, Interval] = {}  # keyed by primitive polynomial
        self._related: dict[Monomial, tuple[Dim, ...]] = {}  # the keys of several terms that hold each monomial
        self._linked: set[str] = set()  # the names in those keys
        self._capped: set[str] = set()  # the names in a polynomial with an upper bound, or with a value
        self._steps = 0
        self.effort = [0]
        """The work done on searches and on copies of the tables, in one cell that forks share."""
        self._forget()

    def _forget(self) -> None:
        self._atoms: dict[Atom, Interval] = {}
        self._intervals: dict[Dim, Interval] = {}
        self._lows: dict[Dim, Bound] = {}
        self._searches: dict[Size, Bound] = {}

    def _narrow(self, dim: Dim, low: Bound, high: Bound) -> None:
        """Records `low <= dim <= high`."""
        k, core, const = primitive(dim)
        low, high = _plus(low, -const), _plus(high, -const)
        if k < 0:
            low, high, k = -high, -low, -k
        terms, _ = parts(core)
        if core not in self._ranges and len(terms) > 1:
            self._linked |= core.names
            for monomial, _ in terms:
                self._related[monomial] = (core, *self._related.get(monomial, ())[: _FACTS_TRIED - 1])
        if high != inf or len(terms) > 1:
            self._capped |= core.names
        old = self._ranges.get(core, (-inf, inf))
        self._ranges[core] = max(old[0], -_over(-low, k)), min(old[1], _over(high, k))
        self._forget()

    def low(self, size: Size) -> Bound:
        """A proved lower bound."""
        if isinstance(size, int):
            return size
        found = self._lows.get(size)
        if found is None:
            found = self._lows[size] = self._interval(size)[0] if self._is_simple(size) else self._searched(size, 1)
        return found

    def high(self, size: Size) -> Bound:
        """A proved upper bound."""
        if isinstance(size, int):
            return size
        return self._interval(size)[1] if self._is_simple(size) else -self._searched(size, -1)

    def _searched(self, dim: Dim, sign: int) -> Bound:
        """A lower bound of `sign*dim`. Formulas that differ by a constant or a factor share one search."""
        k, core, const = primitive(dim)
        key = core if sign * k > 0 else -core
        found = self._searches.get(key)
        if found is None:
            outer, self._steps = self._steps, _SEARCH_STEPS
            found = self._searches[key] = self._search(key, 2)
            self.effort[0] += (_SEARCH_STEPS - self._steps) * len(core._terms)
            self._steps = outer
        return abs(k) * found + sign * const if isinstance(found, int) else found

    def _is_simple(self, dim: Dim) -> bool:
        """Whether a search cannot beat its interval: all terms have one sign, and no known relation has its names."""
        return not dim._mixed and self._linked.isdisjoint(dim.names)

    def has_value(self, size: Size) -> bool:
        """Whether it is defined at all sizes: no divisor can be zero, and it has no `broadcast`, which may fail."""
        atoms = [atom for monomial, _ in parts(size)[0] for atom in monomial]
        if any(atom.kind == "broadcast" for atom in atoms):
            return False
        divisors = [atom.args[1] for atom in atoms if atom.kind in ("//", "%")]
        return all(self.low(d) > 0 for d in divisors) and all(self.has_value(x) for atom in atoms for x in atom.args)

    def _interval(self, size: Size) -> Interval:
        if isinstance(size, int):
            return size, size
        found = self._intervals.get(size)
        if found is not None:
            return found
        terms, const = size._terms, size._const
        low: Bound = const
        high: Bound = const
        for monomial, k in terms:
            least, most = self._atoms.get(monomial[0]) or self._atom(monomial[0])
            for atom in monomial[1:]:
                least, most = _multiply((least, most), self._atom(atom))
            if k < 0:
                least, most = most, least
            low = -inf if low == -inf or type(least) is float else low + k * least
            high = inf if high == inf or type(most) is float else high + k * most
        if size.names <= self._linked if len(terms) > 1 else self._ranges and len(terms[0][0]) > 1:
            # A coefficient fits a float, so an infinity may be multiplied by it.
            k, core, _ = primitive(size)
            if known := self._ranges.get(core):
                least, most = known if k > 0 else known[::-1]
                low, high = max(low, _plus(k * least, const)), min(high, _plus(k * most, const))
        self._intervals[size] = low, high
        return low, high

    def _atom(self, atom: Atom) -> Interval:
        span = self._atoms.get(atom)
        if span is None:
            span = self._declared.get(atom, (0, inf)) if atom.kind == "symbol" else self._operation(atom)
            if self._ranges and (known := self._ranges.get(from_atom(atom))):
                span = max(span[0], known[0]), min(span[1], known[1])
            self._atoms[atom] = span
        return span

    def _operation(self, atom: Atom) -> Interval:
        if atom.divisor and isinstance(n := atom.args[0], Dim) and self._is_simple(n):
            low, high = self._interval(n)
            return _over(low, atom.divisor), _over(high, atom.divisor)
        # The plain interval stands in first, since the search may come back to this atom through a known relation.
        plain = self._atoms[atom] = self._combine(atom, *zip(*map(self._interval, atom.args)))
        if all([isinstance(arg, int) or self._is_simple(arg) for arg in atom.args]):
            return plain
        return self._combine(atom, [*map(self.low, atom.args)], [*map(self.high, atom.args)])

    @staticmethod
    def _combine(atom: Atom, lows: Sequence[Bound], highs: Sequence[Bound]) -> Interval:
        if atom.kind == "min":
            return min(lows), min(highs)
        if atom.kind == "max":
            return max(lows), max(highs)
        if atom.kind == "broadcast":
            return min(lows), max(highs)
        if lows[1] < 0:
            return -inf, inf
        divisors = max(lows[1], 1), max(highs[1], 1)  # a formula that has a value divides by no zero
        if atom.kind == "%":
            return 0, min(divisors[1] - 1, highs[0] if lows[0] >= 0 else inf)
        # n//(n//c) >= c, since c*(n//c) <= n
        inner = [a.divisor for monomial, _ in parts(atom.args[1])[0] for a in monomial if a.divisor]
        times = [c for c in inner if atom.args[0] // c == atom.args[1]]
        return max([min(_over(lows[0], d) for d in divisors), *times]), max(_over(highs[0], d) for d in divisors)

    def _search(self, size: Size, facts_left: int) -> Bound:
        best, ceiling = self._interval(size)
        if isinstance(size, int) or best == ceiling or self._steps <= 0:
            return best
        self._steps -= 1
        try:
            for bound in self._attempts(size, facts_left):
                best = max(best, bound)
        except FormulaTooLarge:
            pass
        return best

    def _attempts(self, dim: Dim, facts_left: int) -> Iterator[Bound]:
        terms = dim._terms
        if dim._mixed:
            limits = self._limits
            atoms = [a for m, k in terms for a in m if len(m) > 1 or a.depth or (k < 0 and a in limits)]
            if len(atoms) > 1:
                atoms = sorted(dict.fromkeys(atoms), key=lambda atom: (atom not in limits, -atom.weight))
            for atom in atoms:
                low, high = self._interval(factor_of(dim, atom))
                if low >= 0 or high <= 0:
                    yield from self._eliminate(dim, atom, low >= 0, facts_left)
                    break
        if facts_left and self._related:
            for monomial, k in terms:
                for core in self._related.get(monomial, ()):
                    times, left_over = divmod(k, dict(core._terms)[monomial])
                    bound = self._ranges[core][times < 0]
                    if not left_over and isinstance(bound, int):
                        yield self._search(dim - times * (core - bound), facts_left - 1)

    def _eliminate(self, dim: Dim, atom: Atom, rising: bool, facts_left: int) -> Iterator[Bound]:
        """Lower bounds of a formula that rises or falls with one of its atoms."""

        def low_at(value: Size) -> Bound:
            return self._search(replaced(dim, atom, value), facts_left)

        if c := atom.divisor:
            # n - (c - 1) <= c*(n//c) <= n
            n = atom.args[0]
            yield -_over(-self._search(replaced(dim, atom, n - (c - 1) if rising else n, c), facts_left), c)
        elif atom.kind in ("min", "max", "broadcast"):
            # It is one of its operands; and a maximum is at least each.
            each = atom.kind == ("max" if rising else "min")
            yield (max if each else min)(map(low_at, atom.args))
            return
        elif not rising and atom in self._limits:
            yield low_at(self._limits[atom])
        elif atom.kind != "symbol" and not rising and self._interval(atom.args[1])[0] >= 0:
            if self._interval(atom.args[0])[0] >= 0:
                yield low_at(atom.args[0])
            if atom.kind == "%":
                yield low_at(atom.args[1] - 1)
        bound = self._atom(atom)[not rising]
        if isinstance(bound, int):
            yield low_at(bound)
