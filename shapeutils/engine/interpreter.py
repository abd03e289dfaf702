"""Infers the nodes of one graph in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, cast

from shapeutils.context import Clause, Context
from shapeutils.engine.budget import Budget
from shapeutils.engine.findings import Problem, ProblemKind
from shapeutils.engine.graph import Graph, Node, Row, When, refuse_redefinitions, sort, why_missing
from shapeutils.engine.normalize import Normalizer
from shapeutils.engine.scope import MAX_NESTING, LimitReached, Scope, Site
from shapeutils.errors import ModelError, ShapeError
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge, Malformed, Unreadable
from shapeutils.values.model import UNKNOWN, UnknownRank, Value, make


class Interpreter:
    """One running pass, which fills in `scope`. An operator gets its node's, and one for each subgraph it runs."""

    def __init__(self, scope: Scope, budget: Budget | None = None, outer: Interpreter | None = None) -> None:
        self.scope, self.graph, self.values = scope, scope.graph, scope.values
        self.use(scope.context, outer.normalizer.within(scope.context) if outer else Normalizer(scope.context))
        self.budget = budget or Budget(scope.graph.size)
        self.loop_notes: dict[Graph, Any] | None = outer.loop_notes if outer else None
        """Inside a loop, what earlier passes found out about each loop body."""
        self.rank_choices: list[Clause] = []
        """The conditions of the conditionals so far whose branches differ in rank."""
        self._outer = outer
        self._depth: int = outer._depth + 1 if outer else 0
        self._inherited = outer.context.facts.history if outer else None
        self._malformed: list[Problem] = []
        """The problems that count even if this graph never runs."""
        self._passes: list[Interpreter] = []
        """Those over the subgraphs of the current node."""

    def use(self, context: Context, normalizer: Normalizer) -> None:
        """Goes on under these facts."""
        self.context, self.normalizer = context, normalizer
        _fill(self.scope, context=context, aliases=normalizer.aliases)

    @property
    def unsimplified_outputs(self) -> list[Value]:
        """The graph's outputs without its later facts, which would hide that two branches give the same formula."""
        return [self.values.get(name, UNKNOWN) for name in self.graph.outputs]

    @property
    def outputs(self) -> list[Value]:
        """The graph's outputs, under all that the pass learned."""
        self.normalizer.forget_if_stale()
        return [*map(self.normalizer.refresh, self.unsimplified_outputs)]

    def enter(self, inputs: Mapping[str, Value], captured: Mapping[str, Value] | None = None) -> None:
        """Infers the graph from its inputs and the outer values that it reads."""
        if self._outer:
            is_affordable = self.budget.pay(
                self.graph.size,
                self.context.facts.effort[0],
                is_nested=self._depth > 1,
                in_function=self.scope.in_function,
            )
            if self._depth > MAX_NESTING:
                raise LimitReached(f"graphs and functions are nested more than {MAX_NESTING} deep")
            if not is_affordable:
                raise LimitReached(f"functions and subgraphs expand to more than {self.budget.limit:,} steps")
        site = self.context.site
        try:
            with self.context.entered():
                self.values.update(captured or {})
                self.values.update(self.graph.constants)
                self.values.update({name: self.normalizer.value(value) for name, value in inputs.items()})
                self.values.pop("", None)  # the empty name is an absent input, whatever else claims it
                _fill(self.scope, given=len(self.values))
                done, defined = self._run_sorted(self.graph.rows())
                if done < self.graph.size:
                    defined += self._run_unsorted(done)
        finally:
            self.context.site = site
        if len(self.values) != self.scope.given + defined:
            refuse_redefinitions(self.graph.nodes, islice(self.values, self.scope.given))
        for name in self.graph.outputs:
            if name not in self.values:
                self.scope.problems.append(Problem("invalid", name, "", "this graph output is not defined"))
                self._malformed.append(self.scope.problems[-1])

    def _run_sorted(self, rows: Iterable[Row]) -> tuple[int, int]:
        """The hot loop. It stops at a node that reads a value not yet known, and counts nodes and outputs so far."""
        values = cast("dict[str, Any]", self.values)
        value_of, recall = values.__getitem__, self.normalizer.memo.get
        values[""] = None
        done = further = 0
        for row in rows:
            operator, inputs, outputs, _ = row
            if inputs or not (results := operator.fixed):
                try:
                    if len(inputs) == 2:
                        key: tuple[Any, ...] = operator, values[inputs[0]], values[inputs[1]]
                    else:
                        key = (operator, values[inputs[0]]) if len(inputs) == 1 else (operator, *map(value_of, inputs))
                except KeyError:
                    break
                results = recall(key) or self.infer(make(Node, row), key)
            if len(outputs) == 1 and (name := outputs[0]):
                values[name] = results[0]
            else:
                values.update(zip(outputs, results))
                values[""] = None
                further += sum(map(bool, outputs)) - 1
            done += 1
        del values[""]
        return done, done + further

    def _run_unsorted(self, done: int) -> int:
        """Goes on from the first node that is out of order, and counts the outputs from there."""
        nodes, defined = self.graph.nodes, 0
        nodes[done:] = sort(nodes[done:])
        rest = iter(nodes[done:])
        while True:
            ran, outputs = self._run_sorted(rest)
            done, defined = done + ran, defined + outputs
            if done == len(nodes):
                return defined
            node, done = nodes[done], done + 1
            missing = next(name for name in node.inputs if name and name not in self.values)
            self._refuse(node, Malformed(why_missing(missing, self.scope.producers)))
            self.values.update({name: UNKNOWN for name in node.outputs if name})
            defined += sum(map(bool, node.outputs))

    def infer(self, node: Node, key: tuple[Any, ...]) -> Sequence[Value]:
        """The outputs of a node whose result is not in the memo. `key` is its operator and then its input values."""
        operator, scope, context, normalizer = node[0], self.scope, self.context, self.normalizer
        facts, origins = context.facts, context.symbols.origins
        # A result with new symbols holds only for nodes that read the very same values.
        if normalizer.made_up and (shared := normalizer.made_up.get((operator, scope, *node.inputs))):
            return shared
        symbols, problems, count = len(origins), len(scope.problems), len(node[2])
        inputs: Sequence[Value | None] = key[1:]
        try:
            if (version := facts.version) and not normalizer.current.issuperset(inputs):
                inputs = [value and normalizer.refresh(value) for value in inputs]
            context.site = make(Site, (scope, node, inputs))
            results = normalizer.outputs(operator.infer(inputs, self), count)
        except ModelError:
            raise
        except Exception as error:
            if not isinstance(error, UnknownRank):
                self._refuse(node, error)
            results = normalizer.outputs(operator.vague(inputs), count)
        while self._passes:
            self._passes.pop()._close(self)
        if facts.version != version:
            normalizer.forget_if_stale()
        if len(origins) > symbols:
            if not operator.random and not operator.has_graphs:
                normalizer.made_up[(operator, scope, *node.inputs)] = results
        elif len(scope.problems) == problems and not operator.has_graphs:
            normalizer.memo[key] = results
        return results

    def _close(self, outer: Interpreter) -> None:
        """Applies what this pass learned to its values, and lets go of its copy of the facts."""
        learned = self.context is not outer.context and self.context.facts.history is not outer.context.facts.history
        if learned:
            _fill(self.scope, local_facts=(*self.context.facts.learned_since(self._inherited),)[::-1])
        self.normalizer.forget_if_stale()
        for scope in self.scope.with_inner():
            for name, value in scope.values.items() if learned else ():
                with suppress(FormulaTooLarge):
                    scope.values[name] = self.normalizer.refresh(value)
            _fill(scope, context=outer.context)

    def callers(self) -> Iterator[Node]:
        """The nodes whose subgraphs or functions lead here, the innermost first."""
        caller = self.scope.caller
        while caller is not None:
            yield caller.node
            caller = caller.scope.caller

    def report(self, kind: ProblemKind, message: str) -> None:
        """Records a problem of the node."""
        problem = self.context.node_site.report(kind, message)
        if kind == "no-rule":  # a runtime may lack the operator, and then loads no model that holds it
            self._malformed.append(problem)

    def report_malformed(self, message: str) -> None:
        """Records a fault for which no runtime loads the node, but which leaves its outputs known."""
        self._refuse(self.context.node_site.node, Malformed(message))

    def report_trusted(self, position: int) -> None:
        """Records that the type of this output of the node rests on the file's word."""
        self.scope.trusted.add(self.context.node_site.node.outputs[position])

    @contextmanager
    def muted(self) -> Iterator[None]:
        """The problems found while it lasts are dropped."""
        known, malformed, failed_at = len(self.scope.problems), len(self._malformed), self.scope.failed_at
        try:
            yield
        finally:
            del self.scope.problems[known:], self._malformed[malformed:]
            _fill(self.scope, failed_at=failed_at)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """The facts learned while it lasts are dropped: for a node that a successful run may skip."""
        context, normalizer, failed_at, passes = self.context, self.normalizer, self.scope.failed_at, len(self._passes)
        self.context = context.fork()
        self.context.assumed = context.assumed
        self.normalizer = normalizer.within(self.context)
        try:
            with self.context.entered():
                yield
        finally:
            self.context, self.normalizer = context, normalizer
            _fill(self.scope, failed_at=failed_at)
            for inner in self._passes[passes:]:
                _fill(inner.scope, when=False if inner.scope.when is False else None)

    def run(
        self, graph: Graph, inputs: Mapping[str, Value], captured: Mapping[str, Value], context: Context
    ) -> Interpreter:
        """Infers a subgraph or a function. That leaves no trace unless the pass is kept."""
        inner = Interpreter(Scope(graph, context, self.context.site), self.budget, self)
        self._passes.append(inner)
        inner.enter(inputs, captured)
        return inner

    def keep(self, name: str, *, when: When) -> None:
        """Makes this the pass whose types and findings count for the attribute `name`."""
        outer, scope = self._outer, self.scope
        assert outer is not None
        if self.graph.is_function:
            outer.scope.calls[outer.context.node_site.node.key] = scope
        else:
            outer.scope.children[outer.context.node_site.node.key, name] = scope
        _fill(scope, when=when, required=() if self.context is outer.context else [*self.context.required.values()])
        # The calls of one function repeat its problems.
        outer.scope.problems.extend(dict.fromkeys(self._malformed if when is False else scope.problems))
        if outer._outer:
            outer._malformed += self._malformed
        if scope.fails and when is True:
            _fill(outer.scope, failed_at=outer.scope.failed_at or outer.context.node_site.node)
        for key, clause in self.context.assumed.items() if when is not False else ():
            outer.context.assumed.setdefault(key, clause)

    def _refuse(self, node: Node, error: Exception) -> None:
        kind = _kind(error)
        problem = Site(self.scope, node, ()).report(kind, _message(error), error if kind == "internal" else None)
        if isinstance(error, Malformed):
            self._malformed.append(problem)
        elif kind in ("contradiction", "invalid"):
            _fill(self.scope, failed_at=self.scope.failed_at or node)


def _fill(scope: Scope, **fields: object) -> None:
    """The one place that sets the fields of a scope, which is frozen for everyone else."""
    vars(scope).update(fields)


def _kind(error: Exception) -> ProblemKind:
    if isinstance(error, FormulaTooLarge | LimitReached | RecursionError):
        return "limit"
    if isinstance(error, ShapeError) and not isinstance(error, Unreadable):
        return "contradiction" if isinstance(error, Contradiction) else "invalid"
    return "internal"


def _message(error: Exception) -> str:
    if isinstance(error, ShapeError):
        return str(error)
    if isinstance(error, RecursionError):
        return "it runs into Python's recursion limit"
    return f"its rule failed, which is no fault of the model ({type(error).__name__}: {error})"
