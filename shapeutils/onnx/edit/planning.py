"""Plans the fewest nodes that compute some sizes from what is in sight.

Each way to get a tensor of sizes is one node on other such tensors, which are planned in turn. A plan costs its
distinct nodes, so a part that is needed twice counts once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, groupby
from math import prod
from typing import Any, TypeAlias

from shapeutils.onnx.edit.sources import Sight, Sizes
from shapeutils.symbolic import Dim, Size
from shapeutils.symbolic.dim import apply
from shapeutils.symbolic.division import common_factor, exact_quotient
from shapeutils.symbolic.errors import FormulaTooLarge
from shapeutils.types import DType

_FEW_OPERANDS = 4
"""Of a sum or a product this short, each part is looked for among what is at hand."""
_IDENTITIES = {"+": ("Add", 0), "*": ("Mul", 1), "//": ("Div", 1)}


@dataclass(eq=False)
class NewNode:
    op: str
    operands: Sequence[Plan]
    attributes: dict[str, Any] = field(default_factory=dict)
    result: Sizes | None = None
    """None for a step on the way, which nothing else can use."""

    def __post_init__(self) -> None:
        self.earlier: dict[object, NewNode] = {key: node for x in self.operands for key, node in _nodes(x).items()}


@dataclass(frozen=True)
class Mask:
    """A constant vector of booleans."""

    flags: tuple[bool, ...]


Plan: TypeAlias = "str | Sizes | Mask | NewNode"
"""A value of the model, a constant, or a node to add."""


def _nodes(plan: Plan) -> dict[object, NewNode]:
    return {**plan.earlier, plan.result or plan: plan} if isinstance(plan, NewNode) else {}


class _NoWay(Exception):
    """An operand cannot be had."""


class Planner:
    def __init__(self, sight: Sight, opset: int, is_natural: Callable[[Size], bool]) -> None:
        """`is_natural` says whether a size is proved not to be negative."""
        self._sight, self._opset, self._is_natural = sight, opset, is_natural
        self._plans: dict[Sizes, Plan | None] = {}

    def best(self, choices: Sequence[Sizes]) -> Plan | None:
        """The cheapest plan for any of these."""
        return next(filter(None, map(self._sight.at_hand, choices)), None) or self._cheapest(map(self.plan, choices))

    def _cheapest(self, plans: Iterable[Plan | None]) -> Plan | None:
        """Of several with one price, the first."""
        return min(filter(None, plans), key=self._price, default=None)

    def _price(self, plan: Plan) -> tuple[int, int, int]:
        """Fewer nodes are better. Then a Shape of an input, which waits for no node; and then fewer Shapes."""
        nodes = _nodes(plan).values()
        measured = [node.operands[0] for node in nodes if node.op == "Shape"]
        return len(nodes), sum(not self._sight.is_input(name) for name in measured), len(measured)

    def plan(self, sizes: Sizes) -> Plan | None:
        """None if there is no way, or if these sizes are being planned just now."""
        if not sizes.formulas:
            return sizes
        if sizes not in self._plans:
            self._plans[sizes] = None
            self._plans[sizes] = self._sight.at_hand(sizes) or self._computed(sizes)
        return self._plans[sizes]

    def _computed(self, sizes: Sizes) -> Plan | None:
        ways = [*self._lookups(sizes)]
        if all(way.earlier for way in ways):  # else one node does it, and nothing is cheaper
            for find in self._arithmetic, self._rearranged, self._picked, self._overlaid:
                for make in find(sizes):
                    with suppress(_NoWay, FormulaTooLarge):
                        ways.append(make())
        for way in ways:
            way.result = sizes
        return self._cheapest(ways)

    def _lookups(self, wanted: Sizes) -> Iterator[NewNode]:
        """Out of one vector, or out of the shape of one tensor."""
        sizes, first = wanted.elements, wanted.formulas[0]

        def gathered(source: Plan, have: Sizes) -> NewNode:
            return NewNode("Gather", [source, wanted._replace(elements=tuple(map(have.elements.index, sizes)))])

        for name, vector in self._sight.vectors_with(first):
            if {*sizes} <= {*vector.elements}:
                yield gathered(name, vector)
                return  # one node that is no Shape
        for name, shape in self._sight.shapes_with(first):
            if {*sizes} <= {*shape.elements}:
                whole = NewNode("Shape", [name], result=shape)
                yield whole if shape == wanted else gathered(self._sight.at_hand(shape) or whole, shape)
                for start in range(len(shape.elements)) if self._opset >= 15 and not wanted.is_scalar else ():
                    if shape.elements[start : start + len(sizes)] == sizes:
                        yield NewNode("Shape", [name], {"start": start, "end": start + len(sizes)})

    def _node(self, op: str, *operands: Plan, **attributes: Any) -> NewNode:
        plans = [self.plan(operand) if isinstance(operand, Sizes) else operand for operand in operands]
        if None in plans:
            raise _NoWay
        return NewNode(op, [*filter(None, plans)], attributes)

    def _rearranged(self, wanted: Sizes) -> Iterator[Callable[[], NewNode]]:
        """A scalar from a vector and back, or a vector from pieces: cut where formulas and integers meet, or finer."""
        sizes, first = wanted.elements, Sizes((0,))
        if wanted.is_scalar:
            yield lambda: self._node("Gather", Sizes(sizes), Sizes((0,), is_scalar=True))
        elif len(sizes) == 1 and self._opset >= 13:
            yield lambda: self._node("Unsqueeze", Sizes(sizes, is_scalar=True), first)
        elif len(sizes) == 1:
            yield lambda: self._node("Unsqueeze", Sizes(sizes, is_scalar=True), axes=[0])
        else:
            runs = [(is_formula, (*run,)) for is_formula, run in groupby(sizes, lambda size: isinstance(size, Dim))]
            fine = [piece for is_formula, run in runs for piece in (zip(run) if is_formula else [run])]
            yield lambda: self._node("Concat", *map(Sizes, fine), axis=0)
            if 1 < len(runs) < len(fine):
                yield lambda: self._node("Concat", *[Sizes(run) for _, run in runs], axis=0)

    def _picked(self, wanted: Sizes) -> Iterator[Callable[[], NewNode]]:
        """Out of the integers and the vectors in sight, once those are joined."""
        parts: dict[Plan, tuple[Size, ...]] = {}
        for size in wanted.formulas:
            if not any(size in part for part in parts.values()):
                if not (found := next(self._sight.vectors_with(size), None)):
                    return
                parts[found[0]] = found[1].elements
        if integers := tuple([size for size in wanted.elements if isinstance(size, int)]):
            parts[Sizes(integers)] = integers
        if len(parts) > 1 and (joined := Sizes(sum(parts.values(), ()))) != wanted:
            indices = Sizes(tuple(map(joined.elements.index, wanted.elements)))
            yield lambda: NewNode("Gather", [NewNode("Concat", [*parts], {"axis": 0}, joined), indices])

    def _overlaid(self, wanted: Sizes) -> Iterator[Callable[[], NewNode]]:
        """Integers laid over a scalar, or over a vector that has the formulas in the same places."""
        sizes, first = wanted.elements, wanted.formulas[0]
        if self._opset < 9 or len(wanted.formulas) == len(sizes):
            return
        mask = Mask(tuple([isinstance(size, Dim) for size in sizes]))
        integers = Sizes(tuple([0 if isinstance(size, Dim) else size for size in sizes]))
        sources = [Sizes((first,), is_scalar=True)] * ({*wanted.formulas} == {first}) + [
            have
            for _, have in (*self._sight.vectors_with(first), *self._sight.shapes_with(first))
            if len(have.elements) == len(sizes) and [*compress(have.elements, mask.flags)] == wanted.formulas
        ]
        for source in sources:
            yield lambda source=source: self._node("Where", mask, source, integers)  # type: ignore[misc]

    def _arithmetic(self, wanted: Sizes) -> Iterator[Callable[[], NewNode]]:
        if len(wanted.elements) > 1:
            steps = [*self._elementwise(wanted.elements)]
        else:
            steps = [(op, [(size,) for size in sizes]) for op, *sizes in self._last_steps(wanted.formulas[0])]
        for op, operands in steps:
            tensors = [Sizes(elements, wanted.is_scalar) for elements in operands]
            yield lambda op=op, tensors=tensors: self._operation(op, *tensors)  # type: ignore[misc]

    def _elementwise(self, sizes: tuple[Size, ...]) -> Iterator[tuple[str, list[tuple[Size, ...]]]]:
        """One operation with a constant vector, as in `[n, 2*h, 2*w] == [n, h, w] * [1, 2, 2]`."""
        for op, (onnx_op, identity) in _IDENTITIES.items():
            pairs = [self._with_constant(size, op) or (size, identity) for size in sizes]
            if any(constant != identity for _, constant in pairs):
                yield onnx_op, [*zip(*pairs)]
        # Where all formulas end in one operation, it is done for all at once. A 0 is a remainder of anything by 1.
        formulas = [size for size in sizes if isinstance(size, Dim)]
        if all(size.op == "%" for size in formulas) and {*sizes} <= {0, *formulas}:
            yield "%", [*zip(*[size.args if isinstance(size, Dim) else (formulas[0].args[0], 1) for size in sizes])]
        if len(formulas) == len(sizes) and all(size.op == "+" for size in formulas):
            steps = [next(self._last_steps(size)) for size in formulas]
            if len({op for op, _, _ in steps}) == 1:
                yield steps[0][0], [*zip(*[operands for _, *operands in steps])]

    def _with_constant(self, size: Size, op: str) -> tuple[Size, int] | None:
        if not isinstance(size, Dim) or size.op != op or not isinstance(constant := size.args[-1], int):
            return None
        if op == "//":
            return (size.args[0], constant) if self._is_natural(size.args[0]) else None
        return size - constant if op == "+" else prod(size.args[:-1]), constant

    def _last_steps(self, size: Dim) -> Iterator[tuple[Any, ...]]:
        """The operations, each with its two operands, of which this size may be the result."""
        op, args = size.op, size.args
        # The positions of the operand that comes last.
        lasts = range(len(args) - 1, -1 if 2 < len(args) <= _FEW_OPERANDS else len(args) - 2, -1)
        if op == "+":
            for term in [args[last] for last in (lasts if len(args) > 2 else (1, 0))]:
                is_negative = term < 0 if isinstance(term, int) else term.op == "*" and _is_negative(term.args[-1])
                yield ("Sub", size - term, -term) if is_negative else ("Add", size - term, term)
            if (factor := common_factor(size)) != 1:
                yield "Mul", exact_quotient(size, factor), factor
            if len(args) == 2 and isinstance(args[1], int) and (pair := self._with_constant(args[0], "//")):
                yield "//", pair[0] + args[1] * pair[1], pair[1]  # (h - 1)//2 is kept as (h + 1)//2 - 1
        elif op == "*":
            yield from [("Mul", prod([*args[:last], *args[last + 1 :]]), args[last]) for last in lasts]
        elif op != "name":
            yield op, args[0], args[1] if len(args) == 2 else apply(op, [*args[1:]])

    def _operation(self, op: str, a: Sizes, b: Sizes) -> NewNode:
        """One of ONNX's operators, or an operation of formulas in those that this opset has for int64."""
        node, opset = self._node, self._opset
        if op == "//":
            return self._floor_division(a, b)
        if op == "%":
            return node("Mod", a, b) if opset >= 10 else node("Sub", a, node("Mul", self._floor_division(a, b), b))
        if op in ("min", "max") and opset >= 12:
            return node(op.capitalize(), a, b)
        if op in ("min", "max"):
            both = Sizes((*a.elements, *b.elements))
            return node(f"Reduce{op.capitalize()}", both, keepdims=int(not a.is_scalar))
        if op == "broadcast":
            is_one = node("Equal", a, a._replace(elements=(1,)))
            if opset >= 9:
                return node("Where", is_one, b, a)
            less_one = b._replace(elements=(b.elements[0] - 1,))
            return node("Add", a, node("Mul", node("Cast", is_one, to=int(DType.INT64)), less_one))
        return node(op, a, b)

    def _floor_division(self, a: Sizes, b: Sizes) -> NewNode:
        """Div rounds towards zero, which is down only if the quotient is not negative."""
        node = self._node
        # ONNX Runtime's optimiser would take a Div of the constant 1 for a reciprocal, and merge it with a later Mul.
        if a.elements != (1,) and all(map(self._is_natural, (*a.elements, *b.elements))):
            return node("Div", a, b)
        if self._opset >= 10:
            return node("Div", node("Sub", a, node("Mod", a, b)), b)
        # a//b == (a + b*|a|)//b - |a|, and that quotient is never negative.
        magnitude = node("Abs", a)
        return node("Sub", node("Div", node("Add", a, node("Mul", b, magnitude)), b), magnitude)


def _is_negative(size: Size) -> bool:
    return isinstance(size, int) and size < 0
