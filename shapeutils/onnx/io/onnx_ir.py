"""Takes a model of the onnx-ir package. That is never imported here: whoever has such a model has imported it."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from onnx import ModelProto

from shapeutils.errors import ModelError
from shapeutils.values.model import MAX_CONTENT

_taking_out = threading.Lock()


class IrModel(Protocol):
    """An `onnx_ir.Model`, for type checkers that do not have the package."""

    @property
    def opset_imports(self) -> dict[str, int]: ...

    def graphs(self) -> object: ...


def is_ir_model(source: object) -> bool:
    return isinstance(source, getattr(sys.modules.get("onnx_ir"), "Model", ()))


def from_ir(model: Any, *, weights: bool) -> tuple[ModelProto, Path | None]:
    """The model as a proto, and the folder of its external tensors if they have one in common.

    Without `weights`, each large or unreadable tensor in memory becomes an external one whose file is absent.
    onnx-ir has no option for that, so such tensors are taken out of the model while it is serialised.
    """
    ir = sys.modules["onnx_ir"]
    folders: set[str] = set()
    with _taking_out, ExitStack() as restore:
        for tensor, put in _tensors(ir, model):
            if isinstance(tensor, ir.ExternalTensor):
                # An invalidated tensor's file has been overwritten, so what lies there now is other data.
                folders.add(os.fspath(tensor.base_dir) if tensor.valid() else "")
            elif not weights and (math.prod(tensor.shape) > MAX_CONTENT or not _is_readable(ir, tensor)):
                restore.callback(put, tensor)
                location = f"in memory at {id(tensor)}"  # equal only where two models share the tensor
                put(ir.ExternalTensor(location, 0, None, tensor.dtype, shape=tensor.shape, name=tensor.name or ""))
        # PyTorch exports initializers without a tensor when it is told to leave the weights out.
        for value in model.graph.initializers.values():
            if value.const_value is None and value.dtype and value.shape is not None and value.shape.is_static():
                restore.callback(setattr, value, "const_value", None)
                location = f"absent at {id(value)}"
                value.const_value = ir.ExternalTensor(
                    location, 0, None, value.dtype, shape=value.shape.copy(), name=value.name
                )
        try:
            proto: ModelProto = ir.serde.serialize_model(model)
        except (RuntimeError, ValueError, TypeError) as error:
            raise ModelError(f"onnx-ir cannot serialise this model: {error}") from error
    return proto, Path(folders.pop()).absolute() if len(folders) == 1 and "" not in folders else None


def _is_readable(ir: Any, tensor: Any) -> bool:
    try:
        if not isinstance(tensor, ir.serde.TensorProtoTensor | ir.StringTensor):  # these are copied as they are
            tensor.tobytes()
    except Exception:  # a lazy tensor runs its maker's code, and one on PyTorch's meta device has no data
        return False
    return True


def _tensors(ir: Any, model: Any) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """Each initializer and tensor attribute, with a function that puts another in its place."""

    def set_attribute(node: Any, old: Any, tensor: Any) -> None:
        node.attributes[old.name] = old if tensor is old.value else ir.AttrTensor(old.name, tensor)

    bodies = model.graph, *model.functions.values()
    nodes = [node for body in bodies for node in ir.traversal.RecursiveGraphIterator(body)]
    for graph in {model.graph, *[node.graph for node in nodes]}:
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value.const_value, partial(setattr, value, "const_value")
    for node in nodes:
        for attribute in list(node.attributes.values()):
            if attribute.type == ir.AttributeType.TENSOR and not attribute.is_ref():
                yield attribute.value, partial(set_attribute, node, attribute)
