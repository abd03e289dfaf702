"""An onnxscript rule that needs a proof: it drops each Expand that changes nothing, whatever computes its target.

python examples/onnxscript_rule.py MODEL OUT
"""

import sys
from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import RewriteRule

from shapeutils.onnx_ir import Oracle


def expand(op: Any, x: ir.Value, target: ir.Value) -> Any:
    return op.Expand(x, target)


def identity(op: Any, x: ir.Value, **_: Any) -> Any:
    return op.Identity(x)


def drop_expands(model: ir.Model) -> int:
    """Edits the model in place, and returns how many nodes went."""
    # What is only true of tensors that are not empty is no ground for a rewrite.
    oracle = Oracle(model, assume_nonempty=False)

    def changes_nothing(context: Any, x: ir.Value, **_: Any) -> bool:
        return oracle.same_shape(x, context.output_values[0])

    return int(RewriteRule(expand, identity, changes_nothing).apply_to_model(model))


if __name__ == "__main__":
    rewritten = ir.load(sys.argv[1])
    print(f"dropped {drop_expands(rewritten)} nodes")
    ir.save(rewritten, sys.argv[2])
