"""Gives each input dim a name of its own while a model is folded.

No runtime checks that two dims with one name are equal, and exporters often give one name to dims that are not. So
folding takes two dims for equal only where a node demands it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count

from onnx import ModelProto, TensorShapeProto, TypeProto

from shapeutils import Analysis, Constraint, Dim, Editor, ShapeError, analyze
from shapeutils.passes._models import inputs_alone


def input_sizes(analysis: Analysis) -> set[str]:
    shapes = [getattr(type_, "shape", None) or () for type_ in analysis.inputs.values()]
    return {name for shape in shapes for dim in shape if isinstance(dim, Dim) for name in dim.names}


class DimNames:
    """Renames the dims in the model's inputs, until `restore` is called."""

    def __init__(self, model: ModelProto) -> None:
        self._graph = model.graph
        self._before, self._declared = inputs_alone(model), {info.name: _copy(info.type) for info in model.graph.input}
        names = input_sizes(analyze(self._before))
        self._copies: dict[str, list[str]] = {}
        taken = {*names, *[dim.dim_param for info in model.graph.value_info for dim in dims_in(info.type)]}
        for info in model.graph.input:
            for dim in dims_in(info.type):
                if "sequence_type" in (
                    info.type.WhichOneof("value"),
                    info.type.optional_type.elem_type.WhichOneof("value"),
                ):
                    dim.ClearField("dim_param")  # or it would tie the items to each other
                elif (name := dim.dim_param) in names:
                    copies = self._copies.setdefault(name, [])
                    fresh = (new for n in count(len(copies) + 1) if (new := f"{name}_{n}") not in taken)
                    dim.dim_param = next(fresh) if copies else name
                    copies.append(dim.dim_param)
                    taken.add(dim.dim_param)
        self._as_declared: dict[Constraint, list[Constraint] | None] = {}
        self._after = inputs_alone(model)
        self._originals = {copy: name for name, copies in self._copies.items() for copy in copies[1:]}
        """For each new name, the one that it stands for."""

    def spread(self, facts: Iterable[str]) -> list[str]:
        """What the caller says of a name holds for each dim that has it."""
        spread, left = list[str](), input_sizes(analyze(self._after))
        for fact in analyze(self._before, assume=facts).given:
            copies = {name: self._copies.get(name, [name]) for name in fact.names}
            for n in range(max(map(len, copies.values()), default=0)) if fact.names <= left else ():
                renamed = {name: own[n % len(own)] for name, own in copies.items()}
                spread += map(str, _renamed(self._before, fact, renamed))
        return spread

    def namesakes(self, names: Iterable[str]) -> set[str]:
        """The present names of the dims that are declared with these."""
        return {copy for name in names for copy in self._copies.get(name, [name])}

    def as_declared(self, assumption: Constraint) -> list[Constraint] | None:
        """An assumption in the model's own names. None if it cannot be said in them."""
        if self._originals.keys().isdisjoint(assumption.names):
            return [assumption]
        if assumption not in self._as_declared:  # each round asks again
            self._as_declared[assumption] = None
            with suppress(ShapeError):
                self._as_declared[assumption] = _renamed(self._after, assumption, self._originals)
        return self._as_declared[assumption]

    def pin(self, analysis: Analysis, spared: Collection[str]) -> bool:
        """Declares each input dim that can have only one size, and no spared name. Returns whether there was one."""
        is_changed = False
        for info in self._graph.input:
            dims = info.type.tensor_type.shape.dim
            if dims and info.name in analysis.inputs and info.name not in analysis.defaults:
                named = getattr(analysis.inputs[info.name], "shape", None) or ()
                for axis, (old, new) in enumerate(zip(named, analysis.shape(info.name) or ())):
                    if (
                        isinstance(old, Dim)
                        and isinstance(new, int)
                        and self._originals.get(str(old.name), old.name) not in spared
                    ):
                        dims[axis].dim_value = self._declared[info.name].tensor_type.shape.dim[axis].dim_value = new
                        is_changed = True
        return is_changed

    def withhold_numbers(self, editor: Editor, untied: Analysis) -> None:
        """Erases each annotated integer, such as `seq - seq`, that holds only if the dims of one name are equal.

        The runtime would put it in the place of a Shape.
        """
        for graph in editor.graph.walk() if self._originals else ():
            inputs = graph.proto.input if graph.owner else ()
            for info in (*inputs, *graph.proto.value_info, *graph.proto.output):
                shape = getattr(untied.get(info.name), "shape", None) or ()
                for dim, size in zip(info.type.tensor_type.shape.dim, shape):
                    if isinstance(size, Dim):
                        dim.ClearField("dim_value")

    def restore(self) -> None:
        for info in self._graph.input:
            if info.name in self._declared:
                info.type.CopyFrom(self._declared[info.name])


def _renamed(inputs: ModelProto, fact: Constraint, names: Mapping[str, str]) -> list[Constraint]:
    given = analyze(inputs, sizes=names, assume=[str(fact)]).given
    return [replace(each, node=fact.node, op=fact.op) for each in given]


def _copy(type_: TypeProto) -> TypeProto:
    return TypeProto.FromString(type_.SerializeToString())


def dims_in(type_: TypeProto) -> Iterator[TensorShapeProto.Dimension]:
    if (kind := type_.WhichOneof("value")) in ("sequence_type", "optional_type"):
        yield from dims_in(getattr(type_, str(kind)).elem_type)
    elif kind in ("tensor_type", "sparse_tensor_type"):
        yield from getattr(type_, str(kind)).shape.dim
