import tensorflow as tf

from tests.tensorflow.graphs import cases, check, raw


@cases(
    [
        ("concat", lambda x, y: tf.concat([x, y], -1), "a, b; c, 3", "[a, b + 3]"),
        (
            "concat checks empty operands",
            lambda x, y: raw.Concat(concat_dim=0, values=[x, y]),
            "a, b; c, 3",
            "[a + c, 3]",
        ),
        ("stack", lambda x, y: tf.stack([x, y], -1), "a, b; c, 3", "[a, 3, 2]"),
        ("unstack", lambda x: tf.unstack(x, 2, 1), "a, b", "[a]; [a]"),
        ("unstack a shape", lambda x: tf.zeros(tf.unstack(tf.shape(x))[::-1]), "a, b", "[b, a]"),
        ("split", lambda x: tf.split(x, 2, -1), "a, b", "[a, b//2]; [a, b//2]"),
        ("split by sizes", lambda x: tf.split(x, [1, -1, 2]), "a, b", "[1, b]; [a - 3, b]; [2, b]"),
        ("split by symbols", lambda x, y: tf.split(x, [tf.size(y), -1]), "a; b", "[b]; [a - b]"),
        ("split a shape", lambda x: tf.zeros(tf.split(tf.shape(x), [1, 2])[1]), "a, b, c", "[b, c]"),
        ("pad", lambda x: tf.pad(x, [[1, 2], [0, tf.shape(x)[0]]]), "a, b", "[a + 3, a + b]"),
        ("pad a shape", lambda x: tf.zeros(tf.pad(tf.shape(x), [[1, 0]], constant_values=2)), "a", "[2, a]"),
        ("mirror", lambda x: tf.pad(x, [[1, 1]], "REFLECT"), "a", "[a + 2]"),
        ("repeat", lambda x: tf.repeat(x, 2, axis=1), "a, b", "[a, 2*b]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
