import numpy as np
import pytest
import tensorflow as tf

from shapeutils import ShapeError
from tests.tf2onnx.conversions import check_function, check_v1, convert, dims, floats, output_dims, spec

pytestmark = pytest.mark.usefixtures("patched")

COUNTED = spec("x", None, 3), spec("n", dtype=tf.int32)
TRIPS = [(floats(2, 3), np.int32(0)), (floats(5, 3), np.int32(3))]


def repeat(body, x, count, invariant=None):
    invariants = invariant and (tf.TensorShape([]), tf.TensorShape(invariant))
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, body(y)), (0, x), invariants)[1]


def test_a_cond_after_a_loop_does_not_take_the_shape_of_its_constant_branch():
    def function(x, p):
        looped = repeat(lambda y: y + 1, x, 2)
        y = tf.cond(p, lambda: tf.ones([3, 4]), lambda: looped * 2)
        return y, tf.shape(y)

    runs = [(floats(7, 4), False), (floats(7, 4), True)]
    model = check_v1(function, (spec("x", None, 4), spec("p", dtype=tf.bool)), runs)
    assert output_dims(model) == [["unk_0", 4], [2]]


@pytest.mark.parametrize("check", [check_v1, check_function])
def test_a_loop_variable_may_grow(check):
    def function(x, n):
        y = repeat(lambda y: tf.concat([y, y * tf.cast(tf.shape(y)[1], tf.float32)], 1), x, n, [None, None])
        return y, tf.reduce_sum(y, 1), tf.shape(y)

    assert output_dims(check(function, COUNTED, TRIPS))[1:] == [["x_dim0"], [2]]


def test_a_tensor_array_is_stacked():
    def function(x):
        return tf.map_fn(lambda row: tf.tile(row, [2]), x)

    assert output_dims(check_v1(function, [spec("x", None, 3)], [(floats(4, 3),)]))[0][1] == 6


def test_a_rank_that_cannot_be_proved_is_guessed_as_before():
    def function(x, p):
        return tf.cond(p, lambda: tf.squeeze(x[None]), lambda: x + 1)[..., :2]

    runs = [(floats(5, 3), True), (floats(4, 3), False)]
    assert len(output_dims(check_v1(function, (spec("x", None, 3), spec("p", dtype=tf.bool)), runs))[0]) == 2


def test_an_input_of_unknown_rank_is_a_scalar_as_before():
    model = check_v1(lambda x: x + 1, [tf.TensorSpec(None, name="x")], [(floats(),)])
    assert dims(model.graph.input[0]) == []


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ tf.ones([3, 2]),
        lambda x: tf.concat([x, x], 1),
        lambda x: tf.argmax(x, 1),
    ],
)
def test_an_input_of_unknown_rank_that_is_no_scalar_is_refused(function):
    with pytest.raises(ShapeError, match="give x:0 a shape"):
        convert(function, tf.TensorSpec(None, name="x"))


def test_an_override_that_the_graph_cannot_take_is_refused():
    def function(x):
        return x @ tf.ones([3, 2])

    check_function(function, [tf.TensorSpec(None, name="x")], [(floats(2, 3),)], shape_override={"x:0": [None, 3]})
    with pytest.raises(ValueError, match="Dimensions must be equal"):
        convert(function, tf.TensorSpec(None, name="x"), shape_override={"x:0": [None, 4]})


def test_an_overridden_shape_reaches_through_a_loop():
    seen = []

    def spy(graph, ops):
        seen.extend(graph.get_shape(name) for name in graph.outputs if name == "result:0")
        return ops

    options = {"shape_override": {"x:0": [5, 3]}, "custom_rewriter": [spy]}
    model = check_v1(lambda x, n: repeat(lambda y: y * y, x, n), COUNTED, TRIPS[1:], **options)
    assert seen == output_dims(model) == [[5, 3]]


def test_the_constants_that_large_model_sets_aside_are_not_read_as_zeros():
    def function(x):
        table = tf.constant(np.arange(200, dtype=np.int64) + 1)
        sizes = table * tf.shape(x, tf.int64)[0]
        return tf.shape(tf.tile(x, tf.stack([sizes[1], sizes[2]])))[1]

    check_function(function, [spec("x", None, 3)], [(floats(5, 3),)], large_model=True)
