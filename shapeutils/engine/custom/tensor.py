"""A tensor as a custom rule sees it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, prod
from numbers import Real
from typing import Any, SupportsIndex, TypeAlias

from shapeutils.algebra import as_dim
from shapeutils.context import PartialShape, Shape, unknown_element
from shapeutils.engine.custom.session import tool
from shapeutils.symbolic import Condition, Dim, Size, is_sympy, to_size
from shapeutils.types import DType, optional_dtype
from shapeutils.values import model
from shapeutils.values.arithmetic import INT_RANGES
from shapeutils.values.contents import small
from shapeutils.values.model import Element, Ratio, UnknownRank, to_type

Dims: TypeAlias = Iterable[Dim | SupportsIndex | str | None]
GivenElement: TypeAlias = Dim | SupportsIndex | float | Condition | None

MAX_UNKNOWN_ELEMENTS = 32
"""An integer input with more unknown elements than this holds data, not sizes, so they get no symbols."""


@dataclass(frozen=True, init=False, repr=False)
class Tensor:
    """An input of a rule, or an output with its dtype and perhaps its elements.

    Reading `shape`, `rank`, `sizes` or `floats` where they are not known ends the rule: the outputs get unknown ranks.
    """

    _value: model.Tensor
    _is_input: bool

    def __init__(self, dtype: object, shape: Dims | None, contents: Iterable[GivenElement] | None = None) -> None:
        """`contents` are flat and row-major, with None for an unknown element."""
        dims = None if shape is None else read_dims(shape)
        elements = None if contents is None else tuple(map(_read_element, contents))
        constant = small(dims)
        if elements is not None and constant is not None and len(elements) != prod(constant):
            raise ValueError(f"{len(elements)} elements do not fill the shape {list(constant)}")
        _fill(self, model.Tensor(read_dtype(dtype), dims, elements), is_input=False)

    @property
    def dtype(self) -> int:
        """The element type, which equals its `DType`. 0 if it is unknown."""
        return self._value.dtype

    @property
    def has_rank(self) -> bool:
        """Whether `shape` and `rank` are known."""
        return self._value.dims is not None

    @property
    def shape(self) -> Shape:
        """The dims, as a tuple of `int` and `Dim`. If the rank is unknown, the rule ends."""
        return self._value.shape

    @property
    def rank(self) -> int:
        """The number of dims. If it is unknown, the rule ends."""
        return self._value.rank

    @property
    def contents(self) -> tuple[int | float | bool | Dim | None, ...] | None:
        """The elements, flat and row-major, with None for an unknown one. None if they are not followed."""
        content = self._value.content
        return None if content is None else tuple([_shown(element, self.dtype) for element in content])

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, if all are constant integers."""
        return self._value.ints

    @property
    def sizes(self) -> Shape:
        """The elements of a small tensor of whole numbers. An unknown integer is a symbol, which may be negative.

        The rule ends if more than 32 integers are unknown.
        """
        known = self._known_elements()
        if any(isinstance(element, float) and not element.is_integer() for element in known):
            raise UnknownRank
        return tuple([element if isinstance(element, Dim) else int(element) for element in known])

    @property
    def floats(self) -> tuple[float, ...]:
        """The elements of a small constant."""
        known = self._known_elements()
        constants = tuple([float(element) for element in known if not isinstance(element, Dim)])
        if len(constants) < len(known):
            raise UnknownRank
        return constants

    def _known_elements(self) -> list[float | Dim]:
        contents = self.contents
        if contents is None or None in contents:
            raise UnknownRank
        return [element for element in contents if element is not None]

    def of_rank(self, rank: int) -> Shape:
        """The shape of an input that must have this rank. If its rank is not known, the dims are new symbols."""
        of_rank = self._value.of_rank
        return of_rank(rank) if self.has_rank else tool(of_rank)(rank)

    def reshaped(self, shape: Dims) -> Tensor:
        """An output with the same elements in this shape. Returning the input itself only says "the same type"."""
        return Tensor(self.dtype, shape, self.contents)

    def __repr__(self) -> str:
        return f"<Tensor {to_type(self._value)}>"


def _fill(tensor: Tensor, value: model.Tensor, *, is_input: bool) -> Tensor:
    vars(tensor).update(_value=value, _is_input=is_input)
    return tensor


def as_input(value: model.Tensor) -> Tensor:
    """The unknown elements of a small integer tensor get their symbols here, so that `sizes` need make up none."""
    shape = small(value.dims)
    if value.dtype in INT_RANGES and shape is not None and (value.content or prod(shape) <= MAX_UNKNOWN_ELEMENTS):
        bounds = (-inf, inf) if value.dtype == DType.INT64 else INT_RANGES[value.dtype]
        elements = value.content or (None,) * prod(shape)
        value = value._replace(content=tuple([unknown_element(value, *bounds) if e is None else e for e in elements]))
    return _fill(object.__new__(Tensor), value, is_input=True)


def as_output(tensor: Tensor) -> model.Tensor:
    value = tensor._value
    return model.Tensor(value.dtype, value.dims) if tensor._is_input else value


def read_dtype(dtype: object) -> int:
    if (number := optional_dtype(dtype)) < 0:
        raise TypeError(f"{dtype!r} is no ONNX element type")
    return number


def read_dims(shape: Any) -> PartialShape:
    if isinstance(shape, str | bytes | dict | set) or not isinstance(shape, Iterable):
        raise TypeError(f"a shape is a tuple of sizes, not {shape!r}")
    return tuple([as_dim(dim if dim is None or isinstance(dim, str) else read_size(dim)) for dim in shape])


def read_size(size: Any) -> Size:
    if isinstance(size, Dim):
        return size
    if isinstance(size, bool) or not (hasattr(size, "__index__") or is_sympy(size)):
        raise TypeError(f"a size is an integer or a Dim, not {size!r}")
    return to_size(size)


def _read_element(element: Any) -> Element:
    if element is None or isinstance(element, Dim | Condition):
        return element
    if hasattr(element, "__index__"):
        return to_size(element)
    if not isinstance(element, Real):
        raise TypeError(f"an element is a number, a Dim, a condition or None, not {element!r}")
    return float(element)


def _shown(element: Element, dtype: int) -> int | float | bool | Dim | None:
    if isinstance(element, Ratio):
        numerator, denominator = element.numerator, element.denominator
        if element.exact and isinstance(numerator, int) and isinstance(denominator, int):
            return numerator / denominator
        return numerator if element.exact and denominator == 1 else None
    if isinstance(element, Condition):
        return None
    return bool(element) if dtype == DType.BOOL and element is not None else element
