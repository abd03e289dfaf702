"""Each case is an exporter: it writes the frozen model for any size, and so also gives the true outputs there."""

from math import ceil, sqrt

import numpy as np
import onnx
import pytest

from shapeutils import ShapeError
from shapeutils.passes import unfreeze
from tests.graphs import assert_close, model

pytest.importorskip("onnxruntime")

from tests.passes.test_unfreeze import run


def ints(**vectors):
    return ", ".join(f"int64[{len(v)}] {name} = {{{str([*v])[1:-1]}}}" for name, v in vectors.items())


def signal(n, nodes, constants="", opset=17):
    weight = "float[2, 2, 3] w = {1, 2, 3, -1, 5, 2, 0, 1, -2, 4, 1, 1}"
    return model(f"(float[1, 2, {n}] x) => (y) <{weight}{', ' * bool(constants)}{constants}> {{ {nodes} }}", opset)


def scalar(n, nodes, value):
    return signal(n, nodes, f"float c = {{{float(value)!r}}}, {ints(last=[2])}")


def same(n, span, stride, lower=False):
    total = max((ceil(n / stride) - 1) * stride + span - n, 0)
    return [(total + lower) // 2, total - (total + lower) // 2]


def padded(n, pair, nodes, **vectors):
    return signal(n, f"p = Pad (x, pads)  {nodes}", ints(pads=[0, 0, pair[0], 0, 0, pair[1]], **vectors))


def sliced(n, start, end):
    return signal(n, "y = Slice (x, a, b, last)", ints(a=[start], b=[end], last=[2]))


def resized(n, size, nodes="y = Resize (x, , , to)"):
    return signal(n, nodes, ints(to=[1, 2, size]))


def by_tf2onnx(n, scale):
    proto = signal(n, "y = Resize (x, , by)", f"float[3] by = {{1, 1, {scale}}}")
    proto.producer_name = "tf2onnx"
    return proto


def pooled(n, op, kernel, stride, pads=(0, 0)):
    return signal(n, f"y = {op} <kernel_shape = [{kernel}], strides = [{stride}], pads = {[*pads]}> (x)")


def adaptive(n, bins):
    if n % bins == 0:
        return pooled(n, "AveragePool", n // bins, n // bins)
    ends = {f"{k}{i}": [v] for i in range(bins) for k, v in (("a", i * n // bins), ("b", ceil((i + 1) * n / bins)))}
    nodes = " ".join(f"s{i} = Slice (x, a{i}, b{i}, last)  m{i} = GlobalAveragePool (s{i})" for i in range(bins))
    return signal(
        n, f"{nodes} y = Concat <axis = 2> ({', '.join(f'm{i}' for i in range(bins))})", ints(last=[2], **ends)
    )


SUM, MEAN = "s = ReduceSum (x, last)", "m = GlobalAveragePool (x)"
SMALL = "s = MaxPool <kernel_shape = [1], strides = [4]> (x)"
DOUBTS = {
    "mean": lambda n: scalar(n, f"{SUM}  y = Div (s, c)", n),
    "mean by a factor": lambda n: scalar(n, f"{SUM}  y = Mul (c, s)", 1 / n),
    "variance": lambda n: scalar(n, f"{SUM}  t = Abs (s)  y = Div (t, c)", n - 1),
    "unbiased": lambda n: scalar(n, f"{MEAN}  y = Mul (m, c)", n / (n - 1)),
    "all elements": lambda n: scalar(n, "s = ReduceSum (x)  y = Div (s, c)", 2 * n),
    "root": lambda n: scalar(n, "y = Div (x, c)", sqrt(n)),
    "offset": lambda n: scalar(n, "y = Add (x, c)", -n),
    "bound": lambda n: scalar(n, "e = Exp (x)  f = Exp (e)  g = Exp (f)  y = Clip (g, , c)", n - 1),
    "alpha": lambda n: signal(n, f"f = Flatten <axis = 2> (x)  y = Gemm <transB = 1, alpha = {1 / n}> (f, f)"),
    "same": lambda n: signal(n, f"y = Conv <strides = [2], pads = {same(n, 3, 2)}> (x, w)"),
    "same lower": lambda n: signal(n, f"y = Conv <strides = [2], pads = {same(n, 3, 2, True)}> (x, w)"),
    "same dilated": lambda n: signal(n, f"y = Conv <strides = [2], dilations = [2], pads = {same(n, 5, 2)}> (x, w)"),
    "same and even": lambda n: signal(n, f"y = Conv <strides = [11], pads = {same(n, 3, 11)}> (x, w)"),
    "same and zero": lambda n: pooled(n, "AveragePool", 2, 2, same(n, 2, 2)),
    "same in a pool": lambda n: pooled(n, "MaxPool", 3, 2, same(n, 3, 2)),
    "same as a Pad": lambda n: padded(n, same(n, 3, 2), "y = Conv <strides = [2]> (p, w)"),
    "multiple": lambda n: padded(n, (0, -n % 8), "y = Relu (p)"),
    "multiple that was met": lambda n: padded(n, (0, -n % 4), "y = Relu (p)"),
    "whole map": lambda n: pooled(n, "MaxPool", n, 1),
    "adaptive": lambda n: adaptive(n, 3),
    "all": lambda n: sliced(n, 1, n),
    "all but the last": lambda n: sliced(n, 0, n - 1),
    "last two": lambda n: sliced(n, n - 2, n),
    "centre": lambda n: sliced(n, (n - 4) // 2, (n - 4) // 2 + 4),
    "margins": lambda n: sliced(n, 2, n - 2),
    "normalised positions": lambda n: signal(
        n,
        "r = Range (a, c, b)  d = Div (r, c)  y = Add (x, d)",
        f"float a = {{0}}, float b = {{1}}, float c = {{{n}}}",
    ),
    "first half": lambda n: sliced(n, 0, n // 2),
    "all but the first": lambda n: sliced(n, 1 - n, 1000),
    "old slice": lambda n: signal(n, f"y = Slice <starts = [0], ends = [{n - 1}], axes = [2]> (x)", opset=9),
    "last": lambda n: signal(n, "y = Gather <axis = 2> (x, i)", f"int64 i = {{{n - 1}}}"),
    "split": lambda n: signal(n, "a, y = Split <axis = 2> (x, parts)", ints(parts=[1, n - 1])),
    "sort": lambda n: signal(n, "y, i = TopK (x, k)", ints(k=[n])),
    "tile": lambda n: signal(n, f"{MEAN}  y = Tile (m, times)", ints(times=[1, 1, n])),
    "expand": lambda n: signal(n, f"{MEAN}  y = Expand (m, to)", ints(to=[1, 2, n])),
    "filled": lambda n: signal(n, "y = ConstantOfShape (to)", ints(to=[1, n])),
    "range": lambda n: signal(n, "y = Range (a, b, a)", f"int64 a = {{1}}, int64 b = {{{n + 1}}}"),
    "ratio": lambda n: resized(n, 2 * n),
    "twice, by tf2onnx": lambda n: by_tf2onnx(n, 2),
    "output_shape": lambda n: signal(n, f"y = ConvTranspose <strides = [2], output_shape = [{2 * n}]> (x, w)"),
}
FIXED = {
    "divisor": lambda n: scalar(n, f"{SUM}  y = Div (s, c)", 12),
    "pads": lambda n: signal(n, "y = Conv <strides = [2], pads = [0, 1]> (x, w)"),
    "end": lambda n: sliced(n, 0, 11),
    "size": lambda n: resized(n, 6),
    "size, by tf2onnx": lambda n: by_tf2onnx(n, 2) if n == 12 else resized(n, 24),
    "valid pool": lambda n: pooled(n, "MaxPool", 2, 2),
}
SETTLED = {
    "hard-swish": (
        6,
        lambda n: signal(
            n,
            "a = Add (x, t)  r = Clip (a, z, s)  m = Mul (x, r)  y = Div (m, s)",
            "float t = {3}, float z = {0}, float s = {6}",
        ),
    ),
    "attention": (
        16,
        lambda n: model(f"""(float[1, 16, {n}] x) => (y) <float c = {{0.25}}> {{
        t = Transpose <perm = [0, 2, 1]> (x)  s = MatMul (t, x)  y = Mul (s, c) }}"""),
    ),
    "half a kernel": (12, lambda n: signal(n, "y = Conv <strides = [2], pads = [1, 1]> (x, w)")),
    "causal pad": (14, lambda n: padded(n, (2, 0), "y = Conv (p, w)")),
    "margin": (14, lambda n: padded(n, (1, 1), "y = Conv (p, w)")),
    "first two": (12, lambda n: sliced(n, 0, 2)),
    "scale": (12, lambda n: signal(n, "y = Resize (x, , by)", "float[3] by = {1, 1, 2}")),
    "resize to join": (
        12,
        lambda n: resized(n, n, f"{MEAN}  r = Resize (m, , , to)  c = Relu (x)  y = Concat <axis = 1> (r, c)"),
    ),
    "scale to join": (
        12,
        lambda n: signal(n, f"{MEAN}  r = Resize (m, , by)  y = Add (r, x)", f"float[3] by = {{1, 1, {n}}}"),
    ),
    "resize to the input": (13, lambda n: resized(n, n, f"{SMALL}  y = Resize (s, , , to)")),
    "tile to join": (
        12,
        lambda n: signal(n, f"{MEAN}  t = Tile (m, k)  y = Concat <axis = 1> (t, x)", ints(k=[1, 1, n])),
    ),
    "crop to join": (
        12,
        lambda n: padded(n, (3, 0), "s = Slice (p, a, b, last)  y = Add (s, x)", a=[0], b=[n], last=[2]),
    ),
    "split of a Concat": (
        12,
        lambda n: signal(n, f"{MEAN}  c = Concat <axis = 2> (m, x)  a, y = Split <axis = 2> (c, k)", ints(k=[1, n])),
    ),
}
SIZES = 7, 10, 12, 13, 16, 23, 24, 28


def feeds_for(export, n):
    shape = [dim.dim_value for dim in export(n).graph.input[0].type.tensor_type.shape.dim]
    return {"x": np.random.default_rng(n).uniform(-1, 1, shape).astype(np.float32)}


def freed(export, old=12, **options):
    return unfreeze(export(old), inputs={"x": [*feeds_for(export, old)["x"].shape[:2], "n"]}, **options)


def sizes_that_run(result, export):
    """Where it runs, it must be right."""
    onnx.checker.check_model(result, full_check=True)
    good = []
    for n in SIZES:
        try:
            (actual,) = run(result, feeds := feeds_for(export, n))
        except Exception:  # the runtime's errors share no base class
            continue
        assert_close(actual, run(export(n), feeds)[0], rtol=1e-4, atol=1e-5)
        good.append(n)
    return tuple(good)


@pytest.mark.parametrize("export", (DOUBTS | FIXED).values(), ids=DOUBTS | FIXED)
def test_without_evidence_it_is_narrow_or_names_the_readings(export):
    try:
        result = freed(export)
    except ShapeError as error:
        message = str(error)
    else:
        assert 1 < len(sizes_that_run(result, export)) < len(SIZES)
        return
    assert "either is fixed or" in message


@pytest.mark.parametrize("export", (DOUBTS | FIXED).values(), ids=DOUBTS | FIXED)
def test_a_reference_makes_it_right_at_all_sizes(export):
    result = freed(export, reference=lambda feeds: run(export(feeds["x"].shape[2]), feeds))
    assert sizes_that_run(result, export) == SIZES


@pytest.mark.parametrize("export", (DOUBTS | FIXED).values(), ids=DOUBTS | FIXED)
def test_one_recorded_run_does_too(export):
    feeds = feeds_for(export, 17)
    result = freed(export, reference=feeds | {"y": run(export(17), feeds)[0]})
    assert sizes_that_run(result, export) == SIZES


@pytest.mark.parametrize(("old", "export"), SETTLED.values(), ids=SETTLED)
def test_what_the_graph_settles_needs_no_evidence(old, export):
    assert sizes_that_run(freed(export, old), export) == SIZES


def test_a_reference_overrules_the_size_of_the_input():
    def export(n):
        return resized(n, 13, f"{SMALL}  y = Resize (s, , , to)")

    result = freed(export, 13, reference=lambda feeds: run(export(feeds["x"].shape[2]), feeds))
    assert sizes_that_run(result, export) == SIZES


@pytest.mark.parametrize(
    "text",
    [
        lambda h, w: f"<float c = {{{h * w}}}, {ints(axes=[1, 2])}> {{ s = ReduceSum (x, axes)  y = Div (s, c) }}",
        lambda h, w: f"<float[4] c = {{{w}, {h}, {w}, {h}}}> {{ s = ReduceMax <axes = [1, 2]> (x)  y = Mul (s, c) }}",
        lambda h, w: f"<float[4] c = {{{str([(w - 1) / 2, (h - 1) / 2] * 2)[1:-1]}}}> {{ y = Div (x, c) }}",
    ],
    ids=["area", "boxes", "grid"],
)
def test_a_reference_tells_height_from_width(text):
    def true(feeds):
        _, h, w, _ = feeds["x"].shape
        return run(model(f"(float[1, {h}, {w}, 4] x) => (y) {text(h, w)}", 17), feeds)

    frozen, inputs = model(f"(float[1, 8, 8, 4] x) => (y) {text(8, 8)}", 17), {"x": [1, "h", "w", 4]}
    with pytest.raises(ShapeError, match="either is fixed or"):
        unfreeze(frozen, inputs=inputs)
    feeds = {"x": np.ones((1, 5, 11, 4), np.float32)}
    assert_close(run(unfreeze(frozen, inputs=inputs, reference=true), feeds)[0], true(feeds)[0], rtol=1e-5)


def test_a_window_as_large_as_the_map_is_refused():
    frozen = model(f"""(float[1, 4, 4, 2] x) => (y) <{ints(cut=[1, 1, 4, 1, 4, 2], back=[1, 4, 4, 2])}> {{
        windows = Reshape (x, cut)  s = Softmax <axis = 2> (windows)  y = Reshape (s, back) }}""")
    with pytest.raises(ShapeError, match=r"'windows' \(Reshape\): the window of 4 either"):
        unfreeze(frozen, inputs={"x": [1, "h", "w", 2]})


def test_an_old_slice_keeps_all_rows():
    frozen = model("(float[1, 4] x) => (y) { y = Slice <starts = [0, 0], ends = [1, 2]> (x) }", 9)
    assert run(unfreeze(frozen, inputs={"x": ["batch", 4]}), {"x": np.ones((3, 4), np.float32)})[0].shape == (3, 2)
