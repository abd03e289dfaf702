import pytest

from tests.graphs import check


@pytest.mark.parametrize(
    "node",
    [
        "Softmax(x)",
        "LogSoftmax<axis = 1>(x)",
        "Hardmax(x)",
        "LpNormalization(x)",
        "LRN<size = 3>(x)",
        "MeanVarianceNormalization(x)",
        "InstanceNormalization(x, c, c)",
        "GroupNormalization<num_groups = 2>(x, c, c)",
        "BatchNormalization(x, c, c, c, c)",
        "RMSNormalization(x, c)",
    ],
)
def test_the_shape_stays(node):
    text = f"(float[N, 4, H, 4] x, float[4] c) => (y) {{ y = {node} }}"
    check(text, "float32[N, 4, H, 4]", opset=23, sizes=[{"N": 2, "H": 3}])


@pytest.mark.parametrize(
    ("opset", "attributes", "statistics"), [(9, "", "a, b, d, e"), (15, "<training_mode = 1>", "a, b")]
)
def test_batch_statistics(opset, attributes, statistics):
    check(
        f"""(float[N, 3, L] x, float[3] c) => (y, {statistics})
        {{ y, {statistics} = BatchNormalization{attributes}(x, c, c, c, c) }}""",
        ["float32[N, 3, L]", *["float32[3]" for _ in statistics.split()]],
        opset=opset,
        sizes=[{"N": 2, "L": 5}],
    )


def test_layer_statistics():
    check(
        "(double[N, 3, 4] x, double[3, 4] s) => (y, a, b) { y, a, b = LayerNormalization<axis = -2>(x, s) }",
        ["float64[N, 3, 4]", "float32[N, 1, 1]", "float32[N, 1, 1]"],
    )
