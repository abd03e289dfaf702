"""`after` is equal only if it is valid, and takes every input that `before` takes."""

import numpy as np
import onnxruntime
import pytest

from shapeutils import compare, register_rule
from shapeutils.rules import temporary_rules
from tests.graphs import model

TOTAL = "(float[N] x, bool flag) => (r) <int64[1] four = {{4}}, int64[2] pairs = {{-1, 2}}> {{ {}  r = Size(a) }}"
BRANCH = "a = If({}) <then_branch = t () => (p) {{ {} }}, else_branch = e () => (q) {{ q = Neg(x) }}>"
PAIRED = "u = Reshape(x, pairs)  s = Shape(x)  p = Reshape(u, s)"
LONG = "n = Shape(x)  long = Greater(n, four)  "


def only(before, after, **options):
    (output,) = compare(*[model(m) if isinstance(m, str) else m for m in (before, after)], **options).outputs.values()
    return output


def run(text, **feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model(text).SerializeToString(), options).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("a = Neg(x)", "a = Reshape(x, pairs)", "differs"),
        (LONG + BRANCH.format("long", "p = Abs(x)"), LONG + BRANCH.format("long", PAIRED), "differs"),
        (BRANCH.format("flag", "p = Abs(x)"), BRANCH.format("flag", PAIRED), "undecided"),
        ("a = NonZero(x)", "i = NonZero(x)  a = Reshape(i, pairs)", "undecided"),
        (
            BRANCH.format("flag", "p = Abs(x)"),
            BRANCH.format("flag", "u = Add(four, pairs)  v = Reshape(u, four)  p = Cast<to = 1>(v)"),
            "undecided",
        ),
    ],
)
def test_a_new_requirement_is_not_equal(before, after, verdict):
    before, after = TOTAL.format(before), TOTAL.format(after)
    output = only(before, after)
    assert output.verdict == verdict
    feeds = {"x": np.ones(output.sizes.get("N", 3), np.float32), "flag": np.array(True)}
    run(before, **feeds)
    with pytest.raises(Exception, match="cannot be reshaped"):
        run(after, **feeds)
    assert only(after, after).verdict == "equal"
    assert only(after, before).verdict == "equal"


def test_a_requirement_that_only_empty_inputs_break_is_shown():
    before = "(float[N, W] x) => (r) { r = Neg(x) }"
    after = "(float[N, W] x) => (r) <int64[2] to = {0, -1}> { r = Reshape(x, to) }"
    assert str(only(before, after)) == "r: equal, float32[N, W], if N >= 1"
    strict = only(before, after, assume_nonempty=False)
    assert (strict.verdict, strict.sizes["N"]) == ("differs", 0)


def test_a_new_assumption_is_not_equal():
    text = "(float[N] x, float[K] y) => (r) <int64[1] end = {{9223372036854775807}}, int64[1] zero = {{0}}> {{ {} }}"
    before = text.format("k = Shape(y)  r = Slice(x, zero, k)")
    after = text.format("k = Shape(y)  start = Neg(k)  r = Slice(x, start, end)")
    output = only(before, after)
    assert (output.verdict, output.sizes["K"]) == ("differs", 0)
    feeds = {"x": np.ones(output.sizes["N"], np.float32), "y": np.ones(0, np.float32)}
    assert run(before, **feeds).shape != run(after, **feeds).shape
    assert only(before, after, assume=["K >= 1"]).verdict == "equal"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ("(float[N] x, int64[N] i) => (r) { r = Add(x, i) }", "int64"),
        ("(float[N] x, int64[N] i) => (r) <double[N] a> { a = Neg(x)  r = Neg(a) }", "declares it as float64"),
        ("(float[N] x, int64[N] i) => (r) { a = Sqrt(i)  r = Neg(x) }", "int64"),
        ("(float[N] x, int64[N] i, float[N] z) => (r) { r = Add(x, z) }", "the input 'z' is new"),
        ("(float[N] x, int32[N] i) => (r) { r = Neg(x) }", "the input 'i' is now int32[N]"),
    ],
)
def test_a_model_that_takes_none_of_the_feeds_differs(after, reason):
    output = only("(float[N] x, int64[N] i) => (r) { r = Neg(x) }", after)
    assert output.verdict == "differs"
    assert reason in output.reason


def test_dims_that_now_share_a_name_differ():
    text = "(float[N] x, float[{}] y) => (r) {{ r = Neg(x) }}"
    output = only(text.format("M"), text.format("N"))
    assert output.verdict == "differs"
    assert output.sizes["N"] != output.sizes["M"]


def test_swapped_names_are_matched_by_position():
    text = "(float[{}] x) => (r) {{ r = {}(x) }}"
    assert only(text.format("N, M", "Neg"), text.format("M, N", "Neg")).verdict == "equal"
    assert only(text.format("N, M", "Neg"), text.format("M, N", "Transpose")).verdict == "differs"


def test_declared_types_prove_nothing_where_an_operator_with_no_rule_changed():
    text = "(float[N] x) => (float[N] r) {{ r = custom.Op<k = {}>(x) }}"
    assert only(text.format(1), text.format(1)).verdict == "equal"
    assert only(text.format(1), text.format(2)).verdict == "undecided"
    assert only(text.format(1), text.format(2), trust_annotations=True).verdict == "equal"


def test_a_bug_in_a_rule_is_no_difference():
    with temporary_rules():
        register_rule("Op", domain="custom")(lambda x: x.shaep)
        output = only(TOTAL.format("a = Neg(x)"), TOTAL.format("a = custom.Op(x)"))
    assert output.verdict == "undecided"
    assert "no fault of the model" in output.reason


@pytest.mark.parametrize("dim", ["N", "batch", "3"])
def test_sizes_name_the_dims_of_before(dim):
    before = "(float[N, 2] x) => (r) { r = Flatten<axis = 0>(x) }"
    after = f"(float[{dim}, 2] y) => (r) <int64[2] to = {{1, 6}}> {{ r = Reshape(y, to) }}"
    assert only(before, after).verdict == "differs"
    assert only(before, after, sizes={"N": 4}).verdict == "differs"
    assert str(only(before, after, sizes={"N": 3})) == "r: equal, float32[1, 6]"
    assert only(before, after, inputs={"x": [3, 2]}).verdict == "equal"


@pytest.mark.parametrize("flag", ["", ", bool flag"])
def test_values_hold_whether_or_not_after_keeps_the_input(flag):
    before = f"(float[N] x, bool flag) => (r) {{ {BRANCH.format('flag', 'p = Relu(x)')}  r = NonZero(a) }}"
    after = f"(float[N] x{flag}) => (r) {{ a = Relu(x)  r = NonZero(a) }}"
    verdicts = [only(before, after, values=values).verdict for values in ({"flag": True}, {"flag": False}, None)]
    assert verdicts == ["equal", "undecided", "undecided"]


def test_the_assumptions_of_before_take_part_in_the_proof():
    text = """(float[B, M] x, float[B, N] y) => (r) {{
        s = Shape(y)  t = Shape<end = 1>(y)  n = Shape<start = 1>(y)  turned = Concat<axis = 0>(n, t)
        a = Reshape(x, s)  b = Reshape(y, turned)  r = Neg({})
    }}"""
    assert only(text.format("x"), text.format("y")).verdict == "equal"


def test_a_node_that_only_the_runtime_refuses_is_not_equal():
    text = """(float[2, 16] x, uint8[3, 1, 8] b, float[3] k) => (r) {{
        a = com.microsoft.MatMulNBits<K = 16, N = {}, block_size = 16>(x, b, k)  r = Size(a) }}"""
    feeds = {"x": np.ones((2, 16), np.float32), "b": np.ones((3, 1, 8), np.uint8), "k": np.ones(3, np.float32)}
    assert run(text.format(3), **feeds) == 6
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(text.format(4), **feeds)
    output = only(text.format(3), text.format(4))
    assert (output.verdict, "ONNX Runtime refuses node 'a'" in output.reason) == ("undecided", True)
