"""Writes an analysis into a model, and changes nothing but types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto

from shapeutils.engine.analysis import Analysis
from shapeutils.engine.scope import Scope
from shapeutils.engine.values import Tensor, Value
from shapeutils.errors import ModelError
from shapeutils.onnx.protos import text, write_type
from shapeutils.symbolic import Dim, Size
from shapeutils.types import TensorType, ValueType

_BYTES = [bytes([n]) for n in range(128)]


def subgraphs(graph: GraphProto, scope: Scope) -> Iterator[tuple[GraphProto, Scope]]:
    """A graph and all graphs inside it, each with its scope."""
    yield graph, scope
    if scope.children:
        owners = {key for key, _ in scope.children}
        for node in graph.node:
            if (key := next(filter(None, node.output[:]), "")) in owners:
                for attribute in node.attribute:
                    if child := scope.children.get((key, attribute.name)):
                        yield from subgraphs(attribute.g, child)


def annotate(analysis: Analysis, model: ModelProto) -> None:
    if not isinstance(model, ModelProto):
        raise ModelError(f"annotate writes into a ModelProto, not a {type(model).__name__}")
    root = analysis._root
    if len(model.graph.node) != len(root.graph.nodes) or [o.name for o in model.graph.output] != root.graph.outputs:
        raise ModelError("this is not the model that was analysed: its nodes or outputs differ")
    writer = _Writer(analysis)
    for graph, scope in subgraphs(model.graph, root):
        writer.write(graph, scope)


def _varint(n: int) -> bytes:
    return _BYTES[n] if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _field(tag: bytes, payload: bytes) -> bytes:
    return tag + (_BYTES[len(payload)] if len(payload) < 128 else _varint(len(payload))) + payload


def _value_info(names: list[str], values: Mapping[str, Value], encoded: Callable[[Value], bytes]) -> bytes:
    """A GraphProto with just these value_info, in wire format: three times faster than a message at a time."""
    chunks: list[bytes] = []
    fields: dict[int, bytes] = {}
    heads: dict[tuple[int, int], bytes] = {}
    for name in names:
        value = values[name]
        field = fields.get(id(value))
        if field is None:
            field = fields[id(value)] = (type_ := encoded(value)) and _field(b"\x12", type_)
        if field:
            raw = (name if type(name) is str else text(name)).encode()
            lengths = len(raw), len(field)
            head = heads.get(lengths)
            if head is None:
                size = _varint(len(raw))
                head = heads[lengths] = b"\x6a" + _varint(1 + len(size) + sum(lengths)) + b"\x0a" + size
            chunks += (head, raw, field)
    return b"".join(chunks)


class _Writer:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._input_names = set(analysis._start.names)

    def _spell(self, dim: Dim) -> str:
        """An input's name stays as the file has it, so a formula that looks like one gets brackets."""
        if dim.name in self._input_names:
            return dim.name or ""
        spelled = str(dim)
        while spelled in self._input_names:
            spelled = f"({spelled})"
        return spelled

    def _encode(self, type_: ValueType) -> bytes:
        """A serialised TypeProto, or nothing if the dtype is unknown."""
        if type(type_) is TensorType and not type_.sparse:
            return self._encode_tensor(type_.dtype, None if type_.shape is None else map(self._encode_dim, type_.shape))
        proto = TypeProto()
        return proto.SerializeToString() if write_type(type_, proto, self._spell) else b""

    @staticmethod
    def _encode_tensor(dtype: int, dims: Iterable[bytes] | None) -> bytes:
        shape = b"" if dims is None else _field(b"\x12", b"".join(dims))
        return _field(b"\x0a", b"\x08" + _varint(dtype) + shape) if 0 < dtype < 2**31 else b""

    def _encode_dim(self, dim: Size | None) -> bytes:
        if isinstance(dim, Dim):
            return _field(b"\x0a", _field(b"\x12", self._spell(dim).encode(errors="backslashreplace")))
        return _field(b"\x0a", b"\x08" + _varint(dim) if dim is not None and 0 <= dim < 2**63 else b"")

    def write(self, graph: GraphProto, scope: Scope) -> None:
        analysis, values = self._analysis, scope.values
        is_main = scope.parent is None
        # An input that names all its dims, and is not overridden, already has its final type.
        settled = analysis._start.as_declared if is_main else ()
        for info in (*[info for info in graph.input if info.name not in settled], *graph.output):
            if info.name in values:
                self._update(
                    info, analysis._type(scope, info.name), keep_shape=is_main and info.name not in analysis.inputs
                )
        encoded = self._encoder(scope)
        done = {"", *scope.graph.outputs}
        dropped = []
        for position, info in enumerate(graph.value_info):
            if (name := info.name) in values:
                done.add(name)
                given = is_main and name in analysis.inputs
                if type_ := self._encode(analysis.inputs[name]) if given else encoded(values[name]):
                    info.type.ParseFromString(type_)
                else:
                    dropped.append(position)
        for position in reversed(dropped):
            del graph.value_info[position]
        graph.MergeFromString(
            _value_info([n for node in scope.graph.nodes for n in node[2] if n not in done], values, encoded)
        )

    def _encoder(self, scope: Scope) -> Callable[[Value], bytes]:
        """`_encode` of a value's final type, with each dim and each tensor type worked out once."""
        finisher = self._analysis._finisher
        dim = cache(lambda size: self._encode_dim(size if type(size) is int else finisher.size(size)))
        tensor = cache(lambda dtype, dims: self._encode_tensor(dtype, None if dims is None else map(dim, dims)))

        def encoded(value: Value) -> bytes:
            if type(value) is Tensor and not value.sparse:
                return tensor(value.dtype, value.dims)
            return self._encode(finisher.type_of(value))

        return encoded

    def _update(self, info: ValueInfoProto, type_: ValueType, *, keep_shape: bool) -> None:
        """Keeps denotations. With `keep_shape`, a declared shape stays if no rank is proved."""
        encoded = self._encode(type_)
        if not encoded:
            return
        old = info.type
        if keep_shape and isinstance(type_, TensorType) and type_.shape is None and old.HasField("tensor_type"):
            old.tensor_type.elem_type = type_.dtype
            return
        denotation, denotations = old.denotation, [dim.denotation for dim in old.tensor_type.shape.dim]
        old.ParseFromString(encoded)
        if denotation:
            old.denotation = denotation
        if any(denotations) and len(denotations) == len(old.tensor_type.shape.dim):
            for dim, meaning in zip(old.tensor_type.shape.dim, denotations):
                if meaning:
                    dim.denotation = meaning
