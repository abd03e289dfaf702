"""The strategy for models: it checks what the caller asks for, and draws recipes until one gives that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from random import Random
from typing import Any

import onnx
from hypothesis import strategies as st

from shapeutils.checking.sizes import natural
from shapeutils.errors import ShapeError
from shapeutils.testing._shrinking import is_valid
from shapeutils.testing.strategies._builder import STEPS, RecipeStep, Wishes
from shapeutils.testing.strategies._probe import Rejected, load, newest_opset
from shapeutils.testing.strategies._recipes import (
    OLDEST_OPSET,
    BrokenChain,
    Recipe,
    build,
    has_step,
    recipes,
    steps_named,
    wanted_steps,
)
from shapeutils.types import dtype_name, dtype_number

_MAX_RANK = 5
_DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905
_SEEDS = 150
"""How many seeds may fail before a request counts as impossible."""


def models(
    *,
    max_steps: int = 5,
    ops: str | Iterable[str] | None = None,
    chain: str | Iterable[str] | None = None,
    rank: int | None = None,
    dtype: Any = None,
    opset: int | None = None,
    ambiguous: bool = False,
) -> st.SearchStrategy[onnx.ModelProto]:
    """Small valid models with symbolic inputs, from opset 7 to the newest that onnxruntime runs.

    A step is an operator with the nodes that compute its operands; If, Loop and Scan nest further steps.
    With `ops`, such as `["Reshape", "If"]`, nearly every model holds those operators, or `max_steps` of them, and
    their targets, bounds and conditions are mostly computed from sizes.
    With `chain`, such as `["MatMul", "Add"]`, the models hold those operators, each feeding the next, and their
    weights are mostly constants.
    `rank` and `dtype` are those of the data that goes in, and `opset` is that of the standard domain.
    Only with `ambiguous` may a node be one that onnxruntime runs otherwise than the spec says.
    Needs onnxruntime, which runs each step as it is added. Raises `ShapeError` for what it cannot generate.
    """
    if natural(max_steps, "max_steps") < 1:
        raise ShapeError("max_steps must be 1 or more")
    if rank is not None and natural(rank, "rank") > _MAX_RANK:
        raise ShapeError(f"rank is {rank}, but models() draws no rank above {_MAX_RANK}")
    wanted, wishes = wanted_steps(ops), Wishes(steps_named(chain, "chain"), rank, _dtype_name(dtype), bool(ambiguous))
    opsets = _opsets(wishes.chain, wanted, opset)
    if wishes.chain:
        _check_chain(wishes, opsets)
    if rank is not None or dtype is not None:
        for op in wanted:
            _check_operator(op, wishes._replace(chain=()), opsets)
    return recipes(max_steps, wanted, wishes, opsets).map(lambda recipe: _model(recipe, opsets))


def _dtype_name(dtype: Any) -> str | None:
    if dtype is None:
        return None
    name = dtype_name(dtype_number(dtype) or 0)
    if name not in _DTYPES or (isinstance(dtype, str) and dtype == "float"):  # 32 bits to ONNX, and 64 to numpy
        raise ShapeError(f"models() cannot draw the dtype {dtype!r}; it draws {', '.join(_DTYPES)}")
    return name


def _opsets(chain: Sequence[str], wanted: Sequence[str], opset: int | None) -> tuple[int, ...]:
    """Those to choose from; none if the choice is free."""
    every = range(OLDEST_OPSET, newest_opset() + 1)
    if opset is not None and natural(opset, "opset") not in every:
        raise ShapeError(f"opset is {opset}, but models() draws opsets {every[0]} to {every[-1]} with this onnxruntime")
    if opset is None and not chain:
        return ()
    ops = [*chain, *wanted]
    fitting = [n for n in (every if opset is None else [int(opset)]) if all(has_step(n, op) for op in ops)]
    if not fitting:
        spans = [f"{op} in opsets {STEPS[op].since} to {min(STEPS[op].until, every[-1])}" for op in dict.fromkeys(ops)]
        lack = "no opset has" if opset is None else f"opset {opset} does not have"
        raise ShapeError(f"{lack} all these operators: models() draws {', '.join(spans)}")
    return (*fitting, *[n for n in fitting if n >= 13])  # most rewrites are written for the later opsets


def _variants(recipe: Recipe, opsets: Sequence[int]) -> Iterator[Recipe]:
    """The recipe, and then the same steps with other seeds."""
    random = Random(recipe.seed)
    while True:
        yield recipe
        opset = random.choice(opsets or [recipe.opset])
        recipe = recipe._replace(seed=random.getrandbits(32), opset=opset)


def _checked(recipe: Recipe) -> onnx.ModelProto:
    """Each step has run alone, but onnx and the runtime infer more in the whole model, and may refuse it."""
    model, _ = build(recipe)
    if not recipe.wishes.ambiguous:
        if not is_valid(model):
            raise Rejected("onnx's checker refuses it")
        load(model)
    return model


def _model(recipe: Recipe, opsets: tuple[int, ...]) -> onnx.ModelProto:
    for variant in islice(_variants(recipe, opsets), _SEEDS):
        with suppress(Rejected):
            return _checked(variant)
    return _checked(_check_chain(recipe.wishes, opsets or (recipe.opset,)))


@cache
def _check_chain(wishes: Wishes, opsets: tuple[int, ...]) -> Recipe:
    """A recipe that gives the chain and nothing else."""
    longest = 0
    for recipe in islice(_variants(Recipe(opsets[-1], 0, (), wishes=wishes), opsets), _SEEDS):
        try:
            _checked(recipe)
        except Rejected as error:
            longest = max(longest, error.length if isinstance(error, BrokenChain) else len(wishes.chain) - 1)
        else:
            return recipe
    op, before = wishes.chain[longest], " -> ".join(wishes.chain[:longest])
    raise _impossible(f"{op} reads the output of {before}" if before else f"{op} reads an input", wishes, opsets)


@cache
def _check_operator(op: str, wishes: Wishes, opsets: tuple[int, ...]) -> None:
    usable = opsets or [n for n in range(OLDEST_OPSET, newest_opset() + 1) if has_step(n, op)]
    for recipe in islice(_variants(Recipe(usable[-1], 0, (RecipeStep(op, 1),), wishes=wishes), usable), _SEEDS):
        if any(node.op_type == op.rpartition(".")[2] for node in build(recipe)[0].graph.node):
            return
    raise _impossible(f"{op} occurs", wishes, opsets)


def _impossible(what: str, wishes: Wishes, opsets: Sequence[int]) -> ShapeError:
    limits = {"rank": wishes.rank, "dtype": wishes.dtype, "opset": opsets[0] if len({*opsets}) == 1 else None}
    given = ", ".join(f"{name}={limit!r}" for name, limit in limits.items() if limit is not None)
    return ShapeError(
        f"models({given}) found no model that onnxruntime runs and in which {what}; "
        "the operator may need another rank or dtype"
    )
