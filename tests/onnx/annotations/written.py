"""Reads and runs an annotated model."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

FUNCTION = '<domain: "custom", opset_import: ["": 21, "custom": 1]>'
in_functions = pytest.mark.skipif(not hasattr(onnx.FunctionProto(), "value_info"), reason="needs onnx 1.16")


def declared(body):
    infos = [*body.value_info, *(body.output if isinstance(body, onnx.GraphProto) else ())]
    return {info.name: helper.printable_type(info.type) for info in infos}


def run(proto, **feeds):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)


def ones(*shape):
    return np.ones(shape, np.float32)
