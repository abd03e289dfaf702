"""Compares `fold_sizes` with other optimisers: the size nodes that each leaves, and its CPU time."""

from __future__ import annotations

import argparse
import copy
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx
from onnx import GraphProto, ModelProto

from benchmarks import models
from benchmarks.measure import Failed, isolated, print_header, print_rows
from shapeutils import compare_runs, infer_shapes
from shapeutils.onnx.walk import subgraphs

TOOLS: dict[str, tuple[str, Callable[[Any, ModelProto], ModelProto]]] = {
    "shapeutils": ("shapeutils.passes", lambda module, model: module.fold_sizes(model)),
    "onnxsim": ("onnxsim", lambda module, model: module.simplify(model, include_subgraph=True)[0]),
    "onnxslim": ("onnxslim", lambda module, model: module.slim(model)),
    "onnxscript": ("onnxscript.optimizer", lambda module, model: module.optimize(model)),
}
_MAKE_DATA = {"ConstantOfShape", "Expand", "Range", "Tile"}


def size_nodes(graph: GraphProto, is_size: dict[str, bool] | None = None) -> int:
    """Shape, Size and what computes from those and constants alone. `is_size` is False for the constants in sight."""
    is_size = {"": False, **(is_size or {}), **{tensor.name: False for tensor in graph.initializer}}
    count = 0
    for node in graph.node:
        if bodies := [nested.graph for nested in subgraphs(node)]:
            count += sum(size_nodes(body, is_size) for body in bodies)
            continue
        kinds = {is_size.get(name) for name in node.input}
        if node.op_type in ("Shape", "Size") or (kinds - {False} == {True} and node.op_type not in _MAKE_DATA):
            is_size |= dict.fromkeys(node.output, True)
            count += 1
        elif kinds <= {False}:
            is_size |= dict.fromkeys(node.output, False)
    return count


def measured(tool: str, path: Path) -> tuple[int, float, bool]:
    """The size nodes left, the CPU seconds, and False if `compare_runs` finds other outputs."""
    import onnxruntime

    logging.disable(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(4)
    name, fold = TOOLS[tool]
    module, model = import_module(name), onnx.load(path)
    # onnxsim refuses an output that has no shape.
    for info, typed in zip(model.graph.output, infer_shapes(model).graph.output):
        if not info.type.tensor_type.HasField("shape"):
            info.type.tensor_type.shape.dim.extend([type(dim)() for dim in typed.type.tensor_type.shape.dim])
    given, start = copy.deepcopy(model), time.process_time()
    folded = fold(module, given)
    seconds = time.process_time() - start
    return size_nodes(folded.graph), seconds, not compare_runs(model, folded).differs


def _cell(tool: str, path: Path) -> str:
    try:
        left, seconds, is_right = isolated(measured, tool, path)
    except Failed:
        return "failed"
    return f"{left} ({seconds:.2f} s){'' if is_right else ', other outputs'}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fold", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, metavar="MODEL", help="default: generated and published ones")
    parser.add_argument("--offline", action="store_true", help="leave out the published models")
    args = parser.parse_args(argv)
    tools = [tool for tool in TOOLS if find_spec(tool)]
    with tempfile.TemporaryDirectory() as folder:
        if not args.paths:
            models.write_defaults(Path(folder), args.offline)
        print_header("Model", "Size nodes", *tools)
        for path in args.paths or sorted(Path(folder).glob("*/*.onnx")):
            if before := size_nodes(onnx.load(path, load_external_data=False).graph):
                print_rows([[path.stem, before, *[_cell(tool, path) for tool in tools]]])


if __name__ == "__main__":
    main()
