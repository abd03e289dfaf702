"""Inference for a single node."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, numpy_helper

from shapeutils.algebra import as_dim
from shapeutils.analysis.requirements import demands
from shapeutils.context import Context, unique_names
from shapeutils.engine.custom.session import active
from shapeutils.engine.custom.standalone import Standalone
from shapeutils.engine.graph import Graph, Node
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.scope import Scope
from shapeutils.errors import ShapeError
from shapeutils.onnx.dtypes import to_numpy_dtype
from shapeutils.onnx.errors import raise_first
from shapeutils.onnx.read.protos import read_tensor, read_type
from shapeutils.onnx.read.reader import Reader
from shapeutils.onnx.read.source import ReaderSource
from shapeutils.onnx.registry import CUSTOM, canonical
from shapeutils.symbolic import Dim, is_torch_size, symbol, to_size
from shapeutils.types import DType, TensorType, ValueType, map_dims
from shapeutils.values.contents import small
from shapeutils.values.model import MAX_CONTENT, UNKNOWN, Tensor, Value, from_type, make, map_sizes, sizes_in, to_type

InputType: TypeAlias = ValueType | TypeProto | None
Imports: TypeAlias = tuple[tuple[str, int], ...]
Inferred: TypeAlias = tuple[Sequence[Value], Collection[str]]
"""A node's outputs, and the names of the symbols that were made up for them."""

_MAX_CALLS = 5000
"""The caches start afresh after this many, which bounds their memory."""


def infer_node(
    node: NodeProto,
    input_types: Sequence[InputType] | Mapping[str, InputType],
    *,
    opset: int | Mapping[str, int],
    values: Mapping[str, Any] | Sequence[Any] | None = None,
) -> list[ValueType]:
    """The types of a node's outputs. Raises `ShapeError` if the inputs do not fit the operator.

    `input_types` and `values` go by position or by name; the outer values that a subgraph reads go by name. A value is
    an array, a `TensorProto`, or a list of integers and `Dim`s. `opset` is the version of the node's domain, or a
    version for each domain. No two calls make up the same name for a size.

    Inside a `SizeContext` it uses the context's facts, and adds to them what the node requires.

    A type is a `TensorType`, a sequence, map or optional type, or a `TypeProto`. A dim is an integer, a name, a `Dim`,
    None or -1. Outside a `SizeContext`, a made-up symbol's bounds and the node's requirements are forgotten when the
    call returns.

    Examples:
        >>> from onnx.helper import make_node
        >>> from shapeutils import TensorType
        >>> node = make_node("Reshape", ["x", "to"], ["y"])
        >>> print(*infer_node(node, [TensorType("float32", ["n", 6])], opset=17, values={"to": [-1, 2]}))
        float32[3*n, 2]
    """
    if not isinstance(node, NodeProto):
        raise ShapeError(f"infer_node takes a NodeProto, not a {type(node).__name__}")
    imports = ((node.domain, opset),) if isinstance(opset, int) else tuple(opset.items())
    caches = _caches()
    (row,) = caches.reader(imports, needs_imports=not isinstance(opset, int)).rows((node,))
    types = input_types if type(input_types) is dict else _by_name(node, input_types)
    data = (values if type(values) is dict else _by_name(node, values)) if values else {}
    inputs = [caches.value(types.get(name), data.get(name)) if name else None for name in row[1]]
    if (session := active()) is not None and isinstance(session, Standalone):
        return session.perform(lambda: _in_session(session, make(Node, row), inputs))
    output_types, made_up = caches.results.get((row[0], *inputs)) or caches.infer(make(Node, row), inputs)
    return _renamed(output_types, made_up, inputs) if made_up else [*output_types]


class _Caches:
    """A converter asks about the same operators and shapes again and again, and a call must cost microseconds."""

    def __init__(self) -> None:
        self.rules, self.calls = CUSTOM.changes, 0
        self._readers: dict[tuple[Imports, bool], Reader] = {}
        self._values: dict[tuple[bool, bytes], Value] = {}
        self.results: dict[tuple[object, ...], tuple[list[ValueType], Collection[str]]] = {}
        self._run: Interpreter | None = None
        """Making an interpreter costs more than most rules, so one is used again for as long as it holds no fact."""

    def reader(self, imports: Imports, *, needs_imports: bool) -> Reader:
        key = imports, needs_imports
        if key not in self._readers:
            opsets = {canonical(domain): version for domain, version in imports}
            self._readers[key] = Reader(opsets, ReaderSource(needs_imports=needs_imports))
        return self._readers[key]

    def value(self, type_: InputType, data: Any) -> Value:
        is_short = type(data) is TensorProto and len(dims := data.dims) == 1 and dims[0] <= MAX_CONTENT
        proto = data if is_short else type_ if data is None and type(type_) is TypeProto else None
        if proto is None:
            return input_value(type_, data)
        key = is_short, proto.SerializeToString()
        return self._values.get(key) or self._values.setdefault(key, input_value(type_, data))

    def infer(self, node: Node, inputs: Sequence[Value | None]) -> tuple[list[ValueType], Collection[str]]:
        outputs, made_up = infer_alone(node, inputs) if _follows_data(node) else self._in_shared_scope(node, inputs)
        result = [*map(to_type, outputs)], made_up
        if not node.operator.has_graphs:
            self.results[(node.operator, *inputs)] = result
        return result

    def _in_shared_scope(self, node: Node, inputs: Sequence[Value | None]) -> Inferred:
        run, self._run = self._run or _new_interpreter(node), None  # a custom rule may call `infer_node` meanwhile
        context = run.context
        outputs = context.run(_infer, run, node, inputs)
        made_up = context.symbols.origins
        if not (made_up or context.facts.version or context.assumed or context.required or run.scope.problems):
            self._run = run
            return outputs, ()
        return _checked(run.scope, outputs) if names_in(inputs).isdisjoint(made_up) else infer_alone(node, inputs)


_thread = threading.local()


def _caches() -> _Caches:
    caches: _Caches | None = getattr(_thread, "caches", None)
    if caches is None or caches.calls > _MAX_CALLS or caches.rules != CUSTOM.changes:
        caches = _thread.caches = _Caches()
    caches.calls += 1
    return caches


def infer_alone(node: Node, inputs: Sequence[Value | None]) -> Inferred:
    """Infers a node in a scope of its own, and raises its first problem."""
    run = _new_interpreter(node)
    run.context.symbols.taken.update(names_in(inputs))
    return _checked(run.scope, run.context.run(_infer, run, node, inputs))


def _in_session(session: Standalone, node: Node, inputs: Sequence[Value | None]) -> list[ValueType]:
    session.declare(names_in(inputs))
    run = _new_interpreter(node, session.context)
    outputs = _without_elements(run.scope, _infer(run, node, inputs))
    for case, clause in demands(run.scope):
        if not case:
            session.context.required.setdefault(clause.options, clause)
    return [*map(to_type, outputs)]


def _follows_data(node: Node) -> bool:
    """Unknown elements are worth following only where they link several outputs, or the nodes of a body."""
    return len(node.outputs) != 1 or node.operator.has_graphs or node.operator.random


def _new_interpreter(node: Node, context: Context | None = None) -> Interpreter:
    run = Interpreter(Scope(Graph([], (), ()), context or Context()))
    run.normalizer.follows_data = _follows_data(node)
    return run


def _infer(run: Interpreter, node: Node, inputs: Sequence[Value | None]) -> Sequence[Value]:
    """It needs the scope's context as the current one."""
    if not run.normalizer.current.issuperset(inputs):
        inputs = [value and run.normalizer.value(value) for value in inputs]
    run.values.clear()
    run.values.update({name: value for name, value in zip(node.inputs, inputs) if value})
    return run.infer(node, (node.operator, *inputs))


def _without_elements(scope: Scope, outputs: Sequence[Value]) -> Sequence[Value]:
    """The outputs as a caller may see them. Raises the node's first problem."""
    if scope.problems:
        raise_first(scope.problems)
    if elements := scope.context.symbols.elements:
        return [map_sizes(x, lambda dim: dim if elements.isdisjoint(dim.names) else None) for x in outputs]
    return outputs


def _checked(scope: Scope, outputs: Sequence[Value]) -> Inferred:
    outputs, symbols = _without_elements(scope, outputs), scope.context.symbols
    shown = names_in(outputs) if symbols.origins else ()
    return outputs, [name for name in symbols.origins if name in shown]


def names_in(values: Iterable[Value | None]) -> set[str]:
    return {name for value in values if value for dim in sizes_in(value) for name in dim.names}


def _renamed(types: Sequence[ValueType], made_up: Collection[str], inputs: Sequence[Value | None]) -> list[ValueType]:
    taken = names_in(inputs)
    fresh = (name for name in unique_names() if name not in taken)
    names = {old: symbol(next(fresh)) for old in made_up}
    return [map_dims(type_, lambda dim: names.get(dim.name or "") or dim.evaluate(names)) for type_ in types]


def input_value(type_: InputType, data: Any = None) -> Value:
    if isinstance(data, TensorProto):
        return read_tensor(data)
    value = UNKNOWN if type_ is None else _value(type_)
    return value if data is None else _with_content(value, data)


def _by_name(node: NodeProto, given: Mapping[str, Any] | Sequence[Any]) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    if len(given) > len(node.input):
        raise ShapeError(f"the node has {len(node.input)} inputs, not {len(given)}")
    return dict(zip(node.input, given))


def _value(type_: ValueType | TypeProto) -> Value:
    if isinstance(type_, TensorType):
        return Tensor(type_.dtype, type_.shape and tuple([as_dim(dim) for dim in type_.shape]), None, type_.sparse)
    if isinstance(type_, TypeProto):
        return read_type(type_)
    if not isinstance(type_, ValueType):
        raise ShapeError(f"an input type is a TensorType or the like, or a TypeProto, not a {type(type_).__name__}")
    return from_type(type_)


def _with_content(value: Value, data: Any) -> Tensor:
    dtype = value.dtype if isinstance(value, Tensor) else 0
    array = np.asarray(data)
    if array.dtype == object and any(isinstance(e, Dim) or is_torch_size(e) for e in array.flat):
        sizes = (to_size(e) if isinstance(e, Dim) or is_torch_size(e) else int(e) for e in array.flat)
        return Tensor(dtype or DType.INT64, array.shape, None if small(array.shape) is None else tuple(sizes))
    array = array.astype(to_numpy_dtype(dtype), copy=False) if dtype else array
    if small(array.shape) is None:
        return Tensor(dtype or numpy_helper.from_array(np.empty(0, array.dtype)).data_type, array.shape)
    return read_tensor(numpy_helper.from_array(array))
