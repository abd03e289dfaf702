"""Brings what a rule returned into the form that every other rule may count on."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from math import prod
from typing import Any

from shapeutils.context import Context, PartialShape, require, unknown, unknown_element
from shapeutils.geometry.axes import MAX_RANK
from shapeutils.symbolic import Condition, Dim, Size, at_least, equal
from shapeutils.symbolic.dim import is_plain_form, weight
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge
from shapeutils.types import DType
from shapeutils.values.arithmetic import INT_RANGES, truth
from shapeutils.values.contents import small
from shapeutils.values.model import (
    INDEX_DTYPES,
    MAX_CONTAINERS,
    MAX_CONTENT,
    UNKNOWN,
    Content,
    Opt,
    Seq,
    Tensor,
    Value,
    make,
    map_element,
    map_sizes,
)

MAX_FORMULA = 64
"""The most symbols and operations in a dim. A longer formula gives way to a symbol with its bounds."""
MAX_DATA_ELEMENTS = 8
"""An integer tensor this small gets a symbol for each unknown element, so that all its uses agree."""
_ALIASES_REVISITED = 32
_MAX_KEPT = 128
_SMALL = frozenset(range(9))
_INT64_MAX = 2**63 - 1
_CONSTANT = frozenset({int, float})


class Normalizer:
    """A normalized tensor has simplified dims, none of them None or negative, and no unknown integer elements.

    It also holds the caches that last as long as the facts of its context stay the same.
    """

    follows_data = True
    """Whether unknown integer elements get symbols, which are tied to the dims that they become."""

    def __init__(self, context: Context, aliases: dict[Dim, Size] | None = None) -> None:
        self._context = context
        self.aliases = aliases or {}
        """The made-up symbol that stands for each formula that is too long."""
        self._version = context.facts.version
        self._fresh: dict[Value, Value] = {}
        self.current: set[Value | None] = set()
        """Values that `refresh` would leave as they are."""
        self._checked: set[Any] = set(_SMALL)
        self.memo: dict[tuple[Any, ...], Sequence[Value]] = {}
        self.made_up: dict[tuple[Any, ...], Sequence[Value]] = {}
        self.declared: dict[Dim, Size] = {}
        """The symbols for the names that a file gives to the dims of operators with no rule."""

    def within(self, context: Context) -> Normalizer:
        return self if context is self._context else Normalizer(context, dict(self.aliases))

    def copy(self, context: Context) -> Normalizer:
        other = Normalizer(context, dict(self.aliases))
        other.made_up, other.declared = dict(self.made_up), dict(self.declared)
        return other

    def forget_if_stale(self) -> None:
        if self._version != self._context.facts.version:
            self._version = self._context.facts.version
            self.memo.clear()
            self._fresh.clear()
            self.current.clear()
            # Most facts are lower bounds, which change no plain formula.
            kept = self._checked if len(self._checked) < _MAX_KEPT else _SMALL
            simplify = self._context.facts.simplify
            self._checked = {
                size for size in kept if isinstance(size, int) or (is_plain_form(size) and simplify(size) is size)
            }

    def refresh(self, value: Value) -> Value:
        """A value from earlier, with what has been learned since."""
        if value in self.current:
            return value
        found = self._fresh.get(value)
        if found is None:
            is_normal = type(value) is Tensor and self._is_normal(value)
            found = value if is_normal else map_sizes(value, self._context.facts.simplify)
            if found is value:
                self.current.add(value)
            else:
                self._fresh[value] = found
        return found

    def _is_normal(self, value: Tensor) -> bool:
        """A quick look, which says yes to most tensors: all their sizes have been met since the last new fact."""
        dtype, dims, content, _, span = value
        if dims is None or span is not None or not self._checked.issuperset(dims) or len(dims) > MAX_RANK:
            return False
        if content is None:
            return dtype not in INDEX_DTYPES or not self.follows_data or small(dims) is None
        known = self._checked.issuperset(content) or _CONSTANT.issuperset(map(type, content))
        if dims == (len(content),):
            return known and len(content) <= MAX_CONTENT
        return known and (shape := small(dims)) is not None and len(content) == prod(shape)

    def outputs(self, results: Sequence[Value], count: int) -> Sequence[Value]:
        if count == 1 and results:
            return (self.value(results[0]),)
        return [self.value(result) for result in results[:count]] + [UNKNOWN] * (count - len(results))

    def value(self, value: Value) -> Value:
        """The value as a rule would get it, with a symbol for each open dim."""
        if type(value) is not Tensor:
            return self._container(value)
        if self._version != self._context.facts.version:
            self.forget_if_stale()
        if self._is_normal(value):
            self.current.add(value)
            return value
        dtype, dims, content, sparse, span = value
        if dims is None:
            return value if content is span is None else Tensor(dtype, None, None, sparse)
        if len(dims) > MAX_RANK:
            raise FormulaTooLarge(f"a rank of {len(dims)} is above the limit of {MAX_RANK}")
        dims = tuple([dim if dim in self._checked else self.size(dim) for dim in dims])
        if content is not None or dtype in INDEX_DTYPES:
            content = self._content(dtype, dims, content)
        if span is not None and (content is not None or max(map(weight, span)) > MAX_FORMULA):
            span = None
        return make(Tensor, (dtype, dims, content, sparse, span))  # type: ignore[no-any-return]

    def _container(self, value: Value) -> Value:
        if _nesting(value) > MAX_CONTAINERS:
            raise FormulaTooLarge(f"its type is nested more than {MAX_CONTAINERS} deep")
        if isinstance(value, Opt):
            return Opt(self.value(value.element), value.present) if value.present else self._loose(value)
        if not isinstance(value, Seq):
            return self._loose(value)
        length = unknown_element(None, 0) if value.length is None else self._context.facts.simplify(value.length)
        items = value.items
        if items:  # items of items would multiply with each level
            items = tuple(map(self.value, items)) if all([type(item) is Tensor for item in items]) else None
        return Seq(self._loose(value.element), length, items, value.chunks)

    def _loose(self, value: Value) -> Value:
        """A type that need not describe any real tensor, so nothing is learned from it."""
        elements, simplify = self._context.symbols.elements, self._context.facts.simplify
        return map_sizes(value, lambda dim: simplify(dim) if elements.isdisjoint(dim.names) else None)

    def size(self, dim: Size | None) -> Size:
        """A dim as it may stand in a shape."""
        if dim is None:
            return unknown(None)
        facts = self._context.facts
        size = dim if type(dim) is int else facts.simplify(dim)
        if isinstance(size, int):
            if not 0 <= size <= _INT64_MAX:
                raise Contradiction(f"an output dim would be {size}")
        elif weight(size) > MAX_FORMULA or not self._context.symbols.elements.isdisjoint(size.names):
            return self._alias(size)
        elif facts.low(size) < 0:
            require(at_least(size, 0), f"an output dim would be {size}, which is negative")
            return facts.simplify(size)
        if size == dim:
            self._checked.add(size)
        return size

    def formula_of(self, size: Size) -> Size:
        """The formula that a symbol was made up for; any other size as it is."""
        simplify = self._context.facts.simplify
        return next((formula for formula, alias in self.aliases.items() if simplify(alias) == size), size)

    def _alias(self, size: Dim) -> Size:
        """A symbol for a size whose formula is too long, or mentions elements of tensors."""
        facts = self._context.facts
        if size not in self.aliases:
            most = facts.high(size)
            alias = self.aliases[size] = unknown(size.names, int(max(facts.low(size), 0)), most)
            if not self.follows_data:
                return alias
            if weight(size) <= MAX_FORMULA:
                facts.learn(equal(alias, size))
            # If an element has now become a size, an earlier alias may be a formula over that.
            if size.name is not None:
                for earlier, other in list(islice(reversed(self.aliases.items()), _ALIASES_REVISITED)):
                    if size.name in earlier.names and weight(earlier) <= MAX_FORMULA:
                        facts.learn(equal(other, earlier.evaluate({size.name: alias})))
        return facts.simplify(self.aliases[size])

    def _content(self, dtype: int, dims: PartialShape, content: Content | None) -> Content | None:
        shape = small(dims)
        if shape is None:
            return None
        count = prod(shape)
        if content is None or len(content) != count:
            if dtype not in INDEX_DTYPES or count > MAX_DATA_ELEMENTS or not self.follows_data:
                return None
            content = (None,) * count
        checked = self._checked
        elements = [e if type(e) is int or e in checked else map_element(e, self._short) for e in content]
        if dtype in INDEX_DTYPES:
            # A bound of 2**63 would help no proof, but one of 2**31 shows that a cast to int32 loses nothing.
            bounds = INT_RANGES[dtype] if dtype == DType.INT32 else ()
            return tuple([unknown_element(None, *bounds) if element is None else element for element in elements])
        if all(element is None for element in elements):
            return None
        return tuple([truth(element) if isinstance(element, Condition) else element for element in elements])

    def _short(self, dim: Dim) -> Size | None:
        size = self._context.facts.simplify(dim)
        return size if weight(size) <= MAX_FORMULA else None


def _nesting(value: Value) -> int:
    return 0 if isinstance(value, Tensor) else 1 + _nesting(value.element)
