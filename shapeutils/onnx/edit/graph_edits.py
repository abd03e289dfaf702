"""The edits that a pass makes to nodes, values and names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from shapeutils.errors import ModelError
from shapeutils.onnx.edit import edits, inlining, renaming
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode, in_order
from shapeutils.onnx.edit.journal import Journal, refill
from shapeutils.onnx.edit.operands import as_tensor
from shapeutils.onnx.edit.views import GraphView, NodeLike, NodeView
from shapeutils.onnx.read.protos import read_tensor, text, write_type
from shapeutils.onnx.read.reader import versions
from shapeutils.onnx.registry import canonical
from shapeutils.onnx.walk import STANDARD_DOMAINS, lists_initializers_as_inputs, training_names
from shapeutils.values.model import to_type


class Batch(NamedTuple):
    undo: Callable[[], None]
    """Takes back the edits of the batch so far."""


class GraphEdits:
    """The part of `Editor` that needs no types."""

    model: ModelProto
    """The model that is edited, in place."""

    def _open(self, model: ModelProto, journal: Journal) -> None:
        self.model, self._journal, self._lookup = model, journal, journal.lookup
        self._depth = 0

    @property
    def _appends(self) -> bool:
        """Whether `add_node` keeps the nodes in the order in which they come."""
        return False

    def _opsets_changed(self) -> None:
        """Called when a domain has got another version."""

    def _after_edits(self) -> None:
        """Called at the end of the outermost batch, which is undone if this raises."""

    def _inputs_changed(self) -> None:
        """Called when an input has got a default, or has gone."""

    @property
    def graph(self) -> GraphView:
        """The main graph, from which all nodes and subgraphs can be reached."""
        return self._lookup.main

    @property
    def opset(self) -> int:
        """The version of the standard operators."""
        return max([entry.version for entry in self.model.opset_import if entry.domain in STANDARD_DOMAINS], default=1)

    def add_opset(self, domain: str, version: int) -> None:
        """Imports a domain, such as "com.microsoft". One that nodes use already cannot change its version."""
        if not isinstance(domain, str) or not isinstance(version, int) or version < 1:
            raise ModelError(f"an opset is a domain's name and a positive integer, not {domain!r} and {version!r}")
        imports, own = self.model.opset_import, canonical(domain)
        if (old := versions(imports).get(own)) == version:
            return
        if old and any(canonical(node.proto.domain) == own for node in self.graph.nodes()):
            raise ModelError(f"nodes use the domain {domain!r} at version {old}, so it cannot become {version}")
        others = [entry for entry in imports if canonical(entry.domain) != own]
        with self.batch():
            replaced = refill(imports, [*others, helper.make_opsetid(domain, version)])
            self._journal.undo += [self._opsets_changed, partial(refill, imports, replaced)]
            self._journal.version += 1
            self._opsets_changed()

    def writer(self, name: str) -> NodeView | None:
        """The node that computes a value. None for an input or an initializer."""
        return self._lookup.home(name).writers.get(name)

    def node(self, name: str) -> NodeProto | None:
        """The node in `model` that computes a value, or else has this name. None for an input or an initializer."""
        entry = self.writer(name) if self._lookup.definers(name) else self._lookup.entry(name)
        return entry.proto if entry else None

    def consumers(self, name: str) -> list[NodeProto]:
        """The nodes in `model` that read a value, in order, those in subgraphs too.

        A node also counts if a subgraph of its own gives this outer value as an output.
        """
        home = self._lookup.home(name)
        entries = [use if isinstance(use, EditedNode) else use.owner for use in home.uses(name) if use is not home]
        return [entry.proto for entry in dict.fromkeys(entries) if entry]

    def pinned(self) -> set[str]:
        """The values that must keep their names: outputs of graphs, and what quantisation notes or training name."""
        graphs = list(self.graph.walk())
        notes = [note for graph in graphs for note in graph.proto.quantization_annotation]
        names = {*training_names(self.model), *[note.tensor_name for note in notes], *_parameters(notes)}
        return names.union(*[graph.outputs for graph in graphs])

    def fresh_name(self, stem: str) -> str:
        """`stem`, or else `stem_1` and so on: a name that no value or node has or had, and that no call gave before."""
        return self._lookup.fresh_name(stem)

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """An exception inside undoes all the edits there, and so does `undo()` on what this gives. Batches nest.

        A tracker infers the edits together, at the first question or at the end.
        """
        journal = self._journal
        batch = Batch(partial(journal.roll_back, len(journal.undo)))
        self._depth += 1
        try:
            yield batch
            if self._depth == 1:
                self._after_edits()
        except BaseException:
            batch.undo()
            raise
        finally:
            self._depth -= 1
            if not self._depth:
                journal.undo.clear()

    def add_node(self, node: NodeProto, *, before: NodeLike | None = None) -> None:
        """Adds a node right after the last one that feeds it, in a subgraph if it reads a value of one.

        With `before`, it goes in front of that node instead, in the same graph.
        """
        place = None if before is None else self._lookup.entry(before)
        with self.batch():
            edits.add_node(self._journal, node, place, at_end=self._appends)

    def remove_node(self, node: NodeLike) -> None:
        """Removes a node whose outputs nothing reads."""
        self.replace_node(node, [])

    def replace_node(self, old: NodeLike, new: NodeProto | Sequence[NodeProto]) -> None:
        """Puts one or more nodes in the place of another. They must define each of its outputs that is read."""
        with self.batch():
            edits.replace_node(self._journal, self._lookup.entry(old), [*new] if isinstance(new, Iterable) else [new])

    def replace_input(self, node: NodeLike, position: int, name: str | None) -> None:
        """Has one node read another value at this position. None leaves that input out."""
        with self.batch():
            edits.replace_input(self._journal, self._lookup.entry(node), position, name or "")

    def replace_uses(self, old: str, new: str) -> None:
        """Has every reader of `old` read `new`.

        A graph output keeps its name, through an Identity of `new`. The old value then gets a fresh name.
        """
        with self.batch():
            edits.replace_uses(self._journal, old, new)

    def inline_branch(self, node: NodeLike, branch: str) -> None:
        """Puts "then_branch" or "else_branch" in the place of its If. A name that is in use outside it is changed."""
        entry = self._lookup.entry(node)
        with self.batch():
            for name in inlining.inline_branch(self._journal, entry, branch):
                self._list_as_input(entry.graph, name)

    def remove_unused(self, *, keep: Iterable[str] = ()) -> int:
        """Removes the nodes and initializers that no output needs, and their annotations. Returns how many went.

        The values in `keep` stay. So do the default of an input, quantisation parameters, and what training reads.
        """
        kept = {*[keep]} if isinstance(keep, str) else {*keep}
        kept.update(_parameters(self.model.graph.quantization_annotation), training_names(self.model))
        with self.batch():
            return edits.remove_unused(self._journal, kept - {""}, inputs_too=self._lists_initializers)

    def sort_nodes(self) -> None:
        """Brings the nodes of every graph into topological order.

        Other edits do so only for the graphs that they touch.
        """
        with self.batch():
            for graph in self._lookup.main.walk():
                if graph.has_cycle:
                    in_order(graph.entries, strict=True)  # names a node of the cycle
                self._journal.sort(graph)

    def make_names_unique(self) -> int:
        """Renames the values that share a name across subgraphs, so that each can be asked about. Returns how many."""
        with self.batch():
            return renaming.make_names_unique(self._journal)

    def set_initializer(self, name: str | TensorProto, value: Any = None) -> None:
        """Adds or replaces an initializer: a `TensorProto`, or a name and an array. A new one is the main graph's."""
        if not isinstance(name, TensorProto) and value is None:
            raise ModelError(f"the initializer {name!r} needs a value")
        tensor = name if isinstance(name, TensorProto) else as_tensor(value, name)
        name, lookup = text(tensor.name), self._lookup
        read_tensor(tensor)  # refuses a damaged one
        is_known = any(name in graph.initializers for graph in lookup.definers(name))
        graph = lookup.home(name) if is_known else lookup.main
        if not name or name in graph.writers or name in graph.sparse:
            raise ModelError(f"an initializer cannot be named {name!r}: the name is empty or taken")
        with self.batch():
            self._journal.set_item(graph, "initializer", name, tensor)
            if name in graph.inputs and not is_known:
                self._inputs_changed()
            self._list_as_input(graph, name)

    def fix_input(self, name: str, value: Any = None) -> None:
        """Makes an input of the model a constant: this array, or else its default."""
        main = self._lookup.main
        if name not in main.inputs or (value is None and name not in main.initializers):
            raise ModelError(f"{name!r} is no input of the model" + " that has a default" * (value is None))
        with self.batch():
            if value is not None:
                self.set_initializer(name, value)
            if not self._lists_initializers:
                self._journal.remove_items(main, "input", {name})
                self._inputs_changed()

    @property
    def _lists_initializers(self) -> bool:
        return lists_initializers_as_inputs(self.model.ir_version)

    def _list_as_input(self, graph: EditedGraph, name: str) -> None:
        if self._lists_initializers:
            info = deepcopy(graph.inputs[name]) if name in graph.inputs else ValueInfoProto(name=name)
            info.ClearField("type")
            write_type(to_type(read_tensor(graph.initializers[name])), info.type)
            self._journal.set_item(graph, "input", name, info)


def _parameters(notes: Iterable[Any]) -> list[str]:
    """The scales and zero points that quantisation notes name."""
    return [entry.value for note in notes for entry in note.quant_parameter_tensor_names]
