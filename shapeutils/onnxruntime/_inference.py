"""`SymbolicShapeInference.infer_shapes`, and what its arguments mean to shapeutils."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from copy import deepcopy

from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from shapeutils.analysis.analysis import Analysis
from shapeutils.errors import ModelError
from shapeutils.onnx.inference import analyze
from shapeutils.onnx.walk import all_graphs
from shapeutils.symbolic.names import spell
from shapeutils.types import TensorType, innermost

INT_MAX = 2**31 - 1

_log = logging.getLogger("shapeutils.onnxruntime")


def infer_shapes(
    _: object,
    in_mp: ModelProto,
    int_max: int = INT_MAX,
    auto_merge: bool = False,
    guess_output_rank: bool = False,
    verbose: int = 0,
) -> ModelProto:
    """`auto_merge` changes nothing: where ONNX Runtime must guess that two dims are equal, we write their broadcast."""
    model = copy_of(in_mp)
    analysis = analyze_with(model, int_max, guess_output_rank)
    analysis.annotate(model)
    for problem in analysis.problems:
        if verbose > 0 or problem.kind != "stale":
            _log.warning("%s", problem)
    for name, type_ in analysis.items() if verbose > 2 else ():
        _log.debug("%s: %s", name, type_)
    return model


def copy_of(model: ModelProto) -> ModelProto:
    if not isinstance(model, ModelProto):
        raise ModelError(f"symbolic shape inference takes a ModelProto, not a {type(model).__name__}")
    return deepcopy(model)


def analyze_with(
    model: ModelProto, int_max: int, guess_output_rank: bool, *, constant_defaults: bool = False
) -> Analysis:
    """Each guessed rank is declared in the model, which is where the outputs of an operator with no rule are read."""
    analysis = analyze(model, constant_defaults=constant_defaults)
    assume = []
    if int_max < INT_MAX:
        dims = [dim for type_ in analysis.inputs.values() for dim in innermost(type_).shape or ()]
        names = dict.fromkeys([name for dim in dims for name in getattr(dim, "names", ())])
        assume = [f"{spell(name)} <= {int_max}" for name in names]
        analysis = analyze(model, assume=assume, constant_defaults=constant_defaults)
    while guess_output_rank and (guesses := list(_guesses(model, analysis))):
        for graph, info in guesses:
            declared = next((old for old in (*graph.output, *graph.value_info) if old.name == info.name), None)
            (declared or graph.value_info.add(name=info.name)).type.CopyFrom(info.type)
        analysis = analyze(model, assume=assume, constant_defaults=constant_defaults)
    return analysis


def _guesses(model: ModelProto, analysis: Analysis) -> Iterator[tuple[GraphProto, ValueInfoProto]]:
    """For each unranked output of an operator with no rule, a declaration with the rank of the node's first input."""
    no_rule = {problem.op for problem in analysis.problems if problem.kind == "no-rule"}
    for path, graph, _ in all_graphs(model.graph):
        types = analysis.subgraphs.get(path, {}) if path else analysis
        ranked = {info.name for info in (*graph.output, *graph.value_info) if _is_ranked(info)}
        for node in graph.node:
            first = types.get(node.input[0]) if node.op_type in no_rule and node.input else None
            if not isinstance(first, TensorType) or first.shape is None or not first.dtype:
                continue
            for name in node.output:
                output = types.get(name)
                if isinstance(output, TensorType) and output.shape is None and name not in ranked:
                    dims = [None] * len(first.shape)
                    yield graph, helper.make_tensor_value_info(name, output.dtype or first.dtype, dims)


def _is_ranked(info: ValueInfoProto) -> bool:
    return bool(info.type.tensor_type.elem_type) and info.type.tensor_type.HasField("shape")
