import numpy as np
import pytest
import tensorflow as tf

from shapeutils import BindingNameError, ModelError, ShapeError
from shapeutils.engine.rules import Rule
from shapeutils.tensorflow import cross_check
from shapeutils.tensorflow.registry import RULES
from tests.tensorflow.graphs import build, control_flow_v1, node, parse, placeholder, v1


def test_a_wrong_rule_is_caught_inside_a_branch(monkeypatch):
    monkeypatch.setitem(RULES.rules, ("", "Tile"), [Rule(lambda x: x.shape)])
    with control_flow_v1():
        graph, _, _ = build(lambda x, p: tf.cond(p, lambda: tf.tile(x, [2]), lambda: x), "a; bool:")
    assert cross_check(graph).wrong[0].value == "cond/Tile:0"


@pytest.mark.parametrize("in_branch", [False, True])
def test_wrong_contents_are_caught(monkeypatch, in_branch):
    def program(x, p):
        return tf.cond(p, lambda: tf.abs(tf.shape(x)), lambda: tf.shape(x)) if in_branch else tf.abs(tf.shape(x))

    with control_flow_v1():
        graph, _, _ = build(program, "a, b; bool:")
    assert cross_check(graph).ok
    monkeypatch.setitem(RULES.rules, ("", "Abs"), [Rule(lambda x: x._replace(content=x.content[::-1]))])
    wrong = cross_check(graph).wrong[0]
    assert (wrong.op, wrong.reason[:12]) == ("Abs", "element 0 is")


def test_declared_checks_the_graphs_own_shapes():
    def program(x):
        y = tf.tile(x, [2])
        y.set_shape([1])
        return y

    graph, _, _ = build(program, "a")
    assert cross_check(graph).ok
    assert [wrong.value for wrong in cross_check(graph, declared=True).wrong] == ["Tile:0"]


def test_a_refused_run_names_the_requirement():
    graph, _, _ = build(lambda x: tf.reshape(x, [-1, 4]), "a")
    (failure,) = cross_check(graph, {"x0": np.zeros(3)}).failed
    assert "x0_dim0 % 4 == 0" in failure.reason and "Reshape" in failure.reason


def test_nothing_that_touches_the_machine_runs(tmp_path):
    called = []

    def program(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "written"), "text")]):
            after = tf.identity(x)
        v1.train.Saver([v1.Variable(1.0)], filename=str(tmp_path / "checkpoint"))
        hidden = tf.function(lambda: tf.numpy_function(lambda: called.append(1) or 0, [], tf.int64), autograph=False)
        return after, hidden(), -x

    assert cross_check(build(program, "a")[0]).ok
    assert (list(tmp_path.iterdir()), called) == ([], [])


def test_a_functions_variables_keep_their_values():
    counter = tf.Variable(0)
    assert cross_check(tf.function(lambda: counter.assign_add(1), input_signature=[], autograph=False)).ok
    assert counter.numpy() == 0


def test_sizes_and_values(tmp_path):
    graph, _, _ = build(lambda x, k: tf.tile(x, [k]), "a; int32:")
    report = cross_check(graph, sizes={"x0_dim0": 5}, values={"x1": 7})
    assert (report.ok, report.vague, report.runs) == (True, [], [{}] * 4)
    np.savez(tmp_path / "feeds.npz", x0=np.ones(2))
    report = cross_check(graph, [tmp_path / "feeds.npz", {"x0": np.ones(3), "x1": 2}], values={"x1": 7})
    assert (report.runs, report.skipped[0].sizes) == ([{"x0_dim0": 2}], {"x0_dim0": 3})


def test_an_input_of_unknown_rank_gets_the_rank_that_its_reader_needs():
    assert cross_check(build(lambda x: tf.transpose(x, [2, 0, 1]), "...")[0]).ok


def test_a_threshold_is_in_range():
    graph, _, _ = build(lambda boxes, iou: tf.image.non_max_suppression(boxes, boxes[:, 0], 3, iou), "a, 4; float32:")
    assert cross_check(graph, runs=8).ok


def test_bad_requests_are_refused():
    graph, _, _ = build(lambda x, y: x + y, "a; ...")
    for error, message, arguments in [
        (ShapeError, "over the limit", {"inputs": {"x1": [2**31]}}),
        (ShapeError, "runs must be", {"runs": 0}),
        (ShapeError, "feeds must be", {"feeds": 3}),
        (BindingNameError, "'x1:0' has no value", {"feeds": {"x0": [1]}}),
        (BindingNameError, "no input named 'z:0'", {"feeds": {"z": [1]}}),
    ]:
        with pytest.raises(error, match=message):
            cross_check(graph, **arguments)
    with pytest.raises(ModelError, match="TensorFlow cannot load the graph"):
        cross_check(parse(placeholder("x", [1]) + node("y", "Mine", "x")))


def test_a_tensor_that_cannot_fit_in_memory_is_refused_before_the_run():
    def huge(x):
        return tf.reduce_sum(tf.tile(x, [2**24, 2**24]))

    with pytest.raises(ShapeError, match=r"2,251,799,813,685,248 bytes.*'Tile:0'"):
        cross_check(build(huge, "a, 1")[0], {"x0": np.ones((2, 1))})
    with control_flow_v1():
        graph, _, _ = build(lambda x, p: tf.cond(p, lambda: huge(x), lambda: 0.0), "a, 1; bool:")
    assert cross_check(graph, {"x0": np.ones((2, 1)), "x1": False}).ok
