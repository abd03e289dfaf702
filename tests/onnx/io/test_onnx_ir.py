import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from shapeutils import analyze, infer_shapes
from tests.graphs import model

ir = pytest.importorskip("onnx_ir")
WEIGHT = np.ones((4, 400), np.float32)


def weighted():
    proto = model("(float[N, 4] x) => (r) { h = MatMul(x, w)  r = Reshape(h, to) }")
    proto.graph.initializer.extend(
        [numpy_helper.from_array(WEIGHT, "w"), numpy_helper.from_array(np.array([-1, 8]), "to")]
    )
    return proto


def test_analyze_reads_no_weight_and_leaves_the_model_alone():
    reads = []
    source = ir.from_proto(weighted())
    lazy = ir.LazyTensor(lambda: reads.append(1) or ir.tensor(WEIGHT), ir.DataType.FLOAT, ir.Shape(WEIGHT.shape))
    source.graph.initializers["w"].const_value = lazy
    assert (str(analyze(source)["r"]), reads) == ("float32[50*N, 8]", [])
    assert source.graph.initializers["w"].const_value is lazy
    np.testing.assert_equal(numpy_helper.to_array(infer_shapes(source).graph.initializer[0]), WEIGHT)


def test_a_large_constant_is_back_in_its_place_afterwards():
    proto = weighted()
    proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=proto.graph.initializer.pop(0)))
    source = ir.from_proto(proto)
    before = ir.to_proto(source)
    assert str(analyze(source)["r"]) == "float32[50*N, 8]"
    assert ir.to_proto(source) == before


def test_an_initializer_may_lack_its_tensor():
    source = ir.from_proto(weighted())
    source.graph.initializers["w"].const_value = None
    assert str(analyze(source)["r"]) == "float32[50*N, 8]"
    assert source.graph.initializers["w"].const_value is None


def test_small_external_tensors_are_read_from_their_folder(tmp_path):
    onnx.save(weighted(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert str(analyze(ir.load(tmp_path / "m.onnx"))["r"]) == "float32[50*N, 8]"


def test_unsorted_nodes_subgraphs_and_functions():
    proto = model("""(float[N] x, bool c) => (r) {
        r = If(c) <then_branch = t () => (p) { p = custom.F(a) }, else_branch = e () => (q) { q = custom.F(a) }>
        a = Neg(x) }
        <domain: "custom", opset_import: ["": 21]> F (v) => (w) {
            k = Constant<value = float[1] {1}>()  w = Concat<axis = 0>(v, k) }""")
    assert str(analyze(ir.from_proto(proto))["r"]) == "float32[N + 1]"


def test_the_model_is_unchanged_even_while_it_is_read():
    from shapeutils.onnx_ir import ShapeInferencePass

    source = ir.from_proto(weighted())
    weight, target = source.graph.initializers.values()
    hidden = source.graph[0].outputs[0]
    hidden.name = "x"  # onnx-ir lets values share a name, and the proto needs another for it

    def state():
        return id(weight.const_value), id(target.const_value), target.const_value.name, hidden.name

    def read():
        seen.append(state())
        return ir.tensor(np.array([-1, 8]))

    target.const_value = ir.LazyTensor(read, ir.DataType.INT64, ir.Shape([2]), name="other")
    seen, before = [], state()
    ShapeInferencePass()(source)
    assert str(source.graph.outputs[0].shape) == "[50*N,8]"
    assert seen and {*seen, state()} == {before}
