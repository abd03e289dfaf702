"""A Resize goes to a fixed size, by a ratio, or to the size of another tensor. Frozen, all three look alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.explanations import (
    FIXED,
    choose,
    fate,
    integers,
    is_length,
    need_opset,
    old_size,
    presume,
    set_attributes,
    twins,
)
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import vector
from shapeutils.passes._unfreeze.targets import replace_sizes

_RATIO, _TWIN = "keeps its ratio to the input", "is another tensor's"
_ROUND = 5
"""An author writes a ratio such as 2, 3/2 or 1/8: one of its terms is 1, or neither is more than this."""


@mender("Resize", "Upsample")
def mend_resize(graph: Rebuilder, node: NodeProto) -> None:
    if not (dims := graph.shape(node.input[0])):
        return
    axes = [axis % len(dims) for axis in attribute(node, "axes") or range(len(dims))]
    if sizes := integers(graph, node, 3):
        if Origin.INPUTS not in graph.source(node.input[0]) and not any(map(graph.new_dims.names_in, dims)):
            return  # an interpolated table follows where it meets the new dim, which leaves no doubt
        new = _targets(graph, node, dims, {axes[place]: size for place, size in sizes.items()})
        replace_sizes(graph, node, 3, "sizes", {axes.index(axis): size for axis, size in new.items()})
    elif not any(node.input[3:]):
        _mend_scales(graph, node, dims, axes)


def _mend_scales(graph: Rebuilder, node: NodeProto, dims: Sequence[Size], axes: Sequence[int]) -> None:
    """Exporters also write a size as its quotient by the input's."""
    array = graph.tracker.constant(node.input[-1] if len(node.input) < 3 else node.input[2])
    scales = attribute(node, "scales") or (array.tolist() if array is not None and len(node.input) > 1 else [])
    if len(scales) != len(axes) or not (after := graph.frozen.shape(node.output[0])):
        return
    sizes = {
        axis: size
        for axis, scale in zip(axes, scales)
        if scale != 1
        and isinstance(size := after[axis], int)
        and isinstance(old := graph.new_dims.before(dims[axis]), int)
        and abs(scale * old - size) < 1e-3
    }
    new = _targets(graph, node, dims, sizes, by_scale=True)
    if any(size != _scaled(graph, dims[axis], sizes[axis]) for axis, size in new.items()):
        need_opset(graph, node, 11, "its size")
        target = [
            new.get(axis, dims[axis] * _ratio(scale).numerator // _ratio(scale).denominator)
            for axis, scale in zip(axes, scales)
        ]
        empty = graph.constant(array[:0]) if array is not None and graph.tracker.opset < 13 else ""
        node.input[2:] = [empty, vector(graph, target)]
        graph.report(node, f"the scales {text([f'{scale:g}' for scale in scales])} became the sizes {text(target)}")


def _ratio(scale: float) -> Fraction:
    return Fraction(scale).limit_denominator(1024)


@mender("ConvTranspose")
def mend_output_shape(graph: Rebuilder, node: NodeProto) -> None:
    """An `output_shape` that follows the input is the pads that give it."""
    dims, shape = graph.shape(node.input[0]) or (), attribute(node, "output_shape")
    kernel = attribute(node, "kernel_shape") or (graph.shape(node.input[1]) or ())[2:]
    if not shape or not kernel or not any(is_length(graph, dim) for dim in dims[2:]):
        return
    rank, olds = len(kernel), [graph.new_dims.before(dim) for dim in dims[2:]]
    strides, dilations = (attribute(node, name) or [1] * rank for name in ("strides", "dilations"))
    sizes = dict(enumerate(shape[-rank:], 2))
    grown = [size + stride * (dim - old) for size, stride, dim, old in zip(sizes.values(), strides, dims[2:], olds)]
    readings: dict[str, Sequence[Size]] = {FIXED: [*sizes.values()], "grows with the input": grown}
    subject = f"the output_shape {text(shape)}"
    if not any(fate(graph, node, axis).demanded for axis in sizes):
        if all(_restores(graph, dims[axis], size) for axis, size in sizes.items() if is_length(graph, dims[axis])):
            if presume(graph, node, "restored output_shape", subject, [*readings][::-1]):
                return
        elif choose(graph, node, "output_shape", subject, readings) == FIXED:
            return
    extras = attribute(node, "output_padding") or [0] * rank
    totals = [
        s * (old - 1) + extra + (k - 1) * d + 1 - size
        for s, old, extra, k, d, size in zip(strides, olds, extras, kernel, dilations, sizes.values())
    ]
    if all(isinstance(total, int) for total in totals):
        extras, totals = [extra + max(-t, 0) for extra, t in zip(extras, totals)], [max(t, 0) for t in totals]
        halves = [t // 2 for t in totals], [t - t // 2 for t in totals]
        begins, ends = halves if attribute(node, "auto_pad") == b"SAME_UPPER" else halves[::-1]
        set_attributes(node, output_shape=None, auto_pad=None, pads=[*begins, *ends], output_padding=extras)
        graph.report(node, f"{subject} became {text(grown)}")


def _targets(
    graph: Rebuilder, node: NodeProto, dims: Sequence[Size], sizes: Mapping[int, int], *, by_scale: bool = False
) -> dict[int, Size]:
    """What the old sizes of some axes of the output become."""
    settled: dict[int, Size] = {}
    doubtful: dict[int, int] = {}
    # A table is interpolated anew where it is joined with a new dim.
    is_data = Origin.INPUTS in graph.source(node.input[0])
    for axis, size in sizes.items():
        dim = dims[axis]
        is_authors = by_scale and is_length(graph, dim) and _is_round(graph, dim, size)
        if dim == size or not size or (isinstance(dim, Dim) and not graph.new_dims.names_in(dim)):
            continue
        if graph.new_dims.names_in(dim) and (not is_length(graph, dim) or (axis == 0 and old_size(graph, dim) == size)):
            settled[axis] = _scaled(graph, dim, size)
        elif (demanded := fate(graph, node, axis).demanded) is not None:
            settled[axis] = _scaled(graph, dim, size) if is_authors else demanded
        elif is_authors and not _restores(graph, dim, size) and _stays_a_scale(graph, node, dim, size):
            settled[axis] = _scaled(graph, dim, size)
        elif is_length(graph, dim) or (twins(graph, size) and (is_data or fate(graph, node, axis).shows)):
            doubtful[axis] = size
    return settled | (dict(zip(doubtful, _weighed(graph, node, dims, doubtful, by_scale))) if doubtful else {})


def _stays_a_scale(graph: Rebuilder, node: NodeProto, dim: Size, size: int) -> bool:
    """tf2onnx writes every size as a scale. There a round one is believed only where it enlarges a layer's output."""
    if graph.frozen.producer_name != "tf2onnx":
        return True
    source = graph.frozen.writers.get(node.output[0])
    while source and source.input and not any(word in source.op_type for word in ("Conv", "Gemm", "MatMul", "Pool")):
        source = graph.frozen.writers.get(source.input[0])
    if not source or size < old_size(graph, dim):
        return False
    return not presume(graph, node, "round scale", "its scale", ["is the author's", "was worked out from a size"])


def _weighed(
    graph: Rebuilder, node: NodeProto, dims: Sequence[Size], sizes: Mapping[int, int], by_scale: bool
) -> Sequence[Size]:
    pairs, subject = [(dims[axis], size) for axis, size in sizes.items()], f"the size {text([*sizes.values()])}"
    following: dict[str, Sequence[Size]] = {}
    options = [twins(graph, size, dim) for dim, size in pairs]
    lengths = [name for name in graph.new_dims.old if name not in graph.new_dims.batches]
    if len(lengths) == len(pairs) and not any(isinstance(dim, Dim) for dim, _ in pairs):
        options = [[dim for dim in found if dim.names == {name}] for found, name in zip(options, lengths)]
    for rank in range(max(map(len, options))):
        like = [found[min(rank, len(found) - 1)] if found else size for found, (_, size) in zip(options, pairs)]
        following[f"{_TWIN}, {text(like)}"] = like
    if not following or all(_is_round(graph, dim, size) for dim, size in pairs):
        ratio = {_RATIO: [_scaled(graph, dim, size) for dim, size in pairs]}
        following = ratio | following if by_scale else following | ratio
    if all(_restores(graph, dim, size) for dim, size in pairs):
        if presume(graph, node, "restored size", subject, ["follows the model's input", FIXED]):
            return [*sizes.values()]
    else:
        following = {FIXED: [*sizes.values()], **following}
    return following[choose(graph, node, "size", subject, following)]


def _restores(graph: Rebuilder, dim: Size, size: int) -> bool:
    """Whether a smaller map goes back to just the size of the model's input, as for a label of each pixel."""
    return 0 < old_size(graph, dim) < size and any(twin.name for twin in twins(graph, size, dim))


def _is_round(graph: Rebuilder, dim: Size, size: int) -> bool:
    if not (old := old_size(graph, dim)):
        return False
    terms = Fraction(size, old).as_integer_ratio()
    return 1 in terms or max(terms) <= _ROUND


def _scaled(graph: Rebuilder, dim: Size, size: int) -> Size:
    return dim * size // old if (old := old_size(graph, dim)) else size
