"""What a cross-check found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shapeutils.engine.findings import describe, printable
from shapeutils.errors import ShapeError
from shapeutils.types import ValueType

_SHOWN = 10  # later findings mostly follow from the first


def sizes_text(sizes: Mapping[str, int]) -> str:
    """` at batch=2, seq=5`, or nothing for a model without symbols."""
    return " at " + ", ".join(f"{printable(name)}={size}" for name, size in sizes.items()) if sizes else ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Wrong:
    """A statement that a run contradicts. `value` is empty where the statement is a requirement."""

    value: str
    """The value's name."""
    node: str
    """The node that computes the value, or that makes the requirement."""
    op: str
    """That node's operator."""
    stated: str
    """What was stated."""
    actual: str
    """What the run gave."""
    reason: str
    """How the two differ."""
    sizes: dict[str, int]
    """The input sizes of the run."""

    def __str__(self) -> str:
        subject = f"{self.value!r}: " if self.value else ""
        return (
            f"{describe(self.node, self.op)}: {subject}{self.reason}\n"
            f"  stated: {self.stated}\n"
            f"  actual: {self.actual}{sizes_text(self.sizes)}"
        )


@dataclass(frozen=True)
class Vague:
    """A value whose type leaves something open: a dtype, a rank, or a dim that the input sizes do not determine."""

    value: str
    """The value's name."""
    node: str
    """The node that computes it."""
    op: str
    """That node's operator."""
    stated: ValueType
    """The type that was stated."""

    def __str__(self) -> str:
        return f"{describe(self.node, self.op)}: {self.value!r} is {self.stated}"


@dataclass(frozen=True)
class UnusedRun:
    """A run that says nothing about the types, because it failed or lies outside what they promise."""

    sizes: dict[str, int]
    """The input sizes of the run."""
    reason: str
    """Why it failed or was skipped."""

    def __str__(self) -> str:
        return f"run{sizes_text(self.sizes)}: {printable(self.reason)}"


@dataclass(frozen=True)
class Branch:
    """A branch or a loop body."""

    node: str
    """The node that holds it."""
    op: str
    """That node's operator."""
    name: str
    """The attribute that holds it, such as `then_branch`."""
    value: str
    """The first output of the node."""

    def __str__(self) -> str:
        return f"{self.name} of {describe(self.node, self.op)}, which gives {self.value!r}"


@dataclass
class CheckReport:
    """How stated types compare with real runs."""

    wrong: list[Wrong] = field(default_factory=list)
    """The statements that a run contradicts, with the first wrong node first."""
    vague: list[Vague] = field(default_factory=list)
    """The values with an unknown dtype or rank, or a dim that the input sizes do not settle."""
    failed: list[UnusedRun] = field(default_factory=list)
    """The runs that the runtime refused or could not finish."""
    skipped: list[UnusedRun] = field(default_factory=list)
    """The runs that break an assumption, a given fact, `values=` or an input's declaration, and so prove nothing."""
    never_ran: list[Branch] = field(default_factory=list)
    """The branches and loop bodies that no run entered."""
    runs: list[dict[str, int]] = field(default_factory=list)
    """The input sizes of each run that was compared."""
    checked: int = 0
    """The number of values that were seen."""
    hint: str = ""
    """The likely cause of a failure on generated inputs: a problem in the model, or a need for certain contents."""

    @property
    def ok(self) -> bool:
        """Whether some run was compared, none failed and nothing is wrong."""
        return bool(self.runs) and not self.wrong and not self.failed

    def raise_if_wrong(self) -> None:
        """Raises a ShapeError with the whole report unless it is `ok`."""
        if not self.ok:
            raise ShapeError(str(self))

    def __str__(self) -> str:
        verdict = "ok" if self.ok else "wrong" if self.wrong else "failed" if self.failed else "not checked"
        totals = f"{counted(self.checked, 'value')} in {counted(len(self.runs), 'run')}"
        return "\n".join(
            [
                f"{verdict}: {totals}, {len(self.wrong)} wrong, {len(self.vague)} vague",
                *_listed("", self.wrong),
                *_listed("failed ", self.failed),
                *_listed("skipped ", self.skipped),
                *_listed("never ran: ", self.never_ran),
                *filter(None, [self.hint]),
            ]
        )


def _listed(prefix: str, items: Sequence[object]) -> list[str]:
    rest = [f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return [f"{prefix}{item}" for item in items[:_SHOWN]] + rest
