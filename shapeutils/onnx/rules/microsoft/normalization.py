"""Normalisations, with the sums and embeddings that are fused into them."""

from shapeutils.context import Shape, require_any, same, same_shape
from shapeutils.engine.rules import Outputs
from shapeutils.geometry.axes import with_dim
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import expect, expect_multiple, has_rank, one_of
from shapeutils.onnx.rules.microsoft.domains import contrib, nhwc
from shapeutils.onnx.rules.microsoft.mixing import split_streams
from shapeutils.onnx.rules.normalization import layer_normalization
from shapeutils.symbolic import at_least, equal
from shapeutils.types import DType
from shapeutils.values.model import UNKNOWN, Tensor


@contrib("BranchwiseRMSNorm")
def branchwise_rms_norm(x: Tensor, scale: Tensor | None = None, *, num_branches: int = 0) -> Shape:
    _, branches, width = split_streams(x, num_branches)
    if scale and has_rank(scale, 1):
        one_of(scale.shape[0], (width, branches * width), "the length of the scale")
    else:
        expect(scale, (branches, width), "the scale")
    return x.shape


@contrib("GatedRMSNorm")
def gated_rms_norm(x: Tensor, scale: Tensor, gate: Tensor) -> Shape:
    expect(gate, x.shape, "the gate")
    if scale.dims is not None:
        expect_multiple(count(x.shape[-1:]), count(scale.shape), "the last dim and the scale")
    return x.shape


@contrib("GroupNorm")
def group_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, groups: int, channels_last: int = 1) -> Shape:
    shape = x.of_rank(4)
    channels = shape[-1 if channels_last else 1]
    expect_multiple(channels, groups, "the channels and the groups")
    expect(gamma, (channels,), "gamma")
    expect(beta, (channels,), "beta")
    return shape


@nhwc("BatchNormalization")
def batch_normalization(x: Tensor, scale: Tensor) -> Outputs:
    return [x.dims, *[scale.dims] * 4]


@contrib("SkipGroupNorm")
def skip_group_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, groups: int, channels_last: int = 1) -> Outputs:
    return [group_norm(x, gamma, beta, groups=groups, channels_last=channels_last)] * 2


@rule("SimplifiedLayerNormalization")
def simplified_layer_norm(x: Tensor, scale: Tensor, *, axis: int = -1, stash_type: int = DType.FLOAT32) -> Outputs:
    return [Tensor(scale.dtype, x.dims), layer_normalization(x, scale, axis=axis, stash_type=stash_type)[1]]


@contrib("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_norm(x: Tensor, skip: Tensor, *weights: Tensor | None) -> Outputs:
    """The skip is repeated or cut to fit the batch, so its own batch dim says nothing."""
    shape = x.shape
    if skip.dims is not None:
        shape = shape[:-2] + same_shape(shape[-2:], skip.shape[-2:], "the last dims of the input and the skip")
    statistic = with_dim(shape, -1, 1)
    for weight in weights:
        expect(weight, shape[-1:], "gamma, beta or the bias")
    return [shape, statistic, statistic, shape]


@contrib("EmbedLayerNormalization")
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None = None,
    words: Tensor | None = None,
    positions: Tensor | None = None,
    segments: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
) -> Outputs:
    tokens = ids.of_rank(2)
    for other in (segment_ids, mask):
        if other is not None and other.dims is not None:
            tokens = same_shape(tokens, other.shape, "the dims of the ids and of the segment ids or mask")
    batch, length = tokens
    if position_ids and has_rank(position_ids, 2):
        one_of(position_ids.shape[0], (batch, 1), "the batch of the position ids")
        same(position_ids.shape[1], length, "the lengths of the position ids and the ids")
    if position_ids is None and positions is not None and positions.dims is not None:
        limit = positions.of_rank(2)[0]
        require_any(at_least(limit, length), equal(batch, 0), failure=f"{length} tokens have only {limit} positions")
    width = (words or UNKNOWN).of_rank(2)[1]
    for table in positions, segments:
        expect(table, (None, width), "an embedding")
    for weight in gamma, beta:
        expect(weight, (width,), "gamma or beta")
    return [(batch, length, width), (batch,), (batch, length, width)]


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_norm(ids: Tensor, *others: Tensor | None) -> Outputs:
    """Scales follow the mask, and there are no position ids."""
    return embed_layer_norm(ids, *others[:7])


@contrib("RMSNormRotary")
def rms_norm_rotary(x: Tensor, *, input_width: int = 0, flatten_batch: int = 0, output_fp16: int = 0) -> Outputs:
    batch, length, heads, stride = x.of_rank(4)
    width = input_width or stride
    rows: Shape = (1, batch * length) if flatten_batch else (batch, length)
    dtype = DType.FLOAT16 if output_fp16 else DType.BFLOAT16
    return [Tensor(dtype, (*rows, heads * width)), (batch, length, heads, width)]
