"""Tries a pass on generated models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import onnx
from onnx import GraphProto, ModelProto

from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.onnx.compare.results import RunComparison
from shapeutils.onnx.compare.runs import compare_runs
from shapeutils.onnx.walk import all_graphs
from shapeutils.testing._passes import rewritten
from shapeutils.testing._shrinking import shrunk

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class Fault(NamedTuple):
    """The pass raised `error` on `model`, or it gave `result`, of which `comparison` tells."""

    model: ModelProto
    error: Exception | None = None
    result: ModelProto | None = None
    comparison: RunComparison | None = None

    def __str__(self) -> str:
        if self.result is None:
            raised = f"the pass raises {type(self.error).__name__}: {self.error}"
            return f"{raised}\nthe smallest model found:\n{onnx.printer.to_text(self.model)}"
        before, after = map(onnx.printer.to_text, (self.model, self.result))
        return f"{self.comparison}\nthe smallest model found:\n{before}\nafter the pass:\n{after}"


@dataclass
class Trial:
    """Tries one pass on one model after another, and counts."""

    rewrite: Callable[[Any], object]
    seed: int = 0
    tried: int = 0
    changed: int = 0
    """The models whose nodes, weights or inputs the pass changed."""
    compared: int = 0
    """Of those, the ones whose values could be compared."""

    def fault_on(self, model: ModelProto) -> Fault | None:
        self.tried += 1
        try:
            result, _ = rewritten(model, (model, None), self.rewrite, warn=False)
        except Exception as error:
            return Fault(model, error)
        if result == model:
            return None
        comparison = compare_runs(model, result, seed=self.seed)
        if _computation(result) != _computation(model):
            self.changed += 1
            self.compared += comparison.ok or comparison.differs
        return Fault(model, None, result, comparison) if comparison.differs else None

    def smallest(self, fault: Fault, key: Callable[[Fault], object] = lambda fault: type(fault.error)) -> Fault:
        """A fault with the same key, on as small a model as was found. That model runs."""

        def find(model: ModelProto) -> Fault | None:
            found = Trial(self.rewrite, self.seed).fault_on(model)
            if found is None or key(found) != key(fault):
                return None
            has_run = found.comparison is not None and found.comparison.feeds is not None
            return found if has_run or compare_runs(model, model, seed=self.seed).ok else None

        return shrunk(fault.model, fault, find)[1]


def _computation(model: ModelProto) -> object:
    """What a model computes with, leaving out annotations and the names of nodes."""
    graphs = [nested.graph for nested in all_graphs(model.graph)]
    return [*map(_parts, graphs)], [*model.functions], {entry.domain: entry.version for entry in model.opset_import}


def _parts(graph: GraphProto) -> object:
    nodes = [
        (node.op_type, [*node.input], [*node.output], {a.name: a for a in node.attribute if not a.HasField("g")})
        for node in graph.node
    ]
    return nodes, [info.name for info in graph.input], {tensor.name: tensor for tensor in graph.initializer}


def drawn_models(strategy: SearchStrategy[ModelProto] | None, examples: int, seed: int) -> list[ModelProto]:
    """Up to `examples` models, the same ones for a seed."""
    hypothesis = import_extra("hypothesis")
    if strategy is None:
        from shapeutils.testing.strategies import models

        strategy = models()
    if not isinstance(strategy, hypothesis.strategies.SearchStrategy):
        raise ShapeError(f"models must be a strategy, such as `models(chain=[...])`, not a {type(strategy).__name__}")
    found: list[ModelProto] = []

    def keep(model: ModelProto) -> None:
        found.append(model)

    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.seed(seed)(settings(hypothesis.given(strategy)(keep)))()
    if strays := [model for model in found if not isinstance(model, ModelProto)]:
        raise ShapeError(f"models must draw ModelProtos, and drew a {type(strays[0]).__name__}")
    return found
