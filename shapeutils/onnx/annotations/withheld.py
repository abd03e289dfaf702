"""Finds the shapes that must not be added, since ONNX Runtime would then treat the model differently.

- It infers every branch when it loads a model. One that cannot run may pass only because its shapes are not known.
- Before opset 11 it takes an If's branches to give equal shapes, and merges what it knows of the two.
- After no trips, it makes up the shape of a Loop's scan output from what it knows of the body's.
- It may fail to inline an If within an If, once it knows both conditions.
- It infers some nodes otherwise than their kernels run them: see `disputes`.
- Its optimiser breaks some Reshapes: see `fusions`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from shapeutils.analysis.result import Result
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope, Site
from shapeutils.onnx.annotations.disputes import (
    around_disputes,
    completed_by_the_runtime,
    emptied_by_a_later_node,
    misinferred,
)
from shapeutils.onnx.quirks.fusions import before_fused_targets_of_empty_tensors, merged_with_their_target
from shapeutils.symbolic import Dim


def withheld_shapes(result: Result, opset: int) -> Mapping[Scope, set[str]]:
    """The values in those places, and all that they are computed from."""
    withheld: defaultdict[Scope, set[str]] = defaultdict(set)
    scopes = result.root.with_inner()
    pending = [(scope, name) for scope in scopes[1:] for name in _sensitive(scope, result, opset)]
    pending += [(site.scope, site.node.inputs[0]) for site in _nested_known_ifs(scopes)]
    pending += around_disputes(scopes, result)
    pending += before_fused_targets_of_empty_tensors(scopes, result)
    for scope, name in _upstream(pending, result):
        withheld[scope].add(name)
    # The optimiser merges equal nodes, and so may pass a shape on to a scan output from anywhere in its body.
    for scope in filter(_open_scans, scopes[1:]):
        withheld[scope].update([name for name, _ in scope.computed()])
    for find in (completed_by_the_runtime, emptied_by_a_later_node, merged_with_their_target, _declared_for_no_trips):
        for scope, name in find(scopes, result):
            withheld[scope].add(name)
    return withheld


def misread_with_fixed_inputs(result: Result, fixed: Collection[str]) -> Iterator[tuple[str, Node]]:
    """Each of these inputs whose sizes reach a misinferred node, so that the runtime folds a wrong Shape or Size.

    Withholding cannot help here, since the runtime starts from the inputs.
    """
    scopes = result.root.with_inner()
    suspects = [*misinferred(scopes, result)] if fixed else []
    measured = [
        (scope, x)
        for scope in (scopes if suspects else ())
        for node in scope.graph.nodes
        for x in (node.inputs if node.operator.op in ("Shape", "Size") else ())
        if not _depends_on_an_input_size(scope, x, result)
    ]
    folded = _upstream(measured, result)
    for scope, node in [(scope, node) for scope, node in suspects if (scope, node.key) in folded]:
        sources = _upstream([(scope, node.key)], result)
        yield from ((name, node) for name in fixed if (result.root, name) in sources)


def _depends_on_an_input_size(scope: Scope, name: str, result: Result) -> bool:
    dims = getattr(result.type(scope, name), "shape", None) or ()
    return any(isinstance(dim, Dim) and not dim.names.isdisjoint(result.start.names) for dim in dims)


def _declared_for_no_trips(scopes: list[Scope], result: Result) -> Iterator[tuple[Scope, str]]:
    """What gives a scan output of unknown rank its shape after no trips. Declared shapes must stay there."""
    scans = [(scope, inner) for scope in scopes[1:] if scope.when is not True for _, inner in _scans(scope)]
    yield from _upstream(scans, result, stop=_is_ranked)


def _nested_known_ifs(scopes: list[Scope]) -> list[Site]:
    taken = {s: s.caller for s in scopes if s.when is True and s.caller and s.caller.node.operator.op == "If"}
    return [site for site in taken.values() if site.scope in taken]


def _sensitive(scope: Scope, result: Result, opset: int) -> Iterable[str]:
    site, graph = scope.caller, scope.graph
    assert site is not None
    op = "" if graph.is_function else site.node.operator.op
    if (scope.when is False and scope.fails) or (op == "If" and opset < 11 and _branches_differ(site, result)):
        return scope.values
    return _open_scans(scope)


def _open_scans(scope: Scope) -> list[str]:
    """The scan outputs of a Loop's body that have a rank inside it and none outside, since there may be no trip."""
    return [inner for outer, inner in _scans(scope) if _is_ranked(scope, inner) and not _is_ranked(*outer)]


def _scans(scope: Scope) -> list[tuple[tuple[Scope, str], str]]:
    """The scan outputs of a Loop's body, each as it is named outside and inside."""
    site, graph = scope.caller, scope.graph
    if site is None or graph.is_function or site.node.operator.op != "Loop":
        return []
    scans = list(zip(site.node.outputs, graph.outputs[1:]))[len(graph.inputs) - 2 :]
    return [((site.scope, outer), inner) for outer, inner in scans if outer]


def _is_ranked(scope: Scope, name: str) -> bool:
    return getattr(scope.values.get(name), "dims", None) is not None


def _branches_differ(site: Site, result: Result) -> bool:
    twins = [site.scope.children.get((site.node.key, name)) for name in ("then_branch", "else_branch")]
    types = [[result.proved_type(twin, name) for name in twin.graph.outputs] for twin in twins if twin]
    return types[0] != types[-1]


def _upstream(
    values: Iterable[tuple[Scope, str]], result: Result, stop: Callable[[Scope, str], bool] | None = None
) -> set[tuple[Scope, str]]:
    """These values, and all from which the runtime infers their shapes, short of those at which to `stop`."""
    found: set[tuple[Scope, str]] = set()
    pending = list(values)
    while pending:
        scope, name = value = pending.pop()
        if name in scope.values and value not in found and not (stop and stop(scope, name)):
            found.add(value)
            pending += _sources(scope, name, result)
    return found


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
