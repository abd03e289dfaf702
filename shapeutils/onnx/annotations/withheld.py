"""Applies the remedies of `onnx/quirks`: finds the shapes that would change what ONNX Runtime does with a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope
from shapeutils.onnx.quirks import InferredModel, Located, Quirk, Remedy, dims, upstream
from shapeutils.onnx.quirks.graphs import uneven_old_branches, unsorted_old_squeezes
from shapeutils.onnx.quirks.table import occurrences
from shapeutils.symbolic import Dim

_GUESSING = "Attention", "Einsum", "PRelu"


class Withholding(NamedTuple):
    """The values that get no shape for the sake of one entry."""

    quirk: Quirk
    found: list[Located]
    """The nodes or values that the entry recognised."""
    values: Collection[Located]


def withholdings(result: Result, opset: int) -> Iterator[Withholding]:
    model = InferredModel(result, opset)
    for quirk, group in groupby(occurrences(model), key=itemgetter(0)):
        found = [value for _, value in group]
        if quirk.remedy is Remedy.VALUES:
            yield Withholding(quirk, found, found)
        else:
            values = upstream(_around(found, quirk.remedy, model), result)
            if quirk.remedy is not Remedy.INPUTS:
                values.update(_in_scans_of(found, model))
            yield Withholding(quirk, found, values)


def withheld_shapes(result: Result, opset: int) -> Mapping[Scope, set[str]]:
    withheld: defaultdict[Scope, set[str]] = defaultdict(set)
    for withholding in withholdings(result, opset):
        for scope, name in withholding.values:
            withheld[scope].add(name)
    return withheld


def _around(nodes: Iterable[Located], remedy: Remedy, model: InferredModel) -> Iterator[Located]:
    read = {name for _, node in model.nodes() for name in node.inputs}
    read.update([name for scope in model.scopes[1:] for name in scope.graph.outputs])
    for node in nodes:
        if node.scope.in_function:
            yield from _in_and_from_a_function(node.scope)
        is_read = any(name in read for name in node.scope.producers[node.name].outputs if name)
        # The optimiser reads the inferred shape too, when it merges a Squeeze with the node that reshapes its input.
        is_read |= node.op == "Squeeze" and node.operands[0].op in ("Reshape", "Squeeze", "Unsqueeze")
        is_inferred = remedy is not Remedy.FIXED_INPUTS_IF_READ or _has_a_fixed_size(node, model.result)
        if remedy is Remedy.INPUTS or (is_read and is_inferred):
            yield from node.operands


def _in_scans_of(nodes: Collection[Located], model: InferredModel) -> Iterator[Located]:
    """The runtime may infer the wrong shape with no annotation, and it refuses a Scan whose body declares another."""
    for body in model.scopes[1:]:
        if (site := body.caller) and site.node.operator.op == "Scan":
            sources = upstream(Located(site.scope, site.node.key).operands, model.result)
            if not sources.isdisjoint(nodes):
                yield from (Located(inner, name) for inner in body.with_inner() for name in inner.values)


def _in_and_from_a_function(scope: Scope) -> Iterator[Located]:
    """In a function, the runtime refuses any shape that differs from what it infers."""
    yield from (Located(inner, name) for inner in scope.with_inner() for name in inner.values)
    while scope.in_function and (site := scope.caller):
        yield from (Located(site.scope, name) for name in site.node.outputs)
        scope = site.scope


def _has_a_fixed_size(node: Located, result: Result) -> bool:
    return any(isinstance(result.final.simplified(dim), int) for x in node.operands[:1] for dim in dims(x.tensor)[2:])


def misread_with_fixed_inputs(result: Result, fixed: Collection[str], opset: int) -> Iterator[tuple[str, Node]]:
    """Each of these inputs whose sizes reach a misinferred node, so that the runtime folds a wrong Shape or Size.

    Withholding cannot help here, since the runtime starts from the inputs.
    """
    model = InferredModel(result, opset)
    # Outside a function, the runtime gives up a count of windows that conflicts with the written one.
    misinferred = [
        value
        for quirk, value in occurrences(model)
        if quirk.remedy is Remedy.INPUTS_IF_READ
        or (quirk.remedy is Remedy.FIXED_INPUTS_IF_READ and value.scope.in_function)
    ]
    misinferred += unsorted_old_squeezes(model)
    # It takes one branch's shape for that of an old If. A branch that cannot run has none to mislead it with.
    for _, node, types in uneven_old_branches(model):
        if node.node and all(getattr(type_, "shape", None) is not None for branch in types for type_ in branch):
            misinferred += [Located(node.scope, name) for name in node.node.outputs if name]
    # At these operators it infers a number for a size that is open.
    guessed = [dim for value in misinferred if value.op in _GUESSING for dim in _shape(*value, result)]
    open_sizes = {*result.start.names}.difference(*[dim.names for dim in guessed if isinstance(dim, Dim)])
    measured = [
        Located(scope, x)
        for scope, node in (model.nodes() if misinferred else ())
        for x in (node.inputs if node.operator.op in ("Shape", "Size") else ())
        if all(open_sizes.isdisjoint(dim.names) for dim in _shape(scope, x, result) if isinstance(dim, Dim))
    ]
    folded = upstream(measured, result)
    for value in [value for value in misinferred if value in folded]:
        sources = upstream([value], result)
        yield from ((name, value.scope.producers[value.name]) for name in fixed if (result.root, name) in sources)


def _shape(scope: Scope, name: str, result: Result) -> Sequence[object]:
    return getattr(result.type(scope, name), "shape", None) or ()
