import pytest

from tests.graphs import check, model, problem
from tests.onnx.rules.microsoft.nodes import cases, check_node, node_problem, node_text, requirements

ON_THE_CPU = """
    float[B, S, 5] x, float[5, 24] w, float[24] b, int32[B] m
    Attention<num_heads = 2>(x, w, b, m)
    float32[B, S, 8]; float32[2, B, 2, S, 4]

    float[B, S, F] x, float[5, 28] w, float[28] b, float[1, 2, S, T] bias
    Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 12]>(x, w, b, "", "", bias)
    float32[B, S, 12]

    float[B, S, 5] x, float[5, 24] w, float[24] b, int32[B, T] m, float[2, B, 2, P, 4] past
    Attention<num_heads = 2, unidirectional = 1>(x, w, b, m, past)
    float32[B, S, 8]; float32[2, B, 2, P + S, 4]

    float[B, S, 5] x, float[5, 24] w, float[24] b, int32[1, 1] m
    Attention<num_heads = 2>(x, w, b, m)
    float32[B, S, 8]

    uint8[B, S, 5] x, uint8[5, 24] w, float[24] b, float[2, B, 2, P, 4] past
    QAttention<num_heads = 2>(x, w, b, s, s, "", z, z, past)
    float32[B, S, 8]; float32[2, B, 2, P + S, 4]

    float[B, S, 8] q, float[B, L, 8] k, float[B, L, 12] v, float[28] b, int32[B, L] m
    MultiHeadAttention<num_heads = 2>(q, k, v, b, m)
    float32[B, S, 12]; float32[B, 2, L, 4]; float32[B, 2, L, 6]

    float[B, S, 8] q, float[B, 2, L, 4] k
    MultiHeadAttention<num_heads = 2>(q, k, k)
    float32[B, S, 8]; float32[B, 2, L, 4]; float32[B, 2, L, 4]

    float[B, S, 8] q, float[B, 2, P, 4] past, int32[B, T] m, float[1, 1, S, T] bias
    MultiHeadAttention<num_heads = 2>(q, q, q, "", m, bias, past, past)
    float32[B, S, 8]; float32[B, 2, P + S, 4]; float32[B, 2, P + S, 4]

    float[B, 1, 8] q, float[B, 2, 9, 4] past
    MultiHeadAttention<num_heads = 2>(q, q, q, "", "", "", past, past, two)
    float32[B, 1, 8]; float32[B, 2, 9, 4]; float32[B, 2, 9, 4]

    float[B, 1, 8] q, float[B, 2, 9, 4] past
    DecoderMaskedMultiHeadAttention<num_heads = 2, past_present_share_buffer = 1>(q, q, q, "", "", past, past, two)
    float32[B, 1, 8]; float32[B, 2, 9, 4]; float32[B, 2, 9, 4]

    float[B, 1, 8] q, float[B, 2, L, 4] k
    DecoderMaskedMultiHeadAttention<num_heads = 2>(q, k, k)
    float32[B, 1, 8]

    float[B, S, 8] x, int64[B, T] at, float[6, 2] c
    RotaryEmbedding(x, at, c, c)
    float32[B, S, 8]

    float[B, 3, S, 4] x, int64[1] at, float[64, 2] c
    RotaryEmbedding(x, at, c, c)
    float32[B, 3, S, 4]

    float[B, 2, S, 8] x, int64[3, B, S] at, float[64, 4] c
    MRotaryEmbedding<mrope_section = [2, 1, 1]>(x, at, c, c)
    float32[B, 2, S, 8]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


ON_OTHER_PROVIDERS = """
    float16[B, S, 2, 3, 4] q
    MultiHeadAttention<num_heads = 2>(q)
    float16[B, S, 8]

    float16[B, S, 8] q, float16[B, L, 2, 2, 4] kv
    MultiHeadAttention<num_heads = 2>(q, kv)
    float16[B, S, 8]

    float[B, 1, 24] q, float[B, 2, 9, 4] past
    DecoderMaskedMultiHeadAttention<num_heads = 2, past_present_share_buffer = 1>(q, "", "", "", "", past, past, two)
    float32[B, 1, 8]; float32[B, 2, 9, 4]; float32[B, 2, 9, 4]

    float[B, 1, 8] x, float[8, 24] w, float[24] b, float[2, B, 2, 9, 4] past
    DecoderMaskedSelfAttention<num_heads = 2, past_present_share_buffer = 1>(x, w, b, "", past, "", two)
    float32[B, 1, 8]; float32[2, B, 2, 9, 4]

    float[S, B, 8] q, float[8, 8] w, float[8, 16] kv, float[24] b, bool f
    DecoderAttention<num_heads = 2>(q, q, w, kv, b, "", "", "", f, f, f, f)
    float32[S, B, 8]; float32[B, 2, ?, 4]; float32[B, 2, ?, 4]

    float[T, 5] x, float[5, 24] w, float[24] b, int32[B, S] at, int32[C] ends
    PackedAttention<num_heads = 2>(x, w, b, at, ends)
    float32[T, 8]

    float[T, 2, 3, 4] q, int32[B, S] at, int32[C] ends
    PackedMultiHeadAttention<num_heads = 2>(q, "", "", "", at, ends)
    float32[T, 8]

    float[T, 8] q, float[T, 12] v, int32[B, S] at, int32[C] ends
    PackedMultiHeadAttention<num_heads = 2>(q, q, v, "", at, ends)
    float32[T, 12]

    float[B, S, 8] x, int32[B] n
    RemovePadding(x, n)
    float32[?, 8]; int32[B, S]; int32[B + 1]; int32[1]

    float[T, 8] x, int32[B, S] at
    RestorePadding(x, at)
    float32[B, S, 8]

    float[32, 4] table, int64 n
    RelativePositionBias<max_distance = 8, is_bidirectional = 1>(table, n, n)
    float32[1, 4, ?, ?]

    float[B, S, 8] q, float[8] b, float[1, 2, S, S] at, float[4, 8] w, float[1, 2, 1, 1] a
    GatedRelativePositionBias<num_heads = 2>(q, b, at, w, b, a)
    float32[B, 2, S, S]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)


@pytest.mark.parametrize(
    ("length", "expected"), [("", "float32[B, 2, S, P + S]"), (", two", "float32[B, 2, S, S + 2]")]
)
def test_the_scores_span_what_the_cache_holds(length, expected):
    call = f'MultiHeadAttention<num_heads = 2>(q, q, q, "", "", "", past, past{length})'
    proto = model(node_text("float[B, S, 8] q, float[B, 2, P, 4] past", call, "r, k, v, scores"))
    proto.graph.output[3].type.tensor_type.elem_type = 1  # the runtime needs this dtype declared
    check(proto, {"scores": expected}, sizes=[{"B": 2, "S": 1, "P": 3}, {"B": 1, "S": 3, "P": 9}])


def test_an_empty_past():
    inputs = "float[B, S, 8] q, float[B, 2, P, 4] past"
    call = 'MultiHeadAttention<num_heads = 2>(q, q, q, "", "", "", past, past)'
    check_node(inputs, call, "float32[B, S, 8]; float32[B, 2, P + S, 4]; float32[B, 2, P + S, 4]", sizes=[{"P": 0}])


def test_inputs_of_unknown_rank():
    check_node(
        "float[B, S, 8] q, float[] k", "MultiHeadAttention<num_heads = 2>(q, k, k)", "float32[B, S, 2*?]", run=False
    )


def test_the_rotary_table_limits_the_length():
    inputs = "float[B, S, 8] x, int64[B, S] at, float[6, 2] c"
    assert requirements(check_node(inputs, "RotaryEmbedding(x, at, c, c)", "float32[B, S, 8]")) == ["S <= 6"]


FAULTS = """
    float[B, S, 9] q
    MultiHeadAttention<num_heads = 2>(q, q, q)
    9 is no multiple of 2

    float[B, S, 8] q
    MultiHeadAttention<num_heads = 0>(q, q, q)
    it cannot have 0 heads

    float[B, 3, 5] x, float[5, 24] w, float[24] b, int32[B, 3] m, float[2, B, 2, 7, 4] past
    Attention<num_heads = 2>(x, w, b, m, past)
    the mask has a dim of 3, not 10
"""


@pytest.mark.parametrize(("inputs", "call", "message"), cases(FAULTS))
def test_faults(inputs, call, message):
    assert message in node_problem(inputs, call)


def test_the_heads_divide_the_queries_and_keys_too():
    text = """(float[B, S, 5] x, float[5, 10] w, float[10] b) => (y) {
        y = com.microsoft.Attention<num_heads = 3, qkv_hidden_sizes = [2, 2, 6]>(x, w, b) }"""
    assert "2 is no multiple of 3" in problem(text)
