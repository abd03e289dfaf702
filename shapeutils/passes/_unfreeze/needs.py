"""A value that has the old size along some axis, where a node needs the new one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import refuse
from shapeutils.passes._unfreeze.doubts import read
from shapeutils.passes._unfreeze.rebuilder import Rebuilder


@dataclass(frozen=True)
class Need:
    graph: Rebuilder
    node: NodeProto
    """Where the old size met the new one."""
    name: str
    axis: int
    size: Dim
    subject: str
    """The nearest axis that the user knows by name: "axis 1 of 'table'"."""
    meet: Callable[[Need], str]
    depth: int = 0

    @property
    def dims(self) -> tuple[Size, ...]:
        return self.graph.shape(self.name) or ()

    @property
    def old(self) -> Size:
        return self.dims[self.axis]

    @property
    def new_shape(self) -> list[Size]:
        return [self.size if i == self.axis else dim for i, dim in enumerate(self.dims)]

    def of(self, name: str, axis: int, size: Size | None = None) -> str:
        """Another value with that size along an axis, by default with the one that is needed here."""
        size, dims = self.size if size is None else size, self.graph.shape(name)
        if not dims:
            self.refuse("it is computed from a value of unknown rank")
        axis %= len(dims)
        if not isinstance(size, Dim) or dims[axis] == size:
            return name
        if dims[axis] != self.graph.new_dims.before(size):
            self.refuse(f"it is computed from an axis of {dims[axis]}")
        is_known = name in self.graph.declared or name in self.graph.tracker.inputs
        subject = f"axis {axis} of {name!r}" if is_known else self.subject
        return self.meet(replace(self, name=name, axis=axis, size=size, subject=subject, depth=self.depth + 1))

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.node, f"{self.subject} is {self.old} where {self.size} is needed, and {reason}")

    def ask(self, kind: str, readings: Sequence[str], *, needs_reference: bool) -> int:
        """Which of some ways to go on evidence has chosen. That there is none is always a reading too."""
        subject, all_readings = f"{self.subject}, where {self.size} is needed,", [f"fits {self.old} alone", *readings]
        choice = read(
            self.graph, self.node, kind, subject, all_readings, is_table=True, needs_reference=needs_reference
        )
        if not choice:
            self.refuse("no run shows how it goes on")
        return choice - 1
