"""The normal form of a size: an interned integer polynomial over atoms. Constants are plain ints.

Everything here is an identity over all integers. What needs a sign or a bound is in `bounds` and `facts`.
"""

from __future__ import annotations

import operator
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from math import gcd
from typing import TYPE_CHECKING, Any, Final, Literal, TypeAlias
from weakref import ref

from shapeutils.symbolic.errors import FormulaTooLarge, ShapeError
from shapeutils.symbolic.names import is_plain, spell

MAX_WEIGHT: Final = 1000
MAX_DEPTH: Final = 24
MAX_COEFFICIENT: Final = 2**256
BEYOND_INT64: Final = 2**63

remembered = lru_cache(maxsize=256)
"""For the pure functions that a model calls again and again on the same few formulas."""

Kind: TypeAlias = Literal["symbol", "//", "%", "min", "max", "broadcast"]
Op: TypeAlias = Literal["name", "+", "*", "//", "%", "min", "max", "broadcast"]


class Atom(str):
    """A symbol, or an operation that is no polynomial.

    It is the string of its own text (after a digit that puts symbols first), so that monomials hash, compare and sort
    at the speed of C and in an order that no hash seed changes.
    """

    __slots__ = ("args", "depth", "divisor", "kind", "names", "plain", "weight")
    kind: Kind
    args: tuple[Size, ...]
    names: frozenset[str]
    weight: int
    depth: int
    divisor: int
    """The divisor if this is a division by a constant, else 0."""
    plain: bool

    @property
    def text(self) -> str:
        return self[1:]


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Dim:
    """A size that is not a constant: a name, or a formula over names. Equal formulas are the same object.

    It supports `+`, `-`, `*`, `//` and `%`. A result that is constant is a plain `int`.

    Examples:
        >>> from shapeutils import parse_dim
        >>> height = parse_dim("height")
        >>> (((height + 1) // 2 + 1) // 2 + 1) // 2
        (height + 7)//8
    """

    __slots__ = ("__weakref__", "_atom", "_const", "_formula", "_mixed", "_plain", "_terms", "_weight", "names")
    _terms: Terms
    _const: int
    _weight: int
    _formula: str | None
    _atom: Atom | None
    """The atom that is the whole formula, if one is."""
    _mixed: bool
    """Whether its terms have both signs."""
    _plain: bool
    names: frozenset[str]
    """The names of the symbols that it mentions."""

    def __init__(self) -> None:
        raise TypeError("make a Dim with shapeutils.parse_dim")

    @property
    def name(self) -> str | None:
        """The name, if this is a bare symbol."""
        return next(iter(self.names)) if self._atom is not None and self._atom.kind == "symbol" else None

    @property
    def op(self) -> Op:
        """The outermost operation of the formula, or "name" for a bare symbol.

        Examples:
            >>> from shapeutils import parse_dim
            >>> size = parse_dim("2*n + 1")
            >>> size.op, size.args
            ('+', (2*n, 1))
        """
        return _tree(self)[0]

    @property
    def args(self) -> tuple[Size, ...]:
        """The operands of `op`: none for a name, two for `//` and `%`, and else two or more. An integer comes last."""
        return _tree(self)[1]

    def evaluate(self, sizes: Mapping[str, Size]) -> Size:
        """The size with the given sizes put in: an int, or a Dim if some are missing."""
        return evaluation.evaluate(self, sizes)

    def to_sympy(self, symbols: Iterable[Any] = ()) -> Any:
        """The formula as a SymPy expression. A name becomes its namesake in `symbols`, or else an integer symbol.

        Examples:
            >>> from shapeutils import parse_dim
            >>> parse_dim("3*(n//2)").to_sympy()
            3*floor(n/2)
        """
        from shapeutils.symbolic.sympy_bridge import to_sympy  # it builds on this module

        return to_sympy(self, symbols)

    def __str__(self) -> str:
        name = self.name
        return name if name is not None and is_plain(name) else formula(self)

    __repr__ = __str__

    def __reduce__(self) -> tuple[Callable[..., Size], tuple[object, ...]]:
        return intern, (self._terms, self._const)

    def __add__(self, other: Size) -> Size:
        if isinstance(other, Dim):
            return _combine(self, 1, other)
        if type(other) is not int:
            return self + to_size(other)
        return intern(self._terms, self._const + other, self) if other else self

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        if isinstance(other, Dim):
            return _combine(self, -1, other)
        if type(other) is not int:
            return self - to_size(other)
        return intern(self._terms, self._const - other, self) if other else self

    def __rsub__(self, other: int) -> Size:
        if type(other) is not int:
            return to_size(other) - self
        return intern(tuple([(monomial, -k) for monomial, k in self._terms]), other - self._const, self)

    def __neg__(self) -> Size:
        return intern(tuple([(monomial, -k) for monomial, k in self._terms]), -self._const, self)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, Dim):
            return _product(self, other)
        if type(other) is not int:
            return self * to_size(other)
        if other in (0, 1):
            return self if other else 0
        return intern(tuple([(monomial, k * other) for monomial, k in self._terms]), self._const * other)

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        other = to_size(other)
        return division.by_dim(self, other) if isinstance(other, Dim) else division.by_int(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return division.by_dim(to_size(other), self)

    def __mod__(self, other: Size) -> Size:
        other = to_size(other)
        # n % c is kept as n - c*(n//c), so that n + -n % c is plainly a multiple of c.
        return division.remainder(self, other) if isinstance(other, Dim) else self - (self // other) * other

    def __rmod__(self, other: int) -> Size:
        return division.remainder(to_size(other), self)

    if not TYPE_CHECKING:  # a type checker should go on refusing the comparison

        def __lt__(self, other: object) -> bool:
            raise TypeError(
                f"how {self} compares with {other} depends on the run: "
                "ask `proves` or `bounds` of an analysis, a tracker or a SizeContext"
            )

        __le__ = __gt__ = __ge__ = __lt__


Size: TypeAlias = int | Dim
"""A size: a plain `int` if it is constant, and else a `Dim`."""


def to_size(given: Any) -> Size:
    """A caller's `Dim`, integer, SymPy expression or `torch.SymInt` as a size. Raises TypeError for anything else.

    A SymInt is read from its expression, as a formula or else as one name. To convert or compare it would add a guard
    to the caller's program, which would then hold at its example size only.
    """
    if type(given) is int or isinstance(given, Dim):
        return given
    if not is_torch_size(given) and (not is_sympy(given) or given.is_number):
        return operator.index(given)
    from shapeutils.symbolic.sympy_bridge import from_sympy  # it builds on this module

    try:
        return from_sympy(given)
    except ShapeError:
        if is_sympy(given):
            raise
        return symbol(str(given))


def is_sympy(given: object) -> bool:
    return isinstance(given, getattr(sys.modules.get("sympy"), "Expr", ()))


def is_torch_size(given: object) -> bool:
    return isinstance(given, getattr(sys.modules.get("torch"), "SymInt", ()))  # whoever has one has imported PyTorch


_interned: dict[tuple[Terms, int], ref[Dim]] = {}
_interning = threading.Lock()
_recent: deque[Dim] = deque(maxlen=1024)
"""Keeps the latest alive, since proofs build the same short-lived differences again and again."""
_sweep_at = 4096


def intern(terms: Terms, const: int, like: Dim | None = None) -> Size:
    """`like` is a formula whose terms differ from these at most in their common sign, which saves a look at them."""
    if not terms:
        return const
    key = terms, const
    if (known := _interned.get(key)) is not None and (found := known()) is not None:
        return found
    dim = object.__new__(Dim)
    dim._terms, dim._const, dim._formula = terms, const, None
    if like is None:
        _survey(dim)
    else:
        dim.names, dim._weight, dim._mixed, dim._plain = like.names, like._weight, like._mixed, like._plain
    if abs(const) > MAX_COEFFICIENT:
        raise FormulaTooLarge("the formula is too large")
    monomial, k = terms[0]
    dim._atom = monomial[0] if not const and k == 1 and len(terms) == 1 == len(monomial) else None
    with _interning:
        # Only a dead entry, or a rival thread's, is in the way.
        if (found := _interned.setdefault(key, ref(dim))()) is None:
            _interned[key], found = ref(dim), dim
        elif len(_interned) > _sweep_at:
            _sweep()
    _recent.append(found)
    return found


def _survey(dim: Dim) -> None:
    terms = dim._terms
    names, weight, largest, negatives, depth, plain = terms[0][0][0].names, 0, 0, 0, 0, True
    for monomial, k in terms:
        largest |= abs(k)
        negatives += k < 0
        for atom in monomial:
            weight += atom.weight
            depth |= atom.depth
            plain &= atom.plain
            if not atom.names <= names:
                names |= atom.names
    if weight > MAX_WEIGHT or largest > MAX_COEFFICIENT:
        raise FormulaTooLarge("the formula is too large")
    dim.names, dim._weight, dim._mixed = names, weight, 0 < negatives < len(terms)
    dim._plain = plain and not (dim._mixed and depth)


def _sweep() -> None:
    """Drops the entries of dead formulas in bulk, which is far cheaper than a callback for each."""
    global _sweep_at
    for key in [key for key, known in _interned.items() if known() is None]:
        del _interned[key]
    _sweep_at = max(4096, 2 * len(_interned))


def is_plain_form(dim: Dim) -> bool:
    """Whether it has no min, max or broadcast and no divisions that may cancel, so that only facts can shorten it."""
    return dim._plain


def parts(size: Size) -> tuple[Terms, int]:
    """The non-constant terms, in order, and the constant."""
    return ((), size) if isinstance(size, int) else (size._terms, size._const)


def weight(size: Size) -> int:
    """How many symbols and operations a formula holds."""
    return 0 if isinstance(size, int) else size._weight


def from_terms(terms: Iterable[tuple[Monomial, int]], const: int = 0) -> Size:
    """The sum of terms whose monomials are sorted and distinct; an empty monomial is a constant."""
    kept = sorted([term for term in terms if term[1]])
    if kept and not kept[0][0]:
        const += kept.pop(0)[1]
    return intern(tuple(kept), const)


@remembered
def from_atom(atom: Atom) -> Dim:
    dim = intern((((atom,), 1),), 0)
    assert isinstance(dim, Dim)
    return dim


def as_atom(size: Size) -> Atom | None:
    return None if isinstance(size, int) else size._atom


def symbol(name: str) -> Dim:
    return from_atom(atom_of(name))


@remembered
def atom_of(name: str) -> Atom:
    atom = Atom("0" + spell(name))
    atom.kind, atom.args, atom.names, atom.weight, atom.depth = "symbol", (), frozenset([name]), 1, 0
    atom.divisor, atom.plain = 0, True
    return atom


@remembered
def operation(kind: Kind, args: tuple[Size, ...]) -> Dim:
    dims = [arg for arg in args if isinstance(arg, Dim)]
    depth = 1 + max([atom.depth for dim in dims for monomial, _ in dim._terms for atom in monomial])
    if depth > MAX_DEPTH:
        raise FormulaTooLarge("the formula is nested too deeply")
    atom = Atom("1" + printing.operation(kind, args))
    atom.kind, atom.args, atom.depth = kind, args, depth
    atom.names, atom.weight = dims[0].names, 1 + dims[0]._weight
    for dim in dims[1:]:
        atom.names |= dim.names
        atom.weight += dim._weight
    atom.divisor = args[1] if kind == "//" and isinstance(args[1], int) else 0
    atom.plain = 0 < atom.divisor < BEYOND_INT64 and dims[0]._plain
    return from_atom(atom)


def formula(size: Size) -> str:
    """The text of a size as part of a formula."""
    if isinstance(size, int):
        return str(size)
    if size._formula is None:
        size._formula = printing.polynomial(size)
    return size._formula


@remembered
def _tree(dim: Dim) -> tuple[Op, tuple[Size, ...]]:
    if (whole := dim._atom) is not None:
        return "name" if whole.kind == "symbol" else whole.kind, whole.args
    if len(dim._terms) == 1 and not dim._const:
        ((monomial, k),) = dim._terms
        return "*", (*map(from_atom, monomial), *[k] * (k != 1))
    # The normal form of n % c is n - c*(n//c).
    for atom in [monomial[0] for monomial, k in dim._terms if monomial[0].divisor == abs(k)]:
        n, c = atom.args
        for dividend in n, c - 1 - n:
            if dividend % c is dim:
                return "%", (dividend, c)
    return "+", (*[intern((term,), 0) for term in dim._terms], *[dim._const] * bool(dim._const))


def _combine(a: Dim, k: int, b: Dim) -> Size:
    """a + k*b."""
    if a._terms == b._terms and k == -1:
        return a._const - b._const
    return _plus(dict(a._terms), k, b._terms, a._const + k * b._const)


def _plus(terms: dict[Monomial, int], k: int, others: Terms, const: int) -> Size:
    for monomial, coefficient in others:
        if total := terms.get(monomial, 0) + k * coefficient:
            terms[monomial] = total
        else:
            del terms[monomial]
    return intern(tuple(sorted(terms.items())), const)


def replaced(dim: Dim, atom: Atom, value: Size, scale: int = 1) -> Size:
    """`factor*value + scale*rest`, where `dim == factor*atom + rest`."""
    terms = {monomial: scale * k for monomial, k in dim._terms if atom not in monomial}
    if len(terms) + 1 == len(dim._terms) and (k := dict(dim._terms).get((atom,))):
        own, const = parts(value)
        return _plus(terms, k, own, scale * dim._const + k * const)
    factor, rest = isolate(dim, atom)
    return factor * value + scale * rest


def _product(a: Dim, b: Dim) -> Size:
    if a._weight * len(b._terms) + b._weight * len(a._terms) > 4 * MAX_WEIGHT:
        raise FormulaTooLarge("the formula is too large")
    if len(a._terms) == 1 == len(b._terms) and not a._const and not b._const:
        (left, j), (right, k) = a._terms[0], b._terms[0]
        return intern(((tuple(sorted(left + right)), j * k),), 0)
    terms: dict[Monomial, int] = {}
    for left, j in (*a._terms, ((), a._const)):
        for right, k in (*b._terms, ((), b._const)):
            if j and k:
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + j * k
    return from_terms(terms.items())


def rebuild(dim: Dim, value: Callable[[Atom], Size]) -> Size:
    """The polynomial with each atom replaced by its value."""
    total: Size = dim._const
    for monomial, k in dim._terms:
        term: Size = k
        for atom in monomial:
            term = value(atom) * term
        total = term + total
    return total


def isolate(dim: Dim, atom: Atom) -> tuple[Size, Size]:
    """The factor and the rest in `dim == factor*atom + rest`."""
    return factor_of(dim, atom), intern(tuple([term for term in dim._terms if atom not in term[0]]), dim._const)


def factor_of(dim: Dim, atom: Atom) -> Size:
    terms = [term for term in dim._terms if atom in term[0]]
    if len(terms) == 1 == len(terms[0][0]):
        return terms[0][1]
    return from_terms([(without(monomial, (atom,)) or (), k) for monomial, k in terms])


@remembered
def primitive(dim: Dim) -> tuple[int, Dim, int]:
    """k, p and c in `dim == k*p + c`, where p has coprime coefficients, the first positive, and no constant."""
    terms = dim._terms
    k = terms[0][1] if len(terms) == 1 else gcd(*[k for _, k in terms]) * (1 if terms[0][1] > 0 else -1)
    if k == 1 and not dim._const:
        return 1, dim, 0
    core = intern(terms, 0, dim) if k == 1 else intern(tuple([(m, j // k) for m, j in terms]), 0)
    assert isinstance(core, Dim)
    return k, core, dim._const


def without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def apply(kind: Kind, args: list[Size]) -> Size:
    """An operation on sizes, folded as far as their form alone allows."""
    if kind in ("//", "%"):
        if args[1] == 0:
            raise ShapeError(f"{args[0]} is divided by zero")
        return args[0] // args[1] if kind == "//" else args[0] % args[1]
    flat: list[Size] = []
    for arg in args:
        atom = as_atom(arg)
        flat += atom.args if atom is not None and atom.kind == kind else (arg,)
    if kind == "broadcast":
        # The first operand that is not 1; none after a constant can be it.
        flat = [arg for arg in dict.fromkeys(flat) if arg != 1]
        flat = flat[: next((i + 1 for i, arg in enumerate(flat) if isinstance(arg, int)), None)] or [1]
    else:
        constants = [arg for arg in flat if isinstance(arg, int)]
        flat = sorted({arg for arg in flat if isinstance(arg, Dim)}, key=formula)
        if constants:
            flat.append(min(constants) if kind == "min" else max(constants))
    return flat[0] if len(flat) == 1 else operation(kind, tuple(flat))


# These build on the normal form, and it on them: an atom is its text, and `//` is a method.
from shapeutils.symbolic import division, evaluation, printing  # noqa: E402
