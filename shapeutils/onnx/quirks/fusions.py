"""Finds the nodes that ONNX Runtime's ReshapeFusion breaks once it has shapes. It has two faults.

It makes a constant of a target that a Concat computes: 0 for each element that is the input's dim at that place, and
-1 for a single other one. `[batch, 2*seq, 8]` becomes `[0, -1, 8]`, which fails when `batch` is 0. So the copied dims
are assumed not to be zero, and shapes are withheld only where that cannot be assumed.

It also merges a Reshape with the Reshape, Squeeze or Unsqueeze that reads it, if that one's shape is all numbers. It
does so even where what is read is the target or the axes, and the model then does not load.

Each search first looks at the operands that the rule of Reshape saw, which spares most models a reading of their nodes.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from shapeutils.analysis.result import Result
from shapeutils.context import Clause, Shape, may_assume_nonzero
from shapeutils.engine.graph import Operator
from shapeutils.engine.scope import Scope, Site
from shapeutils.onnx.quirks.origins import Located, has_a_fixed_shape, is_folded, origin
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.types import DType
from shapeutils.values.model import Tensor

_RESHAPING = frozenset({"Reshape", "Squeeze", "Unsqueeze"})


class _Reshape(NamedTuple):
    """As its rule saw it."""

    operator: Operator
    x: Tensor
    target: Shape
    keeps_zeros: bool


class _Becomes(Enum):
    """What the fusion makes of one element of a target."""

    NUMBER = auto()
    ZERO = auto()
    MINUS_ONE = auto()
    ZERO_OR_MINUS_ONE = auto()


def assumed_for_fused_targets(result: Result) -> Iterator[Clause]:
    """That no dim is zero which a fused target copies beside its -1."""
    for (scope, name), dims in _fused_targets(result.root.with_inner(), result):
        if all([_is_taken_for_positive(dim, result, in_subgraph=scope is not result.root) for dim in dims]):
            site = Site(scope, scope.producers[name], ())
            for dim in dims:
                if isinstance(dim, Dim) and result.root.context.facts.low(dim) < 1:
                    yield Clause(site, (Condition(dim, "!="),))


def before_fused_targets_of_empty_tensors(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """The inputs of each Reshape whose fused target would copy a dim that cannot be taken for positive."""
    if any(_may_copy_a_zero(reshape, result) for reshape in _fusible(result)):
        for reshape, dims in _fused_targets(scopes, result):
            in_subgraph = reshape.scope is not result.root
            if not all([_is_taken_for_positive(dim, result, in_subgraph=in_subgraph) for dim in dims]):
                yield from reshape.operands


def merged_with_their_target(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """The values of a fixed shape whose target or axes come from a Reshape, under each of their names."""
    if not any(_may_give_a_fixed_target(reshape, result) for reshape in _reshapes(result)):
        return
    values = [Located(scope, name) for scope in scopes for name in scope.producers]
    merged = {
        value
        for value in values
        if value.op in _RESHAPING and has_a_fixed_shape(value, result)
        if any(_is_reshaped(target, result) and not is_folded(target, result) for target in value.operands[1:])
    }
    yield from (value for value in values if merged and origin(value, result) in merged)


def _is_reshaped(value: Located, result: Result) -> bool:
    seen = set()
    while (value := origin(value, result)).op in ("Squeeze", "Unsqueeze") and value.operands and value not in seen:
        seen.add(value)
        value = value.operands[0]
    return value.op == "Reshape"


def _reshapes(result: Result) -> Iterator[_Reshape]:
    return map(_Reshape._make, result.root.context.symbols.watched)


def _fusible(result: Result) -> Iterator[_Reshape]:
    return (reshape for reshape in _reshapes(result) if not reshape.keeps_zeros and -1 not in reshape.target)


def _may_copy_a_zero(reshape: _Reshape, result: Result) -> bool:
    x = reshape.x
    dims = [None] if x.dims is None else map(result.final.simplified, x.shape[: len(reshape.target)])
    return not all(_is_taken_for_positive(dim, result, in_subgraph=True) for dim in dims)


def _may_give_a_fixed_target(reshape: _Reshape, result: Result) -> bool:
    """Not if what it reshapes still depends on an input's size."""
    x, inputs = reshape.x, result.root.context.symbols.taken
    sizes = [size for size in (*(x.dims or ()), *(x.content or ())) if isinstance(size, Dim)]
    return x.dtype == DType.INT64 and all(
        inputs.isdisjoint(getattr(result.final.simplified(size), "names", ())) for size in sizes
    )


def _is_taken_for_positive(dim: Size | None, result: Result, *, in_subgraph: bool) -> bool:
    """Whether that is proved or can be assumed. A size that a loop makes up may well start at zero."""
    context = result.root.context
    if not isinstance(dim, Dim):
        return bool(dim)
    if context.facts.low(dim) > 0:
        return True
    is_made_up = not context.symbols.origins.keys().isdisjoint(dim.names)
    return not (is_made_up and in_subgraph) and context.run(may_assume_nonzero, dim)


def _fused_targets(scopes: list[Scope], result: Result) -> Iterator[tuple[Located, list[Size | None]]]:
    """Each Reshape whose target may be given a -1, with the dims that it would copy, None for an unknown one."""
    fusible = {reshape.operator for reshape in _fusible(result)}
    for scope in [scope for scope in scopes if scope.when is not False] if fusible else ():
        for reshape in [Located(scope, node.key) for node in scope.graph.nodes if node.operator in fusible]:
            if len(reshape.operands) != 2:
                continue
            x, target = (origin(operand, result) for operand in reshape.operands)
            elements = _fused_elements(x, target, result) if target.op == "Concat" else []
            sure, unsure = elements.count(_Becomes.MINUS_ONE), elements.count(_Becomes.ZERO_OR_MINUS_ONE)
            if sure == 1 or (not sure and unsure):
                copies = {_Becomes.ZERO, _Becomes.ZERO_OR_MINUS_ONE} if sure + unsure > 1 else {_Becomes.ZERO}
                axes = [axis for axis, element in enumerate(elements) if element in copies]
                yield reshape, [_dim(reshape.operands[0], axis, result) for axis in axes]


def _fused_elements(x: Located, concat: Located, result: Result) -> list[_Becomes]:
    """Empty if it is not fused, or has a -1 already."""
    elements: list[_Becomes] = []
    for part in [origin(operand, result) for operand in concat.operands]:
        content = part.tensor.content
        if content is not None and -1 in content:
            return []
        if content is not None and all([isinstance(size, int) for size in content]) and is_folded(part, result):
            elements += [_Becomes.NUMBER if size else _Becomes.ZERO for size in content]
        elif getattr(result.type(*part), "shape", None) == (1,):
            elements.append(_fused_element(x, part, len(elements), result))
        else:
            return []
    return elements


def _fused_element(x: Located, part: Located, axis: int, result: Result) -> _Becomes:
    """A 0 stands for `Unsqueeze(Gather(Shape(y), axis))`, if y is x or their dims at that axis are written alike."""
    y = part
    for op in ("Unsqueeze", "Gather", "Shape"):
        if y.op != op or not y.operands or (op == "Gather" and y.operands[-1].tensor.content != (axis,)):
            return _Becomes.MINUS_ONE
        y = origin(y.operands[0], result)
    if y == x:
        return _Becomes.ZERO
    if _dim(x, axis, result) is None or _dim(x, axis, result) != _dim(y, axis, result):
        return _Becomes.MINUS_ONE
    # An input keeps its declared name, and a function has only the dims on which all its calls agree.
    written = [getattr(result.type(*value), "shape", ())[axis : axis + 1] for value in (x, y)]
    is_sure = written[0] == written[1] and not (x.scope.in_function or y.scope.in_function)
    return _Becomes.ZERO if is_sure else _Becomes.ZERO_OR_MINUS_ONE


def _dim(value: Located, axis: int, result: Result) -> Size | None:
    x = value.tensor
    return result.final.simplified(x.shape[axis]) if x.dims and axis < x.rank else None
