import re

import numpy as np
import onnx
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from onnx.helper import make_node

from shapeutils import ModelError, ShapeError, ShapeTracker, TensorType, analyze, register_rule
from tests.graphs import model

START = """(float[N, K] x, float[M, 4] y, bool c, int64 n) => (out) <int64[2] to = {-1, 2}, int64[1] one = {1}> {
    a = Relu(x)
    b = Neg(y)
    out = Identity(a)
}"""
TEMPLATES = [
    "{r} = Relu({a})",
    "{r} = Transpose({a})",
    "{r} = Add({a}, {b})",
    "{r} = MatMul({a}, {b})",
    "{r} = Concat<axis = 0>({a}, {b})",
    "{r} = Concat<axis = 1>({a}, {b})",
    "{r} = Reshape({a}, to)",
    "{r} = Slice({a}, one, to_end, one)",
    "{r}s = Shape({b})  {r} = Reshape({a}, {r}s)",
    "{r}s = Shape({b})  {r} = Expand({a}, {r}s)",
    "{r}s = NonZero({a})  {r} = Cast<to = 1>({r}s)",
    "{r} = custom.Mystery({a})",
    "{r} = If(c) <then_branch = t () => (t1) {{ t1 = Relu({a}) }}, else_branch = e () => (e1) {{ e1 = Neg({b}) }}>",
    (
        '{r} = Loop(n, "", {a}) <body = g (int64 i, bool go, p) => (go2, q) '
        "{{ go2 = Identity(go) q = Concat<axis = 0>(p, {b}) }}>"
    ),
]
picks = st.integers(0, 50)
dims = st.sampled_from(["N", "M", "K", 0, 1, 4, 6, None])


def nodes(text):
    return list(model(f"() => () {{ {text} }}").graph.node)


def summary(analysis, names):
    """Everything that an analysis says, with made-up symbols numbered as they appear."""
    facts = [*analysis.requirements, *analysis.assumptions]
    lines = [f"{name}: {analysis[name]}" for name in names]
    lines += [f"{fact} at {fact.node}" for fact in facts] + [f"{p.kind} at {p.node}" for p in analysis.problems]
    lines += [f"{unknown.node} {unknown.cause}" for unknown in analysis.unknowns]
    seen = {}
    return re.sub(r"unk_\d+", lambda match: f"?{seen.setdefault(match[0], len(seen))}", "\n".join(lines))


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model = model(START)
        self.tracker = ShapeTracker(self.model)
        self.tracker.set_initializer("to_end", np.array([2**62]))
        self.made = 0

    def floats(self):
        return ["x", "y", *[node.output[0] for node in self.model.graph.node if not node.output[0].endswith("s")]]

    def build(self, template, result, a, b):
        self.made += 1
        names = self.floats()
        text = template.format(r=result, a=names[a % len(names)], b=names[b % len(names)])
        return nodes(text.replace(f"{result}s", f"t{self.made}s"))

    def attempt(self, edit, *args):
        before = self.model.SerializeToString()
        try:
            edit(*args)
        except ModelError:
            assert self.model.SerializeToString() == before

    @rule(template=st.sampled_from(TEMPLATES), a=picks, b=picks)
    def add(self, template, a, b):
        for node in self.build(template, f"v{self.made}", a, b):
            self.tracker.add_node(node)

    @rule(template=st.sampled_from(TEMPLATES), old=picks, a=picks, b=picks)
    def replace(self, template, old, a, b):
        name = self.floats()[2:][old % len(self.floats()[2:])]
        self.attempt(self.tracker.replace_node, name, self.build(template, name, a, b))

    @rule(old=picks)
    def remove(self, old):
        self.attempt(self.tracker.remove_node, self.model.graph.node[old % len(self.model.graph.node)])

    @rule(value=st.sampled_from([[-1, 2], [0, -1], [4, -1], [-1], [2, 3]]))
    def set_initializer(self, value):
        self.tracker.set_initializer("to", np.array(value))

    @rule(name=st.sampled_from(["x", "y"]), shape=st.tuples(dims, dims))
    def set_input(self, name, shape):
        self.tracker.set_input(name, shape)

    @invariant()
    def equals_a_fresh_analysis(self):
        fresh = analyze(self.model)
        assert set(self.tracker) == set(fresh)
        assert summary(self.tracker, sorted(fresh)) == summary(fresh, sorted(fresh))


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=60, stateful_step_count=25, derandomize=True, deadline=None, database=None)


def test_an_edit_reaches_only_as_far_as_types_change():
    seen = []

    @register_rule("Spy", domain="custom")
    def spy(x, *, tag):
        seen.append(tag)
        return x.shape

    tracker = ShapeTracker(
        model("""(float[N, 4] x, float[M] y) => (d, e) {
            a = custom.Spy<tag = "up">(x)  b = Relu(a)  c = custom.Spy<tag = "down">(b)  d = Neg(c)
            e = custom.Spy<tag = "aside">(y)
        }""")
    )
    for op, expected, calls in [
        ("Tanh", "float32[N, 4]", []),
        ("Transpose", "float32[4, N]", ["down"]),
        ("NonZero", "int64[2, unk_0]", ["down"]),
    ]:
        seen.clear()
        tracker.replace_node("b", make_node(op, ["a"], ["b"]))
        assert (str(tracker["d"]), seen) == (expected, calls)


def test_facts_go_with_the_node_that_taught_them():
    tracker = ShapeTracker(model("(float[N, K] x, float[4, 2] w) => (r) { p = MatMul(x, w)  r = Relu(x) }"))
    assert (str(tracker["r"]), len(tracker.requirements)) == ("float32[N, 4]", 1)
    tracker.remove_node("p")
    assert (str(tracker["r"]), tracker.requirements) == ("float32[N, K]", [])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.remove_node("a"), "still reads 'a'"),
        (lambda t: t.remove_node("out"), "graph output 'out'"),
        (lambda t: t.remove_node("outt"), "did you mean 'out'"),
        (lambda t: t.add_node(make_node("Neg", ["x"], ["b"])), "'b' is defined twice"),
        (lambda t: t.add_node(make_node("Neg", ["nope"], ["z"])), "'nope' is not defined"),
        (lambda t: t.add_node(make_node("Neg", ["z"], ["z"])), "cycle"),
        (lambda t: t.replace_node("a", make_node("Neg", ["out"], ["a"])), "cycle"),
        (lambda t: t.set_initializer("a", np.zeros(2)), "empty or taken"),
        (lambda t: t.set_input("z", [2]), "needs a dtype"),
        (lambda t: t.set_input("x", [2, 3]), "'N', which is no input dim"),
        (lambda t: t.add_node(*nodes(TEMPLATES[-2].format(r="z", a="x) t1 = Neg(x", b="y"))), "defined twice"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, message):
    proto = model(START)
    tracker = ShapeTracker(proto, assume=["N >= 1"])
    before = proto.SerializeToString(), dict(tracker)
    with pytest.raises(ShapeError, match=message):
        edit(tracker)
    assert (proto.SerializeToString(), dict(tracker)) == before


def test_an_unsorted_model_is_put_in_order_by_its_first_edit():
    proto = model("(float[N, 3] x) => (r) { [last] r = Neg(a)  a = Relu(x) }")
    tracker = ShapeTracker(proto)
    tracker.set_input("z", TensorType(1, ("M", 3)))
    tracker.replace_node("last", make_node("Concat", ["a", "z"], ["r"], axis=0))
    tracker.annotate()
    assert str(tracker["r"]) == "float32[M + N, 3]"
    onnx.checker.check_model(proto, full_check=True)


def test_many_nodes_fit_in_one_place():
    tracker = ShapeTracker(model(START))
    for i in range(80):
        tracker.add_node(make_node("NonZero", ["a"], [f"v{i}"]))
    assert dict(tracker) == dict(analyze(tracker.model))
