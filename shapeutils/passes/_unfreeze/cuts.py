"""Places along a new dim, in a Slice, a Gather or a Split. One that lies nearer the other end may count from there."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, product

from onnx import NodeProto

from shapeutils import Dim, Size
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.doubts import beyond, read
from shapeutils.passes._unfreeze.explanations import (
    FIXED,
    choose,
    fate,
    integers,
    is_length,
    need_opset,
    old_size,
    set_attributes,
    twins,
)
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Rebuilder, attribute
from shapeutils.passes._unfreeze.targets import replace_sizes

_FAR = 2**31 - 1
_OTHER_END = "counts from the other end"
_MOST_LAYOUTS = 256


@mender("Slice")
def mend_slice(graph: Rebuilder, node: NodeProto) -> None:
    dims, has_inputs = graph.shape(node.input[0]), len(node.input) > 1
    starts, ends, axes, steps = (
        integers(graph, node, position) if has_inputs else dict(enumerate(attribute(node, name, ())))
        for position, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    if not any(node.input[3:4]) and not axes:
        axes = {place: place for place in (*starts, *ends)}
    new_starts, new_ends = dict[int, Size](), dict[int, Size]()
    for place, axis in axes.items() if dims else ():
        if not dims or not isinstance(dim := dims[axis], Dim) or not (old := old_size(graph, dim)):
            continue
        start, end, step = starts.get(place), ends.get(place), steps.get(place, 1)
        if start is not None:
            new_starts[place] = _place(graph, node, "start", start, dim)
        if end is None:
            continue
        demanded = fate(graph, node, axis % len(dims)).demanded if step == 1 and old < 2 * end <= 2 * old else None
        if end == old and step > 0 and (demanded == dim or not is_length(graph, dim)):
            new_ends[place] = _FAR
        elif demanded is not None and start is not None and new_starts[place] == start >= 0:
            # A crop that starts further in may be centred, and that is known only where it keeps both margins.
            new_ends[place] = end - old if end < old and (start or demanded == dim + end - old) else start + demanded
        elif start and step == 1 and 0 < start < end < old and abs(start + end - old) <= 1:
            new_starts[place], new_ends[place] = _centred(graph, node, start, end, dim)
        else:
            new_ends[place] = _place(graph, node, "end", end, dim)
    for position, name, olds, new in (1, "starts", starts, new_starts), (2, "ends", ends, new_ends):
        if has_inputs:
            replace_sizes(graph, node, position, name, new)
        elif (values := [*(olds | new).values()]) != [*olds.values()]:
            if not all(isinstance(value, int) for value in values):
                need_opset(graph, node, 10, f"its {name}")
            set_attributes(node, **{name: values})
            graph.report(node, f"the {name} {text([*olds.values()])} became {text(values)}")


def _centred(graph: Rebuilder, node: NodeProto, start: int, end: int, dim: Dim) -> Sequence[Size]:
    old, length = old_size(graph, dim), end - start
    readings: dict[str, Sequence[Size]] = {FIXED: (start, end), "keeps its margins": (start, end + dim - old)}
    for first in (dim - length) // 2, dim // 2 - length // 2:
        if old_size(graph, first) == start:
            readings[f"starts at {first}"] = first, first + length
    return readings[choose(graph, node, "crop", f"the crop from {start} to {end}", readings)]


def _place(graph: Rebuilder, node: NodeProto, noun: str, place: int, dim: Dim) -> Size:
    old, subject = old_size(graph, dim), f"the {noun} {place}"
    if place == old or place == -old - (noun == "end"):
        # A Slice clamps, so up to the old size this is the far end under both readings.
        if not is_length(graph, dim):
            return _FAR if place > 0 else -_FAR
        far = read(graph, node, f"whole {noun} {place}", subject, (FIXED, f"follows {dim}"), excess=beyond(dim, old))
        return place if not far else _FAR if place > 0 else -_FAR
    if not (old <= 2 * place < 2 * old or old < -2 * place <= 2 * old) or place == -1:
        return place
    readings: dict[str, list[Size]] = {FIXED: [place], _OTHER_END: [place + (dim - old) * (1 if place > 0 else -1)]}
    if place == old // 2 > 1:
        readings["is the middle"] = [dim // 2]
    if noun == "end":
        readings |= {f"is {twin}": [twin] for twin in twins(graph, place, dim)}
    choice = choose(graph, node, f"{noun} {place}", subject, readings)
    return place - old * (1 if place > 0 else -1) if choice == _OTHER_END else readings[choice][0]


@mender("Gather")
def mend_index(graph: Rebuilder, node: NodeProto) -> None:
    """One index, as of the last token."""
    dims, indices = graph.shape(node.input[0]), graph.shape(node.input[1])
    index = integers(graph, node, 1).get(0) if indices is not None and set(indices) <= {1} else None
    if not dims or index is None or not is_length(graph, dim := dims[attribute(node, "axis", 0)]):
        return
    assert isinstance(dim, Dim)
    if (new := _place(graph, node, "index", index, dim)) != index:
        new = 0 if new == -_FAR else new
        node.input[1] = graph.emit("Reshape", [new], [*indices]) if indices else graph.tracker.emit_size(new)
        graph.report(node, f"the index {index} became {new}")


@mender("Split")
def mend_split(graph: Rebuilder, node: NodeProto) -> None:
    """Some part must follow the size. Parts that are as long as tensors which were joined before are those again."""
    dims, parts = graph.shape(node.input[0]), attribute(node, "split") or [*integers(graph, node, 1).values()]
    if not dims or len(parts) != len(node.output) or not is_length(graph, dim := dims[attribute(node, "axis", 0)]):
        return
    options = [[part, *[twin for twin in twins(graph, part) if twin != dim]] for part in parts]
    layouts = [layout for layout in islice(product(*options), _MOST_LAYOUTS) if sum(layout) == dim]
    new: Sequence[Size]
    if len(layouts) == 1 and isinstance(dim, Dim) and dim.op == "+":
        new = layouts[0]
    else:
        readings: dict[str, Sequence[Size]] = {FIXED: parts}
        for i, part in enumerate(parts):
            readings[f"gives the rest to part {i}"] = [*parts[:i], part + dim - sum(parts), *parts[i + 1 :]]
        if len(set(parts)) == 1:
            share = (dim + len(parts) - 1) // len(parts)
            readings["has equal parts"] = [*[share] * (len(parts) - 1), dim - share * (len(parts) - 1)]
        new = readings[choose(graph, node, "split", f"the split {text(parts)}", readings)]
    if [*new] != parts:
        need_opset(graph, node, 13, "its split")
        replace_sizes(graph, node, 1, "split", dict(enumerate(new)))
