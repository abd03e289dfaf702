"""Writes an analysis into a model. It changes nothing but types, and removes no entry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce

from onnx import GraphProto, ModelProto, ValueInfoProto

from shapeutils.analysis.result import Result
from shapeutils.engine.scope import Scope
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx.annotations.places import Place, places
from shapeutils.onnx.annotations.plain_names import replace_formulas
from shapeutils.onnx.annotations.spelling import spellings_kept
from shapeutils.onnx.annotations.stale import numbers_conflict
from shapeutils.onnx.annotations.update import Unproved, forget_type, update_type
from shapeutils.onnx.annotations.wire import Encoder
from shapeutils.onnx.annotations.withheld import misread_with_fixed_inputs, withheld_shapes
from shapeutils.onnx.read.declared import Annotations, innermost_tensor, without_shape
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.read.reader import versions
from shapeutils.symbolic import Size, symbol
from shapeutils.types import shape_text
from shapeutils.values.model import UNKNOWN, Map, Tensor, Value, from_type, map_sizes, sizes_in, to_type

_DIFFERS = Tensor(-1, None)
"""Stands for a value in a function whose dtype or kind differs from call to call."""


def annotate(result: Result, model: ModelProto, formulas: bool = True) -> None:
    if not isinstance(model, ModelProto):
        raise ModelError(f"annotate writes into a ModelProto, not a {type(model).__name__}")
    root = result.root
    if len(model.graph.node) != root.graph.size or [o.name for o in model.graph.output] != root.graph.outputs:
        raise ModelError("this is not the model that was analysed: its nodes or outputs differ")
    inputs, start = _final_inputs(result), result.start
    changed = {name: x for name, x in inputs.items() if name not in start.as_declared or x is not start.inputs[name]}
    _check_defaults(model.graph, {name: changed[name] for name in result.defaults if name in changed})
    _check_fixed_sizes(result, model, changed)
    writer = _Writer(result, model, inputs)
    for place in places(result, model.graph, model.functions):
        writer.write(place)
    for info in model.graph.input:
        if info.name in changed:
            update_type(info.type, to_type(changed[info.name]), writer.encoder.spell, "drop")
    if not formulas:
        replace_formulas(model)


def _final_inputs(result: Result) -> dict[str, Value]:
    """What `assume` fixes is written, so that the runtime refuses other sizes."""
    start = result.start
    named = {name for fact in start.given for name in fact.names}
    sizes = {name: result.final.size(symbol(name)) for name in named}
    # Where several dims share a name, a node may have checked only one of them, so only the given facts fix it.
    uses = Counter([dim.name for value in start.inputs.values() for dim in sizes_in(value)] if named else ())
    sizes |= {name: start.context().facts.simplify(symbol(name)) for name in named if uses[name] > 1}
    fixed = {name: size for name, size in sizes.items() if isinstance(size, int)}
    return {n: map_sizes(x, lambda dim: dim.evaluate(fixed)) if fixed else x for n, x in start.inputs.items()}


def _check_defaults(main: GraphProto, inputs: Mapping[str, Value]) -> None:
    for tensor in main.initializer if inputs else ():
        dims = innermost_tensor(inputs[tensor.name]).dims if tensor.name in inputs else None
        if dims is not None and (
            len(dims) != len(tensor.dims) or any(isinstance(a, int) and a != b for a, b in zip(dims, tensor.dims))
        ):
            raise ShapeError(
                f"the input {tensor.name!r} cannot be written as {shape_text(dims)}: no runtime would load that with "
                f"its default of shape {list(tensor.dims)}. Replace or remove that initializer first"
            )


def _check_fixed_sizes(result: Result, model: ModelProto, changed: Mapping[str, Value]) -> None:
    def numbers(value: Value) -> list[Size | None]:
        return [dim if isinstance(dim, int) else None for dim in innermost_tensor(value).dims or ()]

    main, opset = model.graph, versions(model.opset_import).get("", 1)
    fixed = [i.name for i in main.input if i.name in changed and numbers(changed[i.name]) != numbers(read_type(i.type))]
    for name, node in misread_with_fixed_inputs(result, fixed, opset) if fixed else ():
        raise ShapeError(
            f"the input {name!r} cannot be written as {to_type(changed[name])}: ONNX Runtime would then infer another "
            f"shape for {node.title} than its kernel gives, and compute with it. Leave that input's sizes open"
        )


class _Writer:
    def __init__(self, result: Result, model: ModelProto, inputs: Mapping[str, Value]) -> None:
        self._result, self._main, self._inputs = result, model.graph, inputs
        self.encoder = Encoder(result.final, set(result.start.names))
        self._withheld = withheld_shapes(result, versions(model.opset_import).get("", 1))
        self._updated: dict[tuple[object, ...], bytes] = {}

    @cached_property
    def _outdated(self) -> set[str]:
        return Annotations(self._main, self._result.start, self._main.input).outdated

    def write(self, place: Place) -> None:
        body, scopes = place.body, place.scopes
        if not hasattr(body, "value_info"):  # a function, before onnx 1.16
            return
        is_plain = len(scopes) == 1 and place.is_complete and scopes[0] not in self._withheld
        values = scopes[0].values if is_plain else self._common_values(place)
        done: set[str] = set()
        if isinstance(body, GraphProto):
            done.update(scopes[0].graph.outputs)
            for info in (*body.input, *body.output) if scopes[0].parent else ():
                self._update(info, place, values, is_io=True)
            for info in () if scopes[0].parent else body.output:
                with spellings_kept(info.type, self._result):
                    self._update(info, place, values, is_io=True)
        for info in body.value_info:
            done.add(info.name)
            self._update(info, place, values)
        computed: Iterable[tuple[str, Value]] = scopes[0].computed() if scopes else ()
        entries = self.encoder.value_info(computed if is_plain else [(n, values[n]) for n, _ in computed], done)
        if isinstance(body, GraphProto):
            body.MergeFromString(entries)
        else:
            body.value_info.extend(GraphProto.FromString(entries).value_info)

    def _common_values(self, place: Place) -> dict[str, Value]:
        """What holds in all passes over a place, and may be written."""
        names = [name for scope in place.scopes for name in scope.values]
        if not place.is_complete:
            return dict.fromkeys([*names, *[info.name for info in place.body.value_info]], UNKNOWN)
        values: dict[str, Value] = {}
        for name in dict.fromkeys(names):
            value = reduce(self._common, [scope.values[name] for scope in place.scopes if name in scope.values])
            values[name] = without_shape(value) if self._withheld_in(place, name) else value
        return values

    def _withheld_in(self, place: Place, name: str) -> list[Scope]:
        return [scope for scope in place.scopes if name in self._withheld.get(scope, ())]

    def _unproved(self, info: ValueInfoProto, place: Place, *, is_io: bool) -> Unproved:
        """What becomes of the declared shape of a value for which we write none."""
        name, result = info.name, self._result
        is_needed = is_io and _needs_a_shape(name, place.scopes[0])
        withheld = self._withheld_in(place, name)
        if is_needed or withheld:
            declared = read_type(info.type)
            is_stale = any(numbers_conflict(declared, from_type(result.type(s, name)), result) for s in withheld)
            if not (is_stale or name in self._outdated or (place.function is not None and self._outdated)):
                return "keep" if is_needed else "keep numbers"
        return "keep the rank" if is_needed else "keep denotations"

    def _common(self, a: Value, b: Value) -> Value:
        if _DIFFERS not in (a, b) and UNKNOWN in (a, b):
            return UNKNOWN
        if not isinstance(a, Tensor) and type(a) is type(b) and not (isinstance(a, Map) and a.key != b[0]):
            element = self._common(a.element, b.element)
            return element if element == _DIFFERS else a._replace(element=element)
        if not isinstance(a, Tensor) or not isinstance(b, Tensor) or _DIFFERS in (a, b):
            return _DIFFERS
        if a.dtype and b.dtype and a.dtype != b.dtype:
            return _DIFFERS
        is_ranked = a.dims is not None and b.dims is not None and a.rank == b.rank
        dims = tuple(map(self._common_size, a.shape, b.shape)) if is_ranked else None
        return Tensor(a.dtype and b.dtype, dims, None, a.sparse)

    def _common_size(self, a: Size | None, b: Size | None) -> Size | None:
        final = self._result.final.size
        return a if a is not None and b is not None and (a == b or final(a) == final(b)) else None

    def _update(self, info: ValueInfoProto, place: Place, values: Mapping[str, Value], *, is_io: bool = False) -> None:
        if (value := values.get(name := info.name)) is None:
            return
        proto, result = info.type, self._result
        if value is _DIFFERS:
            forget_type(proto)
            return
        is_input = name in self._inputs and place.scopes and place.scopes[0] is result.root
        old, new = proto.SerializeToString(), b"" if is_input else self.encoder.value(value)
        if old == new and not is_input:
            return
        unproved = self._unproved(info, place, is_io=is_io) if innermost_tensor(value).dims is None else "drop"
        if is_input:
            update_type(proto, to_type(self._inputs[name]), self.encoder.spell, unproved)
        elif (key := (old, new or value, unproved)) in self._updated:
            proto.ParseFromString(self._updated[key])
        else:
            update_type(proto, result.final.type_of(value), self.encoder.spell, unproved)
            self._updated[key] = proto.SerializeToString()


def _needs_a_shape(name: str, scope: Scope) -> bool:
    """Whether onnx.checker or the runtime refuses this input or output without one, so that a declared one stays."""
    if scope.caller is None:
        return True
    op, graph = scope.caller.node.operator.op, scope.graph
    return (op == "Loop" and name in graph.inputs[:2]) or (op == "Scan" and name in graph.outputs)
