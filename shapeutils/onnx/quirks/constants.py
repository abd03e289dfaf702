"""The faults that a rewrite can set off, by making an operand a constant or a shape plain to see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.onnx.edit.views import GraphView, NodeView
from shapeutils.onnx.quirks import QUIRKS, InferredModel, Remedy, quirk
from shapeutils.onnx.quirks.graphs import uneven_old_branches
from shapeutils.onnx.quirks.table import occurrences
from shapeutils.types import TensorType


@quirk(Remedy.STAY_COMPUTED, "Div", "Mod", versions=["1.32"])
def constant_zero_divisor(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """It refuses an integer divisor of 0, even in a node that never runs."""
    return _with_a_zero(analysis, node.inputs[1:])


@quirk(Remedy.STAY_COMPUTED, "BlackmanWindow", "HammingWindow", "HannWindow")
def constant_zero_length(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """It refuses a size of 0, which the kernel takes."""
    return [name for name in node.inputs if 0 in _contents(analysis, name)]


@quirk(Remedy.STAY_COMPUTED, "Expand")
def constant_expand_to_zero(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """The optimiser drops an Expand of a 1 to a constant 0."""
    return [node.key] if 0 in (_shape(analysis, node.key) or ()) else []


@quirk(Remedy.STAY_COMPUTED, "Reshape", versions=["1.32"])
def constant_minus_one_and_zero(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """With `allowzero` it refuses a target that has both, which the kernel takes."""
    target = [size for name in node.inputs[1:] for size in _contents(analysis, name)]
    is_constant = 0 in target and -1 in target and all(isinstance(size, int) for size in target)
    return node.inputs[1:] if is_constant and node.attribute("allowzero") else []


@quirk(Remedy.STAY_COMPUTED, "Reshape")
def constant_zero_in_a_target(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """The optimiser writes -1 for the only element that is computed, which fails if a 0 copies an empty dim."""
    target = [size for name in node.inputs[1:] for size in _contents(analysis, name)]
    is_fused = 0 in target and -1 not in target and sum(not isinstance(size, int) for size in target) == 1
    return node.inputs[1:] if is_fused and not node.attribute("allowzero") else []


@quirk(Remedy.STAY_COMPUTED, "Slice")
def constant_bounds_beside_steps(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """Without `axes` the optimiser overlooks the steps, and drops a Slice from a constant 0 to the end."""
    if len(node.inputs) < 5 or node.inputs[3] or not node.inputs[4]:
        return []
    starts, steps = ({*_contents(analysis, node.inputs[position])} for position in (1, 4))
    may_start_at_zero = not any(isinstance(start, int) and start > 0 for start in starts)
    return [node.key] if may_start_at_zero and steps != {1} else []


@quirk(Remedy.STAY_COMPUTED)
def constant_that_fails_a_subgraph(node: NodeView, analysis: Analysis) -> Sequence[str]:
    """It refuses a model for a node that cannot run with a constant operand, even in a subgraph that never runs."""
    if not node.graph.owner or node.subgraphs or not isinstance(analysis[node.key], TensorType):
        return []
    inputs = [name for name in node.inputs if name in analysis]
    has_lost_its_rank = _shape(analysis, node.key) is None and None not in [_shape(analysis, x) for x in inputs]
    return [name for name in inputs if has_lost_its_rank and None not in (analysis.contents(name) or [None])]


@quirk(Remedy.STAY_UNCHANGED, "Loop")
def rewritten_loop_of_no_trips(node: NodeView, analysis: Analysis, opset: int) -> bool:
    """After no trips it makes up a scan output's shape from the body. Only an assumption on inputs rules that out."""
    scans, inputs = [*filter(None, node.outputs[max(len(node.inputs) - 2, 0) :])], {*result_of(analysis).start.names}
    by_data = any(each.node == node.label and not each.names <= inputs for each in analysis.assumptions)
    return any(by_data or _shape(analysis, name) is None for name in scans)


@quirk(Remedy.STAY_UNCHANGED, "If")
def rewritten_old_if(node: NodeView, analysis: Analysis, opset: int) -> bool:
    """Before opset 11 it merges the shapes of the branches, and refuses the model if it sees that they differ."""
    is_open = opset < 11 and all(name in analysis and not analysis.contents(name) for name in node.inputs)
    return is_open and len({tuple(map(analysis.get, body.outputs)) for body in node.subgraphs}) > 1


def _contents(analysis: Analysis, name: str) -> Sequence[Any]:
    return (analysis.contents(name) if name in analysis else None) or ()


def _with_a_zero(analysis: Analysis, names: Sequence[str]) -> list[str]:
    return [name for name in names if any(type(x) is int and not x for x in _contents(analysis, name))]


def _shape(analysis: Analysis, name: str) -> Sequence[Any] | None:
    return getattr(analysis.get(name), "shape", None)


def must_stay_computed(main: GraphView, analysis: Analysis) -> set[str]:
    """The operands that the entries find, and the values that they are computed from, as far back as a Shape."""
    nodes, entries = main.nodes(), [entry for entry in QUIRKS.values() if entry.remedy is Remedy.STAY_COMPUTED]
    suspects = {op for entry in entries for op in entry.operators}
    pending = [
        name
        for node in nodes
        if (node.op in suspects or (node.op and node.graph is not main)) and node.key in analysis
        for entry in entries
        if node.op in entry.operators or not entry.operators
        for name in entry.recognise(node, analysis)
    ]
    # The entries do not see into a function. All but one of them are about a 0, so no call gets that as a constant.
    result = result_of(analysis)
    calls = {node.key for _, node, _ in result.calls.made_in(result.root)}
    pending += [name for node in nodes if node.key in calls for name in _with_a_zero(analysis, node.inputs)]
    writers = {name: node for node in nodes for name in node.outputs} if pending else {}
    values: set[str] = set()
    while pending:
        if (name := pending.pop()) and name not in values and (node := writers.get(name)) and not node.subgraphs:
            values.update(filter(None, node.outputs))
            pending += () if node.op in ("Shape", "Size") else node.inputs
    return values


def must_stay_unchanged(main: GraphView, analysis: Analysis, opset: int) -> set[str]:
    """The keys of the nodes about whose operands and subgraphs the runtime must learn nothing new."""
    entries = [entry for entry in QUIRKS.values() if entry.remedy is Remedy.STAY_UNCHANGED]
    tests = {op: entry.recognise for entry in entries for op in entry.operators}
    keys = {node.key for node in main.nodes() if node.op in tests and tests[node.op](node, analysis, opset)}
    model = InferredModel(result_of(analysis), opset)
    found = [value for _, value in occurrences(model, lambda entry: entry.binds_rewrites)]
    # The entries here do not see into a function, where an If is never inlined.
    found += [node for _, node, _ in uneven_old_branches(model) if node.scope.in_function]
    for scope, key in found:
        while scope.in_function and (site := scope.caller):
            scope, key = site.scope, site.node.key
        keys.add(key)
    return keys
