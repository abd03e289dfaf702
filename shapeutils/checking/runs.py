"""The runs of a cross-check in any framework, on given inputs or on generated ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeAlias

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.checker import Checker, Execution
from shapeutils.checking.observed import Observed
from shapeutils.checking.report import CheckReport
from shapeutils.checking.sizes import natural
from shapeutils.errors import ShapeError

Feeds: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
"""The inputs of one run, or the path of a .npz file that has them."""

MAX_SECONDS = 300
"""The longest that a run on generated inputs may take. Made-up contents can keep a loop going for ever."""

_HINT = (
    "The generated inputs meet every known requirement, so the model needs particular tensor contents or makes a "
    "demand on its sizes that inference missed. Give it real inputs, or state the demand as a fact to assume."
)


class RunError(ShapeError):
    """A framework refused the inputs, or failed on them."""


class Runner(Protocol):
    """A model that a framework has loaded."""

    def observe(self, feeds: Mapping[str, Any]) -> dict[str, Observed]:
        """The inputs of a run, even if they are of no use."""

    def execute(self, feeds: Mapping[str, Any], seconds: float | None) -> Execution:
        """What a run shows. Raises a ShapeError if it fails, or takes more than `seconds`."""


class Runs(NamedTuple):
    """The feeds of each run. If they are generated, `hint` is the likely cause of a failure."""

    sets: Iterable[Mapping[str, Any]]
    seconds: float | None = None
    hint: str = ""

    @classmethod
    def generated(cls, make: Callable[[int], Mapping[str, Any]], analysis: Analysis, seed: int, count: object) -> Runs:
        """`make` gives the feeds for a seed. It is called run by run, so that one set is in memory at a time."""
        seeds = range(natural(seed, "the seed"), seed + natural(count, "runs", least=1))
        problem = next((p for p in analysis.problems if p.kind in ("contradiction", "invalid")), None)
        hint = _HINT if problem is None else f"Inference found a likely cause: {problem}"
        return cls(map(make, seeds), MAX_SECONDS, hint)

    def check(self, runner: Runner, checker: Checker) -> CheckReport:
        for feeds in self.sets:
            try:
                execution = runner.execute(feeds, self.seconds)
            except ShapeError as error:
                checker.add_failure(runner.observe(feeds), str(error))
            else:
                checker.add_run(runner.observe(feeds), execution)
        report = checker.report()
        report.hint = self.hint if report.failed else ""
        return report


def feed_sets(feeds: object, read: Callable[[Any], Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """`read` gives the feeds in a file."""
    sets: list[Any] = [feeds]
    if isinstance(feeds, Iterable) and not isinstance(feeds, Mapping | str):
        with suppress(TypeError):  # an array of rank 0
            sets = list(feeds)
    if not sets or not all(isinstance(item, Mapping | str | os.PathLike) for item in sets):
        raise ShapeError(
            "feeds must be a dict from input names to values, a .npz file's path, or a list of one or more of those"
        )
    return [item if isinstance(item, Mapping) else read(item) for item in sets]
