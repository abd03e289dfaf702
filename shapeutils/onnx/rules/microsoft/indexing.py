"""Operators that pick, join and search for elements, most of them older forms of standard ones."""

from shapeutils.context import Shape, ceil_div, low, maximum, unknown
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.geometry.axes import axis_index, with_dim
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules import creation, indexing, joining, reshaping, searching
from shapeutils.onnx.rules.elementwise import as_dtype
from shapeutils.onnx.rules.layer_operands import runtime_expects
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.types import DType
from shapeutils.values.model import Tensor, scalar

rule("DynamicSlice")(indexing.slice_)
contrib("ExpandDims")(reshaping.unsqueeze)
contrib("GatherND")(indexing.gather_nd)
contrib("Pad")(joining.pad)
contrib("Trilu")(indexing.trilu)


@contrib("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    one = scalar(1.0 if start.dtype in (DType.FLOAT32, DType.FLOAT64) else 1, start.dtype)
    return creation.range_(start, limit, delta or one)


@contrib("QLinearConcat")
def quantized_concat(y_scale: Tensor, y_zero: Tensor, *triples: Tensor, axis: int) -> Shape:
    """Each operand comes with its scale and zero point."""
    return joining.concat(*triples[::3], axis=axis).shape


@contrib("GatherBlockQuantized")
def gather_block_quantized(
    x: Tensor,
    indices: Tensor,
    scales: Tensor,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Shape:
    """Unlike Gather, it takes an index that is out of range. Each uint8 holds several elements."""
    axis, shape = axis_index(gather_axis, x.rank), x.shape
    if x.dtype == DType.UINT8:
        if bits not in (2, 4, 8):
            raise ShapeError(f"an element cannot have {bits} bits")
        shape = with_dim(shape, -1, shape[-1] * (8 // bits))
    elif not x.dtype:
        shape = with_dim(shape, -1, unknown(x))
    if block_size > 0:
        blocks = ceil_div(shape[axis_index(quantize_axis, x.rank)], block_size)
        runtime_expects(scales, with_dim(shape, quantize_axis, blocks))
    return shape[:axis] + indices.shape + shape[axis + 1 :]


@contrib("GatherPacked")
def gather_packed(x: Tensor, indices: Tensor, *, K: int, output_dtype: int = DType.BFLOAT16) -> Tensor:
    return Tensor(as_dtype(output_dtype), None if indices.dims is None else (*indices.shape, K))


@contrib("TorchEmbedding")
def embedding(weight: Tensor, indices: Tensor) -> Shape:
    return *indices.shape, weight.of_rank(2)[1]


@contrib("Unique")
def unique(x: Tensor) -> Outputs:
    values, _, inverse, counts = searching.unique(x, sorted=0)
    return [values, inverse, counts]


@contrib("DynamicTimeWarping")
def time_warping(costs: Tensor) -> Shape:
    """A path from corner to corner, which an empty matrix does not have."""
    if costs.dims is None:
        return 2, unknown("data")
    rows, columns = costs.shape[1:] if costs.rank == 3 else costs.of_rank(2)
    return 2, unknown("data", maximum(rows, columns) if min(low(rows), low(columns)) > 0 else 0, rows + columns)


@rule("EfficientNMS_TRT")
def efficient_nms(boxes: Tensor, scores: Tensor, *, max_output_boxes: int) -> Outputs:
    batch = scores.shape[0] if scores.dims else unknown(scores)
    return [(batch, 1), (batch, max_output_boxes, 4), (batch, max_output_boxes), (batch, max_output_boxes)]
