"""The nodes of a graph or a function, with every tensor named `node:index` and typed by its op definition."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapeutils.engine.graph import reached
from shapeutils.errors import ModelError
from shapeutils.extras import import_extra
from shapeutils.tensorflow.graph.protos import StaticShape, argument_dtypes, dtype_text, read_shape

MAX_TENSORS = 100_000
"""The most inputs or outputs of one node."""
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


@dataclass(eq=False)
class Op:
    name: str
    type: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Its `AttrValue`s, defaults included."""
    definition: Any = None
    """Its `OpDef`; None if TensorFlow does not know the operator."""
    inputs: list[str] = field(default_factory=list)
    controls: list[str] = field(default_factory=list)
    """The nodes that must run first."""
    outputs: list[str] = field(default_factory=list)
    dtypes: list[int] = field(default_factory=list)
    """TensorFlow's number for the dtype of each output."""
    fault: str = ""

    @property
    def sources(self) -> list[str]:
        """The nodes that it waits for."""
        return [*map(node_of, self.inputs), *self.controls]

    @property
    def input_dtypes(self) -> list[int]:
        return [dtype for argument in self.definition.input_arg for dtype in argument_dtypes(argument, self.attributes)]

    @property
    def numbered_outputs(self) -> int:
        """How many of its outputs are known by their position. They come first."""
        return sum(name == f"{self.name}:{i}" for i, name in enumerate(self.outputs))

    @property
    def annotated(self) -> tuple[StaticShape, ...]:
        """The shapes that the file gives its outputs, which may be stale."""
        shapes = self.attributes.get("_output_shapes")
        found = () if shapes is None else tuple(map(read_shape, shapes.list.shape))
        return found if len(found) == len(self.outputs) else (None,) * len(self.outputs)


def node_of(tensor: str) -> str:
    return tensor.partition(":")[0]


def tensor_name(name: str) -> str:
    """`x:0` for `x`."""
    return name if ":" in name else f"{name}:0"


def library(graph_def: Any) -> dict[str, Any]:
    return {function.signature.name: function for function in graph_def.library.function}


def ancestors(ops: Iterable[Op], names: Iterable[str]) -> set[str]:
    """The nodes that must run for the named nodes or tensors, themselves included."""
    by_name = {op.name: op for op in ops}
    return reached(map(node_of, names), lambda name: by_name[name].sources if name in by_name else ())


class Namespace:
    """The nodes of one graph or function. A function's names get a prefix, which sets them apart from the graph's."""

    def __init__(self, protos: Sequence[Any], functions: Mapping[str, Any], prefix: str = "") -> None:
        self.prefix = prefix
        self._definitions = import_extra("tensorflow.python.framework.op_def_registry")
        self._offsets: dict[tuple[str, str], int] = {}
        self._ops: dict[str, Op] = {}
        self._untyped: set[str] = set()
        for proto in protos:
            op = self._op(proto, functions)
            if self._ops.setdefault(op.name, op) is not op:
                raise ModelError(f"the node {op.name!r} is defined twice")
        self.ops = list(self._ops.values())
        for op, proto in zip(self.ops, protos):
            op.inputs = [self.tensor(name) for name in proto.input if not name.startswith("^")]
            op.controls = [prefix + name[1:] for name in proto.input if name.startswith("^")]
            if op.definition and not op.fault and len(op.inputs) != len(op.input_dtypes):
                op.fault = f"it has {len(op.inputs)} inputs, but takes {len(op.input_dtypes)}"

    @classmethod
    def of_function(cls, function: Any, functions: Mapping[str, Any]) -> Namespace:
        """The prefix is the function's name, less what no node's name may have."""
        return cls(function.node_def, functions, re.sub(r"^[\W_]+|[^\w.-]", "", function.signature.name) + "/")

    def results(self, function: Any) -> list[str]:
        return [self.tensor(function.ret.get(output.name, output.name)) for output in function.signature.output_arg]

    def tensor(self, reference: str) -> str:
        """The name for `node`, `node:index` or, in a function, `node:argument:index`."""
        node, _, rest = (self.prefix + reference).partition(":")
        argument, _, index = rest.rpartition(":")
        if (node, argument) in self._offsets and index.isdecimal():
            rest = str(self._offsets[node, argument] + int(index))
        name = f"{node}:{rest or 0}"
        return _output_of_untyped(self._ops[node], name) if node in self._untyped else name

    def _op(self, proto: Any, functions: Mapping[str, Any]) -> Op:
        definition = functions[proto.op].signature if proto.op in functions else self._definitions.get(proto.op)
        attributes = dict(proto.attr)
        op = Op(self.prefix + proto.name, proto.op, attributes, definition)
        if definition is None:
            op.dtypes = [0] * (len(attributes["_output_shapes"].list.shape) if "_output_shapes" in attributes else 1)
        else:
            op.fault = _fill_defaults(attributes, definition)
            for argument in () if op.fault else definition.output_arg:
                self._offsets[op.name, argument.name] = len(op.dtypes)
                op.dtypes += argument_dtypes(argument, attributes)
        if definition is None or op.fault:
            self._untyped.add(op.name)
        op.outputs = [f"{op.name}:{index}" for index in range(len(op.dtypes))]
        return op


def _output_of_untyped(op: Op, name: str) -> str:
    """With no op definition, only its uses show which outputs a node has, and nothing shows an argument's position."""
    index = name.partition(":")[2]
    shapes = op.attributes.get("_output_shapes")
    if ":" in index and op.definition is None and shapes is not None and len(shapes.list.shape) == 1:
        return op.outputs[0]
    if name not in op.outputs:
        numbered = op.numbered_outputs
        if index.isdecimal() and len(index) < len(str(MAX_TENSORS)):
            op.outputs[numbered:numbered] = [f"{op.name}:{i}" for i in range(numbered, int(index) + 1)]
        if name not in op.outputs:
            op.outputs.append(name)
        op.dtypes = [0] * len(op.outputs)
    return name


def broken_constraint(op: Op) -> str:
    """What is wrong with the values of a node's attributes, by its op definition, if anything."""
    for attribute in op.definition.attr:
        value, kind = op.attributes[attribute.name], attribute.type.removeprefix("list(").removesuffix(")")
        member, is_list = _FIELDS.get(kind, kind), kind != attribute.type
        if any(field.name != member for field, _ in value.list.ListFields()):
            return f"its attribute {attribute.name!r} is not of type {attribute.type}"
        if attribute.has_minimum and (len(getattr(value.list, member)) if is_list else value.i) < attribute.minimum:
            return f"its attribute {attribute.name!r} is {'shorter than' if is_list else 'below'} {attribute.minimum}"
        if attribute.HasField("allowed_values"):
            given = getattr(value.list, member) if is_list else [getattr(value, member)]
            for item in set(given).difference(getattr(attribute.allowed_values.list, member)):
                shown = dtype_text(item) if kind == "type" else repr(item.decode(errors="replace"))
                return f"its attribute {attribute.name!r} cannot be {shown}"
    return ""


def _fill_defaults(attributes: dict[str, Any], definition: Any) -> str:
    """Returns what is wrong with the attributes, if anything."""
    for attribute in definition.attr:
        if attribute.name not in attributes:
            if not attribute.HasField("default_value"):
                return f"its attribute {attribute.name!r} is missing"
            attributes[attribute.name] = attribute.default_value
        expected = "list" if attribute.type.startswith("list") else _FIELDS.get(attribute.type, attribute.type)
        if (attributes[attribute.name].WhichOneof("value") or "list") != expected:
            return f"its attribute {attribute.name!r} is not of type {attribute.type}"
    for argument in (*definition.input_arg, *definition.output_arg):
        if argument.number_attr and not 0 <= (number := attributes[argument.number_attr].i) <= MAX_TENSORS:
            return f"its attribute {argument.number_attr!r} is {number}, outside 0 to {MAX_TENSORS:,}"
    return ""
