"""The rewrites that look at one node each. None adds to the number of nodes."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from shapeutils import NodeView
from shapeutils.passes._fold.knowledge import Known, Round
from shapeutils.passes._fold.operands import alternatives, changes_nothing, set_operand


def fold_constants(state: Round) -> bool:
    """Makes known contents and operands constants, and bypasses what changes nothing. Returns whether it found any.

    It goes from the outputs back, so that it asks nothing about the many nodes that are no longer needed.
    """
    fragile = state.left_alone
    nodes = [node for node in state.nodes() if node.op != "Constant" and fragile.isdisjoint(node.outputs)]
    unseen = {name: node for node in nodes for name in node.outputs if name and name not in state.pinned}
    instead: dict[str, str] = {}

    def replacement(name: str) -> str:
        bypassed = []
        while node := unseen.pop(name, None):
            bypassed.append(name)
            if state.is_constant(name):
                name = state.constant(state.known(name))
            elif changes_nothing(state, node):
                name = node.inputs[0]
        instead.update(dict.fromkeys(bypassed, name := instead.get(name, name)))
        return name

    needed, is_changed = {*state.pinned, *state.guards, *fragile}, False
    needed.update(*[node.inputs for node in state.nodes() if fragile and not fragile.isdisjoint(node.outputs)])
    for node in reversed(nodes):
        if needed.isdisjoint(node.outputs):
            continue
        if node.outputs[0] in state.pinned and len(node.outputs) == 1 and node.key not in state.guards:
            is_changed |= _simplify_in_place(state, node)
        best = {other.position: other for other in reversed(alternatives(state, node)) if other.value.is_constant}
        for position, value, without in best.values():
            set_operand(state, node, position, state.constant(value), without)
            is_changed = True
        for position, name in enumerate(node.inputs):
            if (new := replacement(name) if name in unseen else instead.get(name, name)) != name:
                state.editor.replace_input(node, position, new)
                is_changed = True
        needed.update(node.inputs)
    return is_changed


def _simplify_in_place(state: Round, node: NodeView) -> bool:
    """For a node whose output must keep its name."""
    (output,) = node.outputs
    # Before opset 9, a Constant holds floats alone.
    if node.op != "Identity" and state.editor.opset >= 9 and state.known(output).is_constant:
        become(state, node, "Constant", [], value=numpy_helper.from_array(state.known(output).array()))
    elif node.op != "Identity" and changes_nothing(state, node):
        become(state, node, "Identity", node.inputs[:1])
    else:
        return False
    return True


def replace_by_constant(state: Round, node: NodeView, name: str, array: np.ndarray[Any, Any]) -> str:
    """For an output of a node. Gives the constant's name."""
    if name in state.pinned:
        become(state, node, "Constant", [], value=numpy_helper.from_array(array))
        return name
    constant = state.constant(Known(state.known(name).dtype, array.shape), array)
    state.editor.replace_uses(name, constant)
    return constant


def become(state: Round, node: NodeView, op: str, inputs: Sequence[str], **attributes: Any) -> None:
    """Its name, outputs, doc string and metadata stay."""
    proto = deepcopy(node.proto)
    proto.op_type, proto.domain, proto.input[:] = op, "", inputs
    proto.ClearField("attribute")
    proto.attribute.extend([helper.make_attribute(name, value) for name, value in attributes.items()])
    state.editor.replace_node(node, proto)
