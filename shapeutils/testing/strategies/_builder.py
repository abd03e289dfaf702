"""The table of steps, and the random choices that a step makes: operands, sizes, axes and forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from random import Random
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from onnx import helper

from shapeutils.testing.strategies._graph import (
    MAX_ELEMENTS,
    RUNS,
    Extent,
    GraphDraft,
    Value,
    extent,
    in_run,
    signature,
)
from shapeutils.testing.strategies._probe import MICROSOFT, ML, Rejected

T = TypeVar("T")
Make: TypeAlias = Callable[["Builder", str], Value | list[Value]]
M = TypeVar("M", bound=Make)
ATTEMPTS = 4
DOMAINS = {"": "", "ml": ML, "ms": MICROSOFT}
_NOISE = np.random.default_rng(0).integers(0, 1 << 30, 2 * MAX_ELEMENTS)


class RecipeStep(NamedTuple):
    """One operator with its operands. A prefix gives the domain: `ml.Scaler`, `ms.FusedMatMul`."""

    op: str
    seed: int
    body: tuple[RecipeStep, ...] = ()


@dataclass(frozen=True)
class Entry:
    make: Make
    weight: int
    since: int
    until: int
    nests: bool


STEPS: dict[str, Entry] = {}


def step(ops: str, *, weight: int = 4, since: int = 7, until: int = 999, nests: bool = False) -> Callable[[M], M]:
    """Registers how to add any of `ops`, where `Name:13` needs opset 13. What the function returns joins the pool."""

    def register(make: M) -> M:
        for entry in ops.split():
            op, _, version = entry.partition(":")
            STEPS[op] = Entry(make, weight, int(version or since), until, nests)
        return make

    return register


class Wishes(NamedTuple):
    """What the caller asks of every model."""

    chain: tuple[str, ...] = ()
    rank: int | None = None
    dtype: str | None = None
    ambiguous: bool = True

    def are_met_by(self, inputs: Sequence[Value]) -> bool:
        """Whether one of these inputs has the rank and the dtype, if either is asked for."""
        tensors = [value for value in inputs if value.kind == "tensor"]
        return (self.rank is None and self.dtype is None) or any(
            self.rank in (None, value.rank) and self.dtype in (None, value.dtype.name) for value in tensors
        )


NO_WISHES = Wishes()


class Builder(GraphDraft):
    def __init__(self, opsets: dict[str, int], seed: int, from_sizes: bool = False, wishes: Wishes = NO_WISHES) -> None:
        super().__init__(opsets, wishes.ambiguous)
        self.wishes = wishes
        self.dtype: Any = wishes.dtype or "float32"
        """What a step gets where it asks for float32."""
        self.from_sizes = from_sizes
        """Whether targets, bounds and conditions are nearly always computed from sizes, where they may be constants."""
        self.seed = seed
        self.random = Random(seed)
        self.textbook = bool(wishes.chain) and self.chance(0.5)
        """Whether each operator has its usual form, and each weight is an initializer."""
        self.fixed_share = 1 if self.textbook else self.pick(1, 0.9, 0.9, 0.5) if wishes.chain else 0.25
        """Of the dims. A weight can be a constant only where the dims that it meets are fixed."""
        self.body: tuple[RecipeStep, ...] = ()
        """The steps that the current step may nest."""
        self.focus: Value | None = None
        """The operand that the next step must take."""
        self.in_loop = False
        self.max_depth = 0
        """Of a formula. It falls with the step's seed, so that a step gets plainer as it shrinks."""
        self._symbols: dict[str, Extent] = {}

    def take(self, step: RecipeStep, focus: Value | None = None) -> list[Value]:
        """Adds a step, or nothing if the opset lacks it or the runtime refuses every attempt."""
        entry = STEPS[step.op]
        self.evaluate()
        outer = self.random, self.body, self.max_depth
        self.max_depth = step.seed.bit_length() // 2
        self.random = Random(f"{self.seed} {step.op} {step.seed}")
        try:
            for _ in range(ATTEMPTS if entry.since <= self.opset <= entry.until else 0):
                self.body, self.focus, before = step.body, focus, len(self.live)
                try:
                    with self.attempt():
                        made = entry.make(self, step.op)
                        self.evaluate()
                        if 2 * len(self.live) < before and self.chance(0.8):
                            raise Rejected("too few runs are left")
                except Rejected:
                    continue
                results = made if isinstance(made, list) else [made]
                self.pool += self.shuffled(results)
                return results
            return []
        finally:
            self.random, self.body, self.max_depth = outer
            self.focus = None

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def pick(self, *options: T) -> T:
        return options[int(self.random.random() * len(options))]

    def between(self, low: int, high: int) -> int:
        return low + int(self.random.random() * (high - low + 1))

    def ints(self, length: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(length)]

    def maybe(self, option: T, probability: float = 0.5) -> T | None:
        return option if self.chance(probability) else None

    def flag(self) -> int | None:
        return self.pick(None, 0, 1, 1)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.random.sample(items, len(items))

    def axis(self, rank: int) -> int:
        return self.axes(rank, 1)[0] if rank else 0

    def axes(self, rank: int, length: int | None = None) -> list[int]:
        """Distinct axes in any order; some count from the end where the opset allows it."""
        chosen = self.shuffled(range(rank))[: self.between(1, rank) if length is None else length]
        return [axis - rank if self.opset >= 11 and self.chance(0.35) else axis for axis in chosen]

    def dim(self, least: int = 0) -> Extent:
        """A fixed size, a symbol's, or a new one: large in the first runs, and 0 or 1 in the last."""
        if self.chance(self.fixed_share):
            if self.wishes.chain:
                return max(least, self.pick(1, 2, 2, 3, 3, 4, 4, 5, 6))
            return max(least, self.pick(1, 1, 2, 2, 3, 3, 4, 5, 6) if self.chance(0.97) else 0)
        return self._open_dim(max(least, bool(self.wishes.chain)))

    def _open_dim(self, least: int) -> Extent:
        if self._symbols and self.chance(0.3):
            return np.maximum(self.pick(*self._symbols.values()), least)
        spans = (2, 7), (3, 9), (1, 5), (1, 2), (0, 2), (0, 1)
        return np.maximum([self.between(*span) for span in spans], least)

    def dims(self, rank: int, least: int = 0) -> list[Extent]:
        return [self.dim(least) for _ in range(rank)]

    def sometimes(self, size: Extent, other: Extent, probability: float = 0.3) -> Extent:
        """`other` in some runs and `size` in the rest."""
        return np.where([self.chance(probability) for _ in range(RUNS)], other, size)

    def near(self, size: Extent) -> Extent:
        """Now and then off in some runs, to find out whether the runtime insists on the size."""
        return self.sometimes(size, self.dim()) if self.chance(0.15) and not self.wishes.chain else size

    def broadcastable(self, shape: Sequence[Extent], *, both_ways: bool = True) -> list[Extent]:
        result = []
        for size in shape[self.pick(0, 0, self.between(0, len(shape))) :]:
            grown = np.where(size == 1, self.dim(), size) if both_ways else size
            result.append(self.pick(size, size, 1, grown, self.sometimes(grown, 1)))
        return self.dims(both_ways and len(result) == len(shape) < 4 and self.chance(0.2)) + result

    def array(self, shape: Sequence[int], dtype: Any, low: int, high: int) -> Any:
        """Whole numbers from `low` to `high`, or words."""
        if prod(shape) > MAX_ELEMENTS or min(shape, default=0) < 0:
            raise Rejected("no such operand")
        start = self.between(0, MAX_ELEMENTS)
        numbers = _NOISE[start : start + prod(shape)] % max(high - low + 1, 1) + low
        if np.dtype(dtype) == object:
            return np.array(["a", "b", "a b", "", "The c d"], object)[numbers % 5].reshape(shape)
        return (numbers % 2 if np.dtype(dtype) == bool else numbers).astype(dtype).reshape(shape)

    def input(self, shape: Sequence[Extent], dtype: Any = "float32", low: Extent = -1, high: Extent = 3) -> Value:
        dtype = self._in_place_of(dtype)
        runs = [self.array([in_run(s, i) for s in shape], dtype, in_run(low, i), in_run(high, i)) for i in range(RUNS)]
        value = self.tensor_value("x", runs)
        self.inputs[value.name] = value.info([self._declare(size) for size in shape])
        return value

    def _in_place_of(self, dtype: Any) -> Any:
        return self.dtype if isinstance(dtype, str) and dtype == "float32" else dtype

    def _declare(self, size: Extent) -> int | str | None:
        sizes = [in_run(size, index) for index in range(RUNS)]
        if len(set(sizes)) == 1:
            return sizes[0]
        same = [name for name, other in self._symbols.items() if other.tolist() == sizes]
        if same and self.chance(0.7):
            return self.pick(*same)
        if self.chance(0.05):
            return None
        name = f"n{len(self._symbols)}"
        self._symbols[name] = extent(sizes)
        return name

    def operand(self, shape: Sequence[Extent], dtype: Any = "float32", low: Extent = -1, high: Extent = 3) -> Value:
        """A weight or a new input of the given shape."""
        most, share = (1000, 1 if self.textbook else 0.7) if self.wishes.chain else (24, 0.5)
        if not any(map(np.ndim, (*shape, low, high))) and prod(shape) <= most and self.chance(share):
            sizes = [int(size) for size in shape]
            return self.constant(self.array(sizes, self._in_place_of(dtype), int(low), int(high)))
        return self.input(shape, dtype, low, high)

    def constant(self, contents: Any, dtype: Any = None) -> Value:
        array = np.asarray(contents, dtype)
        if self.opset < 9 or self.textbook or self.chance(0.8):
            return self.initializer(array)
        return self.constant_node(array)

    def constant_node(self, array: Any) -> Value:
        if self.opset >= 12 and array.dtype in ("int64", "float32") and array.ndim < 2 and array.size:
            form = ("value_int" if array.dtype == "int64" else "value_float") + "s" * array.ndim
            return self.append("Constant", "", [], 1, {form: array.tolist()})[0]
        return self.append("Constant", "", [], 1, {"value": array})[0]

    def recent(self, values: Sequence[Value]) -> Value:
        """Most often the last, so that steps form chains."""
        return values[-1] if self.chance(0.7) else self.pick(*values)

    def tensor(self, least: int = 0, most: int = 5, dtype: Any = None) -> Value:
        """An earlier numeric tensor whose rank is in range, or a new input."""
        focus, self.focus = self.focus, None
        tensors = [v for v in ([focus] if focus else self.pool) if v.kind == "tensor" and v.dtype != object]
        if least:  # some kernels abort on a rank that they do not expect
            tensors = [value for value in tensors if value.has_one_rank]
        fitting = [value for value in tensors if least <= value.rank <= most]
        if fitting and (focus or self.chance(0.92)):
            value = self.recent(fitting)
        elif tensors and tensors[-1].rank < least and (focus or self.chance(0.4)):
            axes = self.axes(least, least - tensors[-1].rank)
            value = self.add("Unsqueeze", tensors[-1], axes=axes)
        else:
            value = self._data_input(least, most, dtype)
            self.pool.append(value)
            if value.rank < least:
                value = self.add("Unsqueeze", value, axes=self.axes(least, least - value.rank))
        dtype = self._in_place_of(dtype)
        return self.cast(value, dtype) if dtype and value.dtype != dtype else value

    def _data_input(self, least: int, most: int, dtype: Any) -> Value:
        """It has the rank and the dtype that the caller wishes, or else those that the step needs."""
        rank = self.wishes.rank
        if rank is None:
            ranks = (2, 2, 3, 4) if self.textbook else (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4)
            rank = min(max(self.pick(*ranks), least), most)
        elif rank > most:
            raise Rejected("the rank is too high")
        shape = self.dims(rank)
        if self.wishes.chain and rank > 1 and self.chance(0.7):
            # As in real models, the batch is open, and often the axes between the channels and the features.
            for axis in [0, *range(1 if rank == 3 else 2, rank - (rank == 3))][: self.pick(1, 1, rank)]:
                shape[axis] = self._open_dim(1)
        dtypes = ["float32"] * 3 + ["int64"] * (not self.textbook)
        return self.input(shape, self.wishes.dtype or dtype or self.pick(*dtypes))

    def floats(self, least: int = 0, most: int = 5) -> Value:
        return self.tensor(least, most, "float32")

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def nonempty(self, value: Value, first_axis: int = 0, by: int = 1) -> Value:
        """Pads the axes from `first_axis` on, for a kernel that an empty operand kills, whatever the feeds are."""
        if self.wishes.chain and by == 1 and not self.in_loop and all(array.size for array in value.runs):
            return value  # a Pad would break the chain, and the runs that build it are not empty
        ends = [by * (axis >= first_axis) for axis in range(value.rank)]
        return self.add("Pad", value, pads=[0] * value.rank + ends) if any(ends) else value

    def has(self, op: str, argument: str) -> bool:
        attributes, inputs = signature(op, self.opset)
        return argument in attributes or argument in inputs

    def add(self, op: str, /, *inputs: Any, **arguments: Any) -> Value:
        return self.add_many(op, 1, *inputs, **arguments)[0]

    def add_many(self, op: str, outputs: int, /, *inputs: Any, **arguments: Any) -> list[Value]:
        """A named argument becomes an attribute or an input, as the opset has it, and is dropped if it has neither."""
        prefix, _, op = op.rpartition(".")
        domain = DOMAINS[prefix]
        known, formals = (frozenset(arguments), []) if prefix == "ms" else signature(op, self.opsets[domain], domain)
        operands = [*inputs, *(arguments.get(name) for name in formals[len(inputs) :])]
        attributes = {name: _fixed(given) for name, given in arguments.items() if name in known and given is not None}
        return self.append(op, domain, [self._as_input(given) for given in operands], outputs, attributes)

    def _as_input(self, given: Any) -> Value | None:
        if given is None or isinstance(given, Value):
            return given
        if isinstance(given, list) and any(isinstance(item, Value) for item in given):
            parts = [item if isinstance(item, Value) else [item] for item in given]
            return given[0] if len(given) == 1 else self.add("Concat", *parts, axis=0)
        if isinstance(given, np.ndarray | np.generic):
            return self.constant(given)
        array = np.asarray(given)
        return self.constant(array, "float32" if array.size and array.dtype.kind == "f" else "int64")


def _fixed(given: Any) -> Any:
    """An attribute cannot be computed, so it takes what the first run gave."""
    if isinstance(given, list):
        return [_fixed(item) for item in given]
    return given.runs[0].item() if isinstance(given, Value) else given
