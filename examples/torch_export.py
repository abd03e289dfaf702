"""A converter from `torch.export` to ONNX, for the operators of a transformer block and of a small conv net.

A size in the exported program becomes a formula, and no node. The tracker computes it only where an operator needs it.

python examples/torch_export.py PROGRAM.pt2 OUT.onnx
"""

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule

from shapeutils import ShapeTracker, Size, as_shape

aten = torch.ops.aten
Pair = Sequence[int]
RULES: dict[Any, Callable[..., Any]] = {operator.getitem: lambda g, outputs, index: outputs[index]}
"""Each takes the tracker and the arguments of a node, with a name for each tensor and a `Dim` for each size."""


def convert(program: ExportedProgram) -> onnx.ModelProto:
    g = ShapeTracker.empty(opset=20)
    weights = {**program.state_dict, **program.constants}
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    for node, spec in zip(placeholders, program.graph_signature.input_specs):
        if spec.kind == InputKind.USER_INPUT:
            g.set_input(node.name, node.meta["val"].shape, node.meta["val"].dtype)
        else:
            g.set_initializer(node.name, weights[spec.target].numpy(force=True))
    results = translate(g, program.graph_module, [node.name for node in placeholders])
    g.set_outputs([g.op("Identity", name, outputs=f"output_{i}") for i, name in enumerate(results)])
    g.remove_unused()
    g.annotate()
    return g.model


def translate(g: ShapeTracker, module: GraphModule, arguments: Sequence[Any]) -> tuple[str, ...]:
    """Adds the nodes of the program or of a branch, and gives its results."""
    values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments))
    for node in module.graph.nodes:
        if isinstance(size := node.meta.get("val"), torch.SymInt | int):
            values[node] = (as_shape([size]) or [None])[0]
        elif node.op == "get_attr":
            values[node] = getattr(module, node.target)
        elif node.op == "call_function":
            if (rule := RULES.get(getattr(node.target, "overloadpacket", node.target))) is None:
                raise NotImplementedError(f"there is no rule for {node.target}")
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = rule(g, *args, **kwargs)
    results: Any = torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
    return tuple(results)


def dims(g: ShapeTracker, x: str) -> tuple[Any, ...]:
    if (shape := g.shape(x)) is None:
        raise NotImplementedError(f"the rank of {x!r} is unknown")
    return shape


def rule(*targets: Any) -> Callable[[Callable[..., Any]], None]:
    return lambda function: RULES.update(dict.fromkeys(targets, function))


for target, op in {
    aten.add: "Add",
    aten.div: "Div",
    aten.gt: "Greater",
    aten.matmul: "MatMul",
    aten.mul: "Mul",
    aten.relu: "Relu",
    aten.sub: "Sub",
    aten.tanh: "Tanh",
}.items():
    RULES[target] = partial(lambda op, g, *operands: g.op(op, *operands), op)


@rule(torch.ops.higher_order.cond)
def cond(
    g: ShapeTracker, condition: str, then: GraphModule, otherwise: GraphModule, operands: list[str]
) -> Sequence[str]:
    return g.cond(condition, lambda: translate(g, then, operands), lambda: translate(g, otherwise, operands))


@rule(aten.view, aten.reshape)
def reshape(g: ShapeTracker, x: str, sizes: list[Size]) -> str:
    return g.reshape(x, sizes)


@rule(aten.flatten)
def flatten(g: ShapeTracker, x: str, start: int = 0) -> str:
    return g.reshape(x, [*dims(g, x)[:start], -1])


@rule(aten.transpose)
def transpose(g: ShapeTracker, x: str, a: int, b: int) -> str:
    axes = list(range(len(dims(g, x))))
    axes[a], axes[b] = axes[b], axes[a]
    return g.op("Transpose", x, perm=axes)


@rule(aten.unsqueeze)
def unsqueeze(g: ShapeTracker, x: str, axis: int) -> str:
    return g.op("Unsqueeze", x, [axis])


@rule(aten.slice)
def slice_(g: ShapeTracker, x: str, axis: int, start: Size, end: Size) -> str:
    is_all = start == 0 and end == sys.maxsize
    return x if is_all else g.op("Slice", x, [start], [end], [axis])


@rule(aten.split)
def split(g: ShapeTracker, x: str, size: int, axis: int = 0) -> Sequence[str]:
    count, rest = divmod(dims(g, x)[axis], size)
    sizes = [size] * count + [rest] * bool(rest)
    return g.op("Split", x, sizes, axis=axis, outputs=[g.fresh_name("part") for _ in sizes])


@rule(aten.cat)
def cat(g: ShapeTracker, tensors: list[str], axis: int = 0) -> str:
    return g.op("Concat", *tensors, axis=axis)


@rule(aten.pad)
def pad(g: ShapeTracker, x: str, pads: list[Size]) -> str:
    """PyTorch lists the last axis first, with both of its ends. ONNX lists all the starts, and then all the ends."""
    untouched = [0] * (len(dims(g, x)) - len(pads) // 2)
    return g.op("Pad", x, [*untouched, *pads[-2::-2], *untouched, *pads[::-2]])


@rule(aten.arange)
def arange(g: ShapeTracker, *bounds: Size, device: object = None, pin_memory: object = None) -> str:
    start, end = (0, *bounds) if len(bounds) == 1 else bounds
    return g.op("Range", start, end, 1)


@rule(aten.masked_fill)
def masked_fill(g: ShapeTracker, x: str, mask: str, value: float) -> str:
    return g.op("Where", mask, value, x)


@rule(aten.mean)
def mean(g: ShapeTracker, x: str, axes: list[int] | None = None, keepdim: bool = False) -> str:
    return g.op("ReduceMean", x, axes, keepdims=int(keepdim))


@rule(aten.softmax)
def softmax(g: ShapeTracker, x: str, axis: int) -> str:
    return g.op("Softmax", x, axis=axis)


@rule(aten.gelu)
def gelu(g: ShapeTracker, x: str, approximate: str = "none") -> str:
    return g.op("Gelu", x, approximate=approximate)


@rule(aten.layer_norm)
def layer_norm(
    g: ShapeTracker, x: str, shape: list[int], weight: str, bias: str, epsilon: float = 1e-5, cudnn: bool = False
) -> str:
    return g.op("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=epsilon)


@rule(aten.linear)
def linear(g: ShapeTracker, x: str, weight: str, bias: str | None = None) -> str:
    matrix = g.constant(weight)
    product = g.op("MatMul", x, g.op("Transpose", weight) if matrix is None else matrix.T)
    return product if bias is None else g.op("Add", product, bias)


@rule(aten.conv2d)
def conv2d(
    g: ShapeTracker,
    x: str,
    weight: str,
    bias: str | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> str:
    return g.op("Conv", x, weight, bias, strides=stride, pads=[*padding, *padding], dilations=dilation, group=groups)


if __name__ == "__main__":
    onnx.save(convert(torch.export.load(sys.argv[1])), sys.argv[2])
