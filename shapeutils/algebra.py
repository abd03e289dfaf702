"""Pure functions on partly known shapes.

A shape is None, for an unknown rank, or a sequence of dims. An integer >= 0 is a known dim. None, a negative
integer, a string and a `Dim` are unknown; a `Dim` and a string that is no placeholder carry a name.
A symbolic dim of onnx-ir stands for its text, or for None. A `torch.SymInt` and a SymPy expression stand for a `Dim`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Set
from enum import Enum
from typing import Any, Final, Protocol, SupportsIndex, TypeAlias

from shapeutils.errors import ShapeError
from shapeutils.symbolic import Dim, Size, is_placeholder, symbol, to_size
from shapeutils.symbolic.errors import Unreadable


class _IrDim(Protocol):
    """An `onnx_ir.SymbolicDim`, for type checkers that do not have the package."""

    @property
    def value(self) -> str | None: ...


class _ShapeProto(Protocol):
    """A `TensorShapeProto` of ONNX or TensorFlow."""

    @property
    def dim(self) -> Any: ...


class _DimProto(Protocol):
    @property
    def dim_param(self) -> str: ...


class Nameless(Enum):
    """The default of `unknown=` where a result may hold the caller's own nameless dims, which then stay."""

    AS_GIVEN = "as given"


PartialDim: TypeAlias = int | str | Dim | None
ShapeLike: TypeAlias = Iterable[SupportsIndex | str | Dim | _IrDim | _DimProto | None] | _ShapeProto | None

UNKNOWN = -1
_AS_GIVEN: Final = Nameless.AS_GIVEN  # quicker to read than an enum's member
_PLAIN = frozenset({int, str, Dim, type(None)})


def as_shape(x: ShapeLike) -> list[Size | None] | None:
    """Any framework's shape as a list of integers, `Dim`s and None, or None for an unknown rank.

    A symbolic size stays symbolic. A string is a name, never a formula.

    Every pure function takes these same shapes, returns new lists, and loads neither onnx nor numpy.

    A shape is `None` (unknown rank) or a sequence of dims: a list, a tuple, an integer ndarray, a `TensorShapeProto` or
    its `dim`, a `tf.TensorShape`, a `torch.Size` or an onnx-ir `Shape`. A `tf.Dimension` and a dim of ONNX or onnx-ir
    count as their number or their text. A `TensorShapeProto` with no dims is a scalar's, so test `HasField("shape")`
    before you pass one.

    - An integer of 0 or more is a known dim, and so is one of numpy's.
    - A `Dim`, a `torch.SymInt`, a SymPy expression or a string such as `"batch"` is unknown, and has a name. `"N"` is
      the same dim as `parse_dim("N")`, but `"N + 1"` is not `parse_dim("N + 1")`.
    - None and a negative integer are unknown and nameless. So are the placeholders `""`, `"?"`, `"*"`, `"None"`,
      `"unk"`, `"unknown"` and `"-1"`, in any letter case.
    - Anything else, such as a float or a bool, raises `ShapeError`.

    A `torch.SymInt` becomes a `Dim` with PyTorch's names, such as `2*s0 + 1`. One that no formula says, such as
    `2**s0`, becomes one name. Its example value is never read, so your exported program gets no guard and stays
    dynamic. The same holds in `set_input`, `inputs=`, `sizes=`, `TensorType`, `infer_node`, `evaluate`, a custom rule
    and arithmetic on a `Dim`. A function that needs a number, such as `make_inputs`, raises `ShapeError` for it.

    Examples:
        >>> as_shape(("batch", -1, 3))
        [batch, None, 3]
    """
    dims = read_shape(x)
    return None if dims is None else [*map(as_dim, dims)]


def as_dim(dim: object) -> Size | None:
    """One dim of `as_shape`."""
    plain: Any = dim if type(dim) in _PLAIN else _read_dim(dim, None)
    if type(plain) is str:
        return None if is_placeholder(plain) else symbol(plain)
    return None if type(plain) is int and plain < 0 else plain


def merge_shapes(
    a: ShapeLike, b: ShapeLike, *, unknown: PartialDim | Nameless = Nameless.AS_GIVEN
) -> list[PartialDim] | None:
    """The most that two descriptions of one tensor say together. Raises `ShapeError` if they conflict.

    An integer beats a name, and a name a nameless dim; on a tie, `b` stands. A nameless dim stays as it was given,
    unless `unknown` says what stands for it.

    Read a shape as the set of concrete shapes that it allows: merge is the intersection, and join is the least shape
    that covers the union. Both are commutative, associative and idempotent, up to which name is kept. Each axis is
    taken alone, so `["N", "N"]` merges with `[2, 3]`; `analyze` is what tracks names across axes.

    Examples:
        >>> merge_shapes([1, None, 3], (-1, 2, "unk"))
        [1, 2, 3]
    """
    if unknown is not _AS_GIVEN:
        dims = merge_shapes(a, b)
        return dims and [unknown if _key(dim) == UNKNOWN else dim for dim in dims]
    if a is None:
        return None if b is None else read_shape(b)
    # Converters call this for every tensor, so lists and tuples are read in the pass that merges them.
    first: Any = a if type(a) is list or type(a) is tuple else read_shape(a)
    second: Any = b if type(b) is list or type(b) is tuple else read_shape(b)
    if first is None or second is None:
        return read_shape(first if second is None else second)
    if len(first) != len(second):
        raise ShapeError(f"shapes {first} and {second} conflict: their ranks are {len(first)} and {len(second)}")
    merged: list[PartialDim] = []
    for x, y in zip(first, second):
        if type(x) not in _PLAIN or type(y) not in _PLAIN:
            x, y = _read_dim(x, first), _read_dim(y, second)
        if x is y or x is None:
            merged.append(y)
        elif type(x) is not int:
            merged.append(x if (y < 0 if type(y) is int else not _is_named(y)) and _is_named(x) else y)
        elif x < 0 or type(y) is not int or y < 0 or x == y:
            merged.append(y if x < 0 else x)
        else:
            raise ShapeError(f"shapes {first} and {second} conflict: axis {len(merged)} is {x} and {y}")
    return merged


def join_shapes(a: ShapeLike, b: ShapeLike, *, unknown: PartialDim = UNKNOWN) -> list[PartialDim] | None:
    """What holds of a tensor that has one shape or the other: `unknown` where dims may differ, None if ranks may.

    Examples:
        >>> join_shapes(["N", 2], ["N", 12]), join_shapes([8, 2], [8, 12], unknown=None)
        (['N', -1], [8, None])
    """
    first, second = read_shape(a), read_shape(b)
    if first is None or second is None or len(first) != len(second):
        return None
    return [y if _key(x) == _key(y) != UNKNOWN else unknown for x, y in zip(first, second)]


def are_shapes_compatible(src: ShapeLike, dest: ShapeLike) -> bool:
    """Whether the shapes can merge.

    Examples:
        >>> are_shapes_compatible([3, -1], [None, 4]), are_shapes_compatible([3], [4])
        (True, False)
    """
    first, second = read_shape(src), read_shape(dest)
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(x == y for x, y in zip(first, second) if _is_known(x) and _is_known(y))


def are_shapes_equal(src: ShapeLike, dest: ShapeLike) -> bool:
    """Whether the shapes have the same rank and dims. All nameless unknown dims are equal.

    Examples:
        >>> are_shapes_equal([3, -1], [3, None]), are_shapes_equal(None, [])
        (True, False)
    """
    first, second = read_shape(src), read_shape(dest)
    if first is None or second is None:
        return first is second
    return list(map(_key, first)) == list(map(_key, second))


def create_vague_shape_like(shape: ShapeLike, *, unknown: PartialDim = UNKNOWN) -> list[PartialDim] | None:
    """A shape of the same rank with `unknown` for every dim.

    An unknown rank stays None.

    Examples:
        >>> create_vague_shape_like([3, 4])
        [-1, -1]
    """
    dims = read_shape(shape)
    return None if dims is None else [unknown] * len(dims)


def broadcast_shapes(*shapes: ShapeLike, unknown: PartialDim = UNKNOWN) -> list[PartialDim] | None:
    """NumPy broadcasting over partly known shapes. Raises `ShapeError` if no sizes could make it succeed.

    Two different unknown dims give a nameless one, since either may be 1.

    Examples:
        >>> broadcast_shapes(["N", 1, "A"], [3, "B"])
        ['N', 3, -1]
    """
    ranked = [dims for dims in map(read_shape, shapes) if dims is not None]
    result: list[PartialDim] = []
    for axis in range(-max(map(len, ranked), default=0), 0):
        dims = {_key(dims[axis]): dims[axis] for dims in ranked if len(dims) >= -axis}
        dims.pop(1, None)
        known = [dim for dim in dims.values() if _is_known(dim)]
        if len(known) > 1:
            listed = " and ".join(map(str, ranked))
            raise ShapeError(f"shapes {listed} do not broadcast: axis {axis} is {known[0]} and {known[1]}")
        # Of two different unknowns either may be 1, so neither names the result.
        candidates = known or list(dims.values()) or [1]
        result.append(candidates[0] if len(candidates) == 1 and _key(candidates[0]) != UNKNOWN else unknown)
    return result if len(ranked) == len(shapes) else None


def read_shape(shape: Any) -> list[PartialDim] | None:
    """A shape as a new list whose integers are plain ints."""
    if type(shape) is not list and type(shape) is not tuple:
        if (
            shape is None or getattr(shape, "rank", 0) is None or getattr(shape, "unknown_rank", 0) is True
        ):  # TensorFlow
            return None
        shape = _items(shape)
    for dim in shape:
        if type(dim) not in _PLAIN:
            return [_read_dim(dim, shape) for dim in shape]
    return list(shape)


def _items(shape: Any) -> list[object]:
    if _message_name(shape) == "TensorShapeProto":
        return list(shape.dim)
    if not isinstance(shape, str | bytes | Mapping | Set):
        try:
            return list(shape.as_list() if hasattr(shape, "as_list") else shape)
        except TypeError:
            pass
    raise Unreadable(f"a shape is None or a sequence of dims, not {shape!r}")


def _read_dim(dim: Any, shape: object) -> PartialDim:
    if dim is None or isinstance(dim, Dim):
        return dim
    if isinstance(dim, str):
        return str(dim)
    if not isinstance(dim, bool):
        try:
            return to_size(dim)
        except Unreadable:  # a SymPy expression that no formula says
            return None
        except TypeError:
            pass
    if (message := _message_name(dim)) == "Dimension":  # ONNX's
        return dim.dim_value if dim.HasField("dim_value") else _read_dim(dim.dim_param or None, shape)
    if message == "Dim":  # TensorFlow's, whose name is a label that ties no sizes together
        return int(dim.size)
    # Whoever has such a dim has imported its package.
    for module, name in ("onnx_ir", "SymbolicDim"), ("tensorflow.python.framework.tensor_shape", "Dimension"):
        wrapper: Any = getattr(sys.modules.get(module), name, ())
        if isinstance(dim, wrapper):
            return _read_dim(dim.value, shape)
    where = "" if shape is None else f" as in {shape}"
    raise Unreadable(f"a dim is an integer, None, a string or a Dim, not {dim!r}{where}")


def _message_name(given: object) -> str | None:
    """The name of a protobuf message's type."""
    return getattr(getattr(given, "DESCRIPTOR", None), "name", None)


def _is_known(dim: PartialDim) -> bool:
    return type(dim) is int and dim >= 0


def _is_named(dim: PartialDim) -> bool:
    return not is_placeholder(dim) if type(dim) is str else dim is not None and type(dim) is not int


def _key(dim: PartialDim) -> int | str | Dim:
    """Equal for two dims if they are one size, or both nameless. A string is a name, never a formula."""
    if isinstance(dim, Dim):
        return dim.name or dim
    return dim if dim is not None and (_is_known(dim) or _is_named(dim)) else UNKNOWN
