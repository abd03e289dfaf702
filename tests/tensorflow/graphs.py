"""The helper that TensorFlow tests go through: a function, its input types, the expected types, and real runs."""

import re
from contextlib import contextmanager
from functools import partial
from random import Random

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from shapeutils import Dim, TensorType
from shapeutils.tensorflow import analyze, cross_check, infer_shapes
from shapeutils.types import map_dims

v1 = tf.compat.v1
raw = tf.raw_ops


def _parse(text):
    """`b, 3` is a float32 input of that shape, `int32: n` has its dtype, and `...` is an unknown rank."""
    dtype, _, dims = text.rpartition(":")
    shape = [int(dim) if dim.isdigit() else dim for dim in re.findall(r"\w+", dims)]
    return dtype.strip() or "float32", None if "..." in dims else shape


@contextmanager
def control_flow_v1():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def build(function, inputs):
    """The graph, the names of the function's results, and the named input shapes. `;` separates the inputs."""
    specs = {f"x{i}:0": _parse(text) for i, text in enumerate(inputs.split(";"))}
    with tf.Graph().as_default() as graph:
        placeholders = [
            v1.placeholder(dtype, shape and [dim if isinstance(dim, int) else None for dim in shape], name[:-2])
            for name, (dtype, shape) in specs.items()
        ]
        results = [tensor.name for tensor in tf.nest.flatten(function(*placeholders))]
    return graph, results, {name: shape for name, (_, shape) in specs.items()}


def parse(nodes):
    """A GraphDef from its text form."""
    return text_format.Parse(nodes, v1.GraphDef())


def node(name, op, *inputs, **attributes):
    """A node's text. An attribute is given as the text of its value, such as `i: 2`."""
    attributes = {"T": "type: DT_FLOAT"} | attributes
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items() if value]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}'


def placeholder(name, shape, dtype="FLOAT"):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    return node(name, "Placeholder", T=None, dtype=f"type: DT_{dtype}", shape=f"shape {{ {dims} }}")


def text(type_):
    """`?` stands for a made-up symbol, and the commonest dtype is left out."""
    return re.sub(r"\bunk_\d+\b", "?", str(type_)).removeprefix("float32")


def _odd_feeds(analysis, count):
    """Runs at any small sizes, zero included, whether or not they meet the requirements."""
    random = Random(0)
    names = sorted({str(dim) for x in analysis.inputs.values() for dim in x.shape if not isinstance(dim, int)})
    for _ in range(count):
        sizes = {name: random.choice([0, 1, 1, 2, 2, 3, 4, 6]) for name in names}
        types = {name: map_dims(x, partial(Dim.evaluate, sizes=sizes)) for name, x in analysis.inputs.items()}
        yield {
            name: np.full(types[name].shape, 1 if types[name].shape else random.randrange(4))
            for name in analysis.inputs
        }


def check(function, inputs, expected, *, feeds=None, odd_sizes=12, **options):
    """Asserts the types of a function's results (`;` between them), and that no run contradicts any type."""
    graph, results, shapes = build(function, inputs)
    analysis = analyze(graph, inputs=shapes, **options)
    assert not analysis.problems, "\n".join(map(str, analysis.problems))
    assert "; ".join(text(analysis[name]) for name in results) == expected
    assert [str(unknown) for unknown in analysis.unknowns if unknown.cause == "gap"] == []
    report = cross_check(graph, feeds, inputs=shapes, **options)
    assert report.runs and not report.wrong, str(report)
    if feeds is None and odd_sizes:
        feeds = list(_odd_feeds(analysis, odd_sizes))
        for nonempty in {True, not analysis.assumptions}:
            report = cross_check(graph, feeds, inputs=shapes, **options | {"assume_nonempty": nonempty})
            assert not report.wrong, str(report)
    _check_against_static_shapes(graph, analysis, results, feeds)
    return analysis


def _check_against_static_shapes(graph, analysis, results, feeds):
    before = {tensor.name: tensor.shape for op in graph.get_operations() for tensor in op.outputs}
    assert before.keys() <= analysis.keys()
    for name in results:
        if isinstance(analysis[name], TensorType):
            dims = analysis[name].shape
            ours = tf.TensorShape(dims and [dim if isinstance(dim, int) else None for dim in dims])
            assert ours.is_subtype_of(before[name]), f"TensorFlow has {before[name]} for {name}"
    infer_shapes(graph)
    assert all(graph.get_tensor_by_name(name).shape.is_subtype_of(shape) for name, shape in before.items())
    if feeds is not None:
        report = cross_check(graph, feeds, declared=True)
        assert not report.wrong, str(report)


def cases(table):
    """Parameters for a test from rows of (name, function, inputs, expected)."""
    return pytest.mark.parametrize(
        ("function", "inputs", "expected"), [pytest.param(*row, id=name) for name, *row in table]
    )
