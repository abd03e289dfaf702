"""Turns `tf.switch_case`, which reaches tf2onnx as _SwitchN and Merge nodes, into conds that it can convert."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto


def lower_cases(graph: Any) -> None:
    """If the index is 0, else if it is 1, ..., else the last branch, which TensorFlow runs for any other index."""
    graph.topological_sort(graph.get_nodes())
    entries: dict[Any, set[Any]] = {}
    cases: dict[str, list[Any]] = {}
    for merge in graph.get_nodes():
        if merge.type == "Merge":
            entries[merge] = _entries(graph, merge, entries)
            if {(switch.type, len(switch.output)) for switch in entries[merge]} == {("_SwitchN", len(merge.input))}:
                cases.setdefault(merge.name.rpartition("/")[0], []).append(merge)
    for scope, merges in cases.items():
        switches = {switch for merge in merges for switch in entries[merge]}
        _chain_switches(graph, scope, sorted(switches, key=lambda switch: switch.name))
        for number, merge in enumerate(merges):
            _chain_merge(graph, scope, number, merge)


def _entries(graph: Any, merge: Any, inner: Mapping[Any, set[Any]]) -> set[Any]:
    """The switches through which values enter the branches of a Merge. `inner` holds those of the earlier Merges."""
    found, seen, names = set(), set(), list(merge.input)
    while names:
        node = graph.get_node_by_output(names.pop(), search_in_parent_graphs=False)
        if node is None or node in seen:
            continue
        seen.add(node)
        if node.type in ("Switch", "_SwitchN"):
            found.add(node)
        else:
            names += [name for step in inner.get(node, [node]) for name in (*step.input, *step.get_implicit_inputs())]
    return found


def _chain_switches(graph: Any, scope: str, switches: Sequence[Any]) -> None:
    index, last = switches[0].input[1], len(switches[0].output) - 1
    rests = [switch.input[0] for switch in switches]
    shapes = [switch.output_shapes[0] for switch in switches]
    for switch in switches:
        graph.remove_node(switch.name)
    for branch in range(last):
        prefix = f"{scope}/case{branch}"
        number = graph.make_const(f"{prefix}/number", np.array(branch, np.int32)).output[0]
        chosen = f"{prefix}/chosen"
        _make(graph, "Equal", chosen, [index, number], [f"{chosen}:0"], [], TensorProto.BOOL)
        for position, (switch, shape) in enumerate(zip(switches, shapes)):
            name, value = f"{prefix}/Switch_{position}", rests[position]
            rests[position] = switch.output[last] if branch == last - 1 else f"{name}:0"
            outputs = [rests[position], switch.output[branch]]
            _make(graph, "Switch", name, [value, f"{chosen}:0"], outputs, shape, graph.get_dtype(value))
        # The next test lies in this cond's false branch, so the index has to enter that too.
        name = f"{prefix}/index"
        _make(graph, "Switch", name, [index, f"{chosen}:0"], [f"{name}:0", f"{name}:1"], [], TensorProto.INT32)
        index = f"{name}:0"


def _chain_merge(graph: Any, scope: str, number: int, merge: Any) -> None:
    """tf2onnx takes the Merges of one name scope for one cond, and works out their shapes then."""
    dtype, rest = merge.output_dtypes[0], merge.input[-1]
    graph.remove_node(merge.name)
    for branch in reversed(range(len(merge.input) - 1)):
        name = f"{scope}/case{branch}/Merge_{number}"
        output = f"{name}:0" if branch else merge.output[0]
        _make(graph, "Merge", name, [merge.input[branch], rest], [output], None, dtype)
        rest = output


def _make(graph: Any, op: str, name: str, inputs: list[str], outputs: list[str], shape: Any, dtype: int) -> None:
    """Adds a TensorFlow node whose outputs have one type."""
    shapes, dtypes = [shape and list(shape) for _ in outputs], [dtype] * len(outputs)
    graph.make_node(op, inputs, outputs=outputs, name=name, shapes=shapes, dtypes=dtypes, skip_conversion=False)
