"""Sound symbolic shape and dtype inference for ONNX and TensorFlow graphs."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeutils.algebra import (
    are_shapes_compatible,
    are_shapes_equal,
    broadcast_shapes,
    create_vague_shape_like,
    join_shapes,
    merge_shapes,
)
from shapeutils.errors import BranchMismatchError, ModelError, ShapeError
from shapeutils.reconcile import reconcile_branches, reconcile_cond
from shapeutils.symbolic import Dim, parse_dim
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType

if TYPE_CHECKING:
    from shapeutils.onnx.dtypes import ONNX_TO_NUMPY_DTYPE, to_numpy_dtype, to_onnx_dtype

# These need onnx or numpy, so they load on first use.
_LAZY: dict[str, str] = {
    "ONNX_TO_NUMPY_DTYPE": "onnx.dtypes",
    "to_numpy_dtype": "onnx.dtypes",
    "to_onnx_dtype": "onnx.dtypes",
}

__all__ = [
    "ONNX_TO_NUMPY_DTYPE",
    "BranchMismatchError",
    "Dim",
    "MapType",
    "ModelError",
    "OptionalType",
    "SequenceType",
    "ShapeError",
    "TensorType",
    "are_shapes_compatible",
    "are_shapes_equal",
    "broadcast_shapes",
    "create_vague_shape_like",
    "join_shapes",
    "merge_shapes",
    "parse_dim",
    "reconcile_branches",
    "reconcile_cond",
    "to_numpy_dtype",
    "to_onnx_dtype",
]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'shapeutils' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"shapeutils.{_LAZY[name]}"), name)
        return value
