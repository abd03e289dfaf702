"""Convolutions, pools and the pads before them, whose numbers an exporter works out from the size of the map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from shapeutils import Size, to_numpy_dtype
from shapeutils.passes._unfreeze.changes import refuse, text
from shapeutils.passes._unfreeze.doubts import beyond, read
from shapeutils.passes._unfreeze.explanations import (
    FIXED,
    choose,
    distance,
    fate,
    integers,
    is_length,
    need_opset,
    old_size,
    set_attributes,
)
from shapeutils.passes._unfreeze.frozen import Axis
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Rebuilder, attribute
from shapeutils.passes._unfreeze.sizes import vector
from shapeutils.passes._unfreeze.targets import replace_sizes

_WEIGHTS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
"""The position of the weight, which has the kernel's shape."""
_POOLS = ("AveragePool", "LpPool", "MaxPool", "QLinearAveragePool")
_MOVING = ("Cast", "DequantizeLinear", "Identity", "QuantizeLinear", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_SAME = "is what SAME gives"
_MOST_BINS = 8
_MOST_MULTIPLES = 6


class _Window(NamedTuple):
    """Along one axis."""

    span: int
    stride: int

    def total(self, size: Size) -> Size:
        """What SAME adds, so that there are ceil(size / stride) windows."""
        needed = self.span - 1 - (size - 1) % self.stride
        return needed if self.span >= self.stride else beyond(needed, 0)

    def same(self, size: Size, *, lower: bool) -> tuple[Size, Size]:
        total = self.total(size)
        begin = (total + lower) // 2
        return begin, total - begin

    def excess(self, dim: Size, old: int) -> Size:
        """0 where SAME gives what it gave at the old size."""
        if self.span == 1:
            return 0
        if self.span >= self.stride or self.total(old) != 0:
            return (dim - old) % self.stride
        return self.total(dim)


def _windows(graph: Rebuilder, node: NodeProto) -> list[_Window]:
    """Empty for a node that works out its own pads."""
    if node.op_type not in (*_WEIGHTS, *_POOLS) or attribute(node, "auto_pad", b"").startswith(b"SAME"):
        return []
    kernel = attribute(node, "kernel_shape") or graph.frozen.shape(node.input[_WEIGHTS.get(node.op_type, 0)])[2:]
    strides, dilations = (attribute(node, name) or [1] * len(kernel) for name in ("strides", "dilations"))
    windows = [_Window((k - 1) * d + 1, s) for k, s, d in zip(kernel, strides, dilations) if isinstance(k, int)]
    return windows if len(windows) == len(kernel) else []


def _same_pads(
    graph: Rebuilder, node: NodeProto, pads: Sequence[tuple[int, int]], dims: Sequence[Size], windows: Sequence[_Window]
) -> bool | None:
    """Whether the pads of some strided axes are SAME_LOWER's rather than SAME_UPPER's. None if they stay."""
    olds = [graph.new_dims.before(dim) for dim in dims]
    for lower in False, True:
        if all(pair == w.same(old, lower=lower) for pair, w, old in zip(pads, windows, olds) if isinstance(old, int)):
            excess = sum(w.excess(dim, old_size(graph, dim)) for w, dim in zip(windows, dims) if is_length(graph, dim))
            habit = "uneven" if any(a != b for a, b in pads) else "even" if any(a for a, _ in pads) else "zero"
            # Keras pads its depthwise layers by hand, and leaves the others to SAME.
            layer = "grouped " * (attribute(node, "group", 1) > 1) + node.op_type
            kind = f"{habit} pads of a {layer}" + ", more in front" * lower
            subject = f"the padding {text([pair[end] for end in (0, 1) for pair in pads])}"
            return lower if excess != 0 and read(graph, node, kind, subject, (FIXED, _SAME), excess=excess) else None
    return None


@mender("AveragePool", "MaxPool")
def mend_bins(graph: Rebuilder, node: NodeProto) -> None:
    """A pool that tiles the map may be global or adaptive, with a kernel that was worked out from the map."""
    dims, windows = graph.shape(node.input[0]) or (), _windows(graph, node)
    if not windows or any(attribute(node, "pads", ())) or set(attribute(node, "dilations", ())) - {1}:
        return
    lengths = {axis: w for axis, (dim, w) in enumerate(zip(dims[2:], windows), 2) if is_length(graph, dim)}
    olds = {axis: old_size(graph, dims[axis]) for axis in lengths}
    bins = {a: olds[a] // w.span for a, w in lengths.items() if w.span == olds[a] or w.span == w.stride}
    bins = {axis: count for axis, count in bins.items() if count * lengths[axis].span == olds[axis]}
    if not _looks_adaptive(graph, node, windows, [*bins.values()]) or len(bins) < len(lengths):
        bins = {axis: count for axis, count in bins.items() if count == 1 < olds[axis]}
    if not bins:
        return
    follows = (
        "covers the whole map" if set(bins.values()) == {1} else f"cuts any map into {text([*bins.values()])} bins"
    )
    readings: dict[str, Sequence[Size]] = {FIXED: [olds[a] for a in bins], follows: [dims[a] for a in bins]}
    kernel, strides = [w.span for w in windows], [w.stride for w in windows]
    if choose(graph, node, node.op_type, f"the kernel {text(kernel)}", readings) == FIXED:
        return
    if any(node.output[1:]):
        refuse(node, f"its kernel {follows}, but then it cannot give indices")
    for axis, count in bins.items():
        node.input[0] = _binned(graph, node, axis, dims[axis], count)
        kernel[axis - 2] = strides[axis - 2] = 1
    set_attributes(node, kernel_shape=kernel, strides=strides)


def _looks_adaptive(graph: Rebuilder, node: NodeProto, windows: Sequence[_Window], bins: Sequence[int]) -> bool:
    """A kernel of 2, or one that leaves many bins, is what any net has that shrinks its maps."""
    spans = {window.span for window in windows}
    # PyTorch's exporter writes the pads of every average but an adaptive one.
    is_marked = graph.frozen.producer_name == "pytorch" and attribute(node, "pads") is None
    return spans == {1} or is_marked or (max(spans) > 2 and max(bins, default=0) <= _MOST_BINS)


def _binned(graph: Rebuilder, node: NodeProto, axis: int, size: Size, count: int) -> str:
    """Bin i reaches from floor(i*size/count) to ceil((i + 1)*size/count)."""
    op, x = "ReduceMax" if node.op_type == "MaxPool" else "ReduceMean", node.input[0]

    def reduced(part: str) -> str:
        return graph.emit(op, part, [axis]) if graph.tracker.opset >= 18 else graph.emit(op, part, axes=[axis])

    if count == 1:
        return reduced(x)
    need_opset(graph, node, 10, "its kernel")
    bounds = [([i * size // count], [((i + 1) * size + count - 1) // count]) for i in range(count)]
    return graph.emit("Concat", *[reduced(graph.emit("Slice", x, *pair, [axis])) for pair in bounds], axis=axis)


@mender(*_WEIGHTS, *_POOLS)
def mend_window_pads(graph: Rebuilder, node: NodeProto) -> None:
    dims, windows = (graph.shape(node.input[0]) or ())[2:], _windows(graph, node)
    rank, strided = len(windows), [i for i, window in enumerate(windows) if window.stride > 1]
    if len(dims) != rank or attribute(node, "ceil_mode") or attribute(node, "auto_pad") == b"VALID":
        return
    pads = attribute(node, "pads") or [0] * 2 * rank
    pairs: list[tuple[Size, Size]] = [*zip(pads[:rank], pads[rank:])]
    lower = _same_pads(
        graph,
        node,
        [(pads[i], pads[rank + i]) for i in strided],
        [dims[i] for i in strided],
        [windows[i] for i in strided],
    )
    if lower is None:
        return
    is_plain = set(attribute(node, "dilations", ())) <= {1} and all(w.span >= w.stride for w in windows)
    if is_plain and all(pairs[i] == windows[i].same(1, lower=lower) for i in range(rank) if i not in strided):
        set_attributes(node, pads=None, auto_pad="SAME_LOWER" if lower else "SAME_UPPER")
        return
    # The runtime's own SAME takes no dilation, and shifts a window that is shorter than its stride.
    if node.op_type not in ("Conv", "FusedConv", "MaxPool") or any(node.output[1:]):
        refuse(node, f"its padding {_SAME}, which the runtime cannot work out for this window")
    need_opset(graph, node, 11, "its padding")
    for i in strided:
        pairs[i] = windows[i].same(dims[i], lower=lower)
    fill = np.array(-np.inf if node.op_type == "MaxPool" else 0, to_numpy_dtype(graph.tracker.dtype(node.input[0])))
    sizes = [size for end in (0, 1) for size in (0, 0, *[pair[end] for pair in pairs])]
    node.input[0] = graph.emit("Pad", node.input[0], vector(graph, sizes), fill)
    set_attributes(node, pads=None)


@mender("Pad")
def mend_pad(graph: Rebuilder, node: NodeProto) -> None:
    dims = graph.shape(node.input[0]) or ()
    pads = dict(enumerate(attribute(node, "pads", ()))) or integers(graph, node, 1)
    axes = [*integers(graph, node, 3).values()] if any(node.input[3:]) else range(len(dims))
    places = {
        axis % len(dims): (i, i + len(axes))
        for i, axis in enumerate(axes)
        if dims and is_length(graph, dims[axis]) and {i, i + len(axes)} <= pads.keys()
    }
    pairs = {axis: (pads[begin], pads[end]) for axis, (begin, end) in places.items()}
    windows = {axis: window for axis in pairs for window in _next_windows(graph, Axis(node.output[0], axis))}
    strided = [axis for axis, window in windows.items() if window.stride > 1]
    new: dict[int, tuple[Size, Size]] = {}
    lower = _same_pads(
        graph, node, [pairs[a] for a in strided], [dims[a] for a in strided], [windows[a] for a in strided]
    )
    if lower is not None:
        new = {axis: windows[axis].same(dims[axis], lower=lower) for axis in strided}
    elif not any(_is_margin(pairs[axis], w) for axis, w in windows.items()):
        is_idle = not any(pads.values())
        filled = {a: pair for a, pair in pairs.items() if (any(pair) or is_idle) and not fate(graph, node, a).demanded}
        new = _up_to_a_multiple(graph, node, dims, filled) or _by_its_own_size(graph, node, dims, filled)
    if new:
        need_opset(graph, node, 11, "its padding")
        replace_sizes(graph, node, 1, "pads", {i: n for axis, pair in new.items() for i, n in zip(places[axis], pair)})


def _by_its_own_size(
    graph: Rebuilder, node: NodeProto, dims: Sequence[Size], pairs: dict[int, tuple[int, int]]
) -> dict[int, tuple[Size, Size]]:
    """Pads as long as the axis, as before a convolution by FFT."""
    new: dict[int, tuple[Size, Size]] = {}
    for axis, pair in pairs.items():
        if (old := graph.new_dims.before(dims[axis])) in pair and max(pair) > 2:
            begin, end = (dims[axis] if pad == old else pad for pad in pair)
            readings = {FIXED: pair, f"follows {dims[axis]}": (begin, end)}
            if choose(graph, node, "pad", f"the pad {old}", readings) != FIXED:
                new[axis] = begin, end
    return new


def _is_margin(pair: tuple[int, int], window: _Window) -> bool:
    """Whether it only lets a window reach over the edge. One before windows that tile the map fills the last."""
    return (window.span > window.stride and sum(pair) < window.span) or sum(pair) == window.span - 1 == 2 * pair[0]


def _later(graph: Rebuilder, axis: Axis) -> Iterator[tuple[NodeProto, Axis]]:
    """The nodes that read an axis, also after it has been moved."""
    for reader in graph.frozen.readers[axis.value]:
        yield reader, axis
        for moved in graph.frozen.tied(reader, axis) if reader.op_type in _MOVING else ():
            yield from _later(graph, moved)


def _next_windows(graph: Rebuilder, axis: Axis) -> Iterator[_Window]:
    for reader, (_, number) in _later(graph, axis):
        yield from _windows(graph, reader)[number - 2 : number - 1] if number > 1 else ()


def _up_to_a_multiple(
    graph: Rebuilder, node: NodeProto, dims: Sequence[Size], pairs: dict[int, tuple[int, int]]
) -> dict[int, tuple[Size, Size]]:
    """Pads at the end, or around the middle, that are less than a number which divides the padded size."""
    is_centred = any(begin for begin, _ in pairs.values())
    if not pairs or any(end < 0 or begin != is_centred * (begin + end) // 2 for begin, end in pairs.values()):
        return {}
    olds = {axis: old_size(graph, dims[axis]) for axis in pairs}
    whole, most = gcd(*[olds[a] + sum(pair) for a, pair in pairs.items()]), max(map(sum, pairs.values()))
    multiples = [m for m in range(max(most + 1, 2), whole + 1) if whole % m == 0]
    # Windows or patches that are cut from the padded map name the multiple.
    parts = {size for axis in pairs for size in _parts(graph, Axis(node.output[0], axis))}
    multiples = [m for m in multiples if m in parts] or multiples
    if not multiples:
        return {}
    excess = sum((dims[axis] - old) % lcm(*multiples) for axis, old in olds.items())
    multiples = sorted(multiples, key=lambda m: m & (m - 1) != 0)[:_MOST_MULTIPLES]
    readings = [FIXED, *[f"fills up to a multiple of {m}" for m in multiples]]
    subject = f"the padding {text([pair[end] for end in (0, 1) for pair in pairs.values()])}"
    if not (choice := read(graph, node, f"pads up to {multiples}", subject, readings, excess=excess)):
        return {}
    totals = {axis: -dims[axis] % multiples[choice - 1] for axis in pairs}
    return {a: (total // 2, total - total // 2) if is_centred else (0, total) for a, total in totals.items()}


def _parts(graph: Rebuilder, axis: Axis) -> Iterator[int]:
    """The sizes of the parts into which strides and Reshapes cut an axis."""
    yield from (window.stride for window in _next_windows(graph, axis))
    for reader, (name, number) in _later(graph, axis):
        before, after = ([n or 0 for n in graph.frozen.shape(x)] for x in (name, reader.output[0]))
        for i in range(len(after) - 1) if reader.op_type == "Reshape" else ():
            if prod(after[:i]) == prod(before[:number]) and after[i] * after[i + 1] == before[number]:
                yield from [size for size in after[i + 1 : i + 2] if isinstance(size, int)]


@mender("Reshape")
def mend_single_window(graph: Rebuilder, node: NodeProto) -> None:
    """A map that is cut into one window. Swin shrinks its window to such a map, and does not shift it."""
    dims, after = graph.shape(node.input[0]) or (), graph.frozen.shape(node.output[0])
    for axis in range(len(dims) - 1) if len(after) == len(dims) + 2 else ():
        sides, (rows, window, columns, width) = dims[axis : axis + 2], after[axis : axis + 4]
        if not isinstance(window, int) or not 1 < window == width or 1 not in (rows, columns):
            continue
        if [graph.new_dims.before(side) for side in sides] != [(count or 0) * window for count in (rows, columns)]:
            continue
        if single := [side for side in sides if is_length(graph, side) and old_size(graph, side) == window]:
            readings = "is fixed, and is shifted on a larger map", "is as large as the map"
            excess = sum(distance(side, window) for side in single)
            cut = [size for side in sides for size in (side // window, window)]
            if read(graph, node, "single window", f"the window of {window}", readings, excess=excess):
                cut = [size for side in sides for size in ((1, side) if side in single else (side // window, window))]
            node.input[1] = vector(graph, [*dims[:axis], *cut, *dims[axis + 2 :]])
            return
