"""The text of a formula on an output stays fit for a program that evaluates it."""

import pytest

from shapeutils import infer_shapes
from tests.graphs import model

JOINED = "y = Concat <axis = 0> (x, x, other)"
HALVED = "y = Slice (x, zero, end, zero, two)"
PAIRS = "grid = Reshape (x, pairs)  y = ReduceSum <keepdims = 0> (grid, one)"


def written(nodes, text, third="m", **options):
    proto = model(f"""(float[n] x, float[k] other, float[m] third) => (float[?] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] end = {{9223372036854775807}},
        int64[2] pairs = {{-1, 2}}> {{ {nodes} }}""")
    proto.graph.input[2].type.tensor_type.shape.dim[0].dim_param = third
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = text
    annotated = infer_shapes(proto, **options)
    assert infer_shapes(annotated) == annotated
    (dim,) = annotated.graph.output[0].type.tensor_type.shape.dim
    return dim.dim_param or dim.dim_value


@pytest.mark.parametrize(
    ("nodes", "text"),
    [(JOINED, "n * 2 + k"), (JOINED, "n+k+n"), (HALVED, "( 1 + n ) // 2"), (PAIRS, "n // 2"), (PAIRS, "n / 2")],
)
def test_a_true_formula_keeps_its_spelling(nodes, text):
    assert written(nodes, text) == text


@pytest.mark.parametrize(
    ("nodes", "text", "expected"),
    [
        (JOINED, "n + k", "k + 2 * n"),
        (JOINED, "n+k", "k + 2*n"),
        (JOINED, "height * 2", "k + 2*n"),
        (JOINED, "total", "k + 2*n"),
        (JOINED, "n +", "k + 2 * n"),
        (HALVED, "n / 2", "( n + 1 ) // 2"),
    ],
)
def test_a_false_formula_is_replaced_and_spaced_as_it_was(nodes, text, expected):
    assert written(nodes, text) == expected


def test_a_formula_follows_the_sizes_that_are_fixed():
    assert written(JOINED, "n * 2 + k", sizes={"k": 1}) == "2 * n + 1"
    assert written(JOINED, "n * 2 + k", sizes={"k": 1, "n": 2}) == 5


def test_a_formula_that_is_also_the_name_of_an_input_dim_is_not_taken_for_that_dim():
    assert written(JOINED, "n * 2 + k", third="n * 2 + k") == "k + 2 * n"
    assert written("y = Concat <axis = 0> (other, x)", "k + n", third="k + n") == "( k + n )"
