import numpy as np
import pytest

from tests.graphs import check, problem

SIZES = [{"T": 5, "N": 3}, {"T": 1, "N": 1}]


@pytest.mark.parametrize("opset", [7, 14, 22])
@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize(("direction", "d"), [("forward", 1), ("reverse", 1), ("bidirectional", 2)])
def test_directions(op, gates, direction, d, opset):
    check(
        f"""(float[T, N, 3] x, float[{d}, {gates * 5}, 3] w, float[{d}, {gates * 5}, 5] r) => (y, h)
        {{ y, h = {op}<hidden_size = 5, direction = "{direction}">(x, w, r) }}""",
        [f"float32[T, {d}, N, 5]", f"float32[{d}, N, 5]"],
        opset=opset,
        sizes=SIZES,
    )


def test_batch_first_with_the_hidden_size_from_the_weight():
    check(
        "(float[N, T, 3] x, float[1, 20, 3] w, float[1, 20, 5] r) => (y, h, c) { y, h, c = LSTM<layout = 1>(x, w, r) }",
        ["float32[N, T, 1, 5]", "float32[N, 1, 5]", "float32[N, 1, 5]"],
        run=False,
    )


def test_short_sequences_are_padded_and_the_inputs_are_tied_together():
    analysis = check(
        """(float[T, N, F] x, float[1, 20, 3] w, float[1, 20, 5] r, int32[N] n, float[1, M, 5] h) => (y, c)
        { y, "", c = LSTM<hidden_size = 5>(x, w, r, "", n, h) }""",
        ["float32[T, 1, N, 5]", "float32[1, N, 5]"],
        sizes=[{"T": 5, "N": 2, "M": 2, "F": 3}],
        feeds={"n": np.array([2, 0], np.int32)},
    )
    assert {frozenset(fact.names) for fact in analysis.requirements} == {frozenset("F"), frozenset("MN")}


def test_unknown_direction():
    text = '(float[T, N, 3] x, float[1, 3, 3] w) => (y) { y = RNN<direction = "up">(x, w, w) }'
    assert "direction cannot be 'up'" in problem(text)


@pytest.mark.parametrize(("opset", "attributes", "history"), [(27, "", 3), (29, "<dilation = 2>", 6)])
def test_causal_conv(opset, attributes, history):
    check(
        f"(float[N, 6, T] x, float[6, 1, 4] w) => (y, s) {{ y, s = CausalConvWithState{attributes}(x, w) }}",
        ["float32[N, 6, T]", f"float32[N, 6, {history}]"],
        opset=opset,
        run=False,
    )


def test_linear_attention_with_shared_state_heads():
    check(
        """(float16[N, T, 12] q, float16[N, T, 6] k, float16[N, T, 10] v, float[N, 2, 3, 5] past) => (y, s)
        { y, s = LinearAttention<q_num_heads = 4, kv_num_heads = 2, update_rule = "linear">(q, k, v, past) }""",
        ["float16[N, T, 20]", "float32[N, 2, 3, 5]"],
        opset=27,
        run=False,
    )


def test_linear_attention_with_more_value_heads():
    check(
        """(float[N, T, 6] q, float[N, T, 30] v) => (y, s, all)
        { y, s, all = LinearAttention<q_num_heads = 2, kv_num_heads = 2, v_num_heads = 6, update_rule = "linear">
        (q, q, v) }""",
        ["float32[N, T, 30]", "float32[N, 6, 3, 5]", "float32[N, T, 6, 3, 5]"],
        opset=29,
        run=False,
    )


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_the_past_state_fixes_the_present_one(domain):
    check(
        f"""(float[N, 6, T] x, float[6, 1, K] w, float[2, 6, 3] past) => (y, s)
        {{ y, s = {domain}CausalConvWithState(x, w, "", past) }}""",
        ["float32[2, 6, T]", "float32[2, 6, 3]"],
        opset=27,
    )


def test_the_past_state_gives_the_present_one_where_the_inputs_hide_their_sizes():
    text = """(float[] q, float[] v, float[2, 4, 8, 16] past) => (y, s)
    { y, s = LinearAttention<q_num_heads = 4, kv_num_heads = 4, update_rule = "linear">(q, q, v, past) }"""
    check(text, ["float32[?, ?, ?]", "float32[2, 4, 8, 16]"], opset=27, run=False)


def test_an_update_rule_needs_its_gates():
    text = """(float[N, T, 8] q) => (y, s)
    { y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 2, update_rule = "gated">(q, q, q) }"""
    assert "the rule 'gated' takes a decay" in problem(text, opset=27)


def test_linear_attention_may_stretch_a_batch_of_one_to_that_of_its_past():
    text = """(float[1, 2, 2] q, float[1, 2, 4] v, float[P, 2, 1, 2] past) => (y, s)
    { y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 2, update_rule = "linear">(q, q, v, past) }"""
    check(text, ["float32[1, 2, ?]", "float32[P, 2, 1, 2]"], opset=28, sizes=[{"P": 1}, {"P": 2}])
