"""A rewrite pass: removes the Reshape, Expand and Slice nodes that provably change nothing.

python examples/remove_noops.py MODEL OUT
"""

import sys

import onnx
from onnx import helper

from shapeutils import ShapeTracker, TensorType, compare


def changes_nothing(node: onnx.NodeProto, tracker: ShapeTracker) -> bool:
    if node.domain or node.op_type not in ("Reshape", "Expand", "Slice"):
        return False
    before, after = tracker[node.input[0]], tracker[node.output[0]]
    if not isinstance(before, TensorType) or before.shape is None or before != after:
        return False
    # A Slice with steps may keep the shape and still reverse the elements.
    steps = node.input[4] if node.op_type == "Slice" and len(node.input) > 4 else ""
    return not steps or goes_forward(steps, tracker.model.graph)


def goes_forward(steps: str, graph: onnx.GraphProto) -> bool:
    overridable = {info.name for info in graph.input}
    tensors = [tensor for tensor in graph.initializer if tensor.name == steps and steps not in overridable]
    constants = [node for node in graph.node if node.op_type == "Constant" and node.output[0] == steps]
    tensors += [node.attribute[0].t for node in constants if node.attribute[0].name == "value"]
    return any((onnx.numpy_helper.to_array(tensor) > 0).all() for tensor in tensors if not tensor.external_data)


def remove_noops(model: onnx.ModelProto) -> int:
    """Edits the model in place, and returns how many nodes went."""
    # What is only true of tensors that are not empty is no ground for a rewrite.
    tracker = ShapeTracker(model, assume_nonempty=False)
    noops = [node.output[0] for node in model.graph.node if changes_nothing(node, tracker)]
    for output in noops:
        source = next(node.input[0] for node in model.graph.node if node.output[0] == output)
        for reader in [node for node in model.graph.node if output in node.input]:
            rewired = onnx.NodeProto()
            rewired.CopyFrom(reader)
            rewired.input[:] = [source if name == output else name for name in reader.input]
            tracker.replace_node(reader, rewired)
        try:
            tracker.remove_node(output)
        except ValueError:  # a graph output or a subgraph needs the name
            tracker.replace_node(output, helper.make_node("Identity", [source], [output]))
    tracker.annotate()
    return len(noops)


if __name__ == "__main__":
    rewritten = onnx.load(sys.argv[1])
    print(f"removed {remove_noops(rewritten)} nodes")
    print(compare(sys.argv[1], rewritten))
    onnx.save(rewritten, sys.argv[2])
