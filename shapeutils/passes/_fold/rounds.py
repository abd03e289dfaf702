"""One round of rewrites on one analysis. A round after which the model refuses less than before is taken back."""

from __future__ import annotations

from shapeutils import Analysis, Editor
from shapeutils.passes._fold.anchors import anchors
from shapeutils.passes._fold.branches import inline_branches
from shapeutils.passes._fold.constants import fold_constants
from shapeutils.passes._fold.evaluation import evaluate_constants
from shapeutils.passes._fold.guards import Guards, dependents, without_nodes
from shapeutils.passes._fold.knowledge import Round
from shapeutils.passes._fold.layouts import simplify_layouts
from shapeutils.passes._fold.premises import Premises
from shapeutils.passes._fold.sharing import merge_duplicates, recompute_sizes

_REWRITES = simplify_layouts, fold_constants, merge_duplicates, recompute_sizes, evaluate_constants
"""Each returns whether it changed the model."""


def one_round(editor: Editor, analysis: Analysis, premises: Premises) -> Analysis | None:
    """Returns the analysis of the changed model; None if nothing changed."""
    fragile = premises.fragile_nodes(editor)
    if (after := _inline(_Baseline(editor, analysis, premises, set()), Guards(frozen=fragile))) is not None:
        return after
    hidden, anchored = set[str](), anchors(editor, analysis)
    fragile |= anchored
    while True:
        guards = Guards(dependents(editor, hidden) | anchored, fragile)
        if (after := _fold(_Baseline(editor, analysis, premises, hidden), guards)) is not None:
            return premises.analyze(editor.model) if hidden else after
        # What a frozen guard depends on may still be folded, on an analysis that has learned nothing from that guard.
        frozen = guards.frozen.intersection(editor.graph.names()) - fragile
        if frozen <= hidden:
            return premises.pin(editor, analysis)
        hidden |= frozen


class _Baseline:
    """The state before a change. Its analyses leave out the `hidden` nodes of the main graph."""

    def __init__(self, editor: Editor, analysis: Analysis, premises: Premises, hidden: set[str]) -> None:
        self.editor, self._premises, self._hidden = editor, premises, hidden
        model = without_nodes(editor.model, hidden)
        self.analysis = premises.analyze(model) if hidden else analysis
        self._without_facts = premises.without_facts(model)

    def check(self) -> tuple[Analysis, dict[str, bool]]:
        """The analysis of the model as it is now, and the guards that it has lost."""
        model = without_nodes(self.editor.model, self._hidden)
        after, without_facts = self._premises.analyze(model), self._premises.without_facts(model)
        lost = self.analysis.lost_guards(after)
        if self._without_facts is not None and without_facts is not None:
            more = self._without_facts.lost_guards(without_facts)
            lost |= {name: reaches_back or lost.get(name, False) for name, reaches_back in more.items()}
        return after, lost


def _inline(baseline: _Baseline, guards: Guards) -> Analysis | None:
    editor = baseline.editor
    with editor.batch() as batch:
        if not inline_branches(Round(editor, baseline.analysis, guards), checked=False):
            return None
        after, lost = baseline.check()
        if not lost:
            return after
        batch.undo()
    return baseline.check()[0] if inline_branches(Round(editor, baseline.analysis, guards), checked=True) else None


def _fold(baseline: _Baseline, guards: Guards) -> Analysis | None:
    with baseline.editor.batch() as batch:
        while _rewrite(Round(baseline.editor, baseline.analysis, guards)):
            after, lost = baseline.check()
            if not guards.strengthen(lost):
                return after
            batch.undo()
    return None


def _rewrite(state: Round) -> bool:
    kept = state.guards | state.pinned
    is_changed = bool(state.editor.remove_unused(keep=kept))
    for rewrite in _REWRITES:
        if rewrite(state):
            state.editor.remove_unused(keep=kept)
            is_changed = True
    return is_changed
