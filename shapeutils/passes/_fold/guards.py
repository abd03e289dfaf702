"""Keeps the nodes that enforce what folding rests on.

A guard is a node that refuses some sizes, such as a Reshape to `[1, 4]`. Inference learns from it, and the rewrites use
what was learned. A round that loses a guard's demand is taken back, and is tried again with more protection for it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

from onnx import GraphProto, ValueInfoProto

from shapeutils.passes._fold.graphs import Graph


class Guards:
    """The guards that one round must keep, by their first outputs."""

    def __init__(self, kept: Iterable[str] = (), frozen: Iterable[str] = ()) -> None:
        self.kept = set(kept)
        """They stay, even if nothing reads them. Their inputs may come from other sources."""
        self.frozen = set(frozen)
        """All that these depend on stays too. They then see the very same inputs, and so need no proof."""

    def strengthen(self, lost: Mapping[str, bool]) -> bool:
        """Protects the `Analysis.lost_guards` better. Returns False if none needs that."""
        if not self.kept.issuperset(lost):
            self.kept.update(lost)
            return True
        # The loss of one fact changes the formulas of later demands, so the first ones are tried first: 1, 2, 4, ...
        first = [name for name, reaches_back in lost.items() if reaches_back and name not in self.frozen]
        self.frozen.update(first[: len(self.frozen) + 1])
        return bool(first)

    def values(self, main: Graph) -> tuple[set[str], set[str]]:
        """The outputs of the guards and of the nodes that hold them in a subgraph; and the values that are frozen."""
        nodes = [node for graph in main.walk() for node in graph.nodes] if self.kept or self.frozen else []
        writers = {name: node for node in nodes for name in node.output if name}
        owners = {body: node for node in nodes for body in node.bodies}

        def with_owners(names: set[str]) -> list[str]:
            chain = [writers[name] for name in names if name in writers]
            for node in chain:
                chain += [owners[node.graph]] if node.graph in owners else []
            return [name for node in chain for name in node.output if name]

        frozen: set[str] = set()
        pending = with_owners(self.frozen)
        while pending:
            if (name := pending.pop()) not in frozen and name in writers:
                frozen.update(filter(None, writers[name].output))
                pending += writers[name].reads()
                pending += [x for body in writers[name].bodies for inner in body.walk() for x in inner.names()]
        return {*with_owners(self.kept), *[name for name in frozen if writers[name].graph is not main]}, frozen


def dependents(graph: GraphProto, guards: Collection[str]) -> set[str]:
    """These nodes, and all that depend on them. Their demands do not show while the guards are `left_out`."""
    found = set(guards)
    for node in Graph(graph).nodes if guards else ():
        if not found.isdisjoint(node.reads()):
            found.update(node.output, *[inner.names() for body in node.bodies for inner in body.walk()])
            found.discard("")
    return found


@contextmanager
def left_out(graph: GraphProto, guards: Collection[str]) -> Iterator[None]:
    """Meanwhile these nodes are gone, and their outputs are inputs of which nothing is known. So they teach nothing."""
    nodes = [
        (i, copy(node))
        for i, node in enumerate(graph.node if guards else ())
        if any(map(guards.__contains__, node.output))
    ]
    count = len(graph.input)
    for position, node in reversed(nodes):
        del graph.node[position]
        graph.input.extend([ValueInfoProto(name=name) for name in node.output if name])
    yield
    del graph.input[count:]
    for position, node in nodes:
        graph.node.insert(position, node)
