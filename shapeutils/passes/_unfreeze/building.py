"""One attempt: the frozen model rebuilt under some readings, and what its types can show of the result."""

from __future__ import annotations

from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

from onnx import ModelProto

from shapeutils import Editor, Options, ShapeError, analyze
from shapeutils.passes._unfreeze.attempts import Mended
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.checks import check
from shapeutils.passes._unfreeze.readings import Readings
from shapeutils.passes._unfreeze.rebuilder import NewDims, Rebuilder
from shapeutils.passes._unfreeze.stretching import check_old_readers
from shapeutils.passes._unfreeze.walk import rebuild
from shapeutils.passes._unfreeze.wishes import Wish


def prepare(model: ModelProto, options: Options) -> list[Change]:
    """Brings a model into the form that `build` takes, in place and once for all attempts."""
    return _inline_functions(model)


def build(wish: Wish, folder: Path | None, readings: Readings) -> Mended:
    model, new_dims = deepcopy(wish.frozen), NewDims(wish.old, wish.batches)
    rebuilder = Rebuilder.start(Editor(model), wish.before, new_dims, readings, wish.options)
    rebuilder.folder = folder
    rebuild(model.graph, rebuilder)
    if rebuilder.changes:
        model.graph.initializer.extend(rebuilder.constants.values())
        editor = Editor(model)
        for tensor in rebuilder.constants.values():  # an old file must list it as an input too
            editor.set_initializer(tensor)
        editor.remove_unused(keep=rebuilder.kept)
        check_old_readers(model.graph, rebuilder, wish.before)
    analysis = analyze(model, **wish.options)
    check(wish.before, analysis, new_dims, readings.guards)
    analysis.annotate(model)
    return Mended(model, analysis, rebuilder.changes)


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
