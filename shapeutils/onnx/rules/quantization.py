"""Quantisation and bit packing."""

from shapeutils.context import Shape, ceil_div, invalid_if
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.geometry.matmul import matmul
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.layer_operands import expect, expect_per_channel, runtime_expects, runtime_expects_scalars
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.model import Tensor

_WORD_BITS: dict[int, int] = {DType.UINT8: 8, DType.UINT32: 32}


def _expect_scales(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int) -> None:
    """There is one scale for the tensor, for each slice along the axis, or for each block along it."""
    if scale.dims in ((), (1,)):
        runtime_expects_scalars(zero_point)
    elif x.dims is not None and scale.dims is not None:
        if block_size > 0:
            blocks = ceil_div(x.shape[axis_index(axis, x.rank)], block_size)
            expect(scale, with_dim(x.shape, axis, blocks), "the scale")
            expect(zero_point, scale.shape, "the zero point")
        else:
            invalid_if(scale.rank > 1, f"without a block_size, the scale cannot have rank {scale.rank}")
            expect_per_channel(x.shape[axis] if -x.rank <= axis < x.rank else 1, "the scale", scale)
            runtime_expects(zero_point, scale.shape)


@rule("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    _expect_scales(x, scale, zero_point, axis, block_size)
    if zero_point and output_dtype and zero_point.dtype not in (0, output_dtype):
        raise Malformed("output_dtype is not the dtype of the zero point")
    return Tensor(zero_point.dtype if zero_point else as_dtype(output_dtype or DType.UINT8), x.dims)


@rule("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    _expect_scales(x, scale, zero_point, axis, block_size)
    return Tensor(as_dtype(output_dtype) if output_dtype else scale.dtype, x.dims)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> Outputs:
    return [x.dims, (), ()]


def expect_per_column(b: Tensor, *parameters: Tensor | None) -> None:
    """The scales or zero points of the second operand of a matrix product."""
    if b.dims:
        expect_per_channel(b.shape[-1], "a scale or zero point of B", *parameters)


@rule("MatMulInteger")
def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Shape:
    runtime_expects_scalars(a_zero)
    expect_per_column(b, b_zero)
    return matmul(a.shape, b.shape)


@rule("QLinearMatMul")
def quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, *of_output: Tensor
) -> Shape:
    runtime_expects_scalars(a_scale, *of_output)
    expect_per_column(b, b_scale)
    return integer_matmul(a, b, a_zero, b_zero)


@rule("DequantizePacked")
def dequantize_packed(x: Tensor, *, shape: Ints, output_dtype: int = DType.FLOAT32) -> Tensor:
    return Tensor(as_dtype(output_dtype), tuple(shape))


@rule("Pack")
def pack(
    x: Tensor, *, axis: int = -1, bits: int = 0, radix: int = 0, group_size: int = 1, output_type: int = DType.UINT8
) -> Tensor:
    if output_type not in _WORD_BITS:
        raise ShapeError(f"output_type cannot be {output_type}")
    if not (1 <= bits <= 8 and not radix) and not (2 <= radix <= 256 and 1 <= group_size < 63 and not bits):
        raise ShapeError("it needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size from 1 to 62")
    if x.dims is None:
        return Tensor(output_type, None)
    codes = x.shape[axis_index(axis, x.rank)]
    total = codes * bits if bits else ceil_div(codes, group_size) * (radix**group_size - 1).bit_length()
    return Tensor(output_type, with_dim(x.shape, axis, ceil_div(total, _WORD_BITS[output_type])))


@rule("Unpack")
def unpack(x: Tensor, count: Tensor, *, axis: int = -1) -> Shape:
    return with_dim(x.shape, axis, count.as_size())
