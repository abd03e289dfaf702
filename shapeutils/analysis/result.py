"""A finished pass over a graph, and what is derived from it. Only shapeutils itself sees this class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from shapeutils.analysis.calls import Calls
from shapeutils.analysis.causes import Causes
from shapeutils.analysis.final_types import FinalTypes, is_unranked
from shapeutils.analysis.proofs import Prover
from shapeutils.analysis.requirements import demands, essential, plain_assumptions
from shapeutils.context import Clause
from shapeutils.engine.findings import Constraint, Problem, Unknown
from shapeutils.engine.inputs import Start
from shapeutils.engine.scope import GraphPath, Scope, Site
from shapeutils.errors import ShapeError, nearest
from shapeutils.symbolic import Facts, Size, symbol
from shapeutils.types import ValueType

if TYPE_CHECKING:
    from shapeutils.analysis.allowed import Allowed
from shapeutils.values.model import UNKNOWN, Value, to_type

_INT64_MIN = -(2**63)


class Result:
    """All is worked out when first asked for, and then kept. So whoever changes `root` makes a new `Result`."""

    def __init__(
        self,
        root: Scope,
        start: Start,
        declared_outputs: Mapping[str, Value],
        defaults: frozenset[str] = frozenset(),
        annotated: Sequence[tuple[Value, Value]] = (),
        assumed_for_writing: Callable[[Result], Iterable[Clause]] | None = None,
    ) -> None:
        """`annotated` pairs inner values with their types in the file, whose names the made-up symbols take.

        `assumed_for_writing` gives further assumptions, which only the annotated model needs in order to run.
        """
        self._assumed_for_writing = assumed_for_writing
        self.root = root
        self.start = start
        self._declared_outputs = declared_outputs
        self.defaults = defaults
        self.annotated = annotated

    @property
    def declared_outputs(self) -> Mapping[str, Value]:
        return self._declared_outputs

    @cached_property
    def final(self) -> FinalTypes:
        return FinalTypes(self.root, self.declared_outputs, self.annotated)

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.root)

    @cached_property
    def problems(self) -> list[Problem]:
        return list(self.root.problems)

    @cached_property
    def inner(self) -> dict[str, Scope]:
        """The scope of each value in a subgraph whose name is unique."""
        found = [
            (name, scope)
            for path, scope in self.root.walk()
            for name in (*scope.graph.inputs, *scope.graph.constants, *scope.producers)
            if path and name not in self.root.values
        ]
        counts = Counter(name for name, _ in found)
        return {name: scope for name, scope in found if counts[name] == 1}

    def names(self) -> Iterator[str]:
        yield from self.root.values
        yield from self.inner

    def always_computed(self) -> Iterable[str]:
        """The values that lie in no branch or loop body."""
        return self.root.values

    def has(self, name: object) -> bool:
        return name in self.root.values or name in self.inner

    def owner(self, name: str) -> Scope:
        """The scope that defines a value. Raises `ShapeError` if there is not just one."""
        if name in self.root.values:
            return self.root
        if name in self.inner:
            return self.inner[name]
        if any(name in scope.values for _, scope in self.root.walk()):
            raise ShapeError(
                f"several subgraphs have a value named {name!r}; `subgraphs` has the type of each, and a tracker's "
                "make_names_unique() renames them"
            )
        raise ShapeError(f"there is no value named {name!r}{nearest(name, self.names())}")

    def type(self, scope: Scope, name: str) -> ValueType:
        """The type that is stated for a value. For an input that is its declaration."""
        if scope is self.root and name in self.start.inputs:
            return to_type(self.start.as_given(name))
        return self.proved_type(scope, name)

    def proved_type(self, scope: Scope, name: str) -> ValueType:
        """A value's type under all that is known, which for an input may say more than its declaration."""
        return self.final.type_of(scope.values.get(name, UNKNOWN))

    @cached_property
    def inputs(self) -> dict[str, ValueType]:
        return {name: to_type(value) for name, value in self.start.inputs.items()}

    @cached_property
    def outputs(self) -> dict[str, ValueType]:
        return {name: self.type(self.root, name) for name in self.root.graph.outputs}

    @cached_property
    def subgraphs(self) -> dict[GraphPath, dict[str, ValueType]]:
        return {path: {name: self.type(s, name) for name in s.values} for path, s in self.root.walk() if path}

    @cached_property
    def unverified(self) -> list[str]:
        trusted = [name for _, s in self.root.walk() if s.trusted for name in s.values if name in s.trusted]
        # A value inside a function has no name here, so the call's outputs stand for it.
        if self.start.trust_annotations:
            calls = [
                node for _, node, body in self.calls.made_in(self.root) if any(s.trusted for s in body.with_inner())
            ]
            trusted += [name for node in calls for name in node.outputs if name]
        return [*dict.fromkeys([*[name for name, type_ in self.outputs.items() if is_unranked(type_)], *trusted])]

    @cached_property
    def unknowns(self) -> list[Unknown]:
        final, context = self.final, self.root.context
        causes, found = Causes(context.symbols, self.problems), []
        for old, new in (final.names | final.content_names).items():
            site, _, is_size, limit = context.symbols.origins[old]
            least, most = final.facts.low(symbol(old)), final.facts.high(symbol(old))
            low = int(max(least, 0 if is_size else _INT64_MIN))
            high: Size | None = most if isinstance(most, int) else None
            if site is not None and limit is not None:
                high = final.size(limit)
            found.append(Unknown(new, *_where(site), causes.of_symbol(old), low, high, old in final.names))
        return found

    @cached_property
    def _assumed(self) -> list[Clause]:
        context, clauses = self.root.context, []
        visible = {*self.start.names, *self.final.names}
        for site, (condition,) in context.assumed.values():
            # A made-up symbol that no type mentions has been proved equal to something that they do.
            if not condition.names <= visible:
                with suppress(ShapeError):
                    condition = condition._replace(size=context.facts.simplify(condition.size))
            clauses.append(Clause(site, (condition,)))
        clauses += self._assumed_for_writing(self) if self._assumed_for_writing else ()
        return plain_assumptions(clauses, self.start)

    @cached_property
    def assumptions(self) -> list[Constraint]:
        return [self._constraint(clause) for clause in self._assumed]

    @cached_property
    def float_limits(self) -> list[Constraint]:
        clauses = plain_assumptions([*self.root.context.symbols.float_limits.values()], self.start)
        return [self._constraint(clause) for clause in clauses]

    def _always_required(self) -> list[Clause]:
        return [*self.root.context.required.values()]

    @cached_property
    def _demands(self) -> dict[str, list[Clause]]:
        """By the case of the data in which they hold; under "" those that always do."""
        found = {"": self._always_required()}
        for case, clause in demands(self.root):
            found.setdefault(case, []).append(clause)
        return found

    @cached_property
    def _required(self) -> list[Clause]:
        return essential(self._demands[""], self._assumed, self.start)

    @cached_property
    def requirements(self) -> list[Constraint]:
        return [self._constraint(clause) for clause in self._required]

    @cached_property
    def branch_requirements(self) -> list[Constraint]:
        return [
            self._constraint(clause, case)
            for case, clauses in self._demands.items()
            if case
            for clause in essential(clauses, self._assumed, self.start, self._required)
        ]

    def _constraint(self, clause: Clause, when: str = "") -> Constraint:
        options = tuple(option._replace(size=self.final.renamed(option.size)) for option in clause.options)
        return Constraint(options, *_where(clause.site), when)

    @cached_property
    def allowed(self) -> dict[str, Allowed]:
        """For each input size, what the given facts and the requirements leave of it."""
        from shapeutils.analysis.allowed import allowed_sizes  # `infer_shapes` does not need it

        return allowed_sizes(self.start.names, self.start.given, self.requirements, self.assumptions)

    @cached_property
    def prover(self) -> Prover:
        return Prover(self.root, self.final)

    def facts_at(self, name: str | None) -> Facts:
        """What holds whenever a value is computed; for None, in every run."""
        return self.prover.facts(self.root if name is None else self.owner(name))


def _where(site: Site | None) -> tuple[str, str]:
    return ("", "") if site is None else (site.node.label, site.node.operator.op)
