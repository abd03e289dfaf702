"""The pass: it infers a proto of the model, and copies the types back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx_ir as ir
from onnx import FunctionProto, GraphProto, ModelProto, TypeProto, ValueInfoProto
from typing_extensions import Unpack

from shapeutils.onnx.inference import infer_shapes
from shapeutils.onnx.walk import graphs_in
from shapeutils.onnx_ir._dims import Formula, translate
from shapeutils.onnx_ir._outline import outline
from shapeutils.options import Options


class ShapeInferencePass(ir.passes.InPlacePass):
    """Sets the type and shape of every value, in subgraphs and functions too. It reads no weights.

    The arguments are those of `shapeutils.infer_shapes`. If that raises, so does the pass, and the model is unchanged.

    - Values in subgraphs get types. Those in a function get what all its calls agree on. A map gets none, since onnx-ir
      has no such type.
    - onnx-ir's own pass differs: it is strict by default, and only logs its errors.
    - Weights are not read, and an initializer may lack its tensor. A lazy or external initializer is read only if it
      may hold sizes: a scalar, up to 256 integers of 32 or 64 bits, or the scales or region of a Resize or Upsample. If
      onnx-ir cannot read a tensor, its type is used and its contents are unknown. So it is with a short file, and with
      the links of the Hugging Face cache, which `infer_shapes` follows if you give it the model's path.
    """

    def __init__(
        self, check_type: bool = False, strict_mode: bool = False, data_prop: bool = True, **options: Unpack[Options]
    ) -> None:
        super().__init__()
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"ShapeInferencePass got an unexpected keyword argument {min(unknown)!r}")
        if not isinstance(assume := options.get("assume", ()), str):
            options["assume"] = tuple(assume)  # every run reads it
        self.check_type, self.strict_mode, self.data_prop = check_type, strict_mode, data_prop
        self._options = options
        self._declared: dict[tuple[str, bytes], TypeProto] = {}
        """For each input as this pass left it, its type before: options name dims that the first run may replace."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        """Annotates the model in place. The result's `modified` says whether any type or shape changed."""
        proto, values, constants = outline(model)
        inputs = proto.graph.input[:]
        for info in inputs:
            if declared := self._declared.get(_key(info)):
                info.type.CopyFrom(declared)
        annotated = infer_shapes(proto, self.check_type, self.strict_mode, self.data_prop, **self._options)
        if self._options.get("sizes") or self._options.get("assume"):
            for old, new in zip(inputs, annotated.graph.input):
                self._declared[_key(new)] = TypeProto.FromString(old.type.SerializeToString())
        types = _types(annotated, values)
        for value in constants:
            if (tensor := value.const_value) is not None:
                types[value] = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        modified = any([value.type != type_ or value.shape != shape for value, (type_, shape) in types.items()])
        for value, (type_, shape) in types.items():
            if value.type != type_:
                value.type = type_
            # A formula that was read from a file has the same text as ours, but evaluates only as onnx-ir can.
            if value.shape != shape or any([isinstance(dim, Formula) for dim in shape or ()]):
                value.shape = shape
        return ir.passes.PassResult(model, modified)


def _key(info: ValueInfoProto) -> tuple[str, bytes]:
    return info.name, info.type.SerializeToString()


def _types(
    annotated: ModelProto, values: Iterable[Mapping[str, ir.Value]]
) -> dict[ir.Value, tuple[ir.TypeProtocol | None, ir.Shape | None]]:
    found = {}
    bodies: list[GraphProto | FunctionProto] = [annotated.graph, *annotated.functions]
    for body, named in zip(bodies, values):
        for name, proto in _declarations(body).items():
            if name in named and not _has_a_map(proto):
                type_ = ir.serde.deserialize_type_proto_for_type(proto)
                found[named[name]] = type_, ir.serde.deserialize_type_proto_for_shape(proto)
    input_names = _texts([ir.serde.deserialize_type_proto_for_shape(info.type) for info in annotated.graph.input])
    dims = translate(_texts([shape for _, shape in found.values()]), input_names)
    return {value: (type_, shape and _with_dims(shape, dims)) for value, (type_, shape) in found.items()}


def _with_dims(shape: ir.Shape, dims: Mapping[str, ir.SymbolicDim]) -> ir.Shape:
    sizes = [dim if isinstance(dim, int) or not dim.value else dims[dim.value] for dim in shape]
    return ir.Shape(sizes, [shape.get_denotation(axis) for axis in range(len(shape))])


def _declarations(body: GraphProto | FunctionProto) -> dict[str, TypeProto]:
    """Of several for one value, the outermost."""
    infos = list(body.value_info) if isinstance(body, FunctionProto) else []
    for graph in [*([body] if isinstance(body, GraphProto) else []), *[x.graph for x in graphs_in(body.node)]]:
        infos += (*graph.input, *graph.output, *graph.value_info)
    return {info.name: info.type for info in reversed(infos)}


def _has_a_map(proto: TypeProto) -> bool:
    """onnx-ir has no type for one."""
    field = proto.WhichOneof("value")
    is_container = field in ("sequence_type", "optional_type")
    return _has_a_map(getattr(proto, field or "").elem_type) if is_container else field == "map_type"


def _texts(shapes: Iterable[ir.Shape | None]) -> dict[str, None]:
    return {dim.value: None for shape in shapes for dim in shape or () if not isinstance(dim, int) and dim.value}
