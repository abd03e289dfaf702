"""Which values are alive at each node, and the search for the largest size that fits."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from math import prod
from typing import NamedTuple, TypeAlias

from shapeutils import (
    Analysis,
    Constraint,
    GraphView,
    NodeView,
    OptionalType,
    SequenceType,
    ShapeError,
    Size,
    TensorType,
    parse_dim,
)
from shapeutils.passes._cost.counting import bits, branches
from shapeutils.passes._cost.formulas import LARGEST_SIZE, Uncountable, UpperBounds, names_of, span

Ranges: TypeAlias = Mapping[str, tuple[int, int]]
_MOST_STEPS = 20_000


class Block(NamedTuple):
    """The memory of one value."""

    bits: int
    dims: tuple[Size, ...]


class Timeline(NamedTuple):
    """The values of one graph, each as the index of its block and the positions of its first and last node."""

    nodes: list[NodeView]
    values: list[tuple[int, int, int]]
    inner: dict[int, list[Timeline]]

    def live(self, sizes: Sequence[int]) -> list[int]:
        """The bytes at each node, given those of each block. A graph without nodes has one entry."""
        changes, born = [0] * (max(len(self.nodes), 1) + 1), dict.fromkeys(self.inner, 0)
        for block, first, last in self.values:
            changes[max(first, 0)] += sizes[block]
            changes[last + 1] -= sizes[block]
            if first in born:
                born[first] += sizes[block]
        live = list(accumulate(changes[:-1]))
        for position, bodies in self.inner.items():
            inside = max([max(body.live(sizes)) for body in bodies], default=0)
            # The outputs of a branch become those of its If. A loop holds its results beside those of a trip.
            live[position] += max(inside - born[position], 0) if self.nodes[position].op == "If" else inside
        return live


class Memory:
    def __init__(self, graph: GraphView, analysis: Analysis, bounds: UpperBounds, weights: Container[str]) -> None:
        self._analysis, self._bounds, self._weights = analysis, bounds, weights
        self._blocks: dict[Block, int] = {}
        self.unsized: dict[str, str] = {}
        self.bounded: list[str] = []
        self.timeline = self._timeline(graph)
        self.names = frozenset().union(*[names_of(size) for block in self._blocks for size in block.dims])

    def live(self, ranges: Ranges) -> list[int]:
        """The least bytes at each node, for sizes in these ranges."""
        least = cache(lambda size: max(span(size, ranges)[0], 0))
        return self.timeline.live([(bits * prod(map(least, dims)) + 7) // 8 for bits, dims in self._blocks])

    def _timeline(self, graph: GraphView) -> Timeline:
        nodes = [node for node in graph.nodes() if node.graph is graph]
        first = {name: position for position, node in enumerate(nodes) for name in node.outputs}
        last = {name: position for position, node in enumerate(nodes) for name in node.reads}
        last |= dict.fromkeys(graph.outputs, max(len(nodes) - 1, 0))
        values = []
        for name in graph.names():
            if name not in self._weights:
                start = first.get(name, -1)
                # The pieces of a split may differ in size, but together they are the tensor.
                is_split = start >= 0 and nodes[start].op == "SplitToSequence"
                try:
                    block = self._block(nodes[start].inputs[0] if is_split else name)
                except Uncountable as reason:
                    self.unsized[name] = str(reason)
                else:
                    index = self._blocks.setdefault(block, len(self._blocks))
                    values.append((index, start, last.get(name, max(start, 0))))
        inner = {position: self._bodies(node) for position, node in enumerate(nodes) if node.subgraphs}
        return Timeline(nodes, values, inner)

    def _bodies(self, node: NodeView) -> list[Timeline]:
        taken = branches(self._analysis, node.inputs[0]) if node.op == "If" and node.inputs else None
        return [self._timeline(body) for body in node.subgraphs if taken is None or body.attribute in taken]

    def _block(self, name: str) -> Block:
        type_ = self._analysis.get(name)
        dims: list[Size | None] = []
        while isinstance(type_, SequenceType | OptionalType):
            dims += [type_.length] if isinstance(type_, SequenceType) else []
            type_ = type_.element
        if 0 in dims:
            return Block(0, ())
        if not isinstance(type_, TensorType) or type_.shape is None or None in (*dims, *type_.shape):
            raise Uncountable(f"its type, {self._analysis.get(name) or 'unknown'}, gives no size")
        sizes = [size for size in (*dims, *type_.shape) if size is not None]
        if self._bounds.unknowns and any(map(self._bounds.is_open, sizes)):
            self.bounded.append(name)
            sizes = list(map(self._bounds.upper, sizes))
        return Block(bits(type_.dtype), tuple(sizes))


def greatest(
    name: str,
    ranges: Ranges,
    conditions: Sequence[Constraint],
    may_fit: Callable[[Ranges], bool],
    is_allowed: Callable[[int], bool],
) -> int | None:
    """Branch and bound, from the top. A range is dropped only if no size in it can do, so nothing need be monotone."""
    choices = [options for options in map(_options, conditions) if options]
    pending = [(1, LARGEST_SIZE)]
    for _ in range(_MOST_STEPS):
        if not pending:
            return None
        low, high = pending.pop()
        here = {**ranges, name: (low, high)}
        if all(any(_may_hold(*option, here) for option in options) for options in choices) and may_fit(here):
            if low < high:
                pending += [(low, (low + high) // 2), ((low + high) // 2 + 1, high)]
            elif is_allowed(low):
                return low
    raise ShapeError(f"the search for the largest {name!r} gave up; limit it with assume=['{name} <= ...']")


def _options(constraint: Constraint) -> list[tuple[Size, str]]:
    """Each of its conditions as a difference and its relation to 0. Empty if its text does not split into such."""
    with suppress(ValueError):
        sides = [re.split(" (==|!=|<=|>=) ", option) for option in str(constraint).split(" or ")]
        options = [(parse_dim(left) - parse_dim(right), relation) for left, relation, right in sides]
        if all(names_of(size) <= constraint.names for size, _ in options):
            return options
    return []


def _may_hold(size: Size, relation: str, ranges: Ranges) -> bool:
    low, high = span(size, ranges)
    return {"==": low <= 0 <= high, "!=": (low, high) != (0, 0), "<=": low <= 0, ">=": high >= 0}[relation]
