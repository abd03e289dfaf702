"""Holds a model's annotations against inference, which ignores them while a runtime believes them.

ONNX Runtime refuses to load a false dtype. It folds a Shape node to the declared numbers, and gives one buffer to
values whose dims have the same names.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from onnx import GraphProto, ModelProto

from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Problem
from shapeutils.engine.scope import Scope
from shapeutils.onnx.annotations.places import places
from shapeutils.onnx.compare.side import Demand
from shapeutils.onnx.compare.value_table import ValueTable, is_implied
from shapeutils.onnx.read.declared import annotations_of, innermost_tensor
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.walk import all_nodes
from shapeutils.symbolic import Dim, Size, equal
from shapeutils.types import dtype_name, innermost
from shapeutils.values.model import UNKNOWN, Opt, Value, to_type


class _Annotation(NamedTuple):
    scope: Scope
    name: str
    declared: Value


def _annotations(result: Result, model: ModelProto) -> Iterator[_Annotation]:
    for place in places(result, model.graph, model.functions):
        body = place.body
        inputs = body.input if isinstance(body, GraphProto) and body is not model.graph else ()
        for info in (*inputs, *annotations_of(body)):
            declared = read_type(info.type)
            yield from [_Annotation(scope, info.name, declared) for scope in place.scopes if info.name in scope.values]


def false_dtypes(result: Result, model: ModelProto) -> Iterator[Problem]:
    for scope, name, declared in _annotations(result, model):
        value = scope.values[name]
        said, found = innermost_tensor(declared).dtype, innermost_tensor(value).dtype
        if said and found and said != found:
            yield Problem(
                "invalid", name, "", f"the file declares it as {dtype_name(said)}, but it is {dtype_name(found)}"
            )
        elif UNKNOWN not in (declared, value) and _container(declared) is not _container(value):
            yield Problem("invalid", name, "", f"the file declares it as {to_type(declared)}, another kind of value")


def _container(value: Value) -> type[Value]:
    """A branch or a loop may hand on a plain value where an optional one is declared."""
    return type(value.element if isinstance(value, Opt) else value)


class _Doubt(NamedTuple):
    text: str
    is_stale_number: bool
    """Whether a computed value is declared with a number that is false, or that varies with the input sizes."""


class DeclaredShapes:
    """The declared shapes of one model that are not proved for the runs of `before`."""

    def __init__(self, result: Result, model: ModelProto, table: ValueTable) -> None:
        self._result, self._model, self._table = result, model, table
        self._nodes = [*all_nodes([*model.graph.node, *[node for f in model.functions for node in f.node]])]
        self._named: dict[Scope, dict[Dim, Size]] = {result.root: {}}
        """For each graph, the size that a name stood for where it was first declared."""
        for info in model.graph.input:
            if info.name in result.inputs:
                declared, fed = innermost_tensor(read_type(info.type)).dims, innermost(result.inputs[info.name]).shape
                for name, size in zip(declared or (), fed or ()):
                    if isinstance(name, Dim) and size is not None:
                        self._named[result.root].setdefault(name, size)

    @cached_property
    def doubts(self) -> dict[Hashable, _Doubt]:
        """By a key that is the same where two models declare the same."""
        read = {name for node in self._nodes for name in node.input}
        unread = {info.name for info in self._model.graph.output} - read
        found: dict[Hashable, _Doubt] = {}
        for scope, name, declared in _annotations(self._result, self._model):
            dims = innermost_tensor(declared).dims
            if dims is None or scope.when is False:
                continue
            inferred, is_used = self._result.proved_type(scope, name), name not in unread
            is_computed = name in scope.producers and scope.producers[name].operator.op != "Constant"
            for axis, is_stale in self._unproved(dims, innermost(inferred).shape, scope, is_used=is_used):
                text = f"{name!r} is declared as {to_type(declared)}, but is inferred as {inferred}"
                found[name, axis, len(dims) if axis is None else dims[axis]] = _Doubt(
                    text, is_stale and is_used and is_computed
                )
        return found

    def _unproved(
        self, dims: tuple[Size | None, ...], shape: tuple[Size | None, ...] | None, scope: Scope, *, is_used: bool
    ) -> Iterator[tuple[int | None, bool]]:
        """Each axis, or None for the rank. Of a value that no node uses, the runtime checks only the numbers."""
        if shape is None or len(shape) != len(dims):
            if is_used or shape is not None:
                yield None, shape is not None
            return
        for axis, (dim, size) in enumerate(zip(dims, shape)):
            if isinstance(dim, int) and not self._are_equal(dim, size, scope):
                yield axis, size is not None and self._is_fixed_by_inputs(size)
            elif isinstance(dim, Dim) and is_used and size is not None and not self._fits_name(dim, size, scope):
                yield axis, False

    def _fits_name(self, name: Dim, size: Size, scope: Scope) -> bool:
        outermost = self._named[self._result.root]
        known = outermost if name in outermost else self._named.setdefault(scope, {})
        return self._are_equal(known.setdefault(name, size), size, scope)

    def _is_fixed_by_inputs(self, size: Size) -> bool:
        return isinstance(size, int) or size.names <= self._result.root.context.symbols.taken

    def _are_equal(self, a: Size, b: Size | None, scope: Scope) -> bool:
        if a == b or b is None or not (self._is_fixed_by_inputs(a) and self._is_fixed_by_inputs(b)):
            return a == b
        known = scope.context.facts, self._result.root.context.facts, self._table.facts
        return any(is_implied([equal(a, b)], facts) for facts in known)

    @cached_property
    def measurements(self) -> set[tuple[str, ...]]:
        """The nodes that the runtime may replace by declared numbers."""
        return {(*node.input, *node.output) for node in self._nodes if node.op_type in ("Shape", "Size")}


def shape_doubts(before: DeclaredShapes, after: DeclaredShapes, *, has_new_inputs: bool) -> Iterator[Demand]:
    """The annotations by which a runtime may treat the two models differently.

    Those of `before` do not count if the caller has given it new input shapes, for which they were not written.
    """
    for key, doubt in after.doubts.items():
        if key not in before.doubts or (doubt.is_stale_number and after.measurements - before.measurements):
            yield Demand(f"a runtime may rely on an annotation of the new model: {doubt.text}", (), by_data=True)
    for key, doubt in before.doubts.items() if before.measurements and not has_new_inputs else ():
        if doubt.is_stale_number and (key not in after.doubts or before.measurements - after.measurements):
            yield Demand(f"a runtime may rely on an annotation of the old model: {doubt.text}", (), by_data=True)
