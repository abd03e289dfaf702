import tensorflow as tf

from tests.tensorflow.graphs import cases, check, raw


@cases(
    [
        (
            "shape",
            lambda x: [tf.shape(x), tf.size(x), tf.rank(x), tf.ones(tf.shape_n([x, x])[1])],
            "a, b",
            "int32[2]; int32[]; int32[]; [a, b]",
        ),
        ("like", lambda x: [tf.zeros_like(x), tf.ones(raw.OnesLike(x=tf.shape(x)))], "a, b", "[a, b]; [1, 1]"),
        (
            "random",
            lambda x: [tf.random.normal(tf.shape(x)), tf.random.stateless_uniform(tf.shape(x), [1, 2])],
            "a, b",
            "[a, b]; [a, b]",
        ),
        ("gamma", lambda x: tf.random.gamma(tf.shape(x), [1.0, 2.0]), "a", "[a, 2]"),
        ("categorical", lambda x: tf.random.categorical(x, 5), "a, 3", "int64[a, 5]"),
        ("range", lambda x: [tf.range(tf.size(x)), tf.range(tf.size(x), 0, -2)], "a", "int32[a]; int32[(a + 1)//2]"),
        ("range from two", lambda x: tf.range(2, tf.size(x)), "a", "int32[a - 2]"),
        ("float range", lambda x: [tf.range(tf.cast(tf.size(x), tf.float32)), tf.range(0, 1, 0.1)], "a", "[a]; [10]"),
        ("range of data", lambda n: [tf.range(n), tf.zeros([n]) + tf.ones([n])], "int32:", "int32[?]; [?]"),
        (
            "linspace",
            lambda x: [raw.LinSpace(start=0.0, stop=1.0, num=tf.size(x)), tf.linspace(0.0, 1.0, tf.size(x))],
            "a",
            "[a]; [a]",
        ),
        ("one_hot", lambda x: [tf.one_hot(x, 5), tf.one_hot(x, tf.size(x), axis=0)], "int32: a", "[a, 5]; [a, a]"),
        (
            "broadcast shape",
            lambda x, y: tf.zeros(tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y))),
            "a, 1; b",
            "[a, b]",
        ),
        ("eye", lambda x: tf.eye(tf.size(x)), "a", "[a, a]"),
        ("sequence mask", lambda x, y: tf.sequence_mask(x, tf.size(y)), "int32: a; b", "bool[a, b]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
