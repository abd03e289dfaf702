"""Chooses what folding takes for granted of the input sizes."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from onnx import ModelProto

from shapeutils import Analysis, Constraint, Dim, Editor, GraphView, NodeView, Options, Size, TensorType, analyze
from shapeutils.passes._fold.dim_names import DimNames, input_sizes
from shapeutils.passes._models import inputs_alone


class Premises:
    """Gives the analyses of a model as it is folded. They assume no more than the first, and only what is ordinary.

    An assumption is ordinary if it is about input sizes, which the caller controls, and holds for an empty cache. A
    size that depends on data may well be 0.
    """

    def __init__(self, editor: Editor, options: Options) -> None:
        """Renames the model's input dims until `annotate` is called: see `DimNames`."""
        self.assumptions: dict[str, Constraint] = {}
        """All that the analyses so far rest on, in the names that the model declares."""
        model = editor.model
        self._declared_options, self._original = options, analyze(model, **options)
        self._declared = self._original
        """Of the model with the inputs that it declares, which `pin` may change."""
        self._names = DimNames(model)
        self._caches = self._names.namesakes(_appended_to(editor.graph, self._original))
        self._facts = self._names.spread(options.get("assume", ()))
        self._options: Options = {**options, "assume": self._facts}
        self._first: Analysis | None = None
        self._zero_reshapes = [
            node for node in editor.graph.nodes() if node.op == "Reshape" and node.attribute("allowzero")
        ]
        # After no trips the runtime makes up a scan output's shape, from annotations that folding changes.
        inputs = input_sizes(self._original)
        self._list([each for each in self._original.assumptions if each.op == "Loop" and each.names <= inputs])
        self._list(self._original.float_limits)

    def analyze(self, model: ModelProto) -> Analysis:
        analysis = self._ordinary(model, self._options, self._first)
        if self._first is None:
            self._first = analysis
            if len(analysis.given) > len(self._facts):  # some assumption was not ordinary, and would come again
                self._options |= {"assume": [*map(str, analysis.given)], "assume_nonempty": False}
        # Made-up sizes get other names in each analysis, so their limits are listed in the original's names alone.
        self._list([limit for limit in analysis.float_limits if limit.names <= input_sizes(analysis)])
        return analysis

    def without_facts(self, model: ModelProto) -> Analysis | None:
        """If the caller gave facts, an analysis without them. It shows the nodes that enforce those facts too."""
        bare: Options = {**self._declared_options, "assume": ()}
        return self._ordinary(model, bare, self._first) if self._facts else None

    def pin(self, editor: Editor, last: Analysis) -> Analysis | None:
        """Declares the input dims that the nodes fix, if a node is left that the runtime drops for a static shape.

        The annotations have those numbers, so the runtime could fold the very Shape that a guard depends on.
        """
        model = editor.model
        nodes = [*model.graph.node, *[node for function in model.functions for node in function.node]]
        if not any(node.op_type in ("Shape", "Size", "Expand", "If", "Loop", "Scan", "SequenceMap") for node in nodes):
            return None
        editor.analysis = last
        if editor.must_stay_computed():  # from the declared dims the runtime would make those constants
            return None
        spared = {name for fact in self._original.given for name in fact.names}
        if not self._names.pin(last, spared):
            return None
        left = input_sizes(analyze(inputs_alone(model)))
        self._options["assume"] = [str(fact) for fact in last.given if fact.names <= left]
        as_given: Options = {**self._declared_options, "assume": self._options["assume"]}
        self._declared = analyze(model, **as_given)
        return self.analyze(model)

    def fragile_nodes(self, editor: Editor) -> set[str]:
        """Those that the runtime treats by what it knows of them in the model as it was declared."""
        editor.analysis = self._declared
        return editor.must_stay_unchanged()

    def annotate(self, editor: Editor, last: Analysis) -> Analysis:
        """Restores the dims' names, and writes and returns an analysis. `last` is of the model as it is."""
        self._names.restore()
        declared = analyze(editor.model, **self._declared_options)
        self._caches = _appended_to(editor.graph, declared)
        written = self._adjusted(declared, editor.model, self._declared_options, None)
        written.annotate(editor.model)
        self._names.restore()  # under an assumption, a fact may have fixed another dim
        self._names.withhold_numbers(editor, last)
        return written

    def _ordinary(self, model: ModelProto, options: Options, first: Analysis | None) -> Analysis:
        return self._adjusted(analyze(model, **options), model, options, first)

    def _adjusted(self, analysis: Analysis, model: ModelProto, options: Options, first: Analysis | None) -> Analysis:
        """The analysis of a model with these options, made anew if it assumes other things than folding does."""
        inputs = input_sizes(analysis) if analysis.assumptions else set()
        chosen = [
            assumption
            for assumption in analysis.assumptions
            if assumption.names <= inputs
            and all(assumption.holds({name: 0}) is not False for name in assumption.names & self._caches)
            and (first is None or str(assumption) in map(str, first.assumptions) or first.proves(str(assumption)))
            and self._names.as_declared(assumption) is not None
        ]
        more = (
            self._for_constant_targets(model, analysis)
            if self._first is None and options.get("assume_nonempty")
            else []
        )
        if more or len(chosen) < len(analysis.assumptions):
            chosen += more
            facts = [*options.get("assume", ()), *map(str, chosen)]
            exact: Options = {**options, "assume": facts, "assume_nonempty": False}
            analysis = analyze(model, **exact)
        self._list([*chosen, *analysis.assumptions])
        return analysis

    def _for_constant_targets(self, model: ModelProto, analysis: Analysis) -> list[Constraint]:
        """With `allowzero`, inference need assume nothing.

        But a target with a -1 works only beside sizes that are not 0.
        """
        wanted: dict[str, NodeView] = {}
        for node in self._zero_reshapes:
            old, new = (getattr(analysis.get(name), "shape", None) or () for name in (node.inputs[0], node.key))
            formulas = {axis: dim for axis, dim in enumerate(new) if isinstance(dim, Dim)}
            if any(old[axis : axis + 1] != (dim,) for axis, dim in formulas.items()):
                wanted = {name: node for dim in formulas.values() for name in sorted(dim.names)} | wanted
        names = [
            name for name in wanted if name in input_sizes(analysis) - self._caches and analysis.bounds(name)[0] == 0
        ]
        symbols = {
            dim.name: dim
            for type_ in analysis.inputs.values()
            for dim in getattr(type_, "shape", None) or ()
            if isinstance(dim, Dim)
        }
        names = [name for name in names if name in symbols and analysis.bounds(name)[1] != 0]
        facts = analyze(inputs_alone(model), assume=[f"{symbols[name]} >= 1" for name in names]).given if names else []
        return [replace(fact, node=wanted[name].label, op="Reshape") for name, fact in zip(names, facts)]

    def _list(self, assumptions: list[Constraint]) -> None:
        for assumption in assumptions:
            declared = self._names.as_declared(assumption)
            for each in [assumption] if declared is None else declared:
                self.assumptions.setdefault(str(each), each)


def _appended_to(main: GraphView, analysis: Analysis) -> set[str]:
    """The sizes of the caches: inputs that come out longer or go into a Concat, and what a Concat puts first."""

    def shape(name: str) -> tuple[Size | None, ...]:
        """Under all that is known, since a cache may declare a dim under another name than its Concat has."""
        return (analysis.shape(name) if isinstance(analysis.get(name), TensorType) else None) or ()

    inputs = analysis.inputs
    pairs = {*product({*map(shape, inputs)}, {*map(shape, main.outputs)})}
    for node in [node for node in main.nodes() if node.op == "Concat"]:
        pairs.update([(shape(x), shape(node.key)) for i, x in enumerate(node.inputs) if not i or x in inputs])
    grown = [[(a, b) for a, b in zip(old, new) if a != b] for old, new in pairs if len(old) == len(new)]
    return {name for axes in grown if len(axes) == 1 for name in _names_if_a_term(*axes[0])}


def _names_if_a_term(part: Size | None, whole: Size | None) -> frozenset[str]:
    """As `past` is of `past + seq`."""
    if isinstance(part, Dim) and isinstance(whole, Dim) and part.names.isdisjoint(getattr(whole - part, "names", ())):
        return part.names
    return frozenset()
