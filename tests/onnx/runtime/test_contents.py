"""The cross-check compares known contents with the run."""

import numpy as np
import pytest

from shapeutils import analyze, cross_check, register_rule
from shapeutils.checking.runs import Runs
from shapeutils.onnx.runtime.check import CrossCheck
from shapeutils.onnx.runtime.probe import Probe
from shapeutils.rules import temporary_rules, unknown, vector
from shapeutils.types import TensorType
from tests.onnx.runtime.models import ones, parse

NODES = "s = Shape (x)  [last] y = Abs (s)"
PLACES = {
    "main graph": NODES,
    "branch": f"""out = If (yes) <
        then_branch = t () => (int64[2] y) {{ {NODES} }}, else_branch = e () => (int64[2] z) {{ z = Shape (x) }}>""",
    "loop": f"""out = Loop (two, yes) <body = b (int64 i, bool go) => (bool on, int64[2] y) {{
        on = Identity (go)  {NODES} }}>""",
    "scan": f"out = Scan <num_scan_inputs = 1, body = b (float[] row) => (int64[2] y) {{ {NODES} }}> (x)",
}


@pytest.fixture
def abs_rule():
    """Registers a rule for Abs until the test ends."""
    with temporary_rules():
        yield register_rule("Abs", domain="")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        (lambda n, m: (m, n), "element 0 is 2, but m is 3"),
        (lambda n, m: (n, 4), "element 1 is 3, not 4"),
        (lambda n, m: (unknown("data"),) * 2, "element 1 is 3, but"),
        (lambda n, m: (n, unknown("data", high=2)), "is at most 2"),
    ],
)
def test_wrong_contents_are_caught(abs_rule, place, elements, reason):
    nodes = PLACES[place] + "  out = Identity (y)" * (place == "main graph")
    model = parse(f"g (float[n, m] x, bool yes) => (int64[] out) <int64 two = {{2}}> {{ {nodes} }}")
    feeds = {"x": ones(2, 3), "yes": True}
    assert cross_check(model, feeds).ok
    abs_rule(lambda s: vector(elements(*s.sizes)))
    wrong = cross_check(model, feeds).wrong[0]
    assert (wrong.node, wrong.actual) == ("last", "int64[2] = [2, 3]")
    assert reason in wrong.reason


@pytest.mark.parametrize(
    "array",
    [
        np.array([-(2**63), 2**63 - 1, -(2**53) - 1, -1]),
        np.array([2**64 - 1, 5], np.uint64),
        np.array([[-7], [2**31 - 1]], np.int32),
        np.array([1e-45, -np.inf, 0.1, 3e38], np.float32),
        np.array(0.1),
        np.array([True, False]),
    ],
    ids=lambda array: array.dtype.name,
)
def test_elements_leave_a_branch_exactly(array):
    dtype = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
    model = parse(f"""g ({dtype}[] x, bool c) => ({dtype}[] y) {{ y = If (c) <
        then_branch = t () => ({dtype}[] a) {{ a = Identity (x) }},
        else_branch = e () => ({dtype}[] b) {{ b = Identity (x) }}> }}""")
    path, type_ = (("y", "then_branch"),), TensorType(analyze(model).dtype("x"), None)
    probe = Probe(model, None, {(): {}, path: {"a": type_}}, contents={path: {"a": (0,) * array.size}})
    (branch,) = probe.run({"x": array, "c": np.array(True)}).children
    assert branch.values["a"].elements == tuple(array.ravel().tolist())


def test_a_symbol_for_an_inputs_element_is_bound_from_the_input(abs_rule):
    model = parse("g (int64[1] k) => (int64[1] y) { y = Abs (k) }")
    abs_rule(lambda k: vector([k.sizes[0] + 1]))
    assert "element 0 is 5, but value_0 + 1 is 6" in str(cross_check(model, {"k": [5]}))


def test_an_overflow_is_outside_the_promise():
    model = parse("g (int64[1] k) => (int64[1] y) <int64[1] one = {1}> { y = Add (k, one) }")
    assert analyze(model).contents("y")
    assert cross_check(model, {"k": [2**63 - 1]}).ok


@pytest.mark.parametrize("k", [2**60 + 1, 2**62, -(2**62)])
def test_so_is_a_reduction_that_rounds_or_stops_at_the_limit(k):
    model = parse("""g (int64[1] k) => (int64[1] y) <int64[1] three = {3}> {
        both = Concat <axis = 0> (k, three)  y = ReduceProd (both) }""")
    assert analyze(model).contents("y")
    assert cross_check(model, {"k": [k]}).ok


def test_a_watcher_gets_the_symbols_of_each_trip():
    model = parse("""
        g (float[n] x) => (float[?] y) <int64 two = {2}> {
            y = Loop (two, , x) <body = b (int64 i, bool go, float[?] old) => (bool on, float[?] new) {
                on = Identity (go)
                new = Concat <axis = 0> (old, old)
            }>
        }""")
    analysis, seen = analyze(model), []
    check = CrossCheck(model, None, analysis, watch=lambda *execution: seen.append(execution))
    Runs([{"x": ones(3)}]).check(check, check.checker)
    assert [analysis.shape("new")[0].evaluate(sizes) for path, sizes in seen if path] == [6, 12]
