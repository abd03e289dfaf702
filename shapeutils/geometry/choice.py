"""A size that depends on a condition, as one formula."""

from collections.abc import Callable
from dataclasses import replace

from shapeutils.context import current, decide, is_made_up, maximum, minimum, simplify, supposing
from shapeutils.symbolic import Condition, Facts, Size, at_least, equal


def indicator(condition: Condition) -> Size:
    """1 where the condition holds, and else 0."""
    size = condition.size
    if condition.relation == ">=":
        return minimum(maximum(size + 1, 0), 1)
    differs = minimum(maximum(size, -size), 1)
    return differs if condition.relation == "!=" else 1 - differs


def select(condition: Condition, a: Size, b: Size) -> Size | None:
    """`a` where the condition holds, and else `b`. None if that takes a long formula over data, which helps nobody."""
    verdict = True if a == b else decide(condition)
    if verdict is not None:
        return a if verdict else b
    yes, no = supposing(condition), supposing(condition.negated())
    if yes is None or no is None:
        return b if yes is None else a
    for one, other in ((a, b), (_in_case(yes, a), _in_case(no, b))):
        if yes.decide(equal(one, other)):
            return other
        if no.decide(equal(one, other)):
            return one
        if yes.decide(at_least(one, other)) and no.decide(at_least(other, one)):
            return maximum(one, other)
        if yes.decide(at_least(other, one)) and no.decide(at_least(one, other)):
            return minimum(one, other)
    return None if is_made_up(condition) else simplify(other + _in_case(yes, one - other) * indicator(condition))


def _in_case(facts: Facts, size: Size) -> Size:
    """The form that a size has in one case, if that is defined in the other too. Where a == b, n//a may become n//b."""
    simplified = facts.simplify(size)
    return simplified if current().facts.has_value(simplified) else size


def by_cases(condition: Condition, then: Callable[[], Size], otherwise: Callable[[], Size]) -> Size | None:
    """`select`, with each side worked out under what holds in its case."""
    sides = []
    for case, side in ((condition, then), (condition.negated(), otherwise)):
        if (facts := supposing(case)) is not None:
            with replace(current(), facts=facts).entered():
                sides.append(simplify(side()))
    return select(condition, *sides) if len(sides) == 2 else next(iter(sides), None)
