"""Writes an analysis into a model, and changes nothing but types."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto

from shapeutils.engine.analysis import Analysis
from shapeutils.engine.scope import Scope
from shapeutils.engine.values import Value
from shapeutils.errors import ModelError
from shapeutils.onnx.protos import text, write_type
from shapeutils.symbolic import Dim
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


class _Writer:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._input_names = set(analysis._start.names)
        self._encoded: dict[ValueType, bytes] = {}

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
        found = self._encoded.get(type_)
        if found is None:
            proto = TypeProto()
            found = self._encoded[type_] = proto.SerializeToString() if write_type(type_, proto, self._spell) else b""
        return found

    def write(self, graph: GraphProto, scope: Scope) -> None:
        analysis, values = self._analysis, scope.values
        is_main = scope.parent is None
        for info in (*graph.input, *graph.output):
            if info.name in values:
                self._update(
                    info, analysis._type(scope, info.name), keep_shape=is_main and info.name not in analysis.inputs
                )
        done = {"", *scope.graph.outputs}
        dropped = []
        for position, info in enumerate(graph.value_info):
            if (name := info.name) in values:
                done.add(name)
                if encoded := self._encode(analysis._type(scope, name)):
                    info.type.ParseFromString(encoded)
                else:
                    dropped.append(position)
        for position in reversed(dropped):
            del graph.value_info[position]
        self._append(graph, scope, done)

    def _append(self, graph: GraphProto, scope: Scope, done: set[str]) -> None:
        """Adds value_info as wire format, which is three times faster than a message at a time."""
        values, type_of = scope.values, self._analysis._finisher.type_of
        fields: dict[Value, bytes] = {}
        chunks: list[bytes] = []
        for node in scope.graph.nodes:
            for name in node[2]:
                if name in done:
                    continue
                field = fields.get(values[name])
                if field is None:
                    encoded = self._encode(type_of(scope, values[name]))
                    field = fields[values[name]] = encoded and b"\x12" + _varint(len(encoded)) + encoded
                if field:
                    raw = (name if type(name) is str else text(name)).encode()
                    size = _BYTES[len(raw)] if len(raw) < 128 else _varint(len(raw))
                    total = 1 + len(size) + len(raw) + len(field)
                    chunks += (b"\x6a", _BYTES[total] if total < 128 else _varint(total), b"\x0a", size, raw, field)
        graph.MergeFromString(b"".join(chunks))

    def _update(self, info: ValueInfoProto, type_: ValueType, *, keep_shape: bool) -> None:
        """Keeps denotations. With `keep_shape`, a declared shape stays if the rank is not proved: the checker wants one."""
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
