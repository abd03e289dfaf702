"""Turns the engine's values into final types.

A fact learned at a late node holds for every value of a run that succeeds, so all dims are simplified once more. The
made-up symbols that are left are then numbered afresh, which keeps their names the same when a model is inferred again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count

from shapeutils.engine.scope import Scope
from shapeutils.symbolic import Dim, Size, symbol
from shapeutils.symbolic.errors import FormulaTooLarge
from shapeutils.symbolic.names import is_placeholder, is_plain
from shapeutils.types import TensorType, ValueType
from shapeutils.values.joins import without_content
from shapeutils.values.model import Opt, Ratio, Seq, Tensor, Value, map_sizes, sizes_in, to_type


class FinalTypes:
    def __init__(
        self, root: Scope, declared_outputs: Mapping[str, Value], annotated: Sequence[tuple[Value, Value]] = ()
    ) -> None:
        self._root = root
        self._symbols = root.context.symbols
        self.facts = root.context.facts
        """What holds in every successful run."""
        self._types: dict[object, ValueType] = {}
        self._declared_outputs, self._annotated = declared_outputs, annotated

    def type_of(self, value: Value) -> ValueType:
        key = value[:2] if type(value) is Tensor and not value.sparse else value
        found = self._types.get(key)
        if found is None:
            found = self._types[key] = to_type(map_sizes(_bare(value), self.size))
        return found

    def size(self, size: Size) -> Size | None:
        """None for a size that mentions elements of tensors, which no type may."""
        simple = self.simplified(size)
        if isinstance(simple, int):
            return simple
        return self.renamed(simple) if self._symbols.elements.isdisjoint(simple.names) else None

    def simplified(self, size: Size) -> Size:
        """By all the facts, in the engine's own names. It stays as it is where that would make it too large."""
        try:
            return self.facts.simplify(size)
        except FormulaTooLarge:
            return size

    def renamed(self, size: Size) -> Size:
        return size.evaluate(self._renames) if self._renames and isinstance(size, Dim) else size

    def element(self, element: Size) -> Size | None:
        """An integer element, in public names. None for data that stands in one place alone, and so says nothing."""
        simple = self.simplified(element)
        if isinstance(simple, int):
            return simple
        if self._is_lone(simple):
            return None
        if self._symbols.elements.isdisjoint(simple.names):
            return self.renamed(simple)
        elements = {old: symbol(self.element_names[old]) for old in simple.names & self._symbols.elements}
        return simple.evaluate(self._renames | elements)

    def _is_lone(self, element: Dim) -> bool:
        return element.name in self._symbols.elements and self._occurrences[element] <= 1

    @cached_property
    def _occurrences(self) -> Counter[Dim]:
        """How often each formula stands in the contents of a tensor."""
        values = [s.values.get(name) for _, s in self._root.walk() for name in (*s.graph.inputs, *s.producers)]
        return Counter(chain.from_iterable(map(formulas_in_contents, values)))

    @cached_property
    def _in_contents(self) -> list[str]:
        """The made-up symbols that contents show, the oldest first."""
        simple = [self.simplified(size) for size in self._occurrences]
        shown = {name for size in simple if isinstance(size, Dim) and not self._is_lone(size) for name in size.names}
        return [name for name in self._symbols.origins if name in shown]

    @cached_property
    def element_names(self) -> dict[str, str]:
        """The final name of each symbol for an element of a tensor that contents show."""
        if not self._symbols.elements:
            return {}
        taken = {*self._symbols.taken, *self._size_names.values()}
        numbered = (name for n in count() if (name := f"value_{n}") not in taken)
        return {name: next(numbered) for name in self._in_contents if name in self._symbols.elements}

    @cached_property
    def content_names(self) -> dict[str, str]:
        """The final name of each made-up symbol that contents mention, and no type does."""
        if len(self._symbols.origins) == len(self.names):
            return {}
        final = self._size_names | self.element_names
        return {name: final[name] for name in self._in_contents if name not in self.names}

    def internal_name(self, name: str) -> str | None:
        """The engine's name for the made-up symbol that has this final one."""
        return self._internal_names.get(name)

    @cached_property
    def _internal_names(self) -> dict[str, str]:
        return {new: old for old, new in (self._size_names | self.element_names).items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """The final name of each made-up symbol that some type mentions."""
        return {name: self._size_names[name] for name in self._in_types}

    @cached_property
    def _in_types(self) -> list[str]:
        if len(self._symbols.origins) == len(self._symbols.elements):
            return []
        # Most values are the very same object as another, which is quicker to see than that they are equal.
        values = {id(value): value for _, scope in self._root.walk() for value in scope.values.values()}.values()
        shapes = {value.dims or () if type(value) is Tensor else (*sizes_in(_bare(value)),) for value in values}
        sizes = [self.simplified(dim) for dim in {*chain.from_iterable(shapes)} if isinstance(dim, Dim)]
        used = {name for size in sizes if isinstance(size, Dim) for name in size.names}
        return [name for name, origin in self._symbols.origins.items() if origin.is_size and name in used]

    @cached_property
    def _size_names(self) -> dict[str, str]:
        """The final name of every made-up size, since contents or an assumption may mention one that no type does."""
        root, declared = self._root, self._declared_outputs
        if not (made_up := [name for name, origin in self._symbols.origins.items() if origin.is_size]):
            return {}
        taken = {*self._symbols.taken, *_kept_names(root, declared)}
        outputs = [(root.values[name], value) for name, value in declared.items() if name in root.values]
        wished = self._names_from_file([*outputs, *self._annotated], taken)
        numbered = (name for n in count() if (name := f"unk_{n}") not in taken)
        names = {name: wished.get(name) or next(numbered) for name in self._in_types}
        return names | {name: next(numbered) for name in made_up if name not in names}

    @cached_property
    def _renames(self) -> dict[str, Size]:
        return {old: symbol(new) for old, new in self._size_names.items() if old != new}

    def _names_from_file(self, pairs: Iterable[tuple[Value, Value]], taken: set[str]) -> dict[str, str]:
        """A made-up symbol gets the first name that the file gives it and that is not `taken`, which it then is."""
        wished: dict[str, str] = {}
        for value, declared in pairs:
            while not isinstance(value, Tensor) and not isinstance(declared, Tensor):
                value, declared = value.element, declared.element
            if isinstance(value, Tensor) and isinstance(declared, Tensor) and value.dims and declared.dims:
                for dim, wish in zip(value.dims, declared.dims) if value.rank == declared.rank else ():
                    old, new = (getattr(d, "name", None) for d in (dim and self.simplified(dim), wish))
                    free = new and new not in taken and is_plain(new) and not is_placeholder(new)
                    if free and old and new and old in self._symbols.origins and old not in wished:
                        wished[old] = new
                        taken.add(new)
        return wished


def formulas_in_contents(value: Value | None) -> Iterator[Dim]:
    """Each formula among the elements, and each symbol inside one."""
    for element in getattr(value, "content", None) or ():
        size = element.numerator if isinstance(element, Ratio) and element.is_whole and element.is_certain else element
        if isinstance(size, Dim):
            yield size
            yield from map(symbol, size.names - {size.name})


def _kept_names(root: Scope, declared_outputs: Mapping[str, Value]) -> Iterable[str]:
    """The dim names on the outputs whose declaration stays."""
    for output, declared in declared_outputs.items():
        if output not in root.values or is_unranked(to_type(root.values[output])):
            yield from (name for dim in sizes_in(declared) for name in dim.names)


def is_unranked(type_: ValueType) -> bool:
    return isinstance(type_, TensorType) and (type_.shape is None or not type_.dtype)


def _bare(value: Value) -> Value:
    if isinstance(value, Opt):
        return Opt(_bare(value.element))
    return Seq(_bare(value.element), value.length) if isinstance(value, Seq) else without_content(value)
