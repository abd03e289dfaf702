"""Operators that reduce or accumulate along axes."""

from collections.abc import Callable

from shapeutils.context import Shape, high, low, require_any, runtime_requires_any, unknown
from shapeutils.engine.rules import Output
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import reduced
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.operands import require_choice, require_vector
from shapeutils.symbolic import at_least, equal
from shapeutils.values import arithmetic
from shapeutils.values.folding import Operation, reduced_by, running_sums
from shapeutils.values.model import Tensor


def _reduction(operation: Operation | None) -> Callable[..., Output]:
    def apply(x: Tensor, axes: Tensor | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Output:
        require_vector(axes, "axes")
        if x.dims == ():  # the runtime reduces a scalar without a look at the axes
            return () if operation is None else reduced_by(operation, x, (), keep=False)
        chosen = () if axes is None else axes.ints
        if chosen is None:
            return _over_unknown_axes(x, axes, keepdims == 1)
        if not chosen and noop_with_empty_axes == 1:
            return x.dims
        if not chosen and keepdims != 1 and x.dims is None:
            return ()
        chosen = chosen or tuple(range(x.rank))
        if operation is None:
            return reduced(x.shape, chosen, keepdims == 1)
        return reduced_by(operation, x, chosen, keepdims == 1)

    return apply


def _over_unknown_axes(x: Tensor, axes: Tensor | None, keepdims: bool) -> Shape | None:
    if keepdims:
        return tuple([1 if dim == 1 else unknown(axes, int(low(dim) > 0), max(high(dim), 1)) for dim in x.shape])
    # The runtime lets an axis be named twice, so only a single one is sure to go.
    return tuple([unknown(axes) for _ in range(x.rank - 1)]) if axes and len(axes.as_sizes()) == 1 else None


for _op, _function in {
    "ReduceMax": arithmetic.larger,
    "ReduceMin": arithmetic.smaller,
    "ReduceProd": arithmetic.multiply,
    "ReduceSum": arithmetic.add,
    **dict.fromkeys(["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare"]),
}.items():
    rule(_op)(_reduction(_function))


@rule("ArgMax", "ArgMin")
def arg_extreme(x: Tensor, *, axis: int = 0, keepdims: int = 1) -> Shape:
    if not x.shape:  # the runtime takes any axis for a scalar
        return ()
    shape = reduced(x.shape, [axis], keepdims == 1)
    runtime_requires_any(at_least(x.shape[axis], 1), *[equal(dim, 0) for dim in shape])
    return shape


@rule("CumSum")
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Output:
    require_choice("exclusive", exclusive, 0, 1)
    require_choice("reverse", reverse, 0, 1)
    along = _accumulated_axis(x, axis)
    return x.dims if along is None else running_sums(x, along, exclusive=exclusive == 1, reverse=reverse == 1)


def _accumulated_axis(x: Tensor, axis: Tensor) -> int | None:
    """None if it is not known. The runtime does not look at the axis of an empty input."""
    if not x.shape:
        raise ShapeError("it cannot accumulate along a scalar")
    empty = [equal(dim, 0) for dim in x.shape]
    if axis.dims:
        is_single = equal(count(axis.shape) if axis.rank == 1 else 0, 1)
        require_any(is_single, *empty, failure=f"its axis must be a scalar, but has the shape {list(axis.shape)}")
    if not axis.ints:
        return 0 if x.rank == 1 else None
    if not -x.rank <= axis.ints[0] < x.rank:
        require_any(*empty, failure=f"axis {axis.ints[0]} is out of range for rank {x.rank}")
        return None
    return axis.ints[0]


@rule("CumProd")
def cumulative_product(x: Tensor, axis: Tensor) -> Output:
    _accumulated_axis(x, axis)
    return x.dims
