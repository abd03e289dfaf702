"""Puts the live branch in the place of each If whose condition is known, or whose other branch cannot run."""

from __future__ import annotations

from onnx import NodeProto, TensorProto, helper

from shapeutils import ShapeTracker, TensorType
from shapeutils.passes._fold.graphs import Graph, Node
from shapeutils.passes._fold.preparing import rename_notes
from shapeutils.passes._fold.view import View, int64s

_BRANCHES = {True: "then_branch", False: "else_branch"}
_CHECK_SIZE = 5
"""The most nodes that `_check` makes."""


def live_branches(view: View, *, checked: bool) -> list[tuple[Node, bool]]:
    """Each such If, in order, with its condition in the runs that succeed. `checked` is as for `inline`."""
    ifs = [node for node in view.nodes if node.op == "If" and len(node.input) == 1 and view.follows(node)]
    failing = {path[-1] for path in view.analysis.failing_subgraphs} if ifs else set()
    found = [(node, _condition(view, node, failing, _CHECK_SIZE * checked)) for node in ifs]
    return [(node, condition) for node, condition in found if condition is not None]


def _condition(view: View, node: Node, failing: set[tuple[str, str]], added: int) -> bool | None:
    branches = _branches(node)
    if branches.keys() != {*_BRANCHES.values()}:
        return None
    can_run = [case for case, name in _BRANCHES.items() if (node.key, name) not in failing]
    cases = view.known(node.input[0]).contents or can_run
    if len(cases) != 1 or not isinstance(condition := cases[0], bool):
        return None
    live, dead = branches[_BRANCHES[condition]], branches[_BRANCHES[not condition]]
    # Each output that has no node of its own in the branch costs an Identity, which takes only tensors at first.
    computed = {name for inner in live.nodes for name in inner.output}
    copied = [x for i, x in enumerate(live.outputs) if x not in computed or x in live.outputs[:i]]
    if len(live.outputs) != len(node.output) or (
        view.opset < 16 and not all(isinstance(view.analysis.get(name), TensorType) for name in copied)
    ):
        return None
    # A branch that cannot run goes at any price, since the runtime may refuse to load it.
    is_cheap = node.key not in view.frozen and len(copied) + added <= 1 + _size(dead)
    return condition if can_run == [condition] or is_cheap else None


def _branches(node: Node) -> dict[str, Graph]:
    return dict(zip([a.name for a in node.proto.attribute if a.HasField("g")], node.bodies))


def _size(graph: Graph) -> int:
    return sum(node.op != "Constant" for inner in graph.walk() for node in inner.nodes)


def inline(view: View, *, checked: bool) -> bool:
    """Returns whether there was such an If. If `checked`, each leaves nodes that fail under the other condition."""
    branches = live_branches(view, checked=checked)[::-1]  # inner ones first, since an outer one renames or drops them
    for node, condition in branches:
        _lift_notes(node, _branches(node)[_BRANCHES[condition]])
        if checked:
            nodes = node.graph.proto.node
            position = next(i for i, other in enumerate(nodes) if node.key in other.output)
            for check in reversed(_check(view, node.input[0], condition)):
                nodes.insert(position, check)
    tracker = ShapeTracker(view.model)
    with tracker.batch():
        for node, condition in branches:
            results = [name for name in node.output if name and name not in view.pinned]
            tracker.inline_branch(tracker.node(node.key) or node.key, _BRANCHES[condition])
            for name in results:
                if (last := tracker.node(name)) and (last.domain, last.op_type) == ("", "Identity"):
                    tracker.replace_uses(name, last.input[0])
    return bool(branches)


def _lift_notes(node: Node, branch: Graph) -> None:
    """Moves a branch's quantisation notes to the graph of its If, whose outputs stand for the branch's."""
    computed = {name for inner in branch.nodes for name in inner.output}
    pairs = [*zip(branch.outputs, node.output)][::-1]
    rename_notes(branch.proto, {inner: outer for inner, outer in pairs if outer and inner in computed})
    node.graph.proto.quantization_annotation.extend(branch.proto.quantization_annotation)


def _check(view: View, condition: str, expected: bool) -> list[NodeProto]:
    """Nodes that fail unless a condition is as expected: a Tile gives one element or none, and a Reshape needs one.

    Inference sees that demand, so the Reshape is a guard that folding keeps.
    """
    nodes: list[NodeProto] = []

    def add(op: str, *inputs: str, to: int | None = None) -> str:
        name = view.fresh_name(f"{condition}_must_be_{str(expected).lower()}")
        nodes.append(helper.make_node(op, inputs, [name], name, to=to))
        return name

    one = view.constant(int64s([1]))
    count = add("Cast", condition if expected else add("Not", condition), to=TensorProto.INT64)
    count = count if view.known(condition).shape == (1,) else add("Reshape", count, one)
    add("Reshape", add("Tile", one, count), one)
    return nodes
