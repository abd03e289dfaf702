import pytest
import tensorflow as tf
import tf2onnx

from tests.tf2onnx.conversions import OPSET, assert_gives, convert, dims, floats, output_dims, spec

pytestmark = pytest.mark.usefixtures("patched")

IMAGE = spec("image", None, None, None, 3)
NAMES = {"image:0": ["batch", "height", -1, 3]}


def pool(image):
    return tf.nn.max_pool2d(image, 2, 2, "SAME")


def test_shape_override_may_name_dims_and_tf2onnx_never_sees_them():
    seen = []

    def spy(graph, ops):
        seen.extend(dim for node in ops for shape in node.output_shapes for dim in shape or ())
        return ops

    model = convert(pool, IMAGE, shape_override=NAMES, custom_rewriter=[spy])
    assert dims(model.graph.input[0]) == ["batch", "height", "image_dim2", 3]
    assert output_dims(model) == [["batch", "(height + 1)//2", "(image_dim2 + 1)//2", 3]]
    assert {type(dim) for dim in seen} == {int}
    assert_gives(model, [floats(2, 5, 8, 3)], pool(floats(2, 5, 8, 3)))


def test_names_follow_their_axes_to_nchw():
    model = convert(pool, IMAGE, shape_override=NAMES, inputs_as_nchw=["image:0"])
    assert dims(model.graph.input[0]) == ["batch", 3, "height", "image_dim3"]


def test_names_survive_tf2onnxs_optimiser():
    model = convert(pool, IMAGE, shape_override=NAMES)
    optimised = tf2onnx.graph.GraphUtil.optimize_model_proto(model, catch_errors=False)
    assert dims(optimised.graph.input[0]) == dims(model.graph.input[0])
    assert output_dims(optimised) == output_dims(model)


def test_names_set_on_the_graph_are_kept():
    with tf.Graph().as_default() as tf_graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2], "x")
        tf.concat([x, x], 0, "y")
    graph = tf2onnx.tfonnx.process_tf_graph(tf_graph, opset=OPSET, input_names=["x:0"], output_names=["y:0"])
    graph.set_shape("x:0", ["rows", 2])
    assert output_dims(graph.make_model("")) == [["2*rows", 2]]
