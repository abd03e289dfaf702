"""What commands print: styled on a terminal, plain in a pipe, and never acting on the text of a name."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Collection, Sequence
from enum import IntEnum
from itertools import islice
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from shapeutils.engine.findings import printable

_MOST_FOLDED = 500  # a longer table is searched rather than read, and folding costs about 1 ms a row
_WIDEST_PADDING = 72  # one very long cell must not push every row apart
DEBUG = "SHAPEUTILS_DEBUG"


class Status(IntEnum):
    FINE = 0
    FINDING = 1
    COULD_NOT_RUN = 2


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means a finding


class Output:
    def __init__(self, stream: TextIO | None) -> None:
        if stream is None or stream.closed:  # as after `>&-`
            stream = io.StringIO()
        self.console = _Console(file=stream, markup=False, emoji=False, highlight=False)
        self._stream = stream
        self._started = False

    def line(self, text: object = "", style: str = "", indent: int = 0) -> None:
        self._started = True
        plain = printable(str(text))
        if not self.console.is_terminal:
            print(" " * indent + plain, file=self._stream)
        elif indent:
            self.console.print(Padding(Text(plain, style), (0, 0, 0, indent), expand=False))
        else:  # the terminal wraps it, so that a long path can still be copied
            self.console.print(Text(plain, style), soft_wrap=True)

    def message(self, text: object, style: str = "", indent: int = 0) -> None:
        """Text of several lines, such as a problem. Only the first is styled."""
        first, *rest = str(text).split("\n")
        self.line(first, style, indent)
        for line in rest:
            self.line(line.lstrip(" "), indent=indent + len(line) - len(line.lstrip(" ")))

    def heading(self, text: str, style: str = "") -> None:
        if self._started:
            self.line()
        self.line(text, f"bold {style}")

    def table(
        self,
        title: str,
        rows: Collection[Sequence[object]],
        styles: Sequence[str] = ("", "cyan", "dim"),
        limit: int | None = None,
    ) -> None:
        """Rows in columns under a heading; nothing if there are no rows. Cells fold on a narrow terminal."""
        cells = [[printable(str(cell)) for cell in row] for row in islice(rows, limit)]
        if not cells:
            return
        self.heading(title)
        widths = [max(map(cell_len, column)) for column in zip(*cells)]
        if self.console.is_terminal and len(cells) <= _MOST_FOLDED:
            used = [index for index, width in enumerate(widths) if width]
            table = Table.grid(*(Column(style=styles[index], overflow="fold") for index in used), padding=(0, 2))
            for row in cells:
                table.add_row(*(Text(row[index]) for index in used))
            self.console.print(Padding(table, (0, 0, 0, 2), expand=False))
        else:
            for row in cells:
                padded = (cell + " " * (min(w, _WIDEST_PADDING) - cell_len(cell)) for cell, w in zip(row, widths))
                self.line(("  " + "  ".join(padded)).rstrip())
        self._more(len(rows), limit)

    def messages(self, title: str, items: Sequence[object], style: str = "", limit: int | None = None) -> None:
        """Messages under a heading; nothing if there are none."""
        if items:
            self.heading(title, style)
            for item in items[:limit]:
                self.message(item, indent=2)
            self._more(len(items), limit)

    def _more(self, count: int, limit: int | None) -> None:
        if limit is not None and count > limit:
            self.line(f"and {count - limit} more (--all lists them)", "dim", indent=2)

    def json(self, data: object) -> None:
        """What JSON has no form for, such as a formula or a type, is written as its text."""
        print(json.dumps(data, indent=2, default=str), file=self._stream)


def warn(text: str) -> None:
    Output(sys.stderr).message(f"shapeutils: warning: {text}", "yellow")
