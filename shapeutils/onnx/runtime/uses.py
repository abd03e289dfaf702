"""What a model does with the contents of its inputs, as far as that limits what they may hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from onnx import ModelProto, NodeProto, helper

from shapeutils.checking.observed import evaluate
from shapeutils.engine.graph import reached
from shapeutils.engine.scope import GraphPath
from shapeutils.onnx.runtime.graphs import walk
from shapeutils.types import TensorType, ValueType
from shapeutils.values.arithmetic import INT_RANGES

_Reading: TypeAlias = tuple[NodeProto, int, GraphPath]
"""A node, the position of one of its inputs, and its graph."""

# These hand on the elements of their first input, and Concat those of all.
_MOVERS = frozenset(
    {"Cast", "CastLike", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"}
    | {"Transpose", "Unsqueeze"}
)
_COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
# For an input that holds indices: the input that they point into, and its axis unless an `axis` attribute names one.
# None stands for all axes.
_INDICES: dict[tuple[str, int], tuple[int, int | None]] = {
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("Gather", 1): (0, 0),
    ("GatherElements", 1): (0, 0),
    ("GatherND", 1): (0, None),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("RoiAlign", 2): (0, 0),
    ("Scatter", 1): (0, 0),
    ("ScatterElements", 1): (0, 0),
    ("ScatterND", 1): (0, None),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
}


class Uses:
    """The nodes that read each input's elements, found through the nodes that only move them."""

    def __init__(self, model: ModelProto, types: Mapping[GraphPath, Mapping[str, ValueType]]) -> None:
        self._types = types
        self._readers: defaultdict[str, list[_Reading]] = defaultdict(list)
        self._moved_to: defaultdict[str, list[str]] = defaultdict(list)
        self._found: dict[str, dict[tuple[int, int], _Reading]] = {}
        for path, graph, _ in walk(model.graph):
            for node in graph.node:
                for position, name in enumerate(node.input):
                    self._readers[name].append((node, position, path))
                    if _moves((node, position, path)):
                        self._moved_to[name] += filter(None, node.output)

    def index_limit(self, name: str, sizes: Mapping[str, int]) -> int | None:
        """What the elements must stay below, if they serve as indices."""
        limits = []
        for node, position, path in self._ends(name):
            if (node.op_type, position) in _INDICES:
                data, axis = _INDICES[node.op_type, position]
                shape = self._shape(node.input[data], path) if data < len(node.input) else ()
                axis = None if axis is None else _attribute(node, "axis", axis)
                dims = shape if axis is None else shape[axis:][:1]
                limits += [size if isinstance(size := evaluate(dim, sizes), int) else 1 for dim in dims] or [1]
        return max(min(limits), 1) if limits else None

    def is_read_by(self, name: str, op: str, position: int = 0) -> bool:
        return any((node.op_type, at) == (op, position) for node, at, _ in self._ends(name))

    def compared_with(self, name: str) -> list[str]:
        """The other operands of the comparisons that read an input's elements."""
        readings = [(node, at) for node, at, _ in self._ends(name) if node.op_type in _COMPARISONS]
        return [node.input[1 - at] for node, at in readings if len(node.input) == 2]

    def is_cast(self, name: str) -> bool:
        """Whether an input's elements are cast to floats or booleans, as those of a mask are."""
        readers = [node for value in reached([name], self._moved_to.get) for node, _, _ in self._readers.get(value, ())]
        targets = {_attribute(node, "to", 0) for node in readers if node.op_type == "Cast"}
        return not targets <= INT_RANGES.keys()

    def vocabulary(self, name: str) -> list[int | str]:
        """The keys or categories that the nodes reading an input know."""
        for node, _, _ in self._ends(name):
            for kind in ("string_vocabulary", "int64_vocabulary", "cats_strings", "cats_int64s", "keys_strings"):
                if words := _attribute(node, kind, None):
                    return [word.decode(errors="replace") if isinstance(word, bytes) else word for word in words]
        return []

    def _ends(self, name: str) -> Iterable[_Reading]:
        """Each value's readers are worked out once, after those of the values that it moves to."""
        pending, entered = [name], set()
        while pending:
            if (value := pending.pop()) in self._found:
                continue
            readings, onward = self._readers.get(value, ()), self._moved_to.get(value, ())
            if value not in entered:
                entered.add(value)
                pending += [value, *[output for output in onward if output not in entered]]
                continue
            parts = [self._found.get(output, {}) for output in onward]
            parts += [{(id(reading[0]), reading[1]): reading} for reading in readings if not _moves(reading)]
            self._found[value] = parts[0] if len(parts) == 1 else {k: v for part in parts for k, v in part.items()}
        return self._found[name].values()

    def _shape(self, name: str, path: GraphPath) -> tuple[Any, ...]:
        scopes = (self._types.get(path[:depth], {}) for depth in range(len(path), -1, -1))
        type_ = next((scope[name] for scope in scopes if name in scope), None)
        return type_.shape or () if isinstance(type_, TensorType) else ()


def _moves(reading: _Reading) -> bool:
    node, position, _ = reading
    return (node.op_type in _MOVERS and position == 0) or node.op_type == "Concat"


def _attribute(node: NodeProto, name: str, default: Any) -> Any:
    found = next((attribute for attribute in node.attribute if attribute.name == name), None)
    return default if found is None else found.i if isinstance(default, int) else helper.get_attribute_value(found)
