"""Keys for what a file stores, which are equal only for equal tensors, attributes and operator versions."""

from __future__ import annotations

from collections.abc import Hashable
from copy import deepcopy
from functools import cache
from hashlib import sha256
from math import prod
from pathlib import Path

from onnx import AttributeProto, SparseTensorProto, TensorProto, defs

from shapeutils.onnx.io.external import read_external
from shapeutils.onnx.read.attributes import attribute_type
from shapeutils.onnx.read.signatures import installed_schema

_WEIGHT = 1024
"""A tensor with more elements is a weight."""


class StoredKeys:
    def __init__(self, folder: Path | None, home: Path | None, *, reads_weights: bool) -> None:
        """External data is read from `folder`. Where it cannot be, one place under `home` is one tensor."""
        self._folder, self._home, self._reads_weights = folder, home, reads_weights

    def tensor(self, tensor: TensorProto) -> Hashable:
        if not self._reads_weights and prod(tensor.dims) > _WEIGHT:
            return object()
        kind, raw = (tensor.data_type, *tensor.dims), tensor.raw_data
        if tensor.data_location == TensorProto.EXTERNAL:
            found = read_external(tensor, self._folder) if self._folder else None
            if found is None:
                return kind, self._home, frozenset([(entry.key, entry.value) for entry in tensor.external_data])
            raw = found
        if raw:
            return kind, sha256(raw).digest()
        nameless = deepcopy(tensor)
        nameless.name = nameless.doc_string = ""
        return sha256(nameless.SerializeToString()).digest()

    def sparse(self, tensor: SparseTensorProto) -> Hashable:
        return (*tensor.dims,), self.tensor(tensor.values), self.tensor(tensor.indices)

    def attribute(self, attribute: AttributeProto) -> Hashable:
        """For one that holds no graph."""
        kind = attribute_type(attribute)
        if attribute.ref_attr_name:
            return attribute.name, "refers to", attribute.ref_attr_name
        if kind in (AttributeProto.TENSOR, AttributeProto.TENSORS):
            return attribute.name, kind, *map(self.tensor, attribute.tensors or [attribute.t])
        if kind in (AttributeProto.SPARSE_TENSOR, AttributeProto.SPARSE_TENSORS):
            return attribute.name, kind, *map(self.sparse, attribute.sparse_tensors or [attribute.sparse_tensor])
        return _plain(attribute)


def _plain(attribute: AttributeProto) -> Hashable:
    bare = deepcopy(attribute)
    # Setting a field to itself makes an explicit zero and an absent one the same.
    bare.name, bare.doc_string, bare.type, bare.i, bare.f, bare.s = "", "", bare.UNDEFINED, bare.i, bare.f, bare.s
    return attribute.name, attribute_type(attribute), sha256(bare.SerializeToString()).digest()


@cache
def operator_version(domain: str, op: str, opset: int | None) -> tuple[int | None, frozenset[Hashable]]:
    """The opset that last changed an operator, and the keys of its default attributes, as far as onnx knows them."""
    schema = installed_schema(domain, op, opset) if opset and opset <= defs.onnx_opset_version() else None
    if domain or schema is None:
        return opset, frozenset()
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    return schema.since_version, frozenset([_plain(default) for default in defaults if default.name])
