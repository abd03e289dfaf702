import os
import shutil
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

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
        ("Softmax <axis = 0> (t)", "at batch=3, row 0 of 'y' differs from a run of its own"),
        ("ReduceMax <axes = [0]> (t)", "differs from a run of its own"),
    ],
)
def test_a_failed_check_writes_nothing(cli, write, node, reason):
    model = write(FLATTEN % node)
    status, out, err = cli("unfreeze", model, *BATCH)
    assert (status, out, os.path.exists("out.onnx")) == (2, "", False)
    assert reason in err and "--no-run" in err
    assert "not run, because of --no-run" in cli("unfreeze", model, *BATCH, "--no-run").rows
    assert os.path.exists("out.onnx")


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("t = Flatten (x) y = Abs (t)", "at batch=1, 'y' is not the original's"),
        ("to = Constant <value_ints = [1, 40]> () t = Reshape (x, to) y = custom.Neg (t)", "cannot load"),
    ],
)
def test_a_wrong_result_of_the_pass_is_caught(cli, write, monkeypatch, nodes, reason):
    wrong = onnx.load(write(f"(float[batch, 2, 20] x) => (float[?, 40] y) {{ {nodes} }}", "wrong.onnx"))
    monkeypatch.setattr("shapeutils.cli.commands.unfreeze.unfreeze", lambda *args, **options: wrong)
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
    assert "--input must give a name to a fixed dim" in cli("unfreeze", model).err


def test_it_says_why_it_could_not_run(cli, write, monkeypatch):
    model = write(FLATTEN % "Neg (t)")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = cli("unfreeze", model, *BATCH)
    assert result.status == 0 and "not run: this needs onnxruntime" in result.out


def test_external_weights_go_along_and_may_be_absent(cli, cached):
    model = cached(FLATTEN % "MatMul (t, w)")
    assert "at batch=3 each row equals a run of its own" in cli("unfreeze", model, *BATCH).rows
    os.remove("hub/snapshots/main/model.onnx_data")
    assert "not run: the model cannot run without its weights" in cli("unfreeze", model, *BATCH[:2]).out
    shutil.rmtree("hub")
    assert cli("check", "out.onnx").status == 0
