"""Prepares a graph for being run by the cross-check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from shapeutils.engine.graph import reached
from shapeutils.extras import import_extra
from shapeutils.tensorflow.control.frames import SWITCHES
from shapeutils.tensorflow.graph.ops import Namespace, Op, library
from shapeutils.tensorflow.registry import RULES

_HARMLESS = (
    *("Assert", "Assign", "ResourceApply", "ResourceScatter", "DisableCopyOnRead", "VariableShape", "Timestamp"),
    *("Random", "Stateful", "Rng", "Stack", "TensorArray", "HashTable", "MutableHashTable", "LookupTable"),
)
"""How the names start of the stateful operators, besides those with a rule, whose state stays inside the session."""


def runnable(original: Any) -> Any:
    """A copy that takes inputs of any shape, and has the bodies of the functions that it calls in line.

    Their tensors keep the names that the analysis gives them, so they can be fetched and checked.
    """
    graph_def = import_extra("tensorflow").compat.v1.GraphDef()
    graph_def.CopyFrom(original)
    functions = library(graph_def)
    waiting = {} if any(node.op in SWITCHES for node in graph_def.node) else dict(functions)
    position = 0
    while position < len(graph_def.node):  # it grows
        node, position = graph_def.node[position], position + 1
        node.attr.pop("_output_shapes", None)
        node.attr.pop("_class", None)
        if node.op in ("Placeholder", "PlaceholderWithDefault"):
            node.attr["shape"].shape.Clear()
            node.attr["shape"].shape.unknown_rank = True
        elif node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            function = waiting.pop(node.attr["f"].func.name, None)
            if function is not None and function.ret and len(function.signature.input_arg) <= len(node.input):
                _inline(graph_def, node, function, functions)
    return graph_def


def _inline(graph_def: Any, call: Any, function: Any, functions: Mapping[str, Any]) -> None:
    signature = function.signature
    space, controls = Namespace.of_function(function, functions), call.input[len(signature.input_arg) :]
    for argument, given in zip(signature.input_arg, call.input):
        node = graph_def.node.add(name=space.prefix + argument.name, op="Identity", input=[given, *controls])
        node.attr["T"].type = argument.type
    for op, proto in zip(space.ops, function.node_def):
        graph_def.node.add(name=op.name, op=op.type, input=op.inputs + [f"^{n}" for n in op.controls], attr=proto.attr)
    call.op = "IdentityN"
    call.input[:] = space.results(function) + [f"^{space.prefix}{name}" for name in function.control_ret.values()]
    call.attr.clear()
    call.attr["T"].list.type[:] = [argument.type for argument in signature.output_arg]


def unsafe_nodes(ops: Sequence[Op], functions: Mapping[str, Any]) -> set[str]:
    """The nodes that may touch files, the network or Python, and all that wait for them."""
    verdicts: dict[str, bool] = {}

    def is_unsafe(op: Op) -> bool:
        called = [f.name for value in op.attributes.values() for f in (value.func, *value.list.func)]
        for name in functions.keys() & {op.type, *called}:
            if name not in verdicts:
                verdicts[name] = False  # for a function that calls itself
                verdicts[name] = any(map(is_unsafe, Namespace.of_function(functions[name], functions).ops))
            if verdicts[name]:
                return True
        if op.type in functions or op.definition is None or not op.definition.is_stateful:
            return False
        return not RULES.find("", op.type, 1) and not op.type.startswith(_HARMLESS)

    users: dict[str, list[str]] = {}
    for op in ops:
        for name in op.sources:
            users.setdefault(name, []).append(op.name)
    return reached([op.name for op in ops if is_unsafe(op)], users.get)
