import re

import numpy as np
import onnx
import pytest
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from shapeutils import Editor, ShapeError, analyze, infer_shapes
from shapeutils.onnx.walk import all_nodes
from shapeutils.passes import fold_sizes
from shapeutils.testing import assert_pass_keeps_values
from shapeutils.testing.strategies import models
from tests.onnx.runtime.models import parse


def gemm_fusion(bug=None):
    """Turns `MatMul(Transpose(x), w) + c` into one Gemm, and leaves the other nodes for their other readers."""

    def fuse(model):
        analysis, makers = analyze(model), {node.output[0]: node for node in model.graph.node}
        for node in model.graph.node:
            product = makers.get(node.input[0]) if node.op_type == "Add" else None
            if product is None or product.op_type != "MatMul" or analysis.dtype(node.output[0]) != 1:
                continue
            (x, weight), bias = product.input, node.input[1]
            is_plain = analysis.same_shape(node.output[0], node.input[0]) and model.opset_import[0].version >= 11
            if not is_plain or any(len(analysis.shape(name) or ()) != 2 for name in product.input):
                continue
            turn = makers.get(x)
            flip = bool(turn and turn.op_type == "Transpose" and [list(a.ints) for a in turn.attribute] != [[0, 1]])
            operands = [turn.input[0] if flip else x, weight, bias]
            if bug == "swapped operands":
                operands[:2] = operands[1::-1]
            inputs = operands[: 2 if bug == "dropped bias" else 3]
            node.CopyFrom(
                helper.make_node("Gemm", inputs, node.output, transA=int(flip and bug != "dropped Transpose"))
            )

    return fuse


def failure(rewrite, strategy=None, **settings):
    with pytest.raises(AssertionError) as caught:
        assert_pass_keeps_values(rewrite, strategy, **settings)
    return caught.value


def smallest(error):
    text = re.search(r"model found:\n(.*?)(after the pass|$)", str(error), re.DOTALL)[1]
    return onnx.parser.parse_model(text)


def operators(model):
    return [node.op_type for node in all_nodes(model.graph.node)]


@pytest.mark.filterwarnings("error")
def test_a_right_pass_passes():
    assert_pass_keeps_values(gemm_fusion(), models(chain=["Transpose", "MatMul", "Add"]), examples=40)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("bug", ["swapped operands", "dropped Transpose", "dropped bias"])
def test_a_planted_bug_is_caught_and_shrunk(bug, seed):
    error = failure(gemm_fusion(bug), models(chain=["Transpose", "MatMul", "Add"]), examples=40, seed=seed)
    assert operators(smallest(error)) == ["Transpose"] * (bug == "dropped Transpose") + ["MatMul", "Add"]


def swap_subtraction(model):
    for node in all_nodes(model.graph.node):
        if node.op_type == "Sub":
            node.input[:] = node.input[::-1]


def test_a_bug_that_keeps_every_shape_is_caught_on_the_default_models():
    assert operators(smallest(failure(swap_subtraction, examples=60))) == ["Sub"]


BRANCH = """
    g (float[n, 3] x, float[n, 3] z, bool flag) => (float[?, ?] y, float[?, ?] other) {
        a = Relu (x)
        other = Neg (a)
        b = If (flag) <
            then_branch = yes () => (float[?, ?] t) { c = Abs (a)  d = Sub (c, z)  t = Exp (d) },
            else_branch = no () => (float[?, ?] e) { e = Neg (z) }
        >
        y = Transpose (b)
    }
"""


def test_a_model_of_any_strategy_shrinks_and_is_shown_with_its_sizes():
    error = failure(swap_subtraction, st.just(parse(BRANCH)))
    assert operators(smallest(error)) == ["Sub"]
    assert "n=1" in str(error).splitlines()[0].replace(" ", "")


def test_a_pass_that_raises_fails_with_its_error_as_the_cause():
    def picky(model):
        if "Exp" in operators(model):
            raise KeyError("Exp")
        return model

    error = failure(picky, st.just(parse(BRANCH)))
    assert str(error).startswith("the pass raises KeyError") and isinstance(error.__cause__, KeyError)
    assert operators(smallest(error)) == ["Exp"]


def test_a_result_that_does_not_load_fails():
    def misspell(model):
        model.graph.node[-1].op_type = "Nothing"

    assert "does not load" in str(failure(misspell, models(chain=["Relu"])))


@pytest.mark.parametrize("rewrite", [lambda model: model, lambda model: None, lambda model: 0, infer_shapes])
def test_a_pass_that_changes_no_model_fails(rewrite):
    assert "changed no model of the 5 tried" in str(failure(rewrite, models(chain=["Relu"]), examples=5))


def test_models_for_a_rewrite_leave_nothing_for_its_clean_up_to_change():
    def clean_up(model):
        Editor(model).remove_unused()

    assert "changed no model" in str(failure(clean_up, models(ops=["If"]), examples=20))


def test_a_change_of_a_weight_alone_counts():
    def double(model):
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(numpy_helper.to_array(tensor) * 2), tensor.name))

    assert "differs" in str(failure(double, models(chain=["MatMul"]), examples=20))


def test_it_fails_if_nothing_could_be_judged():
    noise = parse("g (float[n] x) => (float[?] y) { r = RandomNormalLike (x)  y = Sub (r, x) }")
    assert "nothing was judged" in str(failure(swap_subtraction, st.just(noise)))


def test_a_seed_decides_the_models():
    def seen(seed):
        found = []
        failure(found.append, examples=6, seed=seed)
        return found

    assert seen(1) == seen(1) != seen(2)


def test_folding_keeps_values():
    assert_pass_keeps_values(fold_sizes, models(ops=["Reshape", "Slice"]), examples=30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rewrite": parse(BRANCH)}, "rewrite must be a function"),
        ({"models": [parse(BRANCH)]}, "models must be a strategy"),
        ({"models": st.just(3)}, "must draw ModelProtos"),
        ({"examples": 0}, "examples must be"),
        ({"seed": -1}, "the seed must be"),
    ],
)
def test_mistakes_in_the_call(arguments, message):
    with pytest.raises(ShapeError, match=message):
        assert_pass_keeps_values(**{"rewrite": swap_subtraction, **arguments})
