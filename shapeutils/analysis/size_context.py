"""Reasoning about sizes with no model."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property

from shapeutils.analysis.final_types import FinalTypes
from shapeutils.analysis.proofs import Prover, Relation, SizeLike
from shapeutils.analysis.requirements import essential, plain_assumptions
from shapeutils.context import Assumption, Clause, Context
from shapeutils.engine.custom.session import active, worker
from shapeutils.engine.custom.standalone import Standalone
from shapeutils.engine.findings import Constraint
from shapeutils.engine.graph import Graph
from shapeutils.engine.inputs import Start
from shapeutils.engine.scope import Scope
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Facts, Size, parse_conditions
from shapeutils.symbolic.errors import Contradiction, FormulaTooLarge

_opening = threading.Lock()


class SizeContext:
    """A `with` block in which the toolkit of `shapeutils.rules` and `infer_node` share facts, with no model.

    Every name is a size >= 0. `assume` gives facts about them, and `assume_nonempty` is as for `analyze`. The answers
    hold at all sizes that meet `given`, `requirements` and `assumptions`, and can be had after the block too.

    - `infer_node` uses the context's facts and adds what the node requires. The symbols that it makes up keep their
      bounds. `analyze` and `infer_shapes` neither see a context nor change it.
    - A call that fails raises `ShapeError` and leaves the context as it was before that call. A call that contradicts a
      listed assumption fails too, since earlier answers rest on it. Pass `assume_nonempty=False` if your sizes are
      empty by design.
    - A dim cannot be negative. Where your IR has -1 for an unknown dim, give it a name, or call `unknown()`.
    - Contexts nest. An inner one starts with a copy of all that the outer one knows and lists, and adds its own
      `assume`. If the outer one has `assume_nonempty=False`, so has the inner. Nothing flows back, so use one for a
      branch that may not run, or to try a case. A size that was computed inside holds under the inner facts only. No
      two contexts make up the same name.
    - A context can be opened again, and goes on where it stopped. It cannot be opened inside a rule.
    - Threads and asyncio tasks are inside only the blocks that they opened themselves. To hand a context over, end its
      block, and open it again in the other thread or task.

    Examples:
        >>> from shapeutils import SizeContext, parse_dim
        >>> from shapeutils.rules import reshape
        >>> with SizeContext(assume=["n <= 64"]) as sizes:
        ...     rows, _ = reshape([parse_dim("n"), 3], [-1, 6])
        >>> rows, sizes.bounds(rows), [str(requirement) for requirement in sizes.requirements]
        (n//2, (0, 32), ['n % 2 == 0'])
    """

    def __init__(self, *, assume: Iterable[str] | str = (), assume_nonempty: bool = True) -> None:
        texts = [assume] if isinstance(assume, str) else assume
        given = [Constraint((condition,)) for text in texts for condition in parse_conditions(text)]
        names = [*dict.fromkeys(name for fact in given for name in sorted(fact.names))]
        may_assume = frozenset(Assumption if assume_nonempty else [Assumption.SMALL])
        self._session = _Session(Start({}, names, given, may_assume).context(), given)
        self._blocks: list[AbstractContextManager[None]] = []
        self._owner: object = None
        self._is_new = True

    def __enter__(self) -> SizeContext:
        outer = active()
        if outer is not None and not isinstance(outer, _Session):
            raise RuntimeError("a SizeContext cannot be opened inside a rule, where the toolkit works without one")
        with _opening:
            if self._blocks and self._owner is not worker():
                raise RuntimeError("this SizeContext is open in another thread or asyncio task")
            if self._is_new and outer is not None:
                self._session = self._session.within(outer)
            self._is_new, self._owner = False, worker()
            self._blocks.append(self._session.activated(is_private=True))
        self._blocks[-1].__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        with _opening:
            self._blocks.pop().__exit__(None, None, None)
            if not self._blocks:
                self._owner = None

    def __repr__(self) -> str:
        return f"<SizeContext of {len(self.given)} given facts, {len(self.requirements)} requirements>"

    @property
    def given(self) -> list[Constraint]:
        """The facts from `assume=`, after those of the contexts around this one."""
        return list(self._session.given)

    @property
    def requirements(self) -> list[Constraint]:
        """What the calls so far demand of the sizes, made-up ones included, less what other facts imply."""
        return [*map(_constraint, self._session.answers().required)]

    @property
    def assumptions(self) -> list[Constraint]:
        """What was taken to hold of ordinary sizes, such as that one in a reshape's target is not zero."""
        return [*map(_constraint, self._session.answers().assumed)]

    def decide(self, claim: SizeLike, relation: Relation | None = None, other: SizeLike | None = None) -> bool | None:
        """True if a claim always holds, False if it never does, and None if neither is proved.

        The claim is a text, `decide("h % 8 == 0")`, or has three parts, `decide(h % 8, "==", 0)`.
        """
        answers = self._session.answers()
        return answers.decide(answers.question(claim, relation, other), answers.known)

    def proves(self, claim: SizeLike, relation: Relation | None = None, other: SizeLike | None = None) -> bool:
        """Whether `decide` says True."""
        return self.decide(claim, relation, other) is True

    def bounds(self, size: SizeLike) -> tuple[int | None, int | None]:
        """A proved least and greatest value of a size, with None for no bound."""
        answers = self._session.answers()
        return answers.bounds(answers.size(size), answers.known)

    def simplify(self, size: SizeLike) -> Size:
        """The plainest form of a size under all that is known by now, which may be more than when it was computed."""
        answers = self._session.answers()
        simple = answers.size(size)
        with suppress(FormulaTooLarge):
            simple = answers.known.simplify(simple)
        return simple


class _Session(Standalone):
    def __init__(self, context: Context, given: list[Constraint]) -> None:
        super().__init__(context)
        self.given = given
        self._answers: tuple[object, _Answers] | None = None

    def within(self, outer: _Session) -> _Session:
        """A session with these given facts, on top of a copy of all that another knows."""
        inner = _Session(outer.context.copy(), [*outer.given, *self.given])
        inner.context.may_assume &= self.context.may_assume
        for fact in self.given:
            inner.declare(fact.names)
            try:
                inner.perform(lambda: inner.context.facts.learn(*fact._options))  # noqa: B023  # it is called at once
            except Contradiction as error:
                raise ShapeError(f"the assumed fact {fact} contradicts the outer SizeContext: {error}") from None
        return inner

    def answers(self) -> _Answers:
        if self._answers is None or self._answers[0] != self.version:
            self._answers = self.version, _Answers(self.context, self.given)
        return self._answers[1]


class _Answers(Prover):
    """What follows from one state of a session."""

    def __init__(self, context: Context, given: list[Constraint]) -> None:
        self._scope = Scope(Graph([], (), ()), context)
        super().__init__(self._scope, FinalTypes(self._scope, {}))
        self._context, self._given = context, given

    def _internal(self, size: Size) -> Size:
        """No symbol is renamed here, and a new name is a size like any other."""
        return size

    @cached_property
    def known(self) -> Facts:
        return self.facts(self._scope)

    @cached_property
    def _start(self) -> Start:
        symbols = self._context.symbols
        made_up = [name for name in symbols.origins if name not in symbols.elements]
        return Start({}, [*sorted(symbols.taken), *made_up], self._given, self._context.may_assume)

    @cached_property
    def assumed(self) -> list[Clause]:
        return plain_assumptions([*self._context.assumed.values()], self._start)

    @cached_property
    def required(self) -> list[Clause]:
        return essential([*self._context.required.values()], self.assumed, self._start)


def _constraint(clause: Clause) -> Constraint:
    site, options = clause
    return Constraint(options) if site is None else Constraint(options, site.node.label, site.node.operator.op)
