"""Floats that are computed from sizes, followed as quotients for as long as rounding cannot change their integer part.

With p bits of precision (24 in float32), and n/d in lowest terms:

- If d is a power of two, n/d is exact while n, less its factors of two, is at most 2**p.
- One division of exact floats gives fl(n/d), which is off by less than |n|/(d*2**p). A quotient that is no integer is
  at least 1/d from one, so for |n| < 2**p it stays between the same two integers.
- Let e be the greatest power of two up to 1/d, and k < n/d < k + 1. If k + e and k + 1 - e are floats then rounding,
  which is monotonic, stays between them. They are for |n| + d <= 2**(p - 1). So whole numbers may be added to a rounded
  quotient, any number of times, while it and each sum are that small.

Each step adds its limit to the quotient's `margin`, unless it follows from each named size being below 2**24. Most
floats never become a size, so the margin is only assumed, and listed, once `to_ratio` is asked for the quotient.
"""

from __future__ import annotations

from math import gcd, lcm

from shapeutils.context import high, is_data, low, minimum, nonzero, small_enough, within_float_limit
from shapeutils.symbolic import Dim, Facts, Size
from shapeutils.symbolic.dim import parts, remembered
from shapeutils.symbolic.division import exact_quotient
from shapeutils.types import DType
from shapeutils.values.model import Element, Ratio

EXACT_BELOW = 2**24
_LIMITS: dict[int, int] = {DType.FLOAT32: 2**24, DType.FLOAT64: 2**53}
_MAX_DENOMINATOR = 256
_MAX_SCALE = 2**60
"""Keeps clear of overflow and of subnormal numbers."""
_LEAST_ROOM = 2**14
"""A limit is assumed only if all sizes up to this keep to it. Ordinary inputs could break a tighter one."""


def as_ratio(element: Element, below: int = EXACT_BELOW) -> Ratio | None:
    """A size, or a float of few bits such as 0.25 or 1.5, for further arithmetic. A quotient keeps its provisos."""
    if isinstance(element, Ratio):
        return element
    if isinstance(element, int | Dim):
        return Ratio(element)
    if isinstance(element, float) and abs(element) < below:
        numerator, denominator = element.as_integer_ratio()
        if denominator == 1 or (denominator <= _MAX_DENOMINATOR and abs(numerator) <= _MAX_DENOMINATOR):
            return Ratio(numerator, denominator)
    return None


def to_ratio(element: Element, below: int = EXACT_BELOW) -> Ratio | None:
    """The same, for a caller that will state something about it: its provisos are proved, or listed as assumptions."""
    x = as_ratio(element, below)
    if x is None or x.is_certain:
        return x
    return Ratio(*x[:3]) if not is_data(x.margin) and nonzero(x.divisor) and small_enough(x.margin) else None


def derived(numerator: Size, denominator: Size, exact: bool, *operands: Ratio) -> Ratio:
    """A quotient in lowest terms, which keeps the provisos of its operands."""
    margin: Size = 0
    divisor: Size = 1
    for x in operands:
        margin = minimum(margin, x.margin)
        divisor = divisor if x.divisor == divisor else divisor * x.divisor
    common = gcd(_coefficient_gcd(numerator), _coefficient_gcd(denominator))
    return Ratio(numerator // common, denominator // common, exact, margin, divisor)


def _coefficient_gcd(size: Size) -> int:
    """The greatest integer that divides each of its coefficients."""
    terms, const = parts(size)
    return gcd(const, *[k for _, k in terms])


def stored(x: Ratio, dtype: int) -> Ratio | None:
    """The result of a step, once it is a float of this dtype."""
    content = _coefficient_gcd(x.numerator)
    if dtype not in _LIMITS or max(content, _coefficient_gcd(x.denominator)) > _MAX_SCALE:
        return None
    if x.exact:
        return _within(x, x.numerator // (content & -content or 1), _LIMITS[dtype])
    return _within(x, x.numerator, _LIMITS[dtype] - 1)


def _within(x: Ratio, size: Size, limit: Size) -> Ratio | None:
    """`x` with the proviso that `abs(size) <= limit`; None if ordinary inputs would break that."""
    for margin in (limit - size, limit + size):
        if low(margin) >= 0:
            continue
        if _follows_from_small_sizes(margin):
            within_float_limit(margin)
            continue
        terms, const = parts(margin)
        if const <= _LEAST_ROOM * sum([-k for _, k in terms if k < 0]) or high(margin) < 0:
            return None
        x = x._replace(margin=minimum(x.margin, margin))
    return x


@remembered
def _follows_from_small_sizes(margin: Size) -> bool:
    facts = Facts()
    for name in getattr(margin, "names", ()):
        facts.declare(name, 0, EXACT_BELOW - 1)
    return facts.low(margin) >= 0


def add(x: Ratio, y: Ratio) -> Ratio | None:
    if x.exact and y.exact and isinstance(x.denominator, int) and isinstance(y.denominator, int):
        both = lcm(x.denominator, y.denominator)
        return derived(x.numerator * (both // x.denominator) + y.numerator * (both // y.denominator), both, True, x, y)
    rounded, whole = (y, x) if x.is_whole else (x, y)
    if not whole.is_whole:
        return None
    n, d = rounded[:2]
    total = derived(n + whole.numerator * d, d, False, x, y)
    checked = _within(total, n, EXACT_BELOW // 2 - d)
    return checked and _within(checked, n + whole.numerator * d, EXACT_BELOW // 2 - d)


def multiply(x: Ratio, y: Ratio) -> Ratio | None:
    if not (x.exact and y.exact):
        return None
    return derived(x.numerator * y.numerator, x.denominator * y.denominator, True, x, y)


def divide(x: Ratio, y: Ratio) -> Ratio | None:
    sign = 1 if low(y.numerator) >= 0 else -1 if high(y.numerator) <= 0 else 0
    if not (x.exact and y.exact and sign) or y.numerator == 0:
        return None
    n, d = sign * x.numerator * y.denominator, sign * y.numerator
    # Dividing a float by zero does not stop a run.
    proviso = Ratio(0, divisor=1 if low(d) > 0 else d)
    if isinstance(d, Dim) and (whole := exact_quotient(n, d // _coefficient_gcd(d))) is not None:
        n, d = whole, _coefficient_gcd(d)
    elif not proviso.is_certain:
        return None
    result = derived(n, x.denominator * d, False, x, y, proviso)
    return result._replace(exact=isinstance(result.denominator, int) and result.denominator.bit_count() == 1)
