"""Finds the values in sight that hold a size, as an element or as a dim."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode
from shapeutils.symbolic import Dim, Size
from shapeutils.types import DType, TensorType

_MOST_TRIED = 24
"""So many vectors and shapes with one size are looked at in each graph, and so many values of each.

The earliest count.
"""
_SHAPE_TAKES = range(DType.FLOAT32, DType.UINT64 + 1)
"""The dtypes that Shape takes at every opset, and in the runtime."""


class Sizes(NamedTuple):
    """The contents of an int64 vector or scalar."""

    elements: tuple[Size, ...]
    is_scalar: bool = False

    @property
    def formulas(self) -> list[Dim]:
        return [size for size in self.elements if isinstance(size, Dim)]


class _Table:
    """The values of one graph, by their contents or by their shape. An entry may be out of date."""

    def __init__(self, look: Callable[[str], Sizes | None]) -> None:
        self.look = look
        self.names: defaultdict[Sizes, list[str]] = defaultdict(list)
        self.having: defaultdict[Dim, dict[Sizes, None]] = defaultdict(dict)

    def add(self, name: str) -> None:
        if (sizes := self.look(name)) and (formulas := sizes.formulas):
            self.names[sizes].append(name)
            for size in formulas:
                self.having[size][sizes] = None


class Sources:
    """It lasts through edits: it adds new values when it is next asked, and checks each answer."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.emitted: dict[str, Sizes] = {}
        """The contents of the values that were added since the analysis was made."""
        self._tables: dict[EditedGraph, tuple[_Table, _Table]] = {}
        self._contents, self._shape = cache(self._contents_of), cache(self._shape_of)
        self._result = result_of(analysis)

    def forget(self) -> None:
        """An edit may have changed the types of values that it did not touch."""
        self._tables.clear()

    def tables(self, graph: EditedGraph) -> tuple[_Table, _Table]:
        if self._result is not (result := result_of(self.analysis)):  # a tracker has inferred an edit
            self._result = result
            self._contents.cache_clear()
            self._shape.cache_clear()
        if graph not in self._tables:
            self._tables[graph], graph.new_values = (_Table(self._contents), _Table(self._shape)), graph.names()
        names, graph.new_values = graph.new_values or [], []
        for table in self._tables[graph]:
            for name in filter(graph.defines, names):
                table.add(name)
        return self._tables[graph]

    def _contents_of(self, name: str) -> Sizes | None:
        if name not in self.analysis:
            return self.emitted.get(name)
        elements: Any = self.analysis.contents(name)
        if not elements or None in elements or self.analysis.dtype(name) != DType.INT64:
            return None
        shape = self.analysis.shape(name)
        return Sizes(elements, not shape) if shape in ((), (len(elements),)) else None

    def _shape_of(self, name: str) -> Sizes | None:
        type_ = self.analysis.get(name)
        if not isinstance(type_, TensorType) or type_.sparse or type_.dtype not in _SHAPE_TAKES:
            return None
        return Sizes(self.analysis.shape(name) or ())


class Sight:
    """What a node would see in front of `before`, or at the end of the main graph."""

    def __init__(self, sources: Sources, main: EditedGraph, before: EditedNode | None) -> None:
        self.graph = before.graph if before else main
        self._levels = [] if before else [(main, before, sources.tables(main))]
        """The graphs around it, the outermost first, each with its first node that is out of sight."""
        while before:
            self._levels.insert(0, (before.graph, before, sources.tables(before.graph)))
            before = before.graph.owner

    def at_hand(self, sizes: Sizes) -> str | None:
        """A value with these contents."""
        found = (self._holder(graph, limit, tables[0], sizes) for graph, limit, tables in self._levels)
        return next(filter(None, found), None)

    def vectors_with(self, size: Dim) -> Iterator[tuple[str, Sizes]]:
        return (pair for pair in self._having(size, 0) if not pair[1].is_scalar)

    def shapes_with(self, size: Dim) -> Iterator[tuple[str, Sizes]]:
        return self._having(size, 1)

    def is_input(self, name: object) -> bool:
        return any(name in graph.inputs for graph, _, _ in self._levels)

    def _having(self, size: Dim, which: int) -> Iterator[tuple[str, Sizes]]:
        for graph, limit, tables in self._levels:
            for sizes in islice(tables[which].having.get(size, ()), _MOST_TRIED):
                if name := self._holder(graph, limit, tables[which], sizes):
                    yield name, sizes

    def _holder(self, graph: EditedGraph, limit: EditedNode | None, table: _Table, sizes: Sizes) -> str | None:
        for name in islice(filter(graph.defines, table.names.get(sizes, ())), _MOST_TRIED):
            is_earlier = not limit or name not in graph.writers or graph.writers[name].order < limit.order
            if is_earlier and self.graph.find(name) is graph and table.look(name) == sizes:
                return name
        return None
