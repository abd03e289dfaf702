"""The public toolkit, through rules as users write them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pytest
from onnx import helper

from shapeutils import DType, SequenceType, ShapeError, TensorType, analyze, infer_node, parse_dim, register_rule
from shapeutils.rules import (
    Tensor,
    at_least,
    broadcast,
    decide,
    equal,
    matmul,
    maximum,
    minimum,
    require,
    require_any,
    same,
    scalar,
    slice_length,
    temporary_rules,
    unknown,
    vector,
    window_count,
    window_span,
)
from tests.graphs import check, model

ONE = "(float[n, m] x) => (y) { y = custom.Op(x) }"
TWO = "(float[n, m] x) => (y, z) { y, z = custom.Op(x) }"


@pytest.fixture(autouse=True)
def _undone():
    with temporary_rules():
        yield


def infer(rule, text=ONE, **options):
    register_rule("Op", domain="custom", **options)(rule)
    return analyze(model(text))


def types(rule, text=ONE):
    analysis = infer(rule, text)
    assert not analysis.problems, analysis.problems[0]
    return [str(type_) for type_ in analysis.outputs.values()]


def test_a_rule_states_facts_and_shares_a_bounded_size():
    def project(x, w, *, most):
        same(x.shape[-1], w.shape[0])
        require(at_least(x.shape[0], 1))
        kept = unknown("data", high=minimum(x.shape[0], most))
        return [(kept, w.shape[1]), (kept,)]

    analysis = infer(project, "(float[n, k] x, float[8, m] w) => (y, z) { y, z = custom.Op<most = 5>(x, w) }")
    assert [str(type_) for type_ in analysis.outputs.values()] == ["float32[unk_0, m]", "float32[unk_0]"]
    assert analysis.proves("k == 8")
    assert analysis.proves("unk_0 <= n")
    assert analysis.bounds("unk_0") == (0, 5)
    assert [analysis.requirements[0].holds({"k": 7}), analysis.requirements[1].holds({"n": 0})] == [False, False]


def test_a_lower_bound_may_be_a_formula():
    assert infer(lambda x: (unknown(low=x.shape[0]),)).proves("unk_0 >= n")


def test_alternatives_are_listed_and_can_contradict():
    def rule(x):
        require_any(equal(x.shape[1], 1), equal(x.shape[1], 3), message="grey or colour")
        return x.shape

    (requirement,) = infer(rule).requirements
    assert [requirement.holds({"m": m}) for m in (1, 2, 3)] == [True, False, True]
    (problem,) = infer(rule, ONE.replace("m]", "2]")).problems
    assert (problem.kind, problem.message) == ("contradiction", "grey or colour")


def test_decide_uses_what_the_rule_required():
    def rule(x):
        before = decide(at_least(x.shape[0], 1))
        require(at_least(x.shape[0], 2))
        assert (before, decide(at_least(x.shape[0], 1)), decide(equal(x.shape[0], 0))) == (None, True, False)
        return same(x.shape, (x.shape[0], 3))

    assert types(rule) == ["float32[n, 3]"]


def test_returned_contents_reach_a_reshape():
    text = "(float[n, m] x, float[k] v) => (y) { s = custom.Op(x)  y = Reshape(v, s) }"
    assert types(lambda x: vector(x.shape[::-1]), text) == ["float32[m, n]"]


@pytest.mark.parametrize(
    ("result", "dtype", "contents"),
    [
        (scalar(3), DType.INT64, (3,)),
        (vector([0.1, 2]), DType.FLOAT32, (float(np.float32(0.1)), 2.0)),
        (vector([True, None]), DType.BOOL, (True, None)),
        (vector([300, np.int64(7)], DType.UINT8), DType.UINT8, (None, 7)),
        (Tensor(DType.INT32, (2, 2), range(4)), DType.INT32, (0, 1, 2, 3)),
    ],
)
def test_contents_are_as_their_dtype_holds_them(result, dtype, contents):
    analysis = infer(lambda x: result)
    assert (analysis.dtype("y"), analysis.contents("y")) == (dtype, contents)


def test_a_returned_input_keeps_its_type_and_only_reshaped_its_elements():
    text = "(float[n, m] x) => (y) { s = Shape(x)  y = custom.Op(s) }"
    assert infer(lambda s: s, text).contents("y") is None
    assert infer(lambda s: s.reshaped((1, 2)), text).contents("y") == (parse_dim("n"), parse_dim("m"))


def test_symbolic_and_float_contents_are_readable():
    def rule(s, scale, halves):
        assert (s.ints, scale.contents, halves.contents) == (None, (2.5,), s.sizes)
        return Tensor(DType.BOOL, (s.sizes[0] * 2, int(scale.floats[0] * 2), halves.sizes[1]))

    text = "(float[n, m] x) => (y) <float k = {2.5}> { s = Shape(x)  f = Cast<to = 1>(s)  y = custom.Op(s, k, f) }"
    assert types(rule, text) == ["bool[2*n, 5, m]"]


@pytest.mark.parametrize(("dtype", "length"), [("int64", 2), ("int32", 12), ("uint8", 2)])
@pytest.mark.parametrize("random", [False, True])
def test_unknown_elements_are_symbols(dtype, length, random):
    def rule(x, s):
        assert s.sizes == s.sizes
        return x.shape[0] + s.sizes[0] * 2, maximum(s.sizes[1], 1)

    analysis = infer(rule, f"(float[n] x, {dtype}[{length}] s) => (y) {{ y = custom.Op(x, s) }}", random=random)
    assert (analysis.problems, len(analysis.shape("y"))) == ([], 2)
    assert {unknown.cause for unknown in analysis.unknowns} == {"data"}
    node = helper.make_node("Op", ["x", "s"], ["y"], domain="custom")
    (alone,) = infer_node(node, [TensorType(1, ["n"]), TensorType(DType[dtype.upper()], [length])], opset=1)
    assert len(alone.shape) == 2
    assert None not in alone.shape


@pytest.mark.parametrize(
    ("rule", "declared", "expected"),
    [
        (lambda x: [x.shape, vector(x.shape)], "float[]", ["float32[...]", "int64[...]"]),
        (lambda x: [x.sizes, Tensor(DType.BOOL, ())], "int64[k]", ["int64[...]", "bool[...]"]),
        (lambda x: [(int(x.floats[0]),), scalar(1)], "float[1]", ["float32[...]", "int64[...]"]),
        (lambda x: [Tensor(DType.BOOL if x.rank else DType.INT8, ()), ()], "float[]", ["?[...]", "float32[...]"]),
    ],
)
def test_reading_what_is_unknown_ends_the_rule_with_true_dtypes(rule, declared, expected):
    assert types(rule, TWO.replace("float[n, m]", declared)) == expected


class Repeat:
    def __call__(self, x, *, times=2):
        return (x.shape[0] * times,)

    def method(self, x):
        return self(x)


def scaled(factor, x, *, times=1):
    return (x.shape[0] * factor * times,)


@pytest.mark.parametrize(
    "rule", [Repeat(), Repeat().method, partial(scaled, 2), partial(scaled, 1, times=2), lambda *xs: scaled(2, xs[0])]
)
def test_any_callable_is_a_rule(rule):
    assert register_rule("Other", domain="custom")(rule) is rule
    assert types(rule) == ["float32[2*n]"]


def test_what_is_no_callable_is_refused_at_once():
    with pytest.raises(ShapeError, match="a rule is a callable"):
        register_rule("Op", domain="custom")((1, 2))


def test_a_list_of_nones_has_an_entry_for_each_output():
    assert types(lambda x: [None, None], TWO) == ["float32[...]", "float32[...]"]
    assert types(lambda x: (None, None), TWO) == ["float32[...]", "float32[...]"]
    assert types(lambda x: [None, None]) == ["float32[unk_0, unk_1]"]


def test_an_output_that_the_rule_leaves_out_is_unknown():
    assert types(lambda x: x.shape, TWO) == ["float32[n, m]", "?[...]"]


def test_containers_come_and_go_as_types():
    def rule(items):
        assert isinstance(items, SequenceType)
        return [items, (items.length, *items.element.shape)]

    text = "(float[n] x) => (y, z) { s = SequenceConstruct(x, x)  y, z = custom.Op(s) }"
    assert types(rule, text) == ["sequence(float32[n])", "?[2, n]"]


@pytest.mark.parametrize("name", ["kept", "m", "unk_0"])
def test_a_name_that_a_rule_makes_up_is_one_size_for_each_node(name):
    def rule(x):
        require(at_least(parse_dim(name), 3))
        return [(name, parse_dim(name) + 1), TensorType(x.dtype, (name,))]

    text = "(float[n] x, float[m] w) => (a, b, c) { i = NonZero(w)  a, b = custom.Op(x)  c, d = custom.Op(x) }"
    analysis = infer(rule, text)
    (first, more), (again,), (other, _) = map(analysis.shape, "abc")
    assert (more, again, analysis.requirements) == (first + 1, first, [])
    assert len({first, other, parse_dim("m"), analysis.shape("i")[1]}) == 4


def test_nodes_share_a_size_only_if_the_operator_is_not_random():
    text = "(float[n] x) => (a, b) { a = custom.Op(x)  b = custom.Op(x) }"
    assert not infer(lambda x: (unknown(),), text).same_shape("a", "b")
    assert infer(lambda x: (unknown(),), text, random=False).same_shape("a", "b")


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: x.shaep,
        lambda x: x.shape[0],
        lambda x: "nm",
        lambda x: (1.5,),
        lambda x: (x.shape[0] == 1,),
        lambda x: [2, x.shape],
        lambda x: TensorType(np.floating, x.shape),
        lambda x: SequenceType(3),
        lambda x: vector(["n"]),
        lambda x: vector([0.5], DType.INT64),
        lambda x: Tensor(DType.INT64, (3,), [1]),
        lambda x: require(x.shape[0] == 1),
        lambda x: same(x.shape, 3),
        lambda x: (unknown("kept"),),
    ],
)
def test_a_bug_in_a_rule_is_internal_and_claims_nothing(rule):
    analysis = infer(rule)
    (problem,) = analysis.problems
    assert (problem.kind, str(analysis["y"])) == ("internal", "?[...]")
    assert isinstance(problem.cause, AttributeError | TypeError | ValueError)


def test_a_missing_attribute_or_input_is_a_fault_of_the_model():
    assert [(p.kind, p.message) for p in infer(lambda x, *, k: ()).problems] == [
        ("invalid", "its attribute 'k' is missing")
    ]
    assert [p.kind for p in infer(lambda x, w: ()).problems] == ["invalid"]


def test_temporary_rules_bring_back_the_earlier_one():
    node, given = helper.make_node("Op", ["x"], ["y"], domain="custom"), [TensorType(1, [4])]
    register_rule("Op", domain="custom")(lambda x: (1,))
    with pytest.raises(KeyError), temporary_rules():
        register_rule("Op", domain="custom")(lambda x: (2,))
        register_rule("Relu", domain="")(lambda x: ())
        assert infer_node(node, given, opset=1)[0].shape == (2,)
        raise KeyError
    assert infer_node(node, given, opset=1)[0].shape == (1,)
    assert analyze(model("(float[4] x) => (y) { y = Relu(x) }")).shape("y") == (4,)


def test_temporary_rules_leave_what_another_thread_registers():
    theirs = temporary_rules()
    with ThreadPoolExecutor(1) as other:
        other.submit(theirs.__enter__).result()
        with temporary_rules():
            other.submit(register_rule("Op", domain="custom"), lambda x: (1,)).result()
        assert analyze(model(ONE)).shape("y") == (1,)
        other.submit(theirs.__exit__, None, None, None).result()
        assert analyze(model(ONE)).shape("y") is None

        other.submit((theirs := temporary_rules()).__enter__).result()
        register_rule("Op", domain="custom")(lambda x: (2,))
        other.submit(theirs.__exit__, None, None, None).result()
    assert analyze(model(ONE)).shape("y") == (2,)


def test_temporary_rules_leave_what_another_task_registers():
    async def hold():
        with temporary_rules():
            await asyncio.sleep(0)

    async def register():
        register_rule("Op", domain="custom")(lambda x: (1,))

    async def both():
        await asyncio.gather(hold(), register())

    asyncio.run(both())
    assert analyze(model(ONE)).shape("y") == (1,)


def test_the_toolkit_says_where_it_works():
    with pytest.raises(RuntimeError, match="only inside a rule"):
        same(1, 2)


def test_slices_agree_with_python():
    ends = (None, -7, -2, 0, 1, 3, 9)
    cases = list(product(ends, ends, (-2, -1, 1, 3)))
    register_rule("Op", domain="custom")(lambda x, *, case: (slice_length(x.shape[0], *cases[case]),))
    nodes = " ".join(f"y{i} = custom.Op<case = {i}>(x)" for i in range(len(cases)))
    analysis = analyze(model(f"(float[n] x) => (y0) {{ {nodes} }}"), assume_nonempty=False)
    for n in (0, 1, 2, 5, 12):
        found = analysis.evaluate({"n": n})
        assert [found[f"y{i}"].shape for i in range(len(cases))] == [(len(range(n)[slice(*c)]),) for c in cases]


@pytest.mark.parametrize(
    ("op", "geometry", "expected"), [("Conv", window_count, "n//2"), ("ConvTranspose", window_span, "2*n")]
)
def test_windows_agree_with_the_runtime(op, geometry, expected):
    @register_rule(op, domain="")
    def rule(x, w, *, strides, dilations, pads):
        return *x.shape[:2], geometry(x.shape[2], w.shape[2], strides[0], dilation=dilations[0], pads=pads)

    node = f"y = {op}<strides = [2], dilations = [2], pads = [1, 2]>(x, w)"
    check(f"(float[1, 1, n] x, float[1, 1, 3] w) => (y) {{ {node} }}", f"float32[1, 1, {expected}]")


def test_products_and_broadcasts_agree_with_the_runtime():
    register_rule("MatMul", domain="")(lambda a, b: matmul(a.shape, b.shape))
    register_rule("Add", domain="")(lambda a, b: broadcast(a.shape, b.shape))
    text = "(float[b, n, k] x, float[j, 4] w, float[1, 1, 1, 4] c) => (y) { p = MatMul(x, w)  y = Add(p, c) }"
    assert check(text, "float32[1, b, n, 4]").proves("j == k")
