"""Types, contents, requirements, problems and assumptions against the runs."""

import re
from itertools import pairwise
from random import Random

from shapeutils import Dim, TensorType, analyze
from shapeutils.onnx.walk import all_nodes
from tests.differential.cases import Fault
from tests.differential.excuses import excuse

_LOOPS = "Loop", "Scan", "SequenceMap"
_ASPECTS = "requirement", "element", "content", "dtype", "rank"
_NO_TRIP = excuse("a problem lies in a loop body, and no run shows that it ran", of="runs", share=0.005)
UNSEEN_TRIP = excuse("a problem rests on a trip in a function, which no run shows", of="runs", share=0.001)
_NEVER_MET = excuse("every run breaks an assumption that other sizes may meet", of="graphs", share=0.03)
_FLOAT_LIMIT = excuse("the limit of a float divides by a remainder", of="graphs", share=0.002)


def check_claims(case, analysis, report, runs, tally):
    """The first fault in the order of the nodes, since later ones mostly follow from it."""
    alarms = [problem for problem in analysis.problems if _is_false(problem, case.model, runs, tally)]
    alarms = [problem for problem in alarms if not _rests_on_an_unseen_trip(problem, case, analysis, runs, tally)]
    faults = [Fault(f"{p.op}: {p.kind} problem", f"{p}\n{p.cause or ''}", p.node) for p in alarms]
    for wrong in report.wrong:
        aspect = next((word for word in _ASPECTS if word in wrong.reason), "size")
        faults.append(Fault(f"{wrong.op}: wrong {aspect}", str(wrong), wrong.node))
    faults += _broken_in_branches(analysis, runs, tally)
    for assumption in analysis.assumptions:
        if reason := _why_not_ordinary(assumption, case.model, analysis, report, tally):
            faults.append(Fault(f"{assumption.op}: an assumption {reason}", repr(assumption), assumption.node))
    order = {node.name: position for position, node in enumerate(all_nodes(case.model.graph.node))}
    return min(faults, key=lambda fault: order.get(fault.node, 0), default=None)


def _is_false(problem, model, runs, tally):
    """A loop body that cannot run is a true problem, though the model runs where the loop makes no trip."""
    if problem.kind not in ("contradiction", "invalid") or not runs:
        return problem.kind == "internal"
    seen = {name for run in runs for execution, _ in run.executions for name in execution.values}
    skipped = {(node.name, node.op_type) for node in _skipped_by_a_loop(model, seen)}
    return not ((problem.node, problem.op) in skipped and _NO_TRIP.granted(tally))


def _rests_on_an_unseen_trip(problem, case, analysis, runs, tally):
    """No run shows the trips of a loop in a function, so one that breaks the assumption of a trip is not skipped."""
    inner = {node.name for function in case.model.functions for node in all_nodes(function.node)}
    trips = [each for each in analysis.assumptions if each.op == "Loop" and each.node in inner]
    if problem.kind != "contradiction" or all(each.holds(run.executions[0][1]) for each in trips for run in runs):
        return False
    exact = analyze(case.source, **case.options | {"assume_nonempty": False})
    return all(other.node != problem.node for other in exact.problems) and UNSEEN_TRIP.granted(tally)


def _skipped_by_a_loop(model, seen):
    """The nodes in loop bodies that no run shows, and those of the functions that they call.

    A node is named after its first output. No run shows what happens in a function, so its loops may all be skipped.
    """
    functions = {(function.domain, function.name): function for function in model.functions}
    loops = [node for top in (model.graph, *model.functions) for node in all_nodes(top.node) if node.op_type in _LOOPS]
    nodes = [node for loop in loops for node in all_nodes([loop]) if node is not loop and node.name not in seen]
    for node in nodes:
        if called := functions.pop((node.domain, node.op_type), None):
            nodes += all_nodes(called.node)
    return nodes


def _broken_in_branches(analysis, runs, tally):
    """A branch's requirement holds wherever its node ran. A node is named after its first output."""
    for requirement in analysis.branch_requirements:
        for execution, sizes in [pair for run in runs for pair in run.executions[1:]]:
            if requirement.node in execution.values:
                tally["requirements of branches"] += 1
                if requirement.holds(sizes) is False:
                    text = f"{requirement!r} is broken at {sizes}"
                    yield Fault(f"{requirement.op}: wrong requirement of a branch", text, requirement.node)


def _why_not_ordinary(assumption, model, analysis, report, tally):
    if _is_periodic(assumption) and not (_is_a_float_limit(assumption) and _FLOAT_LIMIT.granted(tally)):
        return "on a remainder"
    breaking = [run for run in report.skipped if run.reason.endswith(f"assumption {assumption}")]
    if report.runs or not breaking:
        return None
    # A few runs at small sizes may all break an ordinary assumption by chance, so more must speak against it.
    if assumption.names - breaking[0].sizes.keys():
        certain = assumption.holds(_first_trips(model, analysis)) is False
    else:
        certain = not _can_hold(assumption, analysis)
    return None if not certain and _NEVER_MET.granted(tally) else "that every run breaks"


def _first_trips(model, analysis):
    """The symbols that loop bodies take in, each with the constant that it is known to be in the first trip."""
    pairs = []
    for node in [node for node in all_nodes(model.graph.node) if node.op_type == "Loop"]:
        trip, _, *carries = (info.name for info in node.attribute[0].g.input)
        if trip in analysis:
            pairs += zip(analysis.contents(trip) or (), [0])
        for carry, initial in zip(carries, node.input[2:]):
            if isinstance(analysis.get(carry), TensorType):
                pairs += zip(analysis.shape(carry) or (), analysis.shape(initial) or ())
                pairs += zip(analysis.contents(carry) or (), analysis.contents(initial) or ())
    return {dim.name: size for dim, size in pairs if isinstance(dim, Dim) and dim.name and isinstance(size, int)}


def _is_periodic(assumption):
    """Whether its truth keeps changing as one size grows."""
    for name in assumption.names:
        for others in 3, 60:
            truths = [assumption.holds(dict.fromkeys(assumption.names, others) | {name: n}) for n in range(70, 100)]
            if sum(a != b for a, b in pairwise(truths)) > 3:
                return True
    return False


def _is_a_float_limit(assumption):
    """At the sizes that `_is_periodic` tries, one fails only by dividing by zero."""
    return re.search(r"<= \d{7,}$", str(assumption))


def _can_hold(assumption, analysis):
    """Whether some sizes meet the assumption, and the requirements that are about its sizes alone."""
    facts = [fact for fact in (assumption, *analysis.given, *analysis.requirements) if fact.names <= assumption.names]
    names, random = sorted(assumption.names), Random(0)
    for most in [2, 6, 12, 100, 2000] * 1000:
        sizes = {name: random.randint(0, most) for name in names}
        if all(fact.holds(sizes) for fact in facts):
            return True
    return False
