"""Shape arithmetic. A size here is an int64 tensor of shape [1]."""

from __future__ import annotations

import numpy as np
from onnx import numpy_helper

from shapeutils.testing.strategies._builder import Builder, RecipeStep, step
from shapeutils.testing.strategies._graph import Value
from shapeutils.testing.strategies._probe import Rejected

INT64_MAX = 2**63 - 1
COMPARISONS = {"Equal": 11, "Less": 9, "Greater": 9, "LessOrEqual": 12, "GreaterOrEqual": 12}


def dim_of(b: Builder, x: Value, axis: int) -> Value:
    """One of the ways in which exporters read a dim."""
    end = axis + 1 or None
    if b.opset >= 15 and b.chance(0.3):
        return b.add("Shape", x, start=axis, end=end)
    shape = b.add("Shape", x)
    form = b.between(0, 3)
    if form == 0:
        return b.add("Slice", shape, starts=[axis], ends=[end or INT64_MAX])
    if form == 1:
        return b.add("Unsqueeze", b.add("Gather", shape, axis), axes=[0])
    return b.add("Gather", shape, [axis])


def scalar(b: Builder, value: int | Value) -> int | Value:
    if isinstance(value, int):
        return value
    return b.add("Squeeze", value, axes=b.maybe([0])) if b.chance(0.8) else b.add("Gather", value, 0)


def _leaf(b: Builder) -> Value:
    if b.chance(0.15):
        number = b.input([1], "int64", b.pick(0, 0, -3), 4)
        if b.chance(0.2):
            b.defaults[number.name] = numpy_helper.from_array(number.runs[0], number.name)
        return number
    earlier = [v for v in b.pool if v.kind == "tensor" and v.dtype == "int64" and all(a.size == 1 for a in v.runs)]
    if earlier and b.chance(0.5):
        value = b.recent(earlier)
        if b.in_loop:  # on a later trip it may be empty, and an empty condition kills the runtime
            return b.add("Reshape", value, [1])
        return value if value.rank == 1 and value.has_one_rank else b.add("Reshape", value, [b.pick(1, -1)])
    x = b.tensor(1)
    if b.chance(0.9):
        return dim_of(b, x, b.axis(x.rank))
    if b.chance():
        return b.add("Unsqueeze", b.add("Size", x), axes=[0])
    return b.add("ReduceProd", b.add("Shape", x, start=b.maybe(b.between(-3, 3))))


def formula(b: Builder, depth: int = 2) -> Value:
    """Any integer, negative ones too."""
    depth = min(depth, b.max_depth)
    if depth <= 0 or b.chance(0.25):
        return _leaf(b)
    left = formula(b, depth - 1)
    form = b.pick("Add", "Sub", "Sub", "Mul", "Div", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Where", "cast", "float")
    if form == "float":
        return _through_float(b, left, depth)
    if form in ("Neg", "Abs"):
        return b.add(form, left)
    if form == "cast":
        return b.cast(b.cast(left, b.pick("int32", "int32", "float32", "float64", "bool", "uint8", "int8")), "int64")
    right = formula(b, depth - 2) if b.chance(0.4) else [b.pick(1, 2, 2, 3, 4, 5, -1, -2, -3)]
    if form == "Where" and b.opset >= 9:
        return b.add("Where", condition(b, left), *b.shuffled([left, right]))
    if b.opset < {"Mod": 10, "Min": 12, "Max": 12, "Where": 9}.get(form, 0):
        form = "Sub"
    operands = [left, right] if b.chance(0.75) else [right, left]
    if b.chance(0.1):  # on scalars, as PyTorch writes it
        result = b.add(form, *(b.add("Squeeze", operand) for operand in operands), fmod=b.flag())
        return b.add("Unsqueeze", result, axes=[0])
    return b.add(form, *operands, fmod=b.flag())


def _through_float(b: Builder, size: Value, depth: int) -> Value:
    dtype = b.pick("float32", "float32", "float32", "float64")
    real = b.cast(size, dtype)
    for _ in range(b.pick(1, 1, 2)):
        number = np.array([b.pick(0.5, 2, 3, 1.5, 0.1, 0.7, 1 / 3, -2, 7)], dtype)
        other = b.cast(formula(b, depth - 2), dtype) if b.chance(0.2) else number
        real = b.add(b.pick("Mul", "Mul", "Div", "Div", "Add", "Sub"), real, other)
    rounding = b.pick(None, "Floor", "Floor", "Ceil", "Ceil", "Sqrt", "Round" if b.opset >= 11 else "Neg")
    return b.cast(b.add(rounding, real) if rounding else real, "int64")


def condition(b: Builder, size: Value | None = None) -> Value:
    """A bool of shape [1] that compares sizes."""
    op = b.pick(*COMPARISONS)
    operands = [size or formula(b, 1), formula(b, 0) if b.chance(0.3) else b.constant([b.between(-1, 4)])]
    if b.opset < COMPARISONS[op]:
        op, operands = b.pick("Less", "Greater"), [b.cast(operand, "float32") for operand in operands]
    result = b.add(op, *operands)
    if b.chance(0.15):
        return b.add(b.pick("And", "Or", "Xor"), result, condition(b))
    return b.add("Not", result) if b.chance(0.15) else result


def computed(b: Builder, low: int, high: int) -> Value:
    """A formula that stays from `low` to `high`, except that it may fall below in a few runs."""
    value = formula(b, b.pick(0, 1, 1, 2, 2, 3))
    numbers = [array.item() if array.size == 1 else INT64_MAX for array in value.runs]
    if max(map(abs, numbers)) > 10**6:
        raise Rejected("not a size")
    if sum(number < low for number in numbers) > 2:
        shift, value = (low, b.add("Abs", value)) if b.chance() else (low - min(numbers), value)
        value = b.add("Add", value, [shift]) if shift else value
    # A loop's later trips are not seen here, and could grow without end.
    if b.in_loop or max(array.item() for array in value.runs) > high:
        if b.opset >= 12 and b.chance(0.7):
            return b.add("Min", value, [high])
        if b.opset >= 10:
            return b.add("Mod", value, [high + 1])
        return b.add("Sub", value, b.add("Mul", b.add("Div", value, [high + 1]), [high + 1]))
    return value


def size(b: Builder, low: int, high: int, probability: float = 0.4) -> int | Value:
    """A constant or a formula."""
    return computed(b, low, high + 8) if b.chance(max(probability, 0.6 * b.from_sizes)) else b.between(low, high)


def _reveal(b: Builder, number: Value) -> Value:
    """A tensor whose length shows what inference believes a number to be."""
    numbers = [array.item() if array.size == 1 else INT64_MAX for array in number.runs]
    if max(map(abs, numbers)) > 900 or b.in_loop:
        return number
    shift = max(-min(numbers), 0) + b.pick(0, 0, 3)
    shape = b.add("Add", number, [shift]) if shift else number
    return b.add("ConstantOfShape", shape) if b.opset >= 9 else b.add("Tile", [0.0], shape)


@step("arithmetic", weight=50)
def arithmetic(b: Builder, op: str) -> list[Value]:
    number = formula(b, b.between(1, 4))
    return [number, _reveal(b, number)]


@step("contents", weight=40)
def contents(b: Builder, op: str) -> Value:
    """Sends a small tensor of sizes through ordinary operators, then uses one element as a size."""
    x = b.add("Shape", b.tensor(2))
    if b.chance(0.4):
        x = b.add("Concat", x, [formula(b, 1), b.between(-2, 3)], axis=0)
    if b.chance(0.25):
        x = b.add("Reshape", b.add("Concat", x, b.add("Neg", x), axis=0), b.pick([2, -1], [-1, 2]))
    for _ in range(b.between(1, 3)):
        results = b.take(RecipeStep(b.pick(*_MOVE_CONTENTS), b.between(0, 999)), focus=x)
        x = b.pick(*results) if results else x
    flat = b.add("Reshape", x if x.dtype == "int64" else b.cast(x, "int64"), [-1])
    length = max(flat.runs[0].size, 1)
    return _reveal(b, b.add("Gather", flat, [b.between(-length, length - 1)]))


_MOVE_CONTENTS = """
    Slice Slice Gather Gather Concat Split Reshape Transpose Squeeze Unsqueeze Flatten Expand Tile Pad Identity Cast
    Add Sub Mul Div Mod Pow Min Max Sum Neg Abs Sign Relu Clip Floor Ceil Equal Less Greater Where Not And CumSum
    ReduceProd ReduceSum ReduceMax ReduceMin ArgMax TopK ScatterElements ScatterND GatherElements GatherND Compress
""".split()  # noqa: SIM905


@step("Shape Size", weight=6)
def shape(b: Builder, op: str) -> Value:
    return b.add(op, b.tensor(), start=b.maybe(b.between(-6, 6)), end=b.maybe(b.between(-6, 6)))


@step("Constant:9", weight=1)
def constant(b: Builder, op: str) -> Value:
    return b.constant_node(b.array(b.ints(b.between(0, 2), 1, 3), b.pick("int64", "float32"), -1, 3))


@step("ConstantOfShape", weight=12, since=9)
def constant_of_shape(b: Builder, op: str) -> Value:
    dims = b.add("Shape", b.tensor()) if b.chance(0.3) else [size(b, 0, 3, 0.7) for _ in range(b.between(0, 3))]
    return b.add(op, dims, value=b.maybe(np.array([b.between(0, 3)], b.pick("int64", "float32", "bool", "int32"))))


@step("Range", weight=20, since=11)
def range_(b: Builder, op: str) -> Value:
    delta = b.pick(1, 1, 2, 3, -1, -2) if b.chance(0.85) else computed(b, -3, 4)
    bounds = [scalar(b, value) for value in (size(b, -3, 4), size(b, -3, 9, 0.8), delta)]
    dtype = b.pick("int64", "int64", "int64", "int32", "float32")
    if dtype == "int64":
        return b.add(op, *bounds)
    scale = b.pick(1, 0.5, 0.3) if dtype == "float32" else 1
    return b.add(op, *(b.cast(v, dtype) if isinstance(v, Value) else np.array(v * scale, dtype) for v in bounds))
