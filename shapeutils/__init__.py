"""Sound symbolic shape and dtype inference for ONNX and TensorFlow graphs."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeutils.algebra import (
    are_shapes_compatible,
    are_shapes_equal,
    as_shape,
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
from shapeutils.options import Options
from shapeutils.reconcile import reconcile_branches, reconcile_cond
from shapeutils.symbolic import Dim, Size, from_sympy, parse_dim
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType

if TYPE_CHECKING:
    from shapeutils.analysis.analysis import Analysis
    from shapeutils.analysis.explain import Explanation, Step
    from shapeutils.analysis.size_context import SizeContext
    from shapeutils.checking.report import Branch, CheckReport, UnusedRun, Vague, Wrong
    from shapeutils.engine.findings import Constraint, Problem, Unknown
    from shapeutils.onnx.compare.proof import compare
    from shapeutils.onnx.compare.results import Comparison, OutputComparison, RunComparison
    from shapeutils.onnx.compare.runs import compare_runs
    from shapeutils.onnx.dtypes import ONNX_TO_NUMPY_DTYPE, to_numpy_dtype, to_onnx_dtype
    from shapeutils.onnx.edit.editor import Editor
    from shapeutils.onnx.edit.views import GraphView, NodeView
    from shapeutils.onnx.inference import analyze, infer_shapes, infer_shapes_path
    from shapeutils.onnx.node import infer_node
    from shapeutils.onnx.registry import register_rule
    from shapeutils.onnx.runtime.binding import Binding, bind
    from shapeutils.onnx.runtime.check import cross_check
    from shapeutils.onnx.runtime.inputs import make_inputs
    from shapeutils.onnx.runtime.stored import load_test_data
    from shapeutils.onnx.standin import infer_function_output_types, infer_node_outputs
    from shapeutils.onnx.tracker import ShapeTracker
    from shapeutils.passes import Cost, cost

__version__ = "0.3.0"
"""The version of shapeutils."""

# These need onnx or numpy, or the whole engine, so they load on first use.
_LAZY = {
    "shapeutils.analysis.analysis": ["Analysis"],
    "shapeutils.onnx.compare.results": ["Comparison", "OutputComparison", "RunComparison"],
    "shapeutils.analysis.explain": ["Explanation", "Step"],
    "shapeutils.analysis.size_context": ["SizeContext"],
    "shapeutils.engine.findings": ["Constraint", "Problem", "Unknown"],
    "shapeutils.checking.report": ["Branch", "CheckReport", "UnusedRun", "Vague", "Wrong"],
    "shapeutils.onnx.compare.proof": ["compare"],
    "shapeutils.onnx.compare.runs": ["compare_runs"],
    "shapeutils.onnx.dtypes": ["ONNX_TO_NUMPY_DTYPE", "to_numpy_dtype", "to_onnx_dtype"],
    "shapeutils.onnx.edit.editor": ["Editor"],
    "shapeutils.onnx.edit.views": ["GraphView", "NodeView"],
    "shapeutils.onnx.inference": ["analyze", "infer_shapes", "infer_shapes_path"],
    "shapeutils.onnx.node": ["infer_node"],
    "shapeutils.onnx.registry": ["register_rule"],
    "shapeutils.onnx.standin": ["infer_function_output_types", "infer_node_outputs"],
    "shapeutils.onnx.tracker": ["ShapeTracker"],
    "shapeutils.onnx.runtime.binding": ["Binding", "bind"],
    "shapeutils.onnx.runtime.check": ["cross_check"],
    "shapeutils.onnx.runtime.inputs": ["make_inputs"],
    "shapeutils.onnx.runtime.stored": ["load_test_data"],
    "shapeutils.passes": ["Cost", "cost"],
}

__all__ = [
    "ONNX_TO_NUMPY_DTYPE",
    "Analysis",
    "Binding",
    "BindingNameError",
    "BindingShapeError",
    "BindingTypeError",
    "Branch",
    "BranchMismatchError",
    "CheckReport",
    "Comparison",
    "Constraint",
    "Cost",
    "DType",
    "Dim",
    "Editor",
    "Explanation",
    "GraphView",
    "MapType",
    "ModelError",
    "NodeView",
    "OptionalType",
    "Options",
    "OutputComparison",
    "Problem",
    "RunComparison",
    "SequenceType",
    "ShapeError",
    "ShapeTracker",
    "Size",
    "SizeContext",
    "Step",
    "TensorType",
    "Unknown",
    "UnusedRun",
    "Vague",
    "ValueType",
    "Wrong",
    "__version__",
    "analyze",
    "are_shapes_compatible",
    "are_shapes_equal",
    "as_shape",
    "bind",
    "broadcast_shapes",
    "compare",
    "compare_runs",
    "cost",
    "create_vague_shape_like",
    "cross_check",
    "from_sympy",
    "infer_function_output_types",
    "infer_node",
    "infer_node_outputs",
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
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'shapeutils' has no attribute {name!r}")
