"""Other ways to write an operand that is made of sizes, with the same result. A constant is the best of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

from shapeutils import Dim, DType, NodeView, Size
from shapeutils.passes._fold.knowledge import Known, Round, int64s

_END: dict[int, int] = {DType.INT64: 2**63 - 1, DType.INT32: 2**31 - 1}


class Operand(NamedTuple):
    position: int
    value: Known
    without: str = ""
    """An attribute that the node must drop for it."""


def alternatives(state: Round, node: NodeView) -> list[Operand]:
    """For the operands of a node that are no constants. Those with the fewest formulas come first."""
    write = _WRITERS.get(node.op)
    if not write or len(node.inputs) < 2 or not node.outputs or not node.outputs[0] or node.key in state.guards:
        return []
    computed = {
        position for position, name in enumerate(node.inputs[:3]) if position and not _is_final(state, node, name)
    }
    return [operand for operand in write(state, node) if operand.position in computed] if computed else []


def set_operand(state: Round, node: NodeView, position: int, name: str, without: str = "") -> None:
    state.editor.replace_input(node, position, name)
    if without:
        proto = deepcopy(node.proto)
        proto.attribute.remove(next(attribute for attribute in proto.attribute if attribute.name == without))
        state.editor.replace_node(node, proto)


def _is_final(state: Round, node: NodeView, name: str) -> bool:
    """Whether an operand is a constant that may stay. With `allowzero`, the runtime loads no 0 beside a -1."""
    known = state.known(name)
    if not known.is_constant:
        return False
    return node.op != "Reshape" or not {0, -1} <= {*known.contents} or not node.attribute("allowzero")  # type: ignore[misc]


def _reshape(state: Round, node: NodeView) -> Iterator[Operand]:
    if (new := state.known(node.key).shape) is not None and node.inputs[0] in state.analysis:
        allows_zero = bool(node.attribute("allowzero"))
        targets = state.editor.reshape_targets(node.inputs[0], new, before=node)
        yield from [Operand(1, int64s(target), "allowzero" * allows_zero) for target in targets]
        yield from [Operand(1, int64s(new))] * (allows_zero and not targets)


def _expand(state: Round, node: NodeView) -> Iterator[Operand]:
    """A 1 keeps the input's dim."""
    old, new = state.known(node.inputs[0]).shape, state.known(node.outputs[0]).shape
    if old is not None and new is not None:
        aligned = (1,) * (len(new) - len(old)) + old
        yield Operand(1, int64s([1 if a == b else b for a, b in zip(aligned, new)]))
        yield Operand(1, int64s(new))


def _slice(state: Round, node: NodeView) -> Iterator[Operand]:
    """Going forwards, a bound may be counted from the end, or lie anywhere past it."""
    shape, axes, steps = state.known(node.inputs[0]).shape, _ints(state, node, 3, ()), _ints(state, node, 4, ())
    if shape is None or axes is None or steps is None or min(steps, default=1) < 1:
        return
    for position, name in enumerate(node.inputs[1:3], 1):
        bounds = state.known(name)
        if bounds.contents is None or bounds.dtype not in _END:
            continue
        sliced = axes or range(len(bounds.contents))
        if len(sliced) == len(bounds.contents) and all(-len(shape) <= axis < len(shape) for axis in sliced):
            written = [
                _END[bounds.dtype]
                if isinstance(bound, Dim) and state.at_least(bound, shape[axis], node)
                else _from_the_end(state, bound, shape[axis], node)
                for bound, axis in zip(bounds.contents, sliced)
            ]
            yield Operand(position, bounds._replace(contents=tuple(written)))


def _gather(state: Round, node: NodeView) -> Iterator[Operand]:
    """From opset 11 on, an index may be counted from the end."""
    shape, indices = state.known(node.inputs[0]).shape, state.known(node.inputs[1])
    axis = node.attribute("axis", 0)
    if state.editor.opset >= 11 and shape and indices.contents and -len(shape) <= axis < len(shape):
        written = [_from_the_end(state, index, shape[axis], node) for index in indices.contents]
        yield Operand(1, indices._replace(contents=tuple(written)))


def _from_the_end(state: Round, index: Size, length: Size, at: NodeView) -> Size:
    back = index - length
    return (
        back
        if isinstance(index, Dim) and isinstance(back, int) and back < 0 and state.at_least(index, 0, at)
        else index
    )


def _ints(state: Round, node: NodeView, position: int, default: tuple[int, ...]) -> tuple[int, ...] | None:
    """An optional input's elements; None if they are no constants."""
    if position >= len(node.inputs) or not node.inputs[position]:
        return default
    known = state.known(node.inputs[position])
    return known.contents if known.is_constant else None


def changes_nothing(state: Round, node: NodeView) -> bool:
    """Whether a node's output is provably its first input."""
    op = node.op
    if (
        op not in _MAY_CHANGE_NOTHING
        or node.key in state.guards
        or len(node.outputs) != 1
        or not node.inputs
        or not all([node.inputs[0], *node.outputs])
    ):
        return False
    if op == "Identity":
        return True
    old, new = state.known(node.inputs[0]), state.known(node.outputs[0])
    if op in ("Cast", "CastLike"):
        # A cast to a float of 8 bits may saturate its infinities.
        return 0 < old.dtype == new.dtype <= DType.BFLOAT16
    if op == "Pad":
        pads = node.attribute("pads") or node.attribute("paddings") or _ints(state, node, 1, (1,))
        return pads is not None and not any(pads)
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return False
    if op == "Transpose":
        moved = [axis for axis in node.attribute("perm") or range(len(old.shape))[::-1] if old.shape[axis] != 1]
        return moved == sorted(moved) and old.shape == new.shape
    if op == "Slice" and ((steps := _ints(state, node, 4, ())) is None or min(steps, default=1) < 1):
        return False
    return all(
        state.at_least(b, a, node) and state.at_least(a, b, node) for a, b in zip(old.shape, new.shape) if a != b
    )


_MAY_CHANGE_NOTHING = {
    "Cast",
    "CastLike",
    "Expand",
    "Flatten",
    "Identity",
    "Pad",
    "Reshape",
    "Slice",
    "Tile",
    "Transpose",
}
_WRITERS: dict[str, Callable[[Round, NodeView], Iterator[Operand]]] = {
    "Reshape": _reshape,
    "Expand": _expand,
    "Slice": _slice,
    "Gather": _gather,
}
