"""What one round knows of the model that it edits. The rewrites change no value, so all of it stays true."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shapeutils import Analysis, Dim, DType, Editor, GraphView, NodeView, Size, TensorType, to_numpy_dtype
from shapeutils.passes._fold.guards import Guards


class Known(NamedTuple):
    """A dense tensor. Its contents are given only if all elements are known."""

    dtype: int
    shape: tuple[Size, ...] | None
    contents: tuple[Any, ...] | None = None

    @property
    def is_constant(self) -> bool:
        return self.contents is not None and Dim not in map(type, self.contents)

    def array(self) -> np.ndarray[Any, Any]:
        return np.array(self.contents, to_numpy_dtype(self.dtype)).reshape(self.shape)


def _has_a_float_zero(contents: Sequence[Any]) -> bool:
    """Inference does not tell 0.0 from -0.0, but a division does. `evaluate_constants` gets the sign right."""
    return any(isinstance(element, float) and not element for element in contents)


def int64s(elements: Sequence[Size]) -> Known:
    return Known(DType.INT64, (len(elements),), tuple(elements))


class Round:
    def __init__(self, editor: Editor, analysis: Analysis, guards: Guards) -> None:
        self.editor, self.analysis = editor, analysis
        editor.analysis = analysis
        self.guards, self._frozen = guards.values(editor)
        """The outputs of the nodes that must stay and do as they did."""
        holders = [graph.owner for graph in editor.graph.walk() if graph.owner]
        opaque = [node for node in holders if not node.op or not all(map(self._is_inferred, node.subgraphs))]
        self._closed = {graph for node in opaque for graph in node.walk()}
        """The subgraphs that inference has not followed."""
        self.pinned = editor.pinned().union(*[node.reads for node in opaque])
        """The values that must keep their names."""
        self._known: dict[str, Known] = {}

    def _is_inferred(self, graph: GraphView) -> bool:
        return all(name in self.analysis for name in graph.names())

    def nodes(self) -> list[NodeView]:
        """In order, those of the main graph and of the subgraphs that inference has followed."""
        return [node for node in self.editor.graph.nodes() if node.graph not in self._closed]

    def follows(self, node: NodeView) -> bool:
        return self._closed.isdisjoint(node.subgraphs)

    def is_frozen(self, node: NodeView) -> bool:
        return node.key in self._frozen

    def is_fixed(self, node: NodeView) -> bool:
        """Whether it must go on doing as it does."""
        return node.key in self.guards or node.key in self.left_alone

    @cached_property
    def left_alone(self) -> set[str]:
        """The values whose nodes no rewrite may change or bypass."""
        return self.editor.must_stay_computed() | self._frozen

    def known(self, name: str) -> Known:
        if name not in self._known:
            type_, analysis = self.analysis.get(name), self.analysis
            self._known[name] = Known(0, None)
            if isinstance(type_, TensorType) and not type_.sparse:
                contents = analysis.contents(name) if type_.dtype else None
                is_whole = contents is not None and None not in contents and not _has_a_float_zero(contents)
                self._known[name] = Known(type_.dtype, analysis.shape(name), contents if is_whole else None)
        return self._known[name]

    def is_constant(self, name: str) -> bool:
        """Most values have no contents, and that is quicker to ask than their type."""
        return name in self.analysis and self.analysis.contents(name) is not None and self.known(name).is_constant

    def at_least(self, a: Size, b: Size, at: NodeView) -> bool:
        """Whether `a >= b` wherever a node runs."""
        least = margin if isinstance(margin := a - b, int) else self.analysis.bounds(margin, at=at.key)[0]
        return least is not None and least >= 0

    def constant(self, known: Known, array: np.ndarray[Any, Any] | None = None) -> str:
        """The name of an initializer with these contents, which a larger one gives as an array."""
        name = self.editor.emit_constant(known.array() if array is None else array)
        self._known[name] = known
        return name
