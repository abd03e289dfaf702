"""Pairs each graph and function of a model with the passes that inferred it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from onnx import FunctionProto, GraphProto, NodeProto

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import reached
from shapeutils.engine.scope import Scope
from shapeutils.onnx.read.declared import GraphOrFunction
from shapeutils.onnx.read.definitions import FunctionKey, function_key
from shapeutils.onnx.walk import all_nodes, first_output, subgraphs


class Place(NamedTuple):
    """A graph or function that can hold annotations."""

    body: GraphOrFunction
    scopes: Sequence[Scope]
    """One pass; or in a function, one for each call that differs from the others."""
    function: FunctionProto | None = None
    """The function that it is, or lies in."""
    is_complete: bool = True
    """False if some call could not be followed to here."""


def places(result: Result, main: GraphProto, functions: Sequence[FunctionProto] = ()) -> list[Place]:
    """The main graph, the functions that it calls, and the subgraphs of both."""
    found = list(with_subgraphs(Place(main, [result.root])))
    if not functions:
        return found
    by_key = {function_key(function): function for function in functions}
    passes: defaultdict[FunctionKey, list[Scope]] = defaultdict(list)
    for scope in result.calls.passes:
        passes[scope.graph.notes["function"]].append(scope)
    inside = {key: list(with_subgraphs(Place(f, passes[key], f))) for key, f in by_key.items()}
    skipped = [key for group in (found, *inside.values()) for place in group for key in _missed(place, result, by_key)]
    missed = reached(skipped, lambda key: map(function_key, all_nodes(by_key[key].node)) if key in by_key else ())
    for key, group in inside.items():
        if passes[key] or key in missed:
            found += [place._replace(is_complete=False) if key in missed else place for place in group]
    return found


def with_subgraphs(place: Place) -> Iterator[Place]:
    yield place
    owners = {key for scope in place.scopes for key, _ in scope.children}
    for node in place.body.node if owners else ():
        for (step,), graph, _ in subgraphs(node) if first_output(node) in owners else ():
            if scopes := [scope.children[step] for scope in place.scopes if step in scope.children]:
                is_complete = place.is_complete and len(scopes) == len(place.scopes)
                yield from with_subgraphs(Place(graph, scopes, place.function, is_complete))


def _missed(place: Place, result: Result, functions: Container[FunctionKey]) -> Iterator[FunctionKey]:
    """The functions that this place or its subgraphs call, in a call that inference did not follow."""
    for node in place.body.node if place.scopes else ():
        key = function_key(node)
        if key in functions and not all(_was_followed(node, scope, result) for scope in place.scopes):
            yield key
        for (step,), graph, _ in subgraphs(node):
            if not all(step in scope.children for scope in place.scopes):
                yield from map(function_key, all_nodes(graph.node))


def _was_followed(call: NodeProto, scope: Scope, result: Result) -> bool:
    node = scope.producers.get(first_output(call))
    return node is not None and result.calls.body(scope, node) is not None
