from random import Random

import numpy as np
import tensorflow as tf

from shapeutils.tensorflow import cross_check
from tests.tensorflow.graphs import build, cases, check, raw


@cases(
    [
        ("masks", lambda x: x[None, ..., 1:, -1], "a, b, c", "[1, a, max(b - 1, 0)]"),
        ("backwards", lambda x: [x[::-1], x[::-2], x[2::-1]], "a", "[a]; [(a + 1)//2]; [min(a, 3)]"),
        ("last few", lambda x, y: x[-tf.size(y) :], "a; b", "[min(a, b)]"),
        ("slice of a shape", lambda x: tf.zeros(tf.shape(x)[-2:]), "a, b, c", "[b, c]"),
        ("index from data", lambda x, i: [x[i], x[:i]], "a, b; int32:", "[b]; [?, b]"),
        ("slice", lambda x: tf.slice(x, [1, 0], [-1, 2]), "a, b", "[a - 1, 2]"),
        ("slice that may reach the end", lambda x, y: tf.slice(x, [0], [tf.size(y) - 1])[:0], "a; b", "[0]"),
        ("gather", lambda x, i: tf.gather(x, i, axis=1), "a, 3, b; int32: c, d", "[a, c, d, b]"),
        ("batch gather", lambda x, i: tf.gather(x, i, batch_dims=1), "a, 3, b; int32: c, d", "[a, d, b]"),
        (
            "negative batch dims",
            lambda x, i: raw.GatherV2(params=x, indices=i, axis=2, batch_dims=-1),
            "a, b, 3; int32: c, d",
            "[a, b, d]",
        ),
        ("gather_nd", lambda x, i: tf.gather_nd(x, i), "3, 3, a; int32: b, 2", "[b, a]"),
        ("reverse", lambda x: tf.zeros(tf.reverse(tf.shape(x), [0])), "a, b", "[b, a]"),
        (
            "scatter",
            lambda x: [tf.scatter_nd([[0]], [1.0], tf.shape(x)), tf.tensor_scatter_nd_add(x, [[0]], [1.0])],
            "a",
            "[a]; [a]",
        ),
    ]
)
def test_rule(function, inputs, expected):
    check(function, inputs, expected)


def test_strided_slices_with_random_masks():
    random = Random(1)

    def slices(x):
        results = []
        while len(results) < 150:
            n = random.randint(1, 4)
            begin, end = ([random.randint(-5, 5) for _ in range(n)] for _ in range(2))
            masks = {name: random.getrandbits(n) for name in ("begin_mask", "end_mask")}
            masks |= {
                name: random.getrandbits(n) & random.getrandbits(n) for name in ("new_axis_mask", "shrink_axis_mask")
            }
            masks["ellipsis_mask"] = random.choice([0, 1 << random.randrange(n)])
            shrunk = [masks["shrink_axis_mask"] >> i & 1 for i in range(n)]
            begin = [-(start % 2) if one else start for start, one in zip(begin, shrunk)]
            strides = [1 if one else random.choice([-3, -1, 1, 2]) for one in shrunk]
            results.append(raw.StridedSlice(input=x, begin=begin, end=end, strides=strides, **masks))
        return results

    graph, _, shapes = build(slices, "a, b, c, 3")
    feeds = [{"x0": np.zeros((*sizes, 3))} for sizes in [(1, 1, 1), (2, 7, 4), (6, 3, 5), (4, 5, 1)]]
    report = cross_check(graph, feeds, inputs=shapes)
    assert report.ok and not report.vague, str(report)
