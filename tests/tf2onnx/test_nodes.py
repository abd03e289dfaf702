import numpy as np
import pytest
import tf2onnx
from onnx import TensorProto

from shapeutils.tf2onnx import installed
from tests.tf2onnx.conversions import OPSET

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def graph(**inputs):
    result = tf2onnx.graph.Graph([], {}, {}, opset=OPSET)
    for name, shape in inputs.items():
        result.add_graph_input(name, FLOAT, shape)
    result.add_graph_input("indices", INT64, [2])
    result.add_graph_input("flag", BOOL, [])
    result.make_const("pairs", np.array([-1, 2], np.int64))
    return result


@pytest.mark.parametrize(
    ("op", "inputs", "shape", "dtype"),
    [
        ("Add", ["x", "y"], [-1, 4], FLOAT),
        ("Reshape", ["x", "pairs"], [-1, 2], FLOAT),
        ("Reshape", ["x", "indices"], [-1, -1], FLOAT),
        ("Reshape", ["empty", "pairs"], [0, 2], FLOAT),
        ("NonZero", ["x"], [2, -1], INT64),
        ("Shape", ["unranked"], [-1], INT64),
        ("Relu", ["unranked"], None, FLOAT),
        ("Clip", ["x", "", ""], [-1, 4], FLOAT),
    ],
)
def test_shapes_are_lists_of_plain_ints(patched, op, inputs, shape, dtype):
    node = graph(x=[None, np.int64(4)], y=["batch", 1], empty=[0, 4], unranked=None).make_node(op, inputs)
    assert (node.output_shapes, node.output_dtypes) == ([shape], [dtype])
    assert all(type(number) is int for number in [*(node.output_shapes[0] or ()), *node.output_dtypes])


@pytest.mark.parametrize(
    ("old", "new"), [([-1, -1], [-1, 4]), ([3, -1], [3, 4]), ([3, 5], [3, 5]), ([3], [3]), (None, [-1, 4])]
)
def test_an_inferred_shape_adds_to_the_old_one_unless_they_conflict(patched, old, new):
    assert graph(x=[-1, 4]).make_node("Relu", ["x"], shapes=[old]).output_shapes == [new]


def test_override_replaces_the_old_shape(patched):
    g = graph(x=[-1, 4])
    node = g.make_node("Relu", ["x"], shapes=[[3, 5]])
    g.update_node_shape_dtype(node, override=True)
    assert node.output_shapes == [[-1, 4]]


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Cast", ["x"], {}),
        ("Concat", ["x", "x"], {}),
        ("Add", ["x", "y"], {}),
        ("Conv", ["x", "y"], {"attr": {"data_format": "NHWC"}}),
        ("Relu", ["missing"], {}),
        ("BiasAdd", ["x", "y"], {"skip_conversion": False}),
        ("Transpose", ["x", "indices"], {"skip_conversion": False, "shapes": [[-1] * 4]}),
        ("MatMul", ["y", "y"], {"skip_conversion": False, "shapes": [[-1] * 4], "attr": {"transpose_a": 1}}),
        ("SequenceConstruct", ["x"], {}),
        ("Relu", ["x"], {"domain": "com.example", "shapes": [[-1]]}),
    ],
)
def test_nodes_that_are_not_yet_onnx_fare_as_without_us(op, inputs, options):
    def outcome():
        node = graph(x=[1, 8, 8, 3], y=[2, 2, 5, 5]).make_node(op, inputs, **options)
        return node.output_shapes, node.output_dtypes

    plain = outcome()
    with installed():
        assert outcome() == plain


def test_an_if_joins_branches_that_read_outer_values(patched):
    g, branches = graph(x=[2, 4], y=[5, 4]), {}
    for attribute, name in ("then_branch", "x"), ("else_branch", "y"):
        body = branches[attribute] = g.create_new_graph_with_same_config()
        body.parent_graph = g
        body.make_node("Neg", [name])
        body.add_graph_output(body.make_node("Relu", [name]).output[0], shape=[-1, -1])
    assert g.make_node("If", ["flag"], branches=branches).output_shapes == [[-1, 4]]
    assert [len(body.get_nodes()) for body in branches.values()] == [2, 2]
