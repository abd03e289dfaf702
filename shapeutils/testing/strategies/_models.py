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
from shapeutils.onnx.edit.editor import Editor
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

    A step is an operator with the nodes that compute its operands; If, Loop and Scan nest further steps. It needs
    onnxruntime, which runs each step as it is added. It raises `ShapeError` at once for what it cannot generate, and
    names the operator at which a chain ends.

    Few random models hold what one pass looks for. With `ops`, nearly every model holds each named operator, or
    `max_steps` of them if there are more, in subgraphs too. Targets, bounds and conditions are then mostly computed
    from sizes: a Reshape to a Concat of dims, an If on a size. Some of the Reshape, Expand, Slice, Pad, Tile and Cast
    nodes change nothing.

    `ops` takes every operator of `ai.onnx` and `ai.onnx.ml` that onnxruntime's CPU provider runs, and the common ones
    of `com.microsoft`. Where two domains have one name, it means the standard operator; write `com.microsoft.Attention`
    for the other. An unknown name raises `ShapeError` with the nearest known one.

    A fusion looks for operators that feed each other. With `chain=["MatMul", "Add"]`, every model holds these operators
    in its main graph, and each reads an output of the one before it.

    - Half of the models are as a textbook has them: each weight and bias is an initializer, the dims that they meet are
      fixed, and the batch is mostly symbolic.
    - The others vary what a rewrite must check. A weight may be an input or a Constant node, an operand may broadcast,
      the attributes are unusual, and now and then a value inside the chain is also an output of the model.
    - Sizes that a chain computes, as in `["Shape", "Gather", "Unsqueeze", "Concat", "Reshape"]`, often become the
      target of a Reshape, an Expand or a ConstantOfShape, or the limit of a Range.
    - About a third of the models have one or two further steps, if the chain is shorter than `max_steps`. `ops` adds
      its operators after the chain.

    A few operators with many tied operands, such as RotaryEmbedding and Col2Im, get new inputs for all of them, and so
    can only start a chain.

    With `ops` or `chain`, no node is unused, so a pass that only cleans up changes nothing. Without them, a subgraph
    may hold unused nodes.

    These arguments narrow the models:

    - `rank`: The rank of the data, from 0 to 5. The first operator of a chain reads an input of this rank. Without a
      chain, it is the rank of each input that a step takes as its data. Weights and indices have the ranks that their
      operators need.
    - `dtype`: The dtype of the same inputs, and of the weights that meet them: a name such as `"float16"`, any
      framework's dtype, or a number such as `onnx.TensorProto.FLOAT16`. By default it is mostly float32.
    - `opset`: The version of the standard domain. By default it varies over those that have the operators.

    A pass that follows the spec is not at fault where onnxruntime does otherwise (docs/promise.md), as for a pool with
    `SAME` padding and dilation. So the models leave those cases out, and also each node whose run contradicts onnx's
    own shape inference. They pass `onnx.checker` with `full_check`. `ambiguous=True` lets all these cases in.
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
    if recipe.from_sizes or recipe.wishes.chain:
        count = len(model.graph.node)
        Editor(model).remove_unused()
        if len(model.graph.node) < count:
            raise Rejected("a step is read only by unused nodes of a subgraph")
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
