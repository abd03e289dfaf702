"""The folded model against the original: the same outputs where that runs, and a failure where it refuses the sizes."""

import re
from contextlib import nullcontext
from functools import partial
from itertools import product

import numpy as np
import onnx

from shapeutils import ShapeError, analyze
from shapeutils.onnx.runtime.closeness import Rounding, difference
from shapeutils.onnx.walk import all_nodes
from shapeutils.passes import fold_sizes, fold_sizes_with_report
from shapeutils.testing.strategies._probe import names_read
from tests.differential.cases import Fault, feeds_text
from tests.differential.excuses import excuse
from tests.differential.forms import has_scans, with_fixed_inputs
from tests.differential.runs import (
    blamed_for_a_crash,
    fails_by_unset_elements,
    outputs,
    unoptimised_outputs,
    unset_outputs,
)

FOLDED = "folded models"
AGREED = "runs of the folded model"
REFUSED = "runs that break a requirement of the folded model"
UNTIED = "runs of the folded model where dims of one name differ"
_MOST_ADDED = 5
_ODD_FEEDS = 6

_GROWN = excuse("a check takes the place of a branch that cannot run", of=FOLDED, share=0.01)
_ANCHORED = excuse("an unread Size keeps the runtime from dropping a guard", of=FOLDED, share=0.002)
_OPTIONS = excuse("fold refuses options under which onnx or the runtime would misread the model", of=FOLDED, share=0.01)
_UNSET = excuse("a folded model's original gives other outputs each time", of=FOLDED, share=0.02)
_NO_TRIPS = excuse("the runtime makes up a folded model's empty scan output", of=FOLDED, share=0.01)
_OPTIMISER = excuse("the optimiser breaks a folded model's original too", of=FOLDED, share=0.03)
_REUSE = excuse("the runtime shares a buffer between dims of one name, and fails", of=FOLDED, share=0.01)
_FIXED = excuse(
    "a folded model's original does alike with the input sizes that the options fix", of=FOLDED, share=0.005
)
_UNLISTED = excuse("fold drops a node that fails for a cause that is no requirement", of=FOLDED, share=0.02)


def check_folded(case, analysis, runs, tally):
    odd = odd_feeds(case.model, [each.feeds for each in runs], case.random("odd feeds"))
    try:
        folding = fold_sizes_with_report(case.model, **case.options)
    except ShapeError as error:
        if case.options and re.search("onnx rejects|cannot be written as", str(error)) and _OPTIONS.granted(tally):
            return None
        raise
    blame = partial(blamed_for_a_crash, case.folder, "the folded model")
    return check_folding(case.model, folding, [*case.feeds, *odd], case.options, tally, blame)


def odd_feeds(model, sets, random):
    """Feeds with another size on one open axis, or on all axes of its name. Many break a requirement."""
    axes = [
        (info.name, axis, dim.dim_param)
        for info in model.graph.input
        for axis, dim in enumerate(info.type.tensor_type.shape.dim)
        if not dim.HasField("dim_value")
    ]
    for _ in range(_ODD_FEEDS if axes and sets else 0):
        feeds, chosen, size = dict(random.choice(sets)), random.choice(axes), random.randint(1, 7)
        namesakes = [other for other in axes if other[2] == chosen[2] != ""] if random.random() < 0.5 else []
        for name, axis, _ in namesakes or [chosen]:
            if name in feeds and feeds[name].shape[axis]:
                feeds[name] = np.take(feeds[name], range(size), axis, mode="wrap")
        yield feeds


def check_folding(model, folding, sets, options, tally, blame=nullcontext):
    """The first fault of a folding, in its form or at these feeds. The folded model runs within `blame()`."""
    tally[FOLDED] += 1
    fault = _check_form(model, folding, options, tally) or _check_runs(model, folding, sets, options, tally, blame)
    return fault and fault._replace(text=f"{fault.text}\nfolded: {onnx.printer.to_text(folding.model)}")


def _check_form(model, folding, options, tally):
    folded, analysis = folding.model, analyze(model, **options)
    added = len([*all_nodes(folded.graph.node)]) - len([*all_nodes(model.graph.node)])
    if added > 0 and (anchors := _anchors(folded)) and _ANCHORED.granted(tally):
        added -= anchors
    if added > 0 and not (added <= _MOST_ADDED * len(analysis.failing_subgraphs) and _GROWN.granted(tally)):
        return Fault("the folded model has more nodes", "")
    if (error := _checker_error(folded)) and not _checker_error(model):
        return Fault("the folded model fails onnx.checker", error)
    names = {name for type_ in analyze(folded).inputs.values() for name in _dim_names(type_)}
    facts = [str(fact) for fact in analysis.given if fact.names <= names]
    again = fold_sizes(folded, assume=facts, assume_nonempty=options.get("assume_nonempty", True))
    if again != folded:
        return Fault("a second fold changes the model", f"again: {onnx.printer.to_text(again)}")
    return None


def _anchors(model):
    """How many Size nodes there are that nothing reads, each beside a Shape of the same value."""
    nodes = [*all_nodes(model.graph.node)]
    read, measured = names_read(model.graph.node), {node.input[0] for node in nodes if node.op_type == "Shape"}
    return sum(node.op_type == "Size" and node.input[0] in measured and node.output[0] not in read for node in nodes)


def _checker_error(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def _dim_names(type_):
    return [getattr(dim, "name", None) for dim in getattr(type_, "shape", None) or ()]


def _check_runs(model, folding, sets, options, tally, blame):
    analysis, declared = analyze(model, **options), analyze(model, assume_nonempty=False)
    narrowing = [*analysis.given, *folding.assumptions]
    defaults = {tensor.name: np.broadcast_to(0, tensor.dims) for tensor in model.graph.initializer}
    sets = [feeds for feeds in sets if _is_covered(analysis, narrowing, defaults | feeds, options)]
    inputs = {info.name for info in folding.model.graph.input} - options.get("values", {}).keys()
    ours = [{name: value for name, value in feeds.items() if name in inputs} for feeds in sets]
    originals = unoptimised_outputs(model, sets), outputs(model, sets)
    with blame():
        results = unoptimised_outputs(folding.model, ours), outputs(folding.model, ours)
    for feeds, expected, optimised, got, got_optimised in zip(sets, *originals, *results):
        points = _points(declared, feeds)
        if isinstance(expected, Exception):
            is_refused = len(points) == 1 and declared.broken(points[0])
            tally[REFUSED] += bool(is_refused)
            if not isinstance(got, Exception) and (is_refused or not _UNLISTED.granted(tally)):
                return Fault("the folded model takes sizes that the original refuses", feeds_text(feeds))
            if is_refused and isinstance(optimised, Exception) and not isinstance(got_optimised, Exception):
                return Fault("optimised, the folded model takes sizes that the original refuses", feeds_text(feeds))
            continue
        tally[AGREED if len(points) == 1 else UNTIED] += 1
        if reason := _departure(model, feeds, got, expected, tally):
            if options and _follows_from_the_inputs(model, folding.model, feeds, got, unoptimised_outputs, tally):
                continue
            return Fault("the folded model " + _verb(got), f"{reason}\nwith {feeds_text(feeds)}")
        if not _differences(got_optimised, got):
            continue
        if _differences(optimised, expected) and _OPTIMISER.granted(tally):
            continue
        if len(points) > 1 and "re-use buffer" in str(got_optimised) and _REUSE.granted(tally):
            continue
        if reason := _departure(model, feeds, got_optimised, expected, tally):
            if options and _follows_from_the_inputs(model, folding.model, feeds, got_optimised, outputs, tally):
                continue
            return Fault("optimised, the folded model " + _verb(got_optimised), f"{reason}\nwith {feeds_text(feeds)}")
    return None


def _follows_from_the_inputs(model, folded, feeds, got, run_all, tally):
    """Whether the original does the same, once its inputs have the sizes that the options fix.

    The runtime infers more then. It may refuse to load the model, and it shapes the scans of no trips by those sizes.
    """
    fixed = with_fixed_inputs(model, folded)
    (expected,) = run_all(fixed, [{info.name: feeds[info.name] for info in fixed.graph.input if info.name in feeds}])
    if isinstance(got, Exception):
        is_alike = str(got) == str(expected) or all("InferenceError]" in str(error) for error in (got, expected))
    else:
        is_alike = has_scans(model) and not _differences(got, expected)
    return fixed != model and is_alike and _FIXED.granted(tally)


def _verb(result):
    return "fails" if isinstance(result, Exception) else "differs"


def _points(analysis, feeds):
    """The input sizes of a run: one dict, or one for each choice where the dims of one name differ."""
    sizes = {}
    for name, type_ in analysis.inputs.items():
        for dim, size in zip(_dim_names(type_), getattr(feeds.get(name), "shape", ())):
            sizes.setdefault(dim, set()).add(size)
    sizes.pop(None, None)
    return [dict(zip(sizes, chosen)) for chosen in product(*sizes.values())]


def _is_covered(analysis, narrowing, feeds, options):
    """Whether feeds meet the caller's options, and no listed assumption is known not to hold."""
    for name, type_ in analysis.inputs.items():
        dims = zip(getattr(type_, "shape", None) or (), getattr(feeds.get(name), "shape", ()))
        if any(isinstance(dim, int) and dim != size for dim, size in dims):
            return False
    return all(np.array_equal(feeds[name], value) for name, value in options.get("values", {}).items()) and all(
        fact.holds(point) is not False for fact in narrowing for point in _points(analysis, feeds)
    )


def _differences(got, expected):
    """By position, how outputs differ. An error differs from everything."""
    if errors := [result for result in (got, expected) if isinstance(result, Exception)]:
        return {None: str(errors[0])}
    pairs = enumerate(zip(got, expected, strict=True))
    return {position: text for position, pair in pairs if (text := difference(*pair, rounding=Rounding()))}


def _departure(model, feeds, got, expected, tally):
    """The first difference that is not the runtime's doing."""
    differences = _differences(got, expected)
    if not differences or None in differences:
        is_excused = differences and fails_by_unset_elements(model, feeds) and _UNSET.granted(tally)
        return None if is_excused else differences.get(None)
    unset = unset_outputs(model, feeds)
    for position, text in differences.items():
        if position in unset and _UNSET.granted(tally):
            continue
        is_empty = all(getattr(result[position], "size", 1) == 0 for result in (got, expected))
        if not (has_scans(model) and is_empty and _NO_TRIPS.granted(tally)):
            return f"{model.graph.output[position].name}: {text}"
    return None
