"""Gives each value of a model its mark, and collects what the nodes demand.

A call is an operator with its version, its attributes and the marks of its inputs, and an output's mark is that of
the call and its position. Where inference shows that a value is a constant, a formula or a copy, that is its mark.

A subgraph is marked in two ways. As written, by all its calls: two such nodes also fail on the same inputs. And by the
marks of its outputs, with the help of inference, which sees through a rewrite inside it. A loop's inputs are marked by
their position, so equal outputs show, by induction on the trips, that two loops are equal.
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
from shapeutils.onnx.compare.stored_keys import Stored, operator_version
from shapeutils.onnx.compare.value_table import Mark, Views
from shapeutils.onnx.read.definitions import define, function_key
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import first_output, label, subgraphs
from shapeutils.values.model import UNKNOWN


@dataclass
class _Place:
    """A graph during the walk."""

    opsets: Mapping[str, int]
    scope: Scope | None = None
    """None to take the graph as it is written."""
    depth: int = 0
    """0 where every run computes the nodes."""
    marks: ChainMap[str, Mark] = field(default_factory=ChainMap)
    views: Views = field(default_factory=dict)
    draws: Counter[Mark] = field(default_factory=Counter)
    """How often each random call was made."""
    calls: list[Mark] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)

    def inner(self, scope: Scope | None) -> _Place:
        return _Place(self.opsets, scope, self.depth + 1, self.marks.new_child(), ChainMap({}, self.views))

    def read(self, names: Iterable[str]) -> list[Mark | None]:
        return [self.marks.get(name) or Mark() if name else None for name in names]


class Walk:
    def __init__(self, model: ModelProto, side: Side, stored: Stored, *, trusts_annotations: bool) -> None:
        self._model, self._side, self._stored, self._mark = model, side, stored, side.common.mark
        self._functions = {function_key(function): function for function in model.functions}
        self._operators: dict[Hashable, tuple[Mark, frozenset[Hashable]]] = {}
        self._open_functions = 0
        self._calls: dict[tuple[Scope, str], Mark] = {}
        kinds = ("limit", "internal") if trusts_annotations else ("limit", "internal", "no-rule")
        self._problems = {problem.node: problem for problem in side.result.problems if problem.kind in kinds}
        outermost = {label(node) for node in model.graph.node}
        self._inner_problem = next((problem for name, problem in self._problems.items() if name not in outermost), None)

    def run(self, old_names: Mapping[str, str]) -> None:
        """`old_names` has the name that an input has in `before`."""
        side, graph = self._side, self._model.graph
        root = side.result.root
        opsets = ({"": 1} if self._model.ir_version < 3 else {}) | versions(self._model.opset_import)
        place = _Place(opsets, root, views=side.common.views)
        self._initializers(graph, place)
        for name in side.result.inputs:
            is_fed = side.result is side.common.before or name in old_names
            source = old_names.get(name, name) if is_fed else Mark()
            self._define({name: self._mark("input", source, place.marks.get(name))}, place)
        self._nodes(graph.node, place)
        side.marks, side.calls = dict(place.marks), set(place.calls)
        side.demands += [*map(self._demand, root.context.required.values()), *place.demands]

    def _initializers(self, graph: GraphProto, place: _Place) -> None:
        values = place.scope.graph.constants if place.scope else {}
        for tensor in graph.initializer:
            known = self._side.by_contents(values.get(tensor.name, UNKNOWN))
            place.marks[tensor.name] = known or self._mark("stored", self._stored.tensor(tensor))
        for sparse in graph.sparse_initializer:
            place.marks[sparse.values.name] = self._mark("sparse", self._stored.sparse(sparse))

    def _define(self, marks: Mapping[str, Mark], place: _Place, node: NodeProto | None = None) -> None:
        """Values that come into being together. `node` is given if they are the outputs of a standard operator."""
        side, values = self._side, place.scope.values if place.scope else {}
        side.meet([(values[name], marks[name]) for name in marks if name in values], always_runs=not place.depth)
        for name, mark in marks.items():
            better = side.by_contents(values.get(name, UNKNOWN))
            if not better and node and name == node.output[0] and (source := place.read(node.input[:1])) and source[0]:
                better = as_copy(node, source[0], values, side, place.views, place.opsets.get("", 0))
            place.marks[name] = (better or mark) if place.depth else side.common.refined(mark, better or mark)

    def _nodes(self, nodes: Sequence[NodeProto], place: _Place) -> None:
        if place.scope:  # inference has sorted them
            by_key = {first_output(node): node for node in nodes}
            nodes = [by_key[node.key] for node in place.scope.graph.nodes if node.key in by_key]
        for node in nodes:
            is_standard = not canonical(node.domain) and ("", node.op_type, "") not in self._functions
            marks = {name: mark for name, mark in zip(node.output, self._outputs(node, place, is_standard)) if name}
            self._define(marks, place, node if is_standard else None)

    def _outputs(self, node: NodeProto, place: _Place, is_standard: bool) -> Sequence[Mark]:
        op, attributes = node.op_type if is_standard else "", node.attribute
        if op == "Constant" and [(a.name, a.ref_attr_name) for a in attributes] == [("value", "")]:
            return [self._mark("stored", self._stored.tensor(attributes[0].t))]
        graphs = [(path[-1], graph) for path, graph, _ in subgraphs(node)]
        children = [place.scope.children.get(step) if place.scope else None for step, _ in graphs]
        call = written = self._call(node, place, [self._as_written(graph, place) for _, graph in graphs])
        if self._operator(node, place.opsets)[0].is_random or (graphs and call.is_random):
            place.draws[written] += 1
            call = self._mark(written, place.draws[written])
        place.calls.append(call)
        if place.scope and not place.depth:
            self._calls[place.scope, first_output(node)] = call
            is_composite = graphs or not is_standard
            if problem := self._problems.get(label(node), self._inner_problem if is_composite else None):
                self._side.unfollowed.append((call, problem))
        if op == "If" and (live := self._live_branch(node, place)):
            for (step, graph), child in zip(graphs, children):
                if step[1] == live and child:
                    return self._inlined(graph, child, place)
        if graphs and all(children):
            call = self._by_outputs(node, place, call, [(s[1], g, c) for (s, g), c in zip(graphs, children) if c])
        marks = [self._mark(call, position) for position in range(len(node.output))]
        if op in ("Loop", "Scan"):
            self._doubt_empty_scans(node, place, marks)
        return marks

    def _call(self, node: NodeProto, place: _Place, bodies: Sequence[Mark]) -> Mark:
        operator, defaults = self._operator(node, place.opsets)
        settings = {self._stored.attribute(a) for a in node.attribute if not _has_graphs(a)} - defaults
        named = sorted(zip([path[-1][1] for path, _, _ in subgraphs(node)], bodies), key=lambda pair: pair[0])
        inputs = place.read(node.input)
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = tuple(map(bool, node.output))
        return self._mark(operator, frozenset(settings), outputs, *[part for pair in named for part in pair], *inputs)

    def _operator(self, node: NodeProto, opsets: Mapping[str, int]) -> tuple[Mark, frozenset[Hashable]]:
        """Its mark, and the keys of its default attributes."""
        domain, op, overload = function_key(node)
        key = domain, op, overload, opsets.get(domain)
        if key not in self._operators:
            self._operators[key] = Mark(is_random=True), frozenset()  # what a function finds that calls itself
            definition, function = define(op, domain, overload, opsets, self._functions), self._functions.get(key[:3])
            version, defaults = operator_version(domain, op, key[3])
            body = function and self._function(function, opsets)
            is_random = definition.rule.random if definition.rule else definition.function is None
            mark = self._mark("operator", domain, op, version, body, is_random=is_random)
            self._operators[key] = mark, frozenset() if function else defaults
        return self._operators[key]

    def _function(self, function: FunctionProto, opsets: Mapping[str, int]) -> Mark:
        if self._open_functions > MAX_NESTING:
            return Mark(is_random=True)
        place = _Place({**opsets, **versions(function.opset_import)}, depth=1)
        place.marks.update({name: self._mark("parameter", position) for position, name in enumerate(function.input)})
        self._open_functions += 1
        self._nodes(function.node, place)
        self._open_functions -= 1
        defaults = getattr(function, "attribute_proto", ())  # from onnx 1.14 on
        settings = frozenset([Mark() if _has_graphs(a) else self._stored.attribute(a) for a in defaults])
        return self._mark(
            "function", len(function.input), settings, *place.read(function.output), "calls", *place.calls
        )

    def _body(self, graph: GraphProto, place: _Place) -> list[Mark | None]:
        """The marks of a subgraph's outputs."""
        if place.scope:  # a branch may know more of the outer values
            self._define({name: place.marks.get(name) or Mark() for name in place.scope.graph.free_names()}, place)
        self._initializers(graph, place)
        given = [info for info in graph.input if info.name not in place.marks.maps[0]]
        arguments = {}
        for position, info in enumerate(given):
            # A loop passes its counter and its condition as vectors if the body declares them so.
            is_vector = position < 2 and len(info.type.tensor_type.shape.dim) == 1
            arguments[info.name] = self._mark("argument", place.depth, position, len(given), is_vector)
        self._define(arguments, place)
        self._nodes(graph.node, place)
        return place.read([info.name for info in graph.output])

    def _as_written(self, graph: GraphProto, outer: _Place) -> Mark:
        place = outer.inner(None)
        return self._mark("written", *self._body(graph, place), "calls", *place.calls)

    def _live_branch(self, node: NodeProto, place: _Place) -> str | None:
        condition = place.scope.values.get(node.input[0]) if place.scope and node.input else None
        elements = condition and self._side.elements(condition)
        return "then_branch" if elements == [1] else "else_branch" if elements == [0] else None

    def _inlined(self, graph: GraphProto, scope: Scope, outer: _Place) -> list[Mark]:
        place = replace(outer, scope=scope, marks=outer.marks.new_child())
        marks = [mark or Mark() for mark in self._body(graph, place)]
        outer.demands += map(self._demand, scope.required)
        if scope.fails and scope.when is False and scope.caller:
            outer.demands.append(Demand(f"{scope.caller.node.title} takes a branch that cannot run", ()))
        return marks

    def _by_outputs(
        self, node: NodeProto, outer: _Place, written: Mark, bodies: Sequence[tuple[str, GraphProto, Scope]]
    ) -> Mark:
        places = [outer.inner(scope) for _, _, scope in bodies]
        marks = [self._mark("outputs", *self._body(graph, place)) for (_, graph, _), place in zip(bodies, places)]
        call = written if written.is_random else self._call(node, outer, marks)
        call = call if outer.depth else self._side.common.refined(written, call)
        is_if = node.op_type == "If"
        for (name, _, scope), place in zip(bodies, places):
            demands = [*map(self._demand, scope.required), *place.demands]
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

    def _doubt_empty_scans(self, node: NodeProto, place: _Place, marks: list[Mark]) -> None:
        """After no trips the runtime shapes a scan output by annotations. If it has a rank, a trip is assumed."""
        scanned = sum([a.i for a in node.attribute if a.name == "num_scan_inputs"])
        for position in range(max(len(node.input) - (scanned or 2), 0), len(marks)):
            if place.scope is None:
                infos = [
                    info for _, body, _ in subgraphs(node) for info in (*body.input, *body.value_info, *body.output)
                ]
                marks[position] = self._mark(marks[position], *[info.type.SerializeToString() for info in infos])
            elif getattr(place.scope.values.get(node.output[position]), "dims", None) is None:
                marks[position] = self._mark(marks[position], is_random=True)

    def _demand(self, clause: Clause) -> Demand:
        site = outermost = clause.site
        options = tuple(map(self._side.condition, clause.options))
        while (outermost.scope, outermost.node.key) not in self._calls and outermost.scope.caller:
            outermost = outermost.scope.caller
        # An If is also named for what later nodes need of its outputs' ranks, so its call does not settle that.
        is_own = not outermost.node.operator.has_graphs or any(o.names - self._side.common.input_names for o in options)
        call = self._calls.get((outermost.scope, outermost.node.key)) if is_own else None
        return Demand(site.node.title, options, call)


def _has_graphs(attribute: AttributeProto) -> bool:
    return attribute.HasField("g") or bool(attribute.graphs)
