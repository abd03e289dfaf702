"""What inferring a node adds to the context, besides its outputs: facts, clauses and made-up symbols."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple

from shapeutils.context import Context, Origin, Symbols
from shapeutils.engine.normalize import Normalizer


class Effect(NamedTuple):
    """One addition to the context, without the node that made it. Contexts with the same effects are the same."""

    kind: str
    what: Hashable
    sizes: frozenset[str]
    """The names of the sizes that it is about."""


@dataclass
class Trace:
    """The effects of one node, and its rows in the tables of the context."""

    effects: list[Effect] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    required: dict[Any, Any] = field(default_factory=dict)
    assumed: dict[Any, Any] = field(default_factory=dict)


class Namer:
    """Gives a node the symbols that it had before, so that inferring it again changes no value. Others are new."""

    def __init__(self) -> None:
        self._numbers = {True: count(), False: count()}
        self._offered: dict[bool, list[str]] = {}

    def offer(self, trace: Trace | None) -> None:
        self._offered = {}
        for name, origin in reversed(trace.origins.items()) if trace else ():
            self._offered.setdefault(origin.is_size, []).append(name)

    def name(self, is_size: bool) -> str:
        offered = self._offered.get(is_size)
        return offered.pop() if offered else f"{'unk' if is_size else 'value'}_{next(self._numbers[is_size])}"


class _NamedSymbols(Symbols):
    __slots__ = ("namer",)  # no table, so it stays out of `vars` and is not copied
    namer: Namer

    def add(self, origin: Origin) -> str:
        while (name := self.namer.name(origin.is_size)) in self.taken:
            pass
        self.origins[name] = origin
        if not origin.is_size:
            self.elements.add(name)
        return name


class State:
    """All that a node's inference depends on, apart from its inputs."""

    def __init__(self, context: Context, namer: Namer, like: Normalizer | None = None) -> None:
        symbols = context.symbols = _NamedSymbols(**vars(context.symbols))
        symbols.namer = self._namer = namer
        self.context = context
        self.normalizer = like.copy(context) if like else Normalizer(context)

    def copy(self) -> State:
        return State(self.context.copy(), self._namer, self.normalizer)

    def _tables(self) -> tuple[dict[Any, Any], ...]:
        context, normalizer = self.context, self.normalizer
        return context.symbols.origins, context.required, context.assumed, normalizer.aliases, normalizer.declared

    def mark(self) -> tuple[Any, ...]:
        return self.context.facts.history, *map(len, self._tables())

    def since(self, mark: tuple[Any, ...]) -> Trace | None:
        """What was added after a `mark`; None if nothing was."""
        facts, (history, *lengths) = self.context.facts, mark
        if facts.history is history and lengths == [*map(len, self._tables())]:
            return None
        origins, required, assumed, aliases, declared = map(_rows_from, self._tables(), lengths)
        effects = [Effect("fact", fact, fact.names) for fact in facts.learned_since(history)]
        for kind, clauses in ("required", required), ("assumed", assumed):
            effects += [Effect(kind, key, frozenset().union(*[option.names for option in key])) for key in clauses]
        for kind, table in ("alias", aliases), ("declared", declared):
            effects += [
                Effect(kind, (key, size), key.names.union(getattr(size, "names", ()))) for key, size in table.items()
            ]
        for name, origin in origins.items():
            what = name, facts.declared(name), name in self.context.symbols.counters
            effects.append(Effect("symbol", what, frozenset([name, *getattr(origin.limit, "names", ())])))
        return Trace(effects, origins, required, assumed)

    def fill_tables(self, traces: Iterable[Trace]) -> None:
        """Has the tables name the nodes that make these effects now, in their order."""
        origins, required, assumed, *_ = self._tables()
        for table in origins, required, assumed:
            table.clear()
        for trace in traces:
            origins.update(trace.origins)
            required.update(trace.required)
            assumed.update(trace.assumed)


def _rows_from(table: Mapping[Any, Any], start: int) -> dict[Any, Any]:
    return dict([*islice(reversed(table.items()), len(table) - start)][::-1])  # type: ignore[call-overload]


class Difference:
    """How the context of a walk over the edited graph differs from the one that was there before the edit."""

    def __init__(self) -> None:
        self._surplus: dict[Effect, int] = {}
        self._parents: dict[str, str] = {}
        """A union-find forest of the sizes that some effect has ever tied together."""
        self.disturbed: set[str] = set()
        """The roots of the sizes about which the two contexts may know different things."""

    def __bool__(self) -> bool:
        return bool(self._surplus)

    def clear(self) -> None:
        self._surplus.clear()
        self.disturbed.clear()

    def note(self, old: list[Effect], new: list[Effect]) -> None:
        if old == new:
            return
        self.tie(new)
        for effects, sign in (old, -1), (new, 1):
            for effect in effects:
                if surplus := self._surplus.pop(effect, 0) + sign:
                    self._surplus[effect] = surplus
        # A symbol that comes or goes shows in the values that mention it. One that gets other bounds does not.
        redeclared = _symbols(old) & _symbols(new)
        for effect in {*old} ^ {*new}:
            if effect.kind != "symbol" or _symbols([effect]) <= redeclared:
                self.disturbed.update(map(self._root, effect.sizes))
        if not self._surplus:
            self.disturbed.clear()

    def tie(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            if len(roots := {*map(self._root, effect.sizes)}) > 1:
                root = min(roots)
                self._parents.update(dict.fromkeys(roots - {root}, root))
                if not roots.isdisjoint(self.disturbed):
                    self.disturbed.add(root)

    def bears_on(self, sizes: Iterable[str]) -> bool:
        return not self.disturbed.isdisjoint(map(self._root, sizes))

    def _root(self, name: str) -> str:
        parents = self._parents
        while (parent := parents.get(name)) is not None:
            parents[name] = parents.get(parent, parent)
            name = parents[name]
        return name


def _symbols(effects: Iterable[Effect]) -> set[str]:
    return {effect.what[0] for effect in effects if effect.kind == "symbol"}  # type: ignore[index]
