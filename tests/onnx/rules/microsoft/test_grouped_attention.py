import numpy as np
import onnxruntime
import pytest

from shapeutils import analyze, make_inputs
from tests.graphs import check, model
from tests.onnx.rules.microsoft.nodes import cases, check_node, node_text, requirements

HEADS = "num_heads = 4, kv_num_heads = 2"


def decoder(inputs, operands, attributes="", outputs="r, key, value"):
    """As the LLM builders write it: both lengths come from the mask."""
    return f"""({inputs}, int64[B, T] mask) => ({outputs}) <int64 one = {{1}}, int64[1] axes = {{1}}> {{
        shape = Shape(mask)
        columns = Gather(shape, one)
        total = Cast<to = 6>(columns)
        counts = ReduceSum<keepdims = 0>(mask, axes)
        last = Sub(counts, one)
        lengths = Cast<to = 6>(last)
        {outputs} = com.microsoft.GroupQueryAttention<{HEADS}{attributes}>({operands.format("lengths, total")})
    }}"""


SEPARATE = "float[B, S, 32] q, float[B, S, 16] k, float[B, 2, P, 8] past"
GROWING = [{"B": 1, "S": 3, "P": 0, "T": 3}, {"B": 2, "S": 1, "P": 5, "T": 6}, {"B": 1, "S": 3, "P": 5, "T": 8}]
FIXED = [{"B": 2, "S": 3, "P": 20, "T": 3}, {"B": 2, "S": 1, "P": 20, "T": 6}, {"B": 1, "S": 1, "P": 6, "T": 6}]


def test_the_cache_grows_only_if_it_has_no_room():
    text = decoder(SEPARATE, "q, k, k, past, past, {}", ", qk_output = 1", "r, key, value, scores")
    cache = "float32[B, 2, max(P, T), 8]"
    analysis = check(text, ["float32[B, S, 32]", cache, cache, "float32[B, 4, S, T]"], sizes=GROWING + FIXED)
    assert "T == P + S or P >= T" in requirements(analysis)


def test_what_a_decoder_demands():
    inputs = "float[B, S, 128] q, float[B, 2, P, D] past, float[32, 8] c"
    text = decoder(inputs, 'q, "", "", past, past, {}, c, c', ", do_rotary = 1")
    analysis = check(text, {"key": "float32[B, 2, max(P, T), 16]"}, sizes=[size | {"D": 16} for size in GROWING])
    assert set(requirements(analysis)) == {
        "D == 16",
        "T <= 32",
        "T >= S",
        "T == P + S or P >= T",
        "B == 1 or S <= 1 or S == T",
    }


@pytest.mark.parametrize(("fact", "length", "sizes"), [("T == P + S", "P + S", GROWING), ("T <= P", "P", FIXED)])
def test_a_fact_says_which_kind_of_cache_it_is(fact, length, sizes):
    check(
        decoder(SEPARATE, "q, k, k, past, past, {}"), {"key": f"float32[B, 2, {length}, 8]"}, sizes=sizes, assume=[fact]
    )


def check_in_place(proto, sizes, feeds=None):
    """Runs with the caches `past` and `past_value` as the buffers of the outputs `key` and `value`."""
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    arrays = make_inputs(proto, sizes) | (feeds or {})
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("r")
    binding.bind_ortvalue_output("key", values["past"])
    binding.bind_ortvalue_output("value", values["past_value"])
    session.run_with_iobinding(binding)
    types = analyze(proto).evaluate(sizes)
    assert [tuple(x.shape()) for x in binding.get_outputs()] == [types[name].shape for name in ("r", "key", "value")]


@pytest.mark.parametrize("sizes", FIXED)
def test_one_buffer_for_past_and_present(sizes):
    check_in_place(model(decoder(SEPARATE + ", float[B, 2, P, 8] past_value", "q, k, k, past, past_value, {}")), sizes)


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize(("width", "keys"), [(32, "k, k"), (64, '"", ""')])
def test_sparse_attention(length, width, keys):
    inputs = f"float[1, S, {width}] q, float[1, S, 16] k, float[1, 2, P, 8] past, float[1, 2, P, 8] past_value, "
    inputs += "int32[1, 3] rows, int32[1, 3] columns, int32[1] n"
    call = f"SparseAttention<{HEADS}, sparse_block_size = 16>(q, {keys}, past, past_value, rows, columns, n, n)"
    feeds = {
        name: np.array(x, np.int32) for name, x in [("rows", [[0, 1, 3]]), ("columns", [[0, 0, 1]]), ("n", [length])]
    }
    check_in_place(model(node_text(inputs, call, "r, key, value")), {"S": length, "P": 32}, feeds)


def test_packed_projections_and_no_past():
    text = decoder("float[B, S, 64] q", 'q, "", "", "", "", {}')
    cache = "float32[B, 2, T, 8]"
    check(text, ["float32[B, S, 32]", cache, cache], sizes=[{"S": 3, "T": 3}, {"S": 1, "T": 1}])


def test_no_new_keys():
    text = decoder("float[B, S, 32] q, float[B, 0, 16] k, float[B, 2, P, 8] past", "q, k, k, past, past, {}")
    check(text, {"r": "float32[B, S, 32]"}, sizes=[{"B": 1, "S": 3, "P": 5, "T": 5}])


def test_a_sliding_cache_keeps_its_length():
    text = decoder(SEPARATE, "q, k, k, past, past, {}", ", sliding_window_cache = 1, local_window_size = 4")
    check(text, {"key": "float32[B, 2, P, 8]"}, sizes=[{"S": 1, "P": 6, "T": 20}, {"S": 1, "P": 6, "T": 2}])


def test_a_cache_of_four_bits():
    inputs = "float[B, S, 32] q, float[B, S, 16] k, uint8[B, 2, P, 4] past, float[1] s"
    attributes = ', kv_cache_bit_width = 4, k_quant_type = "PER_TENSOR", v_quant_type = "PER_TENSOR"'
    text = decoder(inputs, 'q, k, k, past, past, {}, "", "", "", "", "", s, s', attributes)
    check(text, {"r": "float32[B, S, 32]", "value": "uint8[B, 2, max(P, T), 4]"}, sizes=GROWING)


def test_padded_queries_let_the_total_be_any_bound():
    inputs = "float[1, 3, 32] q, float[1, 3, 16] k, float[1, 2, 5, 8] past, int32[1] n"
    call = f"GroupQueryAttention<{HEADS}>(q, k, k, past, past, n, total, " + '"", ' * 9 + "n)"
    text = node_text(inputs, call, "r, key, value").replace("{", "<int32 total = {30}> {", 1)
    check(text, {"key": "float32[1, 2, 30, 8]"})


def test_a_total_that_is_data():
    call = f"GroupQueryAttention<{HEADS}>(q, k, k, past, past, n, total)"
    feeds = {"n": np.array([5], np.int32), "total": np.array(6, np.int32)}
    expected = "float32[B, S, 32]; float32[B, 2, ?, 8]; float32[B, 2, ?, 8]"
    sizes = [{"B": 1, "S": 1, "P": 5}, {"B": 1, "S": 1, "P": 9}]
    analysis = check_node(SEPARATE + ", int32[B] n, int32 total", call, expected, feeds=feeds, sizes=sizes)
    assert [unknown.cause for unknown in analysis.unknowns] == ["data"]


ON_OTHER_PROVIDERS = """
    float16[T, 64] q, float16[N, 16, 2, 8] c, int32[C] ends, int32[B] n, int32[B, M] blocks
    PagedAttention<num_heads = 4, kv_num_heads = 2>(q, "", "", c, c, ends, n, blocks)
    float16[T, 32]; float16[N, 16, 2, 8]; float16[N, 16, 2, 8]

    float16[T, 64] q, float16[T, 16] k, float16[N, 16, 1, 16] c, int32[C] ends, int32[B] n, int32[B, M] blocks
    PagedAttention<num_heads = 4, kv_num_heads = 1, v_head_size = 8>(q, k, "", c, "", ends, n, blocks)
    float16[T, 32]

    float[B, S, 24] q, float[8] g, float[64, 8] c, float[B, P, 8] past
    SparseAttentionIndexer<policy_mode = "qsa", compress_ratio = 4, token_budget = 8>(q, "", g, g, c, c, "", past)
    int32[B, S, 11]; float32[B, P + S, 8]

    float16[B, S, 96] q, int32[R, 5] i, int32[R] c, int32[B] n, int32[1] total
    DynamicSparseAttention<num_heads = 4, kv_num_heads = 1>(q, "", "", "", "", "", "", i, c, n, total)
    float16[B, S, 64]; float16[B, 1, ?, 16]; float16[B, 1, ?, 16]

    int32[R, C] base, int32[R] n, int32[N] rows
    PackedSparseAttentionIndexerMerge<max_output_entries = 9, policy_mode = "append_range">(base, n, rows, rows, rows)
    int32[N, 9]; int32[N]; int32[N]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_OTHER_PROVIDERS))
def test_on_other_providers(inputs, call, expected):
    check_node(inputs, call, expected, run=False)
