"""Runs a rewrite pass, and finds the model in what real passes return."""

from __future__ import annotations

import inspect
import os
import sys
import warnings
from contextlib import suppress
from numbers import Integral
from typing import Any

from onnx import ModelProto

from shapeutils.errors import ModelError
from shapeutils.onnx.compare.matching import Loaded
from shapeutils.onnx.io.external import load_small_tensors
from shapeutils.onnx.io.files import load_model
from shapeutils.onnx.io.onnx_ir import is_ir_model


def rewritten(source: object, original: Loaded, after: Any, *, warn: bool = True) -> Loaded:
    """`after` is a pass, or what one returned. A model with no folder of its own keeps that of the original."""
    __tracebackhide__ = True
    model, folder = load_model(_run(source, original, after, warn) if callable(after) else _model_in(after))
    return model, folder or (original[1] if callable(after) else None)


def _run(source: object, original: Loaded, rewrite: Any, warn: bool) -> Any:
    __tracebackhide__ = True
    copy = ModelProto()
    copy.CopyFrom(original[0])
    if original[1] is not None:  # the copy has no folder in which the pass could find the constants that shapes need
        load_small_tensors(copy, original[1])
    given = sys.modules["onnx_ir"].from_proto(copy) if is_ir_model(source) or _takes_ir(rewrite) else copy
    untouched = _bytes(given)
    result = rewrite(given)
    is_returned = result is not None and not isinstance(result, Integral)
    if is_returned and (given is copy or _model_in(result) is not given):
        return _model_in(result)
    if _bytes(given) != untouched:
        return given
    if not is_returned:
        if result:
            raise AssertionError(f"the pass returned {result!r}, but left its argument as it was: return the new model")
        if warn:
            message = "the pass returned no model and left its argument as it was, so nothing was tested"
            warnings.warn(message, stacklevel=4)
    return given if is_ir_model(source) else copy  # what the round trip through onnx-ir changes is not the pass's work


def _takes_ir(rewrite: Any) -> bool:
    """Whether it is a pass of onnx-ir, or its first parameter is annotated as an `onnx_ir.Model`."""
    if (ir := sys.modules.get("onnx_ir")) is None:
        return False
    if isinstance(rewrite, ir.passes.PassBase):
        return True
    with suppress(Exception):  # it may have no signature, and an annotation may be any expression
        first, *_ = inspect.signature(rewrite, eval_str=True).parameters.values()
        return first.annotation is ir.Model
    return False


def _bytes(model: Any) -> bytes:
    return load_model(model)[0].SerializeToString(deterministic=True)


def _model_in(result: object) -> Any:
    """Alone, in a tuple or a list, or as the `model` of an onnx-ir `PassResult` or a `ShapeTracker`."""
    parts = result if isinstance(result, tuple | list) else [getattr(result, "model", result)]
    models = [part for part in parts if isinstance(part, ModelProto | bytes | bytearray) or is_ir_model(part)]
    if isinstance(result, str | os.PathLike | memoryview):
        return result
    if len(models) != 1:
        kinds = ", ".join([type(part).__name__ for part in parts])
        raise ModelError(f"the result of the pass ({kinds}) holds {len(models)} models, and must hold one")
    return models[0]
