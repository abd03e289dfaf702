"""Random programs with branches and loops, against real runs."""

from contextlib import nullcontext, suppress
from random import Random

import numpy as np
import pytest
import tensorflow as tf

from shapeutils.tensorflow import cross_check, infer_shapes
from tests.tensorflow.graphs import build, control_flow_v1, v1

MATRIX = tf.TensorShape([None, None])
STEPS = [
    lambda x, y, n: x + y,
    lambda x, y, n: x @ y,
    lambda x, y, n: x @ tf.ones([2, 3]),
    lambda x, y, n: tf.transpose(x),
    lambda x, y, n: tf.concat([x, y], 0),
    lambda x, y, n: tf.concat([x, x], 1),
    lambda x, y, n: tf.pad(x, [[0, 1], [0, 0]]),
    lambda x, y, n: x[1:, :2],
    lambda x, y, n: x[-n:, ::2],
    lambda x, y, n: tf.slice(x, [1, 0], [-1, -1]),
    lambda x, y, n: tf.reshape(x, [n, -1]),
    lambda x, y, n: tf.reshape(x, [-1, 2]),
    lambda x, y, n: tf.ones([n, 2]),
    lambda x, y, n: tf.tile(x, [n, 1]),
    lambda x, y, n: tf.map_fn(lambda row: tf.pad(row, [[n, 0]]), x),
]


def expression(random, values, data, depth):
    """A matrix computed from `values`."""

    def number():
        return random.choice([data, tf.constant(2), tf.shape(random.choice(values))[random.randrange(2)]])

    def inner(*more):
        return expression(random, [*values, *more, *more], data, depth - 1)

    x, y, kind = random.choice(values), random.choice(values), random.randrange(6 if depth else 1)
    if kind == 1:
        return tf.cond(number() > number(), inner, inner)
    if kind == 2 and v1.control_flow_v2_enabled():  # TensorFlow can hang on a Case inside a frame
        return tf.switch_case(number(), [inner] * 3)
    if kind == 3:
        limit, loose = tf.minimum(number(), 3), [tf.TensorShape([]), MATRIX]
        return tf.while_loop(lambda i, _: i < limit, lambda i, z: [i + 1, inner(z)], [0, x], loose)[1]
    return random.choice(STEPS)(inner() if kind else x, y, number())


def program(seed):
    random = Random(seed)

    def build_it(x, y, data):
        values = [x, y]
        for _ in range(3):
            values.append(expression(random, values, data, 2))
        return values[2:]

    return build_it


def random_graph(seed):
    """TensorFlow refuses to build a program whose static shapes conflict; then another is drawn."""
    for attempt in range(50):
        with suppress(ValueError), control_flow_v1() if seed % 2 else nullcontext():
            return build(program(f"{seed} {attempt}"), "a, b; c, d; int32:")
    raise AssertionError("no program could be built")


@pytest.mark.parametrize("seed", range(8))
def test_no_run_contradicts_a_type(seed):
    graph, results, _ = random_graph(seed)
    random = np.random.default_rng(seed)
    feeds = [
        {"x0:0": np.ones(sizes[:2]), "x1:0": np.ones(sizes[2:4]), "x2:0": sizes[4]}
        for sizes in random.choice([0, 1, 1, 2, 2, 2, 3, 4], (16, 5))
    ]
    for nonempty in True, False:
        report = cross_check(graph, feeds, assume_nonempty=nonempty)
        assert not report.wrong, str(report)
    infer_shapes(graph)
    with v1.Session(graph=graph) as session:
        for name in results:
            for feed in feeds:
                with suppress(tf.errors.OpError):
                    assert graph.get_tensor_by_name(name).shape.is_compatible_with(session.run(name, feed).shape)
