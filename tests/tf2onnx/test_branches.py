import pytest
import tensorflow as tf

from tests.tf2onnx.conversions import check_function, check_v1, floats, output_dims, spec

pytestmark = pytest.mark.usefixtures("patched")

SPECS = spec("x", None, 4), spec("p", dtype=tf.bool)
RUNS = [(floats(7, 4), True), (floats(5, 4), False)]
both_kinds = pytest.mark.parametrize("check", [check_v1, check_function])


def of_either_rank(x, p):
    return tf.cond(p, lambda: tf.reduce_mean(x, 1), lambda: x + 1)


@both_kinds
def test_branches_of_different_dims(check):
    def function(x, p):
        y = tf.cond(p, lambda: x[:, :2], lambda: tf.tile(x, [1, 3]))
        return y, tf.shape(y)

    assert output_dims(check(function, SPECS, RUNS)) == [["x_dim0", "unk_0"], [2]]


@both_kinds
def test_branches_of_different_ranks(check):
    def function(x, p):
        y = of_either_rank(x, p)
        return y * 2, tf.shape(y), tf.rank(y)

    assert output_dims(check(function, SPECS, RUNS)) == [None, ["unk_0"], []]


@both_kinds
def test_a_reduction_of_either_rank_is_a_scalar(check):
    def function(x, p):
        y = of_either_rank(x, p)
        return tf.reduce_sum(y), tf.reduce_max(y), tf.reduce_any(y > 0)

    assert output_dims(check(function, SPECS, RUNS)) == [[], [], []]


def test_a_branch_of_varying_rank_does_not_take_its_twins():
    def function(x, p):
        return tf.shape(tf.cond(tf.shape(x)[0] > 5, lambda: of_either_rank(x, p), lambda: x * 3))

    check_v1(function, SPECS, RUNS)
