"""Cuts a model down to the few nodes that show a fault. It works on the graph, so on a model of any strategy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import TypeVar

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.sizes import choose_sizes
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx.edit.editor import Editor
from shapeutils.onnx.edit.journal import refill
from shapeutils.onnx.inference import analyze
from shapeutils.onnx.walk import all_graphs, all_nodes, subgraphs
from shapeutils.symbolic import Dim
from shapeutils.types import TensorType

T = TypeVar("T")
_MOST_TRIES = 250


def shrunk(model: ModelProto, fault: T, find: Callable[[ModelProto], T | None]) -> tuple[ModelProto, T]:
    """The smallest valid model that was found for which `find` gives a fault, and that fault."""
    tried: set[bytes] = set()
    while True:
        for smaller in sorted(_smaller(model), key=_size):
            key = smaller.SerializeToString()
            if key in tried or len(tried) == _MOST_TRIES or not is_valid(smaller):
                continue
            tried.add(key)
            if (found := find(smaller)) is not None:
                model, fault = smaller, found
                break
        else:
            return model, fault


def is_valid(model: ModelProto) -> bool:
    """Whether a pass may be expected to take the model."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _size(model: ModelProto) -> tuple[int, int, int]:
    ops = [node.op_type for node in all_nodes(model.graph.node)]
    return len(ops), len(model.graph.output), -ops.count("Identity")


def _smaller(model: ModelProto) -> list[ModelProto]:
    edits = _Edits(model)
    with suppress(ShapeError):
        edits.try_all(analyze(model))
    return [edited for edited in edits.results if edited.graph.node and _size(edited) < _size(model)]


class _Edits:
    """Collects copies of a model, each with one edit and without the nodes that the edit left unread."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self.results: list[ModelProto] = []

    @contextmanager
    def _copy(self) -> Iterator[ModelProto]:
        copy = deepcopy(self._model)
        with suppress(ModelError):  # the editor refuses an edit that would break the model
            yield copy
            editor, graph = Editor(copy), copy.graph
            editor.remove_unused()
            unread = {info.name for info in graph.input if not editor.consumers(info.name)}
            unread -= {info.name for nested in all_graphs(graph) for info in nested.graph.output}
            refill(graph.input, [info for info in graph.input if info.name not in unread])
            refill(graph.initializer, [tensor for tensor in graph.initializer if tensor.name not in unread])
            del graph.value_info[:]
            self.results.append(copy)

    def try_all(self, analysis: Analysis) -> None:
        for position in range(len(self._model.graph.output)):
            with self._copy() as copy:
                del copy.graph.output[position]
        sizes = choose_sizes(analysis, {})
        for node in self._model.graph.node:
            for nested in subgraphs(node):
                self._lift(nested.graph, analysis, sizes)
        for node in all_nodes(self._model.graph.node):
            self._bypass(node, analysis)
            for name in node.output:
                if _ranked(analysis, name) is None:
                    continue
                with self._copy() as copy:
                    self._replace_value(copy.graph, node, name, analysis, sizes)
                if any(name in outer.output for outer in self._model.graph.node):
                    with self._copy() as copy:
                        del copy.graph.output[:]
                        copy.graph.output.append(_output(name, analysis))

    def _lift(self, body: GraphProto, analysis: Analysis, sizes: dict[str, int]) -> None:
        """Makes a subgraph's inputs and outputs those of the model."""
        if all(_ranked(analysis, info.name) for info in (*body.input, *body.output)):
            with self._copy() as copy:
                del copy.graph.output[:]
                copy.graph.output.extend(_output(info.name, analysis) for info in body.output)
                copy.graph.input.extend(_input(info.name, analysis, sizes) for info in body.input)
                copy.graph.node.extend(body.node)
                copy.graph.initializer.extend(body.initializer)

    def _bypass(self, node: NodeProto, analysis: Analysis) -> None:
        """Puts one of its operands in the place of a node, or one of its branches in the place of an If."""
        for branch in ("then_branch", "else_branch") if node.op_type == "If" else ():
            with self._copy() as copy:
                Editor(copy).inline_branch(node, branch)
        result = _ranked(analysis, node.output[0])
        for name in dict.fromkeys(node.input) if result and len(node.output) == 1 else ():
            if _ranked(analysis, name) == result:
                with self._copy() as copy:
                    Editor(copy).replace_uses(node.output[0], name)

    @staticmethod
    def _replace_value(
        graph: GraphProto, node: NodeProto, name: str, analysis: Analysis, sizes: dict[str, int]
    ) -> None:
        """Makes it a constant if its contents are known at these sizes, and else an input."""
        new = f"{name}_given"
        for reader in all_nodes(graph.node):
            reader.input[:] = [new if read == name else read for read in reader.input]
        shape, contents = analysis.shape(name) or (), analysis.contents(name)
        numbers = [item.evaluate(sizes) if isinstance(item, Dim) else item for item in contents or [None]]
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            graph.initializer.add().CopyFrom(node.attribute[0].t)
            graph.initializer[-1].name = new
        elif all(isinstance(number, int | float) for number in (*numbers, *shape)):
            array = np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(analysis.dtype(name)))
            graph.initializer.append(numpy_helper.from_array(array.reshape([int(str(dim)) for dim in shape]), new))
        else:
            graph.input.append(_input(name, analysis, sizes))
            graph.input[-1].name = new


def _ranked(analysis: Analysis, name: str) -> tuple[int, int] | None:
    """The dtype and the rank of a tensor, if both are known."""
    type_ = analysis.get(name)
    if not isinstance(type_, TensorType) or type_.shape is None or not type_.dtype:
        return None
    return type_.dtype, len(type_.shape)


def _input(name: str, analysis: Analysis, sizes: dict[str, int]) -> ValueInfoProto:
    """A dim of the inputs keeps its name, and a formula gets a new one."""
    shape = analysis.shape(name) or ()
    dims = [
        dim if isinstance(dim, int) else str(dim) if str(dim) in sizes else f"{name}_dim{shape.index(dim)}"
        for dim in shape
    ]
    return helper.make_tensor_value_info(name, analysis.dtype(name), dims)


def _output(name: str, analysis: Analysis) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, analysis.dtype(name), [None] * len(analysis.shape(name) or ()))
