"""The fixed point of the values that a loop carries.

Each size in a carried value is a slot, and each slot has a guess from a lattice of three levels, the growth lattice:

    constant  <  linear (start + step*trip)  <  free (any size)

A pass over the body with the trip number as a symbol proves the guesses by induction, or widens those that fail. A
guess only ever moves up, so the passes end. Guesses are remembered, so the passes of an outer loop do not multiply an
inner one's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, TypeAlias

from shapeutils.context import Assumption, Context, current, high, low, maximum, minimum, supposing, unknown_element
from shapeutils.context.assumptions import refuted
from shapeutils.engine.control.bodies import Body, born_since
from shapeutils.engine.interpreter import Interpreter
from shapeutils.errors import ShapeError
from shapeutils.geometry.choice import select
from shapeutils.symbolic import Condition, Dim, Facts, Size, at_least, equal, symbol
from shapeutils.symbolic.dim import atom_of, isolate
from shapeutils.symbolic.errors import Contradiction
from shapeutils.symbolic.simplify import spread
from shapeutils.values.model import INDEX_DTYPES, UNKNOWN, Chunks, Element, Opt, Seq, Tensor, Value, map_sizes, vector

Slot: TypeAlias = tuple[int | str, ...]
OneTrip: TypeAlias = Callable[[Dim, list[Value], Context], tuple[Interpreter, Sequence[Value]]]

_PASSES_WITH_SYMBOLIC_STEPS = 12
_ENDLESS = 2**63 - 1  # the limit that exporters give a while loop


@dataclass
class Invariant:
    """The final pass over a loop body."""

    scope: Interpreter
    trip: Dim
    """The number of trips before this one."""
    is_local: Callable[[Size], bool]
    """Whether a size may differ from trip to trip."""
    after: Callable[[Size], list[Value]]
    """The carried values after a number of trips."""
    has_value_outside: Callable[[Size], bool]
    """Whether a formula from the body divides by no zero when there is no trip."""

    def is_free(self, size: Size) -> bool:
        """Whether a size that the body was given is no formula over the trip number, but a symbol of its own."""
        return self.is_local(size) and isinstance(size, Dim) and self.trip.names.isdisjoint(size.names)

    def outside(self, value: Value) -> Value:
        """What holds of a body's value on every trip."""
        return map_sizes(value, lambda dim: None if self.is_local(dim) else dim)

    def finished(self, guess: Value, start: Value, given: Value, handed: Value, trips: Size) -> Value:
        """A carried value after the loop. Where the `guess` has a free size, what a trip does to it may say more."""
        if isinstance(guess, Seq) and isinstance(start, Seq) and isinstance(given, Seq) and isinstance(handed, Seq):
            old, new = given.chunks, handed.chunks
            if old and new and old.axis == new.axis and (before := _total(start, old.axis)) is not None:
                added = self._added(new.total - old.total, trips)
                return guess if added is None else guess._replace(chunks=Chunks(old.axis, before + added))
        if not (isinstance(guess, Tensor) and isinstance(start, Tensor) and isinstance(given, Tensor)):
            return guess
        if not isinstance(handed, Tensor) or handed.dims is None:
            return guess
        if guess.dims is None:
            dims = tuple([self._on_the_last_trip(dim, trips) for dim in handed.dims])
            return guess._replace(dims=dims) if low(trips) > 0 else guess
        columns = zip(guess.dims, start.shape, given.shape, handed.dims)
        return guess._replace(dims=tuple([self._finished_dim(*column, trips) for column in columns]))

    def _finished_dim(
        self, guess: Size | None, start: Size | None, old: Size, new: Size | None, trips: Size
    ) -> Size | None:
        if new is None or not self.is_free(old):
            return guess
        last = self._on_the_last_trip(new, trips)
        if last is not None and low(trips) > 0:
            return last
        if start is not None and (added := self._added(new - old, trips)) is not None:
            return start + added
        chosen = None if last is None or start is None else select(at_least(trips, 1), last, start)
        return guess if chosen is None else chosen

    def _on_the_last_trip(self, size: Size | None, trips: Size) -> Size | None:
        if isinstance(size, Dim) and low(trips) > 0:
            with suppress(ShapeError):  # a division by zero, so no run gets there
                size = size.evaluate({str(self.trip): trips - 1})
        return None if size is None or self.is_local(size) or not self.has_value_outside(size) else size

    def _added(self, step: Size, trips: Size) -> Size | None:
        """The sum over all trips of a `step` that is the same on each, or is the length of an axis's next chunk."""
        facts = self.scope.context.facts
        step = facts.simplify(step)
        if not self.is_local(step):
            return step * trips if self.has_value_outside(step) and current().facts.has_value(step) else None
        size, formula = facts.high(step), self.scope.normalizer.formula_of(step)
        if not isinstance(size, int) or size < 1:
            return None
        done = size * self.trip
        for total in [part + shift for part in _alternatives(formula) for shift in (0, done)]:
            if self.is_local(total) or not current().facts.has_value(total) or low(total) < 0:
                continue
            chunk = facts.minimum(size, total - done)
            lengths = chunk, facts.maximum(chunk, 0), facts.minimum(total, done + size) - facts.minimum(total, done)
            # A step that may be negative and equals the bare `chunk` would take away again what it has added.
            if any(facts.decide(equal(x, y)) for x in (step, formula) for y in lengths[facts.low(step) < 0 :]):
                return minimum(total, size * trips)
        return None

    def trips(self, first: Element, then: Element, limit: Size | None) -> Size:
        """How often the body runs, given the condition before the first trip and the one that each trip computes."""
        most = None if limit is None or limit == _ENDLESS else maximum(limit, 0)
        if first == 0:
            return 0
        least = int(first == 1 and (most is None or low(most) > 0))
        count = self._trips_until(then, most)
        if count is not None and not least and count != most and not self.has_value_outside(count):
            count = None
        if count is not None and first != 1:
            count = select(first, count, 0) if isinstance(first, Condition) else None
        if count is not None:
            return count
        return unknown_element("data", least, inf if most is None else high(most))

    def _trips_until(self, condition: Element, most: Size | None) -> Size | None:
        if condition == 1:
            return most
        count: Size = 1
        if condition != 0:
            if not isinstance(condition, Condition) or condition.relation != ">=" or isinstance(condition.size, int):
                return None
            if (both := spread(condition.size)) and both[0] == "min":
                for size in both[1]:
                    if (most := self._trips_until(Condition(size, ">="), most)) is None:
                        break
                return most
            # rest - step*trip >= 0 first fails on trip rest//step + 1, which still runs.
            factor, rest = isolate(self._in_trips(condition.size), atom_of(str(self.trip)))
            if self.is_local(factor) or self.is_local(rest) or high(factor) >= 0:
                return None
            count = maximum(rest // -factor + 2, 1)
        return count if most is None else minimum(count, most)

    def _in_trips(self, size: Dim) -> Dim:
        """Undoes the renaming of a dim that grows by one on each trip, which the body knows by a symbol of its own."""
        trip = self.scope.context.facts.simplify(self.trip)
        for name in sorted(trip.names - self.trip.names) if isinstance(trip, Dim) else ():
            alias = symbol(name)
            if self.is_local(alias) and not self.is_local(start := alias - trip):
                renamed = size.evaluate({name: start + self.trip})
                return renamed if isinstance(renamed, Dim) else size
        return size


def _alternatives(size: Size) -> Iterator[Size]:
    """The sizes among which the minima and maxima in a formula choose, and those that they are made of."""
    if isinstance(size, Dim) and (both := spread(size)):
        for part in both[1]:
            yield part
            yield from _alternatives(part)
    yield from map(symbol, sorted(size.names)) if isinstance(size, Dim) else ()


def _total(sequence: Seq, axis: int) -> Size | None:
    """The sum of the items' dims on an axis."""
    if sequence.length == 0:
        return 0
    if sequence.chunks and sequence.chunks.axis == axis:
        return sequence.chunks.total
    shapes = [getattr(item, "dims", None) for item in sequence.items or [sequence.element]]
    sizes = [shape[axis] for shape in shapes if shape and shape[axis] is not None]
    if len(sizes) < len(shapes) or sequence.length is None:
        return None
    return sum(sizes) if sequence.items else sizes[0] * sequence.length


def fixed_point(
    body: Body,
    initial: Sequence[Value],
    run: OneTrip,
    limit: Size | None = None,
    entry: Element = None,
) -> Invariant:
    """`run(trip, carried, context)` makes one pass, and gives it with the values for the next trip.

    `entry` is the condition for the first trip.
    """
    outer, earlier = body.outer, body.outer.loop_notes
    outer.loop_notes = {} if earlier is None else earlier
    try:
        return _fixed_point(body, initial, run, limit, entry, _Growth(outer.loop_notes.setdefault(body.graph, {})))
    finally:
        outer.loop_notes = earlier


def _fixed_point(
    body: Body, initial: Sequence[Value], run: OneTrip, limit: Size | None, entry: Element, guesses: _Growth
) -> Invariant:
    given_up: frozenset[Assumption] = guesses.notes.get("given up", frozenset())
    # A division that the limit or the first condition holds was made outside.
    given = [*initial, vector([limit, entry])]
    entered = [None if limit is None else at_least(limit, 1), entry]
    while True:
        context = body.fork(*entered).under((), given_up)
        mark = len(context.symbols.origins)
        with context.entered():
            most = limit - 1 if limit is not None and context.facts.decide(at_least(limit, 1)) else inf
            trip = context.make_up("data", 0, most, is_size=False)
            context.symbols.counters |= trip.names
            carried = [guesses.at(value, (i,), trip, inside=True) for i, value in enumerate(initial)]
            try:
                scope, following = run(trip, carried, context)
            except Contradiction:
                if not entered:
                    raise
                entered = []  # no run makes a trip, which the facts showed too late for `fork`
                continue
        is_local = born_since(context, mark)
        check = _Widening(guesses, context.facts, is_local, partial(body.exported, is_local=is_local, inputs=given))
        for i, values in enumerate(zip(carried, following, strict=True)):
            check.value(*values, (i,))
        if check.widened:
            continue
        ends = _extreme_trips(scope, trip, limit, initial, carried) if context.assumed else ()
        if not (more := refuted(context, *ends) - given_up):
            break
        given_up = guesses.notes["given up"] = given_up | more

    def after(trips: Size) -> list[Value]:
        final = [guesses.at(value, (i,), trips, inside=False) for i, value in enumerate(initial)]
        return [invariant.finished(*values, trips) for values in zip(final, initial, carried, following)]

    invariant = Invariant(scope, trip, is_local, after, partial(body.has_value_outside, inputs=given))
    return invariant


def _extreme_trips(
    scope: Interpreter, trip: Dim, limit: Size | None, initial: Sequence[Value], carried: Sequence[Value]
) -> list[Facts | None]:
    """The facts on the trips where the loop itself may make a size zero.

    Those are the first and the last, and any on which a free dim, which may shrink as far as it likes, is zero.
    None stands for a first trip that the facts rule out.
    """
    shapes = [(getattr(a, "dims", None) or (), getattr(b, "dims", None) or ()) for a, b in zip(initial, carried)]
    changing = [(a, b) for shape in shapes for a, b in zip(*shape) if a != b and None not in (a, b)]
    facts = scope.context.facts
    first = _supposing(facts, equal(trip, 0), *[equal(a, b) for a, b in changing], *_first_aliases(scope, trip))
    later = [equal(b, 0) for _, b in changing if not trip.names <= b.names]
    if limit is not None and limit != _ENDLESS:
        later.append(equal(trip + 1, limit))
    return [first, *filter(None, [_supposing(facts, condition) for condition in later])]


def _first_aliases(scope: Interpreter, trip: Dim) -> Iterator[Condition]:
    """What the symbols for formulas over the trip number are at first. The facts may not see it through a product."""
    for formula, alias in scope.normalizer.aliases.items():
        if trip.names <= formula.names:
            with suppress(ShapeError):  # a division by the trip number
                yield equal(alias, formula.evaluate({str(trip): 0}))


def _supposing(facts: Facts, *conditions: Condition) -> Facts | None:
    with suppress(ShapeError):
        return supposing(*conditions, facts=facts)
    return None


class _Growth:
    """A point of the growth lattice for each slot: it is in `free`, or has a step, or is constant."""

    def __init__(self, notes: dict[str, Any]) -> None:
        self.notes = notes
        self.free: set[Slot] = notes.setdefault("free", set())
        self.constant_steps: dict[Slot, Size] = notes.setdefault("steps", {})
        self.steps: dict[Slot, Size] = dict(self.constant_steps)
        self.elements: dict[Slot, Value] = {}
        """For a sequence that starts empty, the type of the items that the body adds."""

    def at(self, value: Value, slot: Slot, trip: Size, *, inside: bool) -> Value:
        """A carried value after some trips."""
        if (*slot, "kind") in self.free:
            return UNKNOWN
        if isinstance(value, Opt):
            present = None if (*slot, "present") in self.free else value.present
            return Opt(self._item(value.element, (*slot, "item")), present)
        if isinstance(value, Seq):
            element = self.elements.get(slot, value.element)
            length = self._size(value.length, (*slot, "length"), trip, 0)
            items = None if (*slot, "items") in self.free else value.items
            element = self._item(element, (*slot, "item"))
            dims = element.dims if isinstance(element, Tensor) and inside else None
            # A symbol for the total so far shows what one trip adds to it.
            chunks = Chunks(dims.index(None), unknown_element("data", 0)) if dims and dims.count(None) == 1 else None
            return Seq(element, length, items, chunks)
        if not isinstance(value, Tensor) or value.dims is None:
            return value
        if (*slot, "rank") in self.free:
            return Tensor(value.dtype, None)
        dims = tuple([self._size(dim, (*slot, axis), trip, 0) for axis, dim in enumerate(value.dims)])
        if value.content is None or (*slot, "content") in self.free:
            return Tensor(value.dtype, dims)
        if value.dtype not in INDEX_DTYPES:
            return Tensor(value.dtype, dims, value.content)
        content = [self._size(size, (*slot, "content", i), trip, -inf) for i, size in enumerate(value.as_sizes())]
        return Tensor(value.dtype, dims, tuple(content))

    def _size(self, start: Size | None, slot: Slot, trip: Size, least: Size | float) -> Size:
        if start is None or slot in self.free:
            return unknown_element("data", least)
        return start + self.steps.get(slot, 0) * trip

    def _item(self, value: Value, slot: Slot) -> Value:
        if isinstance(value, Tensor):
            if value.dims is None or (*slot, "rank") in self.free:
                return Tensor(value.dtype, None)
            return Tensor(
                value.dtype, tuple([None if (*slot, i) in self.free else d for i, d in enumerate(value.dims)])
            )
        if isinstance(value, Seq):
            return Seq(self._item(value.element, (*slot, "item")))
        return value._replace(element=self._item(value.element, (*slot, "item")))


class _Widening:
    """Compares what a trip was given with what it hands on, and widens each guess that fails."""

    def __init__(
        self, guesses: _Growth, facts: Facts, is_local: Callable[[Size], bool], exported: Callable[[Value], Value]
    ) -> None:
        self.guesses, self.facts, self.is_local, self.exported = guesses, facts, is_local, exported
        self.widened = False
        guesses.notes["passes"] = guesses.notes.get("passes", 0) + 1

    def _free(self, *slot: int | str) -> None:
        self.widened |= slot not in self.guesses.free
        self.guesses.free.add(slot)

    def value(self, given: Value, handed: Value, slot: Slot) -> None:
        if isinstance(given, Opt):
            handed = handed if isinstance(handed, Opt) else Opt(handed, True)
            if given.present != handed.present:
                self._free(*slot, "present")
            self._item(given.element, handed.element, (*slot, "item"))
        elif isinstance(given, Seq) and isinstance(handed, Seq):
            self._sequence(given, handed, slot)
        elif isinstance(given, Tensor) and isinstance(handed, Tensor):
            self._tensor(given, handed, slot)
        elif isinstance(given, Seq) and handed == UNKNOWN:
            self._sequence(given, Seq(UNKNOWN), slot)
        elif given not in (handed, UNKNOWN):
            self._free(*slot, "kind")

    def _sequence(self, given: Seq, handed: Seq, slot: Slot) -> None:
        if given.length == 0 and handed.length != 0 and slot not in self.guesses.elements:
            self.guesses.elements[slot] = self.exported(handed.element)
            self.widened = True
        elif handed.length != 0:
            self._item(given.element, handed.element, (*slot, "item"))
        if given.items is not None and given.items != handed.items:
            self._free(*slot, "items")
        self._size(given.length, handed.length, (*slot, "length"))

    def _tensor(self, given: Tensor, handed: Tensor, slot: Slot) -> None:
        if given.dims is None:
            return
        if handed.dims is None or len(given.dims) != len(handed.dims):
            self._free(*slot, "rank")
            return
        for axis, sizes in enumerate(zip(given.dims, handed.dims)):
            self._size(*sizes, (*slot, axis))
        if given.content is None:
            return
        if given.dtype in INDEX_DTYPES and given.dims == handed.dims and handed.content is not None:
            for i, sizes in enumerate(zip(given.as_sizes(), handed.as_sizes())):
                self._size(*sizes, (*slot, "content", i))
        elif given != handed:
            self._free(*slot, "content")

    def _size(self, given: Size | None, handed: Size | None, slot: Slot) -> None:
        guesses = self.guesses
        if slot in guesses.free or given is None:
            return
        if handed is not None and self.facts.decide(equal(handed, given + guesses.steps.get(slot, 0))):
            return
        step = None if handed is None or slot in guesses.steps else self.facts.simplify(handed - given)
        if step is None or self.is_local(step):
            self._free(*slot)
        elif isinstance(step, int):
            guesses.steps[slot] = guesses.constant_steps[slot] = step
        elif guesses.notes["passes"] < _PASSES_WITH_SYMBOLIC_STEPS and current().facts.has_value(step):
            guesses.steps[slot] = step
        else:
            self._free(*slot)
        self.widened = True

    def _item(self, given: Value, handed: Value, slot: Slot) -> None:
        if not isinstance(given, Tensor):
            self._item(given.element, UNKNOWN if isinstance(handed, Tensor) else handed.element, (*slot, "item"))
        elif given.dims is None:
            return
        elif not isinstance(handed, Tensor) or handed.dims is None or len(given.dims) != len(handed.dims):
            self._free(*slot, "rank")
        else:
            for axis, (a, b) in enumerate(zip(given.dims, handed.dims)):
                if a is not None and (b is None or not self.facts.decide(equal(a, b))):
                    self._free(*slot, axis)
