"""Gives the new dims to the nodes that merge and split axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import prod

from onnx import NodeProto, helper

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import refuse, text
from shapeutils.passes._unfreeze.doubts import guess, read
from shapeutils.passes._unfreeze.explanations import is_length
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.placing import Layout
from shapeutils.passes._unfreeze.producers import BROADCASTING
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import batch_in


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
    if not new_dims.names_in(prod(dims)) or target.count(-1) > 1 or 0 in (*dims, *target[len(dims) * copies :]):
        return
    supplied = {name for size in target for name in new_dims.names_in(size)}
    old = _resolved([new_dims.before(dim) for dim in dims], [new_dims.before(size) for size in target])
    layout = Layout(graph, node, [dims[axis] if size == 0 else size for axis, size in enumerate(target)], old)
    if not layout.is_consistent:
        return
    layout.place()
    new = layout.new
    for axis in range(len(new)):
        graph.merges.record(node.output[0], layout.merged(axis))
    if new_dims.names_in(prod(dims)) <= supplied or any(new_dims.names_in(a) and a != b for a, b in zip(target, new)):
        return  # what the graph computes from the new dims is no guess, and stays
    if layout.move is not None:
        _move(graph, node, layout.factors, new, *layout.move)
        graph.report(node, f"the target {text(contents)} moved a dim of 1, so it takes a Transpose to {text(new)} now")
    elif new != _resolved(dims, target):
        _reshape_to(graph, node, new := _with_one_group(graph, node, target, new))
        graph.report(node, f"the target {text(contents)} gives {text(new)} now")


def _with_one_group(graph: Rebuilder, node: NodeProto, target: Sequence[Size], new: list[Size]) -> list[Size]:
    """In `[-1, 8]` for a length of 8, the 8 may be the length, or the size of the groups that the -1 counts."""
    axis = target.index(-1) if -1 in target[:-1] else None
    if (
        axis is None
        or new[axis] != 1
        or not is_length(graph, length := new[axis + 1])
        or target[axis + 1] in (0, length)
    ):
        return new
    readings = f"follows {length}", f"is fixed, with the -1 counting the groups in {length}"
    if not read(graph, node, "one group", f"the {target[axis + 1]} in its target", readings):
        return new
    return [*new[:axis], length // target[axis + 1], target[axis + 1], *new[axis + 2 :]]


@mender("Flatten")
def mend_flatten(graph: Rebuilder, node: NodeProto) -> None:
    """At a batch of 1, it cannot be seen whether the cut is before or after the batch."""
    x, dims, axis = node.input[0], graph.shape(node.input[0]) or (), attribute(node, "axis", 1)
    first = next((i for i, dim in enumerate(dims) if dim != 1), 0)
    batch = batch_in(graph, dims[first]) if dims and prod(dims[:axis]) == 1 else None
    readings = "keeps the rows apart", "merges all rows"
    if (
        batch
        and graph.new_dims.before(batch) == graph.groups_in(x, dims[first]) == 1
        and not guess(graph, node, "flattened batch", f"the axis {axis}", readings)
    ):
        new = [batch, prod(dims) // batch]
        _reshape_to(graph, node, new)
        graph.report(node, f"it would merge all rows, so it is a Reshape to {text(new)} now")
        return
    for part in dims[:axis], dims[axis:]:
        graph.merges.record(node.output[0], [size for dim in part for size in graph.merges.factors(x, dim)])


@mender("Concat")
def note_stacked_batches(graph: Rebuilder, node: NodeProto) -> None:
    """Two batches end to end are [2, batch] merged."""
    axis, shapes = attribute(node, "axis", 0), [graph.shape(name) for name in node.input]
    orders = {graph.merges.factors(name, dims[axis]) if dims else () for name, dims in zip(node.input, shapes)}
    if len(orders) == 1 and batch_in(graph, prod(order := orders.pop())):
        graph.merges.record(node.output[0], [len(shapes), *order])


@mender("MatMul", *sorted(BROADCASTING))
def align_batches(graph: Rebuilder, node: NodeProto) -> None:
    """Optimisers drop a Reshape that only adds a batch of 1, so that [batch, 8, n] meets [8*batch, n] or [batch, n]."""
    shapes = [graph.shape(name) or () for name in node.input]
    for (position, own), (_, other) in permutations(enumerate(shapes), 2):
        x, axis = node.input[position], next((i for i, dim in enumerate(own) if dim != 1), None)
        if axis is None or not (batch := batch_in(graph, own[axis])) or batch not in other:
            continue
        tail, rest = own[axis + 1 :], own[axis] // batch
        between = other[other.index(batch) + 1 : max(len(other) - len(tail), 0)]
        is_outermost = graph.new_dims.before(batch) == graph.groups_in(x, own[axis]) == 1
        is_in_matrix = node.op_type == "MatMul" and len(tail) < 2
        # With only 1s between them, the batch may as well be on the wrong axis of the other, which a guess mends.
        if is_outermost and between and prod(between) * rest != 1 and not is_in_matrix:
            new = [batch, *[1] * (len(between) - 1), rest, *tail]
            node.input[position] = graph.emit("Reshape", x, [-1, *new[1:]])
            graph.merges.inherit(node.input[position], new, [x])
            graph.report(node, f"{x!r} went from {text(own)} to {text(new)}, so that its rows meet their own")
            return


def _reshape_to(graph: Rebuilder, node: NodeProto, new: Sequence[Size]) -> None:
    targets = graph.tracker.reshape_targets(node.input[0], new, assume_nonempty=True)
    node.op_type, node.input[1:] = "Reshape", [graph.tracker.emit_sizes(*targets or [tuple(new)])]
    del node.attribute[:]


def _move(graph: Rebuilder, node: NodeProto, dims: Sequence[Size], new: Sequence[Size], axis: int, place: int) -> None:
    """Makes the node a Transpose. Optimisers write one that moves only a dim of 1 as a Reshape."""
    x, others = node.input[0], [*new[:place], *new[place + 1 :]]
    if graph.shape(x) != tuple(dims):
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
