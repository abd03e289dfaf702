"""What a pass sees of the nodes and graphs that it edits. A view is far quicker to read than a proto."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from onnx import GraphProto, NodeProto


class NodeView(Protocol):
    """A node in an `Editor`.

    It stays the same object through edits, also when `replace_node` gives it another operator.
    """

    @property
    def op(self) -> str:
        """The standard operator. It is empty for one of another domain, whose name may mean anything."""

    @property
    def inputs(self) -> Sequence[str]:
        """The empty name is one that is left out."""

    @property
    def outputs(self) -> Sequence[str]:
        """The empty name is one that is left out."""

    @property
    def key(self) -> str:
        """The first output that is not left out."""

    @property
    def label(self) -> str:
        """What messages and problems call it: its name, or else its `key`."""

    @property
    def reads(self) -> Sequence[str]:
        """The inputs that are not left out, and the outer values that its subgraphs read."""

    @property
    def proto(self) -> NodeProto:
        """The node in the model. Change it only through the editor."""

    @property
    def graph(self) -> GraphView:
        """The graph that it lies in."""

    @property
    def subgraphs(self) -> Sequence[GraphView]:
        """The graphs in its attributes."""

    def attribute(self, name: str, default: Any = None) -> Any:
        """The value of an attribute."""

    def walk(self) -> Iterator[GraphView]:
        """Its subgraphs, at any depth."""


class GraphView(Protocol):
    """The main graph, a branch or a loop body in an `Editor`."""

    @property
    def proto(self) -> GraphProto:
        """The graph in the model. Change its nodes and values only through the editor."""

    @property
    def owner(self) -> NodeView | None:
        """The node that holds it; None for the main graph."""

    @property
    def attribute(self) -> str:
        """The name under which its owner holds it."""

    @property
    def outputs(self) -> Sequence[str]:
        """The names of its outputs."""

    def nodes(self) -> Sequence[NodeView]:
        """Its nodes in topological order, each followed by those in its subgraphs. Edits leave this list as it is."""

    def names(self) -> Sequence[str]:
        """The values that it defines: inputs, initializers, and the outputs of its own nodes."""

    def walk(self) -> Iterator[GraphView]:
        """This graph and those inside it."""

    def lies_in(self, other: GraphView) -> bool:
        """Whether it is the other graph or lies inside it, and so sees the earlier values of that one."""


NodeLike: TypeAlias = NodeView | NodeProto | str
"""A string is a node's name, or else one of its outputs."""
