"""The rewrites that look at one node each. None adds to the number of nodes."""

from __future__ import annotations

from shapeutils.passes._fold.graphs import Node
from shapeutils.passes._fold.hazards import left_alone
from shapeutils.passes._fold.operands import alternatives, changes_nothing
from shapeutils.passes._fold.view import View


def fold_constants(view: View) -> bool:
    """Makes known contents and operands constants, and bypasses what changes nothing. Returns whether it found any.

    It goes from the outputs back, so that it asks nothing about the many nodes that are no longer needed.
    """
    fragile = left_alone(view)
    nodes = [node for node in view.nodes if node.op != "Constant" and fragile.isdisjoint(node.output)]
    unseen = {name: node for node in nodes for name in node.output if name and name not in view.pinned}
    instead: dict[str, str] = {}

    def replacement(name: str) -> str:
        bypassed = []
        while node := unseen.pop(name, None):
            bypassed.append(name)
            if view.has_contents(name) and view.known(name).is_constant:
                name = view.constant(view.known(name))
            elif changes_nothing(view, node):
                name = node.input[0]
        instead.update(dict.fromkeys(bypassed, name := instead.get(name, name)))
        return name

    needed, is_changed = {*view.pinned, *view.guards, *fragile}, False
    needed.update(*[node.input for node in view.nodes if fragile and not fragile.isdisjoint(node.output)])
    for node in reversed(nodes):
        if needed.isdisjoint(node.output):
            continue
        if node.output[0] in view.pinned and len(node.output) == 1 and node.key not in view.guards:
            is_changed |= _simplify_in_place(view, node)
        for operand in reversed(alternatives(view, node)):
            if operand.value.is_constant:
                node.rewire(operand.position, view.constant(operand.value), operand.without)
                is_changed = True
        for position, name in enumerate(node.input):
            if (new := replacement(name) if name in unseen else instead.get(name, name)) != name:
                node.rewire(position, new)
                is_changed = True
        needed.update(node.input)
    return is_changed


def _simplify_in_place(view: View, node: Node) -> bool:
    """For a node whose output must keep its name."""
    (output,) = node.output
    # Before opset 9, a Constant holds floats alone.
    if node.op != "Identity" and view.opset >= 9 and view.known(output).is_constant:
        node.become("Constant", [], value=view.known(output).tensor())
    elif changes_nothing(view, node):
        node.become("Identity", node.input[:1])
    else:
        return False
    return True
