"""What runs of two models showed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from shapeutils.checking.report import counted, sizes_text


@dataclass(frozen=True)
class RunComparison:
    """The result of `compare_runs`."""

    differs: bool = False
    """Whether the rewritten model gave another value, failed where the original ran, or did not load."""
    reason: str = ""
    """How it differs, or why nothing could be judged."""
    output: str | None = None
    """The output that differs; None if the rewritten model gave none."""
    first: str | None = None
    """The earliest value on the way to `output` that both models name and that differs."""
    sizes: dict[str, int] | None = None
    """The smallest input sizes at which the difference was found."""
    feeds: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    """The original's inputs in that run."""
    skipped: list[str] = field(default_factory=list)
    """The outputs that were not judged, since they are random or differ between runs of the original."""
    tried: list[dict[str, int]] = field(default_factory=list)
    """The input sizes of each run that was judged."""
    unused: list[str] = field(default_factory=list)
    """For each run that the original failed, its sizes and the error."""

    @property
    def runs(self) -> int:
        """How many runs were judged."""
        return len(self.tried)

    @property
    def ok(self) -> bool:
        """Whether something was judged, and nothing differs."""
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
