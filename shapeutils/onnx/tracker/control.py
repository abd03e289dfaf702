"""Builds If and Loop nodes from functions that add the nodes of their subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from onnx import GraphProto, ValueInfoProto, helper

from shapeutils.checking.observed import without_shapes
from shapeutils.errors import ShapeError
from shapeutils.onnx.edit import edits
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.tracker.drafts import BodyInputs
from shapeutils.onnx.tracker.inference import Inference
from shapeutils.reconcile import reconcile_branches
from shapeutils.symbolic import Size
from shapeutils.types import DType, TensorType, ValueType, innermost, map_dims
from shapeutils.values.model import Tensor, from_type

if TYPE_CHECKING:
    from shapeutils.onnx.tracker.tracker import ShapeTracker


class _Subgraph(NamedTuple):
    proto: GraphProto
    types: list[ValueType]
    """Those of the outputs."""
    is_single: bool
    """Whether its function returned one value, and not a tuple."""


class ControlFlow:
    def __init__(self, tracker: ShapeTracker, inference: Inference) -> None:
        self._tracker, self._inference = tracker, inference

    def cond(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        yes, no = self._branch("then_branch", then), self._branch("else_branch", otherwise)
        reconcile_branches(_described(yes, no), _described(no, yes))
        names = self._tracker.op("If", condition, then_branch=yes.proto, else_branch=no.proto, outputs=self._names(yes))
        return names[0] if yes.is_single else names

    def _branch(self, name: str, build: Callable[[], Any]) -> _Subgraph:
        with self._draft(name) as graph:
            return self._finish(graph, build())

    def loop(self, trips: Any, carried: Any, body: Callable[..., Any]) -> Any:
        tracker = self._tracker
        given = carried if isinstance(carried, list | tuple) else [carried]
        initial = [x if isinstance(x, str) else tracker.op("Identity", x) for x in given]
        if trips is None:
            raise ShapeError("a loop needs its number of trips: a name, a number or a size")
        built, steady = self._body(body, initial, set())
        if steady:  # now the body may see those sizes, and build on them
            again, still = self._body(body, initial, steady)
            built = again if still >= steady else built
        names = tracker.op("Loop", trips, True, *initial, body=built.proto, outputs=self._names(built))
        return names[0] if built.is_single else names

    def _body(
        self, build: Callable[..., Any], initial: list[str], steady: set[tuple[int, int]]
    ) -> tuple[_Subgraph, set[tuple[int, int]]]:
        """A dim is given by its carried value and its axis. The `steady` ones have their first size; the rest are open.

        Also returns the dims that then have their first size on every trip, by induction.
        """
        tracker, firsts = self._tracker, [*map(self._type, initial)]
        types = [_opened(first, {axis for i, axis in steady if i == position}) for position, first in enumerate(firsts)]
        with self._draft("body") as graph:
            trip, going, *carried = self._add_inputs(graph, initial, types)
            body = self._finish(graph, build(trip, *carried))
            results = [info.name for info in graph.output]
            _check_carried(initial, firsts, body.types)
            kept = {
                (position, axis)
                for position, first in enumerate(firsts)
                for axis, size in enumerate(_tensor_dims(first))
                if self._is_kept(size, carried[position], results[position], axis)
            }
            graph.output.insert(0, declaration(tracker.op("Identity", going), TensorType(DType.BOOL, ())))
            # After no trips, the runtime shapes a scan output by this declaration.
            for info, type_ in [*zip(graph.output[1:], body.types)][len(initial) :]:
                info.CopyFrom(declaration(info.name, map_dims(type_, lambda dim: None)))
        del graph.node[0]  # it stood for the inputs
        return body, kept

    def _is_kept(self, first: Size, given: str, handed: str, axis: int) -> bool:
        old, new = (_tensor_dims(self._type(name))[axis] for name in (given, handed))
        return any(self._tracker.proves(new, "==", size, at=handed) for size in (old, first))

    def _add_inputs(self, graph: GraphProto, initial: list[str], types: list[ValueType]) -> list[str]:
        inference = self._inference
        types = [TensorType(DType.INT64, ()), TensorType(DType.BOOL, ()), *types]
        names = [self._fresh(stem) for stem in ("trip", "going", *["carried"] * len(initial))]
        graph.input.extend([declaration(name, _opened(type_, set())) for name, type_ in zip(names, types)])
        values = [from_type(type_) for type_ in types]
        for position, value in enumerate(values):
            if isinstance(value, Tensor) and value.dims:
                dims = [None if dim is None else inference.result().prover.size(dim) for dim in value.dims]
                values[position] = value._replace(dims=tuple(dims))
        inference.stand_ins[names[0]] = BodyInputs(values)
        edits.add_node(inference.journal, helper.make_node("Loop", initial, names, names[0]), None, at_end=True)
        return names

    @contextmanager
    def _draft(self, name: str) -> Iterator[GraphProto]:
        """The nodes that are added meanwhile move into this graph at the end. New inputs and initializers stay."""
        graph, entries = GraphProto(name=name), self._inference.main.entries
        with self._inference.drafting() as draft:
            yield graph
            nodes = []
            while entries and entries[-1].born > draft.began:
                nodes.append(entries[-1].proto)
                self._tracker.remove_node(entries[-1])
            graph.node.extend(reversed(nodes))

    def _finish(self, graph: GraphProto, returned: Any) -> _Subgraph:
        """A runtime wants a node of the subgraph for each output."""
        tracker, began = self._tracker, self._inference.drafts[-1].began
        is_single, names = not isinstance(returned, tuple | list), list[str]()
        if returned is None or not (results := [returned] if is_single else returned):
            raise ShapeError(f"the function for the {graph.name} must return a name or a tuple of names")
        for result in results:
            writer = self._inference.main.writers.get(result) if isinstance(result, str) else None
            is_own = writer and writer.born > began and writer.key not in self._inference.stand_ins
            names.append(result if is_own and result not in names else tracker.op("Identity", result))
        types = [*map(self._type, names)]
        graph.output.extend([declaration(name, without_shapes(type_)) for name, type_ in zip(names, types)])
        return _Subgraph(graph, types, is_single)

    def _type(self, name: str) -> ValueType:
        result = self._inference.result()
        return result.proved_type(result.owner(name), name)

    def _names(self, subgraph: _Subgraph) -> list[str]:
        return [self._fresh("result") for _ in subgraph.types]

    def _fresh(self, stem: str) -> str:
        return self._inference.journal.lookup.fresh_name(stem, numbered=True)


def _described(branch: _Subgraph, other: _Subgraph) -> list[tuple[str, None, str]]:
    """For the reconciler, which compares the dtypes. One that is unknown in either branch matches anything."""
    unknown = {i for each in (branch, other) for i, type_ in enumerate(each.types) if not innermost(type_).dtype}
    kinds = ["" if i in unknown else _kind(type_) for i, type_ in enumerate(branch.types)]
    return [(info.name, None, kind) for info, kind in zip(branch.proto.output, kinds)]


def _kind(type_: ValueType) -> str:
    """Such as `float32`, or `seq(float32)`."""
    return str(without_shapes(type_)).replace("[...]", "")


def _check_carried(names: Sequence[str], firsts: Sequence[ValueType], results: Sequence[ValueType]) -> None:
    if len(results) < len(firsts):
        raise ShapeError(f"the body must return the {len(firsts)} carried values first, but returns {len(results)}")
    for name, first, result in zip(names, firsts, results):
        is_ranked = isinstance(first, TensorType) and first.shape is not None
        same = _opened(result, set()) if is_ranked else without_shapes(result)
        if same != _opened(first, set()) and (is_ranked or innermost(first).dtype):
            raise ShapeError(f"a loop must keep the dtype and the rank of {name!r}, but {first} becomes {result}")


def _tensor_dims(type_: ValueType) -> Sequence[Any]:
    return type_.shape or () if isinstance(type_, TensorType) else ()


def _opened(type_: ValueType, kept: set[int]) -> ValueType:
    """A tensor keeps its rank, and its sizes on the `kept` axes. The items of a sequence may become any others."""
    if not isinstance(type_, TensorType) or type_.shape is None:
        return without_shapes(type_)
    return TensorType(type_.dtype, tuple([dim if axis in kept else None for axis, dim in enumerate(type_.shape)]))


def declaration(name: str, type_: ValueType) -> ValueInfoProto:
    info = ValueInfoProto(name=name)
    if not write_type(type_, info.type):
        info.ClearField("type")
    return info
