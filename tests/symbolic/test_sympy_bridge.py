"""The bridge to SymPy, judged by evaluation."""

import operator
from contextlib import suppress
from random import Random

import pytest

from shapeutils import Dim, ShapeError, as_shape, from_sympy, parse_dim
from shapeutils.symbolic.dim import apply

sympy = pytest.importorskip("sympy")

a, b = sympy.symbols("a b", integer=True)
POINTS = [(-7, 3), (5, -2), (1, 4), (0, 1), (9, 6), (-3, -8)]


def value(size, x, y):
    return size.evaluate({"a": x, "b": y}) if isinstance(size, Dim) else size


def tree(random, leaves, operations, depth=3):
    if not depth or random.random() < 0.15:
        return random.choice(leaves)
    return random.choice(operations)(*[tree(random, leaves, operations, depth - 1) for _ in range(2)])


def test_a_formula_keeps_its_value_there_and_back():
    kinds = ["//", "%", "min", "max", "broadcast"]
    operations = [operator.add, operator.sub, operator.mul, *[lambda *xs, k=k: apply(k, [*xs]) for k in kinds]]
    random, judged = Random(0), 0
    for _ in range(120):
        try:
            size = tree(random, [parse_dim("a"), parse_dim("b"), 2, -3], operations)
        except ShapeError:  # a division by zero
            continue
        if isinstance(size, Dim):
            back = from_sympy(expr := size.to_sympy())
            for x, y in POINTS:
                try:
                    expected = value(size, x, y)
                except ShapeError:
                    continue
                assert expr.xreplace({a: sympy.Integer(x), b: sympy.Integer(y)}) == expected == value(back, x, y), size
                judged += 1
    assert judged > 400


def test_an_expression_keeps_its_value():
    operations = [operator.add, operator.sub, operator.mul, sympy.Min, sympy.Max, sympy.Mod]
    operations += [
        lambda x, y: sympy.floor(x / y),
        lambda x, y: sympy.ceiling(x / y + x / 3),
        lambda x, y: abs(x) + y**2,
    ]
    random, judged = Random(1), 0
    for _ in range(120):
        expr = sympy.nan
        with suppress(ZeroDivisionError, ValueError):
            expr = tree(random, [a, b, sympy.Integer(2), sympy.Integer(-3)], operations, 2)
        if not expr.has(sympy.nan, sympy.zoo):
            size = from_sympy(expr)
            for x, y in POINTS:
                expected = sympy.nan
                with suppress(ZeroDivisionError, ValueError):
                    expected = expr.xreplace({a: sympy.Integer(x), b: sympy.Integer(y)})
                # SymPy lets 0 or a Min absorb a division by zero, where a formula has no value.
                divisors = [p.base for p in expr.atoms(sympy.Pow) if p.exp < 0] + [
                    m.args[1] for m in expr.atoms(sympy.Mod)
                ]
                if sympy.sympify(expected).is_Integer and all(d.subs({a: x, b: y}) != 0 for d in divisors):
                    assert value(size, x, y) == expected, expr
                    judged += 1
    assert judged > 400


@pytest.mark.parametrize("expr", [a / 2, 2**a, sympy.sqrt(a), 0.5 * a, a / b, sympy.Function("Max")(a, b)], ids=str)
def test_what_no_formula_says_is_refused_or_unknown(expr):
    with pytest.raises(ShapeError, match="no formula says"):
        from_sympy(expr)
    assert as_shape([expr, 2 * a, sympy.Integer(3)]) == [None, 2 * parse_dim("a"), 3]


def test_symbols_keep_their_identity():
    own = sympy.Symbol("batch size", positive=True)
    assert from_sympy(2 * own).to_sympy([own]) == 2 * own
    assert from_sympy(sympy.Dummy("n") - sympy.Dummy("n")) != 0
    with pytest.raises(ShapeError, match="takes a SymPy expression"):
        from_sympy("n + 1")
