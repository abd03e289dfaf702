"""Seeds: small models that the runtime runs at the sizes which their inputs declare."""

import re
from itertools import islice
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from shapeutils.testing.strategies._builder import DOMAINS, STEPS, Builder, RecipeStep
from shapeutils.testing.strategies._probe import ML, make_model, newest_opset
from shapeutils.testing.strategies._recipes import OLDEST_OPSET
from tests.graphs import model

PARAMETERS = re.compile(
    r"\w+\.(ax[ei]s|\w*shape|depth|ends|max_output_boxes_per_class|pads|repeats|roi|scales|sizes?|split|starts|steps)"
    r"|ConstantOfShape\.input|Tile\.tiles|TopK\.K"
)
"""The inputs, by their names in the schema, that hold sizes or axes. They stay constant, and so do scalars."""
_SPARE_DRAWS = 5
_PREFIXES = {domain: f"{prefix}." * bool(prefix) for prefix, domain in DOMAINS.items()}
_PREFIXES["com.microsoft.nchwc"] = "nchwc."


def label(node):
    """`Conv`, `ml.Scaler` or `ms.FusedConv`, as the steps of the random graphs are named."""
    return _PREFIXES[node.domain] + node.op_type


def reached():
    """The operators of the random graphs, less those with subgraphs, whose demands are those of the nodes inside."""
    return [op for op, entry in STEPS.items() if not entry.nests and op.rpartition(".")[2][0].isupper()]


def drawn(op, count):
    """Up to `count` nodes of one operator from the random graphs. The first is of the newest opset, if that has it."""
    return islice(_drawn(op, count + _SPARE_DRAWS), count)


def _drawn(op, count):
    entry, random = STEPS[op], Random(op)
    opsets = range(max(entry.since, OLDEST_OPSET), min(entry.until, newest_opset()) + 1)
    for seed in range(count if opsets else 0):
        builder = Builder(
            {"": random.choice(opsets) if seed else opsets[-1], ML: (newest_opset(ML), 3)[seed % 2]}, seed
        )
        builder.take(RecipeStep(op, 1))
        nodes = [node for node in builder.nodes if _PREFIXES.get(node.domain) is not None and label(node) == op]
        if nodes and (alone := _alone(nodes[-1], builder)):
            yield alone


def _alone(node, builder):
    """The node with inputs of its own; None if it reads a map, an optional or an empty sequence."""
    graph = onnx.GraphProto(name="seed", output=[onnx.ValueInfoProto(name=name) for name in node.output if name])
    formals = []
    if node.domain in builder.opsets and onnx.defs.has(node.op_type, node.domain):
        formals = [x.name for x in onnx.defs.get_schema(node.op_type, builder.opsets[node.domain], node.domain).inputs]
    names = [name and f"{formals[i] if i < len(formals) else 'x'}_{i}" for i, name in enumerate(node.input)]
    for old, name in zip(node.input, names):
        if not old:
            continue
        value, formal = builder.values[old], name.rpartition("_")[0]
        contents = value.runs[0]
        if value.kind == "sequence" and contents:
            items = [f"{name}_{i}" for i in range(len(contents))]
            graph.input.extend(map(_declared, items, contents))
            graph.node.append(helper.make_node("SequenceConstruct", items, [name]))
        elif value.kind != "tensor":
            return None
        elif not contents.ndim or PARAMETERS.fullmatch(f"{node.op_type}.{formal}"):
            graph.initializer.append(numpy_helper.from_array(contents, name))
        else:
            graph.input.append(_declared(name, contents))
    graph.node.append(node)
    graph.node[-1].input[:] = names
    return make_model(graph, {"": builder.opset, node.domain: builder.opsets.get(node.domain, 1)})


def _declared(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype), array.shape)


def written(table):
    """The seeds of a table, by the operator of their last node. Each is a paragraph in the form of `graphs.model`.

    It may start with an opset: `13 (float[2, 3] x) => (y) { y = Softmax(x) }`. `ms.` stands for `com.microsoft.`.
    """
    seeds = {}
    for text in filter(None, re.split(r"\n\s*\n", table.strip())):
        opset, graph = re.fullmatch(r"\s*(\d*)\s*(.*)", text, re.DOTALL).groups()
        for domain, prefix in _PREFIXES.items():
            graph = graph.replace(f"= {prefix}", f"= {domain}.") if prefix else graph
        proto = model(graph, {"": int(opset or 21), ML: 3, "com.microsoft.nchwc": 1})
        seeds.setdefault(label(proto.graph.node[-1]), []).append(proto)
    return seeds


def in_precision(seed, dtype):
    """With another dtype for float32. Where that has no kernel, the runtime runs the operator's function instead."""
    other = onnx.ModelProto.FromString(seed.SerializeToString())
    for info in other.graph.input:
        if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            info.type.tensor_type.elem_type = dtype
    return other
