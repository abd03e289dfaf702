"""Removes the nodes that only move data around, where the shapes prove that needless."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shapeutils import Dim, NodeView
from shapeutils.passes._fold.constants import become
from shapeutils.passes._fold.evaluation import MOST_ELEMENTS
from shapeutils.passes._fold.knowledge import Round, int64s

_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def simplify_layouts(state: Round) -> bool:
    """A node whose output is another value becomes an Identity, which the next rewrite bypasses."""
    nodes = (node for node in state.nodes() if node.op in _REWRITES and node.inputs and not state.is_fixed(node))
    return any([_REWRITES[node.op](state, node) for node in nodes])  # one rewrite may change a later node's operator


def _writer(state: Round, name: str, *ops: str) -> NodeView | None:
    node = state.editor.writer(name) if name else None
    return node if node and node.op in ops and not state.is_fixed(node) else None


def _drop_empty_operands(state: Round, node: NodeView) -> bool:
    shape, axis = state.known(node.key).shape, node.attribute("axis", 1)
    if not shape or not -len(shape) <= axis < len(shape):
        return False
    empty = tuple([0 if position == axis % len(shape) else dim for position, dim in enumerate(shape)])
    filled = [name for name in node.inputs if state.known(name).shape != empty] or node.inputs[:1]
    if len(filled) == 1:
        become(state, node, "Identity", filled)
    elif len(filled) < len(node.inputs):
        become(state, node, "Concat", filled, axis=axis)
    else:
        return False
    return True


def _merge_reshapes(state: Round, node: NodeView) -> bool:
    """A chain becomes one Reshape to a constant target, if nothing else needs the node before."""
    if not (earlier := _writer(state, node.inputs[0], *_RESHAPING)) or (new := state.known(node.key).shape) is None:
        return False
    editor, source = state.editor, earlier.inputs[0]
    if state.known(source).shape == new:
        become(state, node, "Identity", [source])
        return True
    is_alone = earlier.key not in state.pinned and len(editor.consumers(earlier.key)) == 1
    if not is_alone or editor.opset < 5 or source not in state.analysis:
        return False
    for target in editor.reshape_targets(source, new, before=node)[:1]:
        if int64s(target).is_constant:
            become(state, node, "Reshape", [source, state.constant(int64s(target))])
            return True
    return False


def _scatter_of_all(state: Round, node: NodeView) -> bool:
    """Indices that list every position in order make the output the updates."""
    if len(node.inputs) != 3 or node.attribute("reduction", b"none") != b"none":
        return False
    data, indices, updates = (state.known(name).shape for name in node.inputs)
    if not data or not indices or data != updates or not isinstance(depth := indices[-1], int):
        return False
    if indices[:-1] != data[:depth] or not _lists_all_positions(state, node.inputs[1], data[:depth]):
        return False
    become(state, node, "Identity", node.inputs[2:])
    return True


def _lists_all_positions(state: Round, indices: str, dims: tuple[int | Dim, ...]) -> bool:
    numbers = [dim for dim in dims if isinstance(dim, int)]
    if len(numbers) == len(dims) and np.prod(numbers, dtype=object) <= MOST_ELEMENTS:
        array = state.editor.constant(indices)
        return array is not None and np.array_equal(array, np.moveaxis(np.indices(numbers), 0, -1))
    while earlier := _writer(state, indices, *_RESHAPING, "Identity"):
        indices = earlier.inputs[0]
    count = _writer(state, indices, "Range")
    return len(dims) == 1 and count is not None and [state.known(x).contents for x in count.inputs[::2]] == [(0,), (1,)]


def _items(state: Round, sequence: str) -> list[str] | None:
    """The values in a sequence that is built from them."""
    appended: list[str] = []
    while (node := _writer(state, sequence, "SequenceInsert")) and not any(node.inputs[2:]):
        sequence, appended = node.inputs[0], [node.inputs[1], *appended]
    node = _writer(state, sequence, "SequenceConstruct", "SequenceEmpty")
    return [*node.inputs, *appended] if node else None


def _position(state: Round, node: NodeView) -> int | None:
    contents = state.known(node.inputs[1]).contents if node.op == "SequenceAt" and len(node.inputs) == 2 else None
    return contents[0] if contents and len(contents) == 1 and isinstance(contents[0], int) else None


def _take_an_item(state: Round, node: NodeView) -> bool:
    items, position = _items(state, node.inputs[0]), _position(state, node)
    if items is None or position is None or not -len(items) <= position < len(items):
        return False
    become(state, node, "Identity", [items[position]])
    return True


def _join_the_items(state: Round, node: NodeView) -> bool:
    if not (items := _items(state, node.inputs[0])) or node.attribute("new_axis"):
        return False
    become(state, node, "Concat", items, axis=node.attribute("axis"))
    return True


def _split_at_once(state: Round, node: NodeView) -> bool:
    """A sequence of parts that is only taken apart again becomes a Split, or a Gather for each part that is read."""
    editor, x, axis = state.editor, node.inputs[0], node.attribute("axis", 0)
    readers = [editor.writer(reader.output[0]) if reader.output[0] else None for reader in editor.consumers(node.key)]
    positions = {reader: _position(state, reader) for reader in readers if reader and not state.is_fixed(reader)}
    count = getattr(state.analysis.get(node.key), "length", None)
    if node.key in state.pinned or len(positions) < len(readers) or not isinstance(count, int):
        return False
    taken = {reader: at % count for reader, at in positions.items() if at is not None and -count <= at < count}
    if not taken or len(taken) < len(readers):
        return False
    if not any(node.inputs[1:]):
        for reader, at in taken.items():
            index = np.array([at] if node.attribute("keepdims", 1) else at, np.int64)
            become(state, reader, "Gather", [x, editor.emit_constant(index)], axis=axis)
        return True
    if (sizes := _part_sizes(state, node, count)) is None:
        return False
    names = [editor.fresh_name(f"{node.key}_part") for _ in sizes]
    is_input = editor.opset >= 13
    editor.op(
        "Split",
        x,
        sizes if is_input else None,
        axis=axis,
        split=None if is_input else sizes,
        outputs=names,
        before=node,
    )
    for reader, at in taken.items():
        become(state, reader, "Identity", [names[at]])
    return True


def _part_sizes(state: Round, node: NodeView, count: int) -> list[int] | None:
    shape, split, axis = state.known(node.inputs[0]).shape, state.known(node.inputs[1]), node.attribute("axis", 0)
    if (
        not shape
        or not split.is_constant
        or not split.contents
        or min(split.contents) < 1
        or not node.attribute("keepdims", 1)
    ):
        return None
    if split.shape:
        return [*split.contents]
    (size,), length = split.contents, shape[axis]
    return [min(size, length - i * size) for i in range(count)] if isinstance(length, int) else None


_REWRITES: dict[str, Callable[[Round, NodeView], bool]] = {
    **dict.fromkeys(_RESHAPING, _merge_reshapes),
    "Concat": _drop_empty_operands,
    "ConcatFromSequence": _join_the_items,
    "ScatterND": _scatter_of_all,
    "SequenceAt": _take_an_item,
    "SplitToSequence": _split_at_once,
}
