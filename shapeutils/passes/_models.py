"""The copy of a model that a pass edits."""

from __future__ import annotations

import os
from copy import deepcopy
from pathlib import Path
from typing import TypeAlias

from onnx import GraphProto, ModelProto, TensorProto, helper

from shapeutils.onnx.annotations.plain_names import replace_formulas
from shapeutils.onnx.io.external import load_small_tensors, read_external
from shapeutils.onnx.io.files import load_model

ModelSource: TypeAlias = ModelProto | bytes | str | os.PathLike[str]


def editable_copy(source: ModelSource) -> ModelProto:
    return editable_copy_and_folder(source)[0]


def editable_copy_and_folder(source: ModelSource) -> tuple[ModelProto, Path | None]:
    """A copy does not know the folder of its external data, so the tensors that inference may read move into it."""
    model, folder = load_model(source)
    model = deepcopy(model) if model is source else model
    if folder:
        load_small_tensors(model, folder)
    return model, folder


def spelled(model: ModelProto, *, formulas: bool) -> ModelProto:
    """The last step of a pass, in place: without `formulas`, names such as `unk__3` stand for them."""
    if not formulas:
        replace_formulas(model)
    return model


def with_data(tensor: TensorProto, folder: Path | None) -> TensorProto | None:
    """None if its data are external and cannot be read."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return tensor
    raw = read_external(tensor, folder) if folder else None
    return None if raw is None else TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)


def inputs_alone(model: ModelProto) -> ModelProto:
    return helper.make_model(GraphProto(input=model.graph.input))
