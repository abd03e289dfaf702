import logging

import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import shapeutils
from shapeutils.onnxruntime import installed
from tests.graphs import assert_close, model
from tests.onnxruntime.models import dims, noise, run, two_towers

FEEDS = noise(a=(1, 32), b=(5, 32))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # ONNX Runtime's own inference leaves a file where it fails


def infer(proto, *arguments, **keywords):
    with installed():
        return SymbolicShapeInference.infer_shapes(proto, *arguments, **keywords)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([FEEDS])

    def get_next(self):
        return next(self.feeds, None)


def test_without_us_the_model_is_refused():
    with pytest.raises(Exception, match="Incomplete symbolic shape inference"):
        quantization.quant_pre_process(two_towers(), "prepared.onnx")


@pytest.mark.parametrize(
    ("quantise", "op"),
    [
        (lambda *paths: quantization.quantize_static(*paths, Calibration()), "QuantizeLinear"),
        (quantization.quantize_dynamic, "MatMulInteger"),
    ],
    ids=["static", "dynamic"],
)
def test_a_prepared_model_is_quantised(quantise, op):
    with installed():
        quantization.quant_pre_process(two_towers(), "prepared.onnx")
        quantise("prepared.onnx", "small.onnx")
    assert op in [node.op_type for node in onnx.load("small.onnx").graph.node]
    assert_close(run("small.onnx", FEEDS), run(two_towers(), FEEDS), atol=0.15)


@pytest.mark.parametrize("skip_optimization", [False, True])
def test_external_data(skip_optimization):
    onnx.save(two_towers(), "in.onnx", save_as_external_data=True, location="in.data", size_threshold=0)
    storage = {"save_as_external_data": True, "all_tensors_to_one_file": True, "external_data_location": "out.data"}
    with installed():
        quantization.quant_pre_process("in.onnx", "out.onnx", skip_optimization, **storage)
    prepared = onnx.load("out.onnx", load_external_data=False)
    assert prepared.graph.initializer[0].external_data and dims(prepared, "y") == ["broadcast(m, n)", 16]
    assert_close(run("out.onnx", FEEDS), run(two_towers(), FEEDS), atol=1e-5)


@pytest.mark.parametrize("auto_merge", [False, True])
def test_it_gives_an_annotated_copy_and_merges_nothing(auto_merge):
    proto = two_towers()
    assert infer(proto, 2**31 - 1, auto_merge, False, 0) == shapeutils.infer_shapes(proto)
    assert proto == two_towers()


def test_int_max_makes_a_lower_end_boundless():
    proto = model("(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {9999}> { y = Slice(x, a, b) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "my n"
    assert dims(infer(proto), "y") == ["min('my n', 9999)"]
    assert dims(infer(proto, int_max=9999), "y") == ["my n"]


def test_ranks_are_guessed_only_on_request(caplog):
    proto = model("""(float[n, 3] x, bool c) => (y, z) {
        a = custom.Op(x)
        b = Transpose(a)
        y = custom.Op(b)
        z = If(c) <then_branch = t () => (p) { p = custom.Op(y) }, else_branch = e () => (q) { q = Neg(x) }>
    }""")
    assert dims(infer(proto), "y") is None and "Op" in caplog.text
    guessed = infer(proto, guess_output_rank=True)
    assert [len(dims(guessed, name)) for name in "abyz"] == [2, 2, 2, 2]
    assert dims(guessed, "b") == dims(guessed, "a")[::-1] and "n" not in dims(guessed, "a")
    assert not proto.graph.value_info


def test_verbose_adds_stale_annotations_and_then_every_type(caplog):
    caplog.set_level(logging.DEBUG, "shapeutils")
    proto = model("(float[2] x) => (float[3] y) { y = Neg(x) }")
    counts = []
    for verbose in (0, 1, 3):
        caplog.clear()
        infer(proto, verbose=verbose)
        counts.append(len(caplog.records))
    assert counts == [0, 1, 3] and "y: float32[2]" in caplog.text


def test_a_node_that_cannot_run_is_logged(caplog):
    infer(model("(float[2, 3] x) => (y) { y = MatMul(x, x) }"))
    assert "MatMul" in caplog.text


def test_what_is_no_model_is_refused():
    with pytest.raises(shapeutils.ModelError, match="takes a ModelProto, not a str"):
        infer("model.onnx")
