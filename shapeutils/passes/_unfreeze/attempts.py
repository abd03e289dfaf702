"""Rebuilds a model under one set of readings after another, until evidence and checks leave one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from onnx import ModelProto

from shapeutils import Analysis, ShapeError
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.readings import Choice, Doubt, Readings, Undecided

_MOST_GUESSES = 12
_MOST_COMBINATIONS = 64
"""Of the readings that one piece of evidence is held against. With more, it settles nothing."""


class Mended(NamedTuple):
    model: ModelProto
    analysis: Analysis
    changes: list[Change]


class Evidence(Protocol):
    @property
    def sizes(self) -> Sequence[Mapping[str, int]]:
        """The new sizes at which it knows the true outputs."""

    def speaks_for(self, doubt: Doubt) -> bool: ...

    def confirmed(self, mended: Mended) -> list[Mapping[str, int]]:
        """The sizes at which a model gives the true outputs. Raises `ShapeError` if it gives others at any."""


@dataclass
class Search:
    build: Callable[[Readings], Mended]
    """It raises `ShapeError` for a model whose types show that it is wrong."""
    evidence: Sequence[Evidence]
    check: Callable[[Mended], list[str]] | None
    """It runs a model, and raises `ShapeError` or says what it found. None if nothing can be run."""

    def result(self) -> tuple[Mended, list[str]]:
        """The first guesses that pass. Without runs, it is the types that show whether they keep the rows apart."""
        pending: list[dict[str, int]] = [{}]
        refusal: ShapeError | None = None
        tried: list[dict[str, int]] = []
        furthest, tries_left = 0, _MOST_GUESSES
        while pending and tries_left:
            tried.append(guessed := pending.pop(0))
            seen, tries_left = Readings(guessed=guessed), tries_left - 1
            try:
                mended = self._settled(seen)
                return mended, self.check(mended) if self.check else []
            except ShapeError as error:
                refusal = refusal or error
                others = [other for other in _alternatives(seen) if other not in pending + tried]
                if len(seen.guesses) > furthest:  # it got past an earlier fault, so the search goes on from here
                    furthest, tries_left, pending = len(seen.guesses), _MOST_GUESSES, others + pending
                else:
                    pending += others
        assert refusal
        raise refusal

    def _settled(self, seen: Readings) -> Mended:
        """Built with the readings that evidence settles. `seen` gathers the guesses that were met."""
        with suppress(Undecided):
            strict = self.build(seen)
            if not seen.open or not self.evidence:
                return strict
        chosen: dict[str, Choice] = {}
        for evidence in self.evidence:
            chosen |= self._choices(evidence, Readings(chosen, seen.guessed, guesses=seen.guesses))
        return self.build(Readings(chosen, seen.guessed, guesses=seen.guesses))

    def _choices(self, evidence: Evidence, start: Readings) -> dict[str, Choice]:
        """The readings that all the best combinations share. The best are confirmed at the most sizes."""
        confirmed = []
        for count, (chosen, mended) in enumerate(self._combinations(evidence, start)):
            if count == _MOST_COMBINATIONS:
                return {}
            with suppress(ShapeError):
                if mended and chosen != start.chosen and (sizes := evidence.confirmed(mended)):
                    confirmed.append((chosen, sizes))
        best = [pair for pair in confirmed if len(pair[1]) == max(len(sizes) for _, sizes in confirmed)]
        seen_at = [sizes for sizes in evidence.sizes if all(sizes in own for _, own in best)] if best else []
        return {
            kind: Choice(choice.reading, seen_at)
            for kind, choice in (best[0][0].items() if seen_at else ())
            if kind not in start.chosen and all(other.get(kind) == choice for other, _ in best)
        }

    def _combinations(
        self, evidence: Evidence, start: Readings
    ) -> Iterator[tuple[Mapping[str, Choice], Mended | None]]:
        """A reading may lead to further doubts, so they are found depth first."""
        mended = None
        with suppress(ShapeError):
            mended = self.build(start)
        if (doubt := next(filter(evidence.speaks_for, start.open.values()), None)) is None:
            yield start.chosen, mended
            return
        for reading in range(len(doubt.readings)):
            chosen = {**start.chosen, doubt.kind: Choice(reading, evidence.sizes)}
            yield from self._combinations(evidence, Readings(chosen, start.guessed, guesses=start.guesses))


def _alternatives(seen: Readings) -> Iterator[dict[str, int]]:
    """The guesses with one of them changed, the last first, since a fault shows soon after its cause."""
    for kind, doubt in reversed(seen.guesses.items()):
        for reading in range(len(doubt.readings)):
            if reading != seen.guessed.get(kind, 0):
                yield {**seen.guessed, kind: reading}
