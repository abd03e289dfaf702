"""Branches that cannot run, what branches and loop bodies demand, and what may be assumed in them."""

import numpy as np
import pytest

from shapeutils import analyze, cross_check, parse_dim
from shapeutils.symbolic.growth import has_remainder, is_ordinarily_positive
from tests.graphs import check, model

END = "int64[1] end = {9223372036854775807}"


def texts(constraints):
    return [*map(str, constraints)]


def either(condition, then="MatMul (x, w6)", otherwise="MatMul (x, w3)"):
    return f"""(float[b, n] x, bool wide, float[6, 2] w6, float[3, 2] w3) => (y) <int64[1] four = {{4}}> {{
        rows = Shape <end = 1> (x)
        many = Greater (rows, four)
        y = If ({condition}) <
            then_branch = t () => (p) {{ p = {then} }},
            else_branch = e () => (q) {{ q = {otherwise} }}>
    }}"""


def test_a_branch_that_cannot_run_is_dropped():
    check(either("wide"), "float32[b, 2]", assume=["n == 6"], feeds={"wide": np.array(True)})
    analysis = check(either("many"), "float32[b, 2]", assume=["n == 6"])
    assert texts(analysis.requirements) == ["b >= 5"]


def test_the_facts_of_the_only_branch_hold_outside():
    analysis = analyze(model(either("wide", otherwise="MatMul (w6, w3)")))
    assert (analysis.shape("x")[1], texts(analysis.requirements), analysis.problems) == (6, ["n == 6"], [])


def test_a_model_is_at_fault_if_neither_branch_can_run():
    analysis = analyze(model(either("wide")), inputs={"x": ["b", 5]})
    assert [(problem.kind, problem.node) for problem in analysis.problems] == [
        ("contradiction", "p"),
        ("contradiction", "q"),
    ]


def test_a_malformed_node_counts_in_a_dead_branch_too():
    analysis = analyze(model(either("wide", otherwise="Relu (nothing, x)")), values={"wide": True})
    assert "invalid" in [problem.kind for problem in analysis.problems]


def test_a_demand_holds_under_the_condition_of_its_branch():
    by_size = check(either("many"), "float32[b, 2]", sizes=[{"b": 5}, {"b": 2}])
    assert [not by_size.broken({"b": b, "n": n}) for b in (4, 5) for n in (3, 6)] == [True, False, False, True]
    by_data = analyze(model(either("wide")))
    assert by_data.requirements == []
    assert texts(by_data.branch_requirements) == ["n == 6, when 'wide' is true", "n == 3, when 'wide' is false"]


def test_what_both_branches_demand_is_lifted():
    analysis = check(either("wide", otherwise="Gemm (x, w6)"), {"y": "float32[b, 2]"})
    assert (texts(analysis.requirements), analysis.branch_requirements) == (["n == 6"], [])
    assert analysis.shape("x")[1] == 6


def test_a_loop_body_demands_something_only_if_there_is_a_trip():
    proto = model("""(float[t] steps, float[b, n] x, float[6, 2] w) => (y) {
        trips = Size (steps)
        y = Loop (trips, "") <body = l (int64 i, bool c) => (go, total) {
            go = Identity (c)  p = MatMul (x, w)  total = ReduceSum <keepdims = 0> (p) }>
    }""")
    analysis = analyze(proto)
    assert [not analysis.broken({"t": t, "n": n}) for t in (0, 1) for n in (5, 6)] == [True, True, False, True]
    assert cross_check(proto).ok


SQUEEZE = """last = Shape <start = 2> (x)
    is_one = Equal (last, one)
    s = If (is_one) <
        then_branch = t () => (p) { p = Squeeze (x, two) },
        else_branch = e () => (q) { q = Identity (x) }>"""
GIVEN = "(float[b, 8, t] x, float[8, 4] w, bool c) => (y) <int64[1] one = {1}, int64[1] two = {2}>"


def test_a_later_node_decides_the_rank_after_a_squeeze():
    analysis = check(f"{GIVEN} {{ {SQUEEZE}  y = Gemm (s, w) }}", {"y": "float32[b, 4]", "s": "float32[b, 8]"})
    assert [(str(found), found.node) for found in analysis.requirements] == [("t == 1", "s")]
    check(f"{GIVEN} {{ {SQUEEZE}  y = Relu (s) }}", "float32[...]")


def test_it_does_so_inside_a_branch():
    inner = f"then_branch = a () => (u) {{ {SQUEEZE}  u = Gemm (s, w) }}"
    analysis = analyze(model(f"{GIVEN} {{ y = If (c) <{inner}, else_branch = b () => (v) {{ v = Identity (w) }}> }}"))
    assert str(analysis["u"]) == "float32[b, 4]"
    assert (analysis.requirements, texts(analysis.branch_requirements)) == ([], ["t == 1, when 'c' is true"])


@pytest.mark.parametrize(
    "text",
    [
        "n % 8",
        "b*((n + 1) % 8)",
        "min(-n % 4, m)",
        "n % m",
        "max(n*m//2 - 4*((n*m + 6)//8) + 3, 0)",
        "(n + 7)//8 - n//8",
        "n//4 % 2",
        "n - 4*min(max(-(n//2), n - 3), n//4)",
        "max((m + 7*(n % 4))//2 - 1, 0)",
    ],
)
def test_a_remainder_is_known_for_one(text):
    assert has_remainder(parse_dim(text))


@pytest.mark.parametrize("text", ["n", "n//8", "n - n//2", "b*(n + -n % 8)", "max(n - m, 0)", "n//m"])
def test_a_growing_size_is_no_remainder(text):
    assert not has_remainder(parse_dim(text))


@pytest.mark.parametrize("text", ["n", "n//8", "max(n - m, 0)", "n//m", "max(n - 500, 0)"])
def test_a_size_that_large_inputs_can_make_positive_is_ordinary(text):
    assert is_ordinarily_positive(parse_dim(text))


@pytest.mark.parametrize("text", ["n % 8", "max(8 - n, 0)", "max(3 - n*m, 0)", "2//(n + 1)", "1 - min(n, 1)"])
def test_a_size_that_large_inputs_make_zero_is_not(text):
    assert not is_ordinarily_positive(parse_dim(text))


def test_no_remainder_is_assumed():
    text = f"""(float[n] x) => (y) <{END}, int64[1] eight = {{8}}> {{
        size = Shape (x)  rest = Mod (size, eight)  start = Neg (rest)  y = Slice (x, start, end) }}"""
    analysis = analyze(model(text))
    assert analysis.assumptions == []
    assert [analysis.evaluate({"n": n})["y"].shape for n in (16, 19)] == [(16,), (3,)]


def test_assumptions_that_exclude_each_other_are_not_made():
    tails = " ".join(
        f"d{i} = Sub ({a}, {b})  r{i} = Relu (d{i})  s{i} = Neg (r{i})  y{i} = Slice (x, s{i}, end)"
        for i, (a, b) in enumerate(["ab", "ba"])
    )
    proto = model(f"(float[n] x, float[m] z) => (y0, y1) <{END}> {{ a = Shape (x)  b = Shape (z)  {tails} }}")
    assert analyze(proto).assumptions == []


@pytest.mark.parametrize(
    ("first", "step"), [("empty", "Concat <axis = 0> (held, one)"), ("three", "Slice (held, second, end)")]
)
def test_nothing_is_assumed_that_the_first_or_last_trip_breaks(first, step):
    proto = model(f"""(float[n] x) => (y, totals)
        <{END}, int64 trips = {{4}}, float[0] empty = {{}}, float[1] one = {{1}}, float[3] three = {{1, 2, 3}},
         int64[1] second = {{1}}> {{
        y, totals = Loop (trips, "", {first}) <body = l (int64 i, bool c, float[?] held) => (go, next, total) {{
            go = Identity (c)  size = Shape (held)  start = Neg (size)  tail = Slice (x, start, end)
            next = {step}  total = Size (tail) }}>
    }}""")
    assert analyze(proto).assumptions == []
    assert cross_check(proto).ok


@pytest.mark.parametrize(
    "nodes",
    [
        """y = Loop ("", some) <body = l (int64 i, bool c) => (go, o) {
            q = Div (a, b)  go = Less (i, q)  o = Identity (i) }>""",
        """none = SequenceEmpty <dtype = 7> ()
        y = Loop (b, "", none) <body = l (int64 i, bool c, seq(int64[?]) items) => (go, more) {
            go = Identity (c)  q = Div (a, b)  r = Range (zero, q, one)  more = SequenceInsert (items, r) }>""",
        """y = If (some) <
            then_branch = t () => (p) { q = Div (a, b)  r = Range (zero, q, one)  p = SequenceConstruct (r) },
            else_branch = e () => (none) { none = SequenceEmpty <dtype = 7> () }>""",
    ],
    ids=["count of trips", "items from a loop", "items from a branch"],
)
def test_no_division_leaks_out_of_a_body_that_may_not_run(nodes):
    proto = model(f"""(float[n] x, float[k] z) => (y) <int64 zero = {{0}}, int64 one = {{1}}> {{
        a = Size (x)  b = Size (z)  some = Greater (b, zero)  {nodes} }}""")
    analysis = analyze(proto, assume_nonempty=False)
    assert not analysis.problems
    assert "//" not in str(analysis.evaluate({"n": 6, "k": 0})["y"])


def test_no_difference_is_assumed_that_only_an_empty_tensor_meets():
    proto = model(f"""(float[n] x, float[m] z) => (y) <{END}, int64[1] three = {{3}}> {{
        count = Shape (x)  start = Neg (count)  tail = Slice (z, start, end)  size = Shape (tail)
        third = Div (size, three)  rest = Sub (size, third)  parts = Concat <axis = 0> (rest, third)
        pieces = SplitToSequence (tail, parts)  y = ConcatFromSequence <axis = -1, new_axis = 1> (pieces) }}""")
    assert all(assumption.op != "ConcatFromSequence" for assumption in analyze(proto).assumptions)


def test_no_half_is_assumed_that_cannot_fill_a_reshape():
    proto = model("""(float[n] x) => (y) <int64[1] two = {2}, int64[1] four = {4}> {
        size = Shape (x)  half = Div (size, two)  to = Concat <axis = 0> (half, four)  y = Reshape (x, to) }""")
    assert analyze(proto).assumptions == []


@pytest.mark.parametrize("spare", ["Sub (size, three)", "Div (size, three)", "Sub (size, other)"])
def test_no_trip_is_assumed_of_a_loop_whose_body_cannot_run_then(spare):
    proto = model(f"""(float[n] x, float[m] w, float[3] row, float[4] four) => (sums) <int64[1] three = {{3}}> {{
        size = Shape (x)  other = Shape (w)  spare = {spare}  trips = Squeeze (spare)
        sums = Loop (trips, "") <body = l (int64 i, bool c) => (go, sum) {{ go = Identity (c)
            sum = Add (x, row)  second = Add (x, four)  third = Add (w, row) }}> }}""")
    assert analyze(proto).assumptions == []


def test_nothing_is_assumed_that_a_requirement_rules_out():
    proto = model("""(float[n, 2] x) => (y) <int64[1] three = {3}> {
        size = Shape <end = 1> (x)  third = Div (size, three)  rest = Sub (size, third)
        parts = Concat <axis = 0> (rest, third)
        a, b = Split (x, parts)  y = Concat <axis = 1> (a, b) }""")
    analysis = analyze(proto)
    assert analysis.assumptions == []
    assert not analysis.broken({"n": 2})
