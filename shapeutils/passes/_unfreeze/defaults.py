"""Initializers that are also inputs. Each is read as a constant, and stays an input unless the result rests on that."""

from __future__ import annotations

from collections.abc import Iterator

from shapeutils import Analysis, DType, Editor, Options, TensorType, analyze
from shapeutils.passes._unfreeze.changes import Change

_SIZED_BY_FLOATS = ("Resize", "Upsample", "Range", "OneHot")


def unnamed_defaults(analysis: Analysis, options: Options) -> set[str]:
    """One to which the caller gives a shape is meant to be fed."""
    return {*analysis.defaults} - {*(options.get("inputs") or ())}


def fix_size_defaults(editor: Editor, options: Options) -> list[Change]:
    """Makes constants of those that decide a shape, as a Reshape's target does: no dim could be followed past them."""
    graph = editor.model.graph
    if {info.name for info in graph.input}.isdisjoint(tensor.name for tensor in graph.initializer):
        return []
    free = analyze(editor.model, constant_defaults=options.get("constant_defaults", False))
    if not (defaults := unnamed_defaults(free, options)):
        return []
    fixed, changes = analyze(editor.model, constant_defaults=True), dict[str, Change]()
    for node in reversed([*editor.graph.nodes()]):
        if any(_shape(free, name) != _shape(fixed, name) for name in node.outputs):
            sizes = [
                name
                for name in node.inputs
                if isinstance(type_ := fixed.get(name), TensorType)
                and (type_.dtype in (DType.INT32, DType.INT64) or node.op in _SIZED_BY_FLOATS)
            ]
            for name in defaults.intersection(_behind(editor, sizes, free, fixed)):
                changes[name] = _fixed(node.label, node.op, name)
    for name in changes:
        editor.fix_input(name)
    return [*changes.values()][::-1]


def fix_mended_defaults(frozen: Editor, mended: Editor, defaults: set[str]) -> list[Change]:
    """Makes constants of those that a mend took from a node. Feeding one then fails, where it would be ignored."""
    changes = []
    readers = {(node.key, *pair) for node in mended.graph.nodes() for pair in enumerate(node.inputs)}
    for node in frozen.graph.nodes():
        for position, name in enumerate(node.inputs):
            if name in defaults and (node.key, position, name) not in readers:
                defaults = defaults - {name}
                mended.fix_input(name)
                changes.append(_fixed(node.label, node.op, name))
    return changes


def _fixed(label: str, op: str, name: str) -> Change:
    return Change(label, op, f"the input {name!r} is now a constant, its default")


def _shape(analysis: Analysis, name: str) -> object:
    return getattr(analysis.get(name), "shape", None)


def _behind(editor: Editor, names: list[str], free: Analysis, fixed: Analysis) -> Iterator[str]:
    """These values and those they are computed from, as far as only the defaults make their contents known."""
    pending, seen = [*names], {""}
    while pending:
        if (name := pending.pop()) not in seen and fixed.contents(name) not in (None, free.contents(name)):
            seen.add(name)
            yield name
            pending += writer.inputs if (writer := editor.writer(name)) else ()
