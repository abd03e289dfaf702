"""Running a model so that every value shows its dtype and shape."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto, TypeProto, helper

from shapeutils.checking.checker import Execution
from shapeutils.checking.elements import ContentsByGraph
from shapeutils.checking.observed import Observed, without_shapes
from shapeutils.engine.scope import GraphPath
from shapeutils.onnx.read.protos import write_type
from shapeutils.onnx.runtime.graphs import forget_annotations, walk
from shapeutils.onnx.runtime.session import LoadError, Session, is_foreign, parse_type
from shapeutils.onnx.runtime.setup import Setup
from shapeutils.onnx.runtime.trace import Tracer
from shapeutils.onnx.runtime.values import observe
from shapeutils.onnx.walk import STANDARD_DOMAINS
from shapeutils.types import TensorType, ValueType, innermost

_TYPE_ERROR = re.compile(
    r"Type \((.+?)\) of output arg \((.*?)\) of node \((.*?)\) does not match expected type \((.+?)\)\."
)
_SHAPE_OPSET = 21  # for a model that imports no standard operators


class Probe:
    """A session on a copy of a model, without its annotations and with all values exposed.

    `types` tells, for each graph, what its values are thought to be. That decides only how they are looked at.
    The inputs named in `reshaped` take any shape, and the values that `contents` names show their elements.
    """

    def __init__(
        self,
        model: ModelProto,
        folder: Path | None,
        types: Mapping[GraphPath, Mapping[str, ValueType]],
        setup: Setup | None = None,
        reshaped: Collection[str] = (),
        contents: ContentsByGraph | None = None,
    ) -> None:
        self._types, self._reshaped, self._contents = types, reshaped, contents or {}
        self._corrected: dict[tuple[GraphPath, str], ValueType] = {}
        self._needed_types: dict[str, TypeProto] = {}
        while True:
            exposed = self._expose(model)
            try:
                self._session = Session(exposed, folder, setup or Setup())
                break
            except LoadError as error:
                if not (self._correct(exposed, str(error)) or self._restore_dtype(model, str(error))):
                    raise
        real = self._session.types
        self._fetched = [name for name in real if not is_foreign(real[name])] or list(real)

    def run(self, feeds: Mapping[str, Any], seconds: float | None = None) -> Execution:
        """What a run shows. Raises RunError if it fails."""
        results, execution = self._session.run(self._fetched, feeds, seconds), Execution({})
        for name in self._values:
            type_ = self._session.types[name]
            if name in self._shapes:
                execution.values[name] = Observed(type_, (tuple(results[self._shapes[name]].tolist()),))
            else:
                execution.values[name] = observe(results.get(name), type_, name in self._contents.get((), ()))
        for trace in self._traces:
            self._tracer.read(results[trace].tolist(), execution)
        return execution

    def _expose(self, original: ModelProto) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(original)
        graph, graphs = model.graph, list(walk(model.graph))
        for function in model.functions:
            del getattr(function, "value_info", [])[:]  # from onnx 1.16 on
        inner_types = {}
        for path, body, owner in graphs:
            forget_annotations(body, owner)
            if owner is not None:
                inner_types[path] = self._pin_dtypes(body, path)
        for info in graph.input:
            if info.name in self._reshaped:
                _loosen(info.type, self._types[()].get(info.name))

        prefix = _free_prefix([body for _, body, _ in graphs])
        opset = next((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), 0)
        self._values = list(dict.fromkeys(name for node in graph.node for name in node.output if name))
        self._tracer = Tracer(opset, prefix, inner_types, self._contents)
        self._traces = self._tracer.trace_nodes(graph)[0] if inner_types else []
        # onnxruntime cannot hand a dtype that numpy lacks to Python, so the shape is fetched in its place.
        foreign = {name: self._types[()][name] for name in self._values if is_foreign(self._types[()].get(name))}
        self._shapes = {name: self._tracer.shape(graph, name, innermost(foreign[name]).dtype) for name in foreign}
        if foreign and not opset:
            model.opset_import.add(domain="", version=_SHAPE_OPSET)
        if self._values:
            del graph.output[:]
        for name in (*self._values, *self._traces, *self._shapes.values()):
            graph.output.add(name=name, type=self._needed_types.get(name))
        return model

    def _pin_dtypes(self, graph: GraphProto, path: GraphPath) -> dict[str, ValueType]:
        """Declares the dtype of each value of a subgraph, which a trace cannot carry: loading then verifies it."""
        stated, pinned = self._types.get(path, {}), {}
        outputs = {info.name: info for info in graph.output}
        for info in graph.input:
            if info.name in stated and innermost(stated[info.name]).dtype:
                dtype = info.type.tensor_type.elem_type
                pinned[info.name] = TensorType(dtype, None) if dtype else without_shapes(stated[info.name])
        for node in graph.node:
            for name in node.output:
                type_ = self._corrected.get((path, name), stated.get(name))
                if type_ is None or not innermost(type_).dtype:
                    continue
                pinned[name] = without_shapes(type_)
                if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                    pinned[name] = TensorType(node.attribute[0].t.data_type, None)
                else:
                    write_type(pinned[name], (outputs.get(name) or graph.value_info.add(name=name)).type)
        return pinned

    def _restore_dtype(self, model: ModelProto, error: str) -> bool:
        """For a few outputs onnxruntime infers no dtype, and needs the file's."""
        for info in (*model.graph.output, *model.graph.value_info):
            dtype = info.type.tensor_type.elem_type
            if dtype and info.name not in self._needed_types and f"output arg ({info.name}) type inference" in error:
                self._needed_types[info.name] = helper.make_tensor_type_proto(dtype, None)
                return True
        return False

    def _correct(self, exposed: ModelProto, error: str) -> bool:
        """Takes the real dtype of a subgraph's value from onnxruntime's complaint about the pinned one."""
        found = _TYPE_ERROR.search(error)
        if found is None:
            return False
        pinned, name, node_name, real = found.groups()
        for path, graph, _ in list(walk(exposed.graph))[1:]:
            stated = self._types.get(path, {}).get(name)
            if stated is None or (path, name) in self._corrected or without_shapes(stated) != parse_type(pinned):
                continue
            if any(node.name == node_name and name in node.output for node in graph.node):
                self._corrected[path, name] = parse_type(real)
                return True
        return False


def _free_prefix(graphs: list[GraphProto]) -> str:
    """The start of names that the model does not use."""
    names = [item.name for graph in graphs for items in (graph.input, graph.initializer) for item in items]
    text = "\n".join(names + [name for graph in graphs for node in graph.node for name in node.output])
    return next(prefix for number in count() if (prefix := f"probe{number}/") not in text)


def _loosen(proto: TypeProto, stated: ValueType | None) -> None:
    """Keeps the rank alone: at fixed dims, onnxruntime would refuse to load a branch that cannot run at them."""
    if isinstance(stated, TensorType):
        dims = None if stated.shape is None else [None] * len(stated.shape)
        proto.CopyFrom(helper.make_tensor_type_proto(proto.tensor_type.elem_type, dims))
