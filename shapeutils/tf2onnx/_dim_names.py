"""The user's names for input dims.

tf2onnx computes with its shapes, so names stay out of them. They ride on the input's node instead, which keeps them
when the optimiser copies the graph and when the input is renamed.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from onnx import ModelProto

from shapeutils.symbolic import Dim, is_placeholder

_ATTRIBUTE = "shapeutils_dim_names"
_NHWC_TO_NCHW = (0, 3, 1, 2)


def dim_names(node: Any) -> Sequence[str]:
    """A name or "" for each axis of an input node; nothing if it was given no shape."""
    return getattr(node, _ATTRIBUTE, ())


def graph_from_onnx(original: Callable[..., Any], onnx_model_proto: ModelProto, target: Any = None) -> Any:
    graph = original(onnx_model_proto, target)
    inputs = onnx_model_proto.graph.input
    remember_names(graph, {info.name: [dim.dim_param for dim in info.type.tensor_type.shape.dim] for info in inputs})
    return graph


def transpose_inputs(original: Callable[..., None], ctx: Any, inputs_as_nchw: Collection[str]) -> None:
    original(ctx, inputs_as_nchw)
    for node in ctx.inputs:
        if node.output[0] in inputs_as_nchw and len(names := dim_names(node)) == len(_NHWC_TO_NCHW):
            setattr(node, _ATTRIBUTE, [names[axis] for axis in _NHWC_TO_NCHW])


def remember_names(graph: Any, shapes: Mapping[str, Sequence[object] | None]) -> None:
    for node in graph.inputs:
        names = [str(dim) if isinstance(dim, str | Dim) else "" for dim in shapes.get(node.output[0]) or ()]
        setattr(node, _ATTRIBUTE, ["" if is_placeholder(name) else name for name in names])
