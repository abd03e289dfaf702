"""Where a constant meets a new dim: class tokens, masks, grids and initial states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from onnx import NodeProto

from shapeutils import Dim
from shapeutils.passes._unfreeze.producers import BROADCASTING, axis_of
from shapeutils.passes._unfreeze.rebuilder import Rebuilder, attribute
from shapeutils.passes._unfreeze.stretching import stretched

Group: TypeAlias = dict[int, int]
"""Axes that must have one size: for the position of an input, its axis."""

_SHARE_A_BATCH: dict[str, Sequence[int]] = {
    "DeformConv": (0, 2, 4),
    "EmbedLayerNormalization": (0, 1, 7),
    "GridSample": (0, 1),
    "GroupQueryAttention": (0, 1, 2, 3, 4, 5),
    "MaxUnpool": (0, 1),
    "MultiHeadAttention": (0, 1, 2, 4, 6, 7),
    "NegativeLogLikelihoodLoss": (0, 1),
    "NonMaxSuppression": (0, 1),
    "SoftmaxCrossEntropyLoss": (0, 1),
    "TensorScatter": (0, 1, 2),
}


def mend_operands(graph: Rebuilder, node: NodeProto) -> None:
    ranks = {i: len(dims) for i, name in enumerate(node.input) if name and (dims := graph.shape(name)) is not None}
    for group, broadcasts in _groups(node, ranks) if len(ranks) > 1 else ():
        axes = {i: axis % ranks[i] for i, axis in group.items() if i in ranks and -ranks[i] <= axis < ranks[i]}
        sizes = {i: (graph.shape(node.input[i]) or ())[axis] for i, axis in axes.items()}
        new = next((size for size in sizes.values() if isinstance(size, Dim) and graph.new_dims.names_in(size)), None)
        for i, size in sizes.items() if new else ():
            if new and size == graph.new_dims.before(new) != 0 and not (broadcasts and size == 1):
                node.input[i] = stretched(graph, node, node.input[i], axes[i], new)


def _groups(node: NodeProto, ranks: dict[int, int]) -> Iterator[tuple[Group, bool]]:
    """Each with whether a 1 broadcasts in it."""
    op, rank = node.op_type, max(ranks.values())

    def aligned(inputs: Sequence[int], axes: Sequence[int], broadcasts: bool) -> Iterator[tuple[Group, bool]]:
        return ((dict.fromkeys(inputs, axis), broadcasts) for axis in axes)

    if op in BROADCASTING or op == "MatMul":
        yield from aligned([*ranks], range(-rank, -2 if op == "MatMul" else 0), True)
    elif op == "Gemm":
        yield {0: attribute(node, "transA", 0), 2: -2}, True
    elif op in ("Concat", "GatherElements", "ScatterElements") and rank:
        yield from aligned([*ranks], [axis for axis in range(rank) if axis != attribute(node, "axis", 0) % rank], False)
        yield from aligned((1, 2), range(rank) if op == "ScatterElements" else (), False)
    elif op == "GatherND":
        yield from aligned((0, 1), range(attribute(node, "batch_dims", 0)), False)
    elif op == "ScatterND":
        indexed = ranks.get(1, 1) - 1
        yield from aligned((1, 2), range(indexed), False)
        yield from aligned((0, 2), range(indexed - ranks.get(2, 0), 0), False)
    elif op in ("LSTM", "GRU", "RNN", "AttnLSTM", "DynamicQuantizeLSTM"):
        batch = 0 if attribute(node, "layout", 0) else 1
        yield {0: batch, 4: 0, 5: batch, 6: batch}, False
    elif op == "ReverseSequence":
        yield {0: attribute(node, "batch_axis", 1), 1: 0}, False
    elif op == "Attention" and node.domain == "com.microsoft":
        yield {0: 0, 3: 0, 4: 1}, False
    elif op == "Attention":
        yield from aligned((0, 1, 2, 4, 5, 6), [0], False)
        yield {0: 0, 3: -4}, True
    elif op == "RotaryEmbedding" and node.domain != "com.microsoft":
        yield from aligned((0, 3) if 3 in ranks else (0, 1, 2), [0], False)
    elif op == "RotaryEmbedding":
        yield {0: 0, 1: -2}, False
    elif op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        yield {0: -3, 1: -3}, True
    elif op == "Einsum":
        terms = attribute(node, "equation", b"").decode(errors="replace").replace(" ", "").partition("->")[0].split(",")
        for label in sorted(set("".join(terms)) - {"."}):
            yield {i: axis_of(label, term) for i, term in enumerate(terms) if label in term}, True
    elif op in _SHARE_A_BATCH:
        yield from aligned(_SHARE_A_BATCH[op], [0], False)
