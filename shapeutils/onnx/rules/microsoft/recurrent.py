"""Operators that carry a state of fixed size along a sequence."""

from shapeutils.context import Shape, same, same_shape, unknown
from shapeutils.engine.rules import Output, Outputs
from shapeutils.geometry.axes import with_dim
from shapeutils.geometry.matmul import swap_last
from shapeutils.geometry.reshape import count
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import (
    dims_of,
    expect,
    expect_multiple,
    head_size,
    one_of,
    runtime_expects,
    runtime_expects_offsets,
)
from shapeutils.onnx.rules.microsoft.domains import contrib
from shapeutils.onnx.rules.recurrent import recurrent
from shapeutils.symbolic import Size
from shapeutils.values.model import UNKNOWN, Tensor


@contrib("DynamicQuantizeLSTM")
def quantized_lstm(
    x: Tensor, w: Tensor, r: Tensor, *others: Tensor | None, hidden_size: int = 0, direction: str = "forward"
) -> Outputs:
    """Its weights are transposed."""
    w, r = (Tensor(weight.dtype, weight.dims and swap_last(weight.shape)) for weight in (w, r))
    return recurrent(4, x, w, r, others, hidden_size, direction)


@contrib("AttnLSTM")
def attention_lstm(
    x: Tensor, w: Tensor, r: Tensor, *others: Tensor | None, hidden_size: int = 0, direction: str = "forward"
) -> Outputs:
    """The first weight reads the input and, beside it, what was attended to in the memory."""
    query_weight, memory_weight, v, memory, _, attention_weight = (*others[5:], *[None] * 6)[:6]
    directions, hidden = 1 + (direction == "bidirectional"), hidden_size or r.of_rank(3)[2]
    (_, batch, features), (_, depth, size) = x.of_rank(3), (memory_weight or UNKNOWN).of_rank(3)
    expect(memory, (batch, None, depth), "the memory")
    expect(memory_weight, (directions, depth, size), "the memory's weight")
    expect(query_weight, (directions, hidden, size), "the query's weight")
    expect(v, (directions, size), "V")
    attended = attention_weight.of_rank(3)[2] if attention_weight else depth
    expect(w, (directions, 4 * hidden, features + attended), "the weight")
    return recurrent(4, x, UNKNOWN, r, others, hidden_size, direction)


@rule("GRUUnit")
def gru_unit(hidden: Tensor) -> Output:
    return hidden.dims


def _windowed(state: Shape, state_window: int) -> Shape:
    return (state_window, *state) if state_window else state


@contrib("LinearAttention")
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    state_window: int = 0,
) -> Outputs:
    batch, length, width = query.of_rank(3)
    head, value_head = head_size(width, q_num_heads), head_size(value.of_rank(3)[2], kv_num_heads)
    for x, what in (key, "the key"), (value, "the value"), (decay, "decay"), (beta, "beta"):
        expect(x, (batch, length, None), what)
    if key.dims is not None:
        expect_multiple(key.shape[2], head, "the width of the key and the size of a head")
        expect_multiple(kv_num_heads * head, key.shape[2], "the heads of the value and the key")
    for gate, other_width in (decay, kv_num_heads * head), (beta, 1):
        if gate and gate.dims is not None:
            one_of(gate.shape[2], (kv_num_heads, other_width), "the width of decay or beta")
    state = _windowed((batch, kv_num_heads, head, value_head), state_window)
    expect(past, state, "the past state")
    return [(batch, length, max(q_num_heads, kv_num_heads) * value_head), Tensor((past or query).dtype, state)]


@contrib("GatedDeltaNet")
def gated_delta_net(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    offsets: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    initial_state: Tensor | None = None,
    *,
    state_update_capacity: int = 0,
) -> Outputs:
    """The tokens lie along one axis or two. Without a value, the query holds all three projections."""
    if value:
        *tokens, key_heads, head = query.shape if query.rank > 2 else query.of_rank(3)
        heads, value_head = value.of_rank(query.rank)[-2:]
        key_width = key_heads * head
        for x, dims in (key, (key_heads, head)), (value, (heads, value_head)):
            expect(x, (*[None] * len(tokens), *dims), "the key or the value")
            if x and x.dims is not None:
                same(count(x.shape[:-2]), count(tokens), "the tokens of the query, the key and the value")
        expect_multiple(heads, key_heads, "the heads of the value and the query")
    else:
        *tokens, width = query.shape if query.rank > 1 else query.of_rank(2)
        _, heads, value_head, head = (initial_state or UNKNOWN).of_rank(4)
        key_width = (width - heads * value_head) // 2
    if offsets:
        batch = offsets.of_rank(1)[0] - 1
    else:
        batch = tokens[0] if len(tokens) == 2 else (initial_state or UNKNOWN).of_rank(4)[0]
    per_head: Size = 1
    if decay and (decay.dims is None or decay.rank > len(tokens) + 1):
        per_head = head if decay.dims else unknown(decay)
    for gate in decay, beta:
        if gate and gate.dims is not None:
            runtime_expects(gate, (*tokens, heads, head)[: gate.rank])
    expect(initial_state, (batch, heads, value_head, head), "the initial state")
    update = state_update_capacity * (heads * per_head + key_width + heads * value_head)
    return [(*tokens, heads, value_head), (batch, heads, value_head, head), (batch, update)]


def _expect_depthwise(w: Tensor, bias: Tensor | None, channels: Size) -> None:
    if w.dims is not None:
        same_shape(w.shape[:2], (channels, 1), "the dims of the weight and the channels")
    expect(bias, (channels,), "the bias")


@contrib("CausalConvWithState")
def causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
    state_length: int = 0,
    state_channels_last: int = -1,
    input_channels: int = 0,
    state_update_capacity: int = 0,
) -> Outputs:
    if x.dims is None:
        return [None, dims_of(past)]
    output = x.shape if x.rank > 2 else x.of_rank(3)
    output = with_dim(output, -1, input_channels) if input_channels else output
    kept = state_length or ((w.shape if w.dims else w.of_rank(3))[-1] - 1) * dilation
    state = with_dim(output, 1 if channels_last else -1, kept)
    if channels_last and state_channels_last == 0:
        state = (output[0], output[-1], kept)
    _expect_depthwise(w, bias, count(output[2:]) if channels_last else output[1])
    state = _windowed(state, state_window)
    expect(past, state, "the past state")
    return [output, state, (output[0], state_update_capacity, output[-1])]


@contrib("VarlenCausalConvWithState")
def packed_causal_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    initial_state: Tensor | None = None,
    *,
    dilation: int = 1,
    state_update_capacity: int = 0,
) -> Outputs:
    tokens, channels = x.of_rank(2)
    state = offsets.of_rank(1)[0] - 1, channels, (w.of_rank(3)[2] - 1) * dilation
    _expect_depthwise(w, bias, channels)
    expect(initial_state, state, "the initial state")
    runtime_expects_offsets(offsets, tokens)
    return [(tokens, channels), dims_of(initial_state) or state, (state[0], state_update_capacity, state[1])]


@contrib("ConvStateReplay", "GatedDeltaNetStateReplay")
def replay(source: Tensor, captured: Tensor, destination: Tensor) -> Output:
    return destination.dims


@contrib("Mamba2Verify")
def mamba(projection: Tensor, conv_state: Tensor, ssm_state: Tensor) -> Outputs:
    rows, conv, ssm = projection.of_rank(2)[0], conv_state.of_rank(3), ssm_state.of_rank(4)
    output = (rows, ssm[1] * ssm[3])
    return [output, conv, ssm, (rows, conv[1]), output]
