"""Runs a subgraph or a function for a control-flow rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from shapeutils.context import Context
from shapeutils.engine.graph import Graph, When
from shapeutils.engine.interpreter import Interpreter
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.symbolic.dim import Atom, parts
from shapeutils.symbolic.errors import Contradiction
from shapeutils.values.model import Element, Value, map_sizes, sizes_in


@dataclass
class Body:
    """A subgraph or function together with the outer values that it reads."""

    graph: Graph
    outer: Interpreter
    name: str
    captured: Mapping[str, Value]
    kept: Interpreter | None = None

    def fork(self, *given: Element) -> Context:
        """A context in which `given` holds, and whose new facts stay inside the body."""
        context = self.outer.context.fork()
        try:
            for condition in given:
                if isinstance(condition, Condition):
                    context.facts.learn(condition)
        except Contradiction:
            return self.outer.context.fork()
        return context

    def run(self, inputs: Sequence[Value], context: Context) -> Interpreter:
        """One pass, which leaves no trace unless it is kept."""
        if len(inputs) != len(self.graph.inputs):
            raise ShapeError(f"its {self.name} takes {len(self.graph.inputs)} inputs, not {len(inputs)}")
        return self.outer.run(self.graph, dict(zip(self.graph.inputs, inputs)), self.captured, context)

    def keep(self, scope: Interpreter, *, runs: bool = True, when: When = None) -> None:
        """Makes a pass the one whose types and findings count. A body that never runs has types alone."""
        self.kept = scope
        scope.keep(self.name, when=when if runs else False)

    def call(self, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of a body that is sure to run once, so that what it learns holds outside too."""
        scope = self.run(inputs, self.outer.context)
        self.keep(scope, when=True)
        return scope.outputs

    def has_value_outside(self, size: Size, inputs: Iterable[Value] = ()) -> bool:
        """Whether a formula from the body divides by no zero in a run that skips the body."""
        facts = self.outer.context.facts
        risky = {atom for atom in _divisions(size) if facts.low(atom.args[1]) <= 0}
        for value in (*inputs, *self.captured.values()) if risky else ():
            risky.difference_update(*map(_divisions, sizes_in(value)))
        return not risky

    def exported(self, value: Value, is_local: Callable[[Size], bool], inputs: Sequence[Value] = ()) -> Value:
        """A value from the body, without the sizes that mean nothing outside it."""
        return map_sizes(value, lambda dim: dim if not is_local(dim) and self.has_value_outside(dim, inputs) else None)


def _divisions(size: Size) -> Iterator[Atom]:
    for monomial, _ in parts(size)[0]:
        for atom in monomial:
            if atom.kind in ("//", "%") and not atom.divisor:
                yield atom
            for argument in atom.args:
                yield from _divisions(argument)


def when_all(*conditions: Element) -> When:
    """When a body runs that does so if all these hold."""
    if not all(isinstance(condition, int | Condition) for condition in conditions):
        return None
    return False if 0 in conditions else tuple([c for c in conditions if isinstance(c, Condition)]) or True


def check_outputs(count: int, *bodies: Body) -> None:
    for body in bodies:
        if len(body.graph.outputs) != count:
            raise ShapeError(f"its {body.name} has {len(body.graph.outputs)} outputs, not {count}")


def born_since(context: Context, mark: int) -> Callable[[Size], bool]:
    """Tells whether a size mentions a symbol made up so far, but after there were `mark` of them."""
    origins = context.symbols.origins
    names = set(islice(reversed(origins), len(origins) - mark))
    return lambda size: isinstance(size, Dim) and not names.isdisjoint(size.names)
