import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

RELU = "(float[n] x) => (float[n] y) { y = Relu (x) }"
UNLOADABLE = "(float[n] x) => (float[n] y) { y = custom.Op (x) }"


@pytest.fixture
def zoo(cli, write):
    """Models that are right, slightly off and unloadable."""
    for name, graph, error in ("a_good", RELU, 0), ("b_off", RELU, 0.01), ("c_custom", UNLOADABLE, 0):
        data = Path(write(graph, f"zoo/{name}/model.onnx")).with_name("test_data_set_0")
        data.mkdir()
        for file, values in ("input_0.pb", [-1, 2]), ("output_0.pb", [0, 2 + error]):
            onnx.save_tensor(numpy_helper.from_array(np.array(values, np.float32)), data / file)
    Path("zoo/a_good/._model.onnx").write_bytes(b"\0\5\26\7")
    return "zoo"


def test_a_model_that_runs_as_inferred(cli):
    result = cli("check", "branches.onnxtxt", "--runs", "6")
    assert (result.status, result.rows[-1]) == (0, "ok: 4 values in 6 runs, 0 wrong, 1 vague")
    assert "Vague" in cli("check", "branches.onnxtxt", "--all").rows
    assert cli("check", "branches.onnxtxt", "--seed", "1").out != cli("check", "branches.onnxtxt").out


def test_declared_finds_a_false_annotation(cli, write):
    model = write("(float[n] x) => (float[n] y) { [twice] y = Concat <axis = 0> (x, x) }")
    assert cli("check", model).status == 0
    result = cli("check", model, "--declared")
    assert result.status == 1
    assert "node 'twice' (Concat)" in result.out
    report = json.loads(cli("check", model, "--declared", "--json").out)
    assert (report["ok"], report["wrong"][0]["value"], report["wrong"][0]["stated"]) == (False, "y", "float32[n]")


def test_a_branch_that_never_ran_is_named(cli):
    assert "Never ran" in cli("check", "branches.onnxtxt", "--runs", "1").rows


def test_a_model_that_cannot_load_or_run_is_never_a_pass(cli, write):
    status, _, err = cli("check", write(UNLOADABLE))
    assert status == 2
    assert "cannot load" in err
    result = cli("check", write('(string[n] x) => (float[n] y) <string[1] s = {"a"}> { y = Cast <to = 1> (s) }'))
    assert result.status == 2
    assert "Failed" in result.rows


def test_a_folder_goes_on_past_a_failure(cli, zoo):
    result = cli("check", zoo)
    assert (result.status, result.err) == (1, "")
    assert result.rows[-1] == "3 models: 1 passed, 1 failed, 1 skipped"
    assert "test_data_set_0: output 'y'" in result.out


@pytest.mark.parametrize("option", ["--rtol", "--atol"])
def test_tolerances(cli, zoo, option):
    assert cli("check", zoo, option, "0.02").status == 0
    assert cli("check", zoo, option, "1e-3").status == 1


def test_a_folder_as_json(cli, zoo):
    data = json.loads(cli("check", zoo, "--json").out)
    assert [data[key] for key in ("ok", "passed", "failed", "skipped")] == [False, 1, 1, 1]
    assert [model["status"] for model in data["models"]] == ["passed", "failed", "skipped"]
    assert data["models"][0]["report"]["runs"] == [{"n": 2}]


def test_a_folder_in_which_nothing_ran_is_no_pass(cli, zoo):
    assert cli("check", "zoo/c_custom").status == 2


def test_the_progress_bar_stays_out_of_standard_output(cli, zoo, terminal):
    _, out, err = cli("check", zoo, "--json")
    assert json.loads(out)["passed"] == 1
    assert "2/3" in err


def test_feeds_run_a_model_that_generated_inputs_cannot(cli, write):
    model = write("(float[n] x, int64[2] to) => (float[?, ?] y) { y = Reshape (x, to) }")
    result = cli("check", model)
    assert result.status == 2 and "--feeds FILE.npz" in result.out
    np.savez("a.npz", x=np.ones(6, np.float32), to=np.array([2, 3]))
    np.savez("b.npz", np.ones(4, np.float32), np.array([-1, 2]))
    assert json.loads(cli("check", model, "--feeds", "a.npz", "--feeds=b.npz", "--json").out)["runs"] == [
        {"n": 6},
        {"n": 4},
    ]
    assert "cannot read c.npz" in cli("check", model, "--feeds", "c.npz").err


def test_custom_operators_from_a_library(cli, write):
    library = pytest.importorskip("onnxruntime_extensions").get_library_path()
    graph = "(string[n] x) => (string[n] y) { y = ai.onnx.contrib.StringUpper (x) }"
    model = write(graph, "zoo/m.onnx", lambda model: model.opset_import.add(domain="ai.onnx.contrib", version=1))
    assert "--custom-ops LIBRARY" in cli("check", model).err
    assert cli("check", model, "--custom-ops", library).rows[-1] == "ok: 1 value in 4 runs, 0 wrong, 0 vague"
    Path("ops.so").symlink_to(library)
    assert cli("check", "zoo", "--custom-ops", "ops.so").rows[-1] == "1 model: 1 passed, 0 failed, 0 skipped"


@pytest.mark.parametrize(("library", "cause"), [("absent.so", "no such file"), ("branches.onnxtxt", "cannot load it")])
def test_a_library_that_is_none(cli, library, cause):
    status, _, err = cli("check", "branches.onnxtxt", "--custom-ops", library)
    assert status == 2 and cause in err
