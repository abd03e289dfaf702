"""The types that a file declares for its inner values, as far as they still hold under the caller's options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

from onnx import FunctionProto, GraphProto, TypeProto, ValueInfoProto

from shapeutils.context import PartialShape
from shapeutils.engine.inputs import Start
from shapeutils.errors import ShapeError
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.walk import Dependence, graphs_in
from shapeutils.symbolic import Dim, Size, parse_dim
from shapeutils.values.model import UNKNOWN, Tensor, Value, map_sizes

GraphOrFunction: TypeAlias = GraphProto | FunctionProto


def annotations_of(body: GraphOrFunction) -> list[ValueInfoProto]:
    """The declared types of the values that its nodes compute. Functions have some from onnx 1.16 on."""
    return [*getattr(body, "value_info", ()), *(body.output if isinstance(body, GraphProto) else ())]


def innermost_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else innermost_tensor(value.element)


def without_shape(value: Value) -> Value:
    if isinstance(value, Tensor):
        return Tensor(value.dtype, None, None, value.sparse)
    return value._replace(element=without_shape(value.element))


class Annotations:
    """What remains true of a model's declared types, once the caller's options have changed its input shapes."""

    def __init__(self, main: GraphProto, start: Start, written_for: Iterable[ValueInfoProto]) -> None:
        """`written_for` are the inputs as the file had them. Nothing is read before it is needed."""
        self._main, self._inputs, self._written_for = main, start.inputs, written_for
        self.are_trusted = start.trust_annotations

    def current(self, declared: Value, name: str | None) -> Value:
        """A declared type, less what the caller's input shapes have outdated. `name` is None inside a function."""
        if not self.outdated or (name is not None and name not in self.outdated):
            return declared
        if self.are_trusted and (sizes := self.substitution) is not None:
            return map_sizes(declared, lambda dim: _substituted(dim, sizes))
        return without_shape(declared)

    @cached_property
    def _shapes(self) -> dict[str, tuple[PartialShape | None, PartialShape | None]]:
        return {
            info.name: (innermost_tensor(read_type(info.type)).dims, innermost_tensor(self._inputs[info.name]).dims)
            for info in self._written_for
            if info.name in self._inputs
        }

    @cached_property
    def outdated(self) -> set[str]:
        """The values that depend on a changed input. Everything inside a node's subgraphs counts as its output."""
        changed = [name for name, (old, new) in self._shapes.items() if _differ(old, new)]
        if not changed:
            return set()
        found = Dependence(self._main).downstream(changed)
        for _, body, _ in graphs_in([node for node in self._main.node if not found.isdisjoint(node.output)]):
            found.update([info.name for info in body.input], *[node.output for node in body.node])
        return found

    @cached_property
    def substitution(self) -> Mapping[str, Size] | None:
        """What each name has become, if dims were only fixed or renamed. Else None."""
        sizes: dict[str, Size] = {}
        for old, new in self._shapes.values():
            if old is not None and (new is None or len(old) != len(new)):
                return None
            for before, after in zip(old or (), new or ()):
                name = before.name if isinstance(before, Dim) else None
                if (
                    before is not None
                    and (sizes.setdefault(name, after) if name and after is not None else before) != after
                ):
                    return None
        return sizes


def _differ(old: PartialShape | None, new: PartialShape | None) -> bool:
    """Whether two shapes differ. Giving a name to a nameless dim does not count."""
    if old is None or new is None or len(old) != len(new):
        return old != new
    return any(a != b and not (a is None and isinstance(b, Dim)) for a, b in zip(old, new))


def _substituted(dim: Dim, sizes: Mapping[str, Size]) -> Size:
    if dim.name not in sizes:
        with suppress(ShapeError):
            if isinstance(formula := parse_dim(dim.name or ""), Dim) and formula.names <= sizes.keys():
                return formula.evaluate(sizes)
    return dim.evaluate(sizes)


class Declarations:
    """The declared types in one graph or function."""

    def __init__(
        self, body: GraphOrFunction | None, annotations: Annotations | None, *, in_function: bool = False
    ) -> None:
        self._body, self._annotations, self._in_function = body, annotations, in_function

    @cached_property
    def _types(self) -> dict[str, list[TypeProto]]:
        types: dict[str, list[TypeProto]] = {}
        for info in annotations_of(self._body) if self._body else ():
            types.setdefault(info.name, []).append(info.type)
        return types

    def of(self, name: str) -> Value:
        """Of several declarations, the one that says most."""
        declared = max(map(read_type, self._types.get(name, ()) if name else ()), key=_detail, default=UNKNOWN)
        if self._annotations is None or declared == UNKNOWN:
            return declared
        return self._annotations.current(declared, None if self._in_function else name)


def _detail(value: Value) -> tuple[bool, bool, int]:
    dtype, dims = innermost_tensor(value)[:2]
    return bool(dtype), dims is not None, sum([dim is not None for dim in dims or ()])
