"""What a pass over one graph found."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeAlias

from shapeutils.context import Clause, Context
from shapeutils.engine.findings import Problem, ProblemKind
from shapeutils.engine.graph import Graph, Node, When
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.values.model import Value, to_type

MAX_NESTING = 48

GraphPath: TypeAlias = tuple[tuple[str, str], ...]
"""The (node's first output, attribute) pairs that lead to a subgraph."""


class LimitReached(ShapeError):
    """A model is past one of the stated limits."""


class Site(NamedTuple):
    """A node, with the scope and the input values with which it was inferred."""

    scope: Scope
    node: Node
    inputs: Sequence[Value | None]

    def report(self, kind: ProblemKind, message: str, cause: Exception | None = None) -> Problem:
        """Records a problem of the node."""
        node, values = self.node, self.scope.values
        explicit = node.inputs[: len(node.inputs) - node.operator.captures]
        inputs = tuple([(name, to_type(values[name])) for name in explicit if name and name in values])
        self.scope.problems.append(Problem(kind, node.label, node.operator.op, message, inputs, cause))
        return self.scope.problems[-1]


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """The result of one pass. It exists from the start, since sites refer to it; only its `Interpreter` fills it in."""

    graph: Graph
    context: Context
    caller: Site | None = None
    """The node that runs this subgraph or function."""
    values: dict[str, Value] = field(default_factory=dict)
    given: int = 0
    """How many of the first `values` are inputs, constants and outer values."""
    aliases: Mapping[Dim, Size] = field(default_factory=dict)
    """The symbol that was made up for each formula that may not stand in a shape."""
    problems: list[Problem] = field(default_factory=list)
    failed_at: Node | None = None
    """The first node that is sure to run and cannot, at these sizes."""
    refuters: dict[str, str] = field(default_factory=dict)
    """For each conditional that a case split has decided, the node that fails in the other case. Both are keys."""
    when: When = True
    required: Sequence[Clause] = ()
    """What a subgraph demands when it runs, beyond what the graph around it does."""
    local_facts: tuple[Condition, ...] = ()
    """What holds where a subgraph runs, beyond what holds around it."""
    children: dict[tuple[str, str], Scope] = field(default_factory=dict)
    """The final pass over each subgraph, by its node's first output and its attribute."""
    calls: dict[str, Scope] = field(default_factory=dict)
    """The pass over the function that a node calls, by the node's first output. See `analysis.calls`."""
    trusted: set[str] = field(default_factory=set)
    """The values whose type was taken from the file, under `trust_annotations`."""

    @property
    def fails(self) -> bool:
        return self.failed_at is not None

    @property
    def parent(self) -> Scope | None:
        return self.caller.scope if self.caller else None

    @cached_property
    def in_function(self) -> bool:
        return self.graph.is_function or (self.parent is not None and self.parent.in_function)

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.graph.nodes for name in node.outputs if name}

    def computed(self) -> Iterable[tuple[str, Value]]:
        """The outputs of the nodes, in their order."""
        return islice(self.values.items(), self.given, None)

    def discard(self) -> None:
        """Breaks the reference cycles of a scope that nothing will use again, so that it is freed at once."""
        for scope in self.with_inner():
            vars(scope).clear()

    def walk(self, path: GraphPath = ()) -> Iterator[tuple[GraphPath, Scope]]:
        """This scope and those of its subgraphs, at any depth."""
        yield path, self
        for step, child in self.children.items():
            yield from child.walk((*path, step))

    def with_inner(self) -> list[Scope]:
        """This scope and those of its subgraphs and its calls, at any depth."""
        scopes = [self]
        for scope in scopes:
            scopes += (*scope.children.values(), *scope.calls.values())
        return scopes
