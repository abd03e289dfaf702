import tensorflow as tf

from tests.tensorflow.graphs import cases, check, raw


def vectorized_cond(x):
    return tf.vectorized_map(lambda row: tf.cond(row[0] > 0, lambda: row * 2, lambda: row - 1), x)


def stitched(x, start, kept):
    parts = tf.dynamic_partition(tf.range(start, start + tf.size(x)), tf.cast(x > 0, tf.int32), 2)[kept]
    return tf.dynamic_stitch(parts, [tf.cast(part, tf.float32) for part in parts])


@cases(
    [
        ("where", lambda x: [tf.where(x > 0), tf.boolean_mask(x, x[:, 0] > 0)], "a, 2", "int64[?, 2]; [?, 2]"),
        ("unique", lambda x: list(tf.unique_with_counts(x)), "a", "[?]; int32[a]; int32[?]"),
        ("unique rows", lambda x: list(raw.UniqueV2(x=x, axis=[1])), "2, b", "[2, ?]; int32[b]"),
        ("list difference", lambda x: raw.ListDiff(x=x, y=[1])[0], "int32: a", "int32[?]"),
        ("top_k", lambda x: [*tf.math.top_k(x, 2), tf.sort(x)], "a, b", "[a, 2]; int32[a, 2]; [a, b]"),
        ("searchsorted", lambda x, y: tf.searchsorted(x, y), "a, 3; a, b", "int32[a, b]"),
        ("partition", lambda x, i: tf.dynamic_partition(x, i, 2), "a, b; int32: a", "[?, b]; [?, b]"),
        ("stitch", lambda x: tf.zeros(tf.dynamic_stitch([[0, 1], [1]], [tf.shape(x), [1]])), "a, b", "[a, 1]"),
        ("vectorized cond", vectorized_cond, "5, 3", "[5, 3]"),
        ("vectorized cond of any length", vectorized_cond, "a, 3", "[a, 3]"),
        ("stitch of some parts", lambda x: stitched(x, 0, slice(1)), "a", "[?]"),
        ("stitch of a later range", lambda x: stitched(x, 2, slice(2)), "a", "[?]"),
        ("suppression", lambda x, y: tf.image.non_max_suppression(x, y, 3), "a, 4; a", "int32[?]"),
        (
            "padded suppression",
            lambda x, y: list(
                raw.NonMaxSuppressionV5(
                    boxes=x,
                    scores=y,
                    max_output_size=3,
                    iou_threshold=0.5,
                    score_threshold=0.0,
                    soft_nms_sigma=0.0,
                    pad_to_max_output_size=True,
                )
            ),
            "a, 4; a",
            "int32[3]; [3]; int32[]",
        ),
        (
            "suppression by class",
            lambda x, y: list(tf.image.combined_non_max_suppression(x, y, 2, 5, pad_per_class=True)),
            "a, 3, 1, 4; a, 3, 2",
            "[a, 4, 4]; [a, 4]; [a, 4]; int32[a]",
        ),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
