"""Types in words and as JSON, with what the file says an input or output means."""

from __future__ import annotations

import math
from typing import Any

from onnx import ModelProto

from shapeutils.analysis.contents import Contents
from shapeutils.symbolic import Dim
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType, ValueType, dtype_name

# ONNX's image metadata belongs to the model, and holds for each value whose denotation is IMAGE.
_IMAGE_KEYS = {
    "image.bitmappixelformat": "pixel_format",
    "image.colorspacegamma": "color_space_gamma",
    "image.nominalpixelrange": "nominal_pixel_range",
}


def meanings(model: ModelProto) -> dict[str, dict[str, Any]]:
    """The denotations of each graph input and output that has some, and for an image its pixel format."""
    metadata = {entry.key.lower(): str(entry.value) for entry in model.metadata_props}
    image = {field: metadata[key] for key, field in _IMAGE_KEYS.items() if key in metadata}
    found: dict[str, dict[str, Any]] = {}
    for value in (*model.graph.input, *model.graph.output):
        if denotation := str(value.type.denotation):
            found[value.name] = {"denotation": denotation} | (image if denotation.upper() == "IMAGE" else {})
        if any(axes := [str(dim.denotation) for dim in value.type.tensor_type.shape.dim]):
            found.setdefault(value.name, {})["axes"] = axes
    return found


def in_words(type_: ValueType, meaning: dict[str, Any]) -> list[str]:
    """Phrases for what the text of a type leaves unsaid. An ordinary tensor needs none."""
    phrases = []
    if not isinstance(type_, TensorType) or type_.shape == ():
        phrases.append(_noun(type_, ""))
    if "denotation" in meaning:
        details = [meaning[key] for key in _IMAGE_KEYS.values() if key in meaning]
        phrases.append(meaning["denotation"].lower() + (f" ({', '.join(details)})" if details else ""))
    if "axes" in meaning:
        phrases.append("axes: " + ", ".join(axis.lower().removeprefix("data_") or "?" for axis in meaning["axes"]))
    return phrases


def _noun(type_: ValueType, s: str) -> str:
    match type_:
        case TensorType(_, shape):
            return f"scalar{s}" if shape == () else f"tensor{s}"
        case SequenceType(element, length):
            count = "" if length is None else f"{length} "
            return f"sequence{s} of {count}{_noun(element, '' if length == 1 else 's')}"
        case MapType(key, value):
            return f"map{s} from {dtype_name(key)} keys to {_noun(value, 's')}"
        case OptionalType(element):
            return f"optional {_noun(element, s)}"


def as_json(type_: ValueType, contents: Contents | None = None) -> dict[str, Any]:
    details: dict[str, Any]
    match type_:
        case TensorType(dtype, shape, sparse):
            details = {
                "kind": "sparse_tensor" if sparse else "tensor",
                "dtype": dtype_name(dtype) if dtype else None,
                "shape": shape,
            }
        case SequenceType(element, length):
            details = {"kind": "sequence", "length": length, "element": as_json(element)}
        case MapType(key, value):
            details = {"kind": "map", "key": dtype_name(key), "value": as_json(value)}
        case OptionalType(element):
            details = {"kind": "optional", "element": as_json(element)}
    if contents is not None:  # a formula is text, and so are nan and inf, which JSON has no numbers for
        details["contents"] = [str(x) if isinstance(x, Dim) or not math.isfinite(x or 0) else x for x in contents]
    return {"type": type_, **details}
