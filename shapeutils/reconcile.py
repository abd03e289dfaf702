"""The output shapes and dtypes of a cond, from those of its two branches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from shapeutils.algebra import (
    UNKNOWN,
    Nameless,
    PartialDim,
    ShapeLike,
    are_shapes_compatible,
    create_vague_shape_like,
    join_shapes,
    merge_shapes,
)
from shapeutils.errors import BranchMismatchError, ShapeError
from shapeutils.types import dtype_number

Policy: TypeAlias = Literal["join", "vague", "merge"]
_Shape: TypeAlias = list[PartialDim] | None
_DType = TypeVar("_DType")


def reconcile_branches(
    true_outputs: Iterable[tuple[str, ShapeLike, _DType]],
    false_outputs: Iterable[tuple[str, ShapeLike, _DType]],
    policy: Policy = "join",
    *,
    unknown: PartialDim | Nameless = Nameless.AS_GIVEN,
) -> tuple[list[_Shape], list[_DType]]:
    """The shapes and dtypes of a cond's outputs, given each branch's outputs as `(name, shape, dtype)`.

    `join` states what holds whichever branch runs. `merge` takes both branches to give one shape, and `vague`
    keeps only the rank of that shape; these two raise `BranchMismatchError` for shapes that conflict.
    Different dtypes or numbers of outputs raise it under every policy. Two spellings of one dtype are the same, and
    the true branch's is returned. `unknown` stands for a nameless dim, as in the pure functions.

    Examples:
        >>> reconcile_branches([("a:0", [2], "float32")], [("b:0", [5], "float32")])
        ([[-1]], ['float32'])
    """
    if policy not in get_args(Policy):
        raise ShapeError(f"the policy is 'join', 'vague' or 'merge', not {policy!r}")
    trues, falses = list(true_outputs), list(false_outputs)
    if len(trues) != len(falses):
        names = [[name for name, _, _ in outputs] for outputs in (trues, falses)]
        raise _mismatch("number", *names, len(trues), len(falses))
    shapes, dtypes = [], []
    for (true_name, true_shape, true_dtype), (false_name, false_shape, false_dtype) in zip(trues, falses):
        if policy != "join" and not are_shapes_compatible(true_shape, false_shape):
            raise _mismatch("shape", true_name, false_name, true_shape, false_shape)
        if not _is_same_dtype(true_dtype, false_dtype):
            raise _mismatch("dtype", true_name, false_name, true_dtype, false_dtype)
        shapes.append(_reconciled(true_shape, false_shape, policy, unknown))
        dtypes.append(true_dtype)
    return shapes, dtypes


def reconcile_cond(
    graph: Any, cond_context: Any, policy: Policy = "join", *, unknown: PartialDim | Nameless = Nameless.AS_GIVEN
) -> tuple[list[_Shape], list[Any]]:
    """`reconcile_branches` for a tf2onnx graph and one of its cond contexts."""
    true_outputs, false_outputs = (
        [(name, graph.get_shape(name), graph.get_dtype(name)) for name in branch.output]
        for branch in (cond_context.true_branch_context, cond_context.false_branch_context)
    )
    return reconcile_branches(true_outputs, false_outputs, policy, unknown=unknown)


def _reconciled(a: ShapeLike, b: ShapeLike, policy: Policy, unknown: PartialDim | Nameless) -> _Shape:
    if policy == "merge":
        return merge_shapes(a, b, unknown=unknown)
    nameless = UNKNOWN if isinstance(unknown, Nameless) else unknown
    if policy == "join":
        return join_shapes(a, b, unknown=nameless)
    return create_vague_shape_like(merge_shapes(a, b), unknown=nameless)


def _is_same_dtype(a: object, b: object) -> bool:
    """`==` will not do for element types: `tf.int32 == 3`, which is ONNX's int8. It serves for a caller's own kinds."""
    first, second = dtype_number(a), dtype_number(b)
    return bool(a == b) if first is None or second is None else first == second


def _mismatch(what: str, *details: object) -> BranchMismatchError:
    return BranchMismatchError("the {} of outputs {} and {} mismatch: {}, {}".format(what, *details))
