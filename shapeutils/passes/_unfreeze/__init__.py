"""Makes a fixed input dim dynamic, and mends the constants that had it baked in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from onnx import ModelProto
from typing_extensions import Unpack

from shapeutils import Analysis, Dim, Editor, Options, ShapeError, TensorType, analyze, infer_shapes
from shapeutils.passes._models import ModelSource, editable_copy
from shapeutils.passes._unfreeze.checks import check
from shapeutils.passes._unfreeze.rebuilder import Change, NewDims, Rebuilder
from shapeutils.passes._unfreeze.walk import rebuild

__all__ = ["Change", "unfreeze"]


def unfreeze(
    model: ModelSource, *, on_change: Callable[[Change], object] | None = None, **options: Unpack[Options]
) -> ModelProto:
    """An annotated copy whose inputs have the shapes in `inputs`, such as `{"x": ["batch", 3, 224, 224]}`.

    A frozen model has lost information, so the result is checked, not proved: at the old sizes its types are the old
    ones, and nothing pins a new dim. `on_change` is told of each change. Raises `ShapeError`, which names the node, for
    what it cannot mend. The other options are those of `analyze`.
    """
    proto = editable_copy(model)
    frozen: Options = {**options, "inputs": None, "assume": (), "sizes": None}
    before = analyze(proto, **frozen)
    for problem in before.problems:
        if problem.kind in ("invalid", "contradiction"):
            raise ShapeError(f"cannot unfreeze a model that does not run as it is: {problem}")
    new_dims = _new_dims(before, analyze(proto, **options))
    inlined = _inline_functions(proto)
    try:
        proto, changes = _mended(proto, before, new_dims, options)
    except ShapeError as refusal:
        try:
            proto, changes = _mended(proto, before, replace(new_dims, moves_batch=False), options)
        except ShapeError:
            raise refusal from None
    if on_change is not None:
        for change in (*inlined, *changes):
            on_change(change)
    return infer_shapes(proto, **options)


def _mended(
    frozen: ModelProto, before: Analysis, new_dims: NewDims, options: Options
) -> tuple[ModelProto, list[Change]]:
    model = editable_copy(frozen)
    rebuilder = Rebuilder.start(Editor(model), before.inputs, new_dims, options)
    rebuild(model.graph, rebuilder)
    if rebuilder.changes:
        model.graph.initializer.extend(rebuilder.constants.values())
        editor = Editor(model)
        for tensor in rebuilder.constants.values():  # an old file must list it as an input too
            editor.set_initializer(tensor)
        editor.remove_unused()
    check(before, analyze(model, **options), new_dims)
    return model, rebuilder.changes


def _new_dims(before: Analysis, after: Analysis) -> NewDims:
    old: dict[str, int] = {}
    leading: dict[str, bool] = {}
    dynamic = {dim for type_ in before.inputs.values() for dim in _dims(type_) or ()}
    for name, type_ in after.inputs.items():
        was, now = _dims(before.inputs[name]), _dims(type_)
        if was == now:
            continue
        if was is None or now is None or len(was) != len(now):
            raise ShapeError(f"the input {name!r} is {before.inputs[name]}, so it cannot become {type_}")
        for axis, (a, b) in enumerate(zip(was, now)):
            if isinstance(a, int) and isinstance(b, Dim) and b.name is not None and b not in dynamic and a > 0:
                if old.setdefault(b.name, a) != a:
                    raise ShapeError(f"{b} cannot stand for both {old[b.name]} and {a}, axis {axis} of {name!r}")
                leading[b.name] = leading.get(b.name, False) or axis == 0
            elif isinstance(a, int) and a != b:
                raise ShapeError(f"axis {axis} of {name!r} is {a}: keep that, or give it a name of its own, not {b}")
    if not old:
        raise ShapeError("inputs= must give a name to some fixed dim, as in inputs={'x': ['batch', 3, 224, 224]}")
    return NewDims(old, frozenset(name for name in old if leading[name]))


def _dims(type_: object) -> Sequence[int | Dim | None] | None:
    return type_.shape if isinstance(type_, TensorType) else None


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
