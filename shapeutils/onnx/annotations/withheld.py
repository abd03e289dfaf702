"""Finds the shapes that must not be added, since ONNX Runtime would then treat the model differently.

- It infers every branch when it loads a model. One that cannot run may pass only because its shapes are not known.
- Before opset 11 it takes an If's branches to give equal shapes, and merges what it knows of the two.
- After no trips, it makes up the shape of a Loop's scan output from what it knows of the body's.
- For a Squeeze with empty axes, it infers another rank than its kernel gives, which misleads the nodes that follow.
- It refuses to load some nodes that run on an empty tensor, such as a Concat whose empty operand does not fit.
- It refuses a Resize if it knows the rank of the input, but not the length of `sizes`.
- Over a known size it can miscount the windows of a pool or a convolution, and keeps its own count.
- In a subgraph of a function, it refuses any shape that differs from what it infers.
- It may fail to inline an If within an If, once it knows both conditions.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope, Site
from shapeutils.geometry.context import Dispute


def withheld_shapes(result: Result, opset: int) -> Mapping[Scope, set[str]]:
    """The values in those places, and all that they are computed from."""
    withheld: defaultdict[Scope, set[str]] = defaultdict(set)
    scopes = result.root.with_inner()
    pending = [(scope, name) for scope in scopes[1:] for name in _sensitive(scope, result, opset)]
    pending += [(site.scope, site.node.inputs[0]) for site in _nested_known_ifs(scopes)]
    if disputed := result.root.context.symbols.disputed:
        pending += _disputed_inputs(scopes, result, disputed)
    while pending:
        scope, name = pending.pop()
        if name in scope.values and name not in withheld[scope]:
            withheld[scope].add(name)
            pending += _sources(scope, name, result)
    return withheld


def _nested_known_ifs(scopes: list[Scope]) -> list[Site]:
    taken = {s: s.caller for s in scopes if s.when is True and s.caller and s.caller.node.operator.op == "If"}
    return [site for site in taken.values() if site.scope in taken]


def _disputed_inputs(
    scopes: list[Scope], result: Result, disputed: Container[tuple[object, Dispute]]
) -> Iterator[tuple[Scope, str]]:
    read = {name for scope in scopes for node in scope.graph.nodes for name in node.inputs}
    for scope in scopes:
        for node in scope.graph.nodes:
            operator, is_read = node.operator, len(scopes) > 1 or node.key in read
            if (
                # ConcatFromSequence shares Concat's rule, but the runtime sees only one item's type.
                ((operator, "refuses") in disputed and operator.op != "ConcatFromSequence")
                or (is_read and (operator, "misinfers") in disputed)
                or (is_read and (operator, "miscounts") in disputed and _has_a_fixed_size(node, scope, result))
            ):
                yield from ((scope, name) for name in node.inputs)


def _has_a_fixed_size(node: Node, scope: Scope, result: Result) -> bool:
    dims = getattr(result.proved_type(scope, node.inputs[0]), "shape", None) or ()
    return any(isinstance(dim, int) for dim in dims[2:])


def _sensitive(scope: Scope, result: Result, opset: int) -> Iterable[str]:
    site, graph = scope.caller, scope.graph
    assert site is not None
    op = "" if graph.is_function else site.node.operator.op
    if (scope.when is False and scope.fails) or (op == "If" and opset < 11 and _branches_differ(site, result)):
        return scope.values
    disputed = {operator for operator, _ in result.root.context.symbols.disputed} if op and scope.in_function else ()
    if disputed and any(node.operator in disputed for node in graph.nodes):
        return scope.values
    if op == "Loop":
        scans = list(zip(site.node.outputs, graph.outputs[1:]))[len(graph.inputs) - 2 :]
        return [
            inner for outer, inner in scans if outer and _is_ranked(scope, inner) and not _is_ranked(site.scope, outer)
        ]
    return ()


def _is_ranked(scope: Scope, name: str) -> bool:
    return getattr(scope.values.get(name), "dims", None) is not None


def _branches_differ(site: Site, result: Result) -> bool:
    twins = [site.scope.children.get((site.node.key, name)) for name in ("then_branch", "else_branch")]
    types = [[result.proved_type(twin, name) for name in twin.graph.outputs] for twin in twins if twin]
    return types[0] != types[-1]


def _sources(scope: Scope, name: str, result: Result) -> Iterator[tuple[Scope, str]]:
    if node := scope.producers.get(name):
        yield from ((scope, x) for x in node.inputs)
        inner: Iterable[Scope | None] = [s for (key, _), s in scope.children.items() if key == node.key]
        for body in filter(None, (*inner, result.calls.body(scope, node))):
            yield from ((body, x) for x in body.graph.outputs)
    elif (site := scope.caller) and name not in scope.graph.constants:
        if name not in scope.graph.inputs:
            yield site.scope, name
        elif site.node.operator.op != "Loop":  # onnx passes no shapes on to a Loop's body
            yield from ((site.scope, x) for x in site.node.inputs)
