"""Corners of the common operators, where a version of the spec or the runtime departs from the usual reading."""

import pytest

from tests.graphs import check


@pytest.mark.parametrize(
    ("a", "attributes", "dims"),
    [("4", "<transA = 1>", "5"), ("B, N, 4", "", "B, N, 5"), ("B, 4, N", "<transA = 1>", "B, N, 5")],
)
def test_gemm_takes_any_rank_from_opset_29(a, attributes, dims):
    text = f"(float[{a}] a, float[4, 5] b, float[5] c) => (y) {{ y = Gemm{attributes}(a, b, c) }}"
    check(text, f"float32[{dims}]", opset=29, run=False)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("ReduceSum<keepdims = 2>(x)", "float32[]"),
        ("ReduceSum<noop_with_empty_axes = 2>(x)", "float32[1, 1, 1]"),
        ("ArgMax<keepdims = -1>(x)", "int64[1, 4]"),
        ("AveragePool<kernel_shape = [3], strides = [2], ceil_mode = 2>(x)", "float32[N, 1, 1]"),
    ],
)
def test_only_a_one_sets_these_flags(node, expected):
    check(f"(float[N, 1, 4] x) => (y) {{ y = {node} }}", expected, sizes=[{"N": 3}])


@pytest.mark.parametrize(("length", "stride", "size"), [("7", 2, "3"), ("8", 2, "?"), ("L", 1, "L - 2"), ("L", 2, "?")])
def test_valid_pooling_rounds_up_only_in_the_runtime(length, stride, size):
    node = f'MaxPool<kernel_shape = [3], strides = [{stride}], ceil_mode = 1, auto_pad = "VALID">(x)'
    sizes = [{"N": 1} | ({"L": n} if length == "L" else {}) for n in (3, 4, 9)]
    check(f"(float[N, 1, {length}] x) => (y) {{ y = {node} }}", f"float32[N, 1, {size}]", sizes=sizes)


def test_bit_cast():
    check("(float[N, 3] x) => (y) { y = BitCast<to = 6>(x) }", "int32[N, 3]", opset=26)
