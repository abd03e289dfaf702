"""Each program is checked as functions (If, Case, While) and as Switch, Merge and frames."""

from contextlib import nullcontext

import pytest
import tensorflow as tf

from shapeutils.tensorflow import analyze, cross_check
from tests.tensorflow.graphs import build, cases, check, control_flow_v1, text

both_styles = pytest.mark.parametrize("style", [nullcontext, control_flow_v1], ids=["functions", "switches"])


def repeat(n, step, x, **options):
    """`step` applied n times."""
    loose = [tf.TensorShape([]), tf.TensorShape(None)]
    return tf.while_loop(lambda i, x: i < n, lambda i, x: [i + 1, step(x)], [0, x], loose, **options)[1]


def rows(x):
    return tf.shape(x)[0]


def two_conds(x, p):
    y = tf.cond(p, lambda: x + 1, lambda: x * 2)
    return tf.cond(p, lambda: tf.concat([y, y], 0), lambda: tf.tile(x, [2, 1]))


def square(x):
    return tf.matmul(x, tf.ones([4, 4]))


@both_styles
@cases(
    [
        ("same shape", lambda x, p: tf.cond(p, lambda: x + 1, lambda: -x), "a, b; bool:", "[a, b]"),
        ("other dims", lambda x, p: tf.cond(p, lambda: x, lambda: tf.ones([3, 4])), "a, 4; bool:", "[?, 4]"),
        ("other ranks", lambda x, p: tf.cond(p, lambda: x, lambda: x[0]), "2, b; bool:", "[...]"),
        ("one predicate twice", two_conds, "a, b; bool:", "[2*a, b]"),
        ("condition on a size", lambda x: tf.cond(rows(x) > 3, lambda: x[:3], lambda: x), "a, b", "[min(a, 3), b]"),
        (
            "condition that folds",
            lambda x: tf.cond(tf.shape(x)[1] > 1, lambda: x, lambda: tf.reshape(x, [7, -1, 5])),
            "a, 2",
            "[a, 2]",
        ),
        (
            "nested",
            lambda x, p, q: tf.cond(p, lambda: tf.cond(q, lambda: x, lambda: -x), lambda: x),
            "a; bool:; bool:",
            "[a]",
        ),
        ("case", lambda x, k: tf.switch_case(k, [lambda: x, lambda: x[:, :1], lambda: -x]), "a, b; int32:", "[a, ?]"),
        ("case that folds", lambda x: tf.switch_case(tf.shape(x)[1], [lambda: x, lambda: x[:, :1]]), "a, 5", "[a, 1]"),
        ("invariant", lambda x, n: repeat(n, tf.tanh, x), "a, b; int32:", "[a, b]"),
        ("grows by a step", lambda x: repeat(rows(x), lambda y: tf.concat([y, x], 1), x), "a, 2", "[a, 2*a + 2]"),
        (
            "at most",
            lambda x: repeat(rows(x), lambda y: tf.pad(y, [[0, 1]]), x, maximum_iterations=3),
            "a",
            "[a + min(a, 3)]",
        ),
        ("doubles", lambda x, n: repeat(n, lambda y: tf.concat([y, y], 1), x), "a, 3; int32:", "[a, ?]"),
        ("changes rank", lambda x, n: repeat(n, lambda y: y[None], x), "a; int32:", "[...]"),
        ("never runs", lambda x: repeat(0, lambda y: y[None], x), "a", "[a]"),
        ("may not run", lambda x, n: repeat(n, lambda y: tf.ones([2]), x), "a; int32:", "[?]"),
        ("nested loops", lambda x: repeat(2, lambda y: repeat(3, lambda z: tf.pad(z, [[0, 1]]), y), x), "a", "[a + 6]"),
        (
            "cond in a loop",
            lambda x, p: repeat(2, lambda y: tf.cond(p, lambda: y + x, lambda: -y), x),
            "a; bool:",
            "[a]",
        ),
        ("loop in a cond", lambda x, p: tf.cond(p, lambda: repeat(2, tf.tanh, x), lambda: x), "a; bool:", "[a]"),
        (
            "counter",
            lambda x: tf.zeros([tf.while_loop(lambda i: i < rows(x), lambda i: [i + 2], [0])[0]]),
            "a",
            "[2*((a + 1)//2)]",
        ),
    ]
)
def test_program(style, function, inputs, expected):
    with style():
        check(function, inputs, expected, odd_sizes=6)


@both_styles
@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: tf.cond(n > 0, lambda: square(x), lambda: x),
        lambda x, n: tf.cond(n > 0, lambda: tf.slice(x, [0, 4], [-1, -1]), lambda: x),
        lambda x, n: tf.switch_case(n, [lambda: x, lambda: square(x)]),
        lambda x, n: repeat(n, square, x),
        lambda x, n: repeat(n, lambda y: y + square(x), x),
        lambda x, n: tf.cond(n > 0, lambda: repeat(2, square, x), lambda: x),
        lambda x, n: tf.cond(n > 0, lambda: tf.function(square, autograph=False)(x), lambda: x),
    ],
)
def test_what_may_not_run_demands_nothing(style, function):
    with style():
        graph, results, shapes = build(lambda x, n: [function(x, n), x[:, :3]], "a, b; int32:")
    analysis = analyze(graph, inputs=shapes)
    assert (text(analysis[results[1]]), analysis.requirements) == ("[a, min(b, 3)]", [])
    report = cross_check(graph, [{"x0": [[1, 2]], "x1": 0}, {"x0": [[1, 2, 3, 4]], "x1": 1}])
    assert report.ok, str(report)


def test_a_call_teaches_its_caller():
    check(lambda x: [tf.function(square, autograph=False)(x), -x], "a, b", "[a, 4]; [a, 4]")


def test_dead_code_in_a_function_teaches_nothing():
    check(lambda x: tf.function(lambda y: [square(y), -y][1], autograph=False)(x), "a, b", "[a, b]")


def test_the_last_test_of_a_loop_is_not_under_its_condition():
    def program(x):
        return tf.while_loop(lambda y: tf.size(y[:9]) < 3, lambda y: [tf.pad(y[:8], [[0, 1]])], [x])

    with control_flow_v1():
        analysis = analyze(build(program, "a")[0])
    assert text(analysis["while/strided_slice:0"]) == "[min(?, 9)]"
    assert text(analysis["while/strided_slice_1:0"]) == "[?]"
