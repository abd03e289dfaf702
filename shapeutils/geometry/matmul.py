"""Matrix products and Einstein sums."""

from collections import Counter
from collections.abc import Sequence

from shapeutils.context import Shape, same
from shapeutils.errors import ShapeError
from shapeutils.geometry.broadcast import broadcast, broadcast_dim
from shapeutils.symbolic import Size


def matmul(a: Shape, b: Shape) -> Shape:
    """numpy.matmul: a vector operand loses its axis, and the batch dims broadcast."""
    if not a or not b:
        raise ShapeError("a scalar is no operand of a matrix product")
    same(a[-1], b[-2] if len(b) > 1 else b[0], "inner dims")
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def swap_last(shape: Shape, swap: object = True) -> Shape:
    """The shape of a batch of matrices, transposed if `swap`."""
    return (*shape[:-2], shape[-1], shape[-2]) if swap and len(shape) > 1 else shape


def einsum(equation: str, shapes: Sequence[Shape]) -> Shape:
    """Dims with one label broadcast between operands, and are equal within one."""
    left, arrow, right = equation.replace(" ", "").replace("...", "…").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ShapeError(f"the equation {equation!r} has {len(terms)} terms for {len(shapes)} inputs")
    sizes: dict[str, Size] = {}
    batch: Shape = ()
    for term, shape in zip(terms, shapes):
        before, dots, after = term.partition("…")
        labels, spare = before + after, len(shape) - len(before + after)
        if spare < 0 or (spare and not dots) or not all(c.isascii() and c.isalpha() for c in labels):
            raise ShapeError(f"the term {term!r} of {equation!r} does not fit rank {len(shape)}")
        batch = broadcast(batch, shape[len(before) : len(before) + spare])
        own: dict[str, Size] = {}
        for label, dim in zip(labels, shape[: len(before)] + shape[len(before) + spare :]):
            own[label] = same(own.get(label, dim), dim, f"the dims labelled {label}")
        for label, dim in own.items():
            sizes[label] = broadcast_dim(sizes.get(label, 1), dim)
    if not arrow:
        right = "…" + "".join(sorted(label for label, n in Counter(left).items() if n == 1 and label in sizes))
    if missing := set(right) - {*sizes, "…"}:
        raise ShapeError(f"the output label {min(missing)!r} of {equation!r} is in no input")
    return tuple([dim for label in right for dim in (batch if label == "…" else (sizes[label],))])
