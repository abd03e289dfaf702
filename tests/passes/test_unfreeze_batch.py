"""Where the batch and the other new dims go, and files that are valid but not tidy."""

from contextlib import suppress

import numpy as np
import onnx
import pytest

from shapeutils import ShapeError, analyze, make_inputs
from shapeutils.passes import unfreeze
from tests.graphs import assert_close

pytest.importorskip("onnxruntime")

from tests.passes.test_unfreeze import check_batch, run, with_weights


def check_rows(frozen, inputs, axis=0):
    """Without runs, so that the types alone must find the place."""
    result = unfreeze(frozen, inputs=inputs, run=False)
    onnx.checker.check_model(result, full_check=True)
    rows = [{name: x for name, x in make_inputs(frozen, seed=seed).items() if name in inputs} for seed in range(3)]
    feeds = {name: np.concatenate([row[name] for row in rows], dims.index("batch")) for name, dims in inputs.items()}
    expected = np.concatenate([run(frozen, row)[0] for row in rows], axis)
    assert_close(run(result, feeds)[0], expected, rtol=1e-4, atol=1e-5)
    return result


@pytest.mark.parametrize(
    ("nodes", "axis"),
    [
        ("y = Add (state, step)", 1),
        ("y = Concat <axis = 0> (state, step)", 1),
        ("y = Squeeze (step, zero)", 0),
        ("y = Softmax <axis = 0> (step)", 1),
        ("y = ReduceSum (step, zero)", 1),
        ('y = Einsum <equation = "ijk->jk"> (step)', 0),
        ("all, y = GRU <hidden_size = 2> (step, w, r)", 1),
    ],
)
def test_the_batch_takes_the_one_that_keeps_the_rows_apart(nodes, axis):
    text = f"""(float[1, 4] x, float[1, 1, 4] state) => (y) <int64[3] to = {{1, 1, 4}}, int64[1] zero = {{0}}> {{
        step = Reshape (x, to)  {nodes} }}"""
    check_rows(with_weights(text, w=(1, 6, 4), r=(1, 6, 2)), {"x": ["batch", 4], "state": [1, "batch", 4]}, axis)


def test_many_wrong_first_guesses_are_put_right_in_turn():
    steps = " ".join(
        f"a{i} = Reshape (x{i}, t{i})  b{i} = Softmax <axis = 0> (a{i})  c{i} = Add (a{i}, b{i})"
        f" d{i} = Squeeze (c{i}, zero)  x{i + 1} = MatMul (d{i}, w{i})"
        for i in range(6)
    )
    constants = {f"t{i}": np.array([1, 1, i + 2]) for i in range(6)} | {f"w{i}": (i + 2, i + 3) for i in range(6)}
    frozen = with_weights(f"(float[1, 2] x0) => (x6) {{ {steps} }}", zero=np.array([0]), **constants)
    check_rows(frozen, {"x0": ["batch", 2]})


def test_one_size_may_be_merged_in_both_orders():
    text = """(float[1, 3, 2] x) => (y) <int64[2] flat = {3, 2}, int64[3] a = {3, 1, 2}, int64[3] b = {1, 3, 2}> {
        t = Transpose <perm = [1, 0, 2]> (x)  inner = Reshape (t, flat)  outer = Reshape (x, flat)
        p = Reshape (inner, a)  q = Reshape (outer, b)  u = Transpose <perm = [1, 0, 2]> (p)  y = Add (u, q) }"""
    check_rows(with_weights(text), {"x": ["batch", 3, 2]})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Reshape (t, flat)", "rows interleaved"),
        ("a = Reshape (t, flat)  b = Reshape (x, flat)  y = Add (a, b)", "other rows would meet"),
        ("y = Add (t, x)", "on an axis that is fixed"),
        ("y = Softmax <axis = 0> (x)", "axis 0, which it works along.*batch=False"),
        ("all, y = GRU <hidden_size = 2> (x, w, r)", "its time axis"),
    ],
)
def test_mixed_rows_are_refused_without_a_run(nodes, message):
    text = f"(float[1, 3, 2] x) => (y) <int64[2] flat = {{-1, 2}}> {{ t = Transpose <perm = [1, 0, 2]> (x) {nodes} }}"
    with pytest.raises(ShapeError, match=message):
        unfreeze(with_weights(text, w=(1, 6, 2), r=(1, 6, 2)), inputs={"x": ["batch", 3, 2]}, run=False)


@pytest.mark.parametrize(
    "nodes",
    [
        "heads = Reshape (x, to)  y = MatMul (x, heads)",
        "heads = Reshape (x, to)  y = Sub (heads, x)",
        "mean = ReduceMean <keepdims = 0> (x, one)  y = Sub (x, mean)",
    ],
)
def test_a_reshape_that_broadcasting_made_needless_comes_back(nodes):
    text = f"(float[1, 3, 2, 2] x) => (y) <int64[3] to = {{3, 2, 2}}, int64[1] one = {{1}}> {{ {nodes} }}"
    check_rows(with_weights(text), {"x": ["batch", 3, 2, 2]})


def random_chain(random):
    """Reshapes around 1s and Transposes, with nodes between them that would show a row in the wrong place."""
    dims, nodes, constants = [1, 2, 3, 2], [], {}
    for i in range(6):
        x, y, axis = f"x{i}", f"x{i + 1}", int(random.integers(len(dims)))
        if i % 2 == 0:
            dims = [n for n in dims if n != 1]
            if len(dims) > 1 and random.random() < 0.4:
                dims[:2] = [dims[0] * dims[1]]
            for _ in range(random.integers(3)):
                dims.insert(random.integers(len(dims) + 1), 1)
            constants[f"t{i}"] = np.array(dims)
            nodes.append(f"{y} = Reshape ({x}, t{i})")
        elif random.random() < 0.5:
            order = random.permutation(len(dims)).tolist()
            dims = [dims[place] for place in order]
            nodes.append(f"{y} = Transpose <perm = {order}> ({x})")
        else:
            nodes.append(f"s{i} = Softmax <axis = {axis}> ({x})  {y} = Add ({x}, s{i})")
    text = f"(float[1, 2, 3, 2] x0) => (y) {{ {' '.join(nodes)}  y = Reshape (x6, flat) }}"
    return with_weights(text, flat=np.array([1, 12]), **constants)


def test_random_chains_are_right_or_refused_without_a_run():
    random, right = np.random.default_rng(0), 0
    for _ in range(40):
        with suppress(ShapeError):
            check_rows(random_chain(random), {"x0": ["batch", 2, 3, 2]})
            right += 1
    assert right > 20


def test_a_flatten_before_the_batch():
    check_batch(with_weights("(float[1, 2, 2] x) => (y) { f = Flatten <axis = 0> (x)  y = Gemm (f, w) }", w=(4, 3)))


@pytest.mark.parametrize("indices", ["Reshape (where, flat)", "Constant <value = int64[1] {-1}> ()"])
def test_indices_into_merged_rows(indices):
    check_batch(
        with_weights(f"""(float[1, 5, 2] x) => (y)
        <int64[1] k = {{3}}, int64[1] flat = {{-1}}, int64[2] merged = {{5, 2}}, int64[3] back = {{1, -1, 2}}> {{
        score = Einsum <equation = "bij->bi"> (x)  best, where = TopK (score, k)  index = {indices}
        table = Reshape (x, merged)  picked = Gather (table, index)  y = Reshape (picked, back) }}""")
    )


def test_a_height_and_a_width_that_were_equal_keep_their_order():
    def image(h, w):
        return with_weights(f"""(float[{h}, {w}] x) => (y) <int64[1] flat = {{-1}}, int64[2] back = {{{w}, {h}}}> {{
            t = Transpose (x)  tokens = Reshape (t, flat)  y = Reshape (tokens, back) }}""")

    feeds = make_inputs(image(3, 5))
    assert_close(run(unfreeze(image(4, 4), inputs={"x": ["h", "w"]}), feeds)[0], run(image(3, 5), feeds)[0])


@pytest.mark.parametrize("parts", [(-1, 4), (3, -1)])
def test_a_length_that_is_cut_in_two_needs_evidence(parts):
    frozen = with_weights("(float[12] x) => (y) <int64[2] to = {3, 4}> { y = Reshape (x, to) }")
    with pytest.raises(ShapeError, match="either follows n on axis 0 or follows n on axis 1"):
        unfreeze(frozen, inputs={"x": ["n"]}, batch=False)
    x = np.arange(24, dtype=np.float32)
    result = unfreeze(frozen, inputs={"x": ["n"]}, batch=False, reference={"x": x, "y": x.reshape(parts)})
    assert run(result, {"x": np.tile(x, 2)})[0].shape == np.empty(48).reshape(parts).shape


@pytest.mark.parametrize(("product", "shape"), [("MatMul (r, w)", "[n//4, 3]"), ("MatMul (w, r)", "[4, n//3]")])
def test_a_weight_shows_which_part_is_fixed(product, shape):
    text = f"(float[12] x) => (y) <int64[2] to = {{3, 4}}> {{ r = Reshape (x, to)  y = {product} }}"
    result = unfreeze(with_weights(text, w=(4, 3)), inputs={"x": ["n"]}, batch=False, run=False)
    assert str(analyze(result)["y"]) == f"float32{shape}"


def test_only_the_defaults_that_a_mend_rests_on_become_constants():
    frozen = with_weights("""(float[1, 6, 4] x, int64[3] to, float[1, 1, 2] token, float[1] gain) => (float[1, 13, 2] y)
        <int64[3] to = {1, -1, 2}, float[1, 1, 2] token = {1, 2}, float[1] gain = {3}> {
        r = Reshape (x, to)  c = Concat <axis = 1> (token, r)  y = Mul (c, gain) }""")
    check_rows(frozen, {"x": ["batch", 6, 4]})
    assert [info.name for info in unfreeze(frozen, inputs={"x": ["batch", 6, 4]}).graph.input] == ["x", "gain"]


@pytest.mark.parametrize("opset", [7, 8, 9])
@pytest.mark.parametrize("ir_version", [3, 7])
def test_old_opsets(opset, ir_version):
    frozen = onnx.parser.parse_model(f"""<ir_version: {ir_version}, opset_import: ["": {opset}]>
        g (float[1, 6, 4] x, int64[4] a, int64[2] b) => (float[1, 24] y)
        <int64[4] a = {{6, 1, 2, 2}}, int64[2] b = {{1, 24}}> {{ p = Reshape (x, a)  y = Reshape (p, b) }}""")
    check_rows(frozen, {"x": ["batch", 6, 4]})


def test_unsorted_nodes_shadowed_names_and_notes():
    frozen = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17], metadata_props: ["by": "me"]>
        g (float[1, 4] x) => (float[1, 4] z) <int64 trips = {2}, bool go = {1}, int64[2] to = {1, 4}> {
        z = Reshape (y, to)
        y = Loop (trips, go, x) <body = b (int64 i, bool c, float[1, 4] x) => (bool on, float[1, 4] v) {
            on = Identity (c)  v = Reshape (x, to) }> }""")

    def described(proto):
        (last,) = [node for node in proto.graph.node if node.output == ["z"]]
        return proto, proto.graph, proto.graph.input[0], proto.graph.output[0], last

    for part in described(frozen):
        part.doc_string = "kept"
    result = check_rows(frozen, {"x": ["batch", 4]})
    assert {part.doc_string for part in described(result)} == {"kept"}
    assert result.metadata_props == frozen.metadata_props


def test_an_unread_node_still_refuses_sizes():
    text = """(float[1, 4] x, float[n] z) => (y) <int64[2] to = {1, 4}, int64[2] pairs = {-1, 2}> {
        even = Reshape (z, pairs)  y = Reshape (x, to) }"""
    assert analyze(unfreeze(with_weights(text), inputs={"x": ["batch", 4]})).broken({"batch": 2, "n": 3})
