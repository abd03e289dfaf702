"""A model is `invalid` just where ONNX Runtime refuses to load it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from shapeutils import ShapeError, ShapeTracker, TensorType, analyze, infer_node, infer_shapes
from shapeutils.onnx.read.signatures import ANY_ATTRIBUTES
from tests.graphs import check, model, problem

INPUTS = "(float[N, 3] x, int64[3] i, int32[1] small, seq(float[3]) list, bool c)"
FUNCTION = '<domain: "{}", opset_import: ["": 21]> {} (a) => (b) {{ b = Transpose(a) }}'


def loads(proto):
    try:
        onnxruntime.InferenceSession(proto.SerializeToString())
    except Exception:
        return False
    return True


@pytest.mark.parametrize(
    ("node", "message", "type_"),
    [
        ("Add(x, i)", "input 1 (b) is int64, but an earlier one is float32", "float32[N, 3]"),
        ("Not(i)", "is int64, which the operator does not allow", None),
        ("Expand(i, small)", "is int32, which the operator does not allow", None),
        ("Relu(list)", "is sequence(float32), which the operator does not allow", None),
        ("SequenceInsert(list, x, c)", "is bool, which", None),
        ("ReduceMax<axes = [1]>(x)", "no attribute 'axes' at opset 21", "float32[...]"),
        ("Squeeze<axes = [0]>(i)", "no attribute 'axes' at opset 21", "int64[...]"),
        ("Relu<alpha = 1.0>(x)", "no attribute 'alpha' at opset 21", "float32[N, 3]"),
        ("LeakyRelu<alpha = 1>(x)", "'alpha' is of type INT, not FLOAT", "float32[N, 3]"),
        ("other.Odd(x)", "imports no opset for the domain 'other'", "?[...]"),
    ],
)
def test_a_malformed_node(node, message, type_):
    proto = model(f"{INPUTS} => (r) {{ r = {node} }}")
    assert not loads(proto)
    analysis = analyze(proto)
    ((kind, text),) = [(found.kind, found.message) for found in analysis.problems]
    assert kind == "invalid"
    assert message in text
    assert type_ in (None, str(analysis["r"]))
    assert [found.message for found in ShapeTracker(proto).problems] == [text]
    with pytest.raises(ShapeError) as error:
        infer_node(proto.graph.node[0], analysis.inputs, opset={"": 21})
    assert message in str(error.value)
    annotated = infer_shapes(proto)
    analysis.annotate(proto)
    assert annotated == proto


def test_an_absent_operand():
    assert "input 1 is missing" in problem('(float[N] x) => (r) { r = Concat<axis = 0>(x, "") }')


def test_a_constant_with_a_misnamed_attribute_keeps_its_shape():
    proto = model("() => (r) { r = Constant<value = [1, 2]>() }")
    (real,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {})
    analysis = analyze(proto)
    assert (analysis.contents("r"), [found.kind for found in analysis.problems]) == (tuple(real), ["invalid"])


def test_a_function_needs_its_own_imports():
    function = '<domain: "custom", opset_import: ["": 21]> F (a) => (b) { b = com.microsoft.Gelu(a) }'
    text = f"(float[N] x) => (r) {{ r = custom.F(x) }} {function}"
    assert not loads(model(text))
    assert "its function imports no opset for the domain 'com.microsoft'" in problem(text)


def test_a_clash_counts_in_a_branch_that_never_runs():
    proto = model(f"""{INPUTS} => (r) {{ no = Constant<value = bool {{0}}>()
        r = If(no) <then_branch = t () => (p) {{ p = Add(x, i) }}, else_branch = e () => (q) {{ q = Neg(x) }}> }}""")
    assert not loads(proto)
    assert [(found.kind, found.node) for found in analyze(proto).problems] == [("invalid", "p")]


@pytest.mark.parametrize(("op", "name"), [("LayerNormalization", "extra"), ("Add", "__hint")])
def test_the_attributes_that_the_runtime_leaves_unchecked(op, name):
    assert op in ANY_ATTRIBUTES or name.startswith("__")
    check(f"(float[N, 3] x, float[3] w) => (r) {{ r = {op}<{name} = 1>(x, w) }}", "float32[N, 3]")


@pytest.mark.parametrize(
    ("before", "inner", "after"),
    [
        ("k = Exp(x)", "{ k = Neg(x)  p = Abs(k) }", ""),
        ("", "{ i = Neg(x)  p = Abs(i) }", ""),
        ("", "{ k = Neg(x)  p = Abs(k) }", "k = Exp(r)"),
        ("k = Exp(x)", "<float[1] k = {1}> { p = Abs(k) }", ""),
    ],
)
def test_a_name_in_a_subgraph_and_outside(before, inner, after):
    proto = model(f"""{INPUTS} => (r) {{ {before}
        r = If(c) <then_branch = t () => (p) {inner}, else_branch = e () => (q) {{ q = Neg(x) }}>  {after} }}""")
    expected = [] if loads(proto) else ["invalid"]
    assert [found.kind for found in analyze(proto).problems] == expected


def test_a_domain_with_no_import_is_invalid_and_has_the_runtimes_version():
    proto = model("(int64[2] x) => (r) { r = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_floats = [2.0]>(x) }")
    proto.opset_import.remove(next(entry for entry in proto.opset_import if entry.domain == "ai.onnx.ml"))
    (real,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": np.ones(2, np.int64)})
    analysis = analyze(proto)
    assert str(analysis["r"]) == f"{real.dtype}[2]"
    assert [found.kind for found in analysis.problems] == ["invalid"]


@pytest.mark.parametrize(
    ("domain", "op", "expected"),
    [("", "Scale", "float32[3, N]"), ("", "Relu", "float32[N, 3]"), ("com.microsoft", "Gelu", "float32[N, 3]")],
)
def test_a_function_with_the_name_of_an_operator(domain, op, expected):
    call = f"{domain}.{op}".lstrip(".")
    check(f"(float[N, 3] x) => (r) {{ r = {call}(x) }} {FUNCTION.format(domain, op)}", expected)


def test_a_branch_may_have_a_constant_named_as_an_input_that_the_call_leaves_out():
    text = """(bool c) => (r) { r = custom.Pick(c) } <domain: "custom", opset_import: ["": 21]> Pick (c, k) => (r) {
        r = If(c) <then_branch = t () => (p) <float k = {2}> { p = Neg(k) },
            else_branch = e () => (q) <float j = {3}> { q = Neg(j) }> }"""
    assert [str(analyze(model(text))["r"]), *analyze(model(text)).problems] == ["float32[]"]


def unread(location, *dims):
    tensor = onnx.TensorProto(dims=dims, data_type=7, data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


@pytest.mark.parametrize(("op", "inputs"), [("Constant", []), ("ConstantOfShape", ["one"])])
def test_tensors_that_were_not_read_share_no_size(op, inputs):
    proto = model("() => (y, z) <int64[1] one = {1}> { y = ConstantOfShape(a)  z = ConstantOfShape(b) }")
    for name in "ab":
        proto.graph.node.insert(0, helper.make_node(op, inputs, [name], value=unread(name, 1)))
    analysis = analyze(proto)
    assert len(analysis["y"].shape) == 1
    assert analysis["y"] != analysis["z"]


WEIGHTS = f"float[20] k = {{{'0, 1, ' * 9}0, 0}}"


@pytest.mark.parametrize(
    "search",
    [
        "r = NonZero(k)",
        "r = If(c) <then_branch = t () => (p) { p = NonZero(k) }, else_branch = e () => (q) { q = NonZero(k) }>",
    ],
)
def test_a_long_float_constant_is_read_where_a_size_depends_on_it(search):
    proto = model(f"(bool c, int64[1] open) => (r, s) <{WEIGHTS}, int64[1] open = {{3}}> {{ {search}  s = Neg(open) }}")
    analysis = analyze(proto)
    assert analysis.shape("r") == ShapeTracker(proto).shape("r") == (1, 9)
    assert analysis.contents("s") != (-3,)
    assert [dim.dim_value for dim in infer_shapes(proto).graph.output[0].type.tensor_type.shape.dim] == [1, 9]


def test_a_long_float_constant_is_not_read_for_a_search_of_data():
    analysis = analyze(model(f"(float[N] x) => (r, s) <{WEIGHTS}> {{ r = NonZero(x)  s = Neg(k) }}"))
    assert analysis.contents("s") is None


def test_a_subgraph_needs_no_import_if_infer_node_is_given_one_version():
    proto = model(f"""{INPUTS} => (r) {{ r = If(c) <
        then_branch = t () => (p) {{ p = com.microsoft.Gelu(x) }}, else_branch = e () => (q) {{ q = Neg(x) }}> }}""")
    assert infer_node(proto.graph.node[0], analyze(proto).inputs, opset=21) == [TensorType(1, ("N", 3))]


def test_a_deprecated_operator_is_invalid_and_keeps_its_shape():
    analysis = analyze(model("(float[N] x) => (y) <float[1] s = {2}> { y = Upsample(x, s) }", 10))
    assert [problem.kind for problem in analysis.problems] == ["invalid"] and str(analysis["y"]) == "float32[2*N]"


def test_an_operator_with_no_rule_is_listed_in_a_branch_that_never_runs():
    branches = "then_branch = a () => (p) { p = Relu(x) }, else_branch = b () => (q) { q = Gelu(x) }"
    analysis = analyze(model(f"(float[N] x) => (y) <bool c = {{1}}> {{ y = If(c) <{branches}> }}", 17))
    assert [(problem.kind, problem.op) for problem in analysis.problems] == [("no-rule", "Gelu")]
