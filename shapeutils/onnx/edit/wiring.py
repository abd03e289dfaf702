"""The nodes of a graph that is being edited: their order, who writes and reads each value, and what has changed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from shapeutils.engine.graph import Graph, Node
from shapeutils.values.model import Value

GAP = 2**64
"""The distance between the orders of two neighbours at the start, which leaves room for new entries."""
by_order = attrgetter("order")


class Entry:
    """A place in a graph. It stays the same object when its node is replaced."""

    def __init__(self, node: Node, order: int = 0) -> None:
        self.node = node
        self.order = order
        """Grows along the graph. Unlike an index, it need not change when another entry comes or goes."""


_Entry = TypeVar("_Entry", bound=Entry)


class Wiring(Generic[_Entry]):
    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self.writers: dict[str, _Entry] = {}
        self.readers: dict[str, list[_Entry]] = {}
        """An entry is listed once for each time that it reads the value. The empty name is no value."""
        self.edited: set[_Entry] = set()
        """The entries that are new or have another node. Inference empties this and the next two."""
        self.dropped: list[tuple[_Entry, _Entry | None]] = []
        """The entries that were taken out, each with the one that followed it then."""
        self.redefined: set[str] = set()
        """The values that have lost their node, or have a new initializer."""

    def position(self, entry: _Entry) -> int:
        return bisect_left(self.entries, entry.order, key=by_order)

    def put(self, position: int, entry: _Entry) -> None:
        entries = self.entries
        if position == len(entries):
            entry.order = entries[-1].order + GAP if entries else 0
        elif position == 0:
            entry.order = entries[0].order - GAP
        else:
            if entries[position].order - entries[position - 1].order < 2:
                self._spread(position)
            entry.order = (entries[position - 1].order + entries[position].order) // 2
        entries.insert(position, entry)
        self.edited.add(entry)

    def take(self, position: int) -> None:
        entry = self.entries.pop(position)
        self.edited.discard(entry)
        self.dropped.append((entry, self.entries[position] if position < len(self.entries) else None))

    def _spread(self, position: int) -> None:
        """Spaces out the entries from `position` on, as few as will give each a gap of the square root of `GAP`."""
        low, count, step = self.entries[position - 1].order, 1, GAP
        while position + count < len(self.entries):
            if (room := (self.entries[position + count].order - low) // (count + 1)) ** 2 >= GAP:
                step = room
                break
            count *= 2
        for offset, entry in enumerate(self.entries[position : position + count], 1):
            entry.order = low + offset * step


class WiredGraph(Graph):
    """Shows a wiring's nodes as they are now."""

    def __init__(self, entries: Sequence[Entry], outputs: list[str], constants: dict[str, Value]) -> None:
        self._entries = entries
        self.inputs, self.outputs, self.constants, self.notes = [], outputs, constants, {}

    @property
    def nodes(self) -> list[Node]:  # type: ignore[override]
        return [entry.node for entry in self._entries]

    @property
    def size(self) -> int:
        return len(self._entries)

    def rows(self) -> Iterable[Node]:
        return self.nodes
