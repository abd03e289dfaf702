"""Puts one recipe through the checks."""

from collections import Counter
from traceback import extract_tb, format_exception

from shapeutils import analyze
from shapeutils.onnx.runtime.session import LoadError
from tests.differential.annotated import check_annotated
from tests.differential.cases import Fault
from tests.differential.claims import UNSEEN_TRIP, check_claims
from tests.differential.drawing import draw_case
from tests.differential.excuses import excuse
from tests.differential.floats import check_floats
from tests.differential.folded import check_folded
from tests.differential.questions import check_questions
from tests.differential.runs import checked_runs, loads
from tests.differential.verdicts import check_compare

SHARES = {"questions": 0.3, "annotated": 0.25, "compare": 0.2, "folded": 0.25, "floats": 0.3}
"""The share of the graphs that get each of the costlier checks."""
_NOT_LOADED = excuse("the runtime does not load the generated model", of="graphs", share=0.01)


def judge(recipe, folder):
    """Counts of what was checked, the graph's outcome among them, and the faults that were found."""
    case, tally = draw_case(recipe, folder), Counter(["graphs"])
    fault = _or_crash(_check_case, case, tally)
    if fault and fault.node:
        part = case.leading_to(fault.node)
        if (same := _or_crash(_check_case, part, Counter())) and same.group == fault.group:
            case, fault = part, same
    faults = [fault._replace(text=f"{fault.text}\n{case}")] if fault else []
    if _gets(case, "floats"):
        faults += filter(None, [_or_crash(check_floats, case.random("program"), tally)])
    tally["graphs " + ("with a fault" if faults else "passed" if tally["runs"] else "that never ran")] += 1
    return tally, faults


def _gets(case, check):
    return case.random(check + " share").random() < SHARES[check]


def _or_crash(check, *arguments):
    try:
        return check(*arguments)
    except Exception as error:
        place = extract_tb(error.__traceback__)[-1]
        return Fault(f"{type(error).__name__} in {place.name}", "".join(format_exception(error, limit=-6)))


def _check_case(case, tally):
    analysis = analyze(case.source, **case.options)
    fault, runs = _check_runs(case, analysis, tally)
    if fault or (fault := runs and _check_further(case, analysis, runs, tally)):
        return fault
    if analysis.assumptions and case.options.get("assume_nonempty", True):
        fault, _ = _check_runs(case, analyze(case.source, **case.options, assume_nonempty=False), tally)
        return fault and fault._replace(text=f"{fault.text}\nwith assume_nonempty=False")
    return None


def _check_runs(case, analysis, tally):
    try:
        report, runs = checked_runs(case.model, analysis, case.feeds)
    except LoadError:
        if loads(case.model):
            raise
        _NOT_LOADED.granted(tally)
        return None, []
    forms = {"functions": case.model.functions, "defaults": analysis.defaults, "external constants": case.external}
    forms |= {f"{option}=": True for option in case.options}
    tally.update({"runs": len(runs)} | {f"runs with {form}": len(runs) for form in forms if forms[form]})
    fault = check_claims(case, analysis, report, runs, tally)
    return fault, [] if tally[UNSEEN_TRIP.entry] else runs  # such runs break an assumption


def _check_further(case, analysis, runs, tally):
    checks = {"questions": check_questions}
    if not case.external:  # the runtime cannot run such a model as shapeutils saw it
        checks |= {"annotated": check_annotated, "compare": check_compare, "folded": check_folded}
    faults = (check(case, analysis, runs, tally) for name, check in checks.items() if _gets(case, name))
    return next(filter(None, faults), None)
