"""The frozen graph at its old sizes, in which a mender can look ahead of the nodes that are rebuilt so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from onnx import NodeProto

from shapeutils import Analysis, Editor, Size, TensorType

_SET_THEIR_SIZES = ("ConstantOfShape", "Range", "Resize", "Shape", "Upsample")
_REGROUPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_JOINING = {
    *("Add", "And", "Concat", "Div", "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}


class Axis(NamedTuple):
    value: str
    number: int


class Frozen:
    def __init__(self, editor: Editor, types: Analysis) -> None:
        self.producer_name, self._types = editor.model.producer_name, types
        self.outputs = {name for graph in editor.graph.walk() for name in graph.outputs}
        self.writers: dict[str, NodeProto] = {}
        self.readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for view in editor.graph.nodes():
            self.writers |= dict.fromkeys(filter(None, view.proto.output), view.proto)
            for name in dict.fromkeys(view.proto.input):
                self.readers[name].append(view.proto)

    def shape(self, name: str) -> tuple[Size | None, ...]:
        """Empty if the rank is unknown."""
        type_ = self._types.get(name)
        return tuple(type_.shape or ()) if isinstance(type_, TensorType) else ()

    def size(self, axis: Axis) -> Size | None:
        return next(iter(self.shape(axis.value)[axis.number :]), None)

    def tied(self, node: NodeProto, axis: Axis) -> list[Axis]:
        """The other axes of a node's inputs and first output that have the size of this one, whatever that is."""
        groups = [group for group in self._groups(node) if axis in group]
        return [other for group in groups for other in group if other != axis and self.size(other) == self.size(axis)]

    def _groups(self, node: NodeProto) -> Iterator[list[Axis]]:
        op, ints = node.op_type, {entry.name: [*entry.ints] or [entry.i] for entry in node.attribute}
        if not node.input or not node.output or op in _SET_THEIR_SIZES:
            return
        x, y = node.input[0], node.output[0]
        before, after = self.shape(x), self.shape(y)
        if op in _JOINING:
            joined = ints["axis"][0] % len(after) - len(after) if after and "axis" in ints else None
            for back in {*range(-len(after), 0)} - {joined}:
                yield self._from_the_end(*[(name, back) for name in (*node.input, y)])
        elif op == "MatMul":
            w = node.input[1]
            yield from (self._from_the_end(*pair) for pair in [((x, -2), (y, -2)), ((w, -1), (y, -1))])
            yield self._from_the_end((x, -1), (w, -2))
            yield from (self._from_the_end((x, i), (w, i), (y, i)) for i in range(-len(after), -2))
        elif op == "Transpose":
            order = ints.get("perm") or range(len(before))[::-1]
            yield from ([Axis(x, source), Axis(y, i)] for i, source in enumerate(order))
        elif op in _REGROUPING:
            places = _by_start(after)
            yield from ([Axis(x, i), Axis(y, places[key])] for key, i in _by_start(before).items() if key in places)
        elif len(before) == len(after):
            first = 2 * ("Conv" in op)  # the channels of a convolution are its weight's
            yield from ([Axis(x, i), Axis(y, i)] for i in range(len(after)) if not (first and i == 1))

    def _from_the_end(self, *places: tuple[str, int]) -> list[Axis]:
        return [Axis(name, number) for name, back in places if (number := len(self.shape(name)) + back) >= 0]


def _by_start(dims: tuple[Size | None, ...]) -> dict[Size, int]:
    """The axes longer than 1, by the product of the dims before them."""
    known = [dim for dim in dims if dim is not None]
    return {prod(known[:i]): i for i, dim in enumerate(known) if dim != 1} if len(known) == len(dims) else {}
