"""Operators that work element by element. Those that exporters compute sizes with also follow the elements."""

import math
from collections.abc import Callable
from functools import reduce

from shapeutils import context
from shapeutils.context import Shape, runtime_requires_any
from shapeutils.engine.rules import Output
from shapeutils.geometry.broadcast import broadcast
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_choice, require_single
from shapeutils.symbolic import Dim, equal, unequal
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.folding import Operation, chosen, converted, folded, mapped
from shapeutils.values.model import INFERRED, Element, Ratio, Tensor, Value

_MAX_EXPONENT = 8
_TYPE_NAMES = {**DType.__members__, "FLOAT": DType.FLOAT32, "DOUBLE": DType.FLOAT64}


@rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@rule("BitwiseNot", "Erf", "Exp", "Expm1", "IsInf", "IsNaN", "Log", "Log1p", "LogCumSumExp", "RegexFullMatch", "Shrink")
@rule("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Sigmoid")
@rule("Softplus", "Softsign", "Swish", "ThresholdedRelu")
def same_shape(x: Tensor) -> Output:
    return x.dims


@rule("Identity")
def identity(x: Value) -> Value:
    return x


def _unary(operation: Operation) -> Callable[[Tensor], Tensor]:
    return lambda x: mapped(operation, x)


def _sign(a: Element) -> Element:
    return arithmetic.smaller(arithmetic.larger(a, -1), 1) if isinstance(a, int | Dim) else None


for _op, _function in {
    "Abs": arithmetic.absolute,
    "Ceil": arithmetic.ceil,
    "Floor": arithmetic.floor,
    "Neg": arithmetic.negate,
    "Not": arithmetic.logical_not,
    "Reciprocal": lambda a: arithmetic.true_divide(1.0, a) if isinstance(a, float | Ratio) else None,
    "Relu": lambda a: arithmetic.larger(a, 0 if isinstance(a, int | Dim) else 0.0),
    "Round": arithmetic.round_to_even,
    "Sign": _sign,
    "Sqrt": lambda a: math.sqrt(a) if isinstance(a, float) and a >= 0 else arithmetic.exact_root(a),
}.items():
    rule(_op)(_unary(_function))


def _binary(operation: Operation | None, dtype: int = INFERRED) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: folded(operation, (a, b), dtype)


def _register_binary(op: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(op)
    def one_way(a: Tensor, b: Tensor, *, broadcast: int = 0) -> Output:
        """Before opset 7, only b broadcasts, and from any axis."""
        return a.dims if broadcast else function(a, b)

    rule(op, since=7)(function)


def _power(base: Element, exponent: Element) -> Element:
    """Small whole powers and whole roots, where the runtime's floating-point `pow` is exact."""
    if exponent == 0.5:
        return arithmetic.exact_root(base)
    if not isinstance(exponent, int | float) or exponent not in range(1, _MAX_EXPONENT + 1):
        return None
    if isinstance(base, int | float):
        exact = abs(base) < 2**24 and base == int(base) and abs(base ** int(exponent)) < 2**24
        return base ** int(exponent) if exact else None
    factors: list[Element] = [base] * int(exponent)
    return reduce(arithmetic.multiply, factors) if isinstance(base, Dim | Ratio) else None


for _op, _operation in {
    "Add": arithmetic.add,
    "Sub": arithmetic.subtract,
    "Mul": arithmetic.multiply,
    "Pow": _power,
    **dict.fromkeys(["BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat"]),
}.items():
    _register_binary(_op, _binary(_operation))

for _op, _operation in {
    "And": arithmetic.logical_and,
    "Or": arithmetic.logical_or,
    "Xor": arithmetic.logical_xor,
    "Equal": arithmetic.is_equal,
    "Greater": arithmetic.is_greater,
    "GreaterOrEqual": arithmetic.is_at_least,
    "Less": arithmetic.is_less,
    "LessOrEqual": arithmetic.is_at_most,
}.items():
    _register_binary(_op, _binary(_operation, DType.BOOL))


def _variadic(operation: Operation | None) -> Callable[..., Tensor]:
    def apply(*inputs: Tensor, opset: int) -> Tensor:
        if opset < 8 and (shapes := [x.shape for x in inputs if x.dims is not None]):
            shape = reduce(context.same_shape, shapes)
            inputs = tuple([x.reshaped(shape) for x in inputs])
        return folded(operation, inputs)

    return apply


for _op, _combine in {"Max": arithmetic.larger, "Min": arithmetic.smaller, "Sum": arithmetic.add, "Mean": None}.items():
    rule(_op)(_variadic(_combine))


def _list_divisors(a: Tensor, b: Tensor) -> None:
    """The runtime refuses to divide integers by zero. The spec is silent."""
    for divisor in b.content or ():
        if isinstance(divisor, Dim):
            runtime_requires_any(unequal(divisor, 0), *[equal(dim, 0) for dim in a.shape])


def div(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype not in arithmetic.INT_RANGES:
        return folded(arithmetic.true_divide, (a, b))
    _list_divisors(a, b)
    return folded(arithmetic.truncate_divide, (a, b))


_register_binary("Div", div)


@rule("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    require_choice("fmod", fmod, 0, 1)
    if a.dtype not in arithmetic.INT_RANGES:
        return folded(None, (a, b))
    _list_divisors(a, b)
    return folded(arithmetic.truncate_mod if fmod else arithmetic.floor_mod, (a, b))


rule("Where")(chosen)


@rule("Clip")
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    require_single(min, "min")
    require_single(max, "max")
    # An absent bound is the dtype's extreme, which is finite.
    result = mapped(lambda a: None if isinstance(a, float) and math.isinf(a) else a, x) if x.content else x
    for bound, operation in ((min, arithmetic.larger), (max, arithmetic.smaller)):
        if bound is not None:
            is_known = bound.content is not None and bound.dtype == x.dtype and x.dims is not None
            result = folded(operation, (result, bound.reshaped(())), x.dtype) if is_known else Tensor(x.dtype, x.dims)
    return result


@rule("PRelu")
def prelu(x: Tensor, slope: Tensor, *, opset: int) -> Shape:
    # The spec lets only the slope broadcast, but the runtime stretches x too.
    return x.shape if opset < 7 else broadcast(x.shape, slope.shape)


def as_dtype(attribute: int | str) -> int:
    dtype = _TYPE_NAMES.get(attribute, 0) if isinstance(attribute, str) else attribute
    if not 0 < dtype < 2**31:
        raise Malformed(f"{attribute!r} is no dtype")
    return dtype


@rule("BitCast")
def with_dtype(x: Tensor, *, to: int) -> Tensor:
    return Tensor(as_dtype(to), x.dims)


@rule("Cast")
def cast(x: Tensor, *, to: int | str, saturate: int = 1) -> Tensor:
    dtype = as_dtype(to)
    # `saturate` is for float8 alone. With another dtype the runtime may leave the output unwritten.
    return converted(x, dtype) if saturate == 1 else Tensor(dtype, x.dims)


@rule("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1) -> Output:
    return cast(x, to=like.dtype, saturate=saturate) if like.dtype else x.dims
