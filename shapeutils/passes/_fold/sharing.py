"""Computes each size that stays once, from the cheapest source."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from shapeutils import Dim, DType, GraphView, NodeView, ShapeError
from shapeutils.passes._fold.knowledge import Known, Round
from shapeutils.passes._fold.operands import alternatives, set_operand

_RANDOM = {
    "Bernoulli",
    "Dropout",
    "Multinomial",
    *[f"Random{a}{b}" for a in ("Normal", "Uniform") for b in ("", "Like")],
}
_BROADCASTING = {"Add", "Div", "Mul", "Sub"}
_MAKE_DATA = {"ConstantOfShape", "Expand", "Range", "Tile"}


def size_nodes(state: Round) -> list[NodeView]:
    """In order, the nodes that compute from sizes and constants alone, and that may be replaced."""
    graphs, fixed = state.editor.graph.walk(), state.guards | state.left_alone
    constants = {"", *[tensor.name for graph in graphs for tensor in graph.proto.initializer]} - state.analysis.defaults
    sizes: set[str] = set()
    found = []
    for node in state.nodes():
        op, rest = node.op, {*node.inputs} - constants
        if not (rest <= sizes or op in ("Shape", "Size")) or not op or op in _RANDOM or node.subgraphs:
            continue
        if not rest and op not in ("Shape", "Size"):
            constants.update(node.outputs)
        elif fixed.isdisjoint(node.outputs) and (op not in _MAKE_DATA or state.known(node.key).contents is not None):
            sizes.update(node.outputs)
            found += [node] * state.pinned.isdisjoint(node.outputs)
    return found


def merge_duplicates(state: Round) -> bool:
    """Of the size nodes that give the same contents, or do the same with the same inputs, the first serves all."""
    firsts: dict[Hashable, list[NodeView]] = {}
    is_changed = False
    for node in size_nodes(state):
        earlier = firsts.setdefault(_value_number(state, node), [])
        if first := next((other for other in earlier if node.graph.lies_in(other.graph)), None):
            for old, new in zip(node.outputs, first.outputs):
                state.editor.replace_uses(old, new)
            is_changed = True
        elif all(node.outputs):
            earlier.append(node)
    return is_changed


def _value_number(state: Round, node: NodeView) -> Hashable:
    if len(node.outputs) == 1 and (known := state.known(node.key)).contents is not None:
        return known
    inputs = [known if (known := state.known(name)).is_constant else (name,) for name in node.inputs]
    return node.op, (*map(bool, node.outputs),), *[a.SerializeToString() for a in node.proto.attribute], *inputs


_Casts: TypeAlias = dict[tuple[str, GraphView], str]
"""The int32 copy of each int64 value that has one in a graph."""


class _Use(NamedTuple):
    """An input that was made of sizes."""

    node: NodeView
    position: int
    name: str
    choices: list[Known]
    without: str


def recompute_sizes(state: Round) -> bool:
    """Takes out the nodes that compute vectors of sizes, and has the editor write them anew, where that is cheaper.

    All at once finds the best sources. Once that gains nothing, a node with a chain of its own is tried alone.
    """
    nodes = size_nodes(state)
    if _recompute(state, nodes) or _recompute(state, nodes, scalars_first=True):
        return True
    links = {name for node in nodes for name in node.outputs if name and len(state.editor.consumers(name)) == 1}
    ends = (node for node in nodes if not links.isdisjoint(node.inputs) and state.editor.writer(node.key))
    return any([_recompute(state, [node]) for node in ends])


def _recompute(state: Round, chosen: list[NodeView], *, scalars_first: bool = False) -> bool:
    if not (names := {name for node in chosen for name in node.outputs if _can_be_emitted(state.known(name))}):
        return False
    nodes, cost = size_nodes(state), _cost(state)
    with state.editor.batch() as batch:
        while names:
            casts: _Casts = {}
            uses = _take_out(state, {*nodes}, names)
            if scalars_first:
                uses = _with_scalars(state, uses)
            failed = {use.name for use in uses if not _emit(state, use, casts)}
            if not failed and _cost(state) < cost:
                return True
            batch.undo()
            names = names - failed if failed else set()
    return False


def _can_be_emitted(known: Known) -> bool:
    return bool(known.contents) and known.dtype in (DType.INT64, DType.INT32) and len(known.shape or ()) <= 1


def _cost(state: Round) -> tuple[int, int, int]:
    """Fewer nodes are better. Then a Shape of an input, which waits for no node; and then fewer Shapes."""
    nodes = state.editor.graph.nodes()
    inputs = {info.name for graph in state.editor.graph.walk() for info in graph.proto.input}
    measured = [name for node in nodes if node.op in ("Shape", "Size") for name in node.inputs]
    return len(nodes), sum(name not in inputs for name in measured), len(measured)


def _take_out(state: Round, removable: set[NodeView], names: set[str]) -> list[_Use]:
    """Leaves out each input of these names, and removes the nodes that nothing needs then. The uses come in order."""
    uses, needed = list[_Use](), set[str]()
    for node in reversed(state.nodes()):
        if node in removable and needed.isdisjoint(node.outputs):
            state.editor.remove_node(node)
            continue
        others = [] if names.isdisjoint(node.inputs) else alternatives(state, node)
        for position, name in reversed([*enumerate(node.inputs)]):
            if name in names:
                own = [other for other in others if other.position == position]
                without = own[0].without if own else ""
                choices = [state.known(name)] * (not without) + [other.value for other in own]
                uses.append(_Use(node, position, name, choices, without))
                state.editor.replace_input(node, position, None)
        needed.update(filter(None, node.inputs))
    return uses[::-1]


def _with_scalars(state: Round, uses: list[_Use]) -> list[_Use]:
    """Writes each scalar in front of the first use of its size, so that the vectors can be made from it.

    It also stands in for a vector of one that is broadcast against more axes.
    """
    scalars = {use.choices[0].contents for use in uses if not use.choices[0].shape}
    for use in uses:
        for size in use.choices[0].contents or ():
            if (size,) in scalars and isinstance(size, Dim):
                with suppress(ShapeError):
                    state.editor.emit_size(size, before=use.node)
    return [
        use._replace(choices=[use.choices[0]._replace(shape=())])
        if use.choices[0].contents in scalars and _broadcasts_it(state, use.node)
        else use
        for use in uses
    ]


def _broadcasts_it(state: Round, node: NodeView) -> bool:
    return node.op in _BROADCASTING and len(state.known(node.key).shape or ()) > 1


def _emit(state: Round, use: _Use, casts: _Casts) -> bool:
    """False if no value in sight gives these sizes."""
    editor, (known, *_) = state.editor, use.choices
    vectors = [choice.contents or () for choice in use.choices]
    try:
        if known.shape:
            name = editor.emit_sizes(*vectors, before=use.node)
        else:
            name = editor.emit_size(vectors[0][0], before=use.node)
    except ShapeError:
        return False
    if known.dtype != DType.INT64:
        if (name, use.node.graph) not in casts:
            casts[name, use.node.graph] = editor.op("Cast", name, to=known.dtype, before=use.node)
        name = casts[name, use.node.graph]
    set_operand(state, use.node, use.position, name, use.without)
    return True
