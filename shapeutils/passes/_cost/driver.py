"""`cost` and its result."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from onnx import GraphProto, ModelProto, ValueInfoProto
from typing_extensions import Unpack

from shapeutils import Analysis, Constraint, Editor, Options, ShapeError, analyze
from shapeutils.passes._cost.counting import WITH_SUBGRAPHS, Tally, add_trip_counters, total
from shapeutils.passes._cost.formulas import Formula
from shapeutils.passes._cost.inlining import graphs_in, inline_functions
from shapeutils.passes._cost.memory import Memory, greatest
from shapeutils.passes._models import ModelSource, editable_copy


@dataclass(frozen=True)
class NodeCost:
    """A node's share of a `Cost`. An If or a loop includes its subgraphs, and a weight counts at its first reader."""

    name: str
    """What messages call the node."""
    op: str
    """The node's operator."""
    macs: Formula
    """Its multiply-adds."""
    weight_bytes: int
    """The bytes of the weights that it is the first to read."""


def cost(model: ModelSource, **options: Unpack[Options]) -> Cost:
    """What a model costs to run, as formulas over its input sizes. It takes the options of `analyze`.

    Weights in other files are sized by their dims. Like `analyze`, it reads only the small tensors among them.

    Examples:
        >>> import onnx.parser
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     gram (float[n, 8] x) => (float[n, n] y) { t = Transpose (x)  y = MatMul (x, t) }''')
        >>> cost(model).macs
        8*n*n
    """
    own = model if isinstance(model, ModelProto) else editable_copy(model)
    is_flat = not own.functions and WITH_SUBGRAPHS.isdisjoint([node.op_type for node in own.graph.node])
    if not is_flat:
        own = deepcopy(own) if own is model else own
        if own.functions:
            inline_functions(own)
        Editor(own).make_names_unique()
    # Memory is worked out on first use, by when the caller may have changed the model.
    wiring = ModelProto(graph=GraphProto(node=own.graph.node, output=own.graph.output), ir_version=8)
    trip_counters = {} if is_flat else add_trip_counters(own)
    analysis = analyze(own, **options)
    tally = Tally(analysis, trip_counters)
    for graph in [own.graph] if is_flat else graphs_in(own.graph):
        tally.weigh(graph)
    given = [value.name for value in own.graph.input] + [tensor.name for tensor in own.graph.initializer]
    given += [tensor.values.name for tensor in own.graph.sparse_initializer]
    return Cost(analysis, tally, tally.shares(own.graph), wiring, given)


class Cost:
    """The multiply-adds and the memory of a model, as `cost` gives them.

    >>> import onnx.parser
    >>> model = onnx.parser.parse_model('''
    ...     <ir_version: 8, opset_import: ["": 17]>
    ...     layer (float[batch, 2] x) => (float[batch, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul (x, w) }''')
    >>> layer = cost(model)
    >>> layer.macs, layer.weight_bytes, layer.peak_bytes({"batch": 10})
    (2*batch, 8, 120)
    >>> layer.largest("batch", memory=1000)
    82
    """

    macs: Formula
    """The multiply-adds of convolutions, matrix products, Einsum, recurrent layers and attention, less `uncounted`."""
    weight_bytes: int
    """The bytes of the initializers and Constant nodes, those in subgraphs too."""
    uncounted: dict[str, str]
    """The nodes that `macs` leaves out, and the weights that `weight_bytes` does, each with the reason."""
    bounded: dict[str, str]
    """The nodes for which `macs` holds an upper bound, each with the reason."""
    analysis: Analysis
    """What the figures rest on. Its `unknowns` explain a name in a formula that is no input size."""

    def __init__(
        self, analysis: Analysis, tally: Tally, shares: Mapping[str, Formula], wiring: ModelProto, given: list[str]
    ) -> None:
        self.analysis, self.uncounted, self.bounded = analysis, tally.uncounted, tally.bounded
        self.macs, self.weight_bytes = total(shares.values()), sum(tally.weights.values())
        self._bounds, self._weights = tally.bounds, tally.weights
        self._shares, self._wiring, self._given = shares, wiring, given

    def __repr__(self) -> str:
        rest = f", {len(self.uncounted)} uncounted" if self.uncounted else ""
        return f"<Cost of {self.macs} multiply-adds and {self.weight_bytes} bytes of weights{rest}>"

    @cached_property
    def _memory(self) -> Memory:
        model = deepcopy(self._wiring)
        model.graph.input.extend(ValueInfoProto(name=name) for name in dict.fromkeys(self._given))
        return Memory(Editor(model).graph, self.analysis, self._bounds, self._weights)

    @cached_property
    def nodes(self) -> list[NodeCost]:
        """The share of each node of the main graph, in order. A function's nodes stand in the place of its call."""
        left, found = dict(self._weights), []
        for node in self._memory.timeline.nodes:
            names = [*node.reads, *[name for graph in node.walk() for name in graph.names()]]
            weights = sum(left.pop(name, 0) for name in names)
            found.append(NodeCost(node.label, node.proto.op_type, self._shares.get(node.key, 0), weights))
        return found

    @property
    def bounded_values(self) -> list[str]:
        """The values whose size depends on data, so that the peak holds an upper bound for them."""
        return self._memory.bounded

    def live_bytes(self, sizes: Mapping[str, int] | None = None) -> list[int]:
        """The bytes of inputs and computed values that are alive at each of `nodes`. It raises as `peak_bytes` does."""
        return self._live(sizes or {})[: len(self._memory.timeline.nodes)]

    def peak_bytes(self, sizes: Mapping[str, int] | None = None) -> int:
        """The most that inputs and computed values take at once, with the nodes run in the file's order.

        A value lives from its node through its last reader, and a graph output to the end. It raises `ShapeError` if
        a size is missing or breaks a requirement, or if a value has no size, as a string has none.
        """
        return max(self._live(sizes or {}))

    def largest(self, name: str, sizes: Mapping[str, int] | None = None, *, memory: float) -> int | None:
        """The greatest size `name` at which weights and peak fit into `memory` bytes, and the requirements are met.

        `sizes` gives the other sizes. The answer is None if no size from 1 on fits, and 2**63 - 1 if nothing limits it.
        """
        if isinstance(memory, str) or not memory >= 0:
            raise ShapeError(f"memory is a number of bytes, not {memory!r}")
        others = {other: size for other, size in (sizes or {}).items() if other != name}
        ranges, room = self._ranges({**others, name: 1}), memory - self.weight_bytes
        if self._broken(others):
            return None
        return greatest(
            name,
            ranges,
            self._conditions,
            lambda here: max(self._memory.live(here)) <= room,
            lambda size: not self._broken({**others, name: size}),
        )

    @property
    def _conditions(self) -> list[Constraint]:
        return [*self.analysis.requirements, *self.analysis.given, *self.analysis.assumptions]

    def _broken(self, sizes: Mapping[str, int]) -> list[Constraint]:
        found = [condition for condition in self._conditions if condition.holds(sizes) is False]
        return found or self.analysis.broken({n: size for n, size in sizes.items() if n not in self._bounds.unknowns})

    def _live(self, sizes: Mapping[str, int]) -> list[int]:
        ranges = self._ranges(sizes)
        if broken := self._broken(sizes):
            raise ShapeError(f"these sizes break {broken[0]}, on which the model's shapes rest")
        return self._memory.live(ranges)

    def _ranges(self, sizes: Mapping[str, int]) -> dict[str, tuple[int, int]]:
        unknowns, unsized = self._bounds.unknowns, self._memory.unsized
        self.analysis.broken({n: size for n, size in sizes.items() if n not in unknowns})  # refuses bad names and sizes
        if failing := [problem for problem in self.analysis.problems if problem.kind == "contradiction"]:
            raise ShapeError(f"the model cannot run: {failing[0]}")
        if unsized:
            name, more = next(iter(unsized)), f" (and {len(unsized) - 1} more)" * (len(unsized) > 1)
            raise ShapeError(f"the memory of {name!r}{more} is unknown: {unsized[name]}")
        if missing := sorted(self._memory.names - sizes.keys()):
            notes = [f"; {unknowns[name]}, has no upper bound" for name in missing if name in unknowns]
            raise ShapeError(f"the memory needs a size for {', '.join(map(repr, missing))}{''.join(notes[:3])}")
        return {name: (int(size), int(size)) for name, size in sizes.items()}
