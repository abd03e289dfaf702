"""Operators that set ones in a tensor of zeros."""

from shapeutils.engine.arithmetic import convert
from shapeutils.engine.values import Tensor
from shapeutils.geometry.axes import unsqueezed, with_dim
from shapeutils.geometry.context import Shape, unknown
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.symbolic import Dim
from shapeutils.types import DType


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, *, axis: int = -1) -> Shape:
    shape = unsqueezed(indices.shape, [axis])
    classes = convert(depth.content[0], depth.dtype, DType.INT64) if depth.content else None
    return with_dim(shape, axis, classes if isinstance(classes, int | Dim) else unknown(depth))


@rule("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0) -> Tensor:
    return Tensor(as_dtype(dtype) if dtype else x.dtype, x.of_rank(2))
