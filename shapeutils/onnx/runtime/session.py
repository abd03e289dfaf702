"""A quiet, unoptimised onnxruntime session that speaks every ONNX dtype."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from shapeutils.checking.runs import RunError
from shapeutils.errors import ModelError, ShapeError
from shapeutils.extras import import_extra
from shapeutils.onnx.dtypes import byte_size, to_onnx_dtype
from shapeutils.onnx.io.external import inside, locations
from shapeutils.onnx.runtime.setup import FATAL_ONLY, Setup
from shapeutils.types import DType, MapType, OptionalType, SequenceType, TensorType, ValueType

# The status code, and the C++ file, line and signature that lead up to the cause.
_NOISE = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |(?:\S*[/\\])?\w+\.(?:cc|h|cpp):\d+ (?:[^()]*::[^()]*\(.*?\)"
                    r"(?: const)?(?: \[with .*?\])? (?=\S))?")  # fmt: skip


class LoadError(ModelError):
    """onnxruntime cannot load a model."""


class Session:
    """`folder` holds the model's external data. `types` has each output's kind and dtype, as onnxruntime has them."""

    def __init__(self, model: ModelProto, folder: Path | None, setup: Setup) -> None:
        self._ort = ort = import_extra("onnxruntime")
        providers = setup.usable_providers()
        data, data_folder = with_real_locations(model, folder)
        with setup.options(data_folder) as options:
            try:
                self._session = ort.InferenceSession(data, options, providers, enable_fallback=0)
            except Exception as error:  # onnxruntime's errors share no other base
                raise LoadError(
                    _absent_weights(model, folder) or f"onnxruntime cannot load the model: {_cause(error)}"
                ) from None
        self.types = {output.name: parse_type(output.type) for output in self._session.get_outputs()}

    def run(self, names: Sequence[str], feeds: Mapping[str, Any], seconds: float | None = None) -> dict[str, Any]:
        """The named outputs. A run that takes more than `seconds` is stopped, and fails."""
        options = self._ort.RunOptions()
        options.log_severity_level = FATAL_ONLY
        deadline = threading.Timer(seconds or 0, setattr, (options, "terminate", True))
        try:
            if seconds is not None:
                deadline.start()
            values = self._run(list(names), {name: as_feed(value) for name, value in feeds.items()}, options)
        except Exception as error:
            raise RunError(f"it was stopped after {seconds:g} s" if options.terminate else _cause(error)) from None
        finally:
            deadline.cancel()
        return dict(zip(names, values))

    def _run(self, names: list[str], feeds: dict[str, Any], options: Any) -> list[Any]:
        if not any(is_foreign(self.types[name]) for name in names):
            return list(self._session.run(names, feeds, options))
        wrap = self._ort.OrtValue.ortvalue_from_numpy
        feeds = {name: wrap(value) if isinstance(value, np.ndarray) else value for name, value in feeds.items()}
        return [_to_array(value) for value in self._session.run_with_ort_values(names, feeds, options)]


def as_feed(value: Any) -> Any:
    """The value itself, unless it is an array of a dtype that numpy lacks: onnxruntime takes that as an OrtValue."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    array = np.asarray(value)
    if array.dtype.isbuiltin != 2:  # 2 marks a dtype that an extension adds to numpy
        return array
    # onnxruntime takes the shape from the array, but reads its memory as packed the ONNX way.
    dtype, packed = to_onnx_dtype(array.dtype), array.view(f"u{array.itemsize}")
    if byte_size(dtype, 8) != 8 * array.itemsize or not array.flags.c_contiguous:
        raw = numpy_helper.from_array(array).raw_data.ljust(array.nbytes, b"\0")
        packed = np.frombuffer(raw, packed.dtype).reshape(array.shape).copy()
    return import_extra("onnxruntime").OrtValue.ortvalue_from_numpy_with_onnx_type(packed, dtype)


def is_foreign(type_: ValueType | None) -> bool:
    """Whether it is a tensor of a dtype that numpy lacks."""
    return isinstance(type_, TensorType) and type_.dtype >= DType.BFLOAT16


@lru_cache(maxsize=256)
def parse_type(text: str) -> ValueType:
    """A type in onnxruntime's spelling, such as `seq(map(int64,tensor(float)))`."""
    kind, _, inner = text.strip().removesuffix(")").partition("(")
    if kind in ("seq", "optional"):
        return (SequenceType if kind == "seq" else OptionalType)(parse_type(inner))
    try:
        if kind == "map":
            key, _, value = inner.partition(",")
            return MapType(to_onnx_dtype(key), parse_type(value))
        return TensorType(to_onnx_dtype(inner or kind), None)
    except ShapeError:
        return TensorType(0, None)


def with_real_locations(model: ModelProto, folder: Path | None) -> tuple[bytes, Path | None]:
    """The model's bytes, and the folder of its data. Links are resolved, since for bytes onnxruntime follows none."""
    entries = locations(model)
    if folder is None or not entries:
        return model.SerializeToString(), None
    files = {}
    for location in entries:
        if (file := inside(folder, location)) is None:
            raise LoadError(f"the model cannot run without its weights: {location!r} leads out of {folder}")
        files[location] = file
    common = Path(os.path.commonpath([file.parent for file in files.values()]))
    with ExitStack() as restore:
        for location, file in files.items():
            for entry in entries[location]:
                restore.callback(setattr, entry, "value", location)
                entry.value = file.relative_to(common).as_posix()
        return model.SerializeToString(), common


def _absent_weights(model: ModelProto, folder: Path | None) -> str | None:
    for location in locations(model):
        if folder is None:
            return f"the model keeps its weights in {location!r}, so give its path, or load it with its external data"
        if not (folder / location).is_file():
            return f"the model cannot run without its weights: there is no file {location!r} in {folder}"
    return None


def _cause(error: Exception) -> str:
    return " ".join(_NOISE.sub("", str(error)).split()) or type(error).__name__


def _to_array(value: Any) -> Any:
    dtype, shape = to_onnx_dtype(value.data_type()), value.shape()
    if dtype < DType.BFLOAT16:
        return value.numpy()
    size = byte_size(dtype, int(np.prod(shape))) or 0
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(TensorProto(data_type=dtype, dims=shape, raw_data=raw))
