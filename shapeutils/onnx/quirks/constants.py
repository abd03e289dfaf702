"""The operands that must stay as they are computed, since ONNX Runtime would mistreat a plainer form of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shapeutils.analysis.analysis import Analysis
from shapeutils.onnx.edit.views import GraphView, NodeView
from shapeutils.types import TensorType

_NEVER_ZERO = {"BlackmanWindow": 0, "HammingWindow": 0, "HannWindow": 0, "Div": 1, "Mod": 1}
"""A model does not load if this input is a constant integer 0, even where the node takes that or never runs."""


def must_stay_computed(main: GraphView, analysis: Analysis) -> set[str]:
    """Those operands, and the values that they are computed from, as far back as a Shape."""
    nodes = main.nodes()
    suspects = [n for n in nodes if n.op in _NEVER_ZERO or n.op in ("Expand", "Reshape") or n.graph is not main]
    pending = [name for node in suspects if node.key in analysis for name in _fragile(analysis, node)]
    writers = {name: node for node in nodes for name in node.outputs} if pending else {}
    values: set[str] = set()
    while pending:
        if (name := pending.pop()) and name not in values and (node := writers.get(name)) and not node.subgraphs:
            values.update(filter(None, node.outputs))
            pending += () if node.op in ("Shape", "Size") else node.inputs
    return values


def _fragile(analysis: Analysis, node: NodeView) -> Sequence[str]:
    if node.op in _NEVER_ZERO:
        operand = node.inputs[_NEVER_ZERO[node.op] :][:1]
        return [name for name in operand if any(type(x) is int and not x for x in _contents(analysis, name))]
    if node.op == "Expand" and 0 in (getattr(analysis[node.key], "shape", None) or ()):
        return [node.key]  # the optimiser drops an Expand of a 1 to a constant 0
    if node.graph.owner and node.op and _may_have_failed(analysis, node):
        # Its subgraph never runs, but the runtime would find the fault while it loads the model.
        return [name for name in node.inputs if name in analysis and None not in (analysis.contents(name) or [None])]
    is_reshape = node.op == "Reshape" and len(node.inputs) == 2
    return node.inputs[1:] if is_reshape and _is_fragile_target(node, _contents(analysis, node.inputs[1])) else []


def _contents(analysis: Analysis, name: str) -> Sequence[Any]:
    return (analysis.contents(name) if name in analysis else None) or ()


def _may_have_failed(analysis: Analysis, node: NodeView) -> bool:
    """Whether it has lost the rank that all its inputs have."""
    if node.subgraphs or not isinstance(type_ := analysis[node.key], TensorType) or type_.shape is not None:
        return False
    return all(getattr(analysis[name], "shape", None) is not None for name in node.inputs if name in analysis)


def _is_fragile_target(node: NodeView, target: Sequence[Any]) -> bool:
    computed = sum(not isinstance(size, int) for size in target)
    if 0 in target and node.attribute("allowzero"):
        return -1 in target and not computed  # the kernel takes that, but the model would not load
    # The optimiser writes -1 for the only element that is computed, which fails if a 0 copies an empty dim.
    return 0 in target and -1 not in target and computed == 1
