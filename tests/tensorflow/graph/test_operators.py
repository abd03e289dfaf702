"""Operators with no rule, and the table of those with one."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from shapeutils.tensorflow import analyze, cross_check, infer_shapes
from shapeutils.tensorflow.registry import RULES
from tests.tensorflow.graphs import build, node, parse, placeholder, raw, text


def test_rules_fit_the_op_definitions():
    for (_, op), (rule,) in RULES.rules.items():
        definition = op_def_registry.get(op)
        assert definition, op
        optional = {*(rule.function.__kwdefaults__ or ()), "outputs"}
        assert rule.keywords - optional <= {attribute.name for attribute in definition.attr}, op
        assert rule.required <= len(definition.input_arg), op


def test_the_shape_function_stands_in_for_a_rule():
    graph, (result,), _ = build(lambda x: raw.MatrixSolveLs(matrix=x, rhs=x, l2_regularizer=0.0, fast=False), "a, 4, 3")
    analysis = analyze(graph.as_graph_def())
    assert text(analysis[result]) == "[?, 3, 3]"
    assert [(problem.kind, problem.op) for problem in analysis.problems] == [("no-rule", "MatrixSolveLs")]
    assert [unknown.cause for unknown in analysis.unknowns] == ["gap"]
    assert cross_check(graph).ok


@pytest.mark.parametrize(
    ("inputs", "expected"), [(None, "[?, 3]"), ({"x0": [7, 3]}, "[?, 3]"), ({"x0": [7, 4]}, "[...]")]
)
def test_a_shape_set_on_an_opaque_node_stands_while_the_inputs_do(inputs, expected):
    def program(x):
        y = tf.numpy_function(lambda a: a, [x], tf.float32)
        y.set_shape(x.shape)
        return -y

    graph, (result,), _ = build(program, "a, 3")
    assert text(analyze(graph, inputs=inputs)[result]) == expected


def test_an_operator_that_tensorflow_does_not_know():
    shapes = "list { shape { dim { size: 2 } } shape {} }"
    nodes = node("a", "Mine", "x", _output_shapes=shapes) + node("b", "Mine", "x") + node("y", "Neg", "b:2")
    analysis = analyze(parse(placeholder("x", [3]) + nodes))
    assert [str(analysis[name]) for name in ("a:0", "a:1", "b:2", "y:0")] == ["?[2]", "?[]", "?[...]", "float32[...]"]
    assert ["unchecked" in problem.message for problem in analysis.problems] == [True, False]


@pytest.mark.parametrize(
    ("function", "inputs", "options"),
    [
        (lambda x, y, n: raw.StringSplitV2(input=x, sep=y, maxsplit=n).values, "string: 1; string:", [-1, 1]),
        (lambda x, y, edges: tf.zeros(raw.Bucketize(input=x, boundaries=edges)), "1; 1", [[-9.0], [9.0]]),
        (lambda x, y, ratio: raw.DecodeJpeg(contents=x, channels=3, ratio=ratio), "string: ; 1", [1, 2]),
    ],
)
def test_nodes_that_differ_in_an_attribute_that_no_rule_reads_share_no_size(function, inputs, options):
    graph, results, _ = build(lambda x, y: [function(x, y, option) for option in options], inputs)
    assert not analyze(graph).same_shape(*results)


def test_infer_shapes_builds_on_no_shape_that_a_rule_did_not_prove():
    def program(x):
        sized = tf.reshape(x, [tf.shape(x)[0], -1, 3])
        opaque = tf.numpy_function(lambda a: a, [x], tf.float32)
        opaque.set_shape([None, 6])
        solved = raw.MatrixSolveLs(matrix=sized, rhs=sized[:, :, :1], l2_regularizer=0.0)
        return sized, tf.reshape(opaque, [tf.shape(opaque)[0], -1]), tf.reshape(solved, [tf.shape(solved)[0], -1])

    graph, results, _ = build(program, "a, 6")
    infer_shapes(graph)
    assert [graph.get_tensor_by_name(name).shape[1] for name in results] == [2, None, None]
