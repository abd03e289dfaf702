"""Searches for the next tokens. The runtime makes the inputs of their decoder graphs, so those are not inferred."""

from shapeutils.engine.rules import Output, Outputs
from shapeutils.engine.values import UNKNOWN, Tensor
from shapeutils.geometry.context import unknown
from shapeutils.onnx.rules.microsoft.attention import number
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import Size

_DECODER_ONLY = 0


def _batch(prompt: Tensor) -> Size:
    """The prompt is token ids, or sound features of rank 3."""
    return prompt.shape[0] if prompt.dims else unknown(prompt)


def _vocabulary(vocab_size: int) -> Size:
    return vocab_size if vocab_size > 0 else unknown("gap")


@contrib("GreedySearch")
@contrib("Sampling", random=True)
def greedy_search(prompt: Tensor, max_length: Tensor, *, vocab_size: int = -1, outputs: int) -> Outputs:
    batch = _batch(prompt)
    return [(batch, number(max_length)), (batch, _vocabulary(vocab_size)) if outputs > 1 else None]


@contrib("BeamSearch", "WhisperBeamSearch")
def beam_search(
    prompt: Tensor,
    max_length: Tensor,
    min_length: Tensor | None = None,
    num_beams: Tensor | None = None,
    num_return_sequences: Tensor | None = None,
    *,
    model_type: int = _DECODER_ONLY,
    vocab_size: int = -1,
    outputs: int,
) -> Outputs:
    batch, length, returned = _batch(prompt), number(max_length), number(num_return_sequences or UNKNOWN)
    results: Outputs = [(batch, returned, length), (batch, returned)]
    if outputs > 2:
        # After an encoder, the runtime counts the decoder's own prompt, and the schema the encoder's.
        steps = length - prompt.of_rank(2)[1] if model_type == _DECODER_ONLY else unknown("ambiguous")
        results.append((steps, batch, number(num_beams or UNKNOWN), _vocabulary(vocab_size)))
    if outputs > 3:
        results += [(batch, returned, None, unknown("data"), None), (batch,)]
    return results


@contrib("NGramRepeatBlock")
def block_repeats(ids: Tensor, scores: Tensor) -> Output:
    return scores.of_rank(2)


@contrib("BifurcationDetector")
def bifurcation(source: Tensor, current: Tensor, match: Tensor, predicted: Tensor | None = None) -> Outputs:
    """The tokens so far, then those predicted up to the first that departs from the source."""
    (length,) = current.of_rank(1)
    return [(unknown("data", length, length + predicted.of_rank(1)[0]) if predicted else length,), match.dims]


@contrib("SpeculativePrefixCommit", random=True)
def commit_prefix(tokens: Tensor, ids: Tensor, status: Tensor, control: Tensor, context: Tensor) -> Outputs:
    batch = unknown(tokens) if tokens.dims is None else tokens.shape[0] if tokens.rank == 2 else 1
    return [(batch,), control.dims, context.dims]
