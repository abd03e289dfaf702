"""Matrix products, recurrent layers and attention."""

from __future__ import annotations

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import Extent, Value
from shapeutils.testing.strategies._windows import SCALE, ZERO


@step("MatMul", weight=20)
@step("MatMulInteger:10 QLinearMatMul:10", weight=2)
def matmul(b: Builder, op: str) -> Value:
    x = b.tensor(1, 4, "float32" if op == "MatMul" else "uint8")
    left = b.chance(0.7)
    inner = b.near(x.shape[-1 if left or x.rank == 1 else -2])
    shape = [inner] if b.chance(0.2) else b.broadcastable(x.shape[:-2]) + [inner, b.dim()][:: 1 if left else -1]
    first, second = [x, b.operand(shape, x.dtype)][:: 1 if left else -1]
    if op == "QLinearMatMul":
        return b.add(op, first, SCALE, ZERO, second, SCALE, ZERO, SCALE, ZERO)
    return b.add(op, first, second)


@step("Gemm", weight=6)
def gemm(b: Builder, op: str) -> Value:
    x, flip_a, flip_b, columns = b.floats(2, 2), b.flag(), b.flag(), b.dim()
    rows, inner = x.shape[:: -1 if flip_a else 1]
    weight = b.operand([b.near(inner), columns][:: -1 if flip_b else 1])
    bias = b.operand([b.near(dim) for dim in b.broadcastable([rows, columns], both_ways=False)])
    return b.add(op, x, weight, bias if b.opset < 11 else b.maybe(bias), transA=flip_a, transB=flip_b)


@step("Einsum:12", weight=12)
def einsum(b: Builder, op: str) -> Value:
    x = b.nonempty(b.floats(0, 4))  # the runtime divides by zero as it transposes an empty operand
    named = b.between(0, x.rank) if b.chance(0.35) else x.rank
    dots = "..." if named < x.rank or b.chance(0.1) else ""
    letters = b.shuffled("ijkAB")
    sizes = dict(zip(letters, x.shape[x.rank - named :] + b.dims(5, 1)))
    operands, terms = [x], [dots + "".join(letters[:named])]
    for _ in range(b.pick(0, 1, 1, 1, 2)):
        term = [b.pick(*letters[: named + 1]) for _ in range(b.between(0, 3))]
        shape = [b.sometimes(sizes[letter], 1) if b.chance(0.15) else sizes[letter] for letter in term]
        batch = [b.pick(dim, dim, 1) for dim in x.shape[: x.rank - named]]
        operands.append(b.operand(batch + shape))
        terms.append(dots + "".join(term))
    kept = [letter for letter in b.shuffled(letters) if letter in "".join(terms) and b.chance(0.6)]
    result = "->" + b.pick(dots + "".join(kept), "".join(kept) + dots) if b.chance(0.7) else ""
    return b.add(op, *operands, equation=b.pick(",", ", ").join(terms) + result)


@step("Det:11", weight=2)
def det(b: Builder, op: str) -> Value:
    x = b.floats(2)
    return b.add(op, x if b.chance(0.3) else b.operand([*x.shape[:-1], x.shape[-2]]))


@step("RNN GRU LSTM")
def recurrent(b: Builder, op: str) -> list[Value]:
    x, hidden, direction = b.floats(3, 3), b.between(1, 3), b.pick(None, "reverse", "bidirectional")
    if op != "RNN":  # the runtime aborts on an empty batch, on no features, and on a GRU of no steps
        x = b.nonempty(x, int(op == "LSTM"))
    length, batch, features = x.shape
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * hidden
    weights = (
        b.operand([ways, gates, features]),
        b.operand([ways, gates, hidden]),
        b.maybe(b.operand([ways, 2 * gates])),
    )
    lengths, state = b.maybe(b.input([batch], "int32", 0, length), 0.3), b.maybe(b.operand([ways, batch, hidden]))
    outputs = b.between(1, 3 if op == "LSTM" else 2)
    return b.add_many(op, outputs, x, *weights, lengths, state, hidden_size=hidden, direction=direction)


def heads(b: Builder, batch: Extent, count: int, length: Extent, width: Extent, *, packed: bool = True) -> Value:
    return b.input([batch, length, count * width] if packed else [batch, count, length, width])


@step("Attention:23", weight=6)
def attention(b: Builder, op: str) -> list[Value]:
    batch, queries, keys, past = b.dims(4)
    width, value_width, shared, packed = b.dim(1), b.dim(1), b.between(1, 2), b.chance()
    count = shared * b.between(1, 2)
    q = heads(b, batch, count, queries, width, packed=packed)
    k, v = (heads(b, batch, shared, keys, last, packed=packed) for last in (width, value_width))
    cache = [b.input([batch, shared, past, last]) for last in (width, value_width)] if b.chance() else []
    mask = b.maybe(b.input([queries, keys + past if cache else keys], b.pick("bool", "float32")))
    counts = {"q_num_heads": count, "kv_num_heads": shared} if packed else {}
    return b.add_many(
        op, b.pick(3, 4) if cache else b.pick(1, 1, 3, 4), q, k, v, mask, *cache, is_causal=b.flag(), **counts
    )


@step("LinearAttention:27", weight=2)
def linear_attention(b: Builder, op: str) -> list[Value]:
    batch, length = b.dims(2)
    width, value_width, shared = b.ints(3, 1, 2)
    count = shared * b.between(1, 2)
    q, k, v = (heads(b, batch, n, length, last) for n, last in [(count, width), (shared, width), (shared, value_width)])
    past = b.maybe(b.input([batch, shared, width, value_width]))
    return b.add_many(op, 2, q, k, v, past, q_num_heads=count, kv_num_heads=shared, update_rule="linear")


@step("RotaryEmbedding:23", weight=2)
def rotary_embedding(b: Builder, op: str) -> Value:
    batch, length = b.dims(2)
    count, half = b.ints(2, 1, 2)
    x = heads(b, batch, count, length, 2 * half, packed=b.chance())
    positions = b.maybe(b.input([batch, length], "int64", 0, 1))
    table = b.input([length + 2, half] if positions else [batch, length, half])
    return b.add(op, x, table, table, positions, num_heads=count, interleaved=b.flag())
