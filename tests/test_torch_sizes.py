"""A `torch.SymInt` is a named unknown wherever a size is taken, and its program gets no guard."""

import itertools
import operator

import pytest
from onnx import helper

import shapeutils
from shapeutils import SequenceType, ShapeError, TensorType, analyze, infer_node, parse_dim, register_rule
from shapeutils.rules import at_least, require, temporary_rules, vector, window_count
from shapeutils.testing import assert_shapes_compatible
from tests.graphs import model

torch = pytest.importorskip("torch")

DOUBLED = model("(float[n, 3] x) => (y) { y = Concat<axis = 0>(x, x) }")


class Negated(torch.nn.Module):
    def forward(self, x):
        return -x


@pytest.fixture
def shape():
    """The shape `[s, 3]` of an exported program's input, whose example has 5 rows."""
    program = torch.export.export(Negated(), (torch.ones(5, 3),), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    found = next(iter(program.graph.nodes)).meta["val"].shape
    environment = found[0].node.shape_env
    guards = list(environment.guards)
    yield found
    assert environment.guards == guards
    assert found[0].node.expr.is_Symbol


@pytest.fixture
def s(shape):
    return parse_dim(str(shape[0]))


def test_the_pure_functions(shape, s):
    assert shapeutils.merge_shapes(shape, [None, 3]) == shapeutils.merge_shapes([-1, -1], list(shape)) == [s, 3]
    assert shapeutils.merge_shapes(shape, [7, 3]) == [7, 3]
    assert shapeutils.join_shapes(shape, shape) == shapeutils.broadcast_shapes(shape, [1]) == [s, 3]
    assert shapeutils.join_shapes(shape, [5, 3]) == [-1, 3]
    assert shapeutils.are_shapes_equal(shape, [str(s), 3]) and not shapeutils.are_shapes_equal(shape, [5, 3])
    assert shapeutils.create_vague_shape_like(shape) == [-1, -1]
    assert shapeutils.reconcile_branches([("a", shape, 1)], [("b", shape, 1)]) == ([[s, 3]], [1])
    assert_shapes_compatible(shape, [7, 3])


def test_an_expression_is_a_formula_a_number_or_one_name(shape, s):
    n = shape[0]
    *formulas, other = shapeutils.as_shape([2 * n + 1, 3 * ((n + 1) // 2), n - n, torch.sym_max(n, 4), 2**n])
    assert formulas == [2 * s + 1, 3 * ((s + 1) // 2), 0, parse_dim(f"max({s}, 4)")]
    assert other.name == str(2**n)


def test_a_converter_declares_its_inputs(shape, s):
    n, tracker = shape[0], shapeutils.ShapeTracker.empty()
    tracker.set_input("half", torch.Size([(n + 1) // 2]), torch.bool)
    tracker.set_input("twice", shapeutils.as_shape([2 * n]), torch.bfloat16)
    tracker.set_input("x", shape, torch.float32)
    assert dict(tracker) == {
        "half": TensorType(9, [(s + 1) // 2]),
        "twice": TensorType(16, [2 * s]),
        "x": TensorType(1, [s, 3]),
    }


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod])
def test_arithmetic_on_a_dim(shape, s, operation):
    n = parse_dim("n")
    assert operation(n, shape[0]) == operation(n, s)
    assert operation(shape[0], n) == operation(s, n)


def test_options_and_questions(shape, s):
    for analysis in analyze(DOUBLED, inputs={"x": shape}), analyze(DOUBLED, sizes={"n": shape[0]}):
        assert analysis.shape("y") == (2 * s, 3)
        assert analysis.proves(2 * shape[0], ">=", shape[0])
        assert analysis.bounds(shape[0]) == (0, None)
    assert analyze(DOUBLED).evaluate({"n": shape[0]})["y"].shape == (2 * s, 3)
    assert parse_dim("2*n").evaluate({"n": shape[0]}) == 2 * s


def test_types_and_single_nodes(shape, s):
    x = TensorType(1, shape)
    assert x == TensorType(1, [s, 3])
    assert SequenceType(x, shape[0]).length == s
    reshape = helper.make_node("Reshape", ["x", "target"], ["y"])
    assert infer_node(reshape, [x], opset=18, values={"target": [shape[0], 1, 3]})[0].shape == (s, 1, 3)


def test_a_custom_rule(shape, s):
    def rule(x):
        require(at_least(shape[0], 1))
        return [(window_count(shape[0], 1),), vector(shape)]

    with temporary_rules():
        register_rule("Op", domain="custom")(rule)
        analysis = analyze(model("(float[n, 3] x) => (y, z) { y, z = custom.Op(x) }"), inputs={"x": shape})
    assert analysis.shape("y") == (s,)
    assert analysis.contents("z") == (s, 3)


def test_what_needs_a_number_refuses(shape):
    counted = model("(int64[1] k) => (y) { y = ConstantOfShape(k) }")
    for call in [
        lambda: analyze(DOUBLED).nearest_sizes({"n": shape[0]}),
        lambda: shapeutils.make_inputs(DOUBLED, sizes={"n": shape[0]}),
        lambda: analyze(counted, values={"k": [shape[0]]}),
        lambda: shapeutils.cross_check(counted, {"k": [shape[0]]}).raise_if_wrong(),
    ]:
        with pytest.raises(ShapeError):
            call()


def test_pytorch_s_functions_keep_their_values():
    sympy, f = pytest.importorskip("sympy"), pytest.importorskip("torch.utils._sympy.functions")
    a, b = sympy.symbols("a b", integer=True)
    p = sympy.Symbol("p", integer=True, positive=True)
    roundings = f.FloorToInt, f.CeilToInt, f.TruncToInt
    expressions = [
        *[call(a - 3, d) for call in (f.FloorDiv, f.PythonMod, f.CeilDiv, f.Max, f.Min) for d in (b, 4)],
        *[call(f.IntTrueDiv(a, d)) for call in roundings for d in (b, 3)],
        *[call(1.5 * f.ToFloat(x)) for call in roundings for x in (a, p, p - 4)],
        f.Mod(p + 1, 3),
        f.ModularIndexing(p, 2, 3),
        f.PowByNatural(p, 2),
    ]
    for expr in expressions:
        size = shapeutils.from_sympy(expr)
        for x, y in itertools.product(range(-7, 8), (-3, 2)):
            sizes = {a: x, b: y, p: abs(x) + 1}
            expected = expr.xreplace({name: sympy.Integer(number) for name, number in sizes.items()})
            assert size.evaluate({name.name: number for name, number in sizes.items()}) == expected, expr
    scale = sympy.Symbol("scale", real=True)
    for inexact in 0.1 * f.ToFloat(p), scale * f.ToFloat(p), 49.0 * f.IntTrueDiv(p, 49):
        with pytest.raises(ShapeError, match="no formula says"):
            shapeutils.from_sympy(f.TruncToInt(inexact))


def test_dtypes():
    assert [*map(shapeutils.to_onnx_dtype, (torch.float, torch.long, torch.bool, torch.float8_e4m3fn))] == [1, 7, 9, 17]
    with pytest.raises(ShapeError, match="no ONNX element type"):
        shapeutils.to_onnx_dtype(torch.qint8)
