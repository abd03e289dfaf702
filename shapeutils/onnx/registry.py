"""The rules for ONNX operators: those built in, and those that users add."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from shapeutils.engine.custom.registry import CustomRule, CustomRules, Function
from shapeutils.engine.rules import Registry, Rule
from shapeutils.errors import ShapeError

_BUILT_IN = Registry()
CUSTOM = CustomRules()
rule = _BUILT_IN.add
_load = cache(import_module)


def built_in_rule(domain: str, op: str, version: int = sys.maxsize) -> Rule | None:
    """Imports the operator's family on first use, since a model needs few of them."""
    if family := _families().get(f"{domain}:{op}"):
        _load(family)
    return _BUILT_IN.find(domain, op, version)


def all_built_in_rules() -> dict[tuple[str, str], list[Rule]]:
    """By domain and operator, the oldest first."""
    for family in _families().values():
        _load(family)
    return _BUILT_IN.rules


@cache
def _families() -> dict[str, str]:
    """The module with each operator's rules. scripts/generate_operator_table.py writes the table."""
    lines = (Path(__file__).parent / "rules" / "families.txt").read_text("utf-8").splitlines()
    return {op: f"shapeutils.onnx.rules.{family}" for family, *ops in map(str.split, lines) for op in ops}


def canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def register_rule(op_type: str, *, domain: str, since: int = 1, random: bool = True) -> Callable[[Function], Function]:
    """Decorates the rule for a custom operator, from version `since` of its domain on.

    The rule is any callable. It takes the node's inputs by position, each a `shapeutils.rules.Tensor`, and its
    attributes by keyword. It returns a shape, a `Tensor`, a type or None, or a list with one of those for each output.
    A shape alone has the dtype of the first input. A rule for an operator that already has one takes its place.

    `random=False` says that equal inputs give equal outputs, so that two such nodes share their data-dependent sizes.

    The rule also takes the place of a function of the model, and applies until a rule with a later `since` takes over.
    All threads see it. With `random=False`, `compare` sees through the operator.
    """
    if not isinstance(op_type, str) or not isinstance(domain, str) or not isinstance(since, int):
        raise ShapeError('register_rule takes an operator\'s name and domain: @register_rule("Op", domain="my.domain")')
    return CUSTOM.register(op_type, domain=canonical(domain), since=since, random=random)


def contrib_rule(domain: str, op: str) -> Rule | None:
    """The rule in `shapeutils.contrib`, for an operator that has no other rule and is no function of the model."""
    from shapeutils.contrib import RULES  # few models need them

    function = RULES.get((domain, op))
    return None if function is None else CustomRule(function, random=False)
