"""Constants, from what a caller gives into tensors, and from a model into arrays."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from shapeutils.errors import ModelError
from shapeutils.onnx.dtypes import to_numpy_dtype, to_onnx_dtype
from shapeutils.onnx.edit.graphs import EditedGraph
from shapeutils.onnx.read.signatures import Signature
from shapeutils.types import DType

_USUAL = {"b": ["bool"], "i": ["int64", "int32", "float"], "f": ["float", "double"]}
"""By NumPy's kind of a Python number, the dtypes that it may get, as schemas spell them."""


def as_tensor(value: Any, name: str = "") -> TensorProto:
    try:
        tensor = deepcopy(value) if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"the value of {name or 'a constant'!r} is no tensor: {error}") from None
    tensor.name = name
    return tensor


def stored_array(graph: EditedGraph, name: str) -> np.ndarray[Any, Any] | None:
    """That of an initializer or a Constant node, dense or sparse, unless its data are external."""
    stored: Any = graph.initializers.get(name) or graph.sparse.get(name)
    if (writer := graph.writers.get(name)) and writer.op == "Constant" and len(writer.proto.attribute) == 1:
        stored = helper.get_attribute_value(writer.proto.attribute[0])
    if isinstance(stored, TensorProto):
        return None if stored.data_location == TensorProto.EXTERNAL else numpy_helper.to_array(stored)
    if isinstance(stored, SparseTensorProto):
        if TensorProto.EXTERNAL in (stored.values.data_location, stored.indices.data_location):
            return None
        values, indices = numpy_helper.to_array(stored.values), numpy_helper.to_array(stored.indices)
        dense = np.zeros(stored.dims, values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        return dense
    if stored is None:
        return None
    array = np.array(stored)
    kind = array.dtype.kind
    return array.astype(np.float32) if kind == "f" else array.astype(str).astype(object) if kind == "S" else array


def operand_dtype(signature: Signature | None, position: int, dtypes: Sequence[int], kind: str) -> int:
    """The dtype for Python numbers: that of an operand whose dtype they must share, or else a usual one that fits.

    `dtypes` has those of the operands, with 0 where there is none yet.
    """
    parameters = signature.parameters() if signature else []
    parameters += parameters[-1:] * (len(dtypes) - len(parameters))
    usual = _USUAL[kind]
    if parameters:
        own = parameters[position]
        for other, dtype in zip(parameters, dtypes):
            if dtype and own.variable and other.variable == own.variable:
                return dtype
        usual = [name for name in usual if f"tensor({name})" in own.allowed] or usual
    return to_onnx_dtype(usual[0])


def numbers_as(numbers: Any, dtype: int) -> np.ndarray[Any, Any]:
    """Refuses those that an integer dtype cannot hold. Floats are rounded."""
    given = np.asarray(numbers)
    with np.errstate(all="ignore"):
        array = given.astype(to_numpy_dtype(dtype))
    if array.dtype.kind in "iub" and not np.array_equal(array, given):
        raise ModelError(f"the operand {numbers!r} must be of type {DType(dtype).name.lower()}, which cannot hold it")
    return array
