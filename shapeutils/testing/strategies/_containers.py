"""Sequences and optionals."""

from __future__ import annotations

from onnx import TensorProto, helper

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import RUNS, Value, in_run
from shapeutils.testing.strategies._layout import split_sizes
from shapeutils.testing.strategies._sizes import scalar, size


def _similar(b: Builder, shape: list[int], dtype: object) -> Value:
    """A tensor that differs from `shape` in a dim now and then, and seldom in rank."""
    return b.input([b.dim() if b.chance(0.2) else dim for dim in shape] + b.dims(b.chance(0.1)), dtype)


def _sequence_input(b: Builder) -> Value:
    length, width = b.dim(), b.between(1, 3)
    runs = [[b.array([b.between(0, 3), width], "float32", 0, 3) for _ in range(in_run(length, i))] for i in range(RUNS)]
    value = b.value(
        "x", helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [None, width])), runs
    )
    b.inputs[value.name] = value.info()
    return value


def sequence(b: Builder) -> Value:
    earlier = [v for v in b.pool if v.type.sequence_type.elem_type.HasField("tensor_type")]
    if earlier and b.chance(0.9):
        return b.recent(earlier)
    if b.chance(0.15):
        return _sequence_input(b)
    return construct(b, "SequenceConstruct") if b.chance() else split_to_sequence(b, "SplitToSequence")


def _position(b: Builder) -> int | Value:
    return scalar(b, size(b, -2, 1, 0.25))


@step("SequenceConstruct:11")
def construct(b: Builder, op: str) -> Value:
    x = b.tensor()
    return b.add(op, x, *(b.pick(x, _similar(b, x.shape, x.dtype)) for _ in range(b.between(0, 2))))


@step("SplitToSequence:11", weight=6)
def split_to_sequence(b: Builder, op: str) -> Value:
    x = b.tensor(1)
    axis = b.axis(x.rank)
    split = None if b.chance(0.4) else scalar(b, size(b, 1, 3)) if b.chance() else split_sizes(b, x, axis)
    return b.add(op, x, split, axis=axis, keepdims=b.pick(None, 0, 1))


@step("SequenceEmpty:11", weight=2)
def empty(b: Builder, op: str) -> Value:
    return b.add(op, dtype=b.maybe(TensorProto.INT64, 0.2))


@step("SequenceInsert:11", weight=6)
def insert(b: Builder, op: str) -> Value:
    items = sequence(b)
    dtype = helper.tensor_dtype_to_np_dtype(items.type.sequence_type.elem_type.tensor_type.elem_type)
    similar = items.runs[0] and b.chance()
    item = _similar(b, items.runs[0][0].shape, dtype) if similar else b.tensor(dtype=dtype)
    return b.add(op, items, item, _position(b) if b.chance() else None)


@step("SequenceAt:11", weight=10)
@step("SequenceErase:11")
def at(b: Builder, op: str) -> Value:
    return b.add(op, sequence(b), _position(b) if op == "SequenceAt" or b.chance() else None)


@step("SequenceLength:11")
def length(b: Builder, op: str) -> list[Value]:
    count = b.add(op, sequence(b))
    return [count, b.add("Range", 0, count, 1)]


@step("ConcatFromSequence:11", weight=10)
def concat(b: Builder, op: str) -> Value:
    items, stack = sequence(b), b.flag()
    rank = max((item.ndim for item in items.runs[0]), default=1)
    return b.add(op, items, axis=b.axis(rank + bool(stack)), new_axis=stack)


@step("Optional:15", weight=3)
def optional(b: Builder, op: str) -> Value:
    if b.chance(0.7):
        return b.add(op, b.tensor() if b.chance(0.7) else sequence(b))
    return b.add(op, type=helper.make_tensor_type_proto(TensorProto.FLOAT, b.maybe([2])))


@step("OptionalGetElement:15 OptionalHasElement:15", weight=3)
def unwrap(b: Builder, op: str) -> Value:
    earlier = [value for value in b.pool if value.kind == "optional"]
    if b.opset >= 18 and b.chance(0.2):
        return b.add(op, b.tensor() if b.chance() else sequence(b))
    return b.add(op, b.recent(earlier) if earlier else optional(b, "Optional"))
