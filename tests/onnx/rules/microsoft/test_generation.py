import numpy as np
import pytest

from tests.graphs import check
from tests.onnx.rules.microsoft.nodes import cases, check_node

TABLE = ", ".join(str(n * 7 % 11) for n in range(36))
DECODER = """decoder (
    int32[b, s] input_ids, int32[b, s] position_ids, int32[b, t] attention_mask, float[2, b, 1, p, 2] past_0
) => (float[b, s, 6] logits, float[2, b, 1, t, 2] present_0) <
    float[6, 6] table = {TABLE}, float[2, 1, 1, 1, 2] unit = {1, 1, 1, 1}, int64[3] axes = {0, 2, 4}
> {
    logits = Gather(table, input_ids)
    mask = Cast<to = 1>(attention_mask)
    spread = Unsqueeze(mask, axes)
    present_0 = Mul(spread, unit)
}""".replace("TABLE", TABLE)
SIZES = [{"B": 1, "S": 3}, {"B": 4, "S": 1}]


def search(op, operands, outputs, graphs=f"decoder = {DECODER}"):
    constants = "int32[1] most = {9}, int32[1] least = {1}, int32[1] beams = {3}, int32[1] kept = {2}, float[1] k = {1}"
    call = f"com.microsoft.{op}<eos_token_id = 5, pad_token_id = 0, vocab_size = 6, {graphs}>({operands})"
    return (
        f"(int32[B, S] ids, int32[1] limit, float[B, 4, 2] sound) => ({outputs}) <{constants}> {{ {outputs} = {call} }}"
    )


@pytest.mark.parametrize("op", ["GreedySearch", "Sampling"])
def test_one_sequence_for_each_prompt(op):
    check(search(op, "ids, most, least, k", "r"), "int32[B, 9]", sizes=SIZES)


def test_a_length_that_is_data():
    check(
        search("GreedySearch", "ids, limit", "r"), "int32[B, ?]", sizes=SIZES, feeds={"limit": np.array([7], np.int32)}
    )


def test_beam_search():
    text = search("BeamSearch", "ids, most, least, beams, kept, k, k", "r, totals, scores")
    check(text, ["int32[B, 2, 9]", "float32[B, 2]", "float32[9 - S, B, 3, 6]"], sizes=SIZES)


def caches(when, kind, length):
    return ", ".join(f"float[b, 1, {length}, 2] {when}_{part}_{kind}_0" for part in ("key", "value"))


def encoder_and_decoder(source, mask, hidden):
    """For a vocabulary of 6 and one head of 2. The runtime finds their inputs and outputs by name."""
    constants = f"<float[6, 6] table = {{{TABLE}}}, float[1, 1, 1, 2] unit = {{1, 1}}, int64[2] axes = {{1, 3}}>"
    step = """logits = Gather(table, {0})  tokens = Cast<to = 1>({0})  spread = Unsqueeze(tokens, axes)
        present_key_self_0 = Mul(spread, unit)  present_value_self_0 = Mul(spread, unit)"""
    return f"""encoder = encoder ({source} encoder_input_ids, {mask} int32[b, s] decoder_input_ids) => (
        float[b, s, 6] logits, float[b, f, 2] encoder_hidden_states,
        {caches("present", "self", "s")}, {caches("present", "cross", "f")}
    ) {constants} {{
        {step.format("decoder_input_ids")}
        {hidden}
        head = Constant<value_ints = [1]>()
        present_key_cross_0 = Unsqueeze(encoder_hidden_states, head)
        present_value_cross_0 = Unsqueeze(encoder_hidden_states, head)
    }}, decoder = decoder (
        int32[b, s] input_ids, {mask} {caches("past", "self", "p")}, {caches("past", "cross", "f")}
    ) => (float[b, s, 6] logits, {caches("present", "self", "s")}) {constants} {{ {step.format("input_ids")} }}"""


WHISPER = "model_type = 2, " + encoder_and_decoder(
    "float[b, f, 2]", "", "encoder_hidden_states = Identity(encoder_input_ids)"
)
T5 = "model_type = 1, " + encoder_and_decoder(
    "int32[b, f]",
    "int32[b, f] encoder_attention_mask,",
    "words = Constant<value = float[2, 2] {1, 2, 3, 4}>()  encoder_hidden_states = Gather(words, encoder_input_ids)",
)


@pytest.mark.parametrize(
    ("op", "source", "graphs"),
    [("BeamSearch", "ids", T5), ("BeamSearch", "sound", WHISPER), ("WhisperBeamSearch", "sound", WHISPER)],
    ids=["T5", "Whisper", "WhisperBeamSearch"],
)
@pytest.mark.parametrize("prompt", ["", ', "", "", "", ids'])
def test_beam_search_after_an_encoder(op, source, graphs, prompt):
    steps = "9 - S" if prompt and graphs == WHISPER else "8"
    operands = f"{source}, most, least, beams, kept, k, k{prompt}"
    text = search(op, operands, "r, totals, scores", f"decoder_start_token_id = 1, {graphs}")
    check(text, ["int32[B, 2, 9]", "float32[B, 2]", f"float32[{steps}, B, 3, 6]"], sizes=SIZES)


ON_THE_CPU = """
    int64[B, S] ids, float[B, 6] scores
    NGramRepeatBlock<ngram_size = 2>(ids, scores)
    float32[B, 6]

    int64[N] source, int64[M] current, int64[1] at
    BifurcationDetector(source, current, at)
    int64[M]; int64[1]

    int64[N] source, int64[M] current, int64[1] at
    BifurcationDetector(source, current, at, source)
    int64[?]; int64[1]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected, feeds={"at": np.array([1])} if "at" in inputs.split() else None)
