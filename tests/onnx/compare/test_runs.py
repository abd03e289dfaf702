import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from shapeutils import ShapeError, compare_runs
from shapeutils.onnx.runtime import isolated
from shapeutils.testing import assert_rewrite_keeps_values
from tests.graphs import model

ort = pytest.importorskip("onnxruntime")

CONV = """(float[n, 1, h, w] x) => (y) <float[1, 1, 3, 3] k = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    c = Conv <strides = [2, 2], %s> (x, k)
    y = Neg (c)
}"""


def pair(text, old, new, **options):
    return compare_runs(model(text % old), model(text % new), **options)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pads", ["1, 1, 1, 1", "0, 0, 1, 1"])
def test_a_baked_same_pad_is_found_at_every_seed(pads, seed):
    result = pair(CONV, 'auto_pad = "SAME_UPPER"', f"pads = [{pads}]", seed=seed)
    assert result.differs
    assert result.sizes["n"] == 1
    assert max(result.sizes.values()) <= 2
    assert result.feeds["x"].shape == (1, 1, result.sizes["h"], result.sizes["w"])


def test_the_first_value_lies_on_the_way_to_the_output():
    text = "(float[n] a, float[n] b) => (y) { other = %s (a) r = Relu (a) d = Sub (%s) e = Exp (d) y = Neg (e) }"
    result = pair(text, ("Sin", "r, b"), ("Cos", "b, r"))
    assert (result.ok, result.output, result.first, result.sizes) == (False, "y", "d", {"n": 1})
    assert "the first value that differs is 'd'" in str(result)


def test_sizes_meet_the_requirements_and_repeat_for_a_seed():
    proto = model("(float[n, m] x) => (y) <int64[2] t = {-1, 6}> { y = Reshape (x, t) }")
    result = compare_runs(proto, proto, seed=3)
    assert result.ok
    assert not result.unused
    assert all(sizes["n"] * sizes["m"] % 6 == 0 for sizes in result.tried)
    assert result == compare_runs(proto, proto, seed=3)
    assert result.tried != compare_runs(proto, proto, seed=4).tried
    assert [compare_runs(proto, proto, runs=runs).runs for runs in (1, 20)] == [1, 20]


@pytest.mark.parametrize(
    ("text", "old", "new", "sizes"),
    [
        pytest.param("(float[1, n] x) => (y) <int64[1] a = {0}> { y = Squeeze (%s) }", "x, a", "x", {"n": 1}, id="one"),
        pytest.param(
            "(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {100}> { y = %s }",
            *("Slice (x, a, b)", "Identity (x)", {"n": 101}),
            id="a min of the original",
        ),
        pytest.param(
            "(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {100}> { y = %s }",
            *("Identity (x)", "Slice (x, a, b)", {"n": 101}),
            id="a min of the rewrite",
        ),
        pytest.param(
            """(float[n] x) => (y) <int64 k = {77}> { s = Size (x) c = Equal (s, k)
                y = If (c) <then_branch = t () => (a) { a = %s (x) }, else_branch = e () => (b) { b = Neg (x) }> }""",
            *("Sin", "Cos", {"n": 77}),
            id="a condition",
        ),
        pytest.param(
            """(float[past, 2] p, float[1, 2] x) => (y) <int64[2] t = {0, -1}> {
                q = %s y = Concat <axis = 0> (q, x) }""",
            *("Identity (p)", "Reshape (p, t)", {"past": 0}),
            id="an empty cache",
        ),
        pytest.param(
            "(float[n] a, float[m] b) => (y) { s = Shape (a) e = %s y = Add (a, e) }",
            *("Identity (b)", "Reshape (b, s)", {"n": 2, "m": 1}),
            id="a broadcast",
        ),
        pytest.param("(int64[n] a, int64[n] b) => (y) { y = Sub (%s) }", "a, b", "b, a", None, id="integers"),
        pytest.param(
            "(float[n, m] x, int64[n, m] mask) => (y) { f = Cast <to = 1> (mask) y = %s }",
            *("Mul (x, f)", "Identity (x)", None),
            id="a mask",
        ),
    ],
)
def test_it_finds_a_fault_that_shows_only_at(text, old, new, sizes):
    result = pair(text, old, new)
    assert result.differs
    assert sizes is None or sorted(result.sizes.values()) == sorted(sizes.values())
    assert pair(text, old, old).ok


@pytest.mark.parametrize(
    ("inputs", "condition"),
    [
        ("bool p, bool q", "c = And (p, q)"),
        ("bool p, bool q", "r = Not (p) c = And (r, q)"),
        ("int64 mode", "k = Constant <value_int = 41> () c = Equal (mode, k)"),
        ("bool p, bool q, bool r, bool s", "t = Not (s) c = And (p, t)"),
    ],
)
def test_each_setting_of_the_flags_is_run(inputs, condition):
    text = f"""(float[n] x, {inputs}) => (y) {{ {condition}
        y = If (c) <then_branch = t () => (a) {{ a = %s (x) }}, else_branch = e () => (b) {{ b = Neg (x) }}> }}"""
    assert pair(text, "Sin", "Cos").output == "y"


def test_a_rewrite_that_does_not_load_differs_and_an_original_judges_nothing():
    text = "(float[n] x) => (y) { y = %s (x) }"
    broken = pair(text, "Neg", "custom.Missing")
    assert broken.differs
    assert "does not load" in broken.reason
    unjudged = pair(text, "custom.Missing", "Neg")
    assert (unjudged.ok, unjudged.differs) == (False, False)
    assert str(unjudged).startswith("nothing was judged: the original does not load")


def test_renamed_inputs_and_outputs_pair_up_and_a_lost_output_differs():
    before = model("(float[n] x) => (y, z) { y = Neg (x) z = Abs (x) }")
    assert compare_runs(before, model("(float[m] a) => (b, z) { b = Neg (a) z = Abs (a) }")).ok
    assert compare_runs(before, model("(float[n] x) => (y) { y = Neg (x) }")).output == "z"


def test_random_outputs_are_skipped_and_named():
    text = """(float[n] x) => (noisy, kept, dropped) <bool on = {1}, float half = {0.5}> {
        r = RandomNormalLike <seed = 1.0> (x) noisy = Add (x, r) d = Dropout (x) kept = %s (d)
        dropped = Dropout (x, half, on) }"""
    result = pair(text, "Neg", "Neg")
    assert result.ok
    assert result.skipped == ["noisy", "dropped"]
    assert pair(text, "Neg", "Sin").output == "kept"
    only = model("(float[n] x) => (y) { y = RandomUniformLike (x) }")
    assert not compare_runs(only, only).ok


def test_an_output_that_varies_for_another_reason_is_skipped():
    extensions = pytest.importorskip("onnxruntime_extensions")

    @extensions.onnx_op(op_type="Jitter")
    def jitter(x):
        return x + np.random.default_rng().random(x.shape, np.float32)

    options = ort.SessionOptions()
    options.register_custom_ops_library(extensions.get_library_path())
    text = "(float[n] x) => (float[n] y, z) { y = ai.onnx.contrib.Jitter (x) z = Neg (x) }"
    proto = model(text, {"ai.onnx.contrib": 1})
    result = compare_runs(proto, proto, session_options=options)
    assert result.ok
    assert result.skipped == ["y"]


def test_a_crash_is_a_result():
    extensions = pytest.importorskip("onnxruntime_extensions")

    @extensions.onnx_op(op_type="Crash")
    def crash(x):
        os.kill(os.getpid(), signal.SIGKILL)

    options = ort.SessionOptions()
    options.register_custom_ops_library(extensions.get_library_path())
    sound, crashing = (
        model(f"(float[n] x) => (float[n] y) {{ y = {op} (x) }}", {"ai.onnx.contrib": 1})
        for op in ("Neg", "ai.onnx.contrib.Crash")
    )
    result = compare_runs(sound, crashing, session_options=options)
    assert result.differs
    assert "onnxruntime crashed" in result.reason
    result = compare_runs(crashing, sound, session_options=options, runs=2)
    assert (result.ok, result.differs, len(result.unused)) == (False, False, 2)


def test_a_child_that_died_while_idle_is_replaced():
    proto = model("(float[n] x) => (y) { y = Neg (x) }")
    assert compare_runs(proto, proto).ok
    for child in isolated._idle:
        child._process.kill()
        child._process.wait()
    assert compare_runs(proto, proto).ok


def test_threads_do_not_share_a_child():
    text = "(float[n] x) => (y) { y = %s (x) }"
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda op: pair(text, "Neg", op).ok, ["Neg", "Sin"] * 3))
    assert verdicts == [True, False] * 3


@pytest.mark.parametrize("seed", range(5))
def test_rounding_raises_no_alarm(seed):
    text = """(float[n, 4000] x) => (y) <float a = {3000.1}, float b = {0.7}> { %s y = Floor (q) }"""
    assert pair(text, "p = Mul (x, a) q = Mul (p, b)", "p = Mul (a, b) q = Mul (x, p)", seed=seed).ok
    text = "(float[n, 500] x) => (y) { h = Cast <to = 10> (x) %s y = Cast <to = 1> (p) }"
    assert pair(text, "s = Mul (h, h) p = Mul (s, h)", "s = Mul (x, x) p = Mul (s, x)", seed=seed).ok


def test_a_masks_large_numbers_excuse_nothing():
    text = """(float[n, 1] x) => (y) <float[8] mask = {0, -1e30, -1e30, -1e30, -1e30, -1e30, -1e30, -1e30}> {
        p = %s (x) y = Add (p, mask) }"""
    assert pair(text, "Sin", "Cos").differs


def test_given_feeds_and_tolerances(tmp_path):
    text = "(float[n] x) => (y) <float one = {1}> { y = %s (x, one) }"
    assert pair(text, "Greater", "GreaterOrEqual").ok
    np.savez(tmp_path / "tie.npz", x=np.float32([0, 1]))
    for feeds in {"x": [0.0, 1.0]}, [tmp_path / "tie.npz"]:
        assert pair(text, "Greater", "GreaterOrEqual", feeds=feeds).sizes == {"n": 2}
    text = "(float[n] x) => (y) <float k = {%s}> { y = Mul (x, k) }"
    assert pair(text, "1", "1.0001").ok
    assert pair(text, "1", "1.0001", rtol=0, atol=0).differs
    assert pair(text, "1", "1.01", rtol=0.1).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs must be"),
        ({"seed": -1}, "the seed must be"),
        ({"rtol": -1}, "rtol must be"),
        ({"feeds": {"z": [1.0]}}, "no input 'z'"),
        ({"feeds": {"x": np.zeros(2)}}, "expected dtype float32"),
        ({"session_options": "fast"}, "SessionOptions"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(ShapeError, match=message):
        pair("(float[n] x) => (y) { y = %s (x) }", "Neg", "Neg", **options)


def test_the_options_narrow_the_runs():
    before = model("(float[n, m] x) => (y) { y = Flatten (x) }")
    after = model("(float[1, m] x) => (y) { y = Identity (x) }")
    assert "it fails where the original runs" in compare_runs(before, after).reason
    assert compare_runs(before, after, sizes={"n": 1}).ok


def test_external_weights(tmp_path):
    def save(folder, scale):
        proto = model("(float[n, 40] x) => (y) { y = MatMul (x, w) }")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(scale * np.eye(40, dtype="f"), "w"))
        (tmp_path / folder).mkdir()
        onnx.save(proto, path := tmp_path / folder / "m.onnx", save_as_external_data=True, location="w.bin")
        return path

    one, same, other = save("one", 1), save("same", 1), save("other", 2)
    assert compare_runs(one, same).ok
    assert compare_runs(one, other).first == "y"
    assert compare_runs(one, onnx.load(one, load_external_data=False)).ok
    assert_rewrite_keeps_values(one, lambda copy: copy)


def test_the_assertion_takes_a_pass():
    def swap(proto):
        proto.graph.node[0].input.reverse()

    assert assert_rewrite_keeps_values(model("(float[n] a, float[n] b) => (y) { y = Add (a, b) }"), swap).runs >= 4
    with pytest.raises(AssertionError, match="output 'y' differs at n=1"):
        assert_rewrite_keeps_values(model("(float[n] a, float[n] b) => (y) { y = Div (a, b) }"), swap)


def test_no_batch_is_emptied_to_reach_a_goal_about_other_sizes():
    text = """(float[b, n] x, float[b, m] y) => (z) <int64[2] to = {0, -1}, int64 k = {3}> {
        first = Gather <axis = 1> (y, k)
        %s
    }"""
    result = pair(text, "z = Identity (x)", "z = Reshape (x, to)")
    assert result.ok and all(sizes["b"] for sizes in result.tried)
