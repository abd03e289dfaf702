"""Tensors whose data lies in files beside the model."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx import AttributeProto, ModelProto, StringStringEntryProto, TensorProto

from shapeutils.onnx.dtypes import byte_size
from shapeutils.onnx.walk import all_graphs, graphs_in
from shapeutils.values.model import MAX_CONTENT


class _LinkedFolder(type(Path())):  # type: ignore[misc]  # Path itself takes subclasses only from Python 3.12 on
    """The folder of a model file that is a link."""

    behind_link: Path | None = None
    """The folder of the real file."""


def folder_of(model_path: Path) -> Path:
    """The folder in which a model's external data is looked up.

    In the Hugging Face cache, the model and its data are both links into one other folder. So where the model's file is
    a link, its data may also lead into the folder of the real file. That is ONNX Runtime's rule.
    """
    if not model_path.is_symlink():
        return model_path.absolute().parent
    folder = _LinkedFolder(model_path.absolute().parent)
    folder.behind_link = Path(os.path.realpath(model_path)).parent
    return folder


def real_folders(folder: Path) -> list[Path]:
    """The real path of a model's folder, and then that of the folder behind the model's link if it is another."""
    own = folder.resolve()
    return list(dict.fromkeys([own, getattr(folder, "behind_link", None) or own]))


def read_external(tensor: TensorProto, folder: Path) -> bytes | None:
    """The raw data of an external tensor; None if it is absent, too short or outside `folder`."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = inside(folder, entries.get("location", ""))
    size = byte_size(tensor.data_type, math.prod(tensor.dims))
    if path is None or size is None or any(dim < 0 for dim in tensor.dims):
        return None
    try:
        offset, length = int(entries.get("offset") or 0), int(entries.get("length") or size)
        if offset < 0 or length < size or not path.is_file() or path.stat().st_size < offset + size:
            return None
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
    except (OSError, ValueError):
        return None
    return data if len(data) == size else None


def load_small_tensors(model: ModelProto, folder: Path) -> None:
    """Moves into the model each external tensor whose elements inference may follow."""
    for tensor in tensors(model):
        is_wanted = tensor.data_location == TensorProto.EXTERNAL and math.prod(tensor.dims) <= MAX_CONTENT
        if is_wanted and (raw := read_external(tensor, folder)) is not None:
            tensor.raw_data, tensor.data_location = raw, TensorProto.DEFAULT
            del tensor.external_data[:]


def inside(folder: Path, location: str) -> Path | None:
    """The real path of `location`, if it is relative and no `..` or link takes it out of the model's folders."""
    try:
        roots = set(real_folders(folder))
        path = (folder.resolve() / location).resolve()
    except (OSError, RuntimeError, TypeError, ValueError):  # a loop of links, a name that is no UTF-8, a NUL
        return None
    return None if roots.isdisjoint(path.parents) or Path(location).is_absolute() else path


def locations(model: ModelProto) -> dict[str, list[StringStringEntryProto]]:
    """Each data file that the model names, with the entries that name it."""
    found: dict[str, list[StringStringEntryProto]] = {}
    for tensor in tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            for entry in tensor.external_data:
                if entry.key == "location":
                    found.setdefault(entry.value, []).append(entry)
    return found


def tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor that a model stores, in subgraphs and functions too."""
    outermost = [model.graph, *[g for info in model.training_info for g in (info.initialization, info.algorithm)]]
    graphs = [nested.graph for graph in outermost for nested in all_graphs(graph)]
    for function in model.functions:
        graphs += [nested.graph for nested in graphs_in(function.node)]
        yield from _in_attributes(getattr(function, "attribute_proto", ()))  # from onnx 1.14 on
        yield from _in_attributes(attribute for node in function.node for attribute in node.attribute)
    for graph in graphs:
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
        yield from _in_attributes(attribute for node in graph.node for attribute in node.attribute)


def _in_attributes(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
            continue
        if attribute.HasField("t"):
            yield attribute.t
        yield from attribute.tensors
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        for sparse in attribute.sparse_tensors:
            yield from (sparse.values, sparse.indices)
