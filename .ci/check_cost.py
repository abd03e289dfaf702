"""Holds `cost(model).macs` against counts from the recorded shapes of the shared corpus.

python .ci/check_cost.py SHARED
"""

import gzip
import json
import sys
from collections import Counter
from math import prod
from pathlib import Path
from timeit import repeat

import onnx

from shapeutils import Dim, analyze, cost

PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU", "RNN", "Einsum")
LEAST_CHECKED = 107


def has_products(node):
    inner = [n for attribute in node.attribute for n in attribute.g.node]
    return any(word in node.op_type for word in PRODUCTS) or any(map(has_products, inner))


def read_size(name, shapes, graph):
    """The value of a scalar that is a cast or a pick from a Shape."""
    node = next(node for node in graph.node if name in node.output)
    if node.op_type == "Shape":
        return shapes[node.input[0]]
    if node.op_type == "Cast":
        return read_size(node.input[0], shapes, graph)
    if node.op_type == "Gather":
        constants = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
        index = (constants | {tensor.name: tensor for tensor in graph.initializer})[node.input[1]]
        return read_size(node.input[0], shapes, graph)[onnx.numpy_helper.to_array(index).item()]
    raise NotImplementedError(node.op_type)


def count(node, shapes, graph):
    op, given = node.op_type, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    x, y = ([shapes.get(name) for name in names] + [None] * 9 for names in (node.input, node.output))
    if op == "ConvTranspose":
        return prod(x[0]) * y[0][1] // given.get("group", 1) * prod(x[1][2:])
    if "Conv" in op:
        weight = x[3 if op == "QLinearConv" else 1]
        return prod(y[0]) * prod(weight) // weight[0]
    if op == "MatMulNBits":
        return prod(x[0][:-1]) * given["K"] * given["N"]
    if "Gemm" in op:
        return prod(x[0]) * y[0][1]
    if "MatMul" in op:
        b = x[3 if op == "QLinearMatMul" else 1]
        return prod(y[0]) * b[-1 if given.get("transB") or len(b) == 1 else -2]
    if op == "Einsum":
        sizes = {}
        for term, shape in zip(given["equation"].decode().replace(" ", "").split("->")[0].split(","), x):
            letters = term.replace("...", "0123456789"[: len(shape) - len(term) + 3][::-1])
            sizes |= {letter: size for letter, size in zip(letters, shape) if size != 1}
        return prod(sizes.values()) if len(node.input) > 1 else 0
    if op.endswith(("LSTM", "GRU", "RNN")):
        gates, hidden = {"STM": 4, "GRU": 3, "RNN": 1}[op[-3:]], given["hidden_size"]
        directions = 2 if given.get("direction") == b"bidirectional" else 1
        return x[0][0] * x[0][1] * directions * gates * hidden * (x[0][2] + hidden)
    if op == "QAttention" or (op == "Attention" and node.domain):
        batch, length, width = x[0]
        return batch * length * (width * x[1][1] + 2 * (y[1][3] if y[1] else length) * y[0][2])
    if op == "GroupQueryAttention":  # its cache may be longer than the keys in it
        return 2 * prod(y[0]) * read_size(node.input[6], shapes, graph)
    if op in ("Attention", "MultiHeadAttention"):
        return 2 * prod(y[0]) * (y[1] or x[1])[-2]
    raise NotImplementedError(op)


def check(path, times):
    """The outcome, and a message for each difference."""
    truth = json.loads(gzip.decompress(path.with_name("truth.json.gz").read_bytes()))
    model, options = onnx.load(path, load_external_data=False), truth.get("options", {})
    found = cost(model, **options)
    times.append([min(repeat(lambda f=f: f(model, **options), number=1, repeat=3)) for f in (cost, analyze)])
    nodes = [node for node in model.graph.node if has_products(node)]
    if any(attribute.g.node for node in nodes for attribute in node.attribute):
        return "have products in subgraphs, whose shapes are not recorded", []
    if missed := [n.name or n.output[0] for n in nodes if (n.name or n.output[0]) in found.uncounted]:
        return "differ", [f"{path.parent.name}: {missed[0]} is not counted: {found.uncounted[missed[0]]}"]
    faults, outcome = [], "are equal, with products" if nodes else "are equal, at zero"
    for run in range(len(next(iter(truth["inputs"].values()), [0]))):
        shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
        shapes |= {name: value["shapes"][run] for name, value in truth["values"].items() if value.get("shapes")}
        shapes |= {name: runs[run] for name, runs in truth["inputs"].items()}
        sizes = {
            dim.name: size
            for name, type_ in found.analysis.inputs.items()
            for dim, size in zip(getattr(type_, "shape", None) or (), shapes.get(name) or ())
            if isinstance(dim, Dim)
        }
        macs = found.macs if isinstance(found.macs, int) else found.macs.evaluate(sizes)
        expected = sum(count(node, shapes, model.graph) for node in nodes)
        if not isinstance(macs, int) and found.bounded:
            outcome = "have a size that depends on data without bound"
        elif macs != expected and found.bounded and macs > expected:
            outcome = "depend on data, and stay under their upper bound"
        elif macs != expected:
            faults.append(f"{path.parent.name} at {sizes}: {macs} multiply-adds, but the shapes give {expected}")
    return "differ" if faults else outcome, faults


if __name__ == "__main__":
    outcomes, faults, times = Counter(), [], []
    for path in sorted(Path(sys.argv[1]).glob("corpus/*/*/model.onnx")):
        if path.with_name("truth.json.gz").exists():
            outcome, messages = check(path, times)
            outcomes[outcome] += 1
            faults += messages
    for outcome, number in outcomes.most_common():
        print(f"{number} models {outcome}")
    ratio, slow = sum(t[0] for t in times) / sum(t[1] for t in times), sum(a > 2 * b for a, b in times)
    print(f"cost takes {ratio:.2f} times as long as analyze (target: 2), and over twice on {slow} of {len(times)}")
    if (equal := sum(n for outcome, n in outcomes.items() if "equal" in outcome)) < LEAST_CHECKED:
        faults.append(f"only {equal} models were found equal, below {LEAST_CHECKED}")
    sys.exit("\n".join(faults) or 0)
