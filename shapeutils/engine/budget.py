"""Bounds the work on a small file whose functions or loops multiply."""

MAX_STEPS = 2_000_000
"""The most work in subgraphs and functions, over all passes and calls. A node in a subgraph is one step."""
STEPS_PER_MAIN_NODE = 1000
"""What each node of the main graph adds to that, so that no model is refused for its length alone."""
FUNCTION_FACTOR = 10
"""Work inside a function counts this many times over, since only calls can multiply without end."""
_PASS_STEPS = 10


class Budget:
    def __init__(self, main_nodes: int) -> None:
        self.limit = MAX_STEPS + STEPS_PER_MAIN_NODE * main_nodes
        self.spent = self._effort = 0

    def has(self, steps: int) -> bool:
        return self.spent + steps <= self.limit

    def pay(self, nodes: int, effort: int, *, is_nested: bool, in_function: bool) -> bool:
        """Whether there is enough left for a pass over `nodes` nodes that is about to start.

        `effort` is the work of all proofs so far. A pass inside another subgraph pays for those since the last pass.
        """
        steps = _PASS_STEPS + nodes + (effort - self._effort if is_nested else 0)
        self.spent += steps * FUNCTION_FACTOR if in_function else steps
        self._effort = effort
        return self.spent <= self.limit
