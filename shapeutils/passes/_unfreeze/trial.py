"""Runs an unfrozen model against its original, since no proof can show that it was mended as its author would."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeutils import Analysis, Dim, ShapeError
from shapeutils.passes._runs import Feeds, Run, Runner, difference, sizes_text
from shapeutils.passes._unfreeze.attempts import Evidence, Mended
from shapeutils.passes._unfreeze.wishes import Wish, dims_of

_MOST_ROWS = 32


def run_checks(wish: Wish, runner: Runner, reference: Evidence | None, mended: Mended) -> list[str]:
    """What was checked. Raises `ShapeError` if a check fails."""
    if departure := runner.departure(mended.model):
        raise ShapeError(f"cannot unfreeze: {sizes_text(wish.old)} the result is not the original: {departure}")
    checks = [f"{sizes_text(wish.old)} it gives the original's values"]
    checks += [f"{name!r} varies from run to run, and was not compared" for name in sorted(runner.varying)]
    with runner.session(mended.model) as run:
        trial = _Trial(wish, runner, mended, run)
        checks += [check for name in wish.old for check in trial.other_size(name)]
    if reference:
        checks += [f"{sizes_text(sizes)} it gives the reference's values" for sizes in reference.confirmed(mended)]
    return [*dict.fromkeys(checks)]


@dataclass
class _Trial:
    wish: Wish
    runner: Runner
    mended: Mended
    run: Run

    @property
    def analysis(self) -> Analysis:
        return self.mended.analysis

    def other_size(self, name: str) -> list[str]:
        old, is_batch = self.wish.old, name in self.wish.batches
        if (sizes := next((found for found in self._nearby(name) if found[name] not in (0, old[name])), None)) is None:
            return [f"not run at another {name}: none was found that the model allows"]
        part, at = self._part(name, sizes) if is_batch else None, sizes_text(sizes)
        try:
            sets = self.runner.make_inputs(self.mended.model, self.analysis, sizes)
        except ShapeError as error:
            return [f"not run {at}: {error}"]
        left_out = set(self.runner.varying)
        for feeds in sets:
            outputs = self.run(feeds, sizes)
            left_out |= self._compare_rows(name, part, sizes, feeds, outputs) if part else outputs.keys()
        if not part or left_out == self.analysis.outputs.keys():
            return [f"{at} it runs" + "; no output can be split into rows to compare" * is_batch]
        unit = "row" if part[name] == 1 else f"block of {part[name]} rows"
        which = f"each {unit}" if sizes[name] // part[name] <= _MOST_ROWS else f"each sampled {unit}"
        notes = [
            f"{x!r} cannot be split into rows, and was not compared" for x in sorted(left_out - self.runner.varying)
        ]
        return [f"{at} {which} equals a run of its own", *notes]

    def _nearby(self, name: str) -> Iterator[dict[str, int]]:
        """Sizes that the model and the caller's facts allow, with this one moved alone, or else with the others."""
        old, nearest = self.wish.old, self.analysis.nearest_sizes
        if name in self.wish.batches:
            exact = [old | {name: old[name] + 2}, *[old | {n: 3 * old[n] for n in moved} for moved in ([name], old)]]
            yield from [sizes for sizes in exact if nearest(sizes) == sizes]
        for size in self.wish.targets.get(name, old[name]), 2 * old[name], 3 * old[name] // 4, 4 * old[name]:
            yield nearest(old | {name: size}) or old
        yield nearest({other: 2 * size for other, size in old.items()}) or old

    def _part(self, batch: str, sizes: Mapping[str, int]) -> dict[str, int] | None:
        """The sizes of one row, or of one old batch if the model takes only multiples of that."""
        old = self.wish.old
        moved = [name for name in old if sizes[name] != old[name]]
        for count in sizes[batch], sizes[batch] // old[batch]:
            if count > 1 and all(sizes[name] % count == 0 for name in moved):
                part = old | {name: sizes[name] // count for name in moved}
                if self.analysis.nearest_sizes(part) == part:
                    return part
        return None

    def _compare_rows(
        self, batch: str, part: dict[str, int], sizes: dict[str, int], feeds: Feeds, outputs: Feeds
    ) -> set[str]:
        """Returns the outputs that could not be compared."""
        count, left_out = sizes[batch] // part[batch], set()
        for index in np.unique(np.linspace(0, count - 1, _MOST_ROWS).round().astype(int)).tolist():
            own = dict(feeds)
            for name in self.wish.axes.keys() & feeds.keys():
                for axis, dim in [(axis, dim) for axis, dim in self.wish.axes[name].items() if part[dim] != sizes[dim]]:
                    own[name] = own[name].take(range(index * part[dim], (index + 1) * part[dim]), axis)
            alone = (self.runner.frozen if part == self.wish.old else self.run)(own, part)
            for name in alone.keys() - self.runner.varying:
                candidates = self._parts(name, batch, outputs[name], alone[name], index, count)
                texts = [difference(candidate, alone[name]) for candidate in candidates]
                if not candidates:
                    left_out.add(name)
                elif all(texts):
                    raise ShapeError(
                        f"cannot unfreeze: {sizes_text(sizes)}, row {index * part[batch]} of {name!r} differs from a "
                        f"run of its own: {texts[0]}. If the rows are meant to interact, pass batch=False (--no-batch)"
                    )
        return left_out

    def _parts(self, name: str, batch: str, whole: Any, alone: Any, index: int, count: int) -> list[Any]:
        """The parts of an output that may be the one run `alone`, which is number `index` of `count`."""
        if isinstance(whole, list) and isinstance(alone, list) and len(whole) == count * len(alone):
            return [whole[index * len(alone) : (index + 1) * len(alone)]]
        if not isinstance(whole, np.ndarray) or not isinstance(alone, np.ndarray) or whole.ndim != alone.ndim:
            return []
        dims = [dim for dim in dims_of(self.analysis.outputs[name]) or () if isinstance(dim, Dim)]
        by_data = {unknown.name for unknown in self.analysis.unknowns if unknown.cause == "data"}
        if all(dim.name != batch for dim in dims) and any(dim.names & by_data for dim in dims):
            return []
        match [axis for axis in range(whole.ndim) if whole.shape[axis] != alone.shape[axis]]:
            case []:
                return [whole]
            case [axis] if whole.shape[axis] == count * alone.shape[axis]:
                # In a merged axis such as 7*batch, the batch may be the outer or the inner part.
                return [np.split(whole, count, axis)[index], whole.take(range(index, whole.shape[axis], count), axis)]
        return []
