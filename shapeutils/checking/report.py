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
    node: str
    op: str
    stated: str
    actual: str
    reason: str
    sizes: dict[str, int]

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
    node: str
    op: str
    stated: ValueType

    def __str__(self) -> str:
        return f"{describe(self.node, self.op)}: {self.value!r} is {self.stated}"


@dataclass(frozen=True)
class UnusedRun:
    """A run that says nothing about the types, because it failed or lies outside what they promise."""

    sizes: dict[str, int]
    reason: str

    def __str__(self) -> str:
        return f"run{sizes_text(self.sizes)}: {printable(self.reason)}"


@dataclass(frozen=True)
class Branch:
    """A branch or a loop body. `name` is its attribute, and `value` the first output of its node."""

    node: str
    op: str
    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name} of {describe(self.node, self.op)}, which gives {self.value!r}"


@dataclass
class CheckReport:
    """How stated types compare with real runs.

    `runs` has the input sizes of each run that was compared, and `checked` counts the values seen in them.
    """

    wrong: list[Wrong] = field(default_factory=list)
    vague: list[Vague] = field(default_factory=list)
    failed: list[UnusedRun] = field(default_factory=list)
    skipped: list[UnusedRun] = field(default_factory=list)
    never_ran: list[Branch] = field(default_factory=list)
    runs: list[dict[str, int]] = field(default_factory=list)
    checked: int = 0
    hint: str = ""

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
