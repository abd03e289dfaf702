"""The copy of a model that a pass edits."""

from __future__ import annotations

import os
from typing import TypeAlias

from onnx import ModelProto

from shapeutils.onnx.io.external import load_small_tensors
from shapeutils.onnx.io.files import load_model

ModelSource: TypeAlias = ModelProto | bytes | str | os.PathLike[str]


def editable_copy(source: ModelSource) -> ModelProto:
    """A copy has no folder in which to find external data, so the tensors that inference may read move into it."""
    model, folder = load_model(source)
    if model is source:
        model = ModelProto()
        model.CopyFrom(source)
    if folder:
        load_small_tensors(model, folder)
    return model
