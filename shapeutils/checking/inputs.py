"""Making up the inputs of a run. A framework adds what its tensors hold, and its other kinds of value."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, TypeAlias

import numpy as np

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.elements import fixed_contents
from shapeutils.checking.observed import Observed, contradiction, evaluate, input_sizes, names_in
from shapeutils.checking.ranks import KernelRanks, ranked
from shapeutils.checking.report import sizes_text
from shapeutils.checking.sizes import checked_sizes, choose_sizes, natural
from shapeutils.checking.variants import switches, with_switches
from shapeutils.errors import ShapeError
from shapeutils.symbolic import Size, equal, symbol
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType

Array: TypeAlias = np.ndarray[Any, Any]

MAX_INPUT_BYTES = 2**30
"""The most memory that the generated inputs of one run may take."""
FREE_SIZE = 3
"""For a length or a dim that has no name."""

_FREE_RANK = 2  # for the tensors in a container
_OBJECT_BYTES = 128  # for a string, or an array's own header
_BLOCK = 2**16  # a larger tensor repeats its contents
_CASES = 4  # four consecutive seeds give two switches all their settings


def fixed_feeds(
    analysis: Analysis, numpy_dtype: Callable[[int], np.dtype[Any]], but: Container[str] = ()
) -> dict[str, Array]:
    """An array for each input that `values=` fixes."""
    feeds = {}
    for name, elements in fixed_contents(analysis).items():
        shape: Any = analysis.shape(name)
        if name not in but:
            feeds[name] = np.array(elements, numpy_dtype(analysis.dtype(name))).reshape(shape)
    return feeds


class Filler(ABC):
    """The contents of one run's inputs."""

    def __init__(self, sizes: Mapping[str, int], seed: int) -> None:
        self.sizes, self.seed = sizes, seed
        self.varied = False
        """Whether integers differ from each other, which shows more of the values but may fail the run."""
        self.random = np.random.default_rng(seed)

    @abstractmethod
    def numpy_dtype(self, dtype: int) -> np.dtype[Any]: ...

    @abstractmethod
    def elements(self, name: str, dtype: int, count: int, rank: int) -> Array:
        """A vector of elements for an input, of any dtype that can be cast to the input's."""

    def value(self, name: str, type_: ValueType) -> Any:
        if not isinstance(type_, TensorType):
            raise ShapeError(f"cannot make up the input {name!r}, which is {type_}: give feeds")
        return self.tensor(name, type_.dtype, self.shape(type_))

    def tensor(self, name: str, dtype: int, shape: tuple[int, ...]) -> Array:
        if not dtype:
            raise ShapeError(f"cannot make up the input {name!r}: the model does not declare its dtype")
        total = math.prod(shape)
        block = self.elements(name, dtype, min(total, _BLOCK), len(shape)).astype(self.numpy_dtype(dtype))
        try:
            return block.reshape(shape) if block.size == total else np.resize(block, shape)
        except ValueError as error:  # more axes than numpy has
            raise ShapeError(f"cannot make up the input {name!r}: {error}") from None

    def size(self, size: Size | None) -> int:
        value = FREE_SIZE if size is None else evaluate(size, self.sizes)
        if not isinstance(value, int) or value < 0:
            raise ShapeError(f"an input's size {size} is {value}{sizes_text(self.sizes)}")
        return value

    def shape(self, type_: TensorType, rank: int = _FREE_RANK) -> tuple[int, ...]:
        return tuple(map(self.size, (None,) * rank if type_.shape is None else type_.shape))

    def memory(self, type_: ValueType) -> int:
        """The bytes that a value will take."""
        match type_:
            case OptionalType(element):
                return self.memory(element)
            case SequenceType(element, length):
                return self.size(length) * (_OBJECT_BYTES + self.memory(element))
            case MapType(_, value):
                return FREE_SIZE * self.memory(value)
        item = _OBJECT_BYTES if type_.dtype in (0, DType.STRING) else self.numpy_dtype(type_.dtype).itemsize
        return item * math.prod(self.shape(type_))


class InputGenerator(ABC):
    """Makes feeds for the named inputs of one model, and for those that `values=` fixes.

    An input with one of the `defaults` is fed only at sizes that its default does not have.
    """

    kernel_ranks: ClassVar[KernelRanks] = {}

    def __init__(self, analysis: Analysis, names: Iterable[str], defaults: Mapping[str, Observed]) -> None:
        self._fixed, self._defaults = fixed_contents(analysis), defaults
        self._names = {*names, *self._fixed}
        types = {name: type_ for name, type_ in analysis.inputs.items() if name in self._names}
        unranked = [n for n, type_ in types.items() if isinstance(type_, TensorType) and type_.shape is None]
        self.analysis = ranked(analysis, unranked, self.kernel_ranks) if unranked else analysis
        """The analysis in which every generated tensor has a rank."""
        self.wishes = [
            (equal(symbol(dim), FREE_SIZE),) for name in unranked for dim in names_in(self.analysis.inputs[name])
        ]
        """An input of unknown rank was given dims, and each of those should be `FREE_SIZE`."""
        self.default_sizes = input_sizes(analysis.inputs, defaults)

    @abstractmethod
    def filler(self, sizes: Mapping[str, int], seed: int) -> Filler: ...

    def make(self, sizes: Mapping[str, int] | None, seed: int) -> dict[str, Any]:
        """Consecutive seeds steer the model into different branches."""
        seed = natural(seed, "the seed")
        chosen, settings = self._plan(self.default_sizes | checked_sizes(sizes, self.analysis), seed)
        return self.fill(chosen, settings, seed)

    @property
    def switches(self) -> list[str]:
        """The generated inputs that may choose a branch."""
        return [name for name in switches(self.analysis) if name in self._names]

    def fill(
        self, chosen: Mapping[str, int], settings: Mapping[str, Array], seed: int, *, varied: bool = False
    ) -> dict[str, Any]:
        """Feeds at sizes that are all chosen, with these values for some switches."""
        types = {
            name: type_
            for name, type_ in self.analysis.inputs.items()
            if name in self._names
            or (name in self._defaults and contradiction(type_, self._defaults[name], chosen, {}))
        }
        filler = self.filler(chosen, seed)
        filler.varied = varied
        needs = {name: filler.memory(type_) for name, type_ in types.items()}
        if sum(needs.values()) > MAX_INPUT_BYTES:
            largest = max(needs, key=needs.__getitem__)
            raise ShapeError(
                f"the inputs would take {sum(needs.values()):,} bytes, over the limit of {MAX_INPUT_BYTES:,} for "
                f"generated ones; the largest is {largest!r}, {types[largest]}{sizes_text(chosen)}"
            )
        made = {name: filler.value(name, type_) for name, type_ in types.items() if name not in self._fixed}
        made |= {**settings, **fixed_feeds(self.analysis, filler.numpy_dtype)}
        return {name: made[name] for name in types}

    def _plan(self, fixed: Mapping[str, int], seed: int) -> tuple[dict[str, int], dict[str, Array]]:
        """The sizes, and the settings of the switches if the sizes must suit the branches that those choose."""
        analysis = self.analysis
        names = self.switches if analysis.branch_requirements else []
        for case in range(seed, seed + _CASES) if names else ():
            filler = self.filler(fixed, case)
            settings = {name: filler.value(name, analysis.inputs[name]) for name in names}
            with suppress(ShapeError):  # these branches cannot run at the fixed sizes
                return choose_sizes(with_switches(analysis, settings), fixed, seed=seed, wishes=self.wishes), settings
        return choose_sizes(analysis, fixed, seed=seed, wishes=self.wishes), {}
