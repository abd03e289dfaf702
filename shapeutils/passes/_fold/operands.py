"""Other ways to write an operand that is made of sizes, with the same result. A constant is the best of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnx import TensorProto

from shapeutils import Dim, Size
from shapeutils.passes._fold.graphs import Node
from shapeutils.passes._fold.view import Known, View, int64s

_END: dict[int, int] = {TensorProto.INT64: 2**63 - 1, TensorProto.INT32: 2**31 - 1}


class Operand(NamedTuple):
    position: int
    value: Known
    without: str = ""
    """An attribute that the node must drop for it."""


def alternatives(view: View, node: Node) -> list[Operand]:
    """For the operands of a node that are no constants. Those with the fewest formulas come first."""
    write = _WRITERS.get(node.op)
    if not write or len(node.input) < 2 or not node.output or not node.output[0] or node.key in view.guards:
        return []
    computed = {
        position for position, name in enumerate(node.input[:3]) if position and not _is_final(view, node, name)
    }
    return [operand for operand in write(view, node) if operand.position in computed] if computed else []


def _is_final(view: View, node: Node, name: str) -> bool:
    """Whether an operand is a constant that may stay. With `allowzero`, the runtime loads no 0 beside a -1."""
    known = view.known(name)
    if not known.is_constant:
        return False
    return node.op != "Reshape" or not {0, -1} <= {*known.contents} or not getattr(node.attribute("allowzero"), "i", 0)  # type: ignore[misc]


def _reshape(view: View, node: Node) -> Iterator[Operand]:
    """A 0 copies the input's dim, and one -1 takes what is left, which is defined if no other dim is 0."""
    source, new = view.known(node.input[0]).shape, view.known(node.output[0]).shape
    if new is None:
        return
    old = source or ()
    empty = {axis for axis, dim in enumerate(new) if not view.at_least(dim, 1, node)}
    copied = {axis for axis, (a, b) in enumerate(zip(old, new)) if a == b and (isinstance(b, Dim) or b == 0)}
    target = [0 if axis in copied else dim for axis, dim in enumerate(new)]
    open_axes = [axis for axis, dim in enumerate(target) if isinstance(dim, Dim)]
    # With an input of unknown rank, only the full target makes the node refuse another number of elements.
    for axis in open_axes if source is not None else ():
        if empty <= {axis}:
            yield Operand(1, int64s([*target[:axis], -1, *target[axis + 1 :]]), "allowzero")
    # A dim of 0 that is written out would be taken for a copy.
    if empty <= copied:
        if len(open_axes) != 1:  # see `hazards`
            yield Operand(1, int64s(target), "allowzero")
        yield Operand(1, int64s(new), "allowzero")
    elif getattr(node.attribute("allowzero"), "i", 0):
        yield Operand(1, int64s(new))


def _expand(view: View, node: Node) -> Iterator[Operand]:
    """A 1 keeps the input's dim."""
    old, new = view.known(node.input[0]).shape, view.known(node.output[0]).shape
    if old is not None and new is not None:
        aligned = (1,) * (len(new) - len(old)) + old
        yield Operand(1, int64s([1 if a == b else b for a, b in zip(aligned, new)]))
        yield Operand(1, int64s(new))


def _slice(view: View, node: Node) -> Iterator[Operand]:
    """Going forwards, a bound may be counted from the end, or lie anywhere past it."""
    shape, axes, steps = view.known(node.input[0]).shape, _ints(view, node, 3, ()), _ints(view, node, 4, ())
    if shape is None or axes is None or steps is None or min(steps, default=1) < 1:
        return
    for position, name in enumerate(node.input[1:3], 1):
        bounds = view.known(name)
        if bounds.contents is None or bounds.dtype not in _END:
            continue
        sliced = axes or range(len(bounds.contents))
        if len(sliced) == len(bounds.contents) and all(-len(shape) <= axis < len(shape) for axis in sliced):
            written = [
                _END[bounds.dtype]
                if isinstance(bound, Dim) and view.at_least(bound, shape[axis], node)
                else _from_the_end(view, bound, shape[axis], node)
                for bound, axis in zip(bounds.contents, sliced)
            ]
            yield Operand(position, bounds._replace(contents=tuple(written)))


def _gather(view: View, node: Node) -> Iterator[Operand]:
    """From opset 11 on, an index may be counted from the end."""
    shape, indices = view.known(node.input[0]).shape, view.known(node.input[1])
    axis = found.i if (found := node.attribute("axis")) else 0
    if view.opset >= 11 and shape and indices.contents and -len(shape) <= axis < len(shape):
        written = [_from_the_end(view, index, shape[axis], node) for index in indices.contents]
        yield Operand(1, indices._replace(contents=tuple(written)))


def _from_the_end(view: View, index: Size, length: Size, at: Node) -> Size:
    back = index - length
    return (
        back if isinstance(index, Dim) and isinstance(back, int) and back < 0 and view.at_least(index, 0, at) else index
    )


def _ints(view: View, node: Node, position: int, default: tuple[int, ...]) -> tuple[int, ...] | None:
    """An optional input's elements; None if they are no constants."""
    if position >= len(node.input) or not node.input[position]:
        return default
    known = view.known(node.input[position])
    return known.contents if known.is_constant else None


def changes_nothing(view: View, node: Node) -> bool:
    """Whether a node's output is provably its first input."""
    op = node.op
    if (
        op not in _MAY_CHANGE_NOTHING
        or node.key in view.guards
        or len(node.output) != 1
        or not node.input
        or not all([node.input[0], *node.output])
    ):
        return False
    old, new = view.known(node.input[0]), view.known(node.output[0])
    if op in ("Cast", "CastLike"):
        # A cast to a float of 8 bits may saturate its infinities.
        return 0 < old.dtype == new.dtype <= TensorProto.BFLOAT16
    if op == "Pad":
        written = node.attribute("pads") or node.attribute("paddings")
        pads = written.ints if written else _ints(view, node, 1, (1,))
        return pads is not None and not any(pads)
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return False
    if op == "Slice" and ((steps := _ints(view, node, 4, ())) is None or min(steps, default=1) < 1):
        return False
    return all(view.at_least(b, a, node) and view.at_least(a, b, node) for a, b in zip(old.shape, new.shape) if a != b)


_MAY_CHANGE_NOTHING = frozenset({"Cast", "CastLike", "Expand", "Flatten", "Pad", "Reshape", "Slice", "Tile"})
_WRITERS: dict[str, Callable[[View, Node], Iterator[Operand]]] = {
    "Reshape": _reshape,
    "Expand": _expand,
    "Slice": _slice,
    "Gather": _gather,
}
