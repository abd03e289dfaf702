"""Reads TensorFlow graphs and functions into the engine's. Nodes alike in attributes share one bound operator."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import shapeutils.tensorflow.rules  # noqa: F401  (registers them)
from shapeutils.engine.custom.registry import CustomRule
from shapeutils.engine.graph import Graph, Node, Operator
from shapeutils.engine.rules import Rule
from shapeutils.engine.scope import MAX_NESTING, LimitReached
from shapeutils.engine.trust import trusting
from shapeutils.errors import ShapeError
from shapeutils.symbolic.errors import Malformed
from shapeutils.tensorflow.control.frames import ENTERS, NEXTS, SWITCHES, Gating, Loop, fold_loops, key_of
from shapeutils.tensorflow.control.gates import GATES, MERGES, Gate, Gated, Gates, Merge
from shapeutils.tensorflow.control.loops import Frame
from shapeutils.tensorflow.graph.operators import Fallback, Faulty, Ruled
from shapeutils.tensorflow.graph.ops import Namespace, Op, ancestors, broken_constraint, node_of
from shapeutils.tensorflow.graph.protos import RESOURCE, VARIANT, decode, read_tensor, to_dtype
from shapeutils.tensorflow.registry import CUSTOM_RULES, RULES
from shapeutils.types import DType
from shapeutils.values.model import UNKNOWN, Tensor, Value

_MAY_BE_SKIPPED = frozenset({Gate("")})


class Reliance(NamedTuple):
    """What inference takes from TensorFlow, which is sometimes wrong."""

    shape_functions: bool = False
    """Its shape function, for an operator with no rule."""
    opaque_shapes: bool = False
    """The graph's own shapes, for an operator with no rule."""
    declarations: bool = True
    """The graph's own shapes, for the reads of a variable or a table that comes from outside."""
    all_shapes: bool = False
    """The graph's own shapes, wherever the rules know less."""


class Reader:
    """With `each_apart`, no node's facts reach another, so a type holds in any run that computes the value."""

    def __init__(self, functions: Mapping[str, Any], reliance: Reliance, *, each_apart: bool = False) -> None:
        self.functions = functions
        self.reliance = reliance
        self.each_apart = each_apart
        self.dtypes: dict[str, int] = {}
        """The dtype of every tensor read so far."""
        self._operators: dict[tuple[object, ...], Operator] = {}
        self._graphs: dict[str, Graph] = {}
        self._reading: list[str] = []

    def graph(
        self, ops: Sequence[Op], given: Collection[str], outputs: Sequence[str], targets: Iterable[str] | None
    ) -> Graph:
        """`given` are the tensors that come from outside. A run needs only the `targets`; None stands for all nodes."""
        self.dtypes.update({name: to_dtype(dtype) for op in ops for name, dtype in zip(op.outputs, op.dtypes)})
        needed = {op.name for op in ops} if targets is None else ancestors(ops, targets)
        builder = _Builder(self, ops, set() if self.each_apart else needed)
        gating = Gating(fold_loops(ops))
        graph = builder.graph([op for op in gating.ops if not op.outputs or op.outputs[0] not in given], gating)
        graph.inputs, graph.outputs = list(given), outputs
        return graph

    def function(self, name: str) -> Graph:
        if name not in self._graphs:
            if name not in self.functions:
                raise Malformed(f"the function {name!r} is not in the graph's library")
            if name in self._reading:
                raise LimitReached(f"the function {name!r} calls itself")
            if len(self._reading) >= MAX_NESTING:
                raise LimitReached(f"functions are nested more than {MAX_NESTING} deep")
            self._reading.append(name)
            try:
                self._graphs[name] = self._read_function(self.functions[name])
            finally:
                self._reading.pop()
        return self._graphs[name]

    def _read_function(self, function: Any) -> Graph:
        space = Namespace.of_function(function, self.functions)
        inputs = {space.tensor(argument.name): to_dtype(argument.type) for argument in function.signature.input_arg}
        outputs = space.results(function)
        self.dtypes.update(inputs)
        return self.graph(space.ops, inputs, outputs, [*outputs, *map(space.tensor, function.control_ret.values())])

    def operator(self, op: Op, **notes: object) -> Operator:
        """`notes` reach a built-in rule as more attributes."""
        if op.fault:
            return Faulty(op, Malformed(op.fault))
        rule = CUSTOM_RULES.find("", op.type, 1)
        if rule is None and op.definition is not None:
            rule = RULES.find("", "PartitionedCall" if op.type in self.functions else op.type, 1)
        if rule is None:
            annotated = op.annotated if self.reliance.opaque_shapes else (None,) * len(op.outputs)
            return Fallback(op, annotated, shape_function=self.reliance.shape_functions)
        if op.definition is None:
            notes["outputs"] = op.numbered_outputs
        if "annotated" in rule.keywords and self.reliance.declarations:
            notes["annotated"] = op.annotated
        # Nodes that share an operator share their data-dependent sizes, so the attributes that no rule reads count too.
        attributes = {name: value.SerializeToString() for name, value in op.attributes.items() if name[:1] != "_"}
        key = (op.type, len(op.inputs), len(op.outputs), frozenset(attributes.items()), *notes.items())
        if key not in self._operators:
            try:
                self._operators[key] = self._bound(op, rule, notes)
            except ShapeError as error:
                return Faulty(op, error)
        return self._operators[key]

    def _bound(self, op: Op, rule: Rule, notes: Mapping[str, object]) -> Operator:
        if op.definition and (fault := broken_constraint(op)):
            raise Malformed(fault)
        is_custom = isinstance(rule, CustomRule)
        names = [name for name in op.attributes if name in rule.keywords or (rule.any_keyword and name[:1] != "_")]
        values = {name: decode(op.attributes[name]) for name in names}
        if "outputs" in rule.keywords:
            values.setdefault("outputs", op.numbered_outputs)
        functions: Mapping[str, Graph | list[Graph]] = {}
        if not is_custom:
            values.update({name: note for name, note in notes.items() if name in rule.keywords})
            functions = {"f": self.function(op.type)} if op.type in self.functions else self._functions_of(op, rule)
        return Ruled(op, rule, values, functions, shape_function=self.reliance.shape_functions)

    def gated(self, operator: Operator, gates: Sequence[Gate], *, in_branch: bool) -> Operator:
        return self._operators.setdefault((operator, in_branch, *gates), Gated(operator, gates, in_branch=in_branch))

    def _functions_of(self, op: Op, rule: Rule) -> dict[str, Graph | list[Graph]]:
        functions: dict[str, Graph | list[Graph]] = {}
        for attribute in op.definition.attr:
            if attribute.name in rule.keywords and "func" in attribute.type:
                value = op.attributes[attribute.name]
                many = [self.function(function.name) for function in value.list.func]
                functions[attribute.name] = self.function(value.func.name) if attribute.type == "func" else many
        return functions


class _Builder:
    """Makes the engine's graphs for one TensorFlow graph and its frames. Only the `needed` nodes are sure to run."""

    def __init__(self, reader: Reader, ops: Sequence[Op], needed: set[str]) -> None:
        self.reader = reader
        self.by_name = {op.name: op for op in ops}
        self.needed = needed
        joins = [op.name for op in ops if op.type in MERGES and op.name in needed and not self._carried(op)]
        self.before_a_merge = ancestors(ops, joins) if joins else set()

    def graph(self, ops: Iterable[Op], gating: Gating, opened: Gates = frozenset()) -> Graph:
        """`opened` are the gates that are open wherever this graph runs."""
        nodes: list[Node] = []
        constants: dict[str, Value] = {}
        for op in ops:
            if op.type == "Const" and not op.fault:
                constants[op.outputs[0]] = read_tensor(op.attributes["value"].tensor)
            elif op.outputs or op.fault or isinstance(op, Loop):
                nodes.append(self._node(op, gating, opened))
        return Graph(nodes, [], [], constants, notes={GATES: gating.of_output})

    def _node(self, op: Op, gating: Gating, opened: Gates) -> Node:
        own = gating.of_node[key_of(op)]
        inputs = ["" if self._type(name) in NEXTS else name for name in op.inputs]
        operator: Operator
        if isinstance(op, Loop):
            operator, inputs = self._frame(op)
        elif op.type in MERGES and not op.fault:
            apart = [_testable(gating.of(name) - own) for name in op.inputs]
            operator = Merge(op, apart)
            inputs += [gate.selector for gates in apart for gate in gates]
        elif self._reduces_all_axes(op):
            operator = self.reader.operator(op, all_axes=True)
        elif whole := self._partitioned_indices(op):
            inputs.append(whole)
            operator = self.reader.operator(replace(op, inputs=inputs), counts_from_zero=bool(self._range_limit(whole)))
        else:
            operator = self.reader.operator(op)
        if self.reader.reliance.all_shapes:
            operator = trusting(operator, _annotations(op))
        is_needed = not self.needed.isdisjoint(map(node_of, op.outputs))
        if gates := own - opened or (frozenset() if is_needed else _MAY_BE_SKIPPED):
            testable, in_branch = _testable(gates), not self.before_a_merge.isdisjoint(map(node_of, op.outputs))
            operator = self.reader.gated(operator, testable, in_branch=in_branch)
            inputs += [gate.selector for gate in testable]
        return Node(operator, inputs, op.outputs, op.name)

    def _type(self, tensor: str) -> str:
        op = self.by_name.get(node_of(tensor))
        return "" if op is None or op.fault else op.type

    def _reduces_all_axes(self, op: Op) -> bool:
        """Whether the axes are `range(rank(x))`, which is how a tensor of unknown rank is reduced to a scalar."""
        if "keep_dims" not in op.attributes or len(op.inputs) != 2 or not (limit := self._range_limit(op.inputs[1])):
            return False
        return self._type(limit) == "Rank" and self.by_name[node_of(limit)].inputs == op.inputs[:1]

    def _range_limit(self, tensor: str) -> str | None:
        """`n`, if the tensor is `range(n)`."""
        if self._type(tensor) != "Range":
            return None
        start, limit, step = self.by_name[node_of(tensor)].inputs
        if (self._type(start), self._type(step)) != ("Const", "Const"):
            return None
        constants = [read_tensor(self.by_name[node_of(x)].attributes["value"].tensor).ints for x in (start, step)]
        return limit if constants == [(0,), (1,)] else None

    def _partitioned_indices(self, op: Op) -> str | None:
        """For a stitch whose indices are all the parts of one partition, the tensor that was partitioned."""
        if op.type not in ("DynamicStitch", "ParallelDynamicStitch") or op.fault or not op.inputs:
            return None
        if self._type(op.inputs[0]) != "DynamicPartition":
            return None
        partition = self.by_name[node_of(op.inputs[0])]
        return partition.inputs[0] if {*op.inputs[: len(op.inputs) // 2]} == {*partition.outputs} else None

    def _frame(self, loop: Loop) -> tuple[Operator, list[str]]:
        carried = {op: ends for op in loop.members if (ends := self._carried(op))}
        names = [op.name for op in carried]
        gating = Gating(loop.members, names, [self.by_name[node_of(name)] for name in loop.inputs])
        others = [op for op in gating.ops if op not in carried]
        tests = [op.outputs[0] for op in others if op.type == "LoopCond" and not op.fault]
        goes_on = frozenset([Gate(test, 1, 2) for test in tests])
        inside = {op for op in others if len(tests) == 1 and goes_on <= gating.of_node[key_of(op)]}
        made = {name for op in inside for name in op.outputs}
        handed = [following for _, following in carried.values()]
        if not made.issuperset(handed) or any(not made.isdisjoint(op.inputs) for op in others if op not in inside):
            # Not the shape of a while loop: all of it is head, and nothing tells how often it runs.
            inside, tests = set(), []
        head = self.graph([op for op in others if op not in inside], gating)
        head.inputs, head.outputs = [op.outputs[0] for op in carried], tests
        head.constants.update({op.outputs[1]: Tensor(DType.INT32, ()) for op in carried})
        body = self.graph([op for op in others if op in inside], gating, goes_on)
        body.outputs = handed
        captured = [name for name in dict.fromkeys(head.free_names() + body.free_names()) if name in loop.inputs]
        exits = self._exit_positions(loop, head)
        return Frame(loop, head, body, captured, exits), [*[first for first, _ in carried.values()], *captured]

    def _carried(self, op: Op) -> list[str]:
        """For the Merge of a loop variable, its Enter and its NextIteration."""
        if op.type not in MERGES or len(op.inputs) != 2 or op.fault:
            return []
        first, following = sorted(op.inputs, key=lambda name: self._type(name) in NEXTS)
        return [first, following] if self._type(first) in ENTERS and self._type(following) in NEXTS else []

    def _exit_positions(self, loop: Loop, head: Graph) -> list[int | None]:
        """Which carried value each Exit gives. All must leave on one trip, so by the same side of the same test."""
        names = [op.inputs[0] for op in loop.exits]
        switches = {name: self.by_name[node_of(name)].inputs for name in names if self._type(name) in SWITCHES}
        ways = {name: (selector, name.partition(":")[2]) for name, (_, selector) in switches.items()}
        way_out = (head.outputs[0], "0") if head.outputs else next(iter(ways.values()), None)
        leaving = {name: switches[name][0] for name in switches if ways[name] == way_out}
        return [head.inputs.index(leaving[name]) if leaving.get(name) in head.inputs else None for name in names]


def _annotations(op: Op) -> list[Value]:
    """What the graph says of a node's outputs. The shape of a handle or a variant is not that of what it stands for."""
    shapes = [shape for member in (op.exits if isinstance(op, Loop) else [op]) for shape in member.annotated]
    return [UNKNOWN if dtype in (RESOURCE, VARIANT) else Tensor(0, shape) for dtype, shape in zip(op.dtypes, shapes)]


def _testable(gates: Gates) -> list[Gate]:
    return sorted(gate for gate in gates if gate.branches)
