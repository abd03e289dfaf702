"""Amounts of memory, as people type and read them."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from fractions import Fraction

from shapeutils.cli.options.assignments import unquoted

_PREFIXES = ("", "k", "m", "g", "t")
_AMOUNT = re.compile(r"(\d+(?:_\d+)*\.?\d*|\.\d+)(e\+?\d{1,2})?\s*(?:([kmgt])(i?))?(?:b|bytes?)?")


def parse_bytes(text: str) -> int:
    """2GB and 2G are powers of 1000, and 2GiB and 2Gi powers of 1024."""
    found = _AMOUNT.fullmatch(unquoted(text).lower())
    if not found:
        comma = ", with a point for decimals and no comma" if "," in text else ""
        raise ArgumentTypeError(f"{text!r} is no amount of memory; write it as 2GB, 1.5GiB, 512M or in bytes{comma}")
    number, exponent, prefix, binary = found.groups("")
    unit: int = (1024 if binary else 1000) ** _PREFIXES.index(prefix)
    return int(Fraction(number.replace("_", "") + exponent) * unit)


def bytes_text(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, len(_PREFIXES) - 1)
    return f"{count / 1000**power:.1f} {'kMGT'[power - 1]}B ({count:,} bytes)" if power else f"{count} bytes"
