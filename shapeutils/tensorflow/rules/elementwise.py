"""Operators that work element by element, and all others that keep the shape of their first input.

Those that sizes are computed with also follow the elements.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from shapeutils.context import Shape, current, decide, same, same_shape, supposing
from shapeutils.engine.rules import Output, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import with_dim
from shapeutils.geometry.reshape import count
from shapeutils.symbolic import Size, at_least, equal, unequal
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.operands import of_least_rank
from shapeutils.types import DType
from shapeutils.values import arithmetic
from shapeutils.values.contents import selected
from shapeutils.values.folding import Operation, chosen, converted, folded, mapped, running_sums
from shapeutils.values.model import INFERRED, Element, Tensor, UnknownRank, scalar


@rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@rule("Digamma", "Erf", "Erfc", "Erfinv", "Exp", "Expm1", "Inv", "Lgamma", "Log", "Log1p", "Ndtri")
@rule("Reciprocal", "Rint", "Round", "Rsqrt", "Sign", "Sqrt", "IsFinite", "IsInf", "IsNan", "Invert")
@rule("Angle", "ComplexAbs", "Conj", "Imag", "Real", "PopulationCount", "Bucketize", "ClipByValue")
@rule("BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "BesselJ0", "BesselJ1", "BesselY0", "BesselY1")
@rule("BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence")
@rule("Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Sigmoid", "Softplus", "Softsign", "Softmax", "LogSoftmax")
@rule("Cumprod", "CumulativeLogsumexp", "LRN", "Roll", "ReverseSequence", "InvertPermutation")
@rule("AdjustContrastv2", "AdjustHue", "AdjustSaturation", "HSVToRGB", "RGBToHSV", "DrawBoundingBoxesV2")
@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", "Dequantize")
@rule("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4", "RandomShuffle")
@rule("AsString", "StringLength", "StringLower", "StringUpper", "StringStrip", "StringToNumber", "DecodeBase64")
@rule("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", "EncodeBase64")
@rule("UnicodeScript", "UnicodeTranscode", "DecodeCompressed", "DecodeJSONExample", "DataFormatDimMap")
@rule("AdjustContrast", "DrawBoundingBoxes", "StatelessShuffle", "DataFormatVecPermute")
@rule("RegexFullMatch", "RegexReplace", "StaticRegexFullMatch", "StaticRegexReplace")
@rule("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad", "LRNGrad")
@rule("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", "MaxPoolGradWithArgmax", "FractionalMaxPoolGrad")
@rule("Dilation2DBackpropInput")
@rule("MatrixBandPart", "MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
@rule("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
@rule("TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin")
@rule("TensorStridedSliceUpdate", "InplaceUpdate", "InplaceAdd", "InplaceSub", "ScatterNdNonAliasingAdd", "Reverse")
@rule("ScatterUpdate", "ScatterAdd", "ScatterSub", "ScatterMul", "ScatterDiv", "ScatterMax", "ScatterMin", random=True)
@rule("ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub", "ScatterNdMax", "ScatterNdMin", random=True)
def same_shape_as_input(x: Tensor) -> Output:
    return x.dims


@rule("Cumsum")
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Output:
    return running_sums(x, axis.ints[0], exclusive=exclusive, reverse=reverse) if axis.ints else x.dims


def _on_integers(operation: Operation) -> Callable[..., Tensor]:
    return lambda a, b: folded(operation if a.dtype in arithmetic.INT_RANGES else None, (a, b))


@rule("Div", "RealDiv")
def divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype not in arithmetic.FLOATS:
        return _on_integers(arithmetic.truncate_divide)(a, b)
    return folded(lambda x, y: arithmetic.true_divide(x, y) if _inverts_well(y, a.dtype) else None, (a, b))


def _inverts_well(divisor: Element, dtype: int) -> bool:
    """Whether a whole quotient stays whole when TensorFlow's optimiser multiplies by a constant's reciprocal instead.

    49 * (1/49) is below 1. It is safe if the reciprocal's relative error is at most a quarter of the machine epsilon.
    """
    if not isinstance(divisor, float):
        return True
    inverse = arithmetic.fit(1 / divisor, dtype) if 1e-30 < abs(divisor) < 1e30 else None
    bits = 25 if dtype == DType.FLOAT32 else 54
    return isinstance(inverse, float) and abs(Fraction(inverse) * Fraction(divisor) - 1) * 2**bits <= 1


rule("Abs")(lambda x: mapped(arithmetic.absolute, x))
rule("Ceil")(lambda x: mapped(arithmetic.ceil, x))
rule("Floor")(lambda x: mapped(arithmetic.floor, x))
rule("Neg")(lambda x: mapped(arithmetic.negate, x))
rule("Square")(lambda x: mapped(lambda a: arithmetic.multiply(a, a), x))
rule("LogicalNot")(lambda x: mapped(arithmetic.logical_not, x))

rule("FloorDiv")(_on_integers(arithmetic.floor_divide))
rule("FloorMod")(_on_integers(arithmetic.floor_mod))
rule("TruncateDiv")(_on_integers(arithmetic.truncate_divide))
rule("TruncateMod", "Mod")(_on_integers(arithmetic.truncate_mod))
rule("Pow")(_on_integers(lambda a, b: count([a] * b) if b in range(9) else None))


def _broadcasting(operation: Operation | None, dtype: int = INFERRED) -> Callable[..., Tensor]:
    return lambda *inputs: folded(operation, inputs, dtype)


rule("Add", "AddV2")(_broadcasting(arithmetic.add))
rule("Sub")(_broadcasting(arithmetic.subtract))
rule("Mul")(_broadcasting(arithmetic.multiply))
rule("Maximum")(_broadcasting(arithmetic.larger))
rule("Minimum")(_broadcasting(arithmetic.smaller))
rule("Greater")(_broadcasting(arithmetic.is_greater, DType.BOOL))
rule("GreaterEqual")(_broadcasting(arithmetic.is_at_least, DType.BOOL))
rule("Less")(_broadcasting(arithmetic.is_less, DType.BOOL))
rule("LessEqual")(_broadcasting(arithmetic.is_at_most, DType.BOOL))
rule("LogicalAnd")(_broadcasting(arithmetic.logical_and, DType.BOOL))
rule("LogicalOr")(_broadcasting(arithmetic.logical_or, DType.BOOL))


@rule("Atan2", "Complex", "DivNoNan", "MulNoNan", "NextAfter", "SquaredDifference", "StringJoin")
@rule("Igamma", "Igammac", "IgammaGradA", "Polygamma", "Xdivy", "Xlog1py", "Xlogy", "Zeta", "Betainc")
@rule("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "RandomGammaGrad")
def broadcast_inputs(*inputs: Tensor) -> Tensor:
    if not inputs:
        raise ShapeError("it has no input")
    return folded(None, inputs)


@rule("Equal")
def equal_(a: Tensor, b: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    """Without that error, shapes that do not broadcast give one scalar."""
    if not incompatible_shape_error:
        dims = list(zip(reversed(a.shape), reversed(b.shape)))
        if any(decide(unequal(x, y)) and decide(unequal(x, 1)) and decide(unequal(y, 1)) for x, y in dims):
            return scalar(0, DType.BOOL)
        if not all(_always_broadcast(x, y) or _always_broadcast(y, x) for x, y in dims):
            return Tensor(INFERRED, None)
    return folded(arithmetic.is_equal, (a, b), DType.BOOL)


def _always_broadcast(a: Size, b: Size) -> bool:
    """Because an earlier node demands it, or because b is a or 1 both where a is 0 and where it is above 1."""
    options = {equal(a, b), equal(a, 1), equal(b, 1)}
    if a == b or 1 in (a, b) or any(map(options.issuperset, current().required)):
        return True
    cases = filter(None, [supposing(equal(a, 0)), supposing(at_least(a, 2))])
    return all(facts.decide(equal(a, b)) or facts.decide(equal(b, 1)) for facts in cases)


@rule("NotEqual")
def not_equal(a: Tensor, b: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    return mapped(arithmetic.logical_not, equal_(a, b, incompatible_shape_error=incompatible_shape_error))


@rule("ApproximateEqual", "Cross", "EluGrad", "LeakyReluGrad", "ReluGrad", "Relu6Grad", "SeluGrad")
@rule("SoftplusGrad", "SoftsignGrad", "AccumulateNV2")
def common_shape(*inputs: Tensor) -> Shape:
    """The shape of inputs that must all have the same."""
    shapes = [x.shape for x in inputs if x.dims is not None]
    if not shapes:
        raise UnknownRank
    return reduce(same_shape, shapes)


@rule("AddN")
def add_n(*inputs: Tensor) -> Tensor:
    """The kernel adds in any order, which matters for three floats or more."""
    shape = common_shape(*inputs)
    is_ordered = len(inputs) > 2 and inputs[0].dtype in arithmetic.FLOATS
    return folded(None if is_ordered else arithmetic.add, [x.reshaped(shape) for x in inputs])


rule("SelectV2")(chosen)


@rule("Select")
def select_rows(condition: Tensor, a: Tensor, b: Tensor) -> Output:
    """The condition is a scalar, has the shape of the others, or picks their rows."""
    shape = common_shape(a, b)
    if condition.dims is None:
        return shape
    if condition.rank == 1 < len(shape):
        return with_dim(shape, 0, same(shape[0], condition.shape[0]))
    shape = same_shape(shape, condition.shape) if condition.rank else shape
    return Tensor(INFERRED, shape, selected(condition, a, b, shape))


@rule("BiasAdd", "BiasAddV1")
def bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Shape:
    axis = 1 if data_format == "NCHW" else -1
    return with_dim(x.shape, axis, same(of_least_rank(x, 2)[axis], bias.of_rank(1)[0], "the channels and the bias"))


@rule("BiasAddGrad")
def bias_gradient(x: Tensor, *, data_format: str) -> Shape:
    return (of_least_rank(x, 2)[1 if data_format == "NCHW" else -1],)


@rule("Cast")
def cast(x: Tensor, *, DstT: int, Truncate: bool = False) -> Tensor:
    return Tensor(DstT, x.dims) if Truncate else converted(x, DstT)


@rule("QuantizeV2")
def quantize(x: Tensor, *, axis: int = -1) -> Outputs:
    limits = () if axis < 0 else (of_least_rank(x, axis + 1)[axis],)
    return [x.dims, limits, limits]
