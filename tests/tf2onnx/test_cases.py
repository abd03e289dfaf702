import numpy as np
import pytest
import tensorflow as tf

from tests.tf2onnx.conversions import check_function, floats, output_dims, spec

pytestmark = pytest.mark.usefixtures("patched")

SPECS = spec("x", None, 4), spec("k", dtype=tf.int32)
RUNS = [(floats(3, 4), np.int32(k)) for k in range(-1, 5)]


def test_each_index_takes_its_branch_and_any_other_the_last():
    def function(x, k):
        y = x * 2
        branches = [lambda: (x + y, x), lambda: (x[:, :3], -y), lambda: (tf.tile(y, [1, 2]), x * y), lambda: (y, y)]
        return tf.switch_case(k, branches)

    first, second = output_dims(check_function(function, SPECS, RUNS))
    assert (first[0], second) == ("x_dim0", ["x_dim0", 4])


def test_cases_nest_and_follow_each_other():
    def function(x, k):
        def inner():
            return tf.switch_case(k - 1, [lambda: x * 3, lambda: tf.reduce_sum(x, 0, keepdims=True)])

        y = tf.switch_case(k, [lambda: tf.ones([2, 4]), inner, inner, lambda: x - 1])
        return tf.switch_case(k, [lambda: -y, lambda: y + 5])

    assert output_dims(check_function(function, SPECS, RUNS))[0][1] == 4
