"""The nodes of a graph that is being edited: their order, who writes and reads each value, and what has changed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from shapeutils.engine.graph import Graph, Node
from shapeutils.values.model import Value

if TYPE_CHECKING:
    from shapeutils.onnx.edit.graphs import EditedNode

GAP = 2**64
"""The distance between the orders of two neighbours at the start, which leaves room for new entries."""
by_order = attrgetter("order")


class Wiring:
    def __init__(self) -> None:
        self.entries: list[EditedNode] = []
        self.writers: dict[str, EditedNode] = {}
        self.readers: dict[str, list[EditedNode]] = {}
        """An entry is listed once for each time that it reads the value. The empty name is no value."""
        self.edited: set[EditedNode] = set()
        """The entries that are new or have another node. Inference empties this and the next two."""
        self.dropped: list[tuple[EditedNode, EditedNode | None]] = []
        """The entries that were taken out, each with the one that followed it then."""
        self.redefined: set[str] = set()
        """The values that have lost their node, or have a new initializer."""

    def position(self, entry: EditedNode) -> int:
        return bisect_left(self.entries, entry.order, key=by_order)

    def put(self, position: int, entry: EditedNode) -> None:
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

    def __init__(self, entries: Sequence[EditedNode], outputs: list[str], constants: dict[str, Value]) -> None:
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
