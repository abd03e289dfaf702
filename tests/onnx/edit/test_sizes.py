"""Sizes into nodes, against real runs at every opset."""

from itertools import product
from random import Random

import numpy as np
import onnx
import pytest

from shapeutils import Dim, Editor, ModelError, ShapeError, ShapeTracker, analyze, parse_dim
from shapeutils.symbolic.dim import apply
from tests.graphs import model

ort = pytest.importorskip("onnxruntime")

OPSETS = [7, 8, 9, 10, 11, 12, 13, 14, 15, 18, 21]
N, M = parse_dim("n"), parse_dim("m")
PYTHON = {
    "+": lambda *args: sum(args),
    "*": lambda *args: int(np.prod(args)),
    "//": lambda a, b: a // b,
    "%": lambda a, b: a % b,
    "min": min,
    "max": max,
    "broadcast": lambda *args: next((arg for arg in args if arg != 1), 1),
}


def formula(random, depth=3):
    """Some are negative, and so are some of the divisors."""
    if not depth or random.random() < 0.15:
        return random.choice([N, M, N, M, random.randint(-5, 9)])
    op, a, b = random.choice("+-*/%<>b"), formula(random, depth - 1), formula(random, depth - 1)
    if op in "/%":
        return apply("//" if op == "/" else op, [a, random.choice([2, 3, 8, -3, M + 1, -M - 2])])
    if op == "b":
        return apply("broadcast", [random.choice([N, M]), b])
    return (
        a + b
        if op == "+"
        else a - b
        if op == "-"
        else a * b
        if op == "*"
        else apply("min" if op == "<" else "max", [a, b])
    )


def started(opset=18, shape=("n", "m"), **options):
    tracker = ShapeTracker.empty(opset, **options)
    tracker.set_input("x", shape, "float32")
    return tracker


def session(tracker, outputs):
    tracker.set_outputs([tracker.op("Identity", name) for name in outputs])
    onnx.checker.check_model(tracker.model, full_check=True)
    return ort.InferenceSession(tracker.model.SerializeToString())


def ops(editor):
    return [node.op for node in editor.graph.nodes()]


def test_the_tree_of_a_formula_has_its_value():
    def value(size, sizes):
        if isinstance(size, int):
            return size
        return sizes[size.name] if size.op == "name" else PYTHON[size.op](*[value(arg, sizes) for arg in size.args])

    random = Random(0)
    for size in [size for _ in range(400) if isinstance(size := formula(random), Dim)]:
        sizes = {"n": random.randint(0, 20), "m": random.randint(0, 20)}
        assert value(size, sizes) == size.evaluate(sizes)
    assert [(size.op, size.args) for size in (N, N % 8, -N % 8, 2 * N * M)] == [
        ("name", ()),
        ("%", (N, 8)),
        ("%", (7 - (N + 7), 8)),
        ("*", (M, N, 2)),
    ]


@pytest.mark.parametrize("opset", OPSETS)
def test_emitted_sizes_have_their_values(opset):
    random, tracker = Random(opset), started(opset)
    wanted = [[formula(random) for _ in range(random.randint(1, 3))] for _ in range(12)]
    names = [tracker.emit_sizes(sizes) for sizes in wanted] + [tracker.emit_size(sizes[0]) for sizes in wanted]
    run = session(tracker, names).run
    for n, m in product((0, 1, 2, 7, 16), (0, 1, 3, 10)):
        values = [[s if isinstance(s, int) else s.evaluate({"n": n, "m": m}) for s in sizes] for sizes in wanted]
        got = [array.tolist() for array in run(None, {"x": np.zeros((n, m), np.float32)})]
        assert got == values + [sizes[0] for sizes in values]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([3, 4], []),
        (["n", "m"], ["Shape"]),
        (["m"], ["Shape"]),
        (["m", "n", "m"], ["Shape", "Gather"]),
        (["2*n", "m"], ["Shape", "Mul"]),
        (["n", "m", 64], ["Shape", "Concat"]),
        (["(m + 1)//2"], ["Shape", "Add", "Div"]),
        (["m % 8"], ["Shape", "Mod"]),
    ],
)
def test_the_fewest_nodes_and_none_the_second_time(sizes, expected):
    tracker = started()
    name = tracker.emit_sizes(sizes)
    assert ops(tracker) == expected
    assert tracker.emit_sizes(sizes) == name and ops(tracker) == expected


def test_a_size_is_read_off_a_tensor_that_has_it():
    tracker = started(shape=(1, 1, "h"))
    small = tracker.op("MaxPool", "x", kernel_shape=[3], strides=[2])
    name = tracker.emit_sizes(tracker.shape(small)[2:])
    assert ops(tracker) == ["MaxPool", "Shape"] and tracker.writer(name).inputs == [small]


def test_a_subgraph_uses_only_what_it_sees():
    proto = model("""(float[n, m] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (p) { s = Shape(x) p = Relu(x) }, else_branch = b () => (q) { q = Neg(x) }>
        late = Shape(x)
    }""")
    for editor in Editor(proto, analyze(proto)), ShapeTracker(proto):
        with editor.batch() as batch:
            assert editor.emit_sizes([N, M], before="p") == "s"
            assert editor.emit_sizes([N, M]) == "late"
            assert editor.writer(editor.emit_sizes([N, M], before="q")).graph is editor.writer("q").graph
            batch.undo()
        assert ops(editor) == ["If", "Shape", "Relu", "Neg", "Shape"]


def test_a_size_with_no_source_is_refused():
    tracker = started()
    found = tracker.op("NonZero", "x")
    with pytest.raises(ShapeError, match="no value in sight gives"):
        tracker.emit_size(tracker.shape(found)[1], before=found)
    with pytest.raises(ShapeError, match="no size named 'k'"):
        tracker.emit_size("k")
    with pytest.raises(ModelError, match="give the Editor an analysis"):
        Editor(tracker.model).emit_size(N)


def test_sources_follow_a_changed_input():
    tracker = started()
    y = tracker.op("Relu", "x")
    tracker.emit_sizes([N, M])
    tracker.set_input("x", ["m", "k"])
    assert tracker.contents(tracker.emit_sizes(tracker.shape(y)[::-1])) == (parse_dim("k"), M)


@pytest.mark.parametrize("opset", [7, 13, 14])
@pytest.mark.parametrize(
    ("sizes", "target"),
    [
        (["n", "m", 2, 3], (0, 0, 2, 3)),
        (["n*m", 6], (-1, 6)),
        (["n", "6*m"], (0, -1)),
        (["n", -1], (0, -1)),
        (["m", "n", 6], None),
    ],
)
def test_reshape(opset, sizes, target):
    tracker = started(opset, ("n", "m", 6))
    y = tracker.reshape("x", sizes)
    assert (tracker.contents(tracker.writer(y).inputs[1]) if ops(tracker) == ["Reshape"] else None) == target
    expected = [parse_dim(size).evaluate({"n": 2, "m": 5}) if isinstance(size, str) else size for size in sizes]
    x = np.arange(60, dtype=np.float32).reshape(2, 5, 6)
    assert np.array_equal(session(tracker, [y]).run(None, {"x": x})[0], x.reshape(expected))


def test_reshape_to_sizes_that_may_be_zero():
    tracker = started(14, assume_nonempty=False)
    y = tracker.reshape("x", [M, N])
    assert session(tracker, [y]).run(None, {"x": np.zeros((3, 0), np.float32)})[0].shape == (0, 3)
    tracker = started(13, assume_nonempty=False)
    with pytest.raises(ShapeError, match="only from opset 14 on"):
        tracker.reshape("x", [M, N])
    assert not ops(tracker)


def test_reshape_hides_no_mismatch_behind_a_minus_one():
    tracker = started(shape=("n",))
    tracker.set_input("other", ["m"], "float32")
    y = tracker.reshape("x", [M, 2])
    with pytest.raises(Exception, match="cannot be reshaped"):
        session(tracker, [y]).run(None, {"x": np.zeros(6, np.float32), "other": np.zeros(2, np.float32)})


def test_operands_of_every_kind():
    tracker = started()
    scaled = tracker.op("Div", tracker.op("Mul", 2, "x"), M)
    clipped = tracker.op("Clip", scaled, None, np.float32(0.5))
    left, right = tracker.op("Split", tracker.op("Tile", clipped, [1, 2]), [M, M], axis=1, outputs=2)
    assert tracker.op("Add", left, right, outputs="y") == "y" and str(tracker["y"]) == "float32[n, m]"
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_allclose(session(tracker, ["y"]).run(None, {"x": x})[0], 2 * np.minimum(2 * x / 3, 0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.op("MatMul", "x", np.ones((5, 2), np.float32)), "inner dims"),
        (lambda t: t.op("Relu", "x", "x"), "it has 2 inputs"),
        (lambda t: t.op("Relu", "x", alpha=1.0), "no attribute 'alpha'"),
        (lambda t: t.op("Rleu", "x"), "no operator 'Rleu'.*Relu"),
        (lambda t: t.op("Gelu", "x"), "no operator 'Gelu' at opset 18"),
        (lambda t: t.op("Gelu", "x", domain="com.microsoft"), "imports no opset"),
        (lambda t: t.op("Relu", "z"), "'z' is not defined"),
        (lambda t: t.op("Add", t.op("Shape", "x"), 0.5), "int64, which cannot hold it"),
        (lambda t: t.op("Add", "x", {}), "an operand is"),
        (lambda t: t.op("Softmax", "x", axis=N), "cannot have these attributes"),
    ],
)
def test_a_bad_node_is_refused_and_leaves_nothing(call, message):
    tracker = started(shape=("n", 4))
    before = tracker.model.SerializeToString()
    with pytest.raises(ShapeError, match=message), tracker.batch():
        call(tracker)
    assert tracker.model.SerializeToString() == before


def test_a_quotient_of_one_survives_the_runtimes_optimiser():
    tracker = started()
    run = session(tracker, [tracker.emit_sizes([N * (1 // N)])]).run
    assert [run(None, {"x": np.zeros((n, 1), np.float32)})[0].item() for n in (1, 8)] == [1, 0]


@pytest.mark.parametrize("opset", [8, 9, 13, 18])
def test_vectors_that_share_their_parts(opset):
    vectors = [
        (0, 0, N % 2, M % 3),
        (4 * (N // 4) - N // 3, 4 * (M // 4) - M // 3),
        (-1, N, 8),
        (7, M),
        (N, 4, N % 2, 1, M),
    ]
    tracker = started(opset)
    tracker.emit_size(N)
    names = [tracker.emit_sizes(vector) for vector in vectors]
    assert ("Where" in ops(tracker)) == (opset >= 9)
    run = session(tracker, names).run
    for n, m in product([0, 1, 5, 12], repeat=2):
        wanted = [[size if isinstance(size, int) else size.evaluate({"n": n, "m": m}) for size in v] for v in vectors]
        assert [got.tolist() for got in run(None, {"x": np.zeros((n, m), np.float32)})] == wanted
