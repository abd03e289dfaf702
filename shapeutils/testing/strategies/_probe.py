"""Runs a few nodes in ONNX Runtime. The runtime, never our own inference, tells the generator what a value holds."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import onnx

from shapeutils.extras import import_extra
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.runtime.session import parse_type
from shapeutils.onnx.walk import all_nodes

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"


class Rejected(Exception):
    """A step led nowhere: the runtime refuses it, or its values grow too large."""


def make_model(graph: onnx.GraphProto, opsets: dict[str, int]) -> onnx.ModelProto:
    imports = [onnx.OperatorSetIdProto(domain=domain, version=version) for domain, version in opsets.items()]
    return onnx.ModelProto(ir_version=10, graph=graph, opset_import=imports)


def load(model: onnx.ModelProto) -> Any:
    session_type, options = _runtime()
    try:
        return session_type(model.SerializeToString(), options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # the runtime's errors share no narrower base
        raise Rejected(str(error)) from None


def run(session: Any, feeds: dict[str, Any]) -> list[Any]:
    try:
        return list(session.run(None, feeds))
    except Exception as error:
        raise Rejected(str(error)) from None


@cache
def _runtime() -> tuple[Any, Any]:
    runtime = import_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    return runtime.InferenceSession, options


@cache
def newest_opset(domain: str = "") -> int:
    """The newest version that both onnx and the runtime know."""
    graph = onnx.parser.parse_graph("g (float x) => (float y) { y = Identity(x) }")
    for version in range(onnx.defs.onnx_ml_opset_version() if domain else onnx.defs.onnx_opset_version(), 1, -1):
        try:
            load(make_model(graph, {"": 13, domain: version}))
        except Rejected:
            continue
        return version
    return 1


@cache
def type_proto(text: str) -> onnx.TypeProto:
    """A type with no shape, from the runtime's notation: `seq(tensor(float))`."""
    write_type(parse_type(text), proto := onnx.TypeProto())
    return proto


def names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    return {name for node in all_nodes(nodes) for name in node.input if name}
