"""Requirements in a form that a person can use, and the sizes nearest to some that break them."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeutils import Constraint, ShapeError, analyze
from shapeutils.analysis.allowed import allowed_sizes
from shapeutils.analysis.analysis import result_of
from shapeutils.symbolic import parse_conditions
from shapeutils.symbolic.search import nearest_sizes
from tests.graphs import model

PYRAMID = model("""(float[b, 1, h] x) => (y) <float[1, 1, 3] w = {1, 1, 1}, float[3] twice = {1, 1, 2}> {
    half = Conv <strides = [2], pads = [1, 1]> (x, w)
    quarter = Conv <strides = [2], pads = [1, 1]> (half, w)
    up = Resize (quarter, "", twice)
    y = Concat <axis = 1> (up, half)
}""")


def constraints(*texts):
    return [Constraint(tuple(parse_conditions(part)[0] for part in text.split(" or "))) for text in texts]


def allowed(*texts):
    return allowed_sizes(["n", "m"], [], constraints(*texts), [])["n"]


@pytest.mark.parametrize(
    ("texts", "summary"),
    [
        (["2*((n + 31)//32) == (n + 15)//16", "4*((n + 31)//32) == (n + 7)//8"], "n % 32 in {0, 25..31}"),
        (["n % 4 == 0", "n % 6 == 0", "n >= 20"], "n >= 24 and n % 12 == 0"),
        (["n >= 1", "n <= 448"], "1 <= n <= 448"),
        (["n <= 8192", "n % 2 == 1"], "n <= 8191 and n % 2 == 1"),
        (["n == 3 or n == 1"], "n in {1, 3}"),
        (["(n//16)*(n//16) == 196"], "224 <= n <= 239"),
        (["2*((n + 7)//8) == (n + 3)//4 or (n + 3)//4 == 1"], "n >= 5 and n % 8 in {0, 5..7}, or n in {0..4}"),
    ],
)
def test_the_conditions_on_one_size_become_a_range_and_remainders(texts, summary):
    assert str(allowed(*texts)) == summary


def test_a_long_period_is_left_as_it_is():
    assert not allowed("n % 4099 == 0").summarizes


def test_bounds_follow_from_conditions_on_several_sizes():
    found = allowed("n + m <= 100", "m >= 1", "n >= 2")
    assert (found.least, found.greatest) == (2, 99)


sides = st.builds(
    "{}*((n + {})//{}) + {}".format,
    st.integers(0, 4),
    st.integers(0, 7),
    st.sampled_from([1, 2, 3, 4, 8]),
    st.integers(0, 40),
)
clamped = sides | st.builds("min({}, {})".format, sides, st.integers(0, 50))
conditions = st.builds("{} {} {}".format, clamped, st.sampled_from(["==", ">=", "!="]), sides)
clauses = st.lists(conditions, min_size=1, max_size=2).map(" or ".join)


@settings(max_examples=150)
@given(st.lists(clauses, min_size=1, max_size=2))
def test_a_summary_admits_just_the_sizes_that_its_requirements_do(texts):
    found = allowed(*texts)
    (low, high), summarized = found.span, found.summarizes
    for n in range(400) if summarized else ():
        in_span = low <= n and (high is None or n <= high) and n % found.modulus in found.remainders
        assert (in_span or n in found.also) == all(c.holds({"n": n}) for c in summarized), (n, str(found))


@pytest.mark.parametrize(
    ("texts", "sizes", "nearest"),
    [
        (["n <= 448"], {"n": 10**9, "m": 5}, {"n": 448, "m": 5}),
        (["n % 32 == 0"], {"n": 3}, {"n": 32}),
        (["n + m <= 8192"], {"n": 9000, "m": 1}, {"n": 8191, "m": 1}),
        (["n + m <= 8192"], {"n": 9000}, {"n": 8192}),
        (["n*m == 221"], {"n": 15, "m": 16}, {"n": 13, "m": 17}),
        (["n == m", "m % 8 == 0"], {"n": 17, "m": 18}, {"n": 16, "m": 16}),
        (["n <= 0"], {"n": 4}, {"n": 0}),
        (["n % 2 == 0", "n % 4 == 1"], {"n": 4}, None),
    ],
)
def test_nearest_sizes(texts, sizes, nearest):
    assert nearest_sizes(sizes, [c._options for c in constraints(*texts)], []) == nearest


def test_a_model_names_what_is_broken_and_what_would_work():
    analysis = analyze(PYRAMID)
    assert str(result_of(analysis).allowed["h"]) == "h >= 3 and h % 4 in {0, 3}"
    assert [requirement.node for requirement in analysis.broken({"h": 9})] == ["y"]
    assert analysis.broken({"h": 8}) == analysis.broken({"b": 3}) == []
    assert analysis.nearest_sizes({"b": 2, "h": 9}) == {"b": 2, "h": 8}
    assert analysis.nearest_sizes({"h": 8}) == {"h": 8}
    assert analyze(PYRAMID, assume=["h % 32 == 0"]).nearest_sizes({"h": 9}) == {"h": 32}


def test_bad_sizes_are_refused():
    analysis = analyze(PYRAMID)
    cases = [({"hh": 1}, "did you mean 'h'"), ({"h": -1}, "integer >= 0"), ([3], "dict by name")]
    for ask, (sizes, message) in itertools.product([analysis.broken, analysis.nearest_sizes], cases):
        with pytest.raises(ShapeError, match=message):
            ask(sizes)


def test_the_node_that_pins_a_dim_is_named():
    analysis = analyze(
        model("""(float[batch, 4] x) => (y) <int64[1] flat = {16}> {
            column = Transpose (x)
            rows = Einsum <equation = "ai,bj->abij"> (x, x)
            y = Reshape (rows, flat)
        }""")
    )
    assert [*map(str, analysis.requirements)] == ["batch == 1"]
    assert "node 'y' (Reshape) requires batch == 1" in str(analysis.explain("column"))


def test_a_limit_shows_through_a_size_that_is_left_out():
    analysis = analyze(
        model("""(float[seq] x, float[total] mask, float[8] table) => (y) <int64 zero = {0}, int64 one = {1}> {
            n = Size (x)  m = Size (mask)  few = Range (zero, n, one)  all = Range (zero, m, one)
            some = Gather (mask, few)  y = Gather (table, all)
        }""")
    )
    assert [*map(str, analysis.broken({"seq": 9}))] == ["total <= 8"]
    assert analysis.broken({"seq": 8}) == []
    assert analysis.nearest_sizes({"seq": 90}) == {"seq": 8}
