"""Making up inputs that a model accepts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from onnx import ModelProto
from typing_extensions import Unpack

from shapeutils.analysis.analysis import Analysis
from shapeutils.checking.inputs import FREE_SIZE, Array, Filler, InputGenerator
from shapeutils.checking.ranks import KernelRanks
from shapeutils.onnx.dtypes import to_numpy_dtype
from shapeutils.onnx.inference import prepare
from shapeutils.onnx.io.files import ModelSource, load_model
from shapeutils.onnx.runtime.graphs import types_by_graph
from shapeutils.onnx.runtime.uses import Uses
from shapeutils.onnx.runtime.values import observe_inputs
from shapeutils.options import OptionsExceptSizes
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType, dtype_name

_PARAMETERS = 8  # a vector no longer than this may be scales, steps or counts
_WIDE = (DType.INT32, DType.INT64, DType.UINT32, DType.UINT64)
_SCALES = (("Resize", 1), ("Resize", 2), ("Upsample", 1))
_FRACTIONS = (
    *(("NonMaxSuppression", 3), ("NonMaxSuppression", 4), ("Bernoulli", 0)),
    *(("Dropout", 1), ("BiasDropout", 3), ("BitmaskDropout", 1), ("BitmaskBiasDropout", 3)),
)
"""The operators and positions of the thresholds, rates and probabilities, which lie between 0 and 1."""


def make_inputs(
    model: ModelSource, sizes: Mapping[str, int] | None = None, *, seed: int = 0, **options: Unpack[OptionsExceptSizes]
) -> dict[str, Any]:
    """Feeds for every input without a default. `sizes` fixes some symbols, and `options` go to `analyze`.

    The other sizes are small, differ from each other and meet the model's requirements. Indices are in range.

    Sizes that `sizes` leaves open meet the model's requirements and the given facts. As far as those allow, they also
    meet the assumptions, leave no value empty, are small, are at least 2 and differ from each other. Where a single
    boolean or integer input chooses a branch, they meet what that branch demands; where other data choose, what all
    branches do, if that can be. An integer or boolean input whose length nothing else has is taken for a mask, and made
    as long as a sum that the model forms (`total == past + seq`). A cache that may also be preallocated, as
    GroupQueryAttention's, holds just the past at even seeds.

    The search covers sizes up to 4,096, those near a larger number that a requirement mentions, and those that solve an
    equation, such as a last factor. If it finds none, the `ShapeError` lists the requirements; fix some sizes yourself.

    Each kind of input gets these contents, unless `values=` gives others:

    - Indices of a Gather, a Scatter, an embedding or a loss: Random indices in range.
    - Other int32 and int64 tensors: Ones, which serve as a mask or as lengths; a single element is 1 or 2, or 0 to 3 if
      an Equal tests it.
    - Narrower integers: Random values from 0 up.
    - Thresholds of NonMaxSuppression, dropout rates, Bernoulli's probabilities: Values between 0.25 and 0.75.
    - Other floats: Normal values, whose mean changes sign with the seed; a single element, Resize's scales and, at even
      seeds, a vector of up to 8 lie between 1 and 2.
    - A single boolean, or an optional that the model tests: Both settings in two consecutive seeds.
    - Strings, categories and map keys: The vocabulary of the node that reads them, or else numerals.
    - A sequence, or a dim of its elements that has no name: A length of 3.
    - A tensor of unknown rank: Rank 2, or else one up to 8 that its readers accept, with dims of 3 where they allow it;
      choose another shape with `inputs=`.
    - An input with a default: Nothing, unless the default does not have the given sizes.

    A dtype that numpy lacks comes as an `ml_dtypes` array, which `cross_check` takes but `InferenceSession.run` does
    not; `bind` turns it into a feed. One set of inputs may take at most 1 GiB. Past that comes a `ShapeError`, before
    anything is allocated.

    Examples:
        >>> import onnx
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 17]>
        ...     relu (float[n, 3] x) => (float[?, ?] y) { y = Relu (x) }
        ... ''')
        >>> make_inputs(model, {"n": 5})["x"].shape
        (5, 3)
    """
    proto, folder = load_model(model)
    return InputMaker(proto, prepare(proto, folder, **options).run()).make(sizes, seed)


class InputMaker(InputGenerator):
    """Makes feeds for one model."""

    kernel_ranks: ClassVar[KernelRanks] = {
        **{
            (op, 0): range(3, 9)
            for op in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "InstanceNormalization")
        },
        ("LRN", 0): (4,),
        **dict.fromkeys([("If", 0), ("Loop", 0), ("Loop", 1)], (0,)),
    }

    def __init__(self, model: ModelProto, analysis: Analysis) -> None:
        defaults = observe_inputs(model, analysis.inputs, {})
        super().__init__(analysis, analysis.inputs.keys() - analysis.defaults, defaults)
        self._uses = Uses(model, types_by_graph(self.analysis))

    def filler(self, sizes: Mapping[str, int], seed: int) -> Filler:
        return _Filler(self._uses, sizes, seed)

    def settings(self, switch: str) -> list[Array]:
        """The values that tell a switch's cases apart: for an integer, also those around what it is compared with."""
        analysis, numbers = self.analysis, [1, 0]
        dtype, shape = to_numpy_dtype(analysis.dtype(switch)), (1,) * len(analysis.shape(switch) or ())
        if dtype.kind in "iu":
            others = [analysis.contents(name) or () for name in self._uses.compared_with(switch) if name in analysis]
            near = [int(x) + step for xs in others for x in xs if isinstance(x, int) for step in (0, 1, -1)]
            numbers = [n for n in (2, *near, *numbers) if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max]
        return [np.full(shape, number).astype(dtype) for number in dict.fromkeys(numbers)]


class _Filler(Filler):
    def __init__(self, uses: Uses, sizes: Mapping[str, int], seed: int) -> None:
        super().__init__(sizes, seed)
        self._uses = uses
        self._switches = 0

    def numpy_dtype(self, dtype: int) -> np.dtype[Any]:
        return to_numpy_dtype(dtype)

    def value(self, name: str, type_: ValueType) -> Any:
        match type_:
            case OptionalType(element):
                may_be_absent = self._uses.is_read_by(name, "OptionalHasElement")
                return None if may_be_absent and not self._switch() else self.value(name, element)
            case SequenceType(element, length):
                return [self.value(name, element) for _ in range(self.size(length))]
            case MapType(key, value):
                keys = self._uses.vocabulary(name) or [str(n) if key == DType.STRING else n for n in range(FREE_SIZE)]
                if isinstance(value, TensorType) and math.prod(self.shape(value, rank=0)) == 1:
                    return dict(zip(keys, self.tensor(name, value.dtype, (len(keys),)).tolist()))
                return {key: self.value(name, value) for key in keys}
        return super().value(name, type_)

    def tensor(self, name: str, dtype: int, shape: tuple[int, ...]) -> Array:
        array = super().tensor(name, dtype, shape)
        if not self.varied or dtype not in _WIDE or array.size < 2 or not np.all(array == 1):
            return array
        if self._uses.index_limit(name, self.sizes) is not None:
            return array
        if self._uses.is_cast(name):  # a mask, which pads each row at its end
            lengths = self.random.integers(1, shape[-1] + 1, (*shape[:-1], 1))
            return (np.arange(shape[-1]) < lengths).astype(array.dtype)
        signs = self.random.choice((-1, 1), shape) if array.dtype.kind == "i" and self.seed % 2 else 1
        varied: Array = (signs * self.random.integers(1, _PARAMETERS, shape)).astype(array.dtype)
        return varied

    def _switch(self) -> bool:
        """Any two switches in a row take all four pairs of settings in four seeds."""
        self._switches += 1
        return (self.seed + (self.seed // 2) * (self._switches - 1)) % 2 == 0

    def elements(self, name: str, dtype: int, count: int, rank: int) -> Array:
        random, kind = self.random, dtype_name(dtype)
        if dtype == DType.BOOL:
            if count == 1:
                return np.array([self._switch()])
            return random.random(count) < (0.7 if self.seed % 2 else 1)
        if (words := self._uses.vocabulary(name)) and isinstance(words[0], str) == (dtype == DType.STRING):
            return random.choice(np.array(words, object), count)
        if dtype == DType.STRING:  # numerals are words, and can be cast as well
            return np.array([str(number) for number in random.integers(10, 100, count)], object)
        if (limit := self._uses.index_limit(name, self.sizes)) is not None:
            return random.integers(0, min(limit, _largest_index(kind) + 1), count)
        if "int" in kind:
            if count == 1 and self._uses.is_read_by(name, "Equal"):  # it may select a case
                return np.array([self.seed % 4])
            if count == 1:  # a count of trips or a k; every size is at least as large if it can be
                return np.array([min(2 - self.seed % 2, _largest_index(kind))])
            # Ones are safe as a mask, as lengths, as repeats and as a shape. Narrow integers are quantised data.
            return np.ones(count) if dtype in _WIDE else random.integers(0, _largest_index(kind) + 1, count)
        if self._is_one_of(name, _FRACTIONS):
            return random.uniform(0.25, 0.75, count)
        is_short = rank == 1 and count <= _PARAMETERS
        if count == 1 or (is_short and self.seed % 2 == 0) or self._is_one_of(name, _SCALES):
            return random.uniform(1, 2, count)
        # The mean changes its sign from seed to seed, for branches that test a sum.
        values = random.normal(-0.5 if self.seed % 2 else 0.5, 1, count)
        return np.abs(values) if dtype == DType.FLOAT8E8M0 else values

    def _is_one_of(self, name: str, uses: Iterable[tuple[str, int]]) -> bool:
        return any(self._uses.is_read_by(name, *use) for use in uses)


def _largest_index(kind: str) -> int:
    """A number that the dtype holds exactly, as it does all below."""
    if "int" in kind:
        return int(2 ** (int(kind.partition("int")[2]) - 1) - 1)
    return 2**24 if kind in ("float32", "float64") else 2
