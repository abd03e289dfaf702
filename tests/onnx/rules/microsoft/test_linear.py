import numpy as np
import onnxruntime
import pytest

from tests.graphs import check, model
from tests.onnx.rules.microsoft.nodes import cases, check_node, node_problem, node_text

ON_THE_CPU = """
    float[B, K, M] a, float[N, K] b
    FusedMatMul<transA = 1, transB = 1>(a, b)
    float32[B, M, N]

    float[M, B, H, K] a, float[N, B, H, K] b
    FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(a, b)
    float32[B, H, M, N]

    float[K] a, float[B, K, N] b
    TransposeMatMul<transA = 1>(a, b)
    float32[B, N]

    float[M, K] a, float[N, K] b, float[N] c
    FusedGemm<transB = 1, activation = "Relu">(a, b, c)
    float32[M, N]

    float[B, M, 4] a, uint8[4, 3] b, float[3] c
    DynamicQuantizeMatMul(a, b, s, z, c)
    float32[B, M, 3]

    uint8[B, M, K] a, uint8[K, N] b
    MatMulIntegerToFloat(a, b, s, s, z, z)
    float32[B, M, N]

    int16[M, K] a, int16[K, N] b
    MatMulInteger16(a, b)
    int32[M, N]

    uint8[K, M] a, uint8[K, N] b
    QGemm<transA = 1>(a, s, z, b, s, z)
    float32[M, N]

    uint8[M, K] a, uint8[N, K] b, int32[N] c
    QGemm<transB = 1>(a, s, z, b, s, z, c, s, z)
    uint8[M, N]

    float[B, S, K] a, uint8[4, 1, 16] b, float[4, 1] k
    MatMulNBits<K = 32, N = 4, block_size = 32>(a, b, k)
    float32[B, S, 4]

    float16[32] a, uint8[4, 1, 32] b, float16[4, 1] k, float16[4] c
    MatMulNBits<K = 32, N = 4, bits = 8, block_size = 32>(a, b, k, "", "", c)
    float16[4]

    float[M, 32] a, uint8[64] b, float[4] k
    MatMulBnb4<K = 32, N = 4, block_size = 32, quant_type = 1>(a, b, k)
    float32[M, 4]

    float[M, 4] a, uint8[64] b, float[4] k
    MatMulBnb4<K = 32, N = 4, block_size = 32, quant_type = 1, transB = 0>(a, b, k)
    float32[M, 32]

    float[M, K] a, float[N, K] b
    CDist<metric = "euclidean">(a, b)
    float32[M, N]

    float[B, N, 3] x
    Inverse(x)
    float32[B, 3, 3]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


ON_OTHER_PROVIDERS = """
    float[B, 32] a, float[32] g, uint8[8, 1, 16] q, float[8] qs, uint8[4, 1, 16] k, float[4] ks
    MatMulNBitsQkv<K = 32, Nq = 8, Nkv = 4, block_size = 32>(a, a, g, q, qs, "", k, ks, "", k, ks)
    float32[B, 8]; float32[B, 4]; float32[B, 4]; float32[B, 32]

    float[B, 32] a, float[32] g, uint8[8, 1, 16] w, float[8] k
    MatMulNBitsMlp<K = 32, N = 8, block_size = 32, activation = "silu">(a, a, g, w, k, "", w, k)
    float32[B, 8]; float32[B, 32]

    float16[B, 32] a, uint8[8, 16] b, uint8[8, 2] k
    MatMulBlockQuantizedFp4Weight(a, b, k, s)
    float16[B, 8]

    float[K, M] a, float[K, N] b
    GemmFloat8<transA = 1, dtype = 10>(a, b)
    float16[M, N]

    int8[B, M, K] a, int8[K, N] b
    QOrderedMatMul<order_A = 1, order_B = 0, order_Y = 1>(a, s, b, s, s)
    int8[B, M, N]

    float[T, K] x, float[K, 20] w
    RouterGateUpProj<router_size = 4>(x, w)
    float32[T, 4]; float32[T, 8]

    uint8[N, M] x
    QLinearReduceMean<axes = [1], keepdims = 1>(x, s, z, s, z)
    uint8[N, 1]

    int8[N, M] x
    ReduceSumInteger<axes = [0], keepdims = 0>(x)
    int32[M]

    float[B, 8] x
    Rfft<signal_ndim = 1>(x)
    float32[B, 5, 2]

    float[B, 5, 2] x
    Irfft<signal_ndim = 1>(x)
    float32[B, 8]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)


def test_the_shape_of_a_blob_is_an_input():
    text = "(float[M, 32] a, uint8[80] b) => (r) <int64[2] k = {32, 4}> { r = com.microsoft.MatMulFpQ4(a, b, k) }"
    check(text, "float32[M, 4]", run=False)  # its kernel needs AVX-512


@pytest.mark.parametrize(("rows", "columns"), [(2, 5), (4, 1)])
def test_a_sparse_operand_gives_a_dense_product(rows, columns):
    proto = model(node_text("sparse_tensor(float[3, M]) a, float[3, N] b", "SparseToDenseMatMul<transA = 1>(a, b)"))
    analysis = check(proto, "float32[M, N]", run=False)
    cpu = onnxruntime.OrtDevice.make("cpu", 0)
    values, indices = np.ones(1, np.float32), np.array([[0, 1]])  # the runtime borrows their memory
    a = onnxruntime.SparseTensor.sparse_coo_from_numpy([3, rows], values, indices, cpu)
    b = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((3, columns), np.float32))
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (product,) = session.run_with_ort_values(None, {"a": onnxruntime.OrtValue.ort_value_from_sparse_tensor(a), "b": b})
    assert tuple(product.shape()) == analysis.evaluate({"M": rows, "N": columns})["r"].shape


FAULTS = """
    float[M, 16] a, uint8[4, 1, 16] b, float[4, 1] k
    MatMulNBits<K = 32, N = 4, block_size = 32>(a, b, k)
    inner dims differ, 16 and 32

    float[M, K] a, float[K, N] b
    FusedMatMul<transBatchA = 1>(a, b)
    equal ranks of 3 or more
"""


@pytest.mark.parametrize(("inputs", "call", "message"), cases(FAULTS))
def test_faults(inputs, call, message):
    assert message in node_problem(inputs, call)
