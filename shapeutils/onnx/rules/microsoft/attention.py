"""Multi-head attention, with the position biases and the packing of tokens that go with it."""

from shapeutils.context import (
    Shape,
    is_data,
    require_any,
    runtime_requires_any,
    same,
    same_shape,
    unknown,
)
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import divide_exactly
from shapeutils.onnx.rules.layer_operands import (
    expect,
    has_rank,
    head_size,
    one_of,
    runtime_expects,
    runtime_expects_scalars,
)
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.onnx.rules.quantization import expect_per_column
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.types import DType
from shapeutils.values.model import UNKNOWN, Tensor


def _value_width(weights: Tensor, qkv_hidden_sizes: Ints) -> Size:
    if not qkv_hidden_sizes:
        return divide_exactly(weights.of_rank(2)[1], 3, "the weights of query, key and value")
    if len(qkv_hidden_sizes) != 3:
        raise ShapeError(f"qkv_hidden_sizes has {len(qkv_hidden_sizes)} entries, not 3")
    expect(weights, (None, sum(qkv_hidden_sizes)), "the weight")
    return qkv_hidden_sizes[2]


def expect_attention_bias(bias: Tensor | None, scores: Shape) -> None:
    """The batch and the heads broadcast."""
    if bias and has_rank(bias, 4):
        same_shape(bias.shape[2:], scores[2:], "the last dims of the attention bias and the scores")
        for dim, size in zip(bias.shape[:2], scores):
            one_of(dim, (size, 1), "a leading dim of the attention bias")


def _projected_width(features: Size, weights: Tensor, bias: Tensor | None, qkv_hidden_sizes: Ints) -> Size:
    """Of the values, where one matrix projects the input to queries, keys and values."""
    if weights.dims is not None:
        same(features, weights.of_rank(2)[0], "inner dims")
        expect(bias, weights.shape[1:], "the bias")
    return _value_width(weights, qkv_hidden_sizes)


@contrib("Attention", "DecoderMaskedSelfAttention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    past_present_share_buffer: int = 0,
) -> Outputs:
    batch, length, features = x.of_rank(3)
    width = _projected_width(features, weights, bias, qkv_hidden_sizes)
    output, head = (batch, length, width), head_size(width, num_heads)
    for hidden in qkv_hidden_sizes[:2]:
        head_size(hidden, num_heads)
    expect(past, (2, batch, num_heads, None, head), "the past")
    if past and past_present_share_buffer:
        return [output, past.of_rank(5)]
    total = length + past.of_rank(5)[3] if past else length
    if mask and has_rank(mask, 1):
        one_of(mask.shape[0], (batch, 2 * batch, 3 * batch + 2), "the length of the mask")
    elif mask and has_rank(mask, 2):
        # A mask of one column is ignored, and may have one row.
        rows, columns = mask.shape
        for dim, size, spare in (rows, batch, rows), (columns, total, columns), (rows, batch, columns):
            require_any(equal(dim, size), equal(spare, 1), failure=f"the mask has a dim of {dim}, not {size}")
    elif has_rank(mask, 3):
        expect(mask, (batch, length, total), "the mask")
    expect_attention_bias(attention_bias, (batch, num_heads, length, total))
    return [output, (2, batch, num_heads, total, head)]


@contrib("QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
) -> Outputs:
    runtime_expects_scalars(x_scale, x_zero)
    expect_per_column(weights, weight_scale, weight_zero)
    return attention(x, weights, bias, mask, past, num_heads=num_heads)


@contrib("QOrderedAttention")
def ordered_attention(x: Tensor, *, qkv_hidden_sizes: Ints = ()) -> Shape:
    batch, length, width = x.of_rank(3)
    return batch, length, _value_width(UNKNOWN, qkv_hidden_sizes) if qkv_hidden_sizes else width


@contrib("LongformerAttention", "QOrderedLongformerAttention")
def longformer_attention(x: Tensor) -> Shape:
    return x.of_rank(3)


def _projections(query: Tensor, key: Tensor | None, value: Tensor | None, heads: int) -> tuple[Shape, Shape, Shape]:
    """Query, key and value as [batch, heads, length, head], from any of their layouts."""
    if key is None and not has_rank(query, 3):  # [batch, length, heads, 3, head]
        batch, length, _, _, head = query.of_rank(5)
        return ((batch, heads, length, head),) * 3
    batch, length, width = query.of_rank(3)
    head = head_size(width if key else divide_exactly(width, 3, "the packed query, key and value"), heads)
    queries = (batch, heads, length, head)
    if key is None:
        return queries, queries, queries
    if value is None:  # [batch, length, heads, 2, head]
        keys: Shape = (batch, heads, key.of_rank(5)[1], head)
        return queries, keys, keys
    if key.dims is None and value.dims is None:
        count: Size = unknown(key)
        return queries, (batch, heads, count, head), (batch, heads, count, unknown(value))
    if has_rank(key, 4) or has_rank(value, 4):
        keys = same_shape(key.of_rank(4), value.of_rank(4), "the dims of the key and the value")
        same_shape(keys, (batch, heads, keys[2], head), "the dims of the key and the query")
        return queries, keys, keys
    (*rows, key_width), (*value_rows, value_width) = key.of_rank(3), value.of_rank(3)
    key_batch, count = same_shape(tuple(rows), tuple(value_rows), "the dims of the key and the value")
    same_shape((key_batch, key_width), (batch, width), "the dims of the key and the query")
    return queries, (batch, heads, count, head), (batch, heads, count, head_size(value_width, heads))


@contrib("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
) -> Outputs:
    """With `past_length`, the past is a buffer of which that much is filled, and the present is the same buffer."""
    (batch, heads, length, head), (_, _, total, _), (*_, value_head) = _projections(query, key, value, num_heads)
    held = total
    expect(bias, (heads * (2 * head + value_head),), "the bias")
    if past_key:
        past = past_key.of_rank(4)
        same_shape(past, (batch, heads, past[2], head), "the dims of the past key and the query")
        expect(past_value, past, "the past value")
        total += past_length.as_size() if past_length else past[2]
        held = past[2] if past_length else total
        if not is_data(total):
            runtime_requires_any(at_least(held, total))
    if not past_length:
        expect_attention_bias(attention_bias, (batch, heads, length, total))
        if mask and has_rank(mask, 1):
            one_of(mask.shape[0], (batch, 3 * batch + 2), "the length of the mask")
        elif mask and mask.dims is not None:
            expect(mask, (batch, total) if mask.rank == 2 else (batch, length, total), "the mask")
    # Beside half-precision inputs, the scores may have either precision.
    scores = Tensor(query.dtype if query.dtype == DType.FLOAT32 else 0, (batch, heads, length, total))
    return [(batch, length, heads * value_head), (batch, heads, held, head), (batch, heads, held, value_head), scores]


@contrib("DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beam_width: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
) -> Outputs:
    """It takes one token at a time."""
    expect(query, (None, 1, None), "the query")
    outputs = multi_head_attention(
        query, key, value, bias, None, None, past_key, past_value, past_length, num_heads=num_heads
    )
    scores = outputs[3]
    if isinstance(scores, Tensor) and not is_data(scores.shape[3]):
        runtime_expects(mask, (scores.shape[0], scores.shape[3]))
    return outputs


@contrib("DecoderAttention")
def decoder_attention(query: Tensor, *, num_heads: int) -> Outputs:
    """Boolean inputs choose what goes into the cache."""
    length, batch, width = query.of_rank(3)
    cache = (batch, num_heads, unknown("data"), head_size(width, num_heads))
    return [(length, batch, width), cache, cache]


@contrib("PackedAttention")
def packed_attention(x: Tensor, weights: Tensor, bias: Tensor, *, qkv_hidden_sizes: Ints = ()) -> Shape:
    tokens, features = x.of_rank(2)
    return tokens, _projected_width(features, weights, bias, qkv_hidden_sizes)


@contrib("PackedMultiHeadAttention")
def packed_multi_head_attention(query: Tensor, key: Tensor | None = None, value: Tensor | None = None) -> Shape:
    if value:
        return query.of_rank(2)[0], value.of_rank(2)[1]
    tokens, heads, _, head = query.of_rank(4)
    return tokens, heads * head


@contrib("RemovePadding")
def remove_padding(x: Tensor) -> Outputs:
    batch, length, width = x.of_rank(3)
    return [(unknown("data", high=batch * length), width), (batch, length), (batch + 1,), (1,)]


@contrib("RestorePadding")
def restore_padding(x: Tensor, token_offset: Tensor) -> Shape:
    return *token_offset.of_rank(2), x.of_rank(2)[1]


@contrib("RelativePositionBias")
def relative_position_bias(table: Tensor, query_length: Tensor, key_length: Tensor) -> Shape:
    return 1, table.of_rank(2)[1], query_length.as_size(), key_length.as_size()


@contrib("GatedRelativePositionBias")
def gated_position_bias(
    query: Tensor,
    query_bias: Tensor,
    positions: Tensor,
    weight: Tensor,
    bias: Tensor,
    eco_a: Tensor,
    token_offset: Tensor | None = None,
    *,
    num_heads: int,
) -> Shape:
    batch, length = token_offset.of_rank(2) if token_offset else query.of_rank(3)[:2]
    return batch, num_heads, length, length
