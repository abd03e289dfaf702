"""Finds the Reshapes that ONNX Runtime's ReshapeFusion breaks once it has shapes, for two entries of `graphs`.

It makes a constant of a target that a Concat computes: 0 for each element that is the input's dim at that place, and
-1 for a single other one. Each search starts from the recorded applications, which spares most models a second reading.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from shapeutils.analysis.result import Result
from shapeutils.context import Clause, may_assume_nonzero
from shapeutils.engine.scope import Site
from shapeutils.onnx.quirks import Application, InferredModel, Located
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.types import DType

_COPYING = frozenset({"Identity", "Cast", "Dropout"})
_MAYBE_COPYING = frozenset({"Add", "Sub", "Mul", "Div", "Expand", "Slice"})
_RESHAPING = frozenset({"Reshape", "Squeeze", "Unsqueeze"})


class _Becomes(Enum):
    """What the fusion makes of one element of a target."""

    NUMBER = auto()
    ZERO = auto()
    MINUS_ONE = auto()
    ZERO_OR_MINUS_ONE = auto()


def assumed_for_fused_targets(result: Result) -> Iterator[Clause]:
    """That no dim is zero which a fused target copies beside its -1."""
    for (scope, name), dims in _fused_targets(InferredModel(result)):
        if all([_is_taken_for_positive(dim, result, in_subgraph=scope is not result.root) for dim in dims]):
            site = Site(scope, scope.producers[name], ())
            for dim in dims:
                if isinstance(dim, Dim) and result.root.context.facts.low(dim) < 1:
                    yield Clause(site, (Condition(dim, "!="),))


def with_a_copied_zero(model: InferredModel) -> Iterator[Located]:
    """The Reshapes whose fused target would copy a dim that cannot be taken for positive."""
    result = model.result
    if any(_is_fusible(node) and _may_copy_a_zero(node, result) for node in _reshapes(model)):
        for reshape, dims in _fused_targets(model):
            in_subgraph = reshape.scope is not result.root
            if not all([_is_taken_for_positive(dim, result, in_subgraph=in_subgraph) for dim in dims]):
                yield reshape


def merged_with_their_target(model: InferredModel) -> Iterator[Located]:
    """The values of a fixed shape whose target or axes come from a Reshape, under each of their names."""
    result = model.result
    if not any(_may_give_a_fixed_target(node, result) for node in _reshapes(model)):
        return
    merged = {
        value
        for value in [Located(scope, node.key) for scope, node in model.nodes() if node.operator.op in _RESHAPING]
        if _has_a_fixed_shape(value, result)
        if any(_is_reshaped(target, result) and not _is_folded(target, result) for target in value.operands[1:])
    }
    values = (Located(scope, name) for scope in model.scopes for name in scope.producers)
    yield from (value for value in (values if merged else ()) if _origin(value, result) in merged)


def _is_reshaped(value: Located, result: Result) -> bool:
    seen = set()
    while (value := _origin(value, result)).op in ("Squeeze", "Unsqueeze") and value.operands and value not in seen:
        seen.add(value)
        value = value.operands[0]
    return value.op == "Reshape"


def _reshapes(model: InferredModel) -> Iterable[Application]:
    return model.applications.get("Reshape", {}).values()


def _is_fusible(reshape: Application) -> bool:
    return reshape.attributes.get("allowzero") != 1 and -1 not in (reshape.input(1).content or ())


def _may_copy_a_zero(reshape: Application, result: Result) -> bool:
    x, target, simplified = reshape.input(), reshape.input(1), result.final.simplified
    if x.dims is None:
        return True
    dims = [*map(simplified, x.shape[: len(reshape.output().dims or ())])]
    if target.content is not None:  # only an element that is 0, or is the input's dim, becomes a 0
        dims = [dim for dim, size in zip(dims, target.as_sizes()) if not size or simplified(size) == dim]
    return not all(_is_taken_for_positive(dim, result, in_subgraph=True) for dim in dims)


def _may_give_a_fixed_target(reshape: Application, result: Result) -> bool:
    """Whether it reshapes int64 values that depend on no input's size."""
    if (x := reshape.input()).dtype != DType.INT64:
        return False
    inputs = result.root.context.symbols.taken
    sizes = [size for size in (*(x.dims or ()), *(x.content or ())) if isinstance(size, Dim)]
    return all(inputs.isdisjoint(getattr(result.final.simplified(size), "names", ())) for size in sizes)


def _is_taken_for_positive(dim: Size | None, result: Result, *, in_subgraph: bool) -> bool:
    """Whether that is proved or can be assumed. A size that a loop makes up may well start at zero."""
    context = result.root.context
    if not isinstance(dim, Dim):
        return bool(dim)
    if context.facts.low(dim) > 0:
        return True
    is_made_up = not context.symbols.origins.keys().isdisjoint(dim.names)
    return not (is_made_up and in_subgraph) and context.run(may_assume_nonzero, dim)


def _fused_targets(model: InferredModel) -> Iterator[tuple[Located, list[Size | None]]]:
    """Each Reshape whose target may be given a -1, with the dims that it would copy, None for an unknown one."""
    result = model.result
    fusible = {node.operator for node in _reshapes(model) if _is_fusible(node)}
    for scope in [scope for scope in model.scopes if scope.when is not False] if fusible else ():
        for reshape in [Located(scope, node.key) for node in scope.graph.nodes if node.operator in fusible]:
            if len(reshape.operands) != 2:
                continue
            x, target = (_origin(operand, result) for operand in reshape.operands)
            elements = _fused_elements(x, target, result) if target.op == "Concat" else []
            sure, unsure = elements.count(_Becomes.MINUS_ONE), elements.count(_Becomes.ZERO_OR_MINUS_ONE)
            if sure == 1 or (not sure and unsure):
                copies = {_Becomes.ZERO, _Becomes.ZERO_OR_MINUS_ONE} if sure + unsure > 1 else {_Becomes.ZERO}
                axes = [axis for axis, element in enumerate(elements) if element in copies]
                yield reshape, [_dim(reshape.operands[0], axis, result) for axis in axes]


def _fused_elements(x: Located, concat: Located, result: Result) -> list[_Becomes]:
    """What each element of the target becomes. Empty if the target is not fused, or has a -1 already."""
    elements: list[_Becomes] = []
    for part in [_origin(operand, result) for operand in concat.operands]:
        content = part.tensor.content
        if content is not None and -1 in content:
            return []
        if content is not None and all([isinstance(size, int) for size in content]) and _is_folded(part, result):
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
        y = _origin(y.operands[0], result)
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


def _origin(value: Located, result: Result) -> Located:
    """The same value where it is first made, with functions and decided Ifs inlined and copying nodes dropped."""
    seen = {value}
    while (earlier := _copied_from(value, result)) and earlier not in seen:
        seen.add(value := earlier)
    return value


def _copied_from(value: Located, result: Result) -> Located | None:
    (scope, name), node = value, value.node
    if node is None:
        site, graph = scope.caller, scope.graph
        if site is None or name in graph.constants:
            return None
        if name not in graph.inputs:
            return Located(site.scope, name)
        given = dict(zip(graph.inputs, filter(None, site.node.inputs)))
        return Located(site.scope, given[name]) if graph.is_function else None
    branches = [scope.children.get((node.key, branch)) for branch in ("then_branch", "else_branch")]
    if body := result.calls.body(scope, node) or next((b for b in branches if b and b.when is True), None):
        return Located(body, dict(zip(node.outputs, body.graph.outputs)).get(name, ""))
    if value.op in _COPYING or (value.op in _MAYBE_COPYING and value.tensor.content):
        return next((x for x in value.operands if x.tensor[:3] == value.tensor[:3]), None)
    return None


def _is_folded(value: Located, result: Result) -> bool:
    """Whether it is computed from constants and from shapes that are all numbers."""
    seen, pending = set(), [value]
    while pending:
        if (value := _origin(pending.pop(), result)) in seen:
            continue
        seen.add(value)
        if value.op == "Shape":
            if not all([_has_a_fixed_shape(_origin(x, result), result) for x in value.operands]):
                return False
        elif value.node and not value.node.operator.random:
            pending += value.operands
        elif value.name not in value.scope.graph.constants:
            return False
    return True


def _has_a_fixed_shape(value: Located, result: Result) -> bool:
    shape = getattr(result.type(*value), "shape", None)
    return shape is not None and all([isinstance(dim, int) for dim in shape])
