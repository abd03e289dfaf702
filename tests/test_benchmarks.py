import json
import os
import time
from contextlib import closing
from functools import partial

import onnx
import pytest

import shapeutils
from benchmarks import accuracy, contenders, models, pass_faults, scaling, stress, tools
from benchmarks.measure import Failed, Worker, isolated
from shapeutils.testing._trial import Fault

SAMPLE = """
<ir_version: 10, opset_import: ["" : 21]>
sample (float[n] x) => (float[stale] y) <float[7] a> {
    one = Constant <value = float {1}> ()
    a = Add (x, one)
    b = Concat <axis = 0> (a, a)
    y = Relu (b)
}
"""


@pytest.fixture
def path(tmp_path):
    onnx.save(onnx.parser.parse_model(SAMPLE), tmp_path / "sample.onnx")
    return tmp_path / "sample.onnx"


def answer(path, **dims):
    model = contenders.stripped(path)
    del model.graph.output[:]
    for name, dim in dims.items():
        infos = model.graph.output if name == "y" else model.graph.value_info
        infos.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [dim]))
    return model.SerializeToString()


def table(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[2:]]


def test_stripping_leaves_only_the_inputs(path):
    graph = contenders.stripped(path).graph
    assert not graph.value_info
    assert not graph.output[0].type.tensor_type.ListFields()
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_exact_vague_and_wrong_values_are_counted(path):
    answers = {
        "exact": answer(path, a="n", b="2*n", y="n + n"),
        "sympy": answer(path, a="floor(n/2) + ceiling(n/2)", b="Max(n, 2*n)", y="2*n"),
        "vague": answer(path, a="n", b="unk__0", y=None),
        "wrong": answer(path, a="n", b="n", y="floor(n/2)"),
        "silent": b"",
    }
    expected = {"exact": (1, 0), "sympy": (1, 0), "vague": (0.5, 0), "wrong": (0.5, 2), "silent": (0, 0)}
    assert accuracy.score_tools(path, answers) == expected


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("floor(floor(n/2 - 1/2)/2) + 1", lambda n: (n - 1) // 2 // 2 + 1),
        ("ceiling(-n/3) + n**2", lambda n: -(n // 3) + n * n),
        ("Min(4, n) + Mod(n, 3)", lambda n: min(4, n) + n % 3),
    ],
)
def test_sympy_formulas_keep_their_meaning(text, meaning):
    dim = shapeutils.parse_dim(accuracy.respelled(text))
    assert [dim.evaluate({"n": n}) for n in range(12)] == [meaning(n) for n in range(12)]


@pytest.mark.parametrize("text", ["unk__3", "(n + 1)//2", "/layer.0/Range_o0", "sqrt(n)", "floor(n/0)"])
def test_other_texts_stay(text):
    assert accuracy.respelled(text) == text


@pytest.mark.parametrize(
    ("call", "timeout", "message"),
    [((int, "x"), 600, "ValueError"), ((os._exit, 3), 600, "crashed"), ((time.sleep, 600), 0.1, "no answer")],
)
def test_a_process_may_raise_crash_or_hang(call, timeout, message):
    with pytest.raises(Failed, match=message):
        isolated(*call, timeout=timeout)


def test_a_worker_is_kept_until_it_crashes_or_hangs():
    with closing(Worker()) as worker:
        first = worker.call(os.getpid)
        with pytest.raises(Failed, match="ValueError"):
            worker.call(int, "x")
        assert worker.call(os.getpid) == first
        for call, timeout in ((os._exit, 3), 600), ((time.sleep, 600), 0.1):
            with pytest.raises(Failed):
                worker.call(*call, timeout=timeout)
            assert worker.call(os.getpid) != first


def test_a_tool_that_raises_scores_nothing_and_has_no_ratio(path):
    pytest.importorskip("onnxruntime")
    both = {"onnx": contenders.load_onnx, "broken": partial(int, "x")}
    case = tools.measure(tools.Case("group", "sample"), path, both, repeat=1, timeout=600)
    broken, base = tools.summarize([case], "broken"), tools.summarize([case], "onnx")
    assert (broken.failed, broken.ratio, broken.exact, broken.wrong) == (1, None, 0, 0)
    assert (base.failed, base.ratio, base.exact, base.wrong) == (0, 1, 0.5, 0)


def test_ratios_cover_the_models_that_both_tools_answer():
    pairs = [
        (tools.Result(2, 4, exact=1), tools.Result(1, 3)),
        (tools.Result(10, 12, exact=0.5, wrong=3), tools.Result(2, 5)),
        (tools.Result(error="raised"), tools.Result(50, 50)),
        (tools.Result(70, 70), tools.Result(error="raised")),
    ]
    summary = tools.summarize([tools.Case("", "", {"tool": a, "onnx": b}) for a, b in pairs], "tool")
    assert summary == tools.Summary(4, 1, 82, ratio=4, cold_ratio=2, median_ratio=3.5, run=2, exact=0.75, wrong=1)


def test_tools_reports_each_sub_folder_and_the_total(tmp_path, capsys):
    pytest.importorskip("onnxruntime")
    for name, model in ("runs", onnx.parser.parse_model(SAMPLE)), ("weightless", stress.heavy(1, inline=False)):
        (tmp_path / name).mkdir()
        onnx.save(model, tmp_path / name / "tiny.onnx")
    tools.main([str(tmp_path), "--tool", "shapeutils", "--repeat", "1", "--json", str(tmp_path / "out.json")])
    figures, failures = capsys.readouterr().out.split("\n\n")
    assert [[row[0], *row[6:]] for row in table(figures) if row[1] == "shapeutils"] == [
        ["runs (1)", "100.0 %", "0 of 1", "0"],
        ["weightless (1)", "-", "-", "0"],
        ["all (2)", "100.0 %", "0 of 1", "0"],
    ]
    assert [row[:2] for row in table(failures)] == [["weightless/tiny.onnx", "(not run)"]]
    assert json.loads((tmp_path / "out.json").read_text())[0]["results"]["onnx"]["exact"] == 0.5


def test_a_folder_without_models_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        tools.main([str(tmp_path)])
    assert "no folder with an .onnx" in capsys.readouterr().err


def test_the_chart_names_each_tool_and_its_wrong_models(tmp_path):
    pytest.importorskip("matplotlib")
    from benchmarks.chart import draw

    right = tools.Summary(3, 0, 1, 1.5, 1, 1, 3, 0.9, 0)
    draw({"shapeutils": right, "other": right._replace(ratio=30, wrong=2)}, tmp_path / "chart.svg")
    assert all(text in (tmp_path / "chart.svg").read_text() for text in ("shapeutils", "none wrong", "wrong on 2"))


@pytest.mark.parametrize(
    "make",
    [
        partial(models.decoder, 1),
        *models.GENERATED[1:],
        *[partial(make, 8) for make in (stress.chain, stress.symbols, stress.data_dependent)],
        *[partial(make, 2) for make in (stress.sibling_ifs, stress.nested_loops, stress.heavy)],
        *[partial(make, 2) for make in (stress.strided_convs, stress.strided_slices)],
        partial(stress.heavy, 2, constants=True),
        partial(scaling.unsorted, stress.symbols, 20),
    ],
)
def test_generated_models_run(make):
    assert not shapeutils.analyze(make()).problems
    shapeutils.cross_check(make(), runs=2).raise_if_wrong()


def test_every_scaling_row_gives_figures(monkeypatch, capsys):
    pytest.importorskip("onnx_ir")
    pytest.importorskip("tf2onnx")
    monkeypatch.setattr(scaling, "isolated", lambda probe, *args: probe(*args))  # sixty interpreters take a minute
    status = scaling.main(["--shrink", "500", "--repeat", "1"])
    rows = table(capsys.readouterr().out)
    assert {row[0] for row in rows} == set(scaling.ROWS)
    assert status == any(row[-1] == "missed" for row in rows)


def test_only_runs_one_row(capsys):
    scaling.main(["--only", "convs", "--shrink", "100", "--repeat", "1"])
    time_row, formula_row = table(capsys.readouterr().out)
    assert time_row[1] == "2 strided convolutions: time"
    assert formula_row[2:] == [f"{len('(height + 3)//4')} characters", "at most 100", "met"]


def test_a_figure_over_its_limit_is_missed():
    assert [scaling.ratio("", a, 1.0, 15).cells()[-1] for a in (15.0, 15.1)] == ["met", "missed"]


def chained(*ops):
    nodes = "  ".join(f"v{i + 1} = {op} (v{i})" for i, op in enumerate(ops))
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float[n] v0) => (float[n] v{len(ops)}) {{ {nodes} }}'
    return onnx.parser.parse_model(text)


def fault(*ops, error=None):
    if error:
        return Fault(chained(*ops), Failed(error))
    return Fault(chained(*ops), None, chained(*ops), shapeutils.RunComparison(True, "other values", "y"))


def test_faults_that_may_have_one_cause_count_once():
    faults = [
        fault("Abs", "Neg"),
        fault("Neg", "Exp"),
        fault("Sin"),
        fault("Neg", "Identity"),
        fault("Sin", error="KeyError in graph.sort: 'v1'"),
        fault("Cos", "Tan", error="KeyError in graph.sort: 'v22'"),
        fault("Sin", error="KeyError in graph.fold: 'v1'"),
    ]
    assert sorted(map(len, pass_faults.distinct(faults))) == [1, 1, 2, 3]


def test_each_failure_of_a_pass_is_counted_and_shrunk():
    pytest.importorskip("onnxruntime")
    originals = [chained("Abs", "Neg", "Exp"), chained("Neg", "Sin")]
    result = pass_faults.tried(int, originals, timeout=600)
    assert (result.trial.tried, result.failures) == (2, 2)
    assert [pass_faults.node_count(fault.model) for fault in result.faults] == [1]


def test_folding_has_no_fault_on_a_few_chains(monkeypatch, capsys):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(pass_faults, "CHAINS", "Shape Gather Unsqueeze Concat Reshape, Cast Cast")
    pass_faults.main(["--tool", "shapeutils", "--examples", "4"])
    ((tool, tried, changed, judged, *faults),) = table(capsys.readouterr().out.split("\n\n")[1])
    assert (tool, tried, faults) == ("shapeutils", "12", ["0", "0"])
    assert int(changed) >= int(judged) > 0
