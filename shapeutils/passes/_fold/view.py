"""A model together with an analysis of it. The rewrites change no value, so all that it says stays true."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from shapeutils import Analysis, Dim, Size, TensorType, to_numpy_dtype
from shapeutils.passes._fold.graphs import STANDARD, Graph, Node
from shapeutils.passes._fold.guards import Guards
from shapeutils.passes._fold.training import training_names


class Known(NamedTuple):
    """A dense tensor. Its contents are given only if all elements are known."""

    dtype: int
    shape: tuple[Size, ...] | None
    contents: tuple[Any, ...] | None = None

    @property
    def is_constant(self) -> bool:
        return self.contents is not None and Dim not in map(type, self.contents)

    def tensor(self, name: str = "") -> TensorProto:
        array = np.array(self.contents, to_numpy_dtype(self.dtype))
        return numpy_helper.from_array(array.reshape(self.shape), name)  # type: ignore[arg-type]


def int64s(elements: Sequence[Size]) -> Known:
    return Known(TensorProto.INT64, (len(elements),), tuple(elements))


class _Knowledge(dict[str, Known]):
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._inputs = analysis, analysis.inputs

    def __missing__(self, name: str) -> Known:
        try:
            type_ = self._analysis[name]
        except KeyError:
            type_ = None
        if not isinstance(type_, TensorType) or type_.sparse:
            return self.setdefault(name, Known(0, None))
        shape: Any = self._analysis.shape(name) if name in self._inputs else type_.shape
        is_static = shape is not None and Dim not in map(type, shape)
        contents = self._analysis.contents(name) if type_.dtype and is_static else None
        return self.setdefault(name, Known(type_.dtype, shape, None if contents and None in contents else contents))


class View:
    def __init__(self, model: ModelProto, analysis: Analysis, guards: Guards) -> None:
        self.model, self.main, self.analysis = model, Graph(model.graph), analysis
        self.guards, self.frozen = guards.values(self.main)
        """The outputs of the nodes that must stay and do as they did, and those whose inputs must stay as well."""
        self._trained = training_names(model)
        self.opset = max([entry.version for entry in model.opset_import if entry.domain in STANDARD], default=1)
        self._known = _Knowledge(analysis)
        self.known = self._known.__getitem__
        self._constants: dict[str, str] = {}
        self._lows: dict[tuple[Size, Graph], int | None] = {}
        self._numbers = count()
        self.survey()

    def survey(self) -> None:
        """Drops the nodes that are dead, and looks at the rest."""
        self.read = {*self.guards, *self._trained}
        """The values that a node reads or a graph gives out."""
        self.main.drop_dead_nodes(self.read)
        self.pinned = set(self._trained)
        """The values that must keep their names: outputs of graphs, and what notes, training or unknown nodes read."""
        self.nodes: list[Node] = []
        """In order, those of the main graph and of the subgraphs that inference has followed."""
        self._survey(self.main)

    def _survey(self, graph: Graph) -> None:
        self.pinned.update(graph.outputs, graph.noted())
        for node in graph.nodes:
            self.nodes.append(node)
            if node.bodies and self.follows(node):
                for body in node.bodies:
                    self._survey(body)
            elif node.bodies:
                self.pinned.update(node.reads())

    def has_contents(self, name: str) -> bool:
        """Most values have none, and that is quicker to ask than their type."""
        return name in self._known or self.analysis.contents(name) is not None

    def follows(self, node: Node) -> bool:
        """Whether inference has looked into a node's subgraphs."""
        return bool(node.op) and all(name in self.analysis for body in node.bodies for name in body.names())

    def at_least(self, a: Size, b: Size, at: Node) -> bool:
        """Whether `a >= b` wherever a node runs."""
        if isinstance(margin := a - b, int):
            return margin >= 0
        if (margin, at.graph) not in self._lows:
            self._lows[margin, at.graph] = self.analysis.bounds(margin, at=at.key)[0]
        return (least := self._lows[margin, at.graph]) is not None and least >= 0

    def constant(self, known: Known) -> str:
        """The name of an initializer with these contents, which is added the first time."""
        if (key := repr((int(known.dtype), known[1:]))) not in self._constants:  # as text, 0.0 is not -0.0
            name = self._constants[key] = self.fresh_name("constant")
            self._known[name] = known
            self.model.graph.initializer.append(known.tensor(name))
            if 0 < self.model.ir_version < 4:  # there, every initializer is an input too
                self.model.graph.input.append(helper.make_tensor_value_info(name, known.dtype, known.shape))  # type: ignore[arg-type]
        return self._constants[key]

    def fresh_name(self, stem: str) -> str:
        return next(
            name for n in self._numbers if (name := f"{stem}_{n}") not in self._taken and name not in self.analysis
        )

    @cached_property
    def _taken(self) -> set[str]:
        """The names of nodes, and those of values that the analysis may not know."""
        graphs = list(self.main.walk())
        names = {name for graph in graphs[1:] for name in graph.names()} | self._trained
        names.update([info.name for graph in graphs for info in graph.proto.value_info])
        names.update([node.name for graph in graphs for node in graph.proto.node])
        return names
