"""Compiles the operator schemas of onnx and onnxruntime into shapeutils/onnx/read/signatures.tsv.

Run it after upgrading either, once the rules cover what is new: the table also says which opsets the rules know.
"""

import json
from pathlib import Path

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TARGET = Path(__file__).parent.parent / "shapeutils" / "onnx" / "read" / "signatures.tsv"
RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
FLOATS = {"tensor(float)", "tensor(float16)", "tensor(bfloat16)"}


def type_of(parameter):
    return parameter.type_str if hasattr(parameter, "type_str") else parameter.typeStr


def is_homogeneous(parameter):
    return parameter.is_homogeneous if hasattr(parameter, "is_homogeneous") else parameter.isHomogeneous


def dtype_source(schema, output):
    """The output's one dtype, or the positions of the inputs that share its type."""
    if not is_homogeneous(output):
        return 0
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    options = allowed.get(type_of(output), [type_of(output)])
    if len(options) == 1 and options[0].startswith("tensor("):
        return onnx.TensorProto.DataType.Value(options[0][7:-1].upper())
    return [i for i, parameter in enumerate(schema.inputs) if type_of(parameter) == type_of(output)] or 0


def input_parameter(schema, parameter, type_sets):
    """Few sets of types occur, so each is stored once, and referred to by its number."""
    types = set(parameter.types)
    # onnxruntime adds float types to its own operators from release to release, under the same opset.
    if schema.domain.startswith("com.") and not FLOATS.isdisjoint(types):
        types |= FLOATS
    allowed = type_sets.setdefault(" ".join(sorted(types)), len(type_sets))
    variable = type_of(parameter) if is_homogeneous(parameter) and len(types) != 1 else ""
    return [variable, allowed, int(parameter.option.name == "Optional")]


def signature(schema, type_sets):
    attributes = sorted(schema.attributes.items())
    return [
        schema.since_version,
        [schema.min_input, schema.max_input],
        [schema.min_output, schema.max_output],
        [dtype_source(schema, output) for output in schema.outputs],
        {name: int(attribute.type) for name, attribute in attributes},
        [name for name, attribute in attributes if attribute.required],
        [input_parameter(schema, parameter, type_sets) for parameter in schema.inputs],
        int(schema.deprecated),
    ]


def table():
    schemas = list(onnx.defs.get_all_schemas_with_history())
    first = {}
    for schema in schemas:
        key = schema.domain, schema.name
        first[key] = min(schema.since_version, first.get(key, schema.since_version))
    for schema in get_all_operator_schema():
        if schema.domain in RUNTIME_DOMAINS and schema.since_version < first.get((schema.domain, schema.name), 1000):
            schemas.append(schema)
    opsets, type_sets, operators = {"": onnx.defs.onnx_opset_version()}, {}, {}
    for schema in sorted(schemas, key=lambda s: (s.domain, s.name, s.since_version)):
        opsets[schema.domain] = max(opsets.get(schema.domain, 1), schema.since_version)
        versions = operators.setdefault(f"{schema.domain}:{schema.name}", [])
        entry = signature(schema, type_sets)
        if not versions or versions[-1][1:] != entry[1:]:
            versions.append(entry)
    return opsets, list(type_sets), operators


def text():
    opsets, type_sets, operators = table()
    rows = {"opsets": opsets, **{f"types {number}": types for number, types in enumerate(type_sets)}, **operators}
    return "".join(f"{key}\t{json.dumps(row, separators=(',', ':'))}\n" for key, row in rows.items())


if __name__ == "__main__":
    TARGET.write_text(text())
