"""Recurrent layers, and operators that carry a state from one chunk of a sequence to the next."""

from collections.abc import Callable, Sequence

from shapeutils.context import Shape, decide, invalid_if, same_shape, unknown
from shapeutils.engine.rules import Outputs
from shapeutils.errors import ShapeError
from shapeutils.onnx.registry import rule
from shapeutils.onnx.rules.layer_operands import dims_of, expect, expect_multiple, head_size
from shapeutils.symbolic import equal
from shapeutils.symbolic.errors import Malformed
from shapeutils.values.model import Tensor

_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def recurrent(
    gates: int,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    others: Sequence[Tensor | None],
    hidden_size: int,
    direction: str,
    layout: int = 0,
) -> Outputs:
    """`others` are the bias, the lengths, the first states and the peepholes."""
    bias, lengths, first_h, first_c, peepholes = (*others, *[None] * 5)[:5]
    x, hidden = x.reshaped(x.of_rank(3)), hidden_size or r.of_rank(3)[2]
    if direction not in _DIRECTIONS:
        raise Malformed(f"direction cannot be {direction!r}")
    directions = _DIRECTIONS[direction]
    length, batch = (x.shape[1], x.shape[0]) if layout else x.shape[:2]
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    expect(w, (directions, gates * hidden, x.shape[2]), "the weight")
    expect(r, (directions, gates * hidden, hidden), "the recurrence weight")
    expect(bias, (directions, 2 * gates * hidden), "the bias")
    expect(lengths, (batch,), "sequence_lens")
    expect(first_h, state, "the first hidden state")
    expect(first_c, state, "the first cell state")
    expect(peepholes, (directions, 3 * hidden), "the peephole weight")
    return [(batch, length, directions, hidden) if layout else (length, *state), state, state]


def _layer(gates: int) -> Callable[..., Outputs]:
    def layer(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        *others: Tensor | None,
        hidden_size: int = 0,
        direction: str = "forward",
        layout: int = 0,
    ) -> Outputs:
        return recurrent(gates, x, w, r, others, hidden_size, direction, layout)

    return layer


rule("RNN")(_layer(gates=1))
rule("GRU")(_layer(gates=3))
rule("LSTM")(_layer(gates=4))


@rule("CausalConvWithState")
def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> Outputs:
    invalid_if(activation not in ("none", "silu", "swish"), f"activation cannot be {activation!r}")
    batch, channels, length = x.of_rank(3)
    state = batch, channels, (weight.of_rank(3)[2] - 1) * dilation
    expect(weight, (channels, 1, None), "the weight")
    expect(bias, (channels,), "the bias")
    expect(past, state, "the past state")
    return [(batch, channels, length), dims_of(past) or state]


def _check_gates(update_rule: str, decay: Tensor | None, beta: Tensor | None) -> None:
    if update_rule not in ("linear", "gated", "delta", "gated_delta"):
        raise Malformed(f"update_rule cannot be {update_rule!r}")
    for name, gate, is_needed in ("decay", decay, "gated" in update_rule), ("beta", beta, "delta" in update_rule):
        invalid_if(bool(gate) != is_needed, f"the rule {update_rule!r} takes {'a' if is_needed else 'no'} {name}")


@rule("LinearAttention")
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
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
) -> Outputs:
    if min(q_num_heads, kv_num_heads, v_num_heads + 1) < 1:
        raise ShapeError("the numbers of heads must be positive")
    expect_multiple(q_num_heads, kv_num_heads, "the heads of the query and the key")
    _check_gates(update_rule, decay, beta)
    (batch, length, width), heads = query.of_rank(3), v_num_heads or kv_num_heads
    head, value_head = head_size(width, q_num_heads), value.of_rank(3)[2] // heads
    state: Shape = batch, heads, head, value_head
    may_stretch = False
    if past and past.dims is not None:
        held = past.of_rank(4)
        own = batch, heads, held[2], value_head  # the head size may broadcast
        # The runtime's function also stretches a 1 to the past's dim, and puts the surplus into the output's width.
        may_stretch = any(a != b and decide(equal(a, 1)) is not False for a, b in zip(own, held))
        state = held if may_stretch else same_shape(held, own, "the dims of the past and the present state")
    for gate, other_width in (decay, heads * head), (beta, 1):
        if gate and gate.dims is not None:
            # The runtime's function reshapes and broadcasts a gate, and so takes other widths than the spec does.
            found = gate.of_rank(3)[2]
            is_odd = all(decide(equal(found, size)) is False for size in (heads, other_width))
            invalid_if(is_odd, f"decay or beta cannot have a width of {found}")
    dtype = (past or query).dtype
    output = batch, length, unknown("ambiguous") if may_stretch else (v_num_heads or q_num_heads) * state[3]
    return [output, Tensor(dtype, state), Tensor(dtype, (state[0], length, *state[1:]))]
