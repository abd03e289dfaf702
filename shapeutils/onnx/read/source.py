"""A model as its readers share it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from onnx import GraphProto, ModelProto, TensorProto

from shapeutils.engine.scope import Scope
from shapeutils.onnx.read.declared import Annotations
from shapeutils.onnx.read.definitions import Functions, function_key
from shapeutils.onnx.read.protos import read_sparse, read_tensor
from shapeutils.values.contents import small
from shapeutils.values.model import Tensor, Value

_SEARCHES = frozenset({"NonZero", "Unique", "Compress"})
"""The operators whose output size depends on elements of any dtype."""


@dataclass
class ReaderSource:
    """What the graphs and functions of one model share, and how they are to be read."""

    model: ModelProto = field(default_factory=ModelProto)
    folder: Path | None = None
    validates: bool = True
    """Whether to look for the faults that change no type: a dtype clash, or an attribute that the operator lacks."""
    needs_imports: bool = True
    annotations: Annotations | None = None
    reads_weights: bool = False
    """Whether to read the weights that are small enough to track. Their contents slow every layer, and seldom count."""
    _has_skipped_weights: bool = field(default=False, init=False)

    @cached_property
    def functions(self) -> Functions:
        return {function_key(function): function for function in self.model.functions}

    @cached_property
    def function_names(self) -> set[tuple[str, str]]:
        """Their domains and names, whatever the overload."""
        return {key[:2] for key in self.functions}

    def tensor(self, tensor: TensorProto) -> Tensor:
        return read_tensor(tensor, self.folder, self._wants_a_weight)

    def _wants_a_weight(self) -> bool:
        self._has_skipped_weights = not self.reads_weights
        return self.reads_weights

    def needs_weights(self, root: Scope) -> bool:
        """Whether a NonZero, Unique or Compress met a small tensor of unknown elements, which the weights may give."""
        sites = [origin.site for origin in root.context.symbols.origins.values()] if self._has_skipped_weights else []
        searched = [x for site in sites if site and site.node.operator.op in _SEARCHES for x in site.inputs]
        return any(isinstance(x, Tensor) and x.content is None and small(x.dims) is not None for x in searched)

    def constants(self, graph: GraphProto) -> dict[str, Value]:
        folder, wants = self.folder, self._wants_a_weight
        constants: dict[str, Value] = {t.name: read_tensor(t, folder, wants) for t in graph.initializer[:]}
        constants.update({tensor.values.name: read_sparse(tensor) for tensor in graph.sparse_initializer})
        return constants
