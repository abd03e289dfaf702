"""Each limit in docs/limits.md, tried in a process with little memory and time."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from shapeutils import ShapeError, ShapeTracker, analyze, compare, infer_shapes, make_inputs, parse_dim
from shapeutils.engine import budget
from shapeutils.symbolic import dim
from tests.capped import capped
from tests.extremes import branches, chain, functions, loops, nested_input, of_rank, product_of_sums, related_inputs
from tests.graphs import model
from tests.users import ask_everything

HUGE = 2**40
GROW = "k = Constant<value = float[1] {1}>() y = Concat<axis = 0>(x, k)"
BRANCH = """m = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(m)
    y = If(c) <then_branch = a () => (u) { u = Unique(x) }, else_branch = b () => (x) { }>"""


def outcome(build, arguments, everywhere=True):
    """The type of the first output and the problems, or else the refusal."""
    proto = build(*arguments)
    try:
        analysis = analyze(proto)
    except ShapeError as error:
        return "refused", str(error)
    ask_everything(analysis, explained=2)
    if everywhere:
        infer_shapes(proto)
        str(compare(proto, proto))
        assert len(ShapeTracker(proto)) == len(analysis)
    type_ = re.sub(r"\bunk_\d+\b", "?", str(next(iter(analysis.outputs.values()))))
    return type_, "\n".join(dict.fromkeys(f"{problem.kind}: {problem.message}" for problem in analysis.problems))


def result(build, *arguments):
    return capped(outcome, build, arguments)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = ConstantOfShape<value = int64[1] {1}>(n)", f"int64[{HUGE}]"),
        ("y = Range(zero, end, one)", f"int64[{HUGE}]"),
        ("y = Tile(n, n)", f"int64[{HUGE}]"),
        ("y = Expand(one, n)", f"int64[{HUGE}]"),
        ("y = Pad(n, pads)", f"int64[{HUGE + 1}]"),
        ("y = OneHot(n, end, pads)", f"int64[1, {HUGE}]"),
        ("r = Range(zero, end, one) y, z = Split<num_outputs = 2>(r)", f"int64[{HUGE // 2}]"),
        ("r = Range(zero, end, one) s = SplitToSequence(r, one) y = ConcatFromSequence<axis = 0>(s)", f"int64[{HUGE}]"),
        ("r = Range(zero, end, one) y = Reshape(n, r)", "int64[...]"),
        ("e = Expand(one, pads) t = Transpose(e) y = Add(t, one)", f"int64[{HUGE}, 0]"),
        ("y = Loop(end, , one) <body = g (i, c, v) => (c, w) { w = Add(v, one) }>", "int64[]"),
    ],
)
def test_a_huge_constant_is_not_built(nodes, expected):
    constants = f"int64 zero = {{0}}, int64 one = {{1}}, int64 end = {{{HUGE}}}, int64[1] n = {{{HUGE}}}"
    assert result(model, f"() => (y) <{constants}, int64[2] pads = {{0, {HUGE}}}> {{ {nodes} }}") == (expected, "")


def test_a_split_into_a_huge_number_of_outputs():
    _, problems = result(model, f"(float[{HUGE}] x) => (y) {{ y, z = Split<num_outputs = {HUGE}>(x) }}")
    assert problems == f"invalid: it has 2 outputs, but num_outputs is {HUGE}"


@pytest.mark.parametrize(("count", "expected"), [(256, "float32[255]"), (257, "float32[?]")])
def test_the_contents_of_a_long_tensor_are_not_followed(count, expected):
    constants = f"int64[{count}] c = {{{', '.join(map(str, range(count)))}}}, int64[1] i = {{255}}"
    assert result(model, f"() => (y) <{constants}> {{ n = Gather(c, i) y = ConstantOfShape(n) }}") == (expected, "")


def with_constant_of_rank(rank):
    proto = model("(float[N] x) => (y) { y = Add(x, w) }")
    proto.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2**62] * rank)
    return proto


def test_rank():
    assert result(of_rank, 128) == (f"float32[{', '.join(['1'] * 128)}]", "")
    assert result(of_rank, 129) == ("refused", "the input 'x' has rank 129, above the limit of 128")
    assert result(with_constant_of_rank, 10**6) == (
        "refused",
        "the tensor 'w' has rank 1000000, above the limit of 128",
    )
    doubled = result(chain, "v{j} = Gather(v{i}, v{i})", 40, "int64[N, M] v0")
    assert doubled == ("int64[...]", "limit: a rank of 129 is above the limit of 128")


def test_a_product_of_many_sums():
    assert result(product_of_sums, 6) == ("float32[1, ?]", "")
    assert result(product_of_sums, 60) == ("float32[...]", "limit: the formula is too large")


def test_repeated_squaring():
    type_, problems = result(chain, "s{i} = Shape(v{i}) v{j} = Tile(v{i}, s{i})", 7 * 30)
    assert (type_, problems) == ("float32[?]", "")
    for op in "Mul", "Pow":
        assert result(chain, f"v{{j}} = {op}(v{{i}}, v{{i}})", 200, "", "int64 v0 = {3}") == ("int64[]", "")


def test_repeated_doubling():
    step = "v{j} = Concat<axis = 0>(v{i}, v{i})"
    assert result(chain, step, 300) == ("float32[...]", "limit: the formula is too large")
    assert result(chain, step, 70, "float[1] v0")[1] == f"contradiction: an output dim would be {2**63}"


def test_evaluate_refuses_a_size_beyond_64_bits():
    analysis = analyze(model("(float[N, N] x) => (y) { y = Flatten<axis = 0>(x) }"))
    with pytest.raises(ShapeError, match=r"N\*N does not fit 64 bits"):
        analysis.evaluate({"N": HUGE})


def refusal(function, *arguments):
    with pytest.raises(ShapeError) as caught:
        function(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("n + " * 5000 + "n", "longer than 20000 characters"),
        ("*".join(f"(n{i} + 1)" for i in range(60)), "too large"),
        ("min(m, 1 + n//" * 30 + "k" + ")" * 30, "nested too deeply"),
        (f"{2**200}*n*{2**200}", "too large"),
    ],
    ids=["text", "terms", "depth", "coefficient"],
)
def test_a_formula_in_text(text, reason):
    assert reason in capped(refusal, parse_dim, text)


def test_generated_inputs():
    assert "over the limit of 1,073,741,824" in capped(refusal, make_inputs, model(f"(float[{HUGE}] x) => (x) {{ }}"))


def test_functions_that_double_with_the_same_shapes_are_inferred_once_each():
    assert result(functions, 40, "y = Relu(x)") == ("float32[N]", "")


@pytest.mark.parametrize(
    ("depth", "leaf"),
    [
        (40, GROW),
        (40, "y = Unique(x)"),
        (40, "u = Unique(x) y = Concat<axis = 0>(u, x)"),
        (40, BRANCH),
        (40, "y = custom.Unknown(x)"),
        (100, "y = Relu(x)"),
    ],
    ids=["new shapes", "data", "long formulas", "branches", "problems", "too deep"],
)
def test_functions_that_double_run_out_of_steps(depth, leaf):
    _, problems = capped(outcome, functions, (depth, leaf), False)
    assert "limit: functions and subgraphs expand to more than 2,001,000 steps" in problems


def test_thousands_of_calls_are_within_the_limit():
    assert capped(outcome, functions, (11, GROW), False) == ("float32[N + 2048]", "")


def test_each_edit_of_a_tracker_has_steps_of_its_own(monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 0)
    tracker = ShapeTracker(functions(0, GROW))
    for size in range(30):
        tracker.set_input("x", [size])
    assert str(tracker["y"]) == "float32[30]"


def test_nesting():
    assert result(functions, 47, "y = Relu(x)", 1) == ("float32[N]", "")
    assert result(functions, 2000, "y = Relu(x)", 1)[1] == "limit: graphs and functions are nested more than 48 deep"
    assert result(branches, 48) == ("float32[N]", "")
    assert result(branches, 500) == ("refused", "the graph 'a' is nested more than 48 deep")
    assert capped(outcome, loops, (48,), False) == ("float32[?]", "")
    assert result(loops, 49) == ("refused", "the graph 'g' is nested more than 48 deep")


def test_a_declared_type_nested_deep():
    assert result(nested_input, 16)[0].count("sequence") == 16
    for depth in 17, 2000:
        assert result(nested_input, depth) == ("refused", "a declared type is nested more than 16 deep")


@pytest.mark.parametrize("call", ["SequenceConstruct(v{i}, v{i}, v{i}, v{i})", "Optional(v{i})"])
def test_a_computed_type_nested_deep(call):
    assert result(chain, "v{j} = " + call, 1000)[1].count("limit: its type is nested more than 16 deep") == 1


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        "y{i} = MatMul(x{i}, x{j})",
        "c{i} = Concat<axis = 0>(x{j}, one) y{i} = MatMul(x{i}, c{i})",
        "c{i} = Concat<axis = 0>(x{j}, x{j}) y{i} = MatMul(x{i}, c{i})",
        "k{i} = Shape(x{j}) t{i}, i{i} = TopK(x{i}, k{i}) y{i} = MatMul(t{i}, x{j})",
    ],
    ids=["equal", "one more", "twice", "at least"],
)
def test_a_long_chain_of_facts(step, backwards):
    type_, problems = result(related_inputs, 400, step, backwards)
    assert type_ == "float32[]"
    assert problems in ("", "limit: the formula is too large")


def test_a_long_chain_of_assumed_facts():
    facts = [f"n{i} == n{i + 1} + 1" for i in range(1000)]
    analysis = analyze(related_inputs(1000, "y{i} = Relu(x{i})"), assume=facts)
    assert str(analysis["y0"]) == "float32[n1000 + 1000]"


def test_a_long_chain_of_unknown_sizes():
    assert result(chain, "v{j} = Unique(v{i})", 1500) == ("float32[?]", "")


def use_another_model(number):
    proto = model(
        f"""(float[n{number}, {number + 1}] x, bool c) => (y) <int64[1] k = {{{number}}}, int64[1] flat = {{-1}}> {{
            r = Reshape(x, flat)  s = Slice(r, k, flat)  u = Unique(s)  z = custom.Op{number}(u)
            y = If(c) <then_branch = a () => (t) {{ t = Tile(s, k) }}, else_branch = b () => (u) {{ }}>
        }}"""
    )
    return ask_everything(analyze(proto), explained=1), infer_shapes(proto).SerializeToString()


def live_objects():
    """Formulas are kept for a while after their last use, in tables of a bounded size. They do not count."""
    assert len(dim._interned) < 5000
    dim._recent.clear()
    for cache in [found for found in gc.get_objects() if type(found) is type(dim.remembered(len))]:
        cache.cache_clear()
    del cache  # it would keep the owner of a cached method alive
    for _ in range(dim.MAX_DEPTH // 4):
        gc.collect()
        dim._sweep()
    return len(gc.get_objects())


def growth(calls):
    counts = []
    for numbers in range(300), range(300, 300 + calls):  # the first round fills the bounded caches
        for number in numbers:
            use_another_model(number)
        counts.append(live_objects())
    return counts[1] - counts[0]


def test_calls_on_different_models_leave_nothing_behind():
    assert capped(growth, 1000, seconds=60) < 100


def test_threads_give_the_same_results():
    numbers = [*range(10)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(use_another_model, numbers)] == [*map(use_another_model, numbers)]
