import tensorflow as tf

from tests.tensorflow.graphs import cases, check, raw

PNG = tf.io.encode_png(tf.zeros([2, 2, 3], tf.uint8)).numpy()


@cases(
    [
        ("resize", lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"), "a, h, w, c", "[a, 2*h, 2*w, c]"),
        ("antialias", lambda x: tf.image.resize(x, [4, 5], antialias=True), "a, h, w, 3", "[a, 4, 5, 3]"),
        (
            "crop and resize",
            lambda x, y, i: tf.image.crop_and_resize(x, y, i, [2, 3]),
            "2, h, w, 3; n, 4; int32: n",
            "[n, 2, 3, 3]",
        ),
        ("pad to a box", lambda x: tf.image.pad_to_bounding_box(x, 0, 0, 9, 9), "a, h, w, 3", "[a, 9, 9, 3]"),
        ("space to batch", lambda x: tf.space_to_batch(x, [2], [[1, 1]]), "a, h, c", "[2*a, h//2 + 1, c]"),
        ("batch to space", lambda x: tf.batch_to_space(x, [2], [[1, 0]]), "a, h, c", "[a//2, 2*h - 1, c]"),
        (
            "square blocks",
            lambda x: raw.BatchToSpace(
                input=raw.SpaceToBatch(input=x, paddings=[[0, 0]] * 2, block_size=2), crops=[[0, 0]] * 2, block_size=2
            ),
            "a, h, w, 1",
            "[a, h, w, 1]",
        ),
        ("atrous", lambda x: tf.nn.atrous_conv2d(x, tf.zeros([3, 3, 1, 2]), 2, "SAME"), "a, h, w, 1", "[a, h, w, 2]"),
        ("space to depth", lambda x: tf.nn.space_to_depth(x, 2), "a, h, w, c", "[a, h//2, w//2, 4*c]"),
        ("depth to space", lambda x: tf.nn.depth_to_space(x, 2), "a, h, w, c", "[a, 2*h, 2*w, c//4]"),
        ("decode", lambda x: tf.io.decode_png(PNG, 3), "", "uint8[?, ?, 3]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)
