"""Shapes for a converter's own IR, with no ONNX model: a few NHWC operators in the manner of TensorFlow Lite.

python examples/own_ir.py
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shapeutils import ShapeError, SizeContext, parse_dim
from shapeutils.rules import Shape, broadcast, concat, matmul, reshape, same, window_count


class Op(NamedTuple):
    output: str
    kind: str
    inputs: Sequence[str]
    options: Mapping[str, Any] = {}


def pool(x: Shape, *, window: Shape, stride: int, padding: Any) -> Shape:
    batch, height, width, channels = x
    rows, columns = (window_count(size, k, stride, pads=padding) for size, k in zip((height, width), window))
    return batch, rows, columns, channels


def conv(x: Shape, filters: Shape, *, stride: int, padding: Any) -> Shape:
    """The filters are [output channels, height, width, input channels]."""
    same(x[3], filters[3])
    return *pool(x, window=filters[1:3], stride=stride, padding=padding)[:3], filters[0]


RULES: Mapping[str, Any] = {
    "ADD": broadcast,
    "CONCATENATION": lambda *shapes, axis: concat(shapes, axis),
    "CONV_2D": conv,
    "FULLY_CONNECTED": lambda x, weights: matmul(x, weights[::-1]),
    "MAX_POOL_2D": pool,
    "RESHAPE": lambda x, *, to: reshape(x, to, allowzero=True),
}


def infer(
    inputs: Mapping[str, Shape], ops: Sequence[Op], assume: Sequence[str] = ()
) -> tuple[dict[str, Shape], SizeContext]:
    """The shape of every tensor, and the context, which has the requirements and answers questions."""
    shapes = dict(inputs)
    with SizeContext(assume=assume) as sizes:
        for op in ops:
            try:
                shapes[op.output] = RULES[op.kind](*[shapes[name] for name in op.inputs], **op.options)
            except ShapeError as error:
                raise ShapeError(f"{op.output} ({op.kind}): {error}") from error
    # A late operator may have told us more about an early shape.
    return {name: tuple(map(sizes.simplify, shape)) for name, shape in shapes.items()}, sizes


INPUTS: Mapping[str, Shape] = {
    "image": (parse_dim("batch"), parse_dim("height"), parse_dim("width"), 3),
    "filters": (8, 3, 3, 3),
    "more_filters": (4, 3, 3, 11),
    "weights": (10, 8),
    "bias": (10,),
}
OPS = [
    Op("features", "CONV_2D", ["image", "filters"], {"stride": 2, "padding": "same"}),
    Op("small", "MAX_POOL_2D", ["image"], {"window": (2, 2), "stride": 2, "padding": "valid"}),
    Op("both", "CONCATENATION", ["features", "small"], {"axis": -1}),
    Op("mixed", "CONV_2D", ["both", "more_filters"], {"stride": 1, "padding": "valid"}),
    Op("pairs", "RESHAPE", ["mixed"], {"to": (-1, 8)}),
    Op("product", "FULLY_CONNECTED", ["pairs", "weights"]),
    Op("scores", "ADD", ["product", "bias"]),
]

if __name__ == "__main__":
    shapes, sizes = infer(INPUTS, OPS, assume=["batch >= 1"])
    for name, shape in shapes.items():
        print(f"{name}: {list(shape)}")
    print("requires", *sizes.requirements, sep="\n  ")
