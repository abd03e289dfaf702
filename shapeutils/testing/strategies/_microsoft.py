"""The com.microsoft operators that optimisers, quantisers and LLM builders write."""

from __future__ import annotations

import numpy as np

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._elementwise import partner
from shapeutils.testing.strategies._graph import Value
from shapeutils.testing.strategies._linear import heads
from shapeutils.testing.strategies._windows import SCALE, ZERO, window

QUANTIZED = SCALE, ZERO


@step("ms.Gelu ms.FastGelu ms.QuickGelu ms.BiasGelu", weight=1)
def gelu(b: Builder, op: str) -> Value:
    x = b.floats(1)
    return b.add(op, x, b.operand(x.shape[-1:]) if op == "ms.BiasGelu" else None)


@step("ms.ExpandDims", weight=1)
def expand_dims(b: Builder, op: str) -> Value:
    x = b.tensor(0, 4)
    return b.add(op, x, np.array(b.axis(x.rank + 1), "int32"))


@step("ms.Unique", weight=1)
def unique(b: Builder, op: str) -> list[Value]:
    return b.add_many(op, 3, b.floats(1, 1))


@step("ms.CDist", weight=1)
def distances(b: Builder, op: str) -> Value:
    x = b.floats(2, 2)
    return b.add(op, x, b.operand([b.dim(), x.shape[1]]), metric="sqeuclidean")


@step("ms.FusedMatMul", weight=2)
def fused_matmul(b: Builder, op: str) -> Value:
    x, flip_a, flip_b = b.floats(1, 4), b.flag(), b.flag()
    batch_a, batch_b = (b.flag(), b.flag()) if x.rank > 2 else (None, None)
    shape = [*x.shape[1:-1], x.shape[0], x.shape[-1]] if batch_a else x.shape
    inner = shape[-2 if flip_a and x.rank > 1 else -1]
    rows, columns = [inner, b.dim()][:: -1 if flip_b else 1]
    other = b.operand([rows, *shape[:-2], columns] if batch_b else [*shape[:-2], rows, columns])
    return b.add(op, x, other, transA=flip_a, transB=flip_b, transBatchA=batch_a, transBatchB=batch_b)


@step("ms.DynamicQuantizeMatMul ms.MatMulIntegerToFloat", weight=1)
def quantized_matmul(b: Builder, op: str) -> Value:
    dynamic = op == "ms.DynamicQuantizeMatMul"
    x = b.tensor(1, 4, "float32" if dynamic else "uint8")
    return b.add(op, x, b.operand([x.shape[-1], b.dim()], "uint8"), SCALE, None if dynamic else SCALE)


@step("ms.MatMulNBits", weight=1)
def matmul_n_bits(b: Builder, op: str) -> Value:
    columns = b.between(1, 3)
    weight, scales = np.ones((columns, 1, 8), "uint8"), np.ones(columns, "float32")
    return b.add(op, b.input([*b.dims(b.between(0, 2)), 16]), weight, scales, K=16, N=columns, bits=4, block_size=16)


@step("ms.QLinearAdd ms.QLinearMul", weight=1)
def quantized_binary(b: Builder, op: str) -> Value:
    x = b.tensor(dtype="uint8")
    return b.add(op, x, *QUANTIZED, partner(b, x), *QUANTIZED, *QUANTIZED)


@step("ms.QLinearSigmoid ms.QLinearLeakyRelu", weight=1)
def quantized_unary(b: Builder, op: str) -> Value:
    return b.add(op, b.tensor(dtype="uint8"), *QUANTIZED, *QUANTIZED)


@step("ms.QLinearConcat", weight=1)
def quantized_concat(b: Builder, op: str) -> Value:
    x = b.tensor(1, dtype="uint8")
    axis, shape = b.axis(x.rank), x.shape
    shape[axis] = b.dim()
    return b.add(op, *QUANTIZED, x, *QUANTIZED, b.operand(shape, "uint8"), *QUANTIZED, axis=axis)


@step("ms.QLinearAveragePool ms.QLinearGlobalAveragePool ms.NhwcMaxPool", weight=2)
def quantized_pool(b: Builder, op: str) -> Value:
    x = b.floats(3, 4)
    if op == "ms.QLinearAveragePool":  # the runtime divides by zero if the input or the output is empty
        x = b.nonempty(x, by=5)
    x = b.cast(x, "uint8")
    options = {} if "Global" in op else window(b, x.rank - 2, pooling=True) | {"ceil_mode": b.flag()}
    if op == "ms.NhwcMaxPool":
        return b.add(op, x, **options)
    return b.add(op, x, *QUANTIZED, *QUANTIZED, channels_last=b.flag(), **options | {"dilations": None})


@step("ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", weight=1)
def skip_layer_norm(b: Builder, op: str) -> Value:
    x = b.floats(2, 3)
    return b.add(op, x, b.operand(x.shape[b.between(0, x.rank - 2) :]), b.operand(x.shape[-1:]))


@step("ms.EmbedLayerNormalization", weight=1)
def embed_layer_norm(b: Builder, op: str) -> list[Value]:
    ids, hidden = b.input(b.dims(2), "int32", 0, 1), b.between(1, 3)
    words, positions, gamma = b.operand([2, hidden]), b.operand([9, hidden]), b.operand([hidden])
    return b.add_many(op, b.between(2, 3), ids, None, words, positions, None, gamma, gamma, b.maybe(ids))


@step("ms.Attention", weight=2)
def attention(b: Builder, op: str) -> list[Value]:
    x, count, width = b.floats(3, 3), b.between(1, 2), b.between(1, 2)
    past = b.maybe(b.input([2, x.shape[0], count, b.dim(), width]))
    widths = None if past else b.maybe([count * width, count * width, count * 3])
    total = sum(widths) if widths else 3 * count * width
    weights = b.operand([x.shape[2], total]), b.operand([total])
    return b.add_many(op, 2 if past else 1, x, *weights, None, past, num_heads=count, qkv_hidden_sizes=widths)


@step("ms.MultiHeadAttention", weight=2)
def multi_head_attention(b: Builder, op: str) -> list[Value]:
    batch, queries, keys, past = b.dims(4)
    count, width = b.ints(2, 1, 2)
    cache = [b.input([batch, count, past, width])] * 2 if b.chance() else []
    q, k = heads(b, batch, count, queries, width), heads(b, batch, count, keys, width)
    v = heads(b, batch, count, keys, width if cache else b.between(1, 3))
    return b.add_many(op, 3 if cache else 1, q, k, v, None, None, None, *cache, num_heads=count)


@step("ms.GroupQueryAttention", weight=2)
def group_query_attention(b: Builder, op: str) -> list[Value]:
    length, past, shared = b.dim(1), b.dim(), b.between(1, 2)
    count = shared * b.between(1, 2)
    spare = b.pick(0, length + b.dim())  # room in a cache that past and present share
    cache = b.input([1, shared, past + spare, 8])
    operands = [heads(b, 1, n, length, 8) for n in (count, shared, shared)]
    if b.chance(0.3):
        operands = [heads(b, 1, count + 2 * shared, length, 8)]
    last, total = (b.input(shape, "int32", past + length - n, past + length - n) for shape, n in [([1], 1), ([], 0)])
    inputs = [*operands, None, None][:3]
    return b.add_many(op, 3, *inputs, cache, cache, last, total, num_heads=count, kv_num_heads=shared)
