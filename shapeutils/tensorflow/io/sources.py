"""Brings everything that holds a TensorFlow graph to one form."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shapeutils.algebra import as_dim
from shapeutils.errors import ModelError, ShapeError
from shapeutils.extras import import_extra
from shapeutils.file_kinds import kind_of, saved_model_file
from shapeutils.options import InputShapes
from shapeutils.tensorflow.graph.ops import node_of, tensor_name
from shapeutils.tensorflow.graph.protos import constant_dims, from_array, is_tracked, read_shape, static_shape, to_dtype
from shapeutils.tensorflow.io import files
from shapeutils.values.model import UNKNOWN, Opt, Tensor, Value


@dataclass
class Source:
    graph_def: Any
    declared: dict[str, Value] = field(default_factory=dict)
    """The inputs whose type is known better than their nodes tell."""
    captured: dict[str, Value] = field(default_factory=dict)
    """The placeholders that no caller feeds, since they stand for variables and constants."""
    outputs: list[str] | None = None
    """None where a run may fetch anything."""
    effects: list[str] = field(default_factory=list)
    """The nodes that run although no output needs them."""
    bound: dict[str, Any] = field(default_factory=dict)
    """The eager tensor behind each captured placeholder."""
    saved_model: tuple[Path, list[str]] | None = None
    """The folder and tags, if it is a SavedModel."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The input tensor for each name in a signature, such as `serving_default_ids:0` for `ids`."""

    def input_named(self, name: str) -> str:
        """The tensor that a caller means by `x` or `x:0`. An input's own name comes before a signature's."""
        tensor = tensor_name(name)
        return tensor if tensor in self.declared else self.aliases.get(tensor.removesuffix(":0"), tensor)

    def by_input(self, option: Any) -> Any:
        """An option that goes by input, with the names of the tensors for keys."""
        if not isinstance(option, Mapping):
            return option
        spelled: dict[object, object] = {}
        for name in option:
            tensor = self.input_named(name) if isinstance(name, str) else name
            if spelled.setdefault(tensor, name) != name:
                raise ShapeError(f"{spelled[tensor]!r} and {name!r} both name the input {tensor!r}")
        return {tensor: option[name] for tensor, name in spelled.items()}


def load(graph: Any, inputs: InputShapes | None = None) -> Source:
    """A Keras model is traced at the shapes in `inputs`."""
    tf = import_extra("tensorflow")
    if isinstance(graph, str | os.PathLike):
        return _from_path(Path(graph), inputs)
    if isinstance(graph, bytes):
        return Source(files.parse_graph_def(graph, "the data"))
    if isinstance(graph, tf.compat.v1.GraphDef):
        return Source(graph)
    if isinstance(graph, tf.Graph):
        return _from_graph(graph)
    if isinstance(graph, tf.types.experimental.ConcreteFunction):
        return _from_function(graph)
    if hasattr(graph, "get_concrete_function"):
        if graph.input_signature is None:
            raise ModelError("this tf.function has no input_signature: pass its get_concrete_function(...) instead")
        return _from_function(graph.get_concrete_function())
    if hasattr(graph, "signatures"):
        return _from_function(files.main_signature(graph.signatures))
    if hasattr(graph, "layers") and callable(graph):
        return _from_function(_traced(graph, inputs))
    raise ModelError(
        f"a {type(graph).__name__} is no GraphDef, tf.Graph, concrete function, Keras model, SavedModel or path to one"
    )


def _from_path(path: Path, inputs: InputShapes | None) -> Source:
    if file := saved_model_file(path):
        folder, (graph_def, signature, tags) = file.parent, files.read_saved_model(file)
        source = Source(graph_def) if signature is None else _from_signature(graph_def, *signature)
        source.saved_model = folder, tags
        return source
    if kind_of(path) == "Keras":
        return _from_function(_traced(files.read_keras(path), inputs))
    return Source(files.read_graph_def(path))


def _from_signature(graph_def: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Source:
    fed, fetched = ([info for key in sorted(side) for info in _components(side[key])] for side in (inputs, outputs))
    results = [tensor_name(info.name) for info in fetched]
    source = Source(graph_def, outputs=results)
    source.aliases = {key: tensor_name(info.name) for key, info in inputs.items() if info.name}
    for info in fed:
        if info.dtype and info.HasField("tensor_shape"):  # an absent shape would read as a scalar's
            source.declared[tensor_name(info.name)] = Tensor(to_dtype(info.dtype), read_shape(info.tensor_shape))
    names = {tensor_name(info.name) for info in fed}
    files.make_placeholders(graph_def, names)
    files.prune(graph_def, [*results, *names])
    return source


def _components(info: Any) -> list[Any]:
    """The plain tensors of a signature's entry: a sparse or a ragged tensor has several."""
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        names = sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name
        return [type(info)(name=name) for name in names]
    return [info] if info.name else [part for whole in info.composite_tensor.components for part in _components(whole)]


def _from_graph(graph: Any) -> Source:
    source = Source(graph.as_graph_def(add_shapes=True))
    for op in graph.get_operations():
        if op.type in ("Placeholder", "PlaceholderWithDefault"):
            source.declared[op.outputs[0].name] = _type_of(op.outputs[0])
    for outer, inner in getattr(graph, "captures", ()):
        if inner.name in source.declared:
            _capture(source, inner, outer)
    return source


def _capture(source: Source, inner: Any, outer: Any) -> None:
    """A tensor captured from another graph has no value yet, and stays an input."""
    if isinstance(outer, import_extra("tensorflow").__internal__.EagerTensor):
        value = source.declared.pop(inner.name)
        if isinstance(value, Tensor) and is_tracked(value.dtype, static_shape(outer.shape)):
            value = from_array(value.dtype, np.asarray(outer))
        source.captured[inner.name], source.bound[inner.name] = value, outer


def _type_of(tensor: Any) -> Value:
    if tensor.dtype.name == "resource":
        data = import_extra("tensorflow.python.ops.handle_data_util").get_resource_handle_data(tensor).shape_and_type
        return Opt(Tensor(to_dtype(data[0].dtype), read_shape(data[0].shape))) if len(data) == 1 else UNKNOWN
    if tensor.dtype.name == "variant":
        return UNKNOWN
    return Tensor(to_dtype(tensor.dtype.as_datatype_enum), static_shape(tensor.shape))


def _from_function(function: Any) -> Source:
    source = _from_graph(function.graph)
    # A function loaded from a SavedModel is bound to its variables from outside its graph.
    for inner, outer in zip(reversed(function.inputs), reversed(function.captured_inputs)):
        if inner.name in source.declared:
            _capture(source, inner, outer)
    # The keys of a loaded signature are not always the names of its placeholders, and have no public attribute.
    keys = getattr(function, "_arg_keywords", None) or ()
    if len(keys) == len(function.inputs) - len(function.captured_inputs):
        source.aliases = {key: tensor.name for key, tensor in zip(keys, function.inputs)}
    source.outputs = [tensor.name for tensor in function.outputs]
    source.effects = [op.name for op in function.graph.control_outputs]
    return source


def _traced(model: Any, inputs: InputShapes | None) -> Any:
    tf = import_extra("tensorflow")
    try:
        tensors = list(model.inputs)
    except (AttributeError, TypeError, ValueError):
        raise ModelError(
            f"the Keras model {model.name!r} declares no inputs: build it on keras.Input, "
            "or pass tf.function(model).get_concrete_function(...)"
        ) from None
    given = {node_of(str(name)): shape for name, shape in inputs.items()} if isinstance(inputs, Mapping) else {}
    specs = [tf.TensorSpec(_traced_shape(x.shape, given.get(x.name)), x.dtype, x.name) for x in tensors]
    structure = getattr(model, "input", None)
    # `model.inputs` and `model.outputs` are in Keras's order. Keras 3 keeps that of an OrderedDict; tf.nest sorts it.
    keras = import_extra("keras")
    tree = getattr(keras, "tree", tf.nest) if isinstance(model, keras.Model) else tf.nest

    def call(*flat: Any) -> Any:
        nested = tree.pack_sequence_as(structure, flat) if tree.is_nested(structure) else flat[0]
        return tree.flatten(model(nested, training=False))

    try:
        return tf.function(call, autograph=False).get_concrete_function(*specs)
    except (ValueError, TypeError, NotImplementedError) as error:
        reason = re.sub(r"\x1b\[\d+m", "", str(error))  # Keras sets part of it in bold
        raise ModelError(f"TensorFlow cannot trace the Keras model {model.name!r}: {reason}") from error


def _traced_shape(declared: Any, override: Any) -> Any:
    """Tracing bakes constant dims into the graph, so it must see the overrides. `start` refuses a malformed one."""
    try:
        return constant_dims(map(as_dim, override))
    except TypeError:
        return declared
