"""Sets up an analysis: names for the input dims, the caller's overrides and facts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapeutils.algebra import as_shape
from shapeutils.context import Assumption, Context
from shapeutils.engine.findings import Constraint
from shapeutils.engine.fixed_inputs import by_name, fixed_size, with_contents
from shapeutils.engine.input_formulas import determined, equations, following, name_formulas, renamed, stated_formulas
from shapeutils.errors import ShapeError, nearest
from shapeutils.geometry.axes import MAX_RANK
from shapeutils.options import Options, Unpack
from shapeutils.symbolic import Dim, Size, parse_conditions, symbol
from shapeutils.symbolic.errors import Contradiction
from shapeutils.values.model import Opt, Tensor, Value, map_sizes, sizes_in

_NO_WORD = re.compile(r"\W+", re.ASCII)


@dataclass
class Start:
    """The inputs of a graph with every dim named, and the facts given about them."""

    inputs: dict[str, Value]
    names: list[str]
    """The input sizes, in order."""
    given: list[Constraint]
    may_assume: frozenset[Assumption]
    as_declared: frozenset[str] = frozenset()
    """The inputs that got neither an override nor a new name for a dim."""
    trust_annotations: bool = False
    formulas: Mapping[str, Size] = field(default_factory=dict)
    """What the names stand for that the caller gave as formulas. `given` states the same."""

    def as_given(self, name: str) -> Value:
        """An input with its formulas in the place of their names."""
        value = self.inputs[name]
        return map_sizes(value, lambda dim: dim.evaluate(self.formulas)) if self.formulas else value

    def context(self) -> Context:
        context = Context(may_assume=self.may_assume)
        context.symbols.taken.update(self.names)
        for name in self.names:
            context.facts.declare(name, tier=int(name in self.formulas))  # so that its formula replaces it
        for position, fact in enumerate(self.given):
            try:
                context.facts.learn(*fact._options)
            except Contradiction:
                earlier = [str(other) for other in self.given[:position]]
                reason = f"contradicts {' and '.join(earlier)}" if earlier else "cannot hold"
                raise ShapeError(f"the assumed fact {fact} {reason}") from None
        return context


def start(declared: Mapping[str, Value], **options: Unpack[Options]) -> Start:
    """In `declared`, a dim without a name is None. Which inputs have a constant default is for the caller to decide."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}{nearest(name, Options.__annotations__)}")
    inputs = dict(declared)
    overrides = by_name("inputs", options.get("inputs"), "input", inputs)
    for name, shape in overrides.items():
        inputs[name] = with_shape(name, inputs[name], shape)
    formulas = name_formulas(inputs, overrides)
    names = _names_in(inputs.values())
    taken = {*names}
    inputs = {name: _named(name, value, taken) for name, value in inputs.items()}
    names = _names_in(inputs.values()) if len(taken) > len(names) else names
    assume = options.get("assume", ())
    facts = [assume] if isinstance(assume, str) else [*assume]
    formulas, solved = determined(formulas | stated_formulas(facts, names), names)
    fixed = by_name("sizes", options.get("sizes"), "input dim", [*names, *solved])
    sizes = {name: fixed_size(name, size) for name, size in fixed.items()}
    sizes |= following(formulas, sizes)
    inputs = _with_sizes(inputs, sizes)
    filled: dict[str, Size] = {}
    for name, given in by_name("values", options.get("values"), "input", inputs).items():
        inputs[name] = with_contents(name, inputs[name], given, filled)
    inputs = _with_sizes(inputs, filled)
    # A fact may speak of a dim by the name that it had, unless another dim has that name now.
    names = _names_in(inputs.values()) if sizes or filled else names
    gone = {old: _evaluated(size, filled) for old, size in (filled | sizes).items() if old not in names}
    replaced = filled | {old: _evaluated(size, filled) for old, size in sizes.items()}
    linked, formulas = equations(formulas, replaced), renamed(formulas, replaced)
    if linked:
        names = [*dict.fromkeys([*names, *[name for fact in linked for name in sorted(fact.names)]])]
    return Start(
        inputs,
        names,
        [*linked, *[fact for fact in _given(facts, names, gone) if fact not in linked]],
        frozenset(Assumption if options.get("assume_nonempty", True) else [Assumption.SMALL]),
        frozenset([name for name in inputs if inputs[name] is declared[name]]),
        options.get("trust_annotations", False),
        formulas,
    )


def _evaluated(size: Size, sizes: Mapping[str, Size]) -> Size:
    return size.evaluate(sizes) if sizes and isinstance(size, Dim) else size


def _with_sizes(inputs: dict[str, Value], sizes: Mapping[str, Size]) -> dict[str, Value]:
    return {name: map_sizes(x, lambda dim: dim.evaluate(sizes)) for name, x in inputs.items()} if sizes else inputs


def _given(facts: Iterable[str], names: Sequence[str], fixed: Mapping[str, Size]) -> list[Constraint]:
    given = []
    for text in facts:
        for written in parse_conditions(text):
            condition = written._replace(size=_evaluated(written.size, fixed))
            if unknown := sorted(condition.names.difference(names)):
                raise ShapeError(
                    f"the fact {text!r} names {unknown[0]!r}, which is no input dim{nearest(unknown[0], names)}"
                )
            if condition.holds({}) is False:
                raise ShapeError(
                    f"the assumed fact {text!r} cannot hold" + " at the given sizes" * (condition != written)
                )
            if condition.names or condition == written:
                given.append(Constraint((condition,)))
    return given


def _names_in(values: Iterable[Value]) -> list[str]:
    return [*dict.fromkeys([name for value in values for dim in sizes_in(value) for name in sorted(dim.names)])]


def with_shape(name: str, value: Value, shape: Any) -> Value:
    if not isinstance(value, Tensor):
        return value._replace(element=with_shape(name, value.element, shape))
    try:
        dims = as_shape(shape)
    except ShapeError:
        raise ShapeError(f"the shape of {name!r} must be a list of integers, names and None, not {shape!r}") from None
    return value._replace(dims=None if dims is None else tuple(dims))


def _named(name: str, value: Value, taken: set[str]) -> Value:
    """Gives each nameless dim a name of its own. The items of a sequence may differ, so theirs get none."""
    if isinstance(value, Opt):
        return Opt(_named(name, value.element, taken))
    if not isinstance(value, Tensor) or value.dims is None:
        return value
    if len(value.dims) > MAX_RANK:
        raise ShapeError(f"the input {name!r} has rank {len(value.dims)}, above the limit of {MAX_RANK}")
    if any([isinstance(dim, int) and dim >= 2**63 for dim in value.dims]):
        raise ShapeError(f"the input {name!r} has a dim that does not fit 64 bits")
    if None not in value.dims:
        return value
    stem = _NO_WORD.sub("_", name.removesuffix(":0")).strip("_")
    stem = stem if stem[:1].isalpha() else f"input{stem}"
    dims = list(value.dims)
    for axis in [axis for axis, dim in enumerate(dims) if dim is None]:
        fresh = f"{stem}_dim{axis}"
        while fresh in taken:
            fresh += "_"
        taken.add(fresh)
        dims[axis] = symbol(fresh)
    return value._replace(dims=tuple(dims))
