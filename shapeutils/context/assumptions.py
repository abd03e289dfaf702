"""What is taken to hold of ordinary inputs, and whether the graph itself breaks it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from shapeutils.context.sizes import decide, is_data, supposing
from shapeutils.context.state import Assumption, Clause, Context, current
from shapeutils.symbolic import Condition, Dim, Facts, Size, unequal
from shapeutils.symbolic.dim import is_plain_form, weight
from shapeutils.symbolic.errors import FormulaTooLarge, ShapeError
from shapeutils.symbolic.growth import divides_by_formula, has_remainder, is_ordinarily_positive
from shapeutils.symbolic.solutions import AnyOf, names_of

_MAX_ASSUMED_WEIGHT = 16


def nonzero(size: Size) -> bool:
    """Whether a size >= 0 is proved, or may be assumed, not to be zero. An assumption is listed, but never learned.

    Only for a place where an operator changes meaning at size zero. Ordinary inputs make a remainder zero, and also a
    size like `max(8 - n, 0)`, so nothing is assumed of those.
    """
    if type(size) is int:
        return size != 0
    context = current()
    if context.facts.low(size) > 0 or ((size, "!="),) in context.assumed:
        return True
    return _assume(Condition(size, "!="), _is_ordinary_size)


def may_assume_nonzero(size: Dim) -> bool:
    """What `nonzero` would answer, but nothing is listed."""
    condition = Condition(size, "!=")
    verdict = decide(condition)
    return _may_assume(condition, _is_ordinary_size) if verdict is None else verdict


def _is_ordinary_size(size: Size) -> bool:
    """A long formula of cases may be one that no run meets, and it is too hard to prove that, or to read."""
    is_tangled = isinstance(size, Dim) and not is_plain_form(size) and weight(size) > _MAX_ASSUMED_WEIGHT
    return not is_tangled and is_ordinarily_positive(size)


def small_enough(margin: Size) -> bool:
    """Whether `margin >= 0` is proved, or may be assumed. It is what a size has left to the limit of a float."""
    return _assume(Condition(margin, ">="))


def within_float_limit(margin: Size) -> None:
    """Notes `margin >= 0`, which follows from each named size being below 2**24 and so is no listed assumption."""
    context = current()
    context.symbols.float_limits.setdefault(margin, Clause(context.site, (Condition(margin, ">="),)))


def _assume(condition: Condition, is_ordinary: Callable[[Size], bool] = bool) -> bool:
    context = current()
    verdict = context.facts.decide(condition)
    if verdict is None and _may_assume(condition, is_ordinary):
        context.assumed.setdefault((condition,), Clause(context.site, (condition,)))
        # A later fact may rest on this assumption. If it replaced the symbol, the list would no longer say so.
        for name in context.symbols.origins.keys() & condition.names:
            context.facts.pin(name)
        return True
    return bool(verdict)


def _may_assume(condition: Condition, is_ordinary: Callable[[Size], bool]) -> bool:
    context, size = current(), condition.size
    return _kind(context, condition) in context.may_assume and not is_data(size) and is_ordinary(size)


def is_assumed_nonzero(size: Size) -> bool:
    return (unequal(size, 0),) in current().assumed


def refuted(context: Context, *cases: Facts | None, of_bodies: Sequence[AnyOf] = ()) -> frozenset[Assumption]:
    """The kinds of assumption that no successful run can meet: by the context's facts, or by those of one of the cases.

    None is a case that the facts rule out. They may rest on any assumption, so it refutes them all. `of_bodies` are
    the requirements of the loop bodies that are assumed to run.
    """
    if not (assumed := [condition for (condition,) in context.assumed]):
        return frozenset()
    broken = [c for facts in (context.facts, *cases) for c in assumed if facts is None or facts.decide(c) is False]
    # Sizes that only grow can all be positive at once, but max(a - b, 0) and max(b - a, 0) cannot.
    rivals = [c for c in assumed if isinstance(c.size, Dim) and (c.size._mixed or not is_plain_form(c.size))]
    if len(rivals) > 1 and not broken and _are_contradictory(context.facts, rivals):
        broken = rivals
    # `n == 2*(n//3)` rules out `n//3 != 0`, but that shows only if the assumption is learned first.
    for condition in assumed if not broken else ():
        if (relations := context.facts.relations_within(condition.names)) and _are_contradictory(
            Facts(), [condition, *relations]
        ):
            broken.append(condition)
    broken = broken or _ruled_out_by_one_clause(context, assumed) or _not_met_by_a_search(context, assumed, of_bodies)
    return frozenset([_kind(context, c) for c in broken])


def _ruled_out_by_one_clause(context: Context, assumed: list[Condition]) -> list[Condition]:
    """The assumptions that a single requirement contradicts.

    The facts miss these: they hold no choice such as `n == 1 or n == 2`, and after `n//2 == n` they lack `n//2`.
    """
    by_names: defaultdict[frozenset[str], list[Condition]] = defaultdict(list)
    for condition in assumed:
        by_names[condition.names].append(condition)
    return [
        condition
        for options in context.required
        if options[0].relation == "==" or len(options) > 1
        if all(option.names == options[0].names for option in options)
        for condition in by_names.get(options[0].names, ())
        if all(_are_contradictory(Facts(), [condition, option]) for option in options)
    ]


def _not_met_by_a_search(context: Context, assumed: list[Condition], of_bodies: Sequence[AnyOf]) -> list[Condition]:
    """The assumptions for which no sizes are found that also meet a requirement of which proofs say little.

    That is one such as `n % (4*(n//2)) == 0` or `n == 4*(n//2)`, one of a loop body, or any beside an assumption such
    as `n != n//3`. It is safe to give an assumption up without proof.
    """
    doubted = names_of([condition for condition in assumed if _is_tangled_difference(condition.size)])
    hard = [*of_bodies]
    for options in context.required:
        if _is_hard(options[0]) or (doubted and not doubted.isdisjoint(names_of(options))):
            hard.append(options)
    linked = frozenset().union(*map(names_of, hard))
    if among := [condition for condition in assumed if not linked.isdisjoint(condition.names)]:
        from shapeutils.symbolic.search import small_sizes

        try:
            small_sizes(sorted(linked | names_of(among)), [*hard, *[[condition] for condition in among]])
        except ShapeError:
            return among
    return []


def _is_hard(requirement: Condition) -> bool:
    size = requirement.size
    is_odd_equation = requirement.relation == "==" and _is_tangled_difference(size) and not has_remainder(size)
    return is_odd_equation or divides_by_formula(size)


def _is_tangled_difference(size: Size) -> bool:
    return isinstance(size, Dim) and size._mixed and not is_plain_form(size)


def _kind(context: Context, assumption: Condition) -> Assumption:
    if assumption.relation == ">=":
        return Assumption.SMALL
    is_over_inputs = context.symbols.origins.keys().isdisjoint(assumption.names)
    return Assumption.NONEMPTY if is_over_inputs else Assumption.NONEMPTY_MADE_UP


def _are_contradictory(facts: Facts, conditions: Iterable[Condition]) -> bool:
    with suppress(FormulaTooLarge):
        return supposing(*conditions, facts=facts) is None
    return False
