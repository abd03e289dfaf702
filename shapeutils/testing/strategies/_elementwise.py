"""Operators that keep or broadcast their operands' shapes, and reductions."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from shapeutils.testing.strategies._builder import Builder, step
from shapeutils.testing.strategies._graph import Value, in_run

_DTYPES = "float32", "float32", "int64", "int64", "int32", "bool", "float64", "float16", "uint8", "int8"
_OPERAND_DTYPES = {
    **dict.fromkeys(["Not", "And", "Or", "Xor"], "bool"),
    **dict.fromkeys(["BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor"], "int32"),
    **dict.fromkeys(["Mean", "Sum", "PRelu"], "float32"),
    "BitShift": "uint8",
}


@step("Acos Asin Atan Cos Sin Tan Acosh:9 Asinh:9 Atanh:9 Cosh:9 Sinh:9 Erf:9 Exp Log Sqrt Reciprocal Tanh", weight=1)
@step("Ceil Floor Round:11 IsInf:10 IsNaN:9 Celu:12 Elu Gelu:20 HardSigmoid HardSwish:14 LeakyRelu Mish:18", weight=1)
@step("Selu Shrink:9 Sigmoid Softplus Softsign ThresholdedRelu:10", weight=1)
@step("Swish", since=24, until=24, weight=1)  # the runtime has it in this opset alone
def unary_float(b: Builder, op: str) -> Value:
    return b.add(op, b.floats())


@step("Abs Neg Relu Sign:9 Identity Not BitwiseNot:18", weight=1)
def unary(b: Builder, op: str) -> Value:
    return b.add(op, b.tensor(dtype=_OPERAND_DTYPES.get(op)))


@step("Clip", weight=1)
def clip(b: Builder, op: str) -> Value:
    x = b.tensor() if b.opset >= 12 else b.floats()
    low, high = (np.array(n, x.dtype) if b.opset >= 11 else float(n) for n in b.ints(2, 0, 5))
    return b.add(op, x, min=b.maybe(low), max=b.maybe(high))


@step("Cast")
def cast(b: Builder, op: str) -> Value:
    return b.cast(b.tensor(), b.pick(*_DTYPES))


@step("CastLike:15", weight=1)
def cast_like(b: Builder, op: str) -> Value:
    return b.add(op, b.tensor(), b.operand(b.dims(1), b.pick(*_DTYPES)))


@step("BitCast:26", weight=1)
def bit_cast(b: Builder, op: str) -> Value:
    return b.add(op, b.floats(), to=TensorProto.INT32)


def partner(b: Builder, x: Value, dtype: object = None, *, both_ways: bool = True) -> Value:
    """An operand that broadcasts with `x`: an earlier value where one does in most runs."""
    dtype = dtype or x.dtype
    earlier = [v for v in b.pool if v is not x and v.kind == "tensor" and v.dtype == dtype and _broadcasts(x, v)]
    if earlier and both_ways and b.chance(0.6):
        return b.pick(*earlier)
    return b.operand([b.near(size) for size in b.broadcastable(x.shape, both_ways=both_ways)], dtype)


def _broadcasts(x: Value, y: Value) -> bool:
    fits = [all(m == n or 1 in (m, n) for m, n in zip(p.shape[::-1], q.shape[::-1])) for p, q in zip(x.runs, y.runs)]
    return 2 * sum(fits) >= len(fits)


@step("Add Mul", weight=14)
@step("Sub Div Mod:10 Pow Equal Less Greater LessOrEqual:12 GreaterOrEqual:12 And Or Xor PRelu", weight=2)
@step("BitShift:11 BitwiseAnd:18 BitwiseOr:18 BitwiseXor:18", weight=1)
def binary(b: Builder, op: str) -> Value:
    x = b.tensor(dtype=_OPERAND_DTYPES.get(op))
    operands = [x, partner(b, x, both_ways=op != "PRelu")]
    fmod = 1 if x.dtype.kind == "f" else b.flag()
    return b.add(op, *(operands if op == "PRelu" else b.shuffled(operands)), fmod=fmod, direction="LEFT")


@step("Max Min Mean Sum", weight=2)
def variadic(b: Builder, op: str) -> Value:
    x = b.tensor(dtype=_OPERAND_DTYPES.get(op) if b.opset >= 12 else "float32")
    others = [partner(b, x) if b.opset >= 8 else b.operand(x.shape) for _ in range(b.between(0, 2))]
    return b.add(op, *b.shuffled([x, *others]))


@step("Where:9", weight=8)
def where(b: Builder, op: str) -> Value:
    x = b.tensor()
    return b.add(op, partner(b, x, "bool"), *b.shuffled([x, partner(b, x)]))


@step("Softmax LogSoftmax Hardmax LpNormalization CumSum:11 CumProd:26", weight=1)
def along_axis(b: Builder, op: str) -> Value:
    x = b.tensor(1) if op.startswith("Cum") else b.floats(1)
    return b.add(op, x, axis=b.axis(x.rank), exclusive=b.flag(), reverse=b.flag())


@step("Dropout", weight=1)
def dropout(b: Builder, op: str) -> list[Value]:
    return b.add_many(op, b.between(1, 2), b.floats(), ratio=b.maybe(0.5))


@step("RandomNormalLike RandomUniformLike Bernoulli:15 RandomNormal RandomUniform", weight=1)
def random(b: Builder, op: str) -> Value:
    inputs = [] if op in ("RandomNormal", "RandomUniform") else [b.floats()]
    return b.add(op, *inputs, shape=b.ints(b.between(1, 3), 0, 3), dtype=b.maybe(TensorProto.DOUBLE), seed=1.0)


@step("Multinomial", weight=2)
def multinomial(b: Builder, op: str) -> Value:
    return b.add(op, b.floats(2, 2), sample_size=b.pick(None, 1, 3), dtype=b.maybe(TensorProto.INT64), seed=1.0)


@step("ReduceSum ReduceMax ReduceMean ReduceProd ReduceMin")
@step("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", weight=2)
def reduce(b: Builder, op: str) -> Value:
    x = b.tensor() if op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd") else b.floats()
    axes: object = b.pick(None, [], b.axes(x.rank), b.axes(x.rank), b.axes(x.rank))
    if b.has(op, "noop_with_empty_axes") and b.chance(0.15):
        axes = b.input([b.pick(1, b.sometimes(1, 0))], "int64", -x.rank, x.rank - 1)
    return b.add(op, x, axes=axes, keepdims=b.pick(None, 0, 0, 1), noop_with_empty_axes=b.flag())


@step("ArgMax ArgMin", weight=3)
def arg_reduce(b: Builder, op: str) -> Value:
    x = b.floats(1)
    return b.add(op, x, axis=b.maybe(b.axis(x.rank), 0.8), keepdims=b.pick(None, 0, 1), select_last_index=b.flag())


@step("BatchNormalization InstanceNormalization GroupNormalization:21", weight=2)
def channel_norm(b: Builder, op: str) -> list[Value]:
    x = b.floats(2 if op == "BatchNormalization" else 3)
    if op == "InstanceNormalization":  # the runtime reads the first element of each channel
        x = b.nonempty(x, 2)
    weights = [b.operand(x.shape[1:2], low=1) for _ in range(4 if op == "BatchNormalization" else 2)]
    training = b.has(op, "training_mode") and b.chance()
    if training:  # the runtime overwrites the running mean and variance, so they must be no constants
        weights[2:] = [b.input(x.shape[1:2], low=1) for _ in range(2)]
    groups = b.pick(1, max(in_run(x.shape[1], 0), 1))
    return b.add_many(op, 3 if training else 1, x, *weights, training_mode=int(training), num_groups=groups)


@step("LayerNormalization:17 RMSNormalization:23", weight=3)
def layer_norm(b: Builder, op: str) -> list[Value]:
    x = b.floats(1)
    axis = b.axis(x.rank)
    scale = b.operand(b.broadcastable(x.shape[axis:], both_ways=False) if b.chance(0.3) else x.shape[axis:])
    return b.add_many(op, b.between(1, 3) if op == "LayerNormalization" else 1, x, scale, axis=axis)


@step("LRN MeanVarianceNormalization:9", weight=1)
def image_norm(b: Builder, op: str) -> Value:
    return b.add(op, b.floats(4, 4), size=3)


@step("QuantizeLinear:10 DequantizeLinear:10", weight=2)
def quantize(b: Builder, op: str) -> Value:
    dtype = b.pick("uint8", "int8")
    x = b.floats() if op == "QuantizeLinear" else b.tensor(dtype=dtype)
    axis, block = b.axis(x.rank), b.maybe(2) if b.opset >= 21 and x.rank else None
    shape = [x.shape[axis]] if b.opset >= 13 and x.rank and b.chance() else []
    if block:
        shape = x.shape
        shape[axis] = (shape[axis] + 1) // 2
    return b.add(op, x, b.operand(shape, low=1), b.maybe(b.operand(shape, dtype)), axis=axis, block_size=block)


@step("DynamicQuantizeLinear:11", weight=2)
def dynamic_quantize(b: Builder, op: str) -> list[Value]:
    return b.add_many(op, 3, b.floats())


@step("NegativeLogLikelihoodLoss:12 SoftmaxCrossEntropyLoss:12", weight=3)
def loss(b: Builder, op: str) -> list[Value]:
    x = b.floats(2)
    batch, classes, *rest = x.shape
    target = b.input([b.near(size) for size in (batch, *rest)], "int64", 0, classes - 1)
    outputs = b.between(1, 2) if op == "SoftmaxCrossEntropyLoss" else 1
    options = {"reduction": b.pick(None, "none", "none", "sum"), "ignore_index": b.maybe(0)}
    return b.add_many(op, outputs, x, target, b.maybe(b.operand([classes])), **options)
