"""No shape is written that would change what onnxruntime does with a model."""

import numpy as np
import onnxruntime
import pytest

from shapeutils import ShapeError, analyze, infer_shapes
from shapeutils.passes import fold_sizes
from tests.graphs import model
from tests.onnx.annotations.written import FUNCTION, declared, in_functions, ones, run


@pytest.mark.parametrize("options", [{"inputs": {"x": [5, 3]}}, {"sizes": {"N": 5}}])
def test_new_input_shapes_outdate_the_shapes_that_depend_on_them(options):
    proto = model("""(float[N, 3] x, float[2] other) => (float[N, 3] r, float[2] s) <float[N, 3] a> {
        n = Neg(x)  a = custom.Odd(n)  r = Relu(a)  s = custom.Odd(other) }""")
    assert [str(type_) for type_ in analyze(proto, **options).outputs.values()] == ["float32[...]", "float32[2]"]
    types = declared(infer_shapes(proto, **options).graph)
    assert (types["a"], types["r"], types["s"]) == ("FLOAT", "FLOAT, ?x?", "FLOAT, 2")


def test_a_branch_that_cannot_run_still_loads():
    proto = model("""(float[N, 2, 3] x, bool c) => (r) <float[3, 1] w = {1, 2, 3}> {
        shape = Shape(x)  first = Constant<value_ints = [0]>()  n = Gather(shape, first)
        rest = Constant<value_ints = [-1]>()  to = Concat<axis = 0>(n, rest)  flat = Reshape(x, to)  a = Relu(flat)
        r = If(c) <then_branch = t () => (p) { p = MatMul(a, w) }, else_branch = e () => (q) { q = Neg(a) }> }""")
    annotated = infer_shapes(proto)
    assert declared(annotated.graph)["r"] == "FLOAT, Nx6"
    assert [run(m, x=ones(4, 2, 3), c=np.array(False))[0].shape for m in (proto, annotated)] == [(4, 6)] * 2


def test_an_old_if_does_not_take_the_size_of_one_branch_for_both():
    text = """(float[N] x, bool c) => (int64[1] r) <int64[1] three = {3}> {
        shape = Shape(x)  zero = Sub(shape, shape)  to = Add(zero, three)  a = ConstantOfShape(to)
        y = If(c) <then_branch = t () => (float[?] p) { p = Neg(x) }, else_branch = e () => (float[?] q) { q = Neg(a) }>
        r = Shape(y) }"""
    proto = model(text, opset=10)
    assert [run(m, x=ones(5), c=np.array(True))[0].item() for m in (proto, infer_shapes(proto))] == [5, 5]


@in_functions
def test_a_call_that_is_not_followed_leaves_its_function_without_shapes():
    proto = model(f"""(float[2] x, float[3] y) => (r, s) {{ r = custom.Outer(x)
        s = custom.Run() <body = g () => (p) {{ p = custom.Outer(y) }}> }}
        {FUNCTION} Outer (a) => (d) {{ d = custom.Inner(a) }}
        {FUNCTION} Inner (a) => (d) <float[2] b> {{ b = Neg(a)  d = Abs(b) }}""")
    assert [declared(function) for function in infer_shapes(proto).functions] == [{}, {"b": "FLOAT"}]


def test_the_shapes_before_a_pool_without_channels_are_withheld():
    proto = model("""(float[N, 1, 4, 4] x) => (y) <int64[1] one = {1}, int64[1] zero = {0}> {
        size = Shape <end = 1> (x)  start = Max (size, one)  none = Slice (x, start, zero, one)
        y = MaxPool <kernel_shape = [1, 1]> (none) }""")
    written = infer_shapes(proto)
    assert str(analyze(proto)["none"]) == "float32[N, 0, 4, 4]"
    assert declared(written.graph)["none"] == "FLOAT"
    onnxruntime.InferenceSession(written.SerializeToString())


def test_the_shapes_that_decide_an_if_within_an_if_are_withheld():
    proto = model("""(float[N, M] x) => (y) <int64[2] to = {1, -1}, int64 zero = {0}, int64 two = {2}> {
        count = Shape (x)  ones = Div (count, count)  target = Mul (to, ones)  row = Reshape (x, target)
        shape = Shape (row)  rows = Gather (shape, zero)  c = Less (rows, two)
        y = If (c) <else_branch = e () => (q) { q = Abs (x) }, then_branch = t () => (p) {
            u = If (c) <then_branch = tt () => (a) { a = Neg (x) }, else_branch = te () => (b) { b = Abs (x) }>
            left = Relu (u)  right = Neg (u)  p = Add (left, right) }> }""")
    written = infer_shapes(proto)
    assert declared(written.graph)["row"] == "FLOAT"
    session = onnxruntime.InferenceSession(written.SerializeToString())
    assert session.run(None, {"x": np.ones((2, 3), np.float32)})[0].shape == (2, 3)


@pytest.mark.parametrize(("sizes", "scales"), [("given", '""'), ("squeezed", '""'), ("given", "none")])
def test_a_resize_to_sizes_of_an_open_length_still_loads(sizes, scales):
    """Before opset 16, the runtime does not know the rank of a GreaterOrEqual."""
    proto = model(
        f"""(float[N, 3] x, int64[K] given, int64[A, B] rows, float[S] none) => (y) {{
        mask = GreaterOrEqual (x, x)  image = Cast <to = 1> (mask)  squeezed = Squeeze (rows)
        y = Resize (image, "", {scales}, {sizes}) }}""",
        opset=13,
    )
    feeds = {"x": ones(2, 3), "given": np.array([4, 5]), "rows": np.array([[4, 5]]), "none": ones(0)}
    assert run(proto, **feeds)[0].shape == run(infer_shapes(proto), **feeds)[0].shape == (4, 5)


@pytest.mark.parametrize(("reader", "written"), [("Cast <to = 7>", "FLOAT"), ("Not", "FLOAT, 2")])
def test_a_size_is_withheld_that_the_runtime_would_follow_through_a_bool(reader, written):
    proto = model(f"(float[2] x) => (y) {{ a = Neg (x)  n = Shape (a)  c = Cast <to = 9> (n)  y = {reader} (c) }}")
    assert declared(infer_shapes(proto).graph)["a"] == written


def test_nor_is_the_shape_of_a_branch_output_completed_for_which_the_runtime_would_allocate_no_row():
    proto = model("""(float[N] x, bool c) => (y) { n = Size (x)  none = Sub (n, n)  y = If (c) <
        then_branch = t () => (int64[] p) { p = NonZero (none) }, else_branch = e () => (int64[] q) { q = Shape (x) }>
    }""")
    assert run(infer_shapes(proto), x=ones(2), c=np.array(True))[0].shape == (1, 0)


def test_a_literal_zero_beside_one_computed_element_does_not_fail_an_empty_tensor_unannounced():
    proto = model(
        """(float[N, K] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
        mask = GreaterOrEqual (x, x)  shape = Shape (mask)  last = Slice (shape, one, two)
        target = Concat <axis = 0> (zero, last)  y = Reshape (x, target) }""",
        opset=13,
    )
    assert [*map(str, analyze(proto).assumptions)] == ["N >= 1"]
    assert run(infer_shapes(proto, assume_nonempty=False), x=ones(0, 2))[0].shape == (0, 2)


def test_no_shape_reaches_the_scan_output_of_no_trips_through_an_equal_node():
    proto = model("""(int64 trips, int64[1] start) => (last, scan) { last, scan = Loop (trips, "", start) <
        body = b (int64 i, bool go, int64[] s) => (bool[] on, int64[] next, float[] row) {
            on = Identity (go)  a = Cast <to = 1> (s)  twin = Cast <to = 1> (s)
            row = Neg (a)  next = Cast <to = 7> (twin) }> }""")
    written, feeds = infer_shapes(proto, assume_nonempty=False), {"trips": np.array(0), "start": np.array([1])}
    assert run(written, **feeds)[1].shape == run(proto, **feeds)[1].shape


def test_the_shapes_before_a_pool_that_the_runtime_miscounts_are_withheld():
    proto = model(
        """(float[1, 1, N] x, float[7] row) => (y) <float[2] w = {2, 3}> {
        end = Shape (row)  all = Shape (x)  ones = Div (all, all)  to = Mul (ones, end)  big = Expand (x, to)
        p = AveragePool <ceil_mode = 1, kernel_shape = [2], strides = [4], auto_pad = "VALID"> (big)
        y = MatMul (p, w) }""",
        opset=10,
    )
    session = onnxruntime.InferenceSession(infer_shapes(proto).SerializeToString())
    assert session.run(None, {"x": np.ones((1, 1, 7), np.float32), "row": np.ones(7, np.float32)})[0].shape == (7, 7)


def test_a_sequence_of_items_that_do_not_fit_keeps_its_shape():
    proto = model("""(float[2, 3, N] a, float[2, 4, N] b) => (y) {
        both = SequenceConstruct (a, b)  y = ConcatFromSequence <axis = 0> (both) }""")
    (both,) = infer_shapes(proto).graph.value_info
    assert len(both.type.sequence_type.elem_type.tensor_type.shape.dim) == 3


@pytest.mark.parametrize(("output", "inner"), [("float[?]", ""), ("float[]", "<float[?] flat>")])
def test_the_declared_shape_stays_that_a_scan_of_unknown_rank_has_after_no_trips(output, inner):
    proto = model(f"""(float[N, K] x, int64 trips) => (scan) {{ scan = Loop (trips, "") <
        body = b (int64 i, bool go) => (bool on, {output} row) {inner} {{
            on = Identity (go)  flat = Squeeze (x)  row = Neg (flat) }}> }}""")
    feeds = {"x": ones(1, 3), "trips": np.array(0)}
    assert run(infer_shapes(proto), **feeds)[0].shape == run(proto, **feeds)[0].shape == (0, 0)


CEILED = "MaxPool <kernel_shape = [1], strides = [3], ceil_mode = 1>"


def after_fixing_the_input(node, reader):
    proto = model(f"""(float[1, 1, N] x) => (y) <float[1] one = {{1}}> {{ p = {node}  y = {reader} (p) }}
        {FUNCTION} Pool (a) => (b) {{ b = {CEILED} (a) }}""")
    return run(infer_shapes(proto, sizes={"N": 3}), x=ones(1, 1, 3))[0], run(proto, x=ones(1, 1, 3))[0]


@pytest.mark.parametrize(
    "node",
    ["custom.Pool (x)", "PRelu (one, x)", 'MaxPool <kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER"> (x)'],
)
def test_input_sizes_are_refused_with_which_the_runtime_would_fold_a_wrong_shape(node):
    with pytest.raises(ShapeError, match=r"'x' cannot be written as float32\[1, 1, 3\].*(MaxPool|PRelu)"):
        after_fixing_the_input(node, "Shape")
    np.testing.assert_array_equal(*after_fixing_the_input(node, "Neg"), strict=True)


OLD_IF = """(float[5, N] x {}) => (float[?] y) <float nought = {{0}}, int64[1] one = {{1}}, float[1] w = {{0}}> {{ {}
    z = If (c) <then_branch = a () => (float[] p) {{ p = Neg (x) }}, else_branch = b () => (float[] q) {{
        dims = Shape (x)  row = Cast <to = 1> (dims)
        q = ai.onnx.ml.SVMRegressor <coefficients = [0.5, 0.5], kernel_params = [1.0, 0.0, 2.0], rho = [0.0]> (row) }}>
    shape = Shape (z)  times = Gather (shape, one)  y = Tile (w, times) }}"""


@pytest.mark.parametrize("rewrite", [infer_shapes, fold_sizes])
def test_input_sizes_are_refused_that_the_runtime_would_take_for_those_of_an_old_if(rewrite):
    with pytest.raises(ShapeError, match=r"'x' cannot be written as float32\[5, 2\].*If"):
        rewrite(model(OLD_IF.format(", bool c", ""), 9), sizes={"N": 2})


def test_folding_takes_those_sizes_where_they_decide_the_if():
    proto = model(OLD_IF.format("", "count = Size (x)  real = Cast <to = 1> (count)  c = Less (real, nought)"), 9)
    assert run(fold_sizes(proto, sizes={"N": 2}), x=ones(5, 2))[0].shape == (1,)


def test_they_are_written_where_the_true_shape_corrects_the_runtime():
    np.testing.assert_array_equal(*after_fixing_the_input(f"{CEILED} (x)", "Shape"), strict=True)


def test_a_node_without_the_fault_keeps_its_shapes_beside_one_that_has_it():
    proto = model("""(float[1] x, float[N] other) => (y, z) <int64[1] zero = {0}, int64[1] one = {1}> {
        a = Neg (x)  y = Expand (a, zero)  b = Neg (other)  z = Expand (b, one) }""")
    types = declared(infer_shapes(proto).graph)
    assert (types["a"], types["b"]) == ("FLOAT", "FLOAT, N")


def test_a_branch_does_not_give_an_ambiguous_size_another_number_than_the_runtime_infers():
    proto = model(
        """(float[N, 2] x, float[1, 1, 1] w) => (r) {
        pooled = LpPool<kernel_shape = [2], strides = [2]>(w)
        length = Shape<start = 2>(pooled)  count = Size(x)  same = Equal(count, length)
        r = If(same) <then_branch = t () => (p) {
            a, p = Scan<num_scan_inputs = 1,
                body = b (s, row) => (s2, out) { s2 = Identity(s) out = Neg(row) }>(pooled, x)
        }, else_branch = e () => (q) { q = Neg(x) }> }""",
        17,
    )
    assert run(infer_shapes(proto, sizes={"N": 1}), x=ones(1, 2), w=ones(1, 1, 1))[0].shape == (1, 2)
