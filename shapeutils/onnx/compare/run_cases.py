"""The generated runs on which two models' values are compared: sizes at which behaviour turns, for each flag."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count, cycle, islice, product
from math import prod
from typing import Any, NamedTuple

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.inputs import Array
from shapeutils.checking.turns import SizePlan, Sizes, turning_goals
from shapeutils.checking.variants import with_switches
from shapeutils.errors import ShapeError
from shapeutils.onnx.runtime.inputs import InputMaker

MOST_RUNS = 64
_LEAST_RUNS = 4  # the contents change their kind with the seed, in a round of four
_MOST_SETTINGS = 8


class Case(NamedTuple):
    """All that decides the feeds of one run."""

    sizes: Sizes
    settings: Mapping[str, Array]
    seed: int
    plan: SizePlan


class Cases:
    """Raises ShapeError if it finds no sizes that the model takes."""

    def __init__(self, maker: InputMaker, rewritten: Analysis | None, seed: int) -> None:
        self._maker, self._seed = maker, seed
        self._goals = turning_goals(maker.analysis, rewritten)
        self._plans: list[tuple[dict[str, Array], SizePlan]] = []
        errors = []
        for settings in self._settings():
            try:
                analysis = with_switches(maker.analysis, settings) if settings else maker.analysis
                self._plans.append((settings, SizePlan(analysis, maker.default_sizes, maker.wishes, seed)))
            except ShapeError as error:  # no run has these settings
                errors.append(error)
        if not self._plans:
            raise errors[0]

    def _settings(self) -> list[dict[str, Array]]:
        """Every combination if there are few; else all flags move at once, and then each alone."""
        choices = {name: self._maker.settings(name) for name in self._maker.switches}
        if prod(map(len, choices.values())) <= _MOST_SETTINGS:
            return [dict(zip(choices, values)) for values in product(*choices.values())]
        steps = range(max(map(len, choices.values())))
        at_once = [{name: values[step % len(values)] for name, values in choices.items()} for step in steps]
        alone = [at_once[0] | {name: value} for name, values in choices.items() for value in values[1:]]
        return (at_once + alone * (len(choices) > 1))[: MOST_RUNS // 2]

    def planned(self, runs: int | None) -> Iterator[Case]:
        """`runs` cases, or for None as many as the goals need. They cycle through the settings of the flags."""
        seeds, made = count(self._seed), 0
        for settings, plan, sizes in islice(self._covering(), runs or MOST_RUNS):
            made += 1
            yield Case(sizes, settings, next(seeds), plan)
        for settings, plan in islice(cycle(self._plans), max((runs or _LEAST_RUNS) - made, 0)):
            yield Case(plan.ordinary(), settings, next(seeds), plan)

    def _covering(self) -> Iterator[tuple[dict[str, Array], SizePlan, Sizes]]:
        pending = [(settings, plan, plan.covering(self._goals), list[Sizes]()) for settings, plan in self._plans]
        while pending:
            settings, plan, coming, done = entry = pending.pop(0)
            if (sizes := next((sizes for sizes in coming if sizes not in done), None)) is not None:
                done.append(sizes)
                pending.append(entry)
                yield settings, plan, sizes

    def feeds(self, case: Case, *, varied: bool) -> dict[str, Any]:
        return self._maker.fill(case.sizes, case.settings, case.seed, varied=varied)
