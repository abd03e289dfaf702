"""Gives each value of a model its value number, and collects what the nodes demand.

A call is an operator with its version, its attributes and the numbers of its inputs, and an output's number is that of
the call and its position. Where inference shows that a value is a constant, a formula or a copy, that is its number.

A subgraph is numbered in two ways. As written, by all its calls: two such nodes also fail on the same inputs. And by
the numbers of its outputs, with the help of inference, which sees through a rewrite inside it. A loop's inputs are
numbered by their position, so equal outputs show, by induction on the trips, that two loops are equal.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from shapeutils.context import Clause
from shapeutils.engine.scope import MAX_NESTING, Scope
from shapeutils.onnx.compare.copies import as_copy
from shapeutils.onnx.compare.side import Demand, Side
from shapeutils.onnx.compare.stored_keys import StoredKeys, operator_version
from shapeutils.onnx.compare.value_table import ValueNumber, Views
from shapeutils.onnx.read.definitions import define, function_key
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import first_output, label, subgraphs
from shapeutils.values.model import UNKNOWN


@dataclass
class _GraphState:
    """The state of one graph while it is numbered."""

    opsets: Mapping[str, int]
    scope: Scope | None = None
    """None to take the graph as it is written."""
    depth: int = 0
    """0 where every run computes the nodes."""
    numbers: ChainMap[str, ValueNumber] = field(default_factory=ChainMap)
    views: Views = field(default_factory=dict)
    draws: Counter[ValueNumber] = field(default_factory=Counter)
    """How often each random call was made."""
    calls: list[ValueNumber] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)

    def inner(self, scope: Scope | None) -> _GraphState:
        return _GraphState(self.opsets, scope, self.depth + 1, self.numbers.new_child(), ChainMap({}, self.views))

    def read(self, names: Iterable[str]) -> list[ValueNumber | None]:
        return [self.numbers.get(name) or ValueNumber() if name else None for name in names]


class Numbering:
    def __init__(self, model: ModelProto, side: Side, stored: StoredKeys, *, trusts_annotations: bool) -> None:
        self._model, self._side, self._stored, self._number = model, side, stored, side.table.number
        self._functions = {function_key(function): function for function in model.functions}
        self._operators: dict[Hashable, tuple[ValueNumber, frozenset[Hashable]]] = {}
        self._open_functions = 0
        self._calls: dict[tuple[Scope, str], ValueNumber] = {}
        kinds = ("limit", "internal") if trusts_annotations else ("limit", "internal", "no-rule")
        self._problems = {problem.node: problem for problem in side.result.problems if problem.kind in kinds}
        outermost = {label(node) for node in model.graph.node}
        self._inner_problem = next((problem for name, problem in self._problems.items() if name not in outermost), None)

    def run(self, old_names: Mapping[str, str]) -> None:
        """`old_names` has the name that an input has in `before`."""
        side, graph = self._side, self._model.graph
        root = side.result.root
        opsets = ({"": 1} if self._model.ir_version < 3 else {}) | versions(self._model.opset_import)
        state = _GraphState(opsets, root, views=side.table.views)
        self._initializers(graph, state)
        for name in side.result.inputs:
            is_fed = side.result is side.table.before or name in old_names
            source = old_names.get(name, name) if is_fed else ValueNumber()
            self._define({name: self._number("input", source, state.numbers.get(name))}, state)
        self._nodes(graph.node, state)
        side.numbers, side.calls = dict(state.numbers), set(state.calls)
        side.demands += [*map(self._demand, root.context.required.values()), *state.demands]

    def _initializers(self, graph: GraphProto, state: _GraphState) -> None:
        values = state.scope.graph.constants if state.scope else {}
        for tensor in graph.initializer:
            known = self._side.by_contents(values.get(tensor.name, UNKNOWN))
            state.numbers[tensor.name] = known or self._number("stored", self._stored.tensor(tensor))
        for sparse in graph.sparse_initializer:
            state.numbers[sparse.values.name] = self._number("sparse", self._stored.sparse(sparse))

    def _define(self, numbers: Mapping[str, ValueNumber], state: _GraphState, node: NodeProto | None = None) -> None:
        """Values that come into being together. `node` is given if they are the outputs of a standard operator."""
        side, values = self._side, state.scope.values if state.scope else {}
        side.bind_symbols(
            [(values[name], numbers[name]) for name in numbers if name in values], always_runs=not state.depth
        )
        for name, number in numbers.items():
            better = side.by_contents(values.get(name, UNKNOWN))
            if not better and node and name == node.output[0] and (source := state.read(node.input[:1])) and source[0]:
                better = as_copy(node, source[0], values, side, state.views, state.opsets.get("", 0))
            state.numbers[name] = (better or number) if state.depth else side.table.refined(number, better or number)

    def _nodes(self, nodes: Sequence[NodeProto], state: _GraphState) -> None:
        if state.scope:  # inference has sorted them
            by_key = {first_output(node): node for node in nodes}
            nodes = [by_key[node.key] for node in state.scope.graph.nodes if node.key in by_key]
        for node in nodes:
            is_standard = not canonical(node.domain) and ("", node.op_type, "") not in self._functions
            numbers = {
                name: number for name, number in zip(node.output, self._outputs(node, state, is_standard)) if name
            }
            self._define(numbers, state, node if is_standard else None)

    def _outputs(self, node: NodeProto, state: _GraphState, is_standard: bool) -> Sequence[ValueNumber]:
        op, attributes = node.op_type if is_standard else "", node.attribute
        if op == "Constant" and [(a.name, a.ref_attr_name) for a in attributes] == [("value", "")]:
            return [self._number("stored", self._stored.tensor(attributes[0].t))]
        graphs = [(path[-1], graph) for path, graph, _ in subgraphs(node)]
        children = [state.scope.children.get(step) if state.scope else None for step, _ in graphs]
        call = written = self._call(node, state, [self._as_written(graph, state) for _, graph in graphs])
        if self._operator(node, state.opsets)[0].is_random or (graphs and call.is_random):
            state.draws[written] += 1
            call = self._number(written, state.draws[written])
        state.calls.append(call)
        if state.scope and not state.depth:
            self._calls[state.scope, first_output(node)] = call
            is_composite = graphs or not is_standard
            if problem := self._problems.get(label(node), self._inner_problem if is_composite else None):
                self._side.unfollowed.append((call, problem))
        if op == "If" and (live := self._live_branch(node, state)):
            for (step, graph), child in zip(graphs, children):
                if step[1] == live and child:
                    return self._inlined(graph, child, state)
        if graphs and all(children):
            call = self._by_outputs(node, state, call, [(s[1], g, c) for (s, g), c in zip(graphs, children) if c])
        numbers = [self._number(call, position) for position in range(len(node.output))]
        if op in ("Loop", "Scan"):
            self._doubt_empty_scans(node, state, numbers)
        return numbers

    def _call(self, node: NodeProto, state: _GraphState, bodies: Sequence[ValueNumber]) -> ValueNumber:
        operator, defaults = self._operator(node, state.opsets)
        settings = {self._stored.attribute(a) for a in node.attribute if not _has_graphs(a)} - defaults
        named = sorted(zip([path[-1][1] for path, _, _ in subgraphs(node)], bodies), key=lambda pair: pair[0])
        inputs = state.read(node.input)
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = tuple(map(bool, node.output))
        return self._number(operator, frozenset(settings), outputs, *[part for pair in named for part in pair], *inputs)

    def _operator(self, node: NodeProto, opsets: Mapping[str, int]) -> tuple[ValueNumber, frozenset[Hashable]]:
        """Its number, and the keys of its default attributes."""
        domain, op, overload = function_key(node)
        key = domain, op, overload, opsets.get(domain)
        if key not in self._operators:
            self._operators[key] = ValueNumber(is_random=True), frozenset()  # the entry that a recursive function sees
            definition, function = define(op, domain, overload, opsets, self._functions), self._functions.get(key[:3])
            version, defaults = operator_version(domain, op, key[3])
            body = function and self._function(function, opsets)
            is_random = definition.rule.random if definition.rule else definition.function is None
            number = self._number("operator", domain, op, version, body, is_random=is_random)
            self._operators[key] = number, frozenset() if function else defaults
        return self._operators[key]

    def _function(self, function: FunctionProto, opsets: Mapping[str, int]) -> ValueNumber:
        if self._open_functions > MAX_NESTING:
            return ValueNumber(is_random=True)
        state = _GraphState({**opsets, **versions(function.opset_import)}, depth=1)
        state.numbers.update(
            {name: self._number("parameter", position) for position, name in enumerate(function.input)}
        )
        self._open_functions += 1
        self._nodes(function.node, state)
        self._open_functions -= 1
        defaults = getattr(function, "attribute_proto", ())  # from onnx 1.14 on
        settings = frozenset([ValueNumber() if _has_graphs(a) else self._stored.attribute(a) for a in defaults])
        return self._number(
            "function", len(function.input), settings, *state.read(function.output), "calls", *state.calls
        )

    def _body(self, graph: GraphProto, state: _GraphState) -> list[ValueNumber | None]:
        """The numbers of a subgraph's outputs."""
        if state.scope:  # a branch may know more of the outer values
            self._define(
                {name: state.numbers.get(name) or ValueNumber() for name in state.scope.graph.free_names()}, state
            )
        self._initializers(graph, state)
        given = [info for info in graph.input if info.name not in state.numbers.maps[0]]
        arguments = {}
        for position, info in enumerate(given):
            # A loop passes its counter and its condition as vectors if the body declares them so.
            is_vector = position < 2 and len(info.type.tensor_type.shape.dim) == 1
            arguments[info.name] = self._number("argument", state.depth, position, len(given), is_vector)
        self._define(arguments, state)
        self._nodes(graph.node, state)
        return state.read([info.name for info in graph.output])

    def _as_written(self, graph: GraphProto, outer: _GraphState) -> ValueNumber:
        state = outer.inner(None)
        return self._number("written", *self._body(graph, state), "calls", *state.calls)

    def _live_branch(self, node: NodeProto, state: _GraphState) -> str | None:
        condition = state.scope.values.get(node.input[0]) if state.scope and node.input else None
        elements = condition and self._side.elements(condition)
        return "then_branch" if elements == [1] else "else_branch" if elements == [0] else None

    def _inlined(self, graph: GraphProto, scope: Scope, outer: _GraphState) -> list[ValueNumber]:
        state = replace(outer, scope=scope, numbers=outer.numbers.new_child())
        numbers = [number or ValueNumber() for number in self._body(graph, state)]
        outer.demands += map(self._demand, scope.required)
        if scope.fails and scope.when is False and scope.caller:
            outer.demands.append(Demand(f"{scope.caller.node.title} takes a branch that cannot run", ()))
        return numbers

    def _by_outputs(
        self, node: NodeProto, outer: _GraphState, written: ValueNumber, bodies: Sequence[tuple[str, GraphProto, Scope]]
    ) -> ValueNumber:
        states = [outer.inner(scope) for _, _, scope in bodies]
        numbers = [self._number("outputs", *self._body(graph, state)) for (_, graph, _), state in zip(bodies, states)]
        call = written if written.is_random else self._call(node, outer, numbers)
        call = call if outer.depth else self._side.table.refined(written, call)
        is_if = node.op_type == "If"
        for (name, _, scope), state in zip(bodies, states):
            demands = [*map(self._demand, scope.required), *state.demands]
            if scope.when is False:
                fails = is_if and scope.fails and scope.caller
                demands = [Demand(f"the {name} of {fails.node.title} cannot run", ())] if fails else []
            skipped = [self._side.condition(c.negated()) for c in scope.when] if isinstance(scope.when, tuple) else []
            by_data = scope.when is None or scope.when is False
            steps = [(*outer.read(node.input[:1]), name)] * by_data if is_if else [call]
            outer.demands += [
                d._replace(options=(*d.options, *skipped), path=(*steps, *d.path), by_data=d.by_data or by_data)
                for d in demands
            ]
        return call

    def _doubt_empty_scans(self, node: NodeProto, state: _GraphState, numbers: list[ValueNumber]) -> None:
        """After no trips the runtime shapes a scan output by annotations. If it has a rank, a trip is assumed."""
        scanned = sum([a.i for a in node.attribute if a.name == "num_scan_inputs"])
        for position in range(max(len(node.input) - (scanned or 2), 0), len(numbers)):
            if state.scope is None:
                infos = [
                    info for _, body, _ in subgraphs(node) for info in (*body.input, *body.value_info, *body.output)
                ]
                numbers[position] = self._number(numbers[position], *[info.type.SerializeToString() for info in infos])
            elif getattr(state.scope.values.get(node.output[position]), "dims", None) is None:
                numbers[position] = self._number(numbers[position], is_random=True)

    def _demand(self, clause: Clause) -> Demand:
        assert clause.site, "only nodes make demands of a graph's named sizes"
        site = outermost = clause.site
        options = tuple(map(self._side.condition, clause.options))
        while (outermost.scope, outermost.node.key) not in self._calls and outermost.scope.caller:
            outermost = outermost.scope.caller
        # An If also carries what later nodes need of its outputs' ranks. The same call in `before` does not prove that.
        is_own = not outermost.node.operator.has_graphs or any(o.names - self._side.table.input_names for o in options)
        call = self._calls.get((outermost.scope, outermost.node.key)) if is_own else None
        return Demand(site.node.title, options, call)


def _has_graphs(attribute: AttributeProto) -> bool:
    return attribute.HasField("g") or bool(attribute.graphs)
