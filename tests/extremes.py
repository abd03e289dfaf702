"""Small files that would take huge amounts of time or memory to infer naively."""

from itertools import pairwise

from onnx import TensorProto, helper

from tests.graphs import model


def chain(step, count, inputs="float[N] v0", constants="", start=""):
    """`step` makes v{j} from v{i}, `count` times over."""
    nodes = "\n".join(step.format(i=i, j=i + 1) for i in range(count))
    return model(f"({inputs}) => (v{count}) <{constants}> {{ {start} {nodes} }}".replace(" <> ", " "))


def functions(depth, leaf, calls=2):
    """Each function calls the one under it `calls` times in a row. The lowest is `leaf`, from x to y."""
    proto = model(f"(float[N] x) => (y) {{ y = custom.F{depth}(x) }}")
    for level in range(depth + 1):
        names = ["x", *[f"t{i}" for i in range(1, calls)], "y"]
        body = "\n".join(f"{b} = custom.F{level - 1}({a})" for a, b in pairwise(names)) if level else leaf
        nodes = model(f"(x) => (y) {{ {body} }}").graph.node
        proto.functions.append(helper.make_function("custom", f"F{level}", ["x"], ["y"], nodes, proto.opset_import))
    return proto


def _nested(depth, inputs, level, innermost):
    """Graphs are put together in place, since protobuf refuses to parse or copy deep ones."""
    proto = model(f"({inputs}) => (y0) {{ }}")
    graph = proto.graph
    for i in range(depth):
        graph.node.extend(model(f"() => () {{ {level.format(i=i, j=i + 1)} }}").graph.node)
        graph = graph.node[-1].attribute[0].g
    graph.node.extend(model(f"() => () {{ {innermost.format(i=depth)} }}").graph.node)
    return proto


def loops(depth, innermost="y{i} = Concat<axis = 0>(x{i}, x0)"):
    level = "y{i} = Loop(n, c{i}, x{i}) <body = g (int64 i{j}, bool c{j}, x{j}) => (c{j}, y{j}) {{ }}>"
    return _nested(depth, "int64 n, bool c0, float[N] x0", level, innermost)


def branches(depth):
    level = "y{i} = If(c) <then_branch = a () => (y{j}) {{ }}, else_branch = b () => (z{j}) {{ z{j} = Neg(x) }}>"
    return _nested(depth, "bool c, float[N] x", level, "y{i} = Relu(x)")


def nested_input(depth):
    proto = model("(x) => (y) { y = Identity(x) }")
    type_ = proto.graph.input[0].type
    for _ in range(depth):
        type_ = type_.sequence_type.elem_type
    type_.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, ["N"]))
    return proto


def related_inputs(count, step, backwards=False):
    """Inputs x0, x1, ... of sizes n0, n1, ..., and a `step` that ties each x{i} to x{j}."""
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(count + 1))
    nodes = "\n".join(step.format(i=i, j=i + 1) for i in range(count)[:: -1 if backwards else 1])
    return model(f"({inputs}, float[1] one) => (y0) {{ {nodes} }}")


def product_of_sums(count):
    """Flattens a tensor of shape [n0 + 1, n1 + 1, ...]."""
    dims, pads = ", ".join(f"n{i}" for i in range(count)), ", ".join(["0"] * count + ["1"] * count)
    constants = f"int64[{2 * count}] pads = {{{pads}}}"
    return model(f"(float[{dims}] x) => (y) <{constants}> {{ p = Pad(x, pads) y = Flatten<axis = 0>(p) }}")


def of_rank(rank):
    return model(f"(float[{', '.join(['1'] * rank)}] x) => (y) {{ y = Relu(x) }}")
