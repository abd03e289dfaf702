"""Which dims `unfreeze` frees, and which of them it takes for the batch."""

import numpy as np
import pytest

from shapeutils import ShapeError, analyze
from shapeutils.passes import unfreeze
from tests.graphs import model

pytest.importorskip("onnxruntime")

FLAT = "(float[%s] x) => (y) <int64[2] to = {%s}> { t = Reshape (x, to) y = %s }"


def checks(text, shape, **options):
    found = []
    unfreeze(model(text), inputs={"x": shape}, on_check=found.append, **options)
    return found


@pytest.mark.parametrize(
    ("text", "shape", "options", "expected"),
    [
        (FLAT % ("1, 2, 3", "1, 6", "Neg (t)"), ["n", 2, 3], {}, "at n=3 each row equals a run of its own"),
        (FLAT % ("4, 2, 3", "4, 6", "Softmax <axis = 0> (t)"), ["n", 2, 3], {}, "at n=8 it runs"),
        (
            "(float[5, 1] x) => (y) { y = Neg (x) }",
            [5, "my_batch"],
            {},
            "at my_batch=3 each row equals a run of its own",
        ),
        ("(float[5, 1] x) => (y) { y = Neg (x) }", [5, "n"], {"batch": "n"}, "at n=3 each row equals a run of its own"),
        ("(float[5, 1] x) => (y) { y = Neg (x) }", [5, "n"], {"run": False}, "not run, as asked"),
    ],
)
def test_which_dim_is_the_batch(text, shape, options, expected):
    assert checks(text, shape, **options)[-1] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "with the batch on axis 0, which it works along"),
        ({"batch": "rows"}, "none of the new dims, which are 'batch'"),
        ({"batch": 0}, "the name of a new dim, or False"),
        ({"reference": 3}, "a function or a dict of arrays"),
        ({"reference": lambda feeds: 1 / 0, "batch": False}, "fails at every size .* ZeroDivisionError"),
        ({"reference": lambda feeds: feeds["x"], "run": False}, "of use only in runs"),
    ],
)
def test_the_function_refuses_what_runs_show_to_be_wrong(options, message):
    with pytest.raises(ShapeError, match=message):
        checks(FLAT % ("1, 2, 3", "1, 6", "Softmax <axis = 0> (t)"), ["batch", 2, 3], **options)


def test_a_random_output_is_named_and_not_compared():
    found = checks("(float[1, 3] x) => (y, z) { y = RandomNormalLike (x) z = Neg (x) }", ["batch", 3])
    assert "'y' varies from run to run, and was not compared" in found and "each row equals" in found[-1]


def test_a_pin_that_the_weights_need_stays():
    proto = model("""(float[batch, 2, c] x) => (y) <int64[2] to = {1, 6}, float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
        t = MatMul (x, w) y = Reshape (t, to) }""")
    assert str(analyze(unfreeze(proto))["y"]) == "float32[batch, 6]"


def test_a_reference_may_give_one_array_a_list_or_a_dict():
    for wrap in (lambda y: y, lambda y: [y], lambda y: {"y": y, "other": None}):
        found = checks(
            FLAT % ("1, 2, 3", "1, 6", "Neg (t)"),
            ["batch", 2, 3],
            reference=lambda f, wrap=wrap: wrap(np.negative(f["x"]).reshape(-1, 6)),
        )
        assert "at batch=2 it gives the reference's values" in found
