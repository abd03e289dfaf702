import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from shapeutils import BranchMismatchError, Editor, ModelError, ShapeError, ShapeTracker
from tests.graphs import model
from tests.onnx.tracker.oracles import assert_equals_fresh

ort = pytest.importorskip("onnxruntime")


def started(shape=("n", 3), opset=18):
    tracker = ShapeTracker.empty(opset)
    tracker.set_input("x", shape, "float32")
    tracker.set_input("flag", [], "bool")
    return tracker


def run(tracker, outputs, x, flag=True):
    tracker.set_outputs(outputs)
    assert_equals_fresh(tracker)
    onnx.checker.check_model(tracker.model, full_check=True)
    session = ort.InferenceSession(tracker.model.SerializeToString())
    return session.run(None, {"x": np.asarray(x, np.float32), "flag": np.array(flag)})


@pytest.mark.parametrize("opset", [7, 11, 18])
def test_branches_may_return_outer_values_and_one_value_twice(opset):
    t = started(opset=opset)
    a, b = t.cond("flag", lambda: ("x", "x"), lambda: (y := t.op("Neg", "x"), y))
    assert [str(t[name]) for name in (a, b)] == ["float32[n, 3]"] * 2
    assert [y.sum() for flag in (True, False) for y in run(t, [a, b], [[1, 2, 3]], flag)] == [6, 6, -6, -6]


@pytest.mark.parametrize(
    ("otherwise", "error", "message"),
    [
        (lambda t: t.op("Shape", "x"), BranchMismatchError, "dtype of outputs .* float32, int64"),
        (lambda t: ("x", "x"), BranchMismatchError, "number of outputs"),
        (lambda t: t.op("MatMul", "x", np.ones((2, 2), np.float32)), ShapeError, "inner dims differ"),
        (lambda t: None, ShapeError, "must return a name"),
        (lambda t: "nothing", ModelError, "'nothing' is not defined"),
        (lambda t: t.set_outputs(["x"]), ModelError, "outside a branch"),
        (lambda t: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_failure_in_a_branch_leaves_the_model_as_it_was(otherwise, error, message):
    t = started()
    before = t.model.SerializeToString()
    with pytest.raises(error, match=message):
        t.cond("flag", lambda: t.op("Mul", "x", 2), lambda: otherwise(t))
    assert t.model.SerializeToString() == before
    assert str(t[t.cond("flag", lambda: "x", lambda: "x")]) == "float32[n, 3]"


def test_what_a_branch_demands_is_said_only_of_its_own_values():
    t = started()

    def then():
        row = t.op("Reshape", "x", [1, 3])
        assert t.proves("n == 1", at=row) and not t.proves("n == 1") and not t.proves("n == 1", at="x")
        assert str(t.shape("x")) == "(n, 3)" and not t.requirements
        return row

    t.cond("flag", then, lambda: "x")
    assert not t.requirements and [str(each) for each in t.branch_requirements] == ["n == 1, when 'flag' is true"]


def test_an_edit_outside_a_branch_ends_the_facts_that_rested_on_it():
    t = started()
    guard = t.op("Reshape", "x", [1, 3])

    def then():
        assert t.proves("n == 1")
        t.remove_node(guard)
        assert not t.proves("n == 1")
        return "x"

    t.cond("flag", then, lambda: "x")


def test_a_carried_size_is_open_unless_it_is_proved_not_to_change():
    t, seen = started((2, 3)), []

    def body(trip, rows):
        seen.append([size if isinstance(size, int) else None for size in t.shape(rows)])
        return t.op("Concat", rows, "x", axis=0), t.op("Add", trip, t.shape(rows)[0])

    rows, counts = t.loop(3, ["x"], body)
    assert seen == [[None, None], [None, 3]] and (t.shape(rows), t.shape(counts)) == ((8, 3), (3,))
    assert run(t, [counts], np.ones((2, 3)))[0].tolist() == [2, 5, 8]


def test_a_loop_carries_numbers_and_sequences_and_may_carry_nothing():
    t = started()
    (n, _), empty = t.shape("x"), t.op("SequenceEmpty")

    def body(trip, total, items):
        return t.op("Add", total, trip), t.op("SequenceInsert", items, t.op("Gather", "x", trip))

    total, items = t.loop(n, [0, empty], body)
    joined, doubled = t.op("ConcatFromSequence", items, axis=0), t.loop(n, [], lambda trip: t.op("Mul", trip, 2))
    assert [y.tolist() for y in run(t, [total, joined, doubled], np.ones((3, 3)))] == [3, [1] * 9, [0, 2, 4]]


@pytest.mark.parametrize(
    ("op", "attributes"), [("Cast", {"to": 7}), ("ReduceSum", {"keepdims": 0}), ("SequenceConstruct", {})]
)
def test_a_carried_value_keeps_its_dtype_and_rank(op, attributes):
    t = started()
    with pytest.raises(ShapeError, match="must keep the dtype and the rank of 'x'"):
        t.loop(2, ["x"], lambda _, x: t.op(op, x, **attributes))
    assert not t.model.graph.node


def test_a_weight_that_a_branch_adds_stays():
    t = started()

    def then():
        t.set_initializer("w", np.full(3, 2, np.float32))
        return t.op("Mul", "x", "w")

    y = t.op("Add", t.cond("flag", then, lambda: "x"), "w")
    assert run(t, [y], [[1, 2, 3]])[0].tolist() == [[4, 6, 8]]


def test_repeated_names_are_refused_with_the_cure():
    branch = "g () => (r) { r = Relu(x) }"
    t = ShapeTracker(
        model(f"(float[n] x, bool c) => (y) {{ y = If(c) <then_branch = {branch}, else_branch = {branch}> }}")
    )
    for ask in t.shape, t.consumers, t.remove_node:
        with pytest.raises(ShapeError, match="make_names_unique"):
            ask("r")
    assert t.make_names_unique() == 1 and all(str(t[node.key]) == "float32[n]" for node in t.graph.nodes())


def test_constants_as_arrays():
    proto = model("""(float[n, 2] x, float[2] fed) => (y) <float[2] fed = {1, 2}> {
        copy = Identity(w)  listed = Constant<value_floats = [0.5]>()  width = Shape<start = 1>(x)  y = Shape(x) }""")
    weight = np.arange(600, dtype=np.float32)
    far = onnx.TensorProto(name="far", data_type=1, dims=[600], data_location=onnx.TensorProto.EXTERNAL)
    proto.graph.initializer.extend([numpy_helper.from_array(weight, "w"), far])
    values, indices = numpy_helper.from_array(np.float32([7]), "thin"), numpy_helper.from_array(np.array([[1, 0]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    for editor in Editor(proto), ShapeTracker(proto):
        assert np.array_equal(editor.constant("copy"), weight) and editor.constant("listed").dtype == np.float32
        assert editor.constant("thin").tolist() == [[0, 0], [7, 0]]
        assert [editor.constant(name) for name in ("x", "fed", "far", "y")] == [None] * 4
    assert editor.constant("width").tolist() == [2]


def test_an_opset_can_be_added_and_taken_back():
    t = started()
    with t.batch() as batch:
        t.add_opset("com.microsoft", 1)
        assert str(t[t.op("Gelu", "x", domain="com.microsoft")]) == "float32[n, 3]"
        batch.undo()
    with pytest.raises(ShapeError, match="imports no opset"):
        t.op("Gelu", "x", domain="com.microsoft")
    t.add_opset("ai.onnx", 20)
    t.op("Gelu", "x")
    with pytest.raises(ModelError, match="at version 20, so it cannot become 21"):
        t.add_opset("", 21)


def test_no_trip_is_assumed_of_an_added_loop_whose_body_cannot_run_then():
    whole = model("""(float[n] x, float[m] w, float[3] three, float[4] four) => (sums) {
        size = Shape (x)  other = Shape (w)  spare = Sub (size, other)  trips = Squeeze (spare)
        sums = Loop (trips, "") <body = l (int64 i, bool c) => (go, sum) { go = Identity (c)
            sum = Add (x, three)  second = Add (x, four)  third = Add (w, three) }> }""")
    loop = whole.graph.node.pop()
    whole.graph.output[0].name = "trips"
    tracker = ShapeTracker(whole)
    tracker.add_node(loop)
    assert tracker.assumptions == []
    assert_equals_fresh(tracker)
