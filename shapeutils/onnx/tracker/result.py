"""A `Result` whose made-up symbols have lasting names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from shapeutils.analysis.final_types import FinalTypes
from shapeutils.analysis.result import Result
from shapeutils.context import Clause
from shapeutils.engine.driver import infer_graph
from shapeutils.engine.findings import Problem
from shapeutils.engine.scope import GraphPath, Scope, Site
from shapeutils.engine.trust import Trusting
from shapeutils.onnx.annotations.stale import named_by_the_file, stale_annotations
from shapeutils.onnx.quirks.fusions import assumed_for_fused_targets
from shapeutils.onnx.read.names import name_clashes
from shapeutils.onnx.read.protos import read_type
from shapeutils.onnx.tracker import lineage
from shapeutils.onnx.tracker.counts import Counts
from shapeutils.onnx.tracker.incremental import Incremental
from shapeutils.onnx.tracker.symbol_names import Meaning
from shapeutils.symbolic import Dim, Facts, Size, symbol
from shapeutils.values.model import Value

if TYPE_CHECKING:
    from shapeutils.onnx.tracker.inference import Inference


class EditedResult(Result):
    def __init__(self, inference: Inference, engine: Incremental, counts: Counts, defaults: frozenset[str]) -> None:
        # A case split would make a requirement of the whole model out of what only a draft demands.
        self.is_incremental = not engine.is_refuted if inference.drafts else engine.is_one_pass
        root = engine.scope if self.is_incremental else infer_graph(engine.scope.graph, engine.start)
        super().__init__(root, engine.start, {}, defaults, (), assumed_for_fused_targets)
        self.inference, self.engine, self.counts = inference, engine, counts

    @property
    def declared_outputs(self) -> Mapping[str, Value]:
        return {info.name: read_type(info.type) for info in self.inference.model.graph.output}

    @cached_property
    def final(self) -> FinalTypes:
        return _LastingTypes(self)

    @cached_property
    def problems(self) -> list[Problem]:
        model = self.inference.model
        found = self.engine.problems if self.is_incremental else self.root.problems
        clashes = name_clashes(model) if self.root.children or self.root.calls else ()
        return [*found, *clashes, *stale_annotations(self, model.graph, model.functions)]

    def _always_required(self) -> list[Clause]:
        drafts = self.inference.drafts
        return [*drafts[0].required] if drafts else super()._always_required()

    def facts_at(self, name: str | None) -> Facts:
        drafts, live = self.inference.drafts, self.root.context.facts
        writer = self.inference.main.writers.get(name) if name is not None and self.is_incremental else None
        if not drafts or not writer or writer.born <= drafts[0].began:
            return super().facts_at(name)
        around = next((draft for draft in drafts if writer.born <= draft.began), None)
        return live.knowing_only(around.facts) if around else live.fork()

    def has(self, name: object) -> bool:
        return name in self.root.values or self._only_scope(name) is not None

    def owner(self, name: str) -> Scope:
        return self.root if name in self.root.values else self._only_scope(name) or super().owner(name)

    def _only_scope(self, name: Any) -> Scope | None:
        if not self.is_incremental:
            return self.inner.get(name)
        scopes = self.counts.scopes(name)
        return scopes[0] if len(scopes) == 1 else None


class _LastingTypes(FinalTypes):
    """Names a symbol when it is first shown. The very first names are those of a fresh analysis."""

    def __init__(self, result: EditedResult) -> None:
        super().__init__(result.root, {})
        self._result, self._lasting, self._main = result, result.inference.names, result.inference.main
        self._public: dict[str, str] = {}
        if drafts := result.inference.drafts:
            around = drafts[0].facts if result.is_incremental else result.engine.start.context().facts
            self.facts = self.facts.knowing_only(around)

    @cached_property
    def _fresh(self) -> FinalTypes:
        annotated = named_by_the_file(self._root, self._result.inference.model.graph)
        return FinalTypes(self._root, self._result.declared_outputs, annotated)

    @cached_property
    def names(self) -> dict[str, str]:
        return {name: self._name(name) for name in self._fresh.names}

    @cached_property
    def content_names(self) -> dict[str, str]:
        return {name: self._name(name) for name in self._fresh.content_names}

    @cached_property
    def element_names(self) -> dict[str, str]:
        """The public names of the elements that a caller may have seen, each mapped to itself."""
        self._name_first()
        return {name: name for name in self._lasting.elements if name not in self._symbols.taken}

    @cached_property
    def _occurrences(self) -> Counter[Dim]:
        return self._result.counts.occurrences() if self._result.is_incremental else self._fresh._occurrences

    def renamed(self, size: Size) -> Size:
        made_up = [name for name in getattr(size, "names", ()) if name in self._symbols.origins]
        if not made_up or isinstance(size, int):
            return size
        return size.evaluate({name: symbol(self._name(name)) for name in sorted(made_up, key=lambda n: (len(n), n))})

    def element(self, element: Size) -> Size | None:
        simple = self.simplified(element)
        return None if isinstance(simple, Dim) and self._is_lone(simple) else self.renamed(simple)

    def internal_name(self, name: str) -> str | None:
        self._name_first()
        names, origins = self._lasting, self._symbols.origins
        if name not in names.holders:
            return None
        for candidates in [names.holders[name]], origins:
            for candidate in candidates:
                if candidate in origins and names.get(self._meaning(candidate)) == name:
                    return candidate
        return None

    def _name_first(self) -> None:
        if not self._lasting.holders and self._symbols.origins:
            for old, new in (self._fresh.names | self._fresh.content_names).items():
                self._give(old, new, self._meaning(old))

    def _name(self, internal: str) -> str:
        if internal not in self._public:
            self._name_first()
            names, meaning, taken = self._lasting, self._meaning(internal), self._symbols.taken
            name = names.get(meaning)
            if name is None or name in taken:
                name = names.unused("value" if internal in self._symbols.elements else "unk", taken)
                self._give(internal, name, meaning)
            names.holders[name], self._public[internal] = internal, name
        return self._public[internal]

    def _give(self, internal: str, name: str, meaning: Meaning) -> None:
        self._lasting.give(name, meaning, partial(lineage.sources, self._main))
        self._lasting.holders[name] = internal
        if internal in self._symbols.elements:
            self._lasting.elements.append(name)

    def _meaning(self, name: str) -> Meaning:
        site = _outside_functions(self._symbols.origins[name].site)
        if site is None:
            return self._meaning_in_inputs(name)
        scope, node, _ = site
        is_repeatable = not (node.operator.random or node.operator.has_graphs)
        key, sources = lineage.computation(self._main, (_path(scope), node.key), is_repeatable=is_repeatable)
        role: Hashable = _position_in(name, [scope.values.get(output) for output in node.outputs])
        if role is None:
            origins = self._symbols.origins
            around = self._result.engine.born_with[name] if self._result.is_incremental else origins
            siblings = [other for other in around if _outside_functions(origins[other].site) is site]
            role = siblings.index(name), len(siblings)
        return Meaning((key, role, name in self._symbols.elements), sources)

    def _meaning_in_inputs(self, name: str) -> Meaning:
        for holder in reversed(self._root.graph.inputs):
            if position := _position_in(name, [self._root.values[holder]]):
                return Meaning((holder, position, True), [((), holder)])
        return Meaning(name, [((), holder) for holder in self._root.graph.inputs])


def _outside_functions(site: Site | None) -> Site | None:
    """The node of the model's own graphs at which a symbol was made up."""
    while site is not None and site.scope.in_function:
        site = site.scope.caller
    return site


def _path(scope: Scope) -> GraphPath:
    caller = scope.caller
    if caller is None:
        return ()
    operator = caller.node.operator
    graphs = getattr(operator.operator if isinstance(operator, Trusting) else operator, "graphs", {})
    attribute = next(name for name, (graph, *_) in graphs.items() if graph is scope.graph)
    return *_path(caller.scope), (caller.node.key, attribute)


def _position_in(name: str, values: list[Value | None]) -> tuple[int, str, int] | None:
    """The first value, field and index at which a symbol stands by itself."""
    size = symbol(name)
    for position, value in enumerate(values):
        fields = {field: getattr(value, field, None) or () for field in ("dims", "content")}
        for field, sizes in {**fields, "length": (getattr(value, "length", None),)}.items():
            if size in sizes:
                return position, field, sizes.index(size)
    return None
