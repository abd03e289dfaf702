import numpy as np
import pytest

from tests.graphs import check


@pytest.mark.parametrize(
    ("depth", "axis", "dims"),
    [("int64 d = {5}", -1, "N, 2, 5"), ("float d = {3.7}", 0, "3, N, 2"), ("int64[1] d = {4}", -2, "N, 4, 2")],
)
def test_one_hot(depth, axis, dims):
    text = f"(int64[N, 2] x) => (y) <{depth}, float[2] v = {{0, 1}}> {{ y = OneHot<axis = {axis}>(x, d, v) }}"
    check(text, f"float32[{dims}]")


@pytest.mark.parametrize(("depth", "dims"), [("size", "N, N"), ("given", "N, ?")])
def test_one_hot_of_a_computed_depth(depth, dims):
    check(
        f"(int64[N] x, int64 given) => (y) <int64[2] v = {{0, 1}}> {{ size = Size(x) y = OneHot(x, {depth}, v) }}",
        f"int64[{dims}]",
        sizes=[{"N": 3}],
        feeds={"given": np.array(7)},
    )


@pytest.mark.parametrize(("attributes", "dtype"), [("", "float32"), ("<dtype = 7>", "int64")])
def test_eye_like(attributes, dtype):
    check(f"(float[N, M] x) => (y) {{ y = EyeLike{attributes}(x) }}", f"{dtype}[N, M]")


def test_one_hot_as_the_repeats_of_a_tile():
    text = """(float[2, 3] x, float[N] z) => (y) <int64[1] at = {1}, int64 rank = {2}, int64[1] one = {1}> {
        n = Shape(z)  pair = Concat<axis = 0>(one, n)  row = OneHot(at, rank, pair)
        repeats = Squeeze(row)  y = Tile(x, repeats)
    }"""
    check(text, "float32[2, 3*N]")
