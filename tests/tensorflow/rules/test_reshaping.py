import tensorflow as tf

from tests.tensorflow.graphs import cases, check


@cases(
    [
        ("flatten", lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), "a, 2, 3", "[a, 6]"),
        ("flatten symbols", lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), "a, b, 3", "[a, 3*b]"),
        ("rows", lambda x: tf.reshape(x, [-1, 4]), "a, 2", "[a//2, 4]"),
        ("zero is a size", lambda x: tf.reshape(x[:0], [5, 0]), "a, 2", "[5, 0]"),
        ("minus one beside zero", lambda x: tf.reshape(x[:0], [0, -1, 2]), "a, b, 4", "[0, max(2*b, 2), 2]"),
        ("target from another input", lambda x, y: tf.reshape(x, [tf.size(y), -1]), "a; b", "[b, a//b]"),
        (
            "may be minus one",
            lambda x, y: tf.reshape(x, [tf.where(tf.size(y) > 2, -1, tf.shape(x)[0]), 2]),
            "a, 2; b",
            "[a, 2]",
        ),
        ("expand", lambda x: [tf.expand_dims(x, -1), tf.expand_dims(x, 1)], "a, b", "[a, b, 1]; [a, 1, b]"),
        ("squeeze", lambda x: tf.squeeze(x, [-1]), "a, b", "[a]"),
        ("squeeze all", lambda x, y: [tf.squeeze(x), tf.squeeze(y)], "1, 3; a, 1", "[3]; [...]"),
        ("transpose", lambda x: [tf.transpose(x), tf.transpose(x, [1, 0, 2])], "a, b, 2", "[2, b, a]; [b, a, 2]"),
        ("broadcast_to", lambda x, y: tf.broadcast_to(x, tf.shape(y)), "c; a, b", "[a, b]"),
        ("tile", lambda x: tf.tile(x, [2, tf.shape(x)[0]]), "a, 3", "[2*a, 3*a]"),
        ("ensure_shape", lambda x: tf.ensure_shape(x, [None, 2]), "a, b", "[a, 2]"),
        ("bitcast", lambda x: [tf.bitcast(x, tf.uint8), tf.bitcast(x, tf.int64)], "a, 2", "uint8[a, 2, 4]; int64[a]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
