"""What folding removes besides size arithmetic: nodes that read only constants, and needless layout nodes."""

from collections import Counter
from random import Random

import numpy as np
import onnx
import pytest

from shapeutils import Editor, compare_runs
from shapeutils.passes import fold_sizes, fold_sizes_with_report
from shapeutils.passes._fold.evaluation import _EVALUATED
from shapeutils.testing.strategies._recipes import build, random_recipe
from tests.differential.excuses import overused
from tests.graphs import model
from tests.passes.fold_runs import assert_folds_rightly, ops

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[2] five = {2, 3}, int64 first = {0}, int64 step = {1},
    float[4] w = {0.5, 2, 4, 16}, float two = {2}, float[0, 4] none = {}, int8[4] q = {1, 2, 3, 4},
    int64[1] many = {40000}"""


def folded_ops(nodes, inputs="float[N, 4] x"):
    original = model(f"({inputs}) => (float[] y) <{CONSTANTS}> {{ {nodes} }}", 18)
    folded = fold_sizes(original)
    comparison = compare_runs(original, folded)
    assert comparison.ok, str(comparison)
    return ops(folded)


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a = Mul(w, two) b = Sin(a) y = Add(x, b)", "Add"),
        ("a = Sqrt(w) b = Floor(a) y = Add(x, b)", "Add"),
        ("a = Log(w) b = Div(a, two) c = Floor(b) y = Add(x, c)", "Log Div Floor Add"),
        ("a = Log(w) b = Cast<to = 7>(a) c = Cast<to = 1>(b) y = Add(x, c)", "Log Cast Cast Add"),
        ("p = QuantizeLinear(w, two) a = DequantizeLinear(p, two) y = Add(x, a)", "DequantizeLinear Add"),
        ("a = DequantizeLinear(q, two) y = Add(x, a)", "DequantizeLinear Add"),
        ("a = ConstantOfShape(many) b = ReduceMax(a) y = Add(x, b)", "ConstantOfShape ReduceMax Add"),
    ],
)
def test_constant_nodes(nodes, left):
    assert folded_ops(nodes) == Counter(left.split())


@pytest.mark.parametrize("zero", ["Ceil(nought)", "Floor(negative)", "Abs(negative)", "Identity(negative)"])
def test_a_zero_keeps_its_sign(zero):
    nodes = f"""nought = Sub(two, two) same = Identity(nought) negative = Neg(same) z = {zero}
        a = Reciprocal(z) y = Max(x, a)"""
    assert folded_ops(nodes) == Counter(["Max"])


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("Clip", "far = Constant<value_float = inf>() b = Clip(far)"),
        ("Where", "z = Constant<value_float = -0.0>() c = Less(z, two) a = Where(c, z, two) b = Reciprocal(a)"),
        (
            "Resize",
            """box = Constant<value_floats = [0.0, 0.25, 1.0, 0.75]>() row = Unsqueeze(w, zero) size = Shape(row)
            b = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(row, box, "", size)""",
        ),
    ],
)
def test_a_node_stays_that_the_runtime_computes_otherwise(op, nodes):
    assert op in folded_ops(f"{nodes} y = Max(x, b)")


def test_nonzero_of_a_scalar_stays_since_the_evaluator_gives_another_shape():
    assert "NonZero" in folded_ops("a = NonZero(two) b = Cast<to = 1>(a) y = Add(x, b)")


@pytest.mark.parametrize(("step", "left"), [(0.25, "Add"), (0.26, "Constant Constant Constant Range Add")])
def test_a_float_range_is_computed_only_if_it_is_exact(step, left):
    bounds = " ".join(f"{name} = Constant<value = float {{{n}}}>()" for name, n in zip("abc", (0, 1, step)))
    assert folded_ops(f"{bounds} r = Range(a, b, c) y = Add(x, r)") == Counter(left.split())


def test_a_random_node_stays():
    original = model(f"(float[N, 4] x) => (float[] y) <{CONSTANTS}> {{ a = RandomUniformLike(w) y = Add(x, a) }}", 18)
    assert ops(fold_sizes(original)) == {"RandomUniformLike": 1, "Add": 1}


def test_a_large_weight_is_not_copied():
    original = model("(float[N, 200] x) => (float[] y) { t = Transpose(w) y = MatMul(x, t) }", 18)
    original.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((300, 200), np.float32), "w"))
    assert ops(fold_sizes(original)) == {"Transpose": 1, "MatMul": 1}


@pytest.mark.parametrize(
    ("nodes", "inputs", "left"),
    [
        ("a = Identity(x)", "float[N, 4] x", ""),
        ("a = Concat<axis = 0>(x)", "float[N, 4] x", ""),
        ("a = Concat<axis = 0>(none, x)", "float[N, 4] x", ""),
        ("a = Concat<axis = 0>(x, none, x)", "float[N, 4] x", "Concat"),
        ("a = Transpose<perm = [0, 1]>(x)", "float[N, 4] x", ""),
        ("a = Transpose(x)", "float[4, 4] x", "Transpose"),
        ("u = Unsqueeze(x, one) a = Squeeze(u, one)", "float[N, 4] x", ""),
        ("u = Unsqueeze(x, one) a = Unsqueeze(u, zero)", "float[3, 4] x", "Reshape"),
        ("i = Constant<value = int64[2, 1] {0, 1}>() a = ScatterND(x, i, z)", "float[2, 4] x, float[2, 4] z", ""),
        (
            "i = Constant<value = int64[2, 1] {1, 0}>() a = ScatterND(x, i, z)",
            "float[2, 4] x, float[2, 4] z",
            "Constant ScatterND",
        ),
        ("s = SequenceConstruct(x, z) a = SequenceAt(s, step)", "float[N, 4] x, float[M, 4] z", ""),
        ("s = SequenceConstruct(x, z) a = ConcatFromSequence<axis = 0>(s)", "float[N, 4] x, float[M, 4] z", "Concat"),
        ("s = SplitToSequence<axis = 1>(x, five) a = SequenceAt(s, step)", "float[N, 5] x", "Split"),
        ("s = SplitToSequence<axis = 1, keepdims = 0>(x) a = SequenceAt(s, first)", "float[N, 5] x", "Gather"),
    ],
)
def test_layout_nodes(nodes, inputs, left):
    assert folded_ops(f"{nodes} y = Neg(a)", inputs) == Counter([*left.split(), "Neg"])


def test_the_report_says_what_is_still_dynamic():
    original = model("(float[N, M] x) => (int64[] y) { y = NonZero(x) }", 18)
    folding = fold_sizes_with_report(original, sizes={"M": 3})
    assert folding.dynamic == ["N"]
    assert [(unknown.op, unknown.cause) for unknown in folding.unknowns] == [("NonZero", "data")]


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_of_constants_against_real_runs(seed):
    evaluated, smaller, graphs = sorted(_EVALUATED), 0, Counter()
    for number in range(40):
        random = Random(f"{seed} {number}")
        proto, (feeds, *_) = build(random_recipe(random, 4, random.sample(evaluated, 3)))
        arrays = {name: value for name, value in feeds.items() if isinstance(value, np.ndarray)}
        editor, tally = Editor(proto), Counter()
        for name, array in arrays.items():
            editor.fix_input(name, array)
        folding, _ = assert_folds_rightly(proto, [{name: feeds[name] for name in feeds.keys() - arrays.keys()}], tally)
        graphs.update(list(+tally))
        smaller += folding.after.total() < folding.before.total()
    assert smaller >= 20 and not overused(graphs)
