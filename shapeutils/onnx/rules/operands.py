"""What many operators demand of a small input, such as a list of axes, or of an attribute."""

from shapeutils.context import same
from shapeutils.errors import ShapeError
from shapeutils.geometry.reshape import count
from shapeutils.symbolic import Size
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import Tensor


def common_rank(*inputs: Tensor) -> int:
    """The rank of inputs that all have the same one, if any of them shows it."""
    return next((x for x in inputs if x.dims is not None), inputs[0]).rank


def require_vector(x: Tensor | None, what: str, length: Size | None = None) -> None:
    if x is None or x.dims is None:
        return
    if len(x.dims) != 1:
        raise ShapeError(f"its {what} must be a vector, but has rank {len(x.dims)}")
    if length is not None:
        same(x.shape[0], length, f"the length of its {what} and the one needed")


def require_single(x: Tensor | None, what: str, *, any_rank: bool = False) -> None:
    """Where the spec asks for a scalar, the runtime also takes a vector of one element, and at times any rank."""
    if x is None or not x.dims:
        return
    if len(x.dims) > 1 and not any_rank:
        raise ShapeError(f"its {what} must be a scalar, but has rank {len(x.dims)}")
    same(count(x.shape), 1, f"the number of elements in its {what} and 1")


def require_choice(name: str, value: int | str, *choices: int | str) -> None:
    if value not in choices:
        raise Malformed(f"its attribute {name!r} is {value!r}, not one of {', '.join(map(repr, choices))}")


def require_positive(name: str, value: int) -> None:
    if value < 1:
        raise Malformed(f"its attribute {name!r} is {value}, but must be positive")
