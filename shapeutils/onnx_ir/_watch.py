"""Notices changes in the objects of onnx-ir, which counts none, and whose journal patches its classes for everyone.

So every question looks at the whole model, and that must be quick. `gc.get_referents` lists what objects hold in their
fields, at the speed of C, and two such lists compare by identity first. Of nodes and attributes, which are the most,
only the slots that count are read. Their properties would take four times as long.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from gc import get_referents
from typing import Generic, TypeVar

import onnx_ir as ir

Key = TypeVar("Key", bound=Hashable)

_GROUP_SIZE = 64
"""Snapshots are compared in groups, and one by one only in a group that differs."""


@dataclass
class Snapshot:
    """The fields of some objects, and the results of some functions, as they were when they were added."""

    nodes: list[tuple[ir.Node, object, object, str, str, str, object]] = field(default_factory=list)
    attributes: list[tuple[ir.Attr, str]] = field(default_factory=list)
    objects: list[object] = field(default_factory=list)
    fields: list[object] = field(default_factory=list)
    probes: list[Callable[[], object]] = field(default_factory=list)
    results: list[object] = field(default_factory=list)

    def add(self, *objects: object) -> None:
        """Each is a list, a dict whose keys do not matter, or an object with slots."""
        self.objects += objects
        self.fields += get_referents(*objects)

    def add_node(self, node: ir.Node) -> None:
        self.nodes.append((node, node.inputs, node.outputs, node.op_type, node.domain, node.overload, node.graph))
        self.attributes += [(attribute, attribute.name) for attribute in node.attributes.values()]  # values are fixed
        self.add(node.attributes.data)

    def add_probe(self, probe: Callable[[], object]) -> None:
        self.probes.append(probe)
        self.results.append(probe())

    def is_stale(self) -> bool:
        for node, inputs, outputs, op_type, domain, overload, graph in self.nodes:
            if (
                node._inputs is not inputs
                or node._outputs is not outputs
                or node._op_type is not op_type
                or node._domain is not domain
                or node._overload is not overload
                or node._graph is not graph
            ):
                return True
        for attribute, name in self.attributes:
            if attribute._name is not name:
                return True
        if get_referents(*self.objects) != self.fields:
            return True
        return bool(self.probes) and [probe() for probe in self.probes] != self.results

    @classmethod
    def joined(cls, parts: Iterable[Snapshot]) -> Snapshot:
        whole = cls()
        for part in parts:
            whole.nodes += part.nodes
            whole.attributes += part.attributes
            whole.objects += part.objects
            whole.fields += part.fields
            whole.probes += part.probes
            whole.results += part.results
        return whole


class Watch(Generic[Key]):
    """A snapshot for each key."""

    def __init__(self) -> None:
        self._groups: list[dict[Key, Snapshot]] = []
        self._group_of: dict[Key, int] = {}
        self._joined: dict[int, Snapshot] = {}
        self._edited: set[int] = set()

    def set(self, key: Key, snapshot: Snapshot) -> None:
        if key not in self._group_of:
            if not self._groups or len(self._groups[-1]) >= _GROUP_SIZE:
                self._groups.append({})
            self._group_of[key] = len(self._groups) - 1
        self._groups[self._group_of[key]][key] = snapshot
        self._edited.add(self._group_of[key])

    def remove(self, key: Key) -> None:
        self._edited.add(self._group_of[key])
        del self._groups[self._group_of.pop(key)][key]

    def changed(self) -> list[Key]:
        while self._edited:
            index = self._edited.pop()
            self._joined[index] = Snapshot.joined(self._groups[index].values())
        groups = [self._groups[index] for index, whole in self._joined.items() if whole.is_stale()]
        return [key for group in groups for key, snapshot in group.items() if snapshot.is_stale()]
