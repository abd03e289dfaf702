import os
import shutil
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeutils import analyze
from shapeutils.passes._unfreeze.attempts import Mended

FLATTEN = "(float[1, 2, 20] x) => (float[1, 40] y) <int64[2] to = {1, 40}> { [flat] t = Reshape (x, to) y = %s }"
BATCH = "--input", "x=batch,2,20", "-o", "out.onnx"


def test_it_lists_each_change_and_what_it_checked(cli, write):
    result = cli("unfreeze", write(FLATTEN % "Neg (t)"), *BATCH)
    assert (result.status, result.err) == (0, "")
    assert result.rows[result.rows.index("Changes") + 1].startswith("Reshape 'flat' ")
    assert result.rows[-5:] == [
        "at batch=1 it gives the original's values",
        "at batch=3 each row equals a run of its own",
        "",
        "1 change",
        "Wrote out.onnx",
    ]
    x = np.arange(200, dtype=np.float32).reshape(5, 2, 20)
    assert np.array_equal(onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})[0], -x.reshape(5, 40))


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ('Einsum <equation = "ij,kj->ij"> (t, t)', "at batch=3, row 0 of 'y' differs from a run of its own"),
        ("ReduceMax <axes = [0]> (t)", "with the batch on axis 0"),
    ],
)
def test_a_failed_check_writes_nothing(cli, write, node, reason):
    model = write(FLATTEN % node)
    status, out, err = cli("unfreeze", model, *BATCH)
    assert (status, out, os.path.exists("out.onnx")) == (2, "", False)
    assert reason in err and "--no-batch" in err and "--no-run" not in err
    assert "at batch=2 it runs" in cli("unfreeze", model, *BATCH, "--no-batch").rows
    assert os.path.exists("out.onnx")


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("t = Flatten (x) y = Abs (t)", "at batch=1 the result is not the original"),
        ("to = Constant <value_ints = [1, 40]> () t = Reshape (x, to) y = custom.Neg (t)", "cannot load"),
    ],
)
def test_a_wrong_result_of_the_pass_is_caught(cli, write, monkeypatch, nodes, reason):
    wrong = onnx.load(write(f"(float[batch, 2, 20] x) => (float[?, 40] y) {{ {nodes} }}", "wrong.onnx"))
    monkeypatch.setattr("shapeutils.passes._unfreeze.driver.build", lambda *_: Mended(wrong, analyze(wrong), []))
    status, _, err = cli("unfreeze", write(FLATTEN % "Neg (t)"), *BATCH)
    assert (status, reason in err, os.path.exists("out.onnx")) == (2, True, False)


def test_rows_on_another_axis_and_outputs_without_rows(cli, write):
    model = write("""(float[4, n] x, float[2, 4] z) => (float[n, 4] y, int64[2, ?] hits, float[2, 4] w) {
        y = Transpose (x) hits = NonZero (x) w = Neg (z) }""")
    rows = cli("unfreeze", model, "--input", "x=b,n z=2,b", "--size", "n=5").rows
    assert "at b=6 each row equals a run of its own" in rows
    assert "'hits' cannot be split into rows, and was not compared" in rows


def test_another_dim_only_has_to_run(cli, write):
    model = write("(float[1, 8] x, float[k] z) => (float[1, 8] y) { y = Softmax (x) }")
    assert "at seq=16 it runs" in cli("unfreeze", model, "--input", "x=1,seq", "--size", "k=m").rows


def test_what_cannot_be_mended_is_refused(cli, write):
    model = write("(float[1, 3] x) => (float[1] y) <float[3] w = {1, 2, 3}> { [dot] y = MatMul (x, w) }")
    status, _, err = cli("unfreeze", model, "--input", "x=1,n", "-o", "out.onnx")
    assert (status, "node 'dot' (MatMul)" in err, os.path.exists("out.onnx")) == (2, True, False)
    assert "(--input) must give a name" in cli("unfreeze", model).err


def test_it_says_why_it_could_not_run(cli, write, monkeypatch):
    model = write(FLATTEN % "Neg (t)")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = cli("unfreeze", model, *BATCH)
    assert result.status == 0 and "not run: this needs onnxruntime" in result.out


def test_external_weights_go_along_and_may_be_absent(cli, cached):
    model = cached(FLATTEN % "MatMul (t, w)")
    assert "at batch=3 each row equals a run of its own" in cli("unfreeze", model, *BATCH).rows
    os.remove("hub/snapshots/main/model.onnx_data")
    assert "cannot run without its weights" in cli("unfreeze", model, *BATCH[:2]).out
    shutil.rmtree("hub")
    assert cli("check", "out.onnx").status == 0


def test_a_pinned_dim_needs_no_option_and_show_points_there(cli, write):
    model = write((FLATTEN % "Neg (t)").replace("float[1, 2", "float[batch, 2"))
    assert "`shapeutils unfreeze` can free it" in cli("show", model).out
    assert "y float32[batch, 40]" in cli("unfreeze", model, "-o", "out.onnx").rows
    assert "unfreeze" not in cli("show", "out.onnx").out


@pytest.mark.parametrize("flags", [("--input", "x=4,2,20"), (*BATCH[:2], "--size", "batch=4")])
def test_from_one_fixed_size_to_another(cli, write, flags):
    assert "y float32[4, 40]" in cli("unfreeze", write(FLATTEN % "Neg (t)"), *flags, "-o", "out.onnx").rows
    x = np.arange(160, dtype=np.float32).reshape(4, 2, 20)
    assert np.array_equal(onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})[0], -x.reshape(4, 40))


def test_runs_meet_the_assumed_facts(cli, write):
    model = write("""(float[1, 3, 4] x, float[3, 4] state) => (float[3, 4] y) <int64[2] to = {3, 4}> {
        merged = Reshape (x, to) y = Add (merged, state) }""")
    rows = cli("unfreeze", model, "--input", "x=batch,3,4 state=rows,4", "--assume", "rows == 3*batch").rows
    assert "at batch=3, rows=9 each row equals a run of its own" in rows


@pytest.mark.parametrize(
    ("arrays", "status", "words"),
    [
        (lambda x: {"x": x, "y": -x.reshape(-1, 40)}, 0, "at batch=2 it gives the reference's values"),
        (lambda x: {"x": x, "y": x.reshape(-1, 40)}, 2, "at batch=2, 'y' is not the reference's"),
        (lambda x: {"x": x}, 2, "must give the outputs ['y']"),
        (lambda x: {"input": x, "y": x}, 2, "lacks the input 'x'; it has 'input', 'y'"),
        (lambda x: {"x": x[:1], "y": x}, 2, "the old size"),
    ],
)
def test_a_reference_file(cli, write, arrays, status, words):
    np.savez("run.npz", **arrays(np.arange(80, dtype=np.float32).reshape(2, 2, 20)))
    result = cli("unfreeze", write(FLATTEN % "Neg (t)"), *BATCH, "--reference", "run.npz")
    assert (result.status, os.path.exists("out.onnx")) == (status, not status) and words in result.out + result.err
