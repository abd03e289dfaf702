"""Traces each dim of a value back to where it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from shapeutils.analysis.contents import Contents, contents, contents_text
from shapeutils.analysis.result import Result
from shapeutils.engine.findings import describe, printable
from shapeutils.engine.graph import Node
from shapeutils.engine.scope import Scope
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size, symbol
from shapeutils.types import ValueType, innermost
from shapeutils.values.model import Ratio, Tensor, sizes_in

_MAX_DEPTH = 16
_WHY = {
    "data": "it depends on tensor contents",
    "ambiguous": "the spec and the runtime differ here",
    "gap": "shapeutils has no rule or no formula for it",
}


@dataclass(frozen=True)
class Step:
    """One line of an `Explanation`."""

    text: str
    """The size, and the node or input that it came from."""
    children: tuple[Step, ...] = ()
    """The steps for the sizes that it was computed from."""

    def _lines(self, first: str, rest: str) -> Iterator[str]:
        yield first + self.text
        for child in self.children:
            last = child is self.children[-1]
            yield from child._lines(rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  "))


@dataclass(frozen=True)
class Explanation:
    """Where each dim of a value came from. It prints as a tree."""

    value: str
    """The value's name."""
    type: ValueType
    """The value's type."""
    dims: tuple[Step, ...]
    """One step for each axis, or a single one that says why there is no shape."""
    contents: Contents | None = None
    """The value's elements, if any are known."""

    def __str__(self) -> str:
        known = "" if self.contents is None else f" = {contents_text(self.contents)}"
        return "\n".join(Step(f"{printable(self.value)}: {self.type}{known}", self.dims)._lines("", ""))


class Explainer:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._problems = [problem for problem in result.problems if problem.kind != "stale"]
        self._final = result.final
        self._unknowns = {unknown.name: unknown for unknown in result.unknowns}
        self._inputs = result.inputs
        self._callers: dict[Scope, tuple[Scope, Node]] = {}
        """The call by which each function's body was entered. Equal calls share one body."""

    def explain(self, name: str) -> Explanation:
        scope, value = self._find(name)
        type_ = self._result.type(scope, value)
        inner = innermost(type_)
        if inner.shape is None:
            return Explanation(name, type_, (self._lost_rank(scope, value),))
        steps = [
            self._step(scope, value, dim, set(), 0) if dim is not None else Step("it differs from item to item")
            for dim in inner.shape
        ]
        dims = tuple(Step(f"axis {i}: {s.text}", s.children) for i, s in enumerate(steps))
        return Explanation(name, type_, dims, contents(self._result, scope, value))

    def _find(self, path: str) -> tuple[Scope, str]:
        """Inside a function, `y/b` is the value `b` of the call that computes `y`. `b` will do if one call has it."""
        result = self._result
        if not result.has(path):
            if found := self._inside(result.root, path):
                return found
            calls = [call for call in result.calls.made_in(result.root) if path in call[2].values]
            if len(calls) > 1:
                paths = ", ".join([repr(f"{node.key}/{path}") for _, node, _ in calls[:3]])
                raise ShapeError(f"{len(calls)} calls have a value named {path!r}; name one, such as {paths}")
            for scope, node, body in calls:
                self._callers[body] = scope, node
                return body, path
        return result.owner(path), path

    def _inside(self, outer: Scope, path: str) -> tuple[Scope, str] | None:
        for scope, node, body in self._result.calls.made_in(outer):
            for prefix in [f"{name}/" for name in (*node.outputs, node.name) if name and path.startswith(f"{name}/")]:
                self._callers[body], rest = (scope, node), path.removeprefix(prefix)
                own = next(((inner, rest) for _, inner in body.walk() if rest in inner.values), None)
                if found := own or self._inside(body, rest):
                    return found
        return None

    def _across_call(self, scope: Scope, name: str) -> tuple[Scope, str] | None:
        """The same value on the other side: inside the function that computes it, or outside the one that takes it."""
        node = scope.producers.get(name)
        if node is None and scope in self._callers and name in scope.graph.inputs:
            outer, call = self._callers[scope]
            return outer, [*filter(None, call.inputs)][scope.graph.inputs.index(name)]
        if node is not None and (body := self._result.calls.body(scope, node)):
            self._callers[body] = scope, node
            inner = dict(zip(node.outputs, body.graph.outputs)).get(name, "")
            # What the body gives may have been replaced, by the file's word for one.
            is_same = inner in body.values and self._result.type(body, inner) == self._result.type(scope, name)
            return (body, inner) if is_same else None
        return None

    def _title(self, scope: Scope, node: Node) -> str:
        while scope.parent and scope not in self._callers:
            scope = scope.parent
        return f"{node.title} in {self._title(*self._callers[scope])}" if scope in self._callers else node.title

    def _sizes(self, scope: Scope, name: str) -> list[Size]:
        """The dims of a value, and the sizes that it holds."""
        value = scope.values.get(name)
        found: list[object] = [] if value is None else [*sizes_in(value)]
        if isinstance(value, Tensor):
            found += [*(value.dims or ()), *(e.numerator if isinstance(e, Ratio) else e for e in value.content or ())]
        final = [self._final.size(size) for size in found if isinstance(size, int | Dim)]
        return [size for size in dict.fromkeys(final) if size is not None]

    def _source(self, scope: Scope, name: str, size: Size) -> tuple[Scope, str]:
        """The first value that has this size, past all the nodes that only pass it on."""
        seen = set()
        while (scope, name) not in seen:
            seen.add((scope, name))
            node = scope.producers.get(name)
            if source := node and next((x for x in node.inputs if size in self._sizes(scope, x)), None):
                name = source
            elif across := self._across_call(scope, name):
                scope, name = across
            elif node is None and scope.parent and name in scope.graph.free_names():
                scope = scope.parent
        return scope, name

    def _step(self, scope: Scope, name: str, size: Size, shown: set[Size], depth: int) -> Step:
        bare = size.name if isinstance(size, Dim) else None
        if bare is not None and (unknown := self._unknowns.get(bare)):
            return Step(f"{size}, unknown from {describe(unknown.node, unknown.op)}: {_WHY[unknown.cause]}")
        scope, name = self._source(scope, name, size)
        node = scope.producers.get(name)
        if node is None or bare:
            return Step(f"{size}, from {self._leaf(scope, name, size)}")
        text = f"{size}, from {self._title(scope, node)}"
        if isinstance(size, int) or size in shown:
            return Step(text)
        if depth == _MAX_DEPTH:
            return Step(text, tuple(self._step(scope, name, s, shown, depth) for s in _symbols(size)))
        shown.add(size)
        sources: dict[Size, str] = {}
        for x in node.inputs:
            for part in self._sizes(scope, x):
                if isinstance(part, Dim) and part.names <= size.names:
                    sources.setdefault(part, x)
        sources = sources or dict.fromkeys(_symbols(size), name)
        return Step(text, tuple(self._step(scope, x, part, shown, depth + 1) for part, x in sources.items()))

    def _leaf(self, scope: Scope, name: str, size: Size) -> str:
        declared = getattr(self._inputs.get(name), "shape", None) or ()
        for axis, dim in enumerate(declared if isinstance(size, int) and size not in declared else ()):
            if isinstance(dim, Dim) and self._final.size(dim) == size:
                return f"axis {axis} of the input {name!r}{self._pin(dim, size)}"
        for candidate in (name, *(self._inputs if isinstance(size, Dim) else ())):
            shape = getattr(self._inputs.get(candidate), "shape", None) or ()
            if size in shape:
                return f"axis {shape.index(size)} of the input {candidate!r}"
        if name in scope.graph.constants:
            return f"the constant {name!r}"
        node = scope.producers.get(name)
        return self._title(scope, node) if node else f"the input {name!r}"

    def _pin(self, dim: Dim, size: Size) -> str:
        pin = self._result.allowed[dim.name].pinned_by if dim.name else None
        return f": {describe(pin.node, pin.op)} requires {dim} == {size}" if pin else f", as {dim} == {size}"

    def _lost_rank(self, scope: Scope, name: str) -> Step:
        seen = set()
        while (scope, name) not in seen:
            seen.add((scope, name))
            node = scope.producers.get(name)
            unranked = [x for x in (node.inputs if node else ()) if getattr(scope.values.get(x), "dims", ()) is None]
            scope, name = (scope, unranked[0]) if unranked else self._across_call(scope, name) or (scope, name)
        if (node := scope.producers.get(name)) is None:
            return Step(f"the rank is unknown: the input {name!r} declares none")
        problem = next((problem.message for problem in self._problems if problem.node == node.label), None)
        reason = printable(problem) if problem else "it may differ from run to run"
        return Step(f"the rank is unknown from {self._title(scope, node)}: {reason}")


def _symbols(size: Dim) -> list[Size]:
    return [symbol(name) for name in sorted(size.names)]
