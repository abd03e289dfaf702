import numpy as np

from tests.graphs import check, problem

CACHE = "(float[P, A] past, float[T, C] new) => (r, same) { r = Concat<axis = 0>(past, new)  same = Relu(new) }"


def test_concat_proves_the_other_dims_equal_if_no_operand_is_empty():
    analysis = check(CACHE, ["float32[P + T, A]", "float32[T, A]"])
    assert "P >= 1" in map(str, analysis.assumptions)


def test_an_empty_operand_proves_nothing():
    sizes = [{"P": 0, "A": 1, "T": 3, "C": 2}, {"P": 3, "A": 6, "T": 0, "C": 2}]
    analysis = check(CACHE, ["float32[P + T, ?]", "float32[T, C]"], sizes=sizes, assume_nonempty=False)
    assert [fact.holds({"P": 1, "A": 1, "T": 1, "C": 2}) for fact in analysis.requirements] == [False]


def test_an_empty_cache_needs_no_assumption():
    text = "(float[P, 4] past, float[T, 4] new) => (r) { r = Concat<axis = 0>(past, new) }"
    assert not check(text, "float32[P + T, 4]", sizes=[{"P": 0, "T": 2}]).assumptions


def test_concat_of_clashing_dims():
    assert "axis 1 differ, 3 and 4" in problem("(float[2, 3] a, float[2, 4] b) => (r) { r = Concat<axis = 0>(a, b) }")


def test_the_last_piece_of_an_uneven_split_takes_the_remainder():
    text = "(float[N] x) => (a, b, c) { a, b, c = Split<num_outputs = 3>(x) }"
    third = "float32[(N + 2)//3]"
    check(text, [third, third, "float32[N - 2*((N + 2)//3)]"], sizes=[{"N": 3}, {"N": 5}, {"N": 10}])


def test_an_even_split_needs_a_multiple():
    analysis = check("(float[N] x) => (a, b) { a, b = Split(x) }", ["float32[N//2]"] * 2, opset=13)
    assert [str(fact) for fact in analysis.requirements] == ["N % 2 == 0"]


def test_pads_may_be_negative_and_name_axes():
    text = '(float[N, W] x) => (r) <int64[2] pads = {-3, 1}, int64[1] axes = {-1}> { r = Pad(x, pads, "", axes) }'
    check(text, "float32[N, W - 2]", sizes=[{"N": 2, "W": 5}])
    check("(float[N] x) => (r) { r = Pad<pads = [1, 2]>(x) }", "float32[N + 3]", opset=10)


def test_the_runtime_reflects_no_further_than_the_input():
    text = '(float[N] x) => (r) <int64[2] pads = {32, 5}> { r = Pad<mode = "reflect">(x, pads) }'
    assert [str(fact) for fact in check(text, "float32[N + 37]", sizes=[{"N": 33}]).requirements] == ["N >= 33"]


def test_an_operand_of_a_made_up_size_may_be_empty_and_proves_nothing():
    text = """(float[1, 1, H, 4] x) => (small, r) <float[4] scales = {1, 1, 0.7, 1}> {
        small = Resize(x, "", scales)  r = Concat<axis = 3>(x, small)
    }"""
    check(text, ["float32[1, 1, ?, 4]", "float32[1, 1, H, 8]"], sizes=[{"H": 1}])


def test_an_empty_operand_says_nothing_of_the_rank():
    text = "(float[N, 6] x, float[] y) => (r) { r = Concat<axis = 0>(x, y) }"
    check(text, "float32[...]", sizes=[{"N": 0}], feeds={"y": np.ones(1, np.float32)}, assume_nonempty=False)
    check(text, "float32[N + ?, 6]", sizes=[{"N": 2}], feeds={"y": np.ones((1, 6), np.float32)})
