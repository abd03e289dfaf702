import random
from contextlib import suppress
from itertools import product

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from shapeutils import ShapeError, analyze
from shapeutils.errors import ModelError
from shapeutils.onnx_ir import Oracle

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>\n'
GUARDED = """g (float[n, 4] x, float[3, 4] k) => (float[?, ?] y) <int64[2] to = {2, -1}> {
    y = Relu (x)  guard = Concat <axis = 1> (x, k)  r = Reshape (k, to)  t = Transpose <perm = [1, 0]> (k)
}"""


def load(text):
    model = ir.from_onnx_text(HEADER + text)
    return model, ir.convenience.create_value_mapping(model.graph), Oracle(model)


def text(shape):
    return shape and ", ".join(map(str, shape))


def constant(*numbers):
    return ir.tensor(np.array(numbers, np.int64))


def test_facts_go_with_their_guard():
    model, v, oracle = load(GUARDED)
    assert oracle.shape(v["y"]) == (3, 4) and oracle.proves("n == 3")
    guard = v["guard"].producer()
    model.graph.remove(guard)
    assert text(oracle.shape(v["y"])) == "n, 4" and oracle.decide("n == 3") is None
    model.graph.append(guard)
    assert oracle.bounds("n") == (3, 3)


def test_a_node_in_no_graph_is_inferred_and_guards_nothing():
    _, v, oracle = load("g (float[n, 4] x) => (float[?, ?] y) { y = Relu (x) }")
    target = ir.Value(const_value=constant(2, 6))
    loose = ir.node("Shape", ir.node("Reshape", [v["y"], target]).outputs).outputs[0]
    assert oracle.contents(loose) == (2, 6) and oracle.dtype(loose) == ir.DataType.INT64
    assert oracle.proves("n == 3", at=loose) and not oracle.proves("n == 3")
    target.const_value = constant(4, 2)
    assert oracle.contents(loose) == (4, 2)


def test_a_node_may_be_read_before_it_is_inserted():
    model, v, oracle = load(GUARDED)
    new = ir.node("Transpose", [v["k"]])
    v["t"].producer().replace_input_with(0, new.outputs[0])
    assert oracle.shape(v["t"]) == (3, 4)
    model.graph.append(new)
    new.op_type = "Relu"
    assert oracle.shape(v["t"]) == (4, 3)


def test_changes_in_place():
    model, v, oracle = load(GUARDED)
    v["t"].producer().attributes["perm"] = ir.AttrInt64s("perm", [0, 1])
    assert oracle.shape(v["t"]) == (3, 4)
    del v["t"].producer().attributes["perm"]
    assert oracle.shape(v["t"]) == (4, 3)
    v["t"].producer().attributes["other"] = attribute = ir.AttrInt64s("other", [0, 1])
    oracle.shape(v["t"])
    attribute.name = "perm"
    assert oracle.shape(v["t"]) == (3, 4)
    v["t"].producer().domain = "local"
    assert oracle.shape(v["t"]) is None
    v["t"].producer().domain = ""
    v["t"].producer().attributes.clear()
    array = np.array([6, 2])
    v["to"].const_value = ir.tensor(array)
    assert oracle.shape(v["r"]) == (6, 2)
    array[:] = 1, 12
    assert oracle.shape(v["r"]) == (1, 12)
    model.graph.inputs.append(v["to"])
    assert oracle.contents(v["to"]) != (1, 12)
    v["k"].shape = ir.Shape([3, 4])
    assert oracle.shape(v["t"]) == (4, 3)
    v["k"].shape[0] = 5
    assert oracle.shape(v["y"]) == (5, 4)
    v["x"].dtype = ir.DataType.DOUBLE
    assert oracle.dtype(v["y"]) == ir.DataType.DOUBLE


def test_names_do_not_matter_and_the_model_is_left_alone():
    model, v, oracle = load(GUARDED)
    v["r"].name, v["t"].name, v["guard"].name = "x", None, "x"
    v["to"].const_value = constant(2, 6)
    before = str(model)
    for asked in oracle, Oracle(model):
        assert [asked.shape(v[name]) for name in ("r", "t", "guard")] == [(2, 6), (4, 3), (3, 8)]
    assert str(model) == before and v["to"].const_value.name is None


def test_an_annotation_is_not_believed():
    _, v, oracle = load(GUARDED)
    v["y"].producer().op_type = "NoSuchOperator"
    assert oracle.shape(v["y"]) is None and not oracle.dtype(v["y"])


def test_functions_give_what_all_calls_agree_on():
    model, v, oracle = load("""g (float[n] x, float[m] z) => (float[?] a) { a = local.f (x)  b = local.f (z) }
        <domain: "local", opset_import: ["": 21]> f (p) => (q) { q = Relu (p) }""")
    (function,) = model.functions.values()
    p, q = function.inputs[0], function.outputs[0]
    assert oracle.shape(q) is None and oracle.dtype(q) == ir.DataType.FLOAT and oracle.same_shape(p, q)
    assert not oracle.same_shape(q, v["x"])
    v["b"].producer().replace_input_with(0, v["x"])
    assert text(oracle.shape(q)) == "n"
    q.producer().op_type = "Shape"
    assert oracle.shape(q) == oracle.shape(v["a"]) == (1,) and not oracle.same_shape(p, q)


@pytest.mark.parametrize("starts_again", [False, True])
def test_a_made_up_symbol_never_gets_a_second_meaning(starts_again):
    _, v, oracle = load("g (float[5] x, float[2] z) => (int64[?, ?] y) { y = NonZero (x) }")
    _, old = oracle.shape(v["y"])
    assert oracle.bounds(old) == (0, 5)
    v["y"].producer().replace_input_with(0, v["z"])
    if starts_again:
        v["z"].name = "renamed"
    _, new = oracle.shape(v["y"])
    assert new != old and oracle.proves(new, "<=", 2) and not oracle.proves(old, "<=", 2)


def test_bad_input():
    model, v, oracle = load(GUARDED)
    with pytest.raises(ModelError, match=r"takes an onnx_ir\.Model"):
        Oracle(ir.to_proto(model))
    with pytest.raises(ShapeError, match="cannot trust"):
        Oracle(model, trust_annotations=True)
    with pytest.raises(ShapeError, match="not a str"):
        oracle.shape("y")
    with pytest.raises(ShapeError, match="no size named 'm'"):
        oracle.proves("m == 1")
    with pytest.raises(ModelError, match="no part of the oracle's model"):
        oracle.shape(load(GUARDED)[1]["y"])
    v["y"].producer().replace_input_with(0, v["y"])
    with pytest.raises(ModelError, match="cycle"):
        oracle.shape(v["y"])
    v["y"].producer().replace_input_with(0, v["k"])
    assert oracle.shape(v["y"]) == (3, 4)


MATRICES = """g (float[n, m] x, float[m, k] z, bool c) => (float[?, ?] y) <float[2, 2] w = {1, 2, 3, 4}> {
    a = MatMul (x, z)  b = Transpose (a)
    i = If (c) <then_branch = t () => (float[?, ?] p) { o = Relu (a)  p = Neg (o) },
                else_branch = e () => (float[?, ?] q) { q = Transpose (b) }>
    d = Concat <axis = 0> (i, a)  y = Relu (d)
}"""
BY_ARITY = {1: ["Relu", "Transpose"], 2: ["Add", "MatMul", "Concat"]}


def in_sight(model, node):
    graph, found = node.graph, [*model.graph.inputs[:2], *model.graph.initializers.values()]
    for owner in [model.graph] if graph is model.graph else [model.graph, graph]:
        for earlier in owner:
            if earlier is node or any(a.value is graph for a in earlier.attributes.values()):
                break
            found += earlier.outputs
    return found


def set_operator(node, rng):
    node.op_type = rng.choice(BY_ARITY[len(node.inputs)])
    node.attributes.clear()
    if node.op_type == "Concat":
        node.attributes["axis"] = ir.AttrInt64("axis", rng.randrange(2))


def rewrite(model, rng, name):
    node = rng.choice([node for node in model.graph.all_nodes() if node.op_type != "If"])
    seen, output, kind = in_sight(model, node), node.outputs[0], rng.randrange(8)
    if kind == 0:
        set_operator(node, rng)
    elif kind == 1:
        node.replace_input_with(rng.randrange(len(node.inputs)), rng.choice(seen))
    elif kind in (2, 3):
        new = ir.node("", rng.choices(seen, k=rng.randint(1, 2)), outputs=[ir.Value(name=name)])
        set_operator(new, rng)
        node.graph.insert_before(node, new)
        if kind == 3:
            output.replace_all_uses_with(new.outputs[0], replace_graph_outputs=True)
    elif kind == 4 and not output.is_graph_output():
        output.replace_all_uses_with(rng.choice(seen))
        node.graph.remove(node, safe=True)
    elif kind == 5:
        tensor = ir.tensor(np.ones(rng.choices([1, 2, 3], k=2), np.float32))
        weight = rng.choice([*model.graph.initializers.values(), ir.Value(name=name)])
        weight.const_value, weight.shape, weight.dtype = tensor, tensor.shape, tensor.dtype
        model.graph.initializers[weight.name] = weight
    elif kind == 6:
        output.name = name
    elif rng.random() < 0.3:
        rng.choice(model.graph.inputs[:2]).shape = ir.Shape(rng.choices(["n", "m", "k", 2], k=2))


@pytest.mark.parametrize("seed", range(40))
def test_answers_agree_with_a_fresh_analysis_after_any_rewrites(seed):
    rng, compared = random.Random(seed), 0
    model, _, oracle = load(MATRICES)
    for step in range(25):
        rewrite(model, rng, f"new_{step}")
        if step and rng.random() < 0.4:
            continue
        values = [node.outputs[0] for node in model.graph.all_nodes()]
        rng.shuffle(values)
        shapes = [oracle.shape(value) for value in values]
        fresh = analyze(in_order_of(oracle, model))
        for value, shape in zip(values, shapes) if not fresh.problems else ():
            if value.name in fresh:
                assert spelled(shape) == spelled(fresh.shape(value.name)), (step, value.name)
                assert oracle.dtype(value) == fresh.dtype(value.name)
                compared += 1
    assert compared


def in_order_of(oracle, model):
    """The model's own proto. How exact a type is may depend on which of two independent nodes comes first."""
    mirror, proto = oracle._mirror, ir.to_proto(model)
    ranks = {node.output[0]: rank for rank, node in enumerate(mirror.tracker.model.graph.node)}
    by_name = {node.outputs[0].name: ranks[mirror.names[node.outputs[0]]] for node in model.graph}
    assert len(ranks) == len(by_name)
    proto.graph.node.sort(key=lambda node: by_name[node.output[0]])
    return proto


def spelled(shape):
    """The made-up symbols of two analyses are unrelated."""
    return shape and ["?" if "unk" in str(dim) else dim for dim in shape]


@pytest.mark.parametrize("seed", range(12))
def test_answers_hold_in_real_runs_after_any_rewrites(seed):
    onnxruntime = pytest.importorskip("onnxruntime")
    rng, runs = random.Random(seed), 0
    model, _, oracle = load(MATRICES)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    for step in range(12):
        rewrite(model, rng, f"new_{step}")
        shapes = {node.outputs[0].name: oracle.shape(node.outputs[0]) for node in model.graph}
        if analyze(model).problems:
            continue
        proto = ir.to_proto(model)
        del proto.graph.output[:], proto.graph.value_info[:]
        proto.graph.output.extend([onnx.ValueInfoProto(name=name) for name in shapes])
        errors = onnxruntime.capi.onnxruntime_pybind11_state
        with suppress(errors.Fail, errors.InvalidArgument, errors.RuntimeException):  # only runs that succeed count
            session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
            for sizes in [dict(zip("nmk", numbers)) for numbers in product([1, 2, 3], repeat=3)]:
                inputs = model.graph.inputs[:2]
                feeds = {x.name: np.ones(x.shape.evaluate(sizes).numpy(), np.float32) for x in inputs}
                with suppress(errors.Fail, errors.InvalidArgument, errors.RuntimeException):
                    arrays = session.run(None, {**feeds, "c": np.array(rng.random() < 0.5)})
                    runs += 1
                    for shape, array in zip(shapes.values(), arrays):
                        for dim, real in zip(shape or (), array.shape, strict=shape is not None):
                            size = dim if isinstance(dim, int) else dim.evaluate(sizes)
                            assert size == real or not isinstance(size, int)
    assert runs
