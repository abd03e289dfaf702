import pytest

from shapeutils import ShapeError, make_inputs
from shapeutils.symbolic import parse_conditions
from shapeutils.symbolic.search import small_sizes
from tests.graphs import model


def fact(text):
    return [parse_conditions(option)[0] for option in text.split(" or ")]


def solved(*texts, seed=0, **fixed):
    facts = list(map(fact, texts))
    sizes = small_sizes(
        sorted({name for each in facts for option in each for name in option.names}), facts, fixed=fixed, seed=seed
    )
    assert all(any(option.holds(sizes) for option in each) for each in facts)
    return sizes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("texts", "largest"),
    [
        (["a == b + c"], 40),
        (["total == past + seq", "total <= 6"], 6),
        (["h % 32 == 0", "w % 32 == 0"], 128),
        (["n >= 400"], 420),
        (["n >= 16000"], 16020),
        (["n == 150528"], 150528),
        (["(h//16)*(w//16) == 196"], 3200),
        (["a*b == 7"], 7),
        (["a + b == 1"], 1),
        (["a*b*c == 1"], 1),
        (["a*b*c*d == 16"], 2),
        (["a*b*c*d*e == 6"], 6),
        (["a*b*c*d*e <= 3"], 3),
        (["a*b*c*d == 150528"], 20000),
        (["a*b == 1000003"], 1000003),
        (["a*b*c == 2*3*100003"], 100003),
        (["a*b == c*d*e", "c >= 7"], 500),
        (["7*n == 700021"], 100003),
        (["a == b + c", "c >= 300", "b % 50 == 0"], 500),
    ],
)
def test_sizes_meet_the_demands_and_stay_small(texts, largest, seed):
    assert max(solved(*texts, seed=seed).values()) <= largest


def test_free_sizes_differ_from_each_other_and_from_seed_to_seed():
    draws = [tuple(small_sizes(list("abcde"), [], seed=seed).values()) for seed in range(4)]
    assert all(len(set(draw)) == 5 and 2 <= min(draw) <= max(draw) < 20 for draw in draws)
    assert len(set(draws)) == 4


def test_a_broadcast_is_met_by_equal_sizes():
    sizes = solved("a == 1 or b == 1 or a == b", "b == 1 or c == 1 or b == c")
    assert sizes["a"] == sizes["b"] == sizes["c"] > 1


def test_a_long_chain_of_equalities():
    assert len(set(solved(*(f"n{7 * i % 60} == n{7 * (i + 1) % 60}" for i in range(59))).values())) == 1


def test_fixed_sizes_stay():
    sizes = solved("total == past + seq", past=10_000, seq=7)
    assert sizes == {"past": 10_000, "seq": 7, "total": 10_007}


def test_a_wish_gives_way_to_a_demand():
    assert small_sizes(["n"], [fact("n <= 50")], [[fact("n >= 50")], [fact("n >= 60")]]) == {"n": 50}


def test_a_wish_that_cannot_be_met_leaves_the_later_ones():
    assert small_sizes(["n"], [fact("n <= 50")], [[fact("n >= 60")], [fact("n >= 50")]]) == {"n": 50}


def test_impossible_demands_are_named():
    with pytest.raises(ShapeError, match=r"no sizes for a, b that meet .*; "):
        solved("a > b", "b > a")
    with pytest.raises(ShapeError, match="requires n <= 512, which fails"):
        solved("n <= 512", n=513)


def test_a_refusal_names_the_fixed_sizes():
    relu = model("(float[n] x) => (y) { y = Relu (x) }")
    with pytest.raises(ShapeError, match="requires n <= 512, which fails at n=513"):
        make_inputs(relu, {"n": 513}, assume=["n <= 512"])
