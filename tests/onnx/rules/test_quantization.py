import pytest

from tests.graphs import check, problem


@pytest.mark.parametrize(
    ("call", "dtype", "opset"),
    [("(x, s)", "uint8", 10), ("(x, s, z)", "int8", 13), ("<output_dtype = 5>(x, s)", "int16", 21)],
)
def test_there_and_back(call, dtype, opset):
    check(
        f"""(float[N, 3] x) => (q, y) <float s = {{2}}, int8 z = {{1}}>
        {{ q = QuantizeLinear{call} y = DequantizeLinear(q, s) }}""",
        [f"{dtype}[N, 3]", "float32[N, 3]"],
        opset=opset,
    )


@pytest.mark.parametrize(("number", "dtype"), [(22, "int4"), (17, "float8e4m3fn"), (25, "uint2")])
def test_narrow_dtypes_keep_the_logical_shape(number, dtype):
    text = f"(float[N, 3] x, float s) => (q) {{ q = QuantizeLinear<output_dtype = {number}>(x, s) }}"
    check(text, f"{dtype}[N, 3]", opset=25, run=False)


@pytest.mark.parametrize(("attributes", "dtype"), [("", "float16"), ("<output_dtype = 1>", "float32")])
def test_dequantized_dtype(attributes, dtype):
    text = f"(int8[N] x, float16 s) => (y) {{ y = DequantizeLinear{attributes}(x, s) }}"
    check(text, f"{dtype}[N]", opset=23, run=not attributes)


def test_dynamic():
    check(
        "(float[N, 3] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }", ["uint8[N, 3]", "float32[]", "uint8[]"]
    )


def test_matmul():
    check(
        """(uint8[N, M, 3] a, uint8[3, 5] b) => (y) <float s = {1}, uint8 z = {0}>
        { y = QLinearMatMul(a, s, z, b, s, z, s, z) }""",
        "uint8[N, M, 5]",
    )


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Pack<bits = 3>(x)", "uint8[11, (3*N + 7)//8]"),
        ("Pack<bits = 5, axis = 0, output_type = 12>(x)", "uint32[2, N]"),
        ("Pack<radix = 3, group_size = 5, axis = 0>(x)", "uint8[3, N]"),
        ("Pack<radix = 4, group_size = 4, axis = 0>(x)", "uint8[3, N]"),
        ("Unpack<bits = 3, axis = 0>(x, n)", "uint8[29, N]"),
        ('DequantizePacked<format = "gguf:q4_0", shape = [2, 32], output_dtype = 10>(blocks)', "float16[2, 32]"),
    ],
)
def test_packing(node, expected):
    text = f"(uint8[11, N] x, uint8[36] blocks) => (y) <int64 n = {{29}}> {{ y = {node} }}"
    check(text, expected, opset=29, run=False)


@pytest.mark.parametrize("attributes", ["bits = 9", "bits = 2, radix = 3", "radix = 3, group_size = 1000000000"])
def test_bad_code_width(attributes):
    assert "it needs bits" in problem(f"(uint8[N] x) => (y) {{ y = Pack<{attributes}>(x) }}", opset=29)
