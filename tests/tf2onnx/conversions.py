"""Converts small TensorFlow programs, and compares the models with them."""

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

import shapeutils

OPSET = 15


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def spec(name, *shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype, name)


def dims(info):
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def output_dims(model):
    return [dims(info) for info in model.graph.output]


def convert(function, *specs, opset=OPSET, **options):
    return tf2onnx.convert.from_function(tf.function(function, autograph=False), specs, opset=opset, **options)[0]


def run(model, *values):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {info.name: np.asarray(value) for info, value in zip(model.graph.input, values)})


def assert_gives(model, values, expected):
    """The model gives these results, and every type that it declares holds in that run."""
    for actual, wanted in zip(run(model, *values), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(actual, np.asarray(wanted), rtol=1e-4, atol=1e-5, strict=True)
    feeds = {info.name: np.asarray(value) for info, value in zip(model.graph.input, values)}
    shapeutils.cross_check(model, feeds, declared=True).raise_if_wrong()


def check_function(function, specs, runs, **options):
    model = convert(function, *specs, **options)
    for values in runs:
        assert_gives(model, values, function(*map(tf.constant, values)))
    if None not in output_dims(model):
        onnx.checker.check_model(model, full_check=True)
    return model


def check_v1(function, specs, runs, **options):
    """The same with Switch and Merge nodes, in a GraphDef that has lost the shapes set from Python."""
    was_enabled = tf.compat.v1.control_flow_v2_enabled()
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            inputs = [tf.compat.v1.placeholder(s.dtype, s.shape, s.name) for s in specs]
            outputs = [tf.identity(output, "result") for output in tf.nest.flatten(function(*inputs))]
    finally:
        if was_enabled:
            tf.compat.v1.enable_control_flow_v2()
    names = {"input_names": [x.name for x in inputs], "output_names": [y.name for y in outputs]}
    model, _ = tf2onnx.convert.from_graph_def(graph.as_graph_def(), opset=OPSET, **names, **options)
    with tf.compat.v1.Session(graph=graph) as session:
        for values in runs:
            assert_gives(model, values, session.run(outputs, dict(zip(inputs, values))))
    if None not in output_dims(model):
        onnx.checker.check_model(model, full_check=True)
    return model
