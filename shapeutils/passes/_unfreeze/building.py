"""One attempt: the frozen model rebuilt under some readings, and what its types can show of the result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from onnx import ModelProto

from shapeutils import Editor, Options, ShapeError, analyze
from shapeutils.passes._fold.checking import rejection, withhold_shapes
from shapeutils.passes._unfreeze.attempts import Mended
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.checks import check
from shapeutils.passes._unfreeze.defaults import fix_mended_defaults, fix_size_defaults, unnamed_defaults
from shapeutils.passes._unfreeze.readings import Readings, Undecided
from shapeutils.passes._unfreeze.rebuilder import NewDims, Placements, Rebuilder
from shapeutils.passes._unfreeze.rows import check_output
from shapeutils.passes._unfreeze.stretching import check_old_readers
from shapeutils.passes._unfreeze.walk import rebuild
from shapeutils.passes._unfreeze.wishes import Wish


def prepare(model: ModelProto, options: Options) -> list[Change]:
    """Brings a model into the form that `build` takes, in place and once for all attempts."""
    changes = _inline_functions(model)
    editor = Editor(model)
    editor.sort_nodes()
    editor.make_names_unique()
    return changes + fix_size_defaults(editor, options)


def build(wish: Wish, folder: Path | None, readings: Readings) -> Mended:
    """A dim that is no batch takes the placement that its types allow. Where they allow two, it is a doubt."""
    attempt, first = partial(_build, wish, folder), Placements()
    try:
        mended = attempt(readings, first)
    except Undecided:
        raise
    except ShapeError:
        if not (rivals := _rivals(attempt, readings, first)):
            raise
        mended = attempt(readings, first := rivals[0][1])
    rivals = _rivals(attempt, readings, first)
    # A weight that fixes n//10 still leaves n ten sizes, but shows as well as a pin that n is not on that axis.
    doubled = {name: 2 * size for name, size in wish.old.items()}
    growing = [rival for rival in rivals if not rival[2].analysis.broken(doubled)]
    if not mended.analysis.broken(doubled):
        rivals = growing
    elif len(growing) == 1:
        return attempt(readings, growing[0][1])
    doubted = {kind for kind, _, _ in rivals} | (first.met.keys() & readings.chosen.keys())
    return attempt(readings, Placements(first.taken, doubted)) if doubted else mended


def _rivals(
    attempt: Callable[[Readings, Placements], Mended], readings: Readings, start: Placements
) -> list[tuple[str, Placements, Mended]]:
    """The placements that differ in one kind of choice, and under which the model builds with no further doubt."""
    rivals = []
    for kind, count in start.met.items():
        for way in [way for way in range(count) if way != start.taken.get(kind, 0)]:
            own, placements = Readings(readings.chosen, readings.guessed), Placements({**start.taken, kind: way})
            with suppress(ShapeError):
                mended = attempt(own, placements)
                if own.open.keys() <= readings.open.keys():
                    rivals.append((kind, placements, mended))
    return rivals


def _build(wish: Wish, folder: Path | None, readings: Readings, placements: Placements) -> Mended:
    model, new_dims, frozen = deepcopy(wish.frozen), NewDims(wish.old, wish.batches), Editor(wish.frozen)
    defaults = unnamed_defaults(wish.before, wish.options)
    rebuilder = Rebuilder.start(frozen, wish.before, new_dims, readings, wish.options)
    rebuilder.folder, rebuilder.placements = folder, placements
    rebuild(model.graph, rebuilder)
    if rebuilder.changes:
        model.graph.initializer.extend(rebuilder.constants.values())
        editor = Editor(model)
        for tensor in rebuilder.constants.values():  # an old file must list it as an input too
            editor.set_initializer(tensor)
        rebuilder.changes += fix_mended_defaults(frozen, editor, defaults)
        editor.remove_unused(keep=rebuilder.kept | _unread(frozen))
        check_old_readers(model.graph, rebuilder, wish.before)
    analysis = analyze(model, **wish.options)
    check(wish.before, analysis, rebuilder)
    for info in model.graph.output:
        check_output(rebuilder, info.name)
    analysis.annotate(model)
    if rejection(model) and not rejection(wish.frozen) and (reason := withhold_shapes(model, wish.frozen)):
        raise ShapeError(f"cannot unfreeze: onnx rejects the result, and so a runtime may not load it: {reason}")
    return Mended(model, analysis, rebuilder.changes)


def _unread(frozen: Editor) -> set[str]:
    """What nothing read in the frozen model stays, since its node may be there to refuse some sizes."""
    nodes = [*frozen.graph.nodes()]
    read = {name for node in nodes for name in node.inputs}
    return {node.key for node in nodes if read.isdisjoint(filter(None, node.outputs))}


def _inline_functions(model: ModelProto) -> list[Change]:
    """Each call may need other constants, so the calls give way to their bodies."""
    if not model.functions:
        return []
    if not find_spec("onnx.inliner"):
        raise ShapeError("a model with local functions needs onnx 1.15 or later, which can inline them")
    from onnx.inliner import inline_local_functions

    names = {(function.domain, function.name) for function in model.functions}
    calls = [node for node in model.graph.node if (node.domain, node.op_type) in names]
    changes = [Change.at(node, "its function is inlined") for node in calls]
    model.CopyFrom(inline_local_functions(model))
    return changes
