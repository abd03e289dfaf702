"""The results of `compare` and of `compare_runs`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from shapeutils.checking.report import counted, sizes_text
from shapeutils.engine.findings import printable
from shapeutils.symbolic import symbol
from shapeutils.types import ValueType

Verdict: TypeAlias = Literal["equal", "differs", "undecided"]


@dataclass(frozen=True)
class OutputComparison:
    """What `compare` found for one output."""

    name: str
    """The output's name."""
    verdict: Verdict
    """`equal`, `differs` or `undecided`."""
    before: ValueType | None
    """Its type in the original, or None if that lacks the output."""
    after: ValueType | None
    """Its type in the rewritten model, or None if that lacks the output."""
    reason: str = ""
    """How it differs, what stands in the way of a proof, or the condition under which it is equal."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Input sizes that meet the original's requirements and show the difference, if any are known."""
    first: str | None = None
    """The first value that has one name and two types."""

    def __str__(self) -> str:
        if self.verdict == "equal":
            return f"{printable(self.name)}: equal, {self.before}" + (f", {self.reason}" if self.reason else "")
        lines = [f"{printable(self.name)}: {self.verdict}: {self.reason}"]
        lines += [f"  before: {self.before or 'no such output'}", f"  after:  {self.after or 'no such output'}"]
        if self.sizes:
            lines.append("  at " + ", ".join(f"{symbol(name)}={size}" for name, size in self.sizes.items()))
        if self.first is not None:
            lines.append(f"  first at the value {self.first!r}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`."""

    outputs: Mapping[str, OutputComparison]
    """The verdict on each output, by name."""

    @property
    def ok(self) -> bool:
        """Whether every output is proved equal."""
        return all(output.verdict == "equal" for output in self.outputs.values())

    @property
    def differs(self) -> list[OutputComparison]:
        """The outputs that are shown to differ."""
        return [output for output in self.outputs.values() if output.verdict == "differs"]

    @property
    def undecided(self) -> list[OutputComparison]:
        """The outputs that are neither proved equal nor shown to differ."""
        return [output for output in self.outputs.values() if output.verdict == "undecided"]

    def __str__(self) -> str:
        return "\n".join(map(str, self.outputs.values()))


@dataclass(frozen=True)
class RunComparison:
    """The result of `compare_runs`."""

    differs: bool = False
    """Whether the rewritten model gave another value, failed where the original ran, or did not load."""
    reason: str = ""
    """How it differs, or why nothing could be compared."""
    output: str | None = None
    """The output that differs; None if the rewritten model gave none."""
    first: str | None = None
    """The earliest value on the way to `output` that both models name and that differs."""
    sizes: dict[str, int] | None = None
    """The smallest input sizes at which the difference was found."""
    feeds: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    """The original's inputs in that run."""
    skipped: list[str] = field(default_factory=list)
    """The outputs that were not compared, since they are random or differ between runs of the original."""
    tried: list[dict[str, int]] = field(default_factory=list)
    """The input sizes of each run that was compared."""
    unused: list[str] = field(default_factory=list)
    """For each run that the original failed, its sizes and the error."""

    @property
    def runs(self) -> int:
        """How many runs were compared."""
        return len(self.tried)

    @property
    def ok(self) -> bool:
        """Whether something was compared, and nothing differs."""
        return bool(self.tried) and not self.differs

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.differs:
            subject = "the rewritten model" if self.output is None else f"output {self.output!r}"
            lines = [f"{subject} differs{sizes_text(self.sizes or {})}: {self.reason}"]
            lines += [f"  the first value that differs is {self.first!r}"] * (self.first is not None)
        elif self.ok:
            lines = [f"the values are the same in {counted(self.runs, 'run')}"]
            lines += [f"  the original failed in {counted(len(self.unused), 'further run')}"] * bool(self.unused)
        else:
            lines = [f"nothing was judged: {self.reason}"]
        if self.skipped:
            lines.append(f"  not judged, since they vary from run to run: {', '.join(map(repr, self.skipped))}")
        return "\n".join(lines)
