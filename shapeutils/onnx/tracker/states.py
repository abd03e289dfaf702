"""Finds the context in which a node in the middle of a graph was inferred, without keeping one for each node."""

from __future__ import annotations

from bisect import bisect_left

from shapeutils.onnx.edit.graphs import EditedNode
from shapeutils.onnx.edit.wiring import by_order
from shapeutils.onnx.tracker.effects import State, Trace

_COPIES = 64
"""A copy costs as much as the context is large. So one is made each time that the context has grown by 1/64."""


class States:
    """The state changes only at the entries that have effects. Some of those keep a copy, and the rest are replayed."""

    def __init__(self, first: State) -> None:
        self.traces: dict[EditedNode, Trace] = {}
        self.effectful: list[EditedNode] = []
        """The entries that have a trace, in order."""
        self.final = first.copy()
        self._first = first
        self._saved: dict[EditedNode, State] = {}
        self._unsaved = 0
        self._open: State | None = None
        """The state of the latest walk that did not get to the end. The next edit is often close by."""
        self._open_after: EditedNode | None = None

    def start_again(self, first: State) -> State:
        """Takes another state for the start of the graph, and gives one to walk on with."""
        self._first, self._open, self._open_after = first, first.copy(), None
        return self._open

    def is_past_all(self, entry: EditedNode) -> bool:
        return not self.effectful or self.effectful[-1].order < entry.order

    def before(self, entry: EditedNode | None) -> tuple[State, EditedNode | None]:
        """A state to walk on with, and the entry to infer next: this one, or one with effects on the way to it.

        None stands for the end of the graph.
        """
        effectful = self.effectful
        end = index = bisect_left(effectful, entry.order, key=by_order) if entry else len(effectful)
        while True:
            previous = effectful[index - 1] if index else None
            if self._open and previous is self._open_after:
                break
            if saved := self._saved.get(previous) if previous else self._first:
                self._open, self._open_after, self._unsaved = saved.copy(), previous, 0
                break
            index -= 1
        return self._open, effectful[index] if index < end else entry

    def record(self, entry: EditedNode, trace: Trace | None, state: State) -> None:
        """Takes the trace of an entry that was just inferred in `state`."""
        if trace is None:
            del self.effectful[bisect_left(self.effectful, entry.order, key=by_order)], self.traces[entry]
            self._saved.pop(entry, None)
            return
        if entry not in self.traces:
            self.effectful.insert(bisect_left(self.effectful, entry.order, key=by_order), entry)
        self.traces[entry] = trace
        if state is self._open:
            self._open_after = entry
        self._unsaved += 1
        if entry in self._saved or self._unsaved * _COPIES > len(self.effectful):
            self._saved[entry], self._unsaved = state.copy(), 0

    def drop(self, entries: set[EditedNode]) -> None:
        """Forgets entries that have left the graph, so that their orders mean nothing."""
        if gone := self.traces.keys() & entries:
            self.effectful = [entry for entry in self.effectful if entry not in gone]
            self._open = None
        for entry in gone:
            del self.traces[entry]
            self._saved.pop(entry, None)

    def finish(self, state: State) -> None:
        """Takes the state in which a walk has reached the end of the graph."""
        self.final = state
        if state is self._open:
            self._open = None
