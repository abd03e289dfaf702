"""Finds the values whose shapes would mislead ONNX Runtime at a node that it infers otherwise than its kernel runs it.

Rules mark such a node as `disputed`. So is a node with an ambiguous size of a fixed bound, since the runtime infers the
spec's. In a function, the runtime also refuses any shape that differs from what it infers.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope, Site
from shapeutils.symbolic import Dim, symbol
from shapeutils.values.model import INDEX_DTYPES, Tensor


def around_disputes(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """The inputs of those nodes, where the dispute can matter, and the values of a function that holds one."""
    disputed = {*result.root.context.symbols.disputed}
    for site in _fixed_ambiguous_sizes(result).values():
        disputed.add((site.node.operator, "misinfers"))
    if not disputed:
        return
    operators = {operator for operator, _ in disputed}
    read = {name for scope in scopes for node in scope.graph.nodes for name in node.inputs}
    cast = {
        name for scope in scopes for node in scope.graph.nodes if node.operator.op == "Cast" for name in node.inputs
    }
    for scope in scopes:
        for node in [node for node in scope.graph.nodes if node.operator in operators]:
            operator, is_read = node.operator, len(scopes) > 1 or node.key in read
            if scope.in_function and (operator, "miscasts") not in disputed:
                yield from _in_and_from_a_function(scope)
            if (
                # ConcatFromSequence shares Concat's rule, but the runtime sees only one item's type.
                ((operator, "fails") in disputed and operator.op != "ConcatFromSequence")
                or (is_read and (operator, "misinfers") in disputed)
                or (is_read and (operator, "miscounts") in disputed and _has_a_fixed_size(node, scope, result))
                or (node.key in cast and (operator, "miscasts") in disputed and _has_contents(node, scope))
            ):
                yield from ((scope, name) for name in node.inputs)


def misinferred(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, Node]]:
    """The nodes for which the runtime keeps its own wrong shape, whatever is written, once it knows their inputs'."""
    disputed = result.root.context.symbols.disputed
    ambiguous = {site.node.operator for site in _fixed_ambiguous_sizes(result).values()}
    for scope in scopes if disputed or ambiguous else ():
        for node in scope.graph.nodes:
            # Outside a function, it gives up a count of windows that conflicts with the written one.
            miscounts = scope.in_function and (node.operator, "miscounts") in disputed
            if miscounts or node.operator in ambiguous or (node.operator, "misinfers") in disputed:
                yield scope, node


def completed_by_the_runtime(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """The values that are read, and whose shape the runtime would take for a constant, with its own ambiguous sizes."""
    ambiguous, simplify = {*_fixed_ambiguous_sizes(result)}, result.final.simplified
    for scope in scopes if ambiguous else ():
        read = {name for node in scope.graph.nodes for name in node.inputs}
        read.update(scope.graph.outputs if scope.caller else ())
        for name, value in scope.computed():
            sizes = [simplify(dim) for dim in getattr(value, "dims", None) or () if dim is not None and name in read]
            if (names := {name for size in sizes for name in getattr(size, "names", ())}) and names <= ambiguous:
                yield scope, name


def emptied_by_a_later_node(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """The values with a dim that a later node proves to be 0. Many disputes are about a 0, and no rule saw this one."""
    learned = result.root.context.facts.learned_since(None)
    zeros = {name for fact in learned for name in fact.names if result.final.simplified(symbol(name)) == 0}
    for scope in scopes if zeros else ():
        for name, value in scope.computed():
            if any(isinstance(dim, Dim) and dim.names & zeros for dim in getattr(value, "dims", None) or ()):
                yield scope, name


def _fixed_ambiguous_sizes(result: Result) -> dict[str, Site]:
    context = result.root.context
    return {
        name: origin.site
        for name, origin in context.symbols.origins.items()
        if origin.site and origin.reason == "ambiguous" and origin.is_size
        if context.facts.high(symbol(name)) < inf
    }


def _in_and_from_a_function(scope: Scope) -> Iterator[tuple[Scope, str]]:
    yield from ((inner, name) for inner in scope.with_inner() for name in inner.values)
    while scope.in_function and (site := scope.caller):
        yield from ((site.scope, name) for name in site.node.outputs)
        scope = site.scope


def _has_contents(node: Node, scope: Scope) -> bool:
    x = scope.values.get(node.inputs[0])
    return isinstance(x, Tensor) and bool(x.content) and x.dtype in INDEX_DTYPES


def _has_a_fixed_size(node: Node, scope: Scope, result: Result) -> bool:
    dims = getattr(result.proved_type(scope, node.inputs[0]), "shape", None) or ()
    return any(isinstance(dim, int) for dim in dims[2:])
