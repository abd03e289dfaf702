import numpy as np
import pytest

from shapeutils import analyze, cross_check
from tests.graphs import check, model, problem

SIZES = [{"N": n} for n in (0, 1, 3, 5, 8, 10)]


def sized(body, constants=""):
    """A model whose output is as long as the `size` that `body` computes from `n`."""
    return f"""(float[N] x) => (r) <int64[1] one = {{1}}, int64[1] three = {{3}}, int64[1] four = {{4}} {constants}> {{
        n = Shape(x)  {body}  r = ConstantOfShape(size)
    }}"""


def test_either_symbol_may_be_the_one():
    text = "(float[N, 1] x, float[M, 3] y, float[K] z) => (a, b, c) { a = Add(x, y)  b = Mul(y, z)  c = Relu(z) }"
    sizes = [{"N": 1, "M": 0, "K": 1}, {"N": 5, "M": 1, "K": 3}]
    check(text, ["float32[broadcast(M, N), 3]", "float32[M, 3]", "float32[K]"], sizes=sizes)


def test_a_clamped_size_broadcasts_only_if_it_is_not_clamped():
    text = """(float[N] x, float[512] table) => (r) <int64[1] zero = {0}> {
        n = Shape(x)  head = Slice(table, zero, n)  r = Add(x, head)
    }"""
    assert [str(fact) for fact in check(text, "float32[N]").requirements] == ["N <= 512"]


def test_dims_that_do_not_broadcast():
    assert "dims 2 and 3 do not broadcast" in problem("(float[2] a, float[3] b) => (r) { r = Add(a, b) }")


def test_old_broadcasting_keeps_the_first_shape():
    text = "(float[N, 3, W] a, float[3] b) => (r) { r = Add<broadcast = 1, axis = 1>(a, b) }"
    check(text, "float32[N, 3, W]", opset=6, run=False)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("m = Neg(n)  q = Div(m, three)  size = Neg(q)", "N//3"),
        ("m = Neg(n)  gap = Mod(m, four)  size = Add(n, gap)", "4*((N + 3)//4)"),
        ("m = Neg(n)  rest = Mod<fmod = 1>(m, four)  size = Add(rest, four)", "4 - N % 4"),
        ("c = Less(n, three)  size = Where(c, three, n)", "max(N, 3)"),
        ("m = Neg(one)  c = Equal(n, m)  size = Where(c, one, n)", "N"),
        ("size = Clip(n, low, high)", "min(max(N, 2), 6)"),
        ("i = Cast<to = 6>(n)  j = Mul(i, i)  size = Cast<to = 7>(j)", "N*N"),
        ("f = Cast<to = 1>(n)  g = Div(f, third)  h = Ceil(g)  size = Cast<to = 7>(h)", "(N + 2)//3"),
        ("f = Cast<to = 1>(n)  g = Mul(f, half)  size = Cast<to = 7>(g)", "N//2"),
        ("f = Cast<to = 1>(n)  g = Mul(f, odd)  size = Cast<to = 7>(g)", "?"),
        ("f = Cast<to = 11>(n)  k = Cast<to = 11>(odd)  g = Mul(f, k)  size = Cast<to = 7>(g)", "?"),
        ("f = Cast<to = 1>(n)  g = Mul(f, half)  h = Round(g)  size = Cast<to = 7>(h)", "(N + 1)//4 + (N + 2)//4"),
        ("m = Mul(n, n)  f = Cast<to = 1>(m)  g = Sqrt(f)  size = Cast<to = 7>(g)", "N"),
        ("m = Mul(n, n)  f = Cast<to = 1>(m)  g = Pow(f, half)  size = Cast<to = 7>(g)", "N"),
        ("f = Cast<to = 1>(four)  g = Pow(f, half)  size = Cast<to = 7>(g)", "2"),
        ("f = Cast<to = 1>(n)  g = Div(f, third)  h = Mul(g, third)  size = Cast<to = 7>(h)", "?"),
        ("b = Cast<to = 9>(n)  size = Cast<to = 7>(b)", "min(N, 1)"),
        ("b = Cast<to = 3>(n)  size = Cast<to = 7>(b)", "?"),
    ],
)
def test_sizes_computed_from_sizes(body, expected):
    constants = ", float third = {3}, float half = {0.5}, float odd = {0.7}, int64 low = {2}, int64 high = {6}"
    check(sized(body, constants), f"float32[{expected}]", sizes=SIZES)


def test_a_size_that_we_lose_track_of_is_a_gap():
    analysis = check(sized("f = Cast<to = 1>(n)  g = Sqrt(f)  size = Cast<to = 7>(g)"), "float32[?]")
    assert [unknown.cause for unknown in analysis.unknowns] == ["gap"]


def test_a_choice_between_sizes_divides_by_nothing_that_is_zero_in_the_other_case():
    proto = model("""(float[A] a, float[B] b, float[C] c) => (y) {
        na = Shape(a)  nb = Shape(b)  nc = Shape(c)  same = Equal(na, nb)
        part = Div(nc, nb)  y = Where(same, na, part) }""")
    for sizes in (0, 2, 6), (2, 2, 6), (3, 2, 6):
        feeds = {name: np.ones(size, np.float32) for name, size in zip("abc", sizes)}
        report = cross_check(proto, feeds, assume_nonempty=False)
        assert report.runs and not report.wrong


def test_a_float_that_an_invalid_where_chooses_is_no_size():
    analysis = analyze(
        model("""() => (y) <bool[1] no = {0}, int64[1] two = {2}, float[1] three = {3}> {
            n = Where(no, two, three)  y = ConstantOfShape(n) }""")
    )
    assert (str(analysis["y"]), [problem.kind for problem in analysis.problems]) == ("float32[unk_0]", ["invalid"])
