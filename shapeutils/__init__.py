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
from shapeutils.errors import (
    BindingNameError,
    BindingShapeError,
    BindingTypeError,
    BranchMismatchError,
    ModelError,
    ShapeError,
)
from shapeutils.reconcile import reconcile_branches, reconcile_cond
from shapeutils.symbolic import Dim, parse_dim
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType

if TYPE_CHECKING:
    from shapeutils.engine.analysis import Analysis
    from shapeutils.engine.comparison import Comparison
    from shapeutils.engine.report import CheckReport
    from shapeutils.onnx.compare import compare
    from shapeutils.onnx.dtypes import ONNX_TO_NUMPY_DTYPE, to_numpy_dtype, to_onnx_dtype
    from shapeutils.onnx.inference import analyze, infer_shapes, infer_shapes_path
    from shapeutils.onnx.node import infer_node
    from shapeutils.onnx.registry import register_rule
    from shapeutils.onnx.tracker import ShapeTracker
    from shapeutils.runtime.binding import Binding, bind
    from shapeutils.runtime.check import cross_check
    from shapeutils.runtime.inputs import make_inputs
    from shapeutils.runtime.stored import load_test_data

# These need onnx or numpy, so they load on first use.
_LAZY: dict[str, str] = {
    "Comparison": "engine.comparison",
    "compare": "onnx.compare",
    "ShapeTracker": "onnx.tracker",
    "Analysis": "engine.analysis",
    "analyze": "onnx.inference",
    "infer_node": "onnx.node",
    "infer_shapes": "onnx.inference",
    "infer_shapes_path": "onnx.inference",
    "register_rule": "onnx.registry",
    "Binding": "runtime.binding",
    "CheckReport": "engine.report",
    "bind": "runtime.binding",
    "cross_check": "runtime.check",
    "load_test_data": "runtime.stored",
    "make_inputs": "runtime.inputs",
    "ONNX_TO_NUMPY_DTYPE": "onnx.dtypes",
    "to_numpy_dtype": "onnx.dtypes",
    "to_onnx_dtype": "onnx.dtypes",
}

__all__ = [
    "ONNX_TO_NUMPY_DTYPE",
    "Analysis",
    "Binding",
    "BindingNameError",
    "BindingShapeError",
    "BindingTypeError",
    "BranchMismatchError",
    "CheckReport",
    "Comparison",
    "Dim",
    "MapType",
    "ModelError",
    "OptionalType",
    "SequenceType",
    "ShapeError",
    "ShapeTracker",
    "TensorType",
    "analyze",
    "are_shapes_compatible",
    "are_shapes_equal",
    "bind",
    "broadcast_shapes",
    "compare",
    "create_vague_shape_like",
    "cross_check",
    "infer_node",
    "infer_shapes",
    "infer_shapes_path",
    "join_shapes",
    "load_test_data",
    "make_inputs",
    "merge_shapes",
    "parse_dim",
    "reconcile_branches",
    "reconcile_cond",
    "register_rule",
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
