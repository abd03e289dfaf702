"""True outputs at new sizes: from the caller's reference, or from padded runs of the frozen model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shapeutils import Analysis, Dim, ShapeError
from shapeutils.passes._runs import Feeds, Runner, difference, sizes_text
from shapeutils.passes._unfreeze.attempts import Mended
from shapeutils.passes._unfreeze.readings import Doubt
from shapeutils.passes._unfreeze.wishes import Wish, dims_of

Reference: TypeAlias = Callable[[dict[str, Any]], Any] | Mapping[str, Any]

_MOST_PADDINGS = 16
"""How many are drawn in search of three that differ."""


class _Sample(NamedTuple):
    sizes: dict[str, int]
    feeds: Feeds
    outputs: Feeds


class _Samples:
    """Evidence in the form of some runs."""

    source = ""

    def __init__(self, wish: Wish, runner: Runner) -> None:
        self._wish, self._runner = wish, runner
        self._random = np.random.default_rng(0)

    @cached_property
    def samples(self) -> list[_Sample]:
        return [*self._make()]

    def _make(self) -> Iterator[_Sample]:
        raise NotImplementedError

    @property
    def sizes(self) -> list[dict[str, int]]:
        return [sample.sizes for sample in self.samples]

    def confirmed(self, mended: Mended) -> list[Mapping[str, int]]:
        """It may refuse the sizes that break a requirement of its own."""
        confirmed: list[Mapping[str, int]] = []
        with self._runner.session(mended.model) as run:
            for sizes, feeds, true in [sample for sample in self.samples if not mended.analysis.broken(sample.sizes)]:
                outputs = run(feeds, sizes)
                for name in true.keys() - self._runner.varying:
                    if text := difference(
                        outputs[name], self._expected(outputs[name], true[name], name, mended.analysis)
                    ):
                        raise ShapeError(
                            f"cannot unfreeze: {sizes_text(sizes)}, {name!r} is not {self.source}'s: {text}"
                        )
                confirmed.append(sizes)
        return confirmed

    def _expected(self, actual: Any, true: Any, name: str, analysis: Analysis) -> Any:
        return true

    def _feeds(self, sizes: Mapping[str, int]) -> Feeds:
        """An input that has a new dim draws its elements from those that suit it at the old size."""
        feeds, others = self._runner.old_feeds[0], self._runner.old_feeds[-1]
        resized = dict(feeds)
        for name, axes in self._wish.axes.items():
            if name in feeds:
                shape = [sizes[axes[axis]] if axis in axes else size for axis, size in enumerate(feeds[name].shape)]
                resized[name] = self._random.choice(np.append(feeds[name], others[name]), shape)
        return resized


class FromReference(_Samples):
    source = "the reference"

    def __init__(self, wish: Wish, runner: Runner, reference: Reference) -> None:
        if not callable(reference) and not isinstance(reference, Mapping):
            raise ShapeError(f"a reference is a function or a dict of arrays, not a {type(reference).__name__}")
        super().__init__(wish, runner)
        self._reference = reference

    def speaks_for(self, doubt: Doubt) -> bool:
        return True

    def _make(self) -> Iterator[_Sample]:
        if isinstance(self._reference, Mapping):
            yield self._recorded(self._reference)
            return
        failure: Exception | None = None
        count = 0
        for sizes in self._wish.probes():
            feeds = self._feeds(sizes)
            try:
                returned = self._reference(
                    {name: np.copy(x) if isinstance(x, np.ndarray) else x for name, x in feeds.items()}
                )
            except Exception as error:  # the true model may refuse some sizes, in any way
                failure = failure or error
            else:
                count += 1
                yield _Sample(sizes, feeds, self._by_name(returned))
        if not count:
            raise ShapeError(f"the reference fails at every size that was tried: {failure!r}") from failure

    def _by_name(self, returned: Any) -> Feeds:
        names = [*self._wish.before.outputs]
        if isinstance(returned, Mapping):
            outputs = {name: returned[name] for name in names if name in returned}
        else:
            items = returned if isinstance(returned, list | tuple) else [returned]
            outputs = dict(zip(names, items)) if len(items) == len(names) else {}
        if not outputs:
            raise ShapeError(f"the reference must give the outputs {names}, in that order or as a dict by name")
        return {name: x if isinstance(x, list) else np.asarray(x) for name, x in outputs.items()}

    def _recorded(self, arrays: Mapping[str, Any]) -> _Sample:
        before, sizes = self._wish.before, dict(self._wish.old)
        feeds = {name: np.asarray(arrays[name]) for name in before.inputs if name in arrays}
        for name in before.inputs.keys() - before.defaults - feeds.keys():
            raise ShapeError(f"the reference lacks the input {name!r}; it has {', '.join(map(repr, arrays))}")
        with suppress(IndexError):  # the run will name a wrong rank
            for name, axes in self._wish.axes.items():
                sizes |= {dim: feeds[name].shape[axis] for axis, dim in axes.items() if name in feeds}
        if sizes == self._wish.old:
            raise ShapeError(
                f"the reference is a run {sizes_text(sizes)}, the old size, and so says nothing of another"
            )
        return _Sample(sizes, feeds, self._by_name(arrays))


class FromPadding(_Samples):
    """If the frozen model ignores what its inputs are padded with, a short run must equal the start of a padded one."""

    source = "a padded run"
    _has_a_mask = False

    def speaks_for(self, doubt: Doubt) -> bool:
        """A model that treats each position alone ignores padding too, and yet may divide by its length."""
        if doubt.needs_reference or (doubt.is_table and self._has_an_image):
            return False
        return bool(self.samples) and (doubt.is_table or self._has_a_mask or self._wish.has_attention)

    @property
    def _has_an_image(self) -> bool:
        """The position table of an image model is interpolated to a new size, and never cut."""
        holders = [name for name, axes in self._wish.axes.items() if self._length in axes.values()]
        return all(len(dims_of(self._wish.before.inputs[name]) or ()) > 3 for name in holders)

    @property
    def _length(self) -> str | None:
        """The only new dim that is no batch. An image has two, or one on two axes."""
        others = self._wish.old.keys() - self._wish.batches
        is_square = all([*axes.values()].count(name) > 1 for axes in self._wish.axes.values() for name in others)
        return next(iter(others)) if len(others) == 1 and not is_square else None

    def _make(self) -> Iterator[_Sample]:
        if (length := self._length) is None:
            return
        old = self._wish.old
        holders = [name for name, axes in self._wish.axes.items() if length in axes.values()]
        # A mask is padded with 0, or with 1 if it marks the padding. Some other input must vary, or nothing is tested.
        masks = [(name, fill) for name in holders for fill in (0, 1) if len(holders) > 1]
        for mask in [("", 0), *masks]:
            shorter = [old | {length: size} for size in sorted({old[length] - 1, old[length] * 3 // 5} - {0})]
            with suppress(ShapeError):
                samples = [self._padded(sizes, length, *mask) for sizes in shorter if self._wish.allows(sizes)]
                self._has_a_mask = bool(mask[0])
                yield from samples
                return

    def _padded(self, sizes: dict[str, int], length: str, mask: str, fill: int) -> _Sample:
        """Raises `ShapeError` if the padding shows in the outputs."""
        short, runs = self._feeds(sizes), list[Feeds]()
        if mask:
            short[mask] = np.full_like(short[mask], 1 - fill)
        paddings: set[bytes] = set()
        for _ in range(_MOST_PADDINGS):
            padded = self._feeds(self._wish.old)
            for name in [name for name in self._wish.axes if name in short]:
                padded[name] = np.full_like(padded[name], fill) if name == mask else padded[name]
                padded[name][tuple(map(slice, short[name].shape))] = short[name]
            padding = b"".join(padded[name].tobytes() for name in self._wish.axes if name in short)
            if padding not in paddings and len(runs) < 3:
                paddings.add(padding)
                runs.append(self._runner.frozen(padded, self._wish.old))
        if len(runs) < 2:
            raise ShapeError("no input varies in its padding, so nothing shows that it is ignored")
        starts = [{name: _start(x, self._wish.old[length], sizes[length]) for name, x in run.items()} for run in runs]
        steady = [name for name in runs[0] if not any(difference(start[name], starts[0][name]) for start in starts)]
        if runs[0].keys() - steady - self._runner.varying:
            raise ShapeError("the padding matters")
        return _Sample(sizes, short, runs[0])

    def _expected(self, actual: Any, true: Any, name: str, analysis: Analysis) -> Any:
        """Only an axis that has the length itself is cut.

        After a stride, the padded run does not say how long it is.
        """
        dims = dims_of(analysis.outputs[name]) or ()
        cuts = [
            slice(size if isinstance(dim, Dim) and dim.name == self._length else None)
            for dim, size in zip(dims, np.shape(actual))
        ]
        return true[tuple(cuts)] if isinstance(true, np.ndarray) and cuts else true


def _start(output: Any, old: int, short: int) -> Any:
    """Cut on each axis that has the old length."""
    if not isinstance(output, np.ndarray) or not output.ndim:
        return output
    return output[tuple([slice(short if size == old else None) for size in output.shape])]
