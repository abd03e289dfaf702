"""One call of a custom rule. All that the rule hands to the engine is checked here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from shapeutils.context import current, unknown
from shapeutils.engine.custom.session import Session
from shapeutils.engine.custom.tensor import Tensor, as_input, as_output, read_dims, read_dtype, read_size
from shapeutils.engine.rules import DtypeSource
from shapeutils.symbolic import Condition, Dim, Size
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType
from shapeutils.values import model
from shapeutils.values.arithmetic import INT_RANGES, convert, fit
from shapeutils.values.model import Element, Map, Opt, Seq, Value, map_sizes, sizes_in, to_type


class Call(Session):
    """A rule may speak of the sizes in its inputs and of those from `unknown`. Any other name is a new size."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._origins = current().symbols.origins
        self._older = len(self._origins)
        self._names = {name for x in inputs if isinstance(x, Value) for dim in sizes_in(x) for name in dim.names}
        self._made_up: dict[str, Size] = {}
        self._inputs = [as_input(x) if isinstance(x, model.Tensor) else _container_type(x) for x in inputs]

    def run(
        self, function: Callable[..., Any], attributes: Mapping[str, Any], dtypes: Sequence[DtypeSource]
    ) -> list[Value]:
        """What the rule says of a node's first outputs. `dtypes` has an entry for each output."""
        with self.activated():
            results = _per_output(function(*self._inputs, **attributes), len(dtypes))
        return [self._output(result, source) for result, source in zip(results, dtypes)]

    def size(self, given: object) -> Size:
        size = read_size(given)
        if isinstance(size, int) or size.names <= self._names:
            return size
        self._names.update(islice(reversed(self._origins), len(self._origins) - self._older))
        foreign = sorted(size.names - self._names)
        for name in foreign:
            if name not in self._made_up:
                self._made_up[name] = unknown(None)
        return size.evaluate({name: self._made_up[name] for name in foreign})

    def _output(self, result: object, source: DtypeSource) -> Value:
        like = [self._inputs[i] for i in (() if isinstance(source, int) else source) if i < len(self._inputs)]
        default = next((x.dtype for x in like if isinstance(x, Tensor) and x.dtype), 0)
        value = map_sizes(_value(result, default), self.size)
        if not isinstance(value, model.Tensor):
            return value
        # The dtype that an operator's definition gives is certain, whatever the rule says.
        dtype = source if isinstance(source, int) and source else value.dtype
        return value._replace(dtype=dtype, content=value.content and tuple([_held(e, dtype) for e in value.content]))


def _container_type(given: Any) -> Any:
    """An absent input stays None, and an attribute that stands in for an input stays as it is."""
    return to_type(given) if isinstance(given, Seq | Opt | Map) else given


def _per_output(result: Any, outputs: int) -> Sequence[object]:
    """A list holds the dims of one shape, or an entry for each output. `[None, None]` could be either."""
    if type(result) not in (list, tuple):
        return [result]
    if any(isinstance(entry, tuple | list | Tensor | ValueType) for entry in result):
        return list(result)
    return result if outputs > 1 and result and all(entry is None for entry in result) else [result]


def _value(result: object, default: int = 0) -> Value:
    """`default` is the dtype of a bare shape."""
    match result:
        case None:
            return model.Tensor(default, None)
        case Tensor():
            return as_output(result)
        case TensorType(dtype, shape, sparse):
            return model.Tensor(read_dtype(dtype), None if shape is None else read_dims(shape), sparse=sparse)
        case SequenceType(element, length):
            return Seq(_value(element), None if length is None else read_size(length))
        case OptionalType(element):
            return Opt(_value(element))
        case MapType(key, element):
            return Map(read_dtype(key), _value(element))
    return model.Tensor(default, read_dims(result))


def _held(element: Element, dtype: int) -> Element:
    """An element as a tensor of this dtype holds it."""
    if isinstance(element, float):
        if dtype in INT_RANGES:
            raise TypeError(f"a tensor of integers cannot hold {element!r}")
        return convert(element, DType.FLOAT64, dtype)
    if isinstance(element, Dim | int) and dtype == DType.INT64:
        return fit(element, dtype)
    return convert(element, DType.BOOL if isinstance(element, Condition) else DType.INT64, dtype)
