"""Attention, and the other layers of transformers.

The runtime has kernels for Attention and RotaryEmbedding in two dtypes. Elsewhere it runs the function that defines
them, which broadcasts and reshapes where a kernel refuses, so less is demanded there.
"""

from shapeutils.context import Shape, invalid_if, require, runtime_requires_any, same, same_shape
from shapeutils.engine.rules import Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.broadcast import broadcast
from shapeutils.geometry.reshape import missing_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.joining import concatenated
from shapeutils.onnx.rules.layer_operands import (
    dims_of,
    expect,
    expect_multiple,
    has_rank,
    head_size,
    one_of,
    runtime_expects,
)
from shapeutils.onnx.rules.operands import common_rank
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.model import Tensor, UnknownRank
from shapeutils.values.spans import require_in_range

_KERNEL_DTYPES = DType.FLOAT32, DType.FLOAT16


def _by_head(x: Tensor, rank: int, heads: int) -> Shape:
    """(batch, heads, length, head size). An input of rank 3 has its heads side by side on the last axis."""
    if rank == 4:
        return x.of_rank(4)
    batch, length, width = x.of_rank(3)
    return batch, heads, length, head_size(width, heads)


def _outputs(attended: Shape, is_packed: bool, *others: Output) -> Outputs:
    batch, heads, length, size = attended
    return [(batch, length, heads * size) if is_packed else attended, *others]


@rule("Attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    opset: int,
    outputs: int,
) -> Outputs:
    if (past_key is None) != (past_value is None):
        raise Malformed("it needs both past_key and past_value, or neither")
    if opset > 24:
        invalid_if(min(left_window_size, right_window_size) < -1, "a window size cannot be less than -1")
        invalid_if(outputs == 2, "it must give both present_key and present_value, or neither")
        invalid_if(lengths and past_key, "it has both nonpad_kv_seqlen and a past")
        invalid_if(has_rank(q, 4) and (q_num_heads or kv_num_heads), "only inputs of rank 3 take numbers of heads")
    rank = common_rank(q, k, v)
    if rank == 3 and min(q_num_heads, kv_num_heads) < 1:
        raise ShapeError("inputs of rank 3 need a positive q_num_heads and kv_num_heads")
    batch, heads, length, size = query = _by_head(q, rank, q_num_heads)
    if opset > 24 or q.dtype not in _KERNEL_DTYPES:
        if rank == 4 and q_num_heads and kv_num_heads:
            raise UnknownRank  # the function then packs the heads of its output, against the spec
        new = _function_heads(k, v, batch, kv_num_heads * (rank == 3))
        keys, values = (concatenated([p.of_rank(4), x], 2) if p else x for p, x in zip((past_key, past_value), new))
        rows = _function_rows(query, keys, values, mask)
        scores = *(rows if qk_matmul_output_mode else query[:3]), keys[2]
        return _outputs((*rows, new[1][3]), rank == 3, keys, values, scores)
    keys, values = _by_head(k, rank, kv_num_heads), _by_head(v, rank, kv_num_heads)
    same_shape((batch, size), (keys[0], keys[3]), "the batches or head sizes of the query and the key")
    _, kv_heads, total = same_shape(keys[:3], values[:3], "the dims of the key and the value")
    expect_multiple(heads, kv_heads, "the heads of the query and the key")
    for found, given in (heads, q_num_heads), (kv_heads, kv_num_heads):
        if given > 0:
            runtime_requires_any(equal(found, given))
    if past_key is not None:
        held = past_key.of_rank(4)[2]
        expect(past_key, (batch, kv_heads, held, size), "the past key")
        expect(past_value, (batch, kv_heads, held, values[3]), "the past value")
        total += held
    expect(lengths, (batch,), "nonpad_kv_seqlen")
    if given_mask := dims_of(mask):
        # The spec also lets the last two dims broadcast.
        runtime_expects(mask, (*[None] * (len(given_mask) - 2), length, total))
        for dim, whole in zip(given_mask[-3::-1], (heads, batch)):
            one_of(dim, (whole, 1), "a leading dim of the mask")
    cache = batch, kv_heads, total
    attended = batch, heads, length, values[3]
    return _outputs(attended, rank == 3, (*cache, size), (*cache, values[3]), (batch, heads, length, total))


def _function_heads(k: Tensor, v: Tensor, batch: Size, packed_heads: int) -> list[Shape]:
    """The key and the value by head. Packed ones are reshaped to the batch of the query and the length of the key."""
    if not packed_heads:
        return [k.of_rank(4), v.of_rank(4)]
    rows = batch, k.of_rank(3)[1], packed_heads
    return [(batch, packed_heads, rows[1], missing_dim(x.of_rank(3), rows)) for x in (k, v)]


def _function_rows(query: Shape, keys: Shape, values: Shape, mask: Tensor | None) -> Shape:
    """The batch, heads and length of the output. Keys and values are expanded, and the mask broadcasts both ways."""
    expanded = query[0], *keys[1:3]
    broadcast(keys, (*expanded, query[3]))
    broadcast(values[:3], expanded)
    if mask is None:
        return query[:3]
    if mask.rank > 4:
        raise UnknownRank
    return broadcast(query[:3], mask.shape[:-1])


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(q: Tensor, k: Tensor, v: Tensor) -> Shape:
    batch, heads, length, size = q.of_rank(4)
    keys, values = k.of_rank(4), v.of_rank(4)
    invalid_if(len({q.dtype, k.dtype, v.dtype} - {0}) > 1, "the query, the key and the value differ in dtype")
    same(size, keys[3], "the head sizes of the query and the key")
    kv_heads, _ = same_shape(keys[1:3], values[1:3], "the heads or lengths of the key and the value")
    expect_multiple(heads, kv_heads, "the heads of the query and the key")
    return batch, heads, length, values[3]


def expect_rotary_tables(head: Size, rotated: int, cos: Tensor, sin: Tensor) -> None:
    """The tables have a column for each pair of the `rotated` features of a head, or of all its features."""
    require(at_least(head, rotated), f"it cannot rotate {rotated} features of a head of {head}")
    if table := dims_of(cos):
        expect(sin, table, "the sine table")
        one_of(table[-1], ((rotated or head) // 2, head // 2), "the number of columns in the tables")


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Shape:
    if x.dtype not in _KERNEL_DTYPES:
        return x.shape
    batch, _, length, head = _by_head(x, x.rank, num_heads)
    expect_rotary_tables(head, rotary_embedding_dim, cos, sin)
    pairs = (rotary_embedding_dim or head) // 2
    # Exporters write one row of positions for the whole batch, which the function broadcasts and the kernel does not.
    if position_ids is None:
        runtime_expects(cos, (batch, length, pairs))
    else:
        runtime_expects(position_ids, (batch, length))
        runtime_expects(cos, (None, pairs))
        if has_rank(cos, 2):
            runtime_requires_any(at_least(cos.shape[0], length))
            require_in_range(position_ids, cos.shape[0])
    return x.shape


@rule("GeGLU", "SwiGLU")
def gated(gate: Tensor, value: Tensor) -> Output:
    if gate.dims is None or value.dims is None:
        return value.dims if gate.dims is None else gate.dims
    return same_shape(gate.shape, value.shape, "the dims of the gate and the value")


@rule("GroupedMatMul")
def grouped_matmul(x: Tensor, weights: Tensor, indices: Tensor, *, transB: int = 0) -> Shape:
    (rows, features), (_, inner, columns) = x.of_rank(2), weights.of_rank(3)
    if transB:
        inner, columns = columns, inner
    same(features, inner, "inner dims")
    expect(indices, (rows, None), "group_indices")
    return rows, indices.of_rank(2)[1], columns
