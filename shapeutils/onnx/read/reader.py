"""Reads ONNX graphs into the engine's. Nodes with the same operator and attributes share one bound operator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto

from shapeutils.engine.graph import Graph, Node, Operator, Row
from shapeutils.engine.scope import MAX_NESTING
from shapeutils.engine.trust import trusting
from shapeutils.errors import ModelError
from shapeutils.onnx.read.attributes import attribute_type, check_attributes, decode
from shapeutils.onnx.read.declared import Declarations, GraphOrFunction
from shapeutils.onnx.read.definitions import Definition, define
from shapeutils.onnx.read.operators import Constant, OnnxOperator
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.read.signatures import KNOWN_OPSETS
from shapeutils.onnx.read.source import ReaderSource
from shapeutils.onnx.registry import CUSTOM, canonical
from shapeutils.values.model import MAX_CONTENT, Value, make

_TENSOR, _GRAPH = AttributeProto.TENSOR, AttributeProto.GRAPH
_LARGE = frozenset({_TENSOR, _GRAPH, AttributeProto.TENSORS, AttributeProto.GRAPHS, AttributeProto.SPARSE_TENSOR})
_CONSTANT = ("Constant", "", 1)
_UNDECLARED = Declarations(None, None)
_ALL = slice(None)
_serialise = AttributeProto.SerializeToString

Key: TypeAlias = tuple[str, str, int]
"""A node's operator, domain and number of outputs."""


def versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical(entry.domain): entry.version for entry in imports}


def _serialise_all(attributes: Sequence[AttributeProto]) -> tuple[bytes, ...]:
    return tuple(map(_serialise, attributes[_ALL]))


class _Streamed(Graph):
    """Reads each node as it is inferred, without its name. It makes a list of the nodes only if asked."""

    def __init__(
        self, reader: Reader, proto: GraphProto, inputs: list[str], outputs: list[str], constants: dict[str, Value]
    ) -> None:
        self._reader, self._proto = reader, proto
        self.inputs, self.outputs, self.constants, self.notes = inputs, outputs, constants, {}

    @cached_property
    def nodes(self) -> list[Node]:  # type: ignore[override]
        return self._reader.nodes(self._proto.node, self._proto)

    @property
    def size(self) -> int:
        return len(self._proto.node)

    def rows(self) -> Iterable[Row]:
        return self._reader.rows(self._proto.node, self._reader.declarations(self._proto), named=False)


class Reader:
    def __init__(
        self, opsets: Mapping[str, int], source: ReaderSource | None = None, outer: Reader | None = None
    ) -> None:
        """The reader of a function has the model's as `outer`, whose opsets serve where the function imports none."""
        self.opsets: Mapping[str, int] = {**outer.opsets, **opsets} if outer else opsets
        self.source = source or ReaderSource()
        self.trusts = bool(self.source.annotations and self.source.annotations.are_trusted)
        self._imported, self._outer = opsets, outer
        self._definitions: dict[tuple[str, ...], Definition] = {}
        self._operators: dict[tuple[object, ...], Operator] = {}
        self._tables: dict[Key, dict[object, Operator]] = {}
        self._others: dict[tuple[tuple[str, int], ...], Reader] = {}
        self._depth = 0
        is_usual = 0 < opsets.get("", 0) <= KNOWN_OPSETS[""] and ("", "Constant") not in CUSTOM.rules
        self._constant_key = _CONSTANT if is_usual else None

    def function_body(self, function: FunctionProto, protos: Sequence[NodeProto]) -> list[Node]:
        """Reads the nodes of one call. Functions that import the same opsets share a reader."""
        main, opsets = self._outer or self, versions(function.opset_import)
        key = tuple(sorted(opsets.items()))
        reader = main._others.get(key) or main._others.setdefault(key, Reader(opsets, self.source, main))
        return reader.nodes(protos, function)

    def graph(self, proto: GraphProto, constants: dict[str, Value] | None = None, *, streamed: bool = False) -> Graph:
        """A streamed graph has no node names for messages, and `proto` must not change until inference has ended."""
        constants = self.source.constants(proto) if constants is None else constants
        ends = [info.name for info in proto.input], [info.name for info in proto.output]
        if streamed:
            return _Streamed(self, proto, *ends, constants)
        return Graph(self.nodes(proto.node, proto), *ends, constants)

    def nodes(self, protos: Iterable[NodeProto], body: GraphOrFunction | None = None) -> list[Node]:
        """`body` is the graph or function that declares the types of their outputs."""
        return [make(Node, row) for row in self.rows(protos, self.declarations(body))]

    def declarations(self, body: GraphOrFunction | None) -> Declarations:
        return Declarations(body, self.source.annotations, in_function=self._outer is not None)

    def rows(
        self, protos: Iterable[NodeProto], declarations: Declarations = _UNDECLARED, *, named: bool = True
    ) -> Iterator[Row]:
        """This loop is a fifth of the time of an analysis, so it reads no field that it can do without."""
        tables, constant, trusts = self._tables, self._constant_key, self.trusts
        for proto in protos:
            inputs, outputs, attributes = proto.input[_ALL], proto.output[_ALL], proto.attribute
            key = (proto.op_type, proto.domain, len(outputs))
            count = len(attributes)
            if key == constant and count == 1 and (value := attributes[0]).name == "value":
                operator = self._constant(value)
            elif (table := tables.get(key) or self._table(key)) is not None:
                settings = _serialise(attributes[0]) if count == 1 else _serialise_all(attributes) if count else ()
                operator = table.get(settings) or table.setdefault(settings, self._bind(key, attributes[_ALL], inputs))
            else:
                operator = self._operator(proto, key, attributes[_ALL], inputs, declarations)
            if trusts:
                operator = trusting(operator, [*map(declarations.of, outputs)])
            yield operator, inputs, outputs, proto.name if named else ""

    def _table(self, key: Key) -> dict[object, Operator] | None:
        """A table of bound operators by their serialised attributes. None if those may hold a tensor or a graph."""
        op, domain = key[0], canonical(key[1])
        rule, signature, _, _, _ = self._definition(op, domain)
        if not (rule and signature) or (domain, op) in self.source.function_names:
            return None
        return self._tables.setdefault(key, {}) if _LARGE.isdisjoint(signature.attributes.values()) else None

    def _operator(
        self,
        proto: NodeProto,
        key: Key,
        attributes: list[AttributeProto],
        inputs: list[str],
        declarations: Declarations,
    ) -> Operator:
        """Adds to `inputs` the outer values that the node's subgraphs read."""
        overload = getattr(proto, "overload", "") if self.source.functions else ""
        rule, _, function, missing, _ = self._definition(*key[:2], overload)
        fault = self._import_fault(canonical(key[1]))
        if function:
            from shapeutils.onnx.read.functions import FunctionCall  # few models need it

            call = key, overload, _serialise_all(attributes)
            if call not in self._operators:
                self._operators[call] = FunctionCall(self.function_body, function, proto, fault)
            return self._operators[call]
        if rule is None:
            from shapeutils.onnx.read.fallback import Fallback  # few models need it

            declared = [*map(declarations.of, proto.output)]
            return Fallback(self.function_body, self.opsets, proto, missing, declared, fault, self.trusts)
        tensors = {a.name: self.source.tensor(a.t) for a in attributes if a.type == _TENSOR}
        # Tensors that were not read may differ, so their nodes share nothing.
        if any([a.type in (_GRAPH, 0) for a in attributes]) or any([t.content is None for t in tensors.values()]):
            return self._bind(key, attributes, inputs)
        full = (key, *tensors.items(), *[_serialise(a) for a in attributes if a.type != _TENSOR])
        return self._operators.get(full) or self._operators.setdefault(full, self._bind(key, attributes, inputs))

    def _constant(self, attribute: AttributeProto) -> Operator:
        tensor = attribute.t
        dims = tensor.dims
        rank = len(dims)
        length = dims[0] if rank == 1 else None
        # Nearly all are scalars or short vectors, and the same few again and again.
        is_short = not rank or (length is not None and length <= MAX_CONTENT)
        raw = tensor.raw_data if is_short else None
        key: tuple[object, ...] = (raw, tensor.data_type, length) if raw else (self.source.tensor(tensor),)
        if operator := self._operators.get(key):
            return operator
        if attribute_type(attribute) != _TENSOR:
            return self._bind(_CONSTANT, [attribute], [])
        operator = Constant(self.source.tensor(tensor))
        if operator.fixed:  # tensors that were not read may differ
            self._operators[key] = operator
        return operator

    def _definition(self, op: str, domain: str, overload: str = "") -> Definition:
        name = op, domain, overload
        return self._definitions.get(name) or self._definitions.setdefault(
            name, define(*name, self.opsets, self.source.functions)
        )

    def _import_fault(self, domain: str) -> str:
        if domain in self._imported or not self.source.needs_imports:
            return ""
        return (
            f"{'its function' if self._outer else 'the model'} imports no opset for the domain {domain or 'ai.onnx'!r}"
        )

    def _bind(self, key: Key, attributes: Sequence[AttributeProto], inputs: list[str]) -> Operator:
        op, domain, outputs = key[0], canonical(key[1]), key[2]
        rule, signature, _, _, version = definition = self._definition(op, domain)
        assert rule
        usable, fatal, harmless = check_attributes(attributes, domain, op, definition)
        values: dict[str, Any] = {}
        graphs = []
        for attribute in usable:
            name, kind = attribute.name, attribute_type(attribute)
            if kind == _GRAPH and name in rule.keywords:
                graphs.append(attribute)
            elif name in rule.keywords or name in rule.inputs or rule.any_keyword:
                values[name] = self.source.tensor(attribute.t) if kind == _TENSOR else decode(attribute, kind)
        if "outputs" in rule.keywords:
            values["outputs"] = outputs
        if "opset" in rule.keywords:
            values["opset"] = version
        validates = self.source.validates
        harmless = self._import_fault(domain) or (harmless if validates else "")
        operator = OnnxOperator(op, rule, signature, values, outputs, fatal, harmless, validates)
        for attribute in graphs:
            if attribute.name not in operator.graphs:
                inputs += operator.add_graph(attribute.name, self._subgraph(attribute.g))
        return operator

    def _subgraph(self, proto: GraphProto) -> Graph:
        if self._depth >= MAX_NESTING:
            raise ModelError(f"the graph {proto.name!r} is nested more than {MAX_NESTING} deep")
        self._depth += 1
        try:
            graph = self.graph(proto)
        finally:
            self._depth -= 1
        # Before IR version 4 every initializer is listed as an input too, and no caller passes it.
        declared = [info for info in proto.input if info.name not in graph.constants]
        graph.inputs = [info.name for info in declared]
        graph.notes["declared"] = [read_type(info.type) for info in declared]
        return graph
