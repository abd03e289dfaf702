import numpy as np
import pytest

from tests.graphs import check, model
from tests.onnx.rules.microsoft.nodes import cases, check_node, node_text

TOKENIZER = 'Tokenizer<mark = 1, mincharnum = 1, pad_value = "#", separators = [" "]>(x)'

ON_THE_CPU = """
    int32[N, 6] x, float[5, 1, 2, 4] w, float[5] b, float[7, 4] c
    WordConvEmbedding(x, w, b, c)
    float32[N, 5]

    int64[B, S] ids, int64[3] m, int64[4] v, int64[B, 2] past
    NGramHashMapping<max_ngram_size = 3, n_head_per_ngram = 2, pad_id = 0>(ids, m, v, past)
    int64[B, S, 4]; int64[B, 2]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


@pytest.mark.parametrize("tokens", [2, 7])
def test_packed_ngrams(tokens):
    inputs = "int64[T] ids, int64[3] m, int64[4] v, int32[C] ends, int32[T] segments, int32[2] n"
    attributes = "max_ngram_size = 3, n_head_per_ngram = 2, pad_id = 0, state_update_capacity = 5"
    call = f'VarlenNGramHashMapping<{attributes}>(ids, m, v, ends, "", "", "", segments, "", n)'
    expected = "int64[T, 4]; int64[C - 1, 2]; int32[C - 1, 2]; int64[C - 1, 5, 2]"
    check_node(
        inputs, call, expected, sizes=[{"T": tokens, "C": 3}], feeds={"ends": np.array([0, 1, tokens], np.int32)}
    )


@pytest.mark.parametrize(
    ("shape", "expected"), [("N", "N, ?"), ("N, C", "N, C, ?"), ("0", "0"), ("N, 0", "N, 0"), ("0, C", "0, 0")]
)
def test_only_an_input_with_strings_gets_an_axis_of_tokens(shape, expected):
    check_node(f"string[{shape}] x", TOKENIZER, f"string[{expected}]")


def test_an_input_that_may_be_empty():
    assert [str(a) for a in check_node("string[N] x", TOKENIZER, "string[N, ?]").assumptions] == ["N >= 1"]
    proto = model(node_text("string[N] x", TOKENIZER))
    assert check(proto, {}, sizes=[{"N": 0}, {"N": 2}], assume_nonempty=False)["r"].shape is None
