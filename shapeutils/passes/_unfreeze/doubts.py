"""How a mender asks which reading holds, and what the result does where nothing says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
from onnx import NodeProto

from shapeutils import Dim, DType, Size, TensorType, parse_dim, to_numpy_dtype
from shapeutils.passes._unfreeze.changes import Change
from shapeutils.passes._unfreeze.readings import Doubt, Undecided
from shapeutils.passes._unfreeze.rebuilder import Rebuilder

_POSITIVE_PART = cast(Dim, parse_dim("max(a - b, 0)"))
_MULTIPLIED = (DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64)
"""The dtypes for which the runtime has a Tile and a Mul at every opset."""


def read(
    graph: Rebuilder,
    node: NodeProto,
    kind: str,
    subject: str,
    readings: Sequence[str],
    *,
    excess: Size | None = None,
    is_table: bool = False,
    needs_reference: bool = False,
) -> int:
    """The reading that evidence has chosen for a `Doubt`, by its position. The caller mends the node unless that is 0.

    `excess` is a size that is never negative, and is 0 just where the readings agree. Without evidence, the result is
    made to fail at the other sizes, and 0 is returned. If they agree at the old size alone, leave it out: it then
    raises.
    """
    if excess is not None and graph.tracker.proves(excess, "==", 0):
        return 0
    doubt, state = Doubt(kind, Change.at(node, subject), readings, is_table, needs_reference), graph.readings
    if (choice := state.chosen.get(kind)) is None:
        state.open.setdefault(kind, doubt)
    elif choice.covers(excess):
        graph.report(node, f"{subject} {readings[choice.reading]}, as runs have shown")
        return choice.reading
    if not isinstance(excess, Dim):
        raise Undecided(doubt)
    state.guards[require_zero(graph, node, excess)] = doubt
    graph.report(node, f"{subject} either {' or '.join(readings)}, so the result fails unless {excess} == 0")
    return 0


def guess(graph: Rebuilder, node: NodeProto, kind: str, subject: str, readings: Sequence[str]) -> int:
    """As `read`, for where the batch goes. The likeliest comes first, and the next is tried if the checks fail.

    The frozen model is its own evidence here, since each row must equal a run of its own.
    """
    graph.readings.guesses.setdefault(kind, Doubt(kind, Change.at(node, subject), readings))
    return graph.readings.guessed.get(kind, 0)


def require_zero(graph: Rebuilder, node: NodeProto, excess: Size) -> str:
    """Makes the result fail unless a size that is never negative is 0. Gives the label of the node that fails.

    A Tile repeats a 1 `excess + 1` times, and a Reshape needs one element. Where it can, `node` then reads its first
    input times that 1, so that no tool takes the check for dead.
    """
    tracker, x = graph.tracker, next(iter(node.input), "")
    dtype = type_.dtype if isinstance(type_ := tracker.get(x), TensorType) else 0
    is_tied = dtype in _MULTIPLIED and bool(graph.shape(x)) and tracker.contents(x) is None
    ones = tracker.op("Tile", np.ones(1, to_numpy_dtype(dtype if is_tied else DType.FLOAT32)), [excess + 1])
    one = tracker.op("Reshape", ones, [1], outputs=tracker.fresh_name(f"{Change.at(node, '').node}/size_check"))
    if is_tied:
        node.input[0] = graph.emit("Mul", x, one)
    graph.kept.add(one)
    return one


def beyond(size: Size, limit: Size) -> Size:
    """An `excess` for `size <= limit`."""
    return _POSITIVE_PART.evaluate({"a": size, "b": limit})
