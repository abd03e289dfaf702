"""The faults that ONNX Runtime shows only once it knows a shape: first those of one node, then those of several."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import inf

from shapeutils.context import Shape, ceil_div, decide, low, simplify
from shapeutils.engine.graph import reached
from shapeutils.engine.scope import Scope
from shapeutils.onnx.quirks import (
    QUIRKS,
    Application,
    InferredModel,
    Located,
    Quirk,
    Remedy,
    dims,
    fusions,
    quirk,
    upstream,
)
from shapeutils.symbolic import Dim, Size, equal, symbol
from shapeutils.types import DType, ValueType
from shapeutils.values.arithmetic import INT_RANGES
from shapeutils.values.model import INDEX_DTYPES, Seq, Tensor

_CONVS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv", "NhwcConv", "NhwcFusedConv")
_TRANSPOSED = ("ConvTranspose", "ConvTransposeWithDynamicPads", "QLinearConvTranspose")
_POOLS = ("AveragePool", "LpPool", "MaxPool", "MaxpoolWithMask", "NhwcMaxPool", "QLinearAveragePool")
_REDUCTIONS = [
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
_EMPTYING = ("SequenceErase", "SplitToSequence")
_PLAIN_STEPS = ("Add", "Cast", "CastLike", "Concat", "Constant", "Div", "Floor", "Gather", "Identity", "Mul", "Sub")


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


@quirk(Remedy.INPUTS, "ArgMax", "ArgMin", *_REDUCTIONS, binds_rewrites=True)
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


@quirk(Remedy.VALUES)
def reduction_with_empty_axes(model: InferredModel) -> Iterator[Located]:
    """The optimiser moves a Transpose past it as if no axis went, and then refuses the scalar that it gives."""

    def drops_all_axes(node: Application) -> bool:
        return node.attributes.get("axes") == () and node.attributes.get("keepdims") == 0

    reductions = model.nodes_where(drops_all_axes, *_REDUCTIONS)
    if any(value.op == "Transpose" for value in upstream(reductions, model.result)):
        yield from upstream(reductions, model.result)


@quirk(Remedy.VALUES)
def items_of_an_empty_sequence(model: InferredModel) -> Iterator[Located]:
    """It infers a shape for the items that are not there, and refuses another one for those that come later."""
    if model.nodes_where(lambda node: getattr(node.outputs[0], "length", None) == 0, *_EMPTYING):
        yield from (Located(s, name) for s in model.scopes for name, x in s.values.items() if isinstance(x, Seq))


@quirk(Remedy.VALUES, versions=["1.32"])
def size_cast_to_bool_and_back(model: InferredModel) -> Iterator[Located]:
    """It follows the size through both Casts as if they were copies."""

    def makes_bools(node: Application) -> bool:
        return node.output().dtype == DType.BOOL and node.input().dtype in INDEX_DTYPES and bool(node.input().content)

    if bools := model.nodes_where(makes_bools, "Cast", "CastLike"):
        cast = {name for _, node in model.nodes() if node.operator.op == "Cast" for name in node.inputs}
        yield from upstream([x for value in bools if value.name in cast for x in value.operands], model.result)


@quirk(Remedy.INPUTS)
def sizes_computed_in_a_function(model: InferredModel) -> Iterator[Located]:
    """It ignores the shapes in a function, and refuses a Resize there if it knows the rank but not how many sizes."""
    has_functions = any(scope.in_function for scope in model.scopes)
    for resize in model.nodes_where(lambda node: any(node.inputs[3:]), "Resize") if has_functions else ():
        steps = upstream(resize.operands[-1:], model.result, stop=lambda x: x.op == "Shape" or not x.scope.in_function)
        if not all(map(_keeps_length_known, steps)):
            yield resize


def _keeps_length_known(value: Located) -> bool:
    if value.op in ("Reshape", "Slice", "Squeeze", "Unsqueeze"):
        return all(operand.op == "Constant" for operand in value.operands[1:])
    return not value.node or value.op in _PLAIN_STEPS


@quirk(Remedy.INPUTS_IF_READ)
def fixed_ambiguous_size(model: InferredModel) -> Iterator[Located]:
    """Where the spec and the kernel give different numbers, it infers the spec's."""
    origins = model.result.root.context.symbols.origins
    if operators := {site.node.operator for name in _fixed_ambiguous_sizes(model) if (site := origins[name].site)}:
        yield from (Located(scope, node.key) for scope, node in model.nodes() if node.operator in operators)


@quirk(Remedy.VALUES)
def shape_completed_by_an_ambiguous_size(model: InferredModel) -> Iterator[Located]:
    """It fills the open dims of a written shape with the spec's numbers, and takes the whole for a constant."""
    ambiguous, simplified = _fixed_ambiguous_sizes(model), model.result.final.simplified
    for scope in model.scopes if ambiguous else ():
        if any(fact.names & ambiguous for fact in scope.local_facts):  # the branch may have given it another number
            yield from (value for inner in scope.with_inner() for value in _values(inner))
        read = {name for node in scope.graph.nodes for name in node.inputs}
        read.update(scope.graph.outputs if scope.caller else ())
        for value in [Located(scope, name) for name, _ in scope.computed() if name in read]:
            names = {name for dim in dims(value.tensor) for name in getattr(simplified(dim), "names", ())}
            if names and names <= ambiguous:
                yield value


def _fixed_ambiguous_sizes(model: InferredModel) -> set[str]:
    context = model.result.root.context
    return {
        name
        for name, origin in context.symbols.origins.items()
        if origin.reason == "ambiguous" and origin.is_size and context.facts.high(symbol(name)) < inf
    }


@quirk(Remedy.VALUES)
def zero_that_a_later_node_proves(model: InferredModel) -> Iterator[Located]:
    """It has the faults at a dim of 0 here too, though no node was inferred with that 0."""
    learned = model.result.root.context.facts.learned_since(None)
    zeros = {name for fact in learned for name in fact.names if model.result.final.simplified(symbol(name)) == 0}
    for scope in model.scopes if zeros else ():
        for value in [Located(scope, name) for name, _ in scope.computed()]:
            if any(isinstance(dim, Dim) and dim.names & zeros for dim in dims(value.tensor)):
                yield value


@quirk(Remedy.VALUES)
def subgraph_that_cannot_run(model: InferredModel) -> Iterator[Located]:
    """It infers every subgraph when it loads a model, and refuses the model for a fault in one that never runs."""
    for scope in model.scopes[1:]:
        if scope.when is not True and scope.fails:
            yield from upstream(_values(scope), model.result)


@quirk(Remedy.VALUES)
def old_if_of_uneven_branches(model: InferredModel) -> Iterator[Located]:
    """Before opset 11 it takes an If's branches to give equal shapes, and merges what it knows of the two."""
    for scope, _, _ in uneven_old_branches(model):
        yield from upstream(_values(scope), model.result)


def uneven_old_branches(model: InferredModel) -> Iterator[tuple[Scope, Located, set[tuple[ValueType, ...]]]]:
    """Each such branch with its If, and the types that the If's branches give."""
    for scope in model.scopes[1:] if model.opset < 11 else ():
        if node := _node_around(scope, "If"):
            branches = [branch for (key, _), branch in node.scope.children.items() if key == node.name]
            types = {tuple([model.result.proved_type(b, name) for name in b.graph.outputs]) for b in branches}
            if len(types) > 1:
                yield scope, node, types


@quirk(Remedy.VALUES)
def known_if_within_a_known_if(model: InferredModel) -> Iterator[Located]:
    """The optimiser may fail to inline the two, and then the model does not load."""
    taken = _taken_branches(model)
    for node in [node for node in taken.values() if node.scope in taken]:
        yield from upstream(node.operands[:1], model.result)


@quirk(Remedy.VALUES)
def shape_folded_after_a_known_if(model: InferredModel) -> Iterator[Located]:
    """With a Shape, the optimiser drops the nodes that only it reads. It overlooks the readers in an If just inlined.

    In a subgraph it also overlooks those of the If's results.
    """
    known_ifs: defaultdict[Scope, set[str]] = defaultdict(set)
    for node in _taken_branches(model).values():
        known_ifs[node.scope].add(node.name)
    for scope, keys in known_ifs.items():
        for shape, key in _shapes_that_drop_too_much(scope, keys):
            if shape not in upstream(Located(scope, key).operands[:1], model.result):
                yield from upstream(shape.operands, model.result)


def _shapes_that_drop_too_much(scope: Scope, ifs: set[str]) -> Iterator[tuple[Located, str]]:
    """Each constant Shape, with each of these Ifs that loses a value if it is inlined before that Shape is folded."""
    nodes, capturers = scope.graph.nodes, defaultdict(list)
    readers = Counter([name for node in nodes if node.key not in ifs for name in node.inputs])
    for key in ifs:
        for name in scope.producers[key].inputs[1:]:
            capturers[name].append(key)
    for shape in [Located(scope, node.key) for node in nodes if node.operator.op == "Shape"]:
        is_constant = all(isinstance(size, int) for size in shape.tensor.content or [None])
        start = shape.operands if is_constant else []
        for value in reached(start, lambda x: x.operands if readers[x.name] < 2 and x.op != "If" else ()):
            if value.node and readers[value.name] < 2:
                yield from ((shape, key) for key in capturers[value.name])
            if value.node and value.node.key in ifs and scope.caller:
                yield shape, value.node.key


def _taken_branches(model: InferredModel) -> dict[Scope, Located]:
    """The branches that run whenever their If does, each with that If."""
    return {scope: node for scope in model.scopes[1:] if scope.when is True and (node := _node_around(scope, "If"))}


@quirk(Remedy.VALUES)
def scan_output_after_no_trips(model: InferredModel) -> Iterator[Located]:
    """It makes up the shape of a Loop's scan output from what it knows of the body's, so that must not change."""
    for body in model.scopes[1:]:
        if (loop := _node_around(body, "Loop")) and loop.node:
            pairs = [*zip(loop.node.outputs, body.graph.outputs[1:])][len(body.graph.inputs) - 2 :]
            scans = {Located(loop.scope, outer): Located(body, inner) for outer, inner in pairs if outer}
            if ranked := [inner for outer, inner in scans.items() if inner.has_rank and not outer.has_rank]:
                yield from upstream(ranked, model.result)
                # The optimiser merges equal nodes, and so may pass a shape on from anywhere in the body.
                yield from (Located(body, name) for name, _ in body.computed())
            if body.when is not True:  # where we know no rank, the declared shapes must stay
                yield from upstream(scans.values(), model.result, stop=lambda value: value.has_rank)


def _node_around(scope: Scope, op: str) -> Located | None:
    """The node whose subgraph this is, if it has that operator."""
    site = None if scope.graph.is_function else scope.caller
    return Located(site.scope, site.node.key) if site and site.node.operator.op == op else None


def _values(scope: Scope) -> list[Located]:
    return [Located(scope, name) for name in scope.values]


@quirk(Remedy.VALUES)
def fused_target_of_an_empty_tensor(model: InferredModel) -> Iterator[Located]:
    """The optimiser turns a computed Reshape target such as [batch, 2*seq, 8] into [0, -1, 8], which fails at batch 0.

    The copied dims are assumed not to be zero, and shapes are withheld only where that cannot be assumed.
    """
    for reshape in fusions.with_a_copied_zero(model):
        yield from upstream(reshape.operands, model.result)


@quirk(Remedy.VALUES, versions=["1.32"])
def merged_with_its_target(model: InferredModel) -> Iterator[Located]:
    """The optimiser merges a node of a fixed shape with a Reshape that it reads, even as its target or axes."""
    return fusions.merged_with_their_target(model)


_ENTRIES = [entry for entry in QUIRKS.values() if entry.recognise.__module__ == __name__]
OPERATORS = frozenset({"Cast", "CastLike", *_EMPTYING}.union(*[entry.operators for entry in _ENTRIES]))
"""Those whose applications inference records, so that the nodes of a model without a quirk need not be read again."""


def occurrences(model: InferredModel, only: Callable[[Quirk], bool] | None = None) -> list[tuple[Quirk, Located]]:
    """What the entries find in a model. A node is given by its first output."""
    used = {*model.applications}
    with model.result.root.context.entered():
        return [
            (entry, value)
            for entry in filter(only, _ENTRIES)
            if not (operators := entry.operators) or not used.isdisjoint(operators)
            for value in (model.nodes_where(entry.recognise, *operators) if operators else entry.recognise(model))
        ]
