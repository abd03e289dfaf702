"""Remembers which dims went into a merged one, and in what order: `6*batch` may be [6, batch] or [batch, 6]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

from shapeutils import Dim, Size

Factors: TypeAlias = tuple[Size, ...]
"""The outermost comes first."""


@dataclass
class Merges:
    _by_value: dict[str, dict[Dim, Factors]] = field(default_factory=dict)
    _orders: dict[Dim, set[Factors]] = field(default_factory=dict)

    def record(self, name: str, factors: Sequence[Size]) -> None:
        """An axis of this value is their product."""
        order = tuple([size for size in factors if size != 1])
        if len(order) > 1 and isinstance(dim := prod(order), Dim):
            self._by_value.setdefault(name, {})[dim] = order
            self._orders.setdefault(dim, set()).add(order)

    def inherit(self, name: str, dims: Sequence[Size], inputs: Sequence[str]) -> None:
        """A dim that an input has too keeps its order."""
        for source in inputs:
            for dim, order in self.of(source).items():
                if dim in dims:
                    self._by_value.setdefault(name, {}).setdefault(dim, order)

    def of(self, name: str) -> dict[Dim, Factors]:
        return self._by_value.get(name, {})

    def factors(self, name: str, size: Size) -> Factors:
        """Where the trail is lost, as behind a loop, they are those of all other values, if these agree."""
        if not isinstance(size, Dim):
            return (size,)
        orders = self._orders.get(size, set())
        return self.of(name).get(size) or (next(iter(orders)) if len(orders) == 1 else (size,))
