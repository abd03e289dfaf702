"""The option `trust_annotations`: a file's types are facts where inference knows less, and does not contradict them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from shapeutils.context import is_made_up, simplify, supposing, unknown
from shapeutils.engine.graph import Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import MAX_RANK
from shapeutils.symbolic import Condition, Dim, Size, equal, parse_dim
from shapeutils.values.model import UNKNOWN, Map, Opt, Seq, Tensor, UnknownRank, Value, map_sizes


class Trusting(Operator):
    """The operator of one node, with what the file declares of each output: `UNKNOWN` where it says nothing."""

    def __init__(self, operator: Operator, declared: Sequence[Value]) -> None:
        self.op, self.random = operator.op, operator.random
        self.has_graphs, self.captures = operator.has_graphs, operator.captures
        self.operator, self.declared = operator, declared

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        try:
            results = self.operator.infer(inputs, host)
        except UnknownRank:
            results = self.operator.vague(inputs)
        outputs = []
        for position, declared in enumerate(self.declared):
            inferred = host.normalizer.value(results[position]) if position < len(results) else UNKNOWN
            trusted = with_annotation(inferred, declared, host)
            if trusted is not None:
                host.report_trusted(position)
            outputs.append(trusted or inferred)
        return outputs

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return self.operator.vague(inputs)


def trusting(operator: Operator, declared: Sequence[Value]) -> Operator:
    return operator if operator.fixed or all(value == UNKNOWN for value in declared) else Trusting(operator, declared)


def with_annotation(inferred: Value, declared: Value, host: Interpreter) -> Value | None:
    """A normalized value with what its annotation adds. None if that adds nothing, or is contradicted in any part."""
    merge = _Merge(host)
    try:
        merged = merge.values(inferred, declared)
        if merge.facts and supposing(*merge.facts, facts=host.context.facts) is None:
            return None
    except ShapeError:
        return None
    for fact in merge.facts:
        host.context.facts.learn(fact)
    return merged if merge.facts or merged != inferred else None


def declared_size(dim: Dim, host: Interpreter, inferred: Size | None = None) -> Size:
    """What a name in a file means: an input size, a formula over those, or one size that all its dims share.

    That size is the one `inferred` for the first such dim, or else a made-up symbol.
    """
    input_names = host.context.symbols.taken
    if dim.names <= input_names:
        return dim
    with suppress(ShapeError):
        if getattr(formula := parse_dim(dim.name or ""), "names", input_names) <= input_names:
            return formula
    sizes = host.normalizer.declared
    if dim not in sizes:
        sizes[dim] = unknown("gap") if inferred is None else inferred
    return sizes[dim]


class _Merge:
    """Raises `ShapeError` where the two sides conflict."""

    def __init__(self, host: Interpreter) -> None:
        self._host = host
        self.facts: list[Condition] = []
        """What the annotation says of the sizes that inference made up."""

    def values(self, inferred: Value, declared: Value, *, is_item: bool = False) -> Value:
        if declared == UNKNOWN:
            return inferred
        if inferred == UNKNOWN:
            return map_sizes(declared, lambda dim: declared_size(dim, self._host))
        if isinstance(inferred, Tensor) and isinstance(declared, Tensor):
            return self._tensors(inferred, declared, is_item)
        if isinstance(inferred, Seq | Opt | Map) and isinstance(declared, type(inferred)):
            return inferred._replace(element=self.values(inferred.element, declared.element, is_item=True))
        raise ShapeError("kinds differ")

    def _tensors(self, inferred: Tensor, declared: Tensor, is_item: bool) -> Tensor:
        if inferred.dtype and declared.dtype and inferred.dtype != declared.dtype:
            raise ShapeError("dtypes differ")
        dims = inferred.dims
        if declared.dims is not None:
            dims = (None,) * declared.rank if dims is None else dims
            if len(dims) != declared.rank or len(dims) > MAX_RANK:
                raise ShapeError("ranks differ")
            dims = tuple([self._sizes(a, b, is_item) for a, b in zip(dims, declared.dims)])
        return inferred._replace(dtype=inferred.dtype or declared.dtype, dims=dims)

    def _sizes(self, inferred: Size | None, declared: Size | None, is_item: bool) -> Size | None:
        if declared is None:
            return inferred
        size = simplify(declared_size(declared, self._host, inferred)) if isinstance(declared, Dim) else declared
        if inferred is None or inferred == size:
            return size
        if self._host.context.facts.decide(equal(inferred, size)) is False:
            raise ShapeError("dims differ")
        # An exact size stands. A sequence may be empty, so nothing is learned from the type of its items.
        if is_made_up(inferred) and not is_item:
            self.facts.append(equal(inferred, size))
        return inferred
