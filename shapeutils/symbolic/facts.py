"""What is known about the sizes in one scope, and how a new fact is taken in."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, inf, lcm
from typing import Any, TypeAlias

from shapeutils.symbolic.bounds import Bound, Interval
from shapeutils.symbolic.conditions import Condition, at_least
from shapeutils.symbolic.dim import (
    Atom,
    Dim,
    Size,
    as_atom,
    atom_of,
    from_atom,
    isolate,
    parts,
    primitive,
    symbol,
    weight,
)
from shapeutils.symbolic.division import common_factor, exact_quotient
from shapeutils.symbolic.errors import Contradiction
from shapeutils.symbolic.roots import natural_roots
from shapeutils.symbolic.simplify import Simplifier, spread, spreads

History: TypeAlias = "tuple[Condition, History] | None"
"""The facts learned, as a linked list from the newest, which forks share."""


class Facts(Simplifier):
    """Comparisons answer True, False or None for "don't know"."""

    def __init__(self, *, operands_broadcast: bool = False) -> None:
        super().__init__(operands_broadcast=operands_broadcast)
        self._nonzero: frozenset[Size] = frozenset()
        self._ages: dict[str, tuple[int, int]] = {}
        self._shares_tables = False
        self.version = 0
        """Grows with each fact learned."""
        self.history: History = None

    def fork(self) -> Facts:
        """A copy that can learn more without this one knowing."""
        self._shares_tables = True
        other = object.__new__(Facts)
        vars(other).update(vars(self))
        return other

    def copy(self) -> Facts:
        """A fork that also declares its own symbols."""
        other = self.fork()
        other._ages, other._declared = dict(self._ages), dict(self._declared)
        other._limits, other._pinned = dict(self._limits), set(self._pinned)
        other._forget()
        return other

    def knowing_only(self, earlier: Facts) -> Facts:
        """What an earlier fork knows, with the symbols that have been declared here since."""
        other = earlier.fork()
        other._ages, other._declared, other._limits = self._ages, self._declared, self._limits
        other._pinned, other._capped = self._pinned, self._capped
        other._forget()
        return other

    def __getstate__(self) -> dict[str, Any]:
        """The history is a chain as deep as it is long, and only a running pass needs it."""
        return vars(self) | {"history": None}

    def learned_since(self, earlier: History) -> Iterator[Condition]:
        history = self.history
        while history is not earlier and history is not None:
            condition, history = history
            yield condition

    def relations_within(self, names: frozenset[str]) -> list[Condition]:
        """The known bounds of sums that mention one size alone, such as `n - 2*(n//3)`, if `names` is that size."""
        if len(names) != 1 or self._linked.isdisjoint(names):
            return []
        cores = [core for core in self._related.get((atom_of(min(names)),), ()) if core.names == names]
        bounds = [(core, *self._ranges[core]) for core in cores]
        lows = [at_least(core, low) for core, low, _ in bounds if isinstance(low, int)]
        return lows + [at_least(high, core) for core, _, high in bounds if isinstance(high, int)]

    def declared(self, name: str) -> tuple[Interval | None, Dim | None]:
        """The bounds that a symbol was declared with."""
        return self._declared.get(atom_of(name)), self._limits.get(atom_of(name))

    def declare(self, name: str, low: Bound = 0, high: Bound = inf, *, tier: int = 0, limit: Dim | None = None) -> Dim:
        """A new symbol. If two prove equal, the one of the lower tier is kept, or else the older. Inputs have tier 0.

        `limit` is an upper bound over older symbols.
        """
        self._ages[name] = (tier, len(self._ages))
        if (low, high) != (0, inf):
            self._declared[atom_of(name)] = (low, high)
        if limit is not None:
            self._limits[atom_of(name)] = limit
        if high != inf or low < 0:
            self._capped.add(name)
        return symbol(name)

    def pin(self, name: str) -> None:
        """Keeps a symbol in formulas, whatever it turns out to equal."""
        self._pinned.add(atom_of(name))

    def decide(self, condition: Condition) -> bool | None:
        size = self.simplify(condition.size)
        if condition.relation == ">=":
            return True if self.low(size) >= 0 else False if self.high(size) < 0 else None
        if isinstance(size, int):
            is_zero = size == 0
        elif self.low(size) > 0 or size in self._nonzero:
            is_zero = False
        else:
            k, core, const = primitive(size)
            m, r = self._multiples.get(core, (1, 0))
            if const % k or (-const // k - r) % m or self.high(size) < 0:
                is_zero = False
            elif self.low(size) == 0 == self.high(size):
                is_zero = True
            else:
                return None
        return is_zero == (condition.relation == "==")

    def split(self, condition: Condition) -> list[Condition]:
        """Plainer conditions that together say the same, less what is known. Raises if it cannot hold."""
        verdict = self.decide(condition)
        if verdict is not None:
            if not verdict:
                raise Contradiction(f"{condition} cannot hold")
            return []
        size = self.simplify(condition.size)
        assert isinstance(size, Dim)
        size = _reduced(size)
        assert isinstance(size, Dim)
        plainer = {">=": self._split_bound, "==": self._split_equality, "!=": self._split_inequality}
        pieces = plainer[condition.relation](size)
        if pieces is None:
            return [Condition(size, condition.relation)]
        return [part for piece in pieces for part in self.split(piece)]

    def _split_bound(self, size: Dim) -> list[Condition] | None:
        terms, const = parts(size)
        if len(terms) == 1:
            monomial, sign = terms[0]
            if len(monomial) == 1 and (c := monomial[0].divisor):
                n = monomial[0].args[0]
                return [at_least(n, -const * c) if sign > 0 else at_least(const * c + c - 1, n)]
            if len(monomial) > 1 and (sign, const) == (1, -1) and all(self._atom(atom)[0] >= 0 for atom in monomial):
                return [at_least(from_atom(atom), 1) for atom in monomial]
        for kind, args in spreads(size):
            if kind == "min":
                return [at_least(arg, 0) for arg in args]
            possible = [_reduced(arg) for arg in args if self.high(arg) >= 0]
            for weakest in possible:
                if all(self.low(weakest - other) >= 0 for other in possible):
                    return [at_least(weakest, 0)]
        return None

    def _split_equality(self, size: Dim) -> list[Condition] | None:
        terms, _ = parts(size)
        if len(terms) == 1 and len(terms[0][0]) == 1 and terms[0][0][0].divisor:
            return [at_least(size, 0), at_least(0, size)]
        if (solved := self._split_product(size)) is not None:
            return solved
        for (atom, *others), _ in terms:
            if atom.kind == "//" and not (others or atom.divisor):
                n, d = atom.args
                if self.low(d) > 0 and self.simplify(n % d) == 0:
                    factor, rest = isolate(size, atom)
                    return [Condition(factor * n + rest * d, "==")]
        if inner := spread(size):
            args = [self.simplify(arg if inner[0] == "min" else -arg) for arg in inner[1]]
            candidates = [arg for arg in args if self.low(arg) <= 0]
            if 0 in args:
                return [at_least(arg, 0) for arg in args]
            if len(candidates) == 1:
                return [Condition(candidates[0], "==")]
        for monomial, _ in parts(common_factor(size))[0]:
            for atom in monomial:
                if self._atom(atom)[0] > 0:
                    return [Condition(exact_quotient(size, from_atom(atom)) or 0, "==")]
        return None

    def _split_product(self, size: Dim) -> list[Condition] | None:
        """`n == 2` for `n*n == 4`, `n <= 1` for `n*n == n`, and `a == 1` and `b == 1` for `a*b == 1`."""
        terms, const = parts(size)
        monomial, k = max(terms, key=lambda term: len(term[0]))
        if len(monomial) == 1 or any(self._atom(atom)[0] < 0 for atom in monomial):
            return None
        if len(terms) == 1 and const == -k:
            return [Condition(from_atom(atom) - 1, "==") for atom in monomial]
        roots, n = natural_roots(size), from_atom(monomial[0])
        if roots == []:
            raise Contradiction(f"{Condition(size, '==')} cannot hold")
        if roots == [0, 1]:
            return [at_least(1, n)]
        return [Condition(n - roots[0], "==")] if roots and len(roots) == 1 else None

    def _split_inequality(self, size: Dim) -> list[Condition] | None:
        if len(parts(size)[0]) > 1 and any(atom.divisor for monomial, _ in parts(size)[0] for atom in monomial):
            return None  # n % c != 0 reads best as it is
        return [at_least(size, 1)] if self.low(size) == 0 else [at_least(-1, size)] if self.high(size) == 0 else None

    def learn(self, condition: Condition) -> list[Condition]:
        """Takes a condition as true, and returns what was new in it. Raises `Contradiction` if it cannot hold."""
        news: list[Condition] = []
        for piece in self.split(condition):
            # An earlier piece may already imply this one.
            for part in self.split(piece) if news else [piece]:
                news.append(part)
                self._store(part)
        return news

    def _define(self, atom: Atom, value: Size) -> None:
        """Replaces an atom by an equal size from now on."""
        low, high = self._atom(atom)
        related = [(core, self._ranges[core]) for core in self._related.get((atom,), ())]
        multiple = self._multiples.get(from_atom(atom))
        self._change()
        self._values[atom] = value
        self._capped |= atom.names
        self._forget()
        # What was known of the atom now holds of its value.
        for size, (least, most) in [(value, (low, high)), *related]:
            if isinstance(least, int) and self.low(size) < least:
                self.learn(at_least(size, least))
            if isinstance(most, int):
                self.learn(at_least(most, size))
        if multiple:
            self.learn(Condition(value % multiple[0] - multiple[1], "=="))

    def _change(self) -> None:
        if self._shares_tables:
            self.effort[0] += (len(self._ranges) + len(self._values)) // 4
            self._ranges, self._related = dict(self._ranges), dict(self._related)
            self._values, self._multiples = dict(self._values), dict(self._multiples)
            self._linked, self._capped = set(self._linked), set(self._capped)
            self._shares_tables = False
        self.version += 1

    def _store(self, condition: Condition) -> None:
        size = condition.size
        assert isinstance(size, Dim)
        self._change()
        self.history = condition, self.history
        if condition.relation == ">=":
            self._narrow(size, 0, inf)
            if self._multiples:
                self._align(primitive(size)[1])
            if len(parts(size)[0]) > 1 and self.high(size) == 0:
                self._store_equality(size)
        elif condition.relation == "==":
            self._store_equality(size)
        else:
            self._nonzero |= {size, -size}
            self._forget()

    def _store_equality(self, size: Dim) -> None:
        solutions = list(self._solutions(size))
        if congruence := self._congruence(size):
            self._store_multiple(*congruence)
        if solutions:
            self._define(*max(solutions, key=self._preference))
        elif not congruence:
            self._narrow(size, 0, 0)

    def _congruence(self, size: Dim) -> tuple[Size, int, int] | None:
        """p, m and r if `size == 0` says `p % m == r`."""
        for (atom, *others), k in parts(size)[0]:
            if not others and (m := atom.divisor) == abs(k):
                n = atom.args[0]
                r = n % m + (size if k > 0 else -size)
                if isinstance(r, int):
                    const = parts(n)[1]
                    return n - const, m, (r - const) % m
        return None

    def _store_multiple(self, p: Size, m: int, r: int) -> None:
        old_m, old_r = self._multiples.get(p, (1, 0))
        g = gcd(m, old_m)
        if (r - old_r) % g:
            raise Contradiction(f"{p} % {m} == {r} cannot hold")
        # The Chinese remainder theorem.
        steps = (r - old_r) // g * pow(old_m // g, -1, m // g) % (m // g)
        self._capped |= getattr(p, "names", set())
        self._multiples[p] = lcm(m, old_m), old_r + old_m * steps
        self._forget()
        if isinstance(p, Dim):
            self._align(p)

    def _align(self, p: Dim) -> None:
        """Moves the bounds of p inward to its known remainder: a multiple of 32 that is at least 4 is at least 32."""
        if p in self._multiples:
            (m, r), (low, high) = self._multiples[p], self._interval(p)
            least = low + (r - low) % m if isinstance(low, int) else low
            most = high - (high - r) % m if isinstance(high, int) else high
            if least > most:
                raise Contradiction(f"{p} % {m} == {r} cannot hold between {low} and {high}")
            if (least, most) != (low, high):
                self._narrow(p, least, most if most != high else inf)

    def _newest(self, names: frozenset[str]) -> tuple[int, int]:
        return max([self._ages.get(name, (0, -1)) for name in names], default=(0, -1))

    def _solutions(self, size: Dim) -> Iterator[tuple[Atom, Size]]:
        """The ways to read `size == 0` as `atom == value` that make formulas no worse."""
        for (atom, *others), k in parts(size)[0]:
            if others or abs(k) != 1 or atom in self._pinned:
                continue
            factor, rest = isolate(size, atom)
            value = -k * rest
            if factor != k or _holds(value, atom):
                continue
            mine, theirs = self._newest(atom.names), self._newest(getattr(value, "names", frozenset()))
            if mine[0] or theirs[0]:
                if mine > theirs or (mine == theirs and weight(value) <= atom.weight):
                    yield atom, value
            elif atom.kind != "symbol":
                if weight(value) <= atom.weight:
                    yield atom, value
            elif all(j > 0 and all(a.kind == "symbol" for a in monomial) for monomial, j in parts(value)[0]):
                yield atom, value

    def _preference(self, solution: tuple[Atom, Size]) -> tuple[object, ...]:
        atom, value = solution
        tier, age = self._newest(atom.names)
        return tier, tier and age, atom.weight, parts(value)[1] >= 0, age, atom


def _reduced(size: Size) -> Size:
    """The smallest polynomial that is >= 0 exactly where this one is."""
    if isinstance(size, int):
        return size
    k, core, const = primitive(size)
    return (core if k > 0 else -core) + const // abs(k)


def _holds(size: Size, atom: Atom) -> bool:
    """Whether an atom occurs in a size, at any depth."""
    if as_atom(size) == atom:
        return True
    return any(a == atom or any(_holds(x, atom) for x in a.args) for monomial, _ in parts(size)[0] for a in monomial)
