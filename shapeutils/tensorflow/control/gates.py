"""Nodes that a successful run may skip: those behind a Switch, and those that nothing fetched depends on.

Such a node is inferred under facts of its own, so that what it demands says nothing about the rest of the graph. This
needs no structure, so it serves for any arrangement of Switch and Merge nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

from shapeutils.context import current, high, low, maximum, require, unknown_element
from shapeutils.engine.graph import Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.scope import LimitReached
from shapeutils.errors import ModelError, ShapeError
from shapeutils.geometry.choice import select
from shapeutils.symbolic import Condition, Dim, Facts, Size
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge, Malformed
from shapeutils.tensorflow.graph.operators import Typed
from shapeutils.tensorflow.graph.ops import Op
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.joins import join
from shapeutils.values.model import UNKNOWN, Element, Opt, Seq, Tensor, Value, map_sizes

MERGES = frozenset({"Merge", "RefMerge"})


class Gate(NamedTuple):
    """Open when the tensor `selector` picks this one of its `branches`. With no branches, nothing says when it is."""

    selector: str
    branch: int = 0
    branches: int = 0


Gates: TypeAlias = frozenset[Gate]
"""A tensor is computed if all of its gates are open."""
GATES = "gates"
"""The key, among a graph's notes, of the gates of each of its tensors."""


class Unreachable(Opt):
    """A tensor that no successful run computes, since a node of its branch fails: to the engine, an absent optional."""

    reason = ""

    @staticmethod
    def because(reason: str) -> Unreachable:
        value = Unreachable(UNKNOWN, present=False)
        value.reason = reason
        return value


def after_merge(name: str, inputs: Sequence[Gates]) -> Gates:
    """The gates of a Merge, which runs if any of its inputs does."""
    common = frozenset.intersection(*inputs) if inputs else frozenset()
    rests = {gates - common for gates in inputs}
    alone = {gate for rest in rests if len(rest) == 1 for gate in rest}
    covered = any(
        gate.branches and all(gate._replace(branch=branch) in alone for branch in range(gate.branches))
        for gate in alone
    )
    return common if covered or frozenset() in rests else common | {Gate(name)}


def single(value: Value | None, dtype: int = DType.BOOL) -> Element:
    """The element of a scalar of this dtype."""
    if isinstance(value, Tensor) and value.dtype == dtype and value.dims == () and value.content:
        return value.content[0]
    return None


def is_open(gate: Gate, selector: Value | None) -> Element:
    if (truth := single(selector)) is not None:
        return truth if gate.branch else arithmetic.logical_not(truth)
    if (index := single(selector, DType.INT32)) is None:
        return None
    if gate.branch < gate.branches - 1:
        return arithmetic.is_equal(index, gate.branch)
    # The last branch takes every index that is out of range.
    return int(not 0 <= index < gate.branch) if isinstance(index, int) else None


def suppose(facts: Facts, condition: Element) -> bool:
    """Learns that a condition holds, and returns whether it can."""
    if isinstance(condition, Condition):
        try:
            facts.learn(condition)
        except ShapeError:
            return False
    return condition != 0


class Gated(Operator):
    """Another operator, whose facts hold for it alone. Its last inputs are the selectors of `gates`.

    `in_branch` says that it runs whenever the gates are open, and leads to a Merge that may take another input instead.
    """

    def __init__(self, inner: Operator, gates: Sequence[Gate], *, in_branch: bool) -> None:
        super().__init__(inner.op)
        self.inner, self.gates, self.in_branch = inner, gates, in_branch
        self.random, self.has_graphs = inner.random, inner.has_graphs
        self.captures = inner.captures + len(gates)

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        own = inputs[: len(inputs) - len(self.gates)]
        missing = next((value for value in own if isinstance(value, Unreachable)), None)
        if missing and self.op not in MERGES:
            return [missing] * len(self.vague(own))
        with host.apart():
            conditions = list(map(is_open, self.gates, inputs[len(own) :]))
            can_run = all(suppose(host.context.facts, condition) for condition in conditions)
            try:
                with nullcontext() if can_run else host.muted():
                    results = [host.normalizer.value(value) for value in self.inner.infer(own, host)]
            except (ModelError, Malformed):
                raise
            except ShapeError as error:
                may_be_avoided = self.in_branch and any(condition != 1 for condition in conditions)
                if not can_run:
                    results = list(self.vague(own))
                elif may_be_avoided and not isinstance(error, FormulaTooLarge | LimitReached):
                    return [Unreachable.because(f"{self.op}: {error}")] * len(self.vague(own))
                else:
                    raise
        return list(map(_never_negative, results))

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return self.inner.vague(inputs)


def _never_negative(value: Value) -> Value:
    """The engine would learn that a dim such as `n - 2` is not negative, which holds only if the node runs."""
    if not isinstance(value, Tensor) or value.dims is None:
        return value
    return value._replace(dims=tuple([maximum(dim, 0) if isinstance(dim, Dim) else dim for dim in value.dims]))


class Merge(Typed):
    """`gates` has those of each input that the others lack. Their selectors follow the inputs."""

    def __init__(self, op: Op, gates: Sequence[Sequence[Gate]]) -> None:
        super().__init__(op)
        self.gates = gates
        self.captures = sum(map(len, gates))
        self.random = True

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        selectors = iter(inputs[len(self.gates) :])
        opened = [[is_open(gate, next(selectors)) for gate in gates] for gates in self.gates]
        live = [i for i, conditions in enumerate(opened) if 0 not in conditions] or [0]
        if failing := {i: value.reason for i in live if isinstance(value := inputs[i], Unreachable)}:
            live = [i for i in live if i not in failing]
            if not live:
                raise Contradiction(f"none of its branches can run ({'; '.join(failing.values())})")
            for needed in opened[live[0]] if len(live) == 1 else ():
                if isinstance(needed, Condition):
                    require(needed)
        condition = None
        if len(live) == 2:
            first, second = (self.gates[i] for i in live)
            if len(first) == 1 and any(g.selector == first[0].selector and g != first[0] for g in second):
                condition = opened[live[0]][0]
        (joined,) = either([[inputs[i] or UNKNOWN] for i in live], condition)
        index = unknown_element("data", live[0], live[-1]) if len(live) > 1 else live[0]
        return [self.vague(inputs)[0] if joined == UNKNOWN else joined, Tensor(DType.INT32, (), (index,))]


def is_readable(value: Value) -> bool:
    """Whether it is a list whose items have a complete shape, which it gives even if nothing was written to it."""
    dims = getattr(value.element, "dims", None) if isinstance(value, Seq) else None
    return dims is not None and None not in dims


def with_empty_lists(joined: Value, a: Value, b: Value) -> Value:
    """The engine's join ignores the item type of an empty sequence, but stacking an empty list shows it."""
    if isinstance(joined, Seq) and isinstance(a, Seq) and isinstance(b, Seq):
        shows = any(x.length == 0 and is_readable(x) for x in (a, b))
        return Seq(join(a.element, b.element), joined.length) if shows else joined
    return joined


def either(choices: Sequence[Sequence[Value]], condition: Element = None) -> list[Value]:
    """What holds of the outputs whichever choice runs. Of two choices, `condition` picks the first."""
    has_value = current().facts.has_value

    @cache
    def sizes(a: Size, b: Size) -> Size:
        chosen = a if a == b else None
        # A formula for both must divide by no zero, whichever choice runs.
        if a != b and isinstance(condition, Condition) and has_value(a) and has_value(b):
            chosen = select(condition, a, b)
        return unknown_element("data", min(low(a), low(b)), max(high(a), high(b))) if chosen is None else chosen

    def both(a: Value, b: Value) -> Value:
        # A TensorArray's flow is a `Seq` here, unless arithmetic has made it a plain scalar.
        joined = with_empty_lists(join(a, b, sizes), a, b) if type(a) is type(b) else UNKNOWN
        # An empty list takes the type of its items from the other side.
        is_borrowed = isinstance(a, Seq) and isinstance(b, Seq) and 0 in (a.length, b.length)
        return map_sizes(joined, lambda dim: dim if has_value(dim) else None) if is_borrowed else joined

    return [reduce(both, values) for values in zip(*choices, strict=True)]
