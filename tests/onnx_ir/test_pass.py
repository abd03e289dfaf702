import numpy as np
import onnx
import onnx_ir as ir
import pytest

import shapeutils
from shapeutils import analyze
from shapeutils.onnx_ir import ShapeInferencePass
from tests.graphs import model

BRANCHES = """(float[n, 4] x, float[?, 4] other, bool c) => (y, found, items) {
    both = Concat<axis = 0>(x, other)
    y = If(c) <
        then_branch = t () => (r) { inner = Transpose(both) r = Transpose(inner) },
        else_branch = e () => (r) { inner = Neg(both) r = Abs(inner) }
    >
    found = NonZero(y)
    items = SequenceConstruct(x, x)
}"""

FUNCTION = """(float[n, 4] x, {second} z) => (a, b) {{ a = custom.Twice(x) b = custom.Twice(z) }}
    <domain: "custom", opset_import: ["": 21]>
    Twice (p) => (q) {{ inner = Neg(p) q = Concat<axis = 0>(inner, inner) }}"""


def load(text):
    return ir.from_proto(model(text))


def types(graph):
    outputs = [value for node in graph for value in node.outputs]
    return {value.name: f"{value.type}{value.shape}" for value in (*graph.inputs, *outputs)}


def inferred(ir_model, **options):
    infer = ShapeInferencePass(**options)
    assert infer(ir_model).modified and not infer(ir_model).modified
    return ir_model


def test_every_value_gets_a_type():
    main = inferred(load(BRANCHES)).graph
    assert types(main) == {
        "x": "FLOAT[n,4]",
        "other": "FLOAT[other_dim0,4]",
        "c": "BOOL[]",
        "both": "FLOAT[n + other_dim0,4]",
        "y": "FLOAT[n + other_dim0,4]",
        "found": "INT64[2,unk_0]",
        "items": "Sequence(Tensor(FLOAT))[n,4]",
    }
    inner = [types(attribute.value)["inner"] for attribute in main[1].attributes.values()]
    assert inner == ["FLOAT[4,n + other_dim0]", "FLOAT[n + other_dim0,4]"]


def test_nothing_but_types_changes():
    assert shapeutils.infer_shapes(ir.to_proto(load(BRANCHES))) == ir.to_proto(inferred(load(BRANCHES)))


@pytest.mark.parametrize("ir_version", [9, 10])
def test_a_function_gets_what_all_its_calls_agree_on(ir_version):
    ir_model = load(FUNCTION.format(second="float[n, 4]"))
    ir_model.ir_version = ir_version
    (function,) = inferred(ir_model).functions.values()
    assert types(function) == {"p": "FLOAT[n,4]", "inner": "FLOAT[n,4]", "q": "FLOAT[2*n,4]"}
    ir_model.graph.inputs[1].shape = ir.Shape(["m", 4])
    inferred(ir_model)
    assert set(types(function).values()) == {"FLOAT[None,4]"}
    ir_model.graph.inputs[1].type = ir.TensorType(ir.DataType.INT32)
    inferred(ir_model)
    assert set(types(function).values()) == {"NoneNone"} and ir_model.ir_version == ir_version


def test_a_stale_type_is_mended_without_touching_what_shares_it():
    ir_model = load("(float[n] x) => (y) { y = Shape(x) }")
    (x,), (y,) = ir_model.graph.inputs, ir_model.graph.outputs
    y.type, y.shape = x.type, x.shape
    assert types(inferred(ir_model).graph) == {"x": "FLOAT[n]", "y": "INT64[1]"}


def test_values_that_share_a_name_are_told_apart():
    ir_model = load("(float[n, 2] x) => (y) { a = Transpose(x) b = Shape(x) y = Reshape(a, b) }")
    a, b, y = [node.outputs[0] for node in ir_model.graph]
    a.name = b.name = "x"
    inferred(ir_model)
    assert [str(value.shape) for value in (a, b, y)] == ["[2,n]", "[2]", "[n,2]"] and a.name == b.name == "x"


def unreadable(shape):
    return ir.LazyTensor(lambda: pytest.fail("a weight was read"), ir.DataType.FLOAT, ir.Shape(shape))


@pytest.mark.parametrize("width", [1, 1000])
@pytest.mark.parametrize("kind", ["lazy", "external", "left out"])
def test_weights_stay_unread(tmp_path, kind, width):
    ir_model = load("(float[n, 2] x) => (y) <float[1] w = {0}> { y = MatMul(x, w) }")
    weight, shape = ir_model.graph.initializers["w"], ir.Shape([2, width])
    (tmp_path / "w").write_bytes(bytes(8 * width))
    external = ir.ExternalTensor("w", 0, 8 * width, ir.DataType.FLOAT, shape=shape, name="w", base_dir=tmp_path)
    weight.const_value = tensor = {"lazy": unreadable(shape), "external": external, "left out": None}[kind]
    weight.shape = shape
    assert types(inferred(ir_model).graph)["y"] == f"FLOAT[n,{width}]"
    assert weight.const_value is tensor and external.raw is None


def test_external_sizes_and_scales_are_read_where_their_file_is_there(tmp_path):
    proto = model('(float[n, 6] x) => (y) { r = Reshape(x, to) y = Resize(r, "", by) }')
    arrays = {"to": np.array([-1, 2], np.int64), "by": np.array([1, 2], np.float32)}
    proto.graph.initializer.extend([onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()])
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert types(inferred(ir.load(tmp_path / "m.onnx")).graph)["y"] == "FLOAT[3*n,4]"
    (tmp_path / "m.data").unlink()
    assert len(inferred(ir.load(tmp_path / "m.onnx")).graph.outputs[0].shape) == 2


@pytest.mark.parametrize("options", [{"sizes": {"n": 3}}, {"assume": iter(["n == 3"])}, {"inputs": {"x": [3]}}])
def test_options_serve_for_several_runs(options):
    assert types(inferred(load("(float[n] x) => (y) { y = Neg(x) }"), **options).graph)["y"] == "FLOAT[3]"


def test_an_error_leaves_the_model_as_it_was():
    ir_model = load("(float[2, 3] x) => (y) { a = Neg(x) y = MatMul(a, a) }")
    before = ir.to_proto(ir_model)
    with pytest.raises(shapeutils.ShapeError, match="MatMul"):
        ShapeInferencePass(strict_mode=True)(ir_model)
    assert ir.to_proto(ir_model) == before
    with pytest.raises(TypeError, match="'size'"):
        ShapeInferencePass(size={"n": 1})


def test_a_map_is_left_without_a_type():
    ir_model = load("(float[n, 2] x) => (y) { a = Neg(x) y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(a) }")
    assert types(inferred(ir_model).graph) == {"x": "FLOAT[n,2]", "a": "FLOAT[n,2]", "y": "NoneNone"}


def test_it_runs_beside_onnxscripts_optimiser():
    optimizer, onnxruntime = pytest.importorskip("onnxscript.optimizer"), pytest.importorskip("onnxruntime")
    text = """(float[n, 4] x, float[m, 4] z) => (float[?, ?] y) <int64[2] to = {-1, 4}> {
        sum = Add(x, z)
        same = Reshape(sum, to)
        y = Neg(same)
    }"""

    class Optimise(ir.passes.InPlacePass):
        def call(self, model):
            optimizer.optimize(model)
            return ir.passes.PassResult(model, True)

    ir_model = ir.passes.PassManager([ShapeInferencePass(), Optimise(), ShapeInferencePass()], steps=2)(
        load(text)
    ).model
    feeds = {"x": np.ones((1, 4), np.float32), "z": np.ones((3, 4), np.float32)}
    (y,) = onnxruntime.InferenceSession(ir.to_proto(ir_model).SerializeToString()).run(None, feeds)
    assert ir_model.graph.outputs[0].shape.evaluate({"n": 1, "m": 3}) == y.shape and (y == -2).all()


def test_analyze_and_compare_take_the_model():
    before, after = load(BRANCHES), inferred(load(BRANCHES))
    assert str(shapeutils.analyze(after)["both"]) == "float32[n + other_dim0, 4]"
    assert shapeutils.compare(before, after).ok


@pytest.mark.parametrize("kind", ["linked", "short", "empty", "overwritten", "lazy"])
@pytest.mark.parametrize("is_attribute", [False, True])
def test_a_tensor_that_cannot_be_read_gives_only_its_type(tmp_path, kind, is_attribute):
    ir_model = load("(float[n, 6] x) => (y) <int64[2] to = {-1, 2}> { y = Reshape(x, to) }")
    data, shape = np.array([-1, 3], np.int64).tobytes(), ir.Shape([2])
    (tmp_path / "blob").write_bytes(data)
    (folder := tmp_path / "model").mkdir()
    if kind == "linked":
        (folder / "to").symlink_to("../blob")
    else:
        (folder / "to").write_bytes(data[: {"short": 9, "empty": 0}.get(kind)])
    tensor = ir.ExternalTensor("to", 0, 16, ir.DataType.INT64, shape=shape, name="to", base_dir=folder)
    if kind == "overwritten":
        tensor.invalidate()
    if kind == "lazy":
        tensor = ir.LazyTensor(lambda: {}["to"], ir.DataType.INT64, shape)
    if is_attribute:
        constant = ir.node("Constant", [], {"value": tensor})
        constant.outputs[0].name = "target"
        ir_model.graph.insert_before(reshape := ir_model.graph.node(0), constant)
        reshape.replace_input_with(1, constant.outputs[0])
    else:
        ir_model.graph.initializers["to"].const_value = tensor
    assert str(analyze(ir_model)["y"]) == "float32[unk_0, unk_1]"
    assert types(inferred(ir_model).graph)["y"] == "FLOAT[unk_0,unk_1]"
