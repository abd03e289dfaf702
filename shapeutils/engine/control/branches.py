"""What holds after a conditional, whichever branch runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from shapeutils.context import Assumption, Clause, Context, require, unknown_element
from shapeutils.context.requirements import MAX_CLAUSES, entails
from shapeutils.engine.control.bodies import Body, born_since, when_all
from shapeutils.engine.driver import final_pass
from shapeutils.engine.interpreter import Interpreter
from shapeutils.errors import ShapeError
from shapeutils.geometry.choice import select
from shapeutils.symbolic import Condition, Size, equal
from shapeutils.symbolic.errors import FormulaTooLarge
from shapeutils.values.joins import join
from shapeutils.values.model import Element, Tensor, Value, map_sizes


def conditional(condition: Element, then: Body, otherwise: Body, inputs: Sequence[Value] = ()) -> list[Value]:
    """The live branch if the condition is known, and else what holds after either.

    A runtime runs every node of the branch that it takes, so no successful run takes one with a node that fails.
    """
    if isinstance(condition, int):
        live, dead = (then, otherwise) if condition else (otherwise, then)
        dead.keep(dead.run(inputs, dead.fork()), runs=False)
        return live.call(inputs)
    outer = then.outer.context
    opposite = condition.negated() if isinstance(condition, Condition) else None
    mark = len(outer.symbols.origins)
    yes, no = _run(then, inputs, condition), _run(otherwise, inputs, opposite)
    if len(yes.graph.outputs) != len(no.graph.outputs):
        raise ShapeError(f"its branches have {len(yes.graph.outputs)} and {len(no.graph.outputs)} outputs")
    if yes.scope.fails != no.scope.fails:
        then.keep(yes, when=no.scope.fails)
        otherwise.keep(no, when=yes.scope.fails)
        return _only_branch(no, opposite, yes, outer) if yes.scope.fails else _only_branch(yes, condition, no, outer)
    is_hopeless = yes.scope.fails
    then.keep(yes, when=is_hopeless or when_all(condition))
    otherwise.keep(no, when=is_hopeless or when_all(opposite))
    is_local = born_since(outer, mark)
    outputs = yes.unsimplified_outputs, no.unsimplified_outputs
    join_sizes = _size_join(yes, no, condition, outer, is_local)
    joined = [join(a, b, join_sizes) for a, b in zip(*outputs)]
    _lift_demands(yes.context, no.context, outer, is_local)
    if isinstance(condition, Condition) and any(map(_differ_in_rank, *outputs)):
        then.outer.rank_choices.append(Clause(outer.site, (condition,)))
    # An empty sequence or optional takes the type of its items from the other branch.
    given = [*inputs, *otherwise.captured.values()]
    return [
        map_sizes(value, lambda dim: None if is_local(dim) else dim)
        if isinstance(value, Tensor)
        else then.exported(value, is_local, given)
        for value in joined
    ]


def _run(branch: Body, inputs: Sequence[Value], condition: Element) -> Interpreter:
    def attempt(cases: Sequence[Clause], given_up: frozenset[Assumption]) -> Interpreter:
        return branch.run(inputs, branch.fork(condition).under(cases, given_up))

    return final_pass(attempt, branch.outer.budget, len(branch.outer.context.symbols.origins))


def _only_branch(live: Interpreter, condition: Element, failing: Interpreter, outer: Context) -> list[Value]:
    """Every successful run takes this branch, so its condition and its facts hold outside too."""
    inherited = outer.facts.history
    # That the other one fails may rest on what it assumed.
    outer.assumed.update({key: clause for key, clause in failing.context.assumed.items() if key not in outer.assumed})
    if isinstance(condition, Condition):
        require(condition)
    outer.required.update({key: clause for key, clause in live.context.required.items() if key not in outer.required})
    for fact in reversed([*live.context.facts.learned_since(inherited)]):
        outer.facts.learn(fact)
    return live.outputs


def _size_join(
    yes: Interpreter, no: Interpreter, condition: Element, outer: Context, is_local: Callable[[Size], bool]
) -> Callable[[Size, Size], Size]:
    either: dict[tuple[Size, Size], Size] = {}

    def is_shared(size: Size, in_both: bool = False) -> bool:
        return not is_local(size) and (in_both or outer.facts.has_value(size))

    def sizes(a: Size, b: Size) -> Size:
        # A formula stands if each branch can prove that it is its own size.
        in_then, in_else = yes.context.facts, no.context.facts
        for size in (a, b, in_then.simplify(a), in_else.simplify(b)):
            if is_shared(size, a == b) and in_then.decide(equal(a, size)) and in_else.decide(equal(b, size)):
                return size
        if (a, b) not in either:
            chosen = None
            if isinstance(condition, Condition) and is_shared(a) and is_shared(b):
                chosen = select(condition, a, b)
            if chosen is None:
                least, most = min(in_then.low(a), in_else.low(b)), max(in_then.high(a), in_else.high(b))
                chosen = unknown_element("data", least, most)
            either[a, b] = chosen
        return either[a, b]

    return sizes


def _differ_in_rank(a: Value, b: Value) -> bool:
    return isinstance(a, Tensor) and isinstance(b, Tensor) and None not in (a.dims, b.dims) and a.rank != b.rank


def _lift_demands(yes: Context, no: Context, outer: Context, is_local: Callable[[Size], bool]) -> None:
    """What one branch demands is a demand of the conditional, if it follows from what the other does."""
    for own, other in ((yes, no), (no, yes)):
        for options, clause in list(own.required.items())[:MAX_CLAUSES]:
            in_both = options in other.required
            if any(is_local(c.size) or not (in_both or outer.facts.has_value(c.size)) for c in options):
                continue
            with suppress(FormulaTooLarge):
                if len(options) == 1 and own.facts.decide(options[0]) and other.facts.decide(options[0]):
                    outer.demand([clause])
                elif options not in outer.required and (in_both or entails(other, options)):
                    outer.required[options] = clause
