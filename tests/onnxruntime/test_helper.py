import pytest
from onnxruntime.transformers.optimizer import optimize_by_fusion
from onnxruntime.transformers.shape_infer_helper import SymbolicShapeInferenceHelper

from shapeutils.onnxruntime import installed
from tests.graphs import assert_close, model
from tests.onnxruntime.models import noise, residual, run, two_towers


def fused(proto):
    return optimize_by_fusion(proto, "bert").get_fused_operator_statistics()["SkipLayerNormalization"]


def helper_of(proto, sizes=(), **keywords):
    helper = SymbolicShapeInferenceHelper(proto, **keywords)
    with installed():
        assert helper.infer(dict(sizes))
    return helper


@pytest.mark.parametrize(
    ("skip", "count"),
    [("batch, seq, 8", 1), ("b, s, 8", 1), ("?, ?, 8", 1), ("batch, 5, 8", 1), ("batch, 1, 8", 0), ("8", 0)],
)
def test_the_same_nodes_are_fused(skip, count):
    theirs = fused(residual(skip))
    with installed():
        assert theirs <= fused(residual(skip)) == count


def test_a_model_that_stops_their_inference_is_fused_and_gives_the_same_values():
    tail = """shape = Shape(x)
        rank = Size(shape)
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        axes = Range(zero, rank, one)
        kept = Gather(shape, axes)
        y = Reshape(normed, kept)"""
    assert fused(residual(tail=tail)) == 0
    with installed():
        optimised = optimize_by_fusion(residual(tail=tail), "bert")
    assert optimised.get_fused_operator_statistics()["SkipLayerNormalization"] == 1
    feeds = noise(x=(2, 3, 8), skip=(2, 3, 8))
    assert_close(run(optimised.model, feeds), run(residual(tail=tail), feeds), atol=1e-5)


def test_a_fused_model_converts_to_float16():
    with installed():
        optimised = optimize_by_fusion(residual(), "bert")
        optimised.convert_float_to_float16()
    feeds = noise(x=(2, 3, 8), skip=(2, 3, 8))
    assert optimised.model.graph.initializer[0].data_type == 10
    assert_close(run(optimised.model, feeds), run(residual(), feeds), atol=1e-2)


def test_dims_are_merged_only_with_auto_merge():
    assert helper_of(two_towers()).compare_shape("a", "b")
    exact = helper_of(two_towers(), auto_merge=False)
    assert not exact.compare_shape("a", "b") and exact.get_edge_shape("y") == ["broadcast(m, n)", 16]


def test_a_merge_reaches_into_formulas():
    proto = model("""(float[n] a, float[m] b, float[k] c) => (y, z) {
        ab = Add(a, b)
        abc = Max(ab, c)
        y = Concat<axis = 0>(abc, abc)
        z = Concat<axis = 0>(a, c)
    }""")
    assert helper_of(proto).compare_shape("y", "z")


def test_the_mapping_is_put_into_formulas_and_may_change():
    helper = helper_of(model("(float[n, m] x) => (y) { y = Concat<axis = 0>(x, x) }"), {"n": 4, "absent": 1})
    assert helper.get_edge_shape("y") == [8, "m"]
    with installed():
        assert helper.infer({}) and helper.get_edge_shape("y") == ["2*n", "m"]


def test_a_node_that_a_fusion_left_dangling_is_ignored():
    helper = helper_of(model("(float[n] a, float[m] b) => (y) { y = Add(a, b) z = Neg(gone) }"), auto_merge=False)
    assert helper.get_edge_shape("y") == ["broadcast(m, n)"] and "z" not in helper.known_vi_


def test_an_unknown_rank_leaves_the_answer_to_onnxruntime():
    known_there = model("(float[n] x) => (y) { y = com.microsoft.AllReduce(x) }")
    assert helper_of(known_there).get_edge_shape("y") == ["n"]
    unknown = model("(float[n] x) => (y) { y = custom.Op(x) }")
    with installed():
        assert not SymbolicShapeInferenceHelper(unknown).infer({})
    assert len(helper_of(unknown, guess_output_rank=True).get_edge_shape("y")) == 1
    assert not unknown.graph.output[0].type.tensor_type.elem_type
