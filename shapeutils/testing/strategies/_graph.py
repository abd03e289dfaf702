"""A graph under construction, with what each of its values holds in a few runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from shapeutils.onnx.walk import all_nodes
from shapeutils.testing.strategies._ambiguous import NodeRun, has_no_room, is_ambiguous
from shapeutils.testing.strategies._probe import MICROSOFT, Rejected, load, make_model, names_read, run, type_proto

RUNS = 6
MAX_ELEMENTS = 30_000
MAX_RANK = 6

Extent: TypeAlias = Any
"""A size: an int if it is the same in every run, else an array with one entry for each run."""


def extent(sizes: Sequence[int]) -> Extent:
    return int(sizes[0]) if len(set(sizes)) == 1 else np.array(sizes)


def in_run(size: Extent, index: int) -> int:
    return int(size[index] if isinstance(size, np.ndarray) and size.ndim else size)


@dataclass(eq=False)
class Value:
    """Asking for its type or contents runs the nodes that have not run yet."""

    graph: GraphDraft
    name: str
    known_type: onnx.TypeProto | None = None
    contents: dict[int, Any] = field(default_factory=dict)

    @property
    def type(self) -> onnx.TypeProto:
        if self.known_type is None:
            self.graph.evaluate()
        assert self.known_type is not None
        return self.known_type

    @property
    def kind(self) -> str:
        """One of tensor, sequence, optional and map."""
        return str(self.type.WhichOneof("value")).removesuffix("_type")

    @property
    def runs(self) -> list[Any]:
        """The contents in each run. A run that has failed borrows from one that has not."""
        if self.known_type is None:
            self.graph.evaluate()
        live = self.graph.live
        return [self.contents[index if index in live else live[0]] for index in range(RUNS)]

    @property
    def dtype(self) -> Any:
        return self.runs[0].dtype

    @property
    def rank(self) -> int:
        return int(self.runs[0].ndim)

    @property
    def has_one_rank(self) -> bool:
        return len({array.ndim for array in self.runs}) == 1

    @property
    def shape(self) -> list[Extent]:
        shapes = [array.shape for array in self.runs]
        return [extent(sizes) for sizes in zip(*(s if len(s) == len(shapes[0]) else shapes[0] for s in shapes))]

    def info(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        if self.kind == "tensor":
            return helper.make_tensor_value_info(self.name, self.type.tensor_type.elem_type, shape)
        return onnx.ValueInfoProto(name=self.name, type=self.type)


@cache
def signature(op: str, opset: int, domain: str = "") -> tuple[frozenset[str], list[str]]:
    """The names of an operator's attributes and of its inputs."""
    try:
        schema = onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        raise Rejected(f"no {op} in opset {opset}") from None
    return frozenset(schema.attributes), [formal.name for formal in schema.inputs]


class GraphDraft:
    def __init__(self, opsets: dict[str, int], ambiguous: bool) -> None:
        self.opsets = opsets
        self.ambiguous = ambiguous
        """Whether a node may be one that the runtime runs otherwise than the spec says."""
        self.opset = opsets[""]
        self.live = list(range(RUNS))
        self.nodes: list[onnx.NodeProto] = []
        self.pool: list[Value] = []
        """What a later step may read."""
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.initializers: dict[str, onnx.TensorProto] = {}
        self.defaults: dict[str, onnx.TensorProto] = {}
        """Initializers of inputs, which the feeds override."""
        self.shown: set[str] = set()
        """The values that are outputs of the model although a node reads them."""
        self.values: dict[str, Value] = {}
        self._pending: list[onnx.NodeProto] = []
        self._numbers = count()

    def value(self, prefix: str, type_: onnx.TypeProto | None = None, runs: Sequence[Any] = ()) -> Value:
        name = f"{prefix}{next(self._numbers)}"
        self.values[name] = Value(self, name, type_, dict(enumerate(runs)))
        return self.values[name]

    def tensor_value(self, prefix: str, runs: Sequence[Any]) -> Value:
        return self.value(
            prefix, helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(runs[0].dtype), None), runs
        )

    def initializer(self, array: Any) -> Value:
        value = self.tensor_value("c", [array] * RUNS)
        self.initializers[value.name] = numpy_helper.from_array(array, value.name)
        return value

    def append(
        self, op: str, domain: str, inputs: Sequence[Value | None], outputs: int, attributes: dict[str, Any]
    ) -> list[Value]:
        results = [self.value("v") for _ in range(outputs)]
        names = [value.name if value else "" for value in inputs]
        while names and not names[-1] and op != "Loop":  # its first two inputs may be empty but not absent
            names.pop()
        node = onnx.NodeProto(op_type=op, domain=domain or None, input=names, output=[v.name for v in results])
        for name, setting in attributes.items():
            if isinstance(setting, np.ndarray):
                setting = numpy_helper.from_array(setting)
            empty = isinstance(setting, list) and not setting
            node.attribute.append(
                helper.make_attribute(name, setting, attr_type=onnx.AttributeProto.INTS if empty else None)
            )
        self.nodes.append(node)
        self._pending.append(node)
        return results

    def evaluate(self) -> None:
        """Runs the pending nodes, and drops the runs in which they fail."""
        nodes, self._pending = self._pending, []
        if not nodes:
            return
        results = [self.values[name] for node in nodes for name in node.output]
        nested = list(all_nodes(nodes))
        inner = {name for node in nested for name in node.output}
        read = dict.fromkeys(name for node in nested for name in node.input if name not in inner)
        # The inputs of a finished subgraph are no longer in `values`.
        fed = [self.values[name] for name in read if name in self.values and name not in self.initializers]
        graph = onnx.GraphProto(
            name="step",
            node=nodes,
            input=[value.info(self._fixed_dims(value)) for value in fed],
            output=[onnx.ValueInfoProto(name=value.name) for value in results],
            initializer=[self.initializers[name] for name in read if name in self.initializers],
        )
        session = load(self._model(graph))
        ops = [node.op_type for node in nodes for _ in node.output]
        survivors, reason = [], "too large"
        for index in self.live:
            try:
                outputs = run(session, {value.name: value.contents[index] for value in fed})
            except Rejected as error:
                reason = str(error)
                continue
            if all(map(_is_small, outputs)) and not any(map(_has_overflowed, ops, outputs)):
                survivors.append(index)
                for value, output in zip(results, outputs):
                    value.contents[index] = output
        if not self.ambiguous:
            survivors = [index for index in survivors if not any(map(has_no_room, self._node_runs(nodes, index)))]
            if any(is_ambiguous(node_run) for index in survivors for node_run in self._node_runs(nodes, index)):
                raise Rejected("the spec and the runtime differ")
        if not survivors:
            raise Rejected(reason)
        self.live = survivors
        for value, output in zip(results, session.get_outputs()):
            value.known_type = type_proto(output.type)

    def _node_runs(self, nodes: Sequence[onnx.NodeProto], index: int) -> Iterator[NodeRun]:
        for node in [node for node in nodes if not node.domain]:
            operands = [self.values[name].contents[index] if name else None for name in node.input]
            yield NodeRun(node, self.opset, operands, [self.values[name].contents[index] for name in node.output])

    @staticmethod
    def _fixed_dims(value: Value) -> list[int | None] | None:
        """What the runtime may infer as it loads the whole model, so that it refuses now what it would refuse then."""
        if value.kind != "tensor" or not value.has_one_rank:
            return None
        return [size if isinstance(size, int) else None for size in value.shape]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes what the block added if it is rejected. No node may be pending."""
        size, pool, live = len(self.nodes), self.pool[:], self.live
        try:
            yield
        except Rejected:
            del self.nodes[size:]
            self.pool, self.live, self._pending = pool, live, []
            raise

    @contextmanager
    def subgraph(self, *inputs: Value) -> Iterator[onnx.GraphProto]:
        """Sends new nodes to a subgraph. A run that fails in there lives on outside, where it may never enter."""
        self.evaluate()
        outer = self.nodes, self.pool, self.live
        graph = onnx.GraphProto(name=f"g{next(self._numbers)}", input=[value.info() for value in inputs])
        self.nodes, self.pool = [], [*self.pool, *inputs]
        try:
            yield graph
            graph.node.extend(self.nodes)
        finally:
            self.nodes, self.pool, self.live = outer
            self._pending = []  # they run with the node that owns the subgraph
            for value in inputs:
                del self.values[value.name]

    def _model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        domains = {"", *(node.domain for node in all_nodes(graph.node))}
        return make_model(graph, {name: v for name, v in (self.opsets | {MICROSOFT: 1}).items() if name in domains})

    def finish(self) -> tuple[onnx.ModelProto, list[dict[str, Any]]]:
        """The model, with each value that no node reads as an output, and the feeds of the runs that got through."""
        read = names_read(self.nodes)
        outputs, inner = [], read - self.shown
        for value in [self.values[name] for node in self.nodes for name in node.output if name not in inner]:
            if value.kind == "tensor" and not value.has_one_rank:  # onnx.checker wants a rank on each output
                (value,) = self.append("Shape", "", [value], 1, {})
            outputs.append(value.info([None] * value.rank if value.kind == "tensor" else None))
        graph = onnx.GraphProto(
            name="random",
            node=self.nodes,
            input=[info for name, info in self.inputs.items() if name in read],
            output=outputs,
            initializer=[tensor for name, tensor in (self.initializers | self.defaults).items() if name in read],
        )
        feeds = [{info.name: self.values[info.name].contents[index] for info in graph.input} for index in self.live]
        return self._model(graph), feeds


def _has_overflowed(op: str, result: Any) -> bool:
    """A float that no integer holds becomes the least one, and to divide that by -1 kills the runtime."""
    is_wide = op in ("Cast", "CastLike", "Pow") and result.dtype in (np.int32, np.int64)
    return is_wide and bool(np.any(result == np.iinfo(result.dtype).min))


def _is_small(contents: Any) -> bool:
    if isinstance(contents, np.ndarray):
        return contents.size <= MAX_ELEMENTS and contents.ndim <= MAX_RANK and max(contents.shape, default=0) <= 2000
    return not isinstance(contents, list) or (len(contents) <= 200 and all(map(_is_small, contents)))
