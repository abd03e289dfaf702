import pytest

from tests.graphs import check, problem


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("RandomNormal<shape = [2, 5]>()", "float32[2, 5]"),
        ("RandomUniform<shape = [3], dtype = 11>()", "float64[3]"),
        ("RandomNormalLike(x)", "float32[N, 3]"),
        ("RandomUniformLike<dtype = 11>(x)", "float64[N, 3]"),
        ("Bernoulli<dtype = 9>(x)", "bool[N, 3]"),
        ("Multinomial(x)", "int32[N, 1]"),
        ("Multinomial<sample_size = 4, dtype = 7>(x)", "int64[N, 4]"),
    ],
)
def test_draws(node, expected):
    check(f"(float[N, 3] x) => (y) {{ y = {node} }}", expected, sizes=[{"N": 5}])


def test_two_draws_share_no_size():
    analysis = check(
        """() => (a, b) <int64[1] n = {1}> {
            half = ConstantOfShape<value = float[1] {0.5}>(n)
            i = Bernoulli<dtype = 7>(half)
            j = Bernoulli<dtype = 7>(half)
            a = ConstantOfShape(i)
            b = ConstantOfShape(j)
        }""",
        ["float32[?]", "float32[?]"],
    )
    assert analysis["a"] != analysis["b"]
    assert {unknown.cause for unknown in analysis.unknowns} == {"data"}


@pytest.mark.parametrize(("opset", "mask"), [(7, "float32"), (10, "bool"), (22, "bool")])
def test_dropout(opset, mask):
    check("(float[N, 3] x) => (y, m) { y, m = Dropout(x) }", ["float32[N, 3]", f"{mask}[N, 3]"], opset=opset)


def test_bad_dtype():
    assert "-1 is no dtype" in problem("() => (y) { y = RandomNormal<shape = [2], dtype = -1>() }")
