"""Attention in which query heads share key and value heads: with a growing, a fixed, a paged or a sparse cache."""

from shapeutils.context import (
    Shape,
    ceil_div,
    is_data,
    maximum,
    require,
    require_any,
    runtime_requires_any,
    unknown,
)
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.onnx.rules.layer_operands import (
    dims_of,
    expect,
    expect_count,
    has_rank,
    head_size,
    one_of,
    runtime_expects,
)
from shapeutils.onnx.rules.microsoft.attention import expect_attention_bias
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.types import DType
from shapeutils.values.model import INFERRED, UNKNOWN, Tensor


def _head(width: Size, key: Tensor | None, num_heads: int, kv_num_heads: int) -> Size:
    """Without a key, the query holds the heads of the key and the value too."""
    if min(num_heads, kv_num_heads) < 1:
        raise ShapeError(f"it cannot have {num_heads} query heads and {kv_num_heads} key heads")
    return head_size(width, num_heads if key else num_heads + 2 * kv_num_heads)


def _attended(query: Tensor, rank: int, key: Tensor | None, num_heads: int, kv_num_heads: int) -> Shape:
    *rows, width = query.of_rank(rank)
    return *rows, num_heads * _head(width, key, num_heads, kv_num_heads)


def _new_keys(key: Tensor | None, value: Tensor | None, tokens: Shape, width: Size, has_past: bool) -> Size:
    """How many keys a step adds: one for each token, or none in a layer that reads the cache of another."""
    if key is None:
        return tokens[1]
    keys = tokens[0], key.of_rank(3)[1], width
    expect(key, keys, "the key")
    expect(value, keys, "the value")
    one_of(keys[1], (tokens[1], 0) if has_past else tokens[1:], "the length of the key")
    return keys[1]


def _expect_rotary_tables(cos: Tensor, sin: Tensor | None, head: Size, positions: Size) -> None:
    rows, pairs = cos.of_rank(2)
    expect(sin, (rows, pairs), "the sine table")
    require(at_least(rows, positions), f"{positions} tokens have only {rows} positions")
    require(at_least(head, 2 * pairs), f"it cannot rotate {2 * pairs} features of a head of {head}")
    runtime_requires_any(equal(head % 16, 0))
    runtime_requires_any(equal(pairs % 8, 0))


def _expect_total(total: Size, added: Size, held: Size | None) -> None:
    """A cache either grows by the new keys, or has room for the total."""
    require(at_least(total, added), f"a total length of {total} is less than the {added} new tokens")
    if held is None:
        runtime_requires_any(equal(total, added))
    else:
        failure = f"a total length of {total} neither is {held + added} nor fits a cache of {held}"
        require_any(equal(total, held + added), at_least(held, total), failure=failure)


@contrib("GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    seqlens_k: Tensor | None = None,
    total_length: Tensor | None = None,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    sliding_window_cache: int = 0,
    kv_cache_bit_width: int = 0,
) -> Outputs:
    """The present is max(past, total) long: a cache that has room for the total keeps its length, shared or not."""
    batch, length, width = query.of_rank(3)
    head, total = _head(width, key, num_heads, kv_num_heads), (total_length or UNKNOWN).as_size()
    output, scores = (batch, length, num_heads * head), (batch, num_heads, length, total)
    runtime_requires_any(equal(head % 8, 0))
    added = _new_keys(key, value, (batch, length), kv_num_heads * head, past_key is not None)
    expect_count(seqlens_k, batch, "seqlens_k")
    expect(head_sink, (num_heads,), "head_sink")
    if position_ids and has_rank(position_ids, 2):
        runtime_expects(position_ids, (batch, None))
        runtime_requires_any(at_least(position_ids.shape[1], length))
    if cos and do_rotary == 1:
        _expect_rotary_tables(cos, sin, head, 0 if is_data(total) else total)
    held, slides = past_key.of_rank(4)[2] if past_key else None, sliding_window_cache == 1
    # With query_seqlens, the last input, the total is only a bound.
    if not (any(others[4:]) or is_data(total)):
        runtime_requires_any(equal(batch, 1), at_least(1, length), equal(length, total))
        if not slides:
            _expect_total(total, added, held)
            expect_attention_bias(attention_bias, scores)
    # The last dim of a quantised cache counts bytes.
    stored = ceil_div(head, 2) if kv_cache_bit_width == 4 else head
    if held is None:
        cache = Tensor(INFERRED if kv_cache_bit_width else query.dtype, (batch, kv_num_heads, total, stored))
        return [output, cache, cache, scores]
    expect(past_key, (batch, kv_num_heads, held, stored), "the past key")
    expect(past_value, (batch, kv_num_heads, held, stored), "the past value")
    if slides:
        runtime_requires_any(at_least(held, local_window_size))
    present = batch, kv_num_heads, held if slides else maximum(held, total), stored
    return [output, present, present, scores]


@contrib("SparseAttention")
def sparse_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
) -> Outputs:
    output = _attended(query, 3, key, num_heads, kv_num_heads)
    _new_keys(key, value, output[:2], kv_num_heads * (output[2] // num_heads), has_past=True)
    return [Tensor(query.dtype, output), dims_of(past_key), dims_of(past_value)]


@contrib("DynamicSparseAttention")
def dynamic_sparse_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    output_bf16: int = 0,
) -> Outputs:
    """Without a past, the cache is made with room for the total length. Scales make it a quantised one."""
    output = Tensor(DType.BFLOAT16 if output_bf16 else query.dtype, _attended(query, 3, key, num_heads, kv_num_heads))
    _, *caches = sparse_attention(
        query, key, value, past_key, past_value, num_heads=num_heads, kv_num_heads=kv_num_heads
    )
    if past_key or past_value:
        return [output, *caches]
    batch, _, width = query.of_rank(3)
    total, is_quantised = (dict(enumerate(others)).get(5) or UNKNOWN).as_size(), any(others[13:15])
    shape = batch, kv_num_heads, total, _head(width, key, num_heads, kv_num_heads)
    cache = Tensor(INFERRED if is_quantised else query.dtype, shape)
    return [output, cache, cache]


@contrib("PagedAttention", "SparsePagedAttention")
def paged_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    key_cache: Tensor | None = None,
    value_cache: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    v_head_size: int = 0,
) -> Outputs:
    tokens, width = _attended(query, 2, key, num_heads, kv_num_heads)
    return [(tokens, num_heads * v_head_size or width), dims_of(key_cache), dims_of(value_cache)]


def _capacity(policy_mode: str, compress_ratio: int, token_budget: int, index_topk: int) -> int:
    return token_budget + compress_ratio - 1 if policy_mode == "qsa" else index_topk


@contrib("SparseAttentionIndexer")
def indexer(
    query: Tensor,
    *others: Tensor | None,
    policy_mode: str,
    compress_ratio: int,
    token_budget: int = 0,
    index_topk: int = 0,
) -> Outputs:
    given = dict(enumerate(others))
    past_key, past_length = given.get(6) or UNKNOWN, given.get(11)
    batch, length, _ = query.of_rank(3)
    _, held, head = past_key.of_rank(3)
    if past_length is None:
        held = held + length if policy_mode == "qsa" else unknown("gap", held)
    selected = (batch, length, _capacity(policy_mode, compress_ratio, token_budget, index_topk))
    return [selected, (batch, held, head), (2, batch, None, 2 * head)]


@contrib("PackedSparseAttentionIndexer")
def packed_indexer(
    query: Tensor,
    *others: Tensor | None,
    policy_mode: str,
    compress_ratio: int,
    token_budget: int = 0,
    index_topk: int = 0,
    max_output_entries: int = 0,
) -> Outputs:
    tokens = query.of_rank(2)[0]
    capacity = None if max_output_entries else _capacity(policy_mode, compress_ratio, token_budget, index_topk)
    return [(tokens, capacity), (tokens,), *map(dims_of, others[11:15])]


@contrib("PackedSparseAttentionIndexerMerge")
def merge_indices(indices: Tensor, counts: Tensor, rows: Tensor, *, max_output_entries: int) -> Outputs:
    queries = rows.of_rank(1)
    return [(*queries, max_output_entries), queries, queries]
