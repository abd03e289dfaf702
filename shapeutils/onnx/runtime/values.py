"""What a real value shows of its type."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from shapeutils.checking.observed import Observed
from shapeutils.types import MapType, OptionalType, SequenceType, ValueType
from shapeutils.values.model import MAX_CONTENT


def observe(value: Any, type_: ValueType, with_elements: bool = False) -> Observed:
    """The shapes in a value, whose kind and dtypes are those of `type_`."""
    if value is None or isinstance(type_, MapType):
        return Observed(type_)
    if isinstance(type_, OptionalType):
        inner = observe(value, type_.element)
        return Observed(type_, inner.shapes, inner.length)
    if isinstance(type_, SequenceType):
        if not isinstance(value, list | tuple):
            return Observed(type_)
        return Observed(type_, tuple(s for item in value for s in observe(item, type_.element).shapes), len(value))
    shape = _shape_of(value)
    if shape is None:
        return Observed(type_)
    seen = Observed(type_, (shape,))
    if not with_elements or math.prod(shape) > MAX_CONTENT or hasattr(value, "dense_shape"):
        return seen
    return seen.holding(value.numpy() if hasattr(value, "is_tensor") else np.asarray(value))


def observe_inputs(
    model: ModelProto, types: Mapping[str, ValueType], feeds: Mapping[str, Any], with_elements: Container[str] = ()
) -> dict[str, Observed]:
    """The inputs of a run: what is fed, and the defaults of the rest."""
    seen = {name: observe(feeds[name], type_, name in with_elements) for name, type_ in types.items() if name in feeds}
    if len(seen) < len(types):
        for tensor in model.graph.initializer:
            if tensor.name in types and tensor.name not in seen:
                seen[tensor.name] = Observed.tensor(tensor.data_type, tuple(tensor.dims))
                if tensor.name in with_elements and tensor.data_location != TensorProto.EXTERNAL:
                    seen[tensor.name] = seen[tensor.name].holding(numpy_helper.to_array(tensor))
    return seen


def _shape_of(value: Any) -> tuple[int, ...] | None:
    if hasattr(value, "dense_shape"):  # onnxruntime's SparseTensor
        return tuple(value.dense_shape())
    if hasattr(value, "is_tensor"):  # and its OrtValue
        return tuple(value.shape()) if value.is_tensor() else None
    try:
        return tuple(np.shape(value))
    except (TypeError, ValueError):  # no tensor, such as ragged lists
        return None
