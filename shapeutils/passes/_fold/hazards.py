"""The operands that must stay as they are computed, since ONNX Runtime would mistreat a plainer form of them."""

from __future__ import annotations

from collections.abc import Sequence

from shapeutils import TensorType
from shapeutils.passes._fold.graphs import Node
from shapeutils.passes._fold.operands import alternatives
from shapeutils.passes._fold.view import View

_NEVER_ZERO = {"BlackmanWindow": 0, "HammingWindow": 0, "HannWindow": 0, "Div": 1, "Mod": 1}
"""A model does not load if this input is a constant integer 0, even where the node takes that or never runs."""


def left_alone(view: View) -> set[str]:
    """Those operands, and the values that they are computed from, as far back as a Shape; and what guards need."""
    suspects = [
        n for n in view.nodes if n.op in _NEVER_ZERO or n.op in ("Expand", "Reshape") or n.graph is not view.main
    ]
    pending = [name for node in suspects for name in _fragile(view, node)]
    writers = {name: node for node in view.nodes for name in node.output} if pending else {}
    values: set[str] = set()
    while pending:
        if (name := pending.pop()) and name not in values and (node := writers.get(name)) and not node.bodies:
            values.update(filter(None, node.output))
            pending += () if node.op in ("Shape", "Size") else node.input
    return values | view.frozen


def _fragile(view: View, node: Node) -> Sequence[str]:
    if node.op in _NEVER_ZERO:
        operand = node.input[_NEVER_ZERO[node.op] :][:1]
        return [name for name in operand if any(type(x) is int and not x for x in view.known(name).contents or ())]
    if node.op == "Expand" and 0 in (view.known(node.key).shape or ()):
        return [node.key]  # the optimiser drops an Expand of a 1 to a constant 0
    if node.graph is not view.main and node.op and _may_have_failed(view, node):
        # Its subgraph never runs, but the runtime would find the fault while it loads the model.
        return [name for name in node.input if view.known(name).contents is not None]
    return node.input[1:] if node.op == "Reshape" and len(node.input) == 2 and _has_fragile_target(view, node) else []


def _may_have_failed(view: View, node: Node) -> bool:
    """Whether it has lost the rank that all its inputs have."""
    if node.bodies or view.known(node.key).shape is not None or not isinstance(view.analysis.get(node.key), TensorType):
        return False
    return all(view.known(name).shape is not None for name in node.input if name)


def _has_fragile_target(view: View, node: Node) -> bool:
    known = view.known(node.input[1])
    target = known.contents or (view.analysis.contents(node.input[1]) if known.dtype else None) or ()
    if 0 not in target or any(operand.value.is_constant for operand in alternatives(view, node)):
        return False
    if (allowzero := node.attribute("allowzero")) and allowzero.i:
        return -1 in target and known.is_constant  # the kernel takes that, but the model would not load
    # The optimiser writes -1 for the only element that is computed, which fails if a 0 copies an empty dim.
    return -1 not in target and sum(not isinstance(size, int) for size in target) == 1
