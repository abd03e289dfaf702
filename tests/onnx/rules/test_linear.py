import pytest

from tests.graphs import check, problem


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("MatMul(a, b)", "B, S, 5"),
        ("MatMul(a, v)", "B, S"),
        ("Gemm<transA = 1>(b, b)", "5, 5"),
        ('Einsum<equation = "...k, kn -> n...">(a, b)', "5, B, S"),
        ('Einsum<equation = "kn, bsk">(b, a)', "B, 5, S"),
    ],
)
def test_products(node, expected):
    check(f"(float[B, S, 4] a, float[4, 5] b, float[4] v) => (r) {{ r = {node} }}", f"float32[{expected}]")


def test_a_product_proves_its_inner_dims_equal_even_for_earlier_values():
    text = "(float[N, K] x, float[4, 2] w) => (a, r) { a = Relu(x)  r = MatMul(a, w) }"
    check(text, ["float32[N, 4]", "float32[N, 2]"])


def test_the_error_names_node_dims_and_inputs():
    assert problem("(float[N, 64] a, float[48, 2] b) => (r) { r = MatMul(a, b) }") == (
        "node 'r' (MatMul): inner dims differ, 64 and 48\n  float32[N, 64]  from 'a'\n  float32[48, 2]  from 'b'"
    )
