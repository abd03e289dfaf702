import array
import pickle

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from shapeutils import BindingNameError, BindingShapeError, BindingTypeError, Dim, bind, cross_check
from tests.graphs import model
from tests.onnx.runtime.models import (
    ADD,
    CONCAT,
    DEFAULT,
    EITHER,
    NONZERO,
    OPTIONAL,
    PAIRS,
    RESHAPE_LIKE,
    SEQUENCE,
    WORD_COUNTS,
    ZIP_MAP,
    ones,
    parse,
)

IMAGE = parse("g (float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Relu (x) }")
BATCH = parse("g (float[n, 3, 2, 2] x) => (float[n, 3, 2, 2] y) { y = Relu (x) }")
SCALAR = parse("g (int8 x) => (int8 y) { y = Identity (x) }")
TEXT = parse("g (string[n] x) => (string[n] y) { y = Identity (x) }")
CAST_MAP = parse("g (map(int64, float) x) => (float[1, ?] y) { y = ai.onnx.ml.CastMap (x) }")
A_AND_B = {"a": ones(2, 3), "b": ones(4, 3)}


def widening(dtype):
    return parse(f"g ({dtype}[n] x) => (float[n] y) {{ y = Cast <to = 1> (x) }}")


def session(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_sizes_and_output_types():
    binding = bind(CONCAT, A_AND_B)
    assert repr(binding) == "Binding(sizes={'n': 2, 'm': 4}, output_types={'y': float32[6, 3]})"


def test_arrays_are_never_copied_and_lists_always():
    strided, nested = ones(3, 2).T, [[1, 2, 3.5]]
    feeds = bind(CONCAT, {"a": strided, "b": nested}).feeds
    nested[0][0] = 9
    assert feeds["a"] is strided
    assert (feeds["b"].dtype, feeds["b"].tolist()) == (np.float32, [[1, 2, 3.5]])


@pytest.mark.parametrize(
    ("model", "inputs", "expected"),
    [
        (SCALAR, {"x": 5}, 5),
        (SCALAR, {"x": np.int8(5)}, 5),
        (TEXT, {"x": ["a", "é"]}, ["a", "é"]),
        (TEXT, {"x": np.array(["a"])}, ["a"]),
        (TEXT, {"x": np.array([b"ab", "é".encode()], object)}, ["ab", "é"]),
        (TEXT, {"x": np.array([b"ab", b"cd", b""])}, ["ab", "cd", ""]),
        (TEXT, {"x": np.array(["ab", "cd", "e"])[::-1]}, ["e", "cd", "ab"]),
        (TEXT, {"x": [np.bytes_(b"ab"), "c"]}, ["ab", "c"]),
        (TEXT, {"x": np.array(["a\0b"])}, ["a\0b"]),
        (widening("bfloat16"), {"x": np.array([1, 2], ml_dtypes.bfloat16)}, [1, 2]),
        (widening("bfloat16"), {"x": np.array([1, 2], ml_dtypes.bfloat16)[::-1]}, [2, 1]),
        (widening("int4"), {"x": [1, -2, 3]}, [1, -2, 3]),
        (PAIRS, {"x": array.array("f", [1, 2])}, [[1, 2]]),
        (PAIRS, {"x": onnxruntime.OrtValue.ortvalue_from_numpy(ones(2))}, [[1, 1]]),
        (SEQUENCE, {"items": (ones(1, 2), [[2, 3], [4, 5]])}, [[1, 1], [2, 3], [4, 5]]),
        (OPTIONAL, {}, False),
        (OPTIONAL, {"x": None}, False),
        (OPTIONAL, {"x": [1.0]}, True),
        (DEFAULT, {"x": [0]}, [0, 1, 2]),
        (WORD_COUNTS, {"counts": {"dog": 2, "cat": np.float32(0.5)}}, [[0.5, 2]]),
        (CAST_MAP, {"x": {np.int64(2): 7, 1: 3.0}}, [[3, 7]]),
        (ZIP_MAP, {"x": [[0.25, 0.75]]}, [{4: 0.25, 7: 0.75}]),
    ],
)
def test_every_kind_of_input_runs(model, inputs, expected):
    (result,) = session(model).run(None, bind(model, inputs).feeds)
    assert np.asarray(result).tolist() == expected


@pytest.mark.parametrize(
    ("model", "inputs", "error", "message"),
    [
        (ADD, {"a": ones(2, 3), "bb": ones(2, 3)}, BindingNameError, "no input 'bb'; did you mean 'b'?"),
        (ADD, {"a": ones(2, 3)}, BindingNameError, "input 'b' is missing: expected float32[n, 3]"),
        (PAIRS, {"x": np.ones(2)}, BindingTypeError, "input 'x': expected dtype float32, got float64"),
        (PAIRS, {"x": np.ones(2, ">f4")}, BindingTypeError, "expected dtype float32, got >f4"),
        (PAIRS, {"x": {"a": 1}}, BindingTypeError, "expected an array for float32[n], got a value of type dict"),
        (PAIRS, {"x": None}, BindingTypeError, "got None"),
        (PAIRS, {"x": [1, None]}, BindingTypeError, "got None"),
        (PAIRS, {"x": ["1", "2"]}, BindingTypeError, "got the str '1'"),
        (PAIRS, {"x": [1e300, 0]}, BindingTypeError, "outside its range"),
        (SCALAR, {"x": 1.5}, BindingTypeError, "expected dtype int8, got the float 1.5"),
        (SCALAR, {"x": 300}, BindingTypeError, "outside its range"),
        (TEXT, {"x": np.array([1], object)}, BindingTypeError, "expected strings"),
        (TEXT, {"x": np.array([b"\xff"])}, BindingTypeError, "expected strings in UTF-8"),
        (CAST_MAP, {"x": {}}, BindingShapeError, "takes no empty map"),
        (SEQUENCE, {"items": [onnxruntime.OrtValue.ortvalue_from_numpy(ones(1, 2))]}, BindingTypeError, "no OrtValue"),
        (TEXT, {"x": ["\ud800"]}, BindingTypeError, "expected strings in UTF-8"),
        (EITHER, {"c": True, "x": ones(7)}, BindingShapeError, "n == 5 of node 'a' (Reshape)"),
        (EITHER, {"c": False, "x": ones(5)}, BindingShapeError, "the nearest sizes that work have n=7"),
        (SEQUENCE, {"items": ones(1, 2)}, BindingTypeError, "expected a list"),
        (WORD_COUNTS, {"counts": {1: 1.0}}, BindingTypeError, "expected string keys, got the int 1"),
        (CAST_MAP, {"x": {1: "a"}}, BindingTypeError, "input 'x', key 1: expected dtype float32"),
        (BATCH, {"x": [ones(4), np.ones(8)]}, BindingTypeError, "input 'x', buffer 1: expected dtype float32"),
        (PAIRS, {"x": ones(2, 2)}, BindingShapeError, "input 'x': expected rank 1, [n], got rank 2, [2, 2]"),
        (CONCAT, {**A_AND_B, "b": ones(4, 5)}, BindingShapeError, "input 'b', axis 1: expected 3, got 5"),
        (ADD, A_AND_B, BindingShapeError, "expected n = 2, got 4 in float32[4, 3]; n is 2 from axis 0 of input 'a'"),
        (ADD, {"a": [[1, 2, 3], [4]], "b": ones(2, 3)}, BindingShapeError, "uneven lengths"),
        (SEQUENCE, {"items": [ones(1, 2), ones(1, 3)]}, BindingShapeError, "axis 1: expected 2, got 3"),
        (PAIRS, {"x": ones(5)}, BindingShapeError, "requirement n % 2 == 0 of "),
        (BATCH, {"x": [ones(4)] * 4}, BindingShapeError, "4 buffers of 16 elements in all do not fill [n, 3, 2, 2]"),
        (BATCH, {"x": [bytes(5)]}, BindingShapeError, "expected whole float32 elements, got 5 bytes"),
        (IMAGE, {"x": [ones(6)] * 3}, BindingShapeError, "give all but one of h, w in `sizes`"),
    ],
)
def test_refusals(model, inputs, error, message):
    with pytest.raises(error) as caught:
        bind(model, inputs)
    assert message in str(caught.value)


@pytest.mark.skipif(int(np.__version__.partition(".")[0]) < 2, reason="StringDType came with numpy 2")
def test_numpys_own_strings():
    assert session(TEXT).run(None, bind(TEXT, {"x": np.array(["ab"], "T")}).feeds)[0].tolist() == ["ab"]


def test_a_branch_that_does_not_run_demands_nothing():
    assert bind(EITHER, {"c": True, "x": ones(5)}).output_types["y"].shape == (5,)


def test_values_are_filled_in_and_enforced():
    assert bind(EITHER, {"x": ones(5)}, values={"c": True}).feeds["c"].tolist() is True
    with pytest.raises(BindingShapeError, match=r"input 'c' holds \[false\], but `values` gives it \[true\]"):
        bind(EITHER, {"c": False, "x": ones(5)}, values={"c": True})


def test_a_binding_pickles():
    model = widening("bfloat16")
    copy = pickle.loads(pickle.dumps(bind(model, {"x": [1, 2]})))
    assert session(model).run(None, copy.feeds)[0].tolist() == [1, 2]
    copy = pickle.loads(pickle.dumps(bind(RESHAPE_LIKE, {"x": ones(2, 6), "like": ones(3)})))
    assert copy.rebind({"x": ones(2, 6), "like": ones(0)}).output_types["y"].shape == (2, 6)


def test_a_size_too_large_for_float32_gets_no_false_shape():
    model = parse("""
        g (float[n, 0] x) => (float[?, 0] y) <float k = {1001}, int64[1] zero = {0}> {
            s = Shape <end = 1> (x)  f = Cast <to = 1> (s)  p = Mul (f, k)  i = Cast <to = 7> (p)
            shape = Concat <axis = 0> (i, zero)  y = ConstantOfShape (shape)
        }""")
    assert bind(model, {"x": ones(3, 0)}).output_types["y"].shape == (3003, 0)
    feeds = {"x": ones(1_000_001, 0)}
    assert session(model).run(None, feeds)[0].shape != (1_001_001_001, 0)
    assert isinstance(bind(model, feeds).output_types["y"].shape[0], Dim)
    assert "breaks the assumption" in cross_check(model, feeds).skipped[0].reason


def test_a_given_fact_is_enforced():
    with pytest.raises(BindingShapeError, match=r"given fact n <= 1: n is 2 from axis 0 of input 'a'"):
        bind(CONCAT, A_AND_B, assume=["n <= 1"])


@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tobytes, memoryview])
def test_a_plane_for_each_channel(wrap):
    image = np.arange(18, dtype=np.float32).reshape(1, 3, 2, 3)
    binding = bind(IMAGE, {"x": [wrap(plane.ravel()) for plane in image[0]]}, sizes={"h": 2})
    assert binding.sizes == {"h": 2, "w": 3}
    assert np.array_equal(binding.feeds["x"], image)


def test_flat_buffers_settle_the_batch():
    assert bind(BATCH, {"x": [ones(4), ones(20)]}).sizes == {"n": 2}


def test_an_input_that_breaks_an_assumption_gets_its_true_shapes():
    binding = bind(RESHAPE_LIKE, {"x": ones(2, 6), "like": ones(0)})
    (real,) = session(RESHAPE_LIKE).run(None, binding.feeds)
    assert all(isinstance(dim, Dim) or dim == size for dim, size in zip(binding.output_types["y"].shape, real.shape))


def test_io_binding_writes_into_the_allocated_outputs_at_two_sizes():
    runner = session(CONCAT)
    io = runner.io_binding()
    first = bind(CONCAT, A_AND_B)
    for binding in first, first.rebind({"a": 2 * ones(5, 3), "b": ones(0, 3)}):
        outputs = binding.allocate_outputs()
        for name, feed in binding.feeds.items():
            io.bind_cpu_input(name, feed)
        for name, output in outputs.items():
            io.bind_output(name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
        runner.run_with_iobinding(io)
        assert np.array_equal(outputs["y"], np.concatenate(list(binding.feeds.values())))


def test_the_callers_output_is_kept():
    mine = ones(6, 3)
    assert bind(CONCAT, A_AND_B, {"y": mine}).allocate_outputs()["y"] is mine


@pytest.mark.parametrize("outputs", [None, {}, {"y": None}, {"y": []}, {"y": ones(0)}])
def test_an_output_left_empty_or_unbound_is_allocated(outputs):
    assert bind(CONCAT, A_AND_B, outputs).allocate_outputs()["y"].shape == (6, 3)


@pytest.mark.parametrize(
    ("outputs", "error", "message"),
    [
        ({"z": None}, BindingNameError, "no output 'z'"),
        ({"y": np.ones((6, 3))}, BindingTypeError, "output 'y': expected dtype float32"),
        ({"y": ones(3, 6).T}, BindingTypeError, "C-contiguous"),
        ({"y": [[0.0] * 3] * 6}, BindingTypeError, "an array to write"),
        ({"y": ones(5, 3)}, BindingShapeError, "output 'y', axis 0: expected . \\+ . = 6, got 5"),
    ],
)
def test_bad_outputs(outputs, error, message):
    with pytest.raises(error, match=message):
        bind(CONCAT, A_AND_B, outputs)


def test_an_output_whose_size_depends_on_data():
    binding = bind(NONZERO, {"x": ones(3)})
    assert binding.allocate_outputs() == {}
    assert binding.rebind(binding.feeds, {"y": ones(1, 3, dtype=np.int64)}).output_types["y"].shape == (1, 3)
    with pytest.raises(BindingShapeError, match="at most n"):
        binding.rebind(binding.feeds, {"y": ones(1, 4, dtype=np.int64)})


def test_a_sequence_of_maps_is_left_to_the_runtime():
    binding = bind(ZIP_MAP, {"x": ones(1, 2)}, {"y": [{4: 0.0, 7: 0.0}]})
    assert binding.allocate_outputs() == {}
    with pytest.raises(BindingTypeError, match="output 'y', element 0: expected int64 keys"):
        binding.rebind(binding.feeds, {"y": [{"4": 0.0}]})


def test_nothing_is_assumed_of_a_size_that_depends_on_data():
    proto = model("""(float[N] x, float[K] y) => (tail) <int64[1] end = {9223372036854775807}> {
        hits = NonZero(y)  count = Shape<start = 1>(hits)  start = Neg(count)  tail = Slice(x, start, end) }""")
    feeds = {"x": np.ones(5, np.float32), "y": np.zeros(3, np.float32)}
    (dim,) = bind(proto, feeds).output_types["tail"].shape
    assert dim.name or dim.evaluate(dict.fromkeys(dim.names, 0)) == 5


def test_choosing_a_branch_brings_no_unchecked_assumption():
    proto = model("""(float[N] x, float[K] y, float[M] z, bool on) => (tail) <int64[1] end = {9223372036854775807}> {
        start = If(on) <then_branch = t () => (p) { s = Shape(y)  p = Neg(s) },
                        else_branch = e () => (q) { d = MatMul(x, z)  q = Cast<to = 7>(y) }>
        tail = Slice(x, start, end) }""")
    feeds = {"x": np.ones(5, np.float32), "y": np.ones(0, np.float32), "z": np.ones(2, np.float32), "on": True}
    assert bind(proto, feeds).output_types["tail"].shape == (5,)
