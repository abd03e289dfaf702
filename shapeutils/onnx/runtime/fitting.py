"""Fitting real shapes to types, while keeping track of where each symbol got its size."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shapeutils.checking.inputs import Array
from shapeutils.checking.observed import Observed, bind_symbols, evaluate, implied_sizes, names_in, paired_sizes
from shapeutils.engine.findings import Constraint
from shapeutils.errors import BindingShapeError, ShapeError
from shapeutils.onnx.runtime.values import observe
from shapeutils.symbolic import Dim
from shapeutils.types import ValueType, innermost, shape_text


class Fitter:
    """The sizes of symbols so far. In its methods, `where` names a value in errors, as in `input 'x'`."""

    def __init__(self, sizes: dict[str, int] | None = None) -> None:
        self.sizes = dict(sizes or {})
        self._origins = dict.fromkeys(self.sizes, "`sizes`")

    def fit(self, value: Any, type_: ValueType, where: str) -> None:
        """Takes sizes for new symbols from a value, and raises if its shape is not the type's."""
        actual = value if isinstance(value, Observed) else observe(value, type_)
        dims = innermost(type_).shape
        for shape in actual.shapes:
            if dims is not None and len(shape) != len(dims):
                expected_rank, real_rank = (f"rank {len(s)}, {shape_text(s)}" for s in (dims, shape))
                raise BindingShapeError(f"{where}: expected {expected_rank}, got {real_rank}")
        for name, place in bind_symbols(type_, actual, self.sizes):
            self._origins[name] = f"{place} of {where}"
        for place, dim, size in paired_sizes(type_, actual):
            expected = evaluate(dim, self.sizes)
            if isinstance(expected, int) and expected != size:
                wanted = f"{dim} = {expected}" if isinstance(dim, Dim) else dim
                origins = f"; {self.origins(dim.names)}" if isinstance(dim, Dim) else ""
                raise BindingShapeError(f"{where}, {place}: expected {wanted}, got {size} in {actual}{origins}")

    def solve(self, given: Sequence[Constraint]) -> None:
        """Takes the sizes that follow from the others by the given equations."""
        implied = implied_sizes(given, self.sizes)
        self.sizes |= implied
        self._origins |= dict.fromkeys(implied, "the given facts")

    def origins(self, names: Iterable[str]) -> str:
        known = [name for name in self.sizes if name in names]
        return ", ".join(f"{name} is {self.sizes[name]} from {self._origins[name]}" for name in known)

    def assemble(self, parts: list[Array], type_: ValueType, where: str) -> Array:
        """One tensor from flat buffers. Their total length may determine one symbol."""
        dims, flat = innermost(type_).shape or (), np.concatenate(parts)
        free = [name for name in names_in(type_) if name not in self.sizes]
        if len(dims) == 2 and len(free) > 1 and len({part.size for part in parts}) == 1:
            return np.stack(parts)
        if len(free) > 1 or None in dims:
            raise BindingShapeError(
                f"{where}: flat buffers of {flat.size} elements do not settle the shape {shape_text(dims)}; "
                f"give all but one of {', '.join(free)} in `sizes`"
            )

        def shape_at(size: int) -> Any:
            return [evaluate(dim, self.sizes | dict.fromkeys(free, size)) for dim in dims if dim is not None]

        try:
            shape = shape_at(bisect_left(range(flat.size), flat.size, key=lambda size: math.prod(shape_at(size))))
        except ShapeError:  # a formula that divides by the free symbol
            shape = [-1]
        if math.prod(shape) != flat.size:
            origins = self.origins(names_in(type_))
            raise BindingShapeError(
                f"{where}: {len(parts)} buffers of {flat.size} elements in all do not fill {shape_text(dims)}"
                + (f"; {origins}" if origins else "")
            )
        return flat.reshape(shape)
