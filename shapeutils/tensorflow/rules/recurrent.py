"""Fused recurrent cells, and the CTC loss and decoders that read their output."""

from shapeutils.context import Shape, same, same_shape, unknown, unknown_element
from shapeutils.engine.rules import Outputs
from shapeutils.symbolic import Size
from shapeutils.tensorflow.registry import rule
from shapeutils.tensorflow.rules.sparse import sparse
from shapeutils.values.model import Tensor


def _state(x: Shape, state: Tensor, weights: Tensor, gates: int) -> Shape:
    """The weights take an input and a state, side by side, to all gates."""
    (rows, width), (batch, cells) = x, state.of_rank(2)
    same_shape(weights.of_rank(2), (width + cells, gates * cells), "the weights' dims and those that the cell needs")
    return same(rows, batch, "the batch sizes"), cells


@rule("LSTMBlockCell")
def lstm_cell(x: Tensor, cell_state: Tensor, output: Tensor, weights: Tensor) -> Outputs:
    return [same_shape(_state(x.of_rank(2), cell_state, weights, 4), output.of_rank(2))] * 7


@rule("BlockLSTM", "BlockLSTMV2")
def lstm(longest: Tensor, x: Tensor, cell_state: Tensor, output: Tensor, weights: Tensor) -> Outputs:
    steps, *each = x.of_rank(3)
    return [(steps, *same_shape(_state(tuple(each), cell_state, weights, 4), output.of_rank(2)))] * 7


@rule("GRUBlockCell")
def gru_cell(x: Tensor, state: Tensor, weights: Tensor) -> Outputs:
    return [_state(x.of_rank(2), state, weights, 2)] * 4


def _batch(logits: Tensor, lengths: Tensor) -> Size:
    return same(logits.of_rank(3)[1], lengths.of_rank(1)[0], "the batch and the number of lengths")


@rule("CTCGreedyDecoder", "CTCBeamSearchDecoder")
def ctc_decode(logits: Tensor, lengths: Tensor, *, top_paths: int = 1) -> Outputs:
    """The indices of all paths, then their values and their shapes. A step gives at most one label."""
    steps, batch = logits.of_rank(3)[0], _batch(logits, lengths)
    paths = [
        sparse(unknown("data", high=steps * batch), [batch, unknown_element("data", 0, steps)])
        for _ in range(top_paths)
    ]
    return [*[output for outputs in zip(*paths) for output in outputs], (batch, top_paths)]


@rule("CTCLoss", "CTCLossV2")
def ctc_loss(logits: Tensor, label_indices: Tensor, labels: Tensor, lengths: Tensor) -> Outputs:
    return [(_batch(logits, lengths),), logits.of_rank(3)]
