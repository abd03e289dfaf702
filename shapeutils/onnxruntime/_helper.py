"""The shapes that the transformer optimiser asks for while it fuses nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from onnx import GraphProto, TypeProto, ValueInfoProto

from shapeutils.analysis.analysis import result_of
from shapeutils.analysis.final_types import is_unranked
from shapeutils.errors import ShapeError
from shapeutils.onnx.annotations.wire import spell
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.walk import Dependence
from shapeutils.onnxruntime._inference import analyze_with, copy_of
from shapeutils.onnxruntime._merging import merged
from shapeutils.types import ValueType, innermost, map_dims


def infer(
    original: Callable[..., bool], self: Any, dynamic_axis_mapping: Mapping[str, int], max_runs: int = 200
) -> bool:
    """`SymbolicShapeInferenceHelper.infer`. It fills `known_vi_`, from which the helper answers every question.

    Fusions count on a rank for every value, so a model with an unknown one is left to ONNX Runtime's own inference.
    """
    if self.is_inferred_ and self.dynamic_axis_mapping_ == dynamic_axis_mapping:
        return bool(self.all_shapes_inferred_)
    with suppress(ShapeError):
        if (known := _value_infos(self, dynamic_axis_mapping)) is not None:
            self.known_vi_, self.dynamic_axis_mapping_ = known, dict(dynamic_axis_mapping)
            self.is_inferred_ = self.all_shapes_inferred_ = True
            return True
    return original(self, dynamic_axis_mapping, max_runs)


def _value_infos(helper: Any, sizes: Mapping[str, int]) -> dict[str, ValueInfoProto] | None:
    model = copy_of(helper.model_) if helper.guess_output_rank_ else helper.model_
    # The optimiser itself takes every initializer for a constant.
    result = result_of(analyze_with(model, helper.int_max_, helper.guess_output_rank_, constant_defaults=True))
    types = {name: result.proved_type(result.root, name) for name in result.root.values}
    types = {name: type_ for name, type_ in types.items() if not _is_vague(type_)}
    if not _needed(model.graph) <= types.keys():
        return None
    if helper.auto_merge_:
        types = merged(types, model.graph)

    @cache
    def written(type_: ValueType) -> TypeProto:
        proto = TypeProto()
        sized = map_dims(type_, lambda dim: dim.evaluate(sizes))
        write_type(sized, proto, partial(spell, input_names=result.start.names))
        return proto

    return {name: ValueInfoProto(name=name, type=written(type_)) for name, type_ in types.items()}


def _is_vague(type_: ValueType) -> bool:
    """A nameless dim counts, since the helper takes any two of them to be equal."""
    return is_unranked(type_) or (type_ is innermost(type_) and None in (innermost(type_).shape or ()))


def _needed(graph: GraphProto) -> set[str]:
    """The computed values that the outputs depend on. Between fusions, other nodes may have lost their inputs."""
    computed = {name for node in graph.node for name in node.output}
    return computed & Dependence(graph).upstream([output.name for output in graph.output])
