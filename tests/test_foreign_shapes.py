"""Other packages' shapes and dtypes are taken wherever ours are."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import shapeutils
from shapeutils import BranchMismatchError, MapType, ShapeError, TensorType, as_shape, parse_dim, reconcile_branches
from shapeutils.rules import Tensor

n = parse_dim("n")


def test_onnx_s_shapes():
    proto = helper.make_tensor_value_info("x", 1, ["n", None, 0, 3, "?", -1]).type.tensor_type.shape
    assert as_shape(proto) == as_shape(proto.dim) == as_shape([*proto.dim]) == [n, None, 0, 3, None, None]
    assert shapeutils.merge_shapes(proto, [None, 2, 0, 3, 4, 5]) == ["n", 2, 0, 3, 4, 5]
    assert TensorType(1, proto).shape == (n, None, 0, 3, None, None)


def test_onnx_ir_s_shapes_and_dtypes():
    ir = pytest.importorskip("onnx_ir")
    assert TensorType(ir.DataType.INT64, ir.Shape(["n", None, 3])) == TensorType(7, [n, None, 3])


def test_tensorflow_s_shapes_and_dtypes():
    tf = pytest.importorskip("tensorflow")
    shape, unranked = tf.TensorShape([None, 3]), tf.TensorShape(None)
    assert as_shape(shape) == as_shape(shape.dims) == as_shape(shape.as_proto()) == [None, 3]
    assert as_shape(unranked) is as_shape(unranked.as_proto()) is None
    assert tf.TensorShape(shapeutils.join_shapes(shape, [2, 3], unknown=None)).as_list() == [None, 3]
    assert reconcile_branches([("a", [], tf.int32)], [("b", [], 6)]) == ([[]], [tf.int32])
    with pytest.raises(BranchMismatchError):
        reconcile_branches([("a", [], tf.int32)], [("b", [], tf.int32.as_datatype_enum)])


def test_what_stands_for_a_nameless_dim():
    assert shapeutils.merge_shapes([-1, "?", "n"], None, unknown=None) == [None, None, "n"]
    assert shapeutils.broadcast_shapes(["a", 1], ["b", 2], unknown=None) == [None, 2]
    for policy, expected in ("join", [None, 2]), ("merge", [None, 2]), ("vague", [None, None]):
        assert reconcile_branches([("a", [-1, 2], 1)], [("b", [-1, 2], 1)], policy, unknown=None) == ([expected], [1])


@pytest.mark.parametrize("dtype", [np.int64, np.dtype("int64"), np.int32(7), int, " INT64\n", "torch.int64"], ids=repr)
def test_every_spelling_of_a_dtype(dtype):
    x = TensorType(dtype, [2 * n])
    assert x.dtype == MapType(dtype, x).key == Tensor(dtype, [2]).dtype == 7
    assert shapeutils.infer_node(helper.make_node("Neg", ["x"], ["y"]), [x], opset=18) == [TensorType(7, [2 * n])]
    assert reconcile_branches([("a", [], 7)], [("b", [], dtype)]) == ([[]], [7])


def test_a_misspelled_dtype_gets_a_hint():
    with pytest.raises(ShapeError, match="did you mean 'float32'"):
        TensorType("flaot32", [])


def test_no_framework_is_loaded():
    code = (
        "import sys, shapeutils as s; s.as_shape(['n', 2]); s.TensorType('float32', [2]);"
        "s.reconcile_branches([('a', [], 'float')], [('b', [], 1)]);"
        "assert not {'numpy', 'onnx', 'sympy', 'torch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
