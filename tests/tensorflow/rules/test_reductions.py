import tensorflow as tf

from tests.tensorflow.graphs import cases, check, raw


@cases(
    [
        (
            "sum",
            lambda x: [tf.reduce_sum(x, -1), tf.reduce_mean(x, [0, 2], True), tf.reduce_max(x)],
            "a, b, c",
            "[a, b]; [1, b, 1]; []",
        ),
        ("no axes", lambda x: tf.reduce_sum(x, []), "a, b", "[a, b]"),
        ("axis from data", lambda x, i: tf.reduce_sum(x, i % 2), "a, b; int32:", "[?]"),
        (
            "product of a shape",
            lambda x: tf.zeros([tf.reduce_prod(tf.shape(x)), tf.reduce_prod(tf.shape(x)[:0])]),
            "a, b",
            "[a*b, 1]",
        ),
        ("any rank", lambda x, p: tf.reduce_sum(tf.cond(p, lambda: x, lambda: x[None])), "a, b; bool:", "[]"),
        ("argmax", lambda x: tf.argmax(x, -1), "a, b", "int64[a]"),
        (
            "losses",
            lambda x, y: [tf.nn.l2_loss(x), tf.nn.sparse_softmax_cross_entropy_with_logits(y, x)],
            "a, 3; int32: b",
            "[]; [a]",
        ),
        ("cross entropy", lambda x: tf.nn.softmax_cross_entropy_with_logits(x, x), "a, b, 3", "[a, b]"),
        (
            "segments",
            lambda x, i: [tf.math.unsorted_segment_sum(x, i, 4), tf.math.segment_max(x, i * 0)],
            "a, b; int32: a",
            "[4, b]; [?, b]",
        ),
        (
            "counts",
            lambda x: [raw.DenseBincount(input=x, size=3, weights=tf.zeros(0)), tf.histogram_fixed_width(x, [0, 5], 4)],
            "int32: a, b",
            "[a, 3]; int32[4]",
        ),
        ("tensordot", lambda x, y: tf.tensordot(x, y, [[1], [0]]), "a, b, c; b, 2", "[a, c, 2]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
