"""Tells the nodes that ONNX Runtime runs otherwise than the spec says. No pass can be blamed for what it does there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_POOLS = "AveragePool", "LpPool", "MaxPool"
_MOST_CONTENTS = 64
"""Of an operand whose elements onnx's inference gets to see."""


@dataclass
class NodeRun:
    """A node of the standard domain, with what it read and gave in one run. An absent operand is None."""

    node: onnx.NodeProto
    opset: int
    operands: Sequence[Any]
    results: Sequence[Any]

    def attribute(self, name: str, default: Any = None) -> Any:
        return next((helper.get_attribute_value(a) for a in self.node.attribute if a.name == name), default)

    def operand(self, position: int) -> Any:
        return self.operands[position] if position < len(self.operands) else None


def is_ambiguous(run: NodeRun) -> bool:
    """Whether it is one of the known cases, or onnx's own inference contradicts the run."""
    known = _CASES.get(run.node.op_type)
    return bool(known and known(run)) or _contradicts_onnx(run)


def has_no_room(run: NodeRun) -> bool:
    """Whether a pool's window is larger than its input. The spec then gives no window, and the runtime may give one."""
    if run.node.op_type not in _POOLS or run.attribute("auto_pad", b"").startswith(b"SAME"):
        return False
    lengths = run.operands[0].shape[2:]
    pads = run.attribute("pads", [0] * 2 * len(lengths))
    return any(n + pads[i] + pads[i + len(lengths)] < span for i, (n, span) in enumerate(zip(lengths, _spans(run))))


def _spans(run: NodeRun) -> list[int]:
    kernel = run.attribute("kernel_shape") or run.operands[1].shape[2:]
    return [(n - 1) * dilation + 1 for n, dilation in zip(kernel, run.attribute("dilations", [1] * len(kernel)))]


def _contradicts_onnx(run: NodeRun) -> bool:
    given = {name: array for name, array in zip(run.node.input, run.operands) if name}
    arrays = [*given.values(), *run.results]
    if any(a.HasField("g") for a in run.node.attribute) or not all(isinstance(a, np.ndarray) for a in arrays):
        return False
    if not arrays[0].size:  # onnx may divide by a dim
        return False
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in given.items()
    }
    contents = {name: numpy_helper.from_array(a) for name, a in given.items() if a.size <= _MOST_CONTENTS}
    schema = onnx.defs.get_schema(run.node.op_type, run.opset)
    try:
        inferred = onnx.shape_inference.infer_node_outputs(schema, run.node, {"": onnx.TypeProto(), **types}, contents)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return True
    return any(
        name in inferred and not _describes(inferred[name].tensor_type, array.shape)
        for name, array in zip(run.node.output, run.results)
    )


def _describes(type_: onnx.TypeProto.Tensor, shape: Sequence[int]) -> bool:
    dims = type_.shape.dim
    if not type_.HasField("shape"):
        return True
    return len(dims) == len(shape) and all(d.dim_value == n for d, n in zip(dims, shape) if d.HasField("dim_value"))


def _window(run: NodeRun) -> bool:
    is_pool, auto_pad = run.node.op_type in _POOLS, run.attribute("auto_pad", b"NOTSET")
    spans = _spans(run)
    strides, dilations = (run.attribute(name, [1] * len(spans)) for name in ("strides", "dilations"))
    if auto_pad.startswith(b"SAME"):
        # A stride beyond the window calls for a negative pad, and the runtime pads a pool as if it had no dilation.
        is_odd = (is_pool and max(dilations) > 1) or any(run.attribute("output_padding", ()))
        return is_odd or any(span < stride for span, stride in zip(spans, strides))
    if not run.attribute("ceil_mode"):
        return False
    # Until opset 22, the spec counts a last window that starts in the padding, and the runtime does not.
    ends = run.attribute("pads", [0] * 2 * len(spans))[len(spans) :]
    overhangs = any(end + stride > span for end, stride, span in zip(ends, strides, spans))
    return auto_pad == b"VALID" or (overhangs and run.opset < 22)


def _is_inexact(numbers: Any) -> bool:
    """Whether a product with a size may round in float32, as one with 0.7 does and one with 1.5 does not."""
    return numbers is not None and bool(np.any(np.asarray(numbers, "float64") * 64 % 1))


def _resize(run: NodeRun) -> bool:
    scales = run.attribute("scales", run.operand(1 if run.opset < 11 else 2))
    crops = run.attribute("coordinate_transformation_mode") == b"tf_crop_and_resize"
    keeps_ratio = run.attribute("keep_aspect_ratio_policy", b"stretch") != b"stretch"
    return _is_inexact(scales) or (crops and run.operand(3) is None) or keeps_ratio  # a ratio rounds at some sizes


def _slice(run: NodeRun) -> bool:
    steps = run.operand(4)
    return steps is not None and bool(np.any((steps < 0) & (run.operands[2] >= 2**31 - 1)))


def _squeeze(run: NodeRun) -> bool:
    axes = run.attribute("axes", run.operand(1))
    return axes is not None and not np.size(axes)


def _concat(run: NodeRun) -> bool:
    """The runtime does not look at the other dims of an empty operand."""
    return len({tuple(np.delete(array.shape, run.attribute("axis"))) for array in run.operands if array.ndim}) > 1


_CASES: dict[str, Callable[[NodeRun], bool]] = {
    **dict.fromkeys([*_POOLS, "Conv", "ConvTranspose"], _window),
    "BatchNormalization": lambda run: len(run.results) > 1,  # in training, the runtime overwrites its operands
    "Concat": _concat,
    "Dropout": lambda run: len(run.results) > 1 and run.opset < 12,  # the runtime's mask is all false
    "NonZero": lambda run: not run.operands[0].ndim,
    "PRelu": lambda run: run.results[0].shape != run.operands[0].shape,
    "Range": lambda run: run.results[0].dtype.kind == "f" and _is_inexact(run.operands),
    "Resize": _resize,
    "Slice": _slice,
    "SplitToSequence": lambda run: run.operand(1) is not None and run.attribute("keepdims") == 0,
    "Squeeze": _squeeze,
    "Upsample": _resize,
}
