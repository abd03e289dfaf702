"""Arithmetic on single tracked elements. Each function gives None where the result is not certain."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any, cast

from shapeutils.context import decide, high, is_data, low, maximum, may_be_huge, minimum, simplify
from shapeutils.geometry.choice import indicator, select
from shapeutils.symbolic import Condition, Dim, Size, at_least, equal, unequal
from shapeutils.symbolic.dim import from_terms, parts
from shapeutils.types import DType
from shapeutils.values import floats
from shapeutils.values.floats import EXACT_BELOW, as_ratio, derived
from shapeutils.values.floats import to_ratio as to_ratio
from shapeutils.values.model import Element, Ratio

INT_RANGES: dict[int, tuple[int, int]] = {
    **{DType[f"INT{bits}"]: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{DType[f"UINT{bits}"]: (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
FLOATS = frozenset({DType.FLOAT32, DType.FLOAT64})
_COMPARABLE_BELOW = 2**64


def fit(element: Element, dtype: int) -> Element:
    """The result of one step as a tensor of this dtype holds it; None if it would overflow, or round too far."""
    if element is None or dtype == DType.BOOL:
        return element
    if isinstance(element, int | Dim) and dtype in INT_RANGES:
        least, most = INT_RANGES[dtype]
        if isinstance(element, int):
            return element if least <= element <= most else None
        terms, const = parts(element)
        if most >= 2**31 - 1 and max(abs(const), *[abs(k) for _, k in terms]) <= most // 2:
            return element if least < 0 or low(element) >= 0 else None
        return element if least <= low(element) and high(element) <= most else None
    if isinstance(element, Ratio):
        return floats.stored(element, dtype)
    if isinstance(element, float) and dtype == DType.FLOAT32:
        return None if abs(element) > 3e38 else float(struct.unpack("f", struct.pack("f", element))[0])
    return element if dtype in FLOATS else None


def _numeric(
    plain: Callable[[Any, Any], Any], ratios: Callable[[Ratio, Ratio], Ratio | None]
) -> Callable[..., Element]:
    def apply(a: Element, b: Element) -> Element:
        if type(a) is not Ratio and type(b) is not Ratio:
            return plain(a, b)  # type: ignore[no-any-return]
        x, y = as_ratio(a), as_ratio(b)
        return ratios(x, y) if x and y else None

    return apply


def _product(a: Any, b: Any) -> Element:
    """Converters write `x if c else 0` as `c*x`. Its formula is far shorter if it is read as that choice."""
    if type(a) is Dim and type(b) is Dim:
        for flag, other in ((a, b), (b, a)):
            if high(flag) == 1 and low(flag) == 0 and (chosen := select(at_least(flag, 1), other, 0)) is not None:
                return chosen
    return cast("Element", a * b)


def negate(a: Any) -> Element:
    return a._replace(numerator=-a.numerator) if isinstance(a, Ratio) else -a


add = _numeric(operator.add, floats.add)
multiply = _numeric(_product, floats.multiply)
true_divide = _numeric(lambda a, b: a / b if b else None, floats.divide)


def subtract(a: Element, b: Element) -> Element:
    return add(a, negate(b))


def _by_division(b: Size, result: Callable[[], Size]) -> Size | None:
    verdict = decide(unequal(b, 0))
    return simplify(result()) if verdict or (verdict is None and not is_data(b)) else None


def floor_divide(a: Size, b: Size) -> Size | None:
    return _by_division(b, lambda: a // b)


def floor_mod(a: Size, b: Size) -> Size | None:
    return _by_division(b, lambda: a % b)


def truncate_divide(a: Size, b: Size) -> Size | None:
    """The quotient rounded toward zero."""
    if low(b) < 0:
        return truncate_divide(-a, -b) if high(b) <= 0 else None
    if low(a) >= 0:
        return floor_divide(a, b)
    return _by_division(b, lambda: simplify(maximum(a, 0) // b) - simplify(maximum(-a, 0) // b))


def truncate_mod(a: Size, b: Size) -> Size | None:
    quotient = truncate_divide(a, b)
    return None if quotient is None else a - quotient * b


def floor(a: Element) -> Element:
    if isinstance(a, Ratio):
        return derived(a.numerator // a.denominator, 1, True, a)
    return float(math.floor(a)) if isinstance(a, float) and math.isfinite(a) else a


def ceil(a: Element) -> Element:
    return negate(floor(negate(a)))


def round_to_even(a: Element) -> Element:
    if isinstance(a, Ratio) and a.exact:
        # n/d + 1/2 is m/(2*d). Count the even integers up to it, and the odd ones below it.
        m, d = 2 * a.numerator + a.denominator, a.denominator
        return a if d == 1 else derived(m // (4 * d) + (m + 2 * d - 1) // (4 * d), 1, True, a)
    return float(round(a)) if isinstance(a, float) and math.isfinite(a) else None


def exact_root(a: Element) -> Element:
    """The root of a perfect square, such as the side of a square grid of patches."""
    if isinstance(a, Ratio):
        root = exact_root(a.numerator) if a.is_whole else None
        return a._replace(numerator=root) if isinstance(root, int | Dim) else None
    if isinstance(a, int | float):
        return type(a)(math.sqrt(a)) if 0 <= a < EXACT_BELOW and math.isqrt(int(a)) ** 2 == a else None
    if not isinstance(a, Dim) or may_be_huge(a):
        return None
    monomial, k = parts(a)[0][0]
    side = from_terms([(monomial[::2], math.isqrt(abs(k)))])
    return side if side * side == a and low(side) >= 0 else None


def _difference(a: Element, b: Element) -> Size | None:
    """A size with the sign of a - b."""
    if isinstance(a, float) and isinstance(b, float):
        return None if math.isnan(a) or math.isnan(b) else (a > b) - (a < b)
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return a - b
    pair = _exact_pair(a, b)
    if pair is None or not all(map(to_ratio, pair)):
        return None
    x, y = pair
    return x.numerator * y.denominator - y.numerator * x.denominator


def _exact_pair(a: Element, b: Element) -> tuple[Ratio, Ratio] | None:
    x, y = as_ratio(a, _COMPARABLE_BELOW), as_ratio(b, _COMPARABLE_BELOW)
    return (x, y) if x and y and x.exact and y.exact else None


def truth(condition: Condition) -> Element:
    verdict = decide(condition)
    return condition if verdict is None else int(verdict)


def _comparison(relation: Callable[[Size], Condition]) -> Callable[..., Element]:
    return lambda a, b: None if (gap := _difference(a, b)) is None else truth(relation(gap))


is_equal = _comparison(lambda gap: equal(gap, 0))
is_less = _comparison(lambda gap: at_least(-1, gap))
is_at_most = _comparison(lambda gap: at_least(0, gap))
is_greater = _comparison(lambda gap: at_least(gap, 1))
is_at_least = _comparison(lambda gap: at_least(gap, 0))


def _extreme(
    of_sizes: Callable[[Size, Size], Size], of_floats: Callable[[float, float], float]
) -> Callable[..., Element]:
    def apply(a: Element, b: Element) -> Element:
        if isinstance(a, int | Dim) and isinstance(b, int | Dim):
            return of_sizes(a, b)
        if isinstance(a, float) and isinstance(b, float):
            return None if math.isnan(a) or math.isnan(b) else of_floats(a, b)
        if (pair := _exact_pair(a, b)) is None:
            return None
        x, y = pair
        size = of_sizes(x.numerator * y.denominator, y.numerator * x.denominator)
        result = derived(size, x.denominator * y.denominator, True, x, y)
        n, d = result[:2]
        return n / d if isinstance(n, int) and isinstance(d, int) and result.is_certain else result

    return apply


smaller = _extreme(minimum, min)
larger = _extreme(maximum, max)


def absolute(a: Element) -> Element:
    return larger(a, negate(a))


def logical_not(a: Element) -> Element:
    return a.negated() if isinstance(a, Condition) else None if a is None else int(not a)


def logical_and(a: Element, b: Element) -> Element:
    if a == 0 or b == 0:
        return 0
    if isinstance(a, Condition) and isinstance(b, Condition) and a != b:
        x, y = (c.size if c.relation == ">=" else indicator(c) - 1 for c in (a, b))
        return truth(at_least(minimum(x, y), 0))
    return b if a == 1 else a if b == 1 or a == b else None


def logical_or(a: Element, b: Element) -> Element:
    return logical_not(logical_and(logical_not(a), logical_not(b)))


def logical_xor(a: Element, b: Element) -> Element:
    return logical_and(logical_or(a, b), logical_not(logical_and(a, b)))


def choose(condition: Element, a: Element, b: Element) -> Element:
    if not isinstance(condition, Condition):
        return a if condition == 1 or a == b else b if condition == 0 else None
    return select(condition, a, b) if isinstance(a, int | Dim) and isinstance(b, int | Dim) else a if a == b else None


def scale_size(size: Size, scale: Element) -> Size | None:
    """`int(float32(size)*scale)`, where that is the whole part of the exact product."""
    x, y = floats.stored(Ratio(size), DType.FLOAT32), as_ratio(scale)
    product = to_ratio(fit(x and y and floats.multiply(x, y), DType.FLOAT32))
    return None if product is None else product.numerator // product.denominator


def convert(element: Element, source: int, target: int) -> Element:
    """A cast."""
    if element is None or source == target:
        return element
    if target == DType.BOOL:
        return logical_not(is_equal(element, 0.0 if source in FLOATS else 0))
    if isinstance(element, Condition):
        element = indicator(element)
    if target in FLOATS:
        if isinstance(element, Dim):
            return None if may_be_huge(element) else fit(Ratio(element), target)
        if isinstance(element, int):
            return fit(float(element), target) if abs(element) < 2**53 else None
        return fit(element, target)
    if isinstance(element, Ratio):
        certain = to_ratio(element) if target in INT_RANGES else None
        element = certain and truncate_divide(certain.numerator, certain.denominator)
    elif isinstance(element, float):
        element = int(element) if math.isfinite(element) else None
    elif isinstance(element, Dim) and may_be_huge(element) and target in INT_RANGES:
        # A size is taken to fit 32 bits, but data need not.
        narrows = INT_RANGES[target][1] < INT_RANGES.get(source, (0, 0))[1]
        if narrows and not INT_RANGES[target][0] <= low(element) <= high(element) <= INT_RANGES[target][1]:
            return None
    return fit(element, target) if target in INT_RANGES else None
