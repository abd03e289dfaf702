"""Random models. Hypothesis draws and shrinks a recipe, which is plain data; building it needs the runtime."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from random import Random
from typing import Any, NamedTuple

import onnx
from hypothesis import strategies as st

from shapeutils.errors import ShapeError, nearest
from shapeutils.testing.strategies import (  # noqa: F401  (they fill the table of steps)
    _classical,
    _containers,
    _control_flow,
    _elementwise,
    _indexing,
    _layout,
    _linear,
    _microsoft,
    _sizes,
    _unchanged,
    _usual,
    _windows,
)
from shapeutils.testing.strategies._builder import DOMAINS, NO_WISHES, STEPS, Builder, RecipeStep, Wishes
from shapeutils.testing.strategies._chains import add_chain
from shapeutils.testing.strategies._probe import ML, Rejected, newest_opset

OLDEST_OPSET = 7
MAX_DEPTH = 3
_SEED_BYTES = 4


class Recipe(NamedTuple):
    """All that decides a model. Each step has a seed of its own, so the others stay alike when one is dropped."""

    opset: int
    seed: int
    steps: tuple[RecipeStep, ...]
    from_sizes: bool = False
    wishes: Wishes = NO_WISHES


class BrokenChain(Rejected):
    """The recipe's seed led to only the first `length` operators of its chain."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.length = length


def _ml_opset(recipe: Recipe) -> int:
    """TreeEnsemble took the place of the two older tree operators in version 5."""
    ops = {*recipe.wishes.chain, *(step.op for step in recipe.steps)}
    if "ml.TreeEnsemble" in ops:
        return newest_opset(ML)
    most = 4 if ops & {"ml.TreeEnsembleRegressor", "ml.TreeEnsembleClassifier"} else 5
    return min((5, 3, 5, 4, 2, 5, 1)[recipe.seed % 7], most, newest_opset(ML))


def build(recipe: Recipe) -> tuple[onnx.ModelProto, list[dict[str, Any]]]:
    """The model, and feeds of several sizes for which each of its steps ran."""
    builder = Builder({"": recipe.opset, ML: _ml_opset(recipe)}, recipe.seed, recipe.from_sizes, recipe.wishes)
    if (chain := recipe.wishes.chain) and (length := add_chain(builder, chain)) < len(chain):
        raise BrokenChain(length)
    for step in recipe.steps:
        builder.take(step)
    if not builder.nodes:
        builder.take(RecipeStep("Identity", 0))
    return builder.finish()


@cache
def _weighted_ops(opset: int, nested: bool) -> list[str]:
    newest, ops = newest_opset(), []
    for op, entry in sorted(STEPS.items()):
        if has_step(opset, op) and (nested or not entry.nests):
            # An operator that few opsets have makes up for it in those.
            boost = min((newest - OLDEST_OPSET + 1) // (min(entry.until, newest) - entry.since + 1), 4)
            ops += [op] * entry.weight * boost
    return ops


def has_step(opset: int, op: str) -> bool:
    return STEPS[op].since <= opset <= STEPS[op].until


@cache
def _opsets(wanted: tuple[str, ...]) -> list[int]:
    """Those that have most of these operators."""
    counts = {opset: sum(has_step(opset, op) for op in wanted) for opset in range(OLDEST_OPSET, newest_opset() + 1)}
    best = [opset for opset, count in counts.items() if count == max(counts.values())]
    # Before opset 11, the bounds of a Slice or a Pad are attributes, which cannot be computed.
    return best + [opset for opset in best if wanted and opset >= 11] * 3


def _decode(
    genes: bytes, max_steps: int, wanted: tuple[str, ...], wishes: Wishes = NO_WISHES, opsets: tuple[int, ...] = ()
) -> Recipe:
    """The last bytes seed the choice of operators. Each of the others seeds one step, or drops it if it is 0.

    The model has one step for each wanted operator, as far as `max_steps` allows, and no gene drops those.
    """
    seed, step_seeds = int.from_bytes(genes[-_SEED_BYTES:], "big"), iter(genes[:-_SEED_BYTES])
    random = Random(seed)
    opset = random.choice(opsets or _opsets(wanted))
    wanted = tuple(op for op in wanted if has_step(opset, op))

    def one(op: str, depth: int, least_seed: int = 0) -> RecipeStep:
        if op in wanted and f"same_{op}" in STEPS and random.random() < 0.15:
            op = f"same_{op}"
        step_seed = max(next(step_seeds, 0), least_seed)
        return RecipeStep(op, step_seed, steps(random.randint(0, 3), depth + 1) if STEPS[op].nests else ())

    def steps(count: int, depth: int) -> tuple[RecipeStep, ...]:
        ops = random.choices(_weighted_ops(opset, depth < MAX_DEPTH), k=count)
        if favoured := [op for op in wanted if depth < MAX_DEPTH or not STEPS[op].nests]:
            ops = [random.choice(favoured) if random.random() < 0.4 else op for op in ops]
        return tuple(step for step in [one(op, depth) for op in ops] if step.seed)

    certain = [one(op, 0, 1) for op in random.sample(wanted, min(len(wanted), max_steps))]
    room = max_steps - len(certain)
    if wishes.chain:  # most chains stand alone, as a further step may read a value that a rewrite would remove
        chosen = list(steps(min(random.choice((0, 0, 0, 0, 1, 2)), max(room - len(wishes.chain), 0)), 0))
    else:
        chosen = list(steps(random.randint(0 if certain else 1, room), 0))
    for step in certain:
        chosen.insert(random.randint(0, len(chosen)), step)
    return Recipe(opset, seed, tuple(chosen), bool(wanted), wishes)


@cache
def _steps_by_operator() -> dict[str, str]:
    """An operator goes by `domain.Name`, and by its name alone unless a standard operator has that."""
    names: dict[str, str] = {}
    for key in sorted(STEPS, key=lambda key: "." in key):
        prefix, _, op = key.rpartition(".")
        if op[0].isupper():  # the others are patterns of several operators, or another form of one
            names.setdefault(op, key)
            names[f"{DOMAINS[prefix] or 'ai.onnx'}.{op}"] = key
    return names


def steps_named(ops: str | Iterable[str] | None, argument: str) -> tuple[str, ...]:
    """The step for each of a caller's operators."""
    if ops is not None and not isinstance(ops, Iterable):
        raise ShapeError(f"{argument} is a list of operators' names, and cannot be {ops!r}")
    known, steps = _steps_by_operator(), []
    for op in [ops] if isinstance(ops, str) else ops or ():
        if not isinstance(op, str) or op not in known:
            raise ShapeError(f"models() cannot draw the operator {op!r}{nearest(op, known)}")
        if STEPS[known[op]].since > newest_opset():
            raise ShapeError(
                f"{op} needs opset {STEPS[known[op]].since}, but this onnx and onnxruntime end at {newest_opset()}"
            )
        steps.append(known[op])
    return tuple(steps)


def wanted_steps(ops: str | Iterable[str] | None) -> tuple[str, ...]:
    return tuple(sorted({*steps_named(ops, "ops")}))


def random_recipe(random: Random, max_steps: int = 5, ops: str | Iterable[str] | None = None) -> Recipe:
    """A recipe that does not come from Hypothesis, for a test that shrinks by itself. Its model may be ambiguous."""
    return _decode(random.randbytes(_gene_count(max_steps)), max_steps, wanted_steps(ops))


def _gene_count(max_steps: int) -> int:
    return 3 * max_steps + _SEED_BYTES


def recipes(
    max_steps: int = 5, wanted: tuple[str, ...] = (), wishes: Wishes = NO_WISHES, opsets: tuple[int, ...] = ()
) -> st.SearchStrategy[Recipe]:
    """One draw, not a list of steps: Hypothesis would copy steps between examples, and favour the first operators."""
    length = _gene_count(max_steps)
    genes = st.binary(min_size=length, max_size=length)
    return genes.map(lambda drawn: _decode(drawn, max_steps, wanted, wishes, opsets))
