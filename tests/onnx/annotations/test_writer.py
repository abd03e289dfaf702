"""An annotated model is as good as its original."""

import numpy as np
import pytest
from onnx import helper

from shapeutils import ShapeError, analyze, infer_shapes
from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION, declared, in_functions, ones, run


def test_what_is_not_proved_keeps_its_entry_its_dtype_and_its_notes():
    proto = model("""(float[N] x) => (r) <float[N] b, seq(float[N]) s> {
        a = custom.Odd(x)  b = Relu(a)  s = Identity(a)  handle = custom.Open(x)  r = Neg(x) }""")
    proto.graph.value_info.add(name="handle").type.opaque_type.name = "Handle"
    for info in proto.graph.value_info:
        info.doc_string = "a note"
    b, s, handle = infer_shapes(proto).graph.value_info
    assert [info.doc_string for info in (b, s, handle)] == ["a note"] * 3
    assert b.type == s.type.sequence_type.elem_type == helper.make_tensor_type_proto(1, None)
    assert handle == proto.graph.value_info[2]


@pytest.mark.parametrize(("node", "size"), [("Neg", "N"), ("Squeeze", "")])
def test_denotations_stay_at_any_depth(node, size):
    proto = model(f"""(float[N] x) => (optional(seq(float[M])) r) <float[M] a> {{
        a = {node}(x)  s = SequenceConstruct(a)  r = Optional(s) }}""")

    def tensors(graph):
        return graph.value_info[0].type, graph.output[0].type.optional_type.elem_type.sequence_type.elem_type

    for type_ in tensors(proto.graph):
        type_.denotation, type_.tensor_type.shape.dim[0].denotation = "TEXT", "DATA_BATCH"
    a, r = tensors(infer_shapes(proto).graph)
    assert [(t.denotation, t.tensor_type.shape.dim[0].denotation) for t in (a, r)] == [("TEXT", "DATA_BATCH")] * 2
    assert a.tensor_type.shape.dim[0].dim_param == size


def test_an_inner_size_keeps_the_name_that_the_file_gave_it():
    text = """(float[N] x, bool c) => (r) <int64[1, hits] at> { at = NonZero(x)  twice = Concat<axis = 1>(at, at)
        r = If(c) <then_branch = t () => (p) <float[kinds] u> { u = Unique(x)  p = Size(u) },
            else_branch = e () => (q) { q = Size(twice) }> }"""
    annotated = infer_shapes(model(text))
    assert declared(annotated.graph)["twice"] == "INT64, 1x2*hits"
    assert declared(annotated.graph.node[2].attribute[0].g)["u"] == "FLOAT, kinds"
    assert infer_shapes(annotated) == annotated


@pytest.mark.parametrize("facts", [["N == 8"], ["7 < N < 9"], ["N == M", "M == 8"], ["N == 2*K"]])
def test_the_runtime_refuses_other_sizes_than_those_that_assume_fixes(facts):
    text = """(float[N] x, float[M] y, float[K] z) => (r, s) <float[4] w = {1, 2, 3, 4}> {
        r = Relu(x)  s = MatMul(z, w) }"""
    annotated = infer_shapes(model(text), assume=facts)
    assert run(annotated, x=ones(8), y=ones(8), z=ones(4))[0].shape == (8,)
    with pytest.raises(Exception, match="invalid dimensions for input: x"):
        run(annotated, x=ones(4), y=ones(8), z=ones(4))


def test_a_size_that_conflicts_with_a_default_is_refused():
    proto = model("(float[N] x) => (r) <float[3] x = {1, 2, 3}> { r = Neg(x) }")
    assert declared(infer_shapes(proto, sizes={"N": 3}).graph) == {"r": "FLOAT, 3"}
    with pytest.raises(ShapeError, match=r"'x' cannot be written as \[2\].*default of shape \[3\]"):
        infer_shapes(proto, sizes={"N": 2})


@pytest.mark.parametrize("declaration", ["", "float[?, 3]"])
def test_a_loop_without_trips_gives_the_shape_that_it_did(declaration):
    proto = model(f"""(float[N, 3] x, int64 trips) => (r) {{ shape = Shape(x)  a = Neg(shape)  to = Abs(a)
        r = Loop(trips, "") <body = g (int64 i, bool go) => (bool on, {declaration} p) {{
            on = Identity(go)  p = Reshape(x, to) }}> }}""")
    old, new = (run(m, x=ones(2, 3), trips=np.array(0))[0] for m in (proto, infer_shapes(proto, assume_nonempty=False)))
    assert new.shape == old.shape


@in_functions
@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("float[N, 3]", "FLOAT, 2*Nx3"),
        ("float[M, 3]", "FLOAT, ?x3"),
        ("float[N]", "FLOAT"),
        ("int32[N, 3]", None),
    ],
)
def test_a_function_gets_the_types_on_which_all_its_calls_agree(second, expected):
    proto = model(f"""(float[N, 3] x, {second} y, bool c) => (r, s) {{ r = custom.Twice(x)
        s = If(c) <then_branch = t () => (p) {{ p = custom.Outer(y) }}, else_branch = e () => (q) {{ q = Neg(y) }}> }}
        {FUNCTION} Twice (a) => (d) {{ b = Concat<axis = 0>(a, a)  d = Neg(b) }}
        {FUNCTION} Outer (a) => (d) {{ d = custom.Twice(a) }}""")
    annotated = infer_shapes(proto)
    assert declared(annotated.functions[0]).get("b") == expected
    assert infer_shapes(annotated) == annotated
    y = np.ones((2, 3)[: second.count(",") + 1], np.int32 if expected is None else np.float32)
    assert len(run(annotated, x=ones(2, 3), y=y, c=np.array(True))[1]) == 4


@in_functions
def test_a_stale_type_in_a_function_is_reported_and_rewritten():
    proto = model(f"""(float[2, 3] x, bool c) => (r) {{ r = custom.F(x, c) }}
        {FUNCTION} F (a, k) => (d) <float[2, 3] b> {{ b = Neg(a)  d = If(k) <
            then_branch = t () => (float[2, 3] p) {{ p = Neg(b) }}, else_branch = e () => (q) {{ q = Abs(b) }}> }}""")
    problems = analyze(proto, inputs={"x": [5, 3]}).problems
    assert [(problem.kind, problem.node) for problem in problems] == [("stale", "b"), ("stale", "p")]
    (function,) = infer_shapes(proto, inputs={"x": [5, 3]}).functions
    assert declared(function)["b"] == declared(function.node[1].attribute[0].g)["p"] == "FLOAT, 5x3"
