"""One round of rewrites on one analysis. A round after which the model refuses less than before is taken back."""

from __future__ import annotations

from onnx import ModelProto

from shapeutils import Analysis
from shapeutils.passes._fold.branches import inline, live_branches
from shapeutils.passes._fold.constants import fold_constants
from shapeutils.passes._fold.graphs import Snapshot
from shapeutils.passes._fold.guards import Guards, dependents, left_out
from shapeutils.passes._fold.premises import Premises
from shapeutils.passes._fold.sharing import share_sizes
from shapeutils.passes._fold.view import View


def one_round(model: ModelProto, analysis: Analysis, premises: Premises) -> Analysis | None:
    """Returns the analysis of the changed model; None if nothing changed."""
    # What the runtime does with these nodes depends on all that it knows of them, so it must learn nothing new.
    fragile = premises.tripless_loops(model) | premises.uneven_ifs(model)
    failing = [path[-1][0] for path in analysis.failing_subgraphs]
    if (after := _inline(model, analysis, premises, Guards(failing, fragile))) is not None:
        return after
    hidden: set[str] = set()
    while True:
        guards = Guards(dependents(model.graph, hidden), fragile)
        if (after := _fold(_Trial(model, analysis, premises, hidden), guards)) is not None:
            return premises.analyze(model) if hidden else after
        # What a frozen guard depends on may still be folded, on an analysis that has learned nothing from that guard.
        frozen = guards.frozen.intersection(name for node in model.graph.node for name in node.output) - fragile
        if frozen <= hidden:
            return premises.pin(model, analysis)
        hidden |= frozen


class _Trial:
    """The state before a change. Its analyses leave out the `hidden` nodes of the main graph."""

    def __init__(self, model: ModelProto, analysis: Analysis, premises: Premises, hidden: set[str]) -> None:
        self.model, self._premises, self._hidden = model, premises, hidden
        with left_out(model.graph, hidden):
            self.analysis = premises.analyze(model) if hidden else analysis
            self._without_facts = premises.without_facts(model)
        self.undo = Snapshot(model.graph).restore

    def check(self) -> tuple[Analysis, dict[str, bool]]:
        """The analysis of the model as it is now, and the guards that it has lost."""
        with left_out(self.model.graph, self._hidden):
            after, without_facts = self._premises.analyze(self.model), self._premises.without_facts(self.model)
        lost = self.analysis.lost_guards(after)
        if self._without_facts is not None and without_facts is not None:
            more = self._without_facts.lost_guards(without_facts)
            lost |= {name: reaches_back or lost.get(name, False) for name, reaches_back in more.items()}
        return after, lost


def _inline(model: ModelProto, analysis: Analysis, premises: Premises, guards: Guards) -> Analysis | None:
    view = View(model, analysis, guards)
    if not live_branches(view, checked=False):
        return None
    trial = _Trial(model, analysis, premises, set())
    inline(view, checked=False)
    after, lost = trial.check()
    if not lost:
        return after
    trial.undo()
    return premises.analyze(model) if inline(View(model, analysis, guards), checked=True) else None


def _fold(trial: _Trial, guards: Guards) -> Analysis | None:
    while _rewrite(View(trial.model, trial.analysis, guards)):
        after, lost = trial.check()
        if not guards.strengthen(lost):
            return after
        trial.undo()
    return None


def _rewrite(view: View) -> bool:
    is_changed = False
    for rewrite in fold_constants, share_sizes:
        if rewrite(view):
            view.survey()
            is_changed = True
    return view.main.store() or is_changed
