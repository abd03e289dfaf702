"""GraphDef files, SavedModel folders and Keras files."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf import message, text_format

from shapeutils.errors import ModelError
from shapeutils.extras import import_extra
from shapeutils.file_kinds import Encoding, as_text, parse
from shapeutils.tensorflow.graph.ops import Namespace, ancestors
from shapeutils.tensorflow.graph.protos import base_dtype

_SAFE_SINCE = {".keras": (3, 11, 0), ".h5": (3, 11, 3), ".hdf5": (3, 11, 3)}
"""Before these releases of Keras, a .keras file can switch safe mode off, and an HDF5 file is loaded without it."""


def _parsers(kind: Any, failure: str) -> dict[Encoding, Callable[[bytes], Any]]:
    """For a kind of protobuf message, in binary and as text."""

    def parsed(data: bytes, is_text: bool) -> Any:
        try:
            return text_format.Parse(as_text(data), kind()) if is_text else kind.FromString(data)
        except (message.DecodeError, text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
            raise ModelError(f"{failure}: {error}") from None

    return {"protobuf": partial(parsed, is_text=False), "text protobuf": partial(parsed, is_text=True)}


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {str(path)!r}: {error.strerror}") from None


def parse_graph_def(data: bytes, what: str, extension: str = "") -> Any:
    parsers = _parsers(import_extra("tensorflow").compat.v1.GraphDef, f"{what} is no GraphDef")
    graph_def = parse(data, what, extension, "a GraphDef", parsers)
    if not graph_def.node:
        raise ModelError(f"{what} is no GraphDef, or one without nodes")
    return graph_def


def read_graph_def(path: Path) -> Any:
    if path.is_dir():
        raise ModelError(f"{str(path)!r} is a folder with no saved_model.pb")
    return parse_graph_def(_read(path), repr(str(path)), path.suffix)


def main_signature(signatures: Mapping[str, Any]) -> Any:
    names = sorted(name for name in signatures if not name.startswith("__"))
    if "serving_default" not in names and len(names) != 1:
        found = f"the signatures {', '.join(map(repr, names))}" if names else "no signature"
        raise ModelError(f"the SavedModel has {found}: load it, and pass the concrete function that you mean")
    return signatures["serving_default" if "serving_default" in names else names[0]]


def read_saved_model(path: Path) -> tuple[Any, tuple[Any, Any] | None, list[str]]:
    """The graph for serving, the inputs and outputs of its signature if it has one, and its tags. No weight is read."""
    kind, name = import_extra("tensorflow.core.protobuf.saved_model_pb2").SavedModel, repr(str(path))
    parsers = _parsers(kind, f"{name} is no SavedModel")
    graphs = parse(_read(path), name, path.suffix, "a SavedModel", parsers).meta_graphs
    if not graphs:
        raise ModelError(f"{str(path)!r} holds no graph")
    meta = next((graph for graph in graphs if "serve" in graph.meta_info_def.tags), graphs[0])
    signature = main_signature(meta.signature_def) if meta.signature_def else None
    return meta.graph_def, signature and (signature.inputs, signature.outputs), list(meta.meta_info_def.tags)


def make_placeholders(graph_def: Any, fed: Container[str]) -> None:
    """A signature may feed a computed tensor. If that is its node's only output, the node becomes a placeholder."""
    for node, op in zip(graph_def.node, Namespace(graph_def.node, {}).ops):
        if len(op.outputs) == 1 and op.outputs[0] in fed and not op.type.startswith("Placeholder"):
            node.CopyFrom(type(node)(name=node.name, op="Placeholder"))
            node.attr["dtype"].type = base_dtype(op.dtypes[0])
            node.attr["shape"].shape.unknown_rank = True


def prune(graph_def: Any, tensors: Iterable[str]) -> None:
    """Removes, in place, the nodes that the tensors do not need, such as those that save and restore."""
    needed = ancestors(Namespace(graph_def.node, {}).ops, tensors)
    for position in reversed(range(len(graph_def.node))):
        if graph_def.node[position].name not in needed:
            del graph_def.node[position]


def read_keras(path: Path) -> Any:
    """Keras's safe mode stays on, so a model that holds Python code is refused."""
    keras, needed = import_extra("keras"), _SAFE_SINCE[path.suffix.lower()]
    version = getattr(keras, "__version__", "2")
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < needed:
        raise ModelError(
            f"Keras {version} would run any code in {str(path)!r}, even in safe mode: upgrade to Keras "
            f"{'.'.join(map(str, needed))} or later, or, if you trust the file, load it yourself and pass the model"
        )
    try:
        # After `keras.config.enable_unsafe_deserialization()`, the argument alone has no effect.
        with import_extra("keras.src.saving.serialization_lib").SafeModeScope(True):
            return keras.models.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, OSError, KeyError) as error:
        raise ModelError(f"Keras cannot load {str(path)!r}: {error}") from None
