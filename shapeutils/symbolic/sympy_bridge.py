"""Formulas to and from SymPy. Only `to_sympy` imports it: an expression is read by the names of its classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

from shapeutils.extras import import_extra
from shapeutils.symbolic.dim import MAX_WEIGHT, Dim, Size, apply, is_sympy, is_torch_size, parts, symbol
from shapeutils.symbolic.division import exact_quotient
from shapeutils.symbolic.errors import FormulaTooLarge, ShapeError, Unreadable
from shapeutils.symbolic.facts import Facts
from shapeutils.symbolic.names import is_placeholder

_Quotient: TypeAlias = tuple[Size, Size]
"""A numerator and a denominator."""

_SHORT_FLOAT = 2**12
"""A size times a float such as 1.5, whose numerator and denominator are below this, is not rounded."""


def _floor(a: Size, b: Size) -> Size:
    return apply("//", [a, b])


def _ceiling(a: Size, b: Size) -> Size:
    return (a + b - 1) // b if isinstance(b, int) and b > 0 else -_floor(-a, b)


def _truncated(a: Size, b: Size) -> Size:
    return apply("max", [_floor(a, b), 0]) + apply("min", [_ceiling(a, b), 0])


def _magnitude(a: Size) -> Size:
    return apply("max", [a, -a])


_ON_INTEGERS: dict[str, Callable[[list[Size]], Size]] = {
    "FloorDiv": partial(apply, "//"),
    "CleanDiv": partial(apply, "//"),
    "Mod": partial(apply, "%"),
    "PythonMod": partial(apply, "%"),
    "Max": partial(apply, "max"),
    "Min": partial(apply, "min"),
    "Abs": lambda args: _magnitude(args[0]),
    "Identity": lambda args: args[0],
    "KroneckerDelta": lambda args: 1 - apply("min", [_magnitude(args[0] - args[1]), 1]),
}
_FLOAT_ROUNDINGS = {"FloorToInt": _floor, "CeilToInt": _ceiling, "TruncToInt": _truncated}


def from_sympy(expr: Any) -> Size:
    """A SymPy expression or a `torch.SymInt` as an int or a `Dim`. Raises `ShapeError` if no formula says it exactly.

    Each symbol stands for an integer, and keeps its name. PyTorch's `FloorDiv`, `Mod`, `Max` and the like are read too.

    The result has the expression's value wherever its symbols are integers, negative ones too. It reads:

    - SymPy: Integers, symbols, sums, products, constant powers, `floor` and `ceiling` of a quotient, `Mod`, `Min`,
      `Max`, `Abs`, `KroneckerDelta`.
    - PyTorch: `FloorDiv`, `CleanDiv`, `CeilDiv`, `Mod`, `PythonMod`, `Min`, `Max`, `Identity`, `PowByNatural` with a
      constant power, and `ModularIndexing` without negative operands.
    - PyTorch's floats: `FloorToInt`, `CeilToInt` and `TruncToInt` of one division, or of a size times a short binary
      fraction such as 1.5. Sizes are taken to be small enough that a 64-bit float holds these products exactly.

    Anything else, such as `n/2`, `2**n` or `TruncToInt(0.1*ToFloat(n))`, raises `ShapeError`. In a shape, such a SymPy
    expression is a nameless dim.

    Examples:
        >>> import sympy
        >>> from_sympy(sympy.ceiling(sympy.Symbol("h") / 2))
        (h + 1)//2
    """
    if is_torch_size(expr):
        expr = expr.node.expr
    if type(expr) is int:
        return expr
    if not is_sympy(expr):
        raise Unreadable(f"from_sympy takes a SymPy expression, not {expr!r}")
    try:
        return _integer(expr)
    except ShapeError as error:
        raise Unreadable(f"no formula says {expr} exactly: {error}") from None
    except RecursionError:
        raise FormulaTooLarge("the expression is nested too deeply") from None


def _kind(expr: Any) -> str:
    """A caller's own `Function("Max")` may mean anything."""
    package = (type(expr).__module__ or "").partition(".")[0]
    return type(expr).__name__ if package in ("sympy", "torch") else ""


def _integer(expr: Any) -> Size:
    size = exact_quotient(*_quotient(expr))
    if size is None:
        raise ShapeError(f"{expr} may be no integer; round it with floor or ceiling")
    return size


def _quotient(expr: Any, *, in_floats: bool = False) -> _Quotient:
    """The exact value. With `in_floats` PyTorch computes it in floats, so only steps that do not round are read."""
    kind, args = _kind(expr), expr.args
    if expr.is_Rational and (expr.is_Integer or not in_floats):
        return int(expr.p), int(expr.q)
    if expr.is_Float and in_floats and max(map(abs, ratio := float(expr).as_integer_ratio())) < _SHORT_FLOAT:
        return ratio
    if expr.is_Symbol:
        if expr.is_integer is False or (in_floats and not expr.is_integer) or is_placeholder(expr.name):
            raise ShapeError(f"{expr} is not the name of an integer")
        return symbol(f"{expr.name}_{expr.dummy_index}" if expr.is_Dummy else expr.name), 1
    if kind in ("Add", "Mul"):
        a, b = _quotient(args[0], in_floats=in_floats)
        for c, d in [_quotient(arg, in_floats=in_floats) for arg in args[1:]]:
            a, b = (a * c, b * d) if kind == "Mul" else (a + c, b) if b == d else (a * d + c * b, b * d)
        return a, b
    if kind in ("Pow", "PowByNatural") and args[1].is_Integer and abs(power := int(args[1])) <= MAX_WEIGHT:
        if power >= 0 or not in_floats:
            a, b = (math.prod([side] * abs(power)) for side in _quotient(args[0], in_floats=in_floats))
            return (a, b) if power >= 0 else (b, a)
    elif kind == "ToFloat" and in_floats:
        return _integer(args[0]), 1
    return _call(kind, expr), 1


def _call(kind: str, expr: Any) -> Size:
    args = expr.args
    if kind in _ON_INTEGERS:
        return _ON_INTEGERS[kind]([*map(_integer, args)])
    if kind in ("floor", "ceiling"):
        return (_floor if kind == "floor" else _ceiling)(*_quotient(args[0]))
    if kind in _FLOAT_ROUNDINGS:
        # A last division rounds, but never to or across an integer while its operands are below 2**53.
        sides = args[0].args if _kind(args[0]) in ("IntTrueDiv", "FloatTrueDiv") else args
        (a, b), (c, d), *_ = *[_quotient(side, in_floats=True) for side in sides], (1, 1)
        rounding = _floor if kind == "TruncToInt" and _are_natural(expr, a, b, c, d) else _FLOAT_ROUNDINGS[kind]
        return rounding(a * d, b * c)
    if kind == "ModularIndexing":  # its remainder is C's, which is Python's only without negative numbers
        a, b, c = map(_integer, args)
        if _are_natural(expr, a, b, c):
            return apply("%", [_floor(a, b), c])
    raise ShapeError(f"{expr} is beyond integers, names, + - * // %, min and max")


def _are_natural(expr: Any, *sizes: Size) -> bool:
    """Whether these parts of an expression are never negative."""
    return all(name.is_nonnegative for name in expr.free_symbols) and all(Facts().low(size) >= 0 for size in sizes)


def to_sympy(dim: Dim, symbols: Iterable[Any]) -> Any:
    sympy = import_extra("sympy")
    own = {given.name: given for given in symbols}

    def converted(size: Size) -> Any:
        terms, const = parts(size)
        products = [sympy.Mul(k, *[call(a.kind, a.names, a.args) for a in monomial]) for monomial, k in terms]
        return sympy.Add(const, *products)

    def call(kind: str, names: Iterable[str], sizes: Iterable[Size]) -> Any:
        args = [*map(converted, sizes)]
        if kind == "symbol":
            (name,) = names
            return own[name] if name in own else sympy.Symbol(name, integer=True)
        if kind == "//":
            return sympy.floor(args[0] / args[1])
        if kind == "broadcast":
            result = args.pop()
            for arg in reversed(args):
                result = arg + (result - 1) * sympy.KroneckerDelta(arg, 1)
            return result
        return {"%": sympy.Mod, "min": sympy.Min, "max": sympy.Max}[kind](*args, evaluate=False)

    return converted(dim)
