"""The nodes whose output is known by their first input and their own shape, however they are written."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import NodeProto

from shapeutils.onnx.compare.side import Side
from shapeutils.onnx.compare.value_table import ValueNumber, Views
from shapeutils.values.model import UNKNOWN, Tensor, Value, sizes_in


def as_copy(
    node: NodeProto, source: ValueNumber, values: Mapping[str, Value], side: Side, views: Views, opset: int
) -> ValueNumber | None:
    """The number of the first output of a standard operator whose first input has the number `source`."""
    op, (x, *others), y = node.op_type, [values.get(name) for name in node.input], values.get(node.output[0])
    if op == "Identity":
        return source
    if x is None or y is None:
        return None
    if op in ("Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        return side.as_view(y, x, source, views)

    def constants(position: int) -> list[int] | None:
        """The elements of an input that are all constant; none for an absent one."""
        if position >= len(node.input) or not node.input[position]:
            return []
        found = side.elements(others[position - 1] or UNKNOWN)
        integers = [element for element in found or () if isinstance(element, int)]
        return integers if integers == found else None

    if op in ("Cast", "CastLike"):
        is_copy = isinstance(x, Tensor) and isinstance(y, Tensor) and x.dtype == y.dtype != 0
    elif op == "Dropout":
        is_copy = opset >= 7 and constants(2) in ([], [0])
    elif op == "Slice":
        steps = constants(4)
        is_copy = steps is not None and all(step > 0 for step in steps) and side.keeps_shape(y, x)
    elif op == "Pad":
        pads = constants(1) if others else [pad for attribute in node.attribute for pad in attribute.ints]
        is_copy = pads is not None and not any(pads)
    else:
        is_copy = op in ("Expand", "Tile") and side.keeps_shape(y, x)
    if op == "Expand" and not is_copy and (shape := side.shape(y)) is not None:
        return side.table.shaped(op, source, shape, is_random=side.is_random(sizes_in(y)))
    return source if is_copy else None
