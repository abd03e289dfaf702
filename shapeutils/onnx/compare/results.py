"""Whether a rewritten model, `after`, runs where `before` does and gives its outputs the same types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shapeutils.engine.findings import printable
from shapeutils.symbolic import symbol
from shapeutils.types import ValueType

Verdict: TypeAlias = Literal["equal", "differs", "undecided"]


@dataclass(frozen=True)
class OutputComparison:
    """A type is None if that model lacks the output. `sizes` show a difference, and `first` is where it starts."""

    name: str
    verdict: Verdict
    before: ValueType | None
    after: ValueType | None
    reason: str = ""
    sizes: Mapping[str, int] = field(default_factory=dict)
    first: str | None = None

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
    outputs: Mapping[str, OutputComparison]

    @property
    def ok(self) -> bool:
        """Whether every output is proved equal."""
        return all(output.verdict == "equal" for output in self.outputs.values())

    @property
    def differs(self) -> list[OutputComparison]:
        return [output for output in self.outputs.values() if output.verdict == "differs"]

    @property
    def undecided(self) -> list[OutputComparison]:
        return [output for output in self.outputs.values() if output.verdict == "undecided"]

    def __str__(self) -> str:
        return "\n".join(map(str, self.outputs.values()))
