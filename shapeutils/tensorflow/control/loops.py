"""While loops, as functions or as frames: a head that decides whether to go on, and a body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from shapeutils.context import Context, maximum, minimum
from shapeutils.engine.control.bodies import Body, check_outputs
from shapeutils.engine.control.loops import Invariant, fixed_point
from shapeutils.engine.graph import Graph
from shapeutils.engine.interpreter import Interpreter
from shapeutils.geometry.choice import select
from shapeutils.symbolic import Condition, Dim, Facts, Size, at_least
from shapeutils.symbolic.simplify import spread
from shapeutils.tensorflow.control.gates import is_readable, single, suppose
from shapeutils.tensorflow.graph.operators import Typed
from shapeutils.tensorflow.graph.ops import Op
from shapeutils.values.model import UNKNOWN, Element, Seq, Tensor, Value, scalar


def run_loop(head: Body, body: Body, initial: Sequence[Value]) -> list[Value]:
    """The carried values when the loop ends. The body may read any value of the head."""
    check_outputs(len(initial), body)
    lists = [i for i, value in enumerate(initial) if isinstance(value, Seq)]
    borrowed = [name for name in body.graph.free_names() if name not in body.captured]
    passes: list[tuple[Element, Interpreter, list[Value]]] = []

    def one_trip(trip: Dim, carried: list[Value], context: Context) -> tuple[Interpreter, Sequence[Value]]:
        # The head runs once more than the body, so it must not share what the body learns.
        given = _with_lengths(carried, lists)
        decided = head.run(given, context.fork())
        goes_on = single(decided.outputs[0]) if decided.graph.outputs else None
        context.facts = decided.context.facts.fork()
        suppose(context.facts, goes_on)
        captured = {**body.captured, **{name: decided.values[name] for name in borrowed if name in decided.values}}
        inputs = [decided.values[name] for name in head.graph.inputs] if body.graph.inputs else []
        scope = replace(body, captured=captured).run(inputs, context)
        passes[:] = [(goes_on, scope, given)]
        return decided, _without_lengths(scope.outputs, lists)

    invariant = fixed_point(body, _without_lengths(initial, lists), one_trip)
    goes_on, scope, given = passes[0]
    trips = _trips(invariant, goes_on)
    head.keep(invariant.scope)
    body.keep(scope, runs=trips != 0)
    if trips == 0:
        return list(initial)
    final = _with_lengths(invariant.after(trips), lists)
    for i in lists:
        before, old, new = (getattr(values[i], "length", None) for values in (initial, given, scope.outputs))
        if before is not None and old is not None and new is not None and isinstance(after := final[i], Seq):
            length = _grown_length(before, old, new, trips, invariant, scope.context.facts)
            final[i] = after if length is None else after._replace(length=length)
    return final


def _grown_length(before: Size, old: Size, new: Size, trips: Size, invariant: Invariant, facts: Facts) -> Size | None:
    """The last length of a list that a trip takes from `old` to `new`, by writing to places beyond its end.

    Then `new` is `max(old, index + 1, ...)`. An index that moves by a fixed step is greatest on the first or last trip.
    """
    old, new = facts.simplify(old), facts.simplify(new)
    kind, parts = (spread(new) if isinstance(new, Dim) else None) or ("", ())
    if kind != "max" or old not in parts:
        return None
    length = before
    for part in [part for part in parts if part != old]:
        firsts = {step: facts.simplify(part - step * invariant.trip) for step in (1, 0, -1)}
        step = next((step for step, first in firsts.items() if not invariant.is_local(first)), None)
        if step is None or not invariant.has_value_outside(firsts[step]):
            return None
        length = maximum(length, firsts[step] + max(step, 0) * (trips - 1))
    return select(at_least(trips, 1), length, before)


def _trips(invariant: Invariant, goes_on: Element) -> Size:
    """The number of the first trip on which the head says no. `a and b` is `min(a, b) >= 0`, and ends with either."""
    conditions = [goes_on]
    if isinstance(goes_on, Condition) and goes_on.relation == ">=" and isinstance(goes_on.size, Dim):
        kind, parts = spread(goes_on.size) or ("", ())
        conditions = [at_least(part, 0) for part in parts] if kind == "min" else conditions
    return reduce(minimum, [invariant.trips(1, condition, None) - 1 for condition in conditions])


def _without_lengths(values: Sequence[Value], lists: Sequence[int]) -> list[Value]:
    """The engine takes a sequence of length 0 to have no items yet, but a list may be long and still unwritten.

    So a list is carried as what was written to it, and its length as one more value at the end.
    """
    carried = list(values)
    for i in lists:
        value = values[i] if isinstance(values[i], Seq) else Seq(UNKNOWN)
        assert isinstance(value, Seq)
        carried[i] = Seq(value.element, 0 if value.items == () and not is_readable(value) else None)
        carried.append(scalar(value.length) if value.length is not None else Tensor(scalar(0).dtype, ()))
    return carried


def _with_lengths(carried: Sequence[Value], lists: Sequence[int]) -> list[Value]:
    values = list(carried[: len(carried) - len(lists)])
    for i, length in zip(lists, carried[len(values) :]):
        written = values[i]
        assert isinstance(written, Seq) and isinstance(length, Tensor)
        values[i] = Seq(
            written.element, length.as_sizes()[0] if length.content else None, () if written.length == 0 else None
        )
    return values


class Frame(Typed):
    """The nodes between a loop's Enter and Exit nodes. Its inputs are the initial values, then those that it reads.

    `exits` has, for each output, the position of the carried value that it is; None if it is something else.
    """

    has_graphs = True

    def __init__(self, op: Op, head: Graph, body: Graph, captured: Sequence[str], exits: Sequence[int | None]) -> None:
        super().__init__(op)
        self.head, self.body, self.captured, self.exits = head, body, captured, exits
        self.captures = len(captured)

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        values, count = [value or UNKNOWN for value in inputs], len(self.head.inputs)
        outer = dict(zip(self.captured, values[count:]))
        final = run_loop(Body(self.head, host, "cond", outer), Body(self.body, host, "body", outer), values[:count])
        return [vague if i is None or final[i] == UNKNOWN else final[i] for i, vague in zip(self.exits, self.vague(()))]
