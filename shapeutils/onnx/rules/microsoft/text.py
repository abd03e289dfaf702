"""Operators on words and token ids."""

from shapeutils.context import Shape, nonzero, require, runtime_requires_any, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import with_dim
from shapeutils.onnx.rules.layer_operands import expect, first_dims, has_rank, runtime_expects, runtime_expects_offsets
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import at_least
from shapeutils.values.model import Tensor


@contrib("Tokenizer")
def tokenizer(x: Tensor) -> Output:
    """An empty input gets no axis for its tokens."""
    if 0 in x.shape:
        return with_dim(x.shape, -1, 0)
    return (*x.shape, unknown("data")) if all(map(nonzero, x.shape)) else None


@contrib("WordConvEmbedding")
def word_conv_embedding(words: Tensor, w: Tensor, bias: Tensor, characters: Tensor) -> Shape:
    (n, length), (filters, _, window, width) = first_dims(words, 2), first_dims(w, 4)
    expect(bias, (filters,), "the bias")
    runtime_expects(characters, (None, width))
    runtime_requires_any(at_least(length, window))
    return n, filters


def _hashes(multipliers: Tensor, sizes: Tensor, offsets: Tensor | None, longest: int, heads: int) -> int:
    """How many hashes a token gets."""
    hashes = (longest - 1) * heads
    if has_rank(multipliers, 1):
        require(at_least(multipliers.shape[0], longest), f"it has fewer than {longest} multipliers")
    expect(sizes, (hashes,), "vocab_sizes")
    expect(offsets, (hashes,), "head_offsets")
    return hashes


@contrib("NGramHashMapping")
def ngram_hashes(
    ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    past: Tensor | None = None,
    head_offsets: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
) -> Outputs:
    batch, length = ids.of_rank(2)
    hashes = _hashes(multipliers, vocab_sizes, head_offsets, max_ngram_size, n_head_per_ngram)
    expect(past, (batch, max_ngram_size - 1), "past_ids")
    return [(batch, length, hashes), (batch, max_ngram_size - 1)]


@contrib("VarlenNGramHashMapping")
def packed_ngram_hashes(
    ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    offsets: Tensor,
    past: Tensor | None = None,
    head_offsets: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    state_update_capacity: int = 0,
) -> Outputs:
    batch, kept = offsets.of_rank(1)[0] - 1, max_ngram_size - 1
    hashes = (*ids.of_rank(1), _hashes(multipliers, vocab_sizes, head_offsets, max_ngram_size, n_head_per_ngram))
    expect(past, (batch, kept), "past_ids")
    runtime_expects_offsets(offsets, hashes[0])
    return [hashes, (batch, kept), (batch, kept), (batch, state_update_capacity, kept)]
