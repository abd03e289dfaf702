import pytest
from onnx import TensorProto, helper

from tests.graphs import check, model
from tests.onnx.rules.microsoft.nodes import cases, check_node, node_text

ON_THE_CPU = """
    float[N, M] x
    ExpandDims(x, one)
    float32[N, 1, M]

    float[2, 2, C] x, int32[N, 2] at
    GatherND(x, at)
    float32[N, C]

    float[N, M] x
    Pad(x, pads)
    float32[N + 3, M + 1]

    float[B, N, M] x
    Trilu(x)
    float32[B, N, M]

    int32[1] n
    Range(one, n)
    int32[?]

    uint8[N, 3] a, uint8[N, M] b
    QLinearConcat<axis = -1>(s, z, a, s, z, b, s, z)
    uint8[N, M + 3]

    uint8[5, 32] x, int64[B, S] at, float[5, 4] k
    GatherBlockQuantized<block_size = 16>(x, at, k)
    float32[B, S, 64]

    uint8[5, 32] x, int32[S] at, float16[5, 2] k
    GatherBlockQuantized<block_size = 16, bits = 8>(x, at, k)
    float16[S, 32]

    uint8[4, 34] x, int64[B, S] at
    GatherPacked<K = 32, packed_type = 8, output_dtype = 1>(x, at)
    float32[B, S, 32]

    float[N] x
    Unique(x)
    float32[?]; int64[N]; int64[?]

    float[N, M] x
    DynamicTimeWarping(x)
    int32[2, ?]

    float[1, 3, 5] x
    DynamicTimeWarping(x)
    int32[2, ?]
"""


@pytest.mark.parametrize(("inputs", "call", "expected"), cases(ON_THE_CPU))
def test_on_the_cpu(inputs, call, expected):
    check_node(inputs, call, expected)


def test_dynamic_slice():
    check_node("float[N, 7] x", "DynamicSlice(x, one, two, one)", "float32[N, 1]", domain="", opset=9)


@pytest.mark.parametrize(("kind", "expected"), [("int64", "int64[4]"), ("float", "float32[4]")])
def test_range_steps_by_one(kind, expected):
    text = f"(float[N] x) => (r) <{kind} a = {{1}}, {kind} b = {{5}}> {{ r = com.microsoft.Range(a, b) }}"
    check(text, expected)


def test_a_table_of_four_bits_is_gathered_on_any_axis():
    proto = model(
        node_text(
            "int64[N] at, float[2, 5] k",
            "GatherBlockQuantized<block_size = 16, gather_axis = 1, quantize_axis = 0>(x, at, k)",
        )
    )
    proto.graph.initializer.append(helper.make_tensor("x", TensorProto.INT4, (32, 5), bytes(80), raw=True))
    check(proto, "float32[32, N]")


def test_an_empty_matrix_has_no_path():
    check_node("float[N, 5] x", "DynamicTimeWarping(x)", "int32[2, ?]", sizes=[{"N": 0}, {"N": 1}])


def test_plugins_of_tensorrt():
    attributes = "max_output_boxes = 9, background_class = 0, box_coding = 0, score_activation = 0, "
    attributes += 'iou_threshold = 0.5, score_threshold = 0.5, plugin_version = "1"'
    expected = "int32[B, 1]; float32[B, 9, 4]; float32[B, 9]; int32[B, 9]"
    check_node(
        "float[B, N, 4] b, float[B, N, C] p", f"EfficientNMS_TRT<{attributes}>(b, p)", expected, domain="", run=False
    )
