"""What `unfreeze` tells its caller about a node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from onnx import NodeProto

from shapeutils import ShapeError


@dataclass(frozen=True)
class Change:
    """What `unfreeze` did at a node."""

    node: str
    """The node's name, or else its first output."""
    op: str
    """The node's operator."""
    description: str
    """What was changed."""

    @classmethod
    def at(cls, node: NodeProto, description: str) -> Change:
        """One at a node, which goes by its name or else by its first output."""
        return cls(node.name or next(iter(node.output), ""), node.op_type, description)

    def __str__(self) -> str:
        return f"node {self.node!r} ({self.op if self.op.isprintable() else repr(self.op)}): {self.description}"


def refuse(node: NodeProto, reason: str) -> NoReturn:
    raise ShapeError(f"cannot unfreeze {Change.at(node, reason)}")


def text(sizes: Sequence[object]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"
