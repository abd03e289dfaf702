import pytest

from shapeutils import analyze
from tests.graphs import model

HEAD = "(float[N, 4] x, float[M, 4] z, bool c) => (float[] y) <int64[2] row = {1, 4}, int64[1] zero = {0}>"


def analysis(nodes):
    return analyze(model(f"{HEAD} {{ {nodes} }}"))


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        ("y = Reshape(x, row)", "y = Identity(x)", {"y": True}),
        ("y = Reshape(x, row)", "s = Squeeze(x, zero) y = Unsqueeze(s, zero)", {}),
        ("y = Add(x, z)", "y = Identity(x)", {"y": False}),
        ("y = Add(x, z)", "y = Mul(x, z)", {}),
        ("i = NonZero(x) y = Reshape(i, row)", "i = NonZero(x) y = Identity(i)", {"y": True}),
        ("i = NonZero(x) y = Reshape(i, row)", "j = NonZero(z) i = NonZero(x) y = Reshape(i, row)", {}),
    ],
)
def test_lost_guards(before, after, lost):
    assert analysis(before).lost_guards(analysis(after)) == lost


def test_a_branch_that_cannot_run_is_a_guard():
    bad, good = "a () => (float[] p) { p = Squeeze(row, zero) }", "b () => (float[] q) { q = Neg(x) }"
    before = analysis(f"y = If(c) <then_branch = {bad}, else_branch = {good}>")
    assert before.failing_subgraphs == [(("y", "then_branch"),)]
    assert before.lost_guards(analysis("y = Neg(x)")) == {"y": True}


def test_the_node_that_rules_out_a_branch_of_another_rank_is_a_guard():
    squeezed = """n = Shape<end = 1>(x)  one = Constant<value_ints = [1]>()  is_one = Equal(n, one)
        v = If(is_one) <then_branch = a () => (p) { p = Squeeze(x, zero) }, else_branch = b () => (q) { q = Neg(x) }>"""
    before = analysis(squeezed + " y = Transpose<perm = [0]>(v)")
    assert before.lost_guards(analysis(squeezed + " y = Identity(v)")) == {"v": True, "y": True}


def test_float_limits():
    assert [*map(str, analysis("s = Shape(x) y = Cast<to = 1>(s)").float_limits)] == ["N <= 16777216"]
