"""Answers a caller's questions about sizes, which are put in the public names of the symbols."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from typing import Literal, SupportsIndex, TypeAlias

from shapeutils.analysis.final_types import FinalTypes
from shapeutils.context import supposing
from shapeutils.engine.scope import Scope
from shapeutils.errors import ShapeError, nearest
from shapeutils.symbolic import Condition, Dim, Facts, Size, symbol, to_size
from shapeutils.symbolic.conditions import RELATIONS
from shapeutils.symbolic.errors import FormulaTooLarge
from shapeutils.symbolic.parsing import parse_conditions, parse_formula

Relation: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">="]
SizeLike: TypeAlias = Dim | SupportsIndex | str
"""A size, or the text of a formula."""

_BARE_BOOL = (
    "a bare {} is no question: == on Dims compares their formulas. Write proves(a, '==', b), or proves('a == b')"
)


class Prover:
    def __init__(self, root: Scope, final: FinalTypes) -> None:
        self._root = root
        self._final = final
        self._facts: dict[Scope, Facts] = {}

    def facts(self, scope: Scope) -> Facts:
        """What holds whenever a scope's graph runs, given the assumptions about the input sizes."""
        if scope not in self._facts:
            news: Iterable[Condition] = scope.local_facts
            if scope.parent is None:
                context = scope.context
                facts = self._final.facts.fork()
                news = [condition for (condition,) in context.assumed if condition.names <= context.symbols.taken]
            else:
                facts = self.facts(scope.parent).fork()
            for condition in news:
                # A graph that cannot run has no facts worth keeping, and fewer facts prove nothing false.
                with suppress(ShapeError):
                    facts.learn(condition)
            self._facts[scope] = facts
        return self._facts[scope]

    def question(self, claim: SizeLike, relation: Relation | None, other: SizeLike | None) -> list[Condition]:
        """The conditions that must all hold for a claim to be true."""
        if relation is None and other is None:
            if isinstance(claim, bool):
                raise ShapeError(_BARE_BOOL.format(claim))
            if not isinstance(claim, str):
                raise ShapeError(f"{claim!r} is no claim: give a text such as 'a == b', or a size, '==' and a size")
            return [c._replace(size=self._internal(c.size)) for c in parse_conditions(claim, self._signs())]
        if relation is None or relation not in RELATIONS or other is None:
            raise ShapeError(f"a claim is a size, one of {' '.join(RELATIONS)}, and another size; not {relation!r}")
        return [RELATIONS[relation](self.size(claim), self.size(other))]

    def size(self, size: SizeLike) -> Size:
        """A caller's size, in the engine's names."""
        if isinstance(size, str):
            is_name = size in self._root.context.symbols.taken
            return symbol(size) if is_name else self._internal(parse_formula(size, self._signs()))
        if isinstance(size, bool) or not (isinstance(size, Dim) or hasattr(size, "__index__")):
            raise ShapeError(f"a size is an integer, a Dim or the text of a formula, not {size!r}")
        return self._internal(to_size(size))

    def _signs(self) -> Facts:
        """A parser takes each name for a size, and would drop the clamp in `max(value_0, 0)`."""
        facts = Facts()
        for name in self._final.element_names.values():
            facts.declare(name, -inf)
        return facts

    def _internal(self, size: Size) -> Size:
        if isinstance(size, int):
            return size
        inputs, made_up = self._root.context.symbols.taken, {}
        for name in sorted(size.names - inputs):
            if (old := self._final.internal_name(name)) is None:
                known = [*sorted(inputs), *self._final.names.values(), *self._final.content_names.values()]
                raise ShapeError(f"there is no size named {name!r}{nearest(name, known)}")
            made_up[name] = symbol(old)
        return size.evaluate(made_up) if made_up else size

    def decide(self, conditions: Sequence[Condition], facts: Facts) -> bool | None:
        """Whether they all hold."""
        verdicts = [_decide(facts, condition) for condition in conditions]
        return False if False in verdicts else None if None in verdicts else True

    def bounds(self, size: Size, facts: Facts) -> tuple[int | None, int | None]:
        with suppress(FormulaTooLarge):
            size = facts.simplify(size)
        low, high = facts.low(size), facts.high(size)
        return low if isinstance(low, int) else None, high if isinstance(high, int) else None


def _decide(facts: Facts, condition: Condition) -> bool | None:
    """Directly, or else because the condition or its opposite contradicts the facts."""
    with suppress(FormulaTooLarge):
        if (verdict := facts.decide(condition)) is not None:
            return verdict
        for supposed, verdict in ((condition.negated(), True), (condition, False)):
            if supposing(supposed, facts=facts) is None:
                return verdict
    return None
