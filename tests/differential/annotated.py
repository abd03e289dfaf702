"""The annotated model against the original, under the runtime's default options."""

import re

from shapeutils import Editor, ShapeError, infer_shapes
from shapeutils.onnx.runtime.closeness import Rounding, difference
from tests.differential.cases import Fault, feeds_text
from tests.differential.drawing import named_sizes
from tests.differential.excuses import excuse
from tests.differential.forms import copy_of, has_scans, with_fixed_inputs
from tests.differential.runs import (
    FILLERS,
    blamed_for_a_crash,
    fails_by_unset_elements,
    outputs,
    plain_outputs,
    unset_outputs,
)

_RUNS = "runs of the annotated model"
_BOTH_FAIL = excuse("the optimiser breaks the original and the annotated model", of=_RUNS, share=0.015)
_UNSET = excuse("an annotated model's output has elements that no kernel sets", of=_RUNS, share=0.02)
_OPTIMISED = excuse("the optimiser changes an output of the original, but not once annotated", of=_RUNS, share=0.005)
_ALONE = excuse("the optimiser makes the original fail, and changes this output of it alike", of=_RUNS, share=0.001)
_FIXED = excuse("the original fails alike with the input sizes that the options fix", of=_RUNS, share=0.015)
_NO_TRIPS = excuse("the input sizes that the options fix shape a scan of no trips", of=_RUNS, share=0.005)
_REFUSED = excuse("fixed input sizes that would mislead the runtime are refused", of=_RUNS, share=0.002)


def check_annotated(case, analysis, runs, tally):
    """It gives the same outputs in the runs that the promise covers, and refuses other sizes than the options fix."""
    try:
        annotated = infer_shapes(case.model, **case.options)
    except ShapeError as error:
        if "than its kernel gives" in str(error) and _REFUSED.granted(tally):
            return None
        raise
    covered = [run.feeds for run in runs]
    ruled_out = [feeds for feeds in case.feeds if _breaks_a_fixed_size(case, feeds)]
    originals = outputs(case.model, covered)
    with blamed_for_a_crash(case.folder, "the annotated model"):
        actual = outputs(annotated, covered + ruled_out)
    for feeds, got in zip(ruled_out, actual[len(covered) :]):
        tally["runs at a size that the options rule out"] += 1
        if not isinstance(got, Exception):
            return Fault("the annotated model takes a size that the options rule out", feeds_text(feeds))
    for feeds, expected, got in zip(covered, originals, actual):
        tally[_RUNS] += 1
        if isinstance(got, Exception) and isinstance(expected, Exception) and _BOTH_FAIL.granted(tally):
            continue
        reason = str(got) if isinstance(got, Exception) else _unexcused(case.model, feeds, got, expected, tally)
        if reason and fails_by_unset_elements(case.model, feeds) and _UNSET.granted(tally):
            continue
        if reason and _is_misshapen(case.model, annotated, feeds, expected) and _BOTH_FAIL.granted(tally):
            continue
        if reason and not _follows_from_the_inputs(annotated, case.model, feeds, got, tally):
            group = "the annotated model " + ("fails" if isinstance(got, Exception) else "differs")
            return Fault(group, f"{reason}\nwith {feeds_text(feeds)}")
    return None


def _is_misshapen(original, annotated, feeds, optimised):
    """Whether the optimiser gives an output of the original a wrong shape, and without it the two models agree."""
    results = optimised, *[plain_outputs(model, feeds, FILLERS[0]) for model in (original, annotated)]
    if any(isinstance(result, Exception) for result in results):
        return False
    shapes = [[getattr(output, "shape", None) for output in result] for result in results]
    return shapes[0] != shapes[1] and not _difference(results[2], results[1])


def _difference(actual, expected):
    """Known shapes let the runtime fuse more nodes, which may round differently."""
    return difference(actual, expected, rounding=Rounding())


def _unexcused(model, feeds, got, expected, tally):
    """How the first output departs from the original's, if that is not the runtime's doing."""
    if not isinstance(expected, Exception) and not _difference(got, expected):
        return None
    if isinstance(plain := plain_outputs(model, feeds, FILLERS[0]), Exception):
        return f"the original fails without the optimiser: {plain}"
    unset = unset_outputs(model, feeds)
    for position, output in enumerate(got):
        reason = _difference(output, (plain if isinstance(expected, Exception) else expected)[position])
        if not reason or (not _difference(output, plain[position]) and _OPTIMISED.granted(tally)):
            continue
        if isinstance(expected, Exception) and _is_so_alone(model, position, feeds, output) and _ALONE.granted(tally):
            continue
        if not (position in unset and _UNSET.granted(tally)):
            return f"{model.graph.output[position].name}: {reason}"
    return None


def _is_so_alone(model, position, feeds, output):
    """Whether the optimised original gives this too, once it is cut down to the nodes of that one output."""
    part = copy_of(model)
    del part.graph.output[:]
    part.graph.output.append(model.graph.output[position])
    Editor(part).remove_unused()
    (result,) = outputs(part, [feeds])
    return not isinstance(result, Exception) and not _difference(output, result[0])


def _follows_from_the_inputs(annotated, original, feeds, got, tally):
    """Whether the original gives these outputs, or this very error, once its inputs have the sizes that options fix.

    The runtime refuses a branch that cannot run at the declared sizes, and shapes the scans of no trips by them.
    """
    model = with_fixed_inputs(original, annotated)
    if model == original:
        return False
    (expected,) = outputs(model, [feeds])
    if isinstance(got, Exception) or isinstance(expected, Exception):
        is_alike = type(got) is type(expected) and _without_made_up_names(got) == _without_made_up_names(expected)
        return is_alike and _FIXED.granted(tally)
    return has_scans(original) and not _difference(got, expected) and _NO_TRIPS.granted(tally)


def _without_made_up_names(error):
    """The runtime numbers the nodes that it adds."""
    return re.sub(r"_token_\d+", "", str(error))


def _breaks_a_fixed_size(case, feeds):
    fixed = {name: size for name, size in case.options.get("sizes", {}).items() if isinstance(size, int)}
    for name, relation, size, *_ in map(str.split, case.options.get("assume", ())):
        if relation == "==" and size.isdigit():
            fixed[name] = int(size)
    fed = named_sizes(case.model, feeds)
    return any(fed.get(name, size) != size for name, size in fixed.items())
