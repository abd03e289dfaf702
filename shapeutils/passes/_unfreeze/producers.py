"""Computes a value anew with another size along one axis, by going back through the node that made it.

The old node stays for its other readers, and a copy gets the operands that give the new size.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from math import prod
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, numpy_helper

from shapeutils import Size
from shapeutils.passes._unfreeze.doubts import read
from shapeutils.passes._unfreeze.grids import size_formula
from shapeutils.passes._unfreeze.layouts import layout_of
from shapeutils.passes._unfreeze.needs import Need
from shapeutils.passes._unfreeze.rebuilder import attribute
from shapeutils.passes._unfreeze.sizes import batch_in, reshaped, rows_of, vector
from shapeutils.passes._unfreeze.tables import array_of, check_fill

Rule: TypeAlias = Callable[[Need, NodeProto], str | None]
_RULES: dict[str, Rule] = {}

BROADCASTING = (
    *("Add", "Div", "Max", "Mean", "Min", "Mod", "Mul", "Pow", "PRelu", "Sub", "Sum", "Where"),
    *("And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Or", "Xor"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
)
_SHAPE_KEEPING = (
    *("Abs", "BitwiseNot", "Cast", "CastLike", "Ceil", "Cos", "CumSum", "Elu", "Erf", "Exp", "Floor", "Gelu"),
    *("Identity", "IsInf", "IsNaN", "LeakyRelu", "Log", "LogSoftmax", "Neg", "Not", "Reciprocal", "Relu", "Round"),
    *("Sigmoid", "Sign", "Sin", "Softmax", "Softplus", "Sqrt", "Tan", "Tanh", "Trilu", "EyeLike"),
    *("DequantizeLinear", "QuantizeLinear", "LayerNormalization"),
)
_RESHAPING = "Flatten", "Reshape", "Squeeze", "Unsqueeze"
_SMALL_START = 2
"""A slice that starts here at the latest only skips the rows of special tokens."""


def recomputed(need: Need) -> str | None:
    """None for a constant, and for a node that does not show how its output would go on."""
    node = None if need.name in need.graph.stored else need.graph.tracker.node(need.name)
    rule = _RULES.get(node.op_type) if node and node.domain in ("", "ai.onnx") else None
    return rule(need, node) if node and rule else None


def axis_of(label: str, term: str) -> int:
    """The axis that has a label in one term of an Einsum."""
    place = term.index(label)
    return place - len(term) if "..." in term[:place] else place


def _rule(*operators: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


def _copy(need: Need, node: NodeProto, inputs: Mapping[int, str]) -> str:
    fresh, copy = need.graph.tracker.fresh_name, deepcopy(node)
    for position, name in inputs.items():
        copy.input[position] = name
    copy.name = node.name and fresh(node.name)
    copy.output[:] = [name and fresh(name) for name in node.output]
    need.graph.add(copy, need.graph.source(need.name))
    return copy.output[[*node.output].index(need.name)]


def _through(need: Need, node: NodeProto, axes: Mapping[int, int]) -> dict[int, str]:
    """The inputs at some positions, each with the new size along its axis, unless it broadcasts there."""
    shapes = {i: need.graph.shape(node.input[i]) for i in axes if node.input[i]}
    return {
        i: need.of(node.input[i], axes[i])
        for i, dims in shapes.items()
        if dims is None or (-len(dims) <= axes[i] < len(dims) and dims[axes[i]] != 1)
    }


def _rank(need: Need, name: str) -> int:
    dims = need.graph.shape(name)
    return need.refuse("it is computed from a value of unknown rank") if dims is None else len(dims)


def _integers(need: Need, node: NodeProto, position: int, name: str, default: Any = None) -> Any:
    """An input that earlier opsets have as an attribute."""
    if not any(node.input[position : position + 1]):
        return attribute(node, name, default)
    contents = need.graph.tracker.contents(node.input[position])
    if contents is None or not all(isinstance(element, int) for element in contents):
        need.refuse(f"it comes from a {node.op_type} whose {name} are not constant")
    return contents


def _with_entry(need: Need, name: str, place: int, size: Size) -> str:
    """A vector of sizes with one of them changed."""
    graph, dims = need.graph, need.graph.shape(name)
    if not dims or not isinstance(count := dims[0], int):
        need.refuse("it is computed from sizes of unknown length")
    contents = graph.tracker.contents(name) or [None] * count
    elements = [
        size if i == place % count else old if isinstance(old, int) else graph.emit("Gather", name, [i])
        for i, old in enumerate(contents)
    ]
    return vector(graph, elements)


@_rule(*_SHAPE_KEEPING)
def _shape_keeping(need: Need, node: NodeProto) -> str | None:
    return _copy(need, node, {0: need.of(node.input[0], need.axis)}) if need.name == node.output[0] else None


@_rule(*BROADCASTING, "Clip")
def _elementwise(need: Need, node: NodeProto) -> str:
    inputs = _through(need, node, dict.fromkeys(range(len(node.input)), need.axis - len(need.dims)))
    return _copy(need, node, inputs | _numbers_that_follow(need, node))


def _numbers_that_follow(need: Need, node: NodeProto) -> dict[int, str]:
    """The `n` of `arange(n)/n`, which a padded run cannot tell from a fixed number."""
    graph, inputs = need.graph, {}
    for position, name in enumerate(node.input if not batch_in(graph, need.size) else ()):
        array = array_of(graph, name) if name and prod(graph.shape(name) or ()) == 1 else None
        if array is None or array.dtype.kind not in "if":
            continue
        if formula := size_formula(need, array.item(), halves=node.op_type in ("Add", "Sub")):
            subject, readings = f"the {array.item():g} that {need.subject} is computed with", ("is fixed", "follows it")
            if read(graph, need.node, f"grid's {node.op_type}", subject, readings, needs_reference=True):
                inputs[position] = graph.emit("Reshape", formula(graph.tracker.dtype(name)), np.int64(array.shape))
    return inputs


@_rule("Transpose")
def _transpose(need: Need, node: NodeProto) -> str:
    order = attribute(node, "perm") or range(len(need.dims))[::-1]
    return _copy(need, node, {0: need.of(node.input[0], order[need.axis])})


@_rule(*_RESHAPING)
def _reshape(need: Need, node: NodeProto) -> str | None:
    """Of several in a row, only the first one's input matters."""
    graph, x = need.graph, node.input[0]
    while x not in graph.body_inputs and (earlier := graph.tracker.node(x)) and earlier.op_type in _RESHAPING:
        x = earlier.input[0]
    dims, before = graph.shape(x) or (), prod(need.dims[: need.axis])
    layout = layout_of(graph, need.size)
    for parts in [(need.size,), *([layout.parts] if layout and layout.is_product else [])]:
        olds = [old for part in parts if (old := graph.new_dims.before(part)) != 1]
        axes = [axis for axis, dim in enumerate(dims) if dim != 1]
        while axes and prod(dims[: axes[0]]) != before:
            del axes[0]
        if len(olds) == len(parts) and [dims[axis] for axis in axes[: len(olds)]] == olds:
            for axis, part in zip(axes, parts):
                x = need.of(x, axis, part)
            return reshaped(graph, x, need.new_shape)
    return None


@_rule("Expand")
def _expand(need: Need, node: NodeProto) -> str:
    axis = need.axis - len(need.dims)
    inputs, (count, *_) = _through(need, node, {0: axis}), need.graph.shape(node.input[1]) or (0,)
    if not inputs:
        check_fill(need, array_of(need.graph, node.input[0]))
    if not isinstance(count, int) or count >= -axis:
        inputs[1] = _with_entry(need, node.input[1], axis, 1 if inputs else need.size)
    return _copy(need, node, inputs)


@_rule("ConstantOfShape")
def _constant_of_shape(need: Need, node: NodeProto) -> str:
    if fill := attribute(node, "value"):
        check_fill(need, numpy_helper.to_array(fill))
    return _copy(need, node, {0: _with_entry(need, node.input[0], need.axis, need.size)})


@_rule("Tile")
def _tile(need: Need, node: NodeProto) -> str | None:
    dims = need.graph.shape(node.input[0])
    if dims and dims[need.axis] == need.old:
        return _copy(need, node, {0: need.of(node.input[0], need.axis)})
    if dims and need.size % dims[need.axis] == 0:
        return _copy(need, node, {1: _with_entry(need, node.input[1], need.axis, need.size // dims[need.axis])})
    return None


@_rule("Resize")
def _resize(need: Need, node: NodeProto) -> str:
    """A table that is interpolated to the old size is interpolated to the new one."""
    axes = [axis % len(need.dims) for axis in attribute(node, "axes") or range(len(need.dims))]
    if not any(node.input[3:]) or need.axis not in axes or batch_in(need.graph, need.size):
        need.refuse("it comes from a Resize that does not name that size")
    return _copy(need, node, {3: _with_entry(need, node.input[3], axes.index(need.axis), need.size)})


@_rule("Range")
def _range(need: Need, node: NodeProto) -> str | None:
    start, _, step = (array_of(need.graph, name) for name in node.input)
    if start is None or step is None or not isinstance(need.old, int):
        return None
    return need.of(need.graph.constant((start + step * np.arange(need.old)).astype(start.dtype)), 0)


@_rule("Gather")
def _gather(need: Need, node: NodeProto) -> str | None:
    """With longer indices, a whole position table gives its further rows, and fails after its last."""
    first, count = attribute(node, "axis", 0) % _rank(need, node.input[0]), _rank(need, node.input[1])
    if first <= need.axis < first + count:
        return _copy(need, node, {1: need.of(node.input[1], need.axis - first)})
    return _copy(need, node, {0: need.of(node.input[0], need.axis if need.axis < first else need.axis - count + 1)})


@_rule("GatherElements")
def _gather_elements(need: Need, node: NodeProto) -> str:
    is_picked = attribute(node, "axis", 0) % len(need.dims) == need.axis
    return _copy(need, node, {i: need.of(node.input[i], need.axis) for i in ((1,) if is_picked else (0, 1))})


@_rule("GatherND")
def _gather_nd(need: Need, node: NodeProto) -> str | None:
    if need.axis >= _rank(need, node.input[1]) - 1:
        return _copy(need, node, {0: need.of(node.input[0], need.axis - len(need.dims))})
    is_shared = need.axis < attribute(node, "batch_dims", 0)
    return _copy(need, node, {i: need.of(node.input[i], need.axis) for i in ((0, 1) if is_shared else (1,))})


@_rule("OneHot")
def _one_hot(need: Need, node: NodeProto) -> str | None:
    new = attribute(node, "axis", -1) % len(need.dims)
    return None if new == need.axis else _copy(need, node, {0: need.of(node.input[0], need.axis - (new < need.axis))})


@_rule("Concat")
def _concat(need: Need, node: NodeProto) -> str | None:
    graph, axis = need.graph, need.axis
    if attribute(node, "axis", 0) % len(need.dims) != axis:
        return _copy(need, node, {i: need.of(name, axis) for i, name in enumerate(node.input)})
    layout, olds = layout_of(graph, need.size), [(graph.shape(name) or need.dims)[axis] for name in node.input]
    if not layout or layout.is_product or [*map(graph.new_dims.before, layout.parts)] != olds:
        return None
    return _copy(need, node, {i: need.of(node.input[i], axis, part) for i, part in enumerate(layout.parts)})


@_rule("Split")
def _split(need: Need, node: NodeProto) -> str | None:
    is_split = attribute(node, "axis", 0) % len(need.dims) == need.axis
    return None if is_split else _copy(need, node, {0: need.of(node.input[0], need.axis)})


@_rule("Slice")
def _slice(need: Need, node: NodeProto) -> str | None:
    """The first rows of a buffer become as many as are needed."""
    graph, x, size, old = need.graph, node.input[0], need.size, need.old
    count = (graph.shape(node.input[1]) or (0,))[0] if len(node.input) > 1 else len(attribute(node, "starts"))
    listed = _integers(need, node, 3, "axes") or range(count if isinstance(count, int) else 0)
    axes, length = [axis % len(need.dims) for axis in listed], (graph.shape(x) or need.dims)[need.axis]
    if need.axis not in axes:
        return _copy(need, node, {0: need.of(x, need.axis)}) if axes else None
    start, end, step = (
        _integers(need, node, position, name, [1] * len(axes))[axes.index(need.axis)]
        for position, name in ((1, "starts"), (2, "ends"), (4, "steps"))
    )
    if step != 1 or not isinstance(old, int) or batch_in(graph, size):
        return None
    if length == old or (end < 0 <= start <= _SMALL_START):
        x = need.of(x, need.axis, size + length - old)
        start = 0 if length == old else start
    elif start == -old:
        start = -size
    elif not 0 <= start <= _SMALL_START or start + old == length:
        readings = "keeps its start", "keeps its end", "keeps its middle"
        shift = (0, old - size, (old - size) // 2)[need.ask("slice of a table", readings, needs_reference=True)]
        start += length * (start < 0) + shift
        if shift != 0:  # counted from the end, an index before the first row fails and does not wrap around
            start -= length
    return _rest_of_slice(need, node, axes, rows_of(graph, x, need.axis, start, size))


def _rest_of_slice(need: Need, node: NodeProto, axes: list[int], x: str) -> str:
    """What the Slice does to its other axes."""
    others = [place for place, axis in enumerate(axes) if axis != need.axis]
    if not others:
        return x
    starts, ends, steps = (
        [_integers(need, node, position, name, [1] * len(axes))[place] for place in others]
        for position, name in ((1, "starts"), (2, "ends"), (4, "steps"))
    )
    kept = [axes[place] for place in others]
    if need.graph.tracker.opset < 10:
        return need.graph.emit("Slice", x, starts=starts, ends=ends, axes=kept)
    return need.graph.emit("Slice", x, *np.array([starts, ends, kept, steps], np.int64))


@_rule("MatMul")
def _matmul(need: Need, node: NodeProto) -> str | None:
    if min(_rank(need, name) for name in node.input) < 2:
        return None
    axis = need.axis - len(need.dims)
    return _copy(need, node, _through(need, node, {-1: {1: axis}, -2: {0: axis}}.get(axis, {0: axis, 1: axis})))


@_rule("Einsum")
def _einsum(need: Need, node: NodeProto) -> str | None:
    terms, _, result = attribute(node, "equation", b"").decode(errors="replace").replace(" ", "").partition("->")
    for label in set(result) - {"."}:
        if axis_of(label, result) % len(need.dims) == need.axis:
            axes = {i: axis_of(label, term) for i, term in enumerate(terms.split(",")) if label in term}
            return _copy(need, node, _through(need, node, axes))
    return None


@_rule("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare")
def _reduce(need: Need, node: NodeProto) -> str:
    rank = _rank(need, node.input[0])
    gone = [axis % rank for axis in _integers(need, node, 1, "axes", ())] if rank != len(need.dims) else ()
    return _copy(need, node, {0: need.of(node.input[0], [i for i in range(rank) if i not in gone][need.axis])})
