"""Computes each size that stays once, from the cheapest source.

The nodes that compute from sizes and constants alone are set aside. Then the other nodes are taken in order, and each
operand that they need is planned with the fewest new nodes, given what was planned before. The plan is carried out if
it is better than what the model has, so planning again changes nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from onnx import TensorProto, helper

from shapeutils.passes._fold.graphs import Node
from shapeutils.passes._fold.hazards import left_alone
from shapeutils.passes._fold.operands import Operand, alternatives
from shapeutils.passes._fold.sources import Place, Plan, Planned, Step, needs, splits
from shapeutils.passes._fold.view import Known, View

_MAX_CHAIN = 24
"""A longer chain of size nodes is cut, which bounds the recursion and the work for one operand."""
_RANDOM = {
    "Bernoulli",
    "Dropout",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
_MAKE_DATA = {"ConstantOfShape", "Expand", "Range", "Tile"}
_KEEP_THE_SHAPE = {"Constant", "Erf", "LayerNormalization", "Neg", "Relu", "Sigmoid", "Softmax", "Sqrt", "Tanh"}
"""Common operators whose outputs are no new source."""
_SHAPE_TAKES = range(TensorProto.FLOAT, TensorProto.UINT64 + 1)
"""The dtypes that Shape takes at every opset, and in the runtime."""


class _Original(NamedTuple):
    """An output of a node that was set aside."""

    node: Node
    name: str
    place: Place


def share_sizes(view: View) -> bool:
    """Returns whether it changed the model."""
    if not any(node.op in ("Shape", "Size") for node in view.nodes):
        return False
    planner = _Planner(view)
    planner.plan(Place(view.main))
    if not planner.is_better():
        return False
    for step in planner.steps:
        step.output = step.output or view.fresh_name("size")
    for place in planner.places:
        nodes = [_node(view, item) if isinstance(item, Step) else item for item in place.order]
        place.graph.nodes = list(dict.fromkeys(nodes))  # each output of a node has a step of its own
    for reader, operand, plan in planner.uses:
        reader.rewire(operand.position, _name(view, plan), operand.without)
    return True


def _node(view: View, step: Step) -> Node:
    inputs = [_name(view, operand) for operand in step.operands]
    if not step.original:
        proto = helper.make_node(step.op, inputs, [step.output], step.output, **step.attributes)  # type: ignore[arg-type]
        return Node(proto, step.place.graph, is_new=True)
    for position, name in enumerate(inputs):
        step.original.rewire(position, name)
    return step.original


def _name(view: View, plan: Plan) -> str:
    if isinstance(plan, str | Known):
        return plan if isinstance(plan, str) else view.constant(plan)
    return (plan.step if isinstance(plan, Planned) else plan).output


class _Planner:
    def __init__(self, view: View) -> None:
        self.uses: list[tuple[Node, Operand, Plan]] = []
        """The operands of the nodes that stay."""
        self.steps: list[Step] = []
        self.places: list[Place] = []
        self._view = view
        self._fragile = left_alone(view)
        self._constants = {""}
        self._depths: dict[str, int] = {}
        """For each value that is computed from sizes and constants, the longest chain of nodes set aside up to it."""
        self._keys: dict[str, Hashable] = {}
        self._numbers: dict[Hashable, int] = {}
        self._originals: dict[str, _Original] = {}
        self._first: dict[Hashable, list[_Original]] = {}
        """By key, the first original in each graph."""
        self._inputs: set[str] = set()
        self._aside: list[Node] = []
        self._plans: dict[tuple[Hashable, Place], Plan | None] = {}

    def is_better(self) -> bool:
        steps = {id(step.original or step): step for step in self.steps}.values()
        before = self._cost([(node.op, node.input[0]) for node in self._aside])
        return self._cost([(step.op, step.operands[0]) for step in steps]) < before

    def _cost(self, nodes: list[tuple[str, Plan]]) -> tuple[int, int, int]:
        """Fewer nodes are better. Then a Shape of an input, which waits for no node; and then fewer Shapes."""
        sources = [source for op, source in nodes if op in ("Shape", "Size")]
        return len(nodes), sum(source not in self._inputs for source in sources), len(sources)

    def plan(self, place: Place) -> None:
        view, graph = self._view, place.graph.proto
        given = [info.name for info in graph.input]
        self.places.append(place)
        self._inputs.update(given)
        self._constants.update({tensor.name for tensor in graph.initializer} - view.analysis.defaults)
        self._add_values(given, place)
        for node in place.graph.nodes:
            if (depth := self._depth(node)) and depth <= _MAX_CHAIN and view.pinned.isdisjoint(node.output):
                self._set_aside(node, depth, place)
                continue
            if not self._originals.keys().isdisjoint(node.input):
                self._plan_operands(node, place)
            for body in node.bodies if node.bodies and view.follows(node) else ():
                self.plan(Place(body, place))
            place.order.append(node)
            if node.op not in _KEEP_THE_SHAPE or depth:
                self._add_values(node.output, place)
            if depth:
                self._depths.update(dict.fromkeys(node.output, 0))

    def _depth(self, node: Node) -> int:
        """0 unless the node computes from sizes and constants alone. Notes the outputs of one that reads no size."""
        view, op = self._view, node.op
        if node.key in view.guards:
            return 0
        if self._fragile and op != "Constant" and not self._fragile.isdisjoint(node.output):
            return 0
        if op in ("Shape", "Size") and len(node.input) == 1:
            return 1 + self._depths.get(node.input[0], 0)
        sizes = set(node.input) - self._constants
        if not sizes <= self._depths.keys() or not op or op in _RANDOM or node.bodies:
            return 0
        if not sizes:
            self._constants.update(node.output)
            return 0
        makes_data = op in _MAKE_DATA and view.known(node.key).contents is None
        return 0 if makes_data else 1 + max(map(self._depths.__getitem__, sizes))

    def _add_values(self, names: Iterable[str], place: Place) -> None:
        for name in names:
            if name not in self._constants and name in self._view.read:
                known = self._view.known(name)
                if known.shape and known.dtype in _SHAPE_TAKES:
                    place.add_tensor(name, known.shape)
                if known.contents is not None:
                    place.add_value(known, name)

    def _set_aside(self, node: Node, depth: int, place: Place) -> None:
        self._aside.append(node)
        for position, name in enumerate(node.output):
            if name:
                known = self._view.known(name)
                key = self._keys[name] = known if known.contents is not None else self._written(node, position)
                self._depths[name], self._originals[name] = depth, _Original(node, name, place)
                if not any(place.sees(other.place) for other in self._first.setdefault(key, [])):
                    self._first[key].append(self._originals[name])

    def _written(self, node: Node, position: int) -> Hashable:
        """The key of an output whose contents are not known: a number for its operator and the keys of its inputs."""
        known = self._view.known
        inputs = [self._keys.get(x, repr(known(x)) if x and known(x).is_constant else (x,)) for x in node.input]
        written = node.op, len(node.output), position, *[a.SerializeToString() for a in node.proto.attribute], *inputs
        return self._numbers.setdefault(written, len(self._numbers))

    def _plan_operands(self, node: Node, place: Place) -> None:
        positions = [position for position, name in enumerate(node.input) if name in self._originals]
        for position in positions:
            self._plans.clear()
            name = node.input[position]
            options = [(Operand(position, self._view.known(name)), self._value(name, place))]
            for other in alternatives(self._view, node) if needs(options[0][1]) else ():
                if other.position == position and (plan := self._sizes(other.value, place)):
                    options.append((other, plan))
            operand, plan = min(options, key=lambda option: self._price(option[1]))
            self.uses.append((node, operand, self._adopt(plan)))

    def _adopt(self, plan: Plan) -> Plan:
        """Makes the steps of a plan part of the whole one. A step that is there already is not taken twice."""
        if not isinstance(plan, Step):
            return plan
        place = plan.place
        if not place.at_hand(plan.key):
            plan.operands = [self._adopt(operand) for operand in plan.operands]
        if found := place.at_hand(plan.key):
            return found
        self.steps.append(plan)
        place.order.append(plan)
        place.add_value(plan.key, planned := Planned(plan))
        return planned

    def _price(self, plan: Plan) -> tuple[int, int, int]:
        return self._cost([(step.op, step.operands[0]) for step in needs(plan).values()])

    def _value(self, name: str, place: Place) -> Plan:
        """The best plan for a value of the model."""
        if name not in self._originals:
            return name
        return self._sizes(self._keys[name], place) or self._kept(self._originals[name])

    def _kept(self, original: _Original) -> Step:
        node, name, place = original
        operands = [self._value(operand, place) for operand in node.input]
        return Step(self._keys[name], place, node.op, operands, original=node, output=name)

    def _sizes(self, key: Hashable, place: Place) -> Plan | None:
        """The best plan for a key; None if there is none, or if it is being planned just now."""
        if isinstance(key, Known) and key.is_constant:
            return key
        if found := place.at_hand(key):
            return found
        if (key, place) not in self._plans:
            self._plans[key, place] = None
            self._plans[key, place] = self._cheapest(self._ways(key, place))
        return self._plans[key, place]

    def _cheapest(self, ways: Iterable[Step]) -> Step | None:
        """Of several with one price, the first."""
        best: tuple[tuple[int, int, int], Step] | None = None
        for way in ways:
            if (price := self._price(way)) == (1, 0, 0):  # none can do better than one node that is no Shape
                return way
            best = (price, way) if best is None or price < best[0] else best
        return best[1] if best else None

    def _ways(self, key: Hashable, place: Place) -> Iterator[Step]:
        yield from [self._kept(original) for original in self._first.get(key, ()) if place.sees(original.place)]
        if not isinstance(key, Known) or key.contents is None:
            return
        if key.dtype == TensorProto.INT32 and (wide := self._sizes(key._replace(dtype=TensorProto.INT64), place)):
            yield Step(key, place, "Cast", [wide], {"to": TensorProto.INT32})
        if key.dtype == TensorProto.INT64 and self._view.opset >= 6:
            yield from place.lookups(key, self._view.opset)
            for pieces in splits(key.contents) if len(key.shape or ()) == 1 else ():
                if len(plans := [plan for piece in pieces if (plan := self._sizes(piece, place))]) == len(pieces):
                    yield Step(key, place, "Concat", plans, {"axis": 0})
