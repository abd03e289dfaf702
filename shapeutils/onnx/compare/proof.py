"""`compare`: infers both models, numbers their values in one table, and gives each output a verdict."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from typing_extensions import Unpack

from shapeutils.analysis.analysis import result_of
from shapeutils.analysis.result import Result
from shapeutils.engine.collector import collector_paused
from shapeutils.errors import ShapeError
from shapeutils.onnx.compare.annotations import DeclaredShapes, false_dtypes, shape_doubts
from shapeutils.onnx.compare.demands import Demands
from shapeutils.onnx.compare.matching import InputMatch, Loaded
from shapeutils.onnx.compare.numbering import Numbering
from shapeutils.onnx.compare.outputs import OutputVerdicts
from shapeutils.onnx.compare.results import Comparison
from shapeutils.onnx.compare.side import Side
from shapeutils.onnx.compare.stored_keys import StoredKeys
from shapeutils.onnx.compare.value_table import ValueTable
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.options import Options


def compare(before: ModelSource, after: ModelSource, **options: Unpack[Options]) -> Comparison:
    """For each output: its type is proved equal at all sizes, differs at some sizes, or neither could be shown.

    It is equal only if `after` is valid, and requires and assumes no more than `before`. Inputs and outputs are matched
    by name, and else in order. The options are those of `analyze`; they name the inputs and dims of `before`.
    """
    return compare_loaded(load_model(before), load_model(after), options)


def compare_loaded(before: Loaded, after: Loaded, options: Options) -> Comparison:
    with collector_paused(len(before[0].graph.node) + len(after[0].graph.node)):
        return _compare_until_decided(before, after, options)


def _compare_until_decided(before: Loaded, after: Loaded, options: Options) -> Comparison:
    first = _analyzed(before, options)
    inputs = InputMatch(before[0], first, after[0], options)
    comparison, assumes_more = _compare(before, first, after, inputs, inputs.options)
    if comparison.undecided and assumes_more and options.get("assume_nonempty", True):
        exact, _ = _compare(before, first, after, inputs, {**inputs.options, "assume_nonempty": False})
        comparison = _decided(comparison, exact, ("equal", "differs"))
    if inputs.may_omit_defaults and (comparison.undecided or inputs.changes_a_default):
        # The runs that feed no default prove nothing of the others, but may show a difference.
        unfed: Options = {**options, "constant_defaults": True, "assume": [*map(str, first.start.given)]}
        with suppress(ShapeError):  # the options name a dim that only an input with a default has
            comparison = _decided(comparison, compare_loaded(before, after, unfed), ("differs",))
    return comparison


def _analyzed(loaded: Loaded, options: Options) -> Result:
    result = result_of(prepare(*loaded, **options).run())
    result.problems.extend(false_dtypes(result, loaded[0]))
    return result


def _compare(
    before: Loaded, first: Result, after: Loaded, inputs: InputMatch, options: Options
) -> tuple[Comparison, bool]:
    """The comparison, and whether `after` assumes more. `options` are those for `after`."""
    second, table = _analyzed(after, options), ValueTable(first)
    old, new = Side(first, table), Side(second, table)
    new.demands += inputs.demands
    declared = DeclaredShapes(first, before[0], table), DeclaredShapes(second, after[0], table)
    new.demands += shape_doubts(*declared, has_new_inputs=bool(options.get("inputs")))
    reads_weights = any(map(_may_depend_on_weights, (first, second)))
    for side, (model, folder), other, names in ((old, before, after, {}), (new, after, before, inputs.old_names)):
        stored = StoredKeys(folder, folder or other[1], reads_weights=reads_weights)
        Numbering(model, side, stored, trusts_annotations=options.get("trust_annotations", False)).run(names)
    demands = Demands(old, new, assume_nonempty=inputs.options.get("assume_nonempty", True))
    return OutputVerdicts(old, new, demands).run(), bool(demands.assumptions)


def _may_depend_on_weights(result: Result) -> bool:
    """Where every size is a formula over the input sizes, large tensors need not be read."""
    symbols = result.root.context.symbols
    has_made_up_sizes = len(symbols.origins) > len(symbols.elements)
    return has_made_up_sizes or bool(result.problems or result.unverified or result.root.children)


def _decided(comparison: Comparison, other: Comparison, verdicts: tuple[str, ...]) -> Comparison:
    """Takes over each output to which `other` gives one of the `verdicts`, unless it is already known to differ."""
    open_ = [name for name, output in comparison.outputs.items() if output.verdict != "differs"]
    better = {name: other.outputs[name] for name in open_ if other.outputs[name].verdict in verdicts}
    return replace(comparison, outputs={**comparison.outputs, **better})
