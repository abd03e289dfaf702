import numpy as np
import pytest

from shapeutils import analyze
from tests.graphs import check, model, problem

SIZES = [{"N": n} for n in (1, 2, 5)]


def branches(condition, then, otherwise, inputs="float[N, 4] x, float[M, 4] y"):
    return f"""(bool c, {inputs}) => (r) <int64 three = {{3}}, int64 zero = {{0}}> {{
        s = Shape(x)  n = Gather(s, zero)  {condition}
        r = If(k) <then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>
    }}"""


def loop(header, body, outputs="r", carried=""):
    return f"""(float[N, 3] x, float[1, 3] row, int64 stop) => ({outputs}) <int64 zero = {{0}}, int64 one = {{1}},
        int64 five = {{5}}, bool yes = {{1}}> {{
        s = Shape(x)  n = Gather(s, zero)
        {outputs} = Loop({header}) <body = g (int64 i, bool go {carried}) => (on, o) {{ {body} }}>
    }}"""


@pytest.mark.parametrize(
    ("condition", "then", "otherwise", "expected"),
    [
        ("k = Not(c)", "a = Concat<axis = 0>(x, y)", "b = Concat<axis = 0>(y, x)", "[M + N, 4]"),
        ("k = Not(c)", "a = Relu(x)", "b = Concat<axis = 1>(x, x)", "[N, ?]"),
        ("k = Not(c)", "a = Relu(x)", "b = ReduceSum<keepdims = 0>(x)", "[...]"),
        ("k = Less(n, zero)", "a = Relu(x)", "b = Transpose(y)", "[4, M]"),
        (
            "k = Less(n, three)",
            "a = Relu(x)",
            "to = Constant<value_ints = [3, 4]>()  b = ConstantOfShape(to)",
            "[min(N, 3), 4]",
        ),
    ],
)
def test_if_states_what_holds_after_either_branch(condition, then, otherwise, expected):
    check(branches(condition, then, otherwise), f"float32{expected}")


def test_what_a_branch_learns_stays_there():
    squeezed = "axes = Constant<value_ints = [0]>()  q = Squeeze(x, axes)  a = Unsqueeze(q, axes)"
    analysis = check(branches("k = Not(c)", squeezed, "b = Relu(x)"), "float32[N, 4]", sizes=[{"N": 1, "M": 1}])
    assert str(analysis["a"]) == "float32[1, 4]"
    assert not analysis.requirements


def test_flatten_gives_a_rank_back_after_branches_of_two_ranks():
    text = branches("k = Not(c)", "a = Relu(x)", "b = ReduceSum<keepdims = 0>(x)").replace("(r)", "(f)")
    check(text[: text.rindex("}")] + "f = Flatten<axis = 0>(r) }", "float32[1, ?]")


def test_branches_of_two_dtypes():
    assert "dtypes differ" in problem(branches("k = Not(c)", "a = Relu(x)", "b = Shape(x)"))


def test_a_loop_that_cannot_stop_early_runs_to_its_limit():
    analysis = check(loop("n, yes", "on = Identity(go)  o = Gather(x, i)"), "float32[N, 3]", sizes=SIZES)
    assert [str(fact) for fact in analysis.assumptions] == ["N >= 1"]


def test_a_loop_of_no_trips_has_no_shape_without_the_assumption():
    check(loop("n, yes", "on = Identity(go)  o = Relu(x)"), "float32[...]", sizes=[{"N": 0}], assume_nonempty=False)


@pytest.mark.parametrize(("header", "cause"), [("five, yes", "data"), ('five, ""', "ambiguous")])
def test_a_limit_is_only_a_bound_if_the_body_can_stop(header, cause):
    analysis = check(loop(header, "on = Less(i, stop)  o = Relu(x)"), "float32[?, N, 3]", feeds={"stop": np.array(2)})
    assert [unknown.cause for unknown in analysis.unknowns] == [cause]


def test_a_counted_while_loop_has_a_formula():
    check(loop('"", yes', "j = Add(i, one)  on = Less(j, n)  o = Relu(row)"), "float32[max(N, 1), 1, 3]", sizes=SIZES)


@pytest.mark.parametrize(
    ("header", "step", "expected"),
    [
        ("stop, yes, x", "Neg(p)", "N, 3"),
        ("stop, yes, x", "Concat<axis = 0>(p, row)", "?, 3"),
        ("five, yes, x", "Concat<axis = 0>(p, row)", "N + 5, 3"),
        ("n, yes, row", "Concat<axis = 0>(p, x)", "N*N + 1, 3"),
        ("five, yes, x", "Concat<axis = 0>(p, p)", "?, 3"),
        ("five, yes, x", "Transpose(p)", "?, ?"),
        ("stop, yes, x", "ReduceSum<keepdims = 0>(p)", "..."),
    ],
)
def test_carried_values(header, step, expected):
    text = loop(header, f"on = Identity(go)  o = {step}", carried=", p")
    for stop in (0, 3):
        check(text, f"float32[{expected}]", feeds={"stop": np.array(stop)})


def test_a_sequence_built_in_a_loop():
    text = """(float[N, 3] x) => (r) <int64 zero = {0}, bool yes = {1}> {
        s = Shape(x)  n = Gather(s, zero)  empty = SequenceEmpty()
        rows = Loop(n, yes, empty) <body = g (int64 i, bool go, p) => (on, q) {
            on = Identity(go)  row = Gather(x, i)  q = SequenceInsert(p, row)
        }>
        r = ConcatFromSequence<axis = 0>(rows)
    }"""
    check(text, "float32[3*N]", sizes=SIZES)


def test_scan_reads_and_stacks_along_any_axis():
    text = """(float[B, 3] h, float[B, T, 3] x, float[3, T] y) => (state, last, middle) {
        state, last, middle = Scan(h, x, y) <num_scan_inputs = 2, scan_input_axes = [1, -1], scan_output_axes = [-1, 1],
            body = g (s, a, b) => (next, wide, turned) {
                p = Mul(a, b)  next = Add(s, p)  wide = Concat<axis = 1>(next, a)  turned = Transpose(next)
            }>
    }"""
    check(text, ["float32[B, 3]", "float32[B, 6, T]", "float32[3, T, B]"])


def test_sequence_map_keeps_only_what_all_items_share():
    text = """(float[N, 2] x, float[M, 2] y) => (r) {
        s = SequenceConstruct(x, y)  r = SequenceMap(s) <body = g (float[?, ?] a) => (b) { b = Transpose(a) }>
    }"""
    check(text, "sequence(float32[2, ?])")


def test_the_condition_that_a_body_gets_may_change_shape():
    body = "axes = Constant<value_ints = [0]>()  on = Unsqueeze(yes, axes)  o = Relu(x)"
    check(loop("five, yes", body), {"r": "float32[5, N, 3]", "go": "bool[...]"})


def test_a_branch_that_divides_by_a_size_lends_its_formula_to_no_other():
    then = """step = Shape<end = 1>(y)  first = Constant<value_ints = [0]>()  last = Shape<end = 1>(x)
        a = Slice(x, first, last, first, step)"""
    text = branches("k = Greater(n, three)", then, "b = Relu(x)")
    check(text, "float32[?, 4]", sizes=[{"N": 2, "M": 0}, {"N": 5, "M": 2}])


def test_a_broadcast_in_one_branch_says_nothing_of_the_other():
    otherwise = "two = Constant<value_int = 2>()  unused = Gather(x, two)  b = Relu(x)"
    text = branches("k = Not(c)", "a = Add(x, y)", otherwise)
    check(text, "float32[?, 4]", sizes=[{"N": 3, "M": 5}], feeds={"c": np.array(True)})


def test_assuming_a_trip_shows_as_an_assumption_about_the_limit():
    analysis = check(loop("n, yes", "on = Less(i, stop)  o = Relu(x)"), "float32[?, N, 3]")
    assert "N >= 1" in map(str, analysis.assumptions)


def test_a_limit_that_is_never_positive():
    text = """(float[N] x) => (r) <int64 five = {5}, int64 three = {3}, int64 back = {-2}, bool yes = {1}> {
        n = Size(x)  a = Max(five, n)  b = Sub(a, three)  limit = Mod(b, back)
        r = Loop(limit, yes, x) <body = g (int64 i, bool go, p) => (on, q) { on = Identity(go)  q = Neg(p) }>
    }"""
    check(text, "float32[N]")


def test_a_carried_value_that_starts_empty_takes_the_dims_of_what_is_added():
    text = """(float[1, M, 1] row, int64 n) => (r) <int64[3] none = {1, 0, 5}, bool yes = {1}> {
        empty = ConstantOfShape(none)
        r = Loop(n, yes, empty) <body = g (int64 i, bool go, p) => (on, q) {
            on = Identity(go)  q = Concat<axis = 2>(row, p)
        }>
    }"""
    for trips in (0, 1, 3):
        check(text, "float32[1, ?, ?]", sizes=[{"M": 2}], feeds={"n": np.array(trips)})


def test_a_body_knows_the_condition_for_its_first_trip():
    text = """(float[N] x) => (r) <int64 zero = {0}, int64[1] start = {0}, int64[1] one = {1}, int64 five = {5}> {
        n = Size(x)  any = Less(zero, n)
        r = Loop(five, any, x) <body = g (int64 i, bool go, float[?] y) => (on, o) {
            on = Identity(go)  head = Slice(y, start, one)  o = Concat<axis = 0>(y, head)
        }>
    }"""
    check(text, "float32[min(6*N, N + 5)]", sizes=[{"N": 0}, *SIZES])


def test_the_counter_of_a_while_loop_stays_in_range():
    text = """(float[N] x) => (last, r) <int64 zero = {0}, int64 one = {1}, int64[1] axis = {0}> {
        n = Size(x)  any = Less(zero, n)
        last, r = Loop("", any, zero) <body = g (int64 i, bool go, int64 k) => (on, next, o) {
            next = Add(k, one)  a = Unsqueeze(k, axis)  b = Unsqueeze(next, axis)
            o = Slice(x, a, b)  on = Less(next, n)
        }>
    }"""
    check(text, ["int64[]", "float32[N, 1]"], sizes=SIZES)


@pytest.mark.parametrize(
    ("trips", "piece", "length"),
    [
        ("all", "p = SequenceAt(chunks, i)", "N"),
        ("all", "a = Mul(i, width)  b = Add(a, width)  p = Slice(x, a, b)", "N"),
        ("full", "p = SequenceAt(chunks, i)", "4*(N//4)"),
        ("all", "a = Mul(i, unit)  b = Add(a, width)  p = Slice(x, a, b)", "?"),
    ],
)
def test_pieces_collected_by_a_loop_add_up(trips, piece, length):
    text = f"""(float[N] x) => (r) <int64 four = {{4}}, int64[1] width = {{4}}, int64[1] unit = {{1}}> {{
        chunks = SplitToSequence(x, four)  all = SequenceLength(chunks)  n = Size(x)  full = Div(n, four)
        none = SequenceEmpty()
        pieces = Loop({trips}, "", none) <body = g (int64 i, bool go, seq(float[]) s) => (on, o) {{
            on = Identity(go)  {piece}  o = SequenceInsert(s, p)
        }}>
        r = ConcatFromSequence<axis = 0>(pieces)
    }}"""
    check(text, f"float32[{length}]", sizes=[{"N": n} for n in (4, 5, 8, 11)])


def test_a_model_that_refutes_an_assumption_is_inferred_without_it():
    text = """(float[N] x, float[M] y, float[3, 0] w) => (rows, r) <bool yes = {1}> {
        n = Size(x)  rows = Loop(n, yes) <body = g (int64 i, bool go) => (on, o) { on = Identity(go)  o = Relu(y) }>
        r = MatMul(w, x)
    }"""
    assert not check(text, ["float32[...]", "float32[3]"]).assumptions


def test_a_loop_whose_trip_no_sizes_allow_is_no_problem():
    """The MatMul proves that D is 0, though no fact says so. A trip needs an odd D."""
    proto = model("""(float[D] x, float[K] k, float[1] one, float[3] start, float[4] next) => (dot, r)
        <int64 six = {6}, int64 four = {4}> {
        all = Concat<axis = 0>(x, x, k)  dot = MatMul(all, one)
        d = Size(x)  many = Mul(d, six)  trips = Mod(many, four)
        r = Loop(trips, "", start) <body = b (int64 i, bool go, float[] s) => (bool[] on, float[] t) {
            on = Identity(go)  t = Identity(next) }> }""")
    assert analyze(proto).problems == []


COUNTING = "<body = b (int64 i, go, float a) => (on, float c) { on = Identity(go)  c = Neg(a) }>"


@pytest.mark.parametrize(
    ("dtype", "node"),
    [
        ("bool", "If(x) <then_branch = t () => (p) { p = Neg(v) }, else_branch = e () => (q) { q = Abs(v) }>"),
        ("bool", f"Loop(two, x, v) {COUNTING}"),
        ("int64", f"Loop(x, yes, v) {COUNTING}"),
    ],
)
def test_a_condition_or_a_trip_count_has_one_element(dtype, node):
    text = f"({dtype}[N] x, float v) => (y) <int64 two = {{2}}, bool yes = {{1}}> {{ y = {node} }}"
    assert [*map(str, check(text, "float32[]").requirements)] == ["N == 1"]
    assert "number of elements" in problem(text.replace("[N]", "[2]"))


def test_no_mapped_sequence_is_shorter_than_the_first():
    text = """(float[N] x, float[K] w) => (y) { a = SplitToSequence(x)  b = SplitToSequence(w)
        y = SequenceMap(a, b) <body = g (float[1] p, float[1] q) => (float[1] r) { r = Add(p, q) }> }"""
    analysis = check(text, {"w": "float32[K]"}, sizes=[{"N": 1, "K": 2}])
    assert analysis.broken({"N": 2, "K": 1})


def test_before_opset_11_even_scalars_have_no_sure_rank_after_no_trips():
    text = """(float[1, 1] x, float[N] counted) => (y) <bool yes = {1}> {
        trips = Size(counted)
        last, y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[] a) => (bool on, float[] z, float[] item) {
            on = Identity(go)  z = Neg(a)  item = Squeeze<axes = [1, 0]>(x) }> }"""
    analysis = check(text, {}, opset=9, sizes=[{"N": 0}], assume_nonempty=False)
    assert analysis.shape("y") is None
