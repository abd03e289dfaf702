"""Types in protobuf's wire format. Parsing these bytes is three times faster than filling a message at a time."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cache, partial

from onnx import TypeProto

from shapeutils.analysis.final_types import FinalTypes
from shapeutils.onnx.read.protos import text, write_type
from shapeutils.symbolic import Dim, Size
from shapeutils.types import TensorType, ValueType
from shapeutils.values.model import Tensor, Value


def _varint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


class _Heads(dict[int, bytes]):
    """A field's tag, followed by its number or the length of its payload."""

    def __init__(self, tag: int) -> None:
        self._tag = bytes([tag])
        super().__init__({n: self._tag + _varint(n) for n in range(256)})

    def __missing__(self, n: int) -> bytes:
        return self._tag + _varint(n)


_NUMBER_1, _FIELD_1, _FIELD_2, _VALUE_INFO = map(_Heads, (0x08, 0x0A, 0x12, 0x6A))


def spell(dim: Dim, input_names: Container[str]) -> str:
    """An input's name stays as the file has it, so a formula that looks like one gets brackets."""
    if (name := dim.name) is not None and name in input_names:
        return name
    spelled = str(dim)
    while spelled in input_names:
        spelled = f"({spelled})"
    return spelled


class Encoder:
    """Each method gives a serialised TypeProto, or nothing if the dtype is unknown."""

    def __init__(self, final: FinalTypes, input_names: Container[str]) -> None:
        self._final = final
        self.spell = partial(spell, input_names=input_names)
        self._tensors: dict[object, bytes] = {}
        self._dims = cache(self._final_dim)

    def type(self, type_: ValueType) -> bytes:
        if isinstance(type_, TensorType) and not type_.sparse:
            return _tensor(type_.dtype, None if type_.shape is None else map(self._dim, type_.shape))
        proto = TypeProto()
        return proto.SerializeToString() if write_type(type_, proto, self.spell) else b""

    def value(self, value: Value) -> bytes:
        """Its final type."""
        if type(value) is not Tensor or value.sparse:
            return self.type(self._final.type_of(value))
        dtype, dims = key = value[:2]
        found = self._tensors.get(key)
        if found is None:
            found = self._tensors[key] = _tensor(dtype, None if dims is None else map(self._dims, dims))
        return found

    def value_info(self, values: Iterable[tuple[str, Value]], skipped: Container[str]) -> bytes:
        """A serialised GraphProto with just a value_info for each of the values."""
        chunks: list[bytes] = []
        fields: dict[int, bytes] = {}
        for name, value in values:
            field = fields.get(id(value))
            if field is None:
                field = fields[id(value)] = (type_ := self.value(value)) and _FIELD_2[len(type_)] + type_
            if field and name not in skipped:
                raw = (name if type(name) is str else text(name)).encode()
                entry = _FIELD_1[len(raw)] + raw + field
                chunks.append(_VALUE_INFO[len(entry)] + entry)
        return b"".join(chunks)

    def _final_dim(self, size: Size | None) -> bytes:
        return self._dim(self._final.size(size) if isinstance(size, Dim) else size)

    def _dim(self, dim: Size | None) -> bytes:
        if isinstance(dim, Dim):
            name = self.spell(dim).encode(errors="backslashreplace")
            payload = _FIELD_2[len(name)] + name
        else:
            payload = _NUMBER_1[dim] if dim is not None and 0 <= dim < 2**63 else b""
        return _FIELD_1[len(payload)] + payload


def _tensor(dtype: int, dims: Iterable[bytes] | None) -> bytes:
    if not 0 < dtype < 2**31:
        return b""
    payload = _NUMBER_1[dtype]
    if dims is not None:
        shape = b"".join(dims)
        payload += _FIELD_2[len(shape)] + shape
    return _FIELD_1[len(payload)] + payload
