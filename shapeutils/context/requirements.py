"""What a node demands of the sizes, without which no run succeeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from shapeutils.context.sizes import Shape, decide, is_made_up, simplify, supposing
from shapeutils.context.state import Clause, Context, current
from shapeutils.symbolic import Condition, Size, equal
from shapeutils.symbolic.dim import weight
from shapeutils.symbolic.errors import Contradiction

Message: TypeAlias = str | Callable[[], str]
"""A function where the text holds formulas, which take longer to print than to check."""
MAX_CLAUSES = 64
"""How many requirements one question looks at. Comparing two branches takes the square of it."""


def require(condition: Condition, failure: Message = "") -> None:
    """Learns a condition without which no run succeeds. `failure` is the message if it cannot hold."""
    context = current()
    if condition.relation == ">=" and context.facts.low(condition.size) >= 0:
        return
    try:
        for news in context.facts.learn(condition):
            context.required.setdefault((news,), Clause(context.site, (news,)))
    except Contradiction as error:
        raise Contradiction(_text(failure) or str(error)) from None


def require_any(*conditions: Condition, failure: Message) -> None:
    """Like `require`, for a run that needs just one of the conditions."""
    options = _open_options(conditions)
    if options is None:
        return
    if not options:
        raise Contradiction(_text(failure))
    # Where an empty tensor meets the first condition anyway, as with `n <= 512 or n == 0`, that one says it all.
    if all(o.relation == "==" and o.names <= options[0].names and _implies(o, options[0]) for o in options[1:]):
        require(options[0], failure)
    else:
        context = current()
        context.required.setdefault(options, Clause(context.site, options))


def runtime_requires_any(*conditions: Condition) -> None:
    """Lists a requirement without learning it: for one that the runtime makes and the spec does not."""
    options, context = _open_options(conditions), current()
    if options:
        context.required.setdefault(options, Clause(context.site, options))
    elif options is not None and context.site:
        context.symbols.never_run.setdefault(context.site.node.operator.op, context.site.node.title)


def invalid_if(is_invalid: object, message: str) -> None:
    """Reports a node that onnx refuses, and lets the rule go on, since the fault leaves its shapes as they are."""
    if is_invalid:
        current().node_site.report("invalid", message)


def _open_options(conditions: tuple[Condition, ...]) -> tuple[Condition, ...] | None:
    """The conditions that may hold; None if one is sure to."""
    verdicts = [decide(condition) for condition in conditions]
    if True in verdicts:
        return None
    return tuple(dict.fromkeys([c for c, verdict in zip(conditions, verdicts) if verdict is None]))


def _text(message: Message) -> str:
    return message if isinstance(message, str) else message()


def _implies(a: Condition, b: Condition) -> bool:
    if b.relation != ">=":
        return False
    facts = supposing(a)
    return facts is None or bool(facts.decide(b))


def same(a: Size, b: Size, what: str = "dims") -> Size:
    """Learns that two sizes are equal, and returns the better form."""
    if a == b:
        return a
    require(equal(a, b), lambda: f"{what} differ, {a} and {b}")
    if type(a) is int or type(b) is int:
        return a if type(a) is int else b
    return min(simplify(a), simplify(b), key=lambda size: (is_made_up(size), weight(size)))


def same_shape(a: Shape, b: Shape, what: str = "dims") -> Shape:
    if len(a) != len(b):
        raise Contradiction(f"ranks differ, {len(a)} and {len(b)}")
    return tuple([same(x, y, what) for x, y in zip(a, b)])


def entails(context: Context, options: Sequence[Condition]) -> bool:
    """Whether the requirements of a context cannot be met unless one of the options holds."""
    names = frozenset().union(*[option.names for option in options])
    related = [clause for clause in context.required if any(not names.isdisjoint(c.names) for c in clause)]
    if not related:
        return False
    facts = supposing(*[option.negated() for option in options], facts=context.facts)
    return facts is None or any(all(facts.decide(c) is False for c in clause) for clause in related[:MAX_CLAUSES])
