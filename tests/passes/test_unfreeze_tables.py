"""A model is written for one length and unfrozen. At another it must equal the model written for that length."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from shapeutils import ShapeError, analyze, make_inputs
from shapeutils.passes import unfreeze
from tests.graphs import assert_close, model
from tests.passes.test_unfreeze import run

TABLE = np.random.default_rng(0).uniform(-1, 1, (20, 20)).astype(np.float32)


def written(text, opset=18, **arrays):
    proto = model(text, opset)
    for name, array in arrays.items():
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    analyze(proto).annotate(proto)
    return proto


def adding(constant):
    return lambda n: written(f"(float[1, {n}, 3] x) => (y) {{ y = Add (x, c) }}", c=constant(n))


def check(thawed, true):
    onnx.checker.check_model(thawed, full_check=True)
    feeds = make_inputs(true)
    assert_close(run(thawed, feeds)[0], run(true, feeds)[0], rtol=1e-5, atol=1e-6)


def reference(make):
    return lambda feeds: run(make(feeds["x"].shape[1]), feeds)


def thaw(make, **options):
    return unfreeze(make(7), inputs={"x": [1, "n", 3]}, **options)


SOURCES = {
    "gather": lambda n: ("c = Gather (t, i)", {"t": TABLE[:, :3], "i": np.arange(n)[None] + 2}),
    "slice": lambda n: ("c = Slice (t, a, b)", {"t": TABLE, "a": [0, 1], "b": [n, 4]}),
    "last rows": lambda n: ("c = Slice (t, a, b)", {"t": TABLE[:, :3], "a": [-n], "b": [99]}),
    "slice of ids": lambda n: (
        "s = Slice (i, a, b, k)  c = Gather (t, s)",
        {"t": TABLE[:, :3], "i": np.arange(20)[None], "a": [0], "b": [n], "k": [1]},
    ),
    "angles": lambda n: (
        "r = Range (a, b, d)  f = Cast <to = 1> (r)  u = Unsqueeze (f, k)  m = MatMul (w, u)  s = Sin (m)"
        "  c = Transpose (s)",
        {"a": 0, "b": n, "d": 1, "k": [0], "w": TABLE[:3, :1]},
    ),
    "einsum": lambda n: ('c = Einsum <equation = "i,j->ij"> (p, w)', {"p": np.arange(n) + 0.0, "w": TABLE[0, :3]}),
    "interpolated": lambda n: ('c = Resize <mode = "linear"> (t, "", "", s)', {"t": TABLE[:5, :3], "s": [n, 3]}),
    "pooled input": lambda n: ("m = ReduceMax (x, k)  c = Expand (m, s)", {"k": [1], "s": [1, n, 3]}),
    "tiled": lambda n: ("c = Tile (t, s)", {"t": TABLE[:1, :3], "s": [n, 1]}),
}


def computing(source, opset=18):
    def make(n):
        nodes, arrays = source(n)
        return written(f"(float[1, {n}, 3] x) => (y) {{ {nodes}  y = Add (x, c) }}", opset, **arrays)

    return make


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_that_is_in_the_file_needs_no_run(name):
    make = computing(SOURCES[name])
    thawed = thaw(make, run=False)
    for n in 1, 4, 7, 15:
        check(thawed, make(n))


@pytest.mark.parametrize("name", ["gather", "slice", "last rows"])
def test_a_whole_table_fails_after_its_last_row(name):
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        run(thaw(computing(SOURCES[name]), run=False), {"x": np.zeros((1, 21, 3), np.float32)})


def test_positions_are_counted_without_range_at_opset_9():
    make = computing(SOURCES["gather"], 9)
    check(thaw(make, run=False), make(12))
    with pytest.raises(ShapeError, match="needs opset 9"):
        thaw(computing(SOURCES["gather"], 8), run=False)


def test_first_rows_are_cut_if_a_padded_run_agrees():
    make = adding(lambda n: TABLE[:n, :3])
    thawed = thaw(make)
    check(thawed, make(4))
    assert [*map(str, analyze(thawed).requirements)] == ["n <= 7"]
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        run(thawed, make_inputs(make(8)))
    with pytest.raises(ShapeError, match=r"axis 0 of 'c'.*first rows of a table.*reference="):
        thaw(make, run=False)


def test_a_table_is_not_cut_where_the_padding_matters():
    frozen = written("(float[1, 7, 3] x) => (y) { a = Add (x, c)  y = Softmax <axis = 1> (a) }", c=TABLE[:7, :3])
    with pytest.raises(ShapeError, match="first rows of a table"):
        unfreeze(frozen, inputs={"x": [1, "n", 3]})


def test_the_table_of_an_image_is_not_cut():
    frozen = written("(float[1, 1, 7, 3] x) => (y) { y = Add (x, c) }", c=TABLE[:7, :3])
    with pytest.raises(ShapeError, match="first rows of a table"):
        unfreeze(frozen, inputs={"x": [1, 1, "h", 3]})


def test_a_causal_mask_and_a_looked_up_one_follow_both_dims():
    def make(n, batch=1):
        return written(
            f"""(float[{batch}, {n}, 3] x, bool[{batch}, {n}] mask) => (y) {{
                seen = GatherND (mask, places)  both = And (seen, causal)  full = Expand (both, square)
                bias = Where (full, zero, low)  t = Transpose <perm = [0, 2, 1]> (x)  scores = MatMul (x, t)
                biased = Add (scores, bias)  weights = Softmax (biased)  y = MatMul (weights, x) }}""",
            places=np.moveaxis(np.mgrid[:batch, :n], 0, -1)[:, None],
            causal=np.tri(n, dtype=bool),
            square=[batch, n, n],
            zero=0.0,
            low=-1e9,
        )

    check(unfreeze(make(7), inputs={"x": ["batch", "n", 3], "mask": ["batch", "n"]}), make(5, 3))


def test_rotary_angles_go_on_beyond_the_old_length():
    make = adding(lambda n: np.outer(np.arange(n), np.float32([1, 0.1, 0.01])))
    check(thaw(make), make(30))


FITTED = {
    "ends": adding(lambda n: np.linspace(0, 1, n)[:, None]),
    "whole steps": adding(lambda n: np.linspace(0, 60, n)[:, None]),
    "share": adding(lambda n: np.arange(n)[:, None] / n),
    "centres": adding(lambda n: (np.arange(n)[:, None] + 0.5) / n),
    "fixed fraction": adding(lambda n: np.arange(n)[:, None] / 7),
    "countdown": adding(lambda n: np.arange(n)[::-1, None] + 0.0),
    "centred": adding(lambda n: np.arange(n)[:, None] - (n - 1) / 2),
    "divided": computing(lambda n: ("c = Div (p, d)", {"p": np.arange(n)[:, None] + 0.0, "d": float(n)})),
    "end of a table": computing(lambda n: ("c = Slice (t, a, b)", {"t": TABLE[:, :3], "a": [20 - n], "b": [20]})),
}


@pytest.mark.parametrize("name", FITTED)
def test_what_the_old_size_explains_needs_a_reference(name):
    make = FITTED[name]
    with pytest.raises(ShapeError, match="reference="):
        thaw(make)
    thawed = thaw(make, reference=reference(make))
    for n in 1, 5, 17:
        check(thawed, make(n))


@pytest.mark.parametrize("constant", [np.hanning, lambda n: np.full(n, 1 / n)])
def test_weights_that_were_made_for_the_length_are_refused(constant):
    make = adding(lambda n: constant(n)[:, None])
    for options in {}, {"reference": reference(make)}:
        with pytest.raises(ShapeError, match="fits 7 alone"):
            thaw(make, **options)


def test_a_value_may_not_keep_its_old_length_for_another_reader():
    nodes = "s = ReduceSum (w)  m = Mul (x, w)  y = Div (m, s)"
    frozen = written(f"(float[1, 7, 3] x) => (y) {{ {nodes} }}", w=np.arange(7.0)[:, None])
    with pytest.raises(ShapeError, match=r"'s' \(ReduceSum\): axis 0 of 'w' became n for another node"):
        unfreeze(frozen, inputs={"x": [1, "n", 3]})


def test_the_flattened_grids_of_two_levels_go_on():
    def make(h, w):
        grids = [np.mgrid[: h // k, : w // k][::-1].reshape(2, -1) + 0.5 for k in (2, 4)]
        return written(
            f"""(float[1, 2, {h}, {w}] x) => (y) {{
                a = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
                b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
                fa = Reshape (a, flat)  fb = Reshape (b, flat)  cells = Concat <axis = 2> (fa, fb)
                moved = Add (cells, anchors)  y = Mul (moved, strides) }}""",
            flat=[1, 2, -1],
            anchors=np.concatenate(grids, 1),
            strides=np.repeat([2.0, 4.0], [grid.shape[1] for grid in grids]),
        )

    check(unfreeze(make(24, 24), inputs={"x": [1, 2, "h", "w"]}, run=False), make(12, 40))


def test_a_zero_state_of_several_rows_is_repeated():
    def make(n):
        nodes = "state = Expand (zeros, to)  y = Concat <axis = 1> (state, x)"
        return written(f"(float[{n}, 3] x) => (y) {{ {nodes} }}", zeros=np.zeros((n, 100)), to=[n, 100])

    check(unfreeze(make(4), inputs={"x": ["batch", 3]}), make(3))


def test_a_grid_in_an_external_file_is_read_if_it_is_there(tmp_path):
    make, path = adding(lambda n: np.arange(n)[:, None] + np.zeros(3)), tmp_path / "frozen.onnx"
    onnx.save(make(400), path, save_as_external_data=True, location="weights", size_threshold=0)
    check(unfreeze(path, inputs={"x": [1, "n", 3]}, run=False), make(9))
    (tmp_path / "weights").unlink()
    with pytest.raises(ShapeError, match="its entries cannot be read"):
        unfreeze(path, inputs={"x": [1, "n", 3]}, run=False)
