"""The places at which a frozen file can be read in more than one way, and the readings that one attempt takes there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shapeutils import Dim, ShapeError, Size
from shapeutils.passes._unfreeze.changes import Change


class Doubt(NamedTuple):
    """A constant or an attribute that the old size can explain."""

    kind: str
    """The doubts of one kind come from one habit of the model's author or exporter, and so are read alike."""
    subject: Change
    """The node, and what it has: "the divisor 12"."""
    readings: Sequence[str]
    """Each completes a sentence about the subject. The first leaves the node as it is: "is fixed"."""
    is_table: bool = False
    """Whether the second reading only cuts a table short, for which any model that ignores padding is evidence."""
    needs_reference: bool = False
    """Whether a padded run would confirm a reading even if it were wrong, as it does for a grid from 0 to 1."""

    def __str__(self) -> str:
        return f"{self.subject} either {' or '.join(self.readings)}"


class Undecided(ShapeError):
    def __init__(self, doubt: Doubt) -> None:
        super().__init__(
            f"cannot unfreeze {doubt}, and the two give other values at a new size. Pass reference= (--reference) with "
            "the true outputs at another size, or leave that dim fixed"
        )


class Choice(NamedTuple):
    reading: int
    seen_at: Sequence[Mapping[str, int]]
    """The sizes at which evidence showed it."""

    def covers(self, excess: Size | None) -> bool:
        """A node whose readings agree at all those sizes has not shown which one is its own."""
        return not isinstance(excess, Dim) or any(excess.evaluate(sizes) != 0 for sizes in self.seen_at)


@dataclass
class Readings:
    """What one attempt is told, by kind, and what it comes across."""

    chosen: Mapping[str, Choice] = field(default_factory=dict)
    guessed: Mapping[str, int] = field(default_factory=dict)
    open: dict[str, Doubt] = field(default_factory=dict)
    """The first doubt of each kind for which no reading was chosen."""
    guesses: dict[str, Doubt] = field(default_factory=dict)
    guards: dict[str, Doubt] = field(default_factory=dict)
    """By the label of each node that fails where the readings differ."""
