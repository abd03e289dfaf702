"""Adds up the multiply-adds and the weights of a graph, through branches and loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from math import prod

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, helper

from shapeutils import Analysis, DType, Editor, ShapeError, Size, to_numpy_dtype
from shapeutils.passes._cost.formulas import ENDLESS, Formula, Uncountable, UpperBounds, combine, extreme
from shapeutils.passes._cost.inlining import graphs_in
from shapeutils.passes._cost.operators import Operands, counter_of, no_count

WITH_SUBGRAPHS = frozenset(
    {"If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}
)
_BITS_BY_NAME = {"BFLOAT16": 16, "FLOAT8": 8, "FLOAT6E": 6, "FLOAT4": 4, "INT4": 4, "UINT4": 4, "INT2": 2, "UINT2": 2}
_BITS = {int(dtype): n for dtype in DType for start, n in _BITS_BY_NAME.items() if dtype.name.startswith(start)}


@cache
def bits(dtype: int) -> int:
    if dtype in (DType.UNDEFINED, DType.STRING) or dtype > max(DType):
        raise Uncountable("strings have no fixed size" if dtype == DType.STRING else "its dtype is unknown")
    return _BITS.get(dtype) or 8 * to_numpy_dtype(dtype).itemsize


def add_trip_counters(model: ModelProto) -> dict[str, str]:
    """Gives each Loop one more scan output, whose length is its number of trips. Returns them by the first output."""
    editor, counters = Editor(model), {}
    for node in [node for graph in graphs_in(model.graph) for node in graph.node if node.op_type == "Loop"]:
        for body in [a.g for a in node.attribute if a.name == "body" and len(a.g.output) == len(node.output) + 1]:
            tick = helper.make_tensor(editor.fresh_name("tick"), TensorProto.FLOAT, [], [0])
            body.node.append(helper.make_node("Constant", [], [tick.name], value=tick))
            body.output.append(helper.make_tensor_value_info(tick.name, TensorProto.FLOAT, []))
            node.output.append(editor.fresh_name("trips"))
            counters[key_of(node)] = node.output[-1]
    return counters


def key_of(node: NodeProto) -> str:
    return next(filter(None, node.output), "")


class Tally:
    """One walk over a model whose value names are unique. Its notes are by the label of a node or a weight."""

    def __init__(self, analysis: Analysis, trip_counters: Mapping[str, str]) -> None:
        self._analysis, self._trip_counters = analysis, trip_counters
        self._faulty = {problem.node: problem for problem in analysis.problems if problem.kind != "stale"}
        self._counter_of = cache(counter_of)
        self.bounds = UpperBounds(analysis)
        self.uncounted: dict[str, str] = {}
        self.bounded: dict[str, str] = {}
        self.weights: dict[str, int] = {}

    def weigh(self, graph: GraphProto) -> None:
        stored: list[tuple[str, TensorProto | SparseTensorProto | AttributeProto]]
        stored = [(tensor.name, tensor) for tensor in graph.initializer]
        stored += [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
        stored += [(n.output[0], a) for n in graph.node if n.op_type == "Constant" and n.output for a in n.attribute]
        for name, weight in stored:
            try:
                self.weights[name] = _stored_bytes(weight)
            except Uncountable as reason:
                self.uncounted[name] = f"weight: {reason}"

    def shares(self, graph: GraphProto) -> dict[str, Formula]:
        """The multiply-adds of the nodes that have any, by first output."""
        found = {}
        for node in graph.node:
            op = node.op_type
            counter = self._control_flow if op in WITH_SUBGRAPHS else self._counter_of(node.domain, op)
            problem = self._faulty.get(node.name or key_of(node)) if self._faulty else None
            if counter is None and not (problem and problem.kind == "no-rule"):
                continue
            operands, key = Operands(node, self._analysis, self.bounds), key_of(node)
            try:
                if problem and problem.kind in ("invalid", "contradiction") and op not in WITH_SUBGRAPHS:
                    raise Uncountable(problem.message)
                found[key] = (counter or no_count)(operands)
            except (Uncountable, ShapeError) as reason:
                self.uncounted[self._label(node, self.uncounted)] = f"{op}: {reason}"
            except IndexError:
                self.uncounted[self._label(node, self.uncounted)] = f"{op}: an operand or an axis is missing"
            if operands.is_bound and found.get(key, 0) != 0:
                why = "the dearer branch counts" if op == "If" else "a size depends on data"
                self.bounded[self._label(node, self.bounded)] = f"{op}: {why}"
        return found

    @staticmethod
    def _label(node: NodeProto, taken: Mapping[str, str]) -> str:
        return node.name if node.name and node.name not in taken else key_of(node)

    def _control_flow(self, node: Operands) -> Formula:
        op = node.node.op_type
        if node.node.domain not in ("", "ai.onnx"):
            return no_count(node)
        bodies = {a.name: a.g for a in node.node.attribute if a.type == AttributeProto.GRAPH}
        if op == "If":
            taken = branches(self._analysis, node.node.input[0])
            costs = {total(self.shares(bodies[name]).values()): None for name in taken if name in bodies}
            node.is_bound = len(costs) > 1
            self._note_choices(node.node, [bodies[name] for name in taken if name in bodies])
            return combine("max", costs)
        each = total(share for body in bodies.values() for share in self.shares(body).values())
        try:
            return 0 if each == 0 else combine("*", [self._trips(node), each])
        except Uncountable as reason:
            raise Uncountable(f"{reason}; each trip takes {each}") from None

    def _note_choices(self, node: NodeProto, bodies: list[GraphProto]) -> None:
        for names in zip(node.output, *[[value.name for value in body.output] for body in bodies]):
            shapes = [getattr(self._analysis.get(name), "shape", None) or () for name in names]
            for size, *options in zip(*shapes) if bodies and len(set(map(len, shapes))) == 1 else ():
                self.bounds.note_choice(size, options)

    def _trips(self, node: Operands) -> Size:
        proto = node.node
        if proto.op_type == "Scan":
            first = node.input(len(proto.input) - node.attribute("num_scan_inputs", 1))
            if len(proto.input) > len(node.attribute("body").input):  # opset 8 has lengths, and a batch axis
                node.is_bound |= node.has(0)
                return first[0] * first[1]
            return first[int(node.attribute("scan_input_axes", [0])[0])]
        if proto.op_type == "SequenceMap":
            if (length := getattr(self._analysis.get(proto.input[0]), "length", None)) is None:
                raise Uncountable("the length of its sequence is unknown")
            node.is_bound |= self.bounds.is_open(length)
            return self.bounds.upper(length)
        trips = node.shape(self._trip_counters.get(key_of(proto), ""))[0]
        if not self.bounds.is_open(trips):
            return trips
        limit = node.scalar(0)
        if limit is None or self.bounds.is_open(limit) or (isinstance(limit, int) and limit >= ENDLESS):
            raise Uncountable("its number of trips has no bound")
        return limit if self._analysis.proves(limit, ">=", 0) else extreme("max", limit, 0)


def branches(analysis: Analysis, condition: str) -> list[str]:
    """The branches that an If may take."""
    contents = analysis.contents(condition) if condition in analysis else None
    if contents and isinstance(contents[0], int):
        return ["then_branch" if contents[0] else "else_branch"]
    return ["then_branch", "else_branch"]


def total(shares: Iterable[Formula]) -> Formula:
    return combine("+", [combine("*", [share, count]) for share, count in Counter(shares).items()])


def _stored_bytes(weight: TensorProto | SparseTensorProto | AttributeProto) -> int:
    if isinstance(weight, AttributeProto):
        if weight.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            return _stored_bytes(weight.t if weight.type == AttributeProto.TENSOR else weight.sparse_tensor)
        floats = len(weight.floats) + (weight.type == AttributeProto.FLOAT)
        ints = len(weight.ints) + (weight.type == AttributeProto.INT)
        return 4 * floats + 8 * ints + len(weight.s) + sum(map(len, weight.strings))
    if isinstance(weight, SparseTensorProto):
        return _stored_bytes(weight.values) + _stored_bytes(weight.indices)
    if (dtype := weight.data_type) == TensorProto.STRING:
        return sum(map(len, weight.string_data))
    return (prod(weight.dims[:]) * bits(dtype) + 7) // 8
