"""Keeps the nodes that enforce what folding rests on.

A guard is a node that refuses some sizes, such as a Reshape to `[1, 4]`. Inference learns from it, and the rewrites use
what was learned. A round that loses a guard's demand is taken back, and is tried again with more protection for it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy

from onnx import ModelProto, ValueInfoProto

from shapeutils import Editor, NodeView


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

    def values(self, editor: Editor) -> tuple[set[str], set[str]]:
        """The outputs of the guards and of the nodes that hold them in a subgraph; and the values that are frozen."""
        nodes = editor.graph.nodes() if self.kept or self.frozen else []
        writers = {name: node for node in nodes for name in node.outputs if name}

        def with_owners(names: set[str]) -> list[NodeView]:
            chain = [writers[name] for name in names if name in writers]
            for node in chain:
                chain += [node.graph.owner] if node.graph.owner else []
            return chain

        frozen: set[NodeView] = set()
        pending = with_owners(self.frozen)
        while pending:
            if (node := pending.pop()) not in frozen:
                frozen.add(node)
                pending += [writers[name] for name in node.reads if name in writers]
                pending += [inner for body in node.subgraphs for inner in body.nodes()]
        kept = [*with_owners(self.kept), *[node for node in frozen if node.graph.owner]]
        return _outputs(kept), _outputs(frozen)


def _outputs(nodes: Iterable[NodeView]) -> set[str]:
    return {name for node in nodes for name in node.outputs if name}


def dependents(editor: Editor, guards: Collection[str]) -> set[str]:
    """These nodes and all that depend on them, with their subgraphs. Without the guards, their demands do not show."""
    found = set(guards)
    for node in editor.graph.nodes() if guards else ():
        if not node.graph.owner and not found.isdisjoint([*node.reads, *node.outputs]):
            found.update(_outputs([node]), *[inner.names() for inner in node.walk()])
    return found


def without_nodes(model: ModelProto, guards: Collection[str]) -> ModelProto:
    """A model in which the outputs of these nodes are inputs of which nothing is known. So they teach nothing."""
    if guards:
        graph = (model := deepcopy(model)).graph
        for position in [i for i, node in enumerate(graph.node) if any(name in guards for name in node.output)][::-1]:
            graph.input.extend([ValueInfoProto(name=name) for name in graph.node.pop(position).output if name])
    return model
