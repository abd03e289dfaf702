"""Finds the annotations in a file that inference contradicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import FunctionProto, GraphProto

from shapeutils.analysis.result import Result
from shapeutils.engine.findings import Problem
from shapeutils.engine.scope import Scope
from shapeutils.onnx.annotations.places import Place, places, with_subgraphs
from shapeutils.onnx.read.declared import annotations_of, innermost_tensor
from shapeutils.onnx.read.protos import read_type
from shapeutils.symbolic import Dim, Size, equal
from shapeutils.types import ValueType
from shapeutils.values.model import UNKNOWN, Map, Opt, Tensor, Value, from_type, map_sizes, to_type


def stale_annotations(
    result: Result, main: GraphProto, functions: Sequence[FunctionProto] = (), *, by_name: bool = True
) -> Iterator[Problem]:
    """Without `by_name`, only dims that are numbers on both sides are compared, as in onnx."""
    yield from _stale_initializers(result, main)
    checked: dict[tuple[bytes, ValueType], bool] = {}
    for body, scopes, function, _ in places(result, main, functions):
        inputs = body.input if isinstance(body, GraphProto) and scopes[0].parent else ()
        runnable = [scope for scope in scopes if not _cannot_run(scope)]
        for info in (*inputs, *annotations_of(body)):
            name = info.name
            for scope in [scope for scope in runnable if name in scope.values]:
                inferred = result.type(scope, name)
                key = info.type.SerializeToString(), inferred
                if key not in checked:
                    declared, found = read_type(info.type), from_type(inferred)
                    checked[key] = (
                        _conflict(declared, found, result) if by_name else numbers_conflict(declared, found, result)
                    )
                if checked[key]:
                    node = scope.producers.get(name)
                    where = f"the function {function.name!r}" if function else "the file"
                    message = f"{where} declares {name!r} as {to_type(read_type(info.type))}, but it is {inferred}"
                    yield Problem("stale", node.label if node else name, node.operator.op if node else "", message)
                    break


def _cannot_run(scope: Scope) -> bool:
    """Whether it is, or lies in, a branch with a node that fails. Its types may then be impossible ones."""
    return (scope.when is False and scope.fails) or (scope.parent is not None and _cannot_run(scope.parent))


def _stale_initializers(result: Result, main: GraphProto) -> Iterator[Problem]:
    """The inputs whose declaration does not fit their own initializer."""
    declared = {info.name: info for info in main.input}
    has_both = result.defaults or len(declared) > len(result.start.inputs)
    for tensor in main.initializer if has_both else ():
        if (name := tensor.name) in declared:
            type_, stored = read_type(declared[name].type), Tensor(tensor.data_type, tuple(tensor.dims))
            if numbers_conflict(type_, stored, result):
                message = f"the file declares {name!r} as {to_type(type_)}, but its initializer is {to_type(stored)}"
                yield Problem("stale", name, "", message)


def named_by_the_file(root: Scope, main: GraphProto) -> list[tuple[Value, Value]]:
    """Each inner value with a made-up size and its declared type, in the order of the nodes: for `Result`."""
    symbols = root.context.symbols
    if len(symbols.origins) == len(symbols.elements):
        return []
    pairs = []
    for body, (scope,), _, _ in with_subgraphs(Place(main, [root])):
        declared = {info.name: info for info in annotations_of(body)}
        for name in filter(declared.__contains__, scope.values):
            dims = innermost_tensor(value := scope.values[name]).dims
            if dims and any([type(dim) is Dim and not dim.names <= symbols.taken for dim in dims]):
                pairs.append((value, read_type(declared[name].type)))
    return pairs


def numbers_conflict(declared: Value, inferred: Value, result: Result) -> bool:
    return _conflict(map_sizes(declared, lambda _: None), map_sizes(inferred, lambda _: None), result)


def _conflict(declared: Value, inferred: Value, result: Result) -> bool:
    if UNKNOWN in (declared, inferred):
        return False
    if type(declared) is not type(inferred):
        # A branch or a loop may hand on a plain value where an optional one is declared.
        return not isinstance(declared, Opt) or _conflict(declared.element, inferred, result)
    if not isinstance(declared, Tensor) and not isinstance(inferred, Tensor):
        keys_differ = isinstance(declared, Map) and isinstance(inferred, Map) and declared.key != inferred.key
        return keys_differ or _conflict(declared.element, inferred.element, result)
    assert isinstance(declared, Tensor) and isinstance(inferred, Tensor)
    if declared.dtype and inferred.dtype and declared.dtype != inferred.dtype:
        return True
    if declared.dims is None or inferred.dims is None:
        return False
    return declared.rank != inferred.rank or any(_differ(a, b, result) for a, b in zip(declared.dims, inferred.dims))


def _differ(declared: Size | None, inferred: Size | None, result: Result) -> bool:
    """Only numbers and formulas over input dims can be compared."""
    context = result.root.context
    if declared is None or inferred is None or declared == inferred:
        return False
    if any(isinstance(size, Dim) and not size.names <= context.symbols.taken for size in (declared, inferred)):
        return False
    verdict = context.facts.decide(equal(declared, inferred))
    # A declared name may say more than can be proved, but a fixed size, or that of another input, has gone stale.
    return not verdict if isinstance(declared, int) or getattr(inferred, "name", None) else verdict is False
