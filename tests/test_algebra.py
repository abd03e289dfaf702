import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeutils import (
    ShapeError,
    are_shapes_compatible,
    are_shapes_equal,
    broadcast_shapes,
    create_vague_shape_like,
    join_shapes,
    merge_shapes,
    parse_dim,
    reconcile_branches,
)

N = parse_dim("N")
SIZES = range(3)
UNIVERSE = [shape for rank in range(3) for shape in itertools.product(SIZES, repeat=rank)]
BINDINGS = [{"N": n, "M": m} for n in SIZES for m in SIZES]
BINARY = [merge_shapes, join_shapes, are_shapes_compatible, are_shapes_equal, broadcast_shapes]

dims = st.sampled_from([*SIZES, np.int64(2), None, -1, -7, "?", "unk", "N", "M", N])
shapes = st.none() | st.lists(dims, max_size=2) | st.tuples(dims, dims)
law = settings(max_examples=300)


def allowed(shape, binding=None):
    """The concrete shapes that `shape` stands for. Without a binding, a name may be any size."""
    if shape is None:
        return set(UNIVERSE)
    sizes = [(binding or {}).get(str(dim), dim) for dim in shape]
    return set(itertools.product(*([size] if size in list(SIZES) else SIZES for size in sizes)))


def merged(*shapes):
    """The merge, left to right, with every name spelled alike; "conflict" if there is none."""
    result = None
    try:
        for shape in shapes:
            result = merge_shapes(result, shape)
    except ShapeError:
        return "conflict"
    return result and ["name" if str(dim) in ("N", "M") else dim if dim in list(SIZES) else -1 for dim in result]


def test_the_examples_of_the_design():
    assert merge_shapes(None, None) is None
    assert merge_shapes([], None) == []
    assert merge_shapes(None, [1, 2, 3]) == [1, 2, 3]
    assert merge_shapes([1, 3], [None, 3]) == [1, 3]
    assert merge_shapes([1, None, 3], (-1, 2, "unk")) == [1, 2, 3]
    assert are_shapes_compatible(None, [])
    assert are_shapes_compatible([1, None, 3], (-1, 2, "unk"))
    assert not are_shapes_compatible([1, 2, 3], (2, 3))
    assert not are_shapes_compatible([1, 2, 3], (4, 5, 6))
    assert are_shapes_equal(None, None)
    assert not are_shapes_equal(None, [])
    assert are_shapes_equal([1, 2, 3], (1, 2, 3))
    assert join_shapes([3, 4], [-1, 4]) == [-1, 4]
    assert join_shapes(["N", 2], ["N", 12]) == ["N", -1]
    assert create_vague_shape_like([3, "N"]) == [-1, -1]
    assert create_vague_shape_like(None) is None


@law
@given(shapes, shapes)
def test_merge_is_the_intersection_and_compatible_means_that_it_succeeds(a, b):
    both = allowed(a) & allowed(b)
    assert are_shapes_compatible(a, b) == bool(both)
    if both:
        assert allowed(merge_shapes(a, b)) == both
    else:
        with pytest.raises(ShapeError, match="conflict"):
            merge_shapes(a, b)


@law
@given(shapes, shapes)
def test_join_covers_the_union_whatever_the_names_stand_for(a, b):
    for binding in BINDINGS:
        assert allowed(join_shapes(a, b), binding) >= allowed(a, binding) | allowed(b, binding)


@law
@given(shapes, shapes, shapes)
def test_join_is_the_least_cover(a, b, cover):
    if all(allowed(cover, binding) >= allowed(a, binding) | allowed(b, binding) for binding in BINDINGS):
        assert all(allowed(cover, binding) >= allowed(join_shapes(a, b), binding) for binding in BINDINGS)


@law
@given(shapes, shapes, shapes)
def test_merge_is_commutative_associative_and_idempotent(a, b, c):
    assert merged(a, b) == merged(b, a)
    assert are_shapes_equal(merge_shapes(a, a), a)
    assert merged(a, b, c) == (merged(a, merge_shapes(b, c)) if are_shapes_compatible(b, c) else "conflict")


@law
@given(shapes, shapes, shapes)
def test_join_is_commutative_associative_and_idempotent(a, b, c):
    assert are_shapes_equal(join_shapes(a, b), join_shapes(b, a))
    assert are_shapes_equal(join_shapes(join_shapes(a, b), c), join_shapes(a, join_shapes(b, c)))
    assert are_shapes_equal(join_shapes(a, a), a)


@law
@given(shapes, shapes)
def test_equal_shapes_allow_the_same(a, b):
    assert are_shapes_equal(a, b) == all(allowed(a, binding) == allowed(b, binding) for binding in BINDINGS)


@law
@given(st.lists(shapes, max_size=3))
def test_broadcast_covers_numpy_and_raises_only_if_numpy_always_does(operands):
    def by_numpy(binding):
        for concrete in itertools.product(*(allowed(shape, binding) for shape in operands)):
            try:
                yield np.broadcast_shapes(*concrete)
            except ValueError:
                continue

    try:
        result = broadcast_shapes(*operands)
    except ShapeError:
        assert not list(by_numpy(None))
    else:
        assert next(by_numpy(None), None) is not None
        assert all(set(by_numpy(binding)) <= allowed(result, binding) for binding in BINDINGS[::2])


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ([], []),
        ([["N", 1], [3]], ["N", 3]),
        ([["N"], ["N"], [1]], ["N"]),
        ([["N"], ["M"]], [-1]),
        ([["N"], [None]], [-1]),
        ([["N"], [0]], [0]),
        ([[1], [None]], [-1]),
        ([[2], None], None),
    ],
)
def test_broadcast_keeps_what_is_certain(operands, expected):
    assert broadcast_shapes(*operands) == expected


def test_an_integer_beats_a_name_and_a_name_a_nameless_dim():
    assert merge_shapes(["N", 2, "N", "?", "N", None], [2, "N", "unk", N, "M", -1]) == [2, 2, "N", N, "M", -1]


def test_a_string_is_a_name_and_never_a_formula():
    assert are_shapes_equal(["N", N + 1], [N, 1 + N])
    assert not are_shapes_equal(["N + 1"], [N + 1])


@pytest.mark.parametrize("function", [merge_shapes, join_shapes, broadcast_shapes])
@pytest.mark.parametrize("other", [None, [], [2, -1]])
def test_arguments_are_neither_changed_nor_returned(function, other):
    shape = [2, None]
    if function is not merge_shapes or other != []:
        assert function(shape, other) is not shape
        assert function(other, shape) is not shape
    assert shape == [2, None]


def test_arrays_and_tensorflow_shapes_serve():
    tf = pytest.importorskip("tensorflow")
    result = merge_shapes(np.array([2, -1], np.int32), tf.TensorShape([None, 0]))
    assert result == [2, 0]
    assert all(type(dim) is int for dim in result)
    assert merge_shapes(tf.TensorShape(None), None) is None
    assert merge_shapes(tf.TensorShape([]), None) == []


def test_the_shapes_of_onnx_ir_serve():
    ir = pytest.importorskip("onnx_ir")
    shape = ir.Shape(["N", None, 3])
    merged = merge_shapes(shape, [None, 2, ir.SymbolicDim("C")])
    assert merged == ["N", 2, 3] and type(merged[0]) is str
    assert join_shapes(shape, shape) == broadcast_shapes(shape, ir.Shape([])) == ["N", -1, 3]
    assert are_shapes_equal(shape, ["N", -1, 3]) and not are_shapes_compatible(shape, ir.Shape([1, 1, 1]))
    assert create_vague_shape_like(shape) == [-1, -1, -1]
    assert reconcile_branches([("a", shape, 1)], [("b", ir.Shape(["N", 2, 4]), 1)]) == ([["N", -1, -1]], [1])


@pytest.mark.parametrize("function", BINARY)
@pytest.mark.parametrize("bad", [3, "NCHW", b"ab", {1, 2}, {1: 2}, [1.0], [True], [[1]], np.ones(2), np.array(2)])
def test_what_is_no_shape_is_refused(function, bad):
    with pytest.raises(ShapeError, match=r"a (shape|dim) is"):
        function(bad, None)


@law
@given(*[st.none() | st.lists(st.sampled_from([1, 2, -1, None, "unk"]), max_size=2)] * 2)
def test_merge_agrees_with_tf2onnx_outside_the_listed_departures(a, b):
    utils = pytest.importorskip("tf2onnx.utils")
    assert are_shapes_compatible(a, b) == utils.are_shapes_compatible(a, b)
    if are_shapes_compatible(a, b):
        assert merge_shapes(a, b) == utils.merge_shapes(a, b)


def test_the_pure_functions_load_no_framework():
    frameworks = {"numpy", "onnx", "sympy", "torch"}
    code = f"import shapeutils as s, sys; s.merge_shapes([1], ['N']); print({frameworks} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
