"""Inputs that a model accepts."""

from __future__ import annotations

from typing import Any

from hypothesis import strategies as st
from typing_extensions import Unpack

from shapeutils.checking.observed import is_broken
from shapeutils.checking.sizes import choose_sizes, input_symbols, natural
from shapeutils.errors import ShapeError
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.inputs import InputMaker
from shapeutils.options import Options


def model_inputs(
    model: ModelSource, *, min_size: int = 1, max_size: int = 8, **options: Unpack[Options]
) -> st.SearchStrategy[dict[str, Any]]:
    """Feeds like those of `make_inputs`, at sizes that vary and shrink. `options` go to `analyze`.

    A size lies from `min_size` to `max_size` unless the model's requirements or assumptions want another.
    """
    if natural(min_size, "min_size") > natural(max_size, "max_size"):
        raise ShapeError(f"min_size is {min_size}, above the max_size of {max_size}")
    proto, folder = load_model(model)
    analysis = prepare(proto, folder, **options).run()
    maker = InputMaker(proto, analysis)
    conditions = [*analysis.given, *analysis.requirements, *analysis.assumptions]
    free = [name for name in input_symbols(analysis) if name not in maker.default_sizes]

    @st.composite
    def feeds(draw: st.DrawFn) -> dict[str, Any]:
        seed = draw(st.integers(0, 255))
        sizes = choose_sizes(analysis, maker.default_sizes, seed=seed)
        chosen: dict[str, int] = {}
        for name in free:
            wish = draw(st.integers(min_size, max_size))
            # Sizes that a requirement makes equal can only move together.
            alike = [other for other in free if sizes[other] == sizes[name] and other not in chosen]
            for moved in () if name in chosen else ({name: wish}, dict.fromkeys(alike, wish)):
                if not any(is_broken(condition, sizes | moved) for condition in conditions):
                    sizes |= moved
                    chosen |= moved
                    break
        return maker.make(sizes, seed)

    return feeds()
