import pytest
import tensorflow as tf

from shapeutils import ModelError, ShapeError
from shapeutils.tensorflow import analyze, get_tf_tensor_shape, infer_shapes
from tests.tensorflow.graphs import build, control_flow_v1, parse, placeholder, raw, text, v1


def test_inputs_outputs_and_options():
    graph, (result,), _ = build(lambda x, y: tf.concat([x, y], 1)[:, ::2], "a, b; c, 2")
    analysis = analyze(graph.as_graph_def())
    assert {name: str(type_) for name, type_ in analysis.inputs.items()} == {
        "x0:0": "float32[x0_dim0, x0_dim1]",
        "x1:0": "float32[x1_dim0, 2]",
    }
    assert list(analysis.outputs) == [result]
    assert analysis.producer(result) == ("strided_slice", "StridedSlice")
    assert [str(fact) for fact in analysis.requirements] == ["x0_dim0 == x1_dim0"]
    assert "ConcatV2" in str(analysis.explain(result))
    assert text(analyze(graph, inputs={"x0": ["n", "w"]}, assume=["w == 6"])[result]) == "[n, 4]"
    with pytest.raises(ShapeError, match="did you mean"):
        analyze(graph, inputs={"x00": [1, 2]})


def test_a_default_is_an_input_unless_it_is_called_constant():
    graph, (result,), _ = build(lambda x: tf.zeros(v1.placeholder_with_default([3], [1], "size")), "")
    assert analyze(graph).defaults == {"size:0"}
    assert text(analyze(graph)[result]) == "[?]"
    assert text(analyze(graph, constant_defaults=True)[result]) == "[3]"


def test_an_old_graph_has_no_scalar_placeholders():
    assert text(analyze(parse(placeholder("x", []) + "versions { producer: 21 }"))["x:0"]) == "[...]"
    assert text(analyze(parse(placeholder("x", [])))["x:0"]) == "[...]"
    assert text(analyze(parse(placeholder("x", []) + "versions { producer: 22 }"))["x:0"]) == "[]"


def test_a_false_shape_in_the_graph_is_reported_and_not_believed():
    def lie(x):
        y = tf.tile(x, [2])
        y.set_shape([3])
        return -y

    graph, (result,), _ = build(lie, "a")
    assert text(analyze(graph)[result]) == "[2*x0_dim0]"
    graph_def = graph.as_graph_def(add_shapes=True)
    graph_def.node[0].attr["shape"].shape.dim[0].size = 4
    analysis = analyze(graph_def)
    assert text(analysis[result]) == "[8]"
    assert [(problem.kind, problem.node) for problem in analysis.problems] == [("stale", "Tile"), ("stale", "Neg")]


def test_a_false_loop_invariant_is_not_believed():
    def grow(x, n):
        def step(y):
            y = tf.pad(y, [[0, n]])
            y.set_shape([2])
            return [y]

        return tf.while_loop(lambda y: y[0] < 0, step, [x])

    graph, (result,), _ = build(grow, "2; int32:")
    assert text(analyze(graph)[result]) == "[?]"


def shape_after_inference(function, inputs):
    graph, results, _ = build(function, inputs)
    assert infer_shapes(graph) is graph
    return [get_tf_tensor_shape(graph.get_tensor_by_name(name)) for name in results]


def test_infer_shapes_adds_what_tensorflow_misses():
    def program(x):
        loose = [tf.TensorShape([]), tf.TensorShape(None)]
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.pad(y, [[0, 0], [0, 1]])), [0, x], loose)
        return y, tf.reshape(x, [tf.shape(x)[0], -1]), tf.squeeze(x)

    assert shape_after_inference(program, "a, 2") == [[None, 5], [None, 2], None]
    with control_flow_v1():
        assert shape_after_inference(program, "a, 2")[0] == [None, 5]


@pytest.mark.parametrize(
    "sibling",
    [lambda x: x @ tf.ones([4, 4]), lambda x: tf.slice(x, [0, 3], [-1, -1]), lambda x: tf.ensure_shape(x, [2, 4])],
)
def test_infer_shapes_holds_in_a_run_that_fetches_one_tensor(sibling):
    def program(x):
        before = -x
        sibling(x)
        return x, before, x[:, :3]

    assert shape_after_inference(program, "a, b") == [[None, None]] * 3


def test_infer_shapes_assumes_no_size_to_be_positive():
    assert shape_after_inference(lambda x: tf.reshape(x, [tf.shape(x)[0] * 2, -1]), "a, 4") == [[None, None]]
    assert shape_after_inference(lambda x, y: tf.ones(1)[-tf.size(y) - 1 :], "a; b") == [[1]]


def test_infer_shapes_keeps_a_shape_that_the_user_set():
    def program(x):
        y = raw.Neg(x=x)
        y.set_shape([5])
        return y

    assert shape_after_inference(program, "a") == [[5]]


def test_annotate_writes_output_shapes():
    graph, _, _ = build(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), "a, 2, 3")
    graph_def = graph.as_graph_def()
    analyze(graph_def).annotate(graph_def)
    with tf.Graph().as_default():
        (result,) = tf.import_graph_def(graph_def, return_elements=["Reshape:0"])
    assert get_tf_tensor_shape(result) == [None, 6]


def test_what_is_no_graph_is_refused():
    with pytest.raises(ModelError, match=r"infer_shapes takes a tf\.Graph, not a GraphDef"):
        infer_shapes(v1.GraphDef())
    with pytest.raises(ModelError, match="annotate takes"):
        analyze(v1.GraphDef()).annotate(3)
