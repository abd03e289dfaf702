import numpy as np
import onnxruntime
import pytest

from shapeutils import compare, infer_shapes
from shapeutils.passes import fold_sizes
from tests.graphs import model

MEASURED = "(float[N, 3] x) => (y) <%s a> { a = %s(x)  s = Shape(a)  y = ConstantOfShape(s) }"


def shape_of_a_run(proto):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": np.ones((2, 3), "f")})[0].shape


@pytest.mark.parametrize(
    ("op", "true", "false"), [("Relu", "float[N, 3]", "float[7, 3]"), ("NonZero", "int64[2, ?]", "int64[2, 4]")]
)
def test_a_number_that_the_runtime_believes(op, true, false):
    before, after = model(MEASURED % (true, op)), model(MEASURED % (false, op))
    assert shape_of_a_run(before) != shape_of_a_run(after)
    (found,) = compare(before, after).undecided
    assert "'a' is declared as" in found.reason
    assert compare(after, after).ok


@pytest.mark.parametrize("rewrite", [infer_shapes, fold_sizes])
def test_mending_a_number_that_the_runtime_believed(rewrite):
    before = model(MEASURED % ("float[7, 3]", "Relu"))
    assert shape_of_a_run(before) != shape_of_a_run(rewrite(before))
    assert compare(before, rewrite(before)).undecided


def test_a_new_shape_node_reads_an_old_false_number():
    before = model("(float[N, 3] x) => (y) <float[7, 3] a> { a = Relu(x)  y = Neg(a) }")
    assert compare(before, model(MEASURED % ("float[7, 3]", "Relu"))).undecided
    assert compare(before, infer_shapes(before)).ok


@pytest.mark.parametrize(
    ("annotations", "verdict"),
    [
        ("float[rows] a, float[twice] b", "equal"),
        ("float[rows] a, float[rows] b", "undecided"),
        ("float[N] b", "undecided"),
        ("float[N, 1] a", "undecided"),
        ("seq(float[N]) a", "differs"),
    ],
)
def test_names_ranks_and_kinds(annotations, verdict):
    text = "(float[N] x) => (y) <%s> { a = Relu(x)  b = Concat<axis = 0>(a, a)  y = Neg(b) }"
    assert compare(model(text % "float[N] a"), model(text % annotations)).outputs["y"].verdict == verdict


def test_a_false_number_in_a_branch():
    text = """(float[N] x, bool on) => (y) { y = If(on) <else_branch = e () => (q) { q = Neg(x) },
        then_branch = t () => (p) <float[%s] a> { a = Relu(x)  s = Shape(a)  p = ConstantOfShape(s) }> }"""
    assert compare(model(text % "N"), model(text % 7)).undecided


def test_a_number_that_the_original_enforced_is_true():
    before = model("(float[N] x) => (y) <int64[1] to = {4}> { a = Reshape(x, to)  y = Neg(a) }")
    assert compare(before, model("(float[N] x) => (y) <float[4] a> { a = Relu(x)  y = Neg(a) }")).ok
