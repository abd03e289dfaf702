"""The measurements behind `benchmarks.scaling`. Each is meant for a process of its own."""

from __future__ import annotations

import contextlib
import copy
import io
import resource
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import ModelProto, helper

import shapeutils
from benchmarks import models, stress
from benchmarks.contenders import TOOLS, load_schemas, load_shapeutils
from benchmarks.measure import MB, peak_memory, timed

Make = Callable[[], ModelProto]


class Cost(NamedTuple):
    seconds: float
    resident: int
    """The growth of the process's peak memory, in bytes."""
    formula: int
    """The length of the longest dim's text, for a tool that gives a model."""


def _peak_resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _ready(tool: str) -> Callable[[ModelProto], Any]:
    load_schemas()
    load_shapeutils()
    compare = shapeutils.compare
    own = {"analyze": shapeutils.analyze, "make_inputs": shapeutils.make_inputs, "compare": lambda m: compare(m, m)}
    return own[tool] if tool in own else TOOLS[tool]()


def cost(make: Make, tool: str = "shapeutils") -> Cost:
    infer, model = _ready(tool), make()
    before = _peak_resident()
    seconds, result = timed(infer, model)
    grown = _peak_resident() - before
    infos = [*result.graph.value_info, *result.graph.output] if isinstance(result, ModelProto) else []
    return Cost(seconds, grown, max([len(d.dim_param) for i in infos for d in i.type.tensor_type.shape.dim], default=0))


def memory(make: Make, tool: str = "shapeutils") -> int:
    return peak_memory(_ready(tool), make())


def external_weights(megabytes: int) -> int:
    """How far `shapeutils infer -o` raises the peak memory, on a model whose weights are a sparse file."""
    from shapeutils.cli import main

    _ready("shapeutils")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        onnx.save(stress.heavy(megabytes, inline=False), f"{folder}/model.onnx")
        with open(f"{folder}/weights.bin", "wb") as file:
            file.truncate(megabytes * MB)
        before = _peak_resident()
        if status := main(["infer", f"{folder}/model.onnx", "-o", f"{folder}/annotated.onnx"]):
            raise RuntimeError(f"exit status {status}")
        return _peak_resident() - before


def merges(rounds: int) -> tuple[float, float]:
    """Seconds a call of our `merge_shapes` and of tf2onnx's."""
    from tf2onnx import utils

    pairs = rounds * [
        ([1, 3, 224, 224], [1, 3, 224, 224]),
        ([-1, 3, -1, -1], [8, -1, 224, 224]),
        ([1, None, 3], (-1, 2, "unk")),
        ([-1, 10], [-1, 10]),
        (None, [1, 2, 3]),
        ([], []),
    ]

    def run(merge: Callable[[Any, Any], object]) -> None:
        for a, b in pairs:
            merge(a, b)

    return timed(run, shapeutils.merge_shapes)[0] / len(pairs), timed(run, utils.merge_shapes)[0] / len(pairs)


def retained(calls: int) -> int:
    """How far calls on models that share no symbol or size raise the peak memory of as many calls before them.

    The peak, because a bounded cache fills and empties in turn.
    """

    def run(numbers: range) -> None:
        for number in numbers:
            model = stress.strided_convs(2)
            batch, _, height, width = model.graph.input[0].type.tensor_type.shape.dim
            batch.dim_param, height.dim_param, width.dim_value = f"batch{number}", f"height{number}", 1 + number
            shapeutils.infer_shapes(model)

    _ready("shapeutils")
    tracemalloc.start()
    levels = []
    for start in 0, calls:
        run(range(start, start + calls))
        levels.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    return levels[1] - levels[0]


def edits(path: Path | None, count: int) -> tuple[float, float]:
    """Seconds of an edit and of a full `analyze`. Each edit puts an Identity after another node."""
    model, analyze = onnx.load(path, load_external_data=False) if path else models.decoder(), _ready("analyze")
    full = min(timed(analyze, model)[0] for _ in range(3))
    nodes = [node for node in model.graph.node if len(node.output) == 1 and node.op_type != "Constant"]
    changes = {}
    for node in map(copy.deepcopy, nodes[:: max(1, len(nodes) // count)]):
        name = node.output[0]
        node.output[0] = f"{name}/before"
        changes[name] = [node, helper.make_node("Identity", node.output, [name])]
    tracker = shapeutils.ShapeTracker(model)

    def run() -> None:
        for name, new in changes.items():
            tracker.replace_node(name, new)

    return timed(run)[0] / len(changes), full
