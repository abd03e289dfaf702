"""What a question to an `onnx_ir.Oracle` costs."""

from __future__ import annotations

import time
from pathlib import Path

from benchmarks import models
from benchmarks.measure import timed
from shapeutils import analyze

LAYERS = 72


def after_rewrites(path: Path | None, count: int, layers: int = LAYERS) -> tuple[float, float]:
    """CPU seconds of a question after a rewrite, and of `analyze` on the same `ir.Model`.

    Each rewrite puts a new node in the place of an old one, as an onnxscript rule does.
    """
    import onnx_ir as ir  # the other benchmarks run without it

    from shapeutils.onnx_ir import Oracle

    model = ir.load(path) if path else ir.from_proto(models.decoder(layers))
    full = min(timed(analyze, model)[0] for _ in range(3))
    oracle, spent = Oracle(model), []
    nodes = [node for node in model.graph if len(node.outputs) == 1 and node.op_type != "Constant"]
    for old in nodes[:: max(1, len(nodes) // count)]:
        new = ir.Node(old.domain, old.op_type, old.inputs, old.attributes.values())
        ir.convenience.replace_nodes_and_values(model.graph, old, [old], [new], old.outputs, new.outputs)
        start = time.thread_time()  # `timed` would run the cycle collector before each question
        oracle.shape(new.outputs[0])
        spent.append(time.thread_time() - start)
    return sum(spent) / len(spent), full
