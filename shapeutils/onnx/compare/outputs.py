"""The verdict on each output."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from shapeutils.errors import ShapeError
from shapeutils.onnx.compare.demands import Demands, Finding
from shapeutils.onnx.compare.matching import kind, pairs
from shapeutils.onnx.compare.results import Comparison, OutputComparison
from shapeutils.onnx.compare.side import Side
from shapeutils.onnx.compare.value_table import is_implied
from shapeutils.symbolic import Dim, Size, equal, unequal
from shapeutils.types import ValueType, innermost, map_dims
from shapeutils.values.model import UNKNOWN, from_type, sizes_in, to_type


class OutputVerdicts:
    def __init__(self, before: Side, after: Side, demands: Demands) -> None:
        self._before, self._after, self._table, self._demands = before, after, before.table, demands
        self._first: dict[tuple[tuple[str, int], ...], str | None] = {}

    def run(self) -> Comparison:
        overall, results = self._overall(), {}
        for old, new in pairs(self._before.result.outputs, self._after.result.outputs):
            if old is None or new is None:
                finding = Finding("differs", f"the output is {'new' if old is None else 'gone'}")
            else:
                finding = self._compare(old, new)
            if finding.verdict == "equal" or (finding.verdict == "undecided" and overall.verdict == "differs"):
                finding = overall
            was = None if old is None else self._before.result.outputs[old]
            now = None if new is None else self._shown(new)
            first = self._first_clash(finding.sizes) if finding.verdict == "differs" else None
            name = old or new or ""
            results[name] = OutputComparison(
                name, finding.verdict, was, now, finding.reason, dict(finding.sizes), first
            )
        return Comparison(results)

    def _overall(self) -> Finding:
        """The verdict that the demands allow: no output is equal if `after` may fail where `before` runs."""
        doubt, provisos = None, []
        for finding in self._demands.findings():
            if finding.verdict == "differs":
                return finding
            if finding.verdict == "equal":
                provisos.append(finding.reason)
            else:
                doubt = doubt or finding
        return doubt or Finding("equal", f"if {', and '.join(dict.fromkeys(provisos))}" if provisos else "")

    def _type(self, side: Side, name: str) -> ValueType:
        """In the table's symbols, and simplified by all that its model requires."""
        type_ = to_type(side.result.root.values.get(name, UNKNOWN))
        return map_dims(type_, lambda dim: side.size(side.result.final.simplified(dim)))

    def _shown(self, name: str) -> ValueType:
        result = self._after.result
        if name in result.inputs:
            return result.inputs[name]
        elements = self._before.result.root.context.symbols.elements
        return map_dims(
            self._type(self._after, name),
            lambda dim: self._table.public(dim) if elements.isdisjoint(dim.names) else None,
        )

    def _compare(self, old: str, new: str) -> Finding:
        number = self._before.numbers.get(old)
        if number is not None and number is self._after.numbers.get(new) and not number.is_random:
            return Finding("equal")
        was, now = self._type(self._before, old), self._type(self._after, new)
        a, b = innermost(was), innermost(now)
        if not a.dtype or not b.dtype:
            return Finding("undecided", "a dtype is unknown")
        if kind(was) != kind(now):
            return Finding("differs", "the dtype differs", self._table.witness() or {})
        if a.shape is None or b.shape is None:
            return Finding("undecided", "a rank is unknown")
        if len(a.shape) != len(b.shape):
            return Finding("differs", "the rank differs", self._table.witness(*self._demands.assumed_sizes) or {})
        sizes = {f"axis {axis}": pair for axis, pair in enumerate(zip(a.shape, b.shape))}
        if hasattr(was, "length") and hasattr(now, "length"):
            sizes["the length"] = was.length, now.length
        is_random = self._is_random(self._before, old) or self._is_random(self._after, new)
        doubt = "a size is random, or depends on the shape that a loop of no trips gives" if is_random else ""
        for what, (x, y) in sizes.items():
            if x is not None and y is not None:
                if is_implied([equal(x, y)], self._table.facts):
                    continue
                if (witness := self._table.witness(unequal(x, y), *self._demands.assumed_sizes)) is not None:
                    x, y = self._table.public(x), self._table.public(y)
                    return Finding("differs", f"{what} was {x}, and is now {y}", witness)
            doubt = doubt or f"{what} is neither proved equal nor shown to differ"
        return Finding("undecided" if doubt else "equal", doubt)

    @staticmethod
    def _is_random(side: Side, name: str) -> bool:
        without_contents = from_type(to_type(side.result.root.values.get(name, UNKNOWN)))
        return side.is_random(map(side.result.final.simplified, sizes_in(without_contents)))

    def _first_clash(self, sizes: Mapping[str, int]) -> str | None:
        """The first value that has one name in both models, and other types at these sizes."""
        key = tuple(sizes.items())
        if key not in self._first:
            self._first[key] = next((name for name in self._after.result.names() if self._clash(name, sizes)), None)
        return self._first[key]

    def _clash(self, name: str, sizes: Mapping[str, int]) -> bool:
        def known(dim: Dim) -> Size | None:
            return dim.evaluate(sizes) if dim.names <= self._table.input_names else None

        with suppress(ShapeError):
            results = self._before.result, self._after.result
            if results[0].has(name):
                was, now = (map_dims(result.type(result.owner(name), name), known) for result in results)
                return _clash(was, now)
        return False


def _clash(was: ValueType, now: ValueType) -> bool:
    a, b = innermost(was), innermost(now)
    if a.dtype and b.dtype and kind(was) != kind(now):
        return True
    if a.shape is None or b.shape is None:
        return False
    return len(a.shape) != len(b.shape) or any(type(x) is int is type(y) and x != y for x, y in zip(a.shape, b.shape))
