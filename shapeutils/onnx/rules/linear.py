"""Matrix products."""

from shapeutils.context import Shape, same
from shapeutils.errors import ShapeError
from shapeutils.geometry.broadcast import broadcast_onto
from shapeutils.geometry.matmul import einsum, matmul, swap_last
from shapeutils.onnx.registry import rule
from shapeutils.values.model import Tensor


@rule("MatMul")
def matrix_product(a: Tensor, b: Tensor) -> Shape:
    return matmul(a.shape, b.shape)


@rule("Gemm")
def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> Shape:
    # The runtime reads a vector as one row.
    rows = (1, *a.shape) if a.dims is not None and a.rank == 1 else a.of_rank(2)
    return gemm_any_rank(Tensor(a.dtype, rows), b, c, transA=transA, transB=transB)


@rule("Gemm", since=29)
def gemm_any_rank(a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> Shape:
    shape = matmul(swap_last(a.shape, transA), swap_last(b.of_rank(2), transB))
    return shape if c is None or c.dims is None else broadcast_onto(c.shape, shape)


@rule("Einsum")
def einstein_sum(*inputs: Tensor, equation: str) -> Shape:
    terms = equation.partition("->")[0].replace(" ", "").split(",")
    shapes = [x.shape if x.dims is not None or "." in term else x.of_rank(len(term)) for x, term in zip(inputs, terms)]
    return einsum(equation, shapes + [x.shape for x in inputs[len(shapes) :]])


@rule("Det")
def determinant(x: Tensor) -> Shape:
    if x.rank < 2:
        raise ShapeError(f"an input of rank {x.rank} holds no matrix")
    same(x.shape[-2], x.shape[-1], "the sides of the matrix")
    return x.shape[:-2]
