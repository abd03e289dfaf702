"""Activations, dropouts, quantisers and other operators that work element by element."""

from collections.abc import Sequence

from shapeutils.context import Shape, ceil_div, same
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import with_dim
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.elementwise import identity, same_shape, with_dtype
from shapeutils.onnx.rules.layer_operands import expect, expect_count, first_dims
from shapeutils.onnx.rules.microsoft.domains import contrib, nhwc
from shapeutils.onnx.rules.quantization import dequantize, quantize
from shapeutils.types import DType
from shapeutils.values.model import Tensor

contrib("QuantizeLinear")(quantize)
contrib("DequantizeLinear")(dequantize)
contrib("DequantizeWithOrder")(with_dtype)
rule("MemcpyFromHost", "MemcpyToHost")(identity)
rule("Affine", "DisentangledAttention_TRT", "ParametricSoftplus", "Scale", "ScaledTanh")(same_shape)
contrib("BiasSoftmax", "Gelu", "MoEPacked", "QuickGelu", "SampleOp", "ScaledSiLU")(same_shape)
contrib("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")(same_shape)
contrib("QOrderedGelu", "QOrderedLayerNormalization", "QuantizeWithOrder")(same_shape)
nhwc("InstanceNormalization", "LRN")(same_shape)


@rule("ImageScaler")
def image_scaler(x: Tensor, *, bias: Sequence[float] = ()) -> Shape:
    if bias:
        same(first_dims(x, 4)[1], len(bias), "the channels and the length of the bias")
    return x.shape


@contrib("BiasAdd", "BiasGelu")
def biased(x: Tensor, bias: Tensor | None = None) -> Shape:
    if bias is None or bias.dims is None:
        return x.shape
    return with_dim(x.shape, -1, same(count(x.shape[-1:]), bias.of_rank(1)[0], "the last dim and the bias"))


@contrib("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Shape:
    """Only float32 has a kernel on the CPU. For other dtypes the runtime runs a function, which broadcasts the bias."""
    return biased(x, bias) if bias is None or x.dtype == DType.FLOAT32 else broadcast(x.shape, bias.shape)


@contrib("GatedAdd")
def gated_add(x: Tensor, y: Tensor, gate: Tensor, gate_weight: Tensor | None = None) -> Shape:
    expect(y, x.shape, "Y")
    expect(gate, (*x.shape[:-1], gate_weight.of_rank(2)[0] if gate_weight else 1), "the gate")
    return x.shape


@contrib("BiasSplitGelu")
def halved(x: Tensor, bias: Tensor | None = None) -> Shape:
    shape = biased(x, bias)
    return with_dim(shape, -1, divide_exactly(count(shape[-1:]), 2, "the two halves of the last dim"))


@contrib("SwiGLU")
def swiglu(gate: Tensor, up: Tensor | None = None) -> Shape:
    return halved(gate) if up is None else gate.shape


@contrib("LinearAttentionGate")
def gates(a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Tensor | None = None, *, outputs: int) -> Outputs:
    expect_count(dt_bias, count(a.shape[-1:]), "dt_bias")
    expect_count(decay_scale, count(a.shape[-1:]), "decay_scale")
    if outputs > 1:
        expect(b, a.shape, "b")
    return [a.dims, a.dims]


@contrib("BiasDropout", random=True)
def dropout(x: Tensor) -> Outputs:
    return [x.dims, x.dims]


@contrib("BitmaskBiasDropout", "BitmaskDropout", random=True)
def bitmask_dropout(x: Tensor) -> Outputs:
    return [x.shape, (ceil_div(count(x.shape), 32),)]


@contrib("ComplexMul", "ComplexMulConj")
def complex_product(a: Tensor, b: Tensor) -> Shape:
    return broadcast(a.shape, b.shape)


@contrib("MulInteger")
def integer_product(a: Tensor, a_zero: Tensor | None = None, b: Tensor | None = None) -> Output:
    return b and broadcast(a.shape, b.shape)


@contrib("QLinearAdd", "QLinearMul")
def quantized_binary(a: Tensor, a_scale: Tensor, a_zero: Tensor | None = None, b: Tensor | None = None) -> Output:
    return integer_product(a, a_zero, b)


@contrib("QLinearWhere")
def quantized_where(condition: Tensor, a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor) -> Shape:
    return broadcast(condition.shape, a.shape, b.shape)


@contrib("MurmurHash3")
def murmur_hash(x: Tensor, *, positive: int = 1) -> Tensor:
    return Tensor(DType.UINT32 if positive == 1 else DType.INT32, x.dims)


@contrib("IsAllFinite")
def is_all_finite() -> Shape:
    return ()
