import random

import onnx
import pytest

from shapeutils import DType, ShapeError, cost, make_inputs, parse_dim
from shapeutils.onnx.dtypes import byte_size
from shapeutils.passes import LongFormula
from shapeutils.passes._cost.counting import bits
from shapeutils.passes._cost.formulas import span


def parsed(graph, opset=17):
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> g {graph}")


@pytest.mark.parametrize(
    ("inputs", "node", "macs"),
    [
        ("float[n,4,h] x, float[6,2,3] w", "Conv <group=2, strides=[2], pads=[1,1]> (x, w)", "36*n*((h + 1)//2)"),
        ("float[n,4,h] x, float[4,5,3] w", "ConvTranspose <group=2, strides=[2]> (x, w)", "60*n*h"),
        ("float[b,1,n,4] x, float[3,4,5] w", "MatMul (x, w)", "60*b*n"),
        ("float[n] x", "MatMul (x, x)", "n"),
        ("float[4,n] x, float[5,4] w", "Gemm <transA=1, transB=1> (x, w)", "20*n"),
        ("float[4,b,n] x, float[b,4,5] w", "com.microsoft.FusedMatMul <transA=1, transBatchA=1> (x, w)", "20*b*n"),
        ("float[b,n,4] x, float[1,4,5] w", 'Einsum <equation="...ij,...jk"> (x, w)', "20*b*n"),
        ("float[n,4] x, float[4,5] w, float[5,2] v", 'Einsum <equation="ij,jk,kl->il"> (x, w, v)', "30*n"),
        ("float[n,4] x", 'Einsum <equation="ij->j"> (x)', "0"),
        ("float[t,b,3] x, float[1,8,3] w, float[1,8,2] r", "LSTM <hidden_size=2> (x, w, r)", "40*b*t"),
        ("float[b,s,8] x, float[8,24] w, float[24] c", "com.microsoft.Attention <num_heads=2> (x, w, c)",
         "192*b*s + 16*b*s*s"),
        ("float[b,s,8] q, float[b,t,8] k, float[b,t,4] v", "com.microsoft.MultiHeadAttention <num_heads=2> (q, k, v)",
         "12*b*s*t"),
    ],
)  # fmt: skip
def test_operators(inputs, node, macs):
    found = cost(parsed(f"({inputs}) => (float[] y) {{ y = {node} }}"))
    assert (found.macs, found.uncounted, found.bounded) == (parse_dim(macs), {}, {})


def test_nested_functions_with_attributes():
    model = parsed("""(float[4,n] x, float[4,5] w) => (float[] y, float[] z) {
            y = local.outer <t=1> (x, w)  z = local.outer <t=1> (w, w) }
        <domain: "local", opset_import: ["": 17, "local": 1]> outer <t> (a, b) => (c) {
            m = local.inner <u: int = @t> (a, b)  c = Relu (m) }
        <domain: "local", opset_import: ["": 17]> inner <u> (a, b) => (c) { c = Gemm <transA: int = @u> (a, b) }""")
    before = model.SerializeToString()
    found = cost(model)
    assert found.macs == parse_dim("20*n + 100")
    assert [node.op for node in found.nodes] == ["Gemm", "Relu"] * 2
    assert model.SerializeToString() == before


def test_a_recursive_function_is_named():
    model = parsed("""(float[n] x) => (float[] y) { y = local.f (x) }
        <domain: "local", opset_import: ["local": 1]> f (a) => (b) { b = local.f (a) }""")
    assert list(cost(model).uncounted) == ["y"]


def test_the_dearer_branch():
    model = parsed("""(bool c, float[n,4] x, float[4,4] w) => (float[] y) { y = If (c) <
        then_branch = a () => (float[] r) { r = MatMul (x, w) },
        else_branch = b () => (float[] r) { t = Transpose (x)  r = MatMul (x, t) }> }""")
    found = cost(model)
    assert [found.macs.evaluate({"n": n}) for n in (2, 10)] == [32, 400]
    assert list(found.bounded) == ["y"]
    assert found.peak_bytes({"n": 10}) == 1 + 160 + 64 + 160 + 400
    assert cost(model, values={"c": True}).macs == parse_dim("16*n")


LOOP = """(float[n,4] x, float[4,4] w, int64 m, bool c) => (float[] y) <bool yes = {{1}}, int64 five = {{5}}> {{
    size = Size (x)
    y = Loop ({}, x) <body = b (int64 i, bool go, float[] v) => (bool more, float[] r) {{
        more = {}  r = MatMul (v, w) }}> }}"""


@pytest.mark.parametrize(
    ("operands", "more", "macs", "is_bound"),
    [
        ("five, yes", "Identity (go)", "80*n", False),
        ("size, yes", "Identity (go)", "64*n*n", False),
        ("five, yes", "Identity (c)", "80*n", True),
        ("size, yes", "Identity (c)", "64*n*n", True),
        ("m, yes", "Identity (go)", None, False),
    ],
)
def test_loops(operands, more, macs, is_bound):
    found = cost(parsed(LOOP.format(operands, more)))
    if macs is None:
        assert found.uncounted == {"y": "Loop: its number of trips has no bound; each trip takes 16*n"}
    else:
        assert (found.macs, bool(found.bounded), found.uncounted) == (parse_dim(macs), is_bound, {})


def test_scan():
    model = parsed("""(float[4] s, float[4,t] x) => (float[] y) {
        y = Scan (s, x) <num_scan_inputs=1, scan_input_axes=[1], body = b (float[4] a, float[4] e) => (float[4] r) {
            d = MatMul (a, e)  r = Add (a, d) }> }""")
    assert cost(model).macs == parse_dim("4*t")


def test_sizes_that_depend_on_data_take_their_upper_bound():
    found = cost(
        parsed("""(float[n,4] x, bool[n] keep, float[4,2] w) => (float[] y) {
            rows = Compress <axis=0> (x, keep)  y = MatMul (rows, w) }""")
    )
    assert (found.macs, list(found.bounded), found.bounded_values) == (parse_dim("8*n"), ["y"], ["rows", "y"])
    assert found.peak_bytes({"n": 10}) == 160 + 10 + 32 + 160


def test_a_size_without_bound_keeps_its_name():
    found = cost(parsed("(int64[1] s) => (float[] y) { x = ConstantOfShape (s)  y = MatMul (x, x) }"))
    assert found.macs == parse_dim("unk_0")
    assert found.peak_bytes({"unk_0": 10}) == 48
    with pytest.raises(ShapeError, match="no upper bound"):
        found.peak_bytes()


def test_what_cannot_be_counted_is_named():
    found = cost(parsed("(float[n,4] x) => (float[] y) { a = local.Mystery (x)  y = MatMul (a, x) }"))
    assert list(found.uncounted) == ["a", "y"]
    with pytest.raises(ShapeError, match="memory of 'a'"):
        found.peak_bytes({"n": 1})


def test_a_sum_too_long_for_a_dim():
    inputs = ", ".join(f"float[n{i},n{i}] x{i}" for i in range(400))
    nodes = " ".join(f"y{i} = MatMul (x{i}, x{i})" for i in range(400))
    macs = cost(parsed(f"({inputs}) => (float[] y0) {{ {nodes} }}")).macs
    assert isinstance(macs, LongFormula) and len(macs.names) == 400
    assert macs.evaluate({f"n{i}": i for i in range(400)}) == sum(i**3 for i in range(400))


def test_lifetimes_and_weights():
    model = parsed("""(float[n] x) => (float[] a, double[] y) <float[1] w = {2}> {
        k = Constant <value_floats=[1.0]> ()  a = Mul (x, w)  b = Add (a, k)  y = Cast <to=11> (b) }""")
    found = cost(model)
    del model.graph.node[:]
    assert found.live_bytes({"n": 10}) == [40, 80, 80, 160]
    assert (found.weight_bytes, [node.weight_bytes for node in found.nodes]) == (8, [0, 4, 4, 0])


def test_the_peak_is_that_of_a_run():
    ort = pytest.importorskip("onnxruntime")
    model = parsed("(float[n,1,h] x) => (float[] y) { y = MaxPool <kernel_shape=[3], strides=[2]> (x) }")
    feeds = make_inputs(model, sizes={"n": 3, "h": 12})
    (y,) = ort.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert cost(model).peak_bytes({"n": 3, "h": 12}) == feeds["x"].nbytes + y.nbytes


def test_external_weights_are_not_needed(tmp_path):
    model = parsed("(float[n,4096] x) => (float[] y) { y = MatMul (x, w) }")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[4096, 10**6], data_location=1)
    weight.external_data.add(key="location", value="absent.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert cost(tmp_path / "m.onnx").weight_bytes == 4 * 4096 * 10**6


@pytest.mark.parametrize("assume", [[], ["n % 3 == 1"], ["n <= 21"]])
def test_largest_where_the_peak_is_not_monotone(assume):
    model = parsed("""(float[n] x) => (float[] y) <int64[1] eight = {8}, int64[1] wide = {50}> {
        s = Shape (x)  r = Mod (s, eight)  to = Concat <axis=0> (r, wide)  y = ConstantOfShape (to) }""")
    found = cost(model, assume=assume)
    allowed = [n for n in range(1, 500) if all(fact.holds({"n": n}) for fact in found.analysis.given)]
    needs = {n: found.weight_bytes + found.peak_bytes({"n": n}) for n in allowed}
    assert sorted(needs.values()) != list(needs.values())
    for memory in range(0, 1900, 37):
        assert found.largest("n", memory=memory) == max([n for n in needs if needs[n] <= memory], default=None)


def test_largest_meets_the_requirements():
    found = cost(parsed("(float[b,1,h,4] x) => (float[] y) { y = SpaceToDepth <blocksize=4> (x) }"))
    assert found.largest("h", {"b": 1}, memory=32 * 1003) == 1000
    assert found.largest("b", {"h": 5}, memory=10**9) is None
    for sizes, message in [({"b": 1, "h": 5}, "break"), ({"b": 1}, "size for 'h'"), ({"c": 1}, "no size named")]:
        with pytest.raises(ShapeError, match=message):
            found.peak_bytes(sizes)


@pytest.mark.parametrize("text", ["n % 7 - n//3", "(n - m)*(m - 4)", "broadcast(n, m)", "min(n, 9) % (m + 1)", "n//m"])
def test_a_span_holds_every_value(text):
    size, rng = parse_dim(text), random.Random(0)
    for _ in range(200):
        ranges = {name: tuple(sorted([rng.randint(1, 12), rng.randint(1, 12)])) for name in "nm"}
        point = {name: rng.randint(*ends) for name, ends in ranges.items()}
        low, high = span(size, ranges)
        assert low <= size.evaluate(point) <= high
        assert span(size, {name: (n, n) for name, n in point.items()}) == (size.evaluate(point),) * 2


@pytest.mark.parametrize("dtype", sorted(set(DType) - {DType.UNDEFINED, DType.STRING}))
def test_bits_agree_with_the_file_format(dtype):
    assert bits(dtype) == byte_size(dtype, 8)
