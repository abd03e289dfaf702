"""Replaces the formulas in a model's types by names, for tools that cannot parse ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from onnx import ModelProto, TensorShapeProto, ValueInfoProto

from shapeutils.onnx.annotations.spelling import meaning
from shapeutils.onnx.annotations.update import declared_dims
from shapeutils.onnx.read.protos import text
from shapeutils.onnx.walk import all_graphs, graphs_in
from shapeutils.symbolic.names import is_placeholder


def replace_formulas(model: ModelProto) -> None:
    """Leaves only integers, the dims of the inputs and names such as `unk__3`. Equal sizes share a name."""
    kept = {text(dim.dim_param) for dim in _named_dims(model.graph.input)}
    fresh = (name for n in count() if (name := f"unk__{n}") not in kept)
    names: defaultdict[object, str] = defaultdict(fresh.__next__)
    for dim in _named_dims(_all_but_the_inputs(model)):
        if is_placeholder(old := text(dim.dim_param)):
            dim.ClearField("dim_param")
        elif old not in kept:
            dim.dim_param = names[meaning(old)]


def _all_but_the_inputs(model: ModelProto) -> Iterator[ValueInfoProto]:
    graphs = [
        *all_graphs(model.graph),
        *[nested for function in model.functions for nested in graphs_in(function.node)],
    ]
    for _, graph, owner in graphs:
        yield from (*graph.output, *graph.value_info, *(() if owner is None else graph.input))
    for function in model.functions:
        yield from getattr(function, "value_info", ())  # since onnx 1.16


def _named_dims(infos: Iterable[ValueInfoProto]) -> Iterator[TensorShapeProto.Dimension]:
    return (dim for info in infos for dim in declared_dims(info.type) if dim.HasField("dim_param"))
