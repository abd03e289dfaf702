"""Rules: plain functions from a node's inputs and attributes to its outputs.

Positional parameters take the inputs in order (None for an absent one), and inputs beyond them are left out.
Keyword-only parameters take the attributes of the same name; `outputs` takes the number of outputs.
A rule returns a shape (a tuple), None for an unknown rank, or a value; or a list of those, one per output.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias, TypeVar

from shapeutils.context import PartialShape
from shapeutils.engine.graph import Operator
from shapeutils.errors import ShapeError
from shapeutils.values.model import Map, Opt, Seq, Tensor, Value, make

Ints: TypeAlias = Sequence[int]
Output: TypeAlias = PartialShape | Value | None
Outputs: TypeAlias = list[Output]
DtypeSource: TypeAlias = int | Sequence[int]
"""An output's dtype, or the positions of the inputs that have it."""

_CONTAINERS = frozenset({Seq, Opt, Map})
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Rule:
    def __init__(self, function: Callable[..., Any], since: int = 1, *, random: bool = False) -> None:
        self.function = function
        self.since = since
        self.random = random
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError) as error:
            raise ShapeError(f"a rule is a callable with a signature, which {function!r} is not") from error
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        self.inputs = tuple([p.name for p in positional])
        self.required = sum([p.default is p.empty for p in positional])
        self.most = sys.maxsize if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(positional)
        self.keywords = frozenset([p.name for p in keywords])
        self.required_keywords = {p.name for p in keywords if p.default is p.empty}
        self.any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def for_outputs(self, dtypes: Sequence[DtypeSource]) -> tuple[Rule, Sequence[DtypeSource]]:
        """The rule for a node with these outputs, and where the dtypes come from that it leaves open."""
        return self, dtypes

    def unranked(self, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> list[Value]:
        """What is known of the first outputs when the rule gives no result, beyond what the signature says."""
        return []


class Registry:
    """The rules of one framework, by domain and operator."""

    def __init__(self) -> None:
        self.rules: dict[tuple[str, str], list[Rule]] = {}
        self.changes = 0
        """Counted after each change, so that no thread caches the old rules under the new count."""
        self._changing = threading.Lock()

    def add(
        self, *ops: str, domain: str = "", since: int = 1, random: bool = False
    ) -> Callable[[_Function], _Function]:
        """Decorates the rule for some operators, from version `since` until a later rule takes over."""

        def register(function: _Function) -> _Function:
            rule = Rule(function, since, random=random)
            for op in ops:
                self.insert(domain, op, rule)
            return function

        return register

    def insert(self, domain: str, op: str, rule: Rule) -> None:
        with self._changing:
            self.rules[domain, op] = sorted([*self.rules.get((domain, op), ()), rule], key=lambda r: r.since)
            self.changes += 1

    def remove(self, domain: str, op: str, rule: Rule) -> None:
        with self._changing:
            if others := [other for other in self.rules.get((domain, op), ()) if other is not rule]:
                self.rules[domain, op] = others
            else:
                self.rules.pop((domain, op), None)
            self.changes += 1

    def find(self, domain: str, op: str, version: int) -> Rule | None:
        for rule in reversed(self.rules.get((domain, op), ())):
            if rule.since <= version:
                return rule
        return None


class RuleOperator(Operator):
    """A rule with its attributes. It deals with absent inputs and with dtypes, so that the rule need not."""

    def __init__(self, op: str, rule: Rule, attributes: Mapping[str, Any], dtypes: Sequence[DtypeSource]) -> None:
        self.op = op
        self.rule, self.dtypes = rule.for_outputs(dtypes)
        self.attributes = attributes
        self.random = rule.random

    def apply(self, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> Sequence[Value]:
        rule = self.rule
        if len(inputs) < rule.required or not all(inputs[: rule.required]):
            absent = [*inputs, None].index(None)
            raise ShapeError(f"its input {absent} ({rule.inputs[absent]}) is missing")
        return self.typed(rule.function(*inputs[: rule.most], **attributes), inputs)

    def typed(self, result: Any, inputs: Sequence[Value | None]) -> Sequence[Value]:
        """What a rule returned, as one value for each output."""
        if type(result) is not list and len(self.dtypes) == 1:
            return (result if type(result) is Tensor and result.dtype else _typed(result, self.dtypes[0], inputs),)
        results = result if type(result) is list else [result]
        return [_typed(output, source, inputs) for source, output in zip(self.dtypes, chain(results, repeat(None)))]

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return self.typed(self.rule.unranked(inputs, self.attributes), inputs)


def _typed(output: Any, source: Any, inputs: Sequence[Value | None]) -> Any:
    if type(output) is Tensor:
        dtype, dims, content, sparse, span = output
        if dtype:
            return output
    elif type(output) in _CONTAINERS:
        return output
    else:
        dtype, dims, content, sparse, span = 0, output, None, False, None
    if isinstance(source, int):
        dtype = source
    else:
        for position in source:
            if position < len(inputs) and type(x := inputs[position]) is Tensor and (dtype := x.dtype):
                break
    return make(Tensor, (dtype, dims, content, sparse, span))
