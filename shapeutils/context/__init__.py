"""What a rule may ask and tell about sizes.

Rules are plain functions of their inputs. The functions here reach the scope that is being inferred through a context
variable, so that no rule has to pass it along.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

from shapeutils.symbolic import Condition, Dim, Facts, Size, equal, unequal
from shapeutils.symbolic.bounds import Bound
from shapeutils.symbolic.dim import is_plain_form, weight
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge
from shapeutils.symbolic.growth import is_ordinarily_positive

Shape: TypeAlias = tuple[Size, ...]
PartialShape: TypeAlias = tuple[Size | None, ...]
"""A shape in which the engine makes up a symbol for each None."""
Message: TypeAlias = str | Callable[[], str]
"""A function where the text holds formulas, which take longer to print than to check."""
Cause: TypeAlias = Literal["data", "ambiguous", "gap"]
Assumption: TypeAlias = Literal["nonempty", "nonempty made-up", "small"]
"""The kinds: a size is not zero; the same for one with a made-up symbol; a size is small enough for a float."""
Dispute: TypeAlias = Literal["fails", "misinfers", "miscounts", "miscasts"]
"""What the runtime does with a node: it refuses or breaks it; it infers a wrong shape; it does so from fixed sizes
only; or it takes the output for a copy of the input, which matters if a Cast makes an integer of it again."""
_MAX_ASSUMED_WEIGHT = 16
_Result = TypeVar("_Result")


class Origin(NamedTuple):
    """Where a made-up symbol comes from."""

    site: Any
    reason: object
    """A cause; the names of the symbols that it stands for; or the input values whose contents or rank hide it."""
    is_size: bool
    """False for an element of a tensor, which may be negative and never appears in a shape."""
    limit: Dim | None
    """An upper bound that is a formula."""


class Clause(NamedTuple):
    """At least one of these conditions holds."""

    site: Any
    options: tuple[Condition, ...]


@dataclass
class Symbols:
    """The symbols made up during one analysis."""

    taken: set[str] = field(default_factory=set)
    origins: dict[str, Origin] = field(default_factory=dict)
    elements: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    """The elements that count a loop's trips. Like sizes, they are taken to survive a cast to int32 or float32."""
    disputed: set[tuple[object, Dispute]] = field(default_factory=set)
    """The operators for which `disputed` was called, and why."""
    watched: set[tuple[Any, ...]] = field(default_factory=set)
    """What `watch` was given, each time after the node's operator."""
    float_limits: dict[Size, Clause] = field(default_factory=dict)
    """See `within_float_limit`."""

    def add(self, origin: Origin) -> str:
        prefix = "unk" if origin.is_size else "value"
        number = len(self.origins) - len(self.elements) if origin.is_size else len(self.elements)
        while (name := f"{prefix}_{number}") in self.taken or name in self.origins:
            number += 1
        self.origins[name] = origin
        if not origin.is_size:
            self.elements.add(name)
        return name


@dataclass
class Context:
    """One scope: the main graph, a branch, or one pass over a loop body."""

    facts: Facts = field(default_factory=lambda: Facts(operands_broadcast=True))
    symbols: Symbols = field(default_factory=Symbols)
    may_assume: frozenset[Assumption] = frozenset(get_args(Assumption))
    required: dict[tuple[Condition, ...], Clause] = field(default_factory=dict)
    assumed: dict[tuple[Condition, ...], Clause] = field(default_factory=dict)
    site: Any = None
    """The node that is being inferred; only the engine looks inside."""

    def fork(self) -> Context:
        return Context(self.facts.fork(), self.symbols, self.may_assume, site=self.site)

    def copy(self) -> Context:
        """A context that goes on from here with nothing shared."""
        symbols = Symbols(*map(copy, vars(self.symbols).values()))
        return Context(self.facts.copy(), symbols, self.may_assume, dict(self.required), dict(self.assumed))

    def refuted(self, *cases: Facts | None) -> frozenset[Assumption]:
        """The kinds of assumption that no successful run can meet: by these facts, or by those of one of the cases.

        None is a case that the facts rule out. They may rest on any assumption, so it refutes them all.
        """
        assumed = [condition for (condition,) in self.assumed]
        broken = [c for facts in (self.facts, *cases) for c in assumed if facts is None or facts.decide(c) is False]
        # Sizes that only grow can all be positive at once, but max(a - b, 0) and max(b - a, 0) cannot.
        rivals = [c for c in assumed if isinstance(c.size, Dim) and (c.size._mixed or not is_plain_form(c.size))]
        if len(rivals) > 1 and not broken and _are_contradictory(self.facts.fork(), rivals):
            broken = rivals
        # `n == 2*(n//3)` rules out `n//3 != 0`, but that shows only if the assumption is learned first.
        for condition in assumed if not broken else ():
            if (relations := self.facts.relations_within(condition.names)) and _are_contradictory(
                Facts(), [condition, *relations]
            ):
                broken.append(condition)
        return frozenset(map(self.kind_of, broken or self._ruled_out_by_one_clause(assumed)))

    def _ruled_out_by_one_clause(self, assumed: list[Condition]) -> list[Condition]:
        """What the facts do not show: `n == 1 or n == 2` is no fact, and `n//2 == n` has replaced `n//2` in them."""
        by_names: defaultdict[frozenset[str], list[Condition]] = defaultdict(list)
        for condition in assumed:
            by_names[condition.names].append(condition)
        return [
            condition
            for options in (self.required if assumed else ())
            if options[0].relation == "==" or len(options) > 1
            if all(option.names == options[0].names for option in options)
            for condition in by_names.get(options[0].names, ())
            if all(_are_contradictory(Facts(), [condition, option]) for option in options)
        ]

    def kind_of(self, assumption: Condition) -> Assumption:
        if assumption.relation == ">=":
            return "small"
        return "nonempty" if self.symbols.origins.keys().isdisjoint(assumption.names) else "nonempty made-up"

    def demand(self, clauses: Iterable[Clause]) -> None:
        """`require`, for single conditions that other nodes than the current one call for."""
        for site, (condition,) in clauses:
            for news in self.facts.learn(condition):
                self.required.setdefault((news,), Clause(site, (news,)))

    def make_up(self, reason: object, low: Size | Bound, high: Size | Bound, *, is_size: bool) -> Dim:
        facts = self.facts
        least = low if isinstance(low, float) else facts.low(low)
        most = high if isinstance(high, float) else facts.high(high)
        limit = high if isinstance(high, Dim) else None
        name = self.symbols.add(Origin(self.site, reason, is_size, limit))
        return facts.declare(name, max(least, 0) if is_size else least, most, tier=1 if is_size else 2, limit=limit)

    def entered(self) -> _Entered:
        """Makes this the current context for the length of a `with` block."""
        return _Entered(self)

    def run(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Makes a call with this as the current context, which is quicker than `entered`."""
        token = _current.set(self)
        try:
            return function(*args)
        finally:
            _current.reset(token)


def _are_contradictory(facts: Facts, conditions: Iterable[Condition]) -> bool:
    try:
        for condition in conditions:
            facts.learn(condition)
    except (Contradiction, FormulaTooLarge) as error:
        return isinstance(error, Contradiction)
    return False


class _Entered:
    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = _current.set(self._context)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Context] = ContextVar("shapeutils context")
current = _current.get


def simplify(size: Size) -> Size:
    return size if type(size) is int else current().facts.simplify(size)


def minimum(a: Size, b: Size) -> Size:
    if type(a) is int and type(b) is int:
        return min(a, b)
    return current().facts.minimum(a, b)


def maximum(a: Size, b: Size) -> Size:
    if type(a) is int and type(b) is int:
        return max(a, b)
    return current().facts.maximum(a, b)


def ceil_div(a: Size, b: Size) -> Size:
    """ceil(a/b) for a positive b."""
    return (a + (b - 1)) // b


def low(size: Size) -> Bound:
    """A proved lower bound, or minus infinity."""
    return size if type(size) is int else current().facts.low(size)


def high(size: Size) -> Bound:
    """A proved upper bound, or infinity."""
    return size if type(size) is int else current().facts.high(size)


def decide(condition: Condition) -> bool | None:
    return current().facts.decide(condition)


def is_made_up(size: Size | Condition) -> bool:
    return not isinstance(size, int) and not current().symbols.origins.keys().isdisjoint(size.names)


def is_data(size: Size) -> bool:
    """Whether it depends on an element of a tensor that is no known size."""
    return isinstance(size, Dim) and not current().symbols.elements.isdisjoint(size.names)


def may_be_huge(size: Dim) -> bool:
    symbols = current().symbols
    return not (size.names & symbols.elements) <= symbols.counters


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
    if options := _open_options(conditions):
        context = current()
        context.required.setdefault(options, Clause(context.site, options))


def invalid_if(is_invalid: object, message: str) -> None:
    """Reports a node that onnx refuses, and lets the rule go on, since the fault leaves its shapes as they are."""
    if is_invalid:
        current().site.scope.report("invalid", message)


def disputed(how: Dispute) -> None:
    """Notes that the runtime would get this node wrong while it loads the model, if it knew the input's shape."""
    context = current()
    context.symbols.disputed.add((context.site.node.operator, how))


def watch(*operands: object) -> None:
    """Notes a node that the runtime may get wrong, where that depends on the nodes around it or on later facts."""
    context = current()
    context.symbols.watched.add((context.site.node.operator, *operands))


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
    return context.kind_of(condition) in context.may_assume and not is_data(size) and is_ordinary(size)


def is_assumed_nonzero(size: Size) -> bool:
    return (unequal(size, 0),) in current().assumed


def unknown(reason: object = "gap", low: Size = 0, high: Size | float = inf) -> Dim:
    """A new symbol for a size. `reason` is its cause, or the input whose contents or rank hide the size."""
    return current().make_up(reason, low, high, is_size=True)


def unknown_element(reason: object = "gap", low: Size | float = -inf, high: Size | float = inf) -> Dim:
    """A new symbol for an integer that is no dim of any tensor, such as a count of trips."""
    return current().make_up(reason, low, high, is_size=False)


def supposing(condition: Condition) -> Facts | None:
    """The facts with one more; None if it cannot hold."""
    facts = current().facts.fork()
    try:
        facts.learn(condition)
    except Contradiction:
        return None
    return facts
