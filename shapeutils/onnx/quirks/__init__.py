"""What ONNX Runtime does wrong. `nodes`, `graphs` and `constants` hold the entries. Here is what they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from shapeutils.analysis.result import Result
from shapeutils.context import Shape
from shapeutils.engine.graph import Node, Operator, reached
from shapeutils.engine.scope import Scope
from shapeutils.symbolic.errors import FormulaTooLarge
from shapeutils.values.model import UNKNOWN, Tensor, Value, map_sizes

RELEASES = ("1.21", "1.23", "1.32")
"""The releases of onnxruntime on which the demonstrations in tests/onnx/quirks were run."""
_Recogniser = TypeVar("_Recogniser", bound=Callable[..., Any])


class Remedy(Enum):
    """The first four withhold shapes. With a node's inputs go their sources, and all of a function that holds it."""

    VALUES = auto()
    """Those of the values that the entry finds."""
    INPUTS = auto()
    """Those of the node's inputs, with which the runtime would refuse or break it."""
    INPUTS_IF_READ = auto()
    """The same if the output is read, for which the runtime would infer a wrong shape."""
    FIXED_INPUTS_IF_READ = auto()
    """The same, where it takes a fixed size to do so."""
    STAY_COMPUTED = auto()
    """No rewrite makes constants of the operands that the entry finds on a node."""
    STAY_UNCHANGED = auto()
    """No rewrite changes the node."""


class Quirk(NamedTuple):
    recognise: Callable[..., Any]
    """In `nodes` it tests an `Application` of one of the operators. In `graphs` it searches a whole model."""
    operators: Sequence[str]
    remedy: Remedy
    versions: Sequence[str]
    binds_rewrites: bool = False
    """Whether the node must stay unchanged too, since a rewrite could show the runtime what is withheld."""


class Application(NamedTuple):
    """An operator with the values that it was inferred from, and those that it gave."""

    operator: Operator
    attributes: Mapping[str, Any]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value | None]

    def input(self, position: int = 0) -> Tensor:
        return x if position < len(self.inputs) and type(x := self.inputs[position]) is Tensor else UNKNOWN

    def output(self, position: int = 0) -> Tensor:
        return y if position < len(self.outputs) and type(y := self.outputs[position]) is Tensor else UNKNOWN


def dims(x: Tensor) -> Shape:
    """No dims for an unknown rank."""
    return x.shape if x.dims else ()


QUIRKS: dict[str, Quirk] = {}


def quirk(
    remedy: Remedy, *operators: str, versions: Sequence[str] = RELEASES, binds_rewrites: bool = False
) -> Callable[[_Recogniser], _Recogniser]:
    """Makes an entry of a recogniser. Its name is the entry's, and its docstring says what the runtime does wrong."""

    def register(recognise: _Recogniser) -> _Recogniser:
        QUIRKS[recognise.__name__] = Quirk(recognise, operators, remedy, versions, binds_rewrites)
        return recognise

    return register


class Located(NamedTuple):
    """A value's name in the pass that has it."""

    scope: Scope
    name: str

    @property
    def node(self) -> Node | None:
        return self.scope.producers.get(self.name)

    @property
    def op(self) -> str:
        """The operator that computes it, if one does."""
        return node.operator.op if (node := self.node) else ""

    @property
    def tensor(self) -> Tensor:
        value = self.scope.values.get(self.name)
        return value if isinstance(value, Tensor) else UNKNOWN

    @property
    def has_rank(self) -> bool:
        return self.tensor.dims is not None

    @property
    def operands(self) -> list[Located]:
        return [Located(self.scope, name) for name in node.inputs if name] if (node := self.node) else []


class InferredModel:
    def __init__(self, result: Result, opset: int = 0) -> None:
        self.result, self.opset, self.scopes = result, opset, result.root.with_inner()
        self.applications: Mapping[str, Mapping[object, Application]] = result.root.context.symbols.applications

    def nodes(self) -> Iterator[tuple[Scope, Node]]:
        return ((scope, node) for scope in self.scopes for node in scope.graph.nodes if any(node.outputs))

    def nodes_where(self, holds: Callable[[Application], bool], *ops: str) -> list[Located]:
        """By their first outputs. The nodes are read only if it holds of a recorded application."""
        try:
            suspects = {
                each.operator: each
                for op in ops
                if op in self.applications
                for each in self.applications[op].values()
                if holds(each)
            }
            return [
                Located(scope, node.key)
                for scope, node in (self.nodes() if suspects else ())
                if node.operator in suspects and holds(self._at(suspects[node.operator], scope, node))
            ]
        except FormulaTooLarge:
            return [Located(scope, node.key) for scope, node in self.nodes() if node.operator.op in ops]

    def _at(self, application: Application, scope: Scope, node: Node) -> Application:
        inputs, outputs = (
            [(x := scope.values.get(name)) and map_sizes(x, self.result.final.simplified) for name in names]
            for names in (node.inputs, node.outputs)
        )
        return application._replace(inputs=inputs, outputs=outputs)


def upstream(values: Iterable[Located], result: Result, stop: Callable[[Located], bool] | None = None) -> set[Located]:
    """These values, and all from which the runtime infers their shapes, short of those at which to `stop`."""

    def counts(value: Located) -> bool:
        return value.name in value.scope.values and not (stop and stop(value))

    return reached(filter(counts, values), lambda value: filter(counts, _sources(*value, result)))


def _sources(scope: Scope, name: str, result: Result) -> Iterator[Located]:
    if node := scope.producers.get(name):
        yield from (Located(scope, x) for x in node.inputs)
        inner: Iterable[Scope | None] = [s for (key, _), s in scope.children.items() if key == node.key]
        for body in filter(None, (*inner, result.calls.body(scope, node))):
            yield from (Located(body, x) for x in body.graph.outputs)
    elif (site := scope.caller) and name not in scope.graph.constants:
        if name not in scope.graph.inputs:
            yield Located(site.scope, name)
        elif site.node.operator.op != "Loop":  # onnx passes no shapes on to a Loop's body
            yield from (Located(site.scope, x) for x in site.node.inputs)
