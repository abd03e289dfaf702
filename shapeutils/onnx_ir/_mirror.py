"""A `ShapeTracker` on a copy of an onnx-ir model, to which the model's changes are handed on as edits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import onnx_ir as ir
from onnx import ModelProto, TensorProto, helper

from shapeutils.analysis.analysis import result_of
from shapeutils.analysis.result import Result
from shapeutils.engine.collector import collector_paused
from shapeutils.engine.scope import Scope
from shapeutils.errors import ModelError
from shapeutils.onnx.annotations.places import Place, places
from shapeutils.onnx.tracker.tracker import ShapeTracker
from shapeutils.onnx.walk import first_output
from shapeutils.onnx_ir._copies import ConstantCopy, FrameCopy, Names, NodeCopy
from shapeutils.onnx_ir._watch import Watch
from shapeutils.options import Options


class Mirror:
    def __init__(self, model: ir.Model, options: Options, old_symbols: Iterable[str] = ()) -> None:
        """`old_symbols` were made up by an earlier mirror. Here they are sizes of which nothing is known."""
        self.names = Names()
        self._model, self._graph = model, model.graph
        self._watch: Watch[ir.Node | ir.Value] = Watch()
        self._nodes: dict[ir.Node, NodeCopy] = {}
        self._constants: dict[ir.Value, ConstantCopy] = {}
        self._places: tuple[Result | None, list[Place]] = None, []
        with collector_paused(len(model.graph)):
            self._frame = FrameCopy(model, self.names)
            self._defined = set(self._frame.defines)
            proto = ModelProto()
            proto.CopyFrom(self._frame.proto)
            for name in sorted(old_symbols):
                proto.graph.input.append(helper.make_tensor_value_info(f"#{name}", TensorProto.FLOAT, [name]))
            for node, copy in self._in_order(model.graph, lambda node: node.graph in (None, self._graph)).items():
                proto.graph.initializer.extend(self._new_constants(copy.reads))
                proto.graph.node.append(copy.proto)
                self._keep(node, copy)
            self._has_loose_nodes = len(self._nodes) != len(model.graph)
            self.tracker = ShapeTracker(proto, **options)
            self._watch.changed()

    def scopes(self, value: ir.Value) -> Sequence[Scope]:
        """The pass that inferred a value; in a function, one for each call. Empty if inference did not reach it."""
        result, name, model = result_of(self.tracker), self.names[value], self.tracker.model
        if value not in self._frame.in_functions:
            return [result.owner(name)] if result.has(name) else []
        if self._places[0] is not result:
            self._places = result, places(result, model.graph, model.functions)
        for place in self._places[1]:
            if place.function is not None and any(name in scope.values for scope in place.scopes):
                return place.scopes if place.is_complete else []
        return []

    def follow(self, asked: Sequence[ir.Value]) -> bool:
        """Takes in the model's changes. After False or an exception the mirror is of no more use."""
        if self._has_loose_nodes or not self._follow_frame():
            return False
        changed, graph = self._watch.changed(), self._graph
        constants = [value for value in changed if isinstance(value, ir.Value)]
        if not all(map(self._is_constant, constants)):
            return False
        nodes = [node for node in changed if isinstance(node, ir.Node)]
        gone = [node for node in nodes if node.graph is not graph]

        def is_new(node: ir.Node) -> bool:
            return node.graph is graph and node not in self._nodes

        # Most new nodes feed a changed node or the question. Only for the others is the graph searched.
        edited = [node for node in nodes if node.graph is graph] + [*filter(is_new, _producers(asked))]
        copies = self._in_order(edited, is_new)
        if len(self._nodes) + sum(map(is_new, copies)) - len(gone) != len(graph):
            copies = self._in_order([*edited, *[node for node in graph if node not in self._nodes]], is_new)
        if constants or copies or gone:
            with self.tracker.batch():
                self._edit(constants, copies, gone)
        return True

    def _follow_frame(self) -> bool:
        if not self._frame.snapshot.is_stale():
            return True
        old, self._frame = self._frame, FrameCopy(self._model, self.names)
        return self._model.graph is self._graph and (old.proto, old.defines) == (self._frame.proto, self._frame.defines)

    def _edit(self, constants: list[ir.Value], copies: dict[ir.Node, NodeCopy], gone: list[ir.Node]) -> None:
        tracker = self.tracker
        for value in constants:
            before = self._constants[value].proto
            if (tensor := self._copy_constant(value)) != before:
                tracker.set_initializer(tensor)
        for node in [*copies, *gone]:
            if node in self._nodes:
                self._defined.difference_update(self._nodes[node].defines)
        for node, copy in copies.items():
            for tensor in self._new_constants(copy.reads):
                tracker.set_initializer(tensor)
            if node not in self._nodes:
                tracker.add_node(copy.proto)
            elif copy.proto != self._nodes[node].proto:
                tracker.replace_node(first_output(self._nodes[node].proto), copy.proto)
            self._keep(node, copy)
        removed = {node: self._nodes.pop(node) for node in gone}
        for node in reversed(
            _upstream_first(gone, lambda n: filter(removed.__contains__, _producers(removed[n].reads)))
        ):
            tracker.remove_node(first_output(removed[node].proto))
            self._watch.remove(node)

    @contextmanager
    def holding(self, values: Sequence[ir.Value]) -> Iterator[None]:
        """While it lasts, the tracker has these values, even those whose nodes are in no graph.

        Such a node guards nothing, so it is taken out again with all that was learned from it.
        """

        def is_loose(node: ir.Node) -> bool:
            return node.graph is None and node not in self._nodes

        copies = self._in_order(filter(is_loose, _producers(values)), is_loose)
        needed = [*values, *[value for copy in copies.values() for value in copy.reads]]
        for tensor in self._new_constants(needed):
            self.tracker.set_initializer(tensor)
        for value in needed:
            if value not in self._defined and value.producer() not in copies:
                raise ModelError(f"the value {value.name!r} is no constant, and no part of the oracle's model")
        if not copies or not self._frame.in_functions.isdisjoint(needed):
            yield
            return
        with self.tracker.batch() as batch:
            for copy in copies.values():
                self.tracker.add_node(copy.proto)
            yield
            batch.undo()

    def _in_order(self, nodes: Iterable[ir.Node], is_wanted: Callable[[ir.Node], bool]) -> dict[ir.Node, NodeCopy]:
        """Copies of these nodes and of the wanted ones that feed them, each after those that it reads."""
        copies: dict[ir.Node, NodeCopy] = {}

        def feeders(node: ir.Node) -> Iterable[ir.Node]:
            copies[node] = NodeCopy(node, self.names)
            return filter(is_wanted, _producers(copies[node].reads))

        return {node: copies[node] for node in _upstream_first(nodes, feeders)}

    def _keep(self, node: ir.Node, copy: NodeCopy) -> None:
        self._nodes[node] = copy
        self._defined.update(copy.defines)
        self._watch.set(node, copy.snapshot)

    def _is_constant(self, value: ir.Value) -> bool:
        """An initializer of the main graph, or a value with a tensor that is yet to become one."""
        is_free = value.producer() is None and not value.is_graph_input() and value.graph in (None, self._graph)
        return is_free and (value.const_value is not None or value.is_initializer())

    def _new_constants(self, values: Iterable[ir.Value]) -> list[TensorProto]:
        return [self._copy_constant(x) for x in values if x not in self._defined and self._is_constant(x)]

    def _copy_constant(self, value: ir.Value) -> TensorProto:
        copy = self._constants[value] = ConstantCopy(value, self.names)
        self._defined.add(value)
        self._watch.set(value, copy.snapshot)
        return copy.proto


def _producers(values: Iterable[ir.Value]) -> list[ir.Node]:
    return [node for value in values if (node := value.producer()) is not None]


def _upstream_first(nodes: Iterable[ir.Node], feeders: Callable[[ir.Node], Iterable[ir.Node]]) -> list[ir.Node]:
    """The nodes and all that feed them, in topological order. `feeders` is called once for each."""
    seen: set[ir.Node] = set()
    ordered: list[ir.Node] = []
    stack: list[tuple[ir.Node | None, Iterator[ir.Node]]] = [(None, iter(nodes))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(feeders(node))))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                ordered.append(done)
    return ordered
