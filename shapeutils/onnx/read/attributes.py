"""Decodes a node's attributes, and checks them against its signature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from onnx import AttributeProto

from shapeutils.engine.rules import Rule
from shapeutils.onnx.read.definitions import Definition
from shapeutils.onnx.read.protos import read_sparse, read_type
from shapeutils.onnx.read.signatures import ANY_ATTRIBUTES, attributes_in_any_version

_DECODERS: dict[int, Callable[[AttributeProto], Any]] = {
    AttributeProto.INT: lambda a: a.i,
    AttributeProto.FLOAT: lambda a: a.f,
    AttributeProto.STRING: lambda a: a.s.decode(errors="replace"),
    AttributeProto.INTS: lambda a: tuple(a.ints[:]),
    AttributeProto.FLOATS: lambda a: tuple(a.floats[:]),
    AttributeProto.STRINGS: lambda a: tuple([s.decode(errors="replace") for s in a.strings]),
    AttributeProto.SPARSE_TENSOR: lambda a: read_sparse(a.sparse_tensor),
    AttributeProto.TYPE_PROTO: lambda a: read_type(a.tp),
}
_CONSTANT_NAMES: dict[int, str] = {
    AttributeProto.TENSOR: "value",
    AttributeProto.INT: "value_int",
    AttributeProto.INTS: "value_ints",
    AttributeProto.FLOAT: "value_float",
    AttributeProto.FLOATS: "value_floats",
    AttributeProto.STRING: "value_string",
    AttributeProto.STRINGS: "value_strings",
}
"""The runtime reads a Constant's first attribute by its type, whatever its name is."""
_FIELDS = {"i": 2, "f": 1, "s": 3, "t": 4, "g": 5, "floats": 6, "ints": 7, "strings": 8}


def attribute_type(attribute: AttributeProto) -> int:
    """The first IR version left the type to be seen from the field that is set."""
    return attribute.type or next((_FIELDS[f.name] for f, _ in attribute.ListFields() if f.name in _FIELDS), 0)


def decode(attribute: AttributeProto, kind: int) -> Any:
    return _DECODERS[kind](attribute) if kind in _DECODERS else None


def attributes_read(domain: str, op: str, rule: Rule) -> frozenset[str]:
    """The attributes, in any version of an operator, on which the rule's result may depend."""
    names = attributes_in_any_version(domain, op)
    return names if rule.any_keyword else names.intersection((*rule.keywords, *rule.inputs))


def check_attributes(
    attributes: Sequence[AttributeProto], domain: str, op: str, definition: Definition
) -> tuple[Sequence[AttributeProto], str, str]:
    """The attributes that fit the signature, and two reasons why no runtime loads the node, each of which may be empty.

    The first is fatal. The second is harmless: it leaves the shapes of the outputs known.
    """
    rule, signature = definition.rule, definition.signature
    if rule is None or signature is None:
        return attributes, "", ""
    usable, fatal, harmless = [], "", ""
    if signature.deprecated and op != "GroupNormalization":  # ONNX Runtime still loads that one
        harmless = f"the operator is deprecated from opset {signature.since} on"
    for attribute in attributes:
        name, kind = attribute.name, attribute_type(attribute)
        expected = signature.attributes.get(name)
        if kind == expected:
            usable.append(attribute)
            continue
        if expected is not None:
            found, wanted = map(AttributeProto.AttributeType.Name, (kind, expected))
            fault = f"its attribute {name!r} is of type {found}, not {wanted}"
        elif op in ANY_ATTRIBUTES or name[:2] == "__":  # onnx leaves such names to tools
            continue
        else:
            fault = f"the operator has no attribute {name!r} at opset {definition.version}"
        if (domain, op) == ("", "Constant") and attribute is attributes[0] and kind in _CONSTANT_NAMES:
            usable.append(AttributeProto.FromString(attribute.SerializeToString()))
            usable[0].name, harmless = _CONSTANT_NAMES[kind], fault
        elif name in attributes_read(domain, op, rule):
            fatal = fault
        else:
            harmless = fault
    if signature.required and (absent := {*signature.required} - {attribute.name for attribute in attributes}):
        fatal = f"its attribute {min(absent)!r} is missing"
    return usable, fatal, harmless
