"""A built-in rule refuses a malformed node on purpose: no problem is of the kind `internal`.

One operator: `pytest "tests/onnx/rules/test_malformed.py" -k Conv`. The long mode: set `MALFORMED_NODES=2000`.
"""

import os
from contextlib import suppress
from random import Random
from traceback import extract_tb

import onnx
import pytest

from shapeutils import ModelError, analyze
from shapeutils.onnx.read.signatures import known_operators
from tests.graphs import model
from tests.onnx.rules.odd_nodes import OddNode

NODES = int(os.environ.get("MALFORMED_NODES", "30"))


def internal_faults(domain, op, count):
    """One example for each line of a rule that raises by accident."""
    random, found = Random(f"{domain}:{op}"), {}
    for _ in range(count):
        model = OddNode(domain, op, random).model()
        with suppress(ModelError):
            for problem in analyze(model, assume_nonempty=random.random() < 0.8).problems:
                if problem.kind == "internal":
                    frames = extract_tb(problem.cause.__traceback__)
                    frame = ([frame for frame in frames if "onnx/rules" in frame.filename] or frames)[-1]
                    place = f"{frame.filename}:{frame.lineno}"
                    found.setdefault(place, f"{place}: {problem.cause!r}\n{onnx.printer.to_text(model)}")
    return found


@pytest.mark.parametrize(
    ("domain", "op"), known_operators(), ids=[f"{domain or 'onnx'}.{op}" for domain, op in known_operators()]
)
def test_no_rule_fails_by_accident(domain, op):
    if found := internal_faults(domain, op, NODES):
        pytest.fail("\n\n".join(found.values()), pytrace=False)


@pytest.mark.parametrize("op", ["SequenceConstruct", "Sum", "Max", "Mean"])
@pytest.mark.parametrize("inputs", [[""], ["x", ""], ["", "x"]])
def test_an_item_of_a_variadic_input_cannot_be_absent(op, inputs):
    proto = model(f"(float[2] x) => (y) {{ y = {op}(x) }}")
    proto.graph.node[0].input[:] = inputs
    (found,) = analyze(proto).problems
    assert (found.kind, found.message) == ("invalid", f"its input {inputs.index('')} is missing")
