"""Repeats the rewrites until none applies."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from onnx import ModelProto
from typing_extensions import Unpack

from shapeutils import Constraint, Editor, Options, ShapeError, Unknown
from shapeutils.passes._fold.anchors import anchor_guards, withhold_measured_numbers
from shapeutils.passes._fold.checking import rejection, withhold_shapes
from shapeutils.passes._fold.dim_names import input_sizes
from shapeutils.passes._fold.premises import Premises
from shapeutils.passes._fold.preparing import apply_options, hide_unproved_shapes, restore_types
from shapeutils.passes._fold.rounds import one_round
from shapeutils.passes._fold.training import weights_as_inputs
from shapeutils.passes._models import ModelSource, editable_copy, spelled

_MAX_ROUNDS = 32
"""Nearly every model takes two or three."""


@dataclass(frozen=True)
class Folding:
    """A folded model, and what was done to it."""

    model: ModelProto
    """The folded and annotated model."""
    before: Counter[str]
    """The nodes of the original by operator, those in subgraphs too."""
    after: Counter[str]
    """The nodes of the result by operator, those in subgraphs too."""
    assumptions: list[Constraint]
    """The result gives the original's outputs at the input sizes that meet these and the caller's own options."""
    dynamic: list[str]
    """The names of the input dims that are still dynamic, since no option and no node fixes them."""
    unknowns: list[Unknown]
    """The sizes that the inputs' dims do not determine, each with its node and its cause."""

    @property
    def removed(self) -> Counter[str]:
        """How many fewer nodes of each operator the result has."""
        return self.before - self.after


def fold_sizes(model: ModelSource, *, formulas: bool = True, **options: Unpack[Options]) -> ModelProto:
    """An annotated copy of a model, without the size arithmetic that inference makes needless.

    The model is a `ModelProto`, its bytes or a path, and the options are those of `analyze`. Dynamic dims stay dynamic
    unless `sizes`, `inputs` or the graph fix them, and an input that `values` fixes goes. `formulas` is as in
    `infer_shapes`.
    """
    return fold_sizes_with_report(model, formulas=formulas, **options).model


def fold_sizes_with_report(model: ModelSource, *, formulas: bool = True, **options: Unpack[Options]) -> Folding:
    """`fold_sizes`, together with what went and what the result assumes."""
    options["assume"] = [facts] if isinstance(facts := options.get("assume", ()), str) else [*facts]
    # If the rewrites show onnx a node that it then rejects, the model is only annotated.
    for rounds in _MAX_ROUNDS, 0:
        folding, is_valid = _folded(editable_copy(model), options, rounds)
        spelled(folding.model, formulas=formulas)
        # onnx's inference may crash on a node that is not valid.
        if not is_valid or not rejection(folding.model) or rejection(original := editable_copy(model)):
            return folding
        if not (reason := withhold_shapes(folding.model, original)):
            return folding
    raise ShapeError(f"with these options onnx rejects the model, and so a runtime may not load it: {reason}")


def _folded(copy: ModelProto, options: Options, rounds: int) -> tuple[Folding, bool]:
    """Folds a model in place. Also returns whether inference takes all of its nodes for valid."""
    with weights_as_inputs(copy):
        editor = Editor(copy)
        editor.sort_nodes()
        editor.make_names_unique()
        before, premises = _count(editor), Premises(editor, options := apply_options(editor, options))
        analysis = premises.analyze(copy)
        if hidden := {} if options.get("trust_annotations") else hide_unproved_shapes(editor.graph, analysis):
            analysis = premises.analyze(copy)
        # It stops at a round that changes nothing, so folding the result again changes nothing either.
        for _ in range(rounds):
            if (after := one_round(editor, analysis, premises)) is None:
                break
            analysis = after
        anchor_guards(editor, analysis)
        restore_types(editor.graph, hidden)
        written = premises.annotate(editor, analysis)
        withhold_measured_numbers(editor, analysis)
    dynamic = sorted(input_sizes(written))
    unknowns = [unknown for unknown in written.unknowns if unknown.in_types]
    folding = Folding(copy, before, _count(editor), [*premises.assumptions.values()], dynamic, unknowns)
    return folding, all(problem.kind != "invalid" for problem in analysis.problems)


def _count(editor: Editor) -> Counter[str]:
    return Counter([node.proto.op_type for node in editor.graph.nodes()])
