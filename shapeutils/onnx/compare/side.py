"""One of the two models, with its sizes translated into the symbols of the shared table."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count
from math import inf
from typing import NamedTuple

from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Problem
from shapeutils.errors import ShapeError
from shapeutils.onnx.compare.value_table import ValueNumber, ValueTable, Views
from shapeutils.symbolic import Condition, Dim, Size, symbol
from shapeutils.symbolic.dim import atom_of, isolate
from shapeutils.values.model import Element, Ratio, Seq, Tensor, Value, sizes_in


class Demand(NamedTuple):
    """A node fails, if it runs, unless one of the options holds."""

    title: str
    options: tuple[Condition, ...]
    call: ValueNumber | None = None
    """The number of the node's call, or of the outermost node around it."""
    path: tuple[Hashable, ...] = ()
    """The branches and loops on the way to the node. Where sizes decide that, the options say so instead."""
    by_data: bool = False
    """Whether it takes more than the input sizes to say if a run meets the node, so that no sizes show it to fail."""


class Side:
    """`Numbering` fills it in, node by node.

    A made-up symbol is the size that an earlier value with the same value number has in the same position. If there is
    none it stays a size of its own. The sizes of `after` are taken as each node first gave them, not as its later nodes
    narrow them, since it is yet to be proved that those nodes run.
    """

    def __init__(self, result: Result, table: ValueTable) -> None:
        self.result, self.table = result, table
        self.numbers: dict[str, ValueNumber] = {}
        """For the values of the main graph."""
        self.calls: set[ValueNumber] = set()
        """The calls, each an operator with its attributes and inputs, that every run makes."""
        self.demands: list[Demand] = []
        self.unfollowed: list[tuple[ValueNumber, Problem]] = []
        """The calls that inference did not follow, for want of a rule or because that failed."""
        self._origins = result.root.context.symbols.origins
        self._aliases = result.root.aliases
        self._formulas = {alias: formula for formula, alias in self._aliases.items()}
        self._sizes: dict[str, Size] = {}
        self._random: set[str] = set()
        self._count = count()

    def size(self, size: Size) -> Size:
        """A size of this model in the table's symbols."""
        if isinstance(size, int):
            return size
        made_up = {name: self._symbol(name) for name in sorted(size.names & self._origins.keys())}
        try:
            return self.table.facts.simplify(size.evaluate(made_up) if made_up else size)
        except ShapeError:  # it grows too large, or divides by zero
            return self.table.new_symbol(f"size_{next(self._count)}")

    def condition(self, condition: Condition) -> Condition:
        return condition._replace(size=self.size(condition.size))

    def is_random(self, sizes: Iterable[object]) -> bool:
        """Whether one of this model's sizes may differ between two runs on the same inputs."""
        return any(isinstance(size, Dim) and not self._random.isdisjoint(size.names) for size in sizes)

    def _symbol(self, name: str) -> Size:
        if name not in self._sizes:
            if self.result is self.table.before:
                self._sizes[name] = symbol(name)
            elif (alias := getattr(self._aliases.get(symbol(name)), "name", "")) in self._sizes:
                self._sizes[name] = self._sizes[alias]
            elif (formula := self._formulas.get(symbol(name))) is not None:
                self._sizes[name] = self.size(formula)
            else:
                bounds, _ = self.result.root.context.facts.declared(name)
                self._sizes[name] = self.table.new_symbol(self._shown(name), *bounds or (0, inf))
        return self._sizes[name]

    def _shown(self, name: str) -> str:
        return self.result.final.names.get(name, name)

    def bind_symbols(self, values: Sequence[tuple[Value, ValueNumber]], *, always_runs: bool) -> None:
        """Translates the made-up symbols that first occur in a node's outputs."""
        sizes_of, new = self.table.sizes_of, set()
        for value, number in values:
            own = {name for dim in sizes_in(value) for name in dim.names if self._is_new(name)}
            new |= own
            if number.is_random:
                self._random |= own
        for value, number in values if new else ():
            for position, size in _positions(value):
                if isinstance(size, Dim):
                    self._solve(size, number, position, always_runs)
        for name in sorted(new):
            self._symbol(name)
        for value, number in values if always_runs else ():
            if number not in sizes_of:
                sizes_of[number] = {position: self.size(size) for position, size in _positions(value)}

    def _is_new(self, name: str) -> bool:
        return name in self._origins and name not in self._sizes

    def _solve(self, size: Dim, number: ValueNumber, position: Hashable, always_runs: bool) -> None:
        """If a size is `k*symbol + rest` with one new symbol, an earlier size in its position says what that is."""
        names = [*filter(self._is_new, size.names)]
        if len(names) != 1:
            return
        (name,), known = names, self.table.sizes_of.get(number, {})
        k, rest = isolate(size, atom_of(name))
        if not isinstance(k, int) or not k or (isinstance(rest, Dim) and name in rest.names):
            return
        if position in known:
            self._sizes[name] = (known[position] - self.size(rest)) // k
        elif not always_runs:  # what `before` knows of its own symbol holds in one branch or loop alone
            low = 0 if self._origins[name].is_size else -inf
            self._sizes[name] = self.table.new_symbol(f"{self._shown(name)}_inner", low)
            self.table.sizes_of.setdefault(number, {})[position] = self.size(size)

    def shape(self, value: Value) -> tuple[Size, ...] | None:
        if not isinstance(value, Tensor) or value.dims is None or None in value.dims:
            return None
        return tuple(map(self.size, value.shape))

    def elements(self, value: Value) -> list[Hashable] | None:
        """Equal for two tensors only if their elements are. None unless all are known."""
        if not isinstance(value, Tensor) or value.content is None:
            return None
        elements = [element if type(element) is int else self._element(element) for element in value.content]
        return None if None in elements else elements

    def _element(self, element: Element) -> Hashable:
        if isinstance(element, Condition):
            verdict = self.table.facts.decide(condition := self.condition(element))
            return condition if verdict is None else int(verdict)
        if isinstance(element, Ratio):
            if not element.exact or not element.is_certain:
                return None
            a, b = self.size(element.numerator), self.size(element.denominator)
            return repr(a / b) if isinstance(a, int) and isinstance(b, int) and b else (a, b)
        # As text, 0.0 and -0.0 differ, and a NaN equals itself.
        return repr(element) if isinstance(element, float) else element and self.size(element)

    def by_contents(self, value: Value) -> ValueNumber | None:
        """The number of a tensor whose elements are all known, however it was computed."""
        elements = self.elements(value)
        if elements is None or not isinstance(value, Tensor):
            return None
        is_random = bool(self._random) and self.is_random(sizes_in(value))
        return self.table.number("contents", value.dtype, value.dims, tuple(elements), is_random=is_random)

    def as_view(self, value: Value, source: Value, of: ValueNumber, views: Views) -> ValueNumber | None:
        """The number of a value that has the elements of `source` in their order, whatever reshaped them."""
        shape = self.shape(value)
        if shape is None:
            return None
        base, original = views.get(of) or (of, self.shape(source))
        if original is not None and self.table.are_equal(shape, original):
            return base
        number = self.table.shaped("view", base, shape, is_random=self.is_random(sizes_in(value)))
        views[number] = base, original
        return number

    def keeps_shape(self, value: Value, source: Value) -> bool:
        new, old = self.shape(value), self.shape(source)
        return new is not None and old is not None and self.table.are_equal(new, old)


def _positions(value: Value) -> Iterator[tuple[Hashable, Size]]:
    """The sizes that a value has in every run. The dims of a sequence's items are none, since it may be empty."""
    found: list[tuple[Hashable, object]] = []
    if isinstance(value, Tensor):
        found += [(("dim", axis), dim) for axis, dim in enumerate(value.dims or ())]
        found += [(("element", i), element) for i, element in enumerate(value.content or ())]
    elif isinstance(value, Seq):
        found.append(("length", value.length))
    return ((position, size) for position, size in found if isinstance(size, int | Dim))
