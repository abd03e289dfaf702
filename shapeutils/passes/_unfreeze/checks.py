"""What can be checked of an unfrozen model without running it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NoReturn

from shapeutils import Analysis, Dim, ShapeError, TensorType, ValueType
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.readings import Doubt, Undecided
from shapeutils.passes._unfreeze.rebuilder import NewDims, Rebuilder

_ORDINARY = 64
_INDEXING = ("Gather", "GatherElements", "GatherND", "ReverseSequence", "ScatterElements", "ScatterND")


class _Fault(Exception):
    """Its arguments are the label and operator of a node, which may be one of ours, and the reason."""


def check(before: Analysis, after: Analysis, graph: Rebuilder) -> None:
    """Raises a `ShapeError` that names the first node at fault, or the node of the frozen model that it serves."""
    try:
        _check(before, after, graph.new_dims, graph.readings.guards)
    except _Fault as fault:
        node, reason = fault.args
        subject = (
            replace(graph.origins.get(node[0]) or Change(node[0], node[1], ""), description=reason) if node else reason
        )
        raise ShapeError(f"cannot unfreeze {subject}") from None


def _check(before: Analysis, after: Analysis, new_dims: NewDims, guards: Mapping[str, Doubt]) -> None:
    known = {(problem.kind, problem.op) for problem in before.problems}
    for problem in after.problems:
        if problem.kind != "stale" and (problem.kind, problem.op) not in known:
            _refuse((problem.node, problem.op), problem.message)
    renames = {
        n: size for name, type_ in before.inputs.items() for n, size in _renames(type_, after.get(name, type_)).items()
    }
    # Sizes at which the frozen model runs, for the dims that were dynamic already.
    usual = before.nearest_sizes(dict.fromkeys(renames, _ORDINARY)) or {}
    others = {
        dim.name: usual[name] for name, dim in renames.items() if name in usual and isinstance(dim, Dim) and dim.name
    }
    for requirement in after.broken({**(others if len(others) == len(renames) else {}), **new_dims.old}):
        _refuse((requirement.node, requirement.op), f"it would require {requirement}, which the old sizes break")
    for names in [*[[name] for name in new_dims.old], *[list(new_dims.old)] * (len(new_dims.old) > 1)]:
        _check_free(after, {name: new_dims.old[name] for name in names}, others, guards)
    for name, old in new_dims.old.items():
        _check_indices(after, name, old)
    made_up = {unknown.name for analysis in (before, after) for unknown in analysis.unknowns}
    for name, type_ in after.evaluate(new_dims.old).items():
        if name in before and name not in after.inputs and _differ(before[name], type_, renames, made_up):
            _refuse(after.producer(name), f"at the old sizes {name!r} would be {type_}, not {before[name]}")
    for name, type_ in after.outputs.items():
        _check_leading_batch(after, name, type_, new_dims)


def _refuse(node: tuple[str, str] | None, reason: str) -> NoReturn:
    raise _Fault(node, reason)


def _check_free(after: Analysis, old: Mapping[str, int], others: dict[str, int], guards: Mapping[str, Doubt]) -> None:
    """Some larger sizes must work, or else some smaller ones other than the 1 that broadcasts with anything."""
    larger = {name: 4 * size for name, size in old.items()}
    smaller = {name: max(3 * size // 4, 1) for name, size in old.items()}
    for wanted, sign in (larger, 1), (smaller, -1):
        found = after.nearest_sizes(others | wanted) or after.nearest_sizes(wanted) or old
        count = prod([found[name] for name in old])
        if count > 1 and sign * (count - prod(old.values())) > 0:
            return _check_branches(after, old, found)
    first = next(iter(after.broken(larger) or after.broken(others | larger)), None)
    for doubt in [guards[each.node] for each in after.broken(larger) if each.node in guards]:
        raise Undecided(doubt)
    pinned = ", ".join(f"{name!r} to {size}" for name, size in old.items())
    _refuse((first.node, first.op) if first else None, f"it requires {first or 'too much'}, which pins {pinned}")


def _check_indices(after: Analysis, name: str, old: int) -> None:
    """Constant indices that reach just to the old end were made for the old size, though a larger one would run."""
    for requirement in after.broken({name: old - 1}) if old > 2 else ():
        if requirement.op in _INDEXING and requirement.names == {name} and requirement.holds({name: old + 1}):
            _refuse((requirement.node, requirement.op), f"its indices were made for {name!r} of {old}")


def _check_branches(after: Analysis, old: Mapping[str, int], other: Mapping[str, int]) -> None:
    smaller = {name: size - 1 for name, size in old.items() if size > 2} or other
    for requirement in after.branch_requirements:
        if requirement.holds(old) and requirement.holds(other) is False and requirement.holds(smaller) is False:
            _refuse((requirement.node, requirement.op), f"it requires {requirement}")


def _renames(old: ValueType, new: ValueType) -> dict[str, int | Dim]:
    """The dims that were dynamic already, and that the options rename or fix."""
    pairs = zip(_dims(old) or (), _dims(new) or ())
    return {a.name: b for a, b in pairs if isinstance(a, Dim) and a.name is not None and b is not None}


def _dims(type_: ValueType) -> Sequence[int | Dim | None] | None:
    return type_.shape if isinstance(type_, TensorType) else None


def _differ(old: ValueType, new: ValueType, renames: Mapping[str, int | Dim], made_up: set[str]) -> bool:
    was, now = _dims(old), _dims(new)
    if was is None:
        return False
    if now is None or len(was) != len(now):
        return True
    sizes = [a.evaluate(renames) if isinstance(a, Dim) and made_up.isdisjoint(a.names) else a for a in was]
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(sizes, now))


def _check_leading_batch(after: Analysis, name: str, type_: ValueType, new_dims: NewDims) -> None:
    """An output such as [1, 7*batch] shows that the batch went to the wrong axis on the way."""
    dims = _dims(type_) or ()
    for batch in sorted(new_dims.batches):
        having = [dim for dim in dims if isinstance(dim, Dim) and batch in dim.names]
        if having and dims[0] == new_dims.old[batch] and all(dim.name is None for dim in having):
            _refuse(
                after.producer(name), f"the output {name!r} would be {type_}, with the batch merged into a later axis"
            )
