"""The verdicts of `compare` on a model and a mutant of it, against real runs of both."""

import onnx

from shapeutils import ShapeError, analyze, compare, make_inputs
from shapeutils.onnx.runtime.session import LoadError
from shapeutils.symbolic import parse_conditions
from tests.differential.cases import Fault, feeds_text
from tests.differential.excuses import excuse
from tests.differential.mutants import mutant
from tests.differential.runs import checked_runs, plain_outputs

_SECONDS = 2  # a mutant's loop may never end
_LARGEST_WITNESS = 40
_INVALID = "Type Error", "Unrecognized attribute"
_EQUAL, _DIFFERS = "mutants called equal", "mutants said to differ at small sizes"
_NO_KERNEL = excuse("the runtime lacks a kernel or the opset of a mutant", of=_EQUAL, share=0.06)
_KERNEL_REFUSES = excuse("a kernel refuses the attributes of a mutant", of=_EQUAL, share=0.02)
_INFERENCE_REFUSES = excuse("the runtime's inference refuses a mutant for what is no dtype", of=_EQUAL, share=0.02)
_NOT_LOADED = {
    "Could not find an implementation": _NO_KERNEL,
    "is under development": _NO_KERNEL,
    "Exception during initialization": _KERNEL_REFUSES,
    "InferenceError]": _INFERENCE_REFUSES,
    **dict.fromkeys(_INVALID, excuse("the runtime refuses a mutant that onnx's checker takes", of=_EQUAL, share=0.01)),
}
_PROVISO = excuse("a mutant requires more at sizes that its verdict leaves out", of=_EQUAL, share=0.01)
_OTHER_FAILURE = excuse("a mutant with only equal outputs fails, and breaks no requirement", of=_EQUAL, share=0.02)
_UNSET = excuse("an output's shape rests on elements that no kernel sets", of=_EQUAL, share=0.005)
_NOT_RUN = excuse("no run of the original is found at the sizes of a difference", of=_DIFFERS, share=0.3)


def check_compare(case, analysis, runs, tally):
    after, edit = mutant(case.model, case.random("mutant"))
    comparison = compare(case.model, after, **case.options)
    if any(output.verdict == "equal" for output in comparison.outputs.values()):
        fault = _check_equal(case, after, comparison, runs, tally)
    else:
        fault = None
    fault = fault or _check_differs(case, analysis, after, comparison, tally)
    return fault and fault._replace(text=f"{fault.text}\n{comparison}\nin the mutant, {edit}")


def _seen(run, name):
    seen = run.executions[0][0].values[name]
    return seen.type, seen.shapes, seen.length


def _check_equal(case, after, comparison, runs, tally):
    """The mutant is valid, requires no more than the original, and gives these outputs the original's types."""
    tally[_EQUAL] += 1
    analysis = analyze(after, **case.options | {"assume_nonempty": False})
    try:
        report, new_runs = checked_runs(after, analysis, [run.feeds for run in runs], _SECONDS)
    except LoadError as error:
        invalid = any(words in str(error) for words in _INVALID) and not _passes_the_checker(after, case.model)
        excused = next((each for words, each in _NOT_LOADED.items() if words in str(error)), None)
        if not invalid and excused and excused.granted(tally):
            return None
        return Fault("equal, but the mutant is invalid", str(error))
    all_equal = all(output.verdict == "equal" for output in comparison.outputs.values())
    for failed in report.failed:
        if "breaks the requirement" not in failed.reason and (not all_equal or _OTHER_FAILURE.granted(tally)):
            continue
        if not (_is_left_out(failed.sizes, comparison) and _PROVISO.granted(tally)):
            return Fault("equal, but the mutant requires more", str(failed))
    for old, new in [(old, new) for old in runs for new in new_runs if old.feeds is new.feeds]:
        for name in [name for name, output in comparison.outputs.items() if output.verdict == "equal"]:
            tally["verdicts of equal"] += 1
            if _seen(old, name) != _seen(new, name) and not (
                _rests_on_unset_elements(case.model, name, old.feeds) and _UNSET.granted(tally)
            ):
                text = f"{name} is {_seen(old, name)}, then {_seen(new, name)}\nwith {feeds_text(old.feeds)}"
                return Fault("equal, but the runs differ", text)
    return None


def _is_left_out(sizes, comparison):
    """Whether each verdict of equal has a proviso that the sizes break, as in "if n >= 1, and a == 1 or b != 0"."""

    def is_broken(proviso):
        return all(any(c.holds(sizes) is False for c in parse_conditions(option)) for option in proviso.split(" or "))

    reasons = [output.reason for output in comparison.outputs.values() if output.verdict == "equal"]
    return all(reason and any(map(is_broken, reason.removeprefix("if ").split(", and "))) for reason in reasons)


def _rests_on_unset_elements(model, name, feeds):
    """Whether the shape of the original's output changes with what lies in fresh memory: zeros, or other bytes."""
    position = [info.name for info in model.graph.output].index(name)
    results = [plain_outputs(model, feeds, filler) for filler in (0xFF, 0xBF)]
    shapes = [getattr(result[position], "shape", None) for result in results if not isinstance(result, Exception)]
    return len(shapes) == 2 and shapes[0] != shapes[1]


def _passes_the_checker(after, before):
    """The checker wants types on the outputs, and those that are proved equal have the original's."""
    typed = onnx.ModelProto.FromString(after.SerializeToString())
    del typed.graph.output[:]
    typed.graph.output.extend(before.graph.output)
    try:
        onnx.checker.check_model(typed, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _check_differs(case, analysis, after, comparison, tally):
    """At the sizes that are shown, the mutant fails, or is not covered, or gives the output another type."""
    shown = [o for o in comparison.differs if o.sizes and max(o.sizes.values()) <= _LARGEST_WITNESS]
    if not shown or case.options.keys() & {"sizes", "values"}:  # make_inputs has a `sizes` of its own
        return None
    output, new_analysis = shown[0], analyze(after, **case.options)
    if new_analysis.problems or any(d.name in analysis.defaults for d in case.model.graph.initializer):
        return None
    tally[_DIFFERS] += 1
    try:
        feeds = make_inputs(case.model, output.sizes, **case.options)
    except ShapeError:
        feeds = None
    old = feeds is not None and checked_runs(case.model, analysis, [feeds], _SECONDS)[1]
    if not old and _NOT_RUN.granted(tally):
        return None
    try:
        new = checked_runs(after, new_analysis, [feeds], _SECONDS)[1]
    except LoadError:
        new = []
    tally["verdicts of differs"] += 1
    if new and _seen(old[0], output.name) == _seen(new[0], output.name):
        return Fault("differs, but the runs agree", f"{output.name} with {feeds_text(feeds)}")
    return None
