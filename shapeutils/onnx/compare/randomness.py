"""Which nodes of the main graph draw random numbers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import ModelProto, NodeProto

from shapeutils.analysis.analysis import Analysis
from shapeutils.onnx.read.definitions import FunctionKey, function_key
from shapeutils.onnx.registry import built_in_rule
from shapeutils.onnx.walk import all_nodes

_TRAINING_MODE = {"Dropout": 2, "BitmaskDropout": 2, "BiasDropout": 4, "BitmaskBiasDropout": 4}
"""The operators that are random only in training, and the position of the input that says so."""


def drawn_values(model: ModelProto, analysis: Analysis) -> list[str]:
    """The outputs of the nodes that are random, or have a random node in their subgraphs or their function."""
    functions = {function_key(function): function for function in model.functions}

    def draws(nodes: Iterable[NodeProto], seen: set[FunctionKey], *, in_function: bool) -> Iterator[bool]:
        for node in all_nodes(nodes):
            key = function_key(node)
            if rule := built_in_rule(*key[:2]):
                yield rule.random and _may_train(node, analysis, in_function)
            elif key in functions and key not in seen:
                seen.add(key)
                yield from draws(functions[key].node, seen, in_function=True)

    return [name for node in model.graph.node if any(draws([node], set(), in_function=False)) for name in node.output]


def _may_train(node: NodeProto, analysis: Analysis, in_function: bool) -> bool:
    if node.op_type not in _TRAINING_MODE:
        return True
    mode = "".join(node.input[_TRAINING_MODE[node.op_type] :][:1])
    return bool(mode) and (in_function or mode not in analysis or analysis.contents(mode) != (0,))
