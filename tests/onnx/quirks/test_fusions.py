"""The Reshapes that onnxruntime's optimiser breaks once it has shapes."""

import pickle

import numpy as np
import pytest

from shapeutils import ShapeTracker, analyze, infer_shapes
from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION, declared, ones, run

CONSTANTS = "<int64 i0 = {0}, int64 i1 = {1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}>"
# The runtime infers no size of `hidden` by itself.
HIDDEN = "dims = Shape (x)  same = Abs (dims)  hidden = Reshape (x, same)  wide = Concat <axis = 1> (hidden, hidden)"
ROWS = "n = Gather (dims, i0)  rows = Unsqueeze (n, zero)"
COLUMNS = "k = Gather (dims, i1)  twice = Add (k, k)  columns = Unsqueeze (twice, zero)"
RESHAPE = "to = Concat <axis = 0> (rows, columns)  y = Reshape (wide, to)"


def reshaping(nodes, functions=""):
    return model(f"(float[N, K] x, bool c) => (y) {CONSTANTS} {{ {HIDDEN}  {nodes} }} {functions}")


def shape_at_no_rows(proto):
    return run(proto, x=ones(0, 3), c=np.array(True))[0].shape


FUSED = {
    "plain": reshaping(f"{ROWS}  {COLUMNS}  {RESHAPE}"),
    "through copies": reshaping(
        f"n = Gather (dims, i0)  m = Cast <to = 7> (n)  rows = Unsqueeze (m, zero)  {COLUMNS}  {RESHAPE}"
    ),
    "in a branch": reshaping(f"""y = If (c) <else_branch = e () => (q) {{ q = Neg (wide) }},
        then_branch = t () => (p) {{ {ROWS}  {COLUMNS}  to = Concat <axis = 0> (rows, columns)
            p = Reshape (wide, to) }}>"""),
    "in a function": reshaping(
        f"{ROWS}  {COLUMNS}  y = custom.F (wide, rows, columns)",
        f"{FUNCTION} F (wide, rows, columns) => (y) {{ {RESHAPE} }}",
    ),
}


@pytest.mark.parametrize("form", FUSED)
def test_a_dim_that_a_fused_target_copies_is_assumed_not_to_be_zero(form):
    assert [*map(str, analyze(FUSED[form]).assumptions)] == ["N >= 1"]
    assert declared(infer_shapes(FUSED[form]).graph)["wide"] == "FLOAT, Nx2*K"


@pytest.mark.parametrize("form", FUSED)
def test_without_that_assumption_the_annotated_model_takes_an_empty_tensor(form):
    assert not analyze(FUSED[form], assume_nonempty=False).assumptions
    annotated = infer_shapes(FUSED[form], assume_nonempty=False)
    assert shape_at_no_rows(annotated) == shape_at_no_rows(FUSED[form]) == (0, 6)


def test_a_tracker_and_a_pickled_analysis_list_the_assumption_too():
    for analysis in ShapeTracker(FUSED["plain"]), pickle.loads(pickle.dumps(analyze(FUSED["plain"]))):
        assert [*map(str, analysis.assumptions)] == ["N >= 1"]


@pytest.mark.parametrize(
    "nodes",
    [
        f"rows = Slice (dims, zero, one)  {COLUMNS}  {RESHAPE}",
        f"{ROWS}  {COLUMNS}  {RESHAPE.replace('Reshape', 'Reshape <allowzero = 1>')}",
        f"{ROWS}  own = Shape (wide)  k = Gather (own, i1)  columns = Unsqueeze (k, zero)  {RESHAPE}",
    ],
)
def test_a_target_that_gets_no_minus_one_costs_no_assumption_and_no_shape(nodes):
    proto = reshaping(nodes)
    annotated = infer_shapes(proto, assume_nonempty=False)
    assert not analyze(proto).assumptions
    assert declared(annotated.graph)["wide"] == "FLOAT, Nx2*K"
    assert shape_at_no_rows(annotated) == (0, 6)


@pytest.mark.parametrize(
    "nodes",
    [
        "to = Reshape (four, line)  z = Reshape (top, to)",
        "flat = Reshape (four, line)  to = Identity (flat)  z = Reshape (top, to)",
        "grid = Reshape (four, square)  to = Squeeze (grid, zero)  z = Reshape (top, to)",
        "none = Sub (four, four)  axes = Reshape (none, line)  z = Unsqueeze (top, axes)",
    ],
)
def test_a_node_is_not_merged_with_the_reshape_that_makes_its_target(nodes):
    proto = model(f"""(float[N, 4] x) => (y) <int64[1] line = {{-1}}, int64[2] square = {{1, 1}},
        int64[1] zero = {{0}}, int64 second = {{1}}> {{
        dims = Shape (x)  size = Gather (dims, second)  four = Abs (size)  top = ReduceMax <keepdims = 0> (x, zero)
        {nodes}  y = Identity (z) }}""")
    annotated = infer_shapes(proto)
    assert run(annotated, x=ones(2, 4))[0].shape == run(proto, x=ones(2, 4))[0].shape
    assert declared(annotated.graph)["top"] == "FLOAT, 4"


def test_a_reshaped_target_that_the_runtime_folds_costs_no_shape():
    proto = model("""(float[2, 2] x) => (y) <int64[1] line = {-1}> {
        dims = Shape (x)  count = ReduceProd (dims)  to = Reshape (count, line)  y = Reshape (x, to) }""")
    annotated = infer_shapes(proto)
    assert declared(annotated.graph)["y"] == "FLOAT, 4"
    assert run(annotated, x=ones(2, 2))[0].shape == (4,)
