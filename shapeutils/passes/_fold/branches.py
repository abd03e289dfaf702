"""Puts the live branch in the place of each If whose condition is known, or whose other branch cannot run."""

from __future__ import annotations

from shapeutils import DType, GraphView, NodeView, TensorType
from shapeutils.passes._fold.knowledge import Round

_BRANCHES = {True: "then_branch", False: "else_branch"}
_CHECK_SIZE = 5
"""The most nodes that `_add_check` makes."""


def inline_branches(state: Round, *, checked: bool) -> bool:
    """Returns whether there was such an If. If `checked`, each leaves nodes that fail under the other condition."""
    editor = state.editor
    ifs = [node for node in state.nodes() if node.op == "If" and len(node.inputs) == 1 and state.follows(node)]
    failing = {path[-1] for path in state.analysis.failing_subgraphs} if ifs else set()
    conditions = {node: _condition(state, node, failing, _CHECK_SIZE * checked) for node in ifs}
    live = [(node, condition) for node, condition in conditions.items() if condition is not None]
    for node, condition in reversed(live):  # inner ones first, since an outer one copies or drops them
        results = [name for name in node.outputs if name and name not in state.pinned]
        if checked:
            _add_check(state, node, condition)
        editor.inline_branch(node, _BRANCHES[condition])
        for name in results:
            if (last := editor.writer(name)) and last.op == "Identity":
                editor.replace_uses(name, last.inputs[0])
    return bool(live)


def _condition(state: Round, node: NodeView, failing: set[tuple[str, str]], added: int) -> bool | None:
    """An If's condition in the runs that succeed, if it has only one and inlining adds no nodes."""
    branches = {graph.attribute: graph for graph in node.subgraphs}
    if branches.keys() != {*_BRANCHES.values()}:
        return None
    can_run = [case for case, name in _BRANCHES.items() if (node.key, name) not in failing]
    cases = state.known(node.inputs[0]).contents or can_run
    if len(cases) != 1 or not isinstance(condition := cases[0], bool):
        return None
    live, dead = branches[_BRANCHES[condition]], branches[_BRANCHES[not condition]]
    # Each output that has no node of its own in the branch costs an Identity, which takes only tensors at first.
    computed = {name for inner in live.nodes() for name in inner.outputs}
    copied = [x for i, x in enumerate(live.outputs) if x not in computed or x in live.outputs[:i]]
    if len(live.outputs) != len(node.outputs) or (
        state.editor.opset < 16 and not all(isinstance(state.analysis.get(name), TensorType) for name in copied)
    ):
        return None
    # A branch that cannot run goes at any price, since the runtime may refuse to load it.
    is_cheap = not state.is_frozen(node) and len(copied) + added <= 1 + _size(dead)
    return condition if can_run == [condition] or is_cheap else None


def _size(graph: GraphView) -> int:
    return sum(node.op != "Constant" for node in graph.nodes())


def _add_check(state: Round, node: NodeView, expected: bool) -> None:
    """Nodes that fail unless a condition is as expected: a Tile gives one element or none, and a Reshape needs one.

    Inference sees that demand, so the Reshape is a guard that folding keeps.
    """
    editor, (condition,) = state.editor, node.inputs

    def add(op: str, *inputs: str, to: int | None = None) -> str:
        name = editor.fresh_name(f"{condition}_must_be_{str(expected).lower()}")
        return editor.op(op, *inputs, outputs=name, before=node, to=to)

    one = editor.emit_sizes([1])
    count = add("Cast", condition if expected else add("Not", condition), to=DType.INT64)
    count = count if state.known(condition).shape == (1,) else add("Reshape", count, one)
    add("Reshape", add("Tile", one, count), one)
