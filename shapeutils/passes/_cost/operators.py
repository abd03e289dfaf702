"""The multiply-adds of one node. Products count as dense: padding, masks and windows save nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from onnx import NodeProto, helper

from shapeutils import Analysis, Size, TensorType
from shapeutils.passes._cost.formulas import Formula, Uncountable, UpperBounds, combine, extreme

KNOWN_DOMAINS = frozenset(
    {"", "ai.onnx", "ai.onnx.ml", "ai.onnx.preview", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc"}
)
HAS_PRODUCTS = re.compile(
    "Conv|MatMul|Gemm(?!a)|Attention|LSTM|MoE|Proj|DeltaNet|Mamba|HyperConnection|CDist|^Linear|^SVM|^GatedRelative"
)
"""Among the operators of those domains, the ones that must be named if no function here counts them."""


class Operands:
    """A node's shapes, with upper bounds for sizes that depend on data. `is_bound` says whether it used one."""

    def __init__(self, node: NodeProto, analysis: Analysis, bounds: UpperBounds) -> None:
        self.node, self._analysis, self._bounds = node, analysis, bounds
        self.is_bound = False

    def has(self, position: int) -> bool:
        return position < len(self.node.input) and bool(self.node.input[position])

    def input(self, position: int) -> list[Size]:
        return self.shape(self.node.input[position])

    def output(self, position: int = 0) -> list[Size]:
        return self.shape(self.node.output[position])

    def attribute(self, name: str, default: Any = None) -> Any:
        return next((helper.get_attribute_value(a) for a in self.node.attribute if a.name == name), default)

    def shape(self, name: str) -> list[Size]:
        shape = self._analysis.shape(name) if isinstance(self._analysis.get(name), TensorType) else None
        if shape is None:
            raise Uncountable(f"the rank of {name!r} is unknown")
        return [self._upper(size) for size in shape] if self._bounds.unknowns else list(shape)

    def scalar(self, position: int) -> Size | None:
        name = self.node.input[position] if self.has(position) else ""
        contents = self._analysis.contents(name) if name in self._analysis else None
        value = contents[0] if contents else None
        return None if value is None or isinstance(value, float) else self._upper(value)

    def _upper(self, size: Size) -> Size:
        self.is_bound |= self._bounds.is_open(size)
        return self._bounds.upper(size)


def _product(*factors: Formula) -> Formula:
    return combine("*", factors)


def _sum(*terms: Formula) -> Formula:
    return combine("+", terms)


def _convolution(node: Operands, weight: int = 1) -> Formula:
    return _product(*node.input(weight)[1:], *node.output())


def _transposed_convolution(node: Operands, weight: int = 1) -> Formula:
    return _product(*node.input(weight)[1:], *node.input(0))


def _matrix_product(node: Operands) -> Formula:
    a, inner = node.input(0), -1
    if len(a) > 1 and node.attribute("transA"):
        inner = 0 if node.attribute("transBatchA") else -2
    return _product(a[inner], *node.output())


def _recurrent(node: Operands) -> Formula:
    """Each step of each row goes through both weights. With `sequence_lens`, rows may stop early."""
    node.is_bound |= node.has(4)
    return _product(*node.input(0)[:2], _sum(_product(*node.input(1)), _product(*node.input(2))))


def _einsum(node: Operands) -> Formula:
    """The operands are contracted in pairs from the left. Each pair costs the product of the sizes of its indices."""
    left, arrow, right = node.attribute("equation", b"").decode().replace(" ", "").partition("->")
    if not arrow:
        right = "..." + "".join(sorted(index for index in left if index.isalpha() and left.count(index) == 1))
    operands = [_indices(term, node.input(position)) for position, term in enumerate(left.split(","))]
    result, held, terms = _indices(right, node.output()), operands[0], []
    for position, operand in enumerate(operands[1:], 2):
        for index, size in operand.items():
            both = {size, held.get(index, 1)} - {1}
            held[index] = result[index] if len(both) > 1 and index in result else extreme("max", *both or {1})
        terms.append(_product(*held.values()))
        needed = set(result).union(*operands[position:])
        held = {index: size for index, size in held.items() if index in needed}
    return _sum(*terms)


def _indices(term: str, shape: list[Size]) -> dict[str | int, Size]:
    """The axes of an ellipsis are numbered from the right, as they broadcast."""
    before, _, after = term.partition("...")
    indices: Iterable[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
    return dict(zip(indices, shape))


def _attention(node: Operands) -> Formula:
    """Each key meets each element of the query once, and each value each element of the output."""
    keys = node.input(1)[-2] + (node.input(4)[2] if node.has(4) else 0)
    return _product(keys, _sum(_product(*node.input(0)), _product(*node.output())))


def _with_past(node: Operands, new: Size, position: int, is_shared: bool) -> Size:
    """The number of keys. A shared buffer holds the new ones too, and may not be full."""
    if not node.has(position):
        return new
    node.is_bound |= is_shared
    return node.input(position)[-2] + (0 if is_shared else new)


def _projected_attention(node: Operands, past: int = 4) -> Formula:
    x, width, output = node.input(0), node.input(1)[1], node.output()
    query = node.attribute("qkv_hidden_sizes", [width // 3])[0]
    keys = _with_past(node, x[1], past, bool(node.attribute("past_present_share_buffer")))
    return _sum(_product(width, *x), _product(*x[:2], keys, query + output[-1]))


def _multi_head_attention(node: Operands) -> Formula:
    query, output = node.input(0), node.output()
    key = node.input(1) if node.has(1) else query
    keys = _with_past(node, key[2 if len(key) == 4 else 1], 6, node.has(8))
    return _product(*output[:2], keys, output[2] + (query if len(query) == 3 else output)[2])


def _group_query_attention(node: Operands) -> Formula:
    if (keys := node.scalar(6)) is None:
        keys, node.is_bound = node.output(1)[2], True
    return _product(2, keys, *node.output())


def _experts(node: Operands) -> Formula:
    """Each row goes through the matrices of k experts."""
    matrices = [_product(*node.input(position)[1:]) for position in (2, 4, 6) if node.has(position)]
    return _product(node.attribute("k", 1), *node.input(0)[:-1], _sum(*matrices))


_FAMILIES: dict[str, Callable[[Operands], Formula]] = {
    "Conv ConvInteger DeformConv FusedConv NhwcConv NhwcFusedConv": _convolution,
    "QLinearConv": partial(_convolution, weight=3),
    "ConvTranspose ConvTransposeWithDynamicPads": _transposed_convolution,
    "QLinearConvTranspose": partial(_transposed_convolution, weight=3),
    "MatMul MatMulInteger QLinearMatMul Gemm FusedGemm QGemm GemmFastGelu GemmFloat8 FusedMatMul TransposeMatMul "
    "FusedMatMulActivation DynamicQuantizeMatMul MatMulInteger16 MatMulIntegerToFloat MatMulNBits MatMulBnb4 "
    "MatMulFpQ4 MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight QOrderedMatMul": _matrix_product,
    "RNN GRU LSTM DynamicQuantizeLSTM": _recurrent,
    "Einsum": _einsum,
    "Attention": _attention,
    "QAttention": partial(_projected_attention, past=8),
    "DecoderMaskedSelfAttention": _projected_attention,
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
    "MoE": _experts,
}
_COUNTERS = {op: counter for ops, counter in _FAMILIES.items() for op in ops.split()}


def counter_of(domain: str, op: str) -> Callable[[Operands], Formula] | None:
    """None for an operator that has no multiply-adds."""
    if (domain, op) == ("com.microsoft", "Attention"):
        return _projected_attention
    if domain in KNOWN_DOMAINS and (op in _COUNTERS or not HAS_PRODUCTS.search(op)):
        return _COUNTERS.get(op)
    return no_count


def no_count(node: Operands) -> Formula:
    raise Uncountable("there is no count for this operator")
