"""An assumption is one that ordinary inputs meet."""

import pytest

from shapeutils import analyze
from tests.graphs import model

CONSTANTS = "<int64[1] zero = {0}, int64[1] two = {2}, int64[1] end = {9223372036854775807}>"
TAIL = "start = Neg(k)  tail = Slice(other, start, end)"
"""`other[-k:]`, which assumes that k is not zero."""


def assumptions(nodes):
    text = f"(float[N] x, float[M] other, float[2] pair) => (tail) {CONSTANTS} {{ n = Shape(x)  {nodes} }}"
    return [*map(str, analyze(model(text)).assumptions)]


@pytest.mark.parametrize(
    ("size", "assumed", "demand"),
    [
        ("four = Add(two, two)  k = Div(n, four)", "N >= 4", "both = Add(x, pair)"),
        ("k = Div(n, two)", "N >= 2", "half = Slice(x, zero, k)  dot = MatMul(half, x)"),
    ],
)
def test_nothing_is_assumed_that_a_requirement_rules_out(size, assumed, demand):
    assert assumptions(f"{size}  {TAIL}") == [assumed]
    assert assumptions(f"{size}  {TAIL}  {demand}") == []


def test_nothing_is_assumed_of_a_long_formula_of_cases():
    steps = "m = Shape(other)  a = Min(n, m)  b = Max(n, m)  c = Mul(a, b)  d = Add(c, a)  e = Mul(d, b)  k = Add(e, d)"
    assert assumptions(f"{steps}  {TAIL}") == []


def test_no_assumption_stands_that_leads_to_facts_which_the_first_trip_breaks():
    """If the pool's output is not empty, it needs a length of 2 or more. The first trip has a length of 1."""
    proto = model(
        """(float[1, N, 1] x, int64 trips, bool more) => (y) { y = Loop (trips, more, x) <
        body = b (int64 i, bool go, float[] s) => (bool[] on, float[] pooled) {
            on = Identity (more)  pooled = LpPool <kernel_shape = [4], strides = [2]> (s) }> }""",
        opset=10,
    )
    analysis = analyze(proto)
    assert (analysis.assumptions, analysis.problems) == ([], [])


def test_no_assumption_stands_that_the_first_trip_breaks_in_a_product():
    """The length is 1 + trip*(M + 1), and the padded vector gives the trip number another name."""
    proto = model(
        """(float[1, 1, 1] x, float[1, 1, M] more, float[0] empty, int64 trips, bool go) => (y, z) {
        y, z = Loop (trips, go, x, empty) <
        body = b (int64 i, bool going, float[] s, float[] t) => (bool[] on, float[] longer, float[] padded) {
            on = Identity (go)  pooled = LpPool <kernel_shape = [4], strides = [2]> (s)
            longer = Concat <axis = 2> (s, more, x)  padded = Pad <pads = [9, 0]> (t) }> }""",
        opset=10,
    )
    analysis = analyze(proto)
    assert "LpPool" not in [assumption.op for assumption in analysis.assumptions]
    assert analysis.problems == []
