import numpy as np
import pytest

from shapeutils import analyze, cross_check
from tests.graphs import check, model, problem

COMPUTED = """(float[N, 6] x, float[M] y) => (r) <int64[1] rest = {-1}> {
    m = Shape(y)  to = Concat<axis = 0>(m, rest)  r = Reshape(x, to)
}"""


def test_reshape_copies_at_zero_and_fills_in_minus_one():
    check("(float[N, 6] x) => (r) <int64[3] to = {0, -1, 2}> { r = Reshape(x, to) }", "float32[N, 3, 2]")


def test_a_computed_target_is_assumed_not_to_be_zero():
    analysis = check(COMPUTED, "float32[M, 6*N//M]", sizes=[{"N": 4, "M": 8}])
    assert [str(fact) for fact in analysis.assumptions] == ["M >= 1"]
    assert [str(fact) for fact in analysis.requirements] == ["6*N % M == 0"]


def test_a_computed_dim_cancels_against_several_of_the_source():
    text = """(float[N, M, C] x) => (r) <int64[1] rest = {-1}, int64[1] one = {1}, int64[6] pads = {0, 0, 0, 1, 0, 0}> {
        p = Pad(x, pads)  n = Shape<end = 1>(p)  m = Shape<start = 1, end = 2>(p)  both = Mul(n, m)
        to = Concat<axis = 0>(both, rest)  r = Reshape(p, to) }"""
    assert not check(text, "float32[M*N + M, C]").requirements


def test_nothing_is_assumed_under_which_the_elements_never_fill_the_target():
    text = """(float[N, 1] x) => (r) <int64[1] two = {2}, int64[2] rest = {4, -1}> {
        n = Shape<end = 1>(x)  half = Div(n, two)  to = Concat<axis = 0>(half, rest)  r = Reshape(x, to) }"""
    assert not analyze(model(text)).assumptions


def test_without_the_assumption_a_computed_zero_copies():
    analysis = check(COMPUTED, {}, sizes=[{"N": 4, "M": 0}, {"N": 4, "M": 8}], assume_nonempty=False)
    assert str(analysis.evaluate({"N": 4, "M": 0})["r"]) == "float32[4, 6]"
    assert not analysis.assumptions


def test_allowzero_needs_no_assumption():
    text = "(float[N] x, float[M] y) => (r) { m = Shape(y)  r = Reshape<allowzero = 1>(x, m) }"
    analysis = check(text, "float32[N]", sizes=[{"N": 0, "M": 0}])
    assert (analysis.assumptions, [str(fact) for fact in analysis.requirements]) == ([], ["N == M"])


def test_with_allowzero_a_minus_one_needs_a_multiple_or_a_zero():
    proto = model("""(float[N] x, float[M] w) => (r) <int64[1] rest = {-1}> {
        m = Shape(w)  to = Concat<axis = 0>(m, rest)  r = Reshape<allowzero = 1>(x, to) }""")
    analysis = analyze(proto, assume_nonempty=False)
    assert [bool(analysis.broken({"N": n, "M": m})) for n, m in [(6, 3), (0, 0), (5, 3)]] == [False, False, True]
    feeds = {"x": np.ones(5, np.float32), "w": np.ones(3, np.float32)}
    assert cross_check(proto, feeds, assume_nonempty=False).failed


def test_with_allowzero_the_runtime_takes_a_minus_one_next_to_a_zero():
    text = """(float[N, %s] x) => (r) <int64[1] rest = {-1}> {
        n = Shape<end = 1>(x)  to = Concat<axis = 0>(n, rest)  r = Reshape<allowzero = 1>(x, to) }"""
    analysis = check(text % "2, 3", "float32[N, 6]", sizes=[{"N": 0}])
    assert not analysis.requirements + analysis.assumptions
    assert [str(fact) for fact in check(text % "M", "float32[N, M]").assumptions] == ["N >= 1"]
    check(text % "M", "float32[N, ?]", sizes=[{"N": 0, "M": 0}], assume_nonempty=False)


def test_a_target_from_data_gives_only_the_rank():
    analysis = check(
        "(float[6] x, int64[2] to) => (r) { r = Reshape(x, to) }", "float32[?, ?]", feeds={"to": np.array([0, -1])}
    )
    assert {unknown.cause for unknown in analysis.unknowns} == {"data"}


def test_squeeze_without_axes_has_no_rank_if_a_dim_may_be_one():
    text = "(float[N, 1, 3] x, float[1, 3] y) => (r, s) { r = Squeeze(x)  s = Squeeze(y) }"
    check(text, ["float32[...]", "float32[3]"], sizes=[{"N": 1}, {"N": 2}])


def test_empty_squeeze_axes_are_ambiguous():
    check("(float[1, 3] x) => (r) <int64[0] none = {}> { r = Squeeze(x, none) }", "float32[...]")


def test_axes_serve_as_attribute_and_as_input():
    check(
        "(float[N, 1] x) => (r) { s = Squeeze<axes = [1]>(x)  r = Unsqueeze<axes = [-1, 0]>(s) }",
        "float32[1, N, 1]",
        opset=11,
    )
    check("(float[N] x) => (r) <int64[2] axes = {-1, 0}> { r = Unsqueeze(x, axes) }", "float32[1, N, 1]")


def test_flatten_transpose_and_tile():
    text = """(float[N, 3, W] x) => (f, t, r) <int64[3] times = {2, 0, 1}> {
        f = Flatten<axis = -1>(x)  t = Transpose<perm = [2, 0, 1]>(x)  r = Tile(x, times)
    }"""
    check(text, ["float32[3*N, W]", "float32[W, N, 3]", "float32[2*N, 0, W]"])


def test_expand_broadcasts_both_ways():
    text = "(float[N, 1] x, float[M, 3] y) => (r) { to = Shape(y)  r = Expand(x, to) }"
    check(text, "float32[broadcast(M, N), 3]", sizes=[{"N": 1, "M": 0}, {"N": 5, "M": 1}])


def test_blocks_of_space_need_multiples():
    text = "(float[N, 3, H, W] x) => (d, r) { d = SpaceToDepth<blocksize = 2>(x)  r = DepthToSpace<blocksize = 2>(d) }"
    analysis = check(text, ["float32[N, 12, H//2, W//2]", "float32[N, 3, H, W]"])
    assert [str(fact) for fact in analysis.requirements] == ["H % 2 == 0", "W % 2 == 0"]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("r = Transpose<perm = [0, 0]>(x)", "no permutation"),
        ("to = Constant<value_ints = [4, 2]>()  r = Reshape(x, to)", "6 elements cannot take a shape of 8"),
        ("to = Constant<value_ints = [-1, -1]>()  r = Reshape(x, to)", "more than one -1"),
        ("a = Constant<value_ints = [0]>()  r = Squeeze(x, a)", "differ, 2 and 1"),
        ("r = Flatten<axis = 3>(x)", "axis 3 is out of range"),
    ],
)
def test_bad_nodes(node, message):
    assert message in problem(f"(float[2, 3] x) => (r) {{ {node} }}")
