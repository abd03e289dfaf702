"""Puts sizes into formulas."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from shapeutils.symbolic.dim import Atom, Dim, Kind, Size, apply, from_atom, rebuild, to_size

_ON_INTEGERS: Mapping[Kind, Callable[..., int]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}


def evaluate(dim: Dim, sizes: Mapping[str, Size]) -> Size:
    try:
        return _number(dim, sizes)
    except (TypeError, ZeroDivisionError):  # a name has no plain int, or the error needs its message
        pass

    def value(atom: Atom) -> Size:
        if atom.kind != "symbol":
            return apply(atom.kind, [arg if isinstance(arg, int) else evaluate(arg, sizes) for arg in atom.args])
        (name,) = atom.names
        size = sizes.get(name)
        return from_atom(atom) if size is None else to_size(size)

    return rebuild(dim, value) if any(name in sizes for name in dim.names) else dim


def _number(size: Size, sizes: Mapping[str, Any]) -> int:
    """The value where each name has an integer. A search for sizes needs it hundreds of thousands of times."""
    if isinstance(size, int):
        return size
    total = size._const
    for monomial, k in size._terms:
        for atom in monomial:
            if atom.args:
                k *= _ON_INTEGERS[atom.kind](*[_number(arg, sizes) for arg in atom.args])
            else:
                (name,) = atom.names
                if type(number := sizes.get(name)) is not int:
                    raise TypeError
                k *= number
        total += k
    return total
