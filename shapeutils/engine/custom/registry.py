"""Custom rules, and the registry that a framework keeps them in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any, TypeVar

from shapeutils.context import Context, unknown
from shapeutils.engine.rules import DtypeSource, Registry, Rule
from shapeutils.errors import ShapeError
from shapeutils.values.model import Tensor, UnknownRank, Value

Function = TypeVar("Function", bound=Callable[..., Any])

_TRIAL_RANKS = range(7)


class CustomRule(Rule):
    """Any callable on the public `Tensor`, in the form of a built-in rule."""

    def __init__(self, function: Callable[..., Any], since: int = 1, *, random: bool) -> None:
        super().__init__(function, since, random=random)
        self._written = function
        self._dtypes: Sequence[DtypeSource] = ()

    def for_outputs(self, dtypes: Sequence[DtypeSource]) -> tuple[Rule, Sequence[DtypeSource]]:
        """An output gets the dtype of an input only if the rule gives it a bare shape, not if the rule fails."""
        bound = copy(self)
        bound._dtypes, bound.function = dtypes, bound._call
        return bound, [source if isinstance(source, int) else 0 for source in dtypes]

    def _call(self, /, *inputs: Value | None, **attributes: Any) -> list[Value]:
        from shapeutils.engine.custom.call import Call  # few models have a custom rule

        if absent := self.required_keywords - attributes.keys():
            raise ShapeError(f"its attribute {min(absent)!r} is missing")
        return Call(inputs).run(self._written, attributes, self._dtypes)

    def unranked(self, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> list[Value]:
        """Only the rule knows the dtypes, so it is tried on stand-ins of each rank, and they count where all agree."""
        trials: list[list[Value]] = []
        for rank in _TRIAL_RANKS:
            # In a context of its own, where nothing that it learns or raises reaches the model.
            with Context().entered(), suppress(Exception):
                stand_ins = [_with_rank(x, rank) for x in inputs[: self.most]]
                try:
                    trials.append(self._call(*stand_ins, **attributes))
                except UnknownRank:
                    trials.append(self._call(*[_with_elements(x, rank) for x in stand_ins], **attributes))
        dtypes = [{value.dtype if isinstance(value, Tensor) else 0 for value in output} for output in zip(*trials)]
        return [Tensor(found.pop() if len(found) == 1 else 0, None) for found in dtypes]


def _with_rank(value: Value | None, rank: int) -> Value | None:
    if isinstance(value, Tensor) and value.dims is None:
        return Tensor(value.dtype, tuple([unknown() for _ in range(rank)]))
    return value


def _with_elements(value: Value | None, count: int) -> Value | None:
    """A scalar or a vector whose elements are not all constants gets ones. `count` is for an unknown length."""
    if not isinstance(value, Tensor) or value.rank > 1 or value.ints is not None:
        return value
    shape = tuple([dim if isinstance(dim, int) and value.has_length else count for dim in value.shape])
    return Tensor(value.dtype, shape, (1,) * (shape[0] if shape else 1))


_blocks: ContextVar[tuple[ExitStack, ...]] = ContextVar("shapeutils temporary rules", default=())
"""For each `temporary_rules` block that this thread or task has open, what undoes its registrations."""


class CustomRules(Registry):
    """The rules that users have given for one framework."""

    def register(self, op: str, *, domain: str = "", since: int = 1, random: bool) -> Callable[[Function], Function]:
        def decorate(function: Function) -> Function:
            rule = CustomRule(function, since, random=random)
            self.insert(domain, op, rule)
            if blocks := _blocks.get():
                blocks[-1].callback(self.remove, domain, op, rule)
            return function

        return decorate


@contextmanager
def temporary_rules() -> Iterator[None]:
    """Undoes every `register_rule` of its `with` block when that ends, for ONNX and for TensorFlow.

    What another thread or asyncio task registers meanwhile stays.
    """
    with ExitStack() as block:
        _blocks.set((*_blocks.get(), block))
        block.callback(lambda: _blocks.set(tuple([other for other in _blocks.get() if other is not block])))
        yield
