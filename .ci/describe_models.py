"""Prints what each entry point says about the models under a folder, so that two installations can be compared."""

import sys
from pathlib import Path

import onnx

import shapeutils

paths = sorted(Path(sys.argv[1]).glob("*/*/model.onnx"))
assert len(paths) > 1000, "these are not onnx's operator tests"
for path in paths:
    model = onnx.load(str(path))
    annotated = shapeutils.infer_shapes(model)
    analysis = shapeutils.analyze(annotated)
    print(path.parent.name, *analysis.values(), *analysis.problems)
    print(*[info.SerializeToString().hex() for info in (*annotated.graph.value_info, *annotated.graph.output)])
    print(shapeutils.compare(model, annotated), *shapeutils.ShapeTracker(annotated).outputs.values())
    if not analysis.problems:
        opsets = {entry.domain: entry.version for entry in model.opset_import}
        print(*shapeutils.infer_node(model.graph.node[0], analysis.inputs, opset=opsets))
