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
    """Proves that a rewritten model runs where the original does, and gives each output the same type.

    It takes models, bytes or paths, and runs neither. It says nothing of the outputs' values. The verdicts are:

    - `equal`: In every run of `before` that the promise (docs/promise.md) covers, `after` meets its own requirements
      and assumptions, and the output has the same type.
    - `differs`: `sizes` meet the requirements of `before`, and there the type differs or `after` cannot run. `first` is
      the first value with one name and two types.
    - `undecided`: Neither could be shown. `reason` says what stands in the way, and `sizes` where, if that is known.

    Inputs and outputs are matched by name, else in order, and input dims by position. These count against every output:

    - An invalid node, a dtype that its operator refuses, or a declared dtype that is false: `differs`.
    - A new input, one of another type, or one that lost its default: `differs`.
    - A new requirement on the input sizes: `differs`.
    - A new requirement on a size that depends on data, or in a branch that the data choose: `undecided`.
    - A new shape annotation that is false or cannot be proved: `undecided`.
    - A new assumption: It is inferred again without assuming nonempty tensors. If that gives no verdict, `undecided`.
    - A node whose rule fails, or that has no rule, unless both models make the same call: `undecided`.

    Optimisers write Reshape targets with a -1, which fails on an empty input. A new requirement that only an input size
    of 0 breaks therefore leaves the verdict `equal`, and is shown as its `reason`:
    `y: equal, float32[n, w], if n >= 1`. With `assume_nonempty=False` it is a difference.

    Inference ignores annotations, but ONNX Runtime believes them: it folds a Shape node to the declared numbers, and
    shares memory between values whose dims have the same names. So a false number in `before` also leaves the verdict
    `undecided` if that model has Shape or Size nodes, and the rewrite changes those or the annotation. To compare such
    a model, mend its annotations with `infer_shapes` before you rewrite it.

    A failure that no requirement foresees, such as an index in the data that is out of range, is not seen.

    Two sizes that depend on data are equal only if both models compute the same values on the way to them. That takes
    the same operators, versions, attributes, numbers of outputs, constants, defaults, subgraphs and function bodies.
    Names do not matter, nor whether a tensor is an initializer, a Constant or external data. These rewrites are seen
    through, in branches and loop bodies too:

    - size arithmetic that is folded, merged or computed in another way;
    - any chain of Reshape, Flatten, Squeeze and Unsqueeze that ends in the same shape;
    - an Identity, Cast, Expand, Tile, Slice, Pad or Dropout that changes nothing;
    - an If whose condition is known, replaced by its branch;
    - an attribute that is set to its default, and an opset that leaves the operator as it was.

    A fusion, or arithmetic on weights, before a data-dependent size leaves it `undecided`, since rounding may change
    it. So does a random operator, a custom rule without `random=False`, and a scan output of unknown rank, which the
    runtime shapes by annotations (docs/promise.md) after no trips.

    The options of `analyze` name the inputs and dims of `before`, and `after` is inferred on the same feeds. It may
    have other names for them, have a dim of `sizes=` fixed, or lack an input of `values=`.

    Give `sizes`, `inputs`, `values` or `assume` if the rewrite is meant for those inputs alone, and `constant_defaults`
    if it turns defaults into constants. With `trust_annotations`, the declared types of operators with no rule count as
    true.

    Examples:
        >>> import onnx
        >>> text = '<ir_version: 8, opset_import: ["": 17]> g (float[n, 3] x) => (float[?, ?] y) { y = %s (x) }'
        >>> print(compare(*[onnx.parser.parse_model(text % op) for op in ("Flatten", "Identity")]))
        y: equal, float32[n, 3]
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
