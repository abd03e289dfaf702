import tensorflow as tf

from shapeutils.tensorflow import analyze
from tests.tensorflow.graphs import build, cases, check, v1


def weights(resource):
    return v1.Variable(tf.ones([4, 2]), use_resource=resource)


@cases(
    [
        ("resource", lambda x: x @ weights(True), "a, b", "[a, 2]"),
        ("reference", lambda x: x @ weights(False), "a, b", "[a, 2]"),
        ("gather", lambda i: tf.gather(weights(True), i), "int32: a, b", "[a, b, 2]"),
        ("gather_nd", lambda i: tf.gather_nd(weights(True), i), "int32: a, 1", "[a, 2]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)


def test_two_reads_of_an_open_shape_may_differ():
    def reads(x):
        variable = tf.Variable([1.0], shape=[None])
        return variable.read_value(), variable.assign(x).read_value()

    graph, (before, after), _ = build(reads, "a")
    analysis = analyze(graph)
    assert analysis[before] != analysis[after]


def test_an_unchecked_assignment_voids_the_declared_shape():
    graph, _, _ = build(lambda x: v1.assign(weights(False), x, validate_shape=False), "a")
    assert str(analyze(graph)["Variable/read:0"]) == "float32[...]"
