"""An input's dim may be a formula over other input dims."""

import pickle

import numpy as np
import pytest

from shapeutils import (
    BindingShapeError,
    ShapeError,
    ShapeTracker,
    analyze,
    bind,
    compare,
    compare_runs,
    cross_check,
    infer_shapes,
    make_inputs,
    parse_dim,
)
from shapeutils.passes import fold_sizes
from tests.graphs import model

n, k = parse_dim("n"), parse_dim("k")
JOINED = model("(float[m] mask, float[n] x) => (float[?] y) { y = Concat<axis = 0>(mask, x) }")
FORMULAS = [2 * n, n + 1, n - 2, (n + 1) // 2, n * n, parse_dim("min(n, 3)")]


def bound(feeds, inputs):
    """`bind` has no option `inputs`, so it gets the written file and the facts."""
    return bind(infer_shapes(JOINED, inputs=inputs), feeds, assume=map(str, analyze(JOINED, inputs=inputs).given))


def feeds(mask, x):
    return {"mask": np.ones(mask, np.float32), "x": np.ones(x, np.float32)}


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_runs_get_the_size_of_the_formula(formula):
    inputs = {"mask": [formula]}
    analysis = analyze(JOINED, inputs=inputs)
    assert (analysis.shape("mask"), analysis.shape("y")) == ((formula,), (formula + n,))
    for made in make_inputs(JOINED, inputs=inputs), make_inputs(JOINED, {"n": 7}, inputs=inputs):
        assert len(made["mask"]) == formula.evaluate({"n": len(made["x"])})
        assert bound(made, inputs).output_types["y"].shape == (len(made["mask"]) + len(made["x"]),)
    with pytest.raises(BindingShapeError, match="given fact"):
        bound(feeds(50, 4), inputs)
    report = cross_check(JOINED, inputs=inputs)
    assert report.runs and not (report.wrong or report.vague or report.skipped)


def test_a_rewrite_that_rests_on_the_formula():
    before = model("(float[m] mask, float[n] x) => (int64[1] y) { y = Shape(mask) }")
    after = model("(float[m] mask, float[n] x) => (int64[1] y) { s = Shape(x) y = Add(s, s) }")
    assert compare_runs(before, after, inputs={"mask": [2 * n]}).ok
    assert compare(before, after, inputs={"mask": [2 * n]}).ok
    assert not compare_runs(before, after, inputs={"mask": [2 * n + 1]}).ok


@pytest.mark.parametrize("formula", [2 * n, 2 * k + 1], ids=str)
def test_a_folded_model_gives_the_same_outputs(formula):
    before = model("(float[m] mask, float[n] x) => (int64[1] y) { a = Shape(mask) b = Shape(x) y = Sub(a, b) }")
    inputs = {"mask": [formula]}
    assert compare_runs(before, fold_sizes(before, inputs=inputs), inputs=inputs).ok


def test_a_name_that_only_a_formula_tells():
    inputs = {"mask": [2 * k + 1]}
    assert analyze(JOINED, inputs=inputs).shape("y") == (2 * k + n + 1,)
    assert len(make_inputs(JOINED, {"k": 5}, inputs=inputs)["mask"]) == 11
    binding = bound(feeds(7, 2), inputs)
    assert (binding.sizes["k"], binding.output_types["y"].shape) == (3, (9,))
    for length in 0, 6:
        with pytest.raises(BindingShapeError):
            bound(feeds(length, 2), inputs)
    report = cross_check(JOINED, inputs=inputs)
    assert report.runs and not (report.wrong or report.vague)
    assert cross_check(JOINED, feeds(6, 2), inputs=inputs).runs == []


def test_a_formula_that_tells_no_name_is_a_size_of_its_own():
    analysis = analyze(JOINED, inputs={"mask": [(k + 1) // 2]})
    assert analysis.shape("mask")[0].name == "(k + 1)//2" and not analysis.given


def test_other_options_apply_to_the_formula():
    def shape(formula, **options):
        return analyze(JOINED, inputs={"mask": [formula]}, **options).shape("mask")

    assert shape(2 * n, sizes={"n": 3}) == shape(2 * k, sizes={"k": 3}) == (6,)
    assert shape(2 * n, sizes={"n": "k"}) == (2 * k,)
    assert shape(2 * n, values={"x": [1.0, 2.0]}) == (4,)
    with pytest.raises(ShapeError, match="would be -1"):
        shape(n - 2, sizes={"n": 1})
    with pytest.raises(ShapeError, match="cannot be 3"):
        shape(2 * n, values={"x": [1.0], "mask": [1.0, 2.0, 3.0]})


def test_the_written_file_holds_a_name():
    written = infer_shapes(JOINED, inputs={"mask": [2 * n]})
    assert written.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "2*n"
    again = analyze(written)
    assert again.shape("y") == (parse_dim("'2*n' + n"),) and not again.problems
    assert analyze(written, assume=["'2*n' == 2*n"]).proves("'2*n' + n == 3*n")
    assert analyze(written, inputs={"mask": [2 * n]}).shape("y") == (3 * n,)


def test_a_tracker_keeps_a_formula_until_the_shape_is_set_again():
    tracker = ShapeTracker.empty()
    tracker.set_input("mask", [(n + 1) // 2], "float32")
    y = tracker.op("Neg", "mask")
    tracker.set_input("x", [n], "float32")
    tracker.set_input("mask", dtype="float64")
    tracker.annotate()
    assert tracker.shape(y) == pickle.loads(pickle.dumps(tracker)).shape(y) == ((n + 1) // 2,)
    with pytest.raises(KeyError), tracker.batch():
        tracker.set_input("mask", [3 * n])
        raise KeyError
    assert tracker.shape(y) == ((n + 1) // 2,)
    tracker.set_input("mask", ["m"])
    assert tracker.shape(y) == (parse_dim("m"),) and not tracker.given


def test_a_name_that_only_a_formula_tells_is_computed_at_run_time():
    tracker = ShapeTracker.empty()
    tracker.set_input("x", [2 * k], "float32")
    tracker.set_outputs([y := tracker.reshape("x", [k, 2]), tracker.emit_size(k + 1)])
    assert tracker.shape(y) == (k, 2)
    tracker.annotate()
    report = cross_check(tracker.model, inputs={"x": [2 * k]})
    assert report.runs and not (report.wrong or report.failed)
