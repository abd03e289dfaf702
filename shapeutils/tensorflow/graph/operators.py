"""Binds a node to its rule, or to TensorFlow's own shape function where there is none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from shapeutils.algebra import are_shapes_compatible, merge_shapes
from shapeutils.engine.control.bodies import Body
from shapeutils.engine.custom.registry import CustomRule
from shapeutils.engine.graph import Graph, Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.rules import DtypeSource, Rule, RuleOperator
from shapeutils.errors import ShapeError
from shapeutils.extras import import_extra
from shapeutils.symbolic.errors import Malformed
from shapeutils.tensorflow.graph.ops import Op
from shapeutils.tensorflow.graph.protos import (
    RESOURCE,
    VARIANT,
    StaticShape,
    base_dtype,
    constant_dims,
    static_shape,
    to_dtype,
)
from shapeutils.types import dtype_name
from shapeutils.values.model import UNKNOWN, Opt, Seq, Tensor, UnknownRank, Value


class Typed(Operator):
    """An operator whose dtypes come from its definition."""

    def __init__(self, op: Op) -> None:
        self.op = op.type
        self.node = op
        self.random = op.definition is None or op.definition.is_stateful

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return [Tensor(to_dtype(dtype), None) for dtype in self.node.dtypes]

    def with_shapes(self, shapes: Sequence[StaticShape]) -> list[Value]:
        return self.opaque([Tensor(to_dtype(dtype), shape) for dtype, shape in zip(self.node.dtypes, shapes)])

    def opaque(self, outputs: Sequence[Value]) -> list[Value]:
        """A handle or a variant that no rule described may stand for anything."""
        return [
            UNKNOWN if dtype in (RESOURCE, VARIANT) and isinstance(value, Tensor) else value
            for dtype, value in zip(self.node.dtypes, outputs)
        ]


class Faulty(Typed):
    def __init__(self, op: Op, error: ShapeError) -> None:
        super().__init__(op)
        self.error = error

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        raise self.error


class Ruled(Typed):
    """`functions` has, for each attribute that names one or a list of them, the graphs.

    Where the rule lacks a rank, `shape_function` lets TensorFlow's say what it can.
    """

    def __init__(
        self,
        op: Op,
        rule: Rule,
        attributes: Mapping[str, Any],
        functions: Mapping[str, Graph | list[Graph]],
        *,
        shape_function: bool,
    ) -> None:
        super().__init__(op)
        is_custom = isinstance(rule, CustomRule)
        of_first_input: list[DtypeSource] = [(0,)] * op.numbered_outputs
        self.bound = RuleOperator(
            op.type, rule, attributes, list(map(to_dtype, op.dtypes)) if op.definition else of_first_input
        )
        self.functions = functions
        self.has_graphs = bool(functions)
        self.random = (rule.random or (self.random and not is_custom)) and not functions
        hints = {} if is_custom else rule.function.__annotations__
        takes = Tensor | Seq | Opt if is_custom else Value if Value in hints.values() else Tensor
        self.takes = [Tensor if hints.get(name) is Tensor else takes for name in rule.inputs]
        self.takes += [takes] * (len(op.inputs) - len(self.takes))
        """The kinds of value that the rule takes at each input. It gets `UNKNOWN` for any other."""
        self.shape_function = shape_function and op.definition is not None
        self.input_dtypes = list(map(to_dtype, op.input_dtypes)) if op.definition else []

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        for position, (value, dtype) in enumerate(zip(inputs, self.input_dtypes)):
            if isinstance(value, Tensor) and value.dtype != dtype and value.dtype and dtype:
                raise Malformed(f"its input {position} is {dtype_name(value.dtype)}, but must be {dtype_name(dtype)}")
        attributes = dict(self.bound.attributes)
        for name, graphs in self.functions.items():
            if isinstance(graphs, Graph):
                attributes[name] = Body(graphs, host, name, {})
            else:
                attributes[name] = [Body(graph, host, f"{name}[{i}]", {}) for i, graph in enumerate(graphs)]
        inputs = self._taken(inputs)
        try:
            return self.opaque(self.bound.apply(inputs, attributes))
        except UnknownRank:
            return self.with_shapes(static_shapes(self.node, inputs)) if self.shape_function else self.vague(inputs)

    def vague(self, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return super().vague(inputs) if self.node.definition else self.bound.vague(self._taken(inputs))

    def _taken(self, inputs: Sequence[Any]) -> list[Any]:
        return [value if isinstance(value, kind) else UNKNOWN for value, kind in zip(inputs, self.takes)]


class Fallback(Typed):
    """TensorFlow's static shapes stand: those of its shape function, refined by the file's where the two agree."""

    def __init__(self, op: Op, annotated: Sequence[StaticShape], *, shape_function: bool) -> None:
        super().__init__(op)
        self.annotated = annotated
        self.shape_function = shape_function

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        computed = static_shapes(self.node, inputs) if self.shape_function else [None] * len(self.annotated)
        merged = [merge_shapes(a, b) if are_shapes_compatible(a, b) else a for a, b in zip(computed, self.annotated)]
        shapes = list(map(constant_dims, merged))
        source = "TensorFlow's static shapes stand" if shapes == computed else "the graph's own shapes stand, unchecked"
        host.report("no-rule", f"there is no rule for it, so {source}")
        return self.with_shapes(shapes)


def static_shapes(op: Op, inputs: Sequence[Value | None]) -> list[StaticShape]:
    """What TensorFlow's shape function makes of the constant part of the inputs."""
    tf = import_extra("tensorflow")
    if op.definition is not None:
        # It refuses what it cannot build alone: a reference input, or a function that is not at hand.
        with suppress(ValueError, TypeError, tf.errors.OpError), tf.Graph().as_default() as graph:
            tensors = [_stand_in(tf, value, base_dtype(dtype)) for value, dtype in zip(inputs, op.input_dtypes)]
            attributes = {attribute.name: op.attributes[attribute.name] for attribute in op.definition.attr}
            return [
                static_shape(output.shape) for output in graph.create_op(op.type, tensors, attrs=attributes).outputs
            ]
    return [None] * len(op.outputs)


def _stand_in(tf: Any, value: Value | None, dtype: int) -> Any:
    if not isinstance(value, Tensor) or value.dims is None:
        return tf.compat.v1.placeholder(dtype)
    if value.content is not None and all(type(element) in (int, float) for element in value.content):
        elements = list(map(bool, value.content)) if dtype == tf.bool else list(value.content)
        return tf.constant(elements, dtype, value.dims)
    return tf.compat.v1.placeholder(dtype, constant_dims(value.dims))
