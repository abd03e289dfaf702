"""Operators with no rule: a function's body, else onnx's own inference, else what the file declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from onnx import FunctionProto, ModelProto, NodeProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError
from onnx.shape_inference import infer_shapes as onnx_infer_shapes  # bound now: a user may put ours in its place

from shapeutils.engine.graph import Operator
from shapeutils.engine.interpreter import Interpreter
from shapeutils.engine.trust import declared_size
from shapeutils.errors import ShapeError
from shapeutils.onnx.read.functions import FunctionCall, ReadBody
from shapeutils.onnx.read.protos import read_type, write_type
from shapeutils.onnx.read.signatures import installed_schema, signatures_of
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import subgraphs
from shapeutils.values.model import UNKNOWN, Tensor, Value, map_sizes, sizes_in, to_type


class Fallback(Operator):
    random = True

    def __init__(
        self,
        read_body: ReadBody,
        opsets: Mapping[str, int],
        node: NodeProto,
        why: str,
        declared: Sequence[Value],
        fault: str,
        trusts: bool,
    ) -> None:
        """`fault` is the message for a domain that is not imported. It is empty if all is well."""
        self.op, self._node, self._read_body, self._opsets = node.op_type, node, read_body, opsets
        self._why, self._declared, self._fault, self._trusts = why, declared, fault, trusts

    def infer(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        node = host.context.node_site.node
        sources = (
            ("its function body", self._by_body),
            ("onnx's own inference", self._by_onnx),
            ("what the file declares, unverified", self._by_declaration),
        )
        results: list[Value] = [UNKNOWN] * len(node.outputs)
        used = []
        for source, method in sources:
            if all(_knowledge(value) == 2 for value in results):
                break
            for position, value in enumerate(method(inputs, host)[: len(results)]):
                if _knowledge(value) > _knowledge(results[position]):
                    results[position] = value
                    used.append(source)
                    if method == self._by_declaration and self._trusts:
                        host.report_trusted(position)
        outcome = f"its types come from {' and '.join(dict.fromkeys(used))}" if used else "its types are unknown"
        if self._fault:
            host.report_malformed(f"{self._fault}; {outcome}")
        else:
            host.report("no-rule", f"{self._why}; {outcome}")
        return results

    def _schema(self) -> defs.OpSchema | None:
        domain = canonical(self._node.domain)
        return installed_schema(domain, self.op, self._opsets[domain]) if domain in self._opsets else None

    def _by_body(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        schema = self._schema()
        if schema is None:
            return ()
        # onnx builds bodies in C++, and may refuse a node with any kind of exception.
        with suppress(Exception):
            if schema.has_context_dependent_function:  # type: ignore[attr-defined]
                types = [_proto(value or UNKNOWN).SerializeToString() for value in inputs]
                body = schema.get_context_dependent_function(self._node.SerializeToString(), types)  # type: ignore[attr-defined]
            else:  # `schema.function_body` can crash onnx 1.13
                body = schema.get_function_with_opset_version(max(schema.function_opset_versions))  # type: ignore[attr-defined]
            function = FunctionProto.FromString(body)
            defaults = [a.default_value for a in schema.attributes.values() if a.default_value.name]
            node = NodeProto(op_type=self.op, attribute=[*defaults, *self._node.attribute])
            with host.muted():
                return FunctionCall(self._read_body, function, node).infer(inputs, host) if function.node else ()
        return ()

    def _by_onnx(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        schema = self._schema()
        given = {name: value for name, value in zip(self._node.input, inputs) if value}
        if schema is None or any(isinstance(value, Tensor) and not value.dtype for value in given.values()):
            return ()
        dims = {str(dim): dim for value in given.values() for dim in sizes_in(value)}
        try:
            found = {
                info.name: info.type for info in onnx_infer_shapes(self._alone(given), False, True).graph.value_info
            }
        except Exception as error:  # a schema that a user registered runs that user's code
            # For a newer opset the schema may be outdated, and a subgraph lacks the outer values that it reads.
            is_sure = not signatures_of(schema.domain, self.op) and not any(subgraphs(self._node))
            if isinstance(error, InferenceError) and is_sure and all(_knowledge(x) == 2 for x in given.values()):
                raise ShapeError(f"onnx's own inference refuses it: {' '.join(str(error).split())}") from None
            return ()
        outputs = [read_type(found[name]) if name in found else UNKNOWN for name in self._node.output]
        return [map_sizes(value, lambda dim: dims.get(dim.name or "")) for value in outputs]

    def _alone(self, given: Mapping[str, Value]) -> ModelProto:
        """A model of just this node."""
        constants = [
            helper.make_tensor(name, value.dtype, value.dims, value.content)  # type: ignore[arg-type]
            for name, value in given.items()
            if isinstance(value, Tensor) and value.content and all(type(x) in (int, float) for x in value.content)
        ]
        inputs = [helper.make_value_info(name, _proto(value)) for name, value in given.items()]
        imports = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        model = helper.make_model(
            helper.make_graph([self._node], "alone", inputs, [], constants), opset_imports=imports
        )
        model.graph.node[0].domain = canonical(self._node.domain)
        return model

    def _by_declaration(self, inputs: Sequence[Value | None], host: Interpreter) -> Sequence[Value]:
        return [map_sizes(value, lambda dim: declared_size(dim, host)) for value in self._declared]


def _knowledge(value: Value) -> int:
    """0 without a dtype, 1 without a rank, and else 2."""
    return 2 if not isinstance(value, Tensor) else 0 if not value.dtype else 1 if value.dims is None else 2


def _proto(value: Value) -> TypeProto:
    proto = TypeProto()
    write_type(to_type(value), proto)
    return proto
