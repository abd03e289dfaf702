"""Fused and quantised matrix products, and other linear maps."""

from shapeutils.context import Shape, ceil_div, decide, runtime_requires_any, same
from shapeutils.engine.rules import Ints, Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import reduced, with_dim
from shapeutils.geometry.matmul import matmul, swap_last
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.layer_operands import (
    dims_of,
    expect_count,
    expect_per_channel,
    has_rank,
    runtime_expects,
    runtime_expects_scalars,
)
from shapeutils.onnx.rules.linear import gemm, matrix_product
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.onnx.rules.quantization import integer_matmul
from shapeutils.symbolic import at_least, equal
from shapeutils.types import DType
from shapeutils.values.model import UNKNOWN, Tensor

contrib("GemmFastGelu")(matrix_product)
contrib("FusedGemm")(gemm)


@contrib("FusedMatMul", "FusedMatMulActivation", "SparseToDenseMatMul", "TransposeMatMul")
def fused_matmul(
    a: Tensor, b: Tensor, *, transA: int = 0, transB: int = 0, transBatchA: int = 0, transBatchB: int = 0
) -> Shape:
    if (transBatchA or transBatchB) and not a.rank == b.rank > 2:
        raise ShapeError(f"transposing a batch takes equal ranks of 3 or more, not {a.rank} and {b.rank}")
    return matmul(
        swap_last(_batch_first(a.shape, transBatchA), transA), swap_last(_batch_first(b.shape, transBatchB), transB)
    )


def _batch_first(shape: Shape, move: int) -> Shape:
    """[rows, *batch, columns] becomes [*batch, rows, columns]."""
    return (*shape[1:-1], shape[0], shape[-1]) if move else shape


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Shape:
    return scaled_matmul(a, b, UNKNOWN, b_scale, None, b_zero, bias)


@contrib("MatMulIntegerToFloat")
def scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Shape:
    """The runtime broadcasts the product with any scale that is not one for each column, and cannot resize it."""
    shape = integer_matmul(a, b, a_zero, b_zero)
    expect_count(bias, b.shape[-1], "the bias")
    for scale in a_scale, b_scale:
        if has_rank(scale, 1) and shape:
            runtime_requires_any(equal(scale.shape[0], 1), equal(scale.shape[0], shape[-1]), equal(shape[-1], 1))
    return shape


@contrib("MatMulInteger16")
def matmul_integer16(a: Tensor, b: Tensor) -> Tensor:
    dtype = DType.INT32 if DType.INT16 in (a.dtype, b.dtype) else DType.UINT32 if a.dtype and b.dtype else 0
    return Tensor(dtype, None if a.dims is None or b.dims is None else matmul(a.shape, b.shape))


@contrib("QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    shape = gemm(a, b, c, transA=transA, transB=transB)
    runtime_expects_scalars(a_scale, a_zero, y_scale, y_zero)
    expect_per_channel(shape[-1], "the scale of B", b_scale)
    runtime_expects(b_zero, b_scale.dims or ())
    return Tensor(y_zero.dtype if y_zero else DType.FLOAT32, shape)


@contrib("GemmFloat8")
def gemm_float8(a: Tensor, b: Tensor, *, transA: int = 0, transB: int = 0, dtype: int = DType.FLOAT32) -> Tensor:
    return Tensor(as_dtype(dtype), gemm(a, b, transA=transA, transB=transB))


@contrib("QOrderedMatMul")
def ordered_matmul(a: Tensor, a_scale: Tensor, b: Tensor) -> Shape:
    """The order says how the elements lie in memory, and leaves the dims alone."""
    return matmul(a.shape, b.shape)


@contrib("MatMulNBitsQLoRA", "MatMulPacked")
def packed_matmul(a: Tensor, *, K: int, N: int) -> Shape:
    return matmul(a.shape, (K, N))


@contrib("MatMulNBits")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int = 4,
    block_size: int = 0,
    weight_prepacked: int = 0,
) -> Shape:
    """Scales and zero points may be flat. Next to an empty weight, the runtime looks at none of them."""
    if block_size > 0 and not weight_prepacked and b.dims is not None:
        blocks = ceil_div(K, block_size)
        is_packed = zero_points is not None and zero_points.dtype == DType.UINT8
        wanted = [*zip(b.shape, (N, blocks, block_size * bits // 8))]
        for x, columns in (scales, blocks), (zero_points, ceil_div(blocks * bits, 8) if is_packed else blocks):
            if x and x.dtype:
                wanted += zip(dims_of(x) or (), (N * columns,) if has_rank(x, 1) else (N, columns))
        for dim, size in wanted:
            if dim != size:
                runtime_requires_any(equal(dim, size), equal(count(b.shape), 0))
    runtime_expects(bias, (N,))
    return packed_matmul(a, K=K, N=N)


@contrib("MatMulBnb4")
def matmul_bnb4(a: Tensor, b: Tensor, scales: Tensor, *, K: int, N: int, block_size: int, transB: int = 1) -> Shape:
    for given, weights_each in (b, 2), (scales, block_size):
        if given.dims is not None:
            runtime_requires_any(at_least(count(given.shape) * weights_each, K * N))
    return matmul(a.shape, swap_last((N, K), transB))


@contrib("MatMulNBitsMlp")
def packed_mlp(a: Tensor, *, K: int, N: int) -> Outputs:
    return [packed_matmul(a, K=K, N=N), a.shape]


@contrib("MatMulNBitsQkv")
def packed_qkv(a: Tensor, *, K: int, Nq: int, Nkv: int) -> Outputs:
    return [*[packed_matmul(a, K=K, N=n) for n in (Nq, Nkv, Nkv)], a.shape]


@contrib("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight")
def block_quantized_matmul(a: Tensor, b: Tensor) -> Shape:
    return with_dim(a.shape, -1, b.of_rank(2)[0])


@contrib("MatMulFpQ4")
def blob_matmul(a: Tensor, blob: Tensor, b_shape: Tensor) -> Shape:
    return matmul(a.shape, b_shape.as_sizes())


@contrib("RouterGateUpProj")
def router_gate_up(x: Tensor, w: Tensor, *, router_size: int) -> Outputs:
    *rows, width = matmul(x.shape, w.of_rank(2))
    return [(*rows, router_size), (*rows, divide_exactly(width - router_size, 2, "the gate and up halves"))]


@contrib("CDist")
def distances(a: Tensor, b: Tensor) -> Shape:
    return matmul(a.of_rank(2), swap_last(b.of_rank(2)))


@contrib("Inverse")
def inverse(x: Tensor) -> Shape:
    """The kernel does not check that the matrices are square, though it may crash if they are not."""
    if x.rank < 2:
        raise ShapeError(f"an input of rank {x.rank} holds no matrix")
    if decide(equal(*x.shape[-2:])) is not False:
        same(x.shape[-2], x.shape[-1], "the sides of the matrix")
    return x.shape


@contrib("QLinearReduceMean")
def reduce(x: Tensor, *, axes: Ints, keepdims: int) -> Shape:
    return reduced(x.shape, axes or range(x.rank), bool(keepdims))


@contrib("ReduceSumInteger")
def reduce_sum_integer(x: Tensor, *, axes: Ints, keepdims: int) -> Output:
    dtypes: dict[int, int] = {DType.INT8: DType.INT32, DType.UINT8: DType.UINT32}
    return Tensor(dtypes.get(x.dtype, 0), None if x.dims is None else reduce(x, axes=axes, keepdims=keepdims))


@contrib("Rfft")
def real_fourier(x: Tensor) -> Shape:
    return (*x.shape[:-1], count(x.shape[-1:]) // 2 + 1, 2)


@contrib("Irfft")
def inverse_real_fourier(x: Tensor) -> Shape:
    return (*x.shape[:-2], 2 * (count(x.shape[-2:-1]) - 1))
