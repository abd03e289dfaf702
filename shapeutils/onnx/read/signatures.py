"""Each operator's arity, attribute types, input types and output dtypes, compiled from its schemas.

A table rather than `onnx.defs`, so that results do not depend on the installed onnx, and onnxruntime's operators are
covered without onnxruntime. scripts/generate_signatures.py writes it. Each line has a key, a tab and JSON,
which is parsed only if a model needs that line.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from onnx import defs

from shapeutils.engine.rules import DtypeSource
from shapeutils.onnx.read.type_constraints import Parameter


class Signature(NamedTuple):
    since: int
    inputs: Sequence[int]
    """The least and the greatest number of inputs."""
    outputs: Sequence[int]
    dtypes: Sequence[DtypeSource]
    attributes: Mapping[str, int]
    required: Sequence[str]
    input_types: Sequence[tuple[str, int, int]]
    """The fields of each `Parameter`, with a number for its set of types."""
    deprecated: int

    def parameters(self) -> list[Parameter]:
        return [Parameter(variable, _types(types), bool(optional)) for variable, types, optional in self.input_types]


_ROWS = dict(line.split("\t") for line in Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines())
KNOWN_OPSETS: Mapping[str, int] = json.loads(_ROWS["opsets"])
ANY_ATTRIBUTES = frozenset(
    """Affine BiasDropout BitmaskBiasDropout BitmaskDropout Crop DynamicSlice EPContext GivenTensorFill GRUUnit
    ImageScaler LayerNormalization ParametricSoftplus QOrderedLayerNormalization Scale ScaledTanh
    SimplifiedLayerNormalization Snpe""".split()  # noqa: SIM905
)
"""The operators that may have attributes beyond their schema's. Python's view of a schema does not tell."""


@cache
def _types(number: int) -> frozenset[str]:
    return frozenset(json.loads(_ROWS[f"types {number}"]).split())


@lru_cache(maxsize=1024)
def signatures_of(domain: str, op: str) -> Sequence[Signature]:
    """The oldest first. An unknown operator has none."""
    return [*map(Signature._make, json.loads(_ROWS.get(f"{domain}:{op}", "[]")))]


def known_operators() -> list[tuple[str, ...]]:
    """Their domains and names."""
    return [tuple(key.split(":")) for key in _ROWS if ":" in key]


@cache
def attributes_in_any_version(domain: str, op: str) -> frozenset[str]:
    return frozenset([name for signature in signatures_of(domain, op) for name in signature.attributes])


def find_signature(domain: str, op: str, version: int) -> Signature | None:
    for signature in reversed(signatures_of(domain, op)):
        if signature.since <= version:
            return signature
    return None


def installed_schema(domain: str, op: str, version: int) -> defs.OpSchema | None:
    """The schema in the installed onnx, for what the table does not hold."""
    try:
        return defs.get_schema(op, version, domain)
    except (defs.SchemaError, TypeError):  # a version that does not fit a C++ int
        return None
