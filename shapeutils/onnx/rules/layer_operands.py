"""What a layer demands of its further inputs: weights, biases, scales, masks and states.

An input that is absent, or whose rank is unknown, meets every demand.
"""

from shapeutils.context import PartialShape, Shape, require, require_any, runtime_requires_any, same
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import count, divide_exactly
from shapeutils.symbolic import Size, at_least, equal
from shapeutils.values.model import Tensor


def dims_of(x: Tensor | None) -> Shape | None:
    return None if x is None or x.dims is None else x.shape


def has_rank(x: Tensor | None, rank: int) -> bool:
    return x is not None and x.dims is not None and len(x.dims) == rank


def expect(x: Tensor | None, shape: PartialShape, what: str) -> None:
    """Learns that an input has this shape, in which None stands for any size."""
    if x is None or x.dims is None or x.dims == shape:
        return
    if len(x.dims) != len(shape):
        raise ShapeError(f"{what} has rank {len(x.dims)}, not {len(shape)}")
    for axis, (dim, size) in enumerate(zip(x.shape, shape)):
        if size is not None and dim != size:
            require(equal(dim, size), f"{what} has {dim} on axis {axis}, not {size}")


def expect_unless_empty(x: Tensor | None, shape: Shape, what: str) -> None:
    """`expect`, for a kernel that returns an empty result of this shape before it looks."""
    if x is None or x.dims is None or x.dims == shape or 0 in shape:
        return
    empty = [equal(dim, 0) for dim in shape]
    if len(x.dims) != len(shape):
        require_any(*empty, failure=f"{what} has rank {len(x.dims)}, not {len(shape)}")
        return
    for axis, (dim, size) in enumerate(zip(x.shape, shape)):
        require_any(equal(dim, size), *empty, failure=f"{what} has {dim} on axis {axis}, not {size}")


def runtime_expects(x: Tensor | None, shape: PartialShape) -> None:
    """`expect`, for what the runtime demands and the spec does not: it is listed, but not learned."""
    if x is not None and has_rank(x, len(shape)):
        for dim, size in zip(x.shape, shape):
            if size is not None and dim != size:
                runtime_requires_any(equal(dim, size))


def first_dims(x: Tensor, rank: int) -> Shape:
    """`of_rank`, for a kernel that ignores further axes."""
    return x.shape[:rank] if len(x.dims or ()) > rank else x.of_rank(rank)


def expect_count(x: Tensor | None, size: Size, what: str) -> None:
    """Learns how many elements an input has, in whatever shape."""
    if x is not None and x.dims is not None:
        same(count(x.shape), size, f"the elements of {what} and their expected number")


def one_of(size: Size, options: Shape, what: str) -> None:
    if size not in options:
        failure = f"{what} is {size}, not {' or '.join(map(str, dict.fromkeys(options)))}"
        require_any(*[equal(size, option) for option in options], failure=failure)


def expect_per_channel(channels: Size, what: str, *inputs: Tensor | None) -> None:
    """Scales and zero points: a vector has one element, or one for each channel."""
    for x in inputs:
        if x is not None and has_rank(x, 1):
            one_of(x.shape[0], (channels, 1), f"the length of {what}")


def runtime_expects_scalars(*inputs: Tensor | None) -> None:
    """A vector must have one element."""
    for x in inputs:
        runtime_expects(x, (1,))


def runtime_expects_offsets(offsets: Tensor, tokens: Size) -> None:
    """The bounds of packed sequences: none is empty, and the last ends with the tokens."""
    if has_rank(offsets, 1):
        runtime_requires_any(at_least(tokens, offsets.shape[0] - 1))
    if offsets.ints:
        runtime_requires_any(equal(tokens, offsets.ints[-1]))


def expect_multiple(size: Size, divisor: Size, what: str) -> None:
    require(at_least(divisor, 1), f"{what}: {size} is no multiple of {divisor}")
    divide_exactly(size, divisor, what)


def head_size(width: Size, heads: int, what: str = "heads") -> Size:
    if heads < 1:
        raise ShapeError(f"it cannot have {heads} {what}")
    return divide_exactly(width, heads, f"the width of the {what}")
