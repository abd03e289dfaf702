"""`formulas=False` leaves integers, the dims of inputs, and names that equal sizes share."""

import re

import onnx
import pytest

import shapeutils
from shapeutils.cli import main
from shapeutils.passes import fold_sizes, unfreeze

MODEL = """
    <ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[n, 4] x, float[unk__0] other, bool c) => (float["n * 2", 4] y, float[?, 4] z, int64[2, ?] found) {
        y = Concat <axis = 0> (x, x)
        found = NonZero (y)
        twice = local.Twice (x)
        z = If (c) <
            then_branch = a () => (float[?, 4] same) { same = Relu (twice) },
            else_branch = b () => (float[?, 4] too) { parts = SequenceConstruct (x, x)
                                                      too = ConcatFromSequence <axis = 0> (parts) }>
    }
    <domain: "local", opset_import: ["": 18]>
    Twice (p) => (q) { both = Concat <axis = 0> (p, p)
                       q = Neg (both) }
"""
pytestmark = pytest.mark.skipif(onnx.IR_VERSION < 10, reason="functions have types since IR version 10")


def names(model):
    return set(re.findall(r'dim_param: "(.*)"', str(model)))


def by_analysis(model, **options):
    shapeutils.analyze(model).annotate(model, **options)
    return model


def by_tracker(model, **options):
    shapeutils.ShapeTracker(model).annotate(**options)
    return model


@pytest.mark.parametrize("annotate", [shapeutils.infer_shapes, by_analysis, by_tracker, fold_sizes])
@pytest.mark.parametrize("earlier", [False, True])
def test_equal_sizes_share_a_name_everywhere(annotate, earlier):
    model = onnx.parser.parse_model(MODEL)
    model = annotate(shapeutils.infer_shapes(model) if earlier else model, formulas=False)
    assert names(model) == {"n", "unk__0", "unk__1", "unk__2"}
    y, z, found = ([d.dim_param or d.dim_value for d in o.type.tensor_type.shape.dim] for o in model.graph.output)
    assert (y, z, found) == (["unk__1", 4], ["unk__1", 4], [2, "unk__2"])
    onnx.checker.check_model(model, full_check=True)


def test_a_function_that_nothing_calls_loses_its_formulas():
    model = shapeutils.infer_shapes(onnx.parser.parse_model(MODEL))
    assert "2*n" in names(model.functions[0])
    model.graph.node[2].op_type, model.graph.node[2].domain = "Relu", ""
    assert "2*n" not in names(shapeutils.infer_shapes(model, formulas=False))


def test_unfreeze():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        g (float[1, 4] x) => (float[2, 4] y) { y = Concat <axis = 0> (x, x) }""")
    assert names(unfreeze(model, inputs={"x": ["n", 4]}, batch=False, formulas=False)) == {"n", "unk__0"}


@pytest.mark.parametrize("command", ["infer", "fold"])
def test_commands(command, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "in.onnx")
    assert main([command, str(tmp_path / "in.onnx"), "--no-formulas", "-o", str(tmp_path / "out.onnx")]) == 0
    assert names(onnx.load(tmp_path / "out.onnx")) == {"n", "unk__0", "unk__1", "unk__2"}
