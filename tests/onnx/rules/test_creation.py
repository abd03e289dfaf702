import numpy as np
import pytest

from tests.graphs import check


@pytest.mark.parametrize(
    ("bounds", "expected"), [("<start = -2>", "H, W"), ("<start = -9, end = 1>", "N"), ("<start = 3, end = 1>", "")]
)
def test_shape_takes_a_slice(bounds, expected):
    check(f"(float[N, 3, H, W] x) => (r) {{ s = Shape{bounds}(x)  r = ConstantOfShape(s) }}", f"float32[{expected}]")


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Range(two, n, three)", "int64[N//3]"),
        ("Range(n, two, back)", "int64[max((N - 1)//2, 0)]"),
        ("Range(n, m, two)", "int64[max((M - N + 1)//2, 0)]"),
        ("Range(start, f, quarter)", "float32[4*N]"),
        ("Range(four, start, down)", "float32[3]"),
    ],
)
def test_range_rounds_up_and_stops_at_zero(node, expected):
    text = f"""(float[N] x, float[M] y) => (r) <int64 two = {{2}}, int64 three = {{3}}, int64 back = {{-2}},
        float start = {{0}}, float quarter = {{0.25}}, float four = {{4}}, float down = {{-1.5}}> {{
        n = Size(x)  m = Size(y)  f = Cast<to = 1>(n)  r = {node}
    }}"""
    check(text, expected, sizes=[{"N": 0, "M": 3}, {"N": 2, "M": 0}, {"N": 7, "M": 12}])


def test_all_uses_of_a_scalar_from_data_agree():
    text = """(int64 n) => (a, b) <int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}> {
        a = Range(zero, n, one)  s = Unsqueeze(n, axes)  b = ConstantOfShape(s)
    }"""
    analysis = check(text, ["int64[?]", "float32[?]"], feeds={"n": np.array(3)})
    assert analysis["a"].shape == analysis["b"].shape


def test_huge_tensors_are_never_built():
    text = """() => (a, b) <int64[1] s = {1099511627776}, int64 n = {1099511627776}, int64 zero = {0},
        int64 one = {1}> {
        a = ConstantOfShape<value = int64[1] {1}>(s)  b = Range(zero, n, one)
    }"""
    check(text, [f"int64[{2**40}]"] * 2, run=False)


def test_every_kind_of_constant():
    text = """() => (a, b, c) { a = Constant<value_float = 1.0>()  b = Constant<value_strings = ["x", "y"]>()
        c = Constant<value_ints = [1, 2, 3]>() }"""
    check(text, ["float32[]", "string[2]", "int64[3]"])


def test_a_range_in_steps_of_one_row():
    text = """(float[N, M] x) => (r) <int64 zero = {0}, int64 one = {1}> {
        all = Size(x)  s = Shape(x)  row = Gather(s, one)  r = Range(zero, all, row)
    }"""
    check(text, "int64[N]", sizes=[{"N": 0, "M": 2}, {"N": 3, "M": 1}, {"N": 2, "M": 5}])


def test_a_float_range_whose_bounds_differ_by_a_rounded_amount_is_ambiguous():
    """2.4 + 0.6 is 3 in float32, and just above it in float64."""
    text = """(float[N] x) => (r) <float first = {-0.6}, float last = {2.4}> {
        n = Size(x)  step = Cast<to = 1>(n)  r = Range(first, last, step) }"""
    (unknown,) = check(text, "float32[?]", sizes=[{"N": 1}, {"N": 3}]).unknowns
    assert unknown.cause == "ambiguous"
