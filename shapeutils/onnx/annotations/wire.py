"""Types in protobuf's wire format. Parsing these bytes is faster than filling one message at a time."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cache, lru_cache, partial

from onnx import TypeProto

from shapeutils.analysis.final_types import FinalTypes
from shapeutils.onnx.read.protos import text, write_type
from shapeutils.symbolic import Dim, Size
from shapeutils.values.model import Tensor, Value


def _varint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _head(tag: int, n: int) -> bytes:
    """A field's tag, followed by its number or the length of its payload."""
    return bytes([tag]) + _varint(n)


_NUMBER_1, _FIELD_1, _FIELD_2, _VALUE_INFO = (lru_cache(1024)(partial(_head, tag)) for tag in (0x08, 0x0A, 0x12, 0x6A))


@lru_cache(4096)
def _entry_head(name_length: int, type_length: int) -> bytes:
    """The bytes of a value_info entry that come before its name."""
    head = _FIELD_1(name_length)
    return _VALUE_INFO(len(head) + name_length + type_length) + head


def spell(dim: Dim, input_names: Container[str]) -> str:
    """An input's name stays as the file has it, so a formula that looks like one gets brackets."""
    if (name := dim.name) is not None and name in input_names:
        return name
    spelled = str(dim)
    while spelled in input_names:
        spelled = f"({spelled})"
    return spelled


class Encoder:
    """`value(x)` is the final type of a value as a serialised TypeProto, which is empty if the dtype is unknown."""

    def __init__(self, final: FinalTypes, input_names: Container[str]) -> None:
        self._final = final
        self.spell = partial(spell, input_names=input_names)
        self.value, self._field = cache(self._final_type), cache(self._type_field)
        self._tensors, self._dims = cache(self._final_tensor), cache(self._final_dim)

    def value_info(self, values: Iterable[tuple[str, Value]], skipped: Container[str]) -> bytes:
        """A serialised GraphProto with just a value_info for each of the values."""
        chunks: list[bytes] = []
        field_of = self._field
        for name, value in values:
            if name not in skipped and (field := field_of(value)):
                raw = (name if type(name) is str else text(name)).encode()
                chunks += _entry_head(len(raw), len(field)), raw, field
        return b"".join(chunks)

    def _type_field(self, value: Value) -> bytes:
        return (type_ := self.value(value)) and _FIELD_2(len(type_)) + type_

    def _final_type(self, value: Value) -> bytes:
        if type(value) is Tensor and not value.sparse:
            return self._tensors(value.dtype, value.dims)
        proto = TypeProto()
        return proto.SerializeToString() if write_type(self._final.type_of(value), proto, self.spell) else b""

    def _final_tensor(self, dtype: int, dims: Iterable[Size | None] | None) -> bytes:
        if not 0 < dtype < 2**31:
            return b""
        payload = _NUMBER_1(dtype)
        if dims is not None:
            shape = b"".join(map(self._dims, dims))
            payload += _FIELD_2(len(shape)) + shape
        return _FIELD_1(len(payload)) + payload

    def _final_dim(self, size: Size | None) -> bytes:
        dim = self._final.size(size) if isinstance(size, Dim) else size
        if isinstance(dim, Dim):
            name = self.spell(dim).encode(errors="backslashreplace")
            payload = _FIELD_2(len(name)) + name
        else:
            payload = _NUMBER_1(dim) if dim is not None and 0 <= dim < 2**63 else b""
        return _FIELD_1(len(payload)) + payload
