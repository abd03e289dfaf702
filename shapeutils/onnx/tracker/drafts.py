"""The subgraphs that are being built.

While a branch or a loop body is unfinished, its nodes stand at the end of the main graph, where adding one and asking
about it cost the same in a model of any size. What they demand holds only where they run, so answers use the facts from
before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shapeutils.context import Clause
from shapeutils.engine.graph import Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.symbolic import Facts
from shapeutils.values.model import Value


@dataclass
class Draft:
    began: int
    """The version of the journal before its first node."""
    facts: Facts
    """What holds around it."""
    required: Sequence[Clause]
    """What the graph around it demands."""


class BodyInputs(Operator):
    """Stands for the inputs of a loop body in a draft. A symbol is made up for each dim of None."""

    random = True

    def __init__(self, values: Sequence[Value]) -> None:
        self.op, self._values = "Loop", values

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        return self._values
