"""Bounds the work on a small file whose functions or loops multiply."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapeutils.engine.graph import Graph

if TYPE_CHECKING:
    from shapeutils.engine.scope import Scope

MAX_STEPS = 2_000_000
"""The most work in subgraphs and functions, over all passes and calls. A node in a subgraph is one step."""
STEPS_PER_MAIN_NODE = 1000
"""What each node of the main graph adds to that, so that no model is refused for its length alone."""
FUNCTION_FACTOR = 10
"""Work inside a function counts this many times over, since only calls can multiply without end."""
_PASS_STEPS = 10


class Budget:
    def __init__(self, main: Graph) -> None:
        self.limit = MAX_STEPS + STEPS_PER_MAIN_NODE * main.size
        self._spent = self._effort = 0

    def pay(self, scope: Scope) -> bool:
        """Whether there is enough left for a pass that is about to start, and for the proofs since the last one."""
        effort = scope.context.facts.effort[0]
        proofs = effort - self._effort if scope.depth > 1 else 0
        steps = _PASS_STEPS + scope.graph.size + proofs
        self._spent += steps * FUNCTION_FACTOR if scope.in_function else steps
        self._effort = effort
        return self._spent <= self.limit
