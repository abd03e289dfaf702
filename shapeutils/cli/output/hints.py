"""The options that would settle sizes. Each is tried, so a hint is given only where it helps."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

from shapeutils.analysis.analysis import Analysis, result_of
from shapeutils.checking.observed import names_in
from shapeutils.checking.report import counted
from shapeutils.cli.options.subject import Subject
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Size, equal
from shapeutils.symbolic.dim import parts
from shapeutils.types import ValueType, innermost

_MOST_FACTS = 4  # each costs an analysis


def settling_hints(subject: Subject, analysis: Analysis) -> list[str]:
    """A sentence for each option that gives more values a plain, exact shape."""
    if not (before := _unsettled(analysis)):
        return []
    hints = []
    for flag, options, proviso in _options(subject, analysis):
        try:
            tried = subject.analyze(**options)
        except ShapeError:  # the option contradicts the model or another option
            continue
        left = _unsettled(tried)
        settled = sum(name in tried and name not in left for name in before)
        if settled and len(tried.problems) <= len(analysis.problems):
            hints.append(f"{flag} would settle the shape of {counted(settled, 'value')}, if {proviso}")
    return hints


def is_exact(type_: ValueType, made_up: set[str]) -> bool:
    """Whether the input sizes determine the dtype and every dim."""
    tensor = innermost(type_)
    ranked = bool(tensor.dtype) and tensor.shape is not None and None not in tensor.shape
    return ranked and made_up.isdisjoint(names_in(tensor))


def _unsettled(analysis: Analysis) -> set[str]:
    """The values that are not exact, and the outputs whose sizes depend on which operand of a broadcast is 1."""
    made_up = {unknown.name for unknown in analysis.unknowns}
    inexact = {type_ for type_ in set(analysis.values()) if not is_exact(type_, made_up)}
    names = {name for name, type_ in analysis.items() if type_ in inexact} if inexact else set()
    return names | {name for name, type_ in analysis.outputs.items() if any(_broadcast_pairs(type_))}


def _options(subject: Subject, analysis: Analysis) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each as it is typed and as `analyze` takes it, with what the user must know to be true."""
    if analysis.defaults and not subject.options["constant_defaults"]:
        yield "--constant-defaults", {"constant_defaults": True}, "no run overrides a default"
    if not subject.options["assume_nonempty"]:
        yield "leaving out --allow-empty", {"assume_nonempty": True}, "no input is empty"
    names = {*result_of(analysis).start.names}
    facts = dict.fromkeys(str(fact) for fact in _facts(analysis) if fact.names and fact.names <= names)
    for fact in islice(facts, _MOST_FACTS):
        yield f"--assume {shlex.quote(fact)}", {"assume": [*subject.options["assume"], fact]}, "that holds in every run"


def _facts(analysis: Analysis) -> Iterator[Condition]:
    """That broadcast sizes are equal, that a branch is taken, or that the two sides of a branch are alike."""
    for type_ in analysis.outputs.values():
        yield from (equal(a, b) for a, b in _broadcast_pairs(type_))
    result = result_of(analysis)
    for _, scope in result.root.walk():
        by_node: dict[str, list[list[ValueType]]] = {}
        for (key, _), branch in scope.children.items():
            if branch.caller and branch.caller.node.operator.op.endswith("If") and branch.when is not False:
                yield from branch.when if isinstance(branch.when, tuple) else ()
                by_node.setdefault(key, []).append([result.type(branch, name) for name in branch.graph.outputs])
        for sides in by_node.values():
            for one, other in zip(*sides) if len(sides) == 2 else ():
                a, b = innermost(one).shape or (), innermost(other).shape or ()
                pairs = zip(a, b) if len(a) == len(b) else ()
                yield from (equal(x, y) for x, y in pairs if isinstance(x, Dim) and isinstance(y, Dim) and x != y)


def _broadcast_pairs(type_: ValueType) -> Iterator[tuple[Size, Size]]:
    for dim in innermost(type_).shape or ():
        for monomial, _ in parts(dim)[0] if isinstance(dim, Dim) else ():
            for atom in monomial:
                yield from combinations(atom.args, 2) if atom.kind == "broadcast" else ()
