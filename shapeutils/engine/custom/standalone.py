"""Facts about sizes that belong to no graph: the inside of a `SizeContext`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from shapeutils.context import Context, require
from shapeutils.context.assumptions import refuted
from shapeutils.engine.custom.session import Session
from shapeutils.engine.custom.tensor import read_size
from shapeutils.symbolic import Condition, Dim, Size, at_least
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge

_Result = TypeVar("_Result")


class Standalone(Session):
    """Any name is a size here, and a step that fails leaves no fact behind."""

    def __init__(self, context: Context) -> None:
        context.symbols.is_shared = True
        self.context = context
        self._is_in_step = False

    @property
    def version(self) -> tuple[int, int, int]:
        """Changes whenever a fact, a requirement or an assumption is added."""
        return self.context.facts.version, len(self.context.required), len(self.context.assumed)

    def declare(self, names: Iterable[str]) -> None:
        symbols = self.context.symbols
        for name in sorted(names):
            if name not in symbols.taken and name not in symbols.origins:
                symbols.taken.add(name)
                self.context.facts.declare(name)

    def size(self, given: object) -> Size:
        size = read_size(given)
        if isinstance(size, Dim):
            self.declare(size.names)
        return self.context.facts.simplify(size)

    def dim(self, given: object) -> Size:
        size = self.size(given)
        require(at_least(size, 0), lambda: f"a dim cannot be {size}, which is negative; unknown() makes an open size")
        return self.context.facts.simplify(size)

    def condition(self, given: object) -> Condition:
        """It stays as it was written, which reads better in an error."""
        simplified = super().condition(given)
        return given if isinstance(given, Condition) and isinstance(given.size, Dim) else simplified

    def perform(self, step: Callable[[], _Result]) -> _Result:
        if self._is_in_step:
            return step()
        context, before = self.context, self.version
        facts, (_, required, assumed) = context.facts.fork(), before
        self._is_in_step = True
        try:
            result = context.run(step)
            if self.version != before:
                self._keep_assumptions()
        except BaseException:
            context.facts = facts
            for clauses, length in ((context.required, required), (context.assumed, assumed)):
                while len(clauses) > length:
                    clauses.popitem()
            raise
        finally:
            context.site, self._is_in_step = None, False
        return result

    def _keep_assumptions(self) -> None:
        """An analysis would start again without them, but here the caller already holds answers that rest on them."""
        with suppress(FormulaTooLarge):
            if refuted(self.context):
                assumed = [condition for (condition,) in self.context.assumed]
                broken = [c for c in assumed if self.context.facts.decide(c) is False] or assumed
                raise Contradiction(
                    f"this contradicts the assumption {' and '.join(map(str, broken))}, on which answers rest;"
                    " SizeContext(assume_nonempty=False) does not take sizes to be non-zero"
                )
