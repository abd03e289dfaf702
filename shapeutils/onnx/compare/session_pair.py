"""Two loaded models, and whether they give the same values on one set of feeds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.runs import RunError
from shapeutils.errors import ShapeError
from shapeutils.onnx.compare.matching import Loaded, pairs
from shapeutils.onnx.compare.randomness import drawn_values
from shapeutils.onnx.runtime.closeness import TOLERANCES, Rounding, difference
from shapeutils.onnx.runtime.isolated import IsolatedSession
from shapeutils.onnx.walk import Dependence, given_names
from shapeutils.types import innermost

_REPEATS = 3  # of the original, before a difference is believed
_ROUNDINGS = 4  # how far a nudge moves a float input, in steps of its dtype


class RunSettings(NamedTuple):
    """The arguments of `compare_runs`, which describes them."""

    feeds: object = None
    runs: int | None = None
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    session_options: Any = None


class Difference(NamedTuple):
    """`output` is None if the rewritten model failed."""

    output: str | None
    reason: str
    feeds: dict[str, Any]


class SessionPair:
    """`old_names` has the original's input for each input of the rewritten model."""

    def __init__(
        self,
        before: Loaded,
        after: Loaded,
        original: IsolatedSession,
        rewritten: IsolatedSession,
        analysis: Analysis,
        old_names: Mapping[str, str],
        settings: RunSettings,
    ) -> None:
        self._before, self._after, self._original, self._rewritten = before, after, original, rewritten
        self._analysis, self._old_names, self._session_options = analysis, old_names, settings.session_options
        self._rtol, self._atol = settings.rtol, settings.atol
        self._dependence = Dependence(before[0].graph)
        self._unsteady = self._dependence.downstream(drawn_values(before[0], analysis))
        old, new = (dict.fromkeys(info.name for info in model.graph.output) for model, _ in (before, after))
        self.outputs = {was: now for was, now in pairs(old, new) if was is not None}
        """For each output of the original, that of the rewritten model."""
        self._narrowest: dict[str, int] = {}
        for dtype in sorted(TOLERANCES, key=TOLERANCES.__getitem__):
            typed = [name for name, type_ in analysis.items() if innermost(type_).dtype == dtype]
            self._narrowest |= dict.fromkeys(self._dependence.downstream(typed), dtype)

    @property
    def skipped(self) -> list[str]:
        return [name for name in self.outputs if name in self._unsteady]

    def compare(self, feeds: dict[str, Any], *, generated: bool) -> Difference | None:
        """Raises a ShapeError if the original fails."""
        expected = self._original.run(list(self.outputs), feeds)
        for was, now in self.outputs.items():
            if now is None:
                return Difference(was, "the rewritten model has no such output", feeds)
        try:
            results = self._rewritten.run(list(filter(None, self.outputs.values())), self._renamed(feeds))
        except ShapeError as error:
            return Difference(None, f"it fails where the original runs: {error}", feeds)
        actual = {was: results[now] for was, now in self.outputs.items() if now is not None}
        if not any(self._differences(actual, expected)):
            return None
        self._find_unsteady(feeds, expected)
        # A caller's own feeds may hold a tie on purpose, and a caller's own tolerance is the whole tolerance.
        is_exact = not generated or self._rtol is not None or self._atol is not None
        nearby = [] if is_exact else list(self._nearby(feeds))
        return next((Difference(*found, feeds) for found in self._differences(actual, expected, nearby)), None)

    def _renamed(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return {now: feeds[was] for now, was in self._old_names.items() if was in feeds}

    def _differences(
        self, actual: Mapping[str, Any], expected: Mapping[str, Any], nearby: Sequence[Mapping[str, Any]] = ()
    ) -> Iterator[tuple[str, str]]:
        for name in expected:
            rounding = Rounding(self._narrowest.get(name, 0), [values[name] for values in nearby])
            if name not in self._unsteady and (
                text := difference(actual[name], expected[name], self._rtol, self._atol, rounding)
            ):
                yield name, text

    def _find_unsteady(self, feeds: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
        """A custom operator may be random, and a kernel may read unset memory, which a new session lays out anew."""
        for repeat in range(_REPEATS):
            if repeat == _REPEATS - 1:
                self._original.trade_processes(self._rewritten)
            again = self._original.run(list(expected), feeds)
            self._unsteady.update([name for name, _ in self._differences(again, expected)])

    def _nearby(self, feeds: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The original's outputs on floats that are nudged, each one up in one run and down in the other."""
        floats = {name: x for name, x in feeds.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"}
        random = np.random.default_rng(0)
        steps = {name: _ROUNDINGS * np.spacing(x) * random.choice((-1, 1), x.shape) for name, x in floats.items()}
        for sign in (1, -1) if floats else ():
            nudged = {name: np.asarray(x + sign * steps[name], x.dtype) for name, x in floats.items()}
            with suppress(RunError):
                yield self._original.run(list(self.outputs), {**feeds, **nudged})

    def first_difference(self, finding: Difference) -> str | None:
        """Runs both models once more, with the values that lead to the output among their outputs."""
        if finding.output is None or self.outputs[finding.output] is None:
            return None
        old, new = (
            {name for node in model.graph.node for name in node.output} for model, _ in (self._before, self._after)
        )
        shared = self._dependence.upstream([finding.output]) & old & (new | given_names(self._after[0].graph))
        names = [name for name in self._analysis if name in shared]  # in topological order
        self._original.release()
        self._rewritten.release()
        with suppress(ShapeError):
            expected = self._exposed_run(self._before, names, finding.feeds)
            actual = self._exposed_run(self._after, names, self._renamed(finding.feeds))
            for name, _ in self._differences(actual, expected):
                return name
        return finding.output

    def _exposed_run(self, loaded: Loaded, names: list[str], feeds: Mapping[str, Any]) -> dict[str, Any]:
        model = deepcopy(loaded[0])
        outputs = {info.name for info in model.graph.output}
        for name in names:
            if name not in outputs:
                model.graph.output.add(name=name)
        with IsolatedSession(model, loaded[1], self._session_options) as session:
            return session.run(names, feeds) if names else {}
