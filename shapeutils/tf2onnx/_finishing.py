"""Writes symbolic types into the model that tf2onnx has made."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from onnx import ModelProto, TensorShapeProto, ValueInfoProto

from shapeutils.onnx.inference import analyze
from shapeutils.symbolic import Dim
from shapeutils.tf2onnx._dim_names import dim_names
from shapeutils.types import TensorType

_log = logging.getLogger(__package__)

_MADE_UP = re.compile(r"unk__\d+")


def make_model(
    original: Callable[..., ModelProto],
    self: Any,
    graph_doc: str,
    optimize: bool = False,
    graph_name: str = "tf2onnx",
    external_tensor_storage: Any = None,
    **kwargs: Any,
) -> ModelProto:
    """Every entry point of tf2onnx ends here, after the optimiser and before the model is saved."""
    model = original(self, graph_doc, optimize, graph_name, external_tensor_storage, **kwargs)
    try:
        _name_dims(model, {node.output[0]: dim_names(node) for node in self.inputs})
        _annotate(model)
    except Exception as error:
        _log.warning("the model keeps tf2onnx's shapes, since inference failed: %s", error)
    return model


def _name_dims(model: ModelProto, given: dict[str, Sequence[str]]) -> None:
    """Puts in the user's names. tf2onnx's own go, since their numbers depend on what it converted before."""
    for info in (*model.graph.input, *model.graph.output):
        for dim in _dims(info):
            if _MADE_UP.fullmatch(dim.dim_param):
                dim.ClearField("dim_param")
        for dim, name in zip(_dims(info), given.get(info.name, ())):
            if name and not dim.HasField("dim_value"):
                dim.dim_param = name


def _annotate(model: ModelProto) -> None:
    analysis = analyze(model)
    for problem in analysis.problems:
        if problem.kind in ("contradiction", "invalid"):
            _log.warning("the converted model has a fault: %s", problem)
    declared = [[dim.dim_value if dim.HasField("dim_value") else None for dim in _dims(o)] for o in model.graph.output]
    analysis.annotate(model)
    # TensorFlow may know a size that the ONNX graph cannot show, such as one from `tf.ensure_shape`.
    made_up = {unknown.name for unknown in analysis.unknowns}
    for info, sizes in zip(model.graph.output, declared):
        type_ = analysis.outputs[info.name]
        if isinstance(type_, TensorType) and type_.shape and len(type_.shape) == len(sizes):
            for dim, inferred, size in zip(_dims(info), type_.shape, sizes):
                if size is not None and isinstance(inferred, Dim) and inferred.names & made_up:
                    dim.dim_value = size


def _dims(info: ValueInfoProto) -> Sequence[TensorShapeProto.Dimension]:
    return info.type.tensor_type.shape.dim
