"""The contents that an analysis states, and how they are matched with a real tensor's elements."""

from __future__ import annotations

from collections.abc import Mapping
from math import isclose
from typing import TypeAlias

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.analysis.contents import Contents, contents, contents_text
from shapeutils.checking.observed import Observed, evaluate, mismatch
from shapeutils.engine.scope import GraphPath
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim
from shapeutils.types import DType, innermost
from shapeutils.values.model import Tensor

ContentsByGraph: TypeAlias = Mapping[GraphPath, Mapping[str, Contents]]

_WIDE_BITS: dict[int, int] = {DType.INT32: 31, DType.UINT32: 32, DType.INT64: 63, DType.UINT64: 64}


def known_contents(analysis: Analysis) -> ContentsByGraph:
    """For each graph, the inputs and node outputs of which some element is known."""
    result = result_of(analysis)
    return {
        path: {
            name: known for name in (*scope.graph.inputs, *scope.producers) if (known := contents(result, scope, name))
        }
        for path, scope in result.root.walk()
    }


def fixed_contents(analysis: Analysis) -> dict[str, Contents]:
    """The inputs whose elements `values=` gives."""
    result = result_of(analysis)
    fixed = [
        name for name, value in result.start.inputs.items() if isinstance(value, Tensor) and value.content is not None
    ]
    return {name: contents(result, result.root, name) or () for name in fixed}


def broken_value(fixed: Mapping[str, Contents], inputs: Mapping[str, Observed]) -> str | None:
    """Which input of a run does not hold what `values=` gives it."""
    for name, wanted in fixed.items():
        if (real := inputs[name].elements if name in inputs else None) != wanted:
            held = "other contents" if real is None else contents_text(real)
            return f"input {name!r} holds {held}, but `values` gives it {contents_text(wanted)}"
    return None


def bind_elements(stated: Contents, actual: Observed, sizes: dict[str, int]) -> list[tuple[str, str]]:
    """Gives each bare symbol that `sizes` lacks its real value. Returns those names, each with its place."""
    bound = []
    for index, (element, real) in enumerate(zip(stated, actual.elements or ())):
        if isinstance(element, Dim) and element.name is not None and element.name not in sizes and real % 1 == 0:
            sizes[element.name] = int(real)
            bound.append((element.name, f"element {index}"))
    return bound


def wrong_element(stated: Contents, actual: Observed, sizes: Mapping[str, int], open_: dict[Dim, float]) -> str | None:
    """How a real tensor contradicts the stated contents, if it does. `open_` is as for `contradiction`."""
    if not stated or actual.elements is None:
        return None
    if len(stated) != len(actual.elements):
        return f"it has {len(actual.elements)} elements, not {len(stated)}"
    for index, (element, real) in enumerate(zip(stated, actual.elements)):
        both_nan = element != element and real != real
        if element is None or both_nan:
            continue
        if reason := mismatch(f"element {index}", element, real, sizes, open_):
            return reason
    return None


def overflows(stated: Contents, actual: Observed, sizes: Mapping[str, int]) -> bool:
    """Whether a formula is too large for 32 or 64 bits, and the real element is what it wraps around to.

    A reduction adds up in float64, so it rounds above 2**53, and stops at the dtype's limit.
    """
    bits = _WIDE_BITS.get(innermost(actual.type).dtype)
    for element, real in zip(stated, actual.elements or ()):
        if bits and isinstance(element, Dim):
            try:
                exact = evaluate(element, sizes)
            except ShapeError:  # a division by zero
                continue
            if isinstance(exact, int) and exact != real and _overflows_to(exact, real, 2**bits):
                return True
    return False


def _overflows_to(exact: int, real: float, limit: int) -> bool:
    clamped = max(-limit, min(exact, limit - 1))
    if clamped != exact and (real == clamped or (exact - real) % limit == 0):
        return True
    return abs(exact) > 2**53 and isclose(real, clamped, rel_tol=2**-50)
