"""Compares the values of a model and its rewritten form, by running both."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.observed import input_sizes
from shapeutils.checking.report import sizes_text
from shapeutils.checking.runs import Feeds, RunError
from shapeutils.checking.sizes import natural
from shapeutils.errors import ShapeError
from shapeutils.onnx.compare.matching import InputMatch, Loaded
from shapeutils.onnx.compare.results import RunComparison
from shapeutils.onnx.compare.run_cases import Case, Cases
from shapeutils.onnx.compare.session_pair import Difference, RunSettings, SessionPair
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.feeds import checked_feeds
from shapeutils.onnx.runtime.inputs import InputMaker
from shapeutils.onnx.runtime.isolated import IsolatedSession
from shapeutils.onnx.runtime.session import LoadError
from shapeutils.onnx.runtime.values import observe_inputs
from shapeutils.options import Options

_MOST_SHRINKS = 40


def compare_runs(
    before: ModelSource,
    after: ModelSource,
    *,
    feeds: Feeds | Iterable[Feeds] | None = None,
    runs: int | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    session_options: Any = None,
    **options: Unpack[Options],
) -> RunComparison:
    """Runs a model and its rewritten form in onnxruntime, and compares the values of their outputs.

    It takes models, bytes or paths. Runs can show that two models differ, but never prove that they agree.

    Inputs and outputs are matched by name, and else in order. A further output of the rewritten model is ignored. A
    `ModelProto` given as `after` reads its external weights from the folder of `before`.

    The sizes meet the original's requirements and assumptions, and are the same for the same `seed`. They come from the
    formulas of both models:

    - small sizes that differ from each other, then all sizes at 1, each size at 1, equal sizes, and a size above 32;
    - an empty cache: 0 for a size that is added to something, if no output becomes empty by it;
    - each remainder of a `//` or `%`, which covers strides and `SAME` pads. Of a divisor above 8, it takes 0, 1 and the
      last;
    - both sides of each `min`, `max`, broadcast and condition on sizes;
    - sizes that break a requirement or an assumption which only the rewritten model has.

    It does this for each setting of the flags, which are the inputs with one boolean or integer element. An integer
    flag takes 0, 1, 2 and the numbers around each constant that it is compared with. Where there are more than eight
    combinations, the flags move all at once and then one at a time. It stops at 64 runs, or at `runs`. It leaves out
    sizes at which the values of a run would have more than `2**25` elements in all, and more than four times those of
    the first run.

    Indices stay in range, an integer input that is cast to floats or booleans is a padding mask, and other integers
    vary. If the original fails on those, the run is repeated with ones. For a model that needs particular contents,
    give `feeds`: a dict, the path of a .npz file, or a list of those. The options of `analyze` narrow the inputs; give
    the ones that the pass was given, such as `sizes={"batch": 1}`.

    Dtypes, shapes, integers, booleans and strings must be equal, and NaN equals NaN. Unless you give `rtol` and `atol`,
    floats have the tolerances of their dtype (docs/cli.md), or of the least precise float on the way to them. Two
    allowances keep rounding from raising an alarm:

    - Unless you give `atol`, an element may be off by `rtol` times the lower quartile of its tensor's magnitudes, since
      the error of a sum goes by its terms.
    - On generated inputs and with neither tolerance given, an element may be off by as much as the original's own moves
      when its float inputs move by four roundings. That covers a Floor or an ArgMax on the brink.

    Each model runs in a child process, so a crash of onnxruntime is a failed run like any other. A run is stopped after
    300 seconds. The two children stay for the next comparison, and end with your process.

    The runtime's optimiser is off. `session_options` apply as you give them, so `onnxruntime.SessionOptions()` turns it
    on, and can carry a library of custom operators. Those options reach the child through `fork`, which Windows lacks.

    Examples:
        >>> import onnx
        >>> text = '<ir_version: 8, opset_import: ["": 17]> g (float[n] a, float[n] b) => (float[n] y) { y = Sub (%s) }'
        >>> result = compare_runs(*[onnx.parser.parse_model(text % operands) for operands in ("a, b", "b, a")])
        >>> result.ok, result.output, result.sizes
        (False, 'y', {'n': 1})
    """
    settings = RunSettings(feeds, runs, seed, rtol, atol, session_options)
    return compare_loaded_runs(load_model(before), load_model(after), settings, options)


def compare_loaded_runs(before: Loaded, after: Loaded, settings: RunSettings, options: Options) -> RunComparison:
    runs = None if settings.runs is None else natural(settings.runs, "runs", least=1)
    seed = natural(settings.seed, "the seed")
    for name, tolerance in ("rtol", settings.rtol), ("atol", settings.atol):
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
            raise ShapeError(f"{name} must be a number of 0 or more, not {tolerance!r}")
    after = after[0], after[1] or before[1]  # a pass gives back a proto that still names the original's data files
    analysis = prepare(*before, **options).run()
    given = None if settings.feeds is None else checked_feeds(settings.feeds, analysis)
    old_names, rewritten = _counterpart(before, analysis, after, options)
    with ExitStack() as sessions:
        try:
            original = sessions.enter_context(IsolatedSession(*before, settings.session_options))
        except LoadError as error:
            return RunComparison(reason=f"the original does not load: {error}")
        try:
            other = sessions.enter_context(IsolatedSession(*after, settings.session_options))
        except LoadError as error:
            return RunComparison(differs=True, reason=f"it does not load: {error}")
        pair = SessionPair(before, after, original, other, analysis, old_names, settings)
        if given is not None:
            sizes = [input_sizes(analysis.inputs, observe_inputs(before[0], analysis.inputs, each)) for each in given]
            return _RunSeries(pair).on_feeds(zip(sizes, given))
        try:
            cases = Cases(InputMaker(before[0], analysis), rewritten, seed)
        except ShapeError as error:
            return RunComparison(reason=f"no inputs could be generated: {error}")
        return _RunSeries(pair).on_cases(cases, runs)


def _counterpart(
    before: Loaded, analysis: Analysis, after: Loaded, options: Options
) -> tuple[dict[str, str], Analysis | None]:
    """The original's input for each of `after`, and the analysis of `after` in the original's names for sizes."""
    old_names = {info.name: info.name for info in after[0].graph.input}
    with suppress(ShapeError):  # a broken model is for the runtime to refuse
        inputs = InputMatch(before[0], result_of(analysis), after[0], options)
        old_names |= inputs.old_names
        return old_names, prepare(*after, **inputs.options).run()
    return old_names, None


class _RunSeries:
    """Runs a pair of models until they differ."""

    def __init__(self, pair: SessionPair) -> None:
        self._pair = pair
        self._tried: list[dict[str, int]] = []
        self._unused: list[str] = []

    def on_feeds(self, given: Iterable[tuple[dict[str, int], dict[str, Any]]]) -> RunComparison:
        for sizes, feeds in given:
            if finding := self._attempt(sizes, partial(self._pair.compare, feeds, generated=False)):
                return self._difference(finding, sizes)
        return self._agreement()

    def on_cases(self, cases: Cases, runs: int | None) -> RunComparison:
        for case in cases.planned(runs):
            if finding := self._attempt(case.sizes, partial(self._compare, cases, case)):
                return self._difference(*self._shrunk(cases, case, finding))
        return self._agreement()

    def _attempt(self, sizes: dict[str, int], compare: partial[Difference | None]) -> Difference | None:
        try:
            finding = compare()
        except ShapeError as error:
            self._unused.append(f"the original fails{sizes_text(sizes)}: {error}")
            return None
        self._tried.append(sizes)
        return finding

    def _compare(self, cases: Cases, case: Case) -> Difference | None:
        """Raises ShapeError if the original takes no contents at these sizes."""
        with suppress(RunError):  # varied integers show more faults, but more models take ones
            return self._pair.compare(cases.feeds(case, varied=True), generated=True)
        return self._pair.compare(cases.feeds(case, varied=False), generated=True)

    def _shrunk(self, cases: Cases, case: Case, finding: Difference) -> tuple[Difference, dict[str, int]]:
        """Lowers one size after the other, for as long as the models still differ."""
        attempts: Iterator[int] = iter(range(_MOST_SHRINKS))
        for name in case.sizes:
            while True:
                for sizes, _ in zip(case.plan.smaller(case.sizes, name), attempts):
                    with suppress(ShapeError):
                        if found := self._compare(cases, case._replace(sizes=sizes)):
                            case, finding = case._replace(sizes=sizes), found
                            break
                else:
                    break
        return finding, case.sizes

    def _difference(self, finding: Difference, sizes: dict[str, int]) -> RunComparison:
        first = self._pair.first_difference(finding)
        found = RunComparison(True, finding.reason, finding.output, first, sizes, finding.feeds)
        return replace(found, skipped=self._pair.skipped, tried=self._tried, unused=self._unused)

    def _agreement(self) -> RunComparison:
        result = RunComparison(skipped=self._pair.skipped, unused=self._unused)
        if not self._tried:
            return replace(result, reason=self._unused[0])
        if len(result.skipped) == len(self._pair.outputs):
            return replace(result, reason="the original has no output that is the same in every run")
        return replace(result, tried=self._tried)
