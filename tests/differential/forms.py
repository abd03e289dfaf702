"""Other ways to write one model: with local functions, defaults, tensor attributes and external constants."""

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from shapeutils.onnx.walk import all_nodes, graphs_in
from shapeutils.testing.strategies._probe import names_read

# The second has a standard operator's name in a domain of its own, and the last that of one dropped in opset 10.
_FUNCTION_NAMES = [("local", "F")] * 4 + [("local", "Relu"), ("", "Scale")]


def copy_of(model):
    copy = type(model)()
    copy.CopyFrom(model)
    return copy


def graphs(model):
    """The main graph, the functions, and the subgraphs of both."""
    tops = [model.graph, *model.functions]
    return tops + [nested.graph for top in tops for nested in graphs_in(top.node)]


def set_nodes(graph, nodes):
    nodes = list(map(copy_of, nodes))
    del graph.node[:]
    graph.node.extend(nodes)


def _add_function(model, domain, name, inputs, outputs, nodes):
    function = model.functions.add(domain=domain, name=name, input=inputs, output=outputs, node=nodes)
    if all(entry.domain != domain for entry in model.opset_import):
        model.opset_import.add(domain=domain, version=1)
    function.opset_import.extend(model.opset_import)
    return function


def _refer(attribute, name):
    """Turns an attribute into a reference to the function's, and returns what the call must pass."""
    passed = copy_of(attribute)
    passed.name = name
    attribute.CopyFrom(AttributeProto(name=attribute.name, type=attribute.type, ref_attr_name=name))
    return passed


def nodes_as_function(model, start, end, random):
    """Moves a run of nodes into a local function. The call passes their attributes, or leaves them to a default."""
    graph = model.graph
    nodes, later = graph.node[start:end], graph.node[end:]
    outer = [value.name for value in (*graph.input, *graph.initializer)]
    outer += [name for node in graph.node[:start] for name in node.output]
    inputs = sorted(names_read(nodes).intersection(outer))
    needed = names_read(later) | {info.name for info in graph.output}
    outputs = [name for node in nodes for name in node.output if name in needed]
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    domain, name = random.choice(_FUNCTION_NAMES if opset >= 10 else _FUNCTION_NAMES[:-1])
    function = _add_function(model, domain, name, inputs, outputs, nodes)
    call = helper.make_node(name, inputs, outputs, domain=domain)
    attributes = [a for node in all_nodes(function.node) for a in node.attribute if a.type != AttributeProto.GRAPH]
    for number, attribute in enumerate(attributes):
        passed = _refer(attribute, f"a{number}")
        if random.random() < 0.3:
            function.attribute_proto.append(passed)
        else:
            function.attribute.append(passed.name)
            call.attribute.append(passed)
    set_nodes(graph, [*graph.node[:start], call, *later])


def operators_as_functions(model, random):
    """Replaces nodes by calls. Those of one form call one function, each with its own operands and attributes."""
    names = {}
    for node in [node for node in all_nodes(model.graph.node) if random.random() < 0.6]:
        if node.domain == "local" or node.op_type == "Scale" or any(a.HasField("g") for a in node.attribute):
            continue
        inputs = [name and f"in{position}" for position, name in enumerate(node.input)]
        outputs = [f"out{position}" for position in range(len(node.output))]
        inner = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
        inner.attribute.extend(node.attribute)
        for attribute in inner.attribute:
            _refer(attribute, attribute.name)
        if (form := inner.SerializeToString()) not in names:
            names[form] = f"{node.op_type}{len(names)}"
            function = _add_function(model, "local", names[form], filter(None, inputs), outputs, [inner])
            function.attribute.extend(attribute.name for attribute in node.attribute)
        node.op_type, node.domain, node.input[:] = names[form], "local", list(filter(None, node.input))


def constants_as_nodes(model, random):
    """Moves initializers into Constant nodes, or into the one subgraph that reads them."""
    graph, kept, nodes = model.graph, [], []
    inputs = {info.name for info in graph.input}
    for tensor in map(copy_of, graph.initializer):
        readers = [g for g in graphs(model) if any(tensor.name in node.input for node in g.node)]
        if tensor.name in inputs or random.random() < 0.2:
            kept.append(tensor)
        elif len(readers) == 1 and readers[0] is not graph and random.random() < 0.7:
            readers[0].initializer.append(tensor)
        else:
            nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
    del graph.initializer[:]
    graph.initializer.extend(kept)
    set_nodes(graph, [*nodes, *graph.node])


def with_defaults(model, feeds, random):
    """Makes initializers inputs too, and gives inputs a default. Returns feeds that override some and omit others."""
    graph, feeds = model.graph, [dict(run) for run in feeds]
    inputs, constants = {info.name for info in graph.input}, {tensor.name for tensor in graph.initializer}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in inputs and random.random() < 0.3]:
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        array = numpy_helper.to_array(tensor)
        if array.dtype == np.int64 and array.size and 0 < array.min() <= array.max() < 100:
            random.choice(feeds)[tensor.name] = np.array(array + 1)
    run = random.choice(feeds)
    for name in sorted(inputs - constants):
        if isinstance(run[name], np.ndarray) and random.random() < 0.3:
            graph.initializer.append(numpy_helper.from_array(run.pop(name), name))
    return feeds


def with_fixed_inputs(model, rewritten):
    """A copy whose inputs have the numbers that a rewritten model has for them, as inputs or as initializers.

    An input is a constant here if it is one there.
    """
    model, written = copy_of(model), {tensor.name: tensor.dims for tensor in rewritten.graph.initializer}
    for info in rewritten.graph.input:
        written[info.name] = [d.dim_value if d.HasField("dim_value") else None for d in info.type.tensor_type.shape.dim]
    for info in model.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, written.get(info.name, ())):
            if size is not None:
                dim.dim_value = size
    fed = {info.name for info in rewritten.graph.input}
    own = {tensor.name: tensor for tensor in model.graph.initializer}
    gone = {info.name for info in model.graph.input} - fed
    for tensor in [tensor for tensor in rewritten.graph.initializer if tensor.name in gone]:
        (own[tensor.name] if tensor.name in own else model.graph.initializer.add()).CopyFrom(tensor)
    constants = {tensor.name for tensor in model.graph.initializer} - fed
    for info in [info for info in model.graph.input if info.name in constants]:
        model.graph.input.remove(info)
    return model


def save_externally(model, folder):
    """Saves a model with all its numeric tensors, however small, in a second file. Returns its path."""
    (folder / "constants.bin").unlink(missing_ok=True)  # onnx would append to it
    path = folder / "model.onnx"
    settings = {"location": "constants.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(copy_of(model), path, save_as_external_data=True, **settings)
    return path


def has_scans(model):
    """Whether a Loop has more outputs than carried values."""
    nodes = [node for top in (model.graph, *model.functions) for node in all_nodes(top.node)]
    return any(node.op_type == "Loop" and len(node.output) > len(node.input[2:]) for node in nodes)
