import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from shapeutils import ONNX_TO_NUMPY_DTYPE, ShapeError, to_numpy_dtype, to_onnx_dtype
from shapeutils.onnx.dtypes import byte_size
from shapeutils.types import dtype_name


@pytest.mark.parametrize(("name", "number"), TensorProto.DataType.items()[1:])
def test_every_element_type_agrees_with_onnx(name, number):
    if number >= TensorProto.BFLOAT16:
        pytest.importorskip("onnx", "1.19", reason="older releases have no numpy dtype for it")
    dtype = helper.tensor_dtype_to_np_dtype(number)
    assert ONNX_TO_NUMPY_DTYPE[number] == dtype
    for spelling in number, np.int32(number), name, f"tensor({name.lower()})", dtype_name(number), dtype, dtype.type:
        assert to_onnx_dtype(spelling) == number
        assert to_numpy_dtype(spelling) == dtype
    if number != TensorProto.STRING:
        assert byte_size(number, 5) == len(numpy_helper.from_array(np.ones(5, dtype)).raw_data)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(float, "DOUBLE"), ("float", "FLOAT"), (bool, "BOOL"), (np.dtype(">f4"), "FLOAT")]
    + [(text, "STRING") for text in (str, bytes, object, np.dtype("U7"))],
)
def test_python_and_numpy_spellings(dtype, name):
    assert to_onnx_dtype(dtype) == TensorProto.DataType.Value(name)


def test_tensorflow_dtypes():
    tf = pytest.importorskip("tensorflow")
    dtypes = [tf.float32, tf.as_dtype("int64_ref"), tf.string, tf.bfloat16, tf.half]
    assert [dtype_name(to_onnx_dtype(d)) for d in dtypes] == ["float32", "int64", "string", "bfloat16", "float16"]
    with pytest.raises(ShapeError, match="resource"):
        to_onnx_dtype(tf.resource)


@pytest.mark.parametrize("bad", [0, -1, 999, True, None, 1.0, "", "flaot", dict, [1], np.dtype("M8[s]")])
def test_what_is_no_dtype_is_refused(bad):
    with pytest.raises(ShapeError, match="is no ONNX element type"):
        to_numpy_dtype(bad)


def test_without_ml_dtypes_only_its_types_are_missing():
    code = """
import sys; sys.modules["ml_dtypes"] = None
from shapeutils import to_numpy_dtype, to_onnx_dtype
print(to_numpy_dtype(1), to_onnx_dtype("bfloat16"))
to_numpy_dtype("bfloat16")"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.split() == ["float32", "16"]
    assert "pip install -U ml_dtypes" in run.stderr
