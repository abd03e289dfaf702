"""Finds where the new dims go in a Reshape's target.

At the old sizes, each factor of the input's dims and each axis of the output covers a stretch of the running product.
A new dim goes to the output axis that covers its stretch. One that was 1 covers just a point, and may go to a 1 at that
point, to a 1 elsewhere, or into the axis there, as with heads or windows.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, count
from math import prod

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.doubts import guess, read
from shapeutils.passes._unfreeze.rebuilder import Rebuilder
from shapeutils.passes._unfreeze.sizes import batch_in

_STAND_IN = 64 * 1009
"""Dims that were dynamic already need some size too: multiples of this, which no constant is likely to match."""


class Layout:
    """`target` is as the node has it, with 0 resolved, and `old` is what it gave at the old sizes."""

    def __init__(self, graph: Rebuilder, node: NodeProto, target: Sequence[Size], old: Sequence[Size]) -> None:
        self._graph, self._node, self._target, self._old = graph, node, target, old
        dims = graph.shape(node.input[0]) or ()
        self.factors = [part for dim in dims for part in self._factors(dim)]
        names = sorted({name for size in (*dims, *old) if isinstance(size, Dim) for name in size.names})
        self._sizes = dict(zip(names, count(_STAND_IN, 4 * _STAND_IN))) | dict(graph.new_dims.old)
        self._ins, self._outs = [*map(self._number, self.factors)], [*map(self._number, old)]
        self._in_starts, self._starts = ([*accumulate(s, operator.mul, initial=1)] for s in (self._ins, self._outs))
        self.is_consistent = bool(old) and self._in_starts[-1] == self._starts[-1] > 0
        self.new = list(old)
        self.move: tuple[int, int] | None = None
        """The factor that passes other dims, if one does, and its axis in the output."""
        self._shares: dict[tuple[int, int], Size] = {}
        """For a factor and an axis of the output, the part of the factor by which that axis grows."""

    def place(self) -> None:
        for index, size in enumerate(self.factors):
            if not self._graph.new_dims.names_in(size):
                continue
            if self._ins[index] == 1:
                self._give(index, self._axis_for_one(index), size)
            elif batch_in(self._graph, size):
                self._give(index, self._covering(self._in_starts[index]), size)
            else:
                self._cut_up(index)
        for axis, old in enumerate(self._old):
            if self._graph.new_dims.before(whole := prod(self.merged(axis))) == old and self._is_grown(axis):
                self.new[axis] = whole

    def merged(self, axis: int) -> list[Size]:
        """The factors of an axis of the output."""
        pieces: list[Size] = []
        for index, size in enumerate(self.factors):
            overlap, share = self._overlap(index, axis), self._shares.get((index, axis))
            if share is not None:
                pieces.append(share * max(overlap, 1) // self._number(share))
            elif overlap > 1:
                is_whole = overlap == self._ins[index] and not self._graph.new_dims.names_in(size)
                pieces.append(size if is_whole else overlap)
        return pieces

    def _factors(self, dim: Size) -> list[Size]:
        """The batch is one of its own, and is taken for the outer part where nothing else is known."""
        parts: list[Size] = []
        for size in self._graph.merges.factors(self._node.input[0], dim):
            batch = batch_in(self._graph, size)
            parts += [batch, size // batch] if batch and size != batch else [size]
        return parts

    def _number(self, size: Size) -> int:
        number = size.evaluate(self._sizes) if isinstance(size, Dim) else size
        return number if isinstance(number, int) else 0

    def _overlap(self, index: int, axis: int) -> int:
        return min(self._in_starts[index + 1], self._starts[axis + 1]) // max(
            self._in_starts[index], self._starts[axis]
        )

    def _is_grown(self, axis: int) -> bool:
        return any(axis == grown for _, grown in self._shares)

    def _give(self, index: int, axis: int, share: Size) -> None:
        self._shares[index, axis] = self._shares.get((index, axis), 1) * share
        self.new[axis] = self.new[axis] * share // self._graph.new_dims.before(share)

    def _covering(self, point: int) -> int:
        last = len(self._outs) - 1
        return next((axis for axis in range(last) if point < self._starts[axis + 1]), last)

    def _stated(self, size: Size, axes: Sequence[int]) -> list[int]:
        """Those of the axes for which the graph computes the target from this size."""
        names_in = self._graph.new_dims.names_in
        return [axis for axis in axes if names_in(size) & names_in(self._target[axis])]

    def _axis_for_one(self, index: int) -> int:
        size, point = self.factors[index], self._in_starts[index]
        if stated := self._stated(size, range(len(self._outs))):
            return stated[0]
        had = Counter(start for n, start in zip(self._ins, self._in_starts) if n == 1)
        has = Counter(start for n, start in zip(self._outs, self._starts) if n == 1)
        ones = [axis for axis, n in enumerate(self._outs) if n == 1]
        here = [axis for axis in ones if self._starts[axis] == point]
        elsewhere = [axis for axis in ones if axis not in here and self._starts[axis] in has - had and not self.move]
        if here:
            # Of several 1s at its point, it most likely keeps its place among them.
            earlier = sum(n == 1 and start == point for n, start in zip(self._ins[:index], self._in_starts))
            likeliest = here[min(earlier, len(here) - 1)]
            axes = [likeliest, *here, *elsewhere]
        else:
            axes = [*elsewhere, *self._hosts(point)]
        axes = [*dict.fromkeys(axes)]
        readings = [f"has {size} on axis {axis}" for axis in axes]
        if len(axes) == 1:
            axis = axes[0]
        elif batch_in(self._graph, size):
            kind = f"batch {index} of {text(self.factors)} in {text(self._old)}"
            axis = axes[guess(self._graph, self._node, kind, self._subject, readings)]
        elif has[point] == had[point]:
            axis = axes[0]
        else:
            axis = axes[self._choose(f"{size} of {text(self.factors)} in {text(self._old)}", readings)]
        if axis in elsewhere:
            self.move = index, axis
        return axis

    def _hosts(self, point: int) -> list[int]:
        """The axes that a size of 1 may be merged into. Between two, it is the inner part of one or the outer part."""
        axis = self._covering(point)
        if not axis or point != self._starts[axis]:
            return [axis]
        if open_axes := [host for host in (axis - 1, axis) if self._target[host] == -1 and host < len(self._outs) - 1]:
            return open_axes
        # [time, batch, features] as a matrix: the batch joins the time, and the features stay.
        return [axis - 1, axis] if axis == len(self._outs) - 1 else [axis, axis - 1]

    def _cut_up(self, index: int) -> None:
        """A size that covers several axes gives each of its known parts to one that was as large, the rest to one."""
        size, names_in = self.factors[index], self._graph.new_dims.names_in
        start, end = self._in_starts[index : index + 2]
        axes = [a for a, n in enumerate(self._outs) if n > 1 and self._starts[a] < end and start < self._starts[a + 1]]
        for axis in list(axes):
            parts = [
                dim
                for dim in self._graph.axes
                if names_in(dim) and self._number(dim) == self._outs[axis] and size % dim == 0 and names_in(size // dim)
            ]
            if parts and len(axes) > 1:
                part = self._target[axis]
                if not isinstance(part, Dim) or part not in parts:
                    part = parts[self._choose(f"parts of {size}", [f"has {dim} on axis {axis}" for dim in parts])]
                self._give(index, axis, part)
                axes.remove(axis)
                size //= part
        axes = self._stated(size, axes)[:1] or [axis for axis in axes if self._target[axis] == -1] or axes
        kind = f"{len(axes)} parts of {len(self._outs)} axes, the last of {self._overlap(index, axes[-1])}"
        self._give(index, axes[self._choose(kind, [f"follows {size} on axis {axis}" for axis in axes])], size)

    @property
    def _subject(self) -> str:
        return f"the target {text(self._old)}"

    def _choose(self, kind: str, readings: Sequence[str]) -> int:
        """For a dim that is no batch. Runs cannot tell its placements apart, so only types and evidence may."""
        placements, kind = self._graph.placements, f"{kind}, in {len(readings)} ways"
        if len(readings) == 1:
            return 0
        if kind in placements.doubted:
            return read(self._graph, self._node, kind, self._subject, readings)
        placements.met[kind] = len(readings)
        return placements.taken.get(kind, 0)
