"""Operators that set ones in a tensor of zeros."""

from shapeutils.context import invalid_if, runtime_requires_any, unknown
from shapeutils.geometry.axes import unsqueezed, with_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.operands import require_single, require_vector
from shapeutils.symbolic import Dim, at_least
from shapeutils.types import DType
from shapeutils.values.arithmetic import convert
from shapeutils.values.contents import small
from shapeutils.values.model import INFERRED, Tensor


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    require_single(depth, "depth")
    require_vector(values, "values", 2)
    invalid_if(not indices.shape, "its indices are a scalar, but need an axis")
    shape = unsqueezed(indices.shape, [axis])
    classes = convert(depth.content[0], depth.dtype, DType.INT64) if depth.content else None
    dims = with_dim(shape, axis, classes if isinstance(classes, int | Dim) else unknown(depth))
    runtime_requires_any(at_least(dims[axis], 1))
    # PyTorch builds the repeats of a Tile this way.
    hot, pair = indices.ints, values.content
    if hot and len(hot) == 1 and hot[0] >= 0 and pair and len(pair) == 2 and (few := small(dims)):
        return Tensor(INFERRED, dims, tuple([pair[i == hot[0]] for i in range(few[axis])]))
    return Tensor(INFERRED, dims)


@rule("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0) -> Tensor:
    return Tensor(as_dtype(dtype) if dtype else x.dtype, x.of_rank(2))
