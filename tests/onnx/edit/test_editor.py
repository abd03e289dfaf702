import numpy as np
import pytest
from onnx import helper

from shapeutils import Editor, ModelError, analyze, compare_runs
from tests.graphs import model

TWINS = """(float[n] x, bool c) => (float[n] y, float[n] z) {
    y = If(c) <then_branch = a () => (r) { t = Relu(x) r = Neg(t) }, else_branch = b () => (r) { r = Abs(x) }>
    z = If(c) <then_branch = a () => (r) { r = Exp(y) }, else_branch = b () => (r) { t = Neg(y) r = Abs(t) }>
}"""


def note(graph, name, scale):
    entry = graph.quantization_annotation.add(tensor_name=name)
    entry.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=scale)


def test_unique_names_make_every_value_known():
    pytest.importorskip("onnxruntime")
    editor = Editor(model(TWINS))
    assert editor.make_names_unique() == 4 and editor.make_names_unique() == 0
    assert all(node.key in analyze(editor.model) for node in editor.graph.nodes())
    assert compare_runs(model(TWINS), editor.model).ok


def test_notes_follow_a_branch_that_is_inlined_and_undone():
    proto = model(TWINS)
    note(proto.graph.node[0].attribute[0].g, "r", "t")
    before, editor = proto.SerializeToString(), Editor(proto)
    with editor.batch() as batch:
        editor.inline_branch("y", "then_branch")
        (moved,) = proto.graph.quantization_annotation
        assert (moved.tensor_name, moved.quant_parameter_tensor_names[0].value) == ("y", editor.writer("y").inputs[0])
        batch.undo()
    assert proto.SerializeToString() == before


def test_a_view_follows_its_node():
    editor = Editor(model("(float[n] x) => (y) { y = Add(a, x) a = Relu(x) b = Neg(x) }"))
    view = editor.writer("y")
    editor.sort_nodes()
    editor.replace_input(view, 1, "b")
    editor.replace_node(view, helper.make_node("Sub", view.inputs, ["y"]))
    assert (view.op, view.inputs, view.proto) == ("Sub", ["a", "b"], editor.model.graph.node[2])
    gone = editor.writer("b")
    editor.replace_input("y", -1, "x")
    assert editor.remove_unused(keep=["b"]) == 0 and editor.remove_unused() == 1
    with pytest.raises(ModelError, match="is not in the model"):
        editor.remove_node(gone)


def test_a_cycle_in_a_subgraph_cannot_be_sorted():
    proto = model(TWINS.replace("t = Relu(x)", "t = Relu(r)"))
    with pytest.raises(ModelError, match="cycle"):
        Editor(proto).sort_nodes()


@pytest.mark.parametrize(("ir_version", "inputs"), [(3, ["x", "w", "constant_1"]), (8, ["x"])])
def test_constants_in_old_and_new_files(ir_version, inputs):
    proto = model("(float[2] x, float[2] w) => (y) { y = Add(x, w) }", 8)
    proto.ir_version = ir_version
    editor = Editor(proto)
    editor.fix_input("w", np.ones(2, np.float32))
    assert editor.emit_constant(np.arange(2)) == editor.emit_constant(np.arange(2))
    assert [info.name for info in proto.graph.input] == inputs and list(analyze(proto).inputs) == ["x"]
    with pytest.raises(ModelError, match="no input of the model that has a default"):
        editor.fix_input("x")


def test_what_only_a_subgraph_read_goes_after_the_subgraph_does():
    branches = "then_branch = a () => (p) { p = Add(x, w) }, else_branch = b () => (q) { q = Neg(x) }"
    editor = Editor(model(f"(float[2] x, bool c) => (y) <float[2] w = {{1, 2}}> {{ y = If(c) <{branches}> }}"))
    assert editor.remove_unused() == 0
    editor.replace_input("p", 1, "x")
    editor.replace_node("y", helper.make_node("Relu", ["x"], ["y"]))
    assert editor.remove_unused() == 1 and not editor.model.graph.initializer
