"""Each frozen model is unfrozen and run: at other sizes it must give what runs of the frozen one give."""

from copy import deepcopy
from random import Random

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeutils import ShapeError, TensorType, analyze, infer_shapes, make_inputs, parse_dim
from shapeutils.passes import unfreeze
from shapeutils.testing.strategies._recipes import build, random_recipe
from tests.graphs import assert_close, model


def run(proto, feeds):
    """It copies the feeds, since BatchNormalization in training mode overwrites its statistics."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, deepcopy(feeds))


def with_weights(text, **shapes):
    proto, random = model(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        array = shape if isinstance(shape, np.ndarray) else random.uniform(-1, 1, shape).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return infer_shapes(proto)


def check_batch(frozen, axis=0):
    """At twice and three times the old batch, the outputs along `axis` are those of separate runs."""
    inputs = {name: ["batch", *type_.shape[1:]] for name, type_ in analyze(frozen).inputs.items()}
    before, changes = frozen.SerializeToString(), []
    thawed = unfreeze(frozen, inputs=inputs, on_change=changes.append)
    assert frozen.SerializeToString() == before
    onnx.checker.check_model(thawed, full_check=True)
    sizes = {dim.name: 5 for shape in inputs.values() for dim in shape[1:] if not isinstance(dim, int)}
    parts = [make_inputs(frozen, sizes, seed=seed) for seed in range(3)]
    for count in 1, 2, 3:
        feeds = {name: np.concatenate([part[name] for part in parts[:count]]) for name in inputs}
        for actual, *expected in zip(run(thawed, feeds), *[run(frozen, part) for part in parts[:count]], strict=True):
            assert_close(actual, np.concatenate(expected, axis), rtol=1e-4, atol=1e-5)
    return changes


def reshapes(shape, *targets):
    """A Softmax after each Reshape shows whether the rows stayed apart."""
    constants = ", ".join(f"int64[{len(to)}] t{i} = {{{str(to)[1:-1]}}}" for i, to in enumerate(targets))
    nodes = " ".join(f"r{i} = Reshape (x{i}, t{i})  x{i + 1} = Softmax (r{i})" for i in range(len(targets)))
    return with_weights(f"(float{shape} x0) => (x{len(targets)}) <{constants}> {{ {nodes} }}")


@pytest.mark.parametrize(
    "shapes",
    [
        ([1, 6, 4], [1, 24]),
        ([1, 6, 4], [1, 3, -1]),
        ([1, 6, 4], [6, 4], [1, 6, 2, 2]),
        ([1, 4, 6, 2], [4, 6, -1], [24, 2], [1, 4, 6, 2]),
        ([1, 6], [1, 1, 6], [1, 6, 1]),
        ([1, 6, 4], [6, 1, 4], [6, 4], [1, 6, 4]),
        ([1, 6, 4], [6, 1, 2, 2], [6, 2, 1, 2], [1, 12, 2]),
        ([4, 4, 6], [16, 6], [4, 4, 2, 3]),
        ([2, 3, 4], [6, -1], [2, -1]),
    ],
    ids=str,
)
def test_reshape_targets(shapes):
    assert check_batch(reshapes(*shapes))


def test_a_target_that_works_already_is_left_alone():
    assert check_batch(reshapes([1, 6, 4], [-1, 4], [-1, 24], [0, 2, -1])) == []


def test_a_reshape_that_could_be_a_transpose_merges_the_batch_if_only_that_works():
    frozen = with_weights("""(float[1, 4, 6] bias, float[1, 4, 3, 6] x) => (y)
        <int64[3] a = {4, 1, 6}, int64[3] b = {4, 3, 6}, int64[4] c = {1, 4, 3, 6}> {
        p = Reshape (bias, a)  q = Reshape (x, b)  s = Add (p, q)  y = Reshape (s, c) }""")
    check_batch(frozen)


def test_other_dims_may_be_dynamic_already():
    frozen = with_weights("""(float[1, seq, 8] x) => (y)
        <int64[1] one = {1}, int64[2] rest = {2, 4}, int64[2] flat = {-1, 8}> {
        rows = Reshape (x, flat)
        length = Shape <start = 1, end = 2> (x)
        to = Concat <axis = 0> (one, length, rest)
        y = Reshape (rows, to) }""")
    (change,) = check_batch(frozen)
    assert str(change) == "node 'y' (Reshape): the target [1, seq, 2, 4] gives [batch, seq, 2, 4] now"


@pytest.mark.parametrize("old", [1, 3])
@pytest.mark.parametrize(
    ("shape", "nodes", "rest"),
    [
        ("4, 2", "y = Concat <axis = 1> (c, x)", (1, 2)),
        ("1, 4, 4", "y = GridSample (x, c)", (2, 2, 2)),
        ("4, 2", "y = MatMul (x, c)", (2, 3)),
        ("4, 2", 'y = Einsum <equation = "bij,bjk->bik"> (x, c)', (2, 3)),
        ("4, 2", "y = Add (x, c)", (4, 2)),
    ],
)
def test_a_constant_that_meets_the_batch(old, shape, nodes, rest):
    constant = np.random.default_rng(0).uniform(-1, 1, (1, *rest)).astype(np.float32).repeat(old, 0)
    check_batch(with_weights(f"(float[{old}, {shape}] x) => (y) {{ {nodes} }}", c=constant))


@pytest.mark.parametrize("old", [1, 3])
def test_expand_resize_and_slice(old):
    frozen = with_weights(
        f"""(float[{old}, 1, 4, 4] x) => (y) <int64[4] wide = {{{old}, 2, 4, 4}}, int64[4] sizes = {{{old}, 2, 8, 6}},
            int64[2] starts = {{0, 1}}, int64[2] ends = {{{old}, 2}}, int64[4] token = {{{old}, 1, 1, 6}}> {{
        e = Expand (x, wide)  r = Resize (e, "", "", sizes)  s = Slice (r, starts, ends)
        first = Expand (c, token)  y = Concat <axis = 2> (first, s) }}""",
        c=(6,),
    )
    check_batch(frozen)


@pytest.mark.parametrize("old", [1, 2])
def test_a_mask_that_is_merged_with_the_windows(old):
    mask = np.tile(np.arange(12, dtype=np.float32).reshape(3, 4), (old, 1))
    text = f"""(float[{old}, 3, 4] x) => (y) <int64[2] flat = {{{3 * old}, 4}}, int64[3] back = {{{old}, 3, 4}}> {{
        windows = Reshape (x, flat)  masked = Add (windows, mask)  y = Reshape (masked, back) }}"""
    check_batch(with_weights(text, mask=mask))


def test_the_state_and_lengths_of_a_recurrence():
    text = """(float[1, 5, 3] x) => (y) <int32[1] lengths = {5}, int64[3] to = {5, 1, 3}> {
        steps = Reshape (x, to)
        all, y = GRU <hidden_size = 2> (steps, w, r, "", lengths, first) }"""
    check_batch(with_weights(text, w=(1, 6, 3), r=(1, 6, 2), first=(1, 1, 2)), axis=1)


@pytest.mark.parametrize(
    "nodes",
    [
        "flat = Flatten <axis = 2> (x)  y = Gather (flat, along)",
        "y = GatherND (x, pairs)",
        "flat = Flatten <axis = 2> (x)  best = ArgMax <axis = 1, keepdims = 0> (x)  y = Gather (flat, best)",
        """best = ArgMax <axis = 1> (x)  at = Concat <axis = 1> (row, best)  y = ScatterND (blank, at, one)""",
    ],
)
def test_indices_count_the_rows_again(nodes):
    given = "int64[1, 2] along = {3, 1}, int64[1, 2, 2] pairs = {0, 3, 0, 1}, int64[1, 1] row = {0}, float[1] one = {1}"
    check_batch(with_weights(f"(float[1, 4] x) => (y) <{given}> {{ {nodes} }}", blank=(1, 4)))


@pytest.mark.parametrize("old", [1, 3])
def test_a_loop_over_the_rows_makes_a_trip_for_each(old):
    check_batch(
        with_weights(f"""(float[{old}, 4] x) => (y) <int64 rows = {{{old}}}, int64 one = {{1}}> {{
            y = Loop (rows, "") <body = b (int64 i, bool c) => (bool go, float[4] row) {{
                next = Add (i, one)  go = Less (next, rows)  own = Gather (x, i)  row = Softmax (own) }}> }}""")
    )


@pytest.mark.parametrize("old", [1, 3])
@pytest.mark.parametrize(
    "nodes",
    [
        """y = Loop (five, "", first) <body = b (int64 i, bool c, float[?, ?] h) => (bool go, float[?, ?] next) {
            go = Identity (c)  step = Gather <axis = 1> (x, i)  kept = MatMul (h, w)  next = Add (kept, step) }>""",
        """y = Scan <num_scan_inputs = 1, scan_input_axes = [1], body = b (float[?, ?] h, float[?, ?] step) => (next) {
            kept = MatMul (h, w)  next = Add (kept, step) }> (first, x)""",
    ],
    ids=["Loop", "Scan"],
)
def test_the_first_state_of_a_loop(old, nodes):
    text = f"(float[{old}, 5, 2] x) => (y) <int64 five = {{5}}> {{ {nodes} }}"
    check_batch(with_weights(text, w=(2, 2), first=np.ones((old, 2), np.float32)))


def test_branches_are_mended_and_get_one_shape():
    frozen = with_weights(
        """(float[1, 2, 3] x, bool c) => (y) <int64[2] flat = {1, 6}> {
        y = If (c) <then_branch = t () => (p) { p = Reshape (x, flat) },
                    else_branch = e () => (q) { q = Neg (w) }> }""",
        w=(1, 6),
    )
    thawed, x = unfreeze(frozen, inputs={"x": ["n", 2, 3]}), np.ones((4, 2, 3), np.float32)
    assert [run(thawed, {"x": x, "c": np.array(c)})[0].shape for c in (True, False)] == [(4, 6), (4, 6)]


def test_a_function_is_inlined():
    text = """(float[1, 2, 3] x) => (y) { y = custom.Flat (x) }
        <domain: "custom", opset_import: ["": 21]>
        Flat (a) => (b) { to = Constant <value = int64[2] {1, -1}> ()  b = Reshape (a, to) }"""
    assert [change.op for change in check_batch(with_weights(text))] == ["Flat", "Reshape"]


def test_the_height_and_width_of_an_image():
    def image(h, w):
        text = f"""(float[1, 2, {h}, {w}] x) => (y) <int64[3] flat = {{1, 2, {h * w // 4}}},
            int64[6] windows = {{1, 2, {h // 4}, 2, {w // 4}, 2}}, int64[4] back = {{1, 2, {h // 2}, {w // 2}}},
            int64[4] full = {{1, 2, {h}, {w}}}> {{
            small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
            tokens = Reshape (small, flat)  mixed = Softmax (tokens)  grid = Reshape (mixed, back)
            cut = Reshape (grid, windows)  local = MatMul (cut, mix)  whole = Reshape (local, back)
            large = Resize (whole, "", "", full)  y = Add (large, x) }}"""
        return with_weights(text, mix=(2, 2))

    thawed, other = unfreeze(image(12, 20), inputs={"x": [1, 2, "h", "w"]}), image(16, 8)
    feeds = make_inputs(other)
    assert analyze(thawed)["grid"] == TensorType(1, [1, 2, parse_dim("h//2"), parse_dim("w//2")])
    assert_close(run(thawed, feeds)[0], run(other, feeds)[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "shape", "message"),
    [
        ("f = Flatten (x)  y = MatMul (f, w)", [1, "seq", 2], r"node 'y' \(MatMul\): it requires seq == 6"),
        ("y = Squeeze (x, zero)", ["batch", 6, 2], r"node 'y' \(Squeeze\): it requires batch == 1"),
        ("y = Squeeze (x)", ["batch", 6, 2], r"node 'y' \(Squeeze\): at the old sizes"),
        ("y = Gather (x, first)", ["batch", 6, 2], "do not say from which row"),
        ("y = Gather <axis = 1> (x, ends)", [1, "seq", 2], "indices were made for 'seq' of 6"),
        ("y = Concat <axis = 1> (x, z)", ["batch", 6, 2], "give that input the new dim too"),
        ("y = Relu (x)", [1, 6, 2], "must give a name"),
        ("y = Relu (x)", ["batch", 0, 2], "axis 1 of 'x' is 6"),
        ("y = Relu (x)", ["batch", 6], "cannot become"),
        ("y = Relu (x)", ["n", "n", 2], "cannot stand for both 1 and 6"),
    ],
)
def test_what_cannot_be_mended_is_refused(nodes, shape, message):
    given = "int64[1] zero = {0}, int64 first = {0}, int64[2] ends = {0, 5}"
    frozen = with_weights(f"(float[1, 6, 2] x, float[1, 3, 2] z) => (y) <{given}> {{ {nodes} }}", w=(12, 3))
    with pytest.raises(ShapeError, match=message):
        unfreeze(frozen, inputs={"x": shape})


def test_a_file_keeps_its_external_weights(tmp_path):
    frozen = with_weights(
        "(float[1, 2, 200] x) => (y) { f = Reshape (x, to)  y = MatMul (f, w) }", to=np.array([1, 400]), w=(400, 2)
    )
    feeds = make_inputs(frozen)
    (expected,) = run(frozen, feeds)
    onnx.save(frozen, tmp_path / "frozen.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    onnx.save(unfreeze(tmp_path / "frozen.onnx", inputs={"x": ["n", 2, 200]}), tmp_path / "thawed.onnx")
    (actual,) = run(onnx.load(tmp_path / "thawed.onnx"), {"x": feeds["x"].repeat(2, 0)})
    assert_close(actual, expected.repeat(2, 0), rtol=1e-4)


def outcome(seed):
    """A random graph is fixed at the sizes of one run, and gets its dims back. It must still give that run's values."""
    original, runs = build(
        random_recipe(Random(seed), ops=["Reshape", "Expand", "Concat", "Slice", "Loop"] if seed % 2 else None)
    )
    analysis = analyze(original)
    shapes = {name: type_.shape for name, type_ in analysis.inputs.items() if getattr(type_, "shape", None)}
    feeds = next((run for run in runs[::-1] if all(np.size(run.get(name, 0)) for name in shapes)), None)
    if feeds is None or any("Random" in node.op_type for node in original.graph.node):
        return "skipped"
    shapes = {name: shape for name, shape in shapes.items() if name in feeds}
    frozen = infer_shapes(original, inputs={name: feeds[name].shape for name in shapes})
    try:
        expected = run(frozen, feeds)
        run(original, feeds)
    except Exception:  # the runtime's optimiser fails on some valid models, with fixed sizes or without
        return "skipped"
    try:
        thawed = unfreeze(frozen, inputs=shapes)
    except ShapeError:
        return "refused"
    for a, b in zip(run(thawed, feeds), expected, strict=True):
        # After no trips the runtime makes up a scan output's shape from the sizes that it knows.
        if isinstance(a, np.ndarray) and a.dtype.kind in "fiub" and a.size + b.size:
            assert a.shape == b.shape
            assert_close(a, b, rtol=1e-2, atol=1e-3)
    return "same"


def test_random_graphs_give_the_old_values_at_the_old_sizes():
    assert [*map(outcome, range(60))].count("same") > 20


@pytest.mark.download
def test_minilm_gets_its_batch_back():
    import onnxslim
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    original, names = onnx.load(path), list(analyze(path).inputs)
    frozen = onnxslim.slim(path, input_shapes=[f"{name}:1,9" for name in names])
    thawed = unfreeze(frozen, inputs={name: ["batch", 9] for name in names})
    feeds = make_inputs(thawed, {"batch": 3})
    feeds["attention_mask"] = (np.arange(9) < np.array([[9], [4], [6]])).astype(np.int64)
    assert_close(run(thawed, feeds)[0], run(original, feeds)[0], atol=1e-4)
