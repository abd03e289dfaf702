"""What an analysis reports besides types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shapeutils.context import Cause
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Size
from shapeutils.types import ValueType

ProblemKind: TypeAlias = Literal["contradiction", "invalid", "stale", "no-rule", "limit", "internal"]


def printable(text: str) -> str:
    """A name from a model with its control characters escaped."""
    return text if isinstance(text, str) and text.isprintable() else repr(text).removeprefix("b")[1:-1]


def describe(node: str, op: str) -> str:
    return f"node {node!r} ({printable(op)})" if op else f"value {node!r}"


@dataclass(frozen=True)
class Problem:
    """Something wrong with a model, or beyond what shapeutils knows. `op` is empty if no node is at fault."""

    kind: ProblemKind
    """One of these:

    - `contradiction`: No run can get past this node.
    - `invalid`: The node or the graph is malformed: a bad or foreign attribute, a dtype clash, a domain with no import,
      a missing value, a name that a subgraph defines again, a cycle.
    - `stale`: An annotation in the file conflicts with what was inferred.
    - `no-rule`: The operator has no rule.
    - `limit`: The model is past one of the limits (docs/limits.md).
    - `internal`: A rule raised something other than a `ShapeError`, which is in `cause`. That is no fault of the model.
    """
    node: str
    """The node's name, or else its first output."""
    op: str
    """The node's operator."""
    message: str
    """What is wrong."""
    inputs: tuple[tuple[str, ValueType], ...] = ()
    """The node's inputs, as the problem's text lists them."""
    cause: BaseException | None = field(default=None, compare=False, repr=False)
    """For the kind `internal`, the exception that a rule raised."""

    def __str__(self) -> str:
        width = max([len(str(type_)) for _, type_ in self.inputs], default=0)
        lines = [f"  {type_!s:{width}}  from {name!r}" for name, type_ in self.inputs]
        return "\n".join([f"{describe(self.node, self.op)}: {printable(self.message)}", *lines])


@dataclass(frozen=True)
class Unknown:
    """A made-up symbol: a name for a size that no formula over the input dims gives."""

    name: str
    """The symbol, such as `unk_0`."""
    node: str
    """The node that made it up."""
    op: str
    """That node's operator."""
    cause: Cause
    """Why there is no formula:

    - `data`: It depends on tensor contents, or on something else that the inputs' declarations leave open.
    - `ambiguous`: The spec and ONNX Runtime differ.
    - `gap`: A rule is missing, or lost track, or no formula can say it (a square root of a size).
    """
    low: Size
    """A proved lower bound."""
    high: Size | None
    """A proved upper bound, or None if there is none."""
    in_types: bool = True
    """False for one that stands only in contents. It may be an element of a tensor, and so negative."""

    def __str__(self) -> str:
        bounds = f"{self.name} >= {self.low}" if self.high is None else f"{self.low} <= {self.name} <= {self.high}"
        return f"{bounds} ({self.cause}), from {describe(self.node, self.op)}"


@dataclass(frozen=True)
class Constraint:
    """A requirement, an assumption or a given fact: at least one of its conditions holds.

    It prints as a condition, or as several joined by `or`.
    """

    _options: tuple[Condition, ...] = field(repr=False)
    node: str = ""
    """The node that calls for it."""
    op: str = ""
    """That node's operator."""
    when: str = ""
    """For a requirement of a branch that the data choose, the case in which it holds: `'use_cache' is true`."""

    @property
    def names(self) -> frozenset[str]:
        """The names of the sizes that it mentions."""
        return frozenset().union(*[option.names for option in self._options])

    def holds(self, sizes: Mapping[str, Size]) -> bool | None:
        """Its truth at the given sizes; None if that depends on one that is missing."""
        verdicts = [_holds(option, sizes) for option in self._options]
        return True if True in verdicts else None if None in verdicts else False

    def __str__(self) -> str:
        return " or ".join(map(str, self._options)) + (f", when {self.when}" if self.when else "")

    def __repr__(self) -> str:
        return f"Constraint({str(self)!r}, node={self.node!r}, op={self.op!r})"


def _holds(condition: Condition, sizes: Mapping[str, Size]) -> bool | None:
    try:
        return condition.holds(sizes)
    except ShapeError:  # a division by zero
        return False
