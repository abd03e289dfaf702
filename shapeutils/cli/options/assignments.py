"""Splits the text of an option, such as `batch=1, seq=8`, at the names that the model has."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from shapeutils.errors import ShapeError, nearest

QUOTED = r"""'[^']*'|"[^"]*\""""
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Flag(Generic[_Parsed]):
    """An option that gives each of some names a thing: `--input` gives the `noun` input a `thing` shape."""

    spelling: str
    noun: str
    thing: str
    metavar: str
    example: str
    parse: Callable[[str], _Parsed]

    def read(
        self, options: Iterable[str], names: Collection[str], others: Mapping[str, str] | None = None
    ) -> dict[str, _Parsed]:
        """`names` tell where a name ends. `others` has advice for the names that belong to another flag."""
        found: dict[str, _Parsed] = {}
        for option in options:
            try:
                for name, text in self._assignments(option, names, others or {}):
                    parsed = self.parse(text.strip().rstrip(",; \t"))
                    if name in found and found[name] != parsed:
                        raise ShapeError(f"{name!r} already has another {self.thing}")
                    found[name] = parsed
            except ShapeError as error:
                raise ShapeError(f"{self.spelling} {option[:200]!r}: {error}") from None
        return found

    def _assignments(self, option: str, names: Collection[str], others: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        option = unquoted(option)  # cmd.exe passes single quotes on
        if option in names:
            raise ShapeError(f"a {self.thing} is missing, as in {option}={self.example}")
        if option.startswith("{") and option.endswith("}"):  # a dict, as Python takes it
            option = option[1:-1].strip()
        known = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"
        # In `x:0=...` and `x:0[...]`, the colon is part of the name.
        start = rf"""(?:^|[,;\s])(['"]?)({known})\1\s*(?:==?|:(?![0-9]+\s*[=\[:])|(?=[\[(]))"""
        before, *pieces = re.split(start, option)
        if before or not pieces:
            raise self._unknown(before if re.search(r"[=:\[]", before) else option, names, others)
        for name, text in zip(pieces[1::3], pieces[2::3]):
            if stray := re.search(r"[,;\s]([^,;\s\[(][^,;\s]*(?:\s*=|:|\[).*)", re.sub(QUOTED, "", text)):
                raise self._unknown(stray[1], names, others)
            yield name, text

    def _unknown(self, text: str, names: Collection[str], others: Mapping[str, str]) -> ShapeError:
        found = re.match(r"(.+?)\s*=|(.+?):?\[|(.+):", text)
        if not found:
            return ShapeError(f"write {self.metavar}, as in {next(iter(names), 'x')}={self.example}")
        name = unquoted(found[found.lastindex or 0])
        hint = f"; {others[name]}" if name in others else nearest(name, names) if names else "; the model has none"
        return ShapeError(f"there is no {self.noun} named {name!r}{hint}")


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if re.fullmatch(QUOTED, text) else text
