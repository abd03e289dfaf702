import tensorflow as tf

from shapeutils.tensorflow import analyze, cross_check
from tests.tensorflow.graphs import build, cases, check, raw, text


@cases(
    [
        (
            "unary",
            lambda x: [tf.tanh(x), tf.nn.softmax(x), tf.cumsum(x), tf.math.is_nan(x)],
            "a, b",
            "[a, b]; [a, b]; [a, b]; bool[a, b]",
        ),
        ("broadcast", lambda x, y: x + y, "a, 1, 3; b, c", "[a, b, 3]"),
        ("either may stretch", lambda x, y: x < y, "a; b", "bool[broadcast(a, b)]"),
        (
            "lenient not equal",
            lambda x: raw.NotEqual(x=x, y=x[:, :1] * 0 + x, incompatible_shape_error=False),
            "a, 3",
            "bool[a, 3]",
        ),
        ("add_n", lambda x, y: tf.add_n([x, y]), "a, 2; 3, b", "[3, 2]"),
        ("select rows", lambda c, x: raw.Select(condition=c, x=x, y=x), "bool: 3; a, b", "[3, b]"),
        ("select", lambda c, x, y: tf.where(c, x, y), "bool: a, 1; b; ", "[a, b]"),
        ("bias", lambda x: tf.nn.bias_add(x, tf.zeros(4)), "a, b", "[a, 4]"),
        ("clip", lambda x: raw.ClipByValue(t=x, clip_value_min=0.0, clip_value_max=1.0), "a", "[a]"),
        (
            "floor division",
            lambda x: tf.zeros([(tf.size(x) - 7) // 2 + 4, (tf.size(x) - 7) % 3]),
            "a",
            "[(a + 1)//2, (a + 2) % 3]",
        ),
        ("truncation", lambda x: tf.zeros([tf.truncatediv(-tf.size(x), 2) + tf.size(x)]), "a", "[a - a//2]"),
        ("through floats", lambda x: tf.zeros([tf.cast(tf.math.ceil(tf.size(x) / 4), tf.int32)]), "a", "[(a + 3)//4]"),
        (
            "choice of sizes",
            lambda x: tf.zeros([tf.where(tf.size(x) > 3, 3, tf.size(x)), tf.size(x) ** 2]),
            "a",
            "[min(a, 3), a*a]",
        ),
        ("gradient", lambda x: tf.gradients(tf.sigmoid(tf.nn.relu(x)), x), "a, b", "[a, b]"),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)


def test_a_lenient_comparison_may_give_a_scalar():
    graph, (result,), _ = build(lambda x, y: raw.Equal(x=x, y=y, incompatible_shape_error=False), "a; b")
    feeds = {"x0": [1, 2], "x1": [1, 2, 3]}
    assert str(analyze(graph)[result]) == "bool[...]"
    assert cross_check(graph, feeds).ok
    assert cross_check(graph, feeds, declared=True).wrong  # TensorFlow's static shape says rank 1


def test_a_division_that_the_optimiser_rounds_otherwise_is_not_followed():
    @tf.function(input_signature=[tf.TensorSpec([None])], autograph=False)
    def parts(x):
        return [tf.zeros([tf.cast(tf.size(x) / divisor, tf.int32)]) for divisor in (3, 49)]

    assert [len(part) for part in parts(tf.zeros(49))] == [16, 0]
    assert [text(type_) for type_ in analyze(parts).outputs.values()] == ["[x_dim0//3]", "[?]"]
