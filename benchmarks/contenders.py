"""The tools, each as a function from a model to an annotated model, and the timing of a first call."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import ModelProto, TensorProto, external_data_helper, helper

import shapeutils
from benchmarks.measure import timed
from shapeutils.onnx.registry import all_built_in_rules
from shapeutils.onnx.runtime.graphs import forget_shape
from shapeutils.onnx.walk import all_graphs

Infer = Callable[[ModelProto], ModelProto]

_SMALL = 2**16  # elements; a tool may want to read a tensor up to this size


def load_shapeutils() -> Infer:
    all_built_in_rules()  # else the timed call would import those that it needs
    return shapeutils.infer_shapes


def load_onnx() -> Infer:
    return lambda model: onnx.shape_inference.infer_shapes(model, data_prop=True)


def load_onnxruntime() -> Infer:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    def infer(model: ModelProto) -> ModelProto:
        # The steps of its entry point, which throws a partial result away and writes a file to the working folder.
        inference = SymbolicShapeInference(int_max=2**31 - 1, auto_merge=True, guess_output_rank=False, verbose=0)
        inference._preprocess(model)
        while inference.run_:
            inference._infer_impl()
        inference._update_output_from_vi()
        annotated: ModelProto = inference.out_mp_
        return annotated

    return infer


def load_onnx_shape_inference() -> Infer:
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes  # type: ignore[import-untyped]

    return lambda model: onnx_ir.to_proto(infer_symbolic_shapes(onnx_ir.from_proto(model)))


TOOLS = {
    "shapeutils": load_shapeutils,
    "onnx": load_onnx,
    "onnxruntime": load_onnxruntime,
    "onnx-shape-inference": load_onnx_shape_inference,
}


def load_schemas() -> None:
    """onnx builds its registry of operator schemas on first use."""
    onnx.defs.has("Relu")


def first_call(load: Callable[[], Infer], path: Path, warm: bool, keep: bool = False) -> tuple[float, bytes]:
    """The CPU seconds of one call, and with `keep` its result. `warm` builds onnx's schema registry beforehand."""
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    infer, model = load(), stripped(path)
    if load is load_onnxruntime:  # it stops at a small weight whose file is absent
        for tensor in _small_external(model):
            size = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            tensor.CopyFrom(
                TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(size))
            )
    if warm:
        load_schemas()
    seconds, annotated = timed(infer, model)
    return seconds, annotated.SerializeToString() if keep else b""


def stripped(path: Path) -> ModelProto:
    """The model without value_info, output shapes and its own outputs' dtypes. Large external weights stay on disk."""
    model = onnx.load(path, load_external_data=False)
    for tensor in _small_external(model):
        if (path.parent / external_data_helper.ExternalDataInfo(tensor).location).is_file():
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    for function in model.functions:
        del function.value_info[:]
    for _, graph, _ in all_graphs(model.graph):
        del graph.value_info[:]
        for output in graph.output:
            forget_shape(output.type)
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("elem_type")
    return model


def _small_external(model: ModelProto) -> list[TensorProto]:
    tensors = [
        tensor
        for _, graph, _ in all_graphs(model.graph)
        for tensor in (*graph.initializer, *[attribute.t for node in graph.node for attribute in node.attribute])
    ]
    return [t for t in tensors if t.data_location == TensorProto.EXTERNAL and math.prod(t.dims) < _SMALL]
