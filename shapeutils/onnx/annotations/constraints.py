"""Checks types against the type constraints of onnx's schemas, for `check_type`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx import ModelProto, NodeProto, defs

from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Problem
from shapeutils.onnx.annotations.places import places
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.read.signatures import installed_schema
from shapeutils.onnx.read.type_constraints import Parameter, type_fault
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import label
from shapeutils.values.model import UNKNOWN, Value


def broken_constraints(result: Result, model: ModelProto) -> Iterator[Problem]:
    for body, scopes, function, _ in places(result, model.graph, model.functions):
        opsets = versions([*model.opset_import, *(function.opset_import if function else ())])
        for node in body.node:
            domain = canonical(node.domain)
            schema = installed_schema(domain, node.op_type, opsets.get(domain, 1))
            for scope in scopes:
                if schema and (fault := constraint_fault(node, schema, scope.values)):
                    yield Problem("invalid", label(node), node.op_type, fault)


def constraint_fault(node: NodeProto, schema: defs.OpSchema, values: Mapping[str, Value]) -> str:
    inputs, outputs = node.input[:], node.output[:]
    if not schema.min_input <= len(inputs) <= schema.max_input:
        return f"the operator does not take {len(inputs)} inputs"
    if not schema.min_output <= len(outputs) <= schema.max_output:
        return f"the operator does not give {len(outputs)} outputs"
    return type_fault(
        [*_parameters(schema.inputs, len(inputs)), *_parameters(schema.outputs, len(outputs))],
        [values.get(name, UNKNOWN) for name in (*inputs, *outputs)],
        [*[f"input {name!r}" for name in inputs], *[f"output {name!r}" for name in outputs]],
    )


def _parameters(formals: Sequence[Any], count: int) -> Iterator[Parameter]:
    for position in range(count):
        formal = formals[min(position, len(formals) - 1)]
        if hasattr(formal, "type_str"):
            yield Parameter(formal.type_str if formal.is_homogeneous else "", formal.types, True)
        else:  # onnx 1.13
            yield Parameter(formal.typeStr if formal.isHomogeneous else "", formal.types, True)
