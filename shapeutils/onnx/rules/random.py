"""Operators that draw random numbers."""

from shapeutils.context import runtime_requires_any
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.operands import require_choice, require_single
from shapeutils.symbolic import at_least
from shapeutils.types import DType
from shapeutils.values.model import Tensor


@rule("RandomNormal", "RandomUniform", random=True)
def random(*, shape: Ints, dtype: int = DType.FLOAT32) -> Tensor:
    return Tensor(as_dtype(dtype), tuple(shape))


@rule("Bernoulli", "RandomNormalLike", "RandomUniformLike", random=True)
def random_like(x: Tensor, *, dtype: int = 0) -> Tensor:
    return Tensor(as_dtype(dtype) if dtype else x.dtype, x.dims)


@rule("Multinomial", random=True)
def multinomial(x: Tensor, *, sample_size: int = 1, dtype: int = DType.INT32) -> Tensor:
    require_choice("dtype", dtype, DType.INT32.value, DType.INT64.value)
    batch, classes = x.shape[:2] if x.dims and x.rank > 2 else x.of_rank(2)  # the runtime ignores further axes
    for size in (batch, classes):
        runtime_requires_any(at_least(size, 1))
    return Tensor(dtype, (batch, sample_size))


@rule("Dropout", random=True)
def dropout(x: Tensor, ratio: Tensor | None = None) -> Outputs:
    require_single(ratio, "ratio", any_rank=True)
    return [x.dims, x.dims]
