"""A graph as the engine sees it. A framework's reader builds one."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from shapeutils.engine.findings import describe
from shapeutils.errors import ModelError
from shapeutils.symbolic import Condition
from shapeutils.values.model import UNKNOWN, Value

if TYPE_CHECKING:
    from shapeutils.engine.interpreter import Interpreter

_Item = TypeVar("_Item")
When: TypeAlias = bool | tuple[Condition, ...] | None
"""When a subgraph runs, given that its node does: always, never, whenever these all hold, or as the data decide."""


class Operator:
    """An operator with its attributes bound. Nodes that share one and have equal inputs share their result."""

    random = False
    """Whether two nodes with the same inputs may give different contents."""
    has_graphs = False
    """Whether it runs other graphs, so that each node must be inferred on its own."""
    captures = 0
    """How many of a node's last inputs are outer values that its subgraphs read."""
    fixed: Sequence[Value] | None = None
    """The outputs of a constant whose elements are all known. No fact can change them."""

    def __init__(self, op: str) -> None:
        self.op = op

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        """The outputs. An absent input is None."""
        raise NotImplementedError

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        """What is known of the outputs when `infer` fails: their dtypes, at best."""
        return (UNKNOWN,)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled analysis infers nothing more, so rules and attributes stay behind."""
        return Operator, (self.op,), {name: getattr(self, name) for name in ("random", "has_graphs", "captures")}


class Node(NamedTuple):
    operator: Operator
    inputs: Sequence[str]
    """The empty name is an absent input."""
    outputs: Sequence[str]
    name: str

    @property
    def label(self) -> str:
        """What messages call it: its name, or else its first output."""
        return self.name or self.key

    @property
    def title(self) -> str:
        return describe(self.label, self.operator.op)

    @property
    def key(self) -> str:
        return next(filter(None, self.outputs), "")


Row: TypeAlias = tuple[Operator, Sequence[str], Sequence[str], str]
"""A node's fields as a plain tuple, which is far cheaper to make and take apart."""


@dataclass(eq=False)
class Graph:
    nodes: list[Node]
    inputs: Sequence[str]
    outputs: Sequence[str]
    constants: dict[str, Value] = field(default_factory=dict)
    is_function: bool = False
    """The types inside a function differ from call to call, so its passes are `Scope.calls`, not children."""
    notes: dict[Any, Any] = field(default_factory=dict)
    """What a reader passes on to its control-flow rules."""

    @property
    def size(self) -> int:
        return len(self.nodes)

    def rows(self) -> Iterable[Row]:
        """The nodes, for one pass."""
        return self.nodes

    def free_names(self) -> list[str]:
        """The values that it reads from the graphs around it."""
        defined = {"", *self.inputs, *self.constants, *[name for node in self.nodes for name in node.outputs]}
        used = [*[name for node in self.nodes for name in node.inputs], *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in defined]


def sort(nodes: Sequence[Node]) -> list[Node]:
    """The nodes with each after those that feed it, and otherwise in their order. A cycle is cut where it closes."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.outputs if name}
    seen = [False] * len(nodes)
    ordered = []
    for root in range(len(nodes)):
        stack: list[tuple[int, Iterator[str]]] = [] if seen[root] else [(root, iter(nodes[root].inputs))]
        seen[root] = True
        while stack:
            for name in stack[-1][1]:
                i = producers.get(name)
                if i is not None and not seen[i]:
                    seen[i] = True
                    stack.append((i, iter(nodes[i].inputs)))
                    break
            else:
                ordered.append(nodes[stack.pop()[0]])
    return ordered


def strictly_sorted(nodes: Sequence[Node], given: Iterable[str]) -> list[Node]:
    """The nodes in order. Raises unless each value is defined once, before it is read."""
    ordered, defined = sort(nodes), {"", *given}
    refuse_redefinitions(ordered, defined)
    for node in ordered:
        for name in node.inputs:
            if name not in defined:
                raise ModelError(f"{node.title}: {why_missing(name, {x for other in nodes for x in other.outputs})}")
        defined.update(node.outputs)
    return ordered


def refuse_redefinitions(nodes: Iterable[Node], given: Iterable[str]) -> None:
    defined = set(given)
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in defined:
                raise ModelError(f"{node.title}: the value {name!r} is defined twice")
            defined.add(name)


def why_missing(name: str, computed: Container[str]) -> str:
    """For an input that has no value when its node's turn comes, though the nodes are sorted."""
    why = "depends on this node's output: the graph has a cycle" if name in computed else "is not defined"
    return f"its input {name!r} {why}"


def reached(start: Iterable[_Item], step: Callable[[_Item], Iterable[_Item] | None]) -> set[_Item]:
    """These items, and all to which some steps lead from them."""
    found: set[_Item] = set()
    pending = list(start)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += step(item) or ()
    return found
