"""Inferring a graph again, for the narrower or wider set of runs that some real inputs stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.result import Result
from shapeutils.engine.driver import infer_graph
from shapeutils.engine.findings import Constraint
from shapeutils.engine.fixed_inputs import with_contents
from shapeutils.engine.inputs import start
from shapeutils.errors import ShapeError
from shapeutils.types import DType, TensorType
from shapeutils.values.arithmetic import INT_RANGES


def assuming_only(analysis: Analysis, facts: Iterable[Constraint]) -> Analysis:
    """With no assumptions of its own, but with further given facts."""
    return _again(analysis, given=[*analysis.given, *facts], may_assume=frozenset())


def with_ranks(analysis: Analysis, ranks: Mapping[str, int]) -> Analysis:
    """With these ranks for some inputs, whose dims get names such as `x_dim0`."""
    begin = start(result_of(analysis).start.inputs, inputs={name: [None] * rank for name, rank in ranks.items()})
    return _again(analysis, inputs=begin.inputs, names=begin.names)


def switches(analysis: Analysis) -> list[str]:
    """The inputs that may choose a branch: a single boolean or integer whose value is open."""
    fed = result_of(analysis).start.inputs
    return [
        name
        for name, type_ in analysis.inputs.items()
        if isinstance(type_, TensorType) and type_.shape is not None and set(type_.shape) <= {1}
        if (type_.dtype == DType.BOOL or type_.dtype in INT_RANGES) and getattr(fed[name], "content", None) is None
    ]


def with_switches(analysis: Analysis, settings: Mapping[str, Any]) -> Analysis:
    """For the runs that feed these values to some of the `switches`."""
    inputs = result_of(analysis).start.inputs
    fixed = {name: with_contents(name, inputs[name], value, {}) for name, value in settings.items()}
    return _again(analysis, inputs=inputs | fixed)


def _again(analysis: Analysis, **changes: Any) -> Analysis:
    result = result_of(analysis)
    begin = replace(result.start, **changes)
    return Analysis(
        Result(infer_graph(result.root.graph, begin), begin, result.declared_outputs, result.defaults), _refuse
    )


def _refuse(*_: object) -> None:
    raise ShapeError("this analysis is not that of the model as it is declared, so it annotates nothing")
