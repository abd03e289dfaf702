"""Runs an unfrozen model against its original, since no proof can show that it was mended as its author would."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.observed import names_in
from shapeutils.checking.report import sizes_text
from shapeutils.checking.runs import RunError
from shapeutils.cli.options.subject import OnnxSubject
from shapeutils.errors import ShapeError
from shapeutils.onnx.runtime.closeness import Rounding, difference
from shapeutils.onnx.runtime.inputs import InputMaker
from shapeutils.onnx.runtime.isolated import IsolatedSession
from shapeutils.onnx.runtime.session import LoadError
from shapeutils.symbolic import Dim, symbol
from shapeutils.types import TensorType, ValueType

_SEEDS = (0, 1)  # they take both branches of a switch
_MOST_ROWS = 32
_Values = dict[str, Any]


class TrialError(Exception):
    """A run shows that the unfrozen model is wrong."""


def new_dims(before: Mapping[str, ValueType], after: Mapping[str, ValueType]) -> dict[str, int]:
    """The old size of each dim that was fixed and has a name now."""
    pairs = [pair for name, type_ in after.items() for pair in zip(_dims(before[name]), _dims(type_))]
    return {new.name: old for old, new in pairs if isinstance(old, int) and isinstance(new, Dim) and new.name}


def _dims(type_: ValueType) -> tuple[int | Dim | None, ...]:
    return type_.shape or () if isinstance(type_, TensorType) else ()


def run_trial(subject: OnnxSubject, model: ModelProto, analysis: Analysis) -> list[str]:
    """What was checked, or why it could not be. Raises `TrialError` if a check fails."""
    with ExitStack() as sessions:
        try:
            original = sessions.enter_context(IsolatedSession(subject.model, subject.folder))
        except (ImportError, LoadError) as error:
            return [f"not run: {error}"]
        try:
            result = sessions.enter_context(IsolatedSession(model, subject.folder))
        except LoadError as error:
            raise TrialError(error) from None
        old = new_dims(subject.input_types(), analysis.inputs)
        trial, checks = _Checks(original, result, analysis, InputMaker(model, analysis), old), []
        try:
            checks.append(trial.old_values())
            for name in old:
                checks += trial.other_size(name)
        except ShapeError as error:  # there are no inputs that the original takes
            checks.append(f"not run{' further' if checks else ''}: {error}")
        return checks


@dataclass
class _Checks:
    original: IsolatedSession
    result: IsolatedSession
    analysis: Analysis
    maker: InputMaker
    old: dict[str, int]

    def _run_original(self, feeds: _Values) -> _Values:
        try:
            return self.original.run(list(self.analysis.outputs), feeds)
        except RunError as error:
            raise ShapeError(f"the original fails on generated inputs: {error}") from None

    def _run_result(self, feeds: _Values, sizes: Mapping[str, int]) -> _Values:
        try:
            return self.result.run(list(self.analysis.outputs), feeds)
        except RunError as error:
            raise TrialError(f"it does not run{sizes_text(sizes)}: {error}") from None

    def old_values(self) -> str:
        for seed in _SEEDS:
            feeds = self.maker.make(self.old, seed)
            expected = self._run_original(feeds)
            for name, actual in self._run_result(feeds, self.old).items():
                if text := difference(actual, expected[name], rounding=Rounding()):
                    raise TrialError(f"{sizes_text(self.old).lstrip()}, {name!r} is not the original's: {text}")
        return f"{sizes_text(self.old).lstrip()} it gives the original's values"

    def other_size(self, name: str) -> list[str]:
        is_batch = any(_dims(type_)[:1] == (symbol(name),) for type_ in self.analysis.inputs.values())
        sizes = next((found for found in self._nearby(name, is_batch) if found[name] not in (0, self.old[name])), None)
        if sizes is None:
            return [f"not run at another {name}: none was found that the model allows"]
        # A model may take only whole multiples of its old batch.
        steps = [n for n in (1, self.old[name]) if sizes[name] % n == 0 and not self.analysis.broken(sizes | {name: n})]
        step, at = steps[0] if is_batch and steps else None, sizes_text(sizes).lstrip()
        left_out: set[str] = set()
        for seed in _SEEDS:
            feeds = self.maker.make(sizes, seed)
            outputs = self._run_result(feeds, sizes)
            left_out |= self._compare_rows(name, step, sizes, feeds, outputs) if step else outputs.keys()
        if not step or left_out == self.analysis.outputs.keys():
            return [f"{at} it runs" + ("; no output can be split into rows to compare" if is_batch else "")]
        part = "row" if step == 1 else f"block of {step} rows"
        which = f"each {part}" if sizes[name] // step <= _MOST_ROWS else f"each sampled {part}"
        notes = [f"{output!r} cannot be split into rows, and was not compared" for output in sorted(left_out)]
        return [f"{at} {which} equals a run of its own", *notes]

    def _nearby(self, name: str, is_batch: bool) -> Iterator[dict[str, int]]:
        """Sizes that the model allows, with this one moved alone, or else with all the new dims."""
        old = self.old[name]
        for size in [old + 2] * is_batch + [2 * old, 3 * old // 4, 4 * old]:
            yield self.analysis.nearest_sizes(self.old | {name: size}) or self.old
        yield self.analysis.nearest_sizes({other: 2 * size for other, size in self.old.items()}) or self.old

    def _compare_rows(self, batch: str, step: int, sizes: dict[str, int], feeds: _Values, outputs: _Values) -> set[str]:
        """Returns the outputs that could not be compared."""
        count, small, left_out = sizes[batch] // step, sizes | {batch: step}, set()
        for index in np.unique(np.linspace(0, count - 1, _MOST_ROWS).round().astype(int)).tolist():
            own = dict(feeds)
            for name in feeds:
                for axis in self._axes(self.analysis.inputs[name], batch):
                    own[name] = own[name].take(range(index * step, (index + 1) * step), axis)
            alone = self._run_original(own) if small == self.old else self._run_result(own, small)
            for name, expected in alone.items():
                parts = self._parts(name, batch, outputs[name], expected, index, count)
                texts = [difference(part, expected, rounding=Rounding()) for part in parts]
                if not parts:
                    left_out.add(name)
                elif all(texts):
                    where = f"{sizes_text(sizes).lstrip()}, row {index * step} of {name!r}"
                    raise TrialError(f"{where} differs from a run of its own: {texts[0]}")
        return left_out

    @staticmethod
    def _axes(type_: ValueType, batch: str) -> list[int]:
        return [axis for axis, dim in enumerate(_dims(type_)) if dim == symbol(batch)]

    def _parts(self, name: str, batch: str, whole: Any, alone: Any, index: int, count: int) -> list[Any]:
        """The parts of an output that may be the one run `alone`, which is number `index` of `count`."""
        if isinstance(whole, list) and isinstance(alone, list) and len(whole) == count * len(alone):
            return [whole[index * len(alone) : (index + 1) * len(alone)]]
        if not isinstance(whole, np.ndarray) or not isinstance(alone, np.ndarray) or whole.ndim != alone.ndim:
            return []
        type_ = self.analysis.outputs[name]
        by_data = {unknown.name for unknown in self.analysis.unknowns if unknown.cause == "data"}
        if not self._axes(type_, batch) and by_data.intersection(names_in(type_)):
            return []
        match [axis for axis in range(whole.ndim) if whole.shape[axis] != alone.shape[axis]]:
            case []:
                return [whole]
            case [axis] if whole.shape[axis] == count * alone.shape[axis]:
                # In a merged axis such as 7*batch, the batch may be the outer or the inner part.
                return [np.split(whole, count, axis)[index], whole.take(range(index, whole.shape[axis], count), axis)]
        return []
