import os
import shutil

import numpy as np
import onnx
import onnxruntime

MERGE = """(float[n, s, 40] x) => (float[?, ?, ?, ?] y) <int64[2] heads = {4, 10}> {
    t = %s lead = Shape <end = 2> (x) to = Concat <axis = 0> (lead, heads) y = Reshape (t, to) }"""


def outputs(path, feeds):
    return onnxruntime.InferenceSession(onnx.load(path).SerializeToString()).run(None, feeds)


def test_it_says_what_went_and_keeps_the_values(cli, write):
    model = write(MERGE % "Neg (x)")
    result = cli("fold", model, "-o", "out.onnx")
    assert (result.status, result.err) == (0, "")
    assert result.rows[:3] == ["Removed", "Shape 1 of 1", "Concat 1 of 1"]
    assert result.rows[-2:] == ["4 nodes before, 2 after", "Wrote out.onnx"]
    feeds = {"x": np.random.default_rng(0).random((2, 3, 40), np.float32)}
    np.testing.assert_array_equal(outputs("out.onnx", feeds), outputs(model, feeds))


def test_it_says_what_the_result_assumes(cli, write):
    model = write("""(float[a, 6] x, float[c] like) => (float[?, ?] y) <int64[1] rest = {-1}> {
        s = Shape (like) to = Concat <axis = 0> (s, rest) [fit] t = Reshape (x, to)
        again = Shape (t) y = Reshape (x, again) }""")
    assert "c >= 1 Reshape 'fit'" in cli("fold", model).rows
    assert "Assumes" not in cli("fold", model, "--allow-empty").rows


def test_sizes_make_it_static_and_a_value_inlines_its_branch(cli):
    options = "--size", "batch=1,past=2,seq=3", "--value", "pool=true"
    rows = cli("fold", "branches.onnxtxt", *options, "-o", "out.onnx").rows
    assert {"If 1 of 1", "Removed inputs", "pool bool[]"} <= set(rows)
    assert "pool = [true] --value" in rows
    shown = cli("show", "out.onnx")
    assert "result float32[1, 1, 4]" in shown.rows and "pool" not in shown.out


def test_nothing_is_written_for_sizes_that_the_model_refuses(cli, write):
    model = write("(float[n] x) => (float[?, 4] y) <int64[2] to = {-1, 4}> { y = Reshape (x, to) }")
    status, out, err = cli("fold", model, "--size", "n=7", "-o", "out.onnx")
    assert (status, out, os.path.exists("out.onnx")) == (2, "", False)
    assert "the nearest sizes that work have n=8" in err


def test_a_model_from_the_hub_cache_is_written_elsewhere(cli, cached):
    assert cli("fold", cached(MERGE % "MatMul (x, w)"), "-o", "out.onnx").status == 0
    shutil.rmtree("hub")
    assert cli("check", "out.onnx").status == 0
