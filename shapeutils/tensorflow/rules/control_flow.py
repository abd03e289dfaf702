"""Branches, loops and calls. Merge and the frames of loops are operators of their own, which the reader builds."""

from shapeutils.engine.control.bodies import Body, check_outputs, when_all
from shapeutils.engine.control.branches import conditional
from shapeutils.engine.rules import Outputs
from shapeutils.tensorflow.control.gates import Gate, either, is_open, single, with_empty_lists
from shapeutils.tensorflow.control.loops import run_loop
from shapeutils.tensorflow.registry import rule
from shapeutils.types import DType
from shapeutils.values.model import Value


@rule("Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient", "Snapshot", "DeepCopy")
@rule("Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration", "LoopCond")
@rule("PlaceholderWithDefault", "GuaranteeConst", "CheckNumerics", "CheckNumericsV2", "Print")
def identity(*inputs: Value) -> Outputs:
    return list(inputs)


@rule("Switch", "RefSwitch", "_SwitchN")
def switch(data: Value, *, outputs: int) -> Outputs:
    return [data] * outputs


@rule("PartitionedCall", "StatefulPartitionedCall")
def call(*inputs: Value, f: Body, outputs: int) -> Outputs:
    check_outputs(outputs, f)
    return [*f.call(inputs)]


@rule("If", "StatelessIf")
def if_(cond: Value, *inputs: Value, then_branch: Body, else_branch: Body, outputs: int) -> Outputs:
    check_outputs(outputs, then_branch, else_branch)
    joined = conditional(single(cond), then_branch, else_branch, inputs)
    scopes = [branch.kept for branch in (then_branch, else_branch) if branch.kept and not branch.kept.scope.fails]
    if isinstance(single(cond), int) or len(scopes) < 2:
        return [*joined]
    return list(map(with_empty_lists, joined, *[scope.unsimplified_outputs for scope in scopes]))


@rule("Case", "StatelessCase")
def case(branch_index: Value, *inputs: Value, branches: list[Body], outputs: int) -> Outputs:
    check_outputs(outputs, *branches)
    index = single(branch_index, DType.INT32)
    if isinstance(index, int):
        return [*branches[index if 0 <= index < len(branches) else -1].call(inputs)]
    conditions = [is_open(Gate("", i, len(branches)), branch_index) for i in range(len(branches))]
    scopes = [branch.run(inputs, branch.fork(condition)) for branch, condition in zip(branches, conditions)]
    possible = [scope for scope, condition in zip(scopes, conditions) if condition != 0]
    # No successful run takes a branch that fails. If all do, their problems are the model's.
    live = [run for run in possible if not run.scope.fails] or possible
    for branch, scope, condition in zip(branches, scopes, conditions):
        branch.keep(scope, runs=scope in live, when=when_all(condition))
    return [*either([scope.unsimplified_outputs for scope in live])]


@rule("While", "StatelessWhile")
def while_(*initial: Value, cond: Body, body: Body) -> Outputs:
    return [*run_loop(cond, body, initial)]
