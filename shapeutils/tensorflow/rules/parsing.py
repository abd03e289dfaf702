"""Operators that read records: `tf.train.Example`s, CSV lines, protobuf messages and raw bytes."""

from collections.abc import Sequence
from typing import TypeAlias

from shapeutils.context import PartialShape, Shape, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.reshape import divide_exactly
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import counted
from shapeutils.tensorflow.rules.reshaping import bit_width
from shapeutils.tensorflow.rules.sparse import with_found_length
from shapeutils.values.model import Tensor

Shapes: TypeAlias = Sequence[PartialShape | None]
DTypes: TypeAlias = Sequence[int]


def _sparse(batch: Shape, features: DTypes) -> Outputs:
    """The indices of all features, then their values, then their shapes."""
    return [output for outputs in zip(*[with_found_length(batch) for _ in features]) for output in outputs]


def _dense(batch: Shape, shapes: Shapes) -> Outputs:
    """An open dim is as long as the longest record."""
    return [None if s is None else (*batch, *[unknown("data") if dim is None else dim for dim in s]) for s in shapes]


def _found(features: DTypes) -> Outputs:
    return [(unknown("data"),) for _ in features]


def _splits(batch: Shape, features: DTypes) -> Outputs:
    """For a single record the kernels leave them unset, in any shape."""
    return [(batch[0] + 1,) if batch else None] * len(features)


@rule("ParseExample", "ParseExampleV2", "ParseSingleExample")
def parse_example(
    serialized: Tensor, *, sparse_types: DTypes, Tdense: DTypes, dense_shapes: Shapes, ragged_value_types: DTypes = ()
) -> Outputs:
    batch = serialized.shape
    dense = _dense(batch, counted(dense_shapes, len(Tdense), "shapes of dense features"))
    return [*_sparse(batch, sparse_types), *dense, *_found(ragged_value_types), *_splits(batch, ragged_value_types)]


@rule("ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample")
def parse_sequence_example(
    serialized: Tensor,
    *,
    context_sparse_types: DTypes,
    Tcontext_dense: DTypes,
    context_dense_shapes: Shapes,
    feature_list_sparse_types: DTypes,
    feature_list_dense_types: DTypes,
    feature_list_dense_shapes: Shapes,
    context_ragged_value_types: DTypes = (),
    feature_list_ragged_value_types: DTypes = (),
) -> Outputs:
    """A feature list has one more axis than a context feature, as long as its longest sequence."""
    batch, ragged_context, ragged_lists = serialized.shape, context_ragged_value_types, feature_list_ragged_value_types
    context_shapes = counted(context_dense_shapes, len(Tcontext_dense), "shapes of dense context features")
    list_shapes = counted(feature_list_dense_shapes, len(feature_list_dense_types), "shapes of dense feature lists")
    sparse_lists = [with_found_length((*batch, unknown("data"))) for _ in feature_list_sparse_types]
    return [
        *_sparse(batch, context_sparse_types),
        *_dense(batch, context_shapes),
        *_found(ragged_context),
        *_splits(batch, ragged_context),
        *[output for outputs in zip(*sparse_lists) for output in outputs],
        *_dense(batch, [None if shape is None else (None, *shape) for shape in list_shapes]),
        *[batch] * len(list_shapes),
        *_found(ragged_lists),
        *_splits(batch, ragged_lists),
        *_found(ragged_lists),
    ]


@rule("DecodeCSV")
def decode_csv(records: Tensor, *, outputs: int) -> Outputs:
    return [records.dims] * outputs


@rule("DecodeProtoV2")
def decode_messages(messages: Tensor, *, outputs: int) -> Outputs:
    return [(*messages.shape, outputs - 1), *_dense(messages.shape, [(None,)] * (outputs - 1))]


@rule("DecodeRaw")
def decode_raw(records: Tensor) -> Output:
    return *records.shape, unknown("data")


@rule("DecodePaddedRaw")
def decode_padded(records: Tensor, length: Tensor, *, out_type: int) -> Output:
    return *records.shape, divide_exactly(length.as_size(), bit_width(out_type) // 8, "the length in bytes")
