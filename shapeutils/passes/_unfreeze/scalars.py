"""Divisors, factors, offsets and bounds that equal a length, an area, or a simple function of one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from math import isclose, log, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from shapeutils import DType, Size, to_numpy_dtype
from shapeutils.passes._unfreeze.changes import text
from shapeutils.passes._unfreeze.doubts import read
from shapeutils.passes._unfreeze.explanations import FIXED, departure, is_length, need_opset, old_size, set_attributes
from shapeutils.passes._unfreeze.menders import mender
from shapeutils.passes._unfreeze.rebuilder import Origin, Rebuilder, attribute

_SCALING = ("Div", "Mul")
_SHIFTING = ("Add", "Sub")
_BOUNDING = ("Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod")
_SUMS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSum", "ReduceSumSquare")
_PRODUCTS = ("Einsum", "Gemm", "MatMul")
_LAYERS = ("Conv", "ConvTranspose", "GRU", "LSTM", "RNN", "Shape", *_PRODUCTS)
_RECTIFIERS = ("Clip", "Max", "Min", "Relu")
_EVERYDAY = (0.5, sqrt(0.5), sqrt(2), 2, 255, 1 / 255)
"""Of a GELU, a box or a pixel. They are doubted only after a sum."""
_NEAR = 6
"""So many nodes back, a sum still explains a constant."""


class _Form(NamedTuple):
    """A function of a size."""

    words: str
    value: Callable[[int], float]
    operators: tuple[str, ...] = ()


_ITSELF, _INVERSE = _Form("{}", float), _Form("1/({})", lambda n: 1 / n, ("Reciprocal",))
_ROOT = _Form("sqrt({})", sqrt, ("Sqrt",))
_INVERSE_ROOT = _Form("1/sqrt({})", lambda n: 1 / sqrt(n), ("Sqrt", "Reciprocal"))
_NEGATIVE, _LOG = _Form("-({})", lambda n: -n, ("Neg",)), _Form("log({})", log, ("Log",))
_UNBIASED = _Form("n/(n - 1) for n = {}", lambda n: n / max(n - 1, 1), ("Unbiased",))
_HALF = _Form("({})/2", lambda n: n / 2, ("Half",))
_INVERSE_HALF = _Form("2/({})", lambda n: 2 / n, ("Half", "Reciprocal"))
_FACTORS = (_ITSELF, _INVERSE, _ROOT, _INVERSE_ROOT, _UNBIASED)


class _Reading(NamedTuple):
    form: _Form
    sizes: tuple[Size, ...]
    """One, or two that take turns along the last axis, as a width and a height do in a box."""


@mender(*_SCALING, *_SHIFTING, *_BOUNDING)
def mend_scalar(graph: Rebuilder, node: NodeProto) -> None:
    original, op = graph.frozen.writers.get(node.output[0], node), node.op_type
    for position, name in enumerate(node.input):
        others = [other for other in original.input if other and other != name]
        x = next((other for other in others if graph.source(other) & (Origin.INPUTS | Origin.POSITIONS)), None)
        if x is None or not name or graph.source(name) or (array := graph.tracker.constant(name)) is None:
            continue
        if array.dtype.kind not in "fi" or not (values := _period(array)):
            continue
        forms = _FACTORS if op in _SCALING else (_ITSELF, _NEGATIVE, _LOG) if op in _SHIFTING else (_ITSELF,)
        noun = {"Div": "divisor", "Mul": "factor", "Add": "offset", "Sub": "offset"}.get(op, "bound")
        if reading := _explained(graph, node, x, noun, values, forms, array.dtype):
            node.input[position] = _computed(graph, reading, graph.tracker.dtype(name), array.shape)


@mender("Clip")
def mend_old_clip(graph: Rebuilder, node: NodeProto) -> None:
    """Before opset 11 the bounds are attributes."""
    x, bound = node.input[0], attribute(node, "max", 0)
    if reading := _explained(graph, node, x, "bound", [bound], [_ITSELF], np.dtype("f")):
        need_opset(graph, node, 8, "its bound")
        node.input[0] = graph.emit("Min", node.input[0], _computed(graph, reading, graph.tracker.dtype(x), ()))
        set_attributes(node, max=None)


@mender("Gemm")
def mend_alpha(graph: Rebuilder, node: NodeProto) -> None:
    x, alpha = node.input[0], attribute(node, "alpha", 1.0)
    if reading := _explained(graph, node, x, "factor", [alpha], _FACTORS, np.dtype("f"), _summed_by(graph, node)):
        node.input[0] = graph.emit("Mul", node.input[0], _computed(graph, reading, graph.tracker.dtype(x), ()))
        set_attributes(node, alpha=None)


def _period(array: np.ndarray[Any, Any]) -> list[float]:
    """The one number that fills an array, or the two that take turns in a point or a box."""
    if not array.size or (array.size > 4 and array.min() != array.max()):
        return []
    flat = array.flat[:5].tolist()
    if len(flat) in (2, 4) and len(flat) == array.shape[-1] and flat[:2] == flat[-2:]:
        return [*flat[:2]]
    return [*flat[:1]] if len(set(flat)) == 1 else []


def _explained(
    graph: Rebuilder,
    node: NodeProto,
    x: str,
    noun: str,
    values: Sequence[float],
    forms: Sequence[_Form],
    dtype: np.dtype[Any],
    summed: Sequence[Size] = (),
) -> _Reading | None:
    """The formula that gave the numbers which meet `x`, or None if they stay."""
    if set(values) <= {0, 1, -1} or not np.isfinite(values).all():
        return None
    # A file may hold a number as it was printed, with six digits.
    tolerance = max(float(np.finfo(dtype).eps), 1e-5) if dtype.kind == "f" else 0
    options = [(form, size) for size in (*summed, *_summed_before(graph, x)) for form in forms]
    if not any(_has_another_cause(graph, node, x, value, tolerance) for value in values):
        dims = [dim for dim in graph.shape(x) or () if is_length(graph, dim)]
        areas = [prod(dims)] if len(set(dims)) > 1 else []
        options += [(form, size) for size in (*dims, *areas) for form in forms if form not in (_LOG, _UNBIASED)]
        # Boxes and points are scaled to the image, whose dims they do not have.
        sides = [dim for dim in graph.axes if dim.name and is_length(graph, dim)]
        options += [(form, side) for side in sides for form in forms if form in (_ITSELF, _INVERSE)]
        if len(values) == 2 or _is_coordinate(graph, node, x):
            options += [(form, size) for size in (*dims, *sides) for form in (_HALF, _INVERSE_HALF)]
    elif _is_attention_scale(graph, x, values[0], tolerance):
        return None
    options += [(form, size - 1) for form, size in options if form is not _UNBIASED]
    fitting = [
        [
            (f, n)
            for f, n in dict.fromkeys(options)
            if (old := old_size(graph, n)) > 1 and isclose(f.value(old), value, rel_tol=tolerance)
        ]
        for value in values
    ]
    found = [_Reading(form, (size,)) for form, size in fitting[0] if len(set(values)) == 1]
    if len(values) == 2:
        pairs = permutations(dict.fromkeys([*fitting[0], *fitting[1]]), 2)
        found += [
            _Reading(a[0], (a[1], b[1])) for a, b in pairs if a[0] is b[0] and a in fitting[0] and b in fitting[1]
        ]
    if not found:
        return None
    readings = {"is " + " and ".join(map(each.form.words.format, each.sizes)): each for each in found}
    # Each function is monotone, so it keeps its value just where its size does.
    excess = departure(graph, [(graph.new_dims.before(size), size) for each in found for size in each.sizes])
    number = f"{values[0]:g}" if len(set(values)) == 1 else text([f"{value:g}" for value in values])
    choice = read(graph, node, f"{noun}: {[*readings]}", f"the {noun} {number}", [FIXED, *readings], excess=excess)
    return [None, *readings.values()][choice]


def _is_coordinate(graph: Rebuilder, node: NodeProto, x: str) -> bool:
    """Coordinates are moved to the middle of a map, or scaled to reach from -1 to 1."""
    later = _after(graph, node.output[0], _NEAR)
    return Origin.POSITIONS in graph.source(x) or any(other.op_type == "GridSample" for other in later)


def _has_another_cause(graph: Rebuilder, node: NodeProto, x: str, value: float, tolerance: float) -> bool:
    """Whether ordinary nets have this number here at any size."""
    frozen = graph.frozen

    def is_among(*numbers: float) -> bool:
        return any(isclose(abs(value), number, rel_tol=tolerance) for number in numbers)

    if is_among(3, 6, 1 / 6):  # ReLU6, and hard-swish: x * relu6(x + 3) / 6
        near = [node, *frozen.readers[node.output[0]], *_before(graph, x, 3)]
        if any(other.op_type in _RECTIFIERS for other in near):
            return True
    strides = [
        graph.new_dims.old[name] / old_size(graph, dim)
        for dim in graph.shape(x) or ()
        for name in graph.new_dims.names_in(dim)
        if is_length(graph, dim) and node.op_type == "Mul"
    ]
    widths = [sqrt(dim) for dim in (graph.shape(x) or ())[-1:] if isinstance(dim, int) and node.op_type == "Mul"]
    is_embedding = any(other.op_type == "Gather" for other in _before(graph, x, 1))
    return is_among(*_EVERYDAY, *strides, *widths * is_embedding) or _is_attention_scale(graph, x, value, tolerance)


def _is_attention_scale(graph: Rebuilder, x: str, value: float, tolerance: float) -> bool:
    """The root of the fixed dim that a product sums over, on its result or on an operand, or the fourth on both."""
    frozen = graph.frozen
    products = [node for node in (*_before(graph, x, 3), *_after(graph, x, 4)) if node.op_type in _PRODUCTS]
    depths = {depth for node in products for depth in frozen.shape(node.input[0])[-1:] if isinstance(depth, int)}
    fixed = {
        dim for name in (x, *[name for node in products for name in node.input]) for dim in graph.shape(name) or ()
    }
    return any(
        isclose(value, d**power, rel_tol=tolerance) for d in depths & fixed for power in (0.5, -0.5, 0.25, -0.25)
    )


def _before(graph: Rebuilder, name: str, steps: int) -> list[NodeProto]:
    """The nodes that lead to a value, back to the last layer."""
    found: dict[str, NodeProto] = {}
    names = [name]
    for _ in range(steps):
        nodes = {name: node for name in names if name not in found and (node := graph.frozen.writers.get(name))}
        found |= nodes
        names = [name for node in nodes.values() if node.op_type not in _LAYERS for name in node.input]
    return [*found.values()]


def _after(graph: Rebuilder, name: str, steps: int) -> list[NodeProto]:
    """The nodes that a value leads to, up to the next layer."""
    found: dict[str, NodeProto] = {}
    names = [name]
    for _ in range(steps):
        nodes = {node.output[0]: node for name in names for node in graph.frozen.readers[name] if node.output}
        names = [name for name, node in nodes.items() if name not in found and node.op_type not in _LAYERS]
        found |= nodes
    return [*found.values()]


def _summed_before(graph: Rebuilder, name: str) -> Iterator[Size]:
    for node in _before(graph, name, _NEAR):
        yield from _summed_by(graph, node)


def _summed_by(graph: Rebuilder, node: NodeProto) -> list[Size]:
    """The counts that a sum over new dims may be divided by: of its terms, and of all that a row had."""
    if node.op_type not in (*_SUMS, *_PRODUCTS, "GlobalAveragePool", "GlobalLpPool"):
        return []
    dims = graph.shape(node.input[0]) or ()
    if node.op_type in ("Gemm", "MatMul"):
        summed = [*dims[:1]] if attribute(node, "transA") else [*dims[-1:]]
    else:
        summed = [*(Counter(dims) - Counter(graph.shape(node.output[0]) or ())).elements()]
    new = [dim for dim in summed if old_size(graph, dim) > 1]
    row = [dim for dim in dims if isinstance(dim, int) or is_length(graph, dim)]
    return [*dict.fromkeys([*new, prod(new), prod(summed), prod(row)])] if new else []


def _computed(graph: Rebuilder, reading: _Reading, dtype: int, shape: Sequence[int]) -> str:
    form, sizes = reading
    is_whole = form in (_ITSELF, _NEGATIVE) and to_numpy_dtype(dtype).kind == "i"
    working = DType.INT64 if is_whole else DType.FLOAT64 if dtype == DType.FLOAT64 else DType.FLOAT32
    vector = graph.tracker.emit_sizes(sizes * (shape[-1] // 2)) if len(sizes) > 1 else graph.tracker.emit_size(sizes[0])
    name = graph.cast(vector, working)
    for op in form.operators:
        if op in ("Half", "Unbiased"):
            name = graph.emit("Div", name, 2 if op == "Half" else graph.emit("Sub", name, 1))
        else:
            name = graph.emit(op, name)
    name = graph.cast(name, dtype)
    if prod(shape) == 1 or len(sizes) > 1:
        return graph.emit("Reshape", name, [*shape]) if shape else name
    return graph.emit("Expand", name, [*shape])
