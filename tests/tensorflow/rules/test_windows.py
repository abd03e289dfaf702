import tensorflow as tf

from shapeutils.tensorflow import analyze, cross_check
from tests.tensorflow.graphs import build, cases, check, raw, text


@cases(
    [
        (
            "same",
            lambda x: tf.nn.conv2d(x, tf.zeros([3, 3, 2, 5]), 2, "SAME"),
            "a, h, w, 2",
            "[a, (h + 1)//2, (w + 1)//2, 5]",
        ),
        ("valid", lambda x: tf.nn.conv2d(x, tf.zeros([3, 2, 2, 5]), 1, "VALID"), "a, h, w, 2", "[a, h - 2, w - 1, 5]"),
        (
            "rounds toward zero",
            lambda x: tf.nn.conv2d(x, tf.zeros([5, 2, 2, 5]), 2, "VALID"),
            "a, h, w, 2",
            "[a, max((h - 3)//2, 0), w//2, 5]",
        ),
        (
            "explicit",
            lambda x: tf.nn.conv2d(x, tf.zeros([3, 3, 2, 5]), 1, [[0, 0], [1, 2], [2, 2], [0, 0]], dilations=[1, 2]),
            "a, h, w, 2",
            "[a, h + 1, w, 5]",
        ),
        ("groups", lambda x: tf.nn.conv2d(x, tf.zeros([1, 1, 2, 6]), 1, "SAME"), "a, h, w, 4", "[a, h, w, 6]"),
        ("conv1d", lambda x: tf.nn.conv1d(x, tf.zeros([2, 2, 5]), 1, "VALID"), "a, w, 2", "[a, w - 1, 5]"),
        (
            "conv3d",
            lambda x: tf.nn.conv3d(x, tf.zeros([2, 1, 1, 2, 5]), [1, 1, 2, 1, 1], "VALID"),
            "a, d, h, 2, 2",
            "[a, d - 1, (h + 1)//2, 2, 5]",
        ),
        (
            "depthwise",
            lambda x: tf.nn.depthwise_conv2d(x, tf.zeros([3, 3, 2, 3]), [1, 2, 2, 1], "SAME"),
            "a, h, w, c",
            "[a, (h + 1)//2, (w + 1)//2, 6]",
        ),
        (
            "transposed",
            lambda x: tf.nn.conv2d_transpose(x, tf.zeros([3, 3, 5, 2]), [tf.shape(x)[0], 2 * tf.shape(x)[1], 4, 5], 2),
            "a, h, 2, 2",
            "[a, 2*h, 4, 5]",
        ),
        ("max pool", lambda x: tf.nn.max_pool2d(x, 3, 2, "VALID"), "a, h, 5, c", "[a, max((h - 1)//2, 0), 2, c]"),
        (
            "average pool",
            lambda x: [tf.nn.avg_pool2d(x, 2, 2, "VALID"), tf.nn.avg_pool2d(x, 3, 2, "SAME")],
            "a, h, 5, c",
            "[a, h//2, 2, c]; [a, (h + 1)//2, 3, c]",
        ),
        ("wide pool", lambda x: tf.nn.avg_pool2d(x, [4, 1], 1, "VALID"), "a, h, 5, 2", "[a, h - 3, 5, 2]"),
        ("pool3d", lambda x: tf.nn.max_pool3d(x, 2, 2, "SAME"), "a, d, h, 2, 2", "[a, (d + 1)//2, (h + 1)//2, 1, 2]"),
        (
            "pool by inputs",
            lambda x: raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID"),
            "a, h, 4, 2",
            "[a, h//2, 2, 2]",
        ),
        (
            "argmax pool",
            lambda x: list(tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")),
            "a, h, 4, 2",
            "[a, (h + 1)//2, 2, 2]; int64[a, (h + 1)//2, 2, 2]",
        ),
        (
            "dilation",
            lambda x: tf.nn.dilation2d(x, tf.zeros([2, 2, 2]), [1] * 4, "VALID", "NHWC", [1, 2, 1, 1]),
            "a, h, 4, 2",
            "[a, h - 2, 3, 2]",
        ),
        (
            "patches",
            lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "VALID"),
            "a, h, 4, c",
            "[a, h//2, 2, 4*c]",
        ),
        (
            "batch norm",
            lambda x: list(tf.compat.v1.nn.fused_batch_norm(x, tf.ones(2), tf.ones(2))),
            "a, h, w, 2",
            "[a, h, w, 2]; [2]; [2]",
        ),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)


def test_the_statistics_of_a_batch_norm_in_inference():
    def normalise(x):
        return raw.FusedBatchNormV3(
            x=x, is_training=False, **dict.fromkeys(["scale", "offset", "mean", "variance"], tf.ones(2))
        )[:]

    check(normalise, "a, h, w, 2", "[a, h, w, 2]; [2]; [2]; [2]; [2]; [...]")


def test_channels_first():
    graph, results, shapes = build(
        lambda x: tf.nn.max_pool2d(
            tf.nn.conv2d(x, tf.zeros([3, 1, 2, 5]), 1, "VALID", "NCHW"), 2, [1, 2], "SAME", "NCHW"
        ),
        "a, 2, h, w",
    )
    assert text(analyze(graph, inputs=shapes)[results[0]]) == "[a, 5, h - 2, (w + 1)//2]"


def test_an_argmax_pool_keeps_its_channels():
    graph, results, shapes = build(
        lambda x: raw.MaxPoolWithArgmax(input=x, ksize=[1, 1, 1, 2], strides=[1, 2, 1, 2], padding="SAME")[:],
        "a, h, 3, 4",
    )
    assert [text(analyze(graph, inputs=shapes)[name]) for name in results] == [
        "[a, (h + 1)//2, 3, 4]",
        "int64[a, (h + 1)//2, 3, 4]",
    ]
    assert cross_check(graph, inputs=shapes).ok
