"""Which values of the main graph depend on others, or on random numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from onnx import ModelProto, NodeProto

from shapeutils.analysis.analysis import Analysis
from shapeutils.onnx.read.definitions import FunctionKey, function_key
from shapeutils.onnx.registry import built_in_rule
from shapeutils.onnx.walk import all_nodes, graphs_in

_TRAINING_MODE = {"Dropout": 2, "BitmaskDropout": 2, "BiasDropout": 4, "BitmaskBiasDropout": 4}
"""The operators that are random only in training, and the position of the input that says so."""


class Dependence:
    """A node with subgraphs counts as one, whose outputs depend on all that it reads."""

    def __init__(self, model: ModelProto, analysis: Analysis) -> None:
        self._model, self._analysis = model, analysis
        self._functions = {function_key(function): function for function in model.functions}
        self._sources: dict[str, list[str]] = {}
        self._results: defaultdict[str, list[str]] = defaultdict(list)
        for node in model.graph.node:
            reads = [name for inner in all_nodes([node]) for name in inner.input if name]
            reads += [info.name for nested in graphs_in([node]) for info in nested.graph.output]
            outputs = [name for name in node.output if name]
            self._sources.update(dict.fromkeys(outputs, reads))
            for name in reads:
                self._results[name] += outputs

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These values, and all that they are computed from."""
        return _reached(names, self._sources)

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These values, and all that is computed from them."""
        return _reached(names, self._results)

    def random_values(self) -> set[str]:
        drawn = [node for node in self._model.graph.node if any(self._draws([node], set(), in_function=False))]
        return self.downstream(name for node in drawn for name in node.output if name)

    def _draws(self, nodes: Iterable[NodeProto], seen: set[FunctionKey], *, in_function: bool) -> Iterator[bool]:
        for node in all_nodes(nodes):
            key = function_key(node)
            if rule := built_in_rule(*key[:2]):
                yield rule.random and self._may_train(node, in_function)
            elif key in self._functions and key not in seen:
                seen.add(key)
                yield from self._draws(self._functions[key].node, seen, in_function=True)

    def _may_train(self, node: NodeProto, in_function: bool) -> bool:
        if node.op_type not in _TRAINING_MODE:
            return True
        mode = "".join(node.input[_TRAINING_MODE[node.op_type] :][:1])
        return bool(mode) and (in_function or mode not in self._analysis or self._analysis.contents(mode) != (0,))


def _reached(names: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += edges.get(name, ())
    return found
