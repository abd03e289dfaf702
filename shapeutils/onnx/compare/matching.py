"""Which input or output of one model stands for which of the other."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from onnx import ModelProto

from shapeutils.analysis.result import Result
from shapeutils.onnx.compare.side import Demand
from shapeutils.onnx.compare.value_table import taken_names
from shapeutils.onnx.inference import read_inputs
from shapeutils.options import Options
from shapeutils.symbolic import Dim, Size, equal, symbol
from shapeutils.types import MapType, TensorType, ValueType, innermost
from shapeutils.values.model import to_type

Loaded: TypeAlias = tuple[ModelProto, Path | None]
"""A model, and the folder of its external data."""


def pairs(before: Collection[str], after: Collection[str]) -> list[tuple[str | None, str | None]]:
    """By name; what is left pairs up in order if it is as much on both sides."""
    old, new = [name for name in before if name not in after], [name for name in after if name not in before]
    renamed = dict(zip(old, new)) if len(old) == len(new) else {}
    matched = [(name, name if name in after else renamed.get(name)) for name in before]
    return [*matched, *[(None, name) for name in new if not renamed]]


def kind(type_: ValueType) -> tuple[object, ...]:
    """A type without its sizes."""
    if isinstance(type_, TensorType):
        return type_.dtype, type_.sparse
    return ("map", type_.key, kind(type_.value)) if isinstance(type_, MapType) else (type(type_), kind(type_.element))


class InputMatch:
    """Pairs the inputs, so that `after` is inferred on what `before` is fed."""

    def __init__(self, old: ModelProto, before: Result, new: ModelProto, options: Options) -> None:
        self._before = before
        fixed = options.get("values") or {}
        new_shapes = {tensor.name: tensor.dims[:] for tensor in new.graph.initializer}
        read = partial(
            read_inputs,
            new.graph.input,
            new_shapes,
            new.ir_version,
            constant_defaults=options.get("constant_defaults", False),
        )
        declared, defaults = read()
        optional = before.defaults | defaults
        self.may_omit_defaults = bool(optional) and optional.isdisjoint([*fixed, *(options.get("inputs") or ())])
        """Whether some inputs have a default, and the options say nothing of those."""
        old_tensors = {tensor.name: tensor for tensor in old.graph.initializer}
        self.changes_a_default = any(t.name in defaults and t != old_tensors.get(t.name) for t in new.graph.initializer)
        # Neither an input with a default nor one that `values` let a pass remove is taken to have been renamed.
        both = before.inputs.keys() & declared.inputs.keys()
        matched = pairs(
            {name: None for name in before.inputs if name in both or not (name in before.defaults or name in fixed)},
            {name: None for name in declared.inputs if name in both or name not in defaults},
        )
        self.old_names = {now: was for was, now in matched if was is not None and now is not None}
        """For each input of `after`, its counterpart."""
        self.demands = [Demand(f"the input {now!r} is new", ()) for was, now in matched if was is None]
        """What the declarations of `after` demand."""
        self.options: Options = {**options, "sizes": None, "assume": ()}
        """For `after`, whose dims get the sizes and names of those of `before`."""
        self.options["inputs"] = shapes = self._renamed(options.get("inputs") or {})
        self.options["values"] = self._renamed(fixed)
        if shapes:
            declared, _ = read(inputs=shapes)
        self._sizes: dict[str, Size] = {}
        old_shapes = {tensor.name: tensor.dims[:] for tensor in old.graph.initializer}
        for now, was in self.old_names.items():
            # A run may feed neither default, and if their shapes differ no size of one is a size of the other.
            if was in fixed or was not in before.defaults or old_shapes.get(was) == new_shapes.get(now):
                self.demands += self._match(now, before.inputs[was], to_type(declared.inputs[now]))
            if was in before.defaults and was not in fixed and now not in defaults:
                self.demands.append(Demand(f"the input {now!r} has lost its default", ()))
        self._name_the_rest(declared.names)

    def _renamed(self, by_input: Mapping[str, Any]) -> dict[str, Any]:
        return {now: by_input[was] for now, was in self.old_names.items() if was in by_input}

    def _match(self, name: str, was: ValueType, now: ValueType) -> Iterator[Demand]:
        changed = f"the input {name!r}, which was {was} and is now {now},"
        old, new = innermost(was).shape, innermost(now).shape
        if kind(was) != kind(now) or (old is not None and new is not None and len(old) != len(new)):
            yield Demand(f"the input {name!r} is now {now}, not {was}", ())
        elif new is not None and (old is None or any(a is None and b is not None for a, b in zip(old, new))):
            yield Demand(f"the input {name!r} is now {now}, not {was}", (), by_data=True)
        else:
            for a, b in zip(old or (), new or ()):
                if a is not None and isinstance(b, Dim) and b.name is not None:
                    b = self._sizes.setdefault(b.name, a)
                if a is not None and b is not None and a != b:
                    yield Demand(changed, (equal(a, b),))

    def _name_the_rest(self, names: list[str]) -> None:
        """A dim with no counterpart must not pass for a size of `before` that happens to have its name."""
        before = self._before
        taken = taken_names(before)
        for name in names:
            fresh = name
            while name not in self._sizes and (fresh in taken or (fresh != name and fresh in names)):
                fresh += "_after"
            self._sizes.setdefault(name, symbol(fresh))
        self.options["sizes"] = {name: size for name, size in self._sizes.items() if size != symbol(name)}
        shared = {size.name for size in self._sizes.values() if isinstance(size, Dim)}
        self.options["assume"] = [str(fact) for fact in before.start.given if fact.names and fact.names <= shared]
