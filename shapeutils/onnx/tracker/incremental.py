"""Keeps the inference of a graph equal to a fresh one while the graph is edited.

A node's result depends on its inputs and on the effects of the nodes before it. Most nodes have no effect, so a walk
jumps from each changed value to its readers. Where the effects differ from the old ones, it goes on node by node until
they are the same again, as when a requirement has only moved to a later node. On that stretch it infers the nodes that
have effects, and those whose sizes the difference bears on.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from shapeutils.context import Clause
from shapeutils.engine.budget import Budget
from shapeutils.engine.driver import refuted_in, worth_a_split
from shapeutils.engine.findings import Problem
from shapeutils.engine.graph import Node
from shapeutils.engine.inputs import Start
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.scope import Scope
from shapeutils.onnx.edit.graphs import EditedNode
from shapeutils.onnx.edit.wiring import WiredGraph, Wiring, by_order
from shapeutils.onnx.tracker.effects import Difference, Effect, Namer, State, Trace
from shapeutils.onnx.tracker.states import States
from shapeutils.values.model import Value, sizes_in

_FEW_ASSUMPTIONS = 64
"""Up to this many assumptions are checked after every edit. With n more, they are checked after every nth edit."""


class _EditedScope(Scope):
    def computed(self) -> Iterable[tuple[str, Value]]:
        return [(name, self.values[name]) for node in self.graph.nodes for name in node.outputs if name]


class Incremental:
    """The wiring's nodes must be sorted, with every input defined. After an exception it is of no more use."""

    def __init__(self, wiring: Wiring, graph: WiredGraph, start: Start) -> None:
        self.scope: Scope = _EditedScope(graph, start.context())
        self._interpreter = Interpreter(self.scope)
        self.start = start
        self.born_with: dict[str, Iterable[str]] = {}
        """For each made-up symbol, all those of its node."""
        self.changed: set[EditedNode | str] | None = None
        """If it is a set, it collects the entries that were inferred or dropped, and the names of changed inputs."""
        self.subscopes: dict[EditedNode, dict[tuple[str, str], Scope]] = {}
        self._wiring = wiring
        self._namer, self._difference = Namer(), Difference()
        self._problems: dict[EditedNode, list[Problem]] = {}
        self._marked: dict[EditedNode, Node] = {}
        """The nodes that stand in the scope's `calls` or `trusted`."""
        self._rank_choices: dict[EditedNode, Clause] = {}
        self._makers: dict[tuple[Any, ...], tuple[EditedNode, Sequence[Value]]] = {}
        """By operator and input names, the first node to make up symbols. Later nodes like it share its results."""
        self._made: dict[EditedNode, tuple[Any, ...]] = {}
        self._dirty: set[EditedNode] = set()
        self._heap: list[tuple[int, EditedNode]] = []
        self._lost: dict[EditedNode | None, list[Effect]] = {}
        """The effects of dropped entries, by the entry that follows them."""
        self._inputs = Trace()
        self._inputs_changed = self._has_late_inputs = self._tables_are_stale = self.is_refuted = False
        self._unchecked: int | None = None
        """None if the assumptions have been checked since the last effect; else the number of edits since then."""
        self.scope.values.update(graph.constants)
        self._states = States(self._enter())
        self._use(self._states.final)
        self._infer_all()
        self._check_assumptions(at_once=True)

    @property
    def problems(self) -> list[Problem]:
        return [problem for entry in sorted(self._problems, key=by_order) for problem in self._problems[entry]]

    @property
    def is_one_pass(self) -> bool:
        """Whether `scope` is what the driver gives, which may split cases or give up an assumption."""
        choices = self._rank_choices.values()
        read = {x for entry in self._rank_choices for x in entry.node.outputs if self._wiring.readers.get(x)}
        return not (self.is_refuted or worth_a_split(choices, self.scope.context, read))

    @property
    def has_unchecked_assumptions(self) -> bool:
        return self._unchecked is not None

    def set_inputs(self, start: Start) -> None:
        self._wiring.redefined.update(self.scope.graph.inputs)
        self.start, self._inputs_changed = start, True

    def add_input(self, name: str, sizes: list[str]) -> None:
        """For an input and its new sizes, which were added to `start`. It costs little while edits stay at the end."""
        state = self._states.final
        if self._inputs_changed or state.normalizer.declared or state.context.symbols.origins.keys() & sizes:
            self._inputs_changed = True
            return
        state.context.symbols.taken.update(sizes)
        for size in sizes:
            state.context.facts.declare(size)
        self._namer.offer(None)
        trace = self._normalize_inputs(state, [name])
        self._inputs.effects += [*trace.effects, Effect("late", name, frozenset())]
        self._inputs.origins.update(trace.origins)
        self.scope.graph.inputs += [name]  # type: ignore[operator]
        self._has_late_inputs = True
        self._note_change(name)

    def update(self, *, thorough: bool = False) -> None:
        """Takes in the wiring's changes. Unless `thorough`, it may put off checking a long list of assumptions."""
        states = self._states
        self._interpreter.budget = Budget(self.scope.graph.size)
        self._take_changes()
        is_at_end = not self._lost and (not self._heap or states.is_past_all(self._heap[0][1]))
        if self._inputs_changed or (self._has_late_inputs and not is_at_end):
            old = self._inputs.effects
            self._use(states.start_again(self._enter()))
            self._difference.note(old, self._inputs.effects)
            self._tables_are_stale = True
            self._sweep(0)
        while self._dirty or self._lost:
            self._jump()
        self._heap.clear()
        self._use(states.final)
        if self._tables_are_stale:
            states.final.fill_tables([self._inputs, *map(states.traces.__getitem__, states.effectful)])
            self._tables_are_stale, self._unchecked, thorough = False, 0, True
        self._check_assumptions(at_once=thorough)

    def _check_assumptions(self, *, at_once: bool) -> None:
        if self._unchecked is not None:
            self._unchecked += 1
            if at_once or _FEW_ASSUMPTIONS + self._unchecked >= len(self.scope.context.assumed):
                self.is_refuted, self._unchecked = bool(refuted_in(self.scope)), None

    def _take_changes(self) -> None:
        wiring, scope, traces = self._wiring, self.scope, self._states.traces
        dropped: set[EditedNode] = set()
        for entry, following in wiring.dropped:
            own = traces[entry].effects if entry in traces and entry not in dropped else []
            if effects := [*self._lost.pop(entry, ()), *own]:
                self._lost.setdefault(following, []).extend(effects)
            dropped.add(entry)
        self._states.drop(dropped)
        for entry in (*dropped, *wiring.edited):
            self._forget(entry)
            if entry in self._made:
                self._mark(self._twins(self._unmake(entry)))
        for name in wiring.redefined:
            scope.producers.pop(name, None)
            if name in scope.graph.constants:
                self._set(name, scope.graph.constants[name])
            elif name not in wiring.writers and name not in self.start.inputs:
                scope.values.pop(name, None)
        for entry in wiring.edited:
            scope.producers.update({name: entry.node for name in entry.node.outputs if name})
        self._mark([*wiring.edited, *filter(None, self._lost)])
        for log in wiring.edited, wiring.dropped, wiring.redefined:
            log.clear()

    def _enter(self) -> State:
        """The state before the first node."""
        start = self.start
        state = State(start.context(), self._namer)
        self._namer.offer(self._inputs)
        self._inputs = self._normalize_inputs(state, start.inputs)
        # The order of the input sizes decides which of two equal ones stays.
        pairs = zip(["", *start.names], start.names)
        self._inputs.effects += [Effect("input", pair, frozenset(pair[1:])) for pair in pairs]
        self._inputs.effects += [Effect("fact", fact, fact.names) for fact in state.context.facts.learned_since(None)]
        self._difference.tie(self._inputs.effects)
        for name in (*self.scope.graph.inputs, *start.inputs):
            self._note_change(name)
        self.scope.graph.inputs = list(start.inputs)
        self._inputs_changed = self._has_late_inputs = False
        return state

    def _normalize_inputs(self, state: State, names: Iterable[str]) -> Trace:
        mark, state.context.site = state.mark(), None
        with state.context.entered():
            for name in names:
                self._set(name, state.normalizer.value(self.start.inputs[name]))
        return state.since(mark) or Trace()

    def _use(self, state: State) -> None:
        self._state = state
        self._interpreter.use(state.context, state.normalizer)

    def _infer_all(self) -> None:
        values = self.scope.values
        recall, value_of = self._state.normalizer.memo.get, values.get
        for entry in self._wiring.entries:
            operator, inputs, outputs, _ = entry.node
            key = (operator, *map(value_of, inputs))
            results = recall(key) or self._infer(entry, key)
            if len(outputs) == 1 and outputs[0]:
                values[outputs[0]] = results[0]
            else:
                values.update({name: value for name, value in zip(outputs, results) if name})
        wiring = self._wiring
        for log in wiring.edited, wiring.dropped, wiring.redefined, self._dirty, self._heap, self._difference:
            log.clear()

    def _jump(self) -> None:
        """Infers the first dirty entry, or one whose effects it needs. The context is as it was before the edit."""
        states = self._states
        while self._heap and self._heap[0][1] not in self._dirty:
            heapq.heappop(self._heap)
        entry = self._heap[0][1] if self._heap else None
        if entry and not self._lost and states.is_past_all(entry):
            state = states.final
        else:
            state, entry = states.before(entry)
        self._use(state)
        if entry:
            self._visit(entry)
        if self._difference or not entry:
            self._sweep(self._wiring.position(entry) + 1 if entry else len(self._wiring.entries))

    def _sweep(self, first: int) -> None:
        """Goes on from a position for as long as the context differs from the old one."""
        entries, difference, traces = self._wiring.entries, self._difference, self._states.traces
        for position in range(first, len(entries)):
            if not difference:
                return
            entry = entries[position]
            if entry in self._dirty or entry in traces:
                self._visit(entry)
            elif difference.disturbed:
                self._visit(entry, if_disturbed=True)
        self._tables_are_stale |= self._lost.pop(None, None) is not None
        self._states.finish(self._state)
        difference.clear()

    def _visit(self, entry: EditedNode, *, if_disturbed: bool = False) -> None:
        node, values = entry.node, self.scope.values
        self._dirty.discard(entry)
        if self._lost and entry in self._lost:
            self._difference.note(self._lost.pop(entry), [])
            self._tables_are_stale = True
        key = (node.operator, *map(values.get, node.inputs))
        results = self._state.normalizer.memo.get(key)
        if results is None or entry in self._states.traces or entry in self._problems:
            if if_disturbed and not self._difference.bears_on(self._sizes_at(node)):
                return
            results = self._infer(entry, key)
        self._note_change(entry)
        for name, value in zip(node.outputs, results):
            if name and values.get(name) != value:
                self._set(name, value)

    def _sizes_at(self, node: Node) -> set[str]:
        values = self.scope.values
        return {
            n for name in (*node.inputs, *node.outputs) if name for dim in sizes_in(values[name]) for n in dim.names
        }

    def _set(self, name: str, value: Value) -> None:
        if self.scope.values.get(name) != value:
            self.scope.values[name] = value
            self._mark(self._wiring.readers.get(name, ()))

    def _mark(self, entries: Iterable[EditedNode]) -> None:
        for entry in entries:
            if entry not in self._dirty:
                self._dirty.add(entry)
                heapq.heappush(self._heap, (entry.order, entry))

    def _forget(self, entry: EditedNode) -> None:
        """Drops what an entry's last inference left in the scope."""
        self._problems.pop(entry, None)
        self._rank_choices.pop(entry, None)
        if node := self._marked.pop(entry, None):
            self.scope.calls.pop(node.key, None)
            self.scope.trusted.difference_update(node.outputs)
        for step in self.subscopes.pop(entry, ()):
            del self.scope.children[step]
        self._note_change(entry)

    def _note_change(self, entry: EditedNode | str) -> None:
        if self.changed is not None:
            self.changed.add(entry)

    def _infer(self, entry: EditedNode, key: tuple[Any, ...]) -> Sequence[Value]:
        scope, state, node = self.scope, self._state, entry.node
        old = self._states.traces.get(entry)
        self._forget(entry)
        self._namer.offer(old)
        mark, children = state.mark(), len(scope.children)
        with state.context.entered():
            results = state.normalizer.memo.get(key) or self._shared(entry) or self._interpreter.infer(node, key)
        if scope.problems:
            self._problems[entry] = scope.problems.copy()
            scope.problems.clear()
        if (scope.calls and node.key in scope.calls) or not scope.trusted.isdisjoint(node.outputs):
            self._marked[entry] = node
        while self._interpreter.rank_choices:
            self._rank_choices[entry] = self._interpreter.rank_choices.pop()
        if len(scope.children) > children:
            self.subscopes[entry] = dict([*islice(reversed(scope.children.items()), len(scope.children) - children)])
        if state.normalizer.made_up or entry in self._made:
            self._share(entry, results)
        new = state.since(mark)
        if old or new:
            self._difference.note(old.effects if old else [], new.effects if new else [])
            self._states.record(entry, new, state)
            self.born_with.update(dict.fromkeys(new.origins, new.origins) if new else {})
            self._tables_are_stale |= state is not self._states.final
            self._unchecked = self._unchecked or 0
        return results

    def _shared(self, entry: EditedNode) -> Sequence[Value] | None:
        maker, results = self._makers.get((entry.node.operator, *entry.node.inputs), (entry, None))
        return results if maker.order < entry.order else None

    def _share(self, entry: EditedNode, results: Sequence[Value]) -> None:
        """Takes over from `Normalizer.made_up`, so that no saved state holds the results of a node."""
        made_up, key = self._state.normalizer.made_up, (entry.node.operator, *entry.node.inputs)
        before = self._makers.get(key)
        if entry in self._made:
            self._unmake(entry)
        if any(found is results for found in made_up.values()) and any(key[1:]):
            self._makers[key], self._made[entry] = (entry, results), key
        made_up.clear()
        if self._makers.get(key) != before:
            self._mark([twin for twin in self._twins(key) if twin.order > entry.order])

    def _unmake(self, entry: EditedNode) -> tuple[Any, ...]:
        key = self._made.pop(entry)
        if key in self._makers and self._makers[key][0] is entry:
            del self._makers[key]
        return key

    def _twins(self, key: tuple[Any, ...]) -> list[EditedNode]:
        """The entries with this operator and these inputs."""
        fewest = min([self._wiring.readers.get(name, []) for name in key[1:] if name], key=len)
        return [entry for entry in fewest if (entry.node.operator, *entry.node.inputs) == key]
