"""Binds a node's attributes to its rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from shapeutils.engine.graph import Graph, Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.rules import DtypeSource, Rule, RuleOperator
from shapeutils.errors import ModelError, ShapeError
from shapeutils.onnx.quirks import Application
from shapeutils.onnx.quirks.table import OPERATORS
from shapeutils.onnx.read.signatures import Signature
from shapeutils.onnx.read.type_constraints import type_fault
from shapeutils.symbolic.errors import Malformed
from shapeutils.types import DType
from shapeutils.values.model import Tensor, UnknownRank, Value, make, scalar, vector

_EXPERIMENTAL = frozenset({"Affine", "Crop", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"})
"""Nothing checks these old operators, and their kernels ignore further inputs."""
_ANY_NUMBER = 2**31 - 1
"""The most inputs that a schema allows a variadic operator."""


class OnnxOperator(RuleOperator):
    """Checks a node against its signature, and hands subgraphs to the rule as bodies.

    An attribute that has the name of one of the rule's inputs stands in for that input, so that one rule serves the
    opsets before and after `axes`, `pads` and the like became inputs.
    """

    def __init__(
        self,
        op: str,
        rule: Rule,
        signature: Signature | None,
        attributes: dict[str, Any],
        outputs: int,
        fault: str,
        harmless: str,
        checks_types: bool,
    ) -> None:
        """`fault` and `harmless` say why no runtime loads the node. A harmless one leaves its outputs known."""
        sources: Sequence[DtypeSource] = signature.dtypes if signature else [(0,)]
        if len(sources) != outputs:
            sources = [sources[min(position, len(sources) - 1)] if sources else 0 for position in range(outputs)]
        super().__init__(op, rule, attributes, sources)
        self.arity = signature.inputs if signature else (0, 2**31)
        if op in _EXPERIMENTAL:
            self.arity = self.arity[0], 2**31
        self.fault, self._harmless = fault, harmless
        self._signature, self._checks_types = signature, checks_types
        self._type_faults: dict[tuple[object, ...], str] = {}
        if signature and not signature.outputs[0] <= outputs <= signature.outputs[1]:
            self.fault = f"it has {outputs} outputs, but takes {_span(signature.outputs)}"
        self._recorded_attributes = dict(attributes) if op in OPERATORS else None
        self.constants = {}
        if attributes and not attributes.keys().isdisjoint(rule.inputs):
            self.constants = {i: _as_tensor(attributes.pop(n)) for i, n in enumerate(rule.inputs) if n in attributes}
        self.graphs: dict[str, tuple[Graph, list[str]]] = {}

    def add_graph(self, name: str, graph: Graph) -> list[str]:
        """Returns the outer values that it reads, which the node must list after its inputs."""
        captured = graph.free_names()
        self.graphs[name] = graph, captured
        self.has_graphs = True
        self.captures += len(captured)
        return captured

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        try:
            outputs = self._checked_and_applied(inputs, host)
        except (ModelError, Malformed):
            raise
        except Exception as error:
            # Rules count on inputs of the types that the schema allows, and may fail in any way on others.
            is_checked = self._checks_types or not isinstance(error, UnknownRank)
            if fault := (is_checked and self._type_fault(inputs)) or self._harmless:
                is_explained = isinstance(error, ShapeError) and str(error) != fault
                raise Malformed(f"{fault}; {error}" if is_explained else fault) from None
            raise
        if fault := (self._checks_types and self._type_fault(inputs)) or self._harmless:
            host.report_malformed(fault)
        if self._recorded_attributes is not None:
            operator = host.context.node_site.node.operator
            application = make(Application, (operator, self._recorded_attributes, inputs, outputs))
            host.context.symbols.applications.setdefault(self.op, {})[(operator, *inputs)] = application
        return outputs

    def _type_fault(self, inputs: Sequence[Value | None]) -> str:
        explicit = inputs[: -self.captures] if self.captures else inputs
        key = tuple([value[0] if type(value) is Tensor and value[0] else value for value in explicit])
        if (fault := self._type_faults.get(key)) is None:
            names = [f" ({name})" for name in self.rule.inputs]
            titles = [f"input {position}{name}" for position, name in zip(range(len(key)), chain(names, repeat("")))]
            fault = type_fault(self._signature.parameters(), explicit, titles) if self._signature else ""
            self._type_faults[key] = fault
        return fault

    def _checked_and_applied(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        if self.fault:
            raise Malformed(self.fault)
        attributes: Mapping[str, Any] = self.attributes
        if self.has_graphs:
            from shapeutils.engine.control.bodies import Body  # few models need it

            inputs, outer = inputs[: len(inputs) - self.captures], iter(inputs[len(inputs) - self.captures :])
            bodies = {
                name: Body(graph, host, name, {n: v for n, v in zip(captured, outer) if v})
                for name, (graph, captured) in self.graphs.items()
            }
            attributes = {**attributes, **bodies}
        if not self.arity[0] <= len(inputs) <= self.arity[1]:
            raise Malformed(f"it has {len(inputs)} inputs, but takes {_span(self.arity)}")
        if None in inputs:
            self._refuse_absent_items(inputs)
        if self.constants:
            padded = [*inputs, *[None] * (max(self.constants) + 1 - len(inputs))]
            inputs = [self.constants.get(position, value) for position, value in enumerate(padded)]
        return self.apply(inputs, attributes)

    def _refuse_absent_items(self, inputs: Sequence[Value | None]) -> None:
        """Only an optional input may be left out, and the items of a variadic one are not optional."""
        if self._signature and self._signature.inputs[1] >= _ANY_NUMBER:
            for position in range(max(len(self._signature.input_types) - 1, 0), len(inputs)):
                if inputs[position] is None:
                    raise Malformed(f"its input {position} is missing")


class Constant(Operator):
    """The commonest node of all, which for speed needs neither its rule nor its signature."""

    def __init__(self, value: Value) -> None:
        self.op = "Constant"
        self.results = (value,)
        if isinstance(value, Tensor) and value.content is not None:
            self.fixed = self.results

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        if inputs:
            raise Malformed(f"it has {len(inputs)} inputs, but takes 0")
        return self.results


def _span(limits: Sequence[int]) -> str:
    least, most = limits
    return str(least) if least == most else f"at least {least}" if most >= _ANY_NUMBER else f"{least} to {most}"


def _as_tensor(attribute: Any) -> Any:
    if isinstance(attribute, int | float):
        return scalar(attribute, DType.INT64 if isinstance(attribute, int) else DType.FLOAT32)
    if type(attribute) is tuple:
        return vector(attribute, DType.FLOAT32 if any(isinstance(x, float) for x in attribute) else DType.INT64)
    return attribute
