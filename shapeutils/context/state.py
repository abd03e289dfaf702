"""The facts, clauses and made-up symbols of one scope, and which scope is the current one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

from shapeutils.symbolic import Condition, Dim, Facts, Size
from shapeutils.symbolic.bounds import Bound

if TYPE_CHECKING:
    from shapeutils.engine.scope import Site

Cause: TypeAlias = Literal["data", "ambiguous", "gap"]
_Result = TypeVar("_Result")


class Assumption(Enum):
    """The kinds of assumption. If a graph breaks one assumption, none of its kind is made."""

    NONEMPTY = auto()
    """A formula over the input sizes is not zero."""
    NONEMPTY_MADE_UP = auto()
    """A size with a made-up symbol is not zero."""
    SMALL = auto()
    """A size is small enough for a float to hold it exactly."""


class Origin(NamedTuple):
    """Where a made-up symbol comes from."""

    site: Site | None
    reason: object
    """A cause; the names of the symbols that it stands for; or the input values whose contents or rank hide it."""
    is_size: bool
    """False for an element of a tensor, which may be negative and never appears in a shape."""
    limit: Dim | None
    """An upper bound that is a formula."""


class Clause(NamedTuple):
    """At least one of these conditions holds."""

    site: Site | None
    options: tuple[Condition, ...]


_numbers = count(1_000_000)
"""It starts above the numbers that an analysis gives to its symbols."""


def unique_names(prefix: str = "unk") -> Iterator[str]:
    """Names for made-up symbols, of which none comes twice in this process."""
    return (f"{prefix}_{number}" for number in _numbers)


@dataclass
class Symbols:
    """The symbols made up during one analysis."""

    taken: set[str] = field(default_factory=set)
    origins: dict[str, Origin] = field(default_factory=dict)
    elements: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    """The elements that count a loop's trips. Like sizes, they are taken to survive a cast to int32 or float32."""
    applications: dict[str, dict[object, Any]] = field(default_factory=dict)
    """What operators record of their own calls, by their names. Copies may share it. `onnx/quirks` reads it."""
    float_limits: dict[Size, Clause] = field(default_factory=dict)
    """See `within_float_limit`."""
    never_run: dict[str, str] = field(default_factory=dict)
    """By operator, the title of a node that the spec allows and the runtime refuses at any sizes."""
    is_shared: bool = False
    """Whether a caller may mix these symbols with those from elsewhere, so that they need `unique_names`."""

    def add(self, origin: Origin) -> str:
        prefix = "unk" if origin.is_size else "value"
        number = len(self.origins) - len(self.elements) if origin.is_size else len(self.elements)
        names = unique_names(prefix) if self.is_shared else (f"{prefix}_{n}" for n in count(number))
        name = next(name for name in names if name not in self.taken and name not in self.origins)
        self.origins[name] = origin
        if not origin.is_size:
            self.elements.add(name)
        return name


@dataclass
class Context:
    """One scope: the main graph, a branch, or one pass over a loop body."""

    facts: Facts = field(default_factory=lambda: Facts(operands_broadcast=True))
    symbols: Symbols = field(default_factory=Symbols)
    may_assume: frozenset[Assumption] = frozenset(Assumption)
    required: dict[tuple[Condition, ...], Clause] = field(default_factory=dict)
    assumed: dict[tuple[Condition, ...], Clause] = field(default_factory=dict)
    site: Site | None = None
    """The node that is being inferred; None while the inputs of the main graph are read."""

    @property
    def node_site(self) -> Site:
        """`site`, for code that runs only while a node is inferred."""
        assert self.site is not None
        return self.site

    def fork(self) -> Context:
        return Context(self.facts.fork(), self.symbols, self.may_assume, site=self.site)

    def copy(self) -> Context:
        """A context that goes on from here with nothing shared."""
        symbols = Symbols(*map(copy, vars(self.symbols).values()))
        return Context(self.facts.copy(), symbols, self.may_assume, dict(self.required), dict(self.assumed))

    def under(self, cases: Iterable[Clause], given_up: frozenset[Assumption]) -> Context:
        """Readies a new context for a pass that demands the `cases`, and makes no assumption of some kinds."""
        self.may_assume -= given_up
        self.demand(cases)
        return self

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


class _Entered:
    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = _current.set(self._context)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Context] = ContextVar("shapeutils context")
current = _current.get
