"""NumPy broadcasting."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, zip_longest

from shapeutils.context import Shape, current, low, require_any, simplify, supposing
from shapeutils.geometry.many import MANY, stand_in
from shapeutils.symbolic import Size, equal
from shapeutils.symbolic.dim import as_atom
from shapeutils.symbolic.errors import Contradiction


def broadcast(*shapes: Shape) -> Shape:
    if len(shapes) > MANY:
        return tuple([*map(_broadcast_many, zip_longest(*map(reversed, shapes), fillvalue=1))][::-1])
    result = shapes[0]
    for shape in shapes[1:]:
        if len(shape) > len(result) and shape[len(shape) - len(result) :] == result:
            result = shape
        elif shape and shape != result[-len(shape) :]:
            pairs = zip_longest(reversed(result), reversed(shape), fillvalue=1)
            result = tuple([a if a == b or b == 1 else b if a == 1 else broadcast_dim(a, b) for a, b in pairs][::-1])
    return result


def _broadcast_many(column: Sequence[Size]) -> Size:
    dims = [dim for dim in dict.fromkeys(column) if dim != 1]
    unstretched = next((dim for dim in dims if low(dim) > 1 or dim == 0), 1)
    if unstretched != 1 or len(dims) <= MANY:
        return reduce(broadcast_dim, dims, unstretched)
    # All pairs must broadcast, but they are too many to list.
    for a, b in pairwise(dims):
        broadcast_dim(a, b)
    return stand_in(dims, min(map(low, dims)))


def broadcast_dim(a: Size, b: Size) -> Size:
    """Either size may be the 1, so nothing is learned to be equal unless one of them cannot be."""
    if a == b or b == 1 or _covers(a, b):
        return a
    if a == 1 or _covers(b, a):
        return b
    # Where a == 1 forces b == 1, as for n and min(n, 512), a never stretches.
    a_stretches, b_stretches = _can_stretch(a, b), _can_stretch(b, a)
    options = [equal(a, b), *([equal(a, 1)] * a_stretches), *([equal(b, 1)] * b_stretches)]
    require_any(*options, failure=lambda: f"dims {a} and {b} do not broadcast")
    if a_stretches and b_stretches:
        return simplify(current().facts.broadcast(a, b))
    return simplify(b if a_stretches else a)


def broadcast_onto(shape: Shape, target: Shape) -> Shape:
    """One-way broadcasting: the result is the target."""
    if len(shape) > len(target):
        raise Contradiction(f"rank {len(shape)} does not broadcast to rank {len(target)}")
    for dim, size in zip(reversed(shape), reversed(target)):
        if dim != size and dim != 1 and not _covers(size, dim):
            require_any(equal(dim, size), equal(dim, 1), failure=f"dim {dim} does not broadcast to {size}")
    return target


def _operands(size: Size) -> set[Size]:
    atom = as_atom(size)
    return set(atom.args) if atom is not None and atom.kind == "broadcast" else {size}


def _covers(a: Size, b: Size) -> bool:
    return _operands(b) <= _operands(a)


def _can_stretch(a: Size, b: Size) -> bool:
    """Whether a can be 1 while b is not."""
    if isinstance(a, int):
        return False
    if isinstance(b, int) or a.names.isdisjoint(b.names):
        return current().facts.decide(equal(a, 1)) is not False
    facts = supposing(equal(a, 1))
    return facts is not None and not facts.decide(equal(b, 1))
