"""Single nodes against their kernels, and against inputs and attributes that no kernel takes."""

# ruff: noqa: C408  (the arguments of a call read best as keywords)

from math import prod
from random import Random

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from shapeutils.tensorflow.graph.protos import RESOURCE, VARIANT, argument_dtypes
from shapeutils.tensorflow.graph.reader import Reliance
from shapeutils.tensorflow.inference import analyze_relying
from shapeutils.tensorflow.io.sources import Source
from shapeutils.tensorflow.registry import RULES
from tests.tensorflow.graphs import v1
from tests.tensorflow.rules.kernels import faults, split
from tests.tensorflow.rules.seeds import SEEDS, f

SIZES = [(2, 1, 3), (1, 2, 2), (3, 3, 1), (2, 3, 4)]


@pytest.mark.parametrize(("op", "seed"), [pytest.param(op, SEEDS[ops], id=op) for ops in SEEDS for op in ops.split()])
def test_no_kernel_contradicts_its_rule(op, seed):
    runs = [faults(op, *split(op, seed(*sizes))) for sizes in SIZES]
    assert [] in runs
    assert not any(runs)


VALID = {"strides": [1] * 4, "padding": "VALID"}


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("Conv", dict(input=f(3, 3, 2), filter=f(2, 2, 2, 3), batch_dims=0, **VALID)),
        ("Conv", dict(input=f(0, 2, 3, 3, 2), filter=f(2, 2, 2, 3), batch_dims=2, **VALID)),
        ("MaxPool", dict(input=f(1, 5, 5, 4), ksize=[1, 1, 1, 2], strides=[1, 2, 2, 2], padding="VALID")),
        ("ResizeBilinearGrad", dict(grads=f(2, 3, 3, 4), original_image=f(1, 1, 2, 4))),
    ],
)
def test_where_a_kernel_departs_from_its_shape_function(op, arguments):
    assert faults(op, *split(op, arguments)) == []


def _random_attribute(attribute, random):
    """Of the right type and within the allowed values, so that it reaches the rule."""
    allowed, count = attribute.allowed_values.list, random.choice([0, 1, 2, 4, 4, 5, 8])
    number = random.choice([-2, -1, 0, 1, 1, 2, 3, 5])
    shapes = [tf.TensorShape(random.choice([None, [], [None], [2, 3]])).as_proto() for _ in range(count % 3)]
    dtypes = [dtype for dtype in (1, 3, 9, 10) if dtype in allowed.type or not allowed.type] or allowed.type
    lists = {
        "list(int)": {"i": [random.choice([number, 1, 1, 2]) for _ in range(count)]},
        "list(float)": {"f": [number] * count},
        "list(string)": {"s": random.choices([b"ROW_SPLITS", b"FIRST_DIM_SIZE"], k=count % 3)},
        "list(shape)": {"shape": shapes},
        "list(type)": {"type": random.choices(dtypes, k=count % 3)},
    }
    singles = {
        "int": {"i": max(number, attribute.minimum) if attribute.has_minimum else number},
        "float": {"f": number},
        "bool": {"b": number > 0},
        "string": {"s": random.choice(allowed.s or [b"", b"ab,bc->ac", b"...a->a", b"NCHW"])},
        "shape": {"shape": (shapes or [tf.TensorShape(None).as_proto()])[0]},
        "type": {"type": random.choice(dtypes)},
    }
    return v1.AttrValue(**singles.get(attribute.type) or {"list": lists.get(attribute.type, {})})


def _random_input(dtype, random):
    """A shape, and perhaps contents."""
    if dtype in (1, 3, 9, 10) and random.random() < 0.6:
        shape = random.choice([(), (), (0,), (1,), (2,), (3,), (4,), (2, 2), (1, 2)])
        elements = random.choices([0, 1] if dtype == 10 else [-2, -1, 0, 1, 1, 2, 3], k=prod(shape))
        return shape, np.reshape(elements, shape)
    rank = random.choice([None, 0, 1, 1, 2, 2, 3, 4, 4, 5])
    return None if rank is None else [random.choice([0, 1, 2, 4, "a", "b"]) for _ in range(rank)], None


def _random_node(definition, random):
    graph, shapes, values = v1.GraphDef(), {}, {}
    attributes = {attribute.name: _random_attribute(attribute, random) for attribute in definition.attr}
    dtypes = [dtype for argument in definition.input_arg for dtype in argument_dtypes(argument, attributes)]
    for i, dtype in enumerate(dtypes):
        graph.node.add(name=f"x{i}", op="Placeholder", attr={"dtype": v1.AttrValue(type=dtype)})
        if dtype not in (RESOURCE, VARIANT):
            shapes[f"x{i}"], contents = _random_input(dtype, random)
            values |= {} if contents is None else {f"x{i}": contents}
    graph.node.add(name="y", op=definition.name, input=[node.name for node in graph.node], attr=attributes)
    return graph, shapes, values


def internal_problems(op, trials):
    random, definition = Random(op), op_def_registry.get(op)
    for _ in range(trials):
        graph, shapes, values = _random_node(definition, random)
        # TensorFlow's shape functions are left out, since some end the process on such a node.
        analysis = analyze_relying(Source(graph), {"inputs": shapes, "values": values}, Reliance())
        yield from (problem for problem in analysis.problems if problem.kind == "internal")


def test_rules_refuse_malformed_nodes_on_purpose():
    """Each rule is tried with one of its operators."""
    ops = {rule: op for (_, op), (rule,) in RULES.rules.items()}
    assert [str(problem) for op in ops.values() for problem in internal_problems(op, 8)] == []
