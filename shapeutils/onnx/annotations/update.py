"""Brings a declared type up to date in place, so that it keeps its denotations and the dtypes that we cannot prove."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from onnx import TensorShapeProto, TypeProto

from shapeutils.onnx.read.protos import write_type
from shapeutils.symbolic import Dim
from shapeutils.types import MapType, OptionalType, SequenceType, TensorType, ValueType, innermost

Unproved: TypeAlias = Literal["keep", "keep numbers", "keep the rank", "keep denotations", "drop"]
"""What becomes of a declared shape where no rank is proved. Denotations of dims can stay only with the rank."""

_UNKNOWN = TensorType(0, None)
_FIELDS = {SequenceType: "sequence_type", OptionalType: "optional_type", MapType: "map_type"}


def update_type(proto: TypeProto, type_: ValueType, spell: Callable[[Dim], str], unproved: Unproved) -> None:
    field = proto.WhichOneof("value")
    if field in ("tensor_type", "sparse_tensor_type") and isinstance(type_, TensorType):
        _update_tensor(getattr(proto, field), type_, spell, unproved)
    elif field == _FIELDS.get(type(type_), "") and not isinstance(type_, TensorType):
        if isinstance(type_, MapType) and type_.key:
            proto.map_type.key_type = type_.key
        update_type(_element(proto), type_.value if isinstance(type_, MapType) else type_.element, spell, unproved)
    # A branch or a loop may hand on a plain value where an optional one is declared.
    elif field == "optional_type" or (field in _FIELDS.values() and type_ == _UNKNOWN):
        update_type(_element(proto), type_, spell, unproved)
    elif 0 < innermost(type_).dtype < 2**31:
        proto.ClearField("value")
        write_type(type_, proto, spell)


def forget_type(proto: TypeProto) -> None:
    """Leaves only the structure and its denotations: for a value whose dtype differs from call to call."""
    field = proto.WhichOneof("value")
    if field in _FIELDS.values():
        forget_type(_element(proto))
    elif field in ("tensor_type", "sparse_tensor_type"):
        tensor = getattr(proto, field)
        tensor.ClearField("elem_type")
        _update_tensor(tensor, _UNKNOWN, str, "keep denotations")
        if not tensor.HasField("shape"):
            proto.ClearField("value")


def declared_dims(proto: TypeProto) -> Sequence[TensorShapeProto.Dimension]:
    """Those of the innermost tensor, to be changed in place."""
    field = proto.WhichOneof("value")
    if field in _FIELDS.values():
        return declared_dims(_element(proto))
    return getattr(proto, field).shape.dim if field in ("tensor_type", "sparse_tensor_type") else ()


def _element(proto: TypeProto) -> TypeProto:
    if proto.HasField("map_type"):
        return proto.map_type.value_type
    return proto.sequence_type.elem_type if proto.HasField("sequence_type") else proto.optional_type.elem_type


def _update_tensor(tensor: Any, type_: TensorType, spell: Callable[[Dim], str], unproved: Unproved) -> None:
    if 0 < type_.dtype < 2**31:
        tensor.elem_type = type_.dtype
    dims, shape = tensor.shape.dim, type_.shape
    if shape is None:
        if unproved == "drop" or (unproved == "keep denotations" and not any(dim.denotation for dim in dims)):
            tensor.ClearField("shape")
        elif unproved != "keep":
            for dim in dims:
                dim.ClearField("dim_param" if unproved == "keep numbers" else "value")
        return
    tensor.shape.SetInParent()
    if len(dims) != len(shape):
        del dims[:]
        for _ in shape:
            dims.add()
    for dim, size in zip(dims, shape):
        if isinstance(size, Dim):
            dim.dim_param = spell(size)
        elif size is not None and 0 <= size < 2**63:
            dim.dim_value = size
        else:
            dim.ClearField("value")
