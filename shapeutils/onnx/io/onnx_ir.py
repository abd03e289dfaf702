"""Takes a model of the onnx-ir package. That is never imported here: whoever has such a model has imported it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from onnx import ModelProto, TensorProto

from shapeutils.errors import ModelError
from shapeutils.values.model import MAX_CONTENT


class IrModel(Protocol):
    """An `onnx_ir.Model`, for type checkers that do not have the package."""

    @property
    def opset_imports(self) -> dict[str, int]: ...

    def graphs(self) -> object: ...


def is_ir_model(source: object) -> bool:
    return isinstance(source, getattr(sys.modules.get("onnx_ir"), "Model", ()))


def from_ir(model: Any, *, weights: bool) -> tuple[ModelProto, Path | None]:
    """The model as a proto, and the folder of its external tensors if they have one in common."""
    serializer = Serializer(weights)
    proto, folders = serializer.model(model, model.ir_version), serializer.folders
    return proto, Path(folders.pop()).absolute() if len(folders) == 1 and "" not in folders else None


class _View:
    """Reads as `original` does, but for some attributes. A graph's nodes are among those."""

    def __init__(self, original: Any, **changed: Any) -> None:
        vars(self).update(changed, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __iter__(self) -> Iterator[Any]:
        yield from self.nodes

    def __len__(self) -> int:
        return len(self.nodes)


@dataclass
class Serializer:
    """onnx-ir has no option to leave out a tensor or to rename a value, so it is handed views of the model's parts."""

    weights: bool
    """If False, each large or unreadable tensor in memory becomes an external one whose file is absent."""
    names: Mapping[Any, str] = field(default_factory=dict)
    """New names for some values."""
    tensor_of: Callable[[Any], Any] = lambda value: value.const_value
    """Gives the tensor of an initializer, or None to keep only its type."""
    folders: set[str] = field(default_factory=set, init=False)
    """The folders of the external tensors so far."""

    def __post_init__(self) -> None:
        self._ir = sys.modules["onnx_ir"]

    def tensor(self, tensor: Any) -> TensorProto:
        proto: TensorProto = self._ir.serde.serialize_tensor(self._tensor(tensor))
        return proto

    def initializer(self, value: Any) -> TensorProto | None:
        """None if the value has neither a tensor nor the type of one."""
        tensor = self._initializer(value)
        return None if tensor is None else self._ir.serde.serialize_tensor(tensor)

    def model(self, model: Any, ir_version: int) -> ModelProto:
        try:
            functions = {key: self._graph(function, {}) for key, function in model.functions.items()}
            graph = self._graph(model.graph, model.graph.initializers)
            proto: ModelProto = self._ir.serde.serialize_model(
                _View(model, graph=graph, functions=functions, ir_version=ir_version)
            )
        except (RuntimeError, ValueError, TypeError) as error:
            raise ModelError(f"onnx-ir cannot serialise this model: {error}") from error
        return proto

    def _graph(self, graph: Any, initializers: Mapping[str, Any]) -> _View:
        constants = {name: _View(value, const_value=self._initializer(value)) for name, value in initializers.items()}
        return _View(graph, nodes=[*map(self._node, graph)], initializers=constants, **self._renamed(graph))

    def _node(self, node: Any) -> Any:
        changed, kinds = self._renamed(node), self._ir.AttributeType
        attributes = {}
        for name, old in node.attributes.items():
            if old.type == kinds.TENSOR and not old.is_ref():
                attributes[name] = _View(old, value=self._tensor(old.value))
            elif old.type in (kinds.GRAPH, kinds.GRAPHS) and not old.is_ref():
                graphs = [
                    self._graph(g, g.initializers) for g in ([old.value] if old.type == kinds.GRAPH else old.value)
                ]
                attributes[name] = _View(old, value=graphs[0] if old.type == kinds.GRAPH else graphs)
        return _View(node, attributes={**node.attributes, **attributes}, **changed) if attributes or changed else node

    def _renamed(self, owner: Any) -> dict[str, list[Any]]:
        names = self.names
        sides = {"inputs": owner.inputs, "outputs": owner.outputs} if names else {}
        return {side: [_View(x, name=names[x]) if x in names else x for x in values] for side, values in sides.items()}

    def _initializer(self, value: Any) -> Any:
        if (tensor := self.tensor_of(value)) is None:
            # PyTorch exports initializers without a tensor when it is told to leave the weights out.
            typed = value if value.const_value is None else value.const_value
            return self._absent(typed) if typed.dtype and typed.shape is not None and typed.shape.is_static() else None
        tensor = self._tensor(tensor)
        if tensor.name == value.name:
            return tensor
        # onnx-ir would rename the caller's tensor.
        return self._ir.serde.TensorProtoTensor(self._ir.serde.serialize_tensor(tensor))

    def _tensor(self, tensor: Any) -> Any:
        if isinstance(tensor, self._ir.ExternalTensor):
            # An invalidated tensor's file has been overwritten, so what lies there now is other data.
            self.folders.add(os.fspath(tensor.base_dir) if tensor.valid() else "")
        elif not self.weights and (math.prod(tensor.shape) > MAX_CONTENT or not _is_readable(self._ir, tensor)):
            return self._absent(tensor)
        return tensor

    def _absent(self, like: Any) -> Any:
        location = f"in memory at {id(like)}"  # equal only where two models share the tensor
        return self._ir.ExternalTensor(location, 0, None, like.dtype, shape=like.shape.copy(), name=like.name or "")


def _is_readable(ir: Any, tensor: Any) -> bool:
    try:
        if not isinstance(tensor, ir.serde.TensorProtoTensor | ir.StringTensor):  # these are copied as they are
            tensor.tobytes()
    except Exception:  # a lazy tensor runs its maker's code, and one on PyTorch's meta device has no data
        return False
    return True
