"""Random models. Hypothesis draws and shrinks a recipe, which is plain data; building it needs the runtime."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import onnx
from hypothesis import strategies as st

from shapeutils.errors import ShapeError
from shapeutils.runtime.source import natural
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
    _windows,
)
from shapeutils.testing.strategies._builder import STEPS, Builder, Step
from shapeutils.testing.strategies._probe import ML, newest_opset

OLDEST_OPSET = 7


class Recipe(NamedTuple):
    """All that decides a model. Each step has a seed of its own, so the others stay alike when one is dropped."""

    opset: int
    seed: int
    steps: tuple[Step, ...]


def build(recipe: Recipe) -> tuple[onnx.ModelProto, list[dict[str, Any]]]:
    """The model, and feeds of several sizes for which each of its steps ran."""
    builder = Builder(
        {"": recipe.opset, ML: min((5, 3, 5, 4, 2, 5, 1)[recipe.seed % 7], newest_opset(ML))}, recipe.seed
    )
    for step in recipe.steps:
        builder.take(step)
    if not builder.nodes:
        builder.take(Step("Identity", 0))
    return builder.finish()


@cache
def _steps(opset: int, depth: int) -> st.SearchStrategy[Step]:
    usable = {op: e for op, e in STEPS.items() if e.since <= opset <= e.until and (depth or not e.nests)}
    # An operator that few opsets have makes up for it in those.
    span = newest_opset() - OLDEST_OPSET + 1
    boosts = {op: min(span // (min(e.until, newest_opset()) - e.since + 1), 4) for op, e in usable.items()}
    ops = st.sampled_from([op for op, entry in usable.items() for _ in range(entry.weight * boosts[op])])
    seeds = st.integers(0, 255)

    @st.composite
    def steps(draw: st.DrawFn) -> Step:
        op = draw(ops)
        body = draw(st.lists(_steps(opset, depth - 1), max_size=3)) if STEPS[op].nests else []
        return Step(op, draw(seeds), tuple(body))

    return steps()


@st.composite
def recipes(draw: st.DrawFn, max_steps: int = 6) -> Recipe:
    opset = draw(st.sampled_from(range(newest_opset(), OLDEST_OPSET - 1, -1)))
    steps = draw(st.lists(_steps(opset, 2), min_size=1, max_size=max_steps))
    return Recipe(opset, draw(st.integers(0, 2**16)), tuple(steps))


def models(*, max_steps: int = 6) -> st.SearchStrategy[onnx.ModelProto]:
    """Small valid models with symbolic inputs, from opset 7 to the newest that onnxruntime runs.

    A step is an operator with the nodes that compute its operands; If, Loop and Scan nest further steps.
    Needs onnxruntime, which runs each step as it is added.
    """
    if natural(max_steps, "max_steps") < 1:
        raise ShapeError("max_steps must be 1 or more")
    return recipes(max_steps).map(lambda recipe: build(recipe)[0])
