"""Hands the changes in a journal on to the engine, when someone asks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf

from onnx import ModelProto, ValueInfoProto

from shapeutils.analysis.result import Result
from shapeutils.context import PartialShape
from shapeutils.engine.collector import collector_paused
from shapeutils.engine.findings import Problem
from shapeutils.engine.graph import Operator
from shapeutils.engine.inputs import Start
from shapeutils.engine.scope import Scope
from shapeutils.onnx.annotations.stale import named_by_the_file, stale_annotations
from shapeutils.onnx.edit.graphs import EditedGraph, EditedNode
from shapeutils.onnx.edit.journal import Journal, refill
from shapeutils.onnx.edit.lookup import Lookup
from shapeutils.onnx.edit.wiring import WiredGraph, by_order
from shapeutils.onnx.inference import Prepared, prepare
from shapeutils.onnx.quirks.fusions import assumed_for_fused_targets
from shapeutils.onnx.read.declared import Annotations
from shapeutils.onnx.read.names import name_clashes
from shapeutils.onnx.read.protos import read_sparse, read_type
from shapeutils.onnx.read.reader import Reader, versions
from shapeutils.onnx.tracker.counts import Counts
from shapeutils.onnx.tracker.drafts import Draft
from shapeutils.onnx.tracker.incremental import Incremental
from shapeutils.onnx.tracker.inputs import Inputs
from shapeutils.onnx.tracker.lineage import GraphLineage
from shapeutils.onnx.tracker.outdating import drop_outdated_shapes
from shapeutils.onnx.tracker.result import EditedResult, Tracking
from shapeutils.onnx.tracker.symbol_names import SymbolNames
from shapeutils.options import Options
from shapeutils.values.model import Value


class Inference:
    """It is also the `File` of the results that it gives."""

    def __init__(self, model: ModelProto, inputs: Inputs, names: SymbolNames, options: Options | None) -> None:
        """`options` are a caller's own, all of which must apply."""
        self.model, self.inputs, self.names = model, inputs, names
        self.drafts: list[Draft] = []
        self.stand_ins: dict[str, Operator] = {}
        """By their keys, the operators of the nodes that exist only in a draft."""
        with collector_paused(len(model.graph.node)):
            prepared = self._prepare_again() if options is None else prepare(model, **options)
        self._begin(prepared)
        if self._tracking and prepared.reader.source.needs_weights(self._tracking.engine.scope):
            self._begin(prepared.with_weights())

    def _begin(self, prepared: Prepared) -> None:
        self._reader = prepared.reader
        self._start: tuple[Start, frozenset[str]] | None = prepared.start, prepared.defaults
        with collector_paused(prepared.graph.size):
            self._main = main = EditedGraph(self.model.graph, nodes=prepared.graph.nodes)
            self.journal = Journal(Lookup(main))
            self.journal.on_redefine = self._end_names
            self._graph = WiredGraph(main.entries, main.outputs, prepared.graph.constants)
        with collector_paused(len(main.entries) + len(self.journal.lookup.inner)):
            self._tracking: Tracking | None = self._track()
        self._inferred = self.journal.version
        self._result: Result | None = None

    def _prepare_again(self) -> Prepared:
        """With the inputs as the caller declared them, and the options that apply to those."""
        graph = self.model.graph
        written = list(graph.input)
        declared = self.inputs.as_declared(written)
        options = self.inputs.applicable(declared, {t.name for t in graph.initializer}, self.model.ir_version)
        refill(graph.input, declared)
        prepared = prepare(self.model, **options)
        refill(graph.input, written)
        return prepared

    def _track(self) -> Tracking:
        engine = Incremental(self._main, self._graph, self.start())
        return Tracking(engine, Counts(engine, self._main), self.names, GraphLineage(self._main), self, self.drafts)

    def _end_names(self, graph: EditedGraph, names: Iterable[str]) -> None:
        """Those of the made-up symbols that depend on these values."""
        path = graph.path
        values = [(path, name) for name in names]
        self.journal.undo.append(partial(self.names.restore, values, self.names.redefine(values)))

    def node_problems(self) -> list[Problem]:
        """Unlike the result's `problems`, these need no look at the whole file."""
        self.infer()
        assert self._tracking
        return self._tracking.engine.problems

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Meanwhile, new nodes belong to a subgraph. The caller takes them out again before the end."""
        self.infer(thorough=True)
        assert self._tracking
        context = self._tracking.engine.scope.context
        required = () if self.drafts else [*context.required.values()]
        self.drafts.append(Draft(self.journal.version, context.facts.fork(), required))
        self._result = None
        try:
            yield self.drafts[-1]
        finally:
            self.drafts.pop()
            self._result = None

    def born(self, name: str) -> int:
        return writer.born if (writer := self._main.writers.get(name)) else 0

    def read_opsets_again(self) -> None:
        self._reader = Reader(versions(self.model.opset_import), self._reader.source)
        self._main.edited.update(self._main.entries)

    def _outdate_drafts(self, start: Start) -> None:
        """After an edit outside a draft, the facts around it may hold no more. The given ones still do."""
        main = self._main
        changed = [*main.edited, *[entry for entry, _ in main.dropped]]
        changed += [reader for name in main.redefined for reader in main.readers.get(name, ())]
        oldest = min([entry.born for entry in changed if isinstance(entry, EditedNode)], default=inf)
        for draft in self.drafts:
            if oldest <= draft.began or not self._tracking or start is not self._tracking.engine.start:
                draft.facts, draft.required = start.context().facts, ()

    def declared_outputs(self) -> dict[str, Value]:
        return {info.name: read_type(info.type) for info in self.model.graph.output}

    def annotated(self, root: Scope) -> list[tuple[Value, Value]]:
        return named_by_the_file(root, self.model.graph)

    def problems(self, result: Result) -> Iterable[Problem]:
        clashes = name_clashes(self.model) if result.root.children or result.root.calls else ()
        return [*clashes, *stale_annotations(result, self.model.graph, self.model.functions)]

    def start(self) -> Start:
        if self._start is None:
            self._start = self.inputs.start(self.model.graph.input, self._main.initializers, self.model.ir_version)
            self._main.redefined.update(self._main.inputs)
        return self._start[0]

    def read_inputs_again(self) -> None:
        self.journal.undo.append(partial(setattr, self, "_start", None))
        self._start = None
        self.start()

    def set_input(self, info: ValueInfoProto, shape: PartialShape | None = None) -> None:
        is_new = info.name not in self._main.inputs
        if not is_new:
            drop_outdated_shapes(self.model, self.journal, info, self._resting_on_the_file())
        self.journal.undo += [partial(setattr, self, "_start", None), self.inputs.declare(info, shape)]
        self.journal.set_item(self._main, "input", info.name, info)
        engine = self._tracking.engine if self._tracking else None
        if is_new and engine and self._start and engine.start is self._start[0]:
            sizes = self.inputs.extend(engine.start, info, engine.scope.context.symbols.taken)
            if sizes is not None:
                engine.add_input(info.name, sizes)
                return
        self.read_inputs_again()

    def _resting_on_the_file(self) -> set[str] | None:
        """The labels of the nodes that have no rule; None if all annotations are trusted."""
        return None if self._reader.trusts else {p.node for p in self.node_problems() if p.kind == "no-rule"}

    def result(self) -> Result:
        self.infer()
        if self._result is None:
            assert self._tracking and self._start
            self._result = EditedResult(self._tracking, self._start[1], assumed_for_fused_targets)
        return self._result

    def infer(self, *, thorough: bool = False) -> None:
        """If this raises, the engine is dropped, and the next call starts a new one."""
        is_current = self._tracking and self._inferred == self.journal.version
        if is_current and not (thorough and self._tracking and self._tracking.engine.has_unchecked_assumptions):
            return
        start, self._result = self.start(), None
        if self.drafts:
            self._outdate_drafts(start)
        self._read_changes(start)
        tracking, self._tracking = self._tracking, None
        if tracking:
            if start is not tracking.engine.start:
                tracking.engine.set_inputs(start)
            tracking.engine.update(thorough=thorough)
        self._tracking, self._inferred = tracking or self._track(), self.journal.version

    def _read_changes(self, start: Start) -> None:
        main, constants = self._main, self._graph.constants
        for name in main.redefined:
            if name in main.initializers and name not in start.inputs:
                constants[name] = self._reader.source.tensor(main.initializers[name])
            elif name in main.sparse and name not in start.inputs:
                constants[name] = read_sparse(main.sparse[name])
            else:
                constants.pop(name, None)
        if entries := sorted(main.edited, key=by_order):
            self._reader.source.annotations = Annotations(self.model.graph, start, self.model.graph.input)
            for entry, node in zip(entries, self._reader.nodes([entry.proto for entry in entries], self.model.graph)):
                entry.node = node._replace(operator=self.stand_ins[node.key]) if node.key in self.stand_ins else node
