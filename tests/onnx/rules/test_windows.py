import pytest

from shapeutils import analyze
from tests.graphs import check, model, problem

SIZES = [{"L": n} for n in (3, 4, 5, 6, 7, 12)]


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Conv<strides = [2], pads = [1, 1]>(x, w)", "(L + 1)//2"),
        ("Conv<strides = [2]>(x, w)", "(L - 1)//2"),
        ('Conv<strides = [3], auto_pad = "SAME_UPPER">(x, w)', "(L + 2)//3"),
        ("Conv<dilations = [2], pads = [1, 1]>(x, w)", "L - 2"),
        ('ConvTranspose<strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]>(x, w)', "2*L"),
        ('ConvTranspose<strides = [4], auto_pad = "SAME_LOWER">(x, w)', "?"),
        ("ConvTranspose<strides = [2], dilations = [2], pads = [1, 0], output_padding = [1]>(x, w)", "2*L + 3"),
        ("MaxPool<kernel_shape = [2], strides = [2]>(x)", "L//2"),
        ("MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)", "L//2 + 1"),
        ("AveragePool<kernel_shape = [1], strides = [3], ceil_mode = 1>(x)", "(L + 2)//3"),
        ("GlobalMaxPool(x)", "1"),
    ],
)
def test_output_lengths(node, expected):
    check(
        f"(float[1, 1, L] x, float[1, 1, 3] w) => (r) {{ r = {node} }}",
        f"float32[1, 1, {expected}]",
        sizes=SIZES,
        opset=19,
    )


def test_a_valid_convolution_needs_a_least_size():
    analysis = check("(float[N, C, L] x, float[4, 2, 5] w) => (r) { r = Conv(x, w) }", "float32[N, 4, L - 4]")
    assert [(str(fact), fact.op) for fact in analysis.requirements] == [("C == 2", "Conv"), ("L >= 5", "Conv")]


def test_a_pool_larger_than_its_input_is_assumed_away_or_unknown():
    text = "(float[1, 1, L] x) => (r) { r = MaxPool<kernel_shape = [2], strides = [2]>(x) }"
    assert [str(fact) for fact in check(text, "float32[1, 1, L//2]").assumptions] == ["L >= 2"]
    check(text, "float32[1, 1, ?]", sizes=[{"L": 1}], assume_nonempty=False)


def test_a_kernel_that_cannot_fit():
    assert "window of 5 does not fit" in problem("(float[1, 1, 3] x, float[1, 1, 5] w) => (r) { r = Conv(x, w) }")


def test_a_pool_whose_formula_would_be_negative_is_outside_the_assumption():
    text = "(float[1, 1, L] x) => (r) { r = MaxPool<kernel_shape = [5], strides = [2]>(x) }"
    assert [str(fact) for fact in check(text, "float32[1, 1, (L - 3)//2]").assumptions] == ["L >= 5"]


def test_a_deformable_convolution_may_be_empty():
    text = (
        "(float[1, 1, H, 1] x, float[1, 1, 5, 1] w, float[1, 10, K, 1] offset) => (r) { r = DeformConv(x, w, offset) }"
    )
    check(text, "float32[1, 1, H - 4, 1]", sizes=[{"H": 4, "K": 0}])


def test_no_window_is_assumed_to_fit_where_the_offset_is_empty():
    text = """(float[1, 1, H, 1] x, float[1, 1, 5, 1] w, float[1, 10, 0, 1] offset) => (r)
        { r = DeformConv <strides = [2, 1]> (x, w, offset) }"""
    assert not check(text, "float32[1, 1, 0, 1]", sizes=[{"H": 3}]).assumptions


def test_the_runtime_refuses_to_convolve_what_a_pool_left_empty():
    text = """(float[1, 1, L] x, float[1, 1, 3] w) => (r)
    { p = MaxPool<kernel_shape = [3]>(x) r = Conv<auto_pad = "SAME_UPPER">(p, w) }"""
    assert [str(fact) for fact in check(text, "float32[1, 1, L - 2]").requirements] == ["L >= 3"]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("MaxPool<kernel_shape = [0]>(x)", "kernel_shape cannot be [0]"),
        ("MaxPool<kernel_shape = [2], pads = [-1, 0]>(x)", "pads cannot be negative"),
        ("ConvTranspose<output_padding = [-1]>(x, w)", "output_padding cannot be [-1]"),
        ('ConvTranspose<pads = [1, 1], auto_pad = "SAME_UPPER">(x, w)', "both pads and auto_pad"),
        ("Conv(x, w, w)", "the bias has rank 3, not 1"),
    ],
)
def test_faults(node, message):
    assert message in problem(f"(float[1, 1, 5] x, float[1, 1, 3] w) => (r) {{ r = {node} }}")


def test_a_negative_pad_is_a_problem_that_costs_no_shape():
    analysis = analyze(model("(float[1, 1, 5] x, float[1, 1, 3] w) => (r) { r = Conv<pads = [-1, 0]>(x, w) }"))
    assert [found.kind for found in analysis.problems] == ["invalid"]
    assert analysis.shape("r") == (1, 1, 2)


def test_only_the_runtime_refuses_an_empty_transposed_convolution():
    analysis = check(
        """(float[1, 1, N] x, float[1, 1, 2] w) => (y, first)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] a = {2}>
        { y = ConvTranspose<pads = [1, 1]>(x, w)  first = Slice(y, zero, one, a) }""",
        ["float32[1, 1, N - 1]", "float32[1, 1, min(N - 1, 1)]"],
    )
    assert analysis.broken({"N": 1})
