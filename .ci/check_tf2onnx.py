"""With install(), each GraphDef of the shared corpus converts, gives TensorFlow's values and is truly annotated.

python .ci/check_tf2onnx.py SHARED [--plain] [CASE ...]      (--plain: tf2onnx by itself, for comparison)
"""

import argparse
import contextlib
import gzip
import json
import logging.handlers
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

import shapeutils.tf2onnx

OPSET = 15
LEAST_CASES = 24


def recorded_feeds(graph, inputs):
    """The shapes are recorded, the contents are not: scalars count up, so that every branch runs."""
    random = np.random.default_rng(0)
    for run, shapes in enumerate(zip(*inputs.values())):
        feeds = {}
        for name, shape in zip(inputs, shapes):
            dtype = graph.get_tensor_by_name(name).dtype
            if dtype.is_floating:
                value = random.standard_normal(shape)
            elif dtype.is_bool:
                value = np.full(shape, run % 2)
            else:
                value = random.integers(0, 8, shape) if shape else run + name.startswith("n")
            feeds[name] = np.asarray(value, dtype.as_numpy_dtype)
        yield feeds


def check_model(model, of_varying_rank):
    """onnx.checker wants a shape on every output, and no shape is true of one whose rank varies."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for info in list(copy.graph.output):
        if info.name in of_varying_rank:
            assert not info.type.tensor_type.HasField("shape"), f"{info.name} has no one rank, but is given one"
            copy.graph.output.remove(info)
    onnx.checker.check_model(copy, full_check=True)


def check(case, plain):
    inputs = json.loads(gzip.decompress((case / "tf_truth.json.gz").read_bytes()))["inputs"]
    graph_def = tf.compat.v1.GraphDef.FromString((case / "graph.pb").read_bytes())
    read = {name.lstrip("^").split(":")[0] for node in graph_def.node for name in node.input}
    outputs = sorted(f"{node.name}:0" for node in graph_def.node if node.name not in read)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    model, _ = tf2onnx.convert.from_graph_def(graph_def, input_names=[*inputs], output_names=outputs, opset=OPSET)
    runtime = onnxruntime.InferenceSession(model.SerializeToString())
    ranks = {name: set() for name in outputs}
    with tf.compat.v1.Session(graph=graph) as session:
        for feeds in recorded_feeds(graph, inputs):
            for name, actual, expected in zip(outputs, runtime.run(outputs, feeds), session.run(outputs, feeds)):
                np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4, err_msg=name, strict=True)
                ranks[name].add(expected.ndim)
            if not plain:
                shapeutils.cross_check(model, feeds, declared=True).raise_if_wrong()
    check_model(model, {name for name in outputs if len(ranks[name]) > 1})
    typed = {info.name for info in (*model.graph.value_info, *model.graph.output)}
    untyped = [name for node in model.graph.node for name in node.output if name and name not in typed]
    assert plain or not untyped, f"no value_info for {untyped}"
    return f"{len(model.graph.node)} nodes; {', '.join(map(str, shapeutils.analyze(model).outputs.values()))}"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--plain", action="store_true")
    args = parser.parse_intermixed_args()
    onnxruntime.set_default_logger_severity(4)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("tf2onnx").setLevel(logging.WARNING if args.cases else logging.CRITICAL)
    # A warning of ours means that tf2onnx's inference stood in, or that the model has a fault.
    warnings = logging.handlers.BufferingHandler(capacity=10**6)
    logging.getLogger("shapeutils.tf2onnx").addHandler(warnings)
    cases = [path.parent for path in sorted(args.shared.glob("corpus/*/*/graph.pb"))]
    faults = [f"only {len(cases)} cases were found"] if len(cases) < LEAST_CASES else []
    cases = [case for case in cases if case.name in args.cases or not args.cases]
    passed = 0
    with contextlib.nullcontext() if args.plain else shapeutils.tf2onnx.installed():
        for case in cases:
            try:
                print(f"{case.name}: {check(case, args.plain)}", flush=True)
                passed += 1
            except Exception as error:  # the three frameworks' errors share no other base
                faults.append(f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:400]}")
            faults += [f"{case.name}: {record.getMessage()}" for record in warnings.buffer]
            warnings.flush()
    print(f"{passed} of {len(cases)} graphs convert and give TensorFlow's values")
    for fault in faults:
        print(f"SHORTFALL {fault}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
