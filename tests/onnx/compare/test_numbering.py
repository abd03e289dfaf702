"""A size that depends on data is equal in two models only if all that can change it is the same."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from shapeutils import compare, register_rule
from shapeutils.rules import temporary_rules, unknown
from tests.graphs import model

X = np.array([[1, -2, 0, 3, 4, -5], [0, 0, 6, -7, 8, 0.5]], np.float32)
CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, int64 trips = {2},
    int64[1] end = {9223372036854775807}, int64[1] far = {-9223372036854775807}, int64[3] folded = {0, 2, 3},
    int64[2] ones = {1, 1}, int64[4] none = {0, 0, 0, 0}, int64[4] shift = {0, 1, 0, -1}, bool yes = {1}"""
BRANCH = "a = If({}) <then_branch = t () => (p) {{ {} }}, else_branch = e () => (q) {{ q = Neg(x) }}>"
LOOP = "a = Loop(trips, yes, x) <body = b (int64 i, bool c, float[?, ?] v) => (d, w) {{ d = Identity(c)  {} }}>"
LONG = "n = Shape<end = 1>(x)  long = Greater(n, one)  "


def found(nodes, functions="", opset=21):
    """A model whose output is as long as what `a` has in its first column."""
    tail = "first = Slice(a, zero, one, back)  r = NonZero(first)"
    return model(f"(float[N, 6] x, bool flag) => (r) <{CONSTANTS}> {{ {nodes}  {tail} }} {functions}", opset)


def run(proto):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": X, "flag": np.array(True)})[0]


def verdict(*models, **options):
    return compare(*models, **options).outputs["r"].verdict


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "n = Shape<end = 1>(x)  to = Concat<axis = 0>(n, two, back)  a = Reshape(x, to)",
            "a = Reshape(x, folded)",
        ),
        ("b = Reshape(x, folded)  a = Flatten(b)", "a = Identity(x)"),
        ("s = Shape(x)  b = Expand(x, s)  c = Tile(b, ones)  a = Cast<to = 1>(c)", "a = Identity(x)"),
        ("b = Slice(x, zero, end)  c = Pad(b, none)  a = Dropout(c)", "a = Identity(x)"),
        ("a = LeakyRelu<alpha = 0.01>(x)", "a = LeakyRelu(x)"),
        ("k = Constant<value_float = 2.0>()  a = Mul(x, k)", "k = Cast<to = 1>(trips)  a = Mul(x, k)"),
        (BRANCH.format("yes", "p = Relu(x)"), "a = Relu(x)"),
        (BRANCH.format("flag", "s = Shape(x)  u = Reshape(x, s)  p = Relu(u)"), BRANCH.format("flag", "p = Relu(x)")),
        (LOOP.format("s = Shape(v)  u = Expand(v, s)  w = Neg(u)"), LOOP.format("w = Neg(v)")),
        (
            "i = NonZero(x)  j = NonZero(x)  s = Shape(j)  a = Reshape<allowzero = 1>(i, s)",
            "a = NonZero(x)",
        ),
    ],
)
def test_a_rewrite_that_keeps_the_values_is_seen_through(before, after):
    before, after = found(before), found(after)
    np.testing.assert_array_equal(run(before), run(after))
    assert verdict(before, after) == "equal"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = Relu(x)", "a = Slice(x, back, far, one, back)"),
        ("a = Identity(x)", "a = Slice(x, back, far, one, back)"),
        ("a = Identity(x)", "a = Pad(x, shift)"),
        ("a = Identity(x)", "b = Transpose(x)  s = Shape(x)  c = Reshape(b, s)  a = Slice(c, two, end, one)"),
        ("a = ThresholdedRelu<alpha = 0.5>(x)", "a = ThresholdedRelu(x)"),
        (BRANCH.format("flag", "p = Relu(x)"), BRANCH.format("flag", "p = Exp(x)")),
        (LONG + BRANCH.format("long", "p = Exp(x)"), "a = Neg(x)"),
        (LOOP.format("w = Neg(v)"), LOOP.format("w = Exp(v)")),
        (LOOP.format("w = Sub(v, x)"), LOOP.format("w = Sub(v, v)")),
        ("a, b = Split<axis = 1, num_outputs = 2>(x)", "b, a = Split<axis = 1, num_outputs = 2>(x)"),
    ],
)
def test_a_rewrite_that_changes_them_is_not_equal(before, after):
    before, after = found(before), found(after)
    assert run(before).shape != run(after).shape
    assert verdict(before, after) == "undecided"


def test_the_number_of_outputs_counts():
    text = "(float[6] x) => (r) {{ {} = Split(x)  r = NonZero(a) }}"
    assert verdict(model(text.format("a, b"), 13), model(text.format("a, b, c"), 13)) == "undecided"


def test_the_version_counts_only_where_the_operator_changed():
    text = "(float[N, 2, 3] x) => (r) { a = Hardmax(x)  r = NonZero(a) }"
    assert verdict(model(text, 11), model(text, 13)) == "undecided"
    assert verdict(model(text, 13), model(text, 17)) == "equal"


def test_the_functions_that_a_node_calls_count():
    head = '<domain: "custom", opset_import: ["": 21, "custom": 1]>'

    def calling(op, nodes):
        return found(nodes, f"{head} F (u) => (v) {{ v = custom.G(u) }} {head} G (u) => (v) {{ v = {op}(u) }}")

    for nodes in ("a = custom.F(x)", BRANCH.format("flag", "p = custom.F(x)")):
        assert verdict(calling("Relu", nodes), calling("Relu", nodes)) == "equal"
        assert verdict(calling("Relu", nodes), calling("Exp", nodes)) == "undecided"
        assert verdict(*[calling("RandomUniformLike", nodes)] * 2) == "undecided"


def test_a_random_size_is_never_equal_but_costs_no_other_output():
    proto = model("(float[N] x) => (r, s) { a = Bernoulli(x)  r = NonZero(a)  s = Neg(a) }")
    assert [output.verdict for output in compare(proto, proto).outputs.values()] == ["undecided", "equal"]


@pytest.mark.parametrize(("random", "expected"), [(True, "undecided"), (False, "equal")])
def test_a_custom_rule_says_whether_it_is_random(random, expected):
    with temporary_rules():
        register_rule("Op", domain="custom", random=random)(lambda x: x.shape)
        assert verdict(found("a = custom.Op(x)"), found("a = custom.Op(x)")) == expected


def test_a_size_that_an_input_gives_survives_any_rewrite_of_the_data():
    text = "(float[N] x, int64[1] k) => (r) {{ a = {}(x)  r, i = TopK(a, k) }}"
    assert verdict(model(text.format("Relu")), model(text.format("Neg"))) == "equal"


def weighted(folder, value, name="w"):
    proto = model(f"(float[N, 2000] x) => (r) {{ a = Mul(x, {name})  r = NonZero(a) }}")
    proto.graph.initializer.append(numpy_helper.from_array(np.full(2000, value, np.float32), name))
    if folder is None:
        return proto
    folder.mkdir()
    onnx.save(proto, folder / "model.onnx", save_as_external_data=True, location="data")
    return folder / "model.onnx"


def test_weights_count_by_their_elements_wherever_they_lie(tmp_path):
    before = weighted(tmp_path / "a", 1)
    assert verdict(before, weighted(tmp_path / "b", 1)) == "equal"
    assert verdict(before, weighted(None, 1, "renamed")) == "equal"
    assert verdict(before, weighted(None, 0)) == "undecided"
    zeros = weighted(tmp_path / "c", 0)
    assert verdict(before, zeros) == "undecided"
    assert verdict(before, onnx.load(zeros, load_external_data=False)) == "undecided"


def test_a_changed_default_differs():
    text = "(float[6] x, int64[2] s) => (r) <int64[2] s = {%s}> { r = Reshape(x, s) }"
    assert verdict(model(text % "2, 3"), model(text % "2, 3")) == "equal"
    assert verdict(model(text % "2, 3"), model(text % "3, 2")) == "differs"
    text = "(float[k] s) => (r) <float[%d] s = {%s}> { r = Neg(s) }"
    assert verdict(model(text % (1, "1")), model(text % (2, "1, 2"))) == "differs"
    assert verdict(model(text % (1, "1")), model(text % (1, "2")), assume=["k >= 1"]) == "equal"
    text = "(float[N] x, int64[1] s) => (r) <int64[1] s = {%d}> { a = Reshape(x, s)  r = Neg(x) }"
    assert verdict(model(text % 0), model(text % 1)) == "differs"


def test_a_size_is_matched_where_only_a_formula_shows_it():
    text = "(float[N] x) => (r) {{ a = custom.Op(x)  r = {}(a) }}"
    with temporary_rules():
        register_rule("Op", domain="custom", random=False)(lambda x: (2 * unknown() + x.shape[0],))
        assert verdict(model(text.format("Neg")), model(text.format("Abs"))) == "equal"
