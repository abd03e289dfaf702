"""Infers the nodes of one graph in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, cast

from shapeutils.context import Clause, Context, unknown
from shapeutils.engine.budget import Budget
from shapeutils.engine.findings import Problem, ProblemKind
from shapeutils.engine.graph import Graph, Node, Row, When, refuse_redefinitions, sort, why_missing
from shapeutils.engine.normalize import Normalizer
from shapeutils.errors import ModelError, ShapeError
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge, Malformed
from shapeutils.values.model import UNKNOWN, UnknownRank, Value, make, to_type

MAX_NESTING = 48

GraphPath: TypeAlias = tuple[tuple[str, str], ...]
"""The (node's first output, attribute) pairs that lead to a subgraph."""


class LimitReached(ShapeError):
    """A model is past one of the stated limits."""


class Site(NamedTuple):
    """A node while it is inferred."""

    scope: Scope
    node: Node
    inputs: Sequence[Value | None]


class Scope:
    """One pass over one graph, and what it found. Operators see it as a `Host`, and a subgraph's as a `Pass`."""

    def __init__(self, graph: Graph, context: Context, parent: Scope | None = None) -> None:
        self.graph = graph
        self.context = context
        self.parent = parent
        self.caller: Site | None = parent.context.site if parent else None
        self.depth: int = parent.depth + 1 if parent else 0
        self.in_function: bool = graph.is_function or (parent is not None and parent.in_function)
        self.budget: Budget = parent.budget if parent else Budget(graph.size)
        self.normalizer: Normalizer = parent.normalizer.within(context) if parent else Normalizer(context)
        self.loop_notes: dict[Graph, Any] | None = parent.loop_notes if parent else None
        self.values: dict[str, Value] = {}
        self._given = 0
        self.problems: list[Problem] = []
        self.fails = False
        """Whether a node that is sure to run cannot, at these sizes."""
        self._malformed: list[Problem] = []
        """The problems that count even if this graph never runs."""
        self.rank_choices: list[Clause] = []
        self.when: When = True
        self.required: Sequence[Clause] = ()
        """What a subgraph demands when it runs, beyond what the graph around it does."""
        self.children: dict[tuple[str, str], Scope] = {}
        """The final pass over each subgraph, by its node's first output and its attribute."""
        self.calls: dict[str, Scope] = {}
        """The pass over the function that a node calls, by the node's first output. See `analysis.calls`."""
        self.trusted: set[str] = set()
        """The values whose type was taken from the file, under `trust_annotations`."""
        self.local_facts: tuple[Condition, ...] = ()
        """What holds where a finished subgraph runs, beyond what holds around it."""
        self._inherited = parent.context.facts.history if parent else None
        self._passes: list[Scope] = []

    def __getstate__(self) -> dict[str, Any]:
        """A pickled scope infers nothing more, so its caches stay behind."""
        return {name: field for name, field in vars(self).items() if name not in ("normalizer", "_inherited")}

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.graph.nodes for name in node.outputs if name}

    def computed(self) -> Iterable[tuple[str, Value]]:
        """The outputs of the nodes, in their order."""
        return islice(self.values.items(), self._given, None)

    @property
    def outputs(self) -> list[Value]:
        self.normalizer.forget_if_stale()
        return [self.normalizer.refresh(self.values.get(name, UNKNOWN)) for name in self.graph.outputs]

    def enter(self, inputs: Mapping[str, Value], captured: Mapping[str, Value] | None = None) -> None:
        """Infers the graph from its inputs and the outer values that it reads."""
        if self.parent:
            is_affordable = self.budget.pay(
                self.graph.size, self.context.facts.effort[0], is_nested=self.depth > 1, in_function=self.in_function
            )
            if self.depth > MAX_NESTING:
                raise LimitReached(f"graphs and functions are nested more than {MAX_NESTING} deep")
            if not is_affordable:
                raise LimitReached(f"functions and subgraphs expand to more than {self.budget.limit:,} steps")
        site = self.context.site
        try:
            with self.context.entered():
                self.values = {**(captured or {}), **self.graph.constants}
                self.values.update({name: self.normalizer.value(value) for name, value in inputs.items()})
                self.values.pop("", None)  # the empty name is an absent input, whatever else claims it
                self._given = len(self.values)
                done, defined = self._run_sorted(self.graph.rows())
                if done < self.graph.size:
                    defined += self._run_unsorted(done)
        finally:
            self.context.site = site
        if len(self.values) != self._given + defined:
            refuse_redefinitions(self.graph.nodes, islice(self.values, self._given))
        for name in self.graph.outputs:
            if name not in self.values:
                self.problems.append(Problem("invalid", name, "", "this graph output is not defined"))
                self._malformed.append(self.problems[-1])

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
            self._refuse(node, Malformed(why_missing(missing, self.producers)))
            self.values.update({name: UNKNOWN for name in node.outputs if name})
            defined += sum(map(bool, node.outputs))

    def infer(self, node: Node, key: tuple[Any, ...]) -> Sequence[Value]:
        """The outputs of a node whose result is not in the memo. `key` is its operator and then its input values."""
        operator, context, normalizer = node[0], self.context, self.normalizer
        facts, origins = context.facts, context.symbols.origins
        # A result with new symbols holds only for nodes that read the very same values.
        if normalizer.made_up and (shared := normalizer.made_up.get((operator, self, *node.inputs))):
            return shared
        symbols, problems, count = len(origins), len(self.problems), len(node[2])
        inputs: Sequence[Value | None] = key[1:]
        try:
            if (version := facts.version) and not normalizer.current.issuperset(inputs):
                inputs = [value and normalizer.refresh(value) for value in inputs]
            context.site = make(Site, (self, node, inputs))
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
                normalizer.made_up[(operator, self, *node.inputs)] = results
        elif len(self.problems) == problems and not operator.has_graphs:
            normalizer.memo[key] = results
        return results

    def _close(self, outer: Scope) -> None:
        """Applies what this pass learned to its values, and lets go of its copy of the facts."""
        learned = self.context is not outer.context and self.context.facts.history is not outer.context.facts.history
        if learned:
            self.local_facts = (*self.context.facts.learned_since(self._inherited),)[::-1]
        normalizer = self.normalizer
        normalizer.forget_if_stale()
        for scope in self.with_inner():
            for name, value in scope.values.items() if learned else ():
                with suppress(FormulaTooLarge):
                    scope.values[name] = normalizer.refresh(value)
            scope.context, scope.normalizer = outer.context, outer.normalizer

    def discard(self) -> None:
        """Breaks the reference cycles of a scope that nothing will use again, so that it is freed at once."""
        for scope in self.with_inner():
            vars(scope).clear()

    def walk(self, path: GraphPath = ()) -> Iterator[tuple[GraphPath, Scope]]:
        """This scope and those of its subgraphs, at any depth."""
        yield path, self
        for step, child in self.children.items():
            yield from child.walk((*path, step))

    def with_inner(self) -> list[Scope]:
        """This scope and those of its subgraphs and its calls, at any depth."""
        scopes = [self]
        for scope in scopes:
            scopes += (*scope.children.values(), *scope.calls.values())
        return scopes

    def callers(self) -> Iterator[Node]:
        caller = self.caller
        while caller is not None:
            yield caller.node
            caller = caller.scope.caller

    def report(self, kind: ProblemKind, message: str) -> None:
        self._record(kind, self.context.site.node, message)
        if kind == "no-rule":  # a runtime may lack the operator, and then loads no model that holds it
            self._malformed.append(self.problems[-1])

    def report_malformed(self, message: str) -> None:
        self._refuse(self.context.site.node, Malformed(message))

    def report_trusted(self, position: int) -> None:
        self.trusted.add(self.context.site.node.outputs[position])

    @contextmanager
    def muted(self) -> Iterator[None]:
        known, malformed, fails = len(self.problems), len(self._malformed), self.fails
        try:
            yield
        finally:
            del self.problems[known:], self._malformed[malformed:]
            self.fails = fails

    @contextmanager
    def apart(self) -> Iterator[None]:
        context, normalizer, fails, passes = self.context, self.normalizer, self.fails, len(self._passes)
        self.context = context.fork()
        self.context.assumed = context.assumed
        self.normalizer = normalizer.within(self.context)
        try:
            with self.context.entered():
                yield
        finally:
            self.context, self.normalizer, self.fails = context, normalizer, fails
            for inner in self._passes[passes:]:
                inner.when = False if inner.when is False else None

    def normalize(self, value: Value) -> Value:
        return self.normalizer.value(value)

    def as_dim(self, size: Size) -> Size:
        return self.normalizer.size(size)

    def declared_size(self, name: Dim, size: Size | None = None) -> Size:
        sizes = self.normalizer.declared
        if name not in sizes:
            sizes[name] = unknown("gap") if size is None else size
        return sizes[name]

    @property
    def aliases(self) -> Mapping[Dim, Size]:
        return self.normalizer.aliases

    def formula_of(self, size: Size) -> Size:
        return self.normalizer.formula_of(size)

    def run(self, graph: Graph, inputs: Mapping[str, Value], captured: Mapping[str, Value], context: Context) -> Scope:
        scope = Scope(graph, context, self)
        self._passes.append(scope)
        scope.enter(inputs, captured)
        return scope

    def keep(self, name: str, *, when: When) -> None:
        outer = self.parent
        assert outer is not None
        if self.graph.is_function:
            outer.calls[outer.context.site.node.key] = self
        else:
            outer.children[outer.context.site.node.key, name] = self
        self.when = when
        if self.context is not outer.context:
            self.required = [*self.context.required.values()]
        # The calls of one function repeat its problems.
        outer.problems += dict.fromkeys(self._malformed if when is False else self.problems)
        if outer.parent:
            outer._malformed += self._malformed
        outer.fails |= self.fails and when is True
        for key, clause in self.context.assumed.items() if when is not False else ():
            outer.context.assumed.setdefault(key, clause)

    def _refuse(self, node: Node, error: Exception) -> None:
        kind = _kind(error)
        self._record(kind, node, _message(error), error if kind == "internal" else None)
        if isinstance(error, Malformed):
            self._malformed.append(self.problems[-1])
        elif kind in ("contradiction", "invalid"):
            self.fails = True

    def _record(self, kind: ProblemKind, node: Node, message: str, cause: Exception | None = None) -> None:
        explicit = node.inputs[: len(node.inputs) - node.operator.captures]
        inputs = tuple([(name, to_type(self.values[name])) for name in explicit if name and name in self.values])
        self.problems.append(Problem(kind, node.label, node.operator.op, message, inputs, cause))


def _kind(error: Exception) -> ProblemKind:
    if isinstance(error, FormulaTooLarge | LimitReached | RecursionError):
        return "limit"
    if isinstance(error, ShapeError):
        return "contradiction" if isinstance(error, Contradiction) else "invalid"
    return "internal"


def _message(error: Exception) -> str:
    if isinstance(error, ShapeError):
        return str(error)
    if isinstance(error, RecursionError):
        return "it runs into Python's recursion limit"
    return f"its rule failed, which is no fault of the model ({type(error).__name__}: {error})"
