"""What `strict_mode` refuses: problems that leave a shape unknown, and faults that stop onnx's inference too."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import ModelProto, TensorProto

from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Problem
from shapeutils.onnx.annotations.stale import stale_annotations
from shapeutils.onnx.read.protos import is_damaged
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.read.signatures import find_signature
from shapeutils.onnx.read.type_constraints import type_fault
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import label
from shapeutils.values.model import UNKNOWN, Tensor, sizes_in


def strict_problems(result: Result, model: ModelProto) -> Iterator[Problem]:
    yield from result.problems
    yield from stale_annotations(result, model.graph, model.functions, by_name=False)
    yield from _untyped_inputs(result, model)
    yield from _unreadable_constants(result, model)


def _untyped_inputs(result: Result, model: ModelProto) -> Iterator[Problem]:
    inputs = result.start.inputs
    names = {name for name, value in inputs.items() if isinstance(value, Tensor) and not value.dtype}
    names -= {info.name for info in model.graph.input if info.type.WhichOneof("value") == "opaque_type"}
    for node in result.root.graph.nodes if names else ():
        for name in [name for name in node.inputs if name in names]:
            yield Problem("invalid", node.label, node.operator.op, f"its input {name!r} declares no element type")


def _unreadable_constants(result: Result, model: ModelProto) -> Iterator[Problem]:
    """The constants from which a node would take sizes, but which are not int64 or lack the data for their shape."""
    values, opsets = result.root.values, versions(model.opset_import)
    tensors: dict[str, TensorProto] = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if tensors.keys().isdisjoint(inputs := node.input[:]):
            continue
        signature = find_signature(canonical(node.domain), node.op_type, opsets.get(canonical(node.domain), 0))
        for name, parameter in zip(inputs, signature.parameters() if signature and not node.domain else ()):
            if name not in tensors:
                continue
            fault = ""
            if parameter.allowed == {"tensor(int64)"}:
                fault = type_fault([parameter], [values[name]], [f"input {name!r}"])
            if is_damaged(tensors[name]) and _loses_a_size(result, inputs, node.output[:]):
                fault = f"its input {name!r} lacks the data for its dtype and shape"
            if fault:
                yield Problem("invalid", label(node), node.op_type, fault)


def _loses_a_size(result: Result, inputs: list[str], outputs: list[str]) -> bool:
    before, after = ([result.root.values.get(name, UNKNOWN) for name in names if name] for names in (inputs, outputs))
    old, new = ({name for value in side for dim in sizes_in(value) for name in dim.names} for side in (before, after))
    was_ranked, is_ranked = (all(getattr(x, "dims", ()) is not None for x in side) for side in (before, after))
    return was_ranked and not (is_ranked and new <= old)
