"""Refusing a run whose values cannot fit in memory, before it starts."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shapeutils.checking.observed import Observed, evaluate, input_sizes
from shapeutils.checking.report import sizes_text
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Size
from shapeutils.types import SequenceType, TensorType, ValueType

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")


class Footprint(NamedTuple):
    """The values that every run computes. `total` gives the bytes that are held at once, from those of each value.

    `byte_size` takes a dtype and a number of elements. What is not known before the run counts for nothing, so the
    estimate is a lower bound.
    """

    inputs: Mapping[str, ValueType]
    values: Mapping[str, ValueType]
    byte_size: Callable[[int, int], int | None]
    total: Callable[[Iterable[int]], int]

    def fitting(
        self, sets: Iterable[Mapping[str, Any]], observe: Callable[[Mapping[str, Any]], Mapping[str, Observed]]
    ) -> Iterator[Mapping[str, Any]]:
        """Passes on the feeds of each run, and raises ShapeError at one that needs more memory than there is."""
        free = free_bytes()  # once, since what an earlier run has freed may not go back to the system
        for feeds in sets:
            sizes = input_sizes(self.inputs, observe(feeds))
            by_type = {type_: self._bytes(type_, sizes) for type_ in set(self.values.values())}
            needs = {name: by_type[type_] for name, type_ in self.values.items()}
            if needs and (needed := self.total(needs.values())) > free:
                largest = max(needs, key=needs.__getitem__)
                raise ShapeError(
                    f"the check would hold at least {needed:,} bytes of values{sizes_text(sizes)}, but only {free:,} "
                    f"bytes of memory are free; the largest value is {largest!r}, {self.values[largest]}. "
                    "Check the model on smaller inputs"
                )
            yield feeds

    def _bytes(self, type_: ValueType, sizes: Mapping[str, int]) -> int:
        if isinstance(type_, SequenceType):
            return _known(type_.length, sizes) * self._bytes(type_.element, sizes)
        if not isinstance(type_, TensorType) or type_.shape is None or type_.sparse or not type_.dtype:
            return 0
        return self.byte_size(type_.dtype, math.prod([_known(dim, sizes) for dim in type_.shape])) or 0


def _known(size: Size | None, sizes: Mapping[str, int]) -> int:
    with suppress(ShapeError):  # it divides by zero
        if size is not None and isinstance(number := evaluate(size, sizes), int):
            return max(number, 0)
    return 0


def free_bytes() -> float:
    """How much more memory this process can get. Outside Linux it is all that the machine has, or else infinite."""
    system, own, limits = _numbers("meminfo"), _numbers("self/status"), _numbers("self/limits")
    swap = system.get("SwapFree", 0)
    rooms: list[float] = [limit + swap - own.get("RssAnon", 0) for limit in _container_limits()]
    for limit, used in ("Max address space", "VmSize"), ("Max data size", "VmData"):
        rooms.append(limits.get(limit, math.inf) - own.get(used, 0))
    if "MemAvailable" in system:
        rooms.append(system["MemAvailable"] + swap)
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            rooms.append(pages * os.sysconf("SC_PAGE_SIZE") + swap)
    return max(min(rooms), 0)


def _numbers(file: str) -> dict[str, int]:
    """The lines such as `VmSize: 12 kB` or `Max data size  4096  4096  bytes` in a file of /proc, in bytes."""
    lines = re.findall(r"^([A-Za-z ]*[A-Za-z]):?[ \t]+(\d+)( kB)?", _text(_PROC / file), re.MULTILINE)
    return {name: int(number) * (1024 if unit else 1) for name, number, unit in lines}


def _container_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, in version 2 or 1 of the interface."""
    for controller, group in re.findall(r"^\d+:(|memory):/(.*)$", _text(_PROC / "self/cgroup"), re.MULTILINE):
        file = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in Path(group), *Path(group).parents:
            if (limit := _text(_CGROUPS / controller / folder / file).strip()).isdigit():
                yield int(limit)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
