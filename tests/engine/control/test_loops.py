"""What is known of a carried value after the last trip, where no linear guess held inside the body."""

import pytest

from tests.graphs import check

PICKED = "r = Gather(x, i)  row = Unsqueeze(r, first)"
SLICED = "from = Unsqueeze(i, first)  to = Add(from, one)  row = Slice(x, from, to, first)"
STARTS = {"rows": "start = Identity(p)", "none": "start = Slice(x, first, first, first)"}
SIZES = [{"N": n, "K": k} for n, k in [(1, 2), (3, 1), (7, 3)]]


def loop(start, trips, step, end="y = Identity(last)"):
    return f"""(float[N, 3] x, float[K, 3] p) => (y)
        <int64 zero = {{0}}, int64 five = {{5}}, int64[1] first = {{0}}, int64[1] one = {{1}}, bool yes = {{1}}> {{
        s = Shape(x)  n = Gather(s, zero)  {start}
        last = Loop({trips}, yes, start) <body = g (int64 i, bool go, old) => (on, new) {{ on = Identity(go)  {step} }}>
        {end}
    }}"""


@pytest.mark.parametrize(
    ("start", "trips", "row", "expected"),
    [
        ("rows", "n", PICKED, "K + N"),
        ("rows", "n", SLICED, "K + N"),
        ("none", "n", SLICED, "N"),
        ("none", "five", SLICED, "min(N, 5)"),
        ("rows", "five", SLICED, "K + min(N, 5)"),
    ],
)
@pytest.mark.parametrize("in_a_sequence", [False, True])
def test_a_row_is_appended_on_each_trip(start, trips, row, expected, in_a_sequence):
    text = loop(STARTS[start], trips, f"{row}  new = Concat<axis = 0>(old, row)")
    if in_a_sequence:
        begin = "start = SequenceConstruct(p)" if start == "rows" else "start = SequenceEmpty()"
        text = loop(begin, trips, f"{row}  new = SequenceInsert(old, row)", "y = ConcatFromSequence<axis = 0>(last)")
    check(text, f"float32[{expected}, 3]", sizes=SIZES)


@pytest.mark.parametrize(
    ("trips", "step", "expected"),
    [
        ("five", "new = Relu(x)", "[N, 3]"),
        ("five", "new = ReduceSum<keepdims = 0>(x, first)", "[3]"),
        ("five", "new = Concat<axis = 0>(old, old)", "[?, 3]"),
        ("n", "new = ReduceSum<keepdims = 0>(x, first)", "[...]"),
        ("n", "new = Relu(x)", "[N*min(N, 1) + K - K*min(N, 1), 3]"),
    ],
)
def test_the_last_trip_gives_the_shape_if_there_is_one(trips, step, expected):
    check(loop(STARTS["rows"], trips, step), f"float32{expected}", sizes=[*SIZES, {"N": 0, "K": 2}])
