"""Finds where the new dims go in a Reshape's target.

At the old sizes, each axis of the input and of the output covers a stretch of the running product of the dims. A new
dim goes to the output axis that covers its stretch. A batch of 1 covers just a point, and goes to a 1 at that point if
there is one. Else it has moved to a 1 elsewhere, or is merged into the axis there, as with heads or windows.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, count
from math import prod

from onnx import NodeProto, helper

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import refuse, text
from shapeutils.passes._unfreeze.doubts import guess
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import batch_in

_STAND_IN = 64 * 1009
"""Dims that were dynamic already need some size too: multiples of this, which no constant is likely to match."""


@mender("Reshape")
def mend_reshape(graph: Rebuilder, node: NodeProto) -> None:
    dims = graph.shape(node.input[0])
    contents = graph.tracker.contents(node.input[1]) if len(node.input) > 1 else None
    if contents is None:
        return
    target = [size if isinstance(size, int | Dim) else -1 for size in contents]
    if dims is None:
        if Origin.INPUTS in graph.source(node.input[0]) and all(isinstance(n, int) and n > 0 for n in target[:1]):
            refuse(node, "the rank of its input is unknown, so the new dims cannot be followed")
        return
    new_dims, copies = graph.new_dims, not attribute(node, "allowzero", 0)
    supplied = {name for size in target for name in new_dims.names_in(size)}
    if new_dims.names_in(prod(dims)) <= supplied or target.count(-1) > 1 or 0 in (*dims, *target[len(dims) * copies :]):
        return
    old = _resolved([new_dims.before(dim) for dim in dims], [new_dims.before(size) for size in target])
    layout = _Layout(graph, node, dims, old)
    if not layout.is_consistent:
        return
    new = layout.placed()
    if any(new_dims.names_in(size) and size != guess for size, guess in zip(target, new)):
        return  # what the graph computes from the new dims is no guess, and stays
    if layout.move is not None:
        _move_batch(graph, node, dims, new, *layout.move)
        graph.report(
            node, f"the target {text(contents)} moved a batch of 1, so it takes a Transpose to {text(new)} now"
        )
    elif new != _resolved(dims, target):
        targets = graph.tracker.reshape_targets(node.input[0], new, assume_nonempty=True)
        node.input[1] = graph.tracker.emit_sizes(*targets or [tuple(new)])
        del node.attribute[:]
        graph.report(node, f"the target {text(contents)} gives {text(new)} now")


def _move_batch(
    graph: Rebuilder, node: NodeProto, dims: Sequence[Size], new: Sequence[Size], axis: int, place: int
) -> None:
    """Makes the node a Transpose. Optimisers write one that moves only a dim of 1 as a Reshape."""
    x, batch, others = node.input[0], new[place], [*new[:place], *new[place + 1 :]]
    if (size := dims[axis]) != batch and isinstance(size, Dim):
        groups = graph.groups_before_batch.get(size, 1)
        apart = [n for n in (groups, batch, size // batch // groups) if n != 1]
        dims, axis = [*dims[:axis], *apart, *dims[axis + 1 :]], axis + apart.index(batch)
        x = graph.emit("Reshape", x, [-1 if i == axis else n for i, n in enumerate(dims)])
    order = [i for i in range(len(dims)) if i != axis]
    if [dims[i] for i in order] != others:
        x = graph.emit("Reshape", graph.emit("Transpose", x, perm=[axis, *order]), [0, *others])
        axis, order = 0, [*range(1, len(new))]
    node.op_type, node.input[:] = "Transpose", [x]
    del node.attribute[:]
    node.attribute.append(helper.make_attribute("perm", [*order[:place], axis, *order[place:]]))


def _resolved(dims: Sequence[Size], target: Sequence[Size]) -> list[Size]:
    sizes = [dims[axis] if size == 0 else size for axis, size in enumerate(target)]
    return [prod(dims) // -prod(sizes) if size == -1 else size for size in sizes]


class _Layout:
    def __init__(self, graph: Rebuilder, node: NodeProto, dims: Sequence[Size], old: Sequence[Size]) -> None:
        self._graph, self._node, self._dims, self._new = graph, node, dims, list(old)
        names = sorted({name for size in (*dims, *old) if isinstance(size, Dim) for name in size.names})
        self._sizes = dict(zip(names, count(_STAND_IN, 4 * _STAND_IN))) | dict(graph.new_dims.old)
        self._ins, self._outs = [*map(self._number, dims)], [*map(self._number, old)]
        self._in_starts, self._starts = ([*accumulate(s, operator.mul, initial=1)] for s in (self._ins, self._outs))
        self.is_consistent = bool(old) and self._in_starts[-1] == self._starts[-1] > 0
        self.move: tuple[int, int] | None = None
        """The batch's axis in the input and in the output, if `placed` has it pass other dims."""

    def _number(self, size: Size) -> int:
        number = size.evaluate(self._sizes) if isinstance(size, Dim) else size
        return number if isinstance(number, int) else 0

    def placed(self) -> list[Size]:
        graph, merged = self._graph, {}
        for axis, dim in enumerate(self._dims):
            start, end = self._in_starts[axis : axis + 2]
            rest = dim
            if isinstance(dim, Dim) and (batch := batch_in(graph, dim)):
                groups = graph.groups_before_batch.get(dim, 1)
                point = start * self._number(groups)
                if (place := self._moved_to(point) if self._number(batch) == 1 else None) is not None:
                    self.move = axis, place
                else:
                    place = self._axis_at(point, axis) if self._number(batch) == 1 else self._covering(point)
                    merged[place] = prod(self._dims[:axis]) * groups
                self._scale(place, batch)
                rest = dim // batch
            if graph.new_dims.names_in(rest):
                self._place(rest, axis, start, end)
        for place, earlier in merged.items():
            if isinstance(size := self._new[place], Dim) and size.name is None:
                graph.groups_before_batch[size] = earlier // prod(self._new[:place])
        return self._new

    def _scale(self, place: int, factor: Size) -> None:
        self._new[place] = self._new[place] * factor // self._graph.new_dims.before(factor)

    def _covering(self, point: int) -> int:
        last = len(self._outs) - 1
        return next((place for place in range(last) if point < self._starts[place + 1]), last)

    def _moved_to(self, point: int) -> int | None:
        """Where the output has no 1 at the batch's point, one elsewhere that the input has not."""
        had = Counter(start for size, start in zip(self._ins, self._in_starts) if size == 1)
        has = Counter(start for size, start in zip(self._outs, self._starts) if size == 1)
        place = next((i for i, size in enumerate(self._outs) if size == 1 and self._starts[i] in has - had), None)
        if point in has or self.move or place is None:
            return None
        readings = "moves the batch past other dims", "merges the batch into the next dim"
        return None if guess(self._graph, self._node, "moved batch", "the target", readings) else place

    def _axis_at(self, point: int, axis: int) -> int:
        """The output axis for a size that was 1. Of several 1s at its point, it keeps its place among them."""
        ones = [place for place, size in enumerate(self._outs) if size == 1 and self._starts[place] == point]
        if ones:
            earlier = sum(size == 1 and start == point for size, start in zip(self._ins[:axis], self._in_starts))
            return ones[min(earlier, len(ones) - 1)]
        place = self._covering(point)
        # [time, batch, features] as a matrix: the batch joins the time, and the features stay.
        return place - 1 if 0 < place == len(self._outs) - 1 and point == self._starts[place] else place

    def _place(self, size: Size, axis: int, start: int, end: int) -> None:
        """A size that is cut up gives each part to an axis that was as large, and the rest to the first axis."""
        if self._number(size) == 1:
            self._scale(self._axis_at(start, axis), size)
            return
        starts, new_dims = self._starts, self._graph.new_dims
        places = [
            place for place, n in enumerate(self._outs) if n > 1 and starts[place] < end and start < starts[place + 1]
        ]
        free = [place for place in places if not new_dims.names_in(self._new[place])] or places
        for place in list(free) if len(free) > 1 else ():
            parts = (d for d in self._graph.axes if new_dims.names_in(d) and self._number(d) == self._outs[place])
            if part := next((d for d in parts if size % d == 0), None):
                self._scale(place, part)
                free.remove(place)
                size //= part
        if new_dims.names_in(size):
            self._scale((free or places)[0], size)
