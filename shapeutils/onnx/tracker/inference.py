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
from shapeutils.onnx.edit.graphs import EditedGraph
from shapeutils.onnx.edit.journal import Journal, refill
from shapeutils.onnx.edit.lookup import Lookup
from shapeutils.onnx.edit.wiring import WiredGraph, by_order
from shapeutils.onnx.inference import Prepared, prepare
from shapeutils.onnx.read.declared import Annotations
from shapeutils.onnx.read.protos import read_sparse
from shapeutils.onnx.read.reader import Reader, versions
from shapeutils.onnx.tracker.counts import Counts
from shapeutils.onnx.tracker.drafts import Draft
from shapeutils.onnx.tracker.incremental import Incremental
from shapeutils.onnx.tracker.inputs import Inputs
from shapeutils.onnx.tracker.outdating import drop_outdated_shapes
from shapeutils.onnx.tracker.result import EditedResult
from shapeutils.onnx.tracker.symbol_names import SymbolNames


class Inference:
    def __init__(self, model: ModelProto, inputs: Inputs, names: SymbolNames, *, all_options_apply: bool) -> None:
        """Unless `all_options_apply`, one that names an absent input or dim is passed over, and not refused."""
        self.model, self.inputs, self.names = model, inputs, names
        self.drafts: list[Draft] = []
        """The subgraphs that are being built, the outermost first."""
        self.stand_ins: dict[str, Operator] = {}
        """By their keys, the operators of the nodes that exist only in a draft."""
        with collector_paused(len(model.graph.node)):
            prepared = prepare(model, **inputs.options) if all_options_apply else self._prepare_again()
        self._begin(prepared)
        if prepared.reader.source.needs_weights(self.infer().scope):
            self._begin(prepared.with_weights())

    def _begin(self, prepared: Prepared) -> None:
        self._reader = prepared.reader
        self._start: tuple[Start, frozenset[str]] | None = prepared.start, prepared.defaults
        with collector_paused(prepared.graph.size):
            self.main = main = EditedGraph(self.model.graph, nodes=prepared.graph.nodes)
            self.journal = Journal(Lookup(main))
            self.journal.on_redefine = self._end_names
            self._graph = WiredGraph(main.entries, main.outputs, prepared.graph.constants)
        with collector_paused(len(main.entries) + len(self.journal.lookup.inner)):
            self._engine: Incremental | None = self._new_engine()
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

    def _new_engine(self) -> Incremental:
        engine = Incremental(self.main, self._graph, self.start())
        self._counts = Counts(engine, self.main)
        return engine

    def _end_names(self, graph: EditedGraph, names: Iterable[str]) -> None:
        """Those of the made-up symbols that depend on these values."""
        path = graph.path
        values = [(path, name) for name in names]
        self.journal.undo.append(partial(self.names.restore, values, self.names.redefine(values)))

    def node_problems(self) -> list[Problem]:
        """Unlike the result's `problems`, these need no look at the whole file."""
        return self.infer().problems

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Meanwhile, new nodes belong to a subgraph. The caller takes them out again before the end."""
        context = self.infer(thorough=True).scope.context
        required = () if self.drafts else [*context.required.values()]
        self.drafts.append(Draft(self.journal.version, context.facts.fork(), required))
        self._result = None
        try:
            yield self.drafts[-1]
        finally:
            self.drafts.pop()
            self._result = None

    def read_opsets_again(self) -> None:
        self._reader = Reader(versions(self.model.opset_import), self._reader.source)
        self.main.edited.update(self.main.entries)

    def _outdate_drafts(self, start: Start) -> None:
        """After an edit outside a draft, the facts around it may hold no more. The given ones still do."""
        main = self.main
        changed = [*main.edited, *[entry for entry, _ in main.dropped]]
        changed += [reader for name in main.redefined for reader in main.readers.get(name, ())]
        oldest = min([entry.born for entry in changed], default=inf)
        for draft in self.drafts:
            if oldest <= draft.began or not self._engine or start is not self._engine.start:
                draft.facts, draft.required = start.context().facts, ()

    def start(self) -> Start:
        if self._start is None:
            self._start = self.inputs.start(self.model.graph.input, self.main.initializers, self.model.ir_version)
            self.main.redefined.update(self.main.inputs)
        return self._start[0]

    def read_inputs_again(self) -> None:
        self.journal.undo.append(partial(setattr, self, "_start", None))
        self._start = None
        self.start()

    def set_input(self, info: ValueInfoProto, shape: PartialShape | None = None) -> None:
        is_new = info.name not in self.main.inputs
        if not is_new:
            drop_outdated_shapes(self.model, self.journal, info, self._resting_on_the_file())
        self.journal.undo += [partial(setattr, self, "_start", None), self.inputs.declare(info, shape)]
        self.journal.set_item(self.main, "input", info.name, info)
        engine = self._engine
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
        engine = self.infer()
        if self._result is None:
            assert self._start
            self._result = EditedResult(self, engine, self._counts, self._start[1])
        return self._result

    def infer(self, *, thorough: bool = False) -> Incremental:
        """If this raises, the engine is dropped, and the next call starts a new one."""
        engine = self._engine
        if engine and self._inferred == self.journal.version and not (thorough and engine.has_unchecked_assumptions):
            return engine
        start, self._result = self.start(), None
        if self.drafts:
            self._outdate_drafts(start)
        self._read_changes(start)
        self._engine = None
        if engine:
            if start is not engine.start:
                engine.set_inputs(start)
            engine.update(thorough=thorough)
        self._engine, self._inferred = engine or self._new_engine(), self.journal.version
        return self._engine

    def _read_changes(self, start: Start) -> None:
        main, constants = self.main, self._graph.constants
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
