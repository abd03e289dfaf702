"""Public names for made-up symbols that never get a second meaning.

A name stands for one size of one computation. It lasts until a value upstream of that computation is redefined, and is
never given out again. To notice that, the values upstream of each named symbol are watched.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from shapeutils.engine.scope import GraphPath

ValueId: TypeAlias = tuple[GraphPath, str]


class Meaning(NamedTuple):
    key: Hashable
    """Says which size of which computation it is."""
    sources: list[ValueId]


class Watch(NamedTuple):
    number: int
    """A serial number, since a key that is redefined gets a new watch."""
    dependents: list[tuple[Hashable, int]]
    name: str | None = None
    """The public name of the symbol, or None for a watch on a value."""


class SymbolNames:
    def __init__(self) -> None:
        self.holders: dict[str, str] = {}
        """Every name ever given out, with the engine's name for the symbol that last had it."""
        self.elements: list[str] = []
        """The names that were given to elements of tensors."""
        self._watches: dict[Hashable, Watch] = {}
        self._count = 0
        self._next = {"unk": 0, "value": 0}

    def get(self, meaning: Meaning) -> str | None:
        watch = self._watches.get(meaning.key)
        return watch.name if watch else None

    def unused(self, stem: str, taken: Container[str]) -> str:
        while (name := f"{stem}_{self._next[stem]}") in self.holders or name in taken:
            self._next[stem] += 1
        return name

    def give(self, name: str, meaning: Meaning, sources_of: Callable[[ValueId], Iterable[ValueId]]) -> None:
        pending: list[tuple[Hashable, Iterable[ValueId]]] = [(meaning.key, meaning.sources)]
        self._watch(meaning.key, name)
        while pending:
            key, sources = pending.pop()
            for source in sources:
                if source not in self._watches:
                    self._watch(source)
                    pending.append((source, sources_of(source)))
                self._watches[source].dependents.append((key, self._watches[key].number))

    def _watch(self, key: Hashable, name: str | None = None) -> None:
        self._count += 1
        self._watches[key] = Watch(self._count, [], name)

    def redefine(self, values: Iterable[ValueId]) -> dict[Hashable, Watch]:
        """Ends the names downstream of these values. `restore` takes what it returns."""
        watches = self._watches
        ended: dict[Hashable, Watch] = {value: watches.pop(value) for value in values if value in watches}
        pending = list(ended.values())
        while pending:
            for key, number in pending.pop().dependents:
                if key in watches and watches[key].number == number:
                    pending.append(ended.setdefault(key, watches.pop(key)))
        return ended

    def restore(self, values: Iterable[ValueId], ended: dict[Hashable, Watch]) -> None:
        """For an edit that is undone: the names that were given since end, and the old ones are back."""
        self.redefine([*values, *ended])  # type: ignore[list-item]
        self._watches.update(ended)
