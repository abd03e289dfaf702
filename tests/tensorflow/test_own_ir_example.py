import itertools
import runpy
from pathlib import Path

import pytest

from shapeutils import ShapeError

tf = pytest.importorskip("tensorflow")
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_ir.py"))
infer, INPUTS, OPS = EXAMPLE["infer"], EXAMPLE["INPUTS"], EXAMPLE["OPS"]

KERNELS = {
    "ADD": tf.add,
    "CONCATENATION": lambda *xs, axis: tf.concat(xs, axis),
    "CONV_2D": lambda x, w, stride, padding: tf.nn.conv2d(x, tf.transpose(w, [1, 2, 3, 0]), stride, padding.upper()),
    "FULLY_CONNECTED": lambda x, w: tf.matmul(x, w, transpose_b=True),
    "MAX_POOL_2D": lambda x, window, stride, padding: tf.nn.max_pool2d(x, window, stride, padding.upper()),
    "RESHAPE": lambda x, to: tf.reshape(x, to),
}


def at(shape, point):
    return [dim if isinstance(dim, int) else dim.evaluate(point) for dim in shape]


def run(point):
    tensors = {name: tf.zeros(at(shape, point)) for name, shape in INPUTS.items()}
    for op in OPS:
        tensors[op.output] = KERNELS[op.kind](*[tensors[name] for name in op.inputs], **op.options)
    return {name: tensor.shape.as_list() for name, tensor in tensors.items()}


def test_shapes_and_requirements_are_tensorflows():
    shapes, sizes = infer(INPUTS, OPS, ["batch >= 1"])
    outcomes = []
    for values in itertools.product([1, 2, 3], [6, 7, 8, 10], [6, 9, 12, 14]):
        point = dict(zip(["batch", "height", "width"], values))
        outcomes.append(all(requirement.holds(point) for requirement in sizes.requirements))
        if outcomes[-1]:
            assert run(point) == {name: at(shape, point) for name, shape in shapes.items()}
        else:
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(point)
    assert 10 < sum(outcomes) < len(outcomes) - 10


def test_an_error_names_the_operator():
    with pytest.raises(ShapeError, match=r"product \(FULLY_CONNECTED\): inner dims differ, 8 and 9"):
        infer({**INPUTS, "weights": (10, 9)}, OPS)
