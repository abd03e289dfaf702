"""A rewrite pass: removes the Reshape, Expand and Slice nodes that provably change nothing, in subgraphs too.

python examples/remove_noops.py MODEL OUT
"""

import sys

import onnx

from shapeutils import ShapeTracker, compare


def changes_nothing(node: onnx.NodeProto, tracker: ShapeTracker) -> bool:
    if node.domain or node.op_type not in ("Reshape", "Expand", "Slice"):
        return False
    # A Slice with steps may keep the shape and still reverse the elements.
    has_steps = node.op_type == "Slice" and len(node.input) > 4 and node.input[4]
    steps = tracker.contents(node.input[4]) if has_steps else (1,)
    return steps is not None and set(steps) == {1} and tracker.same_shape(node.input[0], node.output[0])


def remove_noops(model: onnx.ModelProto) -> int:
    """Edits the model in place, and returns how many nodes went."""
    # What is only true of tensors that are not empty is no ground for a rewrite.
    tracker = ShapeTracker(model, assume_nonempty=False)
    tracker.make_names_unique()  # branches often repeat each other's names
    noops = [node for name in tracker if (node := tracker.node(name)) and changes_nothing(node, tracker)]
    with tracker.batch():
        for node in reversed(noops):
            tracker.replace_uses(node.output[0], node.input[0])
            tracker.remove_node(node)
    tracker.annotate()
    return len(noops)


if __name__ == "__main__":
    rewritten = onnx.load(sys.argv[1])
    print(f"removed {remove_noops(rewritten)} nodes")
    print(compare(sys.argv[1], rewritten))
    onnx.save(rewritten, sys.argv[2])
