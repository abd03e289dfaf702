"""No shape is written that would change what onnxruntime does with a model."""

import numpy as np
import onnxruntime
import pytest

from shapeutils import ShapeError, analyze, infer_shapes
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


def test_an_old_if_whose_branches_differ_still_loads():
    text = """(float[N] x, bool c) => (float[?] r) <int64[1] two = {2}> {
        shape = Shape(x)  zero = Sub(shape, shape)  to = Add(zero, two)  a = Reshape(x, to)
        r = If(c) <then_branch = t () => (float[?] p) { p = Neg(a) },
            else_branch = e () => (float[?] q) { q = Concat<axis = 0>(a, a) }> }"""
    proto = model(text, opset=10)
    assert [run(m, x=ones(2), c=np.array(False))[0].shape for m in (proto, infer_shapes(proto))] == [(4,)] * 2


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


def test_the_shapes_before_a_squeeze_with_empty_axes_are_withheld():
    proto = model(
        """(float[N, 3] x) => (y) <int64[2] to = {1, -1}> {
        count = Shape (x)  hidden = Div (count, count)  target = Mul (to, hidden)  row = Reshape (x, target)
        flat = Squeeze <axes: ints = []> (row)  line = Unsqueeze <axes = [0, 1]> (flat)
        y = AveragePool <kernel_shape = [1]> (line) }""",
        opset=10,
    )
    session = onnxruntime.InferenceSession(infer_shapes(proto).SerializeToString())
    assert session.run(None, {"x": np.ones((2, 3), np.float32)})[0].shape == (1, 1, 6)


def test_the_shapes_before_a_pool_without_channels_are_withheld():
    proto = model("""(float[N, 1, 4, 4] x) => (y) <int64[1] one = {1}, int64[1] zero = {0}> {
        size = Shape <end = 1> (x)  start = Max (size, one)  none = Slice (x, start, zero, one)
        y = MaxPool <kernel_shape = [1, 1]> (none) }""")
    written = infer_shapes(proto)
    assert str(analyze(proto)["none"]) == "float32[N, 0, 4, 4]"
    assert declared(written.graph)["none"] == "FLOAT"
    onnxruntime.InferenceSession(written.SerializeToString())


def test_the_shapes_around_a_ceiled_pool_in_the_subgraph_of_a_function_are_withheld():
    """onnx counts two windows here, and the kernel one."""
    proto = model(
        f"""(float[N, M, K] x, bool c) => (y) <int64[3] to = {{1, 1, 3}}> {{
            count = Shape (x)  ones = Div (count, count)  target = Mul (to, ones)  row = Reshape (x, target)
            y = custom.F(row, c) }}
        {FUNCTION.replace("21", "13")} F (a, c) => (b) {{ b = If(c) <
            then_branch = t () => (p) {{ p = MaxPool <kernel_shape = [1], strides = [3], ceil_mode = 1> (a) }},
            else_branch = e () => (q) {{ q = GlobalMaxPool (a) }}> }}""",
        opset=13,
    )
    session = onnxruntime.InferenceSession(infer_shapes(proto).SerializeToString())
    assert session.run(None, {"x": np.ones((1, 1, 3), np.float32), "c": np.array(True)})[0].shape == (1, 1, 1)


@pytest.mark.parametrize(
    ("node", "size"),
    [
        ("ConvTranspose <output_shape = [1]> (a, k)", 7),
        ('ConvTranspose <auto_pad = "SAME_LOWER", strides = [2], output_padding = [1]> (a, k)', 2),
        ('Conv <auto_pad = "SAME_UPPER", strides = [3]> (a, k)', 0),
        ('MaxPool <auto_pad = "SAME_LOWER", kernel_shape = [2], strides = [4], ceil_mode = 1> (a)', 4),
        ('LpPool <auto_pad = "SAME_LOWER", kernel_shape = [1], strides = [2]> (a)', 0),
    ],
)
def test_the_shapes_around_miscounted_windows_in_the_subgraph_of_a_function_are_withheld(node, size):
    proto = model(f"""(float[N, 1, {size}] x, float[1, 1, 2] w, bool c) => (y) {{ y = custom.F(x, w, c) }}
        {FUNCTION} F (a, k, c) => (b) {{ b = If(c) <
            then_branch = t () => (p) {{ p = {node} }}, else_branch = e () => (q) {{ q = {node} }}> }}""")
    written = infer_shapes(proto)
    assert declared(written.functions[0].node[0].attribute[0].g)["p"] == "FLOAT"
    onnxruntime.InferenceSession(written.SerializeToString())


def test_the_shapes_before_a_loss_with_too_few_labels_are_withheld():
    proto = model(
        """(float[3, 2] x, int64[2] labels) => (y) {
        mask = GreaterOrEqual (x, x)  scores = Cast <to = 1> (mask)
        y = NegativeLogLikelihoodLoss (scores, labels) }""",
        opset=13,
    )
    assert run(infer_shapes(proto), x=ones(3, 2), labels=np.array([0, 1]))[0] == -1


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


def test_the_shapes_before_a_target_with_a_minus_one_and_a_kept_zero_are_withheld():
    proto = model("""(float[N, 0] x) => (y) <int64[1] rest = {-1}> {
        hits = NonZero (x)  none = Shape <start = 1> (hits)  target = Concat <axis = 0> (rest, none)
        y = Reshape <allowzero = 1> (hits, target) }""")
    assert run(infer_shapes(proto), x=ones(3, 0))[0].shape == run(proto, x=ones(3, 0))[0].shape


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ((1,), "none = Expand (hidden, zero)  y = Neg (none)"),
        ((1, 2), "wide = PRelu (hidden, square)  flat = Squeeze (wide)  dims = Shape (flat)  y = Neg (dims)"),
        ((2,), "back = Slice (hidden, minus, endless, zero, minus)  y = Shape (back)"),
        ((1,), "n = Shape (hidden)  none = Div (n, three)  y = Mul (none, three)"),
    ],
)
def test_the_shapes_are_withheld_with_which_the_runtime_would_compute_another_result(shape, nodes):
    """Before opset 16, the runtime does not know the rank of a GreaterOrEqual."""
    proto = model(
        f"""(float{list(shape)} x, float[S, 2] square, int64[1] three) => (y)
        <int64[1] zero = {{0}}, int64[1] minus = {{-1}}, int64[1] endless = {{2147483647}}> {{
        mask = GreaterOrEqual (x, x)  hidden = Cast <to = 1> (mask)  {nodes} }}""",
        opset=13,
    )
    feeds = {"x": ones(*shape), "square": ones(2, 2), "three": np.array([3])}
    np.testing.assert_array_equal(run(infer_shapes(proto), **feeds)[0], run(proto, **feeds)[0], strict=True)


def test_no_shape_is_completed_around_the_rows_that_the_runtime_infers_for_the_indices_of_a_scalar():
    """It infers no row, and its kernel gives one. The Reshape proves that there is one column."""
    proto = model("""(float x) => (y, single) <int64[1] zero = {0}, int64[0] none = {}> {
        hits = NonZero (x)  real = Cast <to = 1> (hits)  dims = Shape (real)  y = Neg (dims)
        row = ReduceSum <keepdims = 0> (real, zero)  single = Reshape (row, none) }""")
    assert run(infer_shapes(proto), x=ones())[0].tolist() == run(proto, x=ones())[0].tolist() == [-1, -1]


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


def test_the_shapes_before_a_window_of_length_zero_are_withheld():
    proto = model("""(float[N] x) => (y) <int64[1] zero = {0}> {
        end = Shape (x)  none = Slice (x, end, zero)  length = Size (none)  y = HannWindow (length) }""")
    session = onnxruntime.InferenceSession(infer_shapes(proto).SerializeToString())
    assert session.run(None, {"x": np.ones(3, np.float32)})[0].shape == (0,)


def test_so_are_those_whose_zero_only_a_later_node_proves():
    proto = model("""(float[N] x, float[3, 0] w) => (y, z) <int64 zero = {0}> {
        a = Neg (x)  dims = Shape (a)  length = Gather (dims, zero)  y = HannWindow (length)  z = MatMul (w, a) }""")
    assert run(infer_shapes(proto), x=ones(0), w=ones(3, 0))[0].shape == (0,)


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


def test_the_shapes_before_a_concat_whose_empty_operand_does_not_fit_are_withheld():
    proto = model("""(float[N, 3] x, float[M, 2] other) => (y) <int64[1] zero = {0}> {
        end = Shape <end = 1> (other)  axes = Sub (end, end)  none = Slice (other, end, zero, axes)
        y = Concat <axis = 0> (x, none) }""")
    session = onnxruntime.InferenceSession(infer_shapes(proto).SerializeToString())
    feeds = {"x": np.ones((2, 3), np.float32), "other": np.ones((4, 2), np.float32)}
    assert session.run(None, feeds)[0].shape == (2, 3)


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


def test_they_are_written_where_the_true_shape_corrects_the_runtime():
    np.testing.assert_array_equal(*after_fixing_the_input(f"{CEILED} (x)", "Shape"), strict=True)
