"""Hash tables. A lookup replaces each key, which in a dense table may be a vector, by a value of the table's shape."""

from collections.abc import Sequence
from typing import NamedTuple

from shapeutils.context import PartialShape, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.values.model import UNKNOWN, Map, Tensor, Value


class _Table(NamedTuple):
    is_dense: bool
    key_rank: int
    value_shape: PartialShape


def _handle(table: _Table) -> Map:
    """The fields are packed into dims, so that a join of two handles keeps what both tables have in common."""
    return Map(0, Tensor(0, (int(table.is_dense), table.key_rank, *table.value_shape)))


def _table(handle: Value) -> _Table | None:
    match handle:
        case Map(element=Tensor(dims=(int(is_dense), int(key_rank), *value_shape))):
            return _Table(bool(is_dense), key_rank, tuple(value_shape))
    return None


@rule("HashTable", "HashTableV2", "AnonymousHashTable")
@rule("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable")
@rule("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", "AnonymousMutableHashTableOfTensors")
def table(*, value_shape: PartialShape | None = ()) -> Value:
    return UNKNOWN if value_shape is None else _handle(_Table(False, 0, value_shape))


@rule("MutableDenseHashTable", "MutableDenseHashTableV2", "AnonymousMutableDenseHashTable")
def dense_table(empty_key: Tensor, *, value_shape: PartialShape | None) -> Value:
    if value_shape is None or empty_key.dims is None:
        return UNKNOWN
    return _handle(_Table(True, empty_key.rank, value_shape))


@rule("LookupTableFind", "LookupTableFindV2", random=True)
def find(handle: Value, keys: Tensor, default: Tensor, *, annotated: Sequence[PartialShape | None] = (None,)) -> Output:
    """Where the table comes from outside the graph, only the rank on the lookup declares that its keys are scalars."""
    if keys.dims is None:
        return None
    if (known := _table(handle)) is not None:
        return of_least_rank(keys, known.key_rank)[: keys.rank - known.key_rank] + known.value_shape
    has_scalar_keys = keys.rank == 0 or (annotated[0] is not None and len(annotated[0]) == keys.rank)
    return keys.dims if has_scalar_keys and default.dims == () else None


@rule("LookupTableExport", "LookupTableExportV2", random=True)
def export(handle: Value) -> Outputs:
    """A dense table gives all its buckets, each key and each value as a row."""
    known, entries = _table(handle), unknown("data")
    if known is None:
        return [None, None]
    if known.is_dense:
        return [(entries, unknown("data") if known.key_rank else 1), (entries, *(known.value_shape or (1,)))]
    return [(entries,), (entries, *known.value_shape)]
