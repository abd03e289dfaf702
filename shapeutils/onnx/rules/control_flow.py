"""If, Loop, Scan and SequenceMap."""

from collections.abc import Sequence

from shapeutils.context import (
    Context,
    is_data,
    maximum,
    nonzero,
    runtime_requires_any,
    same,
    unknown,
    unknown_element,
)
from shapeutils.engine.control.bodies import Body, born_since, check_outputs, when_all
from shapeutils.engine.control.branches import conditional
from shapeutils.engine.control.loops import fixed_point
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.rules import Ints, Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, reduced
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_single
from shapeutils.symbolic import Dim, Size, at_least
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.arithmetic import truth
from shapeutils.values.joins import without_content
from shapeutils.values.model import Element, Opt, Seq, Tensor, Value


def _single(x: Value) -> Element:
    return x.content[0] if isinstance(x, Tensor) and x.content and len(x.content) == 1 else None


@rule("If")
def if_(cond: Tensor, *, then_branch: Body, else_branch: Body, outputs: int) -> Outputs:
    check_outputs(outputs, then_branch, else_branch)
    require_single(cond, "condition", any_rank=True)
    return [*conditional(_single(cond), then_branch, else_branch)]


@rule("Loop")
def loop(
    limit: Tensor | None = None, cond: Tensor | None = None, *initial: Value, body: Body, outputs: int, opset: int
) -> Outputs:
    check_outputs(outputs + 1, body)
    require_single(limit, "trip count", any_rank=True)
    require_single(cond, "condition", any_rank=True)
    declared: Sequence[Value] = body.graph.notes["declared"]
    if len(declared) != len(initial) + 2 or outputs < len(initial):
        raise ShapeError(f"its body has {len(declared)} inputs and {outputs + 1} outputs for {len(initial)} values")
    # The runtime passes the trip number and the condition as vectors of one if the body declares them so.
    trip_shape, cond_shape = ((1,) if getattr(value, "dims", None) else () for value in declared[:2])
    start = [
        Opt(v, True) if isinstance(d, Opt) and not isinstance(v, Opt) else v for v, d in zip(initial, declared[2:])
    ]
    most = None if limit is None else limit.elements(1)[0]

    def one_trip(trip: Dim, carried: list[Value], context: Context) -> tuple[Interpreter, Sequence[Value]]:
        # Later trips get the body's own condition, which is true but may have another shape.
        going = Tensor(DType.BOOL, getattr(carried[0], "dims", None), (1,))
        scope = body.run([Tensor(DType.INT64, trip_shape, (trip,)), going, *carried[1:]], context)
        return scope, scope.outputs[: len(carried)]

    entry = 1 if cond is None else _single(cond)
    # A body that declares no rank for the condition gets the one that the runtime infers for the node's input.
    is_open = cond is not None and cond.dims != () and getattr(declared[1], "dims", None) is None
    before = [Tensor(DType.BOOL, None if is_open else cond_shape), *start]
    invariant = fixed_point(body, before, one_trip, most, entry)
    goes_on, *results = invariant.scope.outputs
    if cond is None and _single(goes_on) != 1:
        # The spec ignores the body's condition here, but the runtime stops on it.
        trips: Size = unknown_element("ambiguous", 0)
    else:
        trips = invariant.trips(entry, _single(goes_on), most)
        # A while loop's count bounds its counter. Only an outermost loop goes again, lest nesting multiply the time.
        is_news = not is_data(trips) and trips not in (0, None if most is None else maximum(most, 0))
        if is_news and body.outer.loop_notes is None:
            invariant = fixed_point(body, before, one_trip, trips, entry)
            results = invariant.scope.outputs[1:]
    body.keep(invariant.scope, runs=trips != 0, when=when_all(entry, 1 if most is None else truth(at_least(most, 1))))
    final = start if trips == 0 else invariant.after(trips)[1:]
    # A body that takes an optional may hand on a plain value, and that is the type of the loop's output.
    final = [v.element if isinstance(v, Opt) and not isinstance(r, Opt) else v for v, r in zip(final, results)]
    scans = [without_content(invariant.outside(value)) for value in results[len(initial) :]]
    if scans and is_data(trips):
        if most is not None and (opset < 11 or any(getattr(value, "dims", None) for value in scans)):
            # `_stacked` assumes a trip, which depends on data. Callers can only check the limit, so list that too.
            nonzero(maximum(most, 0))
        trips = body.outer.normalizer.size(trips)
    # Before opset 11 the runtime may take a scalar for a vector: it misreads a Squeeze whose axes are not sorted.
    return [*final, *[_stacked(value, trips, sees_scalars=opset >= 11) for value in scans]]


def _stacked(value: Value, trips: Size, *, sees_scalars: bool = True) -> Tensor:
    if not isinstance(value, Tensor):
        raise ShapeError("a scan output must be a tensor")
    # After no trips the runtime makes up a shape from whatever its own inference found.
    if value.dims is None or ((value.dims or not sees_scalars) and not nonzero(trips)):
        return Tensor(value.dtype, None)
    return Tensor(value.dtype, (trips, *value.dims))


@rule("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_output_axes: Ints = (),
    outputs: int,
) -> Outputs:
    check_outputs(outputs, body)
    if not 0 < num_scan_inputs <= len(inputs):
        raise ShapeError(f"num_scan_inputs is {num_scan_inputs}, but it has {len(inputs)} inputs")
    states, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    if outputs < len(states):
        raise Malformed(f"it has {outputs} outputs for {len(states)} states")
    for axes, count in (scan_input_axes, len(scanned)), (scan_output_axes, outputs - len(states)):
        if axes and len(axes) != count:
            raise Malformed(f"it has {len(axes)} axes for {count} scanned values")
    length: Size | None = None
    slices = []
    for x, axis in zip(scanned, scan_input_axes or (0,) * len(scanned), strict=True):
        if x.dims is not None:
            size = x.shape[axis_index(axis, x.rank)]
            length = size if length is None else same(length, size, "the lengths of the scanned inputs")
        slices.append(Tensor(x.dtype, None if x.dims is None else reduced(x.shape, [axis], keep=False)))
    length = unknown(scanned[0]) if length is None else length

    def one_trip(trip: Dim, carried: list[Value], context: Context) -> tuple[Interpreter, Sequence[Value]]:
        scope = body.run([*carried, *slices], context)
        return scope, scope.outputs[: len(states)]

    invariant = fixed_point(body, states, one_trip, length)
    body.keep(invariant.scope, when=when_all(truth(at_least(length, 1))))
    results = invariant.scope.outputs[len(states) :]
    scans = [_stacked(invariant.outside(value), length) for value in results]
    axes = scan_output_axes or (0,) * len(scans)
    return [*invariant.after(length), *[_moved(x, axis) for x, axis in zip(scans, axes, strict=True)]]


def _moved(x: Tensor, axis: int) -> Tensor:
    """The first axis moved to `axis`."""
    if x.dims is None:
        return x
    dims = list(x.dims[1:])
    dims.insert(axis_index(axis, x.rank), x.dims[0])
    return Tensor(x.dtype, tuple(dims))


@rule("Scan", since=8)
def scan_batches(
    lengths: Tensor | None = None, *inputs: Tensor, body: Body, num_scan_inputs: int, outputs: int
) -> Outputs:
    """Opset 8 scans each row of a batch by itself, and pads the results to the full length."""
    batch = next((x.shape[0] for x in inputs if x.dims), None)
    rows = [Tensor(x.dtype, x.dims and x.dims[1:]) for x in inputs]
    results = scan(*rows, body=body, num_scan_inputs=num_scan_inputs, outputs=outputs)
    return [Tensor(x.dtype, None if x.dims is None else (batch, *x.dims)) for x in results if isinstance(x, Tensor)]


@rule("SequenceMap")
def sequence_map(first: Value, *others: Value, body: Body, outputs: int) -> Outputs:
    check_outputs(outputs, body)
    context = body.fork()
    mark = len(context.symbols.origins)
    scope = body.run([x.element if isinstance(x, Seq) else x for x in (first, *others)], context)
    body.keep(scope)
    is_local = born_since(context, mark)
    length = first.length if isinstance(first, Seq) else None
    for other in others:
        if isinstance(other, Seq) and length is not None and other.length is not None:
            runtime_requires_any(at_least(other.length, length))  # it ignores the items that are left over
    items = [body.exported(without_content(value), is_local, (first, *others)) for value in scope.outputs]
    return [Seq(item, length) for item in items]
