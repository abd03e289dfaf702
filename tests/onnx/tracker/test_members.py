import pickle
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from shapeutils import ModelError, ShapeError, ShapeTracker, register_rule
from shapeutils.rules import temporary_rules
from tests.graphs import model
from tests.onnx.tracker.oracles import assert_equals_fresh, nodes

BRANCHED = """(float[N] x, bool c) => (float[?] y, float[?] z) {
    a = Relu(x)
    y, z = If(c) <
        then_branch = t () => (float[?] p, float[?] p) <float[1] k = {2}> { [same] w = Neg(a) p = Mul(w, k) },
        else_branch = e () => (float[?] q, float[?] r) { q = Abs(a) r = Neg(q) }>
    [same] w = Neg(x)
}"""
COUNTS = "(float[N] x, float[M] y) => (b) { r = Relu(y) s = Neg(r) b = NonZero(s) }"


def texts(protos):
    return [f"{','.join(node.output)}={node.op_type}({','.join(node.input)})" for node in protos]


def test_who_computes_and_who_reads():
    tracker = ShapeTracker(model(BRANCHED))
    assert (tracker.node("q").op_type, tracker.node("x")) == ("Abs", None)
    assert texts(tracker.consumers("a")) == ["w=Neg(a)", "q=Abs(a)"]
    assert [tracker.fresh_name(stem) for stem in ("q", "q", "new", "same")] == ["q_1", "q_2", "new", "same_1"]
    with pytest.raises(ModelError, match="no value named 'aa'; did you mean 'a'"):
        tracker.consumers("aa")


def test_outputs_keep_their_names():
    tracker = ShapeTracker(model("(float[N] x) => (float[N] y) { y = Relu(x) z = Neg(y) w = Abs(x) }"))
    tracker.replace_uses("y", "w")
    assert texts(tracker.model.graph.node) == ["y_1=Relu(x)", "w=Abs(x)", "z=Neg(w)", "y=Identity(w)"]
    assert tracker.remove_unused() == 2
    tracker.set_outputs(["w", "y"])
    onnx.checker.check_model(tracker.model, full_check=True)


def test_an_inlined_branch_clashes_with_no_name():
    tracker = ShapeTracker(model(BRANCHED))
    tracker.inline_branch("y", "then_branch")
    assert texts(tracker.model.graph.node) == ["a=Relu(x)", "w_1=Neg(a)", "y=Mul(w_1,k)", "z=Identity(y)", "w=Neg(x)"]
    assert [node.name for node in tracker.model.graph.node if node.name] == ["same_1", "same"]
    onnx.checker.check_model(tracker.model, full_check=True)


def test_edits_inside_a_branch():
    tracker = ShapeTracker(model(BRANCHED))
    tracker.add_node(make_node("Concat", ["q", "x"], ["long"], axis=0))
    tracker.replace_uses("r", "long")
    tracker.set_initializer("k", np.ones((), np.float32))
    assert (str(tracker["r"]), tracker.shape("k"), tracker.model.graph.initializer[:]) == ("float32[2*N]", (), [])
    assert_equals_fresh(tracker)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.replace_uses("a", "q"), "cannot read 'q'"),
        (lambda t: t.replace_uses("a", "y"), "cycle"),
        (lambda t: t.add_node(make_node("Add", ["p", "q"], ["both"])), "no graph sees all its inputs"),
        (lambda t: t.add_node(make_node("Neg", ["q"], ["a"])), "'a' is defined twice"),
        (lambda t: t.remove_node("q"), "graph output 'q'"),
        (lambda t: t.set_outputs(["q"]), "a value of a subgraph"),
        (lambda t: t.inline_branch("a", "then_branch"), "is no If"),
        (lambda t: t.inline_branch("y", "then"), "no branch 'then'"),
    ],
)
def test_a_refused_edit_in_a_subgraph_changes_nothing(edit, message):
    tracker = ShapeTracker(model(BRANCHED))
    with pytest.raises(ModelError, match=message):
        edit(tracker)
    assert tracker.model == model(BRANCHED)
    assert_equals_fresh(tracker)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q = Neg(x)", "name of a value outside"),
        ("v = Add(x, c)", "bool"),
        ("v = Neg<axis = 1>(x)", "axis"),
        ("v = other.Op(x)", "imports no opset"),
    ],
)
def test_an_edit_that_makes_the_model_invalid_shows_in_the_problems(text, message):
    tracker = ShapeTracker(model(BRANCHED))
    tracker.add_node(node := nodes(text)[0])
    assert any(problem.kind == "invalid" and message in problem.message for problem in tracker.problems)
    tracker.remove_node(node)
    assert not tracker.problems


def test_a_batch_is_inferred_once_and_undone_as_a_whole():
    with temporary_rules():
        calls = []
        register_rule("Spy", domain="custom")(lambda x: calls.append(x.shape) or x.shape)
        tracker = ShapeTracker(model("(float[N] x) => (y) { y = custom.Spy(x) }"))
        with tracker.batch():
            for size in range(5):
                tracker.set_initializer("k", np.zeros(size, np.float32))
                tracker.replace_node("y", make_node("Spy", ["k"], ["y"], domain="custom"))
        assert calls[1:] == [(4,)]
        before = tracker.model.SerializeToString()
        with pytest.raises(KeyError), tracker.batch():
            tracker.replace_uses("k", "x")
            tracker.remove_unused()
            tracker.annotate()
            raise KeyError
        assert (tracker.model.SerializeToString(), tracker.shape("y")) == (before, (4,))


def test_a_requirement_that_moves_to_a_later_node_disturbs_nothing_after_that():
    with temporary_rules():
        calls = []
        register_rule("Spy", domain="custom")(lambda x: calls.append(x.shape) or x.shape)
        text = "(float[N, K] x, float[4, 2] w) => (y) { p = MatMul(x, w) q = MatMul(x, w) y = custom.Spy(x) }"
        tracker = ShapeTracker(model(text))
        tracker.remove_node("p")
        assert (len(calls), [requirement.node for requirement in tracker.requirements]) == (1, ["q"])


def test_a_symbol_keeps_its_name_until_something_upstream_changes():
    tracker = ShapeTracker(model(COUNTS))
    kept = tracker["b"]
    tracker.add_node(make_node("NonZero", ["x"], ["a"]))
    tracker.add_node(make_node("NonZero", ["s"], ["twin"]))
    with suppress(KeyError), tracker.batch():
        tracker.replace_node("r", make_node("Abs", ["y"], ["r"]))
        undone = tracker["b"]
        raise KeyError
    tracker = pickle.loads(pickle.dumps(tracker))
    assert tracker["b"] == tracker["twin"] == kept != tracker["a"] and tracker.proves("unk_0 <= M")
    tracker.replace_node("r", make_node("Floor", ["y"], ["r"]))
    assert tracker["b"] not in (kept, undone, tracker["a"])
    with pytest.raises(ShapeError, match="no size named 'unk_0'"):
        tracker.bounds("unk_0")


def test_the_options_stay_in_force():
    text = "(float[N, M] x, int64[1] k) => (y) { y = Tile(s, k) s = Shape(x) }"
    tracker = ShapeTracker(model(text), sizes={"N": 2}, values={"k": 2}, assume=["M % 4 == 0"])
    tracker.annotate()
    tracker = pickle.loads(pickle.dumps(tracker))
    tracker.set_input("z", ["N", "M"], np.float32)
    tracker.replace_uses("x", "z")
    assert (str(tracker.contents("y")), tracker.proves("M % 2 == 0")) == ("(2, M, 2, M)", True)


@pytest.mark.parametrize("trusts", [False, True])
def test_a_new_input_shape_outdates_what_the_file_declares(trusts):
    text = "(float[1, 4] x) => (y) <float[1, 4] a> { a = custom.Mystery(x) y = Relu(a) }"
    tracker = ShapeTracker(model(text), trust_annotations=trusts)
    assert tracker.shape("y") == (1, 4)
    tracker.set_input("x", [3, 4])
    assert str(tracker["y"]) == "float32[...]"
    assert_equals_fresh(tracker, trust_annotations=trusts)


def test_building_from_nothing():
    tracker = ShapeTracker.empty(18, sizes={"N": 2}, assume=["M >= 8"])
    tracker.set_input("x", ["N", "M"], np.float32)
    text = "s = Shape(x) i = NonZero(x) k = Constant<value_ints = [0]>() n = Shape(i) y = Slice(x, k, end)"
    for node in nodes(text):
        if "end" in node.input:
            tracker.set_input("end", [1], np.int64)
        tracker.add_node(node)
        assert tracker.shape(node.output[0]) is not None
    assert (str(tracker.contents("n")), tracker.bounds("M")) == ("(2, unk_0)", (8, None))
    tracker.set_outputs(["y"])
    tracker.annotate()
    assert texts(tracker.model.graph.node) == texts(nodes(text))
    onnx.checker.check_model(tracker.model, full_check=True)


def test_facts_may_come_from_an_iterator():
    assert ShapeTracker(model(COUNTS), assume=iter(["N >= 4"])).proves("N >= 4")
