"""Builds a graph anew, node by node, and knows the types so far under the new dims.

The frozen graph itself cannot tell them: its first baked constant proves `batch == 1`, and facts flow backwards.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from shapeutils import Analysis, Dim, Editor, Options, ShapeTracker, Size, TensorType
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.defaults import unnamed_defaults
from shapeutils.passes._unfreeze.frozen import Frozen
from shapeutils.passes._unfreeze.merges import Merges
from shapeutils.passes._unfreeze.readings import Readings

_SMALL = 256
"""Inference reads no larger constant, so of those the copy that it works on needs only the type."""


@dataclass(frozen=True)
class NewDims:
    """The new dims."""

    old: Mapping[str, int]
    """The size that each had."""
    batches: frozenset[str]
    """Those whose rows are independent, so that a constant may be repeated for each."""

    def names_in(self, size: object) -> frozenset[str]:
        return size.names.intersection(self.old) if isinstance(size, Dim) else frozenset()

    def before(self, size: Size) -> Size:
        """What a size was in the frozen model."""
        return size.evaluate(self.old) if isinstance(size, Dim) else size


class Origin(Flag):
    """What the elements of a value were computed from."""

    CONSTANTS = 0
    INPUTS = auto()
    POSITIONS = auto()
    """Positions along a new dim, as from a Range or NonZero: such an index already tells the rows apart."""
    COUNTER = auto()
    """The trip number of a loop, or an integer that the loop carries."""


@dataclass
class Placements:
    """Where the new dims that are no batch go in a Reshape's target, by the kind of choice."""

    taken: Mapping[str, int] = field(default_factory=dict)
    """Other than the first."""
    doubted: Container[str] = ()
    """The types allow several, so these are put to evidence."""
    met: dict[str, int] = field(default_factory=dict)
    """The number of ways, for each choice that was come across."""


@dataclass
class Rebuilder:
    new_dims: NewDims
    tracker: ShapeTracker
    """Has the nodes so far in one graph, those of the subgraphs that are being rebuilt too."""
    readings: Readings
    changes: list[Change]
    frozen: Frozen
    placements: Placements = field(default_factory=Placements)
    origins: dict[str, Change] = field(default_factory=dict)
    """By the label of each new node, the node of the frozen model that it serves."""
    kept: set[str] = field(default_factory=set)
    """The outputs of the nodes that only check a size."""
    constants: dict[str, TensorProto] = field(default_factory=dict)
    """The new initializers."""
    declared: set[str] = field(default_factory=set)
    """The old ones."""
    first: int = 0
    """The position in the tracker of this graph's first node."""
    sources: dict[str, Origin] = field(default_factory=dict)
    stored: dict[str, TensorProto] = field(default_factory=dict)
    axes: dict[Dim, tuple[str, int]] = field(default_factory=dict)
    """For each symbolic dim so far, the first tensor and axis that have it."""
    merges: Merges = field(default_factory=Merges)
    groups_before_batch: dict[Dim, Size] = field(default_factory=dict)
    """`groups_in` for the dims of the node that is being mended."""
    counted: list[Dim] = field(default_factory=list)
    """The new dims that the innermost loop's counter walks along."""
    stretches: dict[tuple[str, int, Dim], str] = field(default_factory=dict)
    """For a value, an axis and a new size, the value that has it."""
    body_inputs: set[str] = field(default_factory=set)
    """The inputs of loop bodies. What defines them in the tracker holds for the first trip alone."""
    folder: Path | None = None
    """Where the external weights are."""

    @classmethod
    def start(
        cls, frozen: Editor, before: Analysis, new_dims: NewDims, readings: Readings, options: Options
    ) -> Rebuilder:
        model = frozen.model
        tracker = ShapeTracker.empty({entry.domain: entry.version for entry in model.opset_import}, **options)
        for graph in frozen.graph.walk():  # so that no new node takes a name of these
            for name in (*graph.names(), *[info.name for info in graph.proto.value_info]):
                tracker.fresh_name(name)
        for node in frozen.graph.nodes():
            tracker.fresh_name(node.label)
        rebuilder = cls(new_dims, tracker, readings, [], Frozen(frozen, before))
        fed = before.inputs.keys() - unnamed_defaults(before, options)
        with tracker.batch():
            for info in [info for info in model.graph.input if info.name in fed]:
                tracker.set_input(info)
        for name in tracker.inputs:
            rebuilder.note(name, Origin.INPUTS)
        return rebuilder

    @contextmanager
    def inside(self) -> Iterator[Rebuilder]:
        """One for a subgraph. What it adds to the tracker is taken out again, but for the constants that it stores."""
        tables: dict[str, Any] = {
            name: dict(getattr(self, name)) for name in ("sources", "stored", "axes", "stretches")
        }
        with self.tracker.batch() as batch:
            yield replace(self, first=len(self.tracker.model.graph.node), changes=[], **tables)
            batch.undo()
            for tensor in [tensor for name, tensor in self.constants.items() if name not in self.tracker]:
                self.tracker.set_initializer(tensor)

    def store(self, graph: GraphProto) -> None:
        """Gives a graph the nodes that were built for it."""
        built = self.tracker.model.graph
        del graph.node[:]
        graph.node.extend(built.node[self.first :])
        self.constants |= {tensor.name: tensor for tensor in built.initializer if tensor.name not in self.declared}

    def declare(self, graph: GraphProto) -> None:
        """Makes a graph's initializers known."""
        for tensor in graph.initializer:
            is_small = prod(tensor.dims) <= _SMALL
            if (tensor.name in self.stored and is_small) or tensor.name not in self.tracker:
                self.stored[tensor.name] = tensor
                self.declared.add(tensor.name)
                if is_small:
                    self.tracker.set_initializer(tensor)
                else:
                    self.tracker.set_input(tensor.name, list(tensor.dims), tensor.data_type)
        for sparse in graph.sparse_initializer:
            self.tracker.set_input(sparse.values.name, list(sparse.dims), sparse.values.data_type)

    def shape(self, name: str) -> tuple[Size, ...] | None:
        """None for an absent input, for what is no tensor, and for an unknown rank."""
        return self.tracker.shape(name) if isinstance(self.tracker.get(name), TensorType) else None

    def groups_in(self, name: str, dim: Size) -> Size:
        """For a dim that merges the batch with others, the product of those before it: 7 for [7, batch] merged."""
        factors = self.merges.factors(name, dim)
        batches = [i for i, size in enumerate(factors) if self.new_dims.names_in(size) & self.new_dims.batches]
        return prod(factors[: batches[0]]) if batches else 1

    def turn_to(self, node: NodeProto) -> None:
        """Call it before a node is mended."""
        for name in node.input:
            self.groups_before_batch |= {dim: self.groups_in(name, dim) for dim in self.merges.of(name)}

    def source(self, name: str) -> Origin:
        return self.sources.get(name, Origin.CONSTANTS)

    def note(self, name: str, source: Origin) -> None:
        self.sources[name] = source
        for axis, dim in enumerate(self.shape(name) or ()):
            if isinstance(dim, Dim):
                self.axes.setdefault(dim, (name, axis))

    def add(self, node: NodeProto, source: Origin = Origin.CONSTANTS) -> None:
        self.tracker.add_node(node)
        self._trace(node, source)

    def _trace(self, node: NodeProto, source: Origin) -> None:
        for name in node.input if node.op_type not in ("Shape", "Size") else ():
            source |= self.source(name)
        for name in filter(None, node.output):
            self.note(name, source)
            # What a Gather picks is in the order of its indices.
            order = node.input[::-1] if node.op_type.startswith("Gather") else node.input
            self.merges.inherit(name, self.shape(name) or (), order)
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            self.stored[node.output[0]] = node.attribute[0].t

    def emit(self, op: str, *inputs: Any, source: Origin = Origin.CONSTANTS, **attributes: Any) -> str:
        """Adds a node as `ShapeTracker.op` does, and gives its output."""
        name = self.tracker.op(op, *inputs, outputs=1, **attributes)
        self._trace(self.tracker.model.graph.node[-1], source)
        return name

    def constant(self, array: np.ndarray[Any, Any]) -> str:
        self.stored[name := self.tracker.emit_constant(array)] = numpy_helper.from_array(array)
        return name

    def cast(self, name: str, dtype: int) -> str:
        return name if self.tracker.dtype(name) == dtype else self.emit("Cast", name, to=dtype)

    def report(self, node: NodeProto, description: str) -> None:
        self.changes.append(Change.at(node, description))


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)
