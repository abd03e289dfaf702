"""Comparing stated types with the runs of any framework."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple, TypeAlias

from shapeutils.analysis.analysis import Analysis
from shapeutils.analysis.contents import Contents, contents_text
from shapeutils.checking.elements import bind_elements, broken_value, fixed_contents, overflows, wrong_element
from shapeutils.checking.observed import (
    Observed,
    bind_symbols,
    broken_bound,
    contradiction,
    implied_sizes,
    input_sizes,
    is_broken,
    names_in,
)
from shapeutils.checking.report import Branch, CheckReport, UnusedRun, Vague, Wrong
from shapeutils.engine.findings import Constraint
from shapeutils.engine.scope import GraphPath
from shapeutils.symbolic import Dim, equal
from shapeutils.symbolic.solutions import OutOfSteps, Solver
from shapeutils.types import TensorType, ValueType, innermost

_MOST_STEPS = 2000

Watcher: TypeAlias = Callable[[GraphPath, Mapping[str, int]], object]
"""Is told of each execution in a compared run: its graph, and each symbol that it or an outer one shows."""


class Claim(NamedTuple):
    """The type and the contents stated for a value of the graph at `path`. `op` is empty if no node computes it."""

    value: str
    node: str
    op: str
    type: ValueType
    path: GraphPath = ()
    contents: Contents = ()


@dataclass(slots=True)
class Execution:
    """One execution of a graph (a run, a branch taken, a trip) and those that it started."""

    values: dict[str, Observed]
    path: GraphPath = ()
    children: list[Execution] = field(default_factory=list)


class _Finding(NamedTuple):
    position: int
    actual: Observed
    reason: str
    in_contents: bool = False


@dataclass(slots=True)
class _Run:
    findings: list[_Finding] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)
    executions: list[tuple[GraphPath, dict[str, int]]] = field(default_factory=list)
    broken: Constraint | None = None
    overflowed: bool = False


class Checker:
    """Takes runs one by one and reports on them all.

    `claims` come in the order of execution. `analysis` adds its bounds, assumptions and requirements to them.
    """

    def __init__(
        self,
        inputs: Mapping[str, ValueType],
        claims: Iterable[Claim],
        analysis: Analysis | None = None,
        branches: Mapping[GraphPath, Branch] | None = None,
        watch: Watcher | None = None,
    ) -> None:
        self._inputs = inputs
        self._claims = list(claims)
        self._branches = dict(branches or {})
        self._watch = watch
        self._fixed = {} if analysis is None else fixed_contents(analysis)
        self._given: Sequence[Constraint] = () if analysis is None else analysis.given
        self._assumptions: Sequence[Constraint] = () if analysis is None else analysis.assumptions
        self._requirements: Sequence[Constraint] = () if analysis is None else analysis.requirements
        self._unknowns = {} if analysis is None else {unknown.name: unknown for unknown in analysis.unknowns}
        self._positions: defaultdict[GraphPath, list[int]] = defaultdict(list)
        for position, claim in enumerate(self._claims):
            self._positions[claim.path].append(position)
        self._wrong: dict[tuple[int, str], Wrong] = {}
        self._seen: set[int] = set()
        self._report = CheckReport()

    def add_failure(self, inputs: Mapping[str, Observed], error: str) -> None:
        """Records a run that the framework refused."""
        sizes = self._input_sizes(inputs)
        broken = [str(requirement) for requirement in self._requirements if is_broken(requirement, sizes)]
        reason = f"it breaks the requirement {broken[0]}: {error}" if broken else error
        self._report.failed.append(UnusedRun(sizes, reason))

    def add_run(self, inputs: Mapping[str, Observed], execution: Execution) -> None:
        """Compares a successful run with the claims."""
        sizes, run = self._input_sizes(inputs), _Run()
        self._visit(replace(execution, values={**inputs, **execution.values}), dict(sizes), {}, run)
        for path, _ in run.executions:
            self._branches.pop(path, None)
        if excuse := self._excuse(inputs, sizes, run):
            self._report.skipped.append(UnusedRun(sizes, excuse))
            return
        self._report.runs.append(sizes)
        self._seen |= run.seen
        if self._watch:
            for path, symbols in run.executions:
                self._watch(path, symbols)
        for finding in run.findings:
            if not (finding.in_contents and run.overflowed):  # contents are promised only without an overflow
                self._wrong.setdefault((finding.position, ""), _wrong(self._claims[finding.position], finding, sizes))
        for requirement in self._requirements:
            if is_broken(requirement, sizes):
                node, op, text = requirement.node, requirement.op, str(requirement)
                position = next((i for i, claim in enumerate(self._claims) if claim[1:3] == (node, op)), 0)
                wrong = Wrong("", node, op, text, "a successful run", "the requirement is too strict", sizes)
                self._wrong.setdefault((position, text), wrong)

    def report(self) -> CheckReport:
        report = self._report
        known = set(names_in(*self._inputs.values())).union(*[fact.names for fact in self._given])
        report.wrong = [self._wrong[key] for key in sorted(self._wrong)]
        report.vague = [
            Vague(claim.value, claim.node, claim.op, claim.type)
            for position, claim in enumerate(self._claims)
            if claim.op and (position, "") not in self._wrong and _is_vague(claim.type, known)
        ]
        report.never_ran = list(self._branches.values())
        report.checked = len(self._seen)
        return report

    def _input_sizes(self, inputs: Mapping[str, Observed]) -> dict[str, int]:
        sizes = input_sizes(self._inputs, {name: inputs[name] for name in self._inputs if name in inputs})
        return sizes | implied_sizes(self._given, sizes)

    def _visit(self, execution: Execution, sizes: dict[str, int], open_: dict[Dim, float], run: _Run) -> None:
        run.executions.append((execution.path, sizes))
        pairs = [
            (position, self._claims[position], actual)
            for position in self._positions.get(execution.path, ())
            if (actual := execution.values.get(self._claims[position].value)) is not None
        ]
        inherited, found = dict(sizes), len(run.findings)
        by_shape = [bind_symbols(claim.type, actual, sizes) for _, claim, actual in pairs]
        by_element = [bind_elements(claim.contents, actual, sizes) for _, claim, actual in pairs]
        for (position, claim, actual), dims, elements in zip(pairs, by_shape, by_element):
            if claim.op:
                run.seen.add(position)
            if reason := contradiction(claim.type, actual, sizes, open_) or self._out_of_bounds(dims, sizes):
                run.findings.append(_Finding(position, actual, reason))
            elif reason := wrong_element(claim.contents, actual, sizes, open_) or self._out_of_bounds(elements, sizes):
                run.findings.append(_Finding(position, actual, reason, in_contents=True))
                run.overflowed |= overflows(claim.contents, actual, sizes)
        run.broken = run.broken or self._broken_assumption(sizes)
        if run.broken is None and len(run.findings) > found:
            # Past a broken assumption, a shape may give a symbol another size than an earlier element did.
            for _, claim, actual in pairs:
                bind_symbols(claim.type, actual, inherited)
                bind_elements(claim.contents, actual, inherited)
            run.broken = self._broken_assumption(_largest_sizes(open_) | inherited)
        for child in execution.children:  # a symbol that first shows in a trip holds for that trip alone
            self._visit(child, dict(sizes), dict(open_), run)

    def _broken_assumption(self, sizes: Mapping[str, int]) -> Constraint | None:
        return next((fact for fact in self._assumptions if is_broken(fact, sizes)), None)

    def _out_of_bounds(self, symbols: list[tuple[str, str]], sizes: Mapping[str, int]) -> str | None:
        for name, place in symbols:
            if name in self._unknowns and (bound := broken_bound(self._unknowns[name], sizes)):
                return f"{place} is {sizes[name]}, but {name} is {bound}"
        return None

    def _excuse(self, inputs: Mapping[str, Observed], sizes: Mapping[str, int], run: _Run) -> str | None:
        """Why the claims promise nothing about a run."""
        for name, stated in self._inputs.items():
            if name in inputs and (reason := contradiction(stated, inputs[name], sizes, {})):
                return f"input {name!r} does not match its declaration {stated}: {reason}"
        if reason := broken_value(self._fixed, inputs):
            return reason
        for fact in self._given:
            if is_broken(fact, sizes):
                return f"it breaks the given fact {fact}"
        broken = run.broken or self._hidden_zero(sizes, run)
        return f"it breaks the assumption {broken}" if broken else None

    def _hidden_zero(self, sizes: Mapping[str, int], run: _Run) -> Constraint | None:
        """An assumption about a made-up size that was zero, where no shape shows that size by itself.

        A loop of no trips, for one, gives a scan output of shape [0], whatever its rank would be. A loop around it
        gives [trips, 0].
        """
        for position, actual, *_ in run.findings:
            stated = innermost(self._claims[position].type).shape or ()
            shape = next((shape for shape in actual.shapes if 0 in shape), ())
            empty = next((dim for dim, size in zip(stated, shape) if size == 0), 0)
            # The items of a sequence show no symbol for a size that differs among them.
            if empty is None and (unseen := self._unseen_trips(run)):
                return unseen
            if not isinstance(empty, Dim):
                continue
            if broken := self._broken_assumption(dict.fromkeys(empty.names, 0) | dict(sizes)):
                return broken
            if not empty.names <= sizes.keys() and (unseen := self._unseen_trips(run)):
                return unseen
        return None

    def _unseen_trips(self, run: _Run) -> Constraint | None:
        """An assumption on a loop's trips that no value of a run decides, as happens inside a function."""
        about_trips = [fact for fact in self._assumptions if fact.op == "Loop"]
        return next((f for f in about_trips if all(f.holds(sizes) is None for _, sizes in run.executions)), None)


def _largest_sizes(formulas: Mapping[Dim, float]) -> dict[str, int]:
    """The largest size that a symbol can have, where a run shows only a formula of it, such as `min(unk_0, 12)`."""
    largest = {}
    for formula, size in formulas.items():
        for name in formula.names if len(formula.names) == 1 and isinstance(size, int) else ():
            with suppress(OutOfSteps):
                ends = [last for _, last in Solver(_MOST_STEPS).runs([[equal(formula, int(size))]], name, 0)]
                if ends and ends[-1] < inf:
                    largest[name] = int(ends[-1])
    return largest


def _wrong(claim: Claim, finding: _Finding, sizes: dict[str, int]) -> Wrong:
    stated, actual = str(claim.type), str(finding.actual)
    if finding.in_contents:
        stated += f" = {contents_text(claim.contents)}"
        actual += f" = {contents_text(finding.actual.elements or ())}"
    return Wrong(claim.value, claim.node, claim.op, stated, actual, finding.reason, sizes)


def _is_vague(type_: ValueType, known: set[str]) -> bool:
    tensor = innermost(type_)
    if not tensor.dtype or tensor.shape is None:
        return True
    if isinstance(type_, TensorType) and None in tensor.shape:
        return True
    return any(isinstance(dim, Dim) and not dim.names <= known for dim in tensor.shape)
