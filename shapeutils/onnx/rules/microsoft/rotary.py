"""Rotary position embeddings. The input is [batch, length, width] or [batch, heads, length, head]."""

from shapeutils.context import Shape, require, runtime_requires_any
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.onnx.rules.attention import expect_rotary_tables
from shapeutils.onnx.rules.layer_operands import expect, expect_multiple, has_rank, head_size
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import at_least, equal
from shapeutils.values.model import Tensor
from shapeutils.values.spans import require_in_range


def _tokens(x: Tensor, cos: Tensor, sin: Tensor, heads: int, rotated: int, is_packed: int) -> Shape:
    """The batch and the length. Without a number of heads, the tables give the size of one."""
    if x.rank not in (3, 4):
        raise ShapeError(f"the input has rank {x.rank}, not 3 or 4")
    (positions, pairs), (length, head) = cos.of_rank(2), x.shape[-2:]
    if x.rank == 3 and heads > 0:
        head = head_size(head, heads)
    elif x.rank == 3 and cos.dims is not None:
        expect_multiple(head, 2 * pairs, "the width and the size of a head")
        head = 2 * pairs
    expect_rotary_tables(head, rotated, cos, sin)
    if not is_packed:
        require(at_least(positions, length), f"{length} tokens have only {positions} positions")
    return x.shape[0], length


@contrib("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
) -> Shape:
    """A single position is that of the first token."""
    tokens = _tokens(x, cos, sin, num_heads, rotary_embedding_dim, is_packed_batching)
    if not is_packed_batching and position_ids.dims:
        expect(position_ids, (1,) if position_ids.rank == 1 else tokens, "position_ids")
        if has_rank(cos, 2):
            require_in_range(position_ids, cos.shape[0])
    return x.shape


@contrib("MRotaryEmbedding")
def multimodal_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
) -> Shape:
    """A token has a position in time, in height and in width."""
    tokens = _tokens(x, cos, sin, num_heads, rotary_embedding_dim, is_packed_batching)
    if x.rank == 4 and not rotary_embedding_dim:
        runtime_requires_any(equal(x.shape[3] % 2, 0), *[equal(dim, 0) for dim in x.shape[:3]])
    if not is_packed_batching:
        expect(position_ids, (3, *tokens), "position_ids")
    return x.shape


@contrib("GemmaRotaryEmbedding")
def gemma_rotary_embedding(embedding: Tensor, query: Tensor) -> Outputs:
    return [query.of_rank(4)] * 2
