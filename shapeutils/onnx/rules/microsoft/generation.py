"""Searches for the next tokens. The runtime makes the inputs of their decoder graphs, so those are not inferred."""

from shapeutils.context import unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.onnx.rules.layer_operands import expect, expect_count
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.symbolic import Size
from shapeutils.values.model import UNKNOWN, Tensor

_DECODER_ONLY, _WHISPER = 0, 2


def _batch(prompt: Tensor) -> Size:
    """The prompt is token ids, or sound features of rank 3."""
    return prompt.shape[0] if prompt.dims else unknown(prompt)


def _vocabulary(vocab_size: int) -> Size:
    return vocab_size if vocab_size > 0 else unknown("gap")


@contrib("GreedySearch")
@contrib("Sampling", random=True)
def greedy_search(prompt: Tensor, max_length: Tensor, *, vocab_size: int = -1, outputs: int) -> Outputs:
    batch = _batch(prompt)
    return [(batch, max_length.as_size()), (batch, _vocabulary(vocab_size)) if outputs > 1 else None]


def _given_tokens(prompt: Tensor, others: tuple[Tensor | None, ...], model_type: int) -> Size:
    """After an encoder, the decoder starts from one token, unless it is Whisper's and has a prompt of its own."""
    if model_type == _DECODER_ONLY:
        return prompt.of_rank(2)[1]
    decoder_prompt = others[5] if len(others) > 5 and model_type == _WHISPER else None
    return decoder_prompt.of_rank(2)[1] if decoder_prompt else 1


@contrib("BeamSearch", "WhisperBeamSearch")
def beam_search(
    prompt: Tensor,
    max_length: Tensor,
    min_length: Tensor | None = None,
    num_beams: Tensor | None = None,
    num_return_sequences: Tensor | None = None,
    *others: Tensor | None,
    model_type: int = _DECODER_ONLY,
    vocab_size: int = -1,
    outputs: int,
) -> Outputs:
    batch, length, returned = _batch(prompt), max_length.as_size(), (num_return_sequences or UNKNOWN).as_size()
    results: Outputs = [(batch, returned, length), (batch, returned)]
    if outputs > 2:
        steps = length - _given_tokens(prompt, others, model_type)
        results.append((steps, batch, (num_beams or UNKNOWN).as_size(), _vocabulary(vocab_size)))
    if outputs > 3:
        results += [(batch, returned, None, unknown("data"), None), (batch,)]
    return results


@contrib("NGramRepeatBlock")
def block_repeats(ids: Tensor, scores: Tensor) -> Output:
    shape = scores.of_rank(2)
    expect(ids, (shape[0], None), "input_ids")
    return shape


@contrib("BifurcationDetector")
def bifurcation(source: Tensor, current: Tensor, match: Tensor, predicted: Tensor | None = None) -> Outputs:
    """The tokens so far, then those predicted up to the first that departs from the source."""
    (length,) = current.of_rank(1)
    expect_count(match, 1, "prev_suffix_match_idx")
    return [(unknown("data", length, length + predicted.of_rank(1)[0]) if predicted else length,), match.dims]


@contrib("SpeculativePrefixCommit", random=True)
def commit_prefix(tokens: Tensor, ids: Tensor, status: Tensor, control: Tensor, context: Tensor) -> Outputs:
    batch = unknown(tokens) if tokens.dims is None else tokens.shape[0] if tokens.rank == 2 else 1
    return [(batch,), control.dims, context.dims]
