import runpy
from pathlib import Path

import onnx_ir as ir
import onnx_ir.passes.common
import pytest

rewriter = pytest.importorskip("onnxscript.rewriter")
pytest.importorskip("onnxruntime")
pytest.importorskip("hypothesis")

from shapeutils.testing import assert_pass_keeps_values  # noqa: E402
from shapeutils.testing.strategies import models  # noqa: E402

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "onnxscript_rule.py"))
EXPANDS = models(ops=["Expand"], max_steps=2)


def test_the_rule_fires_and_keeps_values():
    dropped = []

    def counting(model: ir.Model):
        dropped.append(EXAMPLE["drop_expands"](model))

    assert_pass_keeps_values(counting, EXPANDS, examples=25)
    assert any(dropped)


def test_the_rule_without_the_proof_is_caught():
    unproved = rewriter.RewritePass([rewriter.RewriteRule(EXAMPLE["expand"], EXAMPLE["identity"])])
    with pytest.raises(AssertionError, match="after the pass"):
        assert_pass_keeps_values(unproved, EXPANDS, examples=25)


def test_the_round_trip_through_onnx_ir_is_no_change():
    with pytest.raises(AssertionError, match="changed no model"):
        assert_pass_keeps_values(onnx_ir.passes.common.TopologicalSortPass(), EXPANDS, examples=10)
