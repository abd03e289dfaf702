"""How many passes an analysis takes."""

import pytest

from shapeutils import ShapeTracker, analyze
from shapeutils.engine import budget
from shapeutils.engine.interpreter import Interpreter
from tests.graphs import model


@pytest.fixture
def passes(monkeypatch):
    """The budget of each pass over a main graph."""
    found, enter = [], Interpreter.enter

    def counting(self, *args):
        if self.scope.parent is None:
            found.append(self.budget)
        enter(self, *args)

    monkeypatch.setattr(Interpreter, "enter", counting)
    return found


def squeezes(count, outputs, rest=""):
    """As PyTorch exports `x.squeeze(-1)`: `s0` from `x0`, and so on."""
    inputs = ", ".join(f"float[b, 8, t{i}] x{i}" for i in range(count))
    nodes = [
        f"""last{i} = Shape <start = 2> (x{i})
        is_one{i} = Equal (last{i}, one)
        s{i} = If (is_one{i}) <
            then_branch = t () => (p{i}) {{ p{i} = Squeeze (x{i}, two) }},
            else_branch = e () => (q{i}) {{ q{i} = Identity (x{i}) }}>"""
        for i in range(count)
    ]
    constants = "int64[1] one = {1}, int64[1] two = {2}"
    return model(f"({inputs}, float[8, 4] w) => ({outputs}) <{constants}> {{ {' '.join(nodes)} {rest} }}")


@pytest.mark.parametrize("outputs", ["y", "y, s0, s1, s2, s3"])
def test_squeezes_that_no_node_reads_take_one_pass(passes, outputs):
    proto = squeezes(4, outputs, "y = Relu (x0)")
    assert str(analyze(proto)["s3"]) == "float32[...]"
    assert len(passes) == 1
    assert str(ShapeTracker(proto)["s3"]) == "float32[...]"
    assert len(passes) == 1  # the tracker's own inference stands


def test_only_the_squeeze_that_is_read_is_split(passes):
    assert str(analyze(squeezes(4, "y", "y = Gemm (s2, w)"))["y"]) == "float32[b, 4]"
    assert len(passes) == 3
    assert len(set(passes)) == 1


def test_a_later_requirement_decides_an_unread_squeeze():
    proto = squeezes(1, "y, s0", "y = MatMul (x0, w)")
    assert str(analyze(proto)["s0"]) == str(ShapeTracker(proto)["s0"]) == "float32[b, 8, 8]"


def test_the_splits_are_limited(passes):
    analyze(squeezes(6, "y", "y = Sum (s0, s1, s2, s3, s4, s5)"))
    assert len(passes) == 9


def test_no_split_is_begun_that_the_budget_cannot_pay(monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 30)
    monkeypatch.setattr(budget, "STEPS_PER_MAIN_NODE", 0)
    analysis = analyze(squeezes(1, "y", "y = Gemm (s0, w)"))
    assert (str(analysis["s0"]), analysis.problems) == ("float32[...]", [])
