"""Assertions about shapes and values, whose messages show where they differ."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from shapeutils.algebra import ShapeLike, merge_shapes, read_shape
from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.report import CheckReport, counted
from shapeutils.checking.runs import Feeds
from shapeutils.checking.sizes import natural
from shapeutils.engine.findings import describe
from shapeutils.errors import ShapeError, nearest
from shapeutils.onnx.compare.proof import compare_loaded
from shapeutils.onnx.compare.results import Comparison, RunComparison
from shapeutils.onnx.compare.runs import compare_loaded_runs
from shapeutils.onnx.compare.session_pair import RunSettings
from shapeutils.onnx.inference import analyze
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.check import cross_check
from shapeutils.options import Options
from shapeutils.symbolic import parse_dim
from shapeutils.testing._passes import rewritten
from shapeutils.testing._trial import Trial, drawn_models
from shapeutils.types import ValueType, innermost

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy
    from onnx import ModelProto

_TYPE = re.compile(r"([^\[]*)\[(.*)\]([\s)]*)", re.DOTALL)
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def assert_shapes_match_runtime(
    model: ModelSource,
    feeds: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    *,
    exact: bool = False,
    runs: int = 4,
    seed: int = 0,
    declared: bool = False,
    providers: Sequence[Any] | None = None,
    session_options: Any = None,
    **options: Unpack[Options],
) -> CheckReport:
    """Asserts that `cross_check`, which takes the other arguments, is ok. With `exact`, no value may be vague.

    It returns the report.
    """
    __tracebackhide__ = True
    report = cross_check(
        model,
        feeds,
        runs=runs,
        seed=seed,
        declared=declared,
        providers=providers,
        session_options=session_options,
        **options,
    )
    if not report.ok:
        raise AssertionError(str(report))
    if exact and report.vague:
        raise AssertionError("\n".join(["some types are not exact:", *map(str, report.vague)]))
    return report


def assert_rewrite_keeps_shapes(
    before: ModelSource,
    after: ModelSource | Callable[[Any], object],
    *,
    allow_undecided: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Asserts that `compare` proves every output equal.

    `after` is the rewritten model, or the pass itself, which gets a copy. The pass returns a model, alone or in a tuple
    such as `(model, ok)`; or it edits the copy, and returns None or a count.

    The copy is a `ModelProto`, or an onnx-ir model if `before` is one. As a model, the pass may also return bytes, a
    path, an onnx-ir model or `PassResult`, or a `ShapeTracker`, and as a count a boolean. If the copy is untouched
    there is a warning, or a failure if the count is not 0. Any other result raises `ModelError`.

    `allow_undecided` lets the undecided outputs pass. It returns the comparison.
    """
    __tracebackhide__ = True
    original = load_model(before)
    comparison = compare_loaded(original, rewritten(before, original, after), options)
    if failures := comparison.differs or ([] if allow_undecided else comparison.undecided):
        raise AssertionError("\n".join(["the rewrite may not keep every output's type:", *map(str, failures)]))
    return comparison


def assert_rewrite_keeps_values(
    before: ModelSource,
    after: ModelSource | Callable[[Any], object],
    *,
    feeds: Feeds | Iterable[Feeds] | None = None,
    runs: int | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    session_options: Any = None,
    **options: Unpack[Options],
) -> RunComparison:
    """Asserts that `compare_runs`, which takes the other arguments, is ok.

    `after` is the rewritten model or the pass itself, as for `assert_rewrite_keeps_shapes`.

    It returns the result of `compare_runs`.
    """
    __tracebackhide__ = True
    original = load_model(before)
    settings = RunSettings(feeds, runs, seed, rtol, atol, session_options)
    result = compare_loaded_runs(original, rewritten(before, original, after), settings, options)
    if not result.ok:
        raise AssertionError(str(result))
    return result


def assert_pass_keeps_values(
    rewrite: Callable[[Any], object],
    models: SearchStrategy[ModelProto] | None = None,
    *,
    examples: int = 200,
    seed: int = 0,
) -> None:
    """Asserts that a pass changes some of the models of a strategy, and the values of none.

    `rewrite` is a pass as for `assert_rewrite_keeps_shapes`, and `models` defaults to `strategies.models()`.
    A failure shows the smallest model that was found, before and after the pass, and the sizes at which they differ.

    The pass gets a copy of each model: an `onnx_ir.Model` if it is a pass of onnx-ir or its first parameter is
    annotated as one, and otherwise a `ModelProto`. It returns the new model, or edits the copy. `models` is any
    strategy that draws `ModelProto`s, and is `models()` by default. The same `seed` gives the same models and inputs.
    The assertion fails if:

    - The pass raises an exception, which becomes the cause of the `AssertionError`.
    - A rewritten model gives other values, does not load, or fails where the original runs.
    - The pass changed no model, so that nothing was tested. New annotations and new names for nodes do not count as a
      change.
    - No changed model could be judged, because none of them runs or all their outputs are random.

    A failing model is shrunk: nodes and outputs are dropped, and computed values become inputs or constants, for as
    long as the model is valid, runs, and shows a fault. It needs hypothesis and onnxruntime.
    """
    __tracebackhide__ = True
    if not callable(rewrite):
        raise ShapeError(f"rewrite must be a function that takes a model, not a {type(rewrite).__name__}")
    if natural(examples, "examples") < 1:
        raise ShapeError("examples must be 1 or more")
    trial = Trial(rewrite, natural(seed, "the seed"))
    for model in drawn_models(models, examples, seed):
        if fault := trial.fault_on(model):
            fault = trial.smallest(fault)
            raise AssertionError(str(fault)) from fault.error
    if not trial.changed:
        raise AssertionError(
            f"the pass changed no model of the {trial.tried} tried, so nothing was tested: "
            "draw models that hold what it looks for, as with `models(chain=[...])`"
        )
    if not trial.compared:
        raise AssertionError(
            f"the pass changed {counted(trial.changed, 'model')}, but nothing was judged: "
            "those do not run, or all their outputs are random"
        )


def assert_shapes_compatible(actual: ShapeLike, expected: ShapeLike, *, name: str = "") -> None:
    """Asserts that two partly known shapes can describe one tensor. `name` starts the message."""
    __tracebackhide__ = True
    actual, expected = read_shape(actual), read_shape(expected)
    try:
        merge_shapes(actual, expected)
    except ShapeError as error:
        raise AssertionError(f"{name}: {error}" if name else str(error)) from None


def assert_shape(
    model: ModelSource | Analysis, name: str, expected: str | ValueType, **options: Unpack[Options]
) -> None:
    """Asserts that inference gives a value the type `expected`, such as `"float32[batch, 2*seq]"`.

    Formulas are compared in their normal form. `?` matches any dim, and the dtype may be left out.

    To assert many values of a large model, pass its `Analysis` as `model`.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     join (float[a, 4] x, float[b, 4] y) => (float[?, ?] z) { z = Concat <axis = 0> (x, y) }
        ... ''')
        >>> assert_shape(model, "z", "float32[b + a, ?]")
    """
    __tracebackhide__ = True
    analysis = model if isinstance(model, Analysis) else analyze(model, **options)
    if name not in analysis:
        raise AssertionError(f"the model has no value {name!r}{nearest(name, analysis)}")
    actual = analysis[name]
    if reason := _departure(actual, str(expected)):
        producer = analysis.producer(name)
        lines = [f"{describe(*producer)}: {name!r}: {reason}" if producer else f"{name!r}: {reason}"]
        lines += [f"  expected: {expected}", f"  inferred: {actual}"]
        raise AssertionError("\n".join(lines + [f"problem: {problem}" for problem in analysis.problems[:1]]))


def _departure(actual: ValueType, expected: str) -> str | None:
    parts = _TYPE.fullmatch(expected)
    if parts is None:
        raise ShapeError(f"cannot read the type {expected!r}; write it like 'float32[batch, 2*seq]'")
    kind, dims = "".join(parts[1].split()), _split(parts[2])
    if kind and kind != "".join(str(actual).partition("[")[0].split()):
        return "the dtype differs"
    shape = innermost(actual).shape
    if shape is None or dims == ["..."]:
        return None if shape is None and dims == ["..."] else "only one of the ranks is known"
    if len(shape) != len(dims):
        return f"the rank is {len(shape)}, not {len(dims)}"
    for axis, (dim, text) in enumerate(zip(shape, dims)):
        if text not in ("?", str(dim)) and parse_dim(text) != dim:
            return f"axis {axis} is {'?' if dim is None else dim}, not {text}"
    return None


def _split(text: str) -> list[str]:
    """The dims of a shape's text. Commas inside a call or a quoted name part nothing."""
    dims, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            dims.append("")
        else:
            dims[-1] += token
    return [dim.strip() for dim in dims] if text.strip() else []
