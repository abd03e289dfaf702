"""What edits through a `ShapeTracker` cost. Each function returns CPU seconds."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper

from benchmarks import models
from benchmarks.builder import Builder
from benchmarks.measure import print_header, print_rows, timed
from shapeutils import ShapeTracker, analyze

_LAYERS = 72
"""The generated decoder then has 288 Reshapes, as an exported Llama of 32 layers has."""


def constant_targets(path: Path | None, batched: bool, layers: int = _LAYERS) -> tuple[float, float]:
    """Giving each Reshape a constant target, with a question after each edit or after the batch; and one `analyze`."""
    model = onnx.load(path, load_external_data=False) if path else models.decoder(layers)
    analysis, full = analyze(model), min(timed(analyze, model)[0] for _ in range(3))
    changes: list[tuple[NodeProto, np.ndarray]] = []
    for node in model.graph.node:
        if node.op_type == "Reshape" and (new := analysis.shape(node.output[0])) is not None:
            old = analysis.shape(node.input[0]) or ()
            target = [
                dim if isinstance(dim, int) else 0 if old[i : i + 1] == (dim,) else -1 for i, dim in enumerate(new)
            ]
            if target.count(-1) < 2:
                inputs = [node.input[0], f"{node.output[0]}/target"]
                changes.append(
                    (helper.make_node("Reshape", inputs, node.output, node.name), np.array(target, np.int64))
                )
    tracker, last = ShapeTracker(model), model.graph.output[0].name

    def run() -> None:
        with tracker.batch() if batched else nullcontext():
            for node, target in changes:
                tracker.set_initializer(node.input[1], target)
                tracker.replace_node(node, node)
                if not batched:
                    tracker.shape(node.output[0])
        assert tracker.shape(last) is not None

    return timed(run)[0], full


def building(nodes: int) -> float:
    """Building from `ShapeTracker.empty`, asking for the shape and the contents after each node.

    Each block has an input of its own, makes up sizes and elements, learns a fact, assumes one, and branches.
    """
    g = Builder()
    x, flag = g.input("batch", 8), g.input(dtype=TensorProto.BOOL)
    while len(g.graph.node) < nodes:
        rows = g("GatherND", x, g("Transpose", g("NonZero", g("ReduceMax", x, axes=[1], keepdims=0))))
        some = g("Slice", rows, [0], g.input(1, dtype=TensorProto.INT64), [0])
        pairs = g("Reshape", g("Transpose", some), g.shape(g.size(some, 0), 2, 4))
        yes, no = g.body(), g.body()
        either = g("If", flag, then_branch=yes.finish(yes("Unique", pairs)), else_branch=no.finish(no("Unique", x)))
        x = g("Add", x, g("ReduceMean", either))
    inputs = {info.name: info for info in g.graph.input}

    def run() -> None:
        tracker = ShapeTracker.empty(17)
        for node in g.graph.node:
            for name in node.input:
                if name in inputs:
                    tracker.set_input(inputs.pop(name))
            tracker.add_node(node)
            assert tracker.shape(node.output[0]) is not None
            tracker.contents(node.output[0])

    return timed(run)[0]


def chained_ifs(count: int) -> float:
    """Opening a tracker on Ifs that each read the one before and make up a size, and asking for the last one's."""
    model = _chained_ifs(count)
    return timed(lambda: ShapeTracker(model).shape(model.graph.output[0].name))[0]


def _chained_ifs(count: int) -> ModelProto:
    g = Builder()
    x, flag = g.input("batch", 8), g.input(dtype=TensorProto.BOOL)
    for _ in range(count):
        yes, no = g.body(), g.body()
        x = g("If", flag, then_branch=yes.finish(yes("Concat", x, x, axis=0)), else_branch=no.finish(no("Neg", x)))
    return g.model(x)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.edits", description=__doc__)
    parser.add_argument("--model", type=Path, metavar="PATH", help="for the targets (default: the generated decoder)")
    path = parser.parse_args().model
    print_header("What", "Times", "Seconds")
    for what, (cost, base) in {
        "constant Reshape targets, one at a time, against `analyze`": constant_targets(path, False),
        "the same in a batch": constant_targets(path, True),
        "building 20,000 nodes against 2,000": (building(20_000), building(2000)),
        "opening 2,000 chained Ifs against 200": (chained_ifs(2000), chained_ifs(200)),
    }.items():
        print_rows([[what, f"{cost / base:.1f}", f"{cost:.3f} against {base:.3f}"]])


if __name__ == "__main__":
    main()


def building_inside(op: str, nodes: int) -> float:
    """Building a branch of an If or the body of a Loop, and asking for the shape after each node."""
    tracker = ShapeTracker.empty(17)
    tracker.set_input("x", ["batch", 8], "float32")
    tracker.set_input("flag", [], "bool")

    def layers(x: str) -> str:
        for _ in range(nodes // 4):
            rows, _ = tracker.shape(x) or ()
            x = tracker.op("Transpose", tracker.reshape(x, [rows, 2, 4]), perm=[0, 2, 1])
            assert tracker.shape(x) is not None
            x = tracker.op("Add", tracker.reshape(x, [rows, 8]), 1)
        return x

    if op == "If":
        return timed(lambda: tracker.cond("flag", lambda: layers("x"), lambda: "x"))[0]
    return timed(lambda: tracker.loop(3, ["x"], lambda _, x: layers(x)))[0]
