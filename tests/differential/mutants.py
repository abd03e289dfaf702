"""The slips of a rewrite: small edits that mostly leave a model valid. Each returns what it did."""

from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tests.differential.forms import copy_of, graphs, set_nodes

_ALIKE = [
    group.split()
    for group in (
        "Add Sub Mul Div Min Max",
        "Floor Ceil Neg Abs Relu Identity",
        "Less Greater Equal",
        "And Or Xor",
        "ReduceMin ReduceMax",
        "ArgMin ArgMax",
        "Reshape Expand",
    )
]


def _nodes(model):
    return [node for graph in graphs(model) for node in graph.node]


def _attributes(model):
    defaults = [attribute for function in model.functions for attribute in function.attribute_proto]
    return defaults + [a for node in _nodes(model) for a in node.attribute if not a.ref_attr_name]


def _change_element(tensors, random):
    tensor = random.choice([t for t in tensors if t.data_type != TensorProto.STRING and 0 not in t.dims])
    array = numpy_helper.to_array(tensor).copy()
    index = random.randrange(array.size)
    old = array.flat[index].item()
    array.flat[index] = (
        (not old) if array.dtype == bool else random.choice((old - 1, 0, min(old + 1, 99))) if old > 0 else old + 1
    )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"element {index} of the tensor {tensor.name!r} is {array.flat[index]}, not {old}"


def constant(model, random):
    tensors = [tensor for graph in graphs(model) for tensor in getattr(graph, "initializer", ())]
    return _change_element(tensors, random)


def default(model, random):
    inputs = {info.name for info in model.graph.input}
    return _change_element([tensor for tensor in model.graph.initializer if tensor.name in inputs], random)


def tensor_attribute(model, random):
    return _change_element([a.t for a in _attributes(model) if a.type == AttributeProto.TENSOR], random)


def attribute(model, random):
    chosen = random.choice([a for a in _attributes(model) if a.type == AttributeProto.INT or a.ints])
    if chosen.ints:
        index = random.randrange(len(chosen.ints))
        chosen.ints[index] += 1 if chosen.ints[index] < 100 else -1
    else:
        chosen.i = 1 - chosen.i if chosen.i in (0, 1) else chosen.i + 1
    return f"an attribute {chosen.name} is {helper.get_attribute_value(chosen)}"


def operator(model, random):
    node, group = random.choice([(node, group) for node in _nodes(model) for group in _ALIKE if node.op_type in group])
    node.op_type = random.choice([op for op in group if op != node.op_type])
    return f"{node.output[0]} comes from {node.op_type}"


def operands(model, random):
    node = random.choice([node for node in _nodes(model) if len(node.input) == 2])
    node.input.reverse()
    return f"the operands of {node.output[0]} are swapped"


def dropped_node(model, random):
    nodes = [node for node in _nodes(model) if node.input and node.input[0] and len(node.output) == 1]
    node = random.choice(random.choice((nodes, [node for node in nodes if node.op_type == "Cast"])))
    node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output, node.name))
    return f"{node.output[0]} comes from Identity"


def branches(model, random):
    node = random.choice([node for node in _nodes(model) if node.op_type == "If"])
    node.attribute[0].name, node.attribute[1].name = node.attribute[1].name, node.attribute[0].name
    return f"the branches of {node.output[0]} are swapped"


def opset(model, random):
    shift = random.choice((-2, -1, 1, 2))
    for entry in [entry for owner in (model, *model.functions) for entry in owner.opset_import if not entry.domain]:
        entry.version = max(entry.version + shift, 6)  # before that, the probes of a subgraph cannot be written
    return f"the opset is shifted by {shift}"


def detour(model, random):
    """Sends an operand through a node that may or may not change it."""
    graph = random.choice(graphs(model))
    position = random.choice([i for i, node in enumerate(graph.node) if node.input and node.input[0]])
    node, op = graph.node[position], random.choice(("Identity", "Transpose", "Neg", "Relu"))
    added = helper.make_node(op, node.input[:1], ["detour"], "detour")
    node.input[0] = "detour"
    done = f"the first operand of {node.output[0]} goes through {op}"
    set_nodes(graph, [*graph.node[:position], added, *graph.node[position:]])
    return done


_EDITS = [constant, default, tensor_attribute, dropped_node] * 2 + [
    attribute,
    operator,
    operands,
    branches,
    opset,
    detour,
]


def mutant(model, random):
    """A copy with one edit, and the edit in words. The outputs keep no declared type, which the edit may falsify."""
    while True:
        copy = copy_of(model)
        for info in copy.graph.output:
            info.ClearField("type")
        try:
            return copy, random.choice(_EDITS)(copy, random)
        except IndexError:  # the model has nothing of that kind
            continue
