import pickle

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from shapeutils import ModelError, ShapeError, cross_check, infer_shapes
from shapeutils.checking import runs
from tests import graphs
from tests.onnx.runtime.models import ADD, BRANCHES, CONCAT, DEFAULT, NONZERO, PAIRS, RESHAPE_LIKE, ones, parse


def test_a_sound_model_is_ok_at_several_sizes(capfd):
    before = BRANCHES.SerializeToString()
    report = cross_check(BRANCHES)
    report.raise_if_wrong()
    assert str(report) == "ok: 3 values in 4 runs, 0 wrong, 1 vague"
    assert len({run["n"] for run in report.runs}) > 1
    assert BRANCHES.SerializeToString() == before
    assert capfd.readouterr() == ("", "")


def test_a_size_that_depends_on_data_is_vague_not_wrong():
    report = cross_check(NONZERO)
    assert report.ok
    assert [vague.value for vague in report.vague] == ["y"]


def test_a_branch_that_never_ran_is_listed():
    report = cross_check(BRANCHES, {"c": np.array(True), "x": ones(2, 3)})
    assert [str(branch) for branch in report.never_ran] == ["else_branch of node 'choice' (If), which gives 'y'"]


def test_a_failed_run_is_no_pass():
    report = cross_check(PAIRS, [{"x": ones(4)}, {"x": ones(5)}])
    assert (report.ok, report.wrong, report.runs) == (False, [], [{"n": 4}])
    with pytest.raises(ShapeError, match=r"failed run at n=5: it breaks the requirement n % 2 == 0: .*Reshape"):
        report.raise_if_wrong()


def test_a_model_that_needs_particular_contents_says_so():
    report = cross_check(parse("g (float[n, 4] x, int64[2] s) => (float[?, ?] y) { y = Reshape (x, s) }"))
    assert not report.ok
    assert "particular tensor contents" in str(report)


@pytest.mark.parametrize(
    ("model", "feeds", "options", "reason"),
    [
        (RESHAPE_LIKE, {"x": ones(2, 6), "like": ones(0)}, {}, "the assumption m"),
        (CONCAT, {"a": ones(2, 3), "b": ones(2, 3)}, {"assume": ["n > m"]}, "the given fact"),
        (NONZERO, {"x": ones(2)}, {"sizes": {"n": 3}}, "input 'x' does not match"),
        (BRANCHES, {"c": False, "x": ones(2, 3)}, {"values": {"c": True}}, "holds [false], but `values` gives it"),
        (DEFAULT, {"x": ones(2)}, {"values": {"tail": [1, 3]}}, "input 'tail' holds [1, 2]"),
        (ADD, {"a": ones(2, 3), "b": ones(1, 3)}, {}, "input 'b' does not match its declaration"),
    ],
)
def test_a_run_outside_the_promise_is_skipped(model, feeds, options, reason):
    report = cross_check(model, feeds, **options)
    assert (report.ok, report.wrong, report.runs) == (False, [], [])
    assert reason in report.skipped[0].reason


def test_a_loop_of_no_trips_is_skipped_unless_nothing_is_assumed():
    model = parse("""
        g (float[t] steps, float[n] x) => (float[?, n] y) <bool yes = {1}> {
            trips = Size (steps)
            y = Loop (trips, yes) <body = b (int64 i, bool go) => (bool on, float[n] row) {
                on = Identity (go)
                row = Relu (x)
            }>
        }""")
    feeds = [{"steps": ones(trips), "x": ones(3)} for trips in (0, 2)]
    reports = [cross_check(model, feeds, assume_nonempty=flag) for flag in (True, False)]
    assert [(report.ok, len(report.skipped)) for report in reports] == [(True, 1), (True, 0)]


def test_an_assumption_is_seen_broken_where_only_an_element_shows_it():
    model = graphs.model("""(float[n] x, int64[1] first) => (y) {
        size = Shape (x)  rest = Sub (size, first)  lengths = Concat <axis = 0> (first, rest)
        parts = SplitToSequence (x, lengths)  y = ConcatFromSequence <axis = 1, new_axis = 1> (parts) }""")
    report = cross_check(model, [{"x": ones(4), "first": np.array([first])} for first in (0, 2)])
    assert (report.wrong, len(report.runs)) == ([], 1)
    assert [run.reason for run in report.skipped] == ["it breaks the assumption unk_0 >= 1"]


def test_no_trips_are_recognised_inside_a_function():
    model = graphs.model("""(float[n] x) => (y) { y = custom.F (x) }
        <domain: "custom", opset_import: ["": 21]> F (x) => (all) { two = Constant <value_int = 2> ()
            left, all = Loop (two, "", x) <
                body = outer (int64 i, bool go, float[] s) => (bool[] on, float[] less, float[] some) {
                on = Identity (go)  at = NonZero (s)  count = Size (at)  less = Identity (s)
                some = Loop (count, "") <body = inner (int64 j, bool going) => (bool[] still, float[] each) {
                    still = Identity (going)  each = Identity (x) }> }> }""")
    report = cross_check(model, [{"x": ones(3) * filler} for filler in (0, 1)])
    assert (report.wrong, len(report.runs), len(report.skipped)) == ([], 1, 1)


def test_no_trips_are_recognised_where_their_number_is_made_up():
    model = parse("""
        g (float[t] steps, float[n] x, bool c) => (float[?, n] y) {
            trips = Size (steps)
            y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[n] row) {
                on = Identity (c)
                row = Relu (x)
            }>
        }""")
    cross_check(model, [{"steps": ones(t), "x": ones(3), "c": np.array(True)} for t in (0, 2)]).raise_if_wrong()


def test_no_trips_are_recognised_where_a_later_node_has_taught_an_earlier_value():
    model = parse("""
        g (float[m] w, float[n] x, bool c) => (float[?] early, float[?] y) <int64 one = {1}> {
            early = Relu (x)
            last, rows = Loop (one, c, x) <body = b (int64 i, bool go, float[] s) => (bool on, float[] t, float[] row) {
                on = Identity (go)
                t = Neg (s)
                row = Neg (s)
            }>
            y = MatMul (rows, w)
        }""")
    report = cross_check(model, [{"x": ones(3), "w": ones(n), "c": np.array(n > 0)} for n in (0, 3)])
    assert (report.ok, len(report.runs), len(report.skipped)) == (True, 1, 1)


STALE = """
    g (bool c, float[n, 3] x) => (int64[7] y) <float[n, 3] wide> {
        wide = Concat <axis = 1> (x, x)
        y = If (c) <
            then_branch = t () => (float[1, 1] a) { a = Relu (wide) },
            else_branch = e () => (float[n, 6] b) { b = Neg (wide) }>
    }"""


def test_stale_annotations_do_not_disturb_the_run():
    assert str(cross_check(parse(STALE))) == "ok: 4 values in 4 runs, 0 wrong, 0 vague"


def test_declared_checks_the_files_own_annotations():
    report = cross_check(parse(STALE), declared=True)
    assert [(wrong.value, wrong.reason.split(",")[-1]) for wrong in report.wrong] == [
        ("wide", " not 3"),
        ("a", " not 1"),
        ("y", "the dtype differs"),
    ]


@pytest.mark.parametrize("model", [BRANCHES, CONCAT, NONZERO, PAIRS])
def test_our_annotations_pass_as_declared(model):
    cross_check(infer_shapes(model), declared=True).raise_if_wrong()


def test_a_declared_name_is_one_size_within_a_run():
    model = parse("g (float[n] x) => (float[k] y, float[k] z) { y = Relu (x)  z = Concat <axis = 0> (x, x) }")
    (wrong,) = cross_check(model, {"x": ones(2)}, declared=True).wrong
    assert (wrong.value, wrong.reason) == ("z", "axis 0 is 4, but k is 2")


def test_the_first_wrong_node_comes_first_in_an_unsorted_graph():
    model = parse("g (float[n] x) => (float[1] z) <float[1] y> { z = Relu (y)  y = Relu (x) }")
    assert [wrong.value for wrong in cross_check(model, declared=True).wrong] == ["y", "z"]


def test_a_declared_name_in_a_sequence_may_differ_between_elements():
    model = parse("g (seq(float[k]) x) => (seq(float[k]) y) { y = Identity (x) }")
    assert cross_check(model, {"x": [ones(1), ones(2)]}, declared=True).ok


def test_a_default_gives_its_size():
    assert cross_check(DEFAULT, [{"x": ones(3)}, {"x": ones(3), "tail": ones(5)}]).runs == [
        {"n": 3, "m": 2},
        {"n": 3, "m": 5},
    ]
    assert cross_check(DEFAULT).ok


def test_overridden_input_shapes_are_run():
    model = parse("g (float[1, 3] x) => (float[1, 3] y) { y = Relu (x) }")
    report = cross_check(model, inputs={"x": ["batch", 3]})
    assert report.ok
    assert all(run["batch"] > 1 for run in report.runs)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8e4m3fn", "float8e8m0", "int4", "uint2"])
def test_dtypes_that_numpy_lacks(dtype):
    number = onnx.TensorProto.DataType.Value(dtype.upper())
    text = f"g ({dtype}[n, 3] x) => ({dtype}[?, ?] y) {{ f = Cast <to = 1> (x)  y = Cast <to = {number}> (f) }}"
    model = parse(text, opset=25, ir_version=13)
    assert str(cross_check(model)) == "ok: 2 values in 4 runs, 0 wrong, 0 vague"
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 4
    assert [wrong.reason for wrong in cross_check(model, declared=True).wrong] == ["axis 1 is 3, not 4"]


@pytest.mark.parametrize("value", [None, ones(3, dtype=ml_dtypes.bfloat16), {"a": 1}, ones(2, 2)])
def test_a_feed_that_does_not_fit_is_a_failed_run(value):
    report = cross_check(NONZERO, [{"x": value}, {"x": [1, 0]}])
    assert (len(report.failed), report.runs) == (1, [{"n": 2}])


def save_with_weights(folder):
    model = parse("g (float[n, 64] x) => (float[n, 32] y) { y = MatMul (x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(ones(64, 32), "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def test_external_weights_are_found_beside_the_path(tmp_path):
    path = save_with_weights(tmp_path)
    assert cross_check(path).ok
    with pytest.raises(ModelError, match="give its path"):
        cross_check(path.read_bytes())
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ModelError, match=r"no file 'weights\.bin'"):
        cross_check(path)


@pytest.mark.parametrize("blobs", ["blobs", "elsewhere"])
def test_weights_may_be_links_into_the_folder_of_the_linked_model(tmp_path, blobs):
    for name in ("blobs", "elsewhere", "snapshot"):
        (tmp_path / name).mkdir()
    path = save_with_weights(tmp_path / "snapshot")
    for name, target in ((path.name, "blobs/a"), ("weights.bin", f"{blobs}/b")):
        path.with_name(name).rename(tmp_path / target)
        path.with_name(name).symlink_to(f"../{target}")
    if blobs == "blobs":
        assert cross_check(path).ok
    else:
        with pytest.raises(ModelError, match=r"'weights\.bin' leads out of"):
            cross_check(path)


def test_sizes_and_values_narrow_the_runs():
    report = cross_check(BRANCHES, sizes={"n": "rows"}, values={"c": True})
    assert (report.ok, report.vague, list(report.runs[0])) == (True, [], ["rows"])
    assert cross_check(BRANCHES, {"x": ones(2, 3)}, values={"c": False}).ok
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize("keys", [("b", "a"), ("arr_1", "arr_0"), ("input_1", "a")])
def test_feeds_from_a_file(tmp_path, keys):
    np.savez(tmp_path / "feeds.npz", **dict(zip(keys, (ones(4, 3), ones(2, 3)))), y=ones(6, 3))
    assert cross_check(CONCAT, str(tmp_path / "feeds.npz")).runs == [{"n": 2, "m": 4}]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (None, "cannot read .*No such file"),
        ({"xx": ones(2)}, "no input 'xx'; did you mean 'x'"),
        ({}, "input 'x' is missing"),
        ({"x": ones(2), "arr_0": ones(2)}, "two arrays"),
        ({"x": np.ones(2)}, "expected dtype float32, got float64"),
        ({"x": np.array([None])}, "cannot read .*allow_pickle"),
    ],
)
def test_bad_files_of_feeds(tmp_path, arrays, message):
    if arrays is not None:
        np.savez(tmp_path / "feeds.npz", **arrays)
    with pytest.raises(ShapeError, match=message):
        cross_check(NONZERO, tmp_path / "feeds.npz")


def test_a_loop_that_generated_inputs_keep_going_is_stopped(monkeypatch):
    monkeypatch.setattr(runs, "MAX_SECONDS", 0.05)
    model = parse("""
        g (bool c, float[n] x) => (float[n] y) {
            y = Loop ("", c, x) <body = b (int64 i, bool go, float[n] old) => (bool on, float[n] new) {
                on = Identity (go)
                new = Neg (old)
            }>
        }""")
    assert "stopped after" in cross_check(model, runs=1).failed[0].reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feeds": []}, "feeds must be"),
        ({"feeds": ones(2)}, "feeds must be"),
        ({"runs": 0}, "runs must be"),
        ({"seed": -1}, "seed must be"),
        ({"session_options": {}}, "must be an onnxruntime.SessionOptions"),
        ({"providers": ["Abacus"]}, "no provider 'Abacus'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ShapeError, match=message):
        cross_check(NONZERO, **arguments)


def test_session_options_bring_custom_operators():
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(pytest.importorskip("onnxruntime_extensions").get_library_path())
    model = parse("g (string[n] x) => (string[n] y) { y = ai.onnx.contrib.StringUpper (x) }")
    model.opset_import.add(domain="ai.onnx.contrib", version=1)
    with pytest.raises(ModelError, match="cannot load"):
        cross_check(model)
    assert cross_check(model, session_options=options).ok


def test_session_options_are_left_as_they_were(tmp_path):
    save_with_weights(tmp_path)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")

    def settings():
        return {name: value for name in dir(options) if not callable(value := getattr(options, name))}

    before = settings()
    assert cross_check(tmp_path / "model.onnx", session_options=options).ok
    assert settings() == before
    assert not (tmp_path / "optimized.onnx").exists()
    with pytest.raises(Exception, match=r"weights\.bin"):
        onnxruntime.InferenceSession((tmp_path / "model.onnx").read_bytes(), options)


def test_a_model_that_onnxruntime_cannot_load():
    with pytest.raises(ModelError, match="onnxruntime cannot load"):
        cross_check(parse("g (float[n] x) => (float[n] y) { y = NoSuchOperator (x) }"))


@pytest.mark.download
@pytest.mark.parametrize(
    ("repository", "file"),
    [
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ],
)
def test_published_models_pass(repository, file):
    from huggingface_hub import hf_hub_download

    report = cross_check(hf_hub_download(repository, file))
    report.raise_if_wrong()
    assert len(report.runs) == 4
    assert report.checked > 500


def test_an_assumption_is_seen_to_break_where_its_symbol_shows_only_with_an_offset():
    proto = graphs.model(
        """(float[a, b, c] x, int64 n, bool go) => (y, z) {
            y, z = Loop (n, go, x, x) <
                body = g (int64 i, bool c, float[] p, float[] q) => (bool[] d, float[] r, float[] s) {
                d = Identity (c)
                cut = Pad <pads = [-1, 2, 1, -1, -1, -1]> (q)
                r = Concat <axis = 0> (cut, p)
                s = Identity (r)
            }>
        }""",
        9,
    )
    report = cross_check(proto, [{"x": np.ones((2, 3, 2), np.float32), "n": np.array(1), "go": np.array(True)}])
    assert not report.wrong and "breaks the assumption" in str(report)


def test_an_assumption_is_seen_to_break_where_its_symbol_shows_only_in_a_minimum():
    proto = graphs.model("""(float[4, 3] x, int64[1] k) => (y) <int64[1] rest = {-1}> {
        n = custom.F (k)  to = Concat <axis = 0> (n, rest)  y = Reshape (x, to) }
        <domain: "custom", opset_import: ["": 21]> F (k) => (n) { most = Constant <value_ints = [12]> ()
            one = Constant <value_ints = [1]> ()  more = Add (k, one)
            filled = ConstantOfShape (more)  size = Shape (filled)  n = Min (size, most) }""")
    report = cross_check(proto, [{"x": ones(4, 3), "k": np.array([k])} for k in (-1, 1)])
    assert (report.wrong, len(report.runs), len(report.skipped)) == ([], 1, 1)
