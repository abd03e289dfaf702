"""Comparisons between sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from shapeutils.symbolic.dim import Dim, Size, formula, from_terms, parts, weight


class Condition(NamedTuple):
    """`size` compared with zero."""

    size: Size
    """The size that is compared with zero."""
    relation: Literal[">=", "==", "!="]
    """How it compares with zero."""

    @property
    def names(self) -> frozenset[str]:
        """The names of the sizes that it mentions."""
        return self.size.names if isinstance(self.size, Dim) else frozenset()

    def negated(self) -> Condition:
        """The condition that holds exactly where this one does not."""
        if self.relation == ">=":
            return Condition(-1 - self.size, ">=")
        return Condition(self.size, "!=" if self.relation == "==" else "==")

    def holds(self, sizes: Mapping[str, Size]) -> bool | None:
        """Its truth at the given sizes; None if one is missing."""
        value = self.size.evaluate(sizes) if isinstance(self.size, Dim) else self.size
        if isinstance(value, Dim):
            return None
        return value >= 0 if self.relation == ">=" else (value == 0) == (self.relation == "==")

    def __str__(self) -> str:
        terms, const = parts(self.size)
        left = from_terms([(monomial, k) for monomial, k in terms if k > 0])
        right = left - self.size + const
        flipped = "<=" if self.relation == ">=" else self.relation
        if isinstance(left, int) or (not isinstance(right, int) and weight(right) < weight(left)):
            plain = f"{formula(right)} {flipped} {formula(left + const)}"
        else:
            plain = f"{formula(left)} {self.relation} {formula(right - const)}"
        if self.relation != ">=":
            for side in (self.size, -self.size):
                for value in (0, -parts(side)[1]):
                    text = formula(side + value)
                    if " % " in text and text[0] != "-" and len(text) < len(plain):
                        return f"{text} {self.relation} {value}"
        return plain


def at_least(a: Size, b: Size) -> Condition:
    """The condition `a >= b`."""
    return Condition(a - b, ">=")


def equal(a: Size, b: Size) -> Condition:
    """The condition `a == b`."""
    return Condition(a - b, "==")


def unequal(a: Size, b: Size) -> Condition:
    """The condition `a != b`."""
    return Condition(a - b, "!=")


RELATIONS: Mapping[str, Callable[[Size, Size], Condition]] = {
    "==": equal,
    "!=": unequal,
    "<": lambda a, b: at_least(b, a + 1),
    "<=": lambda a, b: at_least(b, a),
    ">": lambda a, b: at_least(a, b + 1),
    ">=": at_least,
}
