import numpy as np
import pytest

from tests.graphs import check


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("ReduceSum(x, last)", "float32[N, 1]"),
        ("ReduceMax<keepdims = 0>(x)", "float32[]"),
        ("ReduceMean<noop_with_empty_axes = 1>(x)", "float32[N, W]"),
        ("ReduceSum(x, axes)", "float32[?, ?]"),
        ("ArgMax<keepdims = 0>(x)", "int64[W]"),
    ],
)
def test_reductions(node, expected):
    text = f"(float[N, W] x, int64[1] axes) => (r) <int64[1] last = {{-1}}> {{ r = {node} }}"
    check(text, expected, feeds={"axes": np.array([0])})


def test_a_product_of_dims_is_followed():
    check("(float[N, 3, W] x) => (r) { s = Shape(x)  n = ReduceProd(s)  r = ConstantOfShape(n) }", "float32[3*N*W]")
