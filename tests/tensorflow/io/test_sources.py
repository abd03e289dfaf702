import re
from collections import OrderedDict

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.saving.serialization_lib import SafeModeScope
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from shapeutils import ModelError, ShapeError
from shapeutils.cli import main
from shapeutils.tensorflow import analyze, cross_check
from tests.tensorflow.graphs import build, text, v1


def outputs(graph, **options):
    analysis = analyze(graph, **options)
    assert not analysis.problems, "\n".join(map(str, analysis.problems))
    return "; ".join(map(text, analysis.outputs.values()))


class Dense(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(tf.ones([4, 2]))
        self.repeats = tf.constant([1, 3])

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x")], autograph=False)
    def __call__(self, x):
        return tf.tile(x @ self.weights, self.repeats)


def test_functions_and_what_they_capture():
    module = Dense()
    for function in module.__call__, module.__call__.get_concrete_function():
        assert list(analyze(function).inputs) == ["x:0"]
        assert outputs(function) == "[x_dim0, 6]"
    assert cross_check(module.__call__).ok


def test_saved_model(tmp_path):
    tf.saved_model.save(Dense(), str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert outputs(loaded) == "[x_dim0, 6]"
    assert outputs(tmp_path) == outputs(str(tmp_path / "saved_model.pb")) == "[serving_default_x_dim0, 6]"
    for report in cross_check(tmp_path), cross_check(loaded):
        assert report.ok and report.checked > 6, str(report)


def test_v1_saved_model(tmp_path):
    graph, (result,), _ = build(lambda x: x @ v1.Variable(tf.ones([4, 2]), use_resource=False), "a, 4")
    with graph.as_default(), v1.Session() as session:
        session.run(v1.global_variables_initializer())
        ends = [{"value": graph.get_tensor_by_name(name)} for name in ("x0:0", result)]
        v1.saved_model.simple_save(session, str(tmp_path / "model"), *ends)
    assert outputs(tmp_path / "model") == "[x0_dim0, 2]"
    assert cross_check(tmp_path / "model").ok


def save_v1(folder, graph, inputs, results):
    """`inputs` and `results` give the tensor's name for each key of the signature."""
    with graph.as_default(), v1.Session() as session:
        ends = [{key: graph.get_tensor_by_name(name) for key, name in side.items()} for side in (inputs, results)]
        v1.saved_model.simple_save(session, str(folder), *ends)
    return folder


def test_an_input_goes_by_its_key_in_the_signature(tmp_path, capsys):
    graph, (result,), _ = build(lambda x, k: tf.tile(x, k), "a; int32: 1")
    module = tf.Module()
    specs = [tf.TensorSpec([None], name="Data"), tf.TensorSpec([1], tf.int32, "times")]
    module.tile = tf.function(lambda x, k: {"y": tf.tile(x, k)}, specs, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "new"), module.tile)
    save_v1(tmp_path / "old", graph, {"Data": "x0:0", "times": "x1:0"}, {"y": result})
    np.savez(tmp_path / "feeds.npz", Data=np.ones(2), times=[3])
    for folder in tmp_path / "new", tmp_path / "old":
        for source in folder, tf.saved_model.load(str(folder)):
            assert outputs(source, inputs={"Data:0": ["n"]}, values={"times": [3]}) == "[3*n]"
            assert cross_check(source, [{"Data": np.ones(2), "times": [3]}, tmp_path / "feeds.npz"]).ok
        assert main(["show", str(folder), "--input", "Data=n", "--value", "times=3"]) == 0
        assert "3*n" in capsys.readouterr().out
    with pytest.raises(ShapeError, match="'Data' and 'x0' both name the input 'x0:0'"):
        analyze(tmp_path / "old", inputs={"Data": [1], "x0": [2]})


def test_a_signature_may_feed_a_computed_tensor(tmp_path):
    def function(x):
        return -(v1.placeholder_with_default(x, [None]) * 2)

    graph, (result,), _ = build(function, "3")
    folder = save_v1(tmp_path / "model", graph, {"doubled": "mul:0"}, {"y": result})
    assert list(analyze(folder).inputs) == ["mul:0"]
    assert outputs(folder, inputs={"doubled": ["n"]}) == "[n]"
    assert cross_check(folder, {"doubled": np.ones(5)}).ok


def test_a_signature_without_shapes_declares_no_scalar(tmp_path):
    graph, (result,), _ = build(tf.transpose, "a, 2")
    file = save_v1(tmp_path / "model", graph, {"x": "x0:0"}, {"y": result}) / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    saved.meta_graphs[0].signature_def["serving_default"].inputs["x"].ClearField("tensor_shape")
    file.write_bytes(saved.SerializeToString())
    assert outputs(file) == "[2, x0_dim0]"


def test_a_sparse_output_of_a_signature_is_its_three_tensors(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": tf.sparse.from_dense(x)})
    assert outputs(tmp_path / "model") == "int64[?, 2]; [?]; int64[2]"


@pytest.mark.parametrize("name", ["graph.pb", "graph.PBTXT"])
def test_graph_files(tmp_path, name):
    graph_def = build(tf.transpose, "a, 2")[0].as_graph_def()
    tf.io.write_graph(graph_def, str(tmp_path), name, as_text=name.endswith("TXT"))
    assert outputs(tmp_path / name) == outputs(graph_def.SerializeToString()) == "[2, x0_dim0]"


def test_what_holds_no_graph_is_refused(tmp_path):
    for name in "bad.pb", "bad.pbtxt", "bad.keras":
        (tmp_path / name).write_bytes(b"\xff nonsense")
    (tmp_path / "cut.keras").write_bytes(b"PK\3\4")
    (tmp_path / "pointer.pb").write_text("version https://git-lfs.github.com/spec/v1\n")
    for source, message in [
        (3, "int is no GraphDef"),
        (b"", "without nodes"),
        (tmp_path, "no saved_model"),
        (tmp_path / "absent.pb", "No such file"),
        (tmp_path / "bad.pb", "is a text file, not a GraphDef"),
        (tmp_path / "bad.pbtxt", "is no GraphDef"),
        (tmp_path / "bad.keras", "is a text file"),
        (tmp_path / "cut.keras", "Keras cannot load"),
        (tmp_path / "pointer.pb", "a Git LFS pointer"),
        (tf.function(tf.negative), "no input_signature"),
        (keras.Sequential([layers.Dense(2)]), "declares no inputs"),
    ]:
        with pytest.raises(ModelError, match=message):
            analyze(source)


def test_a_keras_file_is_traced_at_the_given_shapes(tmp_path):
    x = keras.Input((8, 8, 3), name="image")
    keras.Model({"image": x}, layers.Conv2D(2, 3, 2, "same")(x)).save(tmp_path / "model.keras")
    assert outputs(tmp_path / "model.keras") == "[image_dim0, 4, 4, 2]"
    assert outputs(tmp_path / "model.keras", inputs={"image": ["n", "h", 8, 3]}) == "[n, (h + 1)//2, 4, 2]"


@pytest.mark.parametrize("mapping", [dict, OrderedDict])
def test_keras_inputs_and_outputs_in_a_dict_keep_their_places(mapping):
    z, a = keras.Input([4], name="z"), keras.Input([4], name="a")
    model = keras.Model(mapping(z=z, a=a), mapping(z=layers.Dense(2)(z), a=layers.Dense(5)(a)))
    expected = "; ".join({2: "[m, 2]", 5: "[n, 5]"}[y.shape[-1]] for y in model.outputs)
    assert outputs(model, inputs={"z": ["m", 4], "a": ["n", 4]}) == expected


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_the_code_in_a_keras_file_is_never_run(tmp_path, name):
    x = keras.Input([4])
    keras.Model(x, layers.Lambda(lambda x: x + 1, output_shape=(4,))(x)).save(tmp_path / name)
    with pytest.raises(ModelError, match="code"):
        analyze(tmp_path / name)
    with SafeModeScope(False), pytest.raises(ModelError, match="code"):
        analyze(tmp_path / name)


@pytest.mark.parametrize(("name", "version"), [("model.keras", "3.10.0"), ("model.h5", "3.11.2")])
def test_a_keras_whose_safe_mode_does_not_hold_reads_no_file(tmp_path, monkeypatch, name, version):
    keras.Sequential([keras.Input([4], name="x"), layers.Dense(2)]).save(tmp_path / name)
    assert outputs(tmp_path / name) == "[x_dim0, 2]"
    monkeypatch.setattr(keras, "__version__", version)
    with pytest.raises(ModelError, match=f"Keras {version} would run any code"):
        analyze(tmp_path / name)


def attention(x):
    return layers.MultiHeadAttention(2, 3)(x, layers.MaxPooling1D()(x), return_attention_scores=True)


def masked_recurrence(x):
    return layers.Bidirectional(layers.LSTM(3, return_sequences=True))(layers.Masking()(x))


def convolutions(x):
    x = layers.BatchNormalization()(layers.SeparableConv1D(2, 3, padding="same", dilation_rate=2)(x))
    return layers.Flatten()(layers.Conv1DTranspose(3, 3, 2, "same")(layers.LayerNormalization()(x)))


@pytest.mark.parametrize(
    ("network", "expected"),
    [(attention, "[n, t, 4]; [n, 2, t, t//2]"), (masked_recurrence, "[n, t, 6]"), (convolutions, "[n, 6*t]")],
)
def test_keras_layers(network, expected):
    x = keras.Input((None, 4), name="x")
    model = keras.Model(x, network(x))
    assert outputs(model, inputs={"x": ["n", "t", 4]}) == expected
    report = cross_check(model, runs=2)
    assert report.ok and not report.vague, str(report)


def test_a_model_with_a_vocabulary():
    words = keras.Input((), dtype="string", name="words")
    model = keras.Model(words, layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=5)(words))
    assert re.fullmatch(r"int64\[\S+, 5\]", outputs(model))
    assert cross_check(model, runs=1).ok


def test_a_frozen_and_lowered_recurrence():
    x = keras.Input((None, 4), name="x")
    model = keras.Model(x, layers.GRU(3, return_sequences=True)(x))
    function = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec(x.shape, name="x"))
    graph_def = convert_variables_to_constants_v2(function, lower_control_flow=True).graph.as_graph_def()
    assert "Enter" in {node.op for node in graph_def.node}
    report = cross_check(graph_def, runs=2)
    assert report.ok and not report.vague, str(report)


def test_a_keras_application():
    image = keras.Input((None, None, 3), name="image")
    model = keras.applications.MobileNet(weights=None, include_top=False, alpha=0.25, input_tensor=image)
    report = cross_check(model, runs=1)
    assert report.ok and not report.vague, str(report)
