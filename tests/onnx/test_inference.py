import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from shapeutils import ModelError, ShapeError, analyze, infer_shapes, infer_shapes_path, make_inputs
from tests.extremes import chain
from tests.graphs import check, model, problem

MIXED = """(float[N, ?] x, bool c) => (float[?, ?] r, int64[2, found] at) {
    r = If(c) <then_branch = t () => (float[?, ?] a) { a = Concat<axis = 0>(x, x) },
        else_branch = e () => (float[?, ?] b) { n = Neg(x)  b = Relu(n) }>
    other = NonZero(r)  at = NonZero(x)
}"""


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def with_input_dims(text, *shapes):
    proto = model(text)
    for info, shape in zip(proto.graph.input, shapes):
        info.CopyFrom(helper.make_tensor_value_info(info.name, 1, shape))
    return proto


def test_the_copy_is_annotated_throughout_and_runs_the_same():
    proto = model(MIXED)
    before = proto.SerializeToString()
    annotated = infer_shapes(proto)
    assert proto.SerializeToString() == before
    onnx.checker.check_model(annotated, full_check=True)
    assert dims(annotated.graph.input[0]) == ["N", "x_dim1"]
    assert dims(annotated.graph.output[1]) == [2, "found"]
    assert dims(annotated.graph.node[0].attribute[1].g.value_info[0]) == ["N", "x_dim1"]
    feeds = make_inputs(proto)
    old, new = (onnxruntime.InferenceSession(m.SerializeToString()).run(None, feeds) for m in (proto, annotated))
    np.testing.assert_equal(new, old)
    assert infer_shapes(annotated) == annotated


def test_the_result_does_not_depend_on_hash_seed_or_thread(tmp_path):
    onnx.save(model(MIXED), tmp_path / "m.onnx")
    script = "import sys, shapeutils; print(shapeutils.infer_shapes(sys.argv[1]).SerializeToString().hex())"
    results = {
        subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / "m.onnx"], env={**os.environ, "PYTHONHASHSEED": seed}, text=True
        ).strip()
        for seed in "123"
    }
    with ThreadPoolExecutor(8) as pool:
        results |= set(pool.map(lambda m: infer_shapes(m).SerializeToString().hex(), [model(MIXED)] * 64))
    assert len(results) == 1


def test_bytes_and_paths(tmp_path):
    proto = model(MIXED)
    onnx.save(proto, tmp_path / "m.onnx")
    infer_shapes_path(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == infer_shapes(proto.SerializeToString())


@pytest.mark.parametrize("placeholder", ["None", "?", "", "UNK", "-1", "*", -1])
def test_placeholders_are_sizes_of_their_own(placeholder):
    proto = with_input_dims("(x) => (r) { r = Flatten<axis = 0>(x) }", [placeholder, placeholder])
    check(proto, "float32[1, x_dim0*x_dim1]")


def test_a_name_that_looks_like_a_formula_is_a_name():
    text = """(x, y) => (a, b, c) <float[1] one = {1}> {
        a = Concat<axis = 0>(x, one)  b = Relu(y)  c = Concat<axis = 0>(y, y) }"""
    proto = with_input_dims(text, ["past"], ["past + 1"])
    annotated = infer_shapes(proto)
    assert [dims(info) for info in annotated.graph.output] == [["(past + 1)"], ["past + 1"], ["2*'past + 1'"]]
    assert infer_shapes(annotated) == annotated


def test_a_default_is_no_constant_unless_asked():
    text = "(float[N, 12] x, int64[2] to) => (r) <int64[2] to = {-1, 4}> { r = Reshape(x, to) }"
    check(text, "float32[?, ?]", feeds={"to": np.array([3, -1])})
    check(text, "float32[3*N, 4]", constant_defaults=True)
    old = model(text, opset=8)
    old.ir_version = 3
    check(old, "float32[3*N, 4]", run=False)


def test_stale_annotations_are_recomputed_and_reported():
    text = "(float[N, 8] x) => (float[1, 8] r) <float[N, 9] a> { a = Relu(x)  r = Neg(a) }"
    analysis = analyze(model(text))
    assert [(found.kind, found.node) for found in analysis.problems] == [("stale", "a"), ("stale", "r")]
    annotated = infer_shapes(model(text)).graph
    assert dims(annotated.value_info[0]) == dims(annotated.output[0]) == ["N", 8]
    with pytest.raises(ShapeError, match=r"declares 'a' as float32\[N, 9\]"):
        infer_shapes(model(text), strict_mode=True)


def test_an_output_of_unproved_rank_keeps_its_declaration():
    proto = model("(float[N, 3] x) => (float[rows, 3] r) { r = Squeeze(x) }")
    assert analyze(proto).unverified == ["r"]
    assert dims(infer_shapes(proto).graph.output[0]) == ["rows", 3]


def test_an_output_name_goes_to_one_size_only():
    text = """(float[N] x, float[N] y) => (int64[1, n] a, int64[1, n] b, int64[1, N] c) {
        a = NonZero(x)  b = NonZero(y)  m = Neg(x)  c = NonZero(m) }"""
    assert [dims(info)[1] for info in infer_shapes(model(text)).graph.output] == ["n", "unk_0", "unk_1"]


def test_only_types_change():
    proto = model("(float[N, 3] x) => (float[?, ?] r) <float[?, ?] a> { a = Relu(x)  r = Neg(a) }")
    proto.graph.value_info[0].doc_string = "kept"
    proto.graph.output[0].type.denotation = "IMAGE"
    proto.graph.output[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph = infer_shapes(proto).graph
    assert (graph.value_info[0].doc_string, graph.output[0].type.denotation) == ("kept", "IMAGE")
    assert graph.output[0].type.tensor_type.shape.dim[0].denotation == "DATA_BATCH"


def test_unsorted_nodes():
    check("(float[N, 3] x) => (r) { r = MatMul(t, a)  t = Transpose(a)  a = Concat<axis = 0>(x, x) }", "float32[3, 3]")


def test_weights_may_be_absent_and_small_ones_are_read_from_the_folder(tmp_path):
    proto = model("(float[N, 4] x) => (r) { h = MatMul(x, w)  r = Reshape(h, to) }")
    for name, array in {"w": np.ones((4, 400), np.float32), "to": np.array([0, 8, -1])}.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    (tmp_path / "w").unlink()
    assert str(analyze(tmp_path / "m.onnx")["r"]) == "float32[N, 8, 50]"
    (tmp_path / "to").unlink()
    assert len(analyze(tmp_path / "m.onnx")["r"].shape) == 3


def test_overrides_and_facts():
    text = """(float[1, T] mask, float[1, P] past, float[1, S] new) => (r) {
        k = Concat<axis = 1>(past, new)  r = Add(k, mask) }"""
    check(text, "float32[1, broadcast(P + S, T)]")
    check(text, "float32[1, P + S]", assume=["T == P + S"])
    check(text, "float32[batch, 7]", inputs={"mask": ["batch", 7]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"xx": [1]}}, "did you mean 'x'"),
        ({"inputs": {"x": [1.5]}}, "list of integers"),
        ({"assume": ["M >= 1"]}, "'M', which is no input dim"),
        ({"assume": ["N"]}, "a fact compares sizes"),
        ({"assume": ["N >= 4", "N < 2"]}, "N <= 1 contradicts N >= 4"),
        ({"assume": ["N % 4 == 0", "N % 2 == 1"]}, "contradicts"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ShapeError, match=message):
        analyze(model(MIXED), **options)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, r)  r = Neg(a)", "has a cycle"),
        ("r = Add(x, nope)", "'nope' is not defined"),
        ("r = Neg(x, x)", "has 2 inputs, but takes 1"),
        ('r = Add(x, "")', "input 1 (b) is missing"),
        ("r, s = Neg(x)", "has 2 outputs, but takes 1"),
        ("r = Flatten<axis = 1.5>(x)", "'axis' is of type FLOAT, not INT"),
        ("r = Concat(x, x)", "'axis' is missing"),
    ],
)
def test_a_bad_node_is_a_problem_that_names_it(nodes, message):
    found = problem(f"(float[N] x) => (r, after) {{ {nodes}  after = Relu(x) }}")
    assert found.startswith("node 'r'")
    assert message in found


def test_a_value_defined_twice_is_an_error():
    with pytest.raises(ModelError, match=r"node 'r' \(Relu\): the value 'r' is defined twice"):
        analyze(model("(float[N] x) => (r) { r = Neg(x)  r = Relu(x) }"))


def test_check_type():
    proto = model("(float[N] x, int64[N] i) => (r) { r = Add(x, i) }")
    infer_shapes(proto)
    with pytest.raises(ShapeError, match="'i' is int64, but an earlier one is float32"):
        infer_shapes(proto, check_type=True)


def test_a_mistyped_option():
    with pytest.raises(TypeError, match="no option 'asume'; did you mean 'assume'"):
        infer_shapes(model(MIXED), asume=[])


@pytest.mark.parametrize("length", [1, 127, 128, 255, 256, 20_000])
def test_names_of_any_length_are_written(length):
    value, size = "é" * length, "n" * length
    proto = model(f"(float[{size}, 300, 5000000000] x) => (float[] r) {{ a = Neg(x)  r = Relu(a) }}")
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = value
    (info,) = infer_shapes(proto).graph.value_info
    assert (info.name, dims(info)) == (value, [size, 300, 5_000_000_000])


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("infer", [analyze, infer_shapes])
def test_the_garbage_collector_is_left_as_it_was(infer, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        infer(model(MIXED))
        with pytest.raises(ModelError):
            infer(onnx.ModelProto())
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


GROW = "[n{i}] v{j} = Concat<axis = 0>(v{i}, v0)"


@pytest.mark.parametrize("moved", [None, 0, 255, 256, 598])
def test_a_long_graph_is_annotated_as_it_is_analysed_whichever_node_comes_late(moved):
    proto = chain(GROW, 600)
    if moved is not None:
        proto.graph.node.append(proto.graph.node.pop(moved))
    annotated = infer_shapes(proto)
    assert dims(annotated.graph.output[0]) == ["601*N"]
    analyze(proto).annotate(proto)
    assert annotated == proto


def test_the_errors_of_infer_shapes_name_the_node():
    proto = chain(GROW, 600)
    proto.graph.node[400].attribute[0].i = 3
    with pytest.raises(ShapeError, match=r"node 'n400' \(Concat\): axis 3"):
        infer_shapes(proto, strict_mode=True)
    proto.graph.node[599].output[0] = "v7"
    with pytest.raises(ModelError, match=r"node 'n599' \(Concat\): the value 'v7' is defined twice"):
        infer_shapes(proto)


@pytest.mark.parametrize(
    "node",
    [
        """r = Loop(two, "", x) <body = g (int64 i, bool go, float[?, ?] s) => (bool[1] on, float[?, ?] t) {
            on = Unsqueeze(yes, first)  t = Neg(s) }>""",
        "r = Scan(x) <num_scan_inputs = 1, body = g (float[?] a) => (float b) { b = Squeeze(a) }>",
    ],
)
def test_a_body_keeps_the_declared_shapes_that_the_runtime_insists_on(node):
    constants = "int64 two = {2}, bool yes = {1}, int64[1] first = {0}"
    proto = infer_shapes(model(f"(float[T, N] x) => (float[] r) <{constants}> {{ {node} }}"))
    (result,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": np.ones((3, 1), np.float32)})
    assert result.sum() == 3


def test_a_dtype_that_no_file_can_hold_is_not_written():
    proto = model("() => (int64 r) { s = SequenceEmpty<dtype = -1099511627776>()  r = SequenceLength(s) }")
    assert not infer_shapes(proto).graph.value_info
