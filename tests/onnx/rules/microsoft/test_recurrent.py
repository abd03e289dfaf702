import numpy as np
import pytest

from tests.onnx.rules.microsoft.nodes import cases, check_node

ON_THE_CPU = """
    float[S, B, 3] x, uint8[2, 3, 16] w, uint8[2, 4, 16] r, float[2, N, 4] h, float[2] k, uint8[2] o
    DynamicQuantizeLSTM<hidden_size = 4, direction = "bidirectional">(x, w, r, "", "", h, h, "", k, o, k, o)
    float32[S, 2, B, 4]; float32[2, B, 4]; float32[2, B, 4]

    float[S,B,3] x, float[1,8,8] w, float[1,8,2] r, float[1,2,6] q, float[1,5,6] m, float[1,6] v, float[B,L,5] e
    AttnLSTM<hidden_size = 2>(x, w, r, "", "", "", "", "", q, m, v, e)
    float32[S, 1, B, 2]; float32[1, B, 2]; float32[1, B, 2]

    float[B, T, 16] q, float[B, T, 8] k, float[B, T, 10] v, float[B, 2, 4, 5] past
    LinearAttention<q_num_heads = 4, kv_num_heads = 2, update_rule = "linear">(q, k, v, past)
    float32[B, T, 20]; float32[B, 2, 4, 5]

    float[B, T, 8] q, float[B, T, 20] v
    LinearAttention<q_num_heads = 2, kv_num_heads = 4, update_rule = "linear">(q, q, v)
    float32[B, T, 20]; float32[B, 4, 4, 5]

    float[B, S, 2, 4] q, float[B, S, 4, 5] v
    GatedDeltaNet<update_rule = "linear">(q, q, v)
    float32[B, S, 4, 5]; float32[B, 4, 5, 4]; float32[B, 0]

    float[B, S, 36] q, float[B, S, 4] g, float[B, 4, 5, 4] state, int32[B] n
    GatedDeltaNet<state_update_capacity = 2>(q, "", "", "", g, g, state, "", "", n)
    float32[B, S, 4, 5]; float32[B, 4, 5, 4]; float32[B, 64]

    float[B, 4, L] x, float[4, 1, 3] w, float[4] b, float[B, 4, 4] past
    CausalConvWithState<dilation = 2>(x, w, b, past)
    float32[B, 4, L]; float32[B, 4, 4]

    float[B, L, 2, 3] x, float[6, 1, 5] w
    CausalConvWithState<channels_last = 1>(x, w)
    float32[B, L, 2, 3]; float32[B, 4, 2, 3]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


PACKED_SEQUENCES = """
    float[T, 2, 4] q, float[T, 4, 5] v, int32[3] ends, float[T, 4, 4] g, float[T, 4] b, int32[2] n
    GatedDeltaNet<state_update_capacity = 2>(q, q, v, ends, g, b, "", "", "", n)
    float32[T, 4, 5]; float32[2, 4, 5, 4]; float32[2, 88]

    float[T, 4] x, float[4, 1, 3] w, int32[3] ends, float[2, 4, 2] state, int32[2] n
    VarlenCausalConvWithState<state_update_capacity = 3>(x, w, ends, "", state, n)
    float32[T, 4]; float32[2, 4, 2]; float32[2, 3, 4]
"""


@pytest.mark.parametrize("tokens", [2, 7])
@pytest.mark.parametrize(("inputs", "call", "expected"), cases(PACKED_SEQUENCES))
def test_packed_sequences(inputs, call, expected, tokens):
    check_node(inputs, call, expected, sizes=[{"T": tokens}], feeds={"ends": np.array([0, 1, tokens], np.int32)})


ON_OTHER_PROVIDERS = """
    float[B, 4, L] x, float[4, 1, 3] w
    CausalConvWithState<state_window = 5>(x, w)
    float32[B, 4, L]; float32[5, B, 4, 2]

    float[B, L, 9] x, float[4, 1, 3] w
    CausalConvWithState<channels_last = 1, input_channels = 4, state_channels_last = 0, state_update_capacity = 3>(x, w)
    float32[B, L, 4]; float32[B, 4, 2]; float32[B, 3, 4]

    float[A] a, float[B] b, float[C] c, int64[11] m
    GatedDeltaNetStateReplay(a, b, c, m)
    float32[C]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)
