"""Converts between ONNX's tensors and types and the engine's values."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache
from math import prod
from pathlib import Path

from onnx import SparseTensorProto, TensorProto, TensorShapeProto, TypeProto

from shapeutils.algebra import as_dim
from shapeutils.errors import ModelError
from shapeutils.geometry.axes import MAX_RANK
from shapeutils.onnx.io.external import read_external
from shapeutils.symbolic import Dim, Size
from shapeutils.types import DType, MapType, OptionalType, SequenceType, ValueType
from shapeutils.values.model import (
    INDEX_DTYPES,
    MAX_CONTAINERS,
    MAX_CONTENT,
    UNKNOWN,
    Content,
    Map,
    Opt,
    Seq,
    Tensor,
    Value,
    make,
)

_MAX_OTHER_ELEMENTS = 16
"""Shapes are computed in int32, int64 and bool. A longer tensor of another dtype is a weight, and is not read."""

_FORMATS: dict[int, tuple[str, str | None]] = {
    DType.INT64: ("q", "int64_data"),
    DType.INT32: ("i", "int32_data"),
    DType.INT16: ("h", "int32_data"),
    DType.INT8: ("b", "int32_data"),
    DType.UINT64: ("Q", "uint64_data"),
    DType.UINT32: ("I", "uint64_data"),
    DType.UINT16: ("H", "int32_data"),
    DType.UINT8: ("B", "int32_data"),
    DType.BOOL: ("B", "int32_data"),
    DType.FLOAT32: ("f", "float_data"),
    DType.FLOAT64: ("d", "double_data"),
    DType.FLOAT16: ("e", None),
}
_LIMITS = dict.fromkeys(_FORMATS, _MAX_OTHER_ELEMENTS) | dict.fromkeys([*INDEX_DTYPES, DType.BOOL], MAX_CONTENT)


def read_tensor(tensor: TensorProto, folder: Path | None = None, wants_a_weight: Callable[[], bool] = bool) -> Tensor:
    """`wants_a_weight` says whether to read a small tensor that is probably a weight, such as 100 floats."""
    dtype, dims = tensor.data_type, tuple(tensor.dims[:])
    if dims and (len(dims) > MAX_RANK or min(dims) < 0):
        _check_rank(tensor.name, len(dims))
        raise ModelError(f"the tensor {tensor.name!r} has a negative dim: {list(dims)}")
    count = prod(dims)
    is_small = count <= _LIMITS.get(dtype, -1) or (count <= MAX_CONTENT and dtype in _LIMITS and wants_a_weight())
    is_read = is_small and (count or len(dims) == 1)
    content = _content(tensor, dtype, count, folder) if is_read else None
    return make(Tensor, (dtype, dims, content, False, None))  # type: ignore[no-any-return]


def is_damaged(tensor: TensorProto) -> bool:
    """Whether a tensor has no dtype, or is small enough to be read and lacks the data for its dims."""
    dtype, count = tensor.data_type, prod(tensor.dims)
    is_read = 0 < count <= _LIMITS.get(dtype, -1) and tensor.data_location != TensorProto.EXTERNAL
    return not dtype or (is_read and _content(tensor, dtype, count, None) is None)


def _check_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"the tensor {name!r} has rank {rank}, above the limit of {MAX_RANK}")


def _content(tensor: TensorProto, dtype: int, count: int, folder: Path | None) -> Content | None:
    code, field = _FORMATS[dtype]
    raw: bytes | None = tensor.raw_data
    if tensor.data_location == TensorProto.EXTERNAL:
        raw = read_external(tensor, folder) if folder else None
    elif not raw and not field:
        raw = b"".join((bits & 0xFFFF).to_bytes(2, "little") for bits in tensor.int32_data[: count + 1])
    content: Content = ()
    if raw:
        content = struct.unpack(f"<{count}{code}", raw) if len(raw) == count * struct.calcsize(code) else ()
    elif raw is not None and field:
        content = tuple(getattr(tensor, field)[: count + 1])
    if len(content) != count:
        return None
    return tuple([int(element != 0) for element in content]) if dtype == DType.BOOL else content


def read_sparse(tensor: SparseTensorProto) -> Tensor:
    """Operators see a sparse constant as a dense tensor."""
    _check_rank(tensor.values.name, len(tensor.dims))
    return Tensor(tensor.values.data_type, tuple([dim if dim >= 0 else None for dim in tensor.dims]))


def read_type(proto: TypeProto, depth: int = 0) -> Value:
    """A declared type. A dim with no name, or with a placeholder for one, is None."""
    kind = proto.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        tensor = getattr(proto, kind)
        dims = tuple([size if (size := dim.dim_value) > 0 else _read_dim(dim) for dim in tensor.shape.dim[:]])
        return Tensor(tensor.elem_type, dims if dims or tensor.HasField("shape") else None, None, kind != "tensor_type")
    if kind and depth == MAX_CONTAINERS:
        raise ModelError(f"a declared type is nested more than {MAX_CONTAINERS} deep")
    if kind == "sequence_type":
        return Seq(read_type(proto.sequence_type.elem_type, depth + 1))
    if kind == "optional_type":
        return Opt(read_type(proto.optional_type.elem_type, depth + 1))
    if kind == "map_type":
        return Map(proto.map_type.key_type, read_type(proto.map_type.value_type, depth + 1))
    return UNKNOWN


def _read_dim(dim: TensorShapeProto.Dimension) -> Size | None:
    """A dim that is not a positive integer: a name, 0 or unknown."""
    if name := dim.dim_param:
        return _named(text(name))
    return 0 if dim.HasField("dim_value") and not dim.dim_value else None


_named = lru_cache(maxsize=256)(as_dim)


def text(field: str | bytes) -> str:
    """A string field, which protobuf hands over as bytes if it is not UTF-8."""
    if isinstance(field, bytes):
        raise ModelError(f"the name {field!r} is not UTF-8 text, so the model is damaged")
    return field


def write_type(type_: ValueType, proto: TypeProto, spell: Callable[[Dim], str] = str) -> bool:
    """Fills an empty `proto`. False if a dtype is unknown, since a type without one is not valid."""
    if isinstance(type_, SequenceType):
        return write_type(type_.element, proto.sequence_type.elem_type, spell)
    if isinstance(type_, OptionalType):
        return write_type(type_.element, proto.optional_type.elem_type, spell)
    if isinstance(type_, MapType):
        proto.map_type.key_type = type_.key
        return write_type(type_.value, proto.map_type.value_type, spell)
    if not 0 <= type_.dtype < 2**31:
        return False
    tensor = proto.sparse_tensor_type if type_.sparse else proto.tensor_type
    tensor.elem_type = type_.dtype
    if type_.shape is not None:
        shape = tensor.shape
        shape.SetInParent()
        add = shape.dim.add
        for dim in type_.shape:
            if isinstance(dim, Dim):
                add().dim_param = spell(dim)
            elif dim is None or not 0 <= dim < 2**63:
                add()
            else:
                add().dim_value = dim
    return type_.dtype != 0
