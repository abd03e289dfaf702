"""The faults that ONNX Runtime shows at one node, once it knows a shape."""

from __future__ import annotations

from shapeutils.context import Shape, ceil_div, decide, low, simplify
from shapeutils.onnx.quirks import Application, Remedy, dims, quirk
from shapeutils.symbolic import Dim, Size, equal
from shapeutils.types import DType
from shapeutils.values.arithmetic import INT_RANGES
from shapeutils.values.model import Tensor

_CONVS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv", "NhwcConv", "NhwcFusedConv")
_TRANSPOSED = ("ConvTranspose", "ConvTransposeWithDynamicPads", "QLinearConvTranspose")
_POOLS = ("AveragePool", "LpPool", "MaxPool", "MaxpoolWithMask", "NhwcMaxPool", "QLinearAveragePool")
REDUCTIONS = [
    f"Reduce{kind}" for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
]
_RANKS: dict[str, dict[int, tuple[int, ...]]] = {
    **{op: {0: (2,)} for op in ("Gemm", "FusedGemm", "QGemm", "Multinomial")},
    **{op: {0: (2,)} for op in ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")},
    **{op: {0: (4,), 1: (2,)} for op in ("MaxRoiPool", "RoiAlign")},
    **{op: {2: (1,)} for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "STFT")},
    "TfIdfVectorizer": {0: (1, 2)},
}
"""The ranks that the spec allows, by the operand's position, where the kernel takes others too."""


def _image(node: Application, x: Tensor) -> Shape:
    """The channels, and then the spatial dims."""
    shape = dims(x)[1:]
    return (
        shape[-1:] + shape[:-1]
        if node.operator.op.startswith("Nhwc") or node.attributes.get("channels_last")
        else shape
    )


def _pads_same(node: Application) -> bool:
    return node.attributes.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _numbers_differ(*shapes: Shape, except_on: int | None = None) -> bool:
    numbers = [{dim for dim in column if isinstance(dim, int)} for column in zip(*shapes)]
    return any(len(column) > 1 for axis, column in enumerate(numbers) if axis != except_on)


@quirk(Remedy.FIXED_INPUTS_IF_READ, *_CONVS, *_POOLS)
def no_windows(node: Application) -> bool:
    """It infers one window where there is none, as on an empty axis with SAME padding."""
    return 0 in dims(node.output()) and 0 in _image(node, node.output())[1:]


@quirk(Remedy.FIXED_INPUTS_IF_READ, *_TRANSPOSED)
def output_shape_below_the_input(node: Application) -> bool:
    """It stops halfway through the shape, and so infers a lower rank."""
    pairs = zip(node.attributes.get("output_shape", ())[::-1], dims(node.input())[:1:-1])
    return any(low(wanted - size) < 0 for wanted, size in pairs)


@quirk(Remedy.FIXED_INPUTS_IF_READ, *_TRANSPOSED)
def same_padding_with_output_padding(node: Application) -> bool:
    """It adds the output padding to size*stride, and the kernel does not."""
    return _pads_same(node) and any(node.attributes.get("output_padding", ())) and "output_shape" not in node.attributes


@quirk(Remedy.FIXED_INPUTS_IF_READ, *_POOLS)
def same_padding_with_dilation(node: Application) -> bool:
    """It infers the spec's count of windows, but the kernel pads as if there were no dilation."""
    pairs = zip(node.attributes.get("kernel_shape", ()), node.attributes.get("dilations", ()))
    return _pads_same(node) and any(kernel > 1 and dilation > 1 for kernel, dilation in pairs)


@quirk(Remedy.FIXED_INPUTS_IF_READ, *_POOLS)
def window_that_starts_past_the_input(node: Application) -> bool:
    """With `ceil_mode` it counts such a window, and the kernel leaves it out."""
    if node.attributes.get("ceil_mode") != 1:
        return False
    from shapeutils.onnx.rules.windows import window_axes

    axes = window_axes(node.attributes["kernel_shape"], dict(node.attributes))
    if _pads_same(node):
        return any(low(axis.extent - axis.stride) < 0 for axis in axes)
    return any(
        low(axis.extent - axis.stride - axis.after) < 0
        and count != simplify(ceil_div(size + axis.before + axis.after - axis.extent, axis.stride) + 1)
        for axis, size, count in zip(axes, _image(node, node.input())[1:], _image(node, node.output())[1:])
    )


@quirk(Remedy.INPUTS, *_POOLS)
def pool_without_channels(node: Application) -> bool:
    """The optimiser turns it into a pool over blocks of channels, and then refuses that."""
    return _image(node, node.input())[:1] == (0,)


@quirk(Remedy.INPUTS, "Concat", "QLinearConcat", "Attention", binds_rewrites=True)
def empty_operand_that_does_not_fit(node: Application) -> bool:
    """It refuses an operand of another rank or other dims, which the kernel of Concat skips if it is empty."""
    if (y := node.output()).content and y.dims == (len(y.content),):  # most join the parts of a shape
        return False
    if node.operator.op == "Attention":  # its function joins the past to the new keys and values
        joined = [[dims(x) for x in (node.input(3 + i), node.input(i)) if len(dims(x)) == 4] for i in (1, 2)]
        return any(_numbers_differ(*parts, dims(node.output(i)), except_on=2) for i, parts in enumerate(joined, 1))
    operands = node.inputs if node.operator.op == "Concat" else node.inputs[2::3]
    shapes = {x.shape for x in operands if isinstance(x, Tensor) and x.dims}
    if len(ranks := {*map(len, shapes)}) != 1:
        return len(ranks) > 1
    return _numbers_differ(*shapes, except_on=node.attributes.get("axis", 1) % ranks.pop())


@quirk(Remedy.INPUTS, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", binds_rewrites=True)
def fewer_labels_than_samples(node: Application) -> bool:
    """It refuses the node, though the function that it runs gathers one score for each label."""
    scores = dims(node.input())
    return _numbers_differ(scores[:1] + scores[2:], dims(node.input(1)))


@quirk(Remedy.INPUTS, "SoftmaxCrossEntropyLoss")
def loss_of_empty_scores(node: Application) -> bool:
    """It refuses the Reshape in the function that it runs for the node, even in a branch that is not taken."""
    return 0 in dims(node.input())[:2]


@quirk(Remedy.INPUTS, *_RANKS, binds_rewrites=True)
def rank_that_only_the_kernel_takes(node: Application) -> bool:
    """It refuses an operand of another rank than the spec's, such as a vector for a Gemm's first matrix."""
    operands = [(node.input(position), ranks) for position, ranks in _RANKS[node.operator.op].items()]
    return any(x.dims is not None and x.rank not in ranks for x, ranks in operands)


@quirk(Remedy.INPUTS, "ArgMax", "ArgMin", *REDUCTIONS, binds_rewrites=True)
def axis_of_a_scalar(node: Application) -> bool:
    """It refuses an axis for a scalar, which the kernel does not look at."""
    has_axis = node.operator.op.startswith("Arg") or node.attributes.get("axes") or node.input(1).content
    return node.input().dims == () and bool(has_axis)


@quirk(Remedy.INPUTS, "DFT", binds_rewrites=True, versions=["1.32"])
def one_side_of_a_complex_signal(node: Application) -> bool:
    """It refuses a forward transform of that kind, which the kernel computes."""
    return bool(
        node.attributes.get("onesided") and not node.attributes.get("inverse") and dims(node.input())[-1:] == (2,)
    )


@quirk(Remedy.INPUTS, "BlackmanWindow", "HammingWindow", "HannWindow")
def window_of_length_zero(node: Application) -> bool:
    """It refuses a constant size of 0, which the kernel takes."""
    return node.output().dims == (0,)


@quirk(Remedy.INPUTS, "Range")
def range_of_vectors(node: Application) -> bool:
    """Once all three operands are constants, it refuses a vector of one element, which the kernel takes."""
    operands = [*map(node.input, range(3))]
    return any(x.dims for x in operands) and all(x.content and not isinstance(x.content[0], Dim) for x in operands)


@quirk(Remedy.INPUTS, "Reshape", versions=["1.32"])
def minus_one_beside_a_zero(node: Application) -> bool:
    """It refuses a -1 in a target beside a dim of 0, which the kernel takes."""
    target = node.input(1).content or ()
    return 0 in target and (0 in dims(node.input()) or (node.attributes.get("allowzero") == 1 and -1 in target))


@quirk(Remedy.INPUTS, "Expand")
def expand_to_zero(node: Application) -> bool:
    """The optimiser drops the node, as if the 0 were a 1."""
    return 0 in (node.input(1).content or ()) and node.output().dims != node.input().dims


@quirk(Remedy.INPUTS, "Slice")
def whole_slice_with_steps(node: Application) -> bool:
    """Without `axes` the optimiser overlooks the steps, and drops a Slice whose constant bounds take in everything."""
    if len(node.inputs) < 5 or node.inputs[3] is not None or node.inputs[4] is None:
        return False
    starts, ends, steps = ({*(node.input(position).content or [None])} for position in (1, 2, 4))
    return starts == {0} and ends == {INT_RANGES[DType.INT64][1]} and steps != {1}


@quirk(Remedy.INPUTS, "Resize", "Upsample", binds_rewrites=True, versions=["1.32"])
def scales_of_an_empty_input(node: Application) -> bool:
    """It refuses a constant scale that is not finite, as a size over 0 is, even in a node that never runs."""
    scales = node.input(1 if len(node.inputs) == 2 else 2)
    return 0 in dims(node.input()) and dims(scales) not in ((), (0,)) and None in (scales.content or [None])


@quirk(Remedy.INPUTS, "Div")
def integer_reciprocal(node: Application) -> bool:
    """The optimiser turns (1/b)*c into c/b, for integers too."""
    return node.input().content == (1,) and node.input().dtype in INT_RANGES and node.input(1).ints is None


@quirk(Remedy.INPUTS, "Div", "Mod", versions=["1.32"])
def zero_divisor(node: Application) -> bool:
    """It refuses a constant integer divisor of 0, even in a node that never runs."""
    return 0 in (node.input(1).content or ()) and node.input(1).dtype in INT_RANGES


@quirk(Remedy.INPUTS, "Resize")
def sizes_of_an_open_length(node: Application) -> bool:
    """It takes such an input for an absent one, and refuses the node."""
    return any(node.inputs[3:]) and not any(isinstance(dim, int) for dim in dims(node.input(3))[:1])


@quirk(Remedy.INPUTS_IF_READ, "Resize", versions=["1.32"], binds_rewrites=True)
def policy_beside_a_negative_axis(node: Application) -> bool:
    """It infers a shape that keeps the aspect ratio, and the kernel takes the sizes as they are."""
    has_policy: bool = node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    return has_policy and any(axis < 0 for axis in node.attributes.get("axes", ()))


@quirk(Remedy.INPUTS_IF_READ, "Squeeze", binds_rewrites=True)
def squeeze_with_empty_axes(node: Application) -> bool:
    """It infers that no axis goes, and the kernel removes every dim of 1."""
    is_empty = node.attributes.get("axes") == () or node.input(1).dims == (0,)
    return is_empty and any(decide(equal(dim, 1)) is not False for dim in dims(node.input()))


@quirk(Remedy.INPUTS_IF_READ, "PRelu", binds_rewrites=True)
def slope_that_stretches_the_input(node: Application) -> bool:
    """It infers the input's shape, and the kernel broadcasts the input with the slope."""
    old, new = dims(node.input()), dims(node.output())
    return len(new) > len(old) or any(a == 1 != b for a, b in zip(old, new))


@quirk(Remedy.INPUTS_IF_READ, "Einsum", binds_rewrites=True)
def einsum_that_stretches_a_one(node: Application) -> bool:
    """It infers each dim from the first operand that has its label, and the kernel broadcasts a 1 there."""
    left, _, right = node.attributes.get("equation", "").replace(" ", "").partition("->")
    first: dict[str | int, Size] = {}
    for position, term in enumerate(left.split(",")):
        (before, _, after), shape = term.partition("..."), dims(node.input(position))
        # The dims of an ellipsis are numbered from its end. It broadcasts them rightly if they are integers.
        labels: list[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
        for label, dim in zip(labels, shape):
            is_misread = label in right if isinstance(label, str) else isinstance(dim, Dim)
            if first.setdefault(label, dim) == 1 != dim and is_misread:
                return True
    return False


@quirk(Remedy.INPUTS_IF_READ, "Attention", binds_rewrites=True, versions=["1.32"])
def values_of_another_length_than_the_keys(node: Application) -> bool:
    """It infers the head size from their width. The function that it runs reshapes them to the keys' length."""
    query, keys, values = (dims(node.input(position)) for position in range(3))
    return len(values) == 3 and _numbers_differ(query[:1] + keys[1:2], values[:2])


@quirk(Remedy.INPUTS_IF_READ, "Attention", versions=["1.23", "1.32"])
def values_of_an_open_width(node: Application) -> bool:
    """It infers a width of 0 for the output."""
    return len(values := dims(node.input(2))) == 3 and isinstance(values[2], Dim)
