"""Runs of a model and of its rewrites, on the core of `compare_runs`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from onnx import ModelProto

from shapeutils import Analysis, ShapeError
from shapeutils.checking import report
from shapeutils.checking.runs import RunError
from shapeutils.onnx.compare.runs import compare_loaded_runs
from shapeutils.onnx.compare.session_pair import RunSettings
from shapeutils.onnx.runtime import closeness
from shapeutils.onnx.runtime.inputs import InputMaker
from shapeutils.onnx.runtime.isolated import IsolatedSession
from shapeutils.onnx.runtime.session import LoadError

Feeds: TypeAlias = dict[str, Any]
Run: TypeAlias = Callable[[Feeds, Mapping[str, int]], Feeds]
"""It gives all outputs. The sizes are for the message of the `ShapeError` that a failure raises."""


def difference(actual: Any, expected: Any) -> str | None:
    """How a value departs from the expected one by more than rounding, if it does."""
    return closeness.difference(actual, expected, rounding=closeness.Rounding())


def sizes_text(sizes: Mapping[str, int]) -> str:
    """Such as `at batch=3`."""
    return report.sizes_text(sizes).lstrip()


class Runner:
    """Keeps the original loaded for as long as `sessions` is open.

    Raises `ShapeError` or `ImportError` if it cannot run.
    """

    def __init__(self, sessions: ExitStack, model: ModelProto, folder: Path | None, analysis: Analysis) -> None:
        self._model, self._folder, self._analysis = model, folder, analysis
        self.frozen = sessions.enter_context(self.session(model, "the original"))
        # Two seeds take both branches of a switch. The other dims get one size, so that the feeds can be mixed.
        maker = InputMaker(model, analysis)
        first = maker.make(None, 0)
        sizes = {
            dim.name: size
            for name, array in first.items()
            for dim, size in zip(getattr(analysis.inputs[name], "shape", None) or (), getattr(array, "shape", ()))
            if getattr(dim, "name", None)
        }
        self.old_feeds = [first, maker.make(sizes, 1)]
        for feeds in self.old_feeds:
            self.frozen(feeds, {})

    @contextmanager
    def session(self, model: ModelProto, noun: str = "cannot unfreeze: the result") -> Iterator[Run]:
        def run(feeds: Feeds, sizes: Mapping[str, int]) -> Feeds:
            try:
                return session.run([info.name for info in model.graph.output], feeds)
            except RunError as error:
                raise ShapeError(f"{noun} fails {sizes_text(sizes) or 'on generated inputs'}: {error}") from None

        try:
            session = IsolatedSession(model, self._folder)
        except LoadError as error:
            raise ShapeError(f"{noun} does not load: {error}") from None
        with session:
            yield run

    def make_inputs(self, model: ModelProto, analysis: Analysis, sizes: Mapping[str, int]) -> list[Feeds]:
        maker = InputMaker(model, analysis)
        return [maker.make(sizes, seed) for seed in (0, 1)]

    @cached_property
    def varying(self) -> set[str]:
        """The outputs that are random, or differ between runs of the original."""
        loaded = self._model, self._folder
        return {*compare_loaded_runs(loaded, loaded, RunSettings(feeds=self.old_feeds[0]), {}).skipped}

    def departure(self, rewritten: ModelProto) -> str | None:
        """How another model departs from the original on `old_feeds`, if it does."""
        comparison = compare_loaded_runs(
            (self._model, self._folder), (rewritten, self._folder), RunSettings(feeds=self.old_feeds), {}
        )
        vars(self).setdefault("varying", {*comparison.skipped})
        return str(comparison) if comparison.differs else None
